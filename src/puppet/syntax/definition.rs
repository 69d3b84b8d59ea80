//! Parses the definitions of plans, functions and type aliases, and lists of parameters.

use std::sync::Arc;

use super::lexer::Token;
use super::parser::Parser;
use super::validate::mark_tail_position;
use super::{Definition, Expr, ExprKind, Lambda, Parameter};
use crate::model::Result;

impl Parser<'_> {
    /// Parses a definition if one starts here, and returns whether one did.
    pub(super) fn definition(&mut self) -> Result<bool> {
        let start = self.range();
        let definition = match (self.peek(0), self.peek(1)) {
            (Token::Word(word), Token::Word(_)) if word == "plan" || word == "function" => {
                let is_plan = word == "plan";
                self.advance();
                let place = self.text.span(self.range());
                let name = self.word("a name")?;
                let parameters = if self.take("(") { self.parameters(")")? } else { Vec::new() };
                let lambda = self.lambda(parameters)?;
                if is_plan {
                    Definition::Plan { name, place, lambda }
                } else {
                    Definition::Function { name, lambda }
                }
            }
            (Token::Word(word), Token::TypeName(name)) if word == "type" && self.is_at(2, "=") => {
                let name = name.clone();
                self.skip(3);
                Definition::Alias { name, value: self.assignment()? }
            }
            _ => return Ok(false),
        };
        if self.depth > 0 {
            let hint = "give it a file of its own in plans/, functions/ or types/";
            return Err(self.text.error(start, "a definition cannot stand inside a block", hint));
        }
        self.definitions.push(definition);
        Ok(true)
    }

    /// Parses what follows a list of parameters: any return type, and the body.
    pub(super) fn lambda(&mut self, parameters: Vec<Parameter>) -> Result<Arc<Lambda>> {
        let returns = self.take(">>").then(|| self.parameter_type()).transpose()?;
        let mut body = self.block()?;
        mark_tail_position(&mut body);
        Ok(Arc::new(Lambda { parameters, returns, body }))
    }

    /// Parses parameters up to and including the symbol `close`.
    pub(super) fn parameters(&mut self, close: &str) -> Result<Vec<Parameter>> {
        let mut parameters = Vec::<Parameter>::new();
        self.list(close, |parser| {
            let declared_type = matches!(parser.peek(0), Token::TypeName(_))
                .then(|| parser.parameter_type())
                .transpose()?;
            let captures_rest = parser.take("*");
            let range = parser.range();
            let Token::Variable(name) = parser.peek(0) else {
                return Err(parser.unexpected("a parameter").hint("write `Type $name = default`"));
            };
            let name = name.clone();
            let refuse = |msg: String, hint| Err(parser.text.error(range, msg, hint));
            if name.contains(':') || !name.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
            {
                return refuse(
                    format!("${name} cannot be a parameter"),
                    "start its name with a small letter, and leave out any ::",
                );
            } else if name != "_" && parameters.iter().any(|other| other.name == name) {
                return refuse(format!("there are two parameters named ${name}"), "rename one");
            } else if parameters.last().is_some_and(|last| last.captures_rest) {
                return refuse(
                    format!("nothing is left for ${name}"),
                    "put the parameter with * last",
                );
            }
            parser.advance();
            let default = parser.take("=").then(|| parser.expression()).transpose()?;
            parameters.push(Parameter { name, declared_type, default, captures_rest });
            Ok(())
        })?;
        Ok(parameters)
    }

    fn parameter_type(&mut self) -> Result<Expr> {
        let start = self.range().start;
        let Token::TypeName(name) = self.peek(0) else {
            return Err(self.unexpected("a type"));
        };
        let kind = ExprKind::TypeName(name.clone());
        self.advance();
        let name = self.node(start, kind)?;
        if !self.take("[") {
            return Ok(name);
        }
        let arguments = self.arguments("]")?;
        self.node(start, ExprKind::Access(name.into(), arguments))
    }
}
