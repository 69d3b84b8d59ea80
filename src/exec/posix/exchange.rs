//! Follows one payload from when it is sent until it says that it has ended.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};
use tracing::trace;

use super::launch::Launched;
use super::transcript::Transcript;
use crate::exec::outcome::{NoResponse, PayloadExit, STARTUP_TIMEOUT, Sink, until};
use crate::exec::pool::Shell;
use crate::exec::source_file::SourceReader;
use crate::model::{Content, Error, Result};
use crate::shell::posix::Payload;
use crate::transport::{Capabilities, Exit, Output};

/// How long output is awaited from a shell that was killed, since a child may hold it open.
const LINGER: Duration = Duration::from_secs(2);
const FEED_SIZE: usize = 256 << 10;

/// Why a payload could not be followed to its end.
pub enum ExchangeError {
    /// The shell went away, or fell silent, without saying `End`.
    NoResponse(NoResponse),
    /// A file on the workstation could not be read or written, or no shell took the payload.
    Local(Error),
}

/// A payload that has been sent to a shell. A future that reads from it may be dropped and begun
/// again without losing anything but a file that is being fed.
pub struct Exchange {
    launched: Launched,
    pub transcript: Transcript,
    /// Whether the input stays open after the payload, for a release.
    awaits_release: bool,
    exit: Option<Exit>,
    /// Whether `exit` shows that the shell has ended. Otherwise it may be only the link that has.
    is_exit_true: bool,
    deadline: Option<Instant>,
    feed: Option<Content>,
    /// The bytes of `feed` that have not been handed to the transport.
    unsent: Arc<AtomicU64>,
}

impl Exchange {
    pub async fn send(
        mut launched: Launched,
        payload: &Payload,
        script: Vec<u8>,
        capabilities: Capabilities,
    ) -> Self {
        // A slow link needs time for a large script: a second more for every 16 KiB.
        let size = payload.size_of_files().max(script.len() as u64);
        let deadline = Instant::now() + STARTUP_TIMEOUT + Duration::from_secs(size >> 14);
        match &payload.feed {
            Some(file) => trace!(
                "sending a payload of {} bytes, and a file of {} bytes",
                script.len(),
                file.size()
            ),
            None => trace!("sending a payload of {} bytes", script.len()),
        }
        launched.shell.process.write(script).await;
        if payload.feed.is_none() && !payload.awaits_release {
            launched.shell.process.input = None;
        }
        Self {
            launched,
            transcript: Transcript::new(&payload.token),
            awaits_release: payload.awaits_release,
            exit: None,
            is_exit_true: capabilities.reports_true_exits,
            deadline: Some(deadline),
            feed: payload.feed.clone(),
            unsent: Arc::new(payload.feed.as_ref().map_or(0, Content::size).into()),
        }
    }

    /// Returns whether the payload lacks some of its file, and so cannot get past checking the
    /// file's size.
    pub fn is_starved(&self) -> bool {
        self.unsent.load(Ordering::Relaxed) > 0
    }

    /// Returns the shell, which may be waiting for its release.
    pub fn into_shell(self) -> Shell {
        self.launched.shell
    }

    /// Drops a shell whose payload has ended. A container engine's client is first given a moment to
    /// exit, since ending it early could leave the shell unreaped in the container for good.
    pub async fn finish(mut self) {
        let output = &mut self.launched.shell.process.output;
        if !self.is_exit_true && self.exit.is_none() {
            let exit = async { while let Some(Output::Data(..)) = output.recv().await {} };
            let _ = timeout(LINGER, exit).await;
        }
    }

