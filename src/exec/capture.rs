//! Keeps a step's output, within bounds, and passes it on line by line when it is watched.

use std::sync::Arc;
use std::time::Duration;

use super::direct::ExecutorContext;
use super::outcome::Sink;
use crate::model::{Event, Events, Result, Stream, Target, Warning, count, escape_invalid_utf8};
use crate::task::{ResultTraces, SENSITIVE_KEY, starts_like_json};

const MAX_LIVE_LINE: usize = 8 << 10;
/// A paused terminal may hold a step up for this long; after that, live lines are dropped.
const LIVE_OUTPUT_TIMEOUT: Duration = Duration::from_secs(2);
/// How many bytes of dropped output are searched again with the next piece.
const SEARCH_OVERLAP: usize = 64;
const TAIL_LENGTH: usize = 4 << 10;

/// The output of one step on one target. Its arrays are indexed by `Stream`.
pub struct Capture {
    kept: [Vec<u8>; 2],
    /// The order in which the streams were written: each run's stream, and where it ends.
    runs: Vec<(Stream, usize)>,
    limit: usize,
    /// Whether each stream has gone past `limit`.
    cut: [bool; 2],
    /// This is set only for a task, whose dropped output may hold an error.
    dropped: Option<DroppedOutput>,
    live: Option<LiveOutput>,
}

/// What is known of the part of a task's standard output that is past the limit.
#[derive(Default)]
struct DroppedOutput {
    /// The end of what has been searched, since a key may be split between two pieces.
    overlap: Vec<u8>,
    signs: ResultTraces<'static>,
}

/// Turns output into the line events of `--stream`.
struct LiveOutput {
    events: Events,
    target: Arc<Target>,
    unfinished: [Vec<u8>; 2],
    /// Whether JSON is held back. A task's result may hold `_sensitive`, so it is shown only once
    /// it has been parsed.
    hides_json: bool,
    hiding: bool,
    /// Whether the last line was dropped because nothing was reading.
    stalled: bool,
    dropped: usize,
    /// How many whole lines of each stream have come.
    lines: [usize; 2],
    /// How many lines of each stream were shown before the link was lost, and are not shown again.
    shown_earlier: [usize; 2],
}

impl Capture {
    pub fn new(executor: &ExecutorContext, target: &Arc<Target>, is_task: bool) -> Self {
        let live = executor.settings.stream.then(|| LiveOutput {
            events: executor.events.clone(),
            target: target.clone(),
            unfinished: Default::default(),
            hides_json: is_task,
            hiding: false,
            stalled: false,
            dropped: 0,
            lines: [0; 2],
            shown_earlier: [0; 2],
        });
        let limit = executor.settings.max_output;
        let dropped = is_task.then(DroppedOutput::default);
        Self { kept: Default::default(), runs: Vec::new(), limit, cut: [false; 2], dropped, live }
    }

    /// Makes a capture for output that only Volley reads, of up to `limit` bytes on each stream.
    pub fn unwatched(limit: usize) -> Self {
        Self {
            kept: Default::default(),
            runs: Vec::new(),
            limit,
            cut: [false; 2],
            dropped: None,
            live: None,
        }
    }

    /// Returns how many whole lines of each stream have been passed on.
    pub fn live_lines(&self) -> [usize; 2] {
        self.live.as_ref().map(|live| live.lines).unwrap_or_default()
    }

    /// Keeps this many lines of each stream from being shown again, when output is collected after
    /// a lost link.
    pub fn skip_live_lines(&mut self, lines: [usize; 2]) {
        if let Some(live) = &mut self.live {
            live.shown_earlier = lines;
        }
    }

    /// Passes on any last line that has no line end.
    pub fn finish(&mut self) {
        if let Some(mut live) = self.live.take() {
            for stream in [Stream::Stdout, Stream::Stderr] {
                if !live.unfinished[stream as usize].is_empty() {
                    live.emit(stream);
                }
            }
            if live.dropped > 0 {
                let msg = format!(
                    "{}: {} of live output came while nothing was reading",
                    live.target.name,
                    count(live.dropped, "line")
                );
                live.events.warn(Warning::new("dropped_output", msg));
            }
        }
    }

    pub fn bytes(&self, stream: Stream) -> &[u8] {
        let bytes = &self.kept[stream as usize];
        // If the limit has split a character, its first bytes are dropped instead of being shown as
        // invalid.
        if self.is_cut(stream)
            && let Err(cut) = str::from_utf8(bytes)
            && cut.error_len().is_none()
        {
            return &bytes[..cut.valid_up_to()];
        }
        bytes
    }

    pub fn text(&self, stream: Stream) -> String {
        escape_invalid_utf8(self.bytes(stream))
    }

    pub fn is_cut(&self, stream: Stream) -> bool {
        self.cut[stream as usize]
    }

