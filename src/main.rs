//! Volley runs commands, tasks and plans on many machines. docs/internals/design.md maps the code, and gives
//! the order in which its modules may import one another.

mod cli;
mod dispatch;
mod exec;
mod hiera;
mod inventory;
mod journal;
mod model;
mod output;
mod plan;
mod plan_test;
mod project;
mod puppet;
mod puppetdb;
mod ruby;
mod shell;
#[cfg(test)]
mod simulator;
mod task;
mod transport;
mod workers;
mod yaml;

fn main() -> std::process::ExitCode {
    cli::run(std::env::args_os().skip(1).collect())
}
