//! The one place where users' text files are read and decoded.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use encoding_rs::{DecoderResult, UTF_8};

use crate::model::{Error, Result, Source, describe_io, kind};
use crate::yaml::{self, Node};

const MAX_SIZE: u64 = 64 << 20;

/// Reads a YAML file in which no key may have two values.
pub fn read_yaml(path: &Path) -> Result<Node> {
    yaml::load(&read_source(path)?)
}

/// Reads a text file, as `read_source_from` does.
pub fn read_source(path: &Path) -> Result<Arc<Source>> {
    let name = path.display().to_string();
    read_source_from(File::open(path).map_err(|error| unreadable(&name, &error))?, &name)
}

/// Reads the input to its end, unless it is too large. `name` is what messages call it.
pub fn read_bytes(input: impl Read, name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(MAX_SIZE + 1).read_to_end(&mut bytes).map_err(|error| unreadable(name, &error))?;
    if bytes.len() as u64 > MAX_SIZE {
        return Err(Error::new(
            kind::FILE,
            format!("{name} is larger than {} MiB", MAX_SIZE >> 20),
        )
        .hint("check that it is the file you meant, or split it"));
    }
    Ok(bytes)
}

/// Reads UTF-8, or UTF-16 with a byte order mark, and ends every line with a plain line feed.
pub fn read_source_from(input: impl Read, name: &str) -> Result<Arc<Source>> {
    let text = decode(&read_bytes(input, name)?, name)?;
    let line_end = if text.contains('\n') { "\r\n" } else { "\r" };
    Ok(Source::new(name, text.replace(line_end, "\n")))
}

/// Decodes the bytes, or fails with the line on which they stop being text. A NUL is refused too,
/// since UTF-16 without a byte order mark would otherwise pass for UTF-8.
fn decode(bytes: &[u8], name: &str) -> Result<String> {
    // This decoder follows a byte order mark. Unlike `UTF_8.decode`, it stops at the first error.
    let mut decoder = UTF_8.new_decoder();
    let capacity = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut text = String::with_capacity(capacity.unwrap_or_default());
    let (outcome, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);
    match text.split_once('\0') {
        Some((readable, _)) => Err(not_text(name, readable)),
        None if outcome == DecoderResult::InputEmpty => Ok(text),
        None => Err(not_text(name, &text)),
    }
}

/// Returns the error for a file that stops being valid text after `readable`.
fn not_text(name: &str, readable: &str) -> Error {
    let line = readable.matches('\n').count() + 1;
    Error::new(kind::FILE, format!("line {line} of {name} is not valid UTF-8 text"))
        .detail("file", name)
        .detail("line", line)
        .hint("save the file as UTF-8")
}

/// Returns the error for a file or a folder that cannot be read.
pub fn unreadable(name: &str, error: &io::Error) -> Error {
    Error::new(kind::FILE, format!("cannot read {name}: {}", describe_io(error)))
        .hint("check the path and its permissions")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(unit).collect()
    }

    #[test]
    fn a_file_reads_the_same_in_every_encoding_that_is_marked() {
        let marked = "\u{FEFF}é 日本 🙂\r\n\u{FFFD}\r\n";
        for bytes in
            [marked.into(), utf16(marked, u16::to_le_bytes), utf16(marked, u16::to_be_bytes)]
        {
            assert_eq!(read_source_from(&bytes[..], "").unwrap().text, "é 日本 🙂\n\u{FFFD}\n");
        }
        assert_eq!(read_source_from(&b""[..], "").unwrap().text, "");
    }

    #[test]
    fn what_is_not_text_is_refused_with_its_line() {
        let wide = utf16("\u{FEFF}a\nb\n", u16::to_le_bytes);
        let cases: [(&[u8], usize); 7] = [
            (b"a\n\xC9vora\n", 2),
            // The first line has a replacement character of its own, which is valid.
            (b"\xEF\xBF\xBD\n\n\xFF", 3),
            (b"a\n\0\n\xFF", 2),
            (b"\xEF\xBB", 1),
            (&wide[2..], 1),
            (&[&wide[..], b"c"].concat(), 3),
            (&[&wide[..], b"\x00\xD8c\x00"].concat(), 3),
        ];
        for (bytes, line) in cases {
            let error = read_source_from(bytes, "file").err().unwrap();
            assert_eq!(error.details["line"], line, "{bytes:?}");
        }
    }
}
