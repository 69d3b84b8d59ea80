//! What the earlier attempts at a run did, arranged for deciding what to do again.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use super::{
    ActionKey, Dependencies, Ending, KeptOutcome, Record, Rollbacks, RunInvocation, StoredResult,
};
use crate::inventory::Members;
use crate::model::{Change, ErrorKind, Json, Phase, StepPath, kind};

/// The kinds of error after which an action may have done any part of its work.
pub const INCONCLUSIVE_KINDS: [ErrorKind; 3] =
    [kind::OUTCOME_UNKNOWN, kind::TIMEOUT, kind::CANCELLED];

/// The state that a journal's records add up to. For a new run it is empty.
#[derive(Clone, Default)]
pub struct ResumeState {
    /// How the latest attempt was started.
    pub invocation: Option<RunInvocation>,
    /// When the latest attempt was started, in milliseconds since 1970.
    pub started_at: u64,
    /// How the latest attempt ended, unless it was killed.
    pub ending: Option<Ending>,
    /// What the names of groups stood for in the earlier attempts.
    pub members: Members,
    /// Every target that a step was selected for.
    pub selected: HashSet<String>,
    /// The runs that have set out to undo this one.
    pub rollbacks: Rollbacks,
    /// The names in each batch of each rollout.
    batches: HashMap<StepPath, Vec<Vec<String>>>,
    /// The batches that have begun, by their rollout and their number.
    begun_batches: HashSet<(StepPath, usize)>,
    /// The steps outside rollouts whose failures the plan went on from.
    caught: HashSet<StepPath>,
    /// The targets that have run an action for another.
    delegates: HashSet<String>,
    /// The id of the container to which each target's latest action was sent.
    containers: HashMap<String, String>,
    /// The actions of each step.
    keys: HashMap<StepPath, BTreeSet<ActionKey>>,
    /// What was done for each target. Observations outside any rollout are under the empty name.
    targets: HashMap<String, TargetRecords>,
}

/// The part of a `ResumeState` that is about one target.
#[derive(Clone, Default)]
struct TargetRecords {
    actions: BTreeMap<ActionKey, RecordedAction>,
    /// The steps whose failures the plan went on from, in this target's turn.
    caught: HashSet<StepPath>,
    /// The target's latest turn in each rollout, by the rollout's path.
    turns: HashMap<StepPath, RecordedTurn>,
    observations: HashMap<StepPath, Json>,
}

/// What is known of one action, over all the times that it was sent.
#[derive(Clone, Default)]
pub struct RecordedAction {
    pub label: String,
    /// A digest of what the action was given.
    pub arguments: String,
    /// What the action depended on when it was sent. Format 1 did not record this.
    pub dependencies: Option<Dependencies>,
    /// Whether doing the action twice does no harm.
    pub is_repeatable: bool,
    /// The latest result. There is none between an intent and its result.
    pub result: Option<Rc<StoredResult>>,
    /// The latest success, even if the action has been sent again since; or else the latest failure
    /// that had made a change.
    pub effect: Option<Rc<StoredResult>>,
    /// Whether the latest try that may have run has no known outcome.
    pub is_in_doubt: bool,
    /// Whether a try before that one had no known outcome.
    pub has_lost_outcome: bool,
    /// Where the outcome that is in doubt can be asked for, and when the action was sent.
    pub kept: Option<(KeptOutcome, u64)>,
    /// Whether the action is in doubt from a turn that has been rolled back and begun again.
    pub is_from_earlier_turn: bool,
    /// When the action was first about to be sent, in milliseconds since 1970.
    pub first_sent_at: Option<u64>,
    /// Whether any try has run to an end without saying that it changed nothing.
    has_run_with_effect: bool,
    /// Whether the action was in doubt before the latest intent, which may turn out to have had no
    /// effect.
    was_in_doubt: bool,
    /// Whether this attempt has written an intent that has no result yet.
    awaits_result: bool,
}

/// How far a target's latest turn in a rollout got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RecordedTurn {
    pub rollback: PhaseProgress,
    pub always: PhaseProgress,
    pub has_succeeded: bool,
    /// Whether the turn was cut short, by a crash or an interrupt.
    pub is_open: bool,
}

/// How far a turn's `rollback` or `always` steps have got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PhaseProgress {
    #[default]
    NotBegun,
    Begun,
    Finished,
}

impl RecordedAction {
    /// Returns the success that later steps were given, if there was one.
    pub fn success(&self) -> Option<&Rc<StoredResult>> {
        self.effect.as_ref().filter(|result| result.error().is_none())
    }

