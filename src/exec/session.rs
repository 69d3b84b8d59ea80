//! One action on one target: its connection, its user and its deadline.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::direct::{Instruction, Shared};
use super::outcome::until;
use super::pool::Lease;
use super::{Action, ConnectOptions, download, program, upload};
use crate::model::{
    ActionKind, Dialect, Error, Origin, Result, ShellOptions, Target, TargetResult, Transport,
    Warning, kind,
};

/// For ending a step or clearing up after it.
pub const AFTERCARE_TIME: Duration = Duration::from_secs(30);

/// Connects, says so, and then does as it is told. An error means that nothing was sent.
pub async fn perform(
    executor: &Shared,
    options: ConnectOptions,
    connected: oneshot::Sender<()>,
    instructed: oneshot::Receiver<Instruction>,
) -> Result<TargetResult> {
    let ConnectOptions { request, target, since, upcoming_actions } = options;
    let target = &target;
    let kind = request.action.kind();
    let machine = match &request.action {
        Action::Task { task, .. } => task.implementation_for(target).map(|_| target.machine())?,
        _ => target,
    };
    let shell = machine.transport.shell().ok_or_else(|| {
        Error::new(
            kind::UNSUPPORTED,
            format!("{} is a remote target, which only runs tasks", target.name),
        )
        .hint("leave it out of the selection, or use a task with \"remote\": true")
    })?;
    if matches!(kind, ActionKind::Reconnect | ActionKind::Probe) {
        executor.pool.log_out(machine).await;
    }
    let lease = executor.pool.lease(machine, since.into_std(), upcoming_actions).await?;
    let _ = connected.send(());
    let Ok(Instruction { timeout }) = instructed.await else {
        return Ok(TargetResult::skipped(target, kind));
    };
    let run_as =
        request.run_as.as_deref().or(shell.run_as.as_deref()).filter(|user| *user != shell.login);
    let session = Session {
        executor,
        target,
        shell,
        lease,
        run_as,
        over_ssh: matches!(machine.transport, Transport::Ssh(_)),
        timeout,
        deadline: timeout.map(|limit| Instant::now() + limit),
    };
    session.warn_of_ignored_user();
    let result = run(&session, &request.action).await;
    let reached_no_shell = |error: &Error| [kind::CONNECT, kind::ESCALATE].contains(&error.kind);
    let origin =
        if result.as_ref().is_err_and(reached_no_shell) { Origin::Unsent } else { Origin::Sent };
    let result = result.unwrap_or_else(|error| TargetResult::not_carried_out(target, kind, &error));
    Ok(TargetResult { origin, ..result })
}

async fn run(session: &Session<'_>, action: &Action) -> Result<TargetResult> {
    match action {
        Action::Command { text, environment } => {
            program::command(session, text.get(session.shell.dialect), environment).await
        }
        Action::Script(script) => program::script(session, script).await,
        Action::Task { task, arguments, meta, noop } => {
            program::task(session, task, arguments, meta, *noop).await
        }
        Action::Upload { name, files, destination } => {
            upload::upload(session, name, files, destination).await
        }
        Action::Download { source, destination } => {
            download::download(session, source, destination).await
        }
        Action::Reconnect | Action::Probe => {
            Ok(TargetResult::untouched(session.target, action.kind()))
        }
    }
}

pub struct Session<'a> {
    pub executor: &'a Shared,
    pub target: &'a Arc<Target>,
    pub shell: &'a ShellOptions,
    /// The user to become, if it is not the login.
    pub run_as: Option<&'a str>,
    pub over_ssh: bool,
    pub lease: Lease<'a>,
    timeout: Option<Duration>,
    deadline: Option<Instant>,
}

impl Session<'_> {
    /// Waits until the action must stop, and gives the reason.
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

    pub fn warn_of_unreached(&self, folder: &str) {
        let name = &self.target.name;
        let msg = format!("{name}: the temporary folder {folder} may be left; remove it if it is");
        self.executor.events.warn(Warning::new("fail_cleanup", msg));
    }

    /// As in Bolt, so that one plan serves both kinds of target. Windows has no root to become.
    fn warn_of_ignored_user(&self) {
        if self.shell.dialect == Dialect::PowerShell
            && let Some(user) = self.run_as.filter(|user| *user != "root")
        {
            let msg = format!(
                "run-as has no effect on PowerShell targets: steps there run as the login, not as \
                 {user}"
            );
            self.executor.events.warn(Warning::new("run_as_ignored", msg));
        }
    }
}
