//! The syntax tree that the parser makes, and simple queries on it.

use std::sync::Arc;

use crate::model::Span;
use crate::puppet::value::{Regexp, Value};

/// A sequence of statements.
pub type Block = Vec<Expr>;

/// The contents of one file, or of one piece of code in a YAML plan.
pub struct Program {
    /// The statements that stand outside any definition.
    pub statements: Block,
    pub definitions: Vec<Definition>,
}

/// A plan, a function or a type alias, as a file defines it.
pub enum Definition {
    Plan { name: String, place: Span, lambda: Arc<Lambda> },
    Function { name: String, lambda: Arc<Lambda> },
    Alias { name: String, value: Expr },
}

/// An expression, and where it stands. Every statement is an expression too.
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
    /// The height of the tree below this node. The parser bounds it, and so the stack of every
    /// walk.
    pub(super) height: usize,
    /// Whether this is the last thing that its lambda evaluates, so that it may consume the
    /// lambda's variables.
    pub is_in_tail_position: bool,
}

/// The forms that an expression can have.
pub enum ExprKind {
    Literal(Value),
    Regex(Regexp),
    TypeName(String),
    Variable(String),
    /// A string with interpolation, as the parts that are joined.
    Text(Vec<Expr>),
    Array(Vec<Expr>),
    /// A hash, as its keys and values in turn.
    Hash(Vec<Expr>),
    /// `value[keys]`
    Access(Box<Expr>, Vec<Expr>),
    Not(Box<Expr>),
    Negate(Box<Expr>),
    /// `*array`, which spreads its items into the surrounding list.
    Splat(Box<Expr>),
    Binary(Operator, Box<[Expr; 2]>),
    /// An assignment, as its target and its value.
    Assign(Box<[Expr; 2]>),
    /// An `if` or an `unless`, as each condition with its block, and then the `else` block.
    If(Vec<(Expr, Block)>, Block),
    /// A `case` or a selector. A selector must find a match, and a `case` need not.
    Case {
        subject: Box<Expr>,
        branches: Vec<(Vec<Expr>, Block)>,
        is_selector: bool,
    },
    Call(Box<Call>),
    /// A value that a template writes to its output.
    Render(Box<Expr>),
    /// Something that only an `apply` block could hold, described as in "a resource".
    Catalog(&'static str),
    /// The braces after a call of `apply`. They are the whole body of the call's lambda.
    ApplyBlock(ApplyBlock),
}

/// The code of an `apply` block, which only Puppet itself evaluates.
pub struct ApplyBlock {
    pub code: String,
    /// Where the code starts.
    pub place: Span,
}

impl ApplyBlock {
    /// Returns every word that the code seems to use as a variable, in its own text or in an inline
    /// template.
    pub fn variables(&self) -> Vec<&str> {
        let after_sigils = self.code.split(['$', '@']).skip(1);
        let names = after_sigils.filter_map(|rest| {
            let rest =
                rest.strip_prefix('{').map_or(rest, str::trim_start).trim_start_matches("::");
            rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()
        });
        names.filter(|name| !name.is_empty()).collect()
    }
}

/// A binary operator.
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

/// A call of a function. `a.f(b)` is parsed as `f(a, b)`, and `Type(a)` as `new(Type, a)`.
pub struct Call {
    pub name: String,
    /// The span of the function's name.
    pub place: Span,
    pub arguments: Vec<Expr>,
    pub lambda: Option<Arc<Lambda>>,
    /// Whether the first argument was written before a dot.
    pub is_method: bool,
}

/// Code that has parameters: a lambda, or the whole of a plan, a function or a template.
pub struct Lambda {
    pub parameters: Vec<Parameter>,
    /// The declared type of the result.
    pub returns: Option<Expr>,
    pub body: Block,
}

/// One parameter of a `Lambda`.
pub struct Parameter {
    pub name: String,
    pub declared_type: Option<Expr>,
    pub default: Option<Expr>,
    /// Whether the parameter is written `*$name`, and so takes all the remaining arguments.
    pub captures_rest: bool,
}

impl Expr {
    /// Returns the text, if the expression is a string with no interpolation.
    pub fn as_text(&self) -> Option<&str> {
        match &self.kind {
            ExprKind::Literal(Value::String(text)) => Some(text),
            _ => None,
        }
    }