    /// Feeds the payload its file, if it has one, and reads until it ends.
    pub async fn follow(&mut self, sink: &mut dyn Sink) -> Result<PayloadExit, ExchangeError> {
        if self.awaits_release {
            return self.read_to_end(sink).await;
        }
        if self.feed.is_some()
            && let Some(payload_exit) =
                self.read_until(sink, |it| it.transcript.has_begun()).await?
        {
            return Ok(payload_exit);
        }
        let feeding =
            feed(self.feed.take(), self.launched.shell.process.input.take(), self.unsent.clone());
        tokio::select! {
            payload_exit = self.read_to_end(sink) => payload_exit,
            Err(error) = feeding => Err(ExchangeError::Local(error)),
        }
    }

    pub async fn read_to_end(&mut self, sink: &mut dyn Sink) -> Result<PayloadExit, ExchangeError> {
        loop {
            if let Some(payload_exit) = self.read(sink).await? {
                return Ok(payload_exit);
            }
        }
    }

    /// Reads until the payload ends, or returns `None` as soon as `enough` holds.
    pub async fn read_until(
        &mut self,
        sink: &mut dyn Sink,
        enough: fn(&Self) -> bool,
    ) -> Result<Option<PayloadExit>, ExchangeError> {
        while !enough(self) {
            if let Some(payload_exit) = self.read(sink).await? {
                return Ok(Some(payload_exit));
            }
        }
        Ok(None)
    }

    /// Handles one piece of output, and returns the payload's exit if that was the last.
    async fn read(&mut self, sink: &mut dyn Sink) -> Result<Option<PayloadExit>, ExchangeError> {
        let output = tokio::select! {
            biased;
            () = until(self.deadline) => Err(NoResponse::Stalled(STARTUP_TIMEOUT)),
            output = self.launched.shell.process.output.recv() => output.ok_or(NoResponse::Lost),
        };
        match output {
            Ok(Output::Data(stream, bytes)) => {
                let had_started = self.transcript.pid.is_some();
                let ended =
                    self.transcript.push(stream, &bytes, sink).map_err(ExchangeError::Local)?;
                if !had_started && self.transcript.pid.is_some() {
                    self.deadline.take_if(|_| self.exit.is_none());
                }
                if let Some(exit_code) = ended {
                    trace!("the payload ended with exit code {exit_code}");
                    // A shell that waits for no release now exits, and its fork server is free.
                    let is_done = exit_code == 0 && !self.awaits_release;
                    if let Some(fork_server) = self.launched.shell.fork_server.take_if(|_| is_done)
                    {
                        fork_server.give_back();
                    }
                    return self
                        .transcript
                        .conclude(exit_code, sink)
                        .map(Some)
                        .map_err(ExchangeError::Local);
                }
            }
            // The exit status can overtake output, the last markers included.
            Ok(Output::Exit(exit)) => {
                let wait = if matches!(exit, Exit::Signal(_)) { LINGER } else { STARTUP_TIMEOUT };
                self.exit = Some(exit);
                self.deadline = Some(Instant::now() + wait);
            }
            Ok(Output::Lost(_)) => return Err(ExchangeError::NoResponse(NoResponse::Lost)),
            Ok(Output::Undelivered(error)) => return Err(ExchangeError::Local(error)),
            Err(no_response) => {
                let exit = self.exit.take().filter(|_| self.is_exit_true);
                return Err(ExchangeError::NoResponse(exit.map_or(no_response, NoResponse::Ended)));
            }
        }
        Ok(None)
    }
}

/// Writes the content, and ends the input. It is no error here if the process stops reading, since
/// its output says why.
async fn feed(
    content: Option<Content>,
    input: Option<mpsc::Sender<Bytes>>,
    unsent: Arc<AtomicU64>,
) -> Result<()> {
    let (Some(content), Some(input)) = (content, input) else { return Ok(()) };
    let mut reader = SourceReader::open(&content).await?;
    while let Some(chunk) = reader.next_chunk(FEED_SIZE).await? {
        unsent.fetch_sub(chunk.len() as u64, Ordering::Relaxed);
        if input.send(chunk).await.is_err() {
            break;
        }
    }
    Ok(())
}
