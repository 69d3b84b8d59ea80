//! Checks the text of a condition, and cuts it into terms.

use std::ops::Range;
use std::sync::Arc;

use minijinja::machinery::Token;

use super::comparison::Operator;
use super::term::{Comparison, DataPath, Term};
use super::{FACTS, FLAG, Logic, TargetCondition, VARIABLES, VARS, lint};
use crate::model::{Error, Errors, Result, Source, Span, did_you_mean, kind, may_name_a_secret};
use crate::plan::jinja::backslashes::Origin;
use crate::plan::jinja::calls::check_calls;
use crate::plan::jinja::environment::environment;
use crate::plan::jinja::tokens::{SpannedToken, byte_range, check_tag_lengths, tokenize};
use crate::plan::jinja::vocabulary::check_filters_and_tests;
use crate::plan::jinja::{Purpose, operands};

// The checks and the guards of plans work on tags, so the text is put between these.
const OPENING: &str = "{{ ";
const CLOSING: &str = " }}";

/// The text of a condition as a tag, with its tokens.
struct Parser<'a> {
    tag: &'a str,
    source: Arc<Source>,
}

pub fn parse(text: &str) -> Result<TargetCondition> {
    let tag = format!("{OPENING}{text}{CLOSING}");
    let tokens = tokenize(&tag, Purpose::Testing);
    let source = Source::new(FLAG, text);
    let may_hold_secret =
        text.split(|c: char| !c.is_alphanumeric() && c != '_').any(may_name_a_secret);
    let source = if may_hold_secret { source.to_secret() } else { source };
    let parser = Parser { tag: &tag, source };
    let inside = parser
        .check(&tokens)
        .map_err(|error| error.map_each(|it| it.with_kind(kind::CLI)).context(FLAG))?;
    Ok(TargetCondition { logic: parser.logic(inside), literals: lint::literals(inside) })
}

impl Parser<'_> {
    /// Returns the place on the command line of a range of the tag.
    fn locate(&self, range: Range<usize>) -> Span {
        let text = &self.source.text;
        let offset = |in_tag: usize| text.floor_char_boundary(in_tag.saturating_sub(OPENING.len()));
        Span::new(&self.source, offset(range.start)..offset(range.end))
    }

    /// Fails unless the tag is one expression that can be evaluated. Returns the tokens between its
    /// braces.
    fn check<'t>(&self, tokens: &'t [SpannedToken<'t>]) -> Result<&'t [SpannedToken<'t>]> {
        let locate = |range| self.locate(range);
        let whole = locate(0..self.tag.len());
        check_tag_lengths(tokens, &whole)
            .map_err(|error| error.hint("list the names in --limit"))?;
        let compiled =
            environment(Purpose::Testing).template_from_str(self.tag).map_err(|error| {
                let place = error.range().map_or(whole.clone(), locate);
                self.syntax_error(error.detail().unwrap_or("syntax error")).at(&place)
            })?;
        let is_end = |(token, _): &SpannedToken| matches!(token, Token::VariableEnd);
        let inside = match tokens {
            [_, inside @ .., last] if is_end(last) && !inside.iter().any(is_end) => inside,
            _ => return Err(self.syntax_error("this is more than one expression").at(&whole)),
        };

        let mut errors = Errors::default();
        let mut undefined = compiled.undeclared_variables(false);
        undefined.retain(|name| {
            !VARIABLES.contains(&name.as_str())
                && !environment(Purpose::Testing).globals().any(|(global, _)| global == name)
        });
        for (index, (token, span)) in inside.iter().enumerate() {
            if let Token::Ident(name) = token
                && !is_member_name(inside, index)
                && undefined.remove(*name)
            {
                errors.add(undefined_error(name).at(&locate(byte_range(span))));
            }
        }
        errors.take(check_filters_and_tests(tokens, locate));
        errors.take(check_calls(self.tag, tokens, Origin::Plan, locate));
        errors.take(lint::check(inside, locate));
        errors.finish().map(|()| inside)
    }

    fn syntax_error(&self, msg: &str) -> Error {
        let hint = if self.source.text.contains("{{") {
            "write the expression without {{ }}"
        } else {
            "write it as in \"vars.role == 'web' and facts.os.family != 'RedHat'\"; if a part comes \
             from a shell variable, check that the variable is set"
        };
        Error::new(kind::CLI, msg.replace("variable block", "the expression")).hint(hint)
    }

    /// Returns the structure of an expression that is known to be valid.
    fn logic(&self, tokens: &[SpannedToken]) -> Logic {
        let outer = outer_positions(tokens);
        let positions_of =
            |word| Vec::from_iter(outer.iter().copied().filter(|&at| is_keyword(tokens, at, word)));
        let operands_of = |word| {
            let ends = positions_of(word).into_iter().chain([tokens.len()]);
            let starts = [0].into_iter().chain(positions_of(word).into_iter().map(|at| at + 1));
            starts.zip(ends).map(|(start, end)| self.logic(&tokens[start..end])).collect()
        };
        // These two bind more loosely than `or`, and so take the whole of the expression.
        let is_one_value = !positions_of("if").is_empty()
            || outer.iter().any(|&at| matches!(tokens[at].0, Token::Comma));
        match tokens {
            _ if is_one_value => self.term(tokens, None),
            _ if !positions_of("or").is_empty() => Logic::Any(operands_of("or")),
            _ if !positions_of("and").is_empty() => Logic::All(operands_of("and")),
            [(Token::Ident("not"), _), rest @ ..] => Logic::Not(self.logic(rest).into()),
            [(Token::ParenOpen, _), inner @ .., _] if outer.len() == 1 && !inner.is_empty() => {
                self.logic(inner)
            }
            _ => self.term(tokens, self.comparison(tokens, &outer)),
        }
    }

    fn term(&self, tokens: &[SpannedToken], comparison: Option<Comparison>) -> Logic {
        let paths = (0..tokens.len()).filter_map(|start| data_path(tokens, start)).collect();
        let place = self.locate(extent(tokens));
        Logic::Term(Box::new(Term { code: self.code(tokens), place, paths, comparison }))
    }

    /// Returns the two sides of a term that is one comparison. `outer` are its `outer_positions`.
    fn comparison(&self, tokens: &[SpannedToken], outer: &[usize]) -> Option<Comparison> {
        let operator_at = |&at: &usize| match tokens[at].0 {
            Token::Eq | Token::Ne => Some((at, Operator::Equality)),
            Token::Lt | Token::Lte | Token::Gt | Token::Gte => Some((at, Operator::Order)),
            _ => is_keyword(tokens, at, "in").then_some((at, Operator::Membership)),
        };
        let [(at, operator)] = Vec::from_iter(outer.iter().filter_map(operator_at))[..] else {
            return None;
        };
        let is_negated = at > 0 && is_keyword(tokens, at - 1, "not");
        let left = self.code(&tokens[..at - usize::from(is_negated)]);
        Some(Comparison { left, operator, right: self.code(&tokens[at + 1..]) })
    }

    /// Returns the expression that these tokens spell, with the guards that make Jinja strict.
    fn code(&self, tokens: &[SpannedToken]) -> String {
        let tag = format!("{OPENING}{}{CLOSING}", &self.tag[extent(tokens)]);
        let tokens = tokenize(&tag, Purpose::Testing);
        let guarded = operands::insert_guards(&tag, &tokens, Origin::Plan);
        guarded.trim_start_matches(OPENING).strip_suffix(CLOSING).unwrap_or_default().to_owned()
    }
}

