//! Tries a plan's templates and expressions for each target that is known, with whatever values are
//! known.
//!
//! `Checker` evaluates only what it knows all of, and one result of an earlier step is enough to keep
//! it from a template. This walk goes on in spite of results, gathered facts, plugins' values and
//! missing arguments, and has `jinja::trial` find what fails whatever they turn out to be.
//!
//! This file has the walk. `effects` follows Puppet code, and `findings` decides what is reported.

mod effects;
mod findings;

use std::collections::{HashMap, HashSet};
use std::mem;
use std::sync::Arc;

use super::{CheckOptions, CheckPhase};
use crate::inventory::{InventoryChanges, KnownTargets};
use crate::model::{Diagnostics, Hash, Target, Value};
use crate::plan::jinja::{Purpose, Truth};
use crate::plan::scope::{ITEM_VARIABLE, Scope, TARGET_VARIABLE};
use crate::plan::syntax::action::ActionSyntax;
use crate::plan::syntax::expr::{Entries, Expr, is_enabled};
use crate::plan::syntax::repetition::Level;
use crate::plan::syntax::step::{Rollout, Step, StepKind};
use crate::plan::{Body, Plan, PlanRunner};
use effects::Effects;
use findings::{Findings, Severity};

/// The work of entering a step, in the units of the limit on one rendering.
const WORK_PER_STEP: u64 = 500;

/// Tries a plan, and adds what it finds to the diagnostics of `Checker`. `arguments` are those that
/// are known, and `changes` what may have been done to the inventory before the plan starts.
pub fn try_plan(
    runner: &PlanRunner,
    plan: &Plan,
    arguments: &Hash,
    options: CheckOptions,
    changes: &InventoryChanges,
    diagnostics: &mut Diagnostics,
) {
    let mut try_with = |arguments: &Hash, severity| {
        let mut walk = Walk::new(runner, options, severity);
        walk.targets.allow_for(changes);
        walk.plan(plan, arguments, true);
        walk.findings.report(diagnostics);
    };
    let is_static = options.phase == CheckPhase::Static;
    // A plugin may list a known target again, with more variables.
    let is_error = options.knows_targets;
    try_with(arguments, Severity { is_error, includes_uncertain: is_static });
    // A run may well have other arguments than the defaults, so what fails with those is no error.
    let mut defaults = plan.signature.complete(Hash::new());
    defaults.retain(|_, value| !value.is_null());
    if is_static && !defaults.is_empty() {
        try_with(&defaults, Severity { is_error: false, includes_uncertain: false });
    }
}

/// Returns what the project's other plans may have done to the inventory by the time that they call
/// this one.
pub fn changes_by_callers(runner: &PlanRunner, plan: &Plan) -> InventoryChanges {
    let options = CheckOptions { phase: CheckPhase::Static, knows_targets: false };
    let mut changes = InventoryChanges::default();
    for caller in runner.library.project_plans().iter().filter(|it| it.name != plan.name) {
        let severity = Severity { is_error: false, includes_uncertain: false };
        let mut walk = Walk::new(runner, options, severity);
        walk.awaited = Some((&plan.name, InventoryChanges::default()));
        walk.without_trials(|walk| walk.plan(caller, &Hash::new(), false));
        walk.awaited.iter().for_each(|(_, found)| changes.join(found));
    }
    changes
}

/// The state of one walk through a plan and the plans that it calls.
struct Walk<'a> {
    runner: &'a PlanRunner,
    targets: Arc<KnownTargets>,
    findings: Findings,
    /// The names of the plans that are being walked, the outermost first.
    call_stack: Vec<String>,
    /// Whether Jinja is tried. If not, the walk only learns what the steps do to the inventory.
    makes_trials: bool,
    /// This is false once plans have called one another too many times over.
    follows_calls: bool,
    /// Whether `--tags` has chosen a step around the current one as a whole.
    is_chosen: bool,
    in_rollout: bool,
    /// The targets that a `fail` step has stopped, and that no later step is rendered for.
    stopped_targets: HashSet<String>,
    /// What the Puppet code at each address does.
    effects: HashMap<usize, Arc<Effects>>,
    /// The plans that Puppet code has called, each with `makes_trials` and the changes at that time.
    called_from_puppet: HashSet<(String, bool, InventoryChanges)>,
    /// A plan whose calls are being looked for, with the changes that have come before any of them.
    awaited: Option<(&'a str, InventoryChanges)>,
}

