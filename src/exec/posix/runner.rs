//! Runs the payloads of one action, and establishes how each ended, also after a timeout or a lost
//! link.

use std::time::Duration;

use tokio::time::timeout;
use tracing::debug;

use super::exchange::{Exchange, ExchangeError};
use super::launch::{self, Shortcuts, not_started};
use crate::exec::capture::Capture;
use crate::exec::collection::stop_reason;
use crate::exec::failure::{
    KEEP_ERROR, cut_short, ended_part_way, not_ended, outcome_unknown, script_error,
};
use crate::exec::kept::{KeptStep, UnresolvedReason};
use crate::exec::outcome::{NoResponse, PayloadExit, Sink};
use crate::exec::session::{CLEANUP_TIMEOUT, Session};
use crate::exec::source_file::SourceReader;
use crate::model::{Content, Error, Result, Stream, kind};
use crate::shell::posix::{
    self, Elevation, KeepSpec, KeptFiles, Part, Payload, StartFolder, WorkFolder,
};

/// How long a step that must stop is given to say which process it is.
pub const IDENTIFY_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the last output of a step that has been ended is waited for.
const FINAL_OUTPUT_TIMEOUT: Duration = Duration::from_secs(1);

/// How often a payload may be answered with `Stale`, before it goes by a way that cannot answer so.
const MAX_REFUSALS: usize = 2;

/// Runs payloads in a session.
pub struct Runner<'a> {
    pub session: &'a Session<'a>,
}

