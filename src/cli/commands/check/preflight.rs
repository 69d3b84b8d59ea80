//! The checks with which `plan run` starts. All that can be told without a question comes first.

use std::sync::Arc;

use super::offline;
use crate::cli::context::Context;
use crate::cli::target_selection::TargetSelection;
use crate::inventory::{Inventory, is_unavailable};
use crate::model::{Diagnostics, Error, Hash, Result, kind};
use crate::plan::{CheckOptions, CheckPhase, Library, Plan, Runner};

pub struct Preflight<'a> {
    pub context: &'a Context<'a>,
    pub library: &'a Arc<Library>,
    pub plan: &'a Plan,
}

impl Preflight<'_> {
    /// Adds all else that is wrong with the plan to an error that stops it.
    pub fn complete(&self, error: Error) -> Error {
        let mut findings = Diagnostics::default();
        findings.errors.add(error.clone());
        if let Ok((blank, _)) =
            offline::inventory(self.context, (None, None), &TargetSelection::default())
        {
            let runner = offline::runner(self.context, self.library.clone(), Arc::new(blank));
            let outlook = CheckOptions { stage: CheckPhase::Static, knows_targets: false };
            findings.join(runner.check(self.plan, &Hash::new(), outlook));
        }
        self.report(findings).err().unwrap_or(error)
    }

    /// Asks for what it needs only once the plan has passed without it.
    pub fn inventory(&self, arguments: &Hash, choice: &TargetSelection) -> Result<Inventory> {
        let document = self.context.inventory_document().map_err(|error| self.complete(error))?;
        if offline::may_ask(self.context, &document) {
            self.check_unasked(document.clone(), arguments, choice)?;
        }
        let inputs = self.context.inventory_inputs(document, choice, true)?;
        Inventory::load(inputs).map_err(|error| self.complete(error))
    }

    /// The last check, which gives what to run the plan with.
    pub fn runner(&self, inventory: Arc<Inventory>, arguments: &Hash) -> Result<Runner> {
        let runner = offline::runner(self.context, self.library.clone(), inventory);
        let outlook = CheckOptions { stage: CheckPhase::BeforeRun, knows_targets: true };
        self.report(runner.check(self.plan, &self.plan.variables(arguments.clone()), outlook))?;
        Ok(runner)
    }

    /// If it passes, its warnings are left to the check that knows more.
    fn check_unasked(
        &self,
        document: offline::Document,
        arguments: &Hash,
        choice: &TargetSelection,
    ) -> Result<()> {
        let (inventory, gaps) = offline::inventory(self.context, document, choice)?;
        let mut findings = Diagnostics::default();
        findings.errors.extend(gaps.all().iter().filter(|it| !is_unavailable(it)).cloned());
        let mut known = self.plan.variables(arguments.clone());
        if let Some(name) = self.plan.targets_parameter() {
            // New targets join `all` here.
            let refusal = choice.targets.as_ref().and_then(|it| inventory.select(it).err());
            findings
                .errors
                .extend(refusal.filter(|it| it.kind == kind::WILDCARD && gaps.is_empty()));
            known.retain(|it, _| it != name || self.plan.is_jinja || !choice.is_narrowed());
        }
        // A URI's password is taken out of it later.
        known.retain(|name, value| !self.plan.has_login(name, value));
        let outlook =
            CheckOptions { stage: CheckPhase::BeforePrompts, knows_targets: gaps.is_empty() };
        let runner = offline::runner(self.context, self.library.clone(), Arc::new(inventory));
        findings.join(runner.check(self.plan, &known, outlook));
        if findings.errors.is_empty() { Ok(()) } else { self.report(findings) }
    }

    fn report(&self, findings: Diagnostics) -> Result<()> {
        findings.warnings().for_each(|warning| self.context.events.warn(warning.clone()));
        findings.errors.finish()
    }
}