/// What is known where a step is walked.
#[derive(Clone, Copy)]
struct Position<'a> {
    plan: &'a Plan,
    scope: &'a Scope,
    /// Whether a run is certain to come here, unless something fails first.
    is_certain: bool,
    /// The target that this is for, if any.
    target: Option<&'a Arc<Target>>,
    /// The list of targets that a `plan` step's `when` has chosen, if that is known.
    chosen: Option<&'a Value>,
    /// Whether the step is written in a rollout, and not in a plan that one calls.
    is_rollout_body: bool,
}

impl Position<'_> {
    /// Returns the position under a condition, or `None` if nothing under it is reached.
    fn under(self, condition: Truth) -> Option<Self> {
        match condition {
            Truth::Known(true) => Some(self),
            Truth::Unknown => Some(self.uncertain()),
            Truth::Known(false) | Truth::Fails => None,
        }
    }

    fn uncertain(self) -> Self {
        Self { is_certain: false, ..self }
    }

    /// Returns the value of an expression, if all of it is known.
    fn value_of(self, expr: &Expr) -> Option<Value> {
        expr.is_known(self.scope).then(|| expr.evaluate(self.scope, Purpose::Acting).ok())?
    }

    fn text_of(self, expr: &Expr) -> Option<String> {
        expr.is_known(self.scope).then(|| expr.text(self.scope).ok())?
    }

    fn names_of(self, targets: &Expr) -> Option<Vec<String>> {
        self.value_of(targets)?.target_names().ok()
    }

    /// Returns the position inside a step, whose failure is not certain to matter if it may catch it.
    fn inside(self, step: &Step) -> Self {
        let catch_errors = step.catch_errors.as_ref();
        let may_catch = catch_errors.is_some_and(|it| !it.is_known(self.scope))
            || is_enabled(catch_errors, self.scope).unwrap_or(true);
        if may_catch { self.uncertain() } else { self }
    }
}

impl<'a> Walk<'a> {
    fn new(runner: &'a PlanRunner, options: CheckOptions, severity: Severity) -> Self {
        let is_for_run = options.phase != CheckPhase::Static;
        let inventory = runner.inventory.clone();
        Self {
            runner,
            targets: Arc::new(KnownTargets::new(inventory, is_for_run, options.knows_targets)),
            findings: Findings::new(severity),
            call_stack: Vec::new(),
            makes_trials: true,
            follows_calls: true,
            is_chosen: runner.tags.wanted.is_empty(),
            in_rollout: false,
            stopped_targets: HashSet::new(),
            effects: HashMap::new(),
            called_from_puppet: HashSet::new(),
            awaited: None,
        }
    }

    fn without_trials(&mut self, walk: impl FnOnce(&mut Self)) {
        let made_trials = mem::replace(&mut self.makes_trials, false);
        walk(self);
        self.makes_trials = made_trials;
    }

    /// Returns whether what a trial finds at this position could be reported.
    fn is_worth_trying(&self, at: Position) -> bool {
        self.makes_trials && (at.is_certain || self.findings.includes_uncertain())
    }

    /// Records a call of the plan with this name, or with `None` of one whose name is not known.
    fn note_call(&mut self, name: Option<&str>) {
        if let Some((awaited, changes)) = &mut self.awaited
            && name.is_none_or(|name| name == *awaited)
        {
            changes.join(&self.targets.changes());
        }
    }

    /// Allows for a step whose effects cannot be seen.
    fn assume_anything_may_change(&self) {
        self.targets.allow_for(&InventoryChanges { anything: true, ..Default::default() });
    }

