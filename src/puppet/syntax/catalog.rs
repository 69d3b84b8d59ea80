//! Parses resources, classes and the other parts of a catalog. They are read only so that a plan
//! with an `apply` block can be loaded, and their contents are dropped.

use super::lexer::Token;
use super::parser::Parser;
use super::{Expr, ExprKind};
use crate::model::Result;

impl Parser<'_> {
    /// Parses an expression or a resource, and any more that follow it after arrows.
    pub(super) fn relationship(&mut self) -> Result<Expr> {
        let start = self.range().start;
        let mut left = self.resource()?;
        while ["->", "~>", "<-", "<~"].iter().any(|arrow| self.take(arrow)) {
            self.resource()?;
            left = self.node(start, ExprKind::Catalog("a relationship"))?;
        }
        Ok(left)
    }

    fn resource(&mut self) -> Result<Expr> {
        let start = self.range().start;
        if let Some(what) = self.container()? {
            return self.node(start, ExprKind::Catalog(what));
        }
        let is_virtual = self.take("@") || self.take("@@");
        let head = self.expression()?;
        if !is_virtual && !self.is_at(0, "{") {
            return Ok(head);
        }
        let resource = self.node(start, ExprKind::Catalog("a resource"));
        self.expect("{")?;
        self.nested(|parser| {
            parser.attributes()?;
            while !parser.take("}") {
                parser.expression()?;
                parser.expect(":")?;
                parser.attributes()?;
                if !parser.take(";") && !parser.is_at(0, "}") {
                    return Err(parser.unexpected("',' or '}'"));
                }
            }
            resource
        })
    }

    fn attributes(&mut self) -> Result<()> {
        while matches!(self.peek(0), Token::Word(_) | Token::Symbol("*"))
            && (self.is_at(1, "=>") || self.is_at(1, "+>"))
        {
            self.skip(2);
            self.expression()?;
            if !self.take(",") {
                break;
            }
        }
        Ok(())
    }

    /// Parses a class, a defined type or a node if one starts here, and returns which it was.
    fn container(&mut self) -> Result<Option<&'static str>> {
        let (what, names_one) = match (self.peek(0), self.peek(1)) {
            (Token::Word(word), Token::Word(_)) if word == "class" => ("a class", true),
            (Token::Word(word), Token::Word(_)) if word == "define" => ("a defined type", true),
            (Token::Word(word), Token::Word(_) | Token::Text(_) | Token::Regex(_))
                if word == "node" =>
            {
                ("a node", false)
            }
            _ => return Ok(None),
        };
        self.skip(2);
        while !names_one && (self.take(",") || self.take(".")) && !self.is_at(0, "{") {
            self.advance();
        }
        if self.take("(") {
            self.parameters(")")?;
        }
        if self.take("inherits") {
            self.advance();
        }
        self.block().map(|_| Some(what))
    }

    /// Parses the `<| ... |>` or `<<| ... |>>` after a resource type.
    pub(super) fn collector(&mut self) -> Result<ExprKind> {
        let close = if matches!(self.advance(), Token::Symbol("<|")) { "|>" } else { "|>>" };
        if !self.take(close) {
            self.nested(Self::expression)?;
            self.expect(close)?;
        }
        Ok(ExprKind::Catalog("a collector"))
    }
}
