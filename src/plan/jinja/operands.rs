//! minijinja's operators cannot be replaced, and two kinds mislead: `~` writes a null as `None`,
//! and a comparison with a secret or a target is always false. So a filter is put after each of
//! their operands. A filter binds tighter than any operator, so the grouping stays as it was.

use minijinja::machinery::{Span, Token};

use super::conditions;

pub const AS_TEXT: &str = "_volley_text";
pub const AS_COMPARABLE: &str = "_volley_comparable";

const LOOSER_WORDS: [&str; 7] = ["and", "or", "if", "else", "in", "recursive", "ignore"];

pub fn guard(source: &str, tokens: &[(Token, Span)]) -> String {
    let mut insertions = Vec::new();
    for (index, (token, span)) in tokens.iter().enumerate() {
        let filter = match token {
            Token::Tilde => AS_TEXT,
            _ if is_comparison(token) => AS_COMPARABLE,
            _ => continue,
        };
        insertions.push((span.start_offset as usize, filter));
        insertions.extend(end_of_operand(&tokens[index..]).map(|end| (end, filter)));
    }
    insertions.sort_by_key(|(offset, _)| *offset);
    insertions.dedup();
    insertions.extend(conditions::guards(tokens));
    insertions.sort_by_key(|(offset, _)| *offset);
    let (mut guarded, mut copied) = (String::new(), 0);
    for (offset, filter) in insertions {
        guarded.extend([source.get(copied..offset).unwrap_or_default(), "|", filter]);
        copied = offset;
    }
    guarded + source.get(copied..).unwrap_or_default()
}

/// The source as it was written.
pub fn unguard(source: &str) -> String {
    let guards = conditions::GUARDS.into_iter().chain([AS_TEXT, AS_COMPARABLE]);
    guards.fold(source.to_owned(), |source, guard| source.replace(&format!("|{guard}"), ""))
}

fn is_comparison(token: &Token) -> bool {
    matches!(token, Token::Eq | Token::Ne | Token::Lt | Token::Lte | Token::Gt | Token::Gte)
}

/// Where the operand after the operator that `tokens` start with ends.
fn end_of_operand(tokens: &[(Token, Span)]) -> Option<usize> {
    let mut depth = 0;
    for (index, [(before, last), (token, _)]) in tokens.array_windows().enumerate() {
        // After these, a word is the name of a member or a test, and no keyword.
        let names = matches!(before, Token::Dot | Token::Ident("is" | "not"));
        let ends = match token {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                depth += 1;
                false
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose if depth > 0 => {
                depth -= 1;
                false
            }
            _ if depth > 0 || index == 0 => false,
            Token::Ident(word) => !names && (*word == "not" || LOOSER_WORDS.contains(word)),
            Token::Str(_)
            | Token::String(_)
            | Token::Int(_)
            | Token::Int128(_)
            | Token::Float(_) => false,
            Token::Dot | Token::Pipe => false,
            Token::Mul | Token::Div | Token::FloorDiv | Token::Pow | Token::Mod => return None,
            _ => true,
        };
        if ends {
            return Some(last.end_offset as usize);
        }
    }
    None
}
