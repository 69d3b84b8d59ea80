//! Runs a job, and finds the truth about how it ended.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use tracing::debug;

use super::exchange::{Break, Exchange};
use crate::exec::failure::{ended_part_way, fault, not_ended, outcome_unknown, split_hint};
use crate::exec::outcome::{Ending, NoResponse, Sink};
use crate::exec::session::{AFTERCARE_TIME, Session};
use crate::model::{Error, Result, kind};
use crate::shell::powershell::{self, CONSTRAINED, CUT_OFF, Job};
use crate::transport::Exit;

/// How often a job is sent when the target says that only part of it arrived.
const DELIVERIES: usize = 3;
/// How long a step's last words are waited for, once the request to stop it is over.
const LAST_WORDS_TIME: Duration = Duration::from_secs(5);

/// `doing` words the job's faults.
pub async fn run(
    session: &Session<'_>,
    job: &Job,
    sink: &mut dyn Sink,
    doing: &str,
) -> Result<i64> {
    let mut deliveries = 0;
    let ending = loop {
        deliveries += 1;
        let mut exchange = tokio::select! {
            biased;
            stop = session.stop() => return Err(stop.context("Nothing was run")),
            exchange = start(session, job) => exchange?,
        };
        let followed = tokio::select! {
            biased;
            stop = session.stop() => Err(stop),
            followed = exchange.follow(job, sink) => Ok(followed),
        };
        match followed {
            Ok(Ok(ending)) => break ending,
            Ok(Err(Break::NoResponse(NoResponse::Ended(Exit::Code(CUT_OFF)))))
                if exchange.is_unstarted() && deliveries < DELIVERIES =>
            {
                debug!("only part of the payload arrived, and none of it ran; sending it again");
            }
            Ok(Err(Break::Known(error))) if !exchange.is_sent => {
                return Err(withdraw(&mut exchange, error).await);
            }
            Ok(Err(broken)) => return Err(explain(broken, &exchange)),
            Err(stop) if !exchange.is_sent => {
                return Err(withdraw(&mut exchange, stop.context("Nothing was run")).await);
            }
            Err(stop) => break end(session, job, &mut exchange, sink, stop).await?,
        }
    };
    if ending.leftover {
        session.warn_of_leftover();
    }
    match ending.fault {
        Some((code, said)) => Err(own_fault(&code, doing, &said)),
        None => Ok(ending.exit_code),
    }
}

async fn start(session: &Session<'_>, job: &Job) -> Result<Exchange> {
    let process = session.lease.spawn(powershell::command_line().as_bytes(), false).await?;
    Ok(Exchange::new(process, job))
}

/// Gives a job whose input has been closed early the time to remove its files.
async fn withdraw(exchange: &mut Exchange, error: Error) -> Error {
    let _ = timeout(AFTERCARE_TIME, exchange.read_to_end(&mut ())).await;
    error
}

/// Asks the step to stop, while still reading its output. Only its own word confirms that it has.
/// It may yet finish first, and then it counts.
async fn end(
    session: &Session<'_>,
    job: &Job,
    exchange: &mut Exchange,
    sink: &mut dyn Sink,
    stop: Error,
) -> Result<Ending> {
    let stopping = async {
        let pid = loop {
            if let Some(pid) = exchange.pid {
                break pid;
            }
            if let Some(ending) = exchange.read(sink).await.ok()? {
                return Some(ending);
            }
        };
        debug!("ending the step, which runs as process {pid}");
        let request = job.stop(pid);
        let asking = async {
            if let Ok(mut exchange) = start(session, &request).await {
                let _ = exchange.follow(&request, &mut ()).await;
            }
            sleep(LAST_WORDS_TIME).await;
        };
        // The request comes first, or a flood of output would leave it no turn.
        tokio::select! {
            biased;
            () = asking => None,
            ending = exchange.read_to_end(sink) => ending.ok(),
        }
    };
    match timeout(AFTERCARE_TIME, stopping).await {
        Ok(Some(ending)) if ending.signalled => {
            if ending.leftover {
                session.warn_of_leftover();
            }
            Err(ended_part_way(stop))
        }
        Ok(Some(ending)) => Ok(ending),
        _ => Err(not_ended(&stop, None)),
    }
}

fn explain(broken: Break, exchange: &Exchange) -> Error {
    let said = exchange.said();
    let is_unstarted = |silence: &NoResponse| match silence {
        // A job exits with 0 only after its last mark, so all of its output has been lost.
        NoResponse::Ended(Exit::Code(0)) | NoResponse::Lost | NoResponse::Stalled(_) => {
            !exchange.is_sent
        }
        NoResponse::Ended(_) => exchange.is_unstarted(),
    };
    match broken {
        Break::Known(error) => error,
        Break::NoResponse(silence) if is_unstarted(&silence) => {
            silence.nothing_ran(&said).hint(match silence {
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
        Break::NoResponse(silence) if said.is_empty() => outcome_unknown(silence),
        Break::NoResponse(silence) => outcome_unknown(format!("{silence}:\n{said}")),
        Break::Lost(error) if !exchange.is_sent => {
            error.context("Nothing was run").code("CONNECT_ERROR")
        }
        Break::Lost(error) => {
            let advice = error.hint.as_deref().unwrap_or_default();
            outcome_unknown(&error.msg)
                .hint(format!("check the target before running it again; {advice}"))
        }
        Break::Gap(code) => outcome_unknown(format!(
            "it ended with exit code {code}, but some of its output was lost"
        ))
        .hint("check the target before running it again"),
    }
}

/// For a job's `Fault` mark, where the advice for `sh` would mislead.
fn own_fault(code: &str, doing: &str, said: &str) -> Error {
    let error = fault(code, doing, said);
    match code {
        "START_ERROR" => Error::new(kind::TASK_FILE, &error.msg)
            .code("START_ERROR")
            .hint("install the program on the target, or give its full path under `interpreters`"),
        "MV_ERROR" if split_hint(said).is_none() => {
            error.hint("check the path, that this user may write there, and that no file is in use")
        }
        "DOWNLOAD_ERROR" => error.hint("check the path, and that this user may read it"),
        _ => error,
    }
}
