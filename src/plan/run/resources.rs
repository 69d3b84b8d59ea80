//! Runs a `resources` step, which prepares its targets and has Puppet apply a list of resources.

use std::collections::BTreeMap;

use super::Execution;
use super::each_target::naming;
use super::frame::{Failure, Frame};
use crate::model::{ActionKind, Hash, Result, ResultSet, StepPath, Value};
use crate::plan::apply::{ApplyStep, Manifest};
use crate::plan::jinja::Purpose;
use crate::plan::scope::Scope;
use crate::plan::syntax::resources::{ResourceSyntax, ResourcesSyntax};
use crate::plan::syntax::step::Step;
use crate::puppet;

impl Execution<'_> {
    pub(super) async fn run_resources_step(
        &self,
        step: &Step,
        path: &StepPath,
        syntax: &ResourcesSyntax,
        frame: &Frame<'_>,
    ) -> Result<Value, Failure> {
        let selection = self.select_and_test(step, frame)?;
        if selection.has_none_chosen() {
            return Ok(self.skip_step(step, path, frame)?);
        }
        let results = if step.repetition.is_per_target {
            let branches =
                Vec::from_iter(selection.chosen.iter().map(|it| Self::branch_for(it, path, frame)));
            let mut applies = Vec::new();
            for (target, (frame, path)) in selection.chosen.iter().zip(&branches) {
                let evaluated = evaluate_step(step, path, syntax, frame)
                    .map_err(|error| naming(target, error))?;
                applies.push((target, evaluated));
            }
            let branches = applies.into_iter().map(async |(target, (apply, manifest))| {
                Box::pin(self.prepare_and_apply(&apply, manifest, std::slice::from_ref(target)))
                    .await
            });
            let sets = self.run_branches(step, path, frame, branches).await?;
            let sets = sets.into_iter().collect::<Result<Vec<_>>>()?;
            sets.iter().flat_map(ResultSet::results).cloned().collect()
        } else {
            let (apply, manifest) = evaluate_step(step, path, syntax, frame)?;
            self.prepare_and_apply(&apply, manifest, &selection.chosen).await?
        };
        let description = frame.description_of(step)?;
        let whole = ApplyStep {
            context: frame.context.clone(),
            path,
            description,
            wait: None,
            modules: None,
        };
        self.require_applied(&whole, selection.complete(results, ActionKind::Apply))
            .map(Value::ResultSet)
    }
}

/// Evaluates how a `resources` step applies, and what.
fn evaluate_step<'f>(
    step: &Step,
    path: &'f StepPath,
    syntax: &ResourcesSyntax,
    frame: &Frame<'f>,
) -> Result<(ApplyStep<'f>, Manifest)> {
    let entries = evaluate_resources(syntax, &frame.scope)?;
    let manifest = Manifest::of_resources(entries, &step.span, visible_variables(syntax, frame));
    let apply = ApplyStep {
        context: frame.context_for(step)?,
        path,
        description: frame.description_of(step)?,
        wait: step.limits.wait(&frame.scope)?,
        modules: None,
    };
    Ok((apply, manifest))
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
