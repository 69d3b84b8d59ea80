//! Splits a line into words as Python's `shlex` does, which is how Ansible reads host lines and
//! ssh's arguments.

use std::ops::Range;

/// One word of a line.
pub struct Word {
    /// The word with its quotes and escapes removed.
    pub text: String,
    /// The word's range in the line, including its quotes.
    pub range: Range<usize>,
}

/// Splits a line into words. With `comments`, a `#` outside quotes ends the line, even in the
/// middle of a word. Returns `None` if a quote or a backslash is left open.
pub fn split(line: &str, comments: bool) -> Option<Vec<Word>> {
    let mut words = Vec::new();
    let mut word = None::<Word>;
    let mut quote = None;
    let mut is_escaped = false;
    for (at, c) in line.char_indices() {
        if quote.is_none() && !is_escaped && (c.is_ascii_whitespace() || comments && c == '#') {
            words.extend(word.take());
            if c == '#' {
                break;
            }
            continue;
        }
        let word = word.get_or_insert_with(|| Word { text: String::new(), range: at..at });
        word.range.end = at + c.len_utf8();
        match (std::mem::take(&mut is_escaped), quote, c) {
            (true, Some(_), c) if !"\"\\".contains(c) => word.text.extend(['\\', c]),
            (false, None | Some('"'), '\\') => is_escaped = true,
            (false, None, '"' | '\'') => quote = Some(c),
            (false, Some(open), c) if c == open => quote = None,
            _ => word.text.push(c),
        }
    }
    words.extend(word);
    (quote.is_none() && !is_escaped).then_some(words)
}
