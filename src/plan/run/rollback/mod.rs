//! Undoes the rollouts of a run, for `plan rollback`. docs/internals/resume-design.md has the design.
//!
//! `prepare` evaluates the plan against the run's journal, and `recalled` keeps each rollout's
//! variables. `verdict` then decides what each target needs, with the help of `drains`. All that
//! sends nothing. The `Rollback` that comes of it is the work of a new run, whose turns `turn` runs.

mod drains;
mod prepare;
mod recalled;
mod turn;
mod verdict;

pub use prepare::RollbackRequest;
pub use recalled::Recalled;

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use super::frame::Failure;
use super::{Execution, PlanRunner};
use crate::dispatch::{
    Attempt, BatchPolicy, Dispatcher, Mode, ResumeOverrides, RolloutOutcome, Setup, StepContext,
    UndoTurn,
};
use crate::journal::{ChangedTarget, Record, ResumeState, UndoExtent};
use crate::model::{
    ActionKind, Event, Result, ResultSet, StepPath, Target, TargetResult, Value, Warning,
};
use recalled::RecalledRollout;
use turn::Duty;
use verdict::Reason;

/// All that is to be done to undo a run. It has at least one target to act on.
pub struct Rollback<'a> {
    runner: &'a PlanRunner,
    title: String,
    /// The run's rollouts, the latest first.
    rollouts: Vec<RolloutToUndo>,
    /// The name and the host of each lock that the run took.
    locks: Vec<(String, Arc<Target>)>,
    /// A sentence for each of the run's changes that this rollback does not undo.
    not_undone: Vec<String>,
    /// What has changed since the run, as clauses for the operator.
    differences: Vec<String>,
    /// What the operator has said of the run's lost outcomes.
    assumptions: Option<Record>,
    /// What has been done already for the targets that get a turn.
    undoing: ResumeState,
    overrides: ResumeOverrides,
    /// The targets that still have a change to be undone, by name.
    pub changed_targets: HashMap<String, ChangedTarget>,
    extent: Cell<UndoExtent>,
}

/// One rollout, and what becomes of its targets.
struct RolloutToUndo {
    recalled: RecalledRollout,
    policy: BatchPolicy,
    /// The targets that get a turn, in the order of their turns.
    duties: Vec<Duty>,
    left_alone: Vec<(Arc<Target>, Reason)>,
}

