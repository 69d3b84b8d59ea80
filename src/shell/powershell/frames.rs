//! Reads what a job prints. A frame is a line: the job's token, a number that counts up, some words
//! and a semicolon. The numbers show whether any output was lost or repeated on the way.

use std::collections::VecDeque;

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::{memchr, memmem};

use super::clixml::Clixml;
use crate::model::Stream;
use crate::shell::Marker;

/// More than twice the longest frame.
const MAX_LINE: usize = 256 << 10;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

#[derive(Debug, PartialEq)]
pub enum Heard {
    /// The step's own, or a download's.
    Output(Stream, Vec<u8>),
    Marker(Marker),
    /// The SHA-256 of the file that has just been sent.
    Digest(Vec<u8>),
    /// What PowerShell, a login script or our own script said.
    Noise(Vec<u8>),
    /// At least one frame is missing.
    Gap,
}

#[derive(Default)]
pub struct Decoder {
    token: String,
    line: Vec<u8>,
    frames: u64,
    has_spoken: [bool; 2],
    own_errors: Clixml,
    step_errors: Clixml,
    heard: VecDeque<Heard>,
}

impl Decoder {
    pub fn new(token: &str) -> Self {
        Self { token: format!("{token} "), ..Self::default() }
    }

    pub fn push(&mut self, stream: Stream, mut bytes: &[u8]) {
        if stream == Stream::Stderr {
            return self.heard.push_back(Heard::Noise(self.own_errors.push(bytes)));
        }
        while let Some(end) = memchr(b'\n', bytes) {
            self.line.extend(&bytes[..=end]);
            bytes = &bytes[end + 1..];
            self.end_line();
        }
        self.line.extend(bytes);
        if self.line.len() > MAX_LINE {
            self.end_line();
        }
    }

    /// Gives up what was held back, once nothing more will come.
    pub fn finish(&mut self) {
        self.end_line();
        self.heard.push_back(Heard::Noise(self.own_errors.finish()));
        self.heard.push_back(Heard::Output(Stream::Stderr, self.step_errors.finish()));
    }

    pub fn next_heard(&mut self) -> Option<Heard> {
        self.heard.pop_front()
    }

    fn end_line(&mut self) {
        let mut line = std::mem::take(&mut self.line);
        // Of two frames that a loss has run together, only the second is whole.
        let Some(start) = memmem::rfind(&line, self.token.as_bytes()) else {
            return self.heard.push_back(Heard::Noise(line));
        };
        let frame = line.split_off(start);
        let frame = str::from_utf8(&frame[self.token.len()..]).unwrap_or_default();
        let parts = frame.trim_end().strip_suffix(';').and_then(|it| it.split_once(' '));
        if let Some((number, words)) = parts
            && let Ok(number) = number.parse::<u64>()
            && number > self.frames
            && let Some(heard) = self.read(words)
        {
            self.heard.extend((number - 1 > self.frames).then_some(Heard::Gap));
            self.frames = number;
            if matches!(heard, Heard::Marker(Marker::End(_))) {
                self.heard.push_back(Heard::Output(Stream::Stderr, self.step_errors.finish()));
            }
            self.heard.push_back(heard);
        }
    }

    fn read(&mut self, words: &str) -> Option<Heard> {
        let (kind, rest) = words.split_once(' ').unwrap_or((words, ""));
        let bytes = || BASE64_STANDARD.decode(rest).ok();
        Some(match kind {
            "out" => Heard::Output(Stream::Stdout, self.text(Stream::Stdout, bytes()?)),
            "err" => {
                let text = self.text(Stream::Stderr, bytes()?);
                Heard::Output(Stream::Stderr, self.step_errors.push(&text))
            }
            "data" => Heard::Output(Stream::Stdout, bytes()?),
            "digest" => Heard::Digest(bytes()?),
            "say" => Heard::Noise(bytes()?),
            _ => Heard::Marker(Marker::parse(words.as_bytes())?),
        })
    }

    fn text(&mut self, stream: Stream, mut bytes: Vec<u8>) -> Vec<u8> {
        let is_first = !std::mem::replace(&mut self.has_spoken[stream as usize], true);
        if is_first && bytes.starts_with(BYTE_ORDER_MARK) {
            bytes.drain(..BYTE_ORDER_MARK.len());
        }
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heard(stream: &str, size: usize) -> Vec<Heard> {
        let mut decoder = Decoder::new("T");
        stream.as_bytes().chunks(size).for_each(|chunk| decoder.push(Stream::Stdout, chunk));
        let is_empty = |it: &Heard| matches!(it, Heard::Output(_, bytes) if bytes.is_empty());
        std::iter::from_fn(|| decoder.next_heard()).filter(|it| !is_empty(it)).collect()
    }

    #[test]
    fn noise_a_byte_order_mark_and_repeats_are_no_output() {
        let stream =
            "hello\n\u{FEFF}T 1 start 7;\r\nT 2 out 77u/YQ==;\nT 2 out 77u/YQ==;\nT 3 end -5;\n";
        for size in 1..=stream.len() {
            let expected = [
                Heard::Noise("hello\n".into()),
                Heard::Marker(Marker::Start(7)),
                Heard::Output(Stream::Stdout, "a".into()),
                Heard::Marker(Marker::End(-5)),
            ];
            assert_eq!(heard(stream, size), expected);
        }
    }

    #[test]
    fn a_lost_frame_is_noticed() {
        for lost in ["", "T 1 out YQ", "T 1 out Y;\n"] {
            let stream = format!("{lost}T 2 end 0;\n");
            assert_eq!(heard(&stream, 4), [Heard::Gap, Heard::Marker(Marker::End(0))]);
        }
    }
}
