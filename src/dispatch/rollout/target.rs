//! One target's turn in a rollout: what has been done for it, and what the journal is told as its
//! state changes.

use std::cell::{Cell, Ref, RefCell};
use std::sync::Arc;

use super::target_state::{Milestone, NextTurn, PhaseEnd, TargetState, TurnFacts};
use crate::dispatch::replay::{
    RefreshCandidate, in_doubt_error, is_missed, no_longer_reached_error,
};
use crate::dispatch::report::StepReporter;
use crate::dispatch::{Dispatcher, Mode};
use crate::journal::Record;
use crate::model::{
    Error, Phase, Result, ResultPart, Status, StepPath, Target, TargetResult, kind,
};

/// A target that is taking its turn in a rollout. The plan runner asks the dispatcher which list of
/// steps comes next for it, runs that list, and reports how it ended.
pub struct RolloutTarget {
    pub target: Arc<Target>,
    /// The path of the rollout.
    pub(in crate::dispatch) rollout: StepPath,
    facts: TurnFacts,
    /// Whether the target may not act in this attempt, so that its turn only replays the journal.
    is_replay_only: bool,
    state: Cell<TargetState>,
    /// Whether this attempt has sent anything in this turn. Most stops then let the turn finish.
    has_started: Cell<bool>,
    /// Whether an action of this turn was due, and was not sent.
    has_unsent_action: Cell<bool>,
    /// The reason why the turn may not go on, if the dispatcher has stopped it.
    refusal: RefCell<Option<Error>>,
    /// The results of the current turn's actions, in order.
    parts: RefCell<Vec<ResultPart>>,
    /// The index in `parts` at which the current phase begins.
    phase_start: Cell<usize>,
    /// The results of the actions with which this attempt has finished an earlier turn.
    earlier_parts: RefCell<Vec<ResultPart>>,
    refresh_candidates: RefCell<Vec<RefreshCandidate>>,
    /// The rollout's reporter, until the start of the turn has been reported.
    reporter: Cell<Option<StepReporter>>,
}

// What the turn has done so far.
impl RolloutTarget {
    pub(super) fn new(
        target: &Arc<Target>,
        rollout: &StepPath,
        facts: TurnFacts,
        is_replay_only: bool,
        reporter: &StepReporter,
    ) -> Self {
        let starts_over = is_replay_only && facts.undo.is_none();
        let state = if starts_over { TargetState::Steps } else { TargetState::start(facts) };
        Self {
            target: target.clone(),
            rollout: rollout.clone(),
            facts,
            is_replay_only,
            state: Cell::new(state),
            has_started: Cell::new(false),
            has_unsent_action: Cell::new(false),
            refusal: RefCell::default(),
            parts: RefCell::default(),
            phase_start: Cell::new(0),
            earlier_parts: RefCell::default(),
            refresh_candidates: RefCell::default(),
            reporter: Cell::new(Some(reporter.clone())),
        }
    }

    /// Returns whether the turn now sends nothing, and replays what is recorded, failures too.
    pub fn is_replaying(&self) -> bool {
        self.is_replay_only || self.state.get().is_retracing()
    }

    /// Returns the results of the current turn's actions.
    pub fn parts(&self) -> Ref<'_, Vec<ResultPart>> {
        self.parts.borrow()
    }

    /// Removes and returns the results of the actions that finished an earlier turn, followed by
    /// those of the current one.
    pub fn take_all_parts(&self) -> Vec<ResultPart> {
        [self.earlier_parts.take(), self.parts.take()].concat()
    }

    /// Returns the reason why the turn may not go on, if the dispatcher has stopped it.
    pub fn refusal(&self) -> Option<Error> {
        self.refusal.borrow().clone()
    }

    /// Stops the turn. Only the first reason is kept.
    pub(in crate::dispatch) fn refuse(&self, error: Error) {
        self.refusal.borrow_mut().get_or_insert(error);
    }

    /// Reports that work begins on the target, unless that has been reported already.
    pub(in crate::dispatch) fn report_start(&self) {
        if let Some(reporter) = self.reporter.take() {
            reporter.target_started(&self.target);
        }
    }

    pub(in crate::dispatch) fn has_started(&self) -> bool {
        self.has_started.get()
    }

    pub(in crate::dispatch) fn mark_started(&self) {
        self.has_started.set(true);
    }

    pub(in crate::dispatch) fn mark_unsent_action(&self) {
        self.has_unsent_action.set(true);
    }

    /// Adds the result of one of the turn's actions, unless the action was skipped.
    pub(in crate::dispatch) fn add_part(&self, label: &str, result: &Arc<TargetResult>) {
        if result.status != Status::Skipped {
            let phase = self.state.get().phase().unwrap_or(Phase::Steps);
            let part = ResultPart { label: label.to_owned(), result: result.clone(), phase };
            self.parts.borrow_mut().push(part);
        }
    }

    pub(in crate::dispatch) fn add_refresh_candidate(&self, candidate: RefreshCandidate) {
        self.refresh_candidates.borrow_mut().push(candidate);
    }

    pub(in crate::dispatch) fn refresh_candidates(&self) -> Ref<'_, Vec<RefreshCandidate>> {
        self.refresh_candidates.borrow()
    }
}

