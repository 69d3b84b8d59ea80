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
/// A step's list of a million targets fits.
const MAX_LINE: u64 = 256 << 20;
const SUM_LENGTH: usize = r#","sum":"01234567"}"#.len();

/// How much is read at a time in the search for the last line.
const CHUNK: u64 = 64 << 10;

#[derive(Deserialize, Serialize)]
pub struct Line<R = Record> {
    pub version: u64,
    pub line: u64,
    /// In milliseconds since 1970.
    pub time: u64,
    /// Counts the run itself and its resumes, from 1. Format 1 does not have it.
    #[serde(default)]
    pub attempt: usize,
    #[serde(flatten)]
    pub record: R,
}

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

/// Where the whole lines of a journal end.
#[derive(Default)]
pub struct Extent {
    pub lines: u64,
    pub bytes: u64,
    pub lacks_line_end: bool,
}

pub fn encode(
    line: u64,
    time: u64,
    attempt: usize,
    record: &Record,
) -> serde_json::Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(&Line { version: VERSION, line, time, attempt, record })?;
    bytes.pop();
    bytes.extend(ending(&bytes).bytes().chain([b'\n']));
    Ok(bytes)
}

fn ending(opening: &[u8]) -> String {
    format!(r#","sum":"{}"}}"#, hex::encode(&Sha256::digest(opening)[..4]))
}

/// Gives `take` each record and its time. A last line that was cut off as it was written is passed
/// over: if it was an intent, its action was never sent.
pub fn read(file: impl Read, path: &Path, mut take: impl FnMut(u64, &Record)) -> Result<Extent> {
    let (mut reader, mut extent, mut bytes) = (BufReader::new(file), Extent::default(), Vec::new());
    loop {
        bytes.clear();
        let length = reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut bytes);
        let length = length.map_err(|error| unreadable(path, &error))? as u64;
        let (number, is_whole) = (extent.lines + 1, bytes.ends_with(b"\n"));
        match decode(bytes.trim_ascii_end()) {
            Ok(Line { line, .. }) if line != number => {
                return Err(damaged(path, number, &format!("it was written as line {line}")));
            }
            Ok(Line { time, record, .. }) if number > 1 || matches!(record, Record::Start(_)) => {
                take(time, &record);
            }
            Ok(_) => return Err(damaged(path, number, "it does not start a run")),
            Err(Flaw::Newer(version)) => {
                let msg = format!("{} has the format {version}, which is newer", path.display());
                return Err(Error::new(kind::JOURNAL, msg).hint("use the Volley that wrote it"));
            }
            Err(Flaw::Unreadable) if !is_whole && length < MAX_LINE => return Ok(extent),
            Err(Flaw::Unreadable) => return Err(damaged(path, number, "it is not JSON")),
            Err(Flaw::Other(why)) => return Err(damaged(path, number, &why)),
        }
        extent = Extent { lines: number, bytes: extent.bytes + length, lacks_line_end: !is_whole };
    }
}

/// Reads the first line and the last whole one, and nothing between them. Gives `None` if either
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

enum Flaw {
    Unreadable,
    Newer(u64),
    Other(String),
}

fn decode(bytes: &[u8]) -> Result<Line, Flaw> {
    let Versioned { version } = serde_json::from_slice(bytes).map_err(|error| {
        if error.is_data() { Flaw::Other("it has no version".into()) } else { Flaw::Unreadable }
    })?;
    if version > VERSION {
        return Err(Flaw::Newer(version));
    }
    let (opening, sum) = bytes.split_at(bytes.len().saturating_sub(SUM_LENGTH));
    if sum != ending(opening).as_bytes() {
        return Err(Flaw::Other("it does not match its checksum".into()));
    }
    serde_json::from_slice(bytes).map_err(|error| Flaw::Other(error.to_string()))
}

pub fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::new(kind::JOURNAL, format!("cannot open {}: {}", path.display(), describe_io(error)))
        .hint("check its owner and permissions")
}

pub fn damaged(path: &Path, line: u64, why: &str) -> Error {
    Error::new(kind::JOURNAL, format!("{} is damaged at line {line}: {why}", path.display()))
        .detail("file", path.display().to_string())
        .detail("line", line)
        .hint("what it recorded cannot be trusted; restore it, or check the targets and run afresh")
}
