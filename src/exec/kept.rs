//! Tracks the actions whose outcomes a target keeps under a receipt, and what the run has learnt
//! about keeping them. docs/internals/outcomes.md describes the whole scheme.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::direct::ExecutorContext;
use super::failure::TRANSFER_ERROR;
use super::pool::Shell;
use super::release::{self, Unreleased};
use super::session::Session;
use crate::model::{ActionKind, Dialect, Error, Receipt, ShellOptions, TargetResult, kind};
use crate::shell::posix::KeptFiles;
use crate::transport::RemoteShell;

/// Why an action with a receipt has not come to a result of its own.
pub enum UnresolvedReason {
    /// The link failed. The target still keeps the outcome.
    LinkLost(Error),
    /// The target has nowhere to keep the outcome, so nothing ran.
    CannotKeep,
    /// The target has proved that the action never started.
    NeverStarted,
    /// The target cannot say what became of the action, for this reason.
    Unknown(String),
}

/// An action with a receipt, while it is being sent or collected.
pub struct KeptStep {
    /// The names of its files, if the target is a POSIX one.
    pub files: KeptFiles,
    pub receipt: Receipt,
    /// If the step is being collected, this is how long ago it was sent, and when that was
    /// measured.
    age: Option<(Duration, Instant)>,
    progress: Mutex<Progress>,
}

/// How far a `KeptStep` has got.
#[derive(Default)]
struct Progress {
    /// Whether the step's own payload, or its collector, has left us.
    is_sent: bool,
    unresolved: Option<UnresolvedReason>,
    /// The shell that has reported the outcome, and waits for the release.
    shell: Option<Shell>,
}

/// What the run has learnt about keeping outcomes.
#[derive(Default)]
pub struct OutcomeStores {
    /// The machines that have nowhere to keep outcomes, each with the `run-as` user for whom that
    /// is so.
    unable: Mutex<HashSet<(String, Option<String>)>>,
    /// For each step whose link was lost, how many lines of each stream `--stream` had shown by then.
    shown_lines: Mutex<HashMap<Receipt, [usize; 2]>>,
    /// For each such step that runs in a WinRM shell, that shell, which is kept open for it.
    remote_shells: Mutex<HashMap<Receipt, RemoteShell>>,
}

impl KeptStep {
    /// Starts to track a step. `age` is given only for one that is being collected.
    pub fn new(shell: &ShellOptions, receipt: Receipt, age: Option<Duration>) -> Self {
        Self {
            files: KeptFiles::new(shell, &receipt),
            receipt,
            age: age.map(|age| (age, Instant::now())),
            progress: Mutex::default(),
        }
    }

    pub fn is_being_collected(&self) -> bool {
        self.age.is_some()
    }

    /// Returns how long ago the step was sent.
    pub fn age(&self) -> Duration {
        self.age.map_or(Duration::ZERO, |(age, then)| age.saturating_add(then.elapsed()))
    }

    pub fn note_sent(&self) {
        lock(&self.progress).is_sent = true;
    }

    pub fn note_unresolved(&self, unresolved: UnresolvedReason) {
        lock(&self.progress).unresolved = Some(unresolved);
    }

    pub fn is_unresolved(&self) -> bool {
        lock(&self.progress).unresolved.is_some()
    }

    pub fn keep_shell(&self, shell: Shell) {
        lock(&self.progress).shell = Some(shell);
    }
}

impl OutcomeStores {
    pub fn can_keep(&self, session: &Session) -> bool {
        !lock(&self.unable).contains(&store_key(session))
    }

    /// Remembers how many lines `--stream` has shown, if the step's link was lost and it is yet to
    /// be collected.
    pub fn note_shown_lines(&self, step: &KeptStep, lines: [usize; 2]) {
        if matches!(lock(&step.progress).unresolved, Some(UnresolvedReason::LinkLost(_))) {
            lock(&self.shown_lines).insert(step.receipt.clone(), lines);
        }
    }

    pub fn take_shown_lines(&self, step: &KeptStep) -> [usize; 2] {
        lock(&self.shown_lines).remove(&step.receipt).unwrap_or_default()
    }

    pub fn note_remote_shell(&self, step: &KeptStep, shell: RemoteShell) {
        lock(&self.remote_shells).insert(step.receipt.clone(), shell);
    }

    pub fn take_remote_shell(&self, step: &KeptStep) -> Option<RemoteShell> {
        lock(&self.remote_shells).remove(&step.receipt)
    }
}

/// Finishes with an action's receipt once the action is over: a known outcome is held for release.
/// Returns the reason if there is none.
pub fn conclude(
    executor: &Arc<ExecutorContext>,
    session: &mut Session,
    result: &TargetResult,
) -> Option<UnresolvedReason> {
    let step = session.kept.take()?;
    let Progress { is_sent, unresolved, shell } = std::mem::take(&mut *lock(&step.progress));
    match unresolved {
        Some(UnresolvedReason::CannotKeep) => {
            lock(&executor.outcome_stores.unable).insert(store_key(session));
        }
        // A step that may still be running needs its record, whatever the journal has.
        None if !is_sent || result.failed_with(&[kind::OUTCOME_UNKNOWN]) => {}
        None if session.shell.dialect == Dialect::PowerShell => {
            executor.deferred_releases.hold(session, &step.receipt);
        }
        None => {
            let pooled = session.lease.used_connection();
            if let Some(pooled) = pooled.as_ref().filter(|_| !step.is_being_collected()) {
                pooled.note_kept_as(session.run_as);
            }
            let outcome = Unreleased {
                target: session.target.clone(),
                run_as: session.run_as.map(str::to_owned),
                files: step.files,
                shell,
            };
            release::hold(executor, step.receipt.clone(), outcome, pooled.as_deref());
            // Nothing has run, which is also what a collector concludes if it finds no record.
            if result.failed_with(&[kind::CONNECT]) {
                executor.releases.release(&step.receipt);
            }
        }
        Some(_) => {}
    }
    // A copy that starts over has changed nothing, and its next try has another receipt.
    if result.error().is_some_and(|error| error["issue_code"] == TRANSFER_ERROR)
        && result.action == ActionKind::Copy
        && unresolved.is_none()
    {
        executor.releases.release(&step.receipt);
        executor.deferred_releases.release(executor, &step.receipt);
    }
    unresolved
}

fn store_key(session: &Session) -> (String, Option<String>) {
    (session.target.machine().name.clone(), session.run_as.map(str::to_owned))
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
