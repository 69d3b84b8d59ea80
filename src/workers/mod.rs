//! Hands actions over NATS to workers near their targets. docs/internals/worker-protocol.md has the design.
//!
//! From the bottom up: a `bus` carries packets, and may lose them. A `link` makes an ordered stream
//! of them between one run and one worker. `protocol` is what the two say over it. `controller` is
//! the run's `Executor`, and `worker` is the other end.

pub mod bus;
mod controller;
mod link;
mod list;
mod nats;
mod packet;
mod protocol;
mod server_settings;
mod worker;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use controller::{PoolExecutor, RoutingExecutor};
pub use list::{ListedWorker, list};
pub use nats::{ServerRole, connect};
pub use server_settings::ServerSettings;
pub use worker::{Worker, serve};

use crate::model::{Error, kind};

/// Makes the error of a link that has failed, and may come back.
fn link_failure(msg: impl Into<String>) -> Error {
    Error::new(kind::CONNECT, msg).code("CONNECT_ERROR")
}

/// Makes the error of a server or a worker that will give the same answer if it is asked again.
fn refusal(msg: impl Into<String>) -> Error {
    Error::new(kind::CONNECT, msg).code("WORKER_ERROR")
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