fn undefined_error(name: &str) -> Error {
    let otherwise = "an expression can use vars.NAME, facts.NAME, name and groups; text needs \
                     quotes that the shell does not take away, as in \"vars.role == 'web'\"";
    Error::new(kind::CLI, "this name is not defined").hint(did_you_mean(name, VARIABLES, otherwise))
}

/// Returns the range of the tag that the tokens cover.
fn extent(tokens: &[SpannedToken]) -> Range<usize> {
    match (tokens.first(), tokens.last()) {
        (Some((_, first)), Some((_, last))) => byte_range(first).start..byte_range(last).end,
        _ => 0..0,
    }
}

/// Returns the indexes of the tokens that are inside no brackets. A pair of brackets is represented
/// by the one that opens it.
fn outer_positions(tokens: &[SpannedToken]) -> Vec<usize> {
    let mut positions = Vec::new();
    let mut depth = 0_usize;
    for (index, (token, _)) in tokens.iter().enumerate() {
        positions.extend((depth == 0).then_some(index));
        match token {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => depth += 1,
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                depth = depth.saturating_sub(1)
            }
            _ => {}
        }
    }
    positions
}

/// Returns whether the word at `index` names a member, a filter or a test, and so is neither a
/// variable nor a keyword.
pub fn is_member_name(tokens: &[SpannedToken], index: usize) -> bool {
    matches!(tokens[..index], [.., (Token::Dot | Token::Pipe | Token::Ident("is"), _)])
}

fn is_keyword(tokens: &[SpannedToken], index: usize, word: &str) -> bool {
    matches!(tokens[index].0, Token::Ident(it) if it == word) && !is_member_name(tokens, index)
}

/// Returns the var or the fact that is named from the token at `start` on, if one is.
fn data_path(spanned: &[SpannedToken], start: usize) -> Option<DataPath> {
    use Token::{BracketClose, BracketOpen, Dot, Ident, Int, ParenOpen, Pipe, Str};
    let Ident(root @ (VARS | FACTS)) = spanned[start].0 else { return None };
    if is_member_name(spanned, start) {
        return None;
    }
    let tokens = Vec::from_iter(spanned[start + 1..].iter().map(|(token, _)| token));
    let mut keys = vec![root.to_owned()];
    let mut rest = &tokens[..];
    loop {
        let (key, length) = match rest {
            [Dot, Ident(_), ParenOpen, ..] => break,
            [Dot, Ident(key), ..] => (key.to_string(), 2),
            [Dot, Int(index), ..] => (index.to_string(), 2),
            [BracketOpen, Str(key), BracketClose, ..] => (key.to_string(), 3),
            [BracketOpen, Int(index), BracketClose, ..] => (index.to_string(), 3),
            _ => break,
        };
        keys.push(key);
        rest = &rest[length..];
    }
    let is_optional = match rest {
        [Dot, Ident("get"), ParenOpen, Str(key), ..] => {
            keys.push(key.to_string());
            true
        }
        [Pipe, Ident("default" | "d"), ..]
        | [Ident("is"), Ident("defined" | "undefined"), ..]
        | [Ident("is"), Ident("not"), Ident("defined" | "undefined"), ..] => true,
        _ => false,
    };
    let is_searched_for_key = keys.len() == 1 && matches!(spanned[..start], [.., (Ident("in"), _)]);
    Some(DataPath { keys, is_optional, is_searched_for_key })
}