    /// Loads a plan that `caller` calls, if its name is known.
    fn called_plan(&mut self, name: Option<&str>, caller: &Plan) -> Option<Arc<Plan>> {
        let library = &self.runner.library;
        let called = name.and_then(|name| library.plan_with_errors(name, Some(caller)).ok());
        if name.is_none() || called.is_some() {
            self.note_call(called.as_ref().map(|plan| plan.name.as_str()));
        }
        if called.is_none() {
            self.assume_anything_may_change();
        }
        called
    }

    fn plan(&mut self, plan: &Plan, arguments: &Hash, is_certain: bool) {
        if !self.follows_calls || self.call_stack.contains(&plan.name) {
            return self.assume_anything_may_change();
        }
        self.call_stack.push(plan.name.clone());
        match &plan.body {
            Body::Puppet(lambda) => self.puppet_plan(plan, lambda),
            Body::Steps { steps, code, .. } => {
                let mut scope = Scope::new(plan, None);
                let targets = self.targets.clone();
                scope.jinja.foresee_targets(move |names| targets.look_up(names));
                arguments.iter().for_each(|(name, value)| scope.set(name, value));
                // Such a plan is only searched for steps with a wanted tag, and has none.
                let is_certain = is_certain && (self.is_chosen || !plan.module.is_built_in());
                let at = Position {
                    plan,
                    scope: &scope,
                    is_certain,
                    target: None,
                    chosen: None,
                    is_rollout_body: false,
                };
                self.steps(at, steps);
                self.yaml_code(plan, code);
            }
        }
        self.call_stack.pop();
    }

    fn steps(&mut self, at: Position, steps: &[Step]) {
        let mut scope = at.scope.clone();
        for step in steps {
            let PlanRunner { tags, library, .. } = self.runner;
            if !tags.runs(step, at.plan, self.is_chosen, library) {
                continue;
            }
            let here = Position { scope: &scope, ..at };
            self.yaml_code(at.plan, &step.when_code);
            let condition = self.test(here, step, Level::Step);
            let Some(inside) = here.under(condition) else { continue };
            self.yaml_code(at.plan, &step.code);
            let was_chosen = self.is_chosen;
            self.is_chosen |= tags.chooses(step);
            self.step(inside, step);
            self.is_chosen = was_chosen;
            match &step.kind {
                _ if condition != Truth::Known(true) || step.repetition.varies() => {}
                StepKind::Fail(_) => return,
                StepKind::Eval(value) => {
                    if let Some((name, value)) = step.name.as_ref().zip(here.value_of(value)) {
                        scope.set(name, &value);
                    }
                }
                _ => {}
            }
        }
    }

    /// Walks a step once, or for each of its targets if they can make a difference.
    fn step(&mut self, at: Position, step: &Step) {
        let names = step.targets().and_then(|targets| at.names_of(targets));
        if step.targets().is_some() {
            self.targets.allow_for_selection(names.as_deref());
        }
        let renders_for_each = !at.is_rollout_body
            && matches!(step.kind, StepKind::Action { action: ActionSyntax::Template { .. }, .. });
        let is_for_each = renders_for_each
            || step.repetition.is_per_target
            || step.repetition.when_level == Level::Target
            || matches!(step.kind, StepKind::Rollout(_));
        if !is_for_each {
            return self.items(at, step);
        }

        // One target's turn may change what another's is rendered with.
        let without_target =
            Position { scope: &at.scope.for_target(None), target: None, ..at.uncertain() };
        self.without_trials(|walk| walk.items(without_target, step));
        if !self.is_worth_trying(at) {
            return;
        }
        let selected = names.and_then(|names| self.targets.select(&names, self.in_rollout));
        let (targets, at) = match selected {
            Some(targets) => (Some(targets), at),
            None if self.findings.includes_uncertain() => (self.targets.all(), at.uncertain()),
            None => return,
        };
        let mut targets = targets.unwrap_or_default();
        targets.retain(|target| !self.stopped_targets.contains(&target.name));
        if targets.is_empty() {
            return self.items(without_target, step);
        }
        if matches!(step.kind, StepKind::Plan { .. }) && !step.repetition.is_per_target {
            return self.call_for_chosen(at, step, &targets);
        }
        if !self.may_differ_by_target(without_target, step) {
            targets.truncate(1);
        }
        for target in &targets {
            let scope = &at.scope.for_target(Some(target));
            let own = Position { scope, target: Some(target), ..at };
            let condition = self.test(own, step, Level::Target);
            if let Some(own) = own.under(condition) {
                self.items(own, step);
            }
            if matches!(step.kind, StepKind::Fail(_))
                && step.when_at(Level::Target).is_some()
                && condition == Truth::Known(true)
            {
                self.stopped_targets.insert(target.name.clone());
            }
            if self.findings.has_given_up(step) {
                return;
            }
        }
    }

