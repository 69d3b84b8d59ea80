//! The checks of a step that acts on targets.

use std::sync::Arc;

use super::call::Arguments;
use super::{CheckContext, CheckPhase, Checker, DOUBTFUL};
use crate::dispatch::ActionSpec;
use crate::exec::check_supported;
use crate::inventory::is_unavailable;
use crate::model::{Error, Result, Span, Target, Transport, kind};
use crate::plan::Plan;
use crate::plan::run::action::require_one_delegate;
use crate::plan::run::action_spec::{CONTENT, FILE_TASK};
use crate::plan::scope::Scope;
use crate::plan::syntax::action::ActionSyntax;
use crate::plan::syntax::expr::{Entries, Expr};
use crate::plan::syntax::parse::invalid;

impl Checker<'_> {
    pub(super) fn work(
        &mut self,
        site: &CheckContext,
        work: &ActionSyntax,
        targets: Option<&Expr>,
    ) {
        let is_rendered = matches!(work, ActionSyntax::Template { .. }) && site.own.is_none();
        let impersonal = is_rendered.then(|| site.scope.for_target(None));
        let written = CheckContext { scope: impersonal.as_ref().unwrap_or(site.scope), ..*site };
        let (selected, selection) = self.apart(|checker| checker.foresee(site, targets));
        let known = selected.as_deref().unwrap_or_default();
        let order = self.action(&written, work, !is_rendered || !known.is_empty());
        self.take(selection);
        self.take(order.map_or_else(|| check_supported(known), |order| order.action.check(known)));
        if is_rendered {
            self.for_each(known, |checker, target| {
                let site = CheckContext { scope: &site.scope.for_target(Some(target)), ..*site };
                checker.action(&site, work, true);
            });
        }
        // A step that is checked for each target of its rollout says this then.
        if site.certain || site.own.is_none_or(|target| target.is_some()) {
            let is_local =
                known.iter().any(|it| matches!(it.machine().transport, Transport::Local(_)));
            self.files_may_appear |=
                selected.is_none() || is_local || matches!(work, ActionSyntax::Download { .. });
            self.targets_may_appear |= selected.is_none() || known.iter().any(|it| it.adhoc);
        }
    }

    /// Gives the step's action, if all of it is known and right. Without `has_target`, a template
    /// may never be rendered.
    fn action(
        &mut self,
        site: &CheckContext,
        work: &ActionSyntax,
        has_target: bool,
    ) -> Option<ActionSpec> {
        let (is_checkable, outcome) = self.apart(|checker| checker.parts(site, work, has_target));
        self.take(outcome)?;
        (is_checkable? && work.is_known(site.scope)).then_some(())?;
        self.take(self.runner.action_spec(work, &site.step.span, site.plan, site.scope))
    }

    /// Looks at each by itself. Gives whether what the step needs from files is there.
    fn parts(
        &mut self,
        site: &CheckContext,
        work: &ActionSyntax,
        has_target: bool,
    ) -> Option<bool> {
        let (CheckContext { plan, scope, certain, .. }, runner) = (*site, self.runner);
        match work {
            ActionSyntax::Task { name, parameters, noop } if name.is_known(scope) => {
                let task = name.text(scope).and_then(|name| runner.library.task(&name, Some(plan)));
                let task = self.take(task.map_err(|error| error.at(&name.span)))?;
                let arguments =
                    self.arguments(site, &task.signature, parameters, Arguments::default());
                self.take(arguments);
                if let Some(noop) = site.known(noop.as_ref())
                    && self.take(noop.is_true(scope))?
                {
                    self.take(task.require_noop().map_err(|error| error.at(&noop.span)));
                }
            }
            ActionSyntax::Template { source, parameters, names, sorts }
                if source.is_known(scope) =>
            {
                let task = self.take(runner.library.built_in_task(FILE_TASK))?;
                let given = Arguments { pending: vec![CONTENT], ..Arguments::default() };
                let arguments = self.arguments(site, &task.signature, parameters, given);
                self.take(arguments);
                self.take(check_validator(parameters, scope));
                let document =
                    source.text(scope).and_then(|name| runner.library.template(&name, Some(plan)));
                let document = self.take(document.map_err(|error| error.at(&source.span)))?;
                self.take(document.require_sound().map_err(|error| error.at(&source.span)));
                let is_known = certain && document.is_known(names, &scope.jinja);
                let is_rendered =
                    is_known || certain && (has_target || self.outlook.stage == CheckPhase::Static);
                for (error, is_read) in document.lacking(names, sorts) {
                    self.weigh(error, is_read && is_rendered);
                }
                return Some(is_known);
            }
            ActionSyntax::Script { file: source, .. } | ActionSyntax::Upload { source, .. }
                if source.is_known(scope) =>
            {
                let is_sure = certain && !self.files_may_appear;
                let reference = source.text(scope);
                let reference = if is_sure { self.take(reference)? } else { reference.ok()? };
                let is_there = self.file(Some(plan), &reference, &source.span, is_sure);
                // A run looks for it again, in `action_spec`.
                return Some(is_sure && (is_there || self.outlook.stage != CheckPhase::Static));
            }
            _ => {}
        }
        Some(true)
    }

    /// Gives whether it is there. With `is_sure`, it will be wanted, and no step can make it first.
    pub(super) fn file(
        &mut self,
        plan: Option<&Plan>,
        reference: &str,
        place: &Span,
        is_sure: bool,
    ) -> bool {
        let modules = self.runner.library.modules(plan);
        let Err(error) = modules.find_file(reference, &self.runner.workstation) else {
            return true;
        };
        let in_module =
            reference.split_once('/').is_some_and(|(name, _)| modules.find(name).is_some());
        if in_module || is_sure {
            self.weigh(
                error.at(place),
                is_sure && (in_module || self.outlook.stage != CheckPhase::Static),
            );
        }
        false
    }

    /// The step's targets, if they are known.
    pub(super) fn foresee(
        &mut self,
        site: &CheckContext,
        targets: Option<&Expr>,
    ) -> Option<Vec<Arc<Target>>> {
        let Some(targets) = targets else { return site.own.flatten().map(|own| vec![own.clone()]) };
        if self.inventory_may_change || !targets.is_known(site.scope) {
            return None;
        }
        let names = targets.targets(site.scope);
        names.iter().for_each(|names| self.spelling(names, &targets.span));
        let names = site.certain.then(|| self.take(names))??;
        self.outlook.knows_targets.then_some(())?;
        match self.select(site, &names, targets) {
            Err(error) if error.kind == kind::WILDCARD && self.targets_may_appear => None,
            Err(error)
                if error.kind == kind::WILDCARD && self.outlook.stage == CheckPhase::Static =>
            {
                self.findings.warn_from_error(DOUBTFUL, error);
                None
            }
            Err(error) if self.outlook.stage != CheckPhase::BeforeRun && is_unavailable(&error) => {
                None
            }
            selected => self.take(selected),
        }
    }

    fn select(
        &self,
        site: &CheckContext,
        names: &[String],
        targets: &Expr,
    ) -> Result<Vec<Arc<Target>>> {
        // A plugin might read a file that an earlier step is yet to write.
        let run_plugins = !self.files_may_appear;
        let selected = match self.in_rollout {
            true => self.runner.inventory.delegates(names, run_plugins),
            false => self.runner.inventory.foresee(names, run_plugins),
        };
        let selected = selected.map_err(|error| error.at(&targets.span))?;
        if site.own.is_some() && (run_plugins || !selected.is_empty()) {
            require_one_delegate(targets, &selected)?;
        }
        Ok(selected)
    }

    /// In a run, the inventory warns of these itself.
    pub(super) fn spelling(&mut self, names: &[String], place: &Span) {
        if self.outlook.stage != CheckPhase::Static || !self.outlook.knows_targets {
            return;
        }
        for (name, near) in self.runner.inventory.misspellings(names) {
            let msg = format!("'{name}' is not in the inventory, so it is taken as a host name");
            let error = Error::new(kind::INVENTORY, msg).at(&place.narrow(name));
            self.findings
                .warn_from_error("unknown_target", error.hint(format!("did you mean '{near}'?")));
        }
    }
}

/// The task refuses the same, but only on the target.
fn check_validator(parameters: &Entries, scope: &Scope) -> Result<()> {
    let Some(entry) = parameters.0.iter().find(|it| it.name == "validate") else { return Ok(()) };
    match entry.value.is_known(scope).then(|| entry.value.text(scope)) {
        Some(Ok(command)) if !command.is_empty() && !command.replace("%%s", "").contains("%s") => {
            Err(invalid(
                "'validate' must contain %s, which stands for the file to check",
                &entry.value.span,
            )
            .hint("name the new file in the command, as in `nginx -t -c %s`"))
        }
        _ => Ok(()),
    }
}
