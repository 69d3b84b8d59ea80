//! Carries out actions on targets. Every action that is sent gets exactly one answer, whatever
//! happens to it or to the others, and nothing that was sent is ever sent again from here.

mod action;
mod apply;
mod capture;
mod collection;
mod container;
mod copy;
mod direct;
mod download;
mod download_recording;
mod download_store;
mod executor;
mod failure;
mod host_key_questions;
mod interrupt;
mod kept;
mod lock;
mod outcome;
mod pool;
mod posix;
mod powershell;
mod program;
mod puppetdb;
mod release;
mod run_context;
mod session;
mod source_file;
mod upload;

pub use action::{Action, CommandText, Environment, Script, check_supported, check_variable_name};
pub use apply::{Apply, Catalog, NO_PUPPET_CODE};
pub use container::check_container_variable;
pub use copy::{COPY_TASKS, CopyAction, CopyOptions};
pub use direct::{DirectExecutor, Settings};
pub use download_recording::{DownloadRecording, DownloadReplay};
pub use download_store::protect_download;
pub use executor::{
    Collection, ConnectOptions, Connection, Delivery, Executor, HeldLock, LockAttempt, LockTickets,
    MIN_COLLECT_TIMEOUT, Request, ScanFailure,
};
pub use failure::unreadable;
pub use interrupt::Interrupt;
pub use run_context::{Limits, RunContext};
pub use source_file::{SourceReader, content_sha256};
