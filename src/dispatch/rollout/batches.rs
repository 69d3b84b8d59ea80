//! Runs a rollout's batches, with the pauses between them and the budget of failures.
//!
//! A halt starts no further turn, and lets those that have started finish. Every target gets a
//! result, even one whose turn never came.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use secrecy::ExposeSecret;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::target_state::TurnFacts;
use super::{BatchPolicy, Pause, RolloutTarget, UndoTurn};
use crate::dispatch::locks::claim_targets;
use crate::dispatch::perform::TargetAction;
use crate::dispatch::report::StepReporter;
use crate::dispatch::{Dispatcher, Mode, PreparedAction, StepContext, fan_out, step};
use crate::journal::{Record, ResumeState};
use crate::model::{
    ActionKind, Batch, Error, Event, Result, ResultOrigin, ResultSet, Status, StepInfo, StepPath,
    Target, TargetResult, count, kind,
};

const FIX_TARGETS_HINT: &str =
    "no later batch or step was started; fix what the failed targets report";

/// A rollout as a plan or `--batch` asks for it.
pub struct Rollout<'a> {
    pub step: StepContext<'a>,
    pub label: String,
    /// The kind of action that the result of a skipped target names.
    pub kind: ActionKind,
    pub policy: BatchPolicy,
    pub targets: &'a [Arc<Target>],
    pub has_rollback: bool,
    pub has_always: bool,
}

/// How one target's turn ended.
pub struct TargetOutcome {
    pub result: TargetResult,
    /// How the `rollback` steps ended, if they ran.
    pub rollback: Option<Status>,
    /// How the `always` steps ended, if they ran.
    pub always: Option<Status>,
}

impl From<TargetResult> for TargetOutcome {
    fn from(result: TargetResult) -> Self {
        Self { result, rollback: None, always: None }
    }
}

/// How a whole rollout ended.
pub struct RolloutOutcome {
    /// The result of each target's turn, in the order of selection.
    pub results: ResultSet,
    /// The reason why the rollout halted, if it did.
    pub halt: Option<Error>,
}

/// Runs a rollout in which each turn is this one action.
pub async fn run_action(
    dispatcher: &Dispatcher,
    rollout: &Rollout<'_>,
    action: &Rc<PreparedAction>,
) -> Result<RolloutOutcome> {
    let take_turn = async |turn: &RolloutTarget| {
        let step = &StepContext { turn: Some(turn), ..rollout.step };
        let target = &turn.target;
        let key = &step.key(target);
        let target_action = TargetAction { dispatcher, action, step, key, target };
        // The events of the turn stand for those of its one action.
        target_action.perform(Instant::now(), || {}).await.into()
    };
    run(dispatcher, rollout, take_turn).await
}

/// Calls `take_turn` for each target, batch by batch. Fails, before any turn, if another run is
/// rolling out to any of the targets.
pub async fn run(
    dispatcher: &Dispatcher,
    rollout: &Rollout<'_>,
    take_turn: impl AsyncFn(&RolloutTarget) -> TargetOutcome,
) -> Result<RolloutOutcome> {
    run_turns(dispatcher, rollout, None, take_turn).await
}

/// Does the same as `run`. If the rollout is being undone, `undo_turns` has each target's turn.
pub(super) async fn run_turns(
    dispatcher: &Dispatcher,
    rollout: &Rollout<'_>,
    undo_turns: Option<&HashMap<String, UndoTurn>>,
    take_turn: impl AsyncFn(&RolloutTarget) -> TargetOutcome,
) -> Result<RolloutOutcome> {
    let is_replay_only = dispatcher.is_recalling()
        || dispatcher.recorded.borrow().was_caught(rollout.step.path, None);
    let _claim =
        if is_replay_only { None } else { claim_targets(dispatcher, rollout.targets).await? };
    let members = assign_batches(rollout, &dispatcher.recorded.borrow());
    let running = RunningRollout::start(dispatcher, rollout, undo_turns, &members, is_replay_only);
    let batches = order_batches(rollout, &members, &dispatcher.recorded.borrow());

    let mut results = HashMap::new();
    for batch in batches {
        if !results.is_empty() && !batch.targets.is_empty() && running.may_continue() {
            running.pause_before(&batch).await;
        }
        for result in running.run_batch(batch, &take_turn).await {
            results.insert(result.target.name.clone(), result);
        }
    }
    let results = rollout.targets.iter().filter_map(|target| results.remove(&target.name));
    Ok(running.finish(results.collect()))
}

