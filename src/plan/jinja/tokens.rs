//! Splits Jinja text into tokens and tags, and finds where they are in the file.
//!
//! The checks that need no values, and the insertion of guard filters, all work on these tokens.

use std::collections::HashSet;
use std::ops::Range;

use minijinja::machinery::{self, Token};

use super::Purpose;
use super::environment::environment;
use crate::model::{Result, Span};
use crate::plan::invalid_plan;

/// The most tokens that one tag may have. The compiler recurses on chains of operators, so this
/// limit bounds the stack.
const MAX_TOKENS: usize = 1000;
/// The keywords of the blocks whose bodies may not be rendered.
const CONDITIONAL_BLOCKS: [&str; 5] = ["if", "for", "macro", "call", "block"];

/// A token, with its position in the text that was tokenized.
pub type SpannedToken<'a> = (Token<'a>, machinery::Span);

/// One `{{ }}` or `{% %}`.
pub struct Tag<'a> {
    /// The tag's tokens, with the opening braces and without the closing ones.
    pub tokens: Vec<&'a Token<'a>>,
    /// The position of each of those tokens.
    pub spans: Vec<machinery::Span>,
    /// Whether every rendering of the text evaluates this tag.
    pub is_unconditional: bool,
}

/// A variable that a tag writes out as it is, or only through `quote`.
pub struct PrintedVariable {
    pub name: String,
    /// Whether every rendering of the text evaluates the tag.
    pub is_unconditional: bool,
}

/// Returns the tokens of a text, up to its first syntax error.
pub fn tokenize(text: &str, purpose: Purpose) -> Vec<SpannedToken<'_>> {
    let syntax = environment(purpose).syntax().clone();
    machinery::tokenize(text, false, syntax).map_while(Result::ok).collect()
}

fn ends_tag((token, _): &SpannedToken) -> bool {
    matches!(token, Token::VariableEnd | Token::BlockEnd)
}

/// Fails if any tag is too long to be compiled safely.
pub fn check_tag_lengths(tokens: &[SpannedToken], span: &Span) -> Result<()> {
    if tokens.split(ends_tag).any(|tag| tag.len() > MAX_TOKENS) {
        return Err(invalid_plan(format!("an expression has more than {MAX_TOKENS} parts"), span)
            .hint("write long data as YAML, in an `eval` step"));
    }
    Ok(())
}

/// Groups tokens into tags, and drops the plain text between them.
pub fn tags<'a>(tokens: &'a [SpannedToken<'a>]) -> impl Iterator<Item = Tag<'a>> {
    let mut open_blocks = 0_usize;
    // After `{% extends %}`, only what the parent template asks for is rendered.
    let mut extends_another = false;
    tokens.split(ends_tag).map(move |piece| {
        let inside = piece.iter().skip_while(|(token, _)| matches!(token, Token::TemplateData(_)));
        let (tokens, spans) = inside.map(|(token, span)| (token, *span)).unzip();
        let tag = Tag { tokens, spans, is_unconditional: open_blocks == 0 && !extends_another };
        match tag.keyword() {
            "extends" => extends_another = true,
            word if CONDITIONAL_BLOCKS.contains(&word) => open_blocks += 1,
            word if word.strip_prefix("end").is_some_and(|it| CONDITIONAL_BLOCKS.contains(&it)) => {
                open_blocks = open_blocks.saturating_sub(1)
            }
            _ => {}
        }
        tag
    })
}

/// Returns every word that could name a variable, which is any that is not a member or a filter.
/// minijinja's own list of variables overlooks some uses, such as `list[:3]`.
pub fn possible_variables<'a>(tokens: &'a [SpannedToken]) -> impl Iterator<Item = &'a str> {
    tokens.array_windows().filter_map(|pair| match pair {
        [(Token::Dot | Token::Pipe, _), _] => None,
        [_, (Token::Ident(name), _)] => Some(*name),
        _ => None,
    })
}

/// Returns the variable of each `{{ name }}` and `{{ name | quote }}`, unless the text itself sets
/// that variable.
pub fn printed_variables(tokens: &[SpannedToken]) -> Vec<PrintedVariable> {
    use Token::{Ident, Pipe, VariableStart};
    let bound: HashSet<_> =
        tags(tokens).flat_map(|tag| Vec::from_iter(tag.bound_names())).collect();
    let printed_by = |tag: Tag| match tag.tokens[..] {
        [VariableStart, Ident(name)] | [VariableStart, Ident(name), Pipe, Ident("quote")]
            if !bound.contains(*name) =>
        {
            Some(PrintedVariable { name: name.to_string(), is_unconditional: tag.is_unconditional })
        }
        _ => None,
    };
    tags(tokens).filter_map(printed_by).collect()
}

