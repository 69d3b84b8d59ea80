//! Runs payloads for one action, and finds the truth about how each ended.

use std::time::Duration;

use tokio::time::timeout;
use tracing::debug;

use super::exchange::{Break, Exchange};
use super::launch::{self, not_started};
use crate::exec::capture::Capture;
use crate::exec::failure::{cut_short, ended_part_way, fault, not_ended, outcome_unknown};
use crate::exec::kept::{KeptStep, Setback};
use crate::exec::outcome::{Ending, NoResponse, Sink};
use crate::exec::session::{AFTERCARE_TIME, Session};
use crate::exec::source_file::SourceReader;
use crate::model::{Content, Error, Result, Stream, kind};
use crate::shell::posix::{
    self, Elevation, Keeping, KeptFiles, Part, Payload, Place, StopReason, WorkFolder,
};

/// How long a step that must stop is given to say which process it is.
pub const IDENTIFY_TIME: Duration = Duration::from_secs(5);
/// How long the last output of a step that has been ended is waited for.
const LAST_WORDS_TIME: Duration = Duration::from_secs(1);
/// The fault of a payload that has nowhere to keep its outcome, and so has run nothing.
const KEEP_ERROR: &str = "KEEP_ERROR";

pub struct Runner<'a>(pub &'a Session<'a>);

