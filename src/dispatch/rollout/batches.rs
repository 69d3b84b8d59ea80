//! A rollout's batches, the pauses between them, and its budget of failures.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use secrecy::ExposeSecret;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::target_state::TurnFacts;
use super::{BatchPolicy, Pause, RolloutTarget};
use crate::dispatch::report::StepReporter;
use crate::dispatch::{Dispatcher, Mode, PreparedAction, StepContext, fan_out};
use crate::journal::Record;
use crate::model::{
    ActionKind, Batch, Error, Event, Origin, Result, ResultSet, Status, StepInfo, StepPath, Target,
    TargetResult, count, kind,
};

pub struct Rollout<'a> {
    pub step: StepContext<'a>,
    pub label: String,
    pub kind: ActionKind,
    pub policy: BatchPolicy,
    pub targets: &'a [Arc<Target>],
    pub has_rollback: bool,
    pub has_always: bool,
}

/// How one target's turn ended.
pub struct TargetOutcome {
    pub result: TargetResult,
    pub rollback: Option<Status>,
    pub always: Option<Status>,
}

impl From<TargetResult> for TargetOutcome {
    fn from(result: TargetResult) -> Self {
        Self { result, rollback: None, always: None }
    }
}

pub struct RolloutOutcome {
    pub results: ResultSet,
    pub halt: Option<Error>,
}

/// A rollout's failures so far, and whether they have halted it.
struct Budget {
    allowed: usize,
    failures: Cell<usize>,
    halt: RefCell<Option<Error>>,
}

impl Dispatcher {
    /// One action, in batches.
    pub async fn roll_out_action(
        &self,
        rollout: &Rollout<'_>,
        action: &Rc<PreparedAction>,
    ) -> Result<RolloutOutcome> {
        let take_turn = async |turn: &RolloutTarget| {
            let step = StepContext { turn: Some(turn), ..rollout.step };
            self.perform(action, &step, &turn.target, Instant::now(), || {}).await.into()
        };
        self.roll_out(rollout, take_turn).await
    }

    /// Fails, before any turn, if another run is rolling out to any of the targets.
    pub async fn roll_out(
        &self,
        rollout: &Rollout<'_>,
        take_turn: impl AsyncFn(&RolloutTarget) -> TargetOutcome,
    ) -> Result<RolloutOutcome> {
        let Rollout { label, policy, targets, .. } = rollout;
        let path = rollout.step.path;
        let _claim = if self.was_caught(path) { None } else { self.claim(targets).await? };
        let batches = self.batches(rollout);
        let names = batches.concat();
        let allowed = policy.allowed_failures(names.len());
        let budget = Budget { allowed, failures: 0.into(), halt: None.into() };
        let has_budget = allowed < names.len();
        self.record_step(&rollout.step, label, names, Some(batches.iter().map(Vec::len).collect()));
        self.warn_of_file_limit(targets.len());
        let step = rollout.step.describe(label, (*targets).into());
        let reporter = StepReporter::start(
            &self.events,
            self.mode(),
            StepInfo { is_rollout: true, has_budget, ..step },
        );

        let mut results = HashMap::new();
        for batch in self.in_order(rollout, &batches) {
            if !results.is_empty() && !batch.targets.is_empty() && self.goes_on(&budget) {
                self.pause(rollout, &batch, &budget).await;
            }
            let done = self.run_batch(rollout, batch, &budget, &reporter, &take_turn).await;
            results.extend(done.into_iter().map(|result| (result.target.name.clone(), result)));
        }
        let results: ResultSet = targets.iter().filter_map(|it| results.remove(&it.name)).collect();
        let halt = budget.halt.take();
        if halt.is_none() && budget.failures.get() > 0 {
            self.defer_caught_failure(path, None);
            self.progress.borrow_mut().tolerated.push(results.clone());
        }
        reporter.finish(&results, halt.as_ref().map(|halt| halt.msg.clone()));
        Ok(RolloutOutcome { results, halt: halt.map(|halt| halt.context("the rollout halted")) })
    }

    /// Whether an earlier attempt went on from this rollout, so that it is only replayed.
    fn was_caught(&self, rollout: &StepPath) -> bool {
        self.recorded.borrow().was_caught(rollout, None)
    }

