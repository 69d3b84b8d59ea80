//! Follows one payload from when it is sent until it says that it has ended.

use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::time::Instant;
use tracing::trace;

use super::feed::feed;
use crate::exec::capture::Tail;
use crate::exec::outcome::{NoResponse, PayloadExit, STARTUP_TIMEOUT, Sink, until};
use crate::model::{Error, Result, kind};
use crate::shell::Marker;
use crate::shell::powershell::{Decoder, Frame, Payload};
use crate::transport::{Exit, Output, Process};

/// How many bytes may still be queued in the transport when the last of the input has been handed
/// to it.
const MAX_QUEUED: u64 = 4 << 20;

/// Why a payload could not be followed to its end.
pub enum ExchangeError {
    /// The process went away, or fell silent, without saying `End`.
    NoResponse(NoResponse),
    /// The transport can follow the process no further, because of this error.
    Lost(Error),
    /// The payload ended with this code, but some of its output is missing.
    Gap(i64),
    /// The error is complete, and is reported as it is.
    Known(Error),
}

/// A PowerShell process and the payload that it is given. A future that reads from it may be
/// dropped and begun again without losing anything.
pub struct Exchange {
    process: Process,
    decoder: Decoder,
    noise: Tail,
    /// Whether the last line of input has left us. Until then, the payload cannot run.
    pub is_sent: bool,
    /// The payload's process id, which is known once the payload has arrived whole.
    pub pid: Option<u32>,
    script_error: Option<String>,
    leftover: bool,
    signalled: bool,
    has_gap: bool,
    /// The running hash of the file that is being downloaded.
    hash: Option<Sha256>,
    exit: Option<Exit>,
    deadline: Option<Instant>,
}

impl Exchange {
    pub fn new(process: Process, payload: &Payload) -> Self {
        Self {
            process,
            decoder: Decoder::new(&payload.token),
            noise: Tail::default(),
            is_sent: false,
            pid: None,
            script_error: None,
            leftover: false,
            signalled: false,
            has_gap: false,
            hash: None,
            exit: None,
            deadline: None,
        }
    }

    /// Returns the output that may explain a failure.
    pub fn printed(&self) -> String {
        self.noise.text().unwrap_or_default()
    }

    /// Sends the payload and reads until it ends. Dropping the future closes the input, upon which
    /// a payload that is not whole cleans up and ends.
    pub async fn follow(
        &mut self,
        payload: &Payload,
        sink: &mut dyn Sink,
    ) -> Result<PayloadExit, ExchangeError> {
        let files: u64 = payload.files.iter().map(|file| file.content.size()).sum();
        if let Some(input) = self.process.input.take() {
            trace!(
                "sending a payload of {} bytes, and files of {files} bytes",
                payload.opening.len()
            );
            self.is_sent = tokio::select! {
                biased;
                fed = feed(payload, input) => fed.map_err(ExchangeError::Known)?,
                payload_exit = self.read_to_end(sink) => return payload_exit,
            };
        }
        // A slow link needs time for a large payload: a second more for every 16 KiB.
        let queued = MAX_QUEUED.min(files + payload.opening.len() as u64);
        self.deadline =
            Some(Instant::now() + 2 * STARTUP_TIMEOUT + Duration::from_secs(queued >> 14));
        self.read_to_end(sink).await
    }

    pub async fn read_to_end(&mut self, sink: &mut dyn Sink) -> Result<PayloadExit, ExchangeError> {
        loop {
            if let Some(payload_exit) = self.read(sink).await? {
                return Ok(payload_exit);
            }
        }
    }

    /// Handles one piece of output, and returns the payload's exit if that was the last.
    pub async fn read(
        &mut self,
        sink: &mut dyn Sink,
    ) -> Result<Option<PayloadExit>, ExchangeError> {
        let output = tokio::select! {
            biased;
            () = until(self.deadline) => Err(NoResponse::Stalled(2 * STARTUP_TIMEOUT)),
            output = self.process.output.recv() => output.ok_or(NoResponse::Lost),
        };
        let exchange_error = match output {
            Ok(Output::Data(stream, bytes)) => {
                self.decoder.push(stream, &bytes);
                return self.take_frames(sink);
            }
            // The exit status can overtake output.
            Ok(Output::Exit(exit)) => {
                self.exit = Some(exit);
                self.deadline = Some(Instant::now() + STARTUP_TIMEOUT);
                return Ok(None);
            }
            Ok(Output::Lost(error)) => ExchangeError::Lost(error),
            Ok(Output::Undelivered(error)) => {
                ExchangeError::Known(error.context("Nothing was run"))
            }
            Err(no_response) => {
                ExchangeError::NoResponse(self.exit.take().map_or(no_response, NoResponse::Ended))
            }
        };
        self.decoder.finish();
        self.take_frames(sink)?.map(Some).ok_or(exchange_error)
    }

    /// Returns whether the lack of a `Start` proves that nothing was run.
    pub fn is_unstarted(&self) -> bool {
        self.pid.is_none() && !self.has_gap
    }

    fn take_frames(&mut self, sink: &mut dyn Sink) -> Result<Option<PayloadExit>, ExchangeError> {
        while let Some(frame) = self.decoder.next_frame() {
            match frame {
                Frame::Marker(Marker::End(exit_code)) if self.has_gap => {
                    return Err(ExchangeError::Gap(exit_code));
                }
                Frame::Marker(Marker::End(exit_code)) => {
                    trace!("the payload ended with exit code {exit_code}");
                    let script_error = self.script_error.take().map(|code| (code, self.printed()));
                    return Ok(Some(PayloadExit {
                        exit_code,
                        script_error,
                        leftover: self.leftover,
                        signalled: self.signalled,
                    }));
                }
                other => self.take(other, sink).map_err(ExchangeError::Known)?,
            }
        }
        Ok(None)
    }

    fn take(&mut self, frame: Frame, sink: &mut dyn Sink) -> Result<()> {
        match frame {
            Frame::Noise(bytes) => self.noise.push(&bytes),
            Frame::Gap => {
                self.has_gap = true;
                self.deadline = None;
            }
            Frame::Marker(Marker::Start(pid)) => {
                self.noise.take();
                self.pid = Some(pid);
                self.deadline.take_if(|_| self.exit.is_none());
            }
            Frame::Marker(Marker::Failed(code)) => self.script_error = Some(code),
            Frame::Marker(Marker::Leftover) => self.leftover = true,
            Frame::Marker(Marker::Signalled) => self.signalled = true,
            // After a gap, nothing says which file it would belong to.
            Frame::Marker(_) | Frame::Digest(_) if self.has_gap => {}
            Frame::Marker(marker) => {
                if matches!(marker, Marker::File(_)) {
                    self.hash = Some(Sha256::new());
                }
                sink.marker(marker)?;
            }
            Frame::Output(stream, bytes) => {
                self.hash.iter_mut().for_each(|hash| hash.update(&bytes));
                sink.data(stream, &bytes)?;
            }
            Frame::Digest(digest) => {
                if self.hash.take().is_none_or(|hash| hash.finalize()[..] != digest) {
                    return Err(Error::new(
                        kind::TASK_FILE,
                        "A file arrived with another checksum",
                    )
                    .code("DOWNLOAD_ERROR")
                    .hint("it was not kept; download it again"));
                }
                sink.marker(Marker::Done)?;
            }
        }
        Ok(())
    }
}
