//! Reads a payload's two streams, whether they come over its link or from the files that kept them.

use crate::exec::capture::Tail;
use crate::exec::outcome::{PayloadExit, Sink};
use crate::model::{Error, Result, Stream, kind};
use crate::shell::Marker;
use crate::shell::posix::{Decoder, Frame};

/// Where a stream is in relation to the step's own output.
#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    /// The stream has the output of start-up files, and then of our own preparations.
    #[default]
    Before,
    During,
    After,
}

/// Decodes a payload's streams, and records what its markers have reported so far.
pub struct Transcript {
    decoders: [Decoder; 2],
    phases: [Phase; 2],
    /// Output from before `Begin`, and all of standard error, for explaining a failure.
    printed: [Tail; 2],
    /// The payload's process id, which is known once the payload has arrived whole.
    pub pid: Option<u32>,
    /// The process of the step that the payload is collecting, if it has found that running.
    pub collected_pid: Option<u32>,
    /// Whether the payload has been answered with `Stale`, and so has run nothing.
    pub is_refused: bool,
    script_error: Option<String>,
    leftover: bool,
    signalled: bool,
    ended: [bool; 2],
    /// How many `End` markers have come. They are counted because on a terminal both come on one
    /// stream.
    ends: usize,
}

impl Transcript {
    pub fn new(token: &str) -> Self {
        Self {
            decoders: [Decoder::new(token), Decoder::new(token)],
            phases: Default::default(),
            printed: Default::default(),
            pid: None,
            collected_pid: None,
            is_refused: false,
            script_error: None,
            leftover: false,
            signalled: false,
            ended: [false; 2],
            ends: 0,
        }
    }

    /// Returns whether the user's own code may have been started.
    pub fn has_begun(&self) -> bool {
        self.phases.iter().any(|phase| *phase != Phase::Before)
    }

    pub fn has_ended(&self, stream: Stream) -> bool {
        self.ended[stream as usize]
    }

    /// Returns the output that may explain a failure.
    pub fn printed(&self) -> String {
        Tail::join(&self.printed)
    }

    /// Decodes more of a stream, and passes the step's own output on. Returns the exit code once
    /// both streams have ended.
    pub fn push(
        &mut self,
        stream: Stream,
        bytes: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<Option<i64>> {
        self.decoders[stream as usize].push(bytes);
        while let Some(frame) = self.decoders[stream as usize].next_frame() {
            if let Some(exit_code) = self.take(stream, frame, sink)? {
                return Ok(Some(exit_code));
            }
        }
        Ok(None)
    }

    fn take(&mut self, stream: Stream, frame: Frame, sink: &mut dyn Sink) -> Result<Option<i64>> {
        let phase = &mut self.phases[stream as usize];
        let printed = &mut self.printed[stream as usize];
        match frame {
            Frame::Data(bytes) => {
                if *phase == Phase::Before || stream == Stream::Stderr {
                    printed.push(&bytes);
                }
                if *phase == Phase::During {
                    sink.data(stream, &bytes)?;
                }
            }
            Frame::Marker(Marker::Start(pid)) => {
                printed.take();
                self.pid = Some(pid);
            }
            Frame::Marker(Marker::Begin) => {
                printed.take();
                *phase = Phase::During;
            }
            Frame::Marker(Marker::Stale) if self.pid.is_none() => {
                self.is_refused = true;
                let msg = "Nothing was run, because the fork server refused the step";
                return Err(Error::new(kind::CONNECT, msg).code("CONNECT_ERROR"));
            }
            Frame::Marker(Marker::Running(pid)) => self.collected_pid = Some(pid),
            Frame::Marker(Marker::Failed(code)) => self.script_error = Some(code),
            Frame::Marker(Marker::Leftover) => self.leftover = true,
            Frame::Marker(Marker::Signalled) => self.signalled = true,
            Frame::Marker(Marker::End(exit_code)) => {
                *phase = if *phase == Phase::Before { Phase::Before } else { Phase::After };
                self.ended[stream as usize] = true;
                self.ends += 1;
                return Ok((self.ends == 2).then_some(exit_code));
            }
            Frame::Marker(other) => sink.marker(other)?,
        }
        Ok(None)
    }

    pub fn conclude(&mut self, exit_code: i64, sink: &mut dyn Sink) -> Result<PayloadExit> {
        // A login shell that rejects the command's syntax ends without reaching `Begin`.
        if self.script_error.is_none() && !self.has_begun() {
            for stream in [Stream::Stdout, Stream::Stderr] {
                sink.data(stream, &self.printed[stream as usize].take())?;
            }
        }
        let script_error = self.script_error.take().map(|code| (code, self.printed()));
        Ok(PayloadExit {
            exit_code,
            script_error,
            leftover: self.leftover,
            signalled: self.signalled,
        })
    }
}
