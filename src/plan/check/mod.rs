//! Finds, before any connection, the errors that would otherwise stop a plan half way.
//!
//! The checker walks the steps in order, and evaluates whatever depends only on the plan's
//! arguments. A step that may not run is checked without any variable's value, since its condition
//! may be what keeps its expressions valid. A problem that is not certain to fail is a warning.
//!
//! This file has the walk. The other files add the checks for one subject each to `Checker`, except
//! that `trials` makes a second walk, for the Jinja of which only a part can be evaluated.

mod action;
mod call;
mod container;
mod items;
mod puppet;
mod puppet_action;
mod repetition;
mod secrets;
mod trials;
pub mod unintended_values;

use std::mem;
use std::sync::Arc;

use super::jinja::Purpose;
use super::run::conditions::evaluate_created_path;
use super::scope::{ITEM_VARIABLE, Scope, TARGET_VARIABLE};
use super::syntax::expr::Expr;
use super::syntax::repetition::Level;
use super::syntax::step::{Rollout, Step, StepKind, nested_rollout_error};
use super::{Body, Plan, PlanRunner};
use crate::exec::check_supported;
use crate::model::{Diagnostics, Error, Hash, Result, Target, Value};
use crate::project::ContentItem;
use crate::puppet::{ParameterType, Variables};
use unintended_values::{PlanRole, refuse_unintended_values};

/// This limit bounds the work on plans that call one another many times over.
const MAX_PLANS_CHECKED: usize = 1000;
/// The id of the warning for an error that a run may never reach.
const POSSIBLE_ERROR_WARNING: &str = "doubtful_code";

/// How much a check may assume about the run that will follow it.
#[derive(Clone, Copy)]
pub struct CheckOptions {
    pub phase: CheckPhase,
    /// Whether the runner's inventory has all the targets that a run will have.
    pub knows_targets: bool,
}

/// When a check takes place. The later it is, the more problems are certain, and so are errors.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CheckPhase {
    /// No run is about to start, as in `volley check`. A run may have other arguments, another
    /// inventory and another working directory.
    Static,
    /// A run is about to start, but the user has not yet been asked for passwords and the like.
    BeforePrompts,
    /// A run is about to start, and its arguments and inventory are final.
    BeforeRun,
}

impl PlanRunner {
    /// Checks a plan and the plans that it calls. `arguments` are those whose values are known.
    pub fn check(&self, plan: &Plan, arguments: &Hash, options: CheckOptions) -> Diagnostics {
        let mut checker = Checker::new(self, options);
        checker.take(self.tags.require_known(plan, &self.library));
        checker.check_plan(plan, arguments, true);
        trials::try_plan(
            self,
            plan,
            arguments,
            options,
            &Default::default(),
            &mut checker.diagnostics,
        );
        checker.diagnostics
    }

    /// Checks one file of a module by itself, such as a task, a template or a function.
    pub fn check_item(&self, item: &ContentItem, options: CheckOptions) -> Diagnostics {
        let mut checker = Checker::new(self, options);
        let outcome = checker.check_content_item(item);
        checker.take(outcome);
        checker.diagnostics
    }
}

/// Walks a plan without running it, and collects errors and warnings.
///
/// It also tracks what the steps so far could have changed, so that it does not report a file or a
/// target as missing when an earlier step may create it.
struct Checker<'a> {
    runner: &'a PlanRunner,
    options: CheckOptions,
    /// The errors and warnings so far.
    diagnostics: Diagnostics,
    /// The names of the plans and EPP templates that are being checked, the outermost first.
    call_stack: Vec<String>,
    /// How many plans and templates have been entered, for `MAX_PLANS_CHECKED`.
    plans_checked: usize,
    /// Whether a step so far could have made files on the workstation, for a later one to upload.
    files_may_appear: bool,
    /// Whether a step so far could have added a target, for a later glob to match.
    targets_may_appear: bool,
    /// Whether a step so far could have changed a target or a group, so that no later selection of
    /// targets can be predicted.
    inventory_may_change: bool,
    /// Whether the current step is inside a rollout, directly or through a called plan.
    in_rollout: bool,
    /// Whether the current step is inside a rollout that may have no targets, and so may not run.
    rollout_may_be_empty: bool,
    /// Whether `--tags` has chosen a step around the current one as a whole.
    is_chosen: bool,
}

