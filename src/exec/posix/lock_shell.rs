//! Talks to the shell that keeps a run's ticket for a lock alive on the host.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::launch::not_started;
use super::transcript::Transcript;
use crate::exec::outcome::{NoResponse, STARTUP_TIMEOUT, Sink};
use crate::exec::pool::{PooledConnection, spawn_error};
use crate::model::{Error, Result, Stream, kind};
use crate::shell::Marker;
use crate::shell::posix::{self, LockCommand, Omitted, StartFolder, Ticket};
use crate::transport::{Output, Process};

/// This is well within the minute for which the host waits, so that there is time to connect again.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TICKETS: usize = 10_000;
const MAX_TICKET_SIZE: usize = 16 << 10;

/// A shell that has left one ticket, with the connection that it runs over.
pub struct LockShell {
    process: Process,
    transcript: Transcript,
    replies: LockReplies,
    pooled: Arc<PooledConnection>,
}

/// Receives the tickets and the acknowledgements that the shell prints.
#[derive(Default)]
struct LockReplies {
    entries: Vec<Vec<u8>>,
    /// How many more `Ready` are due.
    awaited: usize,
}

impl LockShell {
    /// Leaves a ticket with this id, and returns the shell and all of the lock's tickets.
    pub async fn start(
        pooled: Arc<PooledConnection>,
        name: &str,
        id: &str,
        holder: &str,
    ) -> Result<(Self, Vec<Ticket>)> {
        let payload = posix::lock(name, id, holder);
        let process = pooled.new_shell().await.map_err(|cause| spawn_error(cause, "the host"))?;
        process.write(payload.render(StartFolder::Inherited, Omitted::Nothing)?).await;
        let replies = LockReplies { entries: Vec::new(), awaited: 1 };
        let mut shell =
            Self { process, transcript: Transcript::new(&payload.token), replies, pooled };
        shell.answer(STARTUP_TIMEOUT).await?;
        let entries = std::mem::take(&mut shell.replies.entries);
        let tickets = Vec::from_iter(entries.iter().filter_map(|entry| Ticket::parse(entry)));
        // Whatever hides our own ticket from us hides others too.
        if !tickets.iter().any(|ticket| ticket.is_live_as(id)) {
            return Err(unusable_folder("its file cannot be read back"));
        }
        Ok((shell, tickets))
    }

    /// Sends a command, and returns once the shell has carried it out.
    pub async fn send(&mut self, command: LockCommand<'_>) -> Result<()> {
        self.replies.awaited += 1;
        self.process.write(command.render()).await;
        self.answer(ANSWER_TIMEOUT).await
    }

    /// Sends the last command, and logs out.
    pub async fn end(mut self, command: LockCommand<'_>) {
        if self.send(command).await.is_ok() {
            let _ = self.pooled.close().await;
        }
    }

    /// Lets the time pass, but fails as soon as the shell has gone.
    pub async fn idle(&mut self, time: Duration) -> Result<()> {
        let listen = async {
            while !self.read().await? {}
            Err(lost(&NoResponse::Lost))
        };
        timeout(time, listen).await.unwrap_or(Ok(()))
    }

    async fn answer(&mut self, limit: Duration) -> Result<()> {
        let listen = async {
            while self.replies.awaited > 0 && !self.read().await? {}
            Ok(())
        };
        timeout(limit, listen).await.map_err(|_| lost(&NoResponse::Stalled(limit)))?
    }

    /// Handles one piece of output. Returns whether the shell has ended, as it was told to.
    async fn read(&mut self) -> Result<bool> {
        match self.process.output.recv().await {
            Some(Output::Data(stream, bytes)) => {
                match self.transcript.push(stream, &bytes, &mut self.replies)? {
                    None => Ok(false),
                    Some(0) => Ok(true),
                    Some(_) => Err(unusable_folder(&self.transcript.printed())),
                }
            }
            // The exit status can overtake the last markers.
            Some(Output::Exit(_)) => Ok(false),
            _ if self.transcript.pid.is_none() => {
                Err(not_started(&NoResponse::Lost, &self.transcript.printed()))
            }
            _ => Err(lost(&NoResponse::Lost)),
        }
    }
}

impl Sink for LockReplies {
    fn data(&mut self, stream: Stream, bytes: &[u8]) -> Result<()> {
        if let Some(entry) = self.entries.last_mut().filter(|_| stream == Stream::Stdout) {
            entry.extend(&bytes[..bytes.len().min(MAX_TICKET_SIZE - entry.len())]);
        }
        Ok(())
    }

    fn marker(&mut self, marker: Marker) -> Result<()> {
        match marker {
            Marker::Entry if self.entries.len() == MAX_TICKETS => {
                return Err(unusable_folder("there are too many files named .volley-lock-*"));
            }
            Marker::Entry => self.entries.push(Vec::new()),
            Marker::Ready => self.awaited = self.awaited.saturating_sub(1),
            _ => {}
        }
        Ok(())
    }
}

fn lost(no_response: &NoResponse) -> Error {
    Error::new(kind::CONNECT, no_response.to_string()).code("CONNECT_ERROR")
}

fn unusable_folder(why: &str) -> Error {
    Error::new(kind::TASK_FILE, why)
        .code("WRITE_ERROR")
        .hint("a lock is a file in /var/tmp, which all logins must share, list and write in")
}
