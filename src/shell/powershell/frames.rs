//! Reads what a payload prints. A frame is a line: the payload's token, a number that counts up, some words
//! and a semicolon. The numbers show whether any output was lost or repeated on the way.

use std::collections::VecDeque;

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::{memchr, memmem};

use super::clixml::Clixml;
use super::kept::Finding;
use crate::model::Stream;
use crate::shell::Marker;

/// This is more than twice the longest frame.
const MAX_LINE: usize = 256 << 10;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// One decoded piece of a payload's output.
#[derive(Debug, PartialEq)]
pub enum Frame {
    /// The step's own output, or the data of a download.
    Output(Stream, Vec<u8>),
    Marker(Marker),
    /// The SHA-256 of the file that has just been sent.
    Digest(Vec<u8>),
    /// Text that PowerShell, a login script or our own script printed.
    Noise(Vec<u8>),
    /// At least one frame is missing.
    Gap,
    Finding(Finding),
    Refusal(Refusal),
}

/// Why bootstrap.ps1 has run nothing. It does not know the token, so these are no frames of a step's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    /// Its input ended early.
    CutOff,
    /// Policy restricts PowerShell's language.
    Constrained,
}

impl Refusal {
    /// Returns whether sending the payload again may help.
    pub fn is_passing(self) -> bool {
        self == Self::CutOff
    }
}

/// Turns both streams of a PowerShell process into frames.
#[derive(Default)]
pub struct Decoder {
    token: String,
    line: Vec<u8>,
    /// The number of the latest frame, by which a gap or a repeat is noticed.
    last_number: u64,
    has_output: [bool; 2],
    own_errors: Clixml,
    step_errors: Clixml,
    ready: VecDeque<Frame>,
}

impl Decoder {
    pub fn new(token: &str) -> Self {
        Self { token: format!("{token} "), ..Self::default() }
    }

    pub fn push(&mut self, stream: Stream, mut bytes: &[u8]) {
        if stream == Stream::Stderr {
            return self.ready.push_back(Frame::Noise(self.own_errors.push(bytes)));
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

    /// Releases what was held back, once nothing more will come.
    pub fn finish(&mut self) {
        self.end_line();
        self.ready.push_back(Frame::Noise(self.own_errors.finish()));
        self.ready.push_back(Frame::Output(Stream::Stderr, self.step_errors.finish()));
    }

    pub fn next_frame(&mut self) -> Option<Frame> {
        self.ready.pop_front()
    }

    fn end_line(&mut self) {
        let mut line = std::mem::take(&mut self.line);
        // Of two frames that a loss has run together, only the second is whole.
        let Some(start) = memmem::rfind(&line, self.token.as_bytes()) else {
            let words = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line).trim_ascii();
            return self.ready.push_back(match words {
                b"volley cut-off;" => Frame::Refusal(Refusal::CutOff),
                b"volley constrained;" => Frame::Refusal(Refusal::Constrained),
                _ => Frame::Noise(line),
            });
        };
        let body = line.split_off(start);
        let body = str::from_utf8(&body[self.token.len()..]).unwrap_or_default();
        let parts = body.trim_end().strip_suffix(';').and_then(|it| it.split_once(' '));
        if let Some((number, words)) = parts
            && let Ok(number) = number.parse::<u64>()
            && number > self.last_number
            && let Some(frame) = self.read(words)
        {
            self.ready.extend((number - 1 > self.last_number).then_some(Frame::Gap));
            self.last_number = number;
            if matches!(frame, Frame::Marker(Marker::End(_))) {
                self.ready.push_back(Frame::Output(Stream::Stderr, self.step_errors.finish()));
            }
            self.ready.push_back(frame);
        }
    }

    fn read(&mut self, words: &str) -> Option<Frame> {
        let (kind, rest) = words.split_once(' ').unwrap_or((words, ""));
        let bytes = || BASE64_STANDARD.decode(rest).ok();
        Some(match kind {
            "out" => Frame::Output(Stream::Stdout, self.text(Stream::Stdout, bytes()?)),
            "err" => {
                let text = self.text(Stream::Stderr, bytes()?);
                Frame::Output(Stream::Stderr, self.step_errors.push(&text))
            }
            "data" => Frame::Output(Stream::Stdout, bytes()?),
            "digest" => Frame::Digest(bytes()?),
            "say" => Frame::Noise(bytes()?),
            _ => match Finding::parse(kind, rest) {
                Some(finding) => Frame::Finding(finding),
                None => Frame::Marker(Marker::parse(words.as_bytes())?),
            },
        })
    }

    /// Removes a byte order mark from the start of a stream. The bytes are not decoded, since a
    /// frame may end within a character.
    fn text(&mut self, stream: Stream, mut bytes: Vec<u8>) -> Vec<u8> {
        let is_first = !std::mem::replace(&mut self.has_output[stream as usize], true);
        if is_first && bytes.starts_with(BYTE_ORDER_MARK) {
            bytes.drain(..BYTE_ORDER_MARK.len());
        }
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames(stream: &str, size: usize) -> Vec<Frame> {
        let mut decoder = Decoder::new("T");
        stream.as_bytes().chunks(size).for_each(|chunk| decoder.push(Stream::Stdout, chunk));
        let is_empty = |it: &Frame| matches!(it, Frame::Output(_, bytes) if bytes.is_empty());
        std::iter::from_fn(|| decoder.next_frame()).filter(|it| !is_empty(it)).collect()
    }

    #[test]
    fn noise_a_byte_order_mark_and_repeats_are_no_output() {
        let stream =
            "hello\n\u{FEFF}T 1 start 7;\r\nT 2 out 77u/YQ==;\nT 2 out 77u/YQ==;\nT 3 end -5;\n";
        for size in 1..=stream.len() {
            let expected = [
                Frame::Noise("hello\n".into()),
                Frame::Marker(Marker::Start(7)),
                Frame::Output(Stream::Stdout, "a".into()),
                Frame::Marker(Marker::End(-5)),
            ];
            assert_eq!(frames(stream, size), expected);
        }
    }

    #[test]
    fn a_lost_frame_is_noticed() {
        for lost in ["", "T 1 out YQ", "T 1 out Y;\n"] {
            let stream = format!("{lost}T 2 end 0;\n");
            assert_eq!(frames(&stream, 4), [Frame::Gap, Frame::Marker(Marker::End(0))]);
        }
    }
}