    /// Returns whether the action has had an effect, or may have.
    pub fn may_be_done(&self) -> bool {
        self.effect.is_some() || self.is_in_doubt
    }

    pub fn was_sent(&self) -> bool {
        self.may_be_done() || self.result.as_ref().is_some_and(|result| result.sent)
    }

    /// Returns whether any try has changed the target, or may have. A command seldom says.
    pub fn may_have_changed(&self) -> bool {
        self.has_run_with_effect || (self.is_in_doubt && !self.is_obsolete())
    }

    /// Returns whether all that is recorded is a doubt from a turn which has been rolled back.
    pub fn is_obsolete(&self) -> bool {
        self.is_from_earlier_turn && self.is_in_doubt
    }

    /// Applies a record about this action. `time` is in milliseconds since 1970.
    pub fn apply(&mut self, time: u64, record: &Record) {
        match record {
            Record::Intent { label, arguments, repeatable, kept, dependencies, .. } => {
                self.label.clone_from(label);
                self.arguments.clone_from(arguments);
                self.dependencies.clone_from(dependencies);
                self.is_repeatable = *repeatable;
                self.result = None;
                self.first_sent_at.get_or_insert(time);
                self.kept = kept.clone().map(|kept| (kept, time));
                self.was_in_doubt = self.is_in_doubt;
                self.has_lost_outcome |= self.is_in_doubt;
                self.is_in_doubt = true;
                self.awaits_result = true;
                self.is_from_earlier_turn = false;
            }
            Record::Result { label, arguments, result, .. } => {
                // An action succeeds without being sent if its guard finds it done.
                let has_ended = result.sent || result.error().is_none();
                if has_ended {
                    self.apply_ending(result);
                } else if self.awaits_result {
                    self.withdraw_intent();
                }
                // A failure to connect says nothing of the action that was sent before it.
                if has_ended || !self.may_be_done() {
                    self.label.clone_from(label);
                    self.arguments.clone_from(arguments);
                }
                self.result = Some(result.clone());
                self.awaits_result = false;
            }
            Record::NeverStarted { .. } => self.withdraw_intent(),
            Record::Accepted { dependencies, .. } => self.dependencies = Some(dependencies.clone()),
            _ => {}
        }
    }

    fn apply_ending(&mut self, result: &Rc<StoredResult>) {
        self.is_in_doubt = result.failed_with(&INCONCLUSIVE_KINDS);
        if !result.failed_with(&[kind::OUTCOME_UNKNOWN]) {
            self.kept = None;
        }
        let has_changed = !result.noop && result.value.get("changed") == Some(&true.into());
        let is_unchanged = result.change == Change::Unchanged
            || (result.value.get("changed") == Some(&false.into())
                && result.unknown_reason("changed").is_none());
        self.has_run_with_effect |=
            has_changed || (result.sent && !result.noop && !is_unchanged && !self.is_in_doubt);
        if result.error().is_none() || (has_changed && self.success().is_none()) {
            self.effect = Some(result.clone());
        }
    }

    /// Undoes the latest intent, which has turned out to have had no effect.
    fn withdraw_intent(&mut self) {
        self.is_in_doubt = self.was_in_doubt;
        self.kept = None;
        self.awaits_result = false;
    }
}

