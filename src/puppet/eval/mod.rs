//! Evaluates a syntax tree.
//!
//! Evaluation is asynchronous, so that a host's function can wait for its targets while other parts
//! of the plan go on. The depth of nesting and the size of each value are bounded, so no code can
//! exhaust the stack or the memory.

mod access;
mod call;
mod closure;
mod control;
mod members;
mod operators;
mod scope;

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

pub use call::{FunctionCall, RubyCall, suggest_member};
pub use closure::Closure;
pub use members::{is_member, read_member};
pub use operators::arithmetic;
pub use scope::{SHELL_VARIABLE_HINT, Scope};

use super::definitions::Definitions;
use super::eval_error;
use super::functions::Declarations;
use super::syntax::{Expr, ExprKind, Operator};
use super::value::Value;
use crate::model::{Error, Result, Source, Span, Target, kind};

/// The most expressions that may be under evaluation, one inside another, through all calls.
const MAX_DEPTH: usize = 2000;

/// The reason why an evaluation ended early: an error, or a jump on its way to its destination.
pub enum Stop {
    Error(Error),
    /// `return()` leaves the function or the plan.
    Return(Value),
    /// `next()` leaves the lambda.
    Next(Value),
    /// `break()` leaves the loop.
    Break,
}

/// The outcome of evaluating code, which may jump as well as fail.
pub type Flow<T = Value> = Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl Stop {
    fn at(self, place: &Span) -> Self {
        if let Self::Error(error) = self { Self::Error(error.at(place)) } else { self }
    }

    /// Turns a `Stop` that has reached the edge of a function or a plan into its outcome.
    pub fn returned(self) -> Result<Value> {
        match self {
            Self::Error(error) => Err(error),
            Self::Return(value) | Self::Next(value) => Ok(value),
            Self::Break => Err(eval_error(
                "break() is not inside a loop",
                "use return() to leave a plan or a function",
            )),
        }
    }
}

/// All that the language needs from the program that runs it.
pub trait Host {
    /// Returns the functions that the host adds to the language's.
    fn functions(&self) -> &'static dyn Declarations;

    /// Carries out a call of one of `functions`.
    fn call<'a>(&'a self, call: FunctionCall<'a>) -> LocalBoxFuture<'a, Flow>;

    /// Carries out a call of a function that a module defines in Ruby.
    fn call_ruby<'a>(&'a self, call: RubyCall<'a>) -> LocalBoxFuture<'a, Flow>;

    /// Fails once nothing new may start, as after an interrupt. The evaluator asks before each call
    /// of a lambda or of a module's function.
    fn check_running(&self) -> Result<()>;

    /// Returns the target as it is now, after any change to the inventory.
    fn current(&self, target: &Arc<Target>) -> Arc<Target>;

    /// Keeps the value out of the output if it is `Sensitive`. The evaluator calls this when it
    /// makes a value with `new`, and when it unwraps one.
    fn conceal(&self, secret: &Value);

    /// Reports a statement that a dry run skips, because it cannot tell what that would do.
    fn report_skipped(&self, statement: &Span, reason: &Error);

    /// Reads the EPP template that a reference such as `module/file.epp` names.
    fn template(&self, reference: &str) -> Result<Arc<Source>>;
}

/// The context in which an expression is evaluated, apart from its variables. Each nested
/// expression gets a copy with a greater depth.
#[derive(Clone, Copy)]
pub struct Evaluator<'a> {
    pub definitions: &'a Definitions,
    /// This may be `None` for code that `is_pure`.
    pub host: Option<&'a dyn Host>,
    /// How many expressions surround the one that is being evaluated.
    pub depth: usize,
}

impl<'a> Evaluator<'a> {
    /// Evaluates code that `is_pure`, and that therefore needs no host and never waits.
    pub fn evaluate_now(definitions: &Definitions, code: &[Expr], scope: &Scope) -> Result<Value> {
        let outcome =
            Evaluator { definitions, host: None, depth: 0 }.block(code, scope).now_or_never();
        outcome.unwrap_or_else(|| Err(no_host().into())).or_else(Stop::returned)
    }

