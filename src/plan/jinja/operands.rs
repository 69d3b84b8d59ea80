//! Rewrites a template's text before it is compiled, to put guard filters after operands.
//!
//! minijinja's operators cannot be replaced, and two kinds mislead: `~` writes a null as `None`,
//! and a comparison with a secret or a target is always false. So a filter is put after each of
//! their operands. A filter binds tighter than any operator, so the grouping stays as it was.

use minijinja::machinery::Token;

use super::backslashes::{self, Origin, PROTECTION};
use super::comparisons::{COMPARISON_GUARD, SEARCH_GUARD};
use super::conditions;
use super::tokens::{SpannedToken, byte_range};

/// The guard filter for an operand of `~`, which converts it as `{{ }}` would.
pub const TEXT_GUARD: &str = "_volley_text";
/// The brackets that are put around a sum, so that a guard filter takes all of it. Their tabs tell
/// them from the author's own.
const SUM_BRACKETS: [&str; 2] = ["(\t\t", "\t\t)"];

/// The keywords that end an operand of `~` or of a comparison. `not` does so too.
const OPERAND_ENDING_KEYWORDS: [&str; 7] = ["and", "or", "if", "else", "in", "recursive", "ignore"];

/// Returns `source` with all its guard filters inserted, including those that `conditions` asks
/// for, and with the backslashes of its patterns protected.
pub fn insert_guards(source: &str, tokens: &[SpannedToken], origin: Origin) -> String {
    let mut insertions = Vec::new();
    for (index, (token, span)) in tokens.iter().enumerate() {
        let filter = match token {
            Token::Tilde => TEXT_GUARD,
            _ if is_comparison(token) => COMPARISON_GUARD,
            _ => continue,
        };
        insertions.push((byte_range(span).start, filter));
        insertions.extend(end_of_right_operand(&tokens[index..]).map(|end| (end, filter)));
    }
    insertions.sort_by_key(|(offset, _)| *offset);
    insertions.dedup();
    insertions.extend(conditions::find_guards(tokens));
    let mut insertions = Vec::from_iter(insertions.into_iter().map(|(at, name)| (at, "|", name)));
    for operand in conditions::searched_operands(tokens) {
        let [open, close] = if operand.is_sum { SUM_BRACKETS } else { [""; 2] };
        let end = operand.range.end;
        insertions.extend([
            (operand.range.start, "", open),
            (end, "", close),
            (end, "|", SEARCH_GUARD),
        ]);
    }
    let protections = backslashes::find_protections(source, tokens, origin);
    insertions.extend(protections.into_iter().map(|offset| (offset, "", PROTECTION)));
    insertions.sort_by_key(|(offset, ..)| *offset);

    let mut guarded = String::new();
    let mut copied_up_to = 0;
    for (offset, prefix, text) in insertions {
        guarded.extend([source.get(copied_up_to..offset).unwrap_or_default(), prefix, text]);
        copied_up_to = offset;
    }
    guarded + source.get(copied_up_to..).unwrap_or_default()
}

/// Returns the name of every guard filter that `insert_guards` may add.
pub fn all_guards() -> impl Iterator<Item = &'static str> {
    conditions::GUARDS.into_iter().chain([TEXT_GUARD, COMPARISON_GUARD, SEARCH_GUARD])
}

/// Returns guarded text as its author wrote it, for quoting in an error.
pub fn remove_guards(guarded: &str) -> String {
    let unprotected = guarded.replace(&format!("\\{PROTECTION}"), "\\");
    let unbracketed = SUM_BRACKETS.iter().fold(unprotected, |text, it| text.replace(it, ""));
    all_guards().fold(unbracketed, |text, guard| text.replace(&format!("|{guard}"), ""))
}

fn is_comparison(token: &Token) -> bool {
    matches!(token, Token::Eq | Token::Ne | Token::Lt | Token::Lte | Token::Gt | Token::Gte)
}

/// Returns the byte offset at which the right operand ends, given tokens that start with its
/// operator. Returns `None` for an operand such as a product, which needs no guard.
fn end_of_right_operand(tokens: &[SpannedToken]) -> Option<usize> {
    let mut depth = 0;
    for (index, [(before, before_span), (token, _)]) in tokens.array_windows().enumerate() {
        // After these, a word is the name of a member or a test, and not a keyword.
        let is_name = matches!(before, Token::Dot | Token::Ident("is" | "not"));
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
            Token::Ident(word) => {
                !is_name && (*word == "not" || OPERAND_ENDING_KEYWORDS.contains(word))
            }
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
            return Some(byte_range(before_span).end);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::jinja::Purpose;
    use crate::plan::jinja::tokens::tokenize;

    fn guard(source: &str) -> String {
        insert_guards(source, &tokenize(source, Purpose::Acting), Origin::Plan)
    }

    #[test]
    fn a_guard_follows_the_whole_of_each_operand() {
        assert_eq!(
            guard("a ~ b {{ a~b.c[0]|f(1, 2) }}"),
            "a ~ b {{ a|_volley_text~b.c[0]|f(1, 2)|_volley_text }}"
        );
    }

    #[test]
    fn removing_the_guards_restores_the_text() {
        let source = "{% if a and b < c %}{{ a ~ b == c or a in b + c }}{% endif %}";
        assert_ne!(guard(source), source);
        assert_eq!(remove_guards(&guard(source)), source);
    }
}