    pub fn as_variable(&self) -> Option<&str> {
        if let ExprKind::Variable(name) = &self.kind { Some(name) } else { None }
    }

    /// Returns each key, its span and its value, if the expression is a hash whose keys are all
    /// literal strings.
    pub fn entries(&self) -> Option<Vec<(&str, &Span, &Self)>> {
        let ExprKind::Hash(entries) = &self.kind else { return None };
        entries
            .as_chunks()
            .0
            .iter()
            .map(|[key, value]| Some((key.as_text()?, &key.span, value)))
            .collect()
    }

    /// Returns every variable that the expression names, in its lambdas too.
    pub fn variables(&self) -> Vec<&str> {
        if let ExprKind::ApplyBlock(block) = &self.kind {
            return block.variables();
        }
        self.as_variable().into_iter().chain(self.parts().flat_map(Self::variables)).collect()
    }

    /// Returns whether the expression has a call that passes the test.
    pub fn calls(&self, test: &impl Fn(&Call) -> bool) -> bool {
        matches!(&self.kind, ExprKind::Call(call) if test(call))
            || self.parts().any(|part| part.calls(test))
    }

    /// Returns the literal strings that the expression's value is put together from, with their
    /// spans.
    pub fn literal_texts(&self) -> Vec<(&str, &Span)> {
        match &self.kind {
            ExprKind::Text(parts) | ExprKind::Array(parts) | ExprKind::Hash(parts) => {
                parts.iter().flat_map(Self::literal_texts).collect()
            }
            _ => Vec::from_iter(self.as_text().map(|text| (text, &self.span))),
        }
    }

    /// Returns the expression's children, and those of its lambda.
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
    /// Returns the direct subexpressions in the order of the source, without those in a lambda.
    pub fn children(&self) -> Vec<&Expr> {
        match self {
            Self::Literal(_)
            | Self::Regex(_)
            | Self::TypeName(_)
            | Self::Variable(_)
            | Self::Catalog(_)
            | Self::ApplyBlock(_) => Vec::new(),
            Self::Text(items) | Self::Array(items) | Self::Hash(items) => items.iter().collect(),
            Self::Access(first, rest) => std::iter::once(&**first).chain(rest).collect(),
            Self::Not(one) | Self::Negate(one) | Self::Splat(one) | Self::Render(one) => vec![one],
            Self::Binary(_, operands) | Self::Assign(operands) => operands.iter().collect(),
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
    /// Returns whether an argument is a splat, in which case the arguments cannot be counted.
    pub fn has_splat(&self) -> bool {
        self.arguments.iter().any(|argument| matches!(argument.kind, ExprKind::Splat(_)))
    }
}

impl Lambda {
    /// Returns whether the lambda can be called with this many arguments.
    pub fn takes(&self, count: usize) -> bool {
        let all = &self.parameters;
        let needed = all.iter().filter(|it| it.default.is_none() && !it.captures_rest).count();
        needed <= count && (count <= all.len() || all.iter().any(|it| it.captures_rest))
    }

    /// Returns the block, if the lambda stands for the braces after a call of `apply`.
    pub fn as_apply_block(&self) -> Option<&ApplyBlock> {
        match &self.body[..] {
            [Expr { kind: ExprKind::ApplyBlock(block), .. }] => Some(block),
            _ => None,
        }
    }

    /// Returns the declared types, the defaults and the statements.
    pub fn children(&self) -> impl Iterator<Item = &Expr> {
        let declared =
            self.parameters.iter().flat_map(|it| it.declared_type.iter().chain(&it.default));
        declared.chain(&self.returns).chain(&self.body)
    }
}
