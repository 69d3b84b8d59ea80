//! Checks a step that is evaluated for each target or each item, for all of those that are known.

use std::sync::Arc;

use super::{CheckContext, Checker};
use crate::model::Target;
use crate::plan::scope::{ITEM_VARIABLE, Scope, TARGET_VARIABLE};
use crate::plan::syntax::repetition::{Level, Repetition};
use crate::plan::syntax::step::StepKind;

impl Checker<'_> {
    /// Checks the step as it is written, so that an error which all targets and items share names
    /// none of them. Then checks it for each.
    pub(super) fn check_repeated_step(&mut self, context: &CheckContext) {
        let CheckContext { step, will_run, .. } = *context;
        let Repetition { is_per_target, when_level, for_each } = &step.repetition;
        let tests_targets = *is_per_target || *when_level == Level::Target;
        let predicted =
            tests_targets.then(|| self.predict_targets(context, step.targets())).flatten();
        let knows_all = will_run
            && (predicted.is_some() || !tests_targets)
            && step.when.iter().chain(for_each).all(|it| {
                let known = |name: &String| {
                    [TARGET_VARIABLE, ITEM_VARIABLE].contains(&name.as_str())
                        || context.scope.has(name)
                };
                it.scalars()
                    .iter()
                    .all(|scalar| !scalar.is_invalid() && scalar.used_variables().iter().all(known))
            });

        let assumptions = (self.files_may_appear, self.targets_may_appear);
        let is_certain = will_run && *when_level == Level::Step && for_each.is_none();
        let scope = if is_certain { context.scope } else { &Scope::default() };
        self.check_step(&CheckContext { scope, will_run: is_certain, ..*context });
        if knows_all && !is_certain && matches!(step.kind, StepKind::Action { .. }) {
            // The checks below find out what the step can really bring about.
            (self.files_may_appear, self.targets_may_appear) = assumptions;
        }

        match predicted {
            Some(targets) => self.check_for_targets(context, &targets),
            None if will_run && !tests_targets => self.check_for_items(context),
            None => {}
        }
    }

    fn check_for_targets(&mut self, context: &CheckContext, targets: &[Arc<Target>]) {
        let CheckContext { step, scope, .. } = *context;
        let when = step.when_at(Level::Target);
        let mut chosen = Vec::new();
        for target in targets {
            let scope = &scope.for_target(Some(target));
            match self.capture_errors(|checker| checker.is_known_to_hold(when, scope)) {
                (holds, Ok(())) => chosen.extend(holds.then(|| target.clone())),
                (_, Err(error)) => return self.diagnostics.errors.add(error.context(&target.name)),
            }
        }
        if !step.repetition.is_per_target {
            if !chosen.is_empty() {
                self.check_for_items(&CheckContext { chosen: Some(&chosen), ..*context });
            }
            return;
        }
        let plans_checked = self.plans_checked;
        self.check_each_target(&chosen, |checker, target| {
            // Checking the same called plans for each target must not use up the limit.
            checker.plans_checked = plans_checked;
            let scope = &scope.for_target(Some(target));
            let chosen = Some(std::slice::from_ref(target));
            checker.check_for_items(&CheckContext { scope, chosen, ..*context });
        });
    }

    /// Checks the step once, or for each item if it has `for_each`. It stops at the first item that
    /// has errors.
    fn check_for_items(&mut self, context: &CheckContext) {
        let CheckContext { step, scope, .. } = *context;
        let Some(list) = &step.repetition.for_each else {
            self.check_step(context);
            return;
        };
        let items = list.is_known(scope).then(|| self.take(step.repetition.items(scope)));
        for (item, number) in items.flatten().flatten().into_iter().flatten().zip(1..) {
            let scope = &scope.with(ITEM_VARIABLE, Some(&item));
            let ((), outcome) = self.capture_errors(|checker| {
                if checker.is_known_to_hold(step.when_at(Level::Item), scope) {
                    checker.check_step(&CheckContext { scope, ..*context });
                }
            });
            if let Err(error) = outcome {
                return self
                    .diagnostics
                    .errors
                    .add_if_new_place(error.context(format!("item {number}")));
            }
        }
    }
}
