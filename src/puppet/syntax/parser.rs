//! The parser's place among the tokens, and lists of statements.

use std::collections::VecDeque;
use std::ops::Range;

use super::lexer::{Lexeme, Token};
use super::validate::check_effect;
use super::{Block, Call, Definition, Expr, ExprKind, MAX_NESTING, Program, SourceText};
use crate::model::{Error, Result};

/// A chain such as `a + b + c` makes a tree as high as it is long.
const MAX_HEIGHT: usize = 500;
/// The functions that need no brackets when they stand as a statement.
const STATEMENTS: [&str; 15] = [
    "break", "contain", "debug", "err", "fail", "import", "include", "info", "next", "notice",
    "realize", "require", "return", "tag", "warning",
];

pub struct Parser<'a> {
    pub(super) text: &'a SourceText<'a>,
    lexemes: VecDeque<Lexeme>,
    /// Where the last token that was taken ends.
    pub(super) end: usize,
    pub(super) depth: usize,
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
        let (start, place) = (self.range().start, self.text.span(self.range()));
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

    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= MAX_NESTING {
            return Err(self.text.too_deep(self.range()));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// From `start` to the last token taken.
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

    /// Items parted by commas, with perhaps one more, up to `close`.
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

    pub(super) fn range(&self) -> Range<usize> {
        self.lexemes.front().map_or(self.end..self.end, |lexeme| lexeme.range.clone())
    }

    /// The blanks and comments before a token.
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

    /// For a symbol or a keyword.
    pub(super) fn is_at(&self, ahead: usize, wanted: &str) -> bool {
        match self.peek(ahead) {
            Token::Symbol(symbol) => *symbol == wanted,
            Token::Word(word) => word == wanted,
            _ => false,
        }
    }

    pub(super) fn take(&mut self, wanted: &str) -> bool {
        self.is_at(0, wanted).then(|| self.advance()).is_some()
    }

    pub(super) fn expect(&mut self, wanted: &str) -> Result<()> {
        if self.take(wanted) { Ok(()) } else { Err(self.unexpected(&format!("'{wanted}'"))) }
    }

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
