//! Runs the lambda that a call passes to a function.

use std::sync::Arc;

use super::{Evaluator, Flow, Scope, Stop};
use crate::puppet::syntax::Lambda;
use crate::puppet::value::Value;

/// A lambda, together with the variables around the place where it was written.
#[derive(Clone)]
pub struct Closure {
    pub(super) lambda: Arc<Lambda>,
    pub(super) scope: Scope,
}

impl Closure {
    pub fn lambda(&self) -> &Lambda {
        &self.lambda
    }

    /// Returns the variables around the lambda.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// Returns how many parameters the lambda has.
    pub fn arity(&self) -> usize {
        self.lambda.parameters.len()
    }

    /// Returns whether the lambda can be called with this many arguments.
    pub fn takes(&self, count: usize) -> bool {
        self.lambda.takes(count)
    }

    /// Returns a copy that will not see any variable that is set from now on.
    pub fn detached(&self) -> Self {
        Self { lambda: self.lambda.clone(), scope: self.scope.snapshot() }
    }

    /// Runs the lambda in a new scope. `next()` ends only this run, but any other jump is passed
    /// on.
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

    /// Folds the items with the lambda. No copy of the accumulated value is kept outside the
    /// lambda's scope, so that it can grow in place.
    pub async fn reduce(
        &self,
        evaluator: Evaluator<'_>,
        mut items: impl Iterator<Item = Value>,
    ) -> Flow {
        let mut so_far = items.next().unwrap_or_default();
        let first = self.lambda.parameters.first().filter(|it| !it.captures_rest);
        for item in items {
            let scope = self.scope.inner();
            // After `break()`, the value is read back from the first parameter, if there is one.
            let kept = first.is_none().then(|| so_far.clone());
            so_far = match self.run_in(evaluator, vec![so_far, item], &scope).await {
                Err(Stop::Break) => return Ok(kept.or_else(|| scope.get(&first?.name)).into()),
                outcome => outcome?,
            };
        }
        Ok(so_far)
    }
}