/// The step that is being checked, and what can be relied on while checking it.
#[derive(Clone, Copy)]
struct CheckContext<'a> {
    plan: &'a Plan,
    step: &'a Step,
    /// The variables whose values are known. It is empty unless the step `will_run`.
    scope: &'a Scope,
    /// Whether the step is certain to run, unless something fails first.
    will_run: bool,
    placement: Placement<'a>,
    /// The targets that the step is being checked for, if they are only some of its own.
    chosen: Option<&'a [Arc<Target>]>,
}

/// Which list a step is written in.
#[derive(Clone, Copy)]
enum Placement<'a> {
    /// The step is one of a plan's own.
    Plan,
    /// The step is one of a rollout's, and is being checked for this target's turn. With `None`, it
    /// is being checked for no target in particular.
    Rollout(Option<&'a Arc<Target>>),
}

impl Placement<'_> {
    fn is_rollout(self) -> bool {
        matches!(self, Self::Rollout(_))
    }
}

impl CheckContext<'_> {
    /// Returns the expression if it is present and can be evaluated now.
    fn if_known<'e>(&self, expr: Option<&'e Expr>) -> Option<&'e Expr> {
        expr.filter(|expr| expr.is_known(self.scope))
    }

    /// Returns the declared type of a variable that is one of the plan's parameters. `target` never
    /// counts, because in a rollout or a template it hides a parameter of that name. In a step with
    /// `for_each`, so does `item`.
    fn parameter_type(&self, variable: &str) -> Option<&ParameterType> {
        let parameter = self.plan.signature.parameter(variable)?;
        let is_item = variable == ITEM_VARIABLE && self.step.repetition.for_each.is_some();
        (variable != TARGET_VARIABLE && !is_item).then_some(&parameter.kind)
    }
}

impl<'a> Checker<'a> {
    fn new(runner: &'a PlanRunner, options: CheckOptions) -> Self {
        Self {
            runner,
            options,
            diagnostics: Diagnostics::default(),
            call_stack: Vec::new(),
            plans_checked: 0,
            files_may_appear: false,
            targets_may_appear: false,
            inventory_may_change: false,
            in_rollout: false,
            rollout_may_be_empty: false,
            is_chosen: false,
        }
    }

    /// Returns the value of a success, or records the error and returns `None`.
    fn take<T>(&mut self, outcome: Result<T>) -> Option<T> {
        self.diagnostics.errors.take(outcome)
    }

    /// Records a problem as an error if a run is certain to meet it, and otherwise as a warning.
    fn report(&mut self, error: Error, is_certain: bool) {
        if is_certain && !self.rollout_may_be_empty {
            self.diagnostics.errors.add(error);
        } else {
            self.diagnostics.warn_from_error(POSSIBLE_ERROR_WARNING, error);
        }
    }

    /// Calls `check`, and returns the errors that it finds instead of recording them.
    fn capture_errors<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> (T, Result<()>) {
        let outer_errors = mem::take(&mut self.diagnostics.errors);
        let value = check(self);
        (value, mem::replace(&mut self.diagnostics.errors, outer_errors).finish())
    }

    /// Calls `check` with the plan or template `name` on the call stack. Returns `false` without
    /// calling it if that would be a recursion, or if too many plans have been checked already.
    fn enter(&mut self, name: &str, check: impl FnOnce(&mut Self)) -> bool {
        self.plans_checked += 1;
        if self.call_stack.iter().any(|it| it == name) || self.plans_checked > MAX_PLANS_CHECKED {
            return false;
        }
        self.call_stack.push(name.to_owned());
        check(self);
        self.call_stack.pop();
        true
    }

    /// Checks a plan with the arguments that are known. `will_run` is whether a run is certain to
    /// enter it.
    fn check_plan(&mut self, plan: &Plan, arguments: &Hash, will_run: bool) {
        self.take(plan.require_runnable());
        if !self.enter(&plan.name, |checker| checker.check_plan_body(plan, arguments, will_run)) {
            self.assume_anything_may_change();
        }
    }

