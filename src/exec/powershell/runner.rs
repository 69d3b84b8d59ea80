//! Runs a payload, and establishes how it ended, also after a timeout or a lost link.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use tracing::debug;

use super::exchange::{Exchange, ExchangeError};
use crate::exec::collection::stop_reason;
use crate::exec::failure::{
    KEEP_ERROR, ended_part_way, not_ended, outcome_unknown, script_error, split_hint,
};
use crate::exec::kept::{KeptStep, UnresolvedReason};
use crate::exec::outcome::{NoResponse, PayloadExit, Sink};
use crate::exec::session::{CLEANUP_TIMEOUT, Session};
use crate::model::{Error, Result, kind};
use crate::shell::powershell::{self, Payload, Refusal};
use crate::transport::Exit;

/// How often a payload is sent when the target says that only part of it arrived.
const DELIVERIES: usize = 3;
/// How long a step's last output is waited for, once the request to stop it is over.
const FINAL_OUTPUT_TIMEOUT: Duration = Duration::from_secs(5);

/// Runs a payload to its end, and returns its exit code. `activity` completes "Cannot ..." in its
/// errors.
pub async fn run(
    session: &Session<'_>,
    payload: &Payload,
    sink: &mut dyn Sink,
    activity: &str,
) -> Result<i64> {
    let mut deliveries = 0;
    loop {
        deliveries += 1;
        let mut exchange = tokio::select! {
            biased;
            stop = session.stop() => return Err(stop.context("Nothing was run")),
            exchange = start(session, payload) => exchange?,
        };
        // Should the run be abandoned from here on, a step whose outcome is kept goes on.
        let kept_shell = exchange.remote_shell().filter(|_| session.kept.is_some()).cloned();
        kept_shell.iter().for_each(|shell| shell.keep_open(true));
        let followed = deliver(session, payload, &mut exchange, sink).await;
        let is_lost = matches!(&followed, Ok(Err(error)) if may_have_run(error, &exchange));
        kept_shell.iter().for_each(|shell| shell.keep_open(is_lost));
        if let Some(step) = session.kept.as_ref().filter(|_| exchange.pid.is_some()) {
            step.note_sent();
        }
        let payload_exit = match followed {
            Ok(Ok(payload_exit)) => payload_exit,
            Ok(Err(ExchangeError::Refused(Refusal::CutOff))) if deliveries < DELIVERIES => {
                debug!("only part of the payload arrived, and none of it ran; sending it again");
                continue;
            }
            Ok(Err(ExchangeError::Known(error))) if !exchange.is_sent => {
                return Err(withdraw(&mut exchange, error).await);
            }
            Ok(Err(exchange_error)) => {
                return Err(give_up(session, exchange_error, &exchange).await);
            }
            Err(stop) if !exchange.is_sent => {
                return Err(withdraw(&mut exchange, stop.context("Nothing was run")).await);
            }
            Err(stop) => {
                let ended = end(session, &payload.token, &mut exchange, sink, stop).await;
                session.kept.iter().for_each(KeptStep::note_sent);
                ended?
            }
        };
        if let (Some(step), Some((code, _))) = (&session.kept, &payload_exit.script_error)
            && code == KEEP_ERROR
        {
            debug!("the target has nowhere to keep the step's outcome");
            step.note_unresolved(UnresolvedReason::CannotKeep);
        }
        return judge(session, payload_exit, activity);
    }
}

pub async fn start(session: &Session<'_>, payload: &Payload) -> Result<Exchange> {
    let process = session.lease.spawn(powershell::command_line().as_bytes(), false).await?;
    Ok(Exchange::new(process, payload))
}

/// Sends the payload, with the releases that are due, and follows it. The outer error is the reason
/// why it must stop.
async fn deliver(
    session: &Session<'_>,
    payload: &Payload,
    exchange: &mut Exchange,
    sink: &mut dyn Sink,
) -> Result<Result<PayloadExit, ExchangeError>> {
    let releases = &session.executor.deferred_releases;
    let released = if payload.can_release { releases.take(session.target) } else { Vec::new() };
    let followed = tokio::select! {
        biased;
        stop = session.stop() => Err(stop),
        followed = exchange.follow(payload, &released, sink) => Ok(followed),
    };
    if exchange.pid.is_none() {
        releases.put_back(session.target, released);
    }
    followed
}

/// Returns the exit code, unless it is Volley's own script that has failed.
pub fn judge(session: &Session, payload_exit: PayloadExit, activity: &str) -> Result<i64> {
    if payload_exit.leftover {
        session.warn_of_leftover();
    }
    match payload_exit.script_error {
        Some((code, printed)) => Err(powershell_script_error(&code, activity, &printed)),
        None => Ok(payload_exit.exit_code),
    }
}

/// Returns the error for a broken exchange, and has the step collected if its outcome is kept.
async fn give_up(
    session: &Session<'_>,
    exchange_error: ExchangeError,
    exchange: &Exchange,
) -> Error {
    // A WinRM session replaces its connections by itself, and has shells to delete.
    if matches!(
        exchange_error,
        ExchangeError::NoResponse(NoResponse::Lost | NoResponse::Stalled(_))
    ) && exchange.remote_shell().is_none()
    {
        session.lease.discard_connection().await;
    }
    let is_lost = may_have_run(&exchange_error, exchange);
    let error = explain(exchange_error, exchange);
    if let Some(step) = session.kept.as_ref().filter(|_| is_lost) {
        step.note_unresolved(UnresolvedReason::LinkLost(error.clone()));
        if let Some(shell) = exchange.remote_shell() {
            session.executor.outcome_stores.note_remote_shell(step, shell.clone());
        }
    }
    error
}

