//! A record as a line of JSON. Each line has its number and a checksum, so that one which is
//! missing or altered is noticed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Record;
use crate::model::{Error, Result, describe_io, kind};

const VERSION: u64 = 2;
/// The longest line that is read. A step's list of a million targets fits.
const MAX_LINE: u64 = 256 << 20;
/// The length of what `checksum_suffix` returns.
const SUM_LENGTH: usize = r#","sum":"01234567"}"#.len();

/// How much is read at a time in the search for the last line.
const CHUNK: u64 = 64 << 10;

/// One line of a journal, without its checksum.
#[derive(Deserialize, Serialize)]
pub struct Line<R = Record> {
    pub version: u64,
    /// The line's number, counted from 1.
    pub line: u64,
    /// When the line was written, in milliseconds since 1970.
    pub time: u64,
    /// The number of the attempt that wrote the line, counted from 1. Format 1 does not have it.
    #[serde(default)]
    pub attempt: usize,
    #[serde(flatten)]
    pub record: R,
}

/// The one field that a line has in every version of the format.
#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

/// The part of a journal that consists of whole records. Anything after it is a torn write.
#[derive(Default)]
pub struct Extent {
    pub lines: u64,
    pub bytes: u64,
    /// Whether the last record is whole but for its line feed.
    pub lacks_line_end: bool,
}

/// Returns the bytes of one line, with its checksum and its line feed.
pub fn encode(
    line: u64,
    time: u64,
    attempt: usize,
    record: &Record,
) -> serde_json::Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(&Line { version: VERSION, line, time, attempt, record })?;
    bytes.pop();
    bytes.extend(checksum_suffix(&bytes).bytes().chain([b'\n']));
    Ok(bytes)
}

/// Returns the text that ends a line which starts with `opening`: its checksum and closing brace.
fn checksum_suffix(opening: &[u8]) -> String {
    format!(r#","sum":"{}"}}"#, hex::encode(&Sha256::digest(opening)[..4]))
}

/// Calls `on_record` with each record and its time. A last line that was cut off as it was written
/// is skipped: if it was an intent, its action was never sent.
pub fn read(
    file: impl Read,
    path: &Path,
    mut on_record: impl FnMut(u64, &Record),
) -> Result<Extent> {
    let mut reader = BufReader::new(file);
    let mut extent = Extent::default();
    let mut bytes = Vec::new();
    loop {
        bytes.clear();
        let length = reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut bytes);
        let length = length.map_err(|error| unreadable(path, &error))? as u64;
        let number = extent.lines + 1;
        let is_whole = bytes.ends_with(b"\n");
        match decode(bytes.trim_ascii_end()) {
            Ok(Line { line, .. }) if line != number => {
                return Err(damaged(path, number, &format!("it was written as line {line}")));
            }
            Ok(Line { time, record, .. }) if number > 1 || matches!(record, Record::Start(_)) => {
                on_record(time, &record);
            }
            Ok(_) => return Err(damaged(path, number, "it does not start a run")),
            Err(DecodeError::Newer(version)) => {
                let msg = format!("{} has the format {version}, which is newer", path.display());
                return Err(Error::new(kind::JOURNAL, msg).hint("use the Volley that wrote it"));
            }
            Err(DecodeError::NotJson) if !is_whole && length < MAX_LINE => return Ok(extent),
            Err(DecodeError::NotJson) => return Err(damaged(path, number, "it is not JSON")),
            Err(DecodeError::Other(reason)) => return Err(damaged(path, number, &reason)),
        }
        extent = Extent { lines: number, bytes: extent.bytes + length, lacks_line_end: !is_whole };
    }
}

/// Reads the first line and the last whole one, and nothing between them. Returns `None` if either
/// cannot be read; `read` then says why.
pub fn first_and_last(mut file: &File) -> Option<(Line, Line)> {
    let first = line_at(file, 0)?;
    let length = file.seek(SeekFrom::End(0)).ok()?;
    let last_end = line_end_before(file, length)?;
    let last_start = line_end_before(file, last_end).map_or(0, |end| end + 1);
    Some((first, line_at(file, last_start)?))
}

fn line_at(mut file: &File, offset: u64) -> Option<Line> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset)).ok()?;
    BufReader::new(file).take(MAX_LINE).read_until(b'\n', &mut bytes).ok()?;
    decode(bytes.trim_ascii_end()).ok()
}

/// Returns the offset of the last line feed before the offset `end`.
fn line_end_before(mut file: &File, mut end: u64) -> Option<u64> {
    while end > 0 {
        let start = end.saturating_sub(CHUNK);
        let mut chunk = vec![0; (end - start) as usize];
        file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut chunk)).ok()?;
        if let Some(at) = memchr::memrchr(b'\n', &chunk) {
            return Some(start + at as u64);
        }
        end = start;
    }
    None
}

/// The reason why a line cannot be read as a record.
enum DecodeError {
    /// The line is not JSON. It may have been cut off as it was written.
    NotJson,
    /// The line has this version of the format, which a later Volley wrote.
    Newer(u64),
    /// The line is JSON, but is damaged in this way.
    Other(String),
}

fn decode(bytes: &[u8]) -> Result<Line, DecodeError> {
    let Versioned { version } = serde_json::from_slice(bytes).map_err(|error| {
        if error.is_data() {
            DecodeError::Other("it has no version".into())
        } else {
            DecodeError::NotJson
        }
    })?;
    if version > VERSION {
        return Err(DecodeError::Newer(version));
    }
    let (opening, sum) = bytes.split_at(bytes.len().saturating_sub(SUM_LENGTH));
    if sum != checksum_suffix(opening).as_bytes() {
        return Err(DecodeError::Other("it does not match its checksum".into()));
    }
    serde_json::from_slice(bytes).map_err(|error| DecodeError::Other(error.to_string()))
}

pub fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::new(kind::JOURNAL, format!("cannot open {}: {}", path.display(), describe_io(error)))
        .hint("check its owner and permissions")
}

pub fn damaged(path: &Path, line: u64, reason: &str) -> Error {
    Error::new(kind::JOURNAL, format!("{} is damaged at line {line}: {reason}", path.display()))
        .detail("file", path.display().to_string())
        .detail("line", line)
        .hint("what it recorded cannot be trusted; restore it, or check the targets and run afresh")
}