    /// Those of the earlier attempt, even where their targets are now excluded, and then new ones.
    fn batches(&self, rollout: &Rollout) -> Vec<Vec<String>> {
        let recorded = self.recorded.borrow();
        let path = rollout.step.path;
        let mut batches = recorded.batches(path).unwrap_or_default().to_vec();
        // A canary that has been excluded has its place taken, lest the next batch go in untried.
        let selected = HashSet::<&String>::from_iter(rollout.targets.iter().map(|it| &it.name));
        let is_begun = |index: &usize| recorded.has_begun_batch(path, index + 1);
        if let Some(next) =
            (0..batches.len()).find(|index| !is_begun(index)).filter(|next| *next > 0)
            && batches[..next].iter().flatten().all(|name| !selected.contains(name))
        {
            let count = batches[next - 1].len().min(batches[next].len());
            batches[next - 1] = batches[next].drain(..count).collect();
        }
        let placed = HashSet::<&String>::from_iter(batches.iter().flatten());
        let names = rollout.targets.iter().map(|target| &target.name);
        let new = Vec::from_iter(names.filter(|name| !placed.contains(name)));
        let mut names = new.iter().map(|name| (*name).clone());
        for size in rollout.policy.batch_sizes(new.len()) {
            batches.push(names.by_ref().take(size).collect());
        }
        batches
    }

    /// If an earlier attempt left targets in the middle of their turns, their batch goes before any
    /// failed target is tried again. Otherwise more than one batch would be out of service at once.
    fn in_order(&self, rollout: &Rollout, names: &[Vec<String>]) -> Vec<Batch> {
        let selected: HashMap<_, _> = rollout.targets.iter().map(|it| (&it.name, it)).collect();
        let batch = |(index, members): (usize, &Vec<String>)| Batch {
            number: index + 1,
            of: names.len(),
            targets: members
                .iter()
                .filter_map(|it| selected.get(it))
                .map(|&it| it.clone())
                .collect(),
        };
        let mut batches = Vec::from_iter(names.iter().enumerate().map(batch));
        let recorded = self.recorded.borrow();
        let turn = |target: &Arc<Target>| recorded.turn(rollout.step.path, &target.name);
        if let Some(open) =
            batches.iter().position(|it| it.targets.iter().any(|it| turn(it).is_open))
            && let Some(failed) = (batches[..open].iter())
                .position(|batch| batch.targets.iter().any(|it| !turn(it).has_succeeded))
        {
            batches[failed..=open].rotate_right(1);
        }
        batches
    }

    fn goes_on(&self, budget: &Budget) -> bool {
        budget.halt.borrow().is_none() && !self.must_stop(None)
    }

    async fn pause(&self, rollout: &Rollout<'_>, next: &Batch, budget: &Budget) {
        let path = rollout.step.path;
        let is_over = self.recorded.borrow().has_begun_batch(path, next.number);
        match rollout.policy.pause {
            _ if is_over || self.was_caught(path) || self.mode() != Mode::Real => {}
            Pause::None => {}
            Pause::For(length) => {
                self.events.emit(Event::Pausing(length));
                self.sleep(None, length).await;
            }
            Pause::Confirm => _ = budget.halt.replace(self.confirm(next).await.err()),
        }
    }

    async fn confirm(&self, next: &Batch) -> Result<()> {
        let Batch { number, of, targets } = next;
        let size = count(targets.len(), "target");
        let text = format!("Go on with batch {number} of {of} ({size})? [y/N] ");
        let (answer, answered) = oneshot::channel();
        self.events.emit(Event::Question { text, is_secret: false, answer });
        let answer = tokio::select! {
            biased;
            () = self.interrupted(None) => return Ok(()),
            answer = answered => answer,
        };
        let why = match answer.map(|it| it.expose_secret().trim().to_lowercase()).as_deref() {
            Ok("y" | "yes") => return Ok(()),
            Ok(_) => "the answer was no",
            Err(_) => "there is no terminal to ask on, and standard input has no answer",
        };
        Err(Error::new(kind::CANCELLED, format!("batch {number} was not confirmed: {why}"))
            .hint("a resume asks again"))
    }

    async fn run_batch(
        &self,
        rollout: &Rollout<'_>,
        batch: Batch,
        budget: &Budget,
        reporter: &StepReporter,
        take_turn: &impl AsyncFn(&RolloutTarget) -> TargetOutcome,
    ) -> Vec<Arc<TargetResult>> {
        let path = rollout.step.path;
        let number = batch.number;
        let started = Instant::now();
        let is_begun = self.goes_on(budget) && !batch.targets.is_empty();
        if is_begun {
            self.journal.write(&Record::BatchStart { step: path.clone(), number });
            reporter.batch_started(&batch);
        }
        let turns = batch.targets.iter().map(|target| {
            let turn = self.admit(rollout, target, budget, reporter);
            async move {
                let Some(turn) = turn else {
                    let skipped = TargetResult::skipped(target, rollout.kind);
                    return self.conclude(path, skipped.into(), budget, reporter);
                };
                // A turn that an earlier attempt began may turn out to have nothing left to do.
                if !turn.is_replaying() && !self.has_acted_for(path, &target.name) {
                    turn.report_start();
                }
                self.conclude(path, take_turn(&turn).await, budget, reporter)
            }
        });
        let own_limit = rollout.step.concurrency.unwrap_or(usize::MAX);
        let results = fan_out(self.setup.context.limits.concurrency().min(own_limit), turns).await;
        if is_begun {
            if results.iter().all(|result| result.status == Status::Failure) {
                self.halt(budget, format!("every target of batch {number} failed"), MEND_HINT);
            }
            self.journal.write(&Record::BatchEnd { step: path.clone(), number });
            reporter.batch_finished(batch, started.elapsed());
        }
        results
    }

