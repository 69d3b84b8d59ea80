//! The state of one pass through a plan, and everything that the plan runner can ask of it.
//!
//! The dispatcher itself decides nothing. Each of its public methods hands the request to the
//! module whose job it is.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::locks::Locks;
use super::predicted_changes::PredictedChanges;
use super::progress::PassProgress;
use super::replay::{DeferredRecords, ReplayState, SlowHasher};
use super::send::Links;
use super::sources::Sources;
use super::stop::StopControl;
use super::{
    ActionSpec, GivenSecret, PhaseEnd, PreparedAction, ResumeOverrides, Rollout, RolloutOutcome,
    RolloutTarget, StepContext, TargetOutcome, Work, new_hosts, rollout, step,
};
use crate::exec::{Executor, RunContext};
use crate::inventory::Inventory;
use crate::journal::{Journal, Record, ResumeState, RolloutClaims};
use crate::model::secret::{SecretKind, Secrets};
use crate::model::{Error, Event, Events, Json, Phase, Result, ResultSet, StepPath, Target};

/// What a pass does with an action that the journal does not answer.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    /// It sends the action.
    #[default]
    Real,
    /// It sends the action only if that can run without changing anything.
    DryRun,
    /// It skips the action. A rehearsal emits no events, and shows whether a run can be resumed.
    Rehearsal,
}

/// The inputs of an attempt, which stay the same through its rehearsals and its real pass.
#[derive(Clone)]
pub struct Setup {
    pub mode: Mode,
    pub executor: Rc<dyn Executor>,
    pub context: RunContext,
    pub inventory: Arc<Inventory>,
    pub overrides: ResumeOverrides,
    pub given_secrets: Vec<GivenSecret>,
    /// The passes share this, so that no slow hash is computed twice.
    pub hasher: Rc<SlowHasher>,
    /// Where rollouts claim their targets. A run that cannot write the project's state has none.
    pub claims: Option<RolloutClaims>,
    /// Who is running Volley, as `user@workstation`.
    pub operator: String,
}

/// Carries out the steps of one pass through a plan, or through an action that runs by itself.
pub struct Dispatcher {
    /// Where this pass's events go. Those of a rehearsal go nowhere.
    pub events: Events,
    pub(super) setup: Setup,
    pub(super) journal: Rc<Journal>,
    /// The secrets from the command line. Unlike those that turn up later, they are known in every
    /// attempt.
    pub(super) stable_secrets: Secrets,
    /// What earlier attempts did, kept up to date as this one takes it further.
    pub(super) recorded: RefCell<ResumeState>,
    pub(super) replay: RefCell<ReplayState>,
    pub(super) deferred: RefCell<DeferredRecords>,
    pub(super) links: Links,
    pub(super) locks: Locks,
    pub(super) stops: StopControl,
    pub(super) predicted_changes: RefCell<PredictedChanges>,
    pub(super) sources: RefCell<Sources>,
    pub(super) progress: RefCell<PassProgress>,
}

// The state of the pass.
impl Dispatcher {
    pub(super) fn new(setup: Setup, journal: Rc<Journal>, recorded: ResumeState) -> Self {
        let events = match setup.mode {
            Mode::Rehearsal => setup.context.events.muted(),
            Mode::Real | Mode::DryRun => setup.context.events.clone(),
        };
        let given = setup.given_secrets.iter().map(|secret| secret.text.clone());
        let stable_secrets = Secrets::default().with(given);
        events.secrets().learn_all(&stable_secrets);
        Self {
            links: Links::new(setup.context.limits.concurrency()),
            stops: StopControl::new(setup.context.interrupt.clone(), journal.clone()),
            deferred: DeferredRecords::new(journal.clone()).into(),
            setup,
            journal,
            events,
            stable_secrets,
            recorded: recorded.into(),
            replay: RefCell::default(),
            locks: Locks::default(),
            predicted_changes: RefCell::default(),
            sources: RefCell::default(),
            progress: RefCell::default(),
        }
    }

    pub fn mode(&self) -> Mode {
        self.setup.mode
    }

    pub fn executor(&self) -> &dyn Executor {
        &*self.setup.executor
    }

    pub fn context(&self) -> &RunContext {
        &self.setup.context
    }

    /// Keeps these texts out of the journal and the output from now on.
    pub fn learn_secrets(&self, texts: Vec<String>) {
        self.events.secrets().learn(SecretKind::Declared, texts);
    }