impl Runner<'_> {
    /// Runs the payload that has the user's own code, and has its outcome kept if it has a receipt.
    pub async fn run_step(
        &self,
        mut payload: Payload,
        capture: &mut Capture,
        folder: Option<&WorkFolder>,
        doing: &str,
        is_task: bool,
    ) -> Result<i64> {
        if let Some(step) = &self.0.kept {
            payload.keep(Keeping {
                files: step.files.clone(),
                max_output: self.0.executor.settings.max_output,
                keeps_order: !is_task,
                is_first: !self.0.lease.has_kept_as(self.0.run_as).await,
            });
        }
        let exit_code = self.run(&payload, capture, folder, doing).await;
        if let Some(step) = &self.0.kept {
            self.0.executor.keepers.note_shown_lines(step, capture.live_lines());
        }
        exit_code
    }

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
            stop = self.0.stop() => return Err(stop.context("Nothing was run")),
            exchange = self.send(payload) => exchange?,
        };
        let ending = self.follow(&mut exchange, payload, sink, folder, doing).await;
        let missed_own_code = payload.interactive && !exchange.transcript.has_begun();
        if let Some(step) = self.kept(payload) {
            step.note_sent();
            if let Ok(Ending { fault: Some((code, _)), .. }) = &ending
                && code == KEEP_ERROR
            {
                debug!("the target has nowhere to keep the step's outcome");
                step.note_setback(Setback::CannotKeep);
            } else if exchange.transcript.has_ended(Stream::Stderr) {
                step.keep_shell(exchange.into_shell());
            }
        }
        self.judge(ending?, missed_own_code, doing)
    }

    fn kept(&self, payload: &Payload) -> Option<&KeptStep> {
        self.0.kept.as_ref().filter(|_| payload.is_kept())
    }

    /// Gives the payload's own word on how it ended, or else what is known without it.
    async fn follow(
        &self,
        exchange: &mut Exchange,
        payload: &Payload,
        sink: &mut dyn Sink,
        folder: Option<&WorkFolder>,
        doing: &str,
    ) -> Result<Ending> {
        let followed = tokio::select! {
            biased;
            stop = self.0.stop() => Err(stop),
            followed = exchange.follow(sink) => Ok(followed),
        };
        let is_harmless = payload.harmless || exchange.is_starved();
        let silence = match followed {
            Ok(Ok(ending)) => return Ok(ending),
            Ok(Err(Break::Local(error))) => return Err(error),
            Ok(Err(Break::NoResponse(silence))) => silence,
            Err(stop) => {
                return match self.end(exchange, sink, folder, self.kept(payload), &stop).await {
                    Err(error) if is_harmless && error.kind == kind::OUTCOME_UNKNOWN => {
                        Err(cut_short(doing, Ok(stop)))
                    }
                    ended => ended,
                };
            }
        };
        debug!("the payload did not report its end: {silence}");
        match silence {
            NoResponse::Ended(_) if exchange.transcript.pid.is_none() => {
                return Err(not_started(&silence, &exchange.transcript.said()));
            }
            NoResponse::Ended(_) => {}
            NoResponse::Lost | NoResponse::Stalled(_) => self.0.lease.give_up_link().await,
        }
        if is_harmless {
            return Err(cut_short(doing, Err(silence)));
        }
        let error = outcome_unknown(silence);
        if let Some(step) = self.kept(payload) {
            step.note_setback(Setback::LinkLost(error.clone()));
        }
        Err(error)
    }

    /// Gives the exit code, unless it is our own part that has failed.
    pub fn judge(&self, ending: Ending, missed_own_code: bool, doing: &str) -> Result<i64> {
        if ending.leftover {
            self.0.warn_of_leftover();
        }
        match ending.fault {
            Some((code, said)) => Err(fault(&code, doing, &said)),
            None if missed_own_code && ending.exit_code == 0 => Err(Error::new(
                kind::CONNECT,
                "Nothing was run: the login shell's start-up files ended it",
            )
            .code("CONNECT_ERROR")
            .hint(
                "they are read once for the login and again for the command, and must allow that",
            )),
            None => Ok(ending.exit_code),
        }
    }

    /// Removes what a failed action has left, on a new connection if the old one is gone.
    pub async fn clear_up(&self, payload: &Payload, folder: &str) {
        self.0.lease.allow_reconnecting();
        if !self.aftercare(payload).await.is_ok_and(|ending| !ending.leftover) {
            self.0.warn_of_unreached(folder);
        }
    }

    /// Runs a payload of our own even though the action's time is up, and gives its
    /// ending if it succeeded, or else any reason why it could not be sent.
    async fn aftercare(&self, payload: &Payload) -> Result<Ending, Option<Error>> {
        let attempt = async {
            let ending = self.send(payload).await?.follow(&mut ()).await;
            ending.ok().filter(|ending| ending.exit_code == 0).ok_or(None)
        };
        timeout(AFTERCARE_TIME, attempt).await.unwrap_or(Err(None))
    }

    pub async fn send(&self, payload: &Payload) -> Result<Exchange> {
        let elevation = self.0.run_as.map(|user| Elevation { user, shell: self.0.shell });
        let place = if elevation.is_some() && self.0.capabilities.uses_login_shell {
            Place::Home
        } else {
            Place::Inherited
        };
        let script = payload.render(place)?;
        let launched = launch::launch(&self.0.lease, self.0.shell, elevation, payload).await?;
        Ok(Exchange::send(launched, payload, script).await)
    }

    /// Kills the step, while still reading its output. It may yet finish first, and then it counts.
    async fn end(
        &self,
        exchange: &mut Exchange,
        sink: &mut dyn Sink,
        folder: Option<&WorkFolder>,
        kept: Option<&KeptStep>,
        stop: &Error,
    ) -> Result<Ending> {
        let has_started = |it: &Exchange| it.transcript.pid.is_some();
        let identified = timeout(IDENTIFY_TIME, exchange.read_until(sink, has_started)).await;
        if let Ok(Ok(Some(ending))) = identified {
            return Ok(ending);
        }

        let pid = exchange.transcript.pid.ok_or_else(|| not_ended(stop, None))?;
        let folder = folder.filter(|_| exchange.transcript.has_begun());
        let mut killing = std::pin::pin!(self.kill(pid, folder, kept, stop));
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
        Err(match killed {
            Ok(()) => ended_part_way(stop.clone()),
            Err(obstacle) => not_ended(stop, obstacle),
        })
    }

    /// Succeeds once nothing is left of the step whose payload runs as `pid`.
    pub async fn kill(
        &self,
        pid: u32,
        folder: Option<&WorkFolder>,
        kept: Option<&KeptStep>,
        stop: &Error,
    ) -> Result<(), Option<Error>> {
        let reason =
            if stop.kind == kind::TIMEOUT { StopReason::Timeout } else { StopReason::Interrupt };
        debug!("ending the step, which runs as process {pid}");
        let payload = posix::kill(pid, folder, kept.map(|step| &step.files), reason);
        self.aftercare(&payload).await.map(drop)
    }
}

/// Removes what the target keeps of a step, as far as that can be done.
pub async fn release(session: &Session<'_>, files: &KeptFiles) {
    let _ = Runner(session).aftercare(&posix::release(files)).await;
}

/// Reads the files of an inline part into memory, as its payload needs them.
pub async fn load(part: &mut Part<'_>) -> Result<()> {
    let Part::Inline(files) = part else { return Ok(()) };
    for file in files {
        if matches!(file.content, Content::OnDisk { .. }) {
            file.content = Content::Bytes(SourceReader::read_all(&file.content).await?);
        }
    }
    Ok(())
}
