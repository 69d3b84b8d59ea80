//! What the parser makes.

use std::sync::Arc;

use crate::model::Span;
use crate::puppet::value::{Regexp, Value};

pub type Block = Vec<Expr>;

pub struct Program {
    pub statements: Block,
    pub definitions: Vec<Definition>,
}

pub enum Definition {
    Plan { name: String, place: Span, lambda: Arc<Lambda> },
    Function { name: String, lambda: Arc<Lambda> },
    Alias { name: String, value: Expr },
}

pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
    /// Of the tree below it. The parser bounds it, and so every walk's stack.
    pub(super) height: usize,
    /// Nothing of its lambda is evaluated after it, so it may use up the variables.
    pub is_in_tail_position: bool,
}

pub enum ExprKind {
    Literal(Value),
    Regex(Regexp),
    TypeName(String),
    Variable(String),
    /// A string with values in it.
    Text(Vec<Expr>),
    Array(Vec<Expr>),
    /// Keys and values in turn.
    Hash(Vec<Expr>),
    Access(Box<Expr>, Vec<Expr>),
    Not(Box<Expr>),
    Negate(Box<Expr>),
    Splat(Box<Expr>),
    Binary(Operator, Box<[Expr; 2]>),
    Assign(Box<[Expr; 2]>),
    /// Each condition with its block, and then the `else`.
    If(Vec<(Expr, Block)>, Block),
    /// A selector must find a match, and a `case` need not.
    Case {
        subject: Box<Expr>,
        branches: Vec<(Vec<Expr>, Block)>,
        is_selector: bool,
    },
    Call(Box<Call>),
    /// A template's output.
    Render(Box<Expr>),
    /// Something that only `apply` could use, such as "a resource".
    Catalog(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Or,
    And,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Equal,
    Unequal,
    ShiftLeft,
    ShiftRight,
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    Match,
    Mismatch,
    In,
}

/// `a.f(b)` is `f(a, b)`, and `Type(a)` is `new(Type, a)`.
pub struct Call {
    pub name: String,
    pub place: Span,
    pub arguments: Vec<Expr>,
    pub lambda: Option<Arc<Lambda>>,
    pub is_method: bool,
}

/// Also the body of a plan, a function or a template.
pub struct Lambda {
    pub parameters: Vec<Parameter>,
    pub returns: Option<Expr>,
    pub body: Block,
}

pub struct Parameter {
    pub name: String,
    pub declared_type: Option<Expr>,
    pub default: Option<Expr>,
    pub captures_rest: bool,
}

impl Expr {
    pub fn as_text(&self) -> Option<&str> {
        match &self.kind {
            ExprKind::Literal(Value::String(text)) => Some(text),
            _ => None,
        }
    }

    pub fn as_variable(&self) -> Option<&str> {
        if let ExprKind::Variable(name) = &self.kind { Some(name) } else { None }
    }

    /// Those of a hash whose keys are all plain text, with the place of each key.
    pub fn entries(&self) -> Option<Vec<(&str, &Span, &Self)>> {
        let ExprKind::Hash(entries) = &self.kind else { return None };
        entries
            .as_chunks()
            .0
            .iter()
            .map(|[key, value]| Some((key.as_text()?, &key.span, value)))
            .collect()
    }

    /// Every variable that is named in it.
    pub fn variables(&self) -> Vec<&str> {
        self.as_variable().into_iter().chain(self.parts().flat_map(Self::variables)).collect()
    }

    /// Whether it has a call of a function whose name passes the test.
    pub fn calls(&self, test: &impl Fn(&str) -> bool) -> bool {
        matches!(&self.kind, ExprKind::Call(call) if test(&call.name))
            || self.parts().any(|part| part.calls(test))
    }

    /// The plain text that its value is put together from, with the place of each piece.
    pub fn literal_texts(&self) -> Vec<(&str, &Span)> {
        match &self.kind {
            ExprKind::Text(parts) | ExprKind::Array(parts) | ExprKind::Hash(parts) => {
                parts.iter().flat_map(Self::literal_texts).collect()
            }
            _ => Vec::from_iter(self.as_text().map(|text| (text, &self.span))),
        }
    }

    /// Its children, and those of its lambda.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let in_lambda = self.kind.lambda().into_iter().flat_map(Lambda::children);
        self.kind.children().into_iter().chain(in_lambda)
    }
}

impl Operator {
    pub fn is_arithmetic(self) -> bool {
        matches!(self, Self::Add | Self::Subtract | Self::Multiply | Self::Divide | Self::Modulo)
    }
}

impl ExprKind {
    /// In the order of the source, and without those in a lambda.
    pub fn children(&self) -> Vec<&Expr> {
        match self {
            Self::Literal(_)
            | Self::Regex(_)
            | Self::TypeName(_)
            | Self::Variable(_)
            | Self::Catalog(_) => Vec::new(),
            Self::Text(items) | Self::Array(items) | Self::Hash(items) => items.iter().collect(),
            Self::Access(first, rest) => std::iter::once(&**first).chain(rest).collect(),
            Self::Not(one) | Self::Negate(one) | Self::Splat(one) | Self::Render(one) => vec![one],
            Self::Binary(_, both) | Self::Assign(both) => both.iter().collect(),
            Self::If(branches, otherwise) => {
                let branches =
                    branches.iter().flat_map(|(test, block)| std::iter::once(test).chain(block));
                branches.chain(otherwise).collect()
            }
            Self::Case { subject, branches, .. } => {
                let branches =
                    branches.iter().flat_map(|(options, block)| options.iter().chain(block));
                std::iter::once(&**subject).chain(branches).collect()
            }
            Self::Call(call) => call.arguments.iter().collect(),
        }
    }

    pub fn lambda(&self) -> Option<&Lambda> {
        match self {
            Self::Call(call) => call.lambda.as_deref(),
            _ => None,
        }
    }
}

impl Call {
    /// Then its arguments cannot be counted.
    pub fn has_splat(&self) -> bool {
        self.arguments.iter().any(|argument| matches!(argument.kind, ExprKind::Splat(_)))
    }
}

impl Lambda {
    pub fn takes(&self, count: usize) -> bool {
        let all = &self.parameters;
        let needed = all.iter().filter(|it| it.default.is_none() && !it.captures_rest).count();
        needed <= count && (count <= all.len() || all.iter().any(|it| it.captures_rest))
    }

    pub fn children(&self) -> impl Iterator<Item = &Expr> {
        let declared =
            self.parameters.iter().flat_map(|it| it.declared_type.iter().chain(&it.default));
        declared.chain(&self.returns).chain(&self.body)
    }
}