    /// Returns all the secrets that are known so far.
    pub(super) fn secrets(&self) -> Secrets {
        self.events.secrets().current()
    }

    pub(super) fn has_journal(&self) -> bool {
        self.journal.id.is_some()
    }

    /// Writes a record to the journal, and applies it to `recorded`, so that the rest of this pass
    /// sees it too.
    pub(super) fn record(&self, record: &Record) {
        self.journal.write(record);
        self.recorded.borrow_mut().update(self.journal.now(), record);
    }

    /// Waits until the journal is on the disk, and then lets the targets forget the outcomes that
    /// it now holds.
    pub async fn sync(&self) -> Result<()> {
        self.journal.sync().await?;
        self.links.release_outcomes(self.journal.synced_lines(), self.executor());
        Ok(())
    }
}

// Running steps.
impl Dispatcher {
    /// Makes an action ready to be sent to any number of targets.
    pub fn prepare(&self, spec: ActionSpec) -> PreparedAction {
        PreparedAction::new(self, spec)
    }

    /// Runs each target's action, as many at once as the limits allow. Returns the results in the
    /// order of `actions`.
    pub async fn step(
        &self,
        context: &StepContext<'_>,
        label: &str,
        actions: &[(Arc<Target>, Rc<PreparedAction>)],
    ) -> ResultSet {
        let as_work = |(target, action): &(Arc<Target>, Rc<PreparedAction>)| {
            (target.clone(), Work::Action(action.clone()))
        };
        self.step_with(context, label, &Vec::from_iter(actions.iter().map(as_work))).await
    }

    /// Does the same as `step`, for targets whose work may be other than one action.
    pub async fn step_with(
        &self,
        context: &StepContext<'_>,
        label: &str,
        work: &[(Arc<Target>, Work)],
    ) -> ResultSet {
        step::run(self, context, label, work).await
    }

    /// Records and reports a `fail` step, with the result that it has for each target.
    pub fn report_verdicts(&self, context: &StepContext, label: &str, results: &ResultSet) {
        step::report_verdicts(self, context, label, results);
    }

    /// Reports a step that does not run, because its `when` is false.
    pub fn skip_step(&self, context: &StepContext, label: &str) {
        self.events.emit(Event::StepSkipped(Arc::new(context.describe(label, Arc::default()))));
    }

    /// Calls `take_turn` for each of the rollout's targets, batch by batch. Fails, before any turn,
    /// if another run is rolling out to any of them.
    pub async fn roll_out(
        &self,
        rollout: &Rollout<'_>,
        take_turn: impl AsyncFn(&RolloutTarget) -> TargetOutcome,
    ) -> Result<RolloutOutcome> {
        let _expected = new_hosts::expect(self, &rollout.step, rollout.targets.into()).await;
        rollout::run(self, rollout, take_turn).await
    }

    /// Runs a rollout in which each turn is this one action, as `--batch` asks for.
    pub async fn roll_out_action(
        &self,
        rollout: &Rollout<'_>,
        action: &Rc<PreparedAction>,
    ) -> Result<RolloutOutcome> {
        let _expected = new_hosts::expect(self, &rollout.step, rollout.targets.into()).await;
        rollout::run_action(self, rollout, action).await
    }

    /// Returns the list of steps that the target goes through next, or `None` once its turn has
    /// ended.
    pub fn begin_phase(&self, turn: &RolloutTarget) -> Option<Phase> {
        turn.begin_phase(self)
    }

    /// Moves the turn on, according to how the list of steps from `begin_phase` has ended.
    pub fn end_phase(&self, turn: &RolloutTarget, end: PhaseEnd) {
        turn.end_phase(self, end);
    }

    /// Takes a named lock on `host` until the run ends. Fails with `volley/locked` if another run
    /// has it. A dry run or a rehearsal takes no lock.
    pub async fn lock(&self, name: &str, host: &Arc<Target>) -> Result<()> {
        if self.mode() != Mode::Real {
            return Ok(());
        }
        self.locks.acquire(self, name, host).await
    }
}

// Stopping the run. `StopControl` describes what each kind of stop lets finish.
impl Dispatcher {
    /// Fails if nothing new may start: in this turn, or outside any if there is none. `when`
    /// completes the sentence "the plan was interrupted".
    pub fn check(&self, turn: Option<&RolloutTarget>, when: &str) -> Result<()> {
        self.stops.check(turn, when)
    }

