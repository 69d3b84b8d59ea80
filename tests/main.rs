//! Tests of the `volley` binary, as a user runs it. Those that need more than `sh` are ignored
//! by plain `cargo test`, with the reason; `tests/run` installs what they need and runs them all.

#![allow(clippy::unwrap_used, clippy::panic)]

#[macro_use]
mod live;
#[macro_use]
mod support;

mod accounts;
mod ansible;
mod apply;
mod check;
mod cli;
mod completions;
mod conformance;
mod connections;
mod containers;
mod copy;
mod events;
mod examples;
mod facts;
mod faults;
mod file_edits;
mod file_task;
mod files;
mod fork_server;
mod inventory;
mod jinja_filters;
mod kubernetes;
mod layout;
mod limits;
mod logs;
mod lookup;
mod main_job;
mod manual;
mod modules;
mod output;
mod packages;
mod packaging;
mod patching;
mod plan_errors;
mod plan_steps;
mod plans;
mod plugins;
mod powershell;
mod powershell_outcomes;
mod preflight;
mod project;
mod properties;
mod puppet;
mod puppet_agent;
mod puppet_plans;
mod puppetdb;
mod reboot;
mod rollouts;
mod run_as;
mod running;
mod safe_defaults;
mod scaffold;
mod schemas;
mod secrets_in_git;
mod service;
mod ssh_config;
mod ssh_login;
mod ssh_refusals;
mod stopping;
mod tables;
mod tasks;
mod template_render;
mod three_tier;
mod transfers;
mod tutorial;
mod windows_tasks;
mod wine;
mod winrm;
