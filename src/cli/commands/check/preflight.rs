//! The checks with which `plan run` starts. All that can be told without a question comes first.

use std::sync::Arc;

use super::offline;
use crate::cli::context::Context;
use crate::cli::target_selection::TargetSelection;
use crate::inventory::{Inventory, is_unavailable};
use crate::model::{Diagnostics, Error, Hash, Result, kind};
use crate::plan::{CheckOptions, CheckPhase, Library, Plan, PlanRunner, TagFilter};

/// Checks a plan before it runs, and builds its inventory and its runner on the way.
pub struct Preflight<'a> {
    pub context: &'a Context<'a>,
    pub library: &'a Arc<Library>,
    pub plan: &'a Plan,
    pub tags: &'a TagFilter,
}

impl Preflight<'_> {
    /// Adds everything else that is wrong with the plan to an error that stops it.
    pub fn with_other_errors(&self, error: Error) -> Error {
        let mut diagnostics = Diagnostics::default();
        diagnostics.errors.add(error.clone());
        if let Ok((empty, _)) =
            offline::inventory(self.context, (None, None), &TargetSelection::default())
        {
            let runner = offline::runner(self.context, self.library.clone(), Arc::new(empty));
            let options = CheckOptions { phase: CheckPhase::Static, knows_targets: false };
            diagnostics.join(runner.check(self.plan, &Hash::new(), options));
        }
        self.report(diagnostics).err().unwrap_or(error)
    }

    /// Loads the inventory. If that would ask a question, the plan must first pass a check without
    /// the answer.
    pub fn inventory(
        &self,
        arguments: &Hash,
        selection_flags: &TargetSelection,
    ) -> Result<Inventory> {
        let document =
            self.context.inventory_document().map_err(|error| self.with_other_errors(error))?;
        if offline::may_ask(self.context, &document) {
            self.check_before_prompts(document.clone(), arguments, selection_flags)?;
        }
        let inputs = self.context.inventory_inputs(document, selection_flags, true)?;
        Inventory::load(inputs).map_err(|error| self.with_other_errors(error))
    }

    /// Makes the last check, and returns the runner for the plan.
    pub fn runner(&self, inventory: Arc<Inventory>, arguments: &Hash) -> Result<PlanRunner> {
        let runner = self.unchecked_runner(inventory);
        let options = CheckOptions { phase: CheckPhase::BeforeRun, knows_targets: true };
        self.report(runner.check(self.plan, &self.plan.variables(arguments.clone()), options))?;
        Ok(runner)
    }

    /// Checks all that can be checked without a question. If that passes, its warnings are left to
    /// the later check, which knows more.
    fn check_before_prompts(
        &self,
        document: offline::Document,
        arguments: &Hash,
        selection_flags: &TargetSelection,
    ) -> Result<()> {
        let (inventory, load_errors) = offline::inventory(self.context, document, selection_flags)?;
        let mut diagnostics = Diagnostics::default();
        diagnostics
            .errors
            .extend(load_errors.all().iter().filter(|it| !is_unavailable(it)).cloned());
        let mut known = self.plan.variables(arguments.clone());
        if let Some(name) = self.plan.targets_parameter() {
            // New targets join `all` here.
            let refusal =
                selection_flags.targets.as_ref().and_then(|it| inventory.select(it).err());
            diagnostics
                .errors
                .extend(refusal.filter(|it| it.kind == kind::WILDCARD && load_errors.is_empty()));
            known
                .retain(|it, _| it != name || self.plan.is_jinja || !selection_flags.is_narrowed());
        }
        // A URI's password is taken out of it later.
        known.retain(|name, value| !self.plan.may_hold_password(name, value));
        let options = CheckOptions {
            phase: CheckPhase::BeforePrompts,
            knows_targets: load_errors.is_empty(),
        };
        let runner = self.unchecked_runner(Arc::new(inventory));
        diagnostics.join(runner.check(self.plan, &known, options));
        if diagnostics.errors.is_empty() { Ok(()) } else { self.report(diagnostics) }
    }

    fn unchecked_runner(&self, inventory: Arc<Inventory>) -> PlanRunner {
        let runner = offline::runner(self.context, self.library.clone(), inventory);
        PlanRunner { tags: self.tags.clone(), ..runner }
    }

    fn report(&self, diagnostics: Diagnostics) -> Result<()> {
        diagnostics.warnings().for_each(|warning| self.context.events.warn(warning.clone()));
        diagnostics.errors.finish()
    }
}