impl Runner<'_> {
    /// Runs the payload that has the user's own code, and has its outcome kept if it has a receipt.
    pub async fn run_step(
        &self,
        mut payload: Payload,
        capture: &mut Capture,
        folder: Option<&WorkFolder>,
        activity: &str,
        is_task: bool,
    ) -> Result<i64> {
        if let Some(step) = &self.session.kept {
            payload.keep(KeepSpec {
                files: step.files.clone(),
                max_output: self.session.executor.settings.max_output,
                keeps_order: !is_task,
                is_first: !self.session.lease.has_kept_as(self.session.run_as).await,
            });
        }
        let exit_code = self.run(&payload, capture, folder, activity).await;
        if let Some(step) = &self.session.kept {
            self.session.executor.outcome_stores.note_shown_lines(step, capture.live_lines());
        }
        exit_code
    }

    /// Runs a payload to its end, and returns its exit code. `activity` completes "Cannot ..." in
    /// its errors, and `folder` is removed if it is killed.
    pub async fn run(
        &self,
        payload: &Payload,
        sink: &mut dyn Sink,
        folder: Option<&WorkFolder>,
        activity: &str,
    ) -> Result<i64> {
        let mut refusals = 0;
        let (exchange, payload_exit) = loop {
            let shortcuts =
                if refusals < MAX_REFUSALS { Shortcuts::Allowed } else { Shortcuts::Forbidden };
            let mut exchange = tokio::select! {
                biased;
                stop = self.session.stop() => return Err(stop.context("Nothing was run")),
                exchange = self.send_with(payload, shortcuts) => exchange?,
            };
            let payload_exit = self.follow(&mut exchange, payload, sink, folder, activity).await;
            if !exchange.transcript.is_refused {
                break (exchange, payload_exit);
            }
            exchange.into_shell().note_refusal();
            refusals += 1;
        };
        let missed_user_code = payload.interactive && !exchange.transcript.has_begun();
        if let Some(step) = self.kept(payload) {
            step.note_sent();
            if let Ok(PayloadExit { script_error: Some((code, _)), .. }) = &payload_exit
                && code == KEEP_ERROR
            {
                debug!("the target has nowhere to keep the step's outcome");
                step.note_unresolved(UnresolvedReason::CannotKeep);
            } else if exchange.transcript.has_ended(Stream::Stderr) {
                step.keep_shell(exchange.into_shell());
            }
        } else if payload_exit.is_ok() {
            exchange.finish().await;
        }
        self.judge(payload_exit?, missed_user_code, activity)
    }

    fn kept(&self, payload: &Payload) -> Option<&KeptStep> {
        self.session.kept.as_ref().filter(|_| payload.is_kept())
    }

    /// Returns the exit that the payload reports, or else an error that says what is known without
    /// one.
    async fn follow(
        &self,
        exchange: &mut Exchange,
        payload: &Payload,
        sink: &mut dyn Sink,
        folder: Option<&WorkFolder>,
        activity: &str,
    ) -> Result<PayloadExit> {
        let followed = tokio::select! {
            biased;
            stop = self.session.stop() => Err(stop),
            followed = exchange.follow(sink) => Ok(followed),
        };
        let is_harmless = payload.harmless || exchange.is_starved();
        let no_response = match followed {
            Ok(Ok(payload_exit)) => return Ok(payload_exit),
            Ok(Err(ExchangeError::Local(error))) => return Err(error),
            Ok(Err(ExchangeError::NoResponse(no_response))) => no_response,
            Err(stop) => {
                return match self.end(exchange, sink, folder, self.kept(payload), &stop).await {
                    Err(error) if is_harmless && error.kind == kind::OUTCOME_UNKNOWN => {
                        Err(cut_short(activity, Ok(stop)))
                    }
                    ended => ended,
                };
            }
        };
        debug!("the payload did not report its end: {no_response}");
        match no_response {
            NoResponse::Ended(_) if exchange.transcript.pid.is_none() => {
                return Err(not_started(&no_response, &exchange.transcript.printed()));
            }
            NoResponse::Ended(_) => {}
            NoResponse::Lost | NoResponse::Stalled(_) => {
                self.session.lease.discard_connection().await
            }
        }
        if is_harmless {
            return Err(cut_short(activity, Err(no_response)));
        }
        let error = outcome_unknown(no_response);
        if let Some(step) = self.kept(payload) {
            step.note_unresolved(UnresolvedReason::LinkLost(error.clone()));
        }
        Err(error)
    }

    /// Returns the exit code, unless it is Volley's own script that has failed.
    pub fn judge(
        &self,
        payload_exit: PayloadExit,
        missed_user_code: bool,
        activity: &str,
    ) -> Result<i64> {
        if payload_exit.leftover {
            self.session.warn_of_leftover();
        }
        match payload_exit.script_error {
            Some((code, printed)) => Err(script_error(&code, activity, &printed)),
            None if missed_user_code && payload_exit.exit_code == 0 => Err(Error::new(
                kind::CONNECT,
                "Nothing was run: the login shell's start-up files ended it",
            )
            .code("CONNECT_ERROR")
            .hint(
                "they are read once for the login and again for the command, and must allow that",
            )),
            None => Ok(payload_exit.exit_code),
        }
    }

    /// Removes what a failed action has left, on a new connection if the old one is gone.
    pub async fn clean_up(&self, payload: &Payload, folder: &str) {
        self.session.lease.allow_reconnecting();
        if !self.run_cleanup(payload).await.is_ok_and(|payload_exit| !payload_exit.leftover) {
            self.session.warn_of_unreached(folder);
        }
    }

    /// Runs a payload of our own even though the action's time is up. Returns its exit if it
    /// succeeded, or else any reason why it could not be sent.
    pub async fn run_cleanup(&self, payload: &Payload) -> Result<PayloadExit, Option<Error>> {
        let attempt = async {
            let mut exchange = self.send(payload).await?;
            let payload_exit = exchange.follow(&mut ()).await;
            exchange.finish().await;
            payload_exit.ok().filter(|payload_exit| payload_exit.exit_code == 0).ok_or(None)
        };
        timeout(CLEANUP_TIMEOUT, attempt).await.unwrap_or(Err(None))
    }

    /// Launches a shell as the step's user, and writes the payload to it.
    pub async fn send(&self, payload: &Payload) -> Result<Exchange> {
        self.send_with(payload, Shortcuts::Forbidden).await
    }

    async fn send_with(&self, payload: &Payload, shortcuts: Shortcuts) -> Result<Exchange> {
        let elevation =
            self.session.run_as.map(|user| Elevation { user, shell: self.session.shell });
        let start_folder = if elevation.is_some() && self.session.capabilities.run_as_moves_home {
            StartFolder::Home
        } else {
            StartFolder::Inherited
        };
        payload.check()?;
        let launched =
            Box::pin(launch::launch(self.session, elevation, payload, shortcuts)).await?;
        let script = payload.render(start_folder, launched.shell.omitted)?;
        Ok(Exchange::send(launched, payload, script, self.session.capabilities).await)
    }

    /// Kills the step, while still reading its output. If the step finishes first, its own exit
    /// counts.
    async fn end(
        &self,
        exchange: &mut Exchange,
        sink: &mut dyn Sink,
        folder: Option<&WorkFolder>,
        kept: Option<&KeptStep>,
        stop: &Error,
    ) -> Result<PayloadExit> {
        let has_started = |it: &Exchange| it.transcript.pid.is_some();
        let identified = timeout(IDENTIFY_TIMEOUT, exchange.read_until(sink, has_started)).await;
        if let Ok(Ok(Some(payload_exit))) = identified {
            return Ok(payload_exit);
        }

        let pid = exchange.transcript.pid.ok_or_else(|| not_ended(stop, None))?;
        let folder = folder.filter(|_| exchange.transcript.has_begun());
        let mut killing = std::pin::pin!(self.kill(pid, folder, kept, stop));
        // The kill comes first, or a flood of output would leave it no turn.
        let (killed, followed) = tokio::select! {
            biased;
            killed = &mut killing => {
                let rest = timeout(FINAL_OUTPUT_TIMEOUT, exchange.read_to_end(sink)).await;
                (killed, rest.ok().and_then(Result::ok))
            }
            followed = exchange.read_to_end(sink) => (killing.await, followed.ok()),
        };
        // A script error at this point is our own doing, since the file that was being fed was cut
        // short.
        if let Some(payload_exit @ PayloadExit { script_error: None, signalled: false, .. }) =
            followed
        {
            return Ok(payload_exit);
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
        debug!("ending the step, which runs as process {pid}");
        let payload = posix::kill(pid, folder, kept.map(|step| &step.files), stop_reason(stop));
        self.run_cleanup(&payload).await.map(drop)
    }
}

/// Removes what the target keeps of a step, as far as that can be done.
pub async fn release(session: &Session<'_>, files: &KeptFiles) {
    let _ = Runner { session }.run_cleanup(&posix::release(files)).await;
}

/// Reads the files of an inline part into memory, as its payload needs them.
pub async fn load(part: &mut Part<'_>) -> Result<()> {
    let Part::Inline(files) = part else { return Ok(()) };
    for file in files {
        if matches!(file.content, Content::OnDisk { .. } | Content::Spooled(_)) {
            file.content = Content::Bytes(SourceReader::read_all(&file.content).await?);
        }
    }
    Ok(())
}
