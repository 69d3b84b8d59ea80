//! Lets targets forget the outcomes that the journal has. The shell that told an outcome waits for
//! one more line of input, so a release takes no new session and holds up no action. A release that
//! fails is not reported, since the target removes the files by itself within a day.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedRwLockReadGuard, RwLock, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::direct::Shared;
use super::kept::lock;
use super::pool::Line;
use super::posix;
use super::session::Session;
use crate::model::{Receipt, Target};
use crate::shell::posix::{KeptFiles, RELEASE};
use crate::transport::{Exit, Output, Process};

/// How long a shell has to say that it has removed the files.
const ANSWER_TIME: Duration = Duration::from_secs(5);
/// Over a slow link the logout does not wait for that answer, which would cost a round trip. It
/// follows the release by this much, since sshd drops input that arrives together with a logout.
const HEAD_START: Duration = Duration::from_millis(10);
/// How long the end of a run waits for the last releases.
const FINISH_TIME: Duration = Duration::from_secs(10);

/// An outcome that a target keeps, although we have it.
pub struct Unreleased {
    pub target: Arc<Target>,
    pub run_as: Option<String>,
    pub files: KeptFiles,
    /// The shell that waits for the release, if there is one.
    pub shell: Option<Process>,
}

#[derive(Default)]
pub struct Releases {
    waiting: Mutex<HashMap<Receipt, Waiting>>,
    tasks: Mutex<JoinSet<()>>,
    /// Each release that is on its way holds this for reading.
    busy: Arc<RwLock<()>>,
}

struct Waiting {
    release: oneshot::Sender<Guards>,
    line_busy: Option<Arc<RwLock<()>>>,
}

/// They put off the end of the run, and the logout from the shell's connection.
struct Guards {
    _run: Option<OwnedRwLockReadGuard<()>>,
    line: Option<OwnedRwLockReadGuard<()>>,
}

/// Makes ready for the outcome's release. `line` is the connection that it came over.
pub fn hold(executor: &Arc<Shared>, receipt: Receipt, outcome: Unreleased, line: Option<&Line>) {
    let (release, released) = oneshot::channel();
    let line_busy = line.map(|line| line.busy.clone());
    let is_slow = line.is_some_and(|line| line.connection.is_slow());
    lock(&executor.releases.waiting).insert(receipt, Waiting { release, line_busy });
    let mut tasks = lock(&executor.releases.tasks);
    while tasks.try_join_next().is_some() {}
    tasks.spawn(deliver(executor.clone(), outcome, released, is_slow));
}

impl Releases {
    pub fn release(&self, receipt: &Receipt) {
        let Some(Waiting { release, line_busy }) = lock(&self.waiting).remove(receipt) else {
            return;
        };
        let _ = release.send(Guards {
            _run: self.busy.clone().try_read_owned().ok(),
            line: line_busy.and_then(|busy| busy.try_read_owned().ok()),
        });
    }

    /// Waits for the releases that are on their way. The other outcomes stay on their targets.
    pub async fn finish(&self) {
        lock(&self.waiting).clear();
        let _ = timeout(FINISH_TIME, self.busy.write()).await;
        lock(&self.tasks).abort_all();
    }
}

async fn deliver(
    executor: Arc<Shared>,
    mut outcome: Unreleased,
    mut released: oneshot::Receiver<Guards>,
    is_slow: bool,
) {
    // Unread, what a daemon of the step's prints would stall the connection.
    if let Some(shell) = &mut outcome.shell {
        tokio::select! {
            biased;
            guards = &mut released => {
                let Ok(guards) = guards else { return };
                return release(&executor, outcome, guards, is_slow).await;
            }
            _ = exit_of(shell) => outcome.shell = None,
        }
    }
    if let Ok(guards) = released.await {
        release(&executor, outcome, guards, is_slow).await;
    }
}

async fn release(executor: &Shared, mut outcome: Unreleased, mut guards: Guards, is_slow: bool) {
    if let Some(mut shell) = outcome.shell.take().filter(|_| guards.line.is_some()) {
        shell.write(RELEASE).await;
        if is_slow {
            sleep(HEAD_START).await;
            drop(guards);
            let _ = timeout(ANSWER_TIME, exit_of(&mut shell)).await;
            return;
        }
        if let Ok(Some(Exit::Code(0))) = timeout(ANSWER_TIME, exit_of(&mut shell)).await {
            return;
        }
    }
    guards.line = None;
    Box::pin(release_in_new_shell(executor, &outcome)).await;
}

async fn release_in_new_shell(executor: &Shared, outcome: &Unreleased) {
    let machine = outcome.target.machine();
    let Some(shell) = machine.transport.shell() else { return };
    let Ok(lease) = executor.pool.lease(machine, Instant::now(), 0).await else { return };
    let session = Session::new(executor, &outcome.target, shell, outcome.run_as.as_deref(), lease);
    posix::release(&session, &outcome.files).await;
}

/// Gives nothing if the link is lost first.
async fn exit_of(shell: &mut Process) -> Option<Exit> {
    loop {
        if let Output::Exit(exit) = shell.output.recv().await? {
            return Some(exit);
        }
    }
}
