//! Splits a command that is still being typed into words. It removes quotes, and expands nothing.

use super::Shell;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quote {
    Single,
    Double,
}

/// A command, or the part of one before the cursor.
#[derive(Default)]
pub struct Line {
    /// The words that are complete, the first of which is the program.
    pub words: Vec<String>,
    /// The word that the text ends in. It is empty after a space.
    pub last_word: String,
    /// The quote that the text ends inside.
    pub open_quote: Option<Quote>,
    /// Whether the text ends in a backslash that has nothing to escape yet.
    pub ends_in_escape: bool,
}

impl Line {
    pub fn parse(text: &str, shell: Shell) -> Self {
        let escape = if shell == Shell::Powershell { '`' } else { '\\' };
        let mut line = Self::default();
        let mut is_in_word = false;
        let mut characters = text.chars().peekable();
        while let Some(character) = characters.next() {
            let is_escape = character == escape
                && match (line.open_quote, characters.peek()) {
                    (Some(Quote::Single), next) => {
                        shell == Shell::Fish && matches!(next, Some('\'' | '\\'))
                    }
                    (Some(Quote::Double), Some(next)) => "$`\"\\\n".contains(*next),
                    _ => true,
                };
            match (line.open_quote, character) {
                _ if is_escape => match characters.next() {
                    Some('\n') => continue,
                    Some(escaped) => line.last_word.push(escaped),
                    None => line.ends_in_escape = true,
                },
                (Some(Quote::Single), '\'')
                    if shell == Shell::Powershell && characters.next_if_eq(&'\'').is_some() =>
                {
                    line.last_word.push('\'');
                }
                (Some(Quote::Single), '\'') | (Some(Quote::Double), '"') => line.open_quote = None,
                (None, '\'') => line.open_quote = Some(Quote::Single),
                (None, '"') => line.open_quote = Some(Quote::Double),
                (None, _) if character.is_ascii_whitespace() => {
                    if std::mem::take(&mut is_in_word) {
                        line.words.push(std::mem::take(&mut line.last_word));
                    }
                    continue;
                }
                _ => line.last_word.push(character),
            }
            is_in_word = true;
        }
        line
    }

    /// Returns the complete words after the program's name, and after any variables that are set in
    /// front of that.
    pub fn arguments(&self) -> impl Iterator<Item = &String> {
        self.words.iter().skip_while(|word| word.contains('=') || *word == "&").skip(1)
    }
}
