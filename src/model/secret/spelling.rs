//! The ways in which a program may spell a secret when it prints one.
//!
//! A text is brought to a normal form before it is searched, so that one pattern finds a secret
//! under any mix of quoting and escapes. Base64 cannot be undone without knowing where it starts,
//! so it gets patterns of its own.

use std::borrow::Cow;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

/// A run of base64 that is shorter than this would be found by chance.
const SHORTEST_BASE64: usize = 7;
/// The length of the longest XML entity that is decoded, `&#x10FFFF;`.
const LONGEST_ENTITY: usize = 10;

/// A normal form of text, which is defined by how much quoting and escaping is undone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NormalForm {
    /// Quotes and backslashes are left out.
    Unquoted,
    /// The escapes of JSON, C, shells, URLs and XML are decoded, and then quotes and backslashes
    /// are left out.
    Unescaped,
}

/// One change that normalising makes: a range of the original text, and what replaces it.
struct Edit {
    source: Range<usize>,
    replacement: Replacement,
}

/// What a quote or an escape becomes in a normal form.
#[derive(Clone, Copy)]
enum Replacement {
    Nothing,
    Byte(u8),
    Character(char),
}

impl Replacement {
    /// Returns the replacement's bytes, which are none if it is itself a quote or a backslash.
    fn bytes(self, buffer: &mut [u8; 4]) -> &[u8] {
        let bytes: &[u8] = match self {
            Self::Nothing => &[],
            Self::Byte(byte) => {
                buffer[0] = byte;
                &buffer[..1]
            }
            Self::Character(character) => character.encode_utf8(buffer).as_bytes(),
        };
        if bytes.first().is_some_and(|byte| is_quoting(*byte)) { &[] } else { bytes }
    }
}

fn is_quoting(byte: u8) -> bool {
    matches!(byte, b'\\' | b'\'' | b'"' | b'`')
}

impl NormalForm {
    /// Returns whether searching this form of the text could find what the plainer form does not.
    pub fn is_worth_searching(self, text: &str) -> bool {
        self == Self::Unquoted
            || memchr::memchr3_iter(b'\\', b'%', b'&', text.as_bytes())
                .any(|at| decode_escape(text, at).is_some())
    }

    /// Returns the text in this form. It is not copied if that changes nothing.
    pub fn normalize(self, text: &str) -> Cow<'_, [u8]> {
        let bytes = text.as_bytes();
        let mut edits = self.edits(text).peekable();
        if edits.peek().is_none() {
            return Cow::Borrowed(bytes);
        }
        let mut normal = Vec::with_capacity(bytes.len());
        let mut copied = 0;
        for edit in edits {
            normal.extend_from_slice(&bytes[copied..edit.source.start]);
            normal.extend_from_slice(edit.replacement.bytes(&mut [0; 4]));
            copied = edit.source.end;
        }
        normal.extend_from_slice(&bytes[copied..]);
        Cow::Owned(normal)
    }

    fn edits(self, text: &str) -> impl Iterator<Item = Edit> {
        let bytes = text.as_bytes();
        let mut position = 0;
        let mut quotes = memchr::memchr3_iter(b'\'', b'"', b'`', bytes).peekable();
        let mut escapes = memchr::memchr3_iter(b'\\', b'%', b'&', bytes).peekable();
        std::iter::from_fn(move || {
            loop {
                let next_quote = quotes.peek().copied().unwrap_or(usize::MAX);
                let at = escapes.next_if(|at| *at < next_quote).or_else(|| quotes.next())?;
                if at < position {
                    continue;
                }
                let escape = if self == Self::Unescaped { decode_escape(text, at) } else { None };
                let (length, replacement) = match escape {
                    Some(escape) => escape,
                    None if is_quoting(bytes[at]) => (1, Replacement::Nothing),
                    None => continue,
                };
                position = at + length;
                return Some(Edit { source: at..position, replacement });
            }
        })
    }
}

/// Maps ranges of a normal form back to ranges of the original text.
pub struct SourceMap {
    /// For each edit, the range of its replacement in the normal form, and its range in the text.
    edits: Vec<(Range<usize>, Range<usize>)>,
}

impl SourceMap {
    pub fn new(text: &str, form: NormalForm) -> Self {
        let mut removed = 0;
        let place = |edit: Edit| {
            let start = edit.source.start - removed;
            let length = edit.replacement.bytes(&mut [0; 4]).len();
            removed += edit.source.len() - length;
            (start..start + length, edit.source)
        };
        Self { edits: form.edits(text).map(place).collect() }
    }

