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
use crate::shell::powershell::{
    Decoder, DeliveryNotes, Findings, Frame, KeptNames, Payload, Refusal,
};
use crate::transport::{Exit, Output, Process, RemoteShell};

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
    /// The target has said that it runs nothing of the payload.
    Refused(Refusal),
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
    /// What the payload has found out, if it collects another.
    pub findings: Findings,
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
            findings: Findings::default(),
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

    pub fn remote_shell(&self) -> Option<&RemoteShell> {
        self.process.remote_shell.as_ref()
    }

    /// Sends the payload and reads until it ends.
    pub async fn follow(
        &mut self,
        payload: &Payload,
        released: &[KeptNames],
        sink: &mut dyn Sink,
    ) -> Result<PayloadExit, ExchangeError> {
        match self.send(payload, released, sink).await? {
            Some(payload_exit) => Ok(payload_exit),
            None => self.read_to_end(sink).await,
        }
    }

    /// Sends the payload, with the outcomes that it is to release, and returns its exit if it ends
    /// meanwhile. Dropping the future closes the input, upon which a payload that is not whole
    /// cleans up and ends.
    pub async fn send(
        &mut self,
        payload: &Payload,
        released: &[KeptNames],
        sink: &mut dyn Sink,
    ) -> Result<Option<PayloadExit>, ExchangeError> {
        let Some(input) = self.process.input.take() else { return Ok(None) };
        let shell = self.remote_shell().map(|shell| shell.address.as_str());
        let opening = payload.opening(&DeliveryNotes { shell, released });
        let files: u64 = payload.files.iter().map(|file| file.content.size()).sum();
        trace!("sending a payload of {} bytes, and files of {files} bytes", opening.len());
        self.is_sent = tokio::select! {
            biased;
            fed = feed(&opening, &payload.files, input) => fed.map_err(ExchangeError::Known)?,
            payload_exit = self.read_to_end(sink) => return payload_exit.map(Some),
        };
        // A slow link needs time for a large payload: a second more for every 16 KiB.
        let queued = MAX_QUEUED.min(files + opening.len() as u64);
        self.deadline =
            Some(Instant::now() + 2 * STARTUP_TIMEOUT + Duration::from_secs(queued >> 14));
        Ok(None)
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
                Frame::Refusal(refusal) if self.is_unstarted() => {
                    return Err(ExchangeError::Refused(refusal));
                }
                other => self.take(other, sink).map_err(ExchangeError::Known)?,
            }
        }
        Ok(None)
    }

    fn take(&mut self, frame: Frame, sink: &mut dyn Sink) -> Result<()> {
        match frame {
            Frame::Noise(bytes) => self.noise.push(&bytes),
            Frame::Refusal(_) => {}
            Frame::Finding(finding) => self.findings.add(finding),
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
