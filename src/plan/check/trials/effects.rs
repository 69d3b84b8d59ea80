//! Finds what Puppet code may do to the inventory, and which plans it may call.

use std::sync::Arc;

use super::Walk;
use crate::inventory::InventoryChanges;
use crate::model::Hash;
use crate::plan::Plan;
use crate::plan::puppet::{DECLARATIONS, Implementation, Operation, find_function};
use crate::plan::syntax::code::Code;
use crate::puppet::{
    Analysis, Call, Declaration, Effect, Expr, Finding, Lambda, Property, Variables,
    find_declaration,
};

/// All that some Puppet code may do, in whatever order.
#[derive(Default)]
pub struct Effects {
    changes: InventoryChanges,
    /// The names of the plans that it calls, with `None` for a name that is computed.
    calls: Vec<Option<String>>,
}

impl Effects {
    /// Analyzes code. `visit` leads the analysis through the `statements` and whatever goes with
    /// them.
    fn of(plan: &Plan, statements: &[Expr], visit: impl FnOnce(&mut Analysis)) -> Self {
        let mut effects = Self::default();
        effects.changes.new_targets = true;
        let calls_by_name = |call: &Call| {
            find_declaration(DECLARATIONS, &call.name)
                .is_some_and(|it| it.has(Property::CallsByName))
        };
        effects.changes.anything = statements.iter().any(|it| it.calls(&calls_by_name));
        let mut report = |finding: Finding, _| match finding {
            Finding::Call { function, call, .. } => effects.add_call(function, call),
            // Ruby can call any of the plan's functions.
            Finding::RubyCall(_) => effects.changes.anything = true,
            Finding::Error(_) | Finding::Refusal(_) => {}
        };
        visit(&mut Analysis::new(&plan.definitions, DECLARATIONS, Variables::any(), &mut report));
        effects
    }

    fn add_call(&mut self, function: &Declaration, call: &Call) {
        let text_at = |position: usize| {
            let argument = call.arguments.get(position).filter(|_| !call.has_splat());
            argument.and_then(Expr::as_text).map(str::to_owned)
        };
        match (function.name, find_function(function.name).map(|it| &it.implementation)) {
            (_, Some(Implementation::Action(Operation::Plan))) => self.calls.push(text_at(0)),
            (_, Some(Implementation::Action(Operation::ApplyPrep)))
            | ("add_facts" | "set_feature", _) => self.changes.facts = true,
            ("set_var", _) if let Some(name) = text_at(1) => _ = self.changes.vars.insert(name),
            _ => self.changes.anything |= function.effect == Effect::ChangesInventory,
        }
    }
}

impl Walk<'_> {
    pub(super) fn puppet_plan(&mut self, plan: &Plan, lambda: &Arc<Lambda>) {
        let analyze = || Effects::of(plan, &lambda.body, |analysis| analysis.lambda(lambda)).into();
        let effects =
            self.effects.entry(Arc::as_ptr(lambda).addr()).or_insert_with(analyze).clone();
        self.allow_for(plan, &effects);
    }

    /// Allows for the pieces of Puppet code in a YAML plan that are not pure.
    pub(super) fn yaml_code(&mut self, plan: &Plan, pieces: &[Arc<Code>]) {
        for code in pieces.iter().filter(|code| code.is_deferred) {
            let statements = &code.statements;
            let analyze = || Effects::of(plan, statements, |it| it.block(statements)).into();
            let effects =
                self.effects.entry(Arc::as_ptr(code).addr()).or_insert_with(analyze).clone();
            self.allow_for(plan, &effects);
        }
    }

    /// Code may loop, so any of its changes may come before any of its calls. Nothing is known of
    /// their arguments, so a plan is walked again only if there have been changes since.
    fn allow_for(&mut self, plan: &Plan, effects: &Effects) {
        self.targets.allow_for(&effects.changes);
        let walk_calls = |walk: &mut Self| {
            for name in &effects.calls {
                let Some(called) = walk.called_plan(name.as_deref(), plan) else { continue };
                let visit = (called.name.clone(), walk.makes_trials, walk.targets.changes());
                if walk.called_from_puppet.insert(visit) {
                    walk.plan(&called, &Hash::new(), false);
                }
            }
        };
        self.without_trials(walk_calls);
        walk_calls(self);
    }
}
