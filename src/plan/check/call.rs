//! The checks of a step that runs a plan, and of any step's parameters.

use super::{CheckContext, Checker};
use crate::model::{Errors, Hash, Result, Value};
use crate::plan::jinja::Purpose;
use crate::plan::run::action_spec::is_set;
use crate::plan::scope::TARGET;
use crate::plan::syntax::expr::{Entries, Expr};
use crate::plan::{Plan, puppet};
use crate::task::Signature;

/// The values that are known, and the names of those that are not yet.
#[derive(Default)]
pub struct Arguments<'a> {
    pub known: Hash,
    pub pending: Vec<&'a str>,
}

impl Checker<'_> {
    pub(super) fn call(
        &mut self,
        site: &CheckContext,
        name: &Expr,
        parameters: &Entries,
        targets: Option<&Expr>,
    ) {
        let CheckContext { plan, step, scope, certain, .. } = *site;
        let find = |name: &Expr| {
            self.runner
                .library
                .draft(&name.text(scope)?, Some(plan))
                .map_err(|it| it.at(&name.span))
        };
        let Some(called) = site.known(Some(name)).map(find).and_then(|found| self.take(found))
        else {
            return self.expect_anything();
        };
        self.take(called.require_runnable());
        let given = self.take(site.give_targets(&called, parameters, targets));
        let has_targets = given.is_some();
        let given = given.unwrap_or(Arguments {
            pending: Vec::from_iter(called.targets_parameter()),
            ..Arguments::default()
        });
        let arguments = self.arguments(site, &called.signature, parameters, given);
        let known =
            self.take(arguments).filter(|_| has_targets).map(|Arguments { known, pending }| {
                let mut known = called.variables(called.signature.complete(known));
                known.retain(|name, _| !pending.contains(&name.as_str()));
                known
            });
        let caught = step.catch_errors.as_ref().is_some_and(|it| !it.is_known(scope))
            || self.take(is_set(site.known(step.catch_errors.as_ref()), scope)) != Some(false);
        self.plan(&called, &known.unwrap_or_default(), certain && !caught);
    }

    /// Adds the step's parameters to the arguments, and checks them all.
    pub(super) fn arguments<'e>(
        &mut self,
        site: &CheckContext,
        signature: &Signature,
        parameters: &'e Entries,
        mut arguments: Arguments<'e>,
    ) -> Result<Arguments<'e>> {
        let (mut mistakes, place) = (Errors::default(), parameters.places(&site.step.span));
        // In a rollout or a template, that name is not the parameter's.
        let declared = |name: &str| {
            Some(site.plan.signature.parameter(name).filter(|_| name != TARGET)?.kind.clone())
        };
        for entry in &parameters.0 {
            let option = puppet::check_step_parameter(&entry.name);
            mistakes.take(option.map_err(|error| error.at(&entry.key)));
            let value =
                site.known(Some(&entry.value)).map(|it| it.evaluate(site.scope, Purpose::Acting));
            if let Some(value) = value.and_then(|value| mistakes.take(value)) {
                arguments.known.insert(entry.name.clone(), value);
                continue;
            }
            arguments.pending.push(&entry.name);
            let clash =
                |kind| signature.clash(&entry.name, &kind, &entry.key.to(&entry.value.span));
            if let Some((error, is_certain)) = entry.value.kind(declared).and_then(clash) {
                self.weigh(error, is_certain && site.certain);
            }
        }
        mistakes.take(signature.check_each(&arguments.known, &arguments.pending, place));
        mistakes.finish().map(|()| arguments)
    }
}

impl CheckContext<'_> {
    fn give_targets(
        &self,
        called: &Plan,
        parameters: &Entries,
        targets: Option<&Expr>,
    ) -> Result<Arguments<'static>> {
        let Arguments { mut known, mut pending } = Arguments::default();
        match targets {
            Some(targets) if targets.is_known(self.scope) => {
                called.give_step_targets(
                    &mut known,
                    targets.evaluate(self.scope, Purpose::Acting)?,
                )?;
            }
            Some(_) => pending.push(called.require_targets_parameter()?),
            None if self.own.is_some() && called.lacks_targets(parameters) => match self
                .own
                .flatten()
            {
                Some(target) => called.give_targets(&mut known, Value::Target(target.clone()))?,
                None => pending.extend(called.targets_parameter()),
            },
            None => {}
        }
        Ok(Arguments { known, pending })
    }
}
