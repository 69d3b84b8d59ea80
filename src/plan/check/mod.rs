//! Finds, before any connection, all the mistakes that would otherwise stop a plan half way.
//!
//! Whatever depends only on the plan's arguments is evaluated now. A step that may not run is
//! checked only as it is written, since its condition may be what keeps its expressions valid.
//! What is not certain to fail is a warning.

mod action;
mod call;
mod items;
mod puppet;
mod puppet_action;
mod secrets;
pub mod unintended_values;

use std::mem::{replace, take};
use std::sync::Arc;

use super::jinja::Purpose;
use super::scope::Scope;
use super::syntax::expr::Expr;
use super::syntax::step::{Rollout, Step, StepKind, nested_rollout};
use super::{Body, Plan, Runner};
use crate::exec::check_supported;
use crate::model::{Diagnostics, Error, Hash, Result, Target, Value};
use crate::puppet::Variables;
use unintended_values::Use;

/// Bounds the work on plans that call one another many times over.
const MAX_PLANS_CHECKED: usize = 1000;
const DOUBTFUL: &str = "doubtful_code";

#[derive(Clone, Copy)]
pub struct CheckOptions {
    pub stage: CheckPhase,
    /// Whether the runner's inventory has all the targets that a run will have.
    pub knows_targets: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CheckPhase {
    /// No run is at hand: the arguments, the inventory and the working directory may be others.
    Static,
    /// A run's, before anything has been asked.
    BeforePrompts,
    BeforeRun,
}

impl Runner {
    /// `known` are the values of those parameters that have one already.
    pub fn check(&self, plan: &Plan, known: &Hash, outlook: CheckOptions) -> Diagnostics {
        let mut checker = Checker::new(self, outlook);
        checker.plan(plan, known, true);
        checker.findings
    }
}

struct Checker<'a> {
    runner: &'a Runner,
    outlook: CheckOptions,
    findings: Diagnostics,
    /// Plans and templates.
    callers: Vec<String>,
    checked: usize,
    /// Whether a step so far could have made files on the workstation, for a later one to upload.
    files_may_appear: bool,
    /// Whether one could have added a target, for a later glob to match.
    targets_may_appear: bool,
    /// Whether one could have changed a target or a group, so that no selection can be foreseen.
    inventory_may_change: bool,
    in_rollout: bool,
    /// Whether the steps are those of a rollout that may have no target to take through them.
    may_be_idle: bool,
}

/// A step, and what can be relied on when checking it.
#[derive(Clone, Copy)]
struct CheckContext<'a> {
    plan: &'a Plan,
    step: &'a Step,
    scope: &'a Scope,
    /// It will run, unless something fails first.
    certain: bool,
    /// For a rollout's own step: its target, if that is known.
    own: Option<Option<&'a Arc<Target>>>,
}

impl<'a> Checker<'a> {
    fn new(runner: &'a Runner, outlook: CheckOptions) -> Self {
        Self {
            runner,
            outlook,
            findings: Diagnostics::default(),
            callers: Vec::new(),
            checked: 0,
            files_may_appear: false,
            targets_may_appear: false,
            inventory_may_change: false,
            in_rollout: false,
            may_be_idle: false,
        }
    }

    fn take<T>(&mut self, outcome: Result<T>) -> Option<T> {
        self.findings.errors.take(outcome)
    }

    /// An error if it `is_certain` to be met, and otherwise a warning.
    fn weigh(&mut self, error: Error, is_certain: bool) {
        match is_certain && !self.may_be_idle {
            true => self.findings.errors.add(error),
            false => self.findings.warn_from_error(DOUBTFUL, error),
        }
    }

    /// Gives the errors that `check` finds, instead of keeping them.
    fn apart<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> (T, Result<()>) {
        let outer = take(&mut self.findings.errors);
        (check(self), replace(&mut self.findings.errors, outer).finish())
    }

    /// Does nothing, and gives false, if that would go round in a circle or on for too long.
    fn enter(&mut self, name: &str, check: impl FnOnce(&mut Self)) -> bool {
        self.checked += 1;
        if self.callers.iter().any(|it| it == name) || self.checked > MAX_PLANS_CHECKED {
            return false;
        }
        self.callers.push(name.to_owned());
        check(self);
        self.callers.pop();
        true
    }

    fn plan(&mut self, plan: &Plan, known: &Hash, reached: bool) {
        self.take(plan.require_runnable());
        if !self.enter(&plan.name, |checker| checker.body(plan, known, reached)) {
            self.expect_anything();
        }
    }

    fn body(&mut self, plan: &Plan, known: &Hash, reached: bool) {
        plan.load_warnings.iter().for_each(|it| self.findings.warn(it.clone()));
        let (steps, result, code) = match &plan.body {
            Body::Steps { steps, result, code } => (steps, result, code),
            Body::Puppet(lambda) => {
                let origin = puppet::Origin { plan: Some(plan), is_strict: true };
                return self.survey(origin, Variables::default(), reached, |it| it.lambda(lambda));
            }
        };
        let usage = match (self.callers.len(), self.outlook.stage) {
            (1, CheckPhase::Static) => Use::Checked,
            (1, _) => Use::Outermost,
            _ => Use::Called,
        };
        let load_warnings = self.runner.refuse_misread_values(plan, known, usage);
        self.take(load_warnings);
        let mut scope = Scope::new(plan, None);
        known.iter().for_each(|(name, value)| scope.set(name, value));
        self.take(plan.lock.iter().try_for_each(|lock| lock.check(&scope)));
        let reached = self.steps(plan, steps, &mut scope, reached, None);
        self.code(plan, code, reached);
        if let Some(result) = result.as_ref().filter(|result| reached && result.is_known(&scope)) {
            self.take(result.evaluate(&scope, Purpose::of_return(self.callers.len() - 1)));
        }
    }

