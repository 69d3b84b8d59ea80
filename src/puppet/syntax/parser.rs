//! Holds the parser's position among the tokens, and parses lists of statements.

use std::collections::VecDeque;
use std::ops::Range;

use super::lexer::{Lexeme, Token};
use super::validate::check_effect;
use super::{Block, Call, Definition, Expr, ExprKind, MAX_NESTING, Program, SourceText};
use crate::model::{Error, Result};

/// The greatest height of a syntax tree. A chain such as `a + b + c` has no nesting, but makes a
/// tree as high as it is long.
const MAX_HEIGHT: usize = 500;
/// The names that Puppet's grammar lets a statement call without brackets, whether or not Volley
/// has such a function.
const STATEMENTS: [&str; 15] = [
    "break", "contain", "debug", "err", "fail", "import", "include", "info", "next", "notice",
    "realize", "require", "return", "tag", "warning",
];

/// A recursive-descent parser, with the tokens that it has yet to consume.
pub struct Parser<'a> {
    pub(super) text: &'a SourceText<'a>,
    lexemes: VecDeque<Lexeme>,
    /// The offset at which the last consumed token ends.
    pub(super) end: usize,
    /// How many brackets, blocks and strings surround the current position.
    pub(super) depth: usize,
    /// The definitions that have been parsed so far.
    pub(super) definitions: Vec<Definition>,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a SourceText, lexemes: Vec<Lexeme>, depth: usize) -> Self {
        Self { text, lexemes: lexemes.into(), end: 0, depth, definitions: Vec::new() }
    }

    pub fn program(mut self) -> Result<Program> {
        let statements = self.statements()?;
        self.finish()?;
        Ok(Program { statements, definitions: self.definitions })
    }

    pub fn lone_expression(mut self) -> Result<Expr> {
        let expr = self.assignment()?;
        self.finish().map(|()| expr)
    }

    fn finish(&self) -> Result<()> {
        if matches!(self.peek(0), Token::End) { Ok(()) } else { Err(self.unexpected("the end")) }
    }

    pub(super) fn block(&mut self) -> Result<Block> {
        let open = self.range();
        self.expect("{")?;
        let statements = self.nested(Self::statements)?;
        if matches!(self.peek(0), Token::End) {
            return Err(self.text.error(open, "this { is never closed", "add the }"));
        }
        self.expect("}").map(|()| statements)
    }

    fn statements(&mut self) -> Result<Block> {
        let mut statements = Vec::new();
        loop {
            while self.take(";") {}
            if self.definition()? {
                continue;
            }
            let statement = match self.peek(0) {
                Token::End | Token::Symbol("}") => return Ok(statements),
                Token::Word(name) if STATEMENTS.contains(&name.as_str()) && self.is_bare_call() => {
                    self.bare_call()?
                }
                _ => self.assignment()?,
            };
            statements.last().map_or(Ok(()), check_effect)?;
            statements.push(statement);
        }
    }

    /// Returns whether the word at this position is followed by arguments without brackets.
    fn is_bare_call(&self) -> bool {
        match self.peek(1) {
            Token::Symbol("(") => self.gap(1).contains('\n'),
            Token::Symbol("[") => !self.gap(1).is_empty(),
            Token::Symbol(symbol) => {
                ["!", "*", "-", "{"].contains(symbol) && !(*symbol == "{" && self.is_at(3, ":"))
            }
            Token::End | Token::Output(_) => false,
            _ => true,
        }
    }

    fn bare_call(&mut self) -> Result<Expr> {
        let start = self.range().start;
        let place = self.text.span(self.range());
        let name = self.word("a name")?;
        let mut arguments = vec![self.assignment()?];
        while self.take(",") {
            arguments.push(self.assignment()?);
        }
        self.node(
            start,
            ExprKind::Call(Box::new(Call {
                name,
                place,
                arguments,
                lambda: None,
                is_method: false,
            })),
        )
    }

    /// Runs `parse` one level deeper, or fails if that would exceed the limit on nesting.
    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= MAX_NESTING {
            return Err(self.text.too_deep(self.range()));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Makes an expression that spans from `start` to the end of the last consumed token.
    pub(super) fn node(&self, start: usize, kind: ExprKind) -> Result<Expr> {
        let inner = kind
            .children()
            .into_iter()
            .chain(kind.lambda().into_iter().flat_map(|it| it.children()));
        let height = 1 + inner.map(|child| child.height).max().unwrap_or(0);
        if height > MAX_HEIGHT {
            let msg = format!("this is more than {MAX_HEIGHT} operations deep");
            return Err(self.text.error(
                start..self.end,
                msg,
                "give some of its parts names of their own",
            ));
        }
        Ok(Expr {
            kind,
            span: self.text.span(start..self.end.max(start)),
            height,
            is_in_tail_position: false,
        })
    }

    /// Parses items that are separated by commas, up to and including `close`. A trailing comma is
    /// allowed.
    pub(super) fn list(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        while !self.take(close) {
            self.nested(&mut item)?;
            if !self.take(",") && !self.is_at(0, close) {
                return Err(self.unexpected(&format!("',' or '{close}'")));
            }
        }
        Ok(())
    }

    pub(super) fn peek(&self, ahead: usize) -> &Token {
        self.lexemes.get(ahead).map_or(&Token::End, |lexeme| &lexeme.token)
    }

    /// Returns the range of the next token.
    pub(super) fn range(&self) -> Range<usize> {
        self.lexemes.front().map_or(self.end..self.end, |lexeme| lexeme.range.clone())
    }

    /// Returns the white space and comments before the token that is `ahead` places on.
    pub(super) fn gap(&self, ahead: usize) -> &str {
        let before = ahead
            .checked_sub(1)
            .and_then(|it| self.lexemes.get(it))
            .map_or(self.end, |it| it.range.end);
        self.lexemes
            .get(ahead)
            .and_then(|it| self.text.code.get(before..it.range.start))
            .unwrap_or_default()
    }

    pub(super) fn advance(&mut self) -> Token {
        let Some(Lexeme { token, range }) = self.lexemes.pop_front() else { return Token::End };
        self.end = range.end;
        token
    }

    /// Consumes this many tokens, which the caller has looked at already.
    pub(super) fn skip(&mut self, count: usize) {
        for _ in 0..count {
            self.advance();
        }
    }

    /// Returns whether the token that is `ahead` places on is this symbol or keyword.
    pub(super) fn is_at(&self, ahead: usize, wanted: &str) -> bool {
        match self.peek(ahead) {
            Token::Symbol(symbol) => *symbol == wanted,
            Token::Word(word) => word == wanted,
            _ => false,
        }
    }

    /// Consumes the symbol or keyword if it comes next, and returns whether it did.
    pub(super) fn take(&mut self, wanted: &str) -> bool {
        self.is_at(0, wanted).then(|| self.advance()).is_some()
    }

    pub(super) fn expect(&mut self, wanted: &str) -> Result<()> {
        if self.take(wanted) { Ok(()) } else { Err(self.unexpected(&format!("'{wanted}'"))) }
    }

    /// Consumes a word. `what` describes it in the error if something else comes next.
    pub(super) fn word(&mut self, what: &str) -> Result<String> {
        let Token::Word(word) = self.peek(0) else { return Err(self.unexpected(what)) };
        let word = word.clone();
        self.advance();
        Ok(word)
    }

    pub(super) fn unexpected(&self, expected: &str) -> Error {
        let found = match self.peek(0) {
            Token::Text(_) => "a string".into(),
            Token::Regex(_) => "a regular expression".into(),
            Token::Output(_) => "the template's text".into(),
            Token::End => "the end".into(),
            _ => format!("'{}'", &self.text.code[self.range()]),
        };
        let hint = match self.peek(0) {
            Token::Symbol("&&" | "&") => "write `and`",
            Token::Symbol("|") if self.is_at(1, "|") => {
                "write `or`; a lambda can only follow a call"
            }
            Token::Symbol("+=" | "-=") => "a variable cannot change; give the new value a new name",
            Token::Symbol("=") if expected == "'=>'" => "a hash is written { key => value }",
            _ => "look just before it for a missing comma, bracket or quote",
        };
        self.text.error(self.range(), format!("expected {expected}, found {found}"), hint)
    }
}