    fn check_plan_body(&mut self, plan: &Plan, arguments: &Hash, will_run: bool) {
        for warning in &plan.load_warnings {
            self.diagnostics.warn(warning.clone());
        }
        let (steps, return_value, code) = match &plan.body {
            Body::Steps { steps, return_value, code } => (steps, return_value, code),
            Body::Puppet(lambda) => {
                let origin = puppet::CodeOrigin { plan: Some(plan), is_strict: true };
                return self.analyze_puppet(origin, Variables::default(), will_run, |it| {
                    it.lambda(lambda)
                });
            }
        };
        let depth = self.call_stack.len() - 1;
        let role = match (depth, self.options.phase) {
            (0, CheckPhase::Static) => PlanRole::CheckedOnly,
            (0, _) => PlanRole::Outermost,
            _ => PlanRole::Called,
        };
        self.take(refuse_unintended_values(&self.runner.library, plan, arguments, role));
        let mut scope = Scope::new(plan, None);
        // Only a run that is about to start has the environment and the files that it will read.
        if self.options.phase != CheckPhase::Static && !self.files_may_appear {
            scope.jinja.set_lookup(Some(self.runner.lookup_sources(plan)));
        }
        for (name, value) in arguments {
            scope.set(name, value);
        }
        if let Some(lock) = &plan.lock {
            self.take(lock.check(&scope));
        }
        let will_return = self.check_steps(plan, steps, &mut scope, will_run, Placement::Plan);
        self.check_yaml_code(plan, code, will_return);
        if let Some(return_value) = return_value
            && will_return
            && return_value.is_known(&scope)
        {
            self.take(return_value.evaluate(&scope, Purpose::for_return(depth)));
        }
    }

    /// Checks a list of steps, and adds the values that are known to the scope. `is_reached` is
    /// whether a run is certain to come to the list. Returns whether it is certain to come to its
    /// end.
    fn check_steps(
        &mut self,
        plan: &Plan,
        steps: &[Step],
        scope: &mut Scope,
        mut is_reached: bool,
        placement: Placement,
    ) -> bool {
        let empty_scope = Scope::default();
        for step in steps {
            if self.inventory_may_change && placement.is_rollout() {
                // The target's facts and vars may no longer be those that the inventory has now.
                *scope = scope.for_target(None);
            }
            let PlanRunner { tags, library, .. } = self.runner;
            let was_chosen = self.is_chosen;
            let is_tested = is_reached && tags.runs(step, plan, was_chosen, library);
            self.is_chosen |= tags.chooses(step);
            self.check_yaml_code(plan, &step.when_code, is_tested);
            let will_run = is_tested && self.is_known_to_hold(step.when_at(Level::Step), scope);
            self.check_yaml_code(plan, &step.code, will_run);
            let known_scope = if will_run { &*scope } else { &empty_scope };
            let context =
                CheckContext { plan, step, scope: known_scope, will_run, placement, chosen: None };
            let (value, outcome) = self.capture_errors(|checker| {
                let value = if step.repetition.varies() {
                    checker.check_repeated_step(&context);
                    None
                } else {
                    checker.check_step(&context)
                };
                let will_run = will_run && step.repetition.when_level == Level::Step;
                checker.check_step_secrets(&CheckContext { will_run, ..context });
                value
            });
            self.is_chosen = was_chosen;
            self.take(outcome.map_err(|error| error.at(&step.span)));
            if let (Some(name), Some(value)) = (&step.name, value) {
                scope.set(name, &value);
            }
            if self.files_may_appear {
                scope.jinja.set_lookup(None);
            }
            // A `fail` step's own message says more than whatever would go wrong after it.
            if will_run && matches!(step.kind, StepKind::Fail(_)) && !step.repetition.varies() {
                is_reached = false;
            }
        }
        is_reached
    }

    /// Returns whether a step's `when` is absent, or can be evaluated now and is true.
    fn is_known_to_hold(&mut self, when: Option<&Expr>, scope: &Scope) -> bool {
        when.is_none_or(|when| when.is_known(scope) && self.take(when.is_true(scope)) == Some(true))
    }

