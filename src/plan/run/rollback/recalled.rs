//! What a plan's rollouts leave behind as the plan is evaluated against its journal: all that is
//! needed to run their `rollback` steps once the evaluation has ended.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;

use crate::dispatch::{self, BatchPolicy};
use crate::journal::ResumeState;
use crate::model::{Error, Json, Result, StepPath, Target, kind};
use crate::plan::run::Execution;
use crate::plan::run::frame::InheritedContext;
use crate::plan::run::turn_result::PhaseOutcome;
use crate::plan::scope::Scope;
use crate::plan::syntax::step::{Rollout, Step, StepKind};
use crate::plan::{Body, Plan};

/// The rollouts and the locks that one evaluation of a plan has come to.
#[derive(Default)]
pub struct Recalled {
    /// The rollouts, in the order in which they ended.
    pub(super) rollouts: Vec<RecalledRollout>,
    /// The host of each lock, by the lock's name and that of the host.
    pub(super) locks: IndexMap<(String, String), Arc<Target>>,
    /// The turns of the rollouts that have not ended yet.
    turns: HashMap<StepPath, HashMap<String, RecalledTurn>>,
    /// The rollouts in the journal that the evaluation has still to come to.
    ahead: HashSet<StepPath>,
}

/// One rollout of the run.
pub(super) struct RecalledRollout {
    pub plan: Arc<Plan>,
    /// The position of the rollout among the plan's steps.
    index: usize,
    pub path: StepPath,
    pub label: String,
    pub policy: BatchPolicy,
    /// What the rollout's steps inherit.
    pub context: InheritedContext<'static>,
    /// The targets, in the order of selection.
    pub targets: Vec<Arc<Target>>,
    /// Each target's turn, by the target's name.
    pub turns: HashMap<String, RecalledTurn>,
}

/// One target's turn, at the end of the rollout's `steps`.
pub(super) struct RecalledTurn {
    pub scope: Scope,
    pub has_finished_steps: bool,
    /// The error that the steps stopped with, if any.
    pub error: Option<Json>,
}

impl Recalled {
    /// Begins an evaluation against this journal.
    pub(super) fn new(recorded: &ResumeState) -> Self {
        let rollouts = recorded.actions().filter_map(|(key, _)| key.step.rollout());
        Self { ahead: rollouts.map(|(path, _)| path).collect(), ..Self::default() }
    }

    /// Returns whether the journal has a rollout that the evaluation has not come to.
    pub(super) fn has_rollouts_ahead(&self) -> bool {
        !self.ahead.is_empty()
    }

    pub(in crate::plan::run) fn add_lock(&mut self, name: &str, host: &Arc<Target>) {
        self.locks.insert((name.to_owned(), host.name.clone()), host.clone());
    }

    pub(in crate::plan::run) fn add_turn(
        &mut self,
        rollout: &StepPath,
        target: &Target,
        scope: &Scope,
        steps: &PhaseOutcome,
    ) {
        let turn = RecalledTurn {
            scope: scope.clone(),
            has_finished_steps: steps.stop_reason.is_none(),
            error: steps.error().cloned(),
        };
        self.turns.entry(rollout.clone()).or_default().insert(target.name.clone(), turn);
    }
}

impl RecalledRollout {
    /// Returns the rollout as its plan has it.
    pub fn syntax(&self) -> Result<&Rollout> {
        match steps_of(&self.plan).get(self.index).map(|step| &step.kind) {
            Some(StepKind::Rollout(rollout)) => Ok(rollout),
            _ => {
                let msg = format!("the plan {} was edited while it was being read", self.plan.name);
                Err(Error::new(kind::ROLLBACK_REFUSED, msg).hint("try again"))
            }
        }
    }
}

fn steps_of(plan: &Plan) -> &[Step] {
    match &plan.body {
        Body::Steps { steps, .. } => steps,
        Body::Puppet(_) => &[],
    }
}

impl Execution<'_> {
    /// Keeps a rollout that has just ended, if the plan is evaluated in order to undo it. Ends the
    /// evaluation after the journal's last rollout, since what follows has no bearing on any.
    pub(in crate::plan::run) fn keep_for_rollback(
        &self,
        step: &Step,
        plan: &Plan,
        context: &InheritedContext,
        rollout: &dispatch::Rollout,
    ) -> Result<()> {
        let Some(recalled) = &context.recalled else { return Ok(()) };
        let recalled = &mut *recalled.borrow_mut();
        let path = rollout.step.path;
        let steps = steps_of(plan);
        recalled.rollouts.push(RecalledRollout {
            plan: self.runner.library.plan(&plan.name, Some(plan))?,
            index: steps.iter().position(|it| std::ptr::eq(it, step)).unwrap_or(steps.len()),
            path: path.clone(),
            label: rollout.label.clone(),
            policy: rollout.policy.clone(),
            context: InheritedContext {
                run_as: context.run_as.clone(),
                timeout: context.timeout,
                concurrency: context.concurrency,
                idempotent: context.idempotent,
                depth: context.depth,
                is_chosen: context.is_chosen,
                ..InheritedContext::default()
            },
            targets: rollout.targets.to_vec(),
            turns: recalled.turns.remove(path).unwrap_or_default(),
        });
        recalled.ahead.remove(path);
        if recalled.has_rollouts_ahead() {
            return Ok(());
        }
        Err(Error::new(kind::CANCELLED, "the run has no later rollout"))
    }
}