    pub fn dropped_traces(&self) -> ResultTraces<'static> {
        self.dropped.as_ref().map(|dropped| dropped.signs).unwrap_or_default()
    }

    pub fn is_truncated(&self) -> bool {
        self.cut.contains(&true)
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Returns the text of both streams, and the runs by which they can be merged. A run ends only
    /// between characters.
    pub fn into_texts(self) -> ([String; 2], Vec<(Stream, usize)>) {
        let streams = [self.bytes(Stream::Stdout), self.bytes(Stream::Stderr)];
        let mut texts = streams.map(|bytes| String::with_capacity(bytes.len()));
        let mut copied = [0, 0];
        let copy_run = |&(stream, end): &(Stream, usize)| {
            let index = stream as usize;
            let bytes = streams[index];
            let end = end.clamp(copied[index], bytes.len());
            let rest = bytes[end..].iter().take(3).take_while(|&&byte| byte & 0xC0 == 0x80);
            let end = end + rest.count();
            texts[index].push_str(&escape_invalid_utf8(&bytes[copied[index]..end]));
            copied[index] = end;
            (stream, texts[index].len())
        };
        let runs = self.runs.iter().map(copy_run).collect();
        (texts, runs)
    }
}

impl Sink for Capture {
    fn data(&mut self, stream: Stream, bytes: &[u8]) -> Result<()> {
        let kept = &mut self.kept[stream as usize];
        let fitting = &bytes[..bytes.len().min(self.limit - kept.len())];
        self.cut[stream as usize] |= fitting.len() < bytes.len();
        if !fitting.is_empty() {
            kept.extend(fitting);
            self.runs.pop_if(|(last, _)| *last == stream);
            self.runs.push((stream, kept.len()));
        }
        if let Some(dropped) = &mut self.dropped
            && stream == Stream::Stdout
            && fitting.len() < bytes.len()
        {
            dropped.push(kept, &bytes[fitting.len()..]);
        }
        if let Some(live) = &mut self.live {
            live.hiding |= live.hides_json && stream == Stream::Stdout && starts_like_json(kept);
            live.push(stream, bytes);
        }
        Ok(())
    }
}

impl DroppedOutput {
    fn push(&mut self, kept: &[u8], dropped: &[u8]) {
        if self.overlap.is_empty() {
            self.overlap.extend(&kept[kept.len().saturating_sub(SEARCH_OVERLAP)..]);
        }
        self.overlap.extend(dropped);
        self.signs.add_loose_text(&String::from_utf8_lossy(&self.overlap));
        self.overlap.drain(..self.overlap.len().saturating_sub(SEARCH_OVERLAP));
    }
}

impl LiveOutput {
    fn push(&mut self, stream: Stream, bytes: &[u8]) {
        for &byte in bytes {
            let line = &mut self.unfinished[stream as usize];
            let starts_a_character = byte & 0xC0 != 0x80 || line.len() > MAX_LIVE_LINE + 3;
            if byte == b'\n' || (line.len() >= MAX_LIVE_LINE && starts_a_character) {
                self.emit(stream);
            }
            if byte != b'\n' {
                self.unfinished[stream as usize].push(byte);
            }
        }
    }

    fn emit(&mut self, stream: Stream) {
        let line = std::mem::take(&mut self.unfinished[stream as usize]);
        let line = escape_invalid_utf8(line.strip_suffix(b"\r").unwrap_or(&line));
        self.hiding |= self.hides_json && stream == Stream::Stdout && line.contains(SENSITIVE_KEY);
        self.lines[stream as usize] += 1;
        let is_repeat = self.lines[stream as usize] <= self.shown_earlier[stream as usize];
        if is_repeat || (self.hiding && stream == Stream::Stdout) {
            return;
        }
        let timeout = if self.stalled { Duration::ZERO } else { LIVE_OUTPUT_TIMEOUT };
        self.stalled = !self
            .events
            .offer(Event::TargetOutput { target: self.target.clone(), stream, line }, timeout);
        self.dropped += usize::from(self.stalled);
    }
}

/// Keeps the last few kilobytes of output that matters only if something goes wrong.
#[derive(Default)]
pub struct Tail(Vec<u8>);

impl Tail {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend(&bytes[bytes.len().saturating_sub(TAIL_LENGTH)..]);
        self.0.drain(..self.0.len().saturating_sub(TAIL_LENGTH));
    }

    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.0)
    }

    pub fn text(&self) -> Option<String> {
        let text = self.0.trim_ascii();
        (!text.is_empty()).then(|| escape_invalid_utf8(text))
    }

    pub fn join(tails: &[Self]) -> String {
        tails.iter().filter_map(Self::text).collect::<Vec<_>>().join("\n")
    }
}