    /// Walks a `plan` step that is called once, with the targets for which its `when` holds.
    fn call_for_chosen(&mut self, at: Position, step: &Step, targets: &[Arc<Target>]) {
        let mut chosen = Vec::new();
        let mut at = at;
        for target in targets {
            let scope = &at.scope.for_target(Some(target));
            match self.test(Position { scope, target: Some(target), ..at }, step, Level::Target) {
                Truth::Known(false) | Truth::Fails => continue,
                Truth::Known(true) => {}
                Truth::Unknown => at = at.uncertain(),
            }
            chosen.push(Value::Target(target.clone()));
        }
        if !chosen.is_empty() {
            self.items(Position { chosen: Some(&Value::Array(chosen.into())), ..at }, step);
        }
    }

    /// Returns `false` for a `template` step that comes to the same for every target.
    fn may_differ_by_target(&self, at: Position, step: &Step) -> bool {
        let StepKind::Action { action: ActionSyntax::Template { source, trim_blocks, .. }, .. } =
            &step.kind
        else {
            return true;
        };
        let load = |name: String| self.runner.library.template(&name, *trim_blocks, Some(at.plan));
        let template = at.text_of(source).and_then(|name| load(name).ok());
        step.repetition.varies() || template.is_none_or(|it| it.mentions(TARGET_VARIABLE))
    }

    /// Walks what a step does, once or for each item of its `for_each`.
    fn items(&mut self, at: Position, step: &Step) {
        let Some(list) = &step.repetition.for_each else { return self.body(at, step) };
        self.try_expression(at, step, list, Purpose::Acting);
        let items = list.is_known(at.scope).then(|| step.repetition.items(at.scope).ok()?);
        let Some(items) = items.flatten() else {
            let scope = &at.scope.with(ITEM_VARIABLE, None);
            return self.item(Position { scope, ..at.uncertain() }, step);
        };
        for item in &items {
            self.item(Position { scope: &at.scope.with(ITEM_VARIABLE, Some(item)), ..at }, step);
        }
    }

    fn item(&mut self, at: Position, step: &Step) {
        if let Some(at) = at.under(self.test(at, step, Level::Item)) {
            self.body(at, step);
        }
    }

    fn body(&mut self, at: Position, step: &Step) {
        self.findings.add_work(step, WORK_PER_STEP);
        if self.findings.has_given_up(step) {
            if matches!(step.kind, StepKind::Plan { .. } | StepKind::Rollout(_)) {
                self.follows_calls = false;
                self.assume_anything_may_change();
            }
            return;
        }
        match &step.kind {
            StepKind::Action { action, .. } => {
                for expr in action.expressions().into_iter().chain(step.guards.expressions()) {
                    self.try_expression(at, step, expr, Purpose::Acting);
                }
                self.try_template(at, step, action);
                if matches!(action, ActionSyntax::Resources(_)) {
                    self.targets.allow_for(&InventoryChanges { facts: true, ..Default::default() });
                }
            }
            StepKind::Plan { name, parameters, targets } => {
                self.call(at, step, name, parameters, targets.as_ref())
            }
            StepKind::Rollout(rollout) => self.turn(at.inside(step), rollout),
            StepKind::Eval(value) if value.is_invalid() => self.assume_anything_may_change(),
            StepKind::Eval(value) => _ = self.try_expression(at, step, value, Purpose::Passing),
            StepKind::Message { value, .. } | StepKind::Fail(value) => {
                self.try_expression(at, step, value, Purpose::Showing);
            }
        }
    }

