//! Small helpers that make or check text.

use std::fmt::Write;
use std::io;

use super::Json;

/// Writes a number with its noun: `1 target`, `2 targets`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Names the first of `total` targets and counts the rest: `web1`, `web1 and 2 other targets`.
pub fn first_and_others(first: &str, total: usize) -> String {
    match total {
        0 | 1 => first.to_owned(),
        _ => format!("{first} and {}", count(total - 1, "other target")),
    }
}

/// Decodes UTF-8, writing each byte that is not part of it as `\xFF`, as Bolt does.
pub fn escape_invalid_utf8(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02X}");
        }
    }
    text
}

/// Returns a string without quotes, and any other value as JSON.
pub fn json_text(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Returns the message of an operating system error, without its number.
pub fn describe_io(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}

/// The hint for a name that `is_identifier` rejects.
pub const IDENTIFIER_HINT: &str =
    "use lower-case letters, digits and underscores, starting with a letter";

/// Returns whether the name matches `[a-z][a-z0-9_]*`, as those of modules, tasks, plans and
/// parameters must.
pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
}

/// Returns 128 random bits in hexadecimal, for markers and temporary names.
pub fn random_token() -> String {
    format!("{:032x}", rand::random::<u128>())
}

/// Splits a line as a POSIX shell would. Returns `None` if a quote is never closed.
pub fn split_words(line: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut chars = line.chars().peekable();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (None, _) if c.is_ascii_whitespace() => words.extend(word.take()),
            (None, '"' | '\'') => {
                quote = Some(c);
                // Even empty quotes make a word.
                word.get_or_insert_default();
            }
            _ if quote == Some(c) => quote = None,
            (None | Some('"'), '\\') => {
                let escaped = chars.next_if(|next| quote.is_none() || "$`\"\\\n".contains(*next));
                word.get_or_insert_default().push(escaped.unwrap_or(c));
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}