/// Returns the names in each batch. A resume keeps the batches of the earlier attempt, even where
/// their targets are now excluded, and puts any new targets into further batches.
fn assign_batches(rollout: &Rollout, recorded: &ResumeState) -> Vec<Vec<String>> {
    let path = rollout.step.path;
    let selected = || rollout.targets.iter().map(|target| &target.name);
    let mut batches = recorded.batches(path).unwrap_or_default().to_vec();

    // A canary that has been excluded has its place taken, or the next batch would go in untried.
    let selected_names = HashSet::<&String>::from_iter(selected());
    let next = (0..batches.len()).find(|index| !recorded.has_begun_batch(path, index + 1));
    if let Some(next) = next.filter(|next| *next > 0)
        && batches[..next].iter().flatten().all(|name| !selected_names.contains(name))
    {
        let count = batches[next - 1].len().min(batches[next].len());
        batches[next - 1] = batches[next].drain(..count).collect();
    }

    let assigned = HashSet::<&String>::from_iter(batches.iter().flatten());
    let unassigned = Vec::from_iter(selected().filter(|name| !assigned.contains(name)).cloned());
    let sizes = rollout.policy.batch_sizes(unassigned.len());
    let mut unassigned = unassigned.into_iter();
    batches.extend(sizes.into_iter().map(|size| unassigned.by_ref().take(size).collect()));
    batches
}

/// Returns the batches in the order in which they run, with only the targets that are selected.
///
/// If an earlier attempt left targets in the middle of their turns, their batch goes before any
/// failed target is tried again. Otherwise more than one batch would be out of service at once.
fn order_batches(rollout: &Rollout, members: &[Vec<String>], recorded: &ResumeState) -> Vec<Batch> {
    let selected: HashMap<_, _> =
        rollout.targets.iter().map(|target| (&target.name, target)).collect();
    let batch = |(index, names): (usize, &Vec<String>)| Batch {
        number: index + 1,
        of: members.len(),
        targets: names.iter().filter_map(|name| selected.get(name).copied()).cloned().collect(),
    };
    let mut batches = Vec::from_iter(members.iter().enumerate().map(batch));

    let turn = |target: &Arc<Target>| recorded.turn(rollout.step.path, &target.name);
    let has_open_turn = |batch: &Batch| batch.targets.iter().any(|it| turn(it).is_open);
    let has_failure = |batch: &Batch| batch.targets.iter().any(|it| !turn(it).has_succeeded);
    if let Some(open) = batches.iter().position(has_open_turn)
        && let Some(failed) = batches[..open].iter().position(has_failure)
    {
        batches[failed..=open].rotate_right(1);
    }
    batches
}

/// A rollout that is under way: its failures so far, and whether they have halted it.
struct RunningRollout<'a> {
    dispatcher: &'a Dispatcher,
    rollout: &'a Rollout<'a>,
    /// The turn of each target, if the rollout is being undone.
    undo_turns: Option<&'a HashMap<String, UndoTurn>>,
    path: &'a StepPath,
    reporter: StepReporter,
    /// Whether the plan went on from this rollout's failures in an earlier attempt. Later steps
    /// have then acted on its results, so it sends nothing more.
    is_replay_only: bool,
    allowed_failures: usize,
    failures: Cell<usize>,
    halt: RefCell<Option<Error>>,
}

impl<'a> RunningRollout<'a> {
    /// Records and reports that the rollout begins, with these `members` in its batches.
    fn start(
        dispatcher: &'a Dispatcher,
        rollout: &'a Rollout<'a>,
        undo_turns: Option<&'a HashMap<String, UndoTurn>>,
        members: &[Vec<String>],
        is_replay_only: bool,
    ) -> Self {
        let names = members.concat();
        let allowed_failures = rollout.policy.allowed_failures(names.len());
        let has_budget = allowed_failures < names.len();
        let sizes = members.iter().map(Vec::len).collect();
        step::record_start(dispatcher, &rollout.step, &rollout.label, names, Some(sizes));
        step::warn_of_file_limit(dispatcher, rollout.targets.len());
        let info = rollout.step.describe(&rollout.label, rollout.targets.into());
        let info = StepInfo { is_rollout: true, has_budget, ..info };
        Self {
            dispatcher,
            rollout,
            undo_turns,
            path: rollout.step.path,
            reporter: StepReporter::start(&dispatcher.events, dispatcher.mode(), info),
            is_replay_only,
            allowed_failures,
            failures: Cell::new(0),
            halt: RefCell::new(None),
        }
    }

