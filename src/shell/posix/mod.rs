//! POSIX targets. Every step starts the same fixed command, `sh`, and writes one payload to its
//! input, so no value passes through an argument list or the login shell's own quoting rules.
//! docs/internals/design.md describes the exchange.

mod container;
pub mod copy;
mod file_set;
mod files;
mod fork_request;
mod fork_server;
mod frames;
mod held_files;
mod kept;
mod launch;
mod lock;
mod payload;
mod run;
mod script;
mod transfer;

pub use container::{container_name, end_container, fits_env_file, run_container};
pub use files::{Part, parts};
pub use fork_request::{ForkMessage, ForkRoute, ForkSpec};
pub use fork_server::ForkProtocol;
pub use frames::{Decoder, Frame};
pub use kept::{KeepSpec, KeptFiles, RELEASE, Record, collect, release};
pub use launch::{DIRECT_SHELL, Elevation, SHELL, Stage, TerminalPlan, elevate};
pub use lock::{LockCommand, LockVerdict, Ticket, judge_tickets, lock};
pub use payload::{Omitted, Payload, StartFolder};
pub use run::{
    CommandSpec, ProgramOrigin, ProgramSpec, WorkFolder, command, kill, program, remove, stage,
};
pub use script::quote;
pub use transfer::{Destination, download};
