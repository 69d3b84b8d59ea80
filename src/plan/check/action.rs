//! Checks a step that does one thing on its targets, and predicts which targets a step will have.

use std::sync::Arc;

use super::call::Arguments;
use super::{CheckContext, CheckPhase, Checker, POSSIBLE_ERROR_WARNING, Placement};
use crate::dispatch::ActionSpec;
use crate::exec::check_supported;
use crate::inventory::is_unavailable;
use crate::model::{Error, Result, Span, Target, kind};
use crate::plan::run::action::{
    CONTENT_PARAMETER, FILE_TASK, evaluate_action, require_one_delegate,
};
use crate::plan::run::resources::evaluate_resources;
use crate::plan::scope::Scope;
use crate::plan::syntax::action::ActionSyntax;
use crate::plan::syntax::copy::evaluate_copy_options;
use crate::plan::syntax::expr::{Entries, Expr};
use crate::plan::{Plan, invalid_plan};
use crate::transport::Capabilities;

impl Checker<'_> {
    /// Checks an action and its targets, and records what the step could change for later ones.
    pub(super) fn check_action_step(
        &mut self,
        context: &CheckContext,
        action: &ActionSyntax,
        targets: Option<&Expr>,
    ) {
        // A template is checked for no target first, and then rendered for each one.
        let is_per_target =
            matches!(action, ActionSyntax::Template { .. }) && !context.placement.is_rollout();
        let without_target = is_per_target.then(|| context.scope.for_target(None));
        let common =
            CheckContext { scope: without_target.as_ref().unwrap_or(context.scope), ..*context };
        // Errors in the action are reported ahead of errors in its targets.
        let (predicted, selection) =
            self.capture_errors(|checker| checker.predict_targets(context, targets));
        let known_targets = predicted.as_deref().unwrap_or_default();
        let will_render = !is_per_target || !known_targets.is_empty();
        let spec = self.check_action_syntax(&common, action, will_render);
        self.take(selection);
        self.take(match spec {
            Some(spec) => spec.action.check(known_targets),
            None => check_supported(known_targets),
        });
        if is_per_target {
            self.check_each_target(known_targets, |checker, target| {
                let scope = &context.scope.for_target(Some(target));
                checker.check_action_syntax(&CheckContext { scope, ..*context }, action, true);
            });
        }

        // A rollout's step has its effects recorded when it is checked for each target.
        if context.will_run || !matches!(context.placement, Placement::Rollout(None)) {
            let is_local = |it: &Arc<Target>| Capabilities::of(&it.transport).runs_on_workstation;
            self.files_may_appear |= predicted.is_none()
                || known_targets.iter().any(is_local)
                || matches!(action, ActionSyntax::Download { .. });
            self.targets_may_appear |=
                predicted.is_none() || known_targets.iter().any(|target| target.adhoc);
        }
    }

    /// Checks as much of an action as is known. Returns it evaluated, if all of it is known and
    /// valid. `will_render` is false for a template that may have no target to be rendered for.
    fn check_action_syntax(
        &mut self,
        context: &CheckContext,
        action: &ActionSyntax,
        will_render: bool,
    ) -> Option<ActionSpec> {
        let CheckContext { plan, step, scope, .. } = *context;
        let (can_evaluate, outcome) = self
            .capture_errors(|checker| checker.check_action_inputs(context, action, will_render));
        self.take(outcome)?;
        if can_evaluate != Some(true) || !action.is_known(scope) {
            return None;
        }
        self.take(evaluate_action(self.runner, action, &step.span, plan, scope))
    }

    /// Checks the task, template or file that an action names, even if the rest of the action is
    /// not known. Returns whether those inputs are ready for the whole action to be evaluated, or
    /// `None` if an error has ended the check early.
    fn check_action_inputs(
        &mut self,
        context: &CheckContext,
        action: &ActionSyntax,
        will_render: bool,
    ) -> Option<bool> {
        let CheckContext { plan, scope, will_run, .. } = *context;
        let library = &self.runner.library;
        let is_static = self.options.phase == CheckPhase::Static;
        if let ActionSyntax::Copy { options, .. } = action {
            let known = options.0.iter().filter(|entry| entry.value.is_known(scope));
            self.take(evaluate_copy_options(known, scope))?;
        }
        match action {
            ActionSyntax::Task { name, parameters, noop } if name.is_known(scope) => {
                let task = name.text(scope).and_then(|name| library.task(&name, Some(plan)));
                let task = self.take(task.map_err(|error| error.at(&name.span)))?;
                let arguments = Arguments::default();
                let arguments =
                    self.check_step_arguments(context, &task.signature, parameters, arguments);
                self.take(arguments);
                if let Some(noop) = context.if_known(noop.as_ref())
                    && self.take(noop.is_true(scope))?
                {
                    self.take(task.require_noop().map_err(|error| error.at(&noop.span)));
                }
                Some(true)
            }
            ActionSyntax::Template { source, parameters, variables, static_types, trim_blocks }
                if source.is_known(scope) =>
            {
                let task = self.take(library.built_in_task(FILE_TASK))?;
                let content =
                    Arguments { pending: vec![CONTENT_PARAMETER], ..Arguments::default() };
                let arguments =
                    self.check_step_arguments(context, &task.signature, parameters, content);
                self.take(arguments);
                self.take(check_validate_command(parameters, scope));
                let template = source
                    .text(scope)
                    .and_then(|name| library.template(&name, *trim_blocks, Some(plan)));
                let template = self.take(template.map_err(|error| error.at(&source.span)))?;
                self.take(template.require_valid().map_err(|error| error.at(&source.span)));
                let is_known = will_run && template.is_known(variables, &scope.jinja);
                let is_rendered = is_known || (will_run && (will_render || is_static));
                for (error, always_fails) in template.undefined_uses(variables, static_types) {
                    self.report(error, always_fails && is_rendered);
                }
                Some(is_known)
            }
            ActionSyntax::Script { file: source, .. }
            | ActionSyntax::Upload { source, .. }
            | ActionSyntax::Copy { source, .. }
                if source.is_known(scope) =>
            {
                let must_exist = will_run && !self.files_may_appear;
                let reference = source.text(scope);
                let reference = if must_exist { self.take(reference)? } else { reference.ok()? };
                let exists =
                    self.check_file_exists(Some(plan), &reference, &source.span, must_exist);
                // Evaluating the action looks for the file again, and would turn a static check's
                // warning into an error.
                Some(must_exist && (exists || !is_static))
            }
            ActionSyntax::Resources(syntax) => {
                self.runner.shared.puppet_need.note_compile(&context.step.span);
                if action.is_known(scope) {
                    self.take(evaluate_resources(syntax, scope));
                }
                // The targets gain facts.
                self.inventory_may_change = true;
                Some(false)
            }
            _ => Some(true),
        }
    }

    /// Returns whether a script or a file to upload exists, and reports it if it should.
    /// `must_exist` means that it is certain to be wanted, and that no earlier step can create it.
    pub(super) fn check_file_exists(
        &mut self,
        plan: Option<&Plan>,
        reference: &str,
        span: &Span,
        must_exist: bool,
    ) -> bool {
        let modules = self.runner.library.modules(plan);
        let Err(error) = modules.find_file(reference, &self.runner.workstation) else {
            return true;
        };
        let is_in_module =
            reference.split_once('/').is_some_and(|(name, _)| modules.find(name).is_some());
        if is_in_module || must_exist {
            // A path outside the modules depends on where the run will take place.
            let is_same_in_run = is_in_module || self.options.phase != CheckPhase::Static;
            self.report(error.at(span), must_exist && is_same_in_run);
        }
        false
    }

    /// Returns the targets that a step will run on, or `None` if they cannot be known yet.
    pub(super) fn predict_targets(
        &mut self,
        context: &CheckContext,
        targets: Option<&Expr>,
    ) -> Option<Vec<Arc<Target>>> {
        if let Some(chosen) = context.chosen {
            return Some(chosen.to_vec());
        }
        let Some(targets) = targets else {
            let Placement::Rollout(Some(target)) = context.placement else { return None };
            return Some(vec![target.clone()]);
        };
        if self.inventory_may_change || !targets.is_known(context.scope) {
            return None;
        }
        let names = targets.target_names(context.scope);
        if let Ok(names) = &names {
            self.warn_of_misspelt_targets(names, &targets.span);
        }
        if !context.will_run {
            return None;
        }
        let names = self.take(names)?;
        if !self.options.knows_targets {
            return None;
        }
        let phase = self.options.phase;
        match self.preview_selection(context, &names, targets) {
            Err(error) if error.kind == kind::WILDCARD && self.targets_may_appear => None,
            Err(error) if error.kind == kind::WILDCARD && phase == CheckPhase::Static => {
                self.diagnostics.warn_from_error(POSSIBLE_ERROR_WARNING, error);
                None
            }
            Err(error) if phase != CheckPhase::BeforeRun && is_unavailable(&error) => None,
            selected => self.take(selected),
        }
    }

    /// Selects targets as the run will. `names` is the value of the expression `targets`.
    fn preview_selection(
        &self,
        context: &CheckContext,
        names: &[String],
        targets: &Expr,
    ) -> Result<Vec<Arc<Target>>> {
        // A plugin might read a file that an earlier step is yet to write.
        let run_plugins = !self.files_may_appear;
        let selected = if self.in_rollout {
            self.runner.inventory.delegates(names, run_plugins)
        } else {
            self.runner.inventory.preview_with(names, run_plugins)
        };
        let selected = selected.map_err(|error| error.at(&targets.span))?;
        if context.placement.is_rollout() && (run_plugins || !selected.is_empty()) {
            require_one_delegate(targets, &selected)?;
        }
        Ok(selected)
    }

    /// Warns of each name that is not in the inventory but is close to one that is. Only a static
    /// check does so, because in a run the inventory gives that warning itself.
    pub(super) fn warn_of_misspelt_targets(&mut self, names: &[String], span: &Span) {
        if self.options.phase != CheckPhase::Static || !self.options.knows_targets {
            return;
        }
        for (name, suggestion) in self.runner.inventory.misspellings(names) {
            let msg = format!("'{name}' is not in the inventory, so it is taken as a host name");
            let error = Error::new(kind::INVENTORY, msg)
                .at(&span.narrow(name))
                .hint(format!("did you mean '{suggestion}'?"));
            self.diagnostics.warn_from_error("unknown_target", error);
        }
    }
}

/// Fails if a template's `validate` command has no `%s`. The `file` task refuses that too, but only
/// once it is running on the target.
fn check_validate_command(parameters: &Entries, scope: &Scope) -> Result<()> {
    if let Some(entry) = parameters.get("validate")
        && entry.value.is_known(scope)
        && let Ok(command) = entry.value.text(scope)
        && !command.is_empty()
        && !command.replace("%%s", "").contains("%s")
    {
        let msg = "'validate' must contain %s, which stands for the file to check";
        return Err(invalid_plan(msg, &entry.value.span)
            .hint("name the new file in the command, as in `nginx -t -c %s`"));
    }
    Ok(())
}