// The transitions from one phase to the next.
impl RolloutTarget {
    /// Returns the list of steps that comes next, or `None` once the turn has ended.
    pub(in crate::dispatch) fn begin_phase(&self, dispatcher: &Dispatcher) -> Option<Phase> {
        if let TargetState::Between(next) = self.state.get() {
            self.state.set(TargetState::Ended);
            if let Err(refusal) = self.begin_next_turn(dispatcher, next) {
                self.refuse(refusal);
            }
        }
        if self.state.get() == TargetState::Draining && !self.is_replay_only {
            self.reset_always(dispatcher);
        }
        self.phase_start.set(self.parts().len());
        self.state.get().phase()
    }

    /// Moves to the state that follows from `end`, and records any milestone on the way.
    pub(in crate::dispatch) fn end_phase(&self, dispatcher: &Dispatcher, end: PhaseEnd) {
        if !self.is_replay_only {
            self.review_phase(dispatcher, end);
        }
        if self.refusal().is_some() {
            self.state.set(TargetState::Ended);
            return;
        }
        // A rehearsal cannot drain the target, and must still come to what is recorded after that.
        let passes_over =
            dispatcher.mode() == Mode::Rehearsal && self.state.get() == TargetState::Draining;
        let end = if passes_over { PhaseEnd::Succeeded } else { end };
        let has_sent =
            self.parts()[self.phase_start.get()..].iter().any(|part| part.result.was_sent());
        let (next, milestone) = self.state.get().next(end, has_sent, self.facts);
        self.state.set(next);
        let Some(milestone) = milestone.filter(|_| !self.is_replay_only) else { return };
        let step = self.rollout.clone();
        let target = self.target.name.clone();
        match milestone {
            Milestone::RolledBack => dispatcher.record(&Record::RolledBack { step, target }),
            Milestone::AlwaysDone => dispatcher.record(&Record::AlwaysDone { step, target }),
            Milestone::RollbackAbandoned => {
                dispatcher.record(&Record::RollbackAbandoned { step, target });
                self.return_to_first_step();
            }
        }
    }

    /// Does what the end of a phase means for replay: a rehearsal chooses the actions to refresh,
    /// and a real pass checks that a rollback would see all that was done.
    fn review_phase(&self, dispatcher: &Dispatcher, end: PhaseEnd) {
        let state = self.state.get();
        let has_succeeded = end == PhaseEnd::Succeeded && !state.is_retracing();
        dispatcher.deferred.borrow_mut().end_phase(self, has_succeeded);
        match (dispatcher.mode(), state) {
            (Mode::Rehearsal, TargetState::Steps) => {
                // One block of a `parallelize` may have work left although another has failed.
                let is_unfinished = end == PhaseEnd::CutShort || self.has_unsent_action.get();
                dispatcher.replay.borrow_mut().refreshes.choose(self, is_unfinished);
            }
            (Mode::Rehearsal, TargetState::RetracingSteps) => {
                dispatcher.replay.borrow_mut().refreshes.choose(self, true);
            }
            (Mode::Rehearsal, TargetState::Undoing) => {
                let is_unfinished = end != PhaseEnd::Succeeded;
                dispatcher.replay.borrow_mut().refreshes.choose(self, is_unfinished);
            }
            // A rollback would take a step that was done, but not replayed, for one that never ran.
            (Mode::Real, TargetState::Steps) if matches!(end, PhaseEnd::Failed { .. }) => {
                let steps = self.rollout.child(Phase::Steps.name());
                let recorded = dispatcher.recorded.borrow();
                let mut actions = recorded.actions_within(&steps, &self.target.name);
                let missed = actions.find(|(key, action)| is_missed(dispatcher, key, action));
                if let Some((key, action)) = missed {
                    dispatcher.stop(Some(self), no_longer_reached_error(key, action));
                }
            }
            _ => {}
        }
    }

