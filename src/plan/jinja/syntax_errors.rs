//! Syntax errors. minijinja reports a block or a comment that is left open where it gives up,
//! which may be far from the cause.

use std::ops::Range;

use minijinja::machinery::{self, Token};

use super::range;
use super::tokens::{Tag, tags};
use crate::model::{Error, Span, did_you_mean};
use crate::plan::syntax::parse::invalid;

const BLOCKS: [&str; 9] =
    ["if", "for", "macro", "call", "block", "with", "filter", "autoescape", "set"];
const STATEMENTS: &str = "if elif else endif for endfor break continue set endset with endwith \
    macro endmacro call endcall block endblock filter endfilter raw endraw include import from \
    extends";
const RAW: &str = "goes between {% raw %} and {% endraw %}";

/// `place` is where minijinja puts the error.
pub fn explain(
    error: &minijinja::Error,
    text: &str,
    tokens: &[(Token, machinery::Span)],
    place: &Span,
    locate: impl Fn(Range<usize>) -> Span,
) -> Error {
    let detail = error.detail().unwrap_or("syntax error");
    let statement = detail.strip_prefix("unknown statement ");
    let is_cut_short = detail == "unexpected end of input, expected end of block"
        && matches!(
            tokens.last(),
            Some((Token::TemplateData(_) | Token::BlockEnd | Token::VariableEnd, _))
        );
    let exact = if detail == "unexpected end of comment" {
        open_comment(text, tokens).map(|at| {
            invalid("this {# starts a comment, which has no end", &locate(at..at + 2))
                .hint(format!("end it with #}}; a shell's ${{#name}} {RAW}"))
        })
    } else if detail == "unexpected end of raw block" {
        let end = tokens.last().map_or(0, |(_, last)| range(last).end);
        text.get(end..).and_then(|rest| rest.find("{%")).map(|at| {
            invalid("this {% raw %} is not closed", &locate(end + at..end + at + 2))
                .hint("add {% endraw %} where it ends")
        })
    } else if is_cut_short || statement.and_then(ended_by).is_some() {
        unbalanced(tokens, &locate)
    } else {
        None
    };
    let usual = format!("check the braces and quotes; text that holds {{{{ or {{% {RAW}");
    let hint = match statement {
        Some("end") => "name what it ends, as in {% endif %} or {% endfor %}".into(),
        Some(word) => did_you_mean(word, STATEMENTS.split(' ').filter(|it| *it != word), usual),
        None => usual,
    };
    exact.unwrap_or_else(|| invalid(detail, place).hint(hint)).context("invalid Jinja")
}

/// Comments leave no tokens, so whole ones may come before it.
fn open_comment(text: &str, tokens: &[(Token, machinery::Span)]) -> Option<usize> {
    let mut at = tokens.last().map_or(0, |(_, last)| range(last).end);
    loop {
        at += text.get(at..)?.find("{#")?;
        match text[at + 2..].find("#}") {
            Some(length) => at += length + 4,
            None => return Some(at),
        }
    }
}

/// The kind of block whose body a keyword ends.
fn ended_by(keyword: &str) -> Option<&str> {
    keyword
        .strip_prefix("end")
        .filter(|it| BLOCKS.contains(it))
        .or((keyword == "elif").then_some("if"))
}

fn unbalanced(
    tokens: &[(Token, machinery::Span)],
    locate: &impl Fn(Range<usize>) -> Span,
) -> Option<Error> {
    let place = |tag: &Tag| locate(range(&tag.spans[1]));
    let cite =
        |tag: &Tag| format!("the {{% {} %}} on line {}", tag.keyword(), place(tag).line_column().0);
    let unclosed = |tag: &Tag, position: &str| {
        let word = tag.keyword();
        invalid(format!("this {{% {word} %}} is not closed"), &place(tag))
            .hint(format!("add {{% end{word} %}} {position}"))
    };
    let mut open = Vec::<Tag>::new();
    for tag in tags(tokens) {
        let word = tag.keyword();
        let is_assignment = word == "set"
            && tag
                .words
                .iter()
                .find(|it| matches!(it, Token::Assign | Token::Pipe))
                .is_some_and(|it| matches!(it, Token::Assign));
        if BLOCKS.contains(&word) && !is_assignment {
            open.push(tag);
            continue;
        }
        let Some(block) = ended_by(word) else { continue };
        let hint = match open.last() {
            Some(last) if last.keyword() == block => {
                open.pop_if(|_| word != "elif");
                continue;
            }
            Some(last) if open.iter().any(|it| it.keyword() == block) => {
                return Some(unclosed(last, &format!("before {}", cite(&tag))));
            }
            Some(last) => format!("{} ends with {{% end{} %}}", cite(last), last.keyword()),
            None => format!("remove it, or add the {{% {block} %}}"),
        };
        let msg = format!("this {{% {word} %}} belongs to no {{% {block} %}}");
        return Some(invalid(msg, &place(&tag)).hint(hint));
    }
    open.last().map(|last| unclosed(last, "where it ends"))
}
