//! Explains Jinja's syntax errors.
//!
//! minijinja reports a block or a comment that is left open at the point where it gives up, which
//! may be far from the cause. This module finds the tag that is really at fault.

use std::ops::Range;

use minijinja::machinery::Token;

use super::tokens::{SpannedToken, Tag, byte_range, tags};
use crate::model::{Error, Span, did_you_mean};
use crate::plan::invalid_plan;

/// The keywords that open a block, which `end` and the same keyword close.
const BLOCK_KEYWORDS: [&str; 9] =
    ["if", "for", "macro", "call", "block", "with", "filter", "autoescape", "set"];
/// The keywords to suggest in place of a misspelt one.
const STATEMENT_KEYWORDS: &str = "if elif else endif for endfor break continue set endset with \
    endwith macro endmacro call endcall block endblock filter endfilter raw endraw include import \
    from extends";
/// The end of the hints that say how to write braces which are not Jinja.
const USE_RAW: &str = "goes between {% raw %} and {% endraw %}";

/// Converts the error from compiling `text`. It points at `fallback_span` unless a better position
/// is found. `locate` finds a range of the text in its file.
pub fn explain(
    error: &minijinja::Error,
    text: &str,
    tokens: &[SpannedToken],
    fallback_span: &Span,
    locate: impl Fn(Range<usize>) -> Span,
) -> Error {
    let detail = error.detail().unwrap_or("syntax error");
    let unknown_keyword = detail.strip_prefix("unknown statement ");
    let ends_inside_block = detail == "unexpected end of input, expected end of block"
        && matches!(
            tokens.last(),
            Some((Token::TemplateData(_) | Token::BlockEnd | Token::VariableEnd, _))
        );
    let precise = if detail == "unexpected end of comment" {
        find_unclosed_comment(text, tokens).map(|start| {
            invalid_plan("this {# starts a comment, which has no end", &locate(start..start + 2))
                .hint(format!("end it with #}}; a shell's ${{#name}} {USE_RAW}"))
        })
    } else if detail == "unexpected end of raw block" {
        let end = end_of_tokens(tokens);
        text.get(end..).and_then(|rest| rest.find("{%")).map(|offset| {
            let start = end + offset;
            invalid_plan("this {% raw %} is not closed", &locate(start..start + 2))
                .hint("add {% endraw %} where it ends")
        })
    } else if ends_inside_block || unknown_keyword.and_then(block_ended_by).is_some() {
        find_unbalanced_block(tokens, &locate)
    } else {
        None
    };
    let general_hint =
        format!("check the braces and quotes; text that holds {{{{ or {{% {USE_RAW}");
    let hint = match unknown_keyword {
        Some("end") => "name what it ends, as in {% endif %} or {% endfor %}".into(),
        Some(word) => {
            let others = STATEMENT_KEYWORDS.split(' ').filter(|keyword| *keyword != word);
            did_you_mean(word, others, general_hint)
        }
        None => general_hint,
    };
    let error = precise.unwrap_or_else(|| invalid_plan(detail, fallback_span).hint(hint));
    error.context("invalid Jinja")
}

/// Returns the byte offset at which the last token ends.
fn end_of_tokens(tokens: &[SpannedToken]) -> usize {
    tokens.last().map_or(0, |(_, span)| byte_range(span).end)
}

/// Returns the offset of the `{#` that has no `#}`. Comments leave no tokens, so complete ones may
/// lie between it and the last token.
fn find_unclosed_comment(text: &str, tokens: &[SpannedToken]) -> Option<usize> {
    let mut offset = end_of_tokens(tokens);
    loop {
        offset += text.get(offset..)?.find("{#")?;
        match text[offset + 2..].find("#}") {
            Some(length) => offset += length + 4,
            None => return Some(offset),
        }
    }
}

/// Returns the keyword of the block whose body this keyword ends, such as `if` for `endif` or
/// `elif`.
fn block_ended_by(keyword: &str) -> Option<&str> {
    if keyword == "elif" {
        return Some("if");
    }
    keyword.strip_prefix("end").filter(|block| BLOCK_KEYWORDS.contains(block))
}

/// Returns an error for the first block that is not closed, or closing tag that has no block.
fn find_unbalanced_block(
    tokens: &[SpannedToken],
    locate: &impl Fn(Range<usize>) -> Span,
) -> Option<Error> {
    let keyword_span = |tag: &Tag| locate(byte_range(&tag.spans[1]));
    let describe = |tag: &Tag| {
        let (line, _) = keyword_span(tag).line_column();
        format!("the {{% {} %}} on line {line}", tag.keyword())
    };
    let unclosed_error = |tag: &Tag, position: &str| {
        let keyword = tag.keyword();
        invalid_plan(format!("this {{% {keyword} %}} is not closed"), &keyword_span(tag))
            .hint(format!("add {{% end{keyword} %}} {position}"))
    };
    let mut open_blocks = Vec::<Tag>::new();
    for tag in tags(tokens) {
        let keyword = tag.keyword();
        if BLOCK_KEYWORDS.contains(&keyword) && !is_assignment(&tag) {
            open_blocks.push(tag);
            continue;
        }
        let Some(block) = block_ended_by(keyword) else { continue };
        let hint = match open_blocks.last() {
            Some(innermost) if innermost.keyword() == block => {
                if keyword != "elif" {
                    open_blocks.pop();
                }
                continue;
            }
            Some(innermost) if open_blocks.iter().any(|open| open.keyword() == block) => {
                return Some(unclosed_error(innermost, &format!("before {}", describe(&tag))));
            }
            Some(innermost) => {
                format!("{} ends with {{% end{} %}}", describe(innermost), innermost.keyword())
            }
            None => format!("remove it, or add the {{% {block} %}}"),
        };
        let msg = format!("this {{% {keyword} %}} belongs to no {{% {block} %}}");
        return Some(invalid_plan(msg, &keyword_span(&tag)).hint(hint));
    }
    open_blocks.last().map(|innermost| unclosed_error(innermost, "where it ends"))
}

/// Returns whether a tag is `{% set a = b %}`, which unlike `{% set a | filter %}` opens no block.
fn is_assignment(tag: &Tag) -> bool {
    let operator = tag.tokens.iter().find(|token| matches!(token, Token::Assign | Token::Pipe));
    tag.keyword() == "set" && matches!(operator, Some(Token::Assign))
}
