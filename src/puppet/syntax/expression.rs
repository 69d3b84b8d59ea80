//! Parses operators, from the loosest to the tightest, and the calls and indices that follow a
//! value.

use super::lexer::Token;
use super::parser::Parser;
use super::{Call, Expr, ExprKind, Operator};
use crate::model::Result;
use crate::puppet::value::Value;

/// The binary operators, each with its precedence. A higher one binds more tightly.
const OPERATORS: [(&str, Operator, u8); 18] = [
    ("or", Operator::Or, 1),
    ("and", Operator::And, 2),
    ("<", Operator::Less, 4),
    ("<=", Operator::AtMost, 4),
    (">", Operator::Greater, 4),
    (">=", Operator::AtLeast, 4),
    ("==", Operator::Equal, 5),
    ("!=", Operator::Unequal, 5),
    ("<<", Operator::ShiftLeft, 6),
    (">>", Operator::ShiftRight, 6),
    ("+", Operator::Add, 7),
    ("-", Operator::Subtract, 7),
    ("*", Operator::Multiply, 8),
    ("/", Operator::Divide, 8),
    ("%", Operator::Modulo, 8),
    ("=~", Operator::Match, 9),
    ("!~", Operator::Mismatch, 9),
    ("in", Operator::In, 10),
];
/// The precedence of the selector's `?`.
const SELECTOR: u8 = 3;

impl Operator {
    pub fn symbol(self) -> &'static str {
        OPERATORS.iter().find(|(_, it, _)| *it == self).map_or("", |(symbol, ..)| symbol)
    }
}