impl ResumeState {
    /// Applies the journal's next record. `time` is in milliseconds since 1970.
    pub fn apply(&mut self, time: u64, record: &Record) {
        match record {
            Record::Start(invocation) => {
                self.invocation = Some(invocation.clone());
                self.started_at = time;
                self.ending = None;
                let actions = self.targets.values_mut().flat_map(|it| it.actions.values_mut());
                actions.for_each(|action| action.awaits_result = false);
            }
            Record::Members { members } => self.members.extend(members.clone()),
            Record::Step { step, targets, batches, .. } => {
                self.selected.extend(targets.iter().cloned());
                if let Some(sizes) = batches {
                    let mut targets = targets.iter().cloned();
                    let batches = sizes.iter().map(|size| targets.by_ref().take(*size).collect());
                    self.batches.insert(step.clone(), batches.collect());
                }
            }
            Record::BatchStart { step, number } => {
                self.begun_batches.insert((step.clone(), *number));
            }
            Record::Intent { key, .. }
            | Record::Result { key, .. }
            | Record::NeverStarted { key }
            | Record::Accepted { key, .. } => {
                if let Record::Intent { .. } = record
                    && let Some((rollout, phase)) = key.step.rollout()
                {
                    self.records_mut(&key.target).turns.entry(rollout).or_default().enter(phase);
                }
                if let Record::Intent { dependencies: Some(dependencies), .. } = record
                    && let Some(id) = &dependencies.container
                {
                    self.containers.insert(key.host().into(), id.clone());
                }
                self.delegates.extend(key.delegate.clone());
                self.keys.entry(key.step.clone()).or_default().insert(key.clone());
                let actions = &mut self.records_mut(&key.target).actions;
                actions.entry(key.clone()).or_default().apply(time, record);
            }
            Record::FailureCaught { step, target: None } => {
                self.caught.insert(step.clone());
            }
            Record::FailureCaught { step, target: Some(target) } => {
                self.records_mut(target).caught.insert(step.clone());
            }
            Record::RolledBack { step, target } => {
                self.turn_mut(step, target).rollback = PhaseProgress::Finished;
            }
            Record::RollbackAbandoned { step, target } => {
                self.turn_mut(step, target).rollback = PhaseProgress::NotBegun;
            }
            Record::AlwaysDone { step, target } => {
                self.turn_mut(step, target).always = PhaseProgress::Finished;
            }
            Record::Reopened { step, target } => {
                self.records_mut(target).forget(step, &step.child(Phase::Always.name()));
            }
            Record::Restarted { step, target } => self.records_mut(target).forget(step, step),
            Record::AlwaysReset { step, target } => {
                let always = step.child(Phase::Always.name());
                self.records_mut(target).retain(|step| !step.is_within(&always));
                self.turn_mut(step, target).always = PhaseProgress::NotBegun;
            }
            Record::Undone { rollbacks, .. } => self.rollbacks.clone_from(rollbacks),
            Record::Observation { step, target, value } => {
                let records = self.records_mut(target.as_deref().unwrap_or_default());
                records.observations.insert(step.clone(), value.clone());
            }
            Record::Outcome { step, target, change, error, .. } => {
                let stops = [kind::CANCELLED, kind::JOURNAL];
                let is_stop = |error: &Json| stops.iter().any(|it| error["kind"] == it.as_str());
                let turn = self.turn_mut(step, target);
                turn.has_succeeded = error.is_none() && *change != Change::Skipped;
                turn.is_open &= error.as_ref().is_some_and(is_stop);
            }
            Record::End { ending, .. } => self.ending = Some(*ending),
            Record::Assumed { .. }
            | Record::BatchEnd { .. }
            | Record::ItemsDone { .. }
            | Record::Unfinished { .. } => {}
        }
    }

    /// Applies a record of the attempt that is going on. An action that no earlier attempt knew of
    /// is left out, as nothing will ask about it.
    pub fn update(&mut self, time: u64, record: &Record) {
        match record {
            Record::Intent { key, .. }
            | Record::Result { key, .. }
            | Record::NeverStarted { key }
                if self.action(key).is_none() => {}
            record => self.apply(time, record),
        }
    }

    fn records_mut(&mut self, target: &str) -> &mut TargetRecords {
        self.targets.entry(target.into()).or_default()
    }

    fn turn_mut(&mut self, rollout: &StepPath, target: &str) -> &mut RecordedTurn {
        self.records_mut(target).turns.entry(rollout.clone()).or_default()
    }

    pub fn action(&self, key: &ActionKey) -> Option<&RecordedAction> {
        self.targets.get(&key.target)?.actions.get(key)
    }

    /// Returns the actions that were taken for a target, in the plan's order.
    pub fn actions_for(&self, target: &str) -> impl Iterator<Item = (&ActionKey, &RecordedAction)> {
        self.targets.get(target).into_iter().flat_map(|records| &records.actions)
    }

    /// Returns whether any action was taken on this host for another target.
    pub fn is_delegate(&self, host: &str) -> bool {
        self.delegates.contains(host)
    }

    /// Returns the id of the container to which the latest action on this host was sent.
    pub fn latest_container(&self, host: &str) -> Option<&str> {
        self.containers.get(host).map(String::as_str)
    }

    /// Returns every action, in no particular order.
    pub fn actions(&self) -> impl Iterator<Item = (&ActionKey, &RecordedAction)> {
        self.targets.values().flat_map(|records| &records.actions)
    }

    /// Returns the actions of this very step, on all targets.
    pub fn actions_of(
        &self,
        step: &StepPath,
    ) -> impl Iterator<Item = (&ActionKey, &RecordedAction)> {
        let keys = self.keys.get(step).into_iter().flatten();
        keys.filter_map(|key| Some((key, self.action(key)?)))
    }

