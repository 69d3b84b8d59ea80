//! Follows one payload from when it is sent until it says that it has ended.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::launch::Shell;
use crate::exec::capture::Tail;
use crate::exec::outcome::{Ending, PATIENCE, Silence, Sink, until};
use crate::exec::source_file::SourceReader;
use crate::model::{Content, Error, Result, Stream};
use crate::shell::Mark;
use crate::shell::posix::{Decoder, Frame, Payload};
use crate::transport::{Exit, Output};

/// How long output is awaited from a shell that was killed, since a child may hold it open.
const LINGER: Duration = Duration::from_secs(2);
const FEED_SIZE: usize = 256 << 10;

pub enum Break {
    /// The shell went away, or fell silent, without saying `End`.
    Silence(Silence),
    /// A file on the workstation could not be read or written, or no shell took the payload.
    Local(Error),
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    /// Login noise, then our own preparations.
    #[default]
    Before,
    During,
    After,
}

/// Reading may be dropped and begun again without losing anything but a file being fed.
pub struct Exchange {
    shell: Shell,
    decoders: [Decoder; 2],
    phases: [Phase; 2],
    /// Output from before `Begin`, and all of standard error, for explaining a failure.
    said: [Tail; 2],
    /// Known once the payload has arrived whole.
    pub pid: Option<u32>,
    fault: Option<String>,
    leftover: bool,
    signalled: bool,
    ends: usize,
    exit: Option<Exit>,
    deadline: Option<Instant>,
    feed: Option<Content>,
    /// The bytes of `feed` that have not been handed to the transport.
    unsent: Arc<AtomicU64>,
}

impl Exchange {
    pub async fn send(mut shell: Shell, payload: &Payload, script: Vec<u8>) -> Self {
        // A slow link needs time for a large script: a second more for every 16 KiB.
        let deadline = Instant::now() + PATIENCE + Duration::from_secs(script.len() as u64 >> 14);
        shell.process.write(script).await;
        if payload.feed.is_none() {
            shell.process.input = None;
        }
        Self {
            shell,
            decoders: [Decoder::new(&payload.token), Decoder::new(&payload.token)],
            phases: Default::default(),
            said: Default::default(),
            pid: None,
            fault: None,
            leftover: false,
            signalled: false,
            ends: 0,
            exit: None,
            deadline: Some(deadline),
            feed: payload.feed.clone(),
            unsent: Arc::new(payload.feed.as_ref().map_or(0, Content::size).into()),
        }
    }

    /// Whether the payload lacks some of its file, and so can go no further than counting it.
    pub fn is_starved(&self) -> bool {
        self.unsent.load(Ordering::Relaxed) > 0
    }

    /// Whether the user's own code may have been started.
    pub fn has_begun(&self) -> bool {
        self.phases.iter().any(|phase| *phase != Phase::Before)
    }

    pub fn said(&self) -> String {
        Tail::join(&self.said)
    }

    pub async fn follow(&mut self, sink: &mut dyn Sink) -> Result<Ending, Break> {
        if self.feed.is_some()
            && let Some(ending) = self.read_until(sink, Self::has_begun).await?
        {
            return Ok(ending);
        }
        let feeding = feed(self.feed.take(), self.shell.process.input.take(), self.unsent.clone());
        tokio::select! {
            ending = self.read_to_end(sink) => ending,
            Err(error) = feeding => Err(Break::Local(error)),
        }
    }

    pub async fn read_to_end(&mut self, sink: &mut dyn Sink) -> Result<Ending, Break> {
        loop {
            if let Some(ending) = self.read(sink).await? {
                return Ok(ending);
            }
        }
    }

    /// Gives `None` as soon as `enough` holds.
    pub async fn read_until(
        &mut self,
        sink: &mut dyn Sink,
        enough: fn(&Self) -> bool,
    ) -> Result<Option<Ending>, Break> {
        while !enough(self) {
            if let Some(ending) = self.read(sink).await? {
                return Ok(Some(ending));
            }
        }
        Ok(None)
    }

    /// Takes one piece of output.
    async fn read(&mut self, sink: &mut dyn Sink) -> Result<Option<Ending>, Break> {
        let output = tokio::select! {
            biased;
            () = until(self.deadline) => Err(Silence::Stalled(PATIENCE)),
            output = self.shell.process.output.recv() => output.ok_or(Silence::Lost),
        };
        match output {
            Ok(Output::Data(stream, bytes)) => {
                self.decoders[stream as usize].push(&bytes);
                while let Some(frame) = self.decoders[stream as usize].next_frame() {
                    if let Some(ending) = self.take(stream, frame, sink).map_err(Break::Local)? {
                        return Ok(Some(ending));
                    }
                }
            }
            // The exit status can overtake output, the last marks included.
            Ok(Output::Exit(exit)) => {
                let wait = if matches!(exit, Exit::Signal(_)) { LINGER } else { PATIENCE };
                (self.exit, self.deadline) = (Some(exit), Some(Instant::now() + wait));
            }
            Ok(Output::Lost(_)) => return Err(Break::Silence(Silence::Lost)),
            Ok(Output::Undelivered(error)) => return Err(Break::Local(error)),
            Err(silence) => {
                return Err(Break::Silence(self.exit.take().map_or(silence, Silence::Ended)));
            }
        }
        Ok(None)
    }

    fn take(
        &mut self,
        stream: Stream,
        frame: Frame,
        sink: &mut dyn Sink,
    ) -> Result<Option<Ending>> {
        let (phase, said) = (&mut self.phases[stream as usize], &mut self.said[stream as usize]);
        match frame {
            Frame::Data(bytes) => {
                if *phase == Phase::Before || stream == Stream::Stderr {
                    said.push(&bytes);
                }
                if *phase == Phase::During {
                    sink.data(stream, &bytes)?;
                }
            }
            Frame::Mark(Mark::Start(pid)) => {
                said.take();
                self.pid = Some(pid);
                self.deadline.take_if(|_| self.exit.is_none());
            }
            Frame::Mark(Mark::Begin) => {
                said.take();
                *phase = Phase::During;
            }
            Frame::Mark(Mark::Fault(code)) => self.fault = Some(code),
            Frame::Mark(Mark::Leftover) => self.leftover = true,
            Frame::Mark(Mark::Signalled) => self.signalled = true,
            Frame::Mark(Mark::End(exit_code)) => {
                *phase = if *phase == Phase::Before { Phase::Before } else { Phase::After };
                self.ends += 1;
                if self.ends == 2 {
                    return self.conclude(exit_code, sink).map(Some);
                }
            }
            Frame::Mark(other) => sink.mark(other)?,
        }
        Ok(None)
    }

    fn conclude(&mut self, exit_code: i64, sink: &mut dyn Sink) -> Result<Ending> {
        // A login shell that rejects the command's syntax ends without reaching `Begin`.
        if self.fault.is_none() && !self.has_begun() {
            for stream in [Stream::Stdout, Stream::Stderr] {
                sink.data(stream, &self.said[stream as usize].take())?;
            }
        }
        let fault = self.fault.take().map(|code| (code, self.said()));
        Ok(Ending { exit_code, fault, leftover: self.leftover, signalled: self.signalled })
    }
}

/// Writes the content, and ends the input. A process that stops reading explains itself.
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