impl Rollback<'_> {
    /// Prepares an attempt at the rollback, which is rehearsed like a resume. `later_changes` are
    /// clauses about the runs that have overtaken the one to undo.
    pub async fn attempt(&self, setup: Setup, later_changes: Vec<String>) -> Result<Attempt> {
        let setup = Setup { overrides: self.overrides.clone(), ..setup };
        let differences = [later_changes, self.differences.clone()].concat();
        let work = async |dispatcher: &Dispatcher| self.run(dispatcher).await;
        Attempt::resume(setup, self.undoing.clone(), differences, &work).await
    }

    /// Returns how much of the run is known to have been undone by now.
    pub fn extent(&self) -> UndoExtent {
        self.extent.get()
    }

    /// Returns the names of the targets that get a turn or are reported as left alone.
    pub fn target_names(&self) -> Vec<&str> {
        let all = self.rollouts.iter().flat_map(|rollout| {
            let left_alone = rollout.left_alone.iter().map(|(target, _)| target);
            rollout.duties.iter().map(|duty| &duty.target).chain(left_alone)
        });
        let mut seen = HashSet::new();
        all.map(|target| target.name.as_str()).filter(|name| seen.insert(*name)).collect()
    }

    /// Makes one pass through the rollback. Its value has a result for each target of each rollout.
    pub async fn run(&self, dispatcher: &Dispatcher) -> Result<Value, Failure> {
        let started = Instant::now();
        let events = &dispatcher.events;
        events.emit(Event::PlanStarted { title: self.title.clone(), is_plan: true });
        let outcome = self.undo_all(dispatcher).await;
        events.emit(Event::PlanFinished { title: self.title.clone(), duration: started.elapsed() });
        self.not_undone.iter().for_each(|msg| events.warn(Warning::new("not_undone", msg)));
        outcome
    }

    async fn undo_all(&self, dispatcher: &Dispatcher) -> Result<Value, Failure> {
        for (name, host) in &self.locks {
            dispatcher.lock(name, host).await?;
        }
        self.assumptions.iter().for_each(|record| dispatcher.record_for_later_runs(record));
        let left_alone = self.report_left_alone(dispatcher);
        let with_left_alone = |results: Vec<_>| results.into_iter().chain(left_alone).collect();

        let run = Execution { runner: self.runner, dispatcher };
        let rollouts = Vec::from_iter(self.rollouts.iter().filter(|it| !it.duties.is_empty()));
        let mut all_results = Vec::new();
        // An earlier change cannot be taken from under a later one that is still there.
        let mut failed = HashSet::new();
        for (index, rollout) in rollouts.iter().enumerate() {
            let RolloutToUndo { recalled, policy, duties, .. } = rollout;
            let later = &rollouts[index + 1..];
            let duties = duties.iter().filter(|duty| !failed.contains(&duty.target.name));
            let duties = Vec::from_iter(duties.cloned());
            let RolloutOutcome { results, halt } =
                run.undo_rollout(recalled, policy, &duties, later.len()).await?;
            for (duty, result) in duties.iter().zip(results.results()) {
                if !result.ok() {
                    failed.insert(result.target.name.clone());
                } else if duty.turn == UndoTurn::Whole && dispatcher.mode() == Mode::Real {
                    self.extent.update(|extent| extent.max(UndoExtent::Partly));
                }
            }
            all_results.extend(results.results().iter().cloned());
            // A rehearsal goes on, since other targets may have got further than those that stop it.
            if let Some(error) = run.rollout_error(&results, halt)
                && dispatcher.mode() != Mode::Rehearsal
            {
                let waiting =
                    later.iter().flat_map(|it| &it.duties).map(|it| it.target.name.clone());
                dispatcher.leave_unfinished(&recalled.path, Some(waiting.collect()));
                let function = ActionKind::Rollout.function();
                return Err(Failure::of_step(
                    error,
                    function,
                    &self.title,
                    with_left_alone(all_results),
                ));
            }
        }
        if failed.is_empty() && dispatcher.mode() == Mode::Real {
            let is_whole = self.not_undone.is_empty();
            let reached = if is_whole { UndoExtent::Wholly } else { UndoExtent::Partly };
            self.extent.update(|extent| extent.max(reached));
        }
        Ok(Value::ResultSet(with_left_alone(all_results)))
    }

    /// Reports the targets of each rollout that get no turn, and returns their results.
    fn report_left_alone(&self, dispatcher: &Dispatcher) -> Vec<Arc<TargetResult>> {
        let result = |(target, reason): &(Arc<Target>, Reason)| {
            let (word, sentence) = reason.describe();
            let mut result = TargetResult::untouched(target, ActionKind::Constructed);
            result.value.insert("left_alone".into(), word.into());
            result.value.insert("_output".into(), sentence.into());
            Arc::new(result)
        };
        let mut all = Vec::new();
        let rollouts = self.rollouts.iter().filter(|rollout| !rollout.left_alone.is_empty());
        for (rollout, number) in rollouts.zip(1..) {
            let results = ResultSet::from_iter(rollout.left_alone.iter().map(result));
            let path = StepPath::root().child("left").child(number);
            let step = StepContext { upcoming_actions: 1, ..StepContext::alone(&path) };
            let label = format!("skipping the rollback of {}", rollout.recalled.label);
            dispatcher.report_left_alone(&step, &label, &results);
            all.extend(results.results().iter().cloned());
        }
        all
    }
}
