//! Carries out actions through a POSIX shell.

mod exchange;
mod launch;
mod program;
mod runner;
mod transfer;
mod vet;

pub use program::{command, script, task};
pub use transfer::{download, upload};
