//! One action on one target: its connection, its user, its deadline, and the truth
//! about how it ended.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::exchange::{Break, Ending, Exchange, Sink, until};
use super::failure::{fault, outcome_unknown, unreadable};
use super::launch::{self, Silence};
use super::pool::Lease;
use super::{Action, Executor, Request, download, program, upload};
use crate::model::{
    Content, Error, Result, ShellOptions, Target, TargetResult, Transport, Warning, kind,
};
use crate::shell::posix::{self, Elevation, Part, Payload, Place, WorkFolder};

/// Larger scripts are worth the round trip of a `bulk_reader`.
const MAX_DIRECT_SCRIPT: usize = 128 << 10;
/// For ending a step or clearing up after it.
const AFTERCARE_TIME: Duration = Duration::from_secs(30);
/// How long a step that must stop is given to say which process it is.
const IDENTIFY_TIME: Duration = Duration::from_secs(5);
/// How long the last output of a step that has been ended is waited for.
const LAST_WORDS_TIME: Duration = Duration::from_secs(1);

/// `since` is when the step began, on any target.
pub async fn perform(
    executor: &Executor,
    request: &Request,
    target: &Arc<Target>,
    since: std::time::Instant,
) -> TargetResult {
    let kind = request.action.kind();
    let attempt = async {
        // Found out before connecting.
        let implementation = match &request.action {
            Action::Task { task, .. } => Some(task.implementation_for(target)?),
            _ => None,
        };
        let machine = if implementation.is_some() { target.machine() } else { target };
        let shell = machine.transport.shell().ok_or_else(|| {
            Error::new(
                kind::UNSUPPORTED,
                format!("{} is a remote target, which only runs tasks", target.name),
            )
            .hint("leave it out of the selection, or use a task with \"remote\": true")
        })?;
        let lease = tokio::select! {
            biased;
            () = executor.interrupt.stopping() => return Ok(TargetResult::skipped(target, kind)),
            lease = executor.pool.lease(machine, since) => lease?,
        };
        let user = request
            .run_as
            .as_deref()
            .or(shell.run_as.as_deref())
            .filter(|user| *user != shell.login);
        let session = Session {
            executor,
            target,
            shell,
            lease,
            elevation: user.map(|user| Elevation { user, shell }),
            over_ssh: matches!(machine.transport, Transport::Ssh(_)),
            deadline: executor.settings.timeout.map(|limit| Instant::now() + limit),
        };
        match &request.action {
            Action::Command { text, environment } => {
                program::command(&session, text, environment).await
            }
            Action::Script { name, program, arguments, environment } => {
                program::script(&session, name, program, arguments, environment).await
            }
            Action::Task { task, arguments, meta, noop } => {
                program::task(&session, task, arguments, meta, *noop).await
            }
            Action::Upload { name, files, destination } => {
                upload::upload(&session, name, files, destination).await
            }
            Action::Download { source, destination } => {
                download::download(&session, source, destination).await
            }
        }
    };
    attempt.await.unwrap_or_else(|error: Error| TargetResult::not_carried_out(target, kind, &error))
}

pub struct Session<'a> {
    pub executor: &'a Executor,
    pub target: &'a Arc<Target>,
    pub shell: &'a ShellOptions,
    pub elevation: Option<Elevation<'a>>,
    pub over_ssh: bool,
    lease: Lease<'a>,
    deadline: Option<Instant>,
}