    /// Walks one target's turn in a rollout.
    fn turn(&mut self, at: Position, rollout: &Rollout) {
        let at = Position { is_rollout_body: true, ..at };
        let was_in_rollout = mem::replace(&mut self.in_rollout, true);
        self.steps(at, &rollout.steps);
        self.steps(at.uncertain(), &rollout.rollback);
        self.steps(at, &rollout.always);
        self.in_rollout = was_in_rollout;
    }

    /// Walks the plan that a `plan` step calls, with those of its arguments that are known.
    fn call(
        &mut self,
        at: Position,
        step: &Step,
        name: &Expr,
        parameters: &Entries,
        targets: Option<&Expr>,
    ) {
        for value in parameters.values() {
            self.try_expression(at, step, value, Purpose::Passing);
        }
        let Some(called) = self.called_plan(at.text_of(name).as_deref(), at.plan) else { return };
        let given = parameters.0.iter().map(|entry| (&*entry.name, at.value_of(&entry.value)));
        let mut given = Vec::from_iter(given);
        if let Some(parameter) =
            called.targets_parameter().filter(|_| called.lacks_targets(parameters))
        {
            let own_target = at.target.cloned().map(Value::Target);
            match targets.or(step.targets()) {
                _ if step.repetition.is_per_target => given.push((parameter, own_target)),
                _ if step.repetition.when_level == Level::Target => {
                    given.push((parameter, at.chosen.cloned()))
                }
                Some(targets) => given.push((parameter, at.value_of(targets))),
                None if at.is_rollout_body => given.push((parameter, own_target)),
                None => {}
            }
        }
        let known =
            given.iter().filter_map(|(name, value)| Some((name.to_string(), value.clone()?)));
        let mut arguments = called.variables(called.signature.complete(known.collect()));
        for (name, _) in given.iter().filter(|(_, value)| value.is_none()) {
            arguments.swap_remove(*name);
        }
        self.plan(&called, &arguments, at.inside(step).is_certain);
    }

    /// Returns what the step's `when` comes to, as far as that is decided at this level.
    fn test(&mut self, at: Position, step: &Step, level: Level) -> Truth {
        let Some(when) = step.when_at(level) else { return Truth::Known(true) };
        let tried = self.try_expression(at, step, when, Purpose::Testing);
        match when.is_known(at.scope).then(|| when.is_true(at.scope)) {
            Some(Ok(truth)) => Truth::Known(truth),
            // A trial does not refuse all that a condition does, such as the text `false`.
            _ if tried == Truth::Known(true) => Truth::Unknown,
            _ => tried,
        }
    }

    /// Tries all the Jinja in an expression. Returns whether its value is true, if that can be told.
    fn try_expression(
        &mut self,
        at: Position,
        step: &Step,
        expr: &Expr,
        purpose: Purpose,
    ) -> Truth {
        let mut truth = Truth::Unknown;
        if self.is_worth_trying(at) && !self.findings.has_given_up(step) {
            for scalar in expr.scalars() {
                let Some(template) = scalar.as_jinja() else { continue };
                let trial;
                (trial, truth) = template.try_out(&at.scope.jinja, purpose, &scalar.span);
                self.findings.add(step, trial, at.is_certain, at.target);
            }
        }
        truth
    }

    fn try_template(&mut self, at: Position, step: &Step, action: &ActionSyntax) {
        let ActionSyntax::Template { source, variables, trim_blocks, .. } = action else { return };
        let Some(name) = at.text_of(source).filter(|_| self.is_worth_trying(at)) else { return };
        let template = self.runner.library.template(&name, *trim_blocks, Some(at.plan));
        match template.and_then(|template| template.require_valid().map(|()| template)) {
            Ok(template) => {
                let trial = template.try_out(variables, &at.scope.jinja);
                let target = at.target.filter(|_| template.mentions(TARGET_VARIABLE));
                self.findings.add(step, trial, at.is_certain, target);
            }
            // `Checker` has not seen a template whose name it could not work out.
            Err(error) if at.is_certain => {
                self.findings.add_error(step, error.at(&source.span), at.target);
            }
            Err(_) => {}
        }
    }
}
