//! Lets POSIX targets forget the outcomes that the journal has. The shell that told an outcome waits for
//! one more line of input, so a release takes no new session and holds up no action. A release that
//! fails is not reported, since the target removes the files by itself within a day.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::{OwnedRwLockReadGuard, RwLock, mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::{Instrument, debug};

use super::direct::ExecutorContext;
use super::kept::lock;
use super::pool::{BorrowedForkServer, PooledConnection, Shell};
use super::posix;
use super::session::Session;
use crate::model::{Receipt, Target};
use crate::shell::posix::{KeptFiles, RELEASE};
use crate::transport::{Exit, Output, Process};

/// How long a shell has to say that it has removed the files.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// Over a slow link the logout does not wait for the shell's answer, which would cost a round trip.
/// It follows the release by this much, since sshd drops input that arrives together with a logout.
const HEAD_START: Duration = Duration::from_millis(10);
/// How long the end of a run waits for the last releases.
const FINISH_TIMEOUT: Duration = Duration::from_secs(10);

/// An outcome that has been received, and that its target still keeps.
pub struct Unreleased {
    pub target: Arc<Target>,
    pub run_as: Option<String>,
    pub files: KeptFiles,
    /// The shell that waits for the release, if there is one.
    pub shell: Option<Shell>,
}

/// The outcomes that wait for the journal, and the tasks that release them.
#[derive(Default)]
pub struct Releases {
    waiting: Mutex<HashMap<Receipt, PendingRelease>>,
    tasks: Mutex<JoinSet<()>>,
    /// Each release that is on its way holds this for reading.
    busy: Arc<RwLock<()>>,
}

/// What is needed to release one outcome without waiting.
struct PendingRelease {
    release: oneshot::Sender<ReleaseGuards>,
    /// The `busy` lock of the connection that the outcome came over.
    connection_busy: Option<Arc<RwLock<()>>>,
    /// The input of the shell that waits for the release.
    input: Option<mpsc::Sender<Bytes>>,
    fork_server: Option<BorrowedForkServer>,
}

/// While these are held, the run does not end and the shell's connection is not closed.
struct ReleaseGuards {
    _run: Option<OwnedRwLockReadGuard<()>>,
    pooled: Option<OwnedRwLockReadGuard<()>>,
}

/// Prepares for the outcome's release. `pooled` is the connection that it came over.
pub fn hold(
    executor: &Arc<ExecutorContext>,
    receipt: Receipt,
    mut outcome: Unreleased,
    pooled: Option<&PooledConnection>,
) {
    let (release, released) = oneshot::channel();
    let is_slow = pooled.is_some_and(|pooled| pooled.connection.is_slow());
    let waiting = PendingRelease {
        release,
        connection_busy: pooled.map(|pooled| pooled.busy.clone()),
        input: outcome.shell.as_ref().and_then(|shell| shell.process.input.clone()),
        fork_server: outcome.shell.as_mut().and_then(|shell| shell.fork_server.take()),
    };
    lock(&executor.releases.waiting).insert(receipt, waiting);
    let mut tasks = lock(&executor.releases.tasks);
    while tasks.try_join_next().is_some() {}
    tasks.spawn(confirm(executor.clone(), outcome, released, is_slow).in_current_span());
}

impl Releases {
    /// Tells the target to forget an outcome. The shell is told before this returns, so that its
    /// fork server is free for the next action.
    pub fn release(&self, receipt: &Receipt) {
        let Some(waiting) = lock(&self.waiting).remove(receipt) else { return };
        let PendingRelease { release, connection_busy, input, fork_server } = waiting;
        let permit = input.and_then(|input| input.try_reserve_owned().ok());
        // `confirm` is told first, or it could take the shell's answer for an early death.
        let _ = release.send(ReleaseGuards {
            _run: self.busy.clone().try_read_owned().ok(),
            pooled: connection_busy
                .filter(|_| permit.is_some())
                .and_then(|it| it.try_read_owned().ok()),
        });
        let Some(permit) = permit else { return };
        permit.send(RELEASE.into());
        if let Some(fork_server) = fork_server {
            fork_server.give_back();
        }
    }

    /// Waits for the releases that are on their way. The other outcomes stay on their targets.
    pub async fn finish(&self) {
        lock(&self.waiting).clear();
        let _ = timeout(FINISH_TIMEOUT, self.busy.write()).await;
        lock(&self.tasks).abort_all();
    }
}

/// Waits for the release, and has another shell carry it out if the step's own has not.
async fn confirm(
    executor: Arc<ExecutorContext>,
    mut outcome: Unreleased,
    mut released: oneshot::Receiver<ReleaseGuards>,
    is_slow: bool,
) {
    let mut shell = outcome.shell.take().map(|shell| shell.process);
    // Output is read meanwhile, or what a daemon of the step's prints would stall the connection.
    let guards = loop {
        let Some(waiting) = &mut shell else { break released.await };
        tokio::select! {
            biased;
            guards = &mut released => break guards,
            _ = exit_of(waiting) => shell = None,
        }
    };
    let Ok(mut guards) = guards else { return };
    if let Some(mut shell) = shell.filter(|_| guards.pooled.is_some()) {
        if is_slow {
            sleep(HEAD_START).await;
            drop(guards);
            let _ = timeout(ANSWER_TIMEOUT, exit_of(&mut shell)).await;
            return;
        }
        if let Ok(Some(Exit::Code(0))) = timeout(ANSWER_TIMEOUT, exit_of(&mut shell)).await {
            return;
        }
    }
    guards.pooled = None;
    debug!("the step's own shell did not release its kept outcome; starting another to do so");
    Box::pin(release_in_new_shell(&executor, &outcome)).await;
}

async fn release_in_new_shell(executor: &ExecutorContext, outcome: &Unreleased) {
    let machine = outcome.target.machine();
    let Some(shell) = machine.transport.shell() else { return };
    let Ok(lease) = executor.pool.lease(machine, Instant::now(), 0).await else { return };
    let session = Session::new(executor, &outcome.target, shell, outcome.run_as.as_deref(), lease);
    posix::release(&session, &outcome.files).await;
}

/// Discards output until the shell exits. Returns `None` if the link is lost first.
async fn exit_of(shell: &mut Process) -> Option<Exit> {
    loop {
        if let Output::Exit(exit) = shell.output.recv().await? {
            return Some(exit);
        }
    }
}
