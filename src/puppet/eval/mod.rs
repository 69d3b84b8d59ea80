//! Evaluates a tree. It is asynchronous so that a host's function can wait for its targets while
//! other parts of the plan go on.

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

pub use call::{FunctionCall, suggest_member};
pub use closure::Closure;
pub use members::is_member;
pub use operators::arithmetic;
pub use scope::{SHELL_VARIABLE_HINT, Scope};

use super::definitions::Definitions;
use super::eval_error;
use super::functions::Declarations;
use super::syntax::{Expr, ExprKind, Operator};
use super::value::Value;
use crate::model::{Error, Result, Source, Span, Target, kind};

/// Of expressions that are being evaluated, one inside another, through all calls.
const MAX_DEPTH: usize = 2000;

/// Why an evaluation did not come to its end.
pub enum Stop {
    Error(Error),
    Return(Value),
    Next(Value),
    Break,
}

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

    /// At the end of a function or a plan.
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

/// The world outside the language.
pub trait Host {
    /// Returns the functions that the host adds to the language's.
    fn functions(&self) -> &'static dyn Declarations;

    /// Carries out a call of one of `functions`.
    fn call<'a>(&'a self, call: FunctionCall<'a>) -> LocalBoxFuture<'a, Flow>;

    /// Fails once nothing new may start. It is asked before each call of a lambda or a function.
    fn check_running(&self) -> Result<()>;

    /// The target as it is now, after any change to the inventory.
    fn current(&self, target: &Arc<Target>) -> Arc<Target>;

    /// A value has been made sensitive, or has been unwrapped.
    fn conceal(&self, secret: &Value);

    /// A dry run cannot tell what the statement would do.
    fn report_skipped(&self, statement: &Span, why: &Error);

    fn template(&self, reference: &str) -> Result<Arc<Source>>;
}

#[derive(Clone, Copy)]
pub struct Evaluator<'a> {
    pub definitions: &'a Definitions,
    /// Code that `is_pure` needs none.
    pub host: Option<&'a dyn Host>,
    pub depth: usize,
}

impl<'a> Evaluator<'a> {
    /// For code that `is_pure`, and so never waits.
    pub fn evaluate_now(definitions: &Definitions, code: &[Expr], scope: &Scope) -> Result<Value> {
        let outcome =
            Evaluator { definitions, host: None, depth: 0 }.block(code, scope).now_or_never();
        outcome.unwrap_or_else(|| Err(no_host().into())).or_else(Stop::returned)
    }

    fn eval<'e>(self, expr: &'e Expr, scope: &'e Scope) -> LocalBoxFuture<'e, Flow>
    where
        'a: 'e,
    {
        Box::pin(async move {
            let value = match self.depth < MAX_DEPTH {
                true => Self { depth: self.depth + 1, ..self }.value(expr, scope).await,
                false => {
                    let msg =
                        format!("calls and expressions are nested more than {MAX_DEPTH} deep");
                    Err(eval_error(
                        msg,
                        "look for a function or a plan that calls itself without end",
                    )
                    .into())
                }
            };
            value.and_then(|value| Ok(value.within_limits()?)).map_err(|stop| stop.at(&expr.span))
        })
    }

    /// The larger cases are boxed, so that the others need little stack.
    async fn value(self, expr: &Expr, scope: &Scope) -> Flow {
        Ok(match &expr.kind {
            ExprKind::Literal(value) => value.clone(),
            ExprKind::Regex(regexp) => Value::Regexp(regexp.clone()),
            ExprKind::TypeName(name) => self.definitions.named(name)?.into(),
            ExprKind::Variable(name) => scope.read(name)?,
            ExprKind::Catalog(what) => return Err(outside_apply(what).into()),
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
            ExprKind::Assign(both) => {
                let value = self.eval(&both[1], scope).await?;
                scope.assign(&both[0], &value).map(|()| value)?
            }
            ExprKind::Binary(operator @ (Operator::And | Operator::Or), both) => {
                let first = self.eval(&both[0], scope).await?.known()?.is_true();
                let is_settled = first == (*operator == Operator::Or);
                (if is_settled {
                    first
                } else {
                    self.eval(&both[1], scope).await?.known()?.is_true()
                })
                .into()
            }
            other => {
                let (mut operands, mut size) = (Vec::new(), 0);
                for child in other.children() {
                    let operand = self.eval(child, scope).await?;
                    size +=
                        if matches!(other, ExprKind::Binary(..)) { 0 } else { operand.extent().1 };
                    Value::check_size(size)?;
                    operands.push(operand);
                }
                if let (true, ExprKind::Binary(_, both)) = (expr.is_in_tail_position, other) {
                    scope.release(&both[0]);
                }
                operators::apply(other, operands, scope)?
            }
        })
    }

    /// A splat gives its items.
    async fn list(self, items: &[Expr], scope: &Scope) -> Flow<Vec<Value>> {
        let (mut values, mut size) = (Vec::with_capacity(items.len()), 0);
        for item in items {
            let value = self.eval(item, scope).await?;
            size += value.extent().1;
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

pub fn outside_apply(what: &str) -> Error {
    Error::new(
        kind::UNSUPPORTED,
        format!("{what} can only stand in an apply block, which Volley does not run"),
    )
    .hint(
        "use a task such as `package`, `service` or `file`; a hash or a call may lack its brackets",
    )
}