impl Parser<'_> {
    pub(super) fn assignment(&mut self) -> Result<Expr> {
        let start = self.range().start;
        let left = self.relationship()?;
        let range = start..self.end;
        if !self.take("=") {
            return Ok(left);
        }
        if !is_assignable(&left) {
            let hint = match left.kind {
                ExprKind::Literal(_) => {
                    "a variable starts with $, and a hash is written { key => value }"
                }
                _ => {
                    "only $name and [$a, $b] can; to change a hash, add another to it and name \
                     the sum"
                }
            };
            return Err(self.text.error(range, "this cannot be assigned to", hint));
        }
        let right = self.nested(Self::assignment)?;
        self.node(start, ExprKind::Assign(Box::new([left, right])))
    }

    pub(super) fn expression(&mut self) -> Result<Expr> {
        self.binary(0)
    }

    /// Parses an expression whose operators have at least the precedence `loosest`.
    fn binary(&mut self, loosest: u8) -> Result<Expr> {
        let start = self.range().start;
        let mut left = self.unary()?;
        loop {
            let found = OPERATORS
                .iter()
                .find(|(symbol, _, level)| *level >= loosest && self.is_at(0, symbol));
            if let Some((_, operator, level)) = found {
                self.advance();
                let right = self.binary(level + 1)?;
                left = self.node(start, ExprKind::Binary(*operator, Box::new([left, right])))?;
            } else if SELECTOR >= loosest && self.take("?") {
                let selector = self.selector(start, left)?;
                left = self.postfix(start, selector)?;
            } else {
                return Ok(left);
            }
        }
    }

    fn selector(&mut self, start: usize, subject: Expr) -> Result<Expr> {
        let mut branches = Vec::new();
        let mut branch = |parser: &mut Self| {
            let option = parser.expression()?;
            parser.expect("=>")?;
            branches.push((vec![option], vec![parser.expression()?]));
            Ok(())
        };
        if self.take("{") {
            self.list("}", branch)?
        } else {
            self.nested(&mut branch)?
        }
        self.check_choices(start, &branches)?;
        self.node(start, ExprKind::Case { subject: subject.into(), branches, is_selector: true })
    }

    fn unary(&mut self) -> Result<Expr> {
        let start = self.range().start;
        let kind = match self.peek(0) {
            Token::Symbol("!") => ExprKind::Not,
            Token::Symbol("-") => ExprKind::Negate,
            Token::Symbol("*") => ExprKind::Splat,
            Token::Output(_) | Token::Symbol("<%=") => return self.output(),
            _ => {
                let primary = self.primary()?;
                return self.postfix(start, primary);
            }
        };
        self.advance();
        let operand = self.nested(Self::unary)?;
        self.node(start, kind(operand.into()))
    }

    /// Parses a template's literal text, or a `<%= ... %>` tag.
    fn output(&mut self) -> Result<Expr> {
        let start = self.range().start;
        let printed = match self.advance() {
            Token::Output(text) => self.node(start, ExprKind::Literal(Value::from(text)))?,
            _ => {
                let printed = self.nested(Self::assignment)?;
                self.expect("%>").map(|()| printed)?
            }
        };
        self.node(start, ExprKind::Render(printed.into()))
    }

    fn postfix(&mut self, start: usize, mut left: Expr) -> Result<Expr> {
        loop {
            // After a blank, a bracket starts an array.
            let kind = if self.gap(0).is_empty() && self.take("[") {
                if self.is_at(0, "]") {
                    return Err(self.unexpected("an index or a key"));
                }
                ExprKind::Access(left.into(), self.arguments("]")?)
            } else if self.take(".") {
                let place = self.text.span(self.range());
                let name = self.word("a function's name")?;
                self.call(Call {
                    name,
                    place,
                    arguments: vec![left],
                    lambda: None,
                    is_method: true,
                })?
            } else if self.is_at_arguments() && is_a_type(&left) {
                let place = left.span.clone();
                self.call(Call {
                    name: "new".into(),
                    place,
                    arguments: vec![left],
                    lambda: None,
                    is_method: false,
                })?
            } else if self.is_at(0, "(") && self.gap(0).is_empty() {
                let hint =
                    "to call a function by a name that is worked out, write call($name, ...)";
                return Err(self.text.error(start..self.end, "this cannot be called", hint));
            } else if self.is_at(0, "<|") || self.is_at(0, "<<|") {
                self.collector()?
            } else {
                return Ok(left);
            };
            left = self.node(start, kind)?;
        }
    }

    /// Returns whether a call's arguments start here. At the start of a line, a bracket begins a
    /// new statement instead.
    pub(super) fn is_at_arguments(&self) -> bool {
        self.is_at(0, "(") && !self.gap(0).contains('\n')
    }

    /// Parses the arguments and the lambda that follow, if any do, and adds them to `call`.
    pub(super) fn call(&mut self, mut call: Call) -> Result<ExprKind> {
        if self.is_at_arguments() {
            self.advance();
            call.arguments.extend(self.arguments(")")?);
        }
        // `f() || g()` is a habit from other languages. It is not read as a lambda, so that its
        // error can suggest `or`.
        let is_or = self.is_at(1, "|") && !self.is_at(2, "{") && !self.is_at(2, ">>");
        if !is_or && self.take("|") {
            let parameters = self.parameters("|")?;
            call.lambda = Some(self.lambda(parameters)?);
        }
        Ok(ExprKind::Call(call.into()))
    }

    /// Parses arguments up to and including `close`. Adjacent pairs, as in `f(1, a => 2, b => 3)`,
    /// become one hash.
    pub(super) fn arguments(&mut self, close: &str) -> Result<Vec<Expr>> {
        let mut arguments = Vec::<Expr>::new();
        let mut open_hash = None;
        self.list(close, |parser| {
            let start = parser.range().start;
            let first = parser.key()?;
            if !parser.take("=>") {
                open_hash = None;
                arguments.push(first);
                return Ok(());
            }
            let earlier = open_hash.and_then(|_| arguments.pop()).map(|hash| hash.kind);
            let mut entries =
                if let Some(ExprKind::Hash(entries)) = earlier { entries } else { Vec::new() };
            entries.extend([first, parser.assignment()?]);
            arguments.push(parser.node(*open_hash.get_or_insert(start), ExprKind::Hash(entries))?);
            Ok(())
        })?;
        Ok(arguments)
    }
}

fn is_assignable(target: &Expr) -> bool {
    match &target.kind {
        ExprKind::Variable(name) => {
            !name.contains("::") && !name.starts_with(|c: char| c.is_ascii_digit())
        }
        ExprKind::Array(items) => items.iter().all(is_assignable),
        _ => false,
    }
}

fn is_a_type(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Access(inner, _) => matches!(inner.kind, ExprKind::TypeName(_)),
        other => matches!(other, ExprKind::TypeName(_)),
    }
}
