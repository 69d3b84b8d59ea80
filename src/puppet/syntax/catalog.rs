//! Parses resources, classes and the other parts of a catalog. Their contents are dropped, since
//! Puppet itself compiles an `apply` block from its text.

use super::lexer::Token;
use super::parser::Parser;
use super::{ApplyBlock, Expr, ExprKind, Heredoc, Lambda};
use crate::model::Result;
use crate::puppet::eval_error;

const CLASS: &str = "a class";
const DEFINED_TYPE: &str = "a defined type";

impl Parser<'_> {
    /// Parses the braces after a call of `apply`, and returns a lambda that holds their text.
    pub(super) fn apply_block(&mut self) -> Result<Lambda> {
        let open = self.range();
        for statement in self.block()? {
            if let ExprKind::Catalog(what @ (CLASS | DEFINED_TYPE)) = statement.kind {
                let error = eval_error(
                    format!("{what} cannot be defined in an apply block"),
                    "move it to the manifests folder of a module, or of the project",
                );
                self.text.recover(Err(error.at(&statement.span)))?;
            }
        }
        let code = self.code_between(open.end, self.end - 1);
        let block = ApplyBlock { code, place: self.text.span(open.end..open.end) };
        let body = vec![self.node(open.start, ExprKind::ApplyBlock(block))?];
        Ok(Lambda { parameters: Vec::new(), returns: None, body })
    }

    /// Returns the code between two offsets. A heredoc's text follows the line that opens it, and so
    /// may lie inside although the heredoc does not, or the other way round.
    fn code_between(&self, start: usize, end: usize) -> String {
        let text = |range| self.text.code.get(range).unwrap_or_default();
        let mut code = String::new();
        let mut later_texts = String::new();
        let mut copied = start;
        for Heredoc { opening, body } in self.text.heredocs.borrow().iter() {
            match [opening, &body.start].map(|offset| (start..end).contains(offset)) {
                [false, true] => {
                    code += text(copied..body.start);
                    copied = body.end;
                }
                [true, false] => later_texts += text(body.clone()),
                _ => {}
            }
        }
        format!("{code}{}\n{later_texts}", text(copied..end))
    }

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
            (Token::Word(word), Token::Word(_)) if word == "class" => (CLASS, true),
            (Token::Word(word), Token::Word(_)) if word == "define" => (DEFINED_TYPE, true),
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