impl Session<'_> {
    /// Runs a payload to its end. `doing` words its faults, and `folder` is removed if
    /// it is killed.
    pub async fn run(
        &self,
        payload: &Payload,
        sink: &mut dyn Sink,
        folder: Option<&WorkFolder>,
        doing: &str,
    ) -> Result<i64> {
        let mut exchange = tokio::select! {
            biased;
            stop = self.stop() => return Err(stop.context("Nothing was run")),
            exchange = self.send(payload) => exchange?,
        };
        let followed = tokio::select! {
            biased;
            stop = self.stop() => Err(stop),
            followed = exchange.follow(sink) => Ok(followed),
        };
        let ending = match followed {
            Ok(Ok(ending)) => ending,
            Ok(Err(Break::Local(error))) => return Err(error),
            Ok(Err(Break::Silence(silence @ Silence::Ended(_)))) if exchange.pid.is_none() => {
                return Err(silence.into_error(&exchange.said()));
            }
            Ok(Err(Break::Silence(silence))) => return Err(outcome_unknown(silence)),
            Err(stop) => self.end(&mut exchange, sink, folder, stop).await?,
        };
        if ending.leftover {
            let msg = format!(
                "{}: a temporary folder named volley-* could not be removed",
                self.target.name
            );
            self.executor.events.warn(Warning::new("fail_cleanup", msg));
        }
        match ending.fault {
            Some((code, said)) => Err(fault(&code, doing, &said)),
            None if payload.interactive && ending.exit_code == 0 && !exchange.has_begun() => {
                Err(Error::new(
                    kind::CONNECT,
                    "Nothing was run: the login shell's start-up files ended it",
                )
                .code("CONNECT_ERROR")
                .hint(
                    "they are read once for the login and again for the command, and must allow \
                     that",
                ))
            }
            None => Ok(ending.exit_code),
        }
    }

    /// Removes what a failed action has left, on a new connection if the old one is gone.
    pub async fn clear_up(&self, payload: &Payload) {
        self.lease.allow_reconnecting();
        self.aftercare(payload).await;
    }

    /// Runs a payload of our own even though the action's time is up, and gives whether
    /// it succeeded.
    async fn aftercare(&self, payload: &Payload) -> bool {
        let attempt = async { self.send(payload).await.ok()?.follow(&mut ()).await.ok() };
        matches!(timeout(AFTERCARE_TIME, attempt).await, Ok(Some(Ending { exit_code: 0, .. })))
    }

    async fn send(&self, payload: &Payload) -> Result<Exchange> {
        let place =
            if self.elevation.is_some() && self.over_ssh { Place::Home } else { Place::Inherited };
        let script = payload.render(place)?;
        let mut shell =
            launch::launch(&self.lease, self.shell, self.elevation, payload.interactive).await?;
        if script.len() > MAX_DIRECT_SCRIPT && payload.feed.is_none() {
            launch::pass(&mut shell.process, posix::bulk_reader()).await?;
        }
        Ok(Exchange::send(shell, payload, script).await)
    }

    /// Waits until the action must stop, and gives the reason.
    async fn stop(&self) -> Error {
        tokio::select! {
            () = until(self.deadline) => {
                let seconds = self.executor.settings.timeout.unwrap_or_default().as_secs_f64();
                Error::new(kind::TIMEOUT, format!("the time limit of {seconds} s was reached"))
                    .hint("raise --timeout, or find what the step was waiting for")
            }
            () = self.executor.interrupt.ending() => {
                Error::new(kind::CANCELLED, "the run was interrupted")
                    .hint("check the target's state before running again")
            }
        }
    }

    /// Kills the step, while still reading its output. It may yet finish first, and then it counts.
    async fn end(
        &self,
        exchange: &mut Exchange,
        sink: &mut dyn Sink,
        folder: Option<&WorkFolder>,
        stop: Error,
    ) -> Result<Ending> {
        let identified =
            timeout(IDENTIFY_TIME, exchange.read_until(sink, |it| it.pid.is_some())).await;
        if let Ok(Ok(Some(ending))) = identified {
            return Ok(ending);
        }
        let unconfirmed =
            || outcome_unknown(format!("{}, and the step could not be ended", stop.msg));
        let pid = exchange.pid.ok_or_else(unconfirmed)?;
        let kill = posix::kill(pid, folder.filter(|_| exchange.has_begun()));
        let mut killing = std::pin::pin!(self.aftercare(&kill));
        // The kill comes first, or a flood of output would leave it no turn.
        let (killed, followed) = tokio::select! {
            biased;
            killed = &mut killing => {
                let rest = timeout(LAST_WORDS_TIME, exchange.read_to_end(sink)).await;
                (killed, rest.ok().and_then(Result::ok))
            }
            followed = exchange.read_to_end(sink) => (killing.await, followed.ok()),
        };
        // A fault now is our own doing: the file being fed was cut short.
        if let Some(ending @ Ending { fault: None, signalled: false, .. }) = followed {
            return Ok(ending);
        }
        if killed {
            let advice = stop.hint.clone().unwrap_or_default();
            let hint = format!(
                "{advice}; work that it had detached, such as a package transaction, goes on"
            );
            Err(stop.context("The step was ended part way").hint(hint))
        } else {
            Err(unconfirmed())
        }
    }
}

/// Reads the files of an inline part into memory, as its payload needs them.
pub async fn load(part: &mut Part<'_>) -> Result<()> {
    let Part::Inline(files) = part else { return Ok(()) };
    for file in files {
        if let Content::OnDisk { path, .. } = &file.content {
            let bytes = tokio::fs::read(path).await.map_err(|error| unreadable(path, &error))?;
            file.content = Content::Bytes(bytes.into());
        }
    }
    Ok(())
}