    /// Returns the range of the text that a range of the normal form came from. The latter must not
    /// be empty.
    pub fn source(&self, normal: Range<usize>) -> Range<usize> {
        self.source_of_byte(normal.start).start..self.source_of_byte(normal.end - 1).end
    }

    fn source_of_byte(&self, at: usize) -> Range<usize> {
        let earlier = self.edits.partition_point(|(normal, _)| normal.start <= at);
        let start = match self.edits[..earlier].last() {
            Some((normal, source)) if normal.contains(&at) => return source.clone(),
            Some((normal, source)) => source.end + (at - normal.end),
            None => at,
        };
        start..start + 1
    }
}

/// Returns the length and the meaning of the escape that starts at the offset `at`, if one does.
fn decode_escape(text: &str, at: usize) -> Option<(usize, Replacement)> {
    let escape = text.get(at..)?;
    match escape.as_bytes().first()? {
        b'%' => Some((3, byte(escape.get(1..3)?, 16)?)),
        b'&' => decode_entity(escape),
        b'\\' => match escape.as_bytes().get(1)? {
            b'n' => Some((2, Replacement::Byte(b'\n'))),
            b'r' => Some((2, Replacement::Byte(b'\r'))),
            b't' => Some((2, Replacement::Byte(b'\t'))),
            b'x' => Some((4, byte(escape.get(2..4)?, 16)?)),
            b'0'..=b'3' => Some((4, byte(escape.get(1..4)?, 8)?)),
            b'u' => decode_utf16(escape),
            _ => None,
        },
        _ => None,
    }
}

fn number(digits: &str, radix: u32) -> Option<u32> {
    u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
}

fn byte(digits: &str, radix: u32) -> Option<Replacement> {
    u8::try_from(number(digits, radix)?).ok().map(Replacement::Byte)
}

/// Decodes `\u00e9`, or two such escapes that make a surrogate pair.
fn decode_utf16(escape: &str) -> Option<(usize, Replacement)> {
    const LENGTH: usize = r"\u0000".len();
    let unit = |index: usize| {
        let digits = escape.get(index * LENGTH..(index + 1) * LENGTH)?.strip_prefix(r"\u")?;
        u16::try_from(number(digits, 16)?).ok()
    };
    let character = char::decode_utf16((0..2).map_while(unit)).next()?.ok()?;
    Some((character.len_utf16() * LENGTH, Replacement::Character(character)))
}

/// Decodes an XML entity such as `&amp;` or `&#233;`.
fn decode_entity(escape: &str) -> Option<(usize, Replacement)> {
    let end = escape.bytes().take(LONGEST_ENTITY).position(|byte| byte == b';')?;
    let character = match escape.get(1..end)? {
        "amp" => '&',
        "lt" => '<',
        "gt" => '>',
        "quot" => '"',
        "apos" => '\'',
        name => {
            let digits = name.strip_prefix('#')?;
            char::from_u32(match digits.strip_prefix(['x', 'X']) {
                Some(digits) => number(digits, 16)?,
                None => number(digits, 10)?,
            })?
        }
    };
    Some((end + 1, Replacement::Character(character)))
}

/// Returns the spellings that a secret can have in a normal form, other than its own unquoted one.
pub fn variants(secret: &str) -> Vec<Vec<u8>> {
    let unquoted = NormalForm::Unquoted.normalize(secret);
    // A secret may itself hold what looks like an escape, beside a character that gets escaped.
    let mut variants = vec![NormalForm::Unescaped.normalize(secret).into_owned()];
    // An encoded HTML form has a plus for each space.
    variants.push(unquoted.iter().map(|&byte| if byte == b' ' { b'+' } else { byte }).collect());
    // Latin-1 is not valid UTF-8, so Volley shows it as `\xE9`. So does Python's `repr`.
    let latin1: Option<Vec<u8>> = secret.chars().map(|it| u8::try_from(it).ok()).collect();
    variants.extend(latin1.map(|bytes| bytes.into_iter().filter(|it| !is_quoting(*it)).collect()));
    variants.retain(|variant| *variant != *unquoted && !variant.is_empty());
    variants.dedup();
    variants
}

/// Returns the base64 digits that depend on the secret alone, for each of the three alignments that
/// it can have in the encoded data.
pub fn base64_variants(secret: &str) -> impl Iterator<Item = Vec<u8>> {
    let at_offset = |offset: usize| {
        let padded = [&[0; 2][..offset], secret.as_bytes()].concat();
        let digits = BASE64_STANDARD_NO_PAD.encode(&padded);
        digits.as_bytes().get((offset * 8).div_ceil(6)..padded.len() * 8 / 6).map(<[u8]>::to_vec)
    };
    (0..3).filter_map(at_offset).filter(|digits| digits.len() >= SHORTEST_BASE64)
}
