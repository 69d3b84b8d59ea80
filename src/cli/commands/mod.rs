//! The commands, with one module for each noun of the command line.

pub mod apply;
pub mod check;
pub mod completions;
pub mod group;
pub mod history;
pub mod inventory;
pub mod lookup;
pub mod man;
pub mod manual;
pub mod module;
pub mod plan;
pub mod plan_test;
pub mod plugin;
pub mod scaffold;
pub mod schema;
pub mod secret;
pub mod show;
pub mod task;
pub mod template;
pub mod worker;