    /// Returns the actions that were taken for a target in this step or inside it, in the plan's
    /// order.
    pub fn actions_within<'a>(
        &'a self,
        step: &'a StepPath,
        target: &str,
    ) -> impl Iterator<Item = (&'a ActionKey, &'a RecordedAction)> + use<'a> {
        let first = ActionKey { step: step.clone(), target: String::new(), delegate: None };
        let following = self.targets.get(target).map(|records| records.actions.range(first..));
        following.into_iter().flatten().take_while(|(key, _)| key.step.is_within(step))
    }

    /// Returns whether the plan went on from this step, or from one that holds it, in spite of
    /// failures.
    pub fn was_caught(&self, step: &StepPath, target: Option<&str>) -> bool {
        let own = target.and_then(|name| self.targets.get(name)).map(|records| &records.caught);
        step.ancestors()
            .any(|step| self.caught.contains(&step) || own.is_some_and(|it| it.contains(&step)))
    }

    pub fn observation(&self, step: &StepPath, target: Option<&str>) -> Option<&Json> {
        self.targets.get(target.unwrap_or_default())?.observations.get(step)
    }

    pub fn batches(&self, rollout: &StepPath) -> Option<&[Vec<String>]> {
        self.batches.get(rollout).map(Vec::as_slice)
    }

    pub fn has_begun_batch(&self, rollout: &StepPath, number: usize) -> bool {
        self.begun_batches.contains(&(rollout.clone(), number))
    }

    pub fn turn(&self, rollout: &StepPath, target: &str) -> RecordedTurn {
        let turn = self.targets.get(target).and_then(|records| records.turns.get(rollout));
        turn.copied().unwrap_or_default()
    }

    /// Returns how far the rollback of the turn that this action belongs to has got.
    pub fn rollback_of(&self, key: &ActionKey) -> PhaseProgress {
        let turn = key.step.rollout().map(|(rollout, _)| self.turn(&rollout, &key.target));
        turn.unwrap_or_default().rollback
    }
}

// What a rollback takes over from the run that it undoes.
impl ResumeState {
    /// Returns the state from which a rollback of this run starts. It has only the `rollback` and
    /// `always` steps that the run has begun by itself, so that none of them is done twice.
    pub(super) fn begun_endings(&self) -> Self {
        let mut state = Self { containers: self.containers.clone(), ..Self::default() };
        for (name, records) in &self.targets {
            let mut records = records.clone();
            records.turns.retain(|_, turn| {
                turn.has_succeeded = false;
                turn.rollback != PhaseProgress::NotBegun || turn.always == PhaseProgress::Begun
            });
            let begun = HashSet::<StepPath>::from_iter(records.turns.keys().cloned());
            records.retain(|step| {
                step.rollout()
                    .is_some_and(|(it, phase)| phase != Phase::Steps && begun.contains(&it))
            });
            for key in records.actions.keys() {
                state.delegates.extend(key.delegate.clone());
                state.keys.entry(key.step.clone()).or_default().insert(key.clone());
            }
            state.targets.insert(name.clone(), records);
        }
        state
    }

    /// Forgets every action but those of the phases for which `is_kept` holds. It gets the path of a
    /// rollout, the name of a target, and a phase of that turn.
    pub fn retain_phases(&mut self, is_kept: impl Fn(&StepPath, &str, Phase) -> bool) {
        for (name, records) in &mut self.targets {
            records
                .retain(|step| step.rollout().is_some_and(|(it, phase)| is_kept(&it, name, phase)));
        }
    }
}

impl TargetRecords {
    /// Forgets all that is recorded of the steps for which `is_kept` does not hold.
    fn retain(&mut self, is_kept: impl Fn(&StepPath) -> bool) {
        self.observations.retain(|step, _| is_kept(step));
        self.caught.retain(&is_kept);
        self.actions.retain(|key, _| is_kept(&key.step));
    }

    /// Starts a new turn in `rollout`, in which nothing within `steps` counts as done. Undoing an
    /// action does not say whether it happened, so one that is in doubt stays so.
    fn forget(&mut self, rollout: &StepPath, steps: &StepPath) {
        self.observations.retain(|step, _| !step.is_within(steps));
        self.caught.retain(|step| !step.is_within(steps));
        self.actions.retain(|key, action| {
            let is_forgotten = key.step.is_within(steps);
            action.is_from_earlier_turn |= is_forgotten;
            !is_forgotten || (action.is_in_doubt && !action.is_repeatable)
        });
        self.turns.remove(rollout);
    }
}

impl RecordedTurn {
    /// Notes that an action of this phase is being sent.
    fn enter(&mut self, phase: Phase) {
        self.has_succeeded = false;
        self.is_open = true;
        match phase {
            Phase::Steps => {}
            Phase::Rollback => self.rollback = PhaseProgress::Begun,
            Phase::Always => self.always = PhaseProgress::Begun,
        }
    }
}
