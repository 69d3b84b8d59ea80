//! Runs a payload, and establishes how it ended, also after a timeout or a lost link.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use tracing::debug;

use super::exchange::{Exchange, ExchangeError};
use crate::exec::failure::{ended_part_way, not_ended, outcome_unknown, script_error, split_hint};
use crate::exec::outcome::{NoResponse, PayloadExit, Sink};
use crate::exec::session::{CLEANUP_TIMEOUT, Session};
use crate::model::{Error, Result, kind};
use crate::shell::powershell::{self, CONSTRAINED, CUT_OFF, Payload};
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
    let payload_exit = loop {
        deliveries += 1;
        let mut exchange = tokio::select! {
            biased;
            stop = session.stop() => return Err(stop.context("Nothing was run")),
            exchange = start(session, payload) => exchange?,
        };
        let followed = tokio::select! {
            biased;
            stop = session.stop() => Err(stop),
            followed = exchange.follow(payload, sink) => Ok(followed),
        };
        match followed {
            Ok(Ok(payload_exit)) => break payload_exit,
            Ok(Err(ExchangeError::NoResponse(NoResponse::Ended(Exit::Code(CUT_OFF)))))
                if exchange.is_unstarted() && deliveries < DELIVERIES =>
            {
                debug!("only part of the payload arrived, and none of it ran; sending it again");
            }
            Ok(Err(ExchangeError::Known(error))) if !exchange.is_sent => {
                return Err(withdraw(&mut exchange, error).await);
            }
            Ok(Err(exchange_error)) => return Err(explain(exchange_error, &exchange)),
            Err(stop) if !exchange.is_sent => {
                return Err(withdraw(&mut exchange, stop.context("Nothing was run")).await);
            }
            Err(stop) => break end(session, payload, &mut exchange, sink, stop).await?,
        }
    };
    if payload_exit.leftover {
        session.warn_of_leftover();
    }
    match payload_exit.script_error {
        Some((code, printed)) => Err(powershell_script_error(&code, activity, &printed)),
        None => Ok(payload_exit.exit_code),
    }
}

async fn start(session: &Session<'_>, payload: &Payload) -> Result<Exchange> {
    let process = session.lease.spawn(powershell::command_line().as_bytes(), false).await?;
    Ok(Exchange::new(process, payload))
}

/// Waits while a payload whose input has been closed early removes its files, and then returns
/// `error`.
async fn withdraw(exchange: &mut Exchange, error: Error) -> Error {
    let _ = timeout(CLEANUP_TIMEOUT, exchange.read_to_end(&mut ())).await;
    error
}

/// Asks the step to stop, while still reading its output. Only its own markers confirm that it has.
/// If the step finishes first, its own exit counts.
async fn end(
    session: &Session<'_>,
    payload: &Payload,
    exchange: &mut Exchange,
    sink: &mut dyn Sink,
    stop: Error,
) -> Result<PayloadExit> {
    let stopping = async {
        let pid = loop {
            if let Some(pid) = exchange.pid {
                break pid;
            }
            if let Some(payload_exit) = exchange.read(sink).await.ok()? {
                return Some(payload_exit);
            }
        };
        debug!("ending the step, which runs as process {pid}");
        let request = payload.stop(pid);
        let asking = async {
            if let Ok(mut exchange) = start(session, &request).await {
                let _ = exchange.follow(&request, &mut ()).await;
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

/// Makes the error for a broken exchange, which says that nothing ran only where that is certain.
fn explain(exchange_error: ExchangeError, exchange: &Exchange) -> Error {
    let printed = exchange.printed();
    let is_unstarted = |no_response: &NoResponse| match no_response {
        // A payload exits with 0 only after its last marker, so all of its output has been lost.
        NoResponse::Ended(Exit::Code(0)) | NoResponse::Lost | NoResponse::Stalled(_) => {
            !exchange.is_sent
        }
        NoResponse::Ended(_) => exchange.is_unstarted(),
    };
    match exchange_error {
        ExchangeError::Known(error) => error,
        ExchangeError::NoResponse(no_response) if is_unstarted(&no_response) => {
            no_response.nothing_ran(&printed).hint(match no_response {
                NoResponse::Ended(Exit::Code(CUT_OFF)) => {
                    "its input kept being cut off; check the network"
                }
                NoResponse::Ended(Exit::Code(CONSTRAINED)) => {
                    "PowerShell runs in a constrained language mode there; exempt this user from \
                     that policy"
                }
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
        ExchangeError::Lost(error) if !exchange.is_sent => {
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
        "START_ERROR" => Error::new(kind::TASK_FILE, &error.msg)
            .code("START_ERROR")
            .hint("install the program on the target, or give its full path under `interpreters`"),
        "MV_ERROR" if split_hint(printed).is_none() => {
            error.hint("check the path, that this user may write there, and that no file is in use")
        }
        "DOWNLOAD_ERROR" => error.hint("check the path, and that this user may read it"),
        _ => error,
    }
}