    fn finish(self, results: ResultSet) -> RolloutOutcome {
        let dispatcher = self.dispatcher;
        let halt = self.halt.into_inner();
        if halt.is_none() && self.failures.get() > 0 {
            // The plan goes on from failures within the budget as it does from caught ones. Nothing
            // is decided on the results of undoing, so those can always be tried again.
            if self.undo_turns.is_none() {
                let recorded = dispatcher.recorded.borrow();
                dispatcher.deferred.borrow_mut().add_caught_failure(&recorded, self.path, None);
            }
            dispatcher.progress.borrow_mut().tolerated.push(results.clone());
        }
        self.reporter.finish(&results, halt.as_ref().map(|halt| halt.msg.clone()));
        let what = if self.undo_turns.is_some() { "rollback" } else { "rollout" };
        RolloutOutcome { results, halt: halt.map(|it| it.context(format!("the {what} halted"))) }
    }

    /// Returns whether a further turn may start.
    fn may_continue(&self) -> bool {
        self.halt.borrow().is_none() && !self.dispatcher.stops.must_stop(None)
    }

    /// Sleeps or asks the operator, as the policy says, unless an earlier attempt has done so.
    async fn pause_before(&self, next: &Batch) {
        let dispatcher = self.dispatcher;
        let has_begun = dispatcher.recorded.borrow().has_begun_batch(self.path, next.number);
        if has_begun || self.is_replay_only || dispatcher.mode() != Mode::Real {
            return;
        }
        match self.rollout.policy.pause {
            Pause::None => {}
            Pause::For(length) => {
                dispatcher.events.emit(Event::Pausing(length));
                dispatcher.sleep(None, length).await;
            }
            Pause::Confirm => {
                let refusal = self.confirm(next).await.err();
                self.halt.replace(refusal);
            }
        }
    }

    /// Fails unless the operator agrees to the next batch, or interrupts the run.
    async fn confirm(&self, next: &Batch) -> Result<()> {
        let Batch { number, of, targets } = next;
        let size = count(targets.len(), "target");
        let text = format!("Go on with batch {number} of {of} ({size})? [y/N] ");
        let (sender, receiver) = oneshot::channel();
        self.dispatcher.events.emit(Event::Question { text, is_secret: false, answer: sender });
        let answer = tokio::select! {
            biased;
            () = self.dispatcher.interrupted(None) => return Ok(()),
            answer = receiver => answer,
        };
        let reason = match answer.map(|it| it.expose_secret().trim().to_lowercase()).as_deref() {
            Ok("y" | "yes") => return Ok(()),
            Ok(_) => "the answer was no",
            Err(_) => "there is no terminal to ask on, and standard input has no answer",
        };
        Err(Error::new(kind::CANCELLED, format!("batch {number} was not confirmed: {reason}"))
            .hint("a resume asks again"))
    }

    /// Returns a result for each target of the batch. After a halt the batch does not begin, and
    /// its targets are skipped or replayed.
    async fn run_batch(
        &self,
        batch: Batch,
        take_turn: &impl AsyncFn(&RolloutTarget) -> TargetOutcome,
    ) -> Vec<Arc<TargetResult>> {
        let journal = &self.dispatcher.journal;
        let number = batch.number;
        let started = Instant::now();
        let begins = self.may_continue() && !batch.targets.is_empty();
        if begins {
            journal.write(&Record::BatchStart { step: self.path.clone(), number });
            self.reporter.batch_started(&batch);
        }
        let turns = batch.targets.iter().map(|target| {
            let turn = self.admit(target);
            async move {
                let Some(turn) = turn else {
                    let skipped = TargetResult::skipped(target, self.rollout.kind);
                    return self.finish_turn(skipped.into());
                };
                // A turn that an earlier attempt began may turn out to have nothing left to do.
                if !turn.is_replaying() && !self.has_recorded_actions(&target.name) {
                    turn.report_start();
                }
                self.finish_turn(take_turn(&turn).await)
            }
        });
        let own_limit = self.rollout.step.concurrency.unwrap_or(usize::MAX);
        let concurrency = self.dispatcher.context().limits.concurrency().min(own_limit);
        let results = fan_out(concurrency, turns).await;
        if begins {
            if results.iter().all(|result| result.status == Status::Failure) {
                self.halt(format!("every target of batch {number} failed"), FIX_TARGETS_HINT);
            }
            journal.write(&Record::BatchEnd { step: self.path.clone(), number });
            self.reporter.batch_finished(batch, started.elapsed());
        }
        results
    }

