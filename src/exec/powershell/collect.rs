//! Asks a PowerShell target what became of a step that was sent earlier. The collector repeats the
//! step's frames, so they give the result that the step's own link would have given.

use std::time::Duration;

use tokio::time::sleep;
use tracing::debug;

use super::exchange::{Exchange, ExchangeError};
use super::runner::{end, judge, start};
use crate::exec::capture::Capture;
use crate::exec::collection::{CollectError, earlier_stop};
use crate::exec::failure::ended_part_way;
use crate::exec::kept::{KeptStep, UnresolvedReason};
use crate::exec::outcome::{NoResponse, PayloadExit};
use crate::exec::session::Session;
use crate::model::{Error, Result, Stream, kind};
use crate::shell::powershell::{Findings, KeptNames, Payload};
use crate::task::starts_like_json;
use crate::transport::{Process, SHELL_IDLE_TIMEOUT};

/// How long an interrupted run still waits for a collector to say whether the step is running.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// Returns the exit code of a step that was sent earlier, and fills `capture` with its output.
pub async fn collect(
    session: &Session<'_>,
    step: &KeptStep,
    capture: &mut Capture,
    activity: &str,
    is_task: bool,
) -> Result<i64> {
    let stores = &session.executor.outcome_stores;
    let shown_lines = stores.take_shown_lines(step);
    capture.skip_live_lines(shown_lines);
    let mut collector = Collector { session, step, attached: None };
    let collected = async {
        let (payload_exit, findings) = collector.fetch(capture).await?;
        check_whole(&payload_exit, &findings, step.age(), capture, is_task)?;
        judge(session, payload_exit, activity).map_err(CollectError::Step)
    };
    let collected = collected.await;
    if !matches!(collected, Err(CollectError::Unresolved(UnresolvedReason::LinkLost(_)))) {
        let attached = collector.attached.and_then(|process| process.remote_shell);
        for shell in attached.into_iter().chain(stores.take_remote_shell(step)) {
            shell.keep_open(false);
        }
    }
    let exit_code = collected.map_err(|failure| failure.conclude(step));
    let lines = capture.live_lines();
    stores.note_shown_lines(step, [0, 1].map(|stream| lines[stream].max(shown_lines[stream])));
    exit_code
}

/// Follows the payload that collects one step.
struct Collector<'a> {
    session: &'a Session<'a>,
    step: &'a KeptStep,
    /// The step's own command, if it ran in a WinRM shell. While it is attached, its output is
    /// drained and its shell does not expire. Afterwards the shell is deleted like any other.
    attached: Option<Process>,
}

impl Collector<'_> {
    /// Waits for the step to end, and reads its frames. If the step must stop first, this ends it.
    async fn fetch(
        &mut self,
        capture: &mut Capture,
    ) -> Result<(PayloadExit, Findings), CollectError> {
        let Self { session, step, .. } = *self;
        let names = KeptNames::new(session.shell, &step.receipt);
        let payload = Payload::collect(&names);
        let ask = async {
            let mut exchange = start(session, &payload).await.map_err(CollectError::unreached)?;
            let mut followed = exchange.send(&payload, &[], capture).await;
            while matches!(followed, Ok(None)) && exchange.findings.running.is_none() {
                followed = exchange.read(capture).await;
            }
            Ok((exchange, followed))
        };
        let interrupted = async {
            session.executor.interrupt.ending().await;
            sleep(ANSWER_TIMEOUT).await;
            Error::new(kind::CONNECT, "the run was interrupted before the target had answered")
        };
        let (mut exchange, answered) = tokio::select! {
            asked = ask => asked?,
            error = interrupted => return Err(CollectError::unreached(error)),
        };
        step.note_sent();
        if let Some(address) = &exchange.findings.shell {
            debug!("attaching to the WinRM shell in which the step was started");
            self.attached = session.lease.attach(address).await;
        }
        // The time limit counts only for a step that is still running.
        let followed = match answered.transpose() {
            Some(followed) => followed,
            None => tokio::select! {
                followed = exchange.read_to_end(capture) => followed,
                stop = session.stop() => {
                    let ended = end(session, &names.token, &mut exchange, capture, stop).await;
                    Ok(ended.map_err(CollectError::Step)?)
                }
            },
        };
        match followed {
            Ok(payload_exit) => Ok((payload_exit, exchange.findings)),
            Err(exchange_error) => Err(self.explain(exchange_error, &exchange).await),
        }
    }

    async fn explain(&self, exchange_error: ExchangeError, exchange: &Exchange) -> CollectError {
        let link_error = |why: String| Error::new(kind::CONNECT, why).code("CONNECT_ERROR");
        CollectError::unreached(match exchange_error {
            ExchangeError::Known(error) | ExchangeError::Lost(error) => error,
            ExchangeError::Refused(refusal) if refusal.is_passing() => {
                link_error("the request for it was cut off".into())
            }
            ExchangeError::Refused(_) => {
                return CollectError::unknown("PowerShell now runs in a constrained language mode");
            }
            ExchangeError::Gap(_) => link_error("some of the answer was lost".into()),
            ExchangeError::NoResponse(no_response @ NoResponse::Ended(_)) => {
                let printed = exchange.printed();
                let reason = format!("{no_response} when it was asked\n{printed}");
                return CollectError::unknown(reason.trim_end());
            }
            ExchangeError::NoResponse(no_response) => {
                if exchange.remote_shell().is_none() {
                    self.session.lease.discard_connection().await;
                }
                link_error(no_response.to_string())
            }
        })
    }
}

/// Succeeds if the collector has repeated all that the step's own link would have carried.
fn check_whole(
    payload_exit: &PayloadExit,
    findings: &Findings,
    age: Duration,
    capture: &Capture,
    is_task: bool,
) -> Result<(), CollectError> {
    if let Some(absence) = findings.absence {
        return Err(CollectError::absent(absence, findings.uptime, age));
    }
    if let Some(reason) = findings.stopped {
        return Err(CollectError::Step(ended_part_way(earlier_stop(reason))));
    }
    if !findings.is_finished {
        let has_been_up = findings.uptime.is_some_and(|uptime| uptime >= age);
        if findings.shell.is_some() && has_been_up && age > SHELL_IDLE_TIMEOUT {
            return Err(CollectError::unknown(
                "the shell that ran it was killed, as Windows does to one that is left for 30 minutes",
            ));
        }
        return Err(CollectError::unfinished(findings.uptime, age));
    }
    let lacks_output = |stream: Stream| findings.is_cut[stream as usize] && !capture.is_cut(stream);
    if findings.was_disk_full || lacks_output(Stream::Stdout) || lacks_output(Stream::Stderr) {
        return Err(CollectError::lost_output(payload_exit.exit_code));
    }
    if is_task
        && payload_exit.exit_code == 0
        && findings.is_cut[Stream::Stdout as usize]
        && !starts_like_json(capture.bytes(Stream::Stdout))
    {
        return Err(CollectError::cut_result());
    }
    Ok(())
}