    /// Gives the target's turn, or `None` if that does not come and there is nothing to tell of it.
    fn admit(
        &self,
        rollout: &Rollout,
        target: &Arc<Target>,
        budget: &Budget,
        reporter: &StepReporter,
    ) -> Option<RolloutTarget> {
        let path = rollout.step.path;
        if self.goes_on(budget)
            && let Err(error) = self.sources.borrow().require_uploads_unchanged(path)
        {
            self.stop(None, error);
        }
        let recorded = self.recorded.borrow().turn(path, &target.name);
        // A halt lets started targets finish, even those that an earlier attempt started. Whether
        // a target's turn comes before a halt depends on timing, so a rehearsal gives all theirs.
        let ignores_halt = recorded.is_open || self.mode() == Mode::Rehearsal;
        let comes = self.goes_on(budget) || (ignores_halt && !self.must_stop(None));
        if !comes && !self.has_acted_for(path, &target.name) {
            return None;
        }
        let has_rollback = rollout.has_rollback && self.mode() != Mode::DryRun;
        let facts = TurnFacts { recorded, has_rollback, has_always: rollout.has_always };
        Some(RolloutTarget::new(target, path, facts, !comes || self.was_caught(path), reporter))
    }

    fn has_acted_for(&self, rollout: &StepPath, target: &str) -> bool {
        self.recorded.borrow().actions_within(rollout, target).next().is_some()
    }

    fn conclude(
        &self,
        path: &StepPath,
        outcome: TargetOutcome,
        budget: &Budget,
        reporter: &StepReporter,
    ) -> Arc<TargetResult> {
        if outcome.result.status == Status::Failure {
            budget.failures.update(|failures| failures + 1);
            self.weigh_failure(&outcome, budget);
        }
        self.record_outcome(path, &outcome);
        let result = Arc::new(outcome.result);
        reporter.target_finished(&result);
        result
    }

    fn weigh_failure(&self, outcome: &TargetOutcome, budget: &Budget) {
        let name = &outcome.result.target.name;
        if outcome.rollback == Some(Status::Failure) {
            let hint = "a resume tries that rollback again first; if it cannot succeed, put the \
                        target right by hand and start a new run";
            self.halt(budget, format!("the rollback of {name} failed"), hint);
        } else if outcome.result.origin == Origin::InDoubt {
            // Once later steps had gone on without it, it could no longer be settled.
            self.halt(budget, format!("what was done on {name} is not known"), MEND_HINT);
        } else if outcome.always == Some(Status::Failure) {
            let hint = "it may be out of service; mend what it reports, and a resume finishes them";
            self.halt(budget, format!("the `always` steps of {name} failed"), hint);
        } else if budget.failures.get() > budget.allowed {
            let why = match budget.allowed {
                0 => format!("{name} failed, and no failure is allowed"),
                allowed => format!("more than {} failed", count(allowed, "target")),
            };
            self.halt(budget, why, MEND_HINT);
        }
    }

    fn record_outcome(&self, path: &StepPath, outcome: &TargetOutcome) {
        let TargetOutcome { result, rollback, .. } = outcome;
        let name = &result.target.name;
        // If this attempt has done nothing for the target, it stands as an earlier one left it.
        let is_untouched = result.status == Status::Skipped
            || (result.action == ActionKind::Rollout && result.parts.is_empty() && !result.ok());
        if is_untouched && self.has_acted_for(path, name) {
            return;
        }
        let rollback_error = result.value.get("rollback").map(|rollback| &rollback["error"]);
        self.journal.write(&Record::Outcome {
            step: path.clone(),
            target: name.clone(),
            change: result.change(),
            error: result.error().map(|error| self.secrets().keep_error(error)),
            rollback: rollback.map(|status| status.name().into()),
            rollback_error: rollback_error
                .filter(|error| rollback.is_some() && error.is_object())
                .map(|error| self.secrets().keep_error(error)),
        });
    }

    /// Once the run is stopping, that is the reason, and its failures are no other.
    fn halt(&self, budget: &Budget, why: String, hint: &str) {
        if self.goes_on(budget) {
            budget.halt.replace(Some(Error::new(kind::RUN_FAILURE, why).hint(hint)));
        }
    }
}

const MEND_HINT: &str = "no later batch or step was started; mend what the failed targets report";