impl<'a> Tag<'a> {
    /// Returns the first word of a `{% %}`, or empty text for a `{{ }}`.
    pub fn keyword(&self) -> &'a str {
        match self.tokens[..] {
            [Token::BlockStart, Token::Ident(word), ..] => word,
            _ => "",
        }
    }

    pub fn has_any_word(&self, words: &[&str]) -> bool {
        self.tokens.iter().any(|token| matches!(token, Token::Ident(word) if words.contains(word)))
    }

    /// Returns whether the tag gives a default or tests for definedness, and so expects that
    /// something in it may be undefined.
    pub fn handles_undefined(&self) -> bool {
        self.has_any_word(&["default", "d", "defined", "undefined"])
    }

    /// Returns all the names that the tag could give a value to. It may return more than that.
    pub fn bound_names(&self) -> impl Iterator<Item = String> {
        let end = match self.keyword() {
            "for" => self.tokens.iter().position(|token| matches!(token, Token::Ident("in"))),
            "set" => self.tokens.iter().position(|token| matches!(token, Token::Assign)),
            "with" | "macro" | "call" | "import" | "from" => None,
            _ => Some(0),
        };
        // The first two tokens are the opening braces and the keyword.
        self.tokens.iter().take(end.unwrap_or(usize::MAX)).skip(2).filter_map(|token| match token {
            Token::Ident(name) => Some(name.to_string()),
            _ => None,
        })
    }
}

/// Returns the offsets of a token in the text that was tokenized.
pub fn byte_range(span: &machinery::Span) -> Range<usize> {
    span.start_offset as usize..span.end_offset as usize
}

/// Returns where a `part` of a YAML string is in the plan's file, or the whole `span` if that
/// cannot be told. `text` is the string's value. At `span` it may be written indented or with
/// escapes.
pub fn locate(text: &str, part: Range<usize>, span: &Span) -> Span {
    let written = span.text();
    // However YAML lays the text out, it has the same braces in the same order. So the part can be
    // found by counting its occurrences from the last `{` before it.
    let find_by_brace = || {
        if text.matches('{').count() != written.matches('{').count() {
            return None;
        }
        let braces = text.match_indices('{').take_while(|(offset, _)| *offset <= part.start);
        let (brace_number, (brace_in_text, _)) = braces.enumerate().last()?;
        let word = text.get(part.clone())?;
        let earlier_occurrences = text.get(brace_in_text..part.start)?.matches(word).count();
        let (brace_in_file, _) = written.match_indices('{').nth(brace_number)?;
        let (offset, _) = written[brace_in_file..].match_indices(word).nth(earlier_occurrences)?;
        Some(brace_in_file + offset)
    };
    match written.find(text).map(|offset| offset + part.start).or_else(find_by_brace) {
        Some(offset) => {
            let start = span.range().start + offset;
            Span::new(&span.source, start..start + part.len())
        }
        None => span.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Source;

    #[test]
    fn a_word_is_located_in_a_string_that_yaml_has_folded() {
        let written = ">\n  {{ app }} and\n  {{ app ~ app }}\n";
        let span = Span::new(&Source::new("plan", written), 0..written.len());
        let text = "{{ app }} and {{ app ~ app }}\n";
        let in_text = text.rfind("app").unwrap();
        let in_file = written.rfind("app").unwrap();
        assert_eq!(locate(text, in_text..in_text + 3, &span).range(), in_file..in_file + 3);
    }

    #[test]
    fn only_a_bare_or_quoted_variable_of_the_plan_counts_as_printed() {
        let text = "{{ a }} {{ b | length }} {% for c in d %}{{ c }} {{ e | quote }}{% endfor %}";
        let printed = printed_variables(&tokenize(text, Purpose::Acting));
        let printed = Vec::from_iter(printed.iter().map(|it| (&*it.name, it.is_unconditional)));
        assert_eq!(printed, [("a", true), ("e", false)]);
    }
}