/// Waits while a payload whose input has been closed early removes its files, and then returns
/// `error`.
async fn withdraw(exchange: &mut Exchange, error: Error) -> Error {
    let _ = timeout(CLEANUP_TIMEOUT, exchange.read_to_end(&mut ())).await;
    error
}

/// Asks the step with this token to stop, while still reading its output, or that of its collector.
/// Only its own markers confirm that it has. If the step finishes first, its own exit counts.
pub async fn end(
    session: &Session<'_>,
    token: &str,
    exchange: &mut Exchange,
    sink: &mut dyn Sink,
    stop: Error,
) -> Result<PayloadExit> {
    let stopping = async {
        let pid = loop {
            if let Some(pid) = exchange.findings.running.or(exchange.pid) {
                break pid;
            }
            if let Some(payload_exit) = exchange.read(sink).await.ok()? {
                return Some(payload_exit);
            }
        };
        debug!("ending the step, which runs as process {pid}");
        let request = Payload::stop(token, pid, stop_reason(&stop));
        let asking = async {
            if let Ok(mut exchange) = start(session, &request).await {
                let _ = exchange.follow(&request, &[], &mut ()).await;
            }
            sleep(FINAL_OUTPUT_TIMEOUT).await;
        };
        // The request comes first, or a flood of output would leave it no turn.
        tokio::select! {
            biased;
            () = asking => None,
            payload_exit = exchange.read_to_end(sink) => payload_exit.ok(),
        }
    };
    match timeout(CLEANUP_TIMEOUT, stopping).await {
        Ok(Some(payload_exit)) if payload_exit.signalled => {
            if payload_exit.leftover {
                session.warn_of_leftover();
            }
            Err(ended_part_way(stop))
        }
        Ok(Some(payload_exit)) => Ok(payload_exit),
        _ => Err(not_ended(&stop, None)),
    }
}

/// Returns `false` only where it is certain that a broken exchange has run nothing, or where its
/// error says all that there is to know.
fn may_have_run(exchange_error: &ExchangeError, exchange: &Exchange) -> bool {
    match exchange_error {
        ExchangeError::Known(_) | ExchangeError::Refused(_) => false,
        ExchangeError::Gap(_) => true,
        // A payload exits with 0 only after its last marker, so all of its output has been lost.
        ExchangeError::Lost(_)
        | ExchangeError::NoResponse(
            NoResponse::Ended(Exit::Code(0)) | NoResponse::Lost | NoResponse::Stalled(_),
        ) => exchange.is_sent,
        ExchangeError::NoResponse(NoResponse::Ended(_)) => !exchange.is_unstarted(),
    }
}

/// Makes the error for a broken exchange.
fn explain(exchange_error: ExchangeError, exchange: &Exchange) -> Error {
    let printed = exchange.printed();
    let is_unstarted = !may_have_run(&exchange_error, exchange);
    let refused = |why: &str| {
        Error::new(kind::CONNECT, format!("Nothing was run, because {why}")).code("CONNECT_ERROR")
    };
    match exchange_error {
        ExchangeError::Known(error) => error,
        ExchangeError::Refused(Refusal::CutOff) => {
            refused("the step kept being cut off on its way").hint("check the network")
        }
        ExchangeError::Refused(Refusal::Constrained) => {
            refused("PowerShell runs in a constrained language mode there")
                .hint("exempt this user from the AppLocker or App Control policy that sets it")
        }
        ExchangeError::NoResponse(no_response) if is_unstarted => {
            no_response.nothing_ran(&printed).hint(match no_response {
                NoResponse::Ended(_) => {
                    "check that the target is Windows with PowerShell 5.1, and that no antivirus \
                     ends `powershell.exe -EncodedCommand`"
                }
                _ => "check the network and the target's load, and run again",
            })
        }
        ExchangeError::NoResponse(no_response) if printed.is_empty() => {
            outcome_unknown(no_response)
        }
        ExchangeError::NoResponse(no_response) => {
            outcome_unknown(format!("{no_response}:\n{printed}"))
        }
        ExchangeError::Lost(error) if is_unstarted => {
            error.context("Nothing was run").code("CONNECT_ERROR")
        }
        ExchangeError::Lost(error) => {
            let advice = error.hint.as_deref().unwrap_or_default();
            outcome_unknown(&error.msg)
                .hint(format!("check the target before running it again; {advice}"))
        }
        ExchangeError::Gap(code) => outcome_unknown(format!(
            "it ended with exit code {code}, but some of its output was lost"
        ))
        .hint("check the target before running it again"),
    }
}

/// Makes the error for a `Marker::Failed`, with another hint wherever the advice for `sh` would
/// mislead.
fn powershell_script_error(code: &str, activity: &str, printed: &str) -> Error {
    let error = script_error(code, activity, printed);
    match code {
        "START_ERROR" => {
            let usual =
                "install the program on the target, or give its full path under `interpreters`";
            let (cause, hint) = split_hint(printed).unwrap_or((printed, usual));
            let msg = format!("Cannot {activity}: {cause}");
            Error::new(kind::TASK_FILE, msg).code("START_ERROR").hint(hint)
        }
        "MV_ERROR" if split_hint(printed).is_none() => {
            error.hint("check the path, that this user may write there, and that no file is in use")
        }
        "DOWNLOAD_ERROR" => error.hint("check the path, and that this user may read it"),
        _ => error,
    }
}