    /// Does the same as `check`, but lets a turn go on that only replays, since it sends nothing.
    pub fn check_unless_replaying(&self, turn: Option<&RolloutTarget>, when: &str) -> Result<()> {
        if turn.is_some_and(RolloutTarget::is_replaying) { Ok(()) } else { self.check(turn, when) }
    }

    /// Stops the run, and `turn` with it. Other turns that have started may finish.
    pub fn stop(&self, turn: Option<&RolloutTarget>, error: Error) {
        self.stops.stop(turn, error);
    }

    /// Stops the run and every turn. Returns the first error that it has been aborted with.
    pub fn abort(&self, error: Error) -> Error {
        self.stops.abort(error)
    }

    /// Waits until an interrupt forbids anything new: in this turn, or outside any.
    pub async fn interrupted(&self, turn: Option<&RolloutTarget>) {
        self.stops.interrupted(turn).await;
    }

    /// Waits until an interrupt ends even the work that is under way.
    pub async fn ending(&self) {
        self.context().interrupt.ending().await;
    }

    /// Sleeps for `length`. Returns `false` if the run was stopped in the meantime.
    pub async fn sleep(&self, turn: Option<&RolloutTarget>, length: Duration) -> bool {
        self.stops.sleep(turn, length).await
    }
}

// What the plan does between its actions, which a resume or the summary must know of.
impl Dispatcher {
    /// Notes that the plan goes on in spite of this step's failures.
    pub fn record_caught_failure(&self, context: &StepContext) {
        self.progress.borrow_mut().cancel_stop(context.path);
        let recorded = self.recorded.borrow();
        self.deferred.borrow_mut().add_caught_failure(&recorded, context.path, context.owner());
    }

    /// Notes that the plan goes on without the targets that have failed among a step's `results`.
    pub fn record_dropped_targets(&self, context: &StepContext, results: &ResultSet) {
        self.record_caught_failure(context);
        self.progress.borrow_mut().tolerated.push(results.clone());
        let failed = results.results().iter().filter(|result| !result.ok());
        let targets = failed.map(|result| result.target.name.clone()).collect();
        self.events.emit(Event::TargetsDropped { step: context.path.clone(), targets });
    }

    /// Notes that the blocks under this path run side by side.
    pub fn begin_parallel(&self, path: &StepPath) {
        self.deferred.borrow_mut().add_parallel_call(path);
    }

    /// Returns what an earlier attempt observed on the workstation at this point of the plan.
    pub fn recorded_observation(&self, context: &StepContext) -> Option<Json> {
        self.recorded.borrow().observation(context.path, context.owner()).cloned()
    }

    /// Notes what the plan has observed on the workstation, such as the time, an answer or a file,
    /// so that a resume sees the same. A value that holds a secret is not recorded.
    pub fn record_observation(&self, context: &StepContext, value: Json) {
        if self.has_journal() && self.secrets().scrub_json(&value) == value {
            self.deferred.borrow_mut().add_observation(context, value);
        }
    }

    /// Writes at once what the plan is doing on the workstation, where that may have effects that a
    /// resume must not repeat. It replaces any earlier record at this path. The caller must keep
    /// secrets out of `value`.
    pub fn record_progress(&self, context: &StepContext, value: Json) {
        let mut deferred = self.deferred.borrow_mut();
        deferred.write_caught_failures_before(context);
        deferred.add_observation(context, value);
        deferred.write_observations();
    }

    /// Returns whether an earlier attempt has gone on in spite of a failure at this path.
    pub fn was_caught(&self, context: &StepContext) -> bool {
        self.recorded.borrow().was_caught(context.path, context.owner())
    }

    /// Returns what the operator has allowed this resume.
    pub fn overrides(&self) -> &ResumeOverrides {
        &self.setup.overrides
    }

    /// Notes that a dry run has left out a step of which it does not even know the targets.
    pub fn expect_unknown_changes(&self) {
        self.progress.borrow_mut().has_changed = true;
    }

    /// Notes that the plan has changed a file on the workstation, which a later step may send.
    pub fn expect_changed_sources(&self) {
        self.sources.borrow_mut().expect_changes();
    }

    /// Notes that the plan is stopping at the step `at`, and had a later step for these targets.
    /// `None` means that the later step's targets cannot be known.
    pub fn leave_unfinished(&self, at: &StepPath, targets: Option<Vec<String>>) {
        self.progress.borrow_mut().add_stop(at, targets);
    }
}
