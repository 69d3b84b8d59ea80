//! Runs payloads for one action, and finds the truth about how each ended.

use std::time::Duration;

use tokio::time::timeout;

use super::exchange::{Break, Exchange};
use super::launch::{self, not_started};
use crate::exec::failure::{cut_short, ended_part_way, fault, not_ended, outcome_unknown};
use crate::exec::outcome::{Ending, Silence, Sink};
use crate::exec::session::{AFTERCARE_TIME, Session};
use crate::exec::source_file::SourceReader;
use crate::model::{Content, Error, Result, kind};
use crate::shell::posix::{self, Elevation, Part, Payload, Place, WorkFolder};

/// How long a step that must stop is given to say which process it is.
const IDENTIFY_TIME: Duration = Duration::from_secs(5);
/// How long the last output of a step that has been ended is waited for.
const LAST_WORDS_TIME: Duration = Duration::from_secs(1);

pub struct Runner<'a>(pub &'a Session<'a>);

impl Runner<'_> {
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
        let followed = tokio::select! {
            biased;
            stop = self.0.stop() => Err(stop),
            followed = exchange.follow(sink) => Ok(followed),
        };
        let is_harmless = payload.harmless || exchange.is_starved();
        let ending = match followed {
            Ok(Ok(ending)) => ending,
            Ok(Err(Break::Local(error))) => return Err(error),
            Ok(Err(Break::Silence(silence @ Silence::Ended(_)))) if exchange.pid.is_none() => {
                return Err(not_started(&silence, &exchange.said()));
            }
            Ok(Err(Break::Silence(silence))) if is_harmless => {
                return Err(cut_short(doing, Err(silence)));
            }
            Ok(Err(Break::Silence(silence))) => return Err(outcome_unknown(silence)),
            Err(stop) => match self.end(&mut exchange, sink, folder, stop.clone()).await {
                Err(error) if is_harmless && error.kind == kind::OUTCOME_UNKNOWN => {
                    return Err(cut_short(doing, Ok(stop)));
                }
                ended => ended?,
            },
        };
        if ending.leftover {
            self.0.warn_of_leftover();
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

    async fn send(&self, payload: &Payload) -> Result<Exchange> {
        let elevation = self.0.run_as.map(|user| Elevation { user, shell: self.0.shell });
        let place =
            if elevation.is_some() && self.0.over_ssh { Place::Home } else { Place::Inherited };
        let script = payload.render(place)?;
        let shell =
            launch::launch(&self.0.lease, self.0.shell, elevation, payload.interactive).await?;
        Ok(Exchange::send(shell, payload, script).await)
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

        let pid = exchange.pid.ok_or_else(|| not_ended(&stop, None))?;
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
        Err(match killed {
            Ok(_) => ended_part_way(stop),
            Err(obstacle) => not_ended(&stop, obstacle),
        })
    }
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
