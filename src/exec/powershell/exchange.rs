//! Follows one job from when it is sent until it says that it has ended.

use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::time::Instant;
use tracing::trace;

use super::feed::feed;
use crate::exec::capture::Tail;
use crate::exec::outcome::{Ending, NoResponse, PATIENCE, Sink, until};
use crate::model::{Error, Result, kind};
use crate::shell::Marker;
use crate::shell::powershell::{Decoder, Heard, Job};
use crate::transport::{Exit, Output, Process};

/// What may still be in the transport's hands when the last of the input has left ours.
const MAX_QUEUED: u64 = 4 << 20;

pub enum Break {
    /// The process went away, or fell silent, without saying `End`.
    NoResponse(NoResponse),
    /// The transport's account of why it can follow the process no further.
    Lost(Error),
    /// It ended with this code, but some of its output is missing.
    Gap(i64),
    /// An error that says all there is to say.
    Known(Error),
}

/// Reading may be dropped and begun again without losing anything.
pub struct Exchange {
    process: Process,
    decoder: Decoder,
    noise: Tail,
    /// Whether the last line of input has left us. Until then, the job cannot run.
    pub is_sent: bool,
    /// Known once the job has arrived whole.
    pub pid: Option<u32>,
    fault: Option<String>,
    leftover: bool,
    signalled: bool,
    has_gap: bool,
    /// Of the file that is being downloaded.
    hash: Option<Sha256>,
    exit: Option<Exit>,
    deadline: Option<Instant>,
}

impl Exchange {
    pub fn new(process: Process, job: &Job) -> Self {
        Self {
            process,
            decoder: Decoder::new(&job.token),
            noise: Tail::default(),
            is_sent: false,
            pid: None,
            fault: None,
            leftover: false,
            signalled: false,
            has_gap: false,
            hash: None,
            exit: None,
            deadline: None,
        }
    }

    pub fn said(&self) -> String {
        self.noise.text().unwrap_or_default()
    }

    /// Dropping this closes the input, upon which a job that is not whole clears up and ends.
    pub async fn follow(&mut self, job: &Job, sink: &mut dyn Sink) -> Result<Ending, Break> {
        let files: u64 = job.files.iter().map(|file| file.content.size()).sum();
        if let Some(input) = self.process.input.take() {
            trace!("sending a payload of {} bytes, and files of {files} bytes", job.opening.len());
            self.is_sent = tokio::select! {
                biased;
                fed = feed(job, input) => fed.map_err(Break::Known)?,
                ending = self.read_to_end(sink) => return ending,
            };
        }
        // A slow link needs time for a large job: a second more for every 16 KiB.
        let queued = MAX_QUEUED.min(files + job.opening.len() as u64);
        self.deadline = Some(Instant::now() + 2 * PATIENCE + Duration::from_secs(queued >> 14));
        self.read_to_end(sink).await
    }

    pub async fn read_to_end(&mut self, sink: &mut dyn Sink) -> Result<Ending, Break> {
        loop {
            if let Some(ending) = self.read(sink).await? {
                return Ok(ending);
            }
        }
    }

    /// Takes one piece of output.
    pub async fn read(&mut self, sink: &mut dyn Sink) -> Result<Option<Ending>, Break> {
        let output = tokio::select! {
            biased;
            () = until(self.deadline) => Err(NoResponse::Stalled(2 * PATIENCE)),
            output = self.process.output.recv() => output.ok_or(NoResponse::Lost),
        };
        let broken = match output {
            Ok(Output::Data(stream, bytes)) => {
                self.decoder.push(stream, &bytes);
                return self.take_heard(sink);
            }
            // The exit status can overtake output.
            Ok(Output::Exit(exit)) => {
                (self.exit, self.deadline) = (Some(exit), Some(Instant::now() + PATIENCE));
                return Ok(None);
            }
            Ok(Output::Lost(error)) => Break::Lost(error),
            Ok(Output::Undelivered(error)) => Break::Known(error.context("Nothing was run")),
            Err(silence) => Break::NoResponse(self.exit.take().map_or(silence, NoResponse::Ended)),
        };
        self.decoder.finish();
        self.take_heard(sink)?.map(Some).ok_or(broken)
    }

    /// Whether the lack of a `Start` proves that nothing was run.
    pub fn is_unstarted(&self) -> bool {
        self.pid.is_none() && !self.has_gap
    }

    fn take_heard(&mut self, sink: &mut dyn Sink) -> Result<Option<Ending>, Break> {
        while let Some(heard) = self.decoder.next_heard() {
            match heard {
                Heard::Marker(Marker::End(exit_code)) if self.has_gap => {
                    return Err(Break::Gap(exit_code));
                }
                Heard::Marker(Marker::End(exit_code)) => {
                    trace!("the payload ended with exit code {exit_code}");
                    let fault = self.fault.take().map(|code| (code, self.said()));
                    let (leftover, signalled) = (self.leftover, self.signalled);
                    return Ok(Some(Ending { exit_code, fault, leftover, signalled }));
                }
                other => self.take(other, sink).map_err(Break::Known)?,
            }
        }
        Ok(None)
    }

    fn take(&mut self, heard: Heard, sink: &mut dyn Sink) -> Result<()> {
        match heard {
            Heard::Noise(bytes) => self.noise.push(&bytes),
            Heard::Gap => (self.has_gap, self.deadline) = (true, None),
            Heard::Marker(Marker::Start(pid)) => {
                self.noise.take();
                self.pid = Some(pid);
                self.deadline.take_if(|_| self.exit.is_none());
            }
            Heard::Marker(Marker::Fault(code)) => self.fault = Some(code),
            Heard::Marker(Marker::Leftover) => self.leftover = true,
            Heard::Marker(Marker::Signalled) => self.signalled = true,
            // After a gap, nothing says which file it would belong to.
            Heard::Marker(_) | Heard::Digest(_) if self.has_gap => {}
            Heard::Marker(mark) => {
                if matches!(mark, Marker::File(_)) {
                    self.hash = Some(Sha256::new());
                }
                sink.mark(mark)?;
            }
            Heard::Output(stream, bytes) => {
                self.hash.iter_mut().for_each(|hash| hash.update(&bytes));
                sink.data(stream, &bytes)?;
            }
            Heard::Digest(digest) => {
                if self.hash.take().is_none_or(|hash| hash.finalize()[..] != digest) {
                    return Err(Error::new(
                        kind::TASK_FILE,
                        "A file arrived with another checksum",
                    )
                    .code("DOWNLOAD_ERROR")
                    .hint("it was not kept; download it again"));
                }
                sink.mark(Marker::Done)?;
            }
        }
        Ok(())
    }
}
