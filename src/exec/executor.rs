//! What the dispatcher needs of whatever carries actions out: real hosts, workers near them, or a
//! simulated fleet.
//!
//! An action is carried out in two phases. `connect` reaches the target and sends nothing of the
//! action. The dispatcher then puts its intent on the disk, and only after that calls `send`.
//!
//! An action that is sent with a `Receipt` outlives its link. The target keeps its outcome under
//! that receipt, where `collect` finds it, until `release` says that the journal has it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Action, DownloadRecording};
use crate::model::{Error, Receipt, Result, Target, TargetResult};

/// The least time that is allowed for collecting an outcome, even past the action's timeout.
pub const MIN_COLLECT_TIMEOUT: Duration = Duration::from_secs(10);

/// An action, and the user that it runs as.
pub struct Request {
    pub action: Action,
    /// Overrides the targets' own `run-as`.
    pub run_as: Option<String>,
}

/// The target to connect to, and the action that the connection is for.
#[derive(Clone)]
pub struct ConnectOptions {
    pub request: Arc<Request>,
    pub target: Arc<Target>,
    /// If connecting to the same machine has failed since this time, it is not tried again.
    pub since: Instant,
    /// How many actions are likely to follow on the target, so that it can be made ready for them.
    pub upcoming_actions: usize,
}

/// Why a target could not be reached when its host key was to be fetched, and when that was.
pub struct ScanFailure {
    pub error: Error,
    pub time: Instant,
}

/// Carries out actions and takes locks on targets.
pub trait Executor {
    /// Reaches the target. After an error, or if the future is dropped, nothing has been sent.
    fn connect(&self, options: ConnectOptions) -> LocalBoxFuture<'_, Result<Box<dyn Connection>>>;

    /// Says that these targets may be connected to for as long as the caller keeps the list. A
    /// question about one new host then covers them all.
    fn expect_targets(&self, _: &Arc<[Arc<Target>]>) {}

    /// Asks the operator about host keys now, if any of these targets is new. Otherwise `connect`
    /// asks when it meets an unknown key.
    fn ask_about_new_hosts<'a>(&'a self, _: &'a [Arc<Target>]) -> LocalBoxFuture<'a, ()> {
        Box::pin(async {})
    }

    /// Returns, once, the failure to reach this target for a question, so that the caller need not
    /// wait for it again.
    fn take_scan_failure(&self, _: &Target) -> Option<ScanFailure> {
        None
    }

    /// Returns for how much longer an action on this target may go on that an earlier process has
    /// sent without a receipt. A direct connection ends with its process, but a worker's does not.
    fn wait_for_earlier_process(&self, _: &Target) -> Duration {
        Duration::ZERO
    }

    /// Says that the journal holds, on the disk, the outcome that is kept under this receipt. The
    /// target may then forget it. This waits for nothing.
    fn release(&self, target: &Arc<Target>, receipt: &Receipt);

    /// Takes the lock of this name on `host`. `holder` is one line that says who wants it.
    fn lock<'a>(
        &'a self,
        host: &'a Arc<Target>,
        name: &'a str,
        holder: &'a str,
    ) -> LocalBoxFuture<'a, Result<LockAttempt>>;

    /// Takes a lock that this run has held through another executor, with these tickets. The attempt
    /// names the other holder if there has been one since.
    fn take_over_lock<'a>(
        &'a self,
        host: &'a Arc<Target>,
        name: &'a str,
        holder: &'a str,
        _: LockTickets,
    ) -> LocalBoxFuture<'a, Result<LockAttempt>> {
        self.lock(host, name, holder)
    }

    /// Returns the id of the container that the target is now, or `None` if it is no container.
    /// This sends the target nothing.
    fn container_id<'a>(&'a self, _: &'a Target) -> LocalBoxFuture<'a, Result<Option<String>>> {
        Box::pin(async { Ok(None) })
    }

    /// Makes the target's next action log in again.
    fn log_out<'a>(&'a self, target: &'a Target) -> LocalBoxFuture<'a, ()>;

    /// Delivers the releases that are still waiting, and logs out of every target.
    fn close(&self) -> LocalBoxFuture<'_, ()>;
}

/// A target that has been reached for one action. Dropping it sends nothing.
pub trait Connection {
    /// Whether the action's outcome can be kept on the target, as far as is known before it is sent.
    fn keeps_outcomes(&self) -> bool;

    /// Returns the id of the container that has been reached, if the target is one. Its name may
    /// stand for another at any other time.
    fn container_id(&self) -> Option<&str> {
        None
    }

    /// Carries the action out. With a receipt, it runs only if the target has first recorded that
    /// it starts. `timeout` counts from now.
    fn send(
        self: Box<Self>,
        receipt: Option<Receipt>,
        timeout: Option<Duration>,
    ) -> LocalBoxFuture<'static, Delivery>;

    /// Carries out a download for a controller: what the target sends goes to the recording, and
    /// nothing to the action's destination.
    fn record_download(
        self: Box<Self>,
        _: DownloadRecording,
        timeout: Option<Duration>,
    ) -> LocalBoxFuture<'static, Delivery> {
        self.send(None, timeout)
    }

    /// Finds out what became of the action, which was sent with this receipt `age` ago, and waits
    /// for it if it is still running. At `timeout` it is ended, as it would have been by `send`.
    fn collect(
        self: Box<Self>,
        receipt: Receipt,
        age: Duration,
        timeout: Option<Duration>,
    ) -> LocalBoxFuture<'static, Collection>;
}

/// What came of sending an action.
pub enum Delivery {
    Finished(TargetResult),
    /// The link failed while the action, which has a receipt, was in flight. The result is what to
    /// report if the outcome cannot be collected: `volley/outcome-unknown`, with the output so far.
    LinkLost(TargetResult),
    /// Nothing ran, as the target has nowhere to keep the outcome. The action may be sent again
    /// without a receipt.
    CannotKeep,
}

/// What came of asking a target for an action's outcome.
#[expect(clippy::large_enum_variant, reason = "it is matched at once, and never stored")]
pub enum Collection {
    /// The action's own result, as `send` would have given it.
    Finished(TargetResult),
    /// The action never started, and the target has made sure that it now never will.
    NeverStarted,
    /// The link failed again. The outcome is still kept.
    LinkLost(Error),
    /// The target cannot say, for this reason. It may have rebooted.
    Unknown(String),
}

/// What came of asking for a lock.
pub enum LockAttempt {
    Acquired(Box<dyn HeldLock>),
    /// Another run has the lock. This is the `holder` that the other run gave.
    HeldBy(String),
}

/// The ids by which a run knows its own tickets among those of a lock.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct LockTickets {
    /// The tickets that may still be on the host.
    pub own: Vec<String>,
    /// The ticket with which the run last held the lock.
    pub last_held: Option<String>,
}

/// A lock on a target. It is free again once its holder has died.
pub trait HeldLock {
    /// Makes sure that the lock has been nobody else's since it was taken, and takes it again if a
    /// lost link let it go. Returns the other holder if there has been one. While the link is up,
    /// this costs no round trip.
    fn confirm(&self) -> LocalBoxFuture<'_, Result<Option<String>>>;

    /// Returns what `Executor::take_over_lock` needs.
    fn tickets(&self) -> LockTickets {
        LockTickets::default()
    }

    /// Returns once the lock is free, or the host cannot be reached.
    fn release(self: Box<Self>) -> LocalBoxFuture<'static, ()>;
}
