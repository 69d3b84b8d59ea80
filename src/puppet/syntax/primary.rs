//! Parses the expressions that start with a token of their own: literals, variables, collections,
//! plain calls, `if` and `case`.

use super::lexer::{StringPiece, Token};
use super::parser::Parser;
use super::validate::check_keys;
use super::{Call, Expr, ExprKind};
use crate::model::Result;
use crate::puppet::value::{Regexp, Value};

/// The keywords that cannot stand as a bare word.
const NOT_VALUES: [&str; 11] =
    ["and", "or", "in", "else", "elsif", "inherits", "class", "define", "node", "attr", "private"];

impl Parser<'_> {
    pub(super) fn primary(&mut self) -> Result<Expr> {
        let range = self.range();
        match self.peek(0) {
            // The one exception is a resource such as `class { 'name': }`.
            Token::Word(word)
                if NOT_VALUES.contains(&word.as_str())
                    && !(word == "class" && self.is_at(1, "{")) =>
            {
                return Err(self
                    .unexpected("a value")
                    .hint(format!("if the word is meant as text, write '{word}'")));
            }
            Token::Variable(name) => self.text.recover(self.check_variable(name, range.clone()))?,
            Token::Symbol(symbol) if !["[", "{", "("].contains(symbol) => {
                return Err(self.unexpected("a value"));
            }
            Token::End => return Err(self.unexpected("a value")),
            _ => {}
        }
        let kind = match self.advance() {
            Token::Integer(number) => ExprKind::Literal(Value::Integer(number)),
            Token::Float(number) => ExprKind::Literal(Value::Float(number)),
            Token::Regex(source) => ExprKind::Regex(Regexp::new(&source)),
            Token::TypeName(name) => ExprKind::TypeName(name),
            Token::Variable(name) => ExprKind::Variable(name),
            Token::Text(pieces) => self.string(range.start, pieces)?,
            Token::Symbol("[") => ExprKind::Array(self.arguments("]")?),
            Token::Symbol("{") => self.hash()?,
            Token::Word(word) => match word.as_str() {
                "true" | "false" => ExprKind::Literal(Value::Bool(word == "true")),
                "undef" => ExprKind::Literal(Value::Undef),
                "default" => ExprKind::Literal(Value::Default),
                "if" | "unless" => self.nested(|parser| parser.conditional(word == "unless"))?,
                "case" => self.nested(Self::case)?,
                _ if self.is_at_arguments() => {
                    let is_apply = word == "apply";
                    let place = self.text.span(range.clone());
                    let mut call = self.call(Call {
                        name: word,
                        place,
                        arguments: Vec::new(),
                        lambda: None,
                        is_method: false,
                    })?;
                    if let ExprKind::Call(call) = &mut call
                        && is_apply
                        && call.lambda.is_none()
                        && self.is_at(0, "{")
                    {
                        call.lambda = Some(self.apply_block()?.into());
                    }
                    call
                }
                _ => ExprKind::Literal(word.into()),
            },
            _ => {
                let inner = self.nested(Self::assignment)?;
                return self.expect(")").map(|()| inner);
            }
        };
        self.node(range.start, kind)
    }

    /// Parses a hash's key, or an argument that may be one. Before `=>`, a keyword that is not a
    /// value is a word like any other.
    pub(super) fn key(&mut self) -> Result<Expr> {
        let start = self.range().start;
        let is_value = ["true", "false", "undef", "default"].iter().any(|it| self.is_at(0, it));
        if !is_value && matches!(self.peek(0), Token::Word(_)) && self.is_at(1, "=>") {
            let word = self.word("a key")?;
            return self.node(start, ExprKind::Literal(word.into()));
        }
        self.assignment()
    }

    fn hash(&mut self) -> Result<ExprKind> {
        let mut entries = Vec::new();
        self.list("}", |parser| {
            entries.push(parser.key()?);
            parser.expect("=>")?;
            entries.push(parser.assignment()?);
            Ok(())
        })?;
        self.text.recover(check_keys(&entries)).map(|()| ExprKind::Hash(entries))
    }

    fn string(&mut self, start: usize, mut pieces: Vec<StringPiece>) -> Result<ExprKind> {
        if let [StringPiece::Plain(text)] = &mut pieces[..] {
            return Ok(ExprKind::Literal(std::mem::take(text).into()));
        }
        let part = |piece| match piece {
            StringPiece::Plain(text) => self.node(start, ExprKind::Literal(Value::from(text))),
            StringPiece::Code(lexemes) => {
                self.nested(|it| Parser::new(it.text, lexemes, it.depth).lone_expression())
            }
        };
        pieces.into_iter().map(part).collect::<Result<_>>().map(ExprKind::Text)
    }

    fn conditional(&mut self, is_negated: bool) -> Result<ExprKind> {
        let start = self.range().start;
        let test = self.expression()?;
        let test = if is_negated { self.node(start, ExprKind::Not(test.into()))? } else { test };
        let mut branches = vec![(test, self.block()?)];
        while !is_negated && self.take("elsif") {
            branches.push((self.expression()?, self.block()?));
        }
        if self.is_at(0, "else") && self.is_at(1, "if") {
            return Err(self.text.error(self.range(), "`else` needs a block", "write `elsif`"));
        }
        Ok(ExprKind::If(branches, if self.take("else") { self.block()? } else { Vec::new() }))
    }

    fn case(&mut self) -> Result<ExprKind> {
        let start = self.range().start;
        let subject = self.expression()?;
        let mut branches = Vec::new();
        self.expect("{")?;
        while !self.take("}") {
            let mut options = Vec::new();
            self.list(":", |parser| parser.expression().map(|option| options.push(option)))?;
            branches.push((options, self.block()?));
        }
        self.check_choices(start, &branches)?;
        Ok(ExprKind::Case { subject: subject.into(), branches, is_selector: false })
    }
}
