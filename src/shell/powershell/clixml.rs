//! Turns the XML that PowerShell may write to standard error back into text. It does so whenever
//! its command was encoded. Other text on the stream passes unchanged.

use memchr::memmem;
use roxmltree::Document;

const HEADER: &[u8] = b"#< CLIXML";
const OPENING: &[u8] = b"<Objs ";
const CLOSING: &[u8] = b"</Objs>";
/// XML that is longer than this is passed on as it is.
const MAX_DOCUMENT: usize = 8 << 20;

/// What the bytes at the start of the pending input belong to.
#[derive(Clone, Copy, Default, PartialEq)]
enum ClixmlState {
    #[default]
    Plain,
    AfterHeader,
    /// The header has come. Another program's errors may still come before the XML does.
    Announced,
    /// The XML has begun, and this many bytes of it have been searched for its end.
    Document(usize),
}

/// Decodes one stream, which may arrive cut into pieces anywhere.
#[derive(Default)]
pub struct Clixml {
    state: ClixmlState,
    pending: Vec<u8>,
}

impl Clixml {
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.pending.extend(bytes);
        let mut text = Vec::new();
        while self.advance(&mut text) {}
        text
    }

    pub fn finish(&mut self) -> Vec<u8> {
        let Self { state, pending } = std::mem::take(self);
        let completed = || decode(&[&pending, CLOSING].concat());
        matches!(state, ClixmlState::Document(_)).then(completed).flatten().unwrap_or(pending)
    }

    /// Moves what can be decoded to `text`, and returns whether there may be more to do.
    fn advance(&mut self, text: &mut Vec<u8>) -> bool {
        let pending = &mut self.pending;
        match self.state {
            ClixmlState::Plain | ClixmlState::Announced => {
                let needle = if self.state == ClixmlState::Plain { HEADER } else { OPENING };
                let found = memmem::find(pending, needle);
                let begun =
                    (1..needle.len()).rev().find(|&length| pending.ends_with(&needle[..length]));
                text.extend(pending.drain(..found.unwrap_or(pending.len() - begun.unwrap_or(0))));
                if found.is_none() {
                    return false;
                }
                self.state = if needle == HEADER {
                    ClixmlState::AfterHeader
                } else {
                    ClixmlState::Document(0)
                };
            }
            ClixmlState::AfterHeader => match &pending[HEADER.len()..] {
                [] | [b'\r'] => return false,
                [b'\n', ..] | [b'\r', b'\n', ..] => {
                    pending.drain(..=memchr::memchr(b'\n', pending).unwrap_or_default());
                    self.state = ClixmlState::Announced;
                }
                _ => {
                    text.extend(pending.drain(..HEADER.len()));
                    self.state = ClixmlState::Plain;
                }
            },
            ClixmlState::Document(searched) => {
                let from = searched.saturating_sub(CLOSING.len());
                let end = match memmem::find(&pending[from..], CLOSING) {
                    Some(found) => from + found + CLOSING.len(),
                    None if pending.len() > MAX_DOCUMENT => pending.len(),
                    None => {
                        self.state = ClixmlState::Document(pending.len());
                        return false;
                    }
                };
                let xml = Vec::from_iter(pending.drain(..end));
                text.extend(decode(&xml).unwrap_or(xml));
                self.state = ClixmlState::Plain;
            }
        }
        true
    }
}

/// Returns the text of a document. Objects are left out: they are progress, or a copy of what went
/// to standard output.
fn decode(xml: &[u8]) -> Option<Vec<u8>> {
    let xml = String::from_utf8_lossy(xml);
    let document = Document::parse(&xml).ok()?;
    let mut text = String::new();
    for node in document.root_element().children() {
        let content = node.text().unwrap_or_default();
        match node.attribute("S").filter(|_| node.tag_name().name() == "S") {
            Some(stream) if stream.eq_ignore_ascii_case("error") => text += &unescape(content),
            Some(stream) => text += &format!("{}: {}\n", stream.to_uppercase(), unescape(content)),
            None if node.is_text() => text += content,
            None => {}
        }
    }
    Some(without_colours(&text).into())
}

/// Decodes the escapes `_xHHHH_`, each of which is one UTF-16 unit.
fn unescape(mut text: &str) -> String {
    let mut units = Vec::new();
    while let Some(first) = text.chars().next() {
        let digits = text.get(..7).and_then(|it| it.strip_prefix("_x")?.strip_suffix('_'));
        if let Some(unit) = digits.and_then(|digits| u16::from_str_radix(digits, 16).ok()) {
            units.push(unit);
            text = &text[7..];
        } else {
            units.extend_from_slice(first.encode_utf16(&mut [0; 2]));
            text = &text[first.len_utf8()..];
        }
    }
    String::from_utf16_lossy(&units)
}

fn without_colours(text: &str) -> String {
    let mut pieces = text.split("\u{1b}[");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |plain, piece| {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
        plain + rest.strip_prefix('m').unwrap_or(piece)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(stream: &str, size: usize) -> String {
        let mut decoder = Clixml::default();
        let mut text =
            Vec::from_iter(stream.as_bytes().chunks(size).flat_map(|it| decoder.push(it)));
        text.extend(decoder.finish());
        String::from_utf8(text).unwrap()
    }

    #[test]
    fn the_text_is_the_same_however_the_stream_is_cut() {
        let stream = "a #< CLIXML?\n#< CLIXML\r\nraw\n<Objs Version=\"1.1.0.1\" xmlns=\"urn:x\">\
            <Obj S=\"progress\"><S>50%</S></Obj>\
            <S S=\"Error\">_x001B_[31;1m&lt;é_xD83D__xDE00__x005F_x0041__x000D__x000A_</S>\
            <S S=\"warning\">w</S></Objs>after <Objs #";
        for size in 1..=stream.len() {
            let expected = "a #< CLIXML?\nraw\n<é😀_x0041_\r\nWARNING: w\nafter <Objs #";
            assert_eq!(decoded(stream, size), expected);
        }
    }

    #[test]
    fn an_unfinished_document_is_not_lost() {
        assert_eq!(decoded("#< CLIXML\n<Objs a='1'><S S='Error'>x</S>", 3), "x");
        assert_eq!(decoded("#< CLIXML\n<Objs a='1'><S S='Err", 3), "<Objs a='1'><S S='Err");
    }
}