    /// Evaluates one expression within the limits, and gives any error the expression's place.
    fn eval<'e>(self, expr: &'e Expr, scope: &'e Scope) -> LocalBoxFuture<'e, Flow>
    where
        'a: 'e,
    {
        Box::pin(async move {
            let value = if self.depth < MAX_DEPTH {
                Self { depth: self.depth + 1, ..self }.value(expr, scope).await
            } else {
                let msg = format!("calls and expressions are nested more than {MAX_DEPTH} deep");
                let hint = "look for a function or a plan that calls itself without end";
                Err(eval_error(msg, hint).into())
            };
            value.and_then(|value| Ok(value.within_limits()?)).map_err(|stop| stop.at(&expr.span))
        })
    }

    /// Does the work of `eval`. The larger cases are boxed, so that the others need little stack.
    async fn value(self, expr: &Expr, scope: &Scope) -> Flow {
        Ok(match &expr.kind {
            ExprKind::Literal(value) => value.clone(),
            ExprKind::Regex(regexp) => Value::Regexp(regexp.clone()),
            ExprKind::TypeName(name) => self.definitions.named(name)?.into(),
            ExprKind::Variable(name) => scope.read(name)?,
            ExprKind::Catalog(what) => return Err(outside_apply(what).into()),
            ExprKind::ApplyBlock(_) => return Err(outside_apply("this code").into()),
            ExprKind::Call(call) => Box::pin(self.call(call, expr, scope)).await?,
            ExprKind::If(branches, otherwise) => {
                Box::pin(self.conditional(branches, otherwise, scope)).await?
            }
            ExprKind::Case { subject, branches, is_selector } => {
                Box::pin(self.case(subject, branches, *is_selector, scope)).await?
            }
            ExprKind::Array(items) => self.list(items, scope).await?.into(),
            ExprKind::Access(receiver, keys) => {
                access::access(&self.eval(receiver, scope).await?, &self.list(keys, scope).await?)?
            }
            ExprKind::Assign(sides) => {
                let value = self.eval(&sides[1], scope).await?;
                scope.assign(&sides[0], &value)?;
                value
            }
            ExprKind::Binary(operator @ (Operator::And | Operator::Or), sides) => {
                let first = self.eval(&sides[0], scope).await?.known()?.is_true();
                let short_circuits = first == (*operator == Operator::Or);
                if short_circuits {
                    first.into()
                } else {
                    self.eval(&sides[1], scope).await?.known()?.is_true().into()
                }
            }
            other => {
                let mut operands = Vec::new();
                let mut size = 0;
                for child in other.children() {
                    let operand = self.eval(child, scope).await?;
                    // The parts of a hash or a string all end up in it, but those of an operator
                    // need not.
                    if !matches!(other, ExprKind::Binary(..)) {
                        size += operand.extent().size;
                        Value::check_size(size)?;
                    }
                    operands.push(operand);
                }
                if expr.is_in_tail_position
                    && let ExprKind::Binary(_, sides) = other
                {
                    scope.release(&sides[0]);
                }
                operators::apply(other, operands, scope)?
            }
        })
    }

    /// Evaluates the items of an array or the arguments of a call. A splat adds each of its items.
    async fn list(self, items: &[Expr], scope: &Scope) -> Flow<Vec<Value>> {
        let mut values = Vec::with_capacity(items.len());
        let mut size = 0;
        for item in items {
            let value = self.eval(item, scope).await?;
            size += value.extent().size;
            Value::check_size(size)?;
            match (&item.kind, value) {
                (ExprKind::Splat(_), Value::Array(inner)) => values.extend(inner.iter().cloned()),
                (ExprKind::Splat(_), other) => values.push(other.known()?),
                (_, value) => values.push(value),
            }
        }
        Ok(values)
    }

    /// Returns the host, or fails if there is none.
    pub fn host(self) -> Result<&'a dyn Host> {
        self.host.ok_or_else(no_host)
    }
}

fn no_host() -> Error {
    eval_error("this cannot be done here", "do it in an `eval` step")
}

/// Returns the error for a part of a catalog, such as "a resource", that stands in a plan.
pub fn outside_apply(what: &str) -> Error {
    Error::new(kind::UNSUPPORTED, format!("{what} can only stand in an apply block"))
        .hint("put it in `apply($targets) { ... }`; or a hash or a call may lack its brackets")
}
