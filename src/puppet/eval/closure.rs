//! Lambdas as the functions that take them see them.

use std::sync::Arc;

use super::{Evaluator, Flow, Scope, Stop};
use crate::puppet::syntax::Lambda;
use crate::puppet::value::Value;

/// A lambda, with the variables around it.
#[derive(Clone)]
pub struct Closure {
    pub(super) lambda: Arc<Lambda>,
    pub(super) scope: Scope,
}

impl Closure {
    pub fn lambda(&self) -> &Lambda {
        &self.lambda
    }

    pub fn arity(&self) -> usize {
        self.lambda.parameters.len()
    }

    pub fn takes(&self, count: usize) -> bool {
        self.lambda.takes(count)
    }

    /// It will not see the variables that are set from now on.
    pub fn detached(&self) -> Self {
        Self { lambda: self.lambda.clone(), scope: self.scope.snapshot() }
    }

    /// For a host's function that runs several at once, each with a machine of its own.
    pub async fn run(&self, evaluator: Evaluator<'_>, arguments: Vec<Value>) -> Flow {
        self.run_in(evaluator, arguments, &self.scope.inner()).await
    }

    async fn run_in(&self, evaluator: Evaluator<'_>, arguments: Vec<Value>, scope: &Scope) -> Flow {
        let value = match evaluator.enter("this lambda", &self.lambda, arguments, scope).await {
            Err(Stop::Next(value)) => value,
            outcome => outcome?,
        };
        let describe = || "what this lambda gives".into();
        evaluator.check_type(self.lambda.returns.as_ref(), &value, describe, &self.scope).await?;
        Ok(value)
    }

    /// No copy of what is gathered is kept outside the lambda, so that it can grow in place.
    pub async fn reduce(
        &self,
        evaluator: Evaluator<'_>,
        mut all: impl Iterator<Item = Value>,
    ) -> Flow {
        let mut so_far = all.next().unwrap_or_default();
        let first = self.lambda.parameters.first().filter(|it| !it.captures_rest);
        for item in all {
            let (scope, kept) = (self.scope.inner(), first.is_none().then(|| so_far.clone()));
            so_far = match self.run_in(evaluator, vec![so_far, item], &scope).await {
                Err(Stop::Break) => return Ok(kept.or_else(|| scope.get(&first?.name)).into()),
                outcome => outcome?,
            };
        }
        Ok(so_far)
    }
}
