//! Carries out actions through PowerShell.

mod actions;
mod collect;
mod exchange;
mod feed;
mod release;
mod runner;

pub use actions::{command, download, script, task, upload};
pub use release::DeferredReleases;
