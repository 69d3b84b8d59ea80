//! Puppet's grammar. All of it is read, but of resources and classes only their place is kept.

mod catalog;
mod definition;
mod expression;
mod lexer;
mod parser;
mod primary;
mod strings;
mod template;
mod tree;
mod validate;

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

pub use tree::{Block, Call, Definition, Expr, ExprKind, Lambda, Operator, Parameter, Program};
pub use validate::is_variable_name;

use crate::model::{Error, Errors, Result, Source, Span, kind};
use lexer::{Lexeme, Lexer};
use parser::Parser;

/// Of brackets, blocks and strings. It bounds the parser's stack.
const MAX_NESTING: usize = 100;

/// Code, and where it stands.
pub struct SourceText<'a> {
    code: &'a str,
    place: Span,
    /// Where `code` starts in its source, if it stands there as it is.
    offset: Option<usize>,
    /// In a draft, the mistakes after which the rest can still be read.
    recovered_errors: Option<RefCell<Errors>>,
}

impl<'a> SourceText<'a> {
    pub fn whole(source: &'a Arc<Source>) -> Self {
        let place = Span::new(source, 0..source.text.len());
        Self { code: &source.text, place, offset: Some(0), recovered_errors: None }
    }

    /// For the value of a YAML or JSON string, whose escapes and indentation are gone.
    pub fn within(code: &'a str, place: &Span) -> Self {
        let offset = place.text().find(code).map(|at| place.range().start + at);
        Self { code, place: place.clone(), offset, recovered_errors: None }
    }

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

    pub fn program(&self) -> Result<Program> {
        self.parser(Lexer::new(self).code()?).program()
    }

    /// A program that may not be fit to run, with what is wrong in it.
    pub fn draft(mut self) -> Result<(Program, Errors)> {
        self.recovered_errors = Some(RefCell::default());
        let (program, recovered_errors) =
            (self.program(), self.recovered_errors.unwrap_or_default().into_inner());
        match program {
            Ok(program) => Ok((program, recovered_errors)),
            Err(error) => Err(error.with_others(recovered_errors.all().iter().cloned())),
        }
    }

    fn recover(&self, outcome: Result<()>) -> Result<()> {
        let Some(recovered_errors) = &self.recovered_errors else { return outcome };
        recovered_errors.borrow_mut().take(outcome);
        Ok(())
    }

    /// One expression and nothing else.
    pub fn expression(&self) -> Result<Expr> {
        self.parser(Lexer::new(self).code()?).lone_expression()
    }

    /// As if it stood in double quotes, but with no escapes.
    pub fn interpolation(&self) -> Result<Expr> {
        self.parser(Lexer::new(self).bare_text()?).lone_expression()
    }

    /// An EPP template. Without a list of parameters it takes any, and `bool` is false.
    pub fn template(&self) -> Result<(Lambda, bool)> {
        self.parser(Lexer::new(self).template()?).template()
    }
}