    /// Gives a target that failed in an earlier attempt another turn, or fails if that is unsafe.
    fn begin_next_turn(&self, dispatcher: &Dispatcher, next: NextTurn) -> Result<()> {
        let step = self.rollout.clone();
        let target = self.target.name.clone();
        match next {
            NextTurn::Restart => {
                self.require_nothing_in_doubt(dispatcher)?;
                dispatcher.record(&Record::Restarted { step, target });
            }
            NextTurn::Reopen => {
                if let Err(refusal) = self.require_nothing_reversed(dispatcher) {
                    dispatcher.stop(None, refusal.clone());
                    return Err(refusal);
                }
                dispatcher.record(&Record::Reopened { step, target });
            }
        }
        self.return_to_first_step();
        Ok(())
    }

    /// Forgets the `always` steps that the undone run had begun, since they must follow the drain
    /// that comes now.
    fn reset_always(&self, dispatcher: &Dispatcher) {
        let always = self.rollout.child(Phase::Always.name());
        let target = self.target.name.clone();
        if dispatcher.recorded.borrow().actions_within(&always, &target).next().is_some() {
            dispatcher.record(&Record::AlwaysReset { step: self.rollout.clone(), target });
        }
    }

    fn return_to_first_step(&self) {
        let fresh = self.parts.take().into_iter().filter(|part| !part.result.is_replayed());
        self.earlier_parts.borrow_mut().extend(fresh);
        self.refresh_candidates.borrow_mut().clear();
        self.has_started.set(false);
        self.state.set(TargetState::Steps);
    }

    /// Fails if an action of the earlier turn is still in doubt. Undoing a step does not say whether
    /// it happened, and a new turn would drain the target only to stop at that step.
    fn require_nothing_in_doubt(&self, dispatcher: &Dispatcher) -> Result<()> {
        let overrides = &dispatcher.setup.overrides;
        if overrides.retry_unknown {
            return Ok(());
        }
        let recorded = dispatcher.recorded.borrow();
        let mut actions = recorded.actions_within(&self.rollout, &self.target.name);
        let in_doubt = actions.find(|(key, action)| {
            action.is_in_doubt && !action.is_repeatable && !overrides.assumed_done.contains(key)
        });
        match in_doubt {
            Some((key, action)) => {
                Err(in_doubt_error(dispatcher, key, action).context(&action.label))
            }
            None => Ok(()),
        }
    }

    /// Fails if the `always` steps may have reversed a delegated step that would only be replayed.
    /// They may have put the target back into service, and the rest of the turn would then work on
    /// a live host.
    fn require_nothing_reversed(&self, dispatcher: &Dispatcher) -> Result<()> {
        if dispatcher.setup.overrides.accept_changes {
            return Ok(());
        }
        let always = self.rollout.child(Phase::Always.name());
        let recorded = dispatcher.recorded.borrow();
        let recorded_always = recorded.actions_within(&always, &self.target.name);
        let mut hosts = Vec::from_iter(recorded_always.map(|(key, _)| key.host().to_owned()));
        let parts = self.parts();
        let fresh = parts.iter().filter(|part| !part.result.is_replayed());
        hosts.extend(fresh.map(|part| part.result.target.name.clone()));

        let candidates = self.refresh_candidates();
        let reversed = candidates.iter().find(|candidate| {
            let delegate = candidate.key.delegate.as_ref();
            !candidate.is_idempotent && delegate.is_some_and(|name| hosts.contains(name))
        });
        let Some(RefreshCandidate { key, label, .. }) = reversed else { return Ok(()) };
        let msg = format!(
            "{label} was done on {} for {}, and the rollout's `always` steps may have reversed it \
             since",
            key.host(),
            key.target
        );
        Err(Error::new(kind::NOT_RESUMABLE, msg).detail("target", key.target.as_str()).hint(
            "give that step `idempotent: true`, so that it runs again; or do it by hand, and \
             resume with --accept-changes",
        ))
    }
}
