//! One action on one target: its connection, its user and its deadline.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;
use tracing::debug;

use super::direct::{ActionReport, Connected, ExecutorContext, Instruction, Purpose};
use super::kept::{self, KeptStep, UnresolvedReason};
use super::outcome::until;
use super::pool::Lease;
use super::{
    Action, ConnectOptions, DownloadRecording, apply, container, copy, download, program, upload,
};
use crate::model::{
    ActionKind, Error, Result, ResultOrigin, ShellOptions, Target, TargetResult, Warning, kind,
};
use crate::transport::Capabilities;

/// The time allowed for ending a step, or for cleaning up after it.
pub const CLEANUP_TIMEOUT: Duration = Duration::from_secs(30);

/// Carries out one action: it connects, reports through `connected` whether the outcome can be
/// kept, and then waits for its instruction. An error means that nothing was sent.
pub async fn perform(
    executor: &Arc<ExecutorContext>,
    options: ConnectOptions,
    connected: oneshot::Sender<Connected>,
    instructed: oneshot::Receiver<Instruction>,
) -> Result<ActionReport> {
    let ConnectOptions { request, target, since, upcoming_actions } = options;
    let target = &target;
    let kind = request.action.kind();
    let machine = match request.action.task_to_run() {
        Some(task) => task.implementation_for(target).map(|_| target.machine())?,
        None => target,
    };
    let shell = machine.transport.shell().ok_or_else(|| {
        Error::new(
            kind::UNSUPPORTED,
            format!("{} is a remote target, which only runs tasks", target.name),
        )
        .hint("leave it out of the selection, or use a task with \"remote\": true")
    })?;
    target.check_run_as(request.run_as.as_deref())?;
    if matches!(kind, ActionKind::Reconnect | ActionKind::Probe) {
        executor.pool.log_out(machine).await;
    }
    let lease = executor.pool.lease(machine, since.into_std(), upcoming_actions).await?;
    let run_as =
        request.run_as.as_deref().or(shell.run_as.as_deref()).filter(|user| *user != shell.login);
    let mut session = Session::new(executor, target, shell, run_as, lease);
    let _ = connected.send(Connected {
        keeps_outcomes: request.action.can_be_kept_on(target)
            && executor.outcome_stores.can_keep(&session),
        container_id: session.lease.container_id(),
    });
    let unsent =
        |unresolved| ActionReport { result: TargetResult::skipped(target, kind), unresolved };
    let Ok(Instruction { purpose, timeout }) = instructed.await else { return Ok(unsent(None)) };
    session.timeout = timeout;
    session.deadline = timeout.map(|limit| Instant::now() + limit);
    session.kept = match purpose {
        Purpose::Send(receipt) => receipt.map(|receipt| KeptStep::new(shell, receipt, None)),
        Purpose::Record(recording) => {
            session.recording = Some(recording);
            None
        }
        Purpose::Collect { .. } if !request.action.runs_program() => {
            return Ok(unsent(Some(UnresolvedReason::CannotKeep)));
        }
        Purpose::Collect { receipt, age } => {
            debug!("collecting the outcome of the step that was sent {age:.1?} ago");
            Some(KeptStep::new(shell, receipt, Some(age)))
        }
    };
    let result = run(&mut session, &request.action).await;
    if !result.as_ref().is_ok_and(|result| has_changed_nothing(&request.action, result)) {
        session.lease.note_possible_change();
    }
    let reached_no_shell = |error: &Error| [kind::CONNECT, kind::ESCALATE].contains(&error.kind);
    let origin = if result.as_ref().is_err_and(reached_no_shell) {
        ResultOrigin::Unsent
    } else {
        ResultOrigin::Sent
    };
    let result = result.unwrap_or_else(|error| TargetResult::not_carried_out(target, kind, &error));
    let unresolved = kept::conclude(executor, &mut session, &result);
    Ok(ActionReport { result: TargetResult { origin, ..result }, unresolved })
}

/// Returns whether the action is known to have left its target as it was. Only Volley's own code is
/// taken at its word.
fn has_changed_nothing(action: &Action, result: &TargetResult) -> bool {
    let is_built_in = match action {
        Action::Task { task, .. } => task.module.is_built_in(),
        Action::Copy(_) => true,
        _ => false,
    };
    is_built_in && result.ok() && result.changed() == Some(false)
}

async fn run(session: &mut Session<'_>, action: &Action) -> Result<TargetResult> {
    match action {
        Action::Container(run) => container::run(session, run).await,
        Action::Command { text, environment } => {
            program::command(session, text.get(session.shell.dialect), environment).await
        }
        Action::Script(script) => program::script(session, script).await,
        Action::Task { task, arguments, meta, noop } => {
            program::task(session, task, arguments, meta, *noop, &[]).await
        }
        Action::Upload { name, files, destination } => {
            upload::upload(session, name, files, destination).await
        }
        Action::Download { source, destination } => {
            download::download(session, source, destination).await
        }
        Action::Copy(action) => Box::pin(copy::copy(session, action)).await,
        Action::Apply(apply) => apply::apply(session, apply).await,
        Action::PuppetDbCommand(_) => {
            Err(Error::new(kind::UNSUPPORTED, "a command for PuppetDB cannot run in a shell"))
        }
        Action::Reconnect | Action::Probe => {
            Ok(TargetResult::untouched(session.target, action.kind()))
        }
    }
}

/// All that is needed while one action runs on one target.
pub struct Session<'a> {
    pub executor: &'a ExecutorContext,
    pub target: &'a Arc<Target>,
    pub shell: &'a ShellOptions,
    /// The user to become, if it is not the login.
    pub run_as: Option<&'a str>,
    pub capabilities: Capabilities,
    pub lease: Lease<'a>,
    /// This is set if the action has a receipt.
    pub kept: Option<KeptStep>,
    /// This is set if a download is to be recorded for a controller, and not put in place.
    pub recording: Option<DownloadRecording>,
    timeout: Option<Duration>,
    deadline: Option<Instant>,
}

impl<'a> Session<'a> {
    /// Makes a session that has no receipt and no time limit.
    pub fn new(
        executor: &'a ExecutorContext,
        target: &'a Arc<Target>,
        shell: &'a ShellOptions,
        run_as: Option<&'a str>,
        lease: Lease<'a>,
    ) -> Self {
        Self {
            executor,
            target,
            shell,
            run_as,
            capabilities: Capabilities::of(&target.transport),
            lease,
            kept: None,
            recording: None,
            timeout: None,
            deadline: None,
        }
    }

    /// Waits until the action must stop, and returns the reason.
    pub async fn stop(&self) -> Error {
        tokio::select! {
            () = until(self.deadline) => {
                let seconds = self.timeout.unwrap_or_default().as_secs_f64();
                Error::new(kind::TIMEOUT, format!("the time limit of {seconds} s was reached"))
                    .hint("raise --timeout or the step's `timeout`, or find what the step was waiting for")
            }
            () = self.executor.interrupt.ending() => {
                Error::new(kind::CANCELLED, "the run was interrupted")
                    .hint("check the target's state before running again")
            }
        }
    }

    pub fn warn_of_leftover(&self) {
        let msg =
            format!("{}: a temporary folder named volley-* could not be removed", self.target.name);
        self.executor.events.warn(Warning::new("fail_cleanup", msg));
    }

    /// Warns that `folder` may be left, since the payload that removes it did not succeed.
    pub fn warn_of_unreached(&self, folder: &str) {
        let name = &self.target.name;
        let msg = format!("{name}: the temporary folder {folder} may be left; remove it if it is");
        self.executor.events.warn(Warning::new("fail_cleanup", msg));
    }
}
