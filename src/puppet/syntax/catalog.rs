//! Resources, classes and the rest of what describes a catalog. It is read so that a plan with an
//! `apply` block can be loaded, and then dropped.

use super::lexer::Token;
use super::parser::Parser;
use super::{Expr, ExprKind};
use crate::model::Result;

impl Parser<'_> {
    pub(super) fn relationship(&mut self) -> Result<Expr> {
        let (start, mut left) = (self.range().start, self.resource()?);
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
            (0..2).for_each(|_| drop(self.advance()));
            self.expression()?;
            if !self.take(",") {
                break;
            }
        }
        Ok(())
    }

    /// A class, a defined type or a node, if one starts here.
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
        self.advance();
        self.advance();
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

    pub(super) fn collector(&mut self) -> Result<ExprKind> {
        let close = if matches!(self.advance(), Token::Symbol("<|")) { "|>" } else { "|>>" };
        if !self.take(close) {
            self.nested(Self::expression)?;
            self.expect(close)?;
        }
        Ok(ExprKind::Catalog("a collector"))
    }
}
