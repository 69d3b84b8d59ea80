//! The one place where users' text files are read and decoded.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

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
    let text = match read_bytes(input, name)?.as_slice() {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes, name)?,
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes, name)?,
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => utf8(rest, name)?,
    };
    let line_end = if text.contains('\n') { "\r\n" } else { "\r" };
    Ok(Source::new(name, text.replace(line_end, "\n")))
}

fn utf8(bytes: &[u8], name: &str) -> Result<String> {
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let end = valid.find('\0').unwrap_or(valid.len());
    if end == bytes.len() { Ok(valid.to_owned()) } else { Err(not_text(name, &valid[..end])) }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16, name: &str) -> Result<String> {
    let (pairs, odd) = bytes.as_chunks::<2>();
    let mut text = String::new();
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| not_text(name, &text))?);
    }
    if odd.is_empty() { Ok(text) } else { Err(not_text(name, &text)) }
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
