//! The text of the files that users write, and places in it for errors to point at.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::{Error, ErrorKind, Result, kind};

/// The most values that one file may hold, or one Jinja expression make. Keys count too.
pub const MAX_VALUES: usize = 4_000_000;

/// The number of bytes between two of a source's `checkpoints`.
const CHECKPOINT_INTERVAL: usize = 1024;

/// The decoded text of one file, or of something that stands in for a file.
pub struct Source {
    /// The file's path, or a label such as `$BOLT_INVENTORY`.
    pub name: String,
    pub text: String,
    /// Whether all of the text is secret, so that no error may quote a line of it.
    pub is_secret: bool,
    /// The line and column at regular offsets, so that many places in a large file can be found
    /// quickly.
    checkpoints: OnceLock<Vec<(usize, usize)>>,
}

/// Returns the line and column that are reached by reading `bytes` from `place`.
fn advance(place: (usize, usize), bytes: &[u8]) -> (usize, usize) {
    bytes.iter().fold(place, |(line, column), &byte| match byte {
        b'\n' => (line + 1, 1),
        // These bytes continue a UTF-8 character.
        0x80..=0xBF => (line, column),
        _ => (line, column + 1),
    })
}

/// Estimates how many keys and values a JSON text has. Counting stops once it is past `MAX_VALUES`.
pub fn count_json_values(text: &str) -> usize {
    let mut in_string = false;
    let mut is_escaped = false;
    let starts_a_value = |byte: &u8| {
        in_string ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        !in_string && matches!(byte, b',' | b'[' | b':')
    };
    text.bytes().filter(starts_a_value).take(MAX_VALUES + 1).count()
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        let checkpoints = OnceLock::new();
        Arc::new(Self { name: name.into(), text: text.into(), is_secret: false, checkpoints })
    }

    /// Returns a copy that is marked as secret.
    pub fn to_secret(&self) -> Arc<Self> {
        let Self { name, text, .. } = self;
        let checkpoints = OnceLock::new();
        Arc::new(Self { name: name.clone(), text: text.clone(), is_secret: true, checkpoints })
    }

    /// Fails if the text, as JSON, has too many values. Call it before parsing, since each parsed
    /// value takes far more memory than its text.
    pub fn check_json_size(&self) -> Result<()> {
        self.check_values(count_json_values(&self.text))
    }

    /// Fails if `count`, the number of values read from this source, is more than `MAX_VALUES`.
    pub fn check_values(&self, count: usize) -> Result<()> {
        if count > MAX_VALUES {
            let msg = format!("{} has more than {MAX_VALUES} values", self.name);
            return Err(Error::new(kind::FILE, msg)
                .hint("check that it is the file you meant; large data is better sent as a file"));
        }
        Ok(())
    }

    /// Converts the JSON parser's error about this text into one that points at the place.
    pub fn json_error(self: &Arc<Self>, kind: ErrorKind, error: &serde_json::Error) -> Error {
        let lines = self.text.split_inclusive('\n').take(error.line().saturating_sub(1));
        let start = lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
        let text = error.to_string();
        let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
        Error::new(kind, cause).at(&Span::new(self, start..start + 1))
    }
}

/// A place in a source: a range of its bytes. Both ends always lie on character boundaries.
#[derive(Clone)]
pub struct Span {
    pub source: Arc<Source>,
    range: Range<usize>,
}

impl Span {
    /// Makes a span, clamping the range to the text and widening it to whole characters.
    pub fn new(source: &Arc<Source>, range: Range<usize>) -> Self {
        let start = source.text.floor_char_boundary(range.start);
        let end = source.text.ceil_char_boundary(range.end).max(start);
        Self { source: source.clone(), range: start..end }
    }

    /// Makes an empty span for a value that was not written in a file. `label` says where it came
    /// from.
    pub fn nowhere(label: impl Into<String>) -> Self {
        Self::new(&Source::new(label, ""), 0..0)
    }

    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    pub fn text(&self) -> &str {
        &self.source.text[self.range()]
    }

    /// Returns the line on which the span starts, without its line end.
    pub fn line(&self) -> Span {
        let text = &self.source.text;
        let start = text[..self.range.start].rfind('\n').map_or(0, |at| at + 1);
        let length = text[start..].lines().next().map_or(0, str::len);
        Span::new(&self.source, start..start + length)
    }

    /// Returns the line and the column at which the span starts. Both count from 1, and the column
    /// counts characters.
    pub fn line_column(&self) -> (usize, usize) {
        let text = self.source.text.as_bytes();
        let start = self.range.start;
        let checkpoints = self.source.checkpoints.get_or_init(|| {
            let after_each_chunk = text.chunks(CHECKPOINT_INTERVAL).scan((1, 1), |place, chunk| {
                *place = advance(*place, chunk);
                Some(*place)
            });
            [(1, 1)].into_iter().chain(after_each_chunk).collect()
        });
        advance(
            checkpoints[start / CHECKPOINT_INTERVAL],
            &text[start - start % CHECKPOINT_INTERVAL..start],
        )
    }

    /// Returns the span from the start of this one to the end of a later one.
    pub fn to(&self, later: &Span) -> Span {
        Span::new(&self.source, self.range.start..later.range.end.max(self.range.end))
    }

    /// Narrows the span to the first occurrence of `part`, if it has one.
    pub fn narrow(&self, part: &str) -> Span {
        match self.text().find(part) {
            Some(at) => {
                let start = self.range.start + at;
                Span::new(&self.source, start..start + part.len())
            }
            None => self.clone(),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (line, column) = self.line_column();
        write!(f, "{}:{line}:{column}", self.source.name)
    }
}

// A derived `Debug` would print the whole file, passwords included.
impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_place_in_a_long_text_has_its_line_and_column() {
        let lines = ["é€x".repeat(400), String::new(), "y".repeat(3 * CHECKPOINT_INTERVAL - 2402)];
        let source = Source::new("", lines.join("\n"));
        for at in source.text.char_indices().map(|(at, _)| at).chain([source.text.len()]) {
            let before = Vec::from_iter(source.text[..at].split('\n'));
            let expected = (before.len(), before[before.len() - 1].chars().count() + 1);
            assert_eq!(Span::new(&source, at..at).line_column(), expected);
        }
    }
}
