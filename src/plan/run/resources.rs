//! Runs a `resources` step, which prepares its targets and has Puppet apply a list of resources.

use std::collections::BTreeMap;

use super::Execution;
use super::frame::{Failure, Frame};
use crate::model::{Hash, Result, StepPath, Value};
use crate::plan::apply::{ApplyStep, Manifest};
use crate::plan::jinja::Purpose;
use crate::plan::scope::Scope;
use crate::plan::syntax::expr::Expr;
use crate::plan::syntax::resources::{ResourceSyntax, ResourcesSyntax};
use crate::plan::syntax::step::Step;
use crate::puppet;

impl Execution<'_> {
    pub(super) async fn run_resources_step(
        &self,
        step: &Step,
        path: &StepPath,
        syntax: &ResourcesSyntax,
        targets: Option<&Expr>,
        frame: &Frame<'_>,
    ) -> Result<Value, Failure> {
        let scope = &frame.scope;
        let entries = evaluate_resources(syntax, scope)?;
        let manifest =
            Manifest::of_resources(entries, &step.span, visible_variables(syntax, frame));
        let apply = ApplyStep {
            context: frame.context_for(step)?,
            path,
            description: frame.description_of(step)?,
            wait: step.limits.wait(scope)?,
            modules: None,
        };
        let targets = self.select_step_targets(targets, frame)?;
        let results = self.prepare_and_apply(&apply, manifest, &targets).await?;
        self.require_applied(&apply, results).map(Value::ResultSet)
    }
}

/// Evaluates a step's resources to a list of hashes. This changes nothing, so the checker calls it
/// too.
pub fn evaluate_resources(syntax: &ResourcesSyntax, scope: &Scope) -> Result<puppet::Value> {
    let evaluate = |resource: &ResourceSyntax| {
        let title = match resource.title.evaluate(scope, Purpose::Acting)? {
            Value::Array(_) => {
                let titles = resource.title.text_list(scope)?;
                Value::Array(titles.into_iter().map(Value::String).collect())
            }
            _ => Value::String(resource.title.text(scope)?),
        };
        let entry = Hash::from([
            ("type".into(), Value::String(resource.resource_type.text(scope)?)),
            ("title".into(), title),
            ("parameters".into(), Value::Hash(resource.parameters.evaluate_for_sending(scope)?)),
        ]);
        Ok(puppet::Value::from(&Value::Hash(entry)))
    };
    syntax.resources.iter().map(evaluate).collect()
}

/// Returns the plan's variables, for the classes that the step declares and for Hiera.
fn visible_variables(syntax: &ResourcesSyntax, frame: &Frame) -> BTreeMap<String, puppet::Value> {
    let with_value = |name: String| {
        let value = frame.scope.puppet_value(&name).unwrap_or_else(puppet::Value::undetermined);
        (name, value)
    };
    syntax.variables.to_vec().into_iter().map(with_value).collect()
}
