//! Parses Puppet code and EPP templates.
//!
//! The whole grammar is accepted, but only the places of resources and classes are kept. `lexer`,
//! `strings` and `template` make the tokens, and the other files hold the rules of one
//! recursive-descent `Parser`.

mod catalog;
mod definition;
mod expression;
mod lexer;
mod names;
mod parser;
mod primary;
mod strings;
mod template;
mod tree;
mod validate;

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

pub use names::{NameKind, UsedName};
pub use tree::{
    ApplyBlock, Block, Call, Definition, Expr, ExprKind, Lambda, Operator, Parameter, Program,
};
pub use validate::is_variable_name;

use crate::model::{Error, Errors, Result, Source, Span, kind};
use lexer::{Lexeme, Lexer};
use parser::Parser;

/// The deepest that brackets, blocks and strings may be nested. This bounds the parser's stack.
const MAX_NESTING: usize = 100;

/// Code that is to be parsed, and where it stands in its file.
pub struct SourceText<'a> {
    code: &'a str,
    place: Span,
    /// Where `code` starts in the file, if the file holds it verbatim.
    offset: Option<usize>,
    /// The errors after which parsing went on. It is `None` unless this is parsed as a `draft`.
    recovered_errors: Option<RefCell<Errors>>,
    /// The heredocs that the lexer has found.
    heredocs: RefCell<Vec<Heredoc>>,
}

/// Where a heredoc stands in the code.
struct Heredoc {
    /// The offset of its `@(`.
    opening: usize,
    /// Its lines of text, with the line that closes it.
    body: Range<usize>,
}

impl<'a> SourceText<'a> {
    /// Takes a whole file as code.
    pub fn whole(source: &'a Arc<Source>) -> Self {
        let place = Span::new(source, 0..source.text.len());
        Self {
            code: &source.text,
            place,
            offset: Some(0),
            recovered_errors: None,
            heredocs: RefCell::default(),
        }
    }

    /// Takes the value of the YAML or JSON string at `place` as code. Its escapes and indentation
    /// are gone, so it may differ from the text in the file.
    pub fn within(code: &'a str, place: &Span) -> Self {
        let offset = place.text().find(code).map(|at| place.range().start + at);
        Self {
            code,
            place: place.clone(),
            offset,
            recovered_errors: None,
            heredocs: RefCell::default(),
        }
    }

    /// Maps a range of `code` to its span in the file. Where the two differ, it searches for the
    /// same line, and falls back on the whole of `place`.
    fn span(&self, range: Range<usize>) -> Span {
        let offset = self.offset.map(|offset| offset + range.start).or_else(|| {
            let start = self.code[..range.start].rfind('\n').map_or(0, |at| at + 1);
            let line = self.code[start..].lines().next().filter(|it| !it.trim().is_empty())?;
            Some(self.place.range().start + self.place.text().find(line)? + range.start - start)
        });
        offset.map_or(self.place.clone(), |at| Span::new(&self.place.source, at..at + range.len()))
    }

    fn error(&self, range: Range<usize>, msg: impl Into<String>, hint: &str) -> Error {
        let start = self.code.floor_char_boundary(range.start);
        Error::new(kind::PARAMETERS, msg).at(&self.span(start..range.end.max(start))).hint(hint)
    }

    fn too_deep(&self, range: Range<usize>) -> Error {
        let hint = "give some of its parts names of their own";
        self.error(range, format!("this is nested too deeply; the limit is {MAX_NESTING}"), hint)
    }

    fn parser(&'a self, lexemes: Vec<Lexeme>) -> Parser<'a> {
        Parser::new(self, lexemes, 0)
    }

    /// Parses statements and definitions, and stops at the first error.
    pub fn program(&self) -> Result<Program> {
        self.parser(Lexer::new(self).code()?).program()
    }

    /// Parses a program that may not be fit to run, and returns it with the errors that did not
    /// stop the parser.
    pub fn draft(mut self) -> Result<(Program, Errors)> {
        self.recovered_errors = Some(RefCell::default());
        let program = self.program();
        let recovered_errors = self.recovered_errors.unwrap_or_default().into_inner();
        match program {
            Ok(program) => Ok((program, recovered_errors)),
            Err(error) => Err(error.with_others(recovered_errors.all().iter().cloned())),
        }
    }

    /// In a draft, records any error so that parsing goes on. Otherwise it returns the error.
    fn recover(&self, outcome: Result<()>) -> Result<()> {
        let Some(recovered_errors) = &self.recovered_errors else { return outcome };
        recovered_errors.borrow_mut().take(outcome);
        Ok(())
    }

    /// Parses one expression, with nothing after it.
    pub fn expression(&self) -> Result<Expr> {
        self.parser(Lexer::new(self).code()?).lone_expression()
    }

    /// Parses the code as if it stood in double quotes, but with no escapes.
    pub fn interpolation(&self) -> Result<Expr> {
        self.parser(Lexer::new(self).bare_text()?).lone_expression()
    }

    /// Parses an EPP template, and also returns whether it has a parameter list. One without
    /// accepts any arguments.
    pub fn template(&self) -> Result<(Lambda, bool)> {
        self.parser(Lexer::new(self).template()?).template()
    }
}
