//! Separates our marks from a process's own output.
//!
//! A mark is the byte 0x1E, a random token, a space, some words and a line feed. Scripts spell
//! that first byte as an escape, so a step that lists processes cannot print a mark by accident.

use bytes::{Bytes, BytesMut};
use memchr::{memchr, memmem, memrchr};

const LEAD: u8 = 0x1E;
const MAX_MARK_LENGTH: usize = 256;

#[derive(Debug, PartialEq)]
pub enum Frame {
    Data(Bytes),
    Mark(Mark),
}

#[derive(Debug, PartialEq)]
pub enum Mark {
    /// sudo wants the password.
    Password,
    /// A stage of the launch is waiting for its input.
    Ready,
    /// The whole payload has arrived, and runs as this process. All before it was login noise.
    Start(u32),
    /// What follows is the step's own output.
    Begin,
    /// Our own part failed, with this issue code.
    Fault(String),
    /// The step's folder could not be removed.
    Leftover,
    /// The payload's shell was sent a signal while the step ran.
    Signalled,
    /// The step is over, with this exit code. It is sent twice, once on each stream.
    End(i64),
    /// A download's entry: its path follows, and then its kind.
    Entry,
    /// The entry, or an upload's destination, is a folder.
    Folder,
    /// The entry is a file with these permission bits, whose content follows up to `Done`.
    File(u32),
    /// The entry is neither.
    Other,
    Done,
}

impl Mark {
    fn parse(line: &[u8]) -> Option<Self> {
        // A terminal adds carriage returns, which count as white space here.
        let mut words = str::from_utf8(line).ok()?.split_ascii_whitespace();
        Some(match (words.next()?, words.next()) {
            ("password", None) => Self::Password,
            ("ready", None) => Self::Ready,
            ("start", Some(pid)) => Self::Start(pid.parse().ok()?),
            ("begin", None) => Self::Begin,
            ("fault", Some(code)) => Self::Fault(code.to_owned()),
            ("leftover", None) => Self::Leftover,
            ("signalled", None) => Self::Signalled,
            ("end", Some(code)) => Self::End(code.parse().ok()?),
            ("entry", None) => Self::Entry,
            ("folder", None) => Self::Folder,
            ("file", Some(listed)) => Self::File(permission_bits(listed)),
            ("other", None) => Self::Other,
            ("done", None) => Self::Done,
            _ => return None,
        })
    }
}

/// From the first column of `ls -l`.
fn permission_bits(listed: &str) -> u32 {
    listed
        .bytes()
        .skip(1)
        .take(9)
        .fold(0, |bits, flag| bits << 1 | u32::from(!b"-ST".contains(&flag)))
}

/// For one stream. It holds back only what may be the start of a mark.
pub struct Decoder {
    prefix: Vec<u8>,
    pending: BytesMut,
}

impl Decoder {
    pub fn new(token: &str) -> Self {
        Self { prefix: [&[LEAD], token.as_bytes(), b" "].concat(), pending: BytesMut::new() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.pending.extend_from_slice(bytes);
    }

    pub fn next_frame(&mut self) -> Option<Frame> {
        let plain = match memmem::find(&self.pending, &self.prefix) {
            Some(0) => {
                let window = &self.pending[..self.pending.len().min(MAX_MARK_LENGTH)];
                match memchr(b'\n', window)
                    .map(|end| (end, Mark::parse(&window[self.prefix.len()..end])))
                {
                    Some((end, Some(mark))) => {
                        drop(self.pending.split_to(end + 1));
                        return Some(Frame::Mark(mark));
                    }
                    None if window.len() < MAX_MARK_LENGTH => 0,
                    _ => self.prefix.len(),
                }
            }
            Some(start) => start,
            None => memrchr(LEAD, &self.pending)
                .filter(|&start| self.prefix.starts_with(&self.pending[start..]))
                .unwrap_or(self.pending.len()),
        };
        (plain > 0).then(|| Frame::Data(self.pending.split_to(plain).freeze()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_result_is_the_same_however_the_stream_is_cut() {
        let stream = b"noise\x1eT start 7\r\na\x1e\x1eTb\x1eT nonsense\n\x1e\x1eT end 3\n";
        for size in 1..=stream.len() {
            let (mut decoder, mut data, mut marks) = (Decoder::new("T"), Vec::new(), Vec::new());
            for chunk in stream.chunks(size) {
                decoder.push(chunk);
                while let Some(frame) = decoder.next_frame() {
                    match frame {
                        Frame::Data(bytes) => data.extend(bytes),
                        Frame::Mark(mark) => marks.push((data.len(), mark)),
                    }
                }
            }
            assert_eq!(data, b"noisea\x1e\x1eTb\x1eT nonsense\n\x1e");
            assert_eq!(marks, [(5, Mark::Start(7)), (data.len(), Mark::End(3))]);
        }
    }

    #[test]
    fn reads_permissions_from_a_listing() {
        assert_eq!(Mark::parse(b"file -rwsr-S--x."), Some(Mark::File(0o741)));
    }
}
