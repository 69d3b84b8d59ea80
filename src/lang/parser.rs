//! Parses type expressions and alias definitions. What the names mean is decided in `types`.

use std::ops::Range;

use super::lexer::{Token, tokenize};
use super::{Problem, SyntaxError};

const MAX_DEPTH: usize = 50;

pub struct Expr {
    pub kind: ExprKind,
    pub range: Range<usize>,
}

pub enum ExprKind {
    Type {
        name: String,
        parameters: Vec<Expr>,
    },
    /// Quoted, or a bare word.
    String(String),
    Regex(String),
    Integer(i64),
    Float(f64),
    Bool(bool),
    Default,
    Array(Vec<Expr>),
    Hash(Vec<(Expr, Expr)>),
}

pub fn parse_expression(text: &str) -> Result<Expr, SyntaxError> {
    Parser::new(text)?.last_expression()
}

/// Parses `type Some::Name = EXPRESSION` and gives the expression.
pub fn parse_alias(text: &str, name: &str) -> Result<Expr, SyntaxError> {
    let mut parser = Parser::new(text)?;
    parser.expect(&Token::Word("type".into()), "'type'")?;
    match parser.peek() {
        Token::TypeName(found) if found.eq_ignore_ascii_case(name) => parser.position += 1,
        _ => return Err(parser.unexpected("the name that the file's path stands for")),
    }
    parser.expect(&Token::Symbol("="), "'='")?;
    parser.last_expression()
}

/// `position` never passes the final `End` token.
struct Parser {
    tokens: Vec<(Token, Range<usize>)>,
    position: usize,
}

impl Parser {
    fn new(text: &str) -> Result<Self, SyntaxError> {
        Ok(Self { tokens: tokenize(text)?, position: 0 })
    }

    fn peek(&self) -> &Token {
        &self.tokens[self.position].0
    }

    fn accept(&mut self, token: &Token) -> bool {
        let found = self.peek() == token;
        self.position += usize::from(found);
        found
    }

    fn expect(&mut self, token: &Token, expected: &'static str) -> Result<(), SyntaxError> {
        if self.accept(token) { Ok(()) } else { Err(self.unexpected(expected)) }
    }

    fn unexpected(&self, expected: &'static str) -> SyntaxError {
        let (token, range) = &self.tokens[self.position];
        Problem::Expected { expected, found: token.to_string() }.at(range)
    }

    fn last_expression(&mut self) -> Result<Expr, SyntaxError> {
        let expr = self.expression(0)?;
        if *self.peek() == Token::End { Ok(expr) } else { Err(self.unexpected("the end")) }
    }

    fn expression(&mut self, depth: usize) -> Result<Expr, SyntaxError> {
        let (token, range) = self.tokens[self.position].clone();
        if depth > MAX_DEPTH {
            return Err(Problem::TooDeep.at(&range));
        }
        if matches!(token, Token::End | Token::Symbol("=>" | "=" | "]" | "}" | ",")) {
            return Err(self.unexpected("a type or a value"));
        }
        self.position += 1;
        let item = |parser: &mut Self| parser.expression(depth + 1);
        let kind = match token {
            Token::TypeName(name) => {
                let open = self.accept(&Token::Symbol("["));
                let parameters = if open { self.items("]", item)? } else { Vec::new() };
                ExprKind::Type { name, parameters }
            }
            Token::Word(word) if word == "default" => ExprKind::Default,
            Token::Word(word) => word.parse().map_or(ExprKind::String(word), ExprKind::Bool),
            Token::String(text) => ExprKind::String(text),
            Token::Regex(text) => ExprKind::Regex(text),
            Token::Integer(number) => ExprKind::Integer(number),
            Token::Float(number) => ExprKind::Float(number),
            Token::Symbol("[") => ExprKind::Array(self.items("]", item)?),
            Token::Symbol(_) | Token::End => ExprKind::Hash(self.items("}", |parser| {
                let key = item(parser)?;
                parser.expect(&Token::Symbol("=>"), "'=>'")?;
                Ok((key, item(parser)?))
            })?),
        };
        Ok(Expr { kind, range: range.start..self.tokens[self.position - 1].1.end })
    }

    /// Items separated by commas, of which the last may have one too, up to `close`.
    fn items<T>(
        &mut self,
        close: &'static str,
        item: impl Fn(&mut Self) -> Result<T, SyntaxError>,
    ) -> Result<Vec<T>, SyntaxError> {
        let mut items = Vec::new();
        while !self.accept(&Token::Symbol(close)) {
            items.push(item(self)?);
            if !self.accept(&Token::Symbol(",")) && *self.peek() != Token::Symbol(close) {
                return Err(self.unexpected(if close == "]" {
                    "',' or ']'"
                } else {
                    "',' or '}'"
                }));
            }
        }
        Ok(items)
    }
}
