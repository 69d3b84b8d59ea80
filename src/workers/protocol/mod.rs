//! What a controller and a worker say over their link. Each frame has one of these messages as JSON,
//! and may have a body of bytes. A change to any of it needs a new `packet::VERSION`.
//!
//! Nothing here can name a file, a program or a transport of the worker's own machine.

mod request;
mod result;
mod target;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use request::{Digest, SentAction, SentContent, SentFile, SentRequest};
pub use result::{SentError, SentResult, warning_id};
pub use target::SentTarget;

use crate::exec::{LockTickets, Settings};
use crate::model::{Receipt, Stream};

/// The most bytes that a message to a worker may have, and then its body.
pub const MAX_SIZES_TO_WORKER: (usize, usize) = (1 << 20, MAX_REQUEST_SIZE);
/// The same for a controller. JSON can make output six times as long, and a result has two streams.
pub const MAX_SIZES_TO_CONTROLLER: (usize, usize) = (8 * MAX_OUTPUT, 16 * MAX_OUTPUT);
/// The most that a worker keeps of one stream of one action.
pub const MAX_OUTPUT: usize = 64 << 20;
/// The most that one request may have a worker hold in memory. Files on disk do not count.
pub const MAX_REQUEST_SIZE: usize = 192 << 20;
/// A controller has a worker forget what it holds when that has grown beyond this.
pub const HELD_BUDGET: usize = 64 << 20;
/// The size of the pieces of a file or a download.
pub const PIECE_SIZE: usize = 256 << 10;
/// How many pieces of a download a controller may have asked for and not yet received.
pub const PIECES_AHEAD: usize = 4;

/// Identifies a call among those of its link.
pub type CallId = u64;

/// Returns how much a held item of this length counts towards the limits.
pub fn held_size(length: usize) -> usize {
    length + 256
}

/// A controller's message.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ToWorker {
    /// This comes first.
    Hello {
        settings: Settings,
        concurrency: usize,
    },
    /// The body is to be held in memory, under its hash.
    Hold,
    ForgetHeld,
    /// The next pieces are those of this file. It replaces any file that is unfinished.
    StartFile {
        sha256: Digest,
        size: u64,
    },
    FilePiece,
    Start {
        call: CallId,
        operation: Box<Operation>,
    },
    Continue {
        call: CallId,
        order: Order,
    },
    /// Drops the call wherever it is, as a lost connection would.
    Cancel {
        call: CallId,
    },
    Release(Receipt),
    /// The operator has asked once more for the run to stop.
    Interrupt,
    /// The run is over. The worker logs out of its targets, and then ends the link.
    Close,
}

/// What a call is for.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    /// Connects. Unless it has its `order` already, it answers `Connected` and waits for one.
    Act {
        target: SentTarget,
        /// The hash of a `SentRequest` that the worker holds.
        request: Digest,
        /// If connecting to the machine has failed within this time, it is not tried again.
        failed_within: Duration,
        upcoming_actions: usize,
        order: Option<Order>,
    },
    /// Takes a lock, and answers again and again while it is held.
    Lock {
        host: SentTarget,
        name: String,
        holder: String,
        tickets: LockTickets,
    },
    LogOut(SentTarget),
}

/// The next thing that a call is to do.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Send {
        receipt: Option<Receipt>,
        timeout: Option<Duration>,
    },
    Collect {
        receipt: Receipt,
        age: Duration,
        timeout: Option<Duration>,
    },
    /// Asks for the next piece of a download that has succeeded.
    ReadPiece,
    Unlock,
}

/// A worker's message.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ToController {
    Answer {
        call: CallId,
        answer: Box<Answer>,
    },
    Output {
        call: CallId,
        stream: Stream,
        line: String,
    },
    Warning {
        id: String,
        msg: String,
    },
    Notice(String),
    /// The worker starts no further action, and ends the link once those that it has are over.
    Draining,
    /// The worker is ending the link, and has started no action that it has not answered.
    Drained,
    /// The worker is ending the link, for this reason.
    Refused(String),
}

/// What a worker says of one call.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Connected {
        keeps_outcomes: bool,
    },
    /// For a call that was to act or to lock, this means that nothing has reached the target.
    Failed(SentError),
    /// The call has not been started, and another worker may have it.
    Draining,
    /// The body is the result's value.
    Finished(SentResult),
    /// As `Delivery::LinkLost`, with the same body.
    LinkLost(SentResult),
    CannotKeep,
    NeverStarted,
    /// The target cannot say what became of the action, for this reason.
    Unknown(String),
    /// The body is the next piece of a download, and empty at its end.
    Piece,
    Locked(LockTickets),
    HeldBy(String),
    Done,
}