    /// Returns the target's turn, or `None` if it may not start and has nothing to replay.
    fn admit(&self, target: &Arc<Target>) -> Option<RolloutTarget> {
        let dispatcher = self.dispatcher;
        if self.may_continue()
            && let Err(error) = dispatcher.sources.borrow().require_uploads_unchanged(self.path)
        {
            dispatcher.stop(None, error);
        }
        let recorded = dispatcher.recorded.borrow().turn(self.path, &target.name);
        // A halt lets started targets finish, even those that an earlier attempt started. Whether
        // a target's turn comes before a halt depends on timing, so a rehearsal gives all theirs.
        let ignores_halt = recorded.is_open || dispatcher.mode() == Mode::Rehearsal;
        let may_act = self.may_continue() || (ignores_halt && !dispatcher.stops.must_stop(None));
        if !may_act && !self.has_recorded_actions(&target.name) {
            return None;
        }
        let has_rollback = self.rollout.has_rollback && dispatcher.mode() != Mode::DryRun;
        let undo = self.undo_turns.and_then(|turns| turns.get(&target.name)).copied();
        let facts = TurnFacts { recorded, has_rollback, has_always: self.rollout.has_always, undo };
        let is_replay_only = !may_act || self.is_replay_only;
        Some(RolloutTarget::new(target, self.path, facts, is_replay_only, &self.reporter))
    }

    /// Returns whether an earlier attempt has acted for this target in this rollout.
    fn has_recorded_actions(&self, target: &str) -> bool {
        self.dispatcher.recorded.borrow().actions_within(self.path, target).next().is_some()
    }

    /// Counts, records and reports how a turn has ended, and returns what is kept of its result.
    fn finish_turn(&self, outcome: TargetOutcome) -> Arc<TargetResult> {
        if outcome.result.status == Status::Failure {
            self.count_failure(&outcome);
        }
        self.record_outcome(&outcome);
        let result = Arc::new(outcome.result);
        self.reporter.target_finished(&result);
        // A trial emits no events, and is read from the parts.
        if result.action == ActionKind::Rollout && !self.dispatcher.is_trial() {
            Arc::new(result.without_parts())
        } else {
            result
        }
    }

    /// Halts the rollout if the failure exceeds the budget, or is of a kind that no budget covers.
    fn count_failure(&self, outcome: &TargetOutcome) {
        self.failures.update(|failures| failures + 1);
        let name = &outcome.result.target.name;
        if outcome.rollback == Some(Status::Failure) && self.undo_turns.is_none() {
            let hint = "a resume tries that rollback again first; if it cannot succeed, put the \
                        target right by hand and start a new run";
            self.halt(format!("the rollback of {name} failed"), hint);
        } else if outcome.result.origin == ResultOrigin::InDoubt {
            // Once later steps had gone on without the action, it could no longer be decided on.
            self.halt(format!("what was done on {name} is not known"), FIX_TARGETS_HINT);
        } else if outcome.always == Some(Status::Failure) {
            let hint = "it may be out of service; fix what it reports, and a resume finishes them";
            self.halt(format!("the `always` steps of {name} failed"), hint);
        } else if self.failures.get() > self.allowed_failures {
            let reason = match self.allowed_failures {
                0 => format!("{name} failed, and no failure is allowed"),
                allowed => format!("more than {} failed", count(allowed, "target")),
            };
            self.halt(reason, FIX_TARGETS_HINT);
        }
    }

    fn record_outcome(&self, outcome: &TargetOutcome) {
        let TargetOutcome { result, rollback, .. } = outcome;
        let name = &result.target.name;
        // If this attempt has done nothing for the target, it stands as an earlier one left it.
        let is_untouched = result.status == Status::Skipped
            || (result.action == ActionKind::Rollout && result.parts.is_empty() && !result.ok());
        if is_untouched && self.has_recorded_actions(name) {
            return;
        }
        let for_journal = |error| self.dispatcher.secrets().error_for_journal(error);
        let rollback_error = result.value.get("rollback").map(|rollback| &rollback["error"]);
        let rollback_error = rollback_error.filter(|error| rollback.is_some() && error.is_object());
        self.dispatcher.journal.write(&Record::Outcome {
            step: self.path.clone(),
            target: name.clone(),
            change: result.change(),
            error: result.error().map(for_journal),
            rollback: rollback.map(|status| status.name().into()),
            rollback_error: rollback_error.map(for_journal),
        });
    }

    /// Halts the rollout, unless it has halted already or the run is stopping. The failures that
    /// follow from either are not a further reason.
    fn halt(&self, reason: String, hint: &str) {
        if self.may_continue() {
            self.halt.replace(Some(Error::new(kind::RUN_FAILURE, reason).hint(hint)));
        }
    }
}