    /// Checks one step. Returns its value if that is known already, which only an `eval`'s can be.
    fn check_step(&mut self, context: &CheckContext) -> Option<Value> {
        let CheckContext { step, scope, will_run, .. } = *context;
        if let Some(user) = context.if_known(step.run_as.as_ref()) {
            self.take(user.evaluate(scope, Purpose::Acting));
        }
        self.take(step.limits.check(scope));
        if let Some(creates) = context.if_known(step.guards.creates.as_ref()) {
            self.take(evaluate_created_path(creates, scope));
        }
        if let Some(unless) = context.if_known(step.guards.unless.as_ref()) {
            self.take(unless.text(scope));
        }
        match &step.kind {
            StepKind::Action { action, targets } => {
                self.check_action_step(context, action, targets.as_ref())
            }
            StepKind::Plan { name, parameters, targets } => {
                self.check_plan_step(context, name, parameters, targets.as_ref())
            }
            StepKind::Rollout(rollout) => self.check_rollout_step(context, rollout),
            // A step that could not be parsed may have been meant to do anything.
            StepKind::Eval(value) if value.is_invalid() => self.assume_anything_may_change(),
            StepKind::Eval(value) if will_run && value.is_known(scope) => {
                return self.take(value.evaluate(scope, Purpose::Acting));
            }
            StepKind::Message { value, .. } | StepKind::Fail(value) if value.is_known(scope) => {
                self.take(value.evaluate(scope, Purpose::Showing));
            }
            _ => {}
        }
        None
    }

    /// Checks a rollout's steps for each of its targets, so that the last batch holds no surprise.
    fn check_rollout_step(&mut self, context: &CheckContext, rollout: &Rollout) {
        if self.in_rollout {
            return self.diagnostics.errors.add(nested_rollout_error());
        }
        self.take(rollout.batching.check(context.scope));
        if let Some(lock) = &rollout.lock {
            self.take(lock.check(context.scope));
        }
        let predicted = self.predict_targets(context, Some(&rollout.targets));
        let targets = predicted.as_deref().unwrap_or_default();
        self.take(check_supported(targets));
        self.in_rollout = true;
        let plans_checked_before = self.plans_checked;
        let check_phase =
            |checker: &mut Self, steps: &[Step], target: Option<&Arc<Target>>, is_reached| {
                // Checking the same called plans for each target must not use up the limit.
                checker.plans_checked = plans_checked_before;
                let scope = &mut context.scope.for_target(target);
                let placement = Placement::Rollout(target);
                checker.check_steps(context.plan, steps, scope, is_reached, placement)
            };

        // The steps are checked for no target first, so that an error which all targets share does
        // not name one of them. Once the prompts are answered, there may prove to be no targets.
        let is_reached = context.will_run
            && predicted.is_none()
            && self.options.phase != CheckPhase::BeforePrompts;
        self.rollout_may_be_empty = self.options.phase != CheckPhase::Static;
        check_phase(self, &rollout.steps, None, is_reached);
        check_phase(self, &rollout.rollback, None, false);
        check_phase(self, &rollout.always, None, false);
        self.rollout_may_be_empty = false;

        self.check_each_target(targets, |checker, target| {
            let will_finish = check_phase(checker, &rollout.steps, Some(target), true);
            check_phase(checker, &rollout.always, Some(target), will_finish);
        });
        self.in_rollout = false;
        self.files_may_appear |= predicted.is_none();
        self.targets_may_appear |= predicted.is_none();
    }

    /// Calls `check` for each target. Stops after the first target that has errors, since the
    /// others mostly have the same ones.
    fn check_each_target(
        &mut self,
        targets: &[Arc<Target>],
        check: impl Fn(&mut Self, &Arc<Target>),
    ) {
        for target in targets {
            if let ((), Err(error)) = self.capture_errors(|checker| check(checker, target)) {
                return self.diagnostics.errors.add_if_new_place(error.context(&target.name));
            }
        }
    }

    /// Records that the checker has passed a step or a plan whose effects it cannot see.
    fn assume_anything_may_change(&mut self) {
        self.files_may_appear = true;
        self.targets_may_appear = true;
        self.inventory_may_change = true;
    }
}