    /// Gives whether their end is reached.
    fn steps(
        &mut self,
        plan: &Plan,
        steps: &[Step],
        scope: &mut Scope,
        mut reached: bool,
        own: Option<Option<&Arc<Target>>>,
    ) -> bool {
        let nothing = Scope::default();
        for step in steps {
            if self.inventory_may_change && own.is_some() {
                *scope = scope.for_target(None);
            }
            let holds =
                |when: &Expr| if when.is_known(scope) { when.is_true(scope) } else { Ok(false) };
            self.code(plan, &step.when_code, reached);
            let certain =
                reached && self.take(step.when.as_ref().map_or(Ok(true), holds)) == Some(true);
            self.code(plan, &step.code, certain);
            let site = CheckContext {
                plan,
                step,
                scope: if certain { scope } else { &nothing },
                certain,
                own,
            };
            let (value, outcome) = self.apart(|checker| {
                let value = checker.step(&site);
                checker.secrets(&site);
                value
            });
            self.take(outcome.map_err(|error| error.at(&step.span)));
            if let (Some(name), Some(value)) = (&step.name, value) {
                scope.set(name, &value);
            }
            // Its own message says more than whatever would go wrong after it.
            reached &= !(certain && matches!(step.kind, StepKind::Fail(_)));
        }
        reached
    }

    /// Gives the step's value, if that is known already.
    fn step(&mut self, site: &CheckContext) -> Option<Value> {
        if let Some(user) = site.known(site.step.run_as.as_ref()) {
            self.take(user.evaluate(site.scope, Purpose::Acting));
        }
        self.take(site.step.limits.check(site.scope));
        match &site.step.kind {
            StepKind::OnTargets { work, targets } => self.work(site, work, targets.as_ref()),
            StepKind::Plan { name, parameters, targets } => {
                self.call(site, name, parameters, targets.as_ref())
            }
            StepKind::Rollout(rollout) => self.rollout(site, rollout),
            // It may have been meant to do anything.
            StepKind::Eval(value) if value.is_invalid() => self.expect_anything(),
            StepKind::Eval(value) if site.certain && value.is_known(site.scope) => {
                return self.take(value.evaluate(site.scope, Purpose::Acting));
            }
            StepKind::Message { value, .. } | StepKind::Fail(value)
                if value.is_known(site.scope) =>
            {
                self.take(value.evaluate(site.scope, Purpose::Showing));
            }
            _ => {}
        }
        None
    }

    /// Its steps are checked for each target, so that the last batch holds no surprise.
    fn rollout(&mut self, site: &CheckContext, rollout: &Rollout) {
        if self.in_rollout {
            return self.findings.errors.add(nested_rollout());
        }
        self.take(rollout.batching.check(site.scope));
        self.take(rollout.lock.iter().try_for_each(|lock| lock.check(site.scope)));
        let selected = self.foresee(site, Some(&rollout.targets));
        let (targets, before) = (selected.as_deref().unwrap_or_default(), self.checked);
        self.take(check_supported(targets));
        self.in_rollout = true;
        let walk = |checker: &mut Self, steps: &[Step], target: Option<&Arc<Target>>, reached| {
            checker.checked = before;
            checker.steps(
                site.plan,
                steps,
                &mut site.scope.for_target(target),
                reached,
                Some(target),
            )
        };
        // As it is written first, so that a mistake which is no target's own names none. Once the
        // questions have been answered, the selection may prove to be empty.
        let reached =
            site.certain && selected.is_none() && self.outlook.stage != CheckPhase::BeforePrompts;
        self.may_be_idle = self.outlook.stage != CheckPhase::Static;
        walk(self, &rollout.steps, None, reached);
        walk(self, &rollout.rollback, None, false);
        walk(self, &rollout.always, None, false);
        self.may_be_idle = false;
        self.for_each(targets, |checker, target| {
            let reached = walk(checker, &rollout.steps, Some(target), true);
            walk(checker, &rollout.always, Some(target), reached);
        });
        self.in_rollout = false;
        self.files_may_appear |= selected.is_none();
        self.targets_may_appear |= selected.is_none();
    }

    /// Stops after the first target that has mistakes, since the others mostly have the same.
    fn for_each(&mut self, targets: &[Arc<Target>], check: impl Fn(&mut Self, &Arc<Target>)) {
        for target in targets {
            if let (_, Err(error)) = self.apart(|checker| check(checker, target)) {
                return self.findings.errors.add_elsewhere(error.context(&target.name));
            }
        }
    }

    fn expect_anything(&mut self) {
        (self.files_may_appear, self.targets_may_appear, self.inventory_may_change) =
            (true, true, true);
    }
}

impl CheckContext<'_> {
    fn known<'e>(&self, expr: Option<&'e Expr>) -> Option<&'e Expr> {
        expr.filter(|expr| expr.is_known(self.scope))
    }
}
