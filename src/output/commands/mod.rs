//! What the commands that act on no target print.

pub mod check;
pub mod history;
pub mod inventory;
pub mod listing;
pub mod modules;
pub mod plan_test;
pub mod scaffold;
pub mod section;
pub mod template;
pub mod workers;
