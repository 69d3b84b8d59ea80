//! Carries out actions through a POSIX shell.

mod collect;
mod exchange;
mod launch;
mod lock_shell;
mod program;
mod runner;
mod sudo;
mod transcript;
mod transfer;

pub use collect::collect;
pub use lock_shell::LockShell;
pub use program::{TaskProgram, command, script, task};
pub use runner::{Runner, release};
pub use transfer::{download, upload};
