//! Separates our markers from a process's own output.
//!
//! A marker is the byte 0x1E, a random token, a space, some words and a line feed. Scripts spell
//! that first byte as an escape, so a step that lists processes cannot print a marker by accident.

use bytes::{Bytes, BytesMut};
use memchr::{memchr, memmem, memrchr};

use crate::shell::Marker;

const LEAD: u8 = 0x1E;
const MAX_MARKER_LENGTH: usize = 256;

/// One decoded piece of a stream.
#[derive(Debug, PartialEq)]
pub enum Frame {
    Data(Bytes),
    Marker(Marker),
}

/// Splits one stream into frames. It holds back only what may be the start of a marker.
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
                let window = &self.pending[..self.pending.len().min(MAX_MARKER_LENGTH)];
                match memchr(b'\n', window)
                    .map(|end| (end, Marker::parse(&window[self.prefix.len()..end])))
                {
                    Some((end, Some(marker))) => {
                        drop(self.pending.split_to(end + 1));
                        return Some(Frame::Marker(marker));
                    }
                    None if window.len() < MAX_MARKER_LENGTH => 0,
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
            let mut decoder = Decoder::new("T");
            let mut data = Vec::new();
            let mut markers = Vec::new();
            for chunk in stream.chunks(size) {
                decoder.push(chunk);
                while let Some(frame) = decoder.next_frame() {
                    match frame {
                        Frame::Data(bytes) => data.extend(bytes),
                        Frame::Marker(marker) => markers.push((data.len(), marker)),
                    }
                }
            }
            assert_eq!(data, b"noisea\x1e\x1eTb\x1eT nonsense\n\x1e");
            assert_eq!(markers, [(5, Marker::Start(7)), (data.len(), Marker::End(3))]);
        }
    }
}
