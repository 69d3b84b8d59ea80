//! One target's way through a rollout: what has been done for it, and what the journal is told as
//! its state changes.

use std::cell::{Cell, Ref, RefCell};
use std::sync::Arc;

use super::target_state::{Milestone, NextTurn, PhaseEnd, TargetState, TurnFacts};
use crate::dispatch::replay::{Visit, no_longer_reached};
use crate::dispatch::report::StepReporter;
use crate::dispatch::{Dispatcher, Mode};
use crate::journal::Record;
use crate::model::{Error, Part, Phase, Result, Status, StepPath, Target, TargetResult, kind};

pub struct RolloutTarget {
    pub target: Arc<Target>,
    pub(in crate::dispatch) rollout: StepPath,
    facts: TurnFacts,
    /// Whether its turn does not come in this attempt, so that what was done for it is only told.
    is_only_told: bool,
    state: Cell<TargetState>,
    /// Whether this attempt has sent anything in this turn. It is then let finish.
    has_started: Cell<bool>,
    /// Whether an action of this turn was due, and was not sent.
    is_held_back: Cell<bool>,
    /// Why the turn may not go on, if the dispatcher has stopped it.
    refusal: RefCell<Option<Error>>,
    parts: RefCell<Vec<Part>>,
    /// How many of `parts` are from before the current phase.
    phase_start: Cell<usize>,
    /// What this attempt did to finish an earlier turn.
    earlier_parts: RefCell<Vec<Part>>,
    visits: RefCell<Vec<Visit>>,
    /// The rollout's reporter, until the start of the turn has been reported.
    reporter: Cell<Option<StepReporter>>,
}

impl RolloutTarget {
    pub(super) fn new(
        target: &Arc<Target>,
        rollout: &StepPath,
        facts: TurnFacts,
        is_only_told: bool,
        reporter: &StepReporter,
    ) -> Self {
        let state = if is_only_told { TargetState::Steps } else { TargetState::start(facts) };
        Self {
            target: target.clone(),
            rollout: rollout.clone(),
            facts,
            is_only_told,
            state: state.into(),
            has_started: false.into(),
            is_held_back: false.into(),
            refusal: RefCell::default(),
            parts: RefCell::default(),
            phase_start: 0.into(),
            earlier_parts: RefCell::default(),
            visits: RefCell::default(),
            reporter: Some(reporter.clone()).into(),
        }
    }

    /// Whether what is recorded is replayed, failures too, and nothing is sent.
    pub fn is_replaying(&self) -> bool {
        self.is_only_told || self.state.get().is_retracing()
    }

    /// The actions of the current turn.
    pub fn parts(&self) -> Ref<'_, Vec<Part>> {
        self.parts.borrow()
    }

    /// Also gives those with which an earlier turn was finished.
    pub fn take_all_parts(&self) -> Vec<Part> {
        [self.earlier_parts.take(), self.parts.take()].concat()
    }

    pub fn refusal(&self) -> Option<Error> {
        self.refusal.borrow().clone()
    }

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

    pub(in crate::dispatch) fn mark_held_back(&self) {
        self.is_held_back.set(true);
    }

    pub(in crate::dispatch) fn add_part(&self, label: &str, result: &Arc<TargetResult>) {
        if result.status != Status::Skipped {
            let phase = self.state.get().phase().unwrap_or(Phase::Steps);
            let part = Part { label: label.to_owned(), result: result.clone(), phase };
            self.parts.borrow_mut().push(part);
        }
    }

    pub(in crate::dispatch) fn add_visit(&self, visit: Visit) {
        self.visits.borrow_mut().push(visit);
    }

    pub(in crate::dispatch) fn visits(&self) -> Ref<'_, Vec<Visit>> {
        self.visits.borrow()
    }

    /// Goes back to the rollout's first step.
    fn begin_again(&self) {
        let fresh = self.parts.take().into_iter().filter(|part| !part.result.is_replayed());
        self.earlier_parts.borrow_mut().extend(fresh);
        self.visits.take();
        self.has_started.set(false);
        self.state.set(TargetState::Steps);
    }
}

impl Dispatcher {
    /// The list of steps that the target goes through next, or `None` once its turn has ended.
    pub fn begin_phase(&self, turn: &RolloutTarget) -> Option<Phase> {
        if let TargetState::Between(next) = turn.state.get() {
            turn.state.set(TargetState::Ended);
            if let Err(refusal) = self.begin_next_turn(turn, next) {
                turn.refuse(refusal);
            }
        }
        turn.phase_start.set(turn.parts().len());
        turn.state.get().phase()
    }

    pub fn end_phase(&self, turn: &RolloutTarget, end: PhaseEnd) {
        let state = turn.state.get();
        if !turn.is_only_told {
            self.review_phase(turn, state, end);
        }
        if turn.refusal().is_some() {
            return turn.state.set(TargetState::Ended);
        }
        let has_sent = turn.parts()[turn.phase_start.get()..].iter().any(|it| it.result.was_sent());
        let (next, milestone) = state.next(end, has_sent, turn.facts);
        turn.state.set(next);
        let step = turn.rollout.clone();
        let target = turn.target.name.clone();
        match milestone.filter(|_| !turn.is_only_told) {
            Some(Milestone::RolledBack) => self.write(&Record::RolledBack { step, target }),
            Some(Milestone::AlwaysDone) => self.write(&Record::AlwaysDone { step, target }),
            Some(Milestone::RollbackAbandoned) => {
                self.write(&Record::RollbackAbandoned { step, target });
                turn.begin_again();
            }
            None => {}
        }
    }

    fn review_phase(&self, turn: &RolloutTarget, state: TargetState, end: PhaseEnd) {
        let stands = end == PhaseEnd::Succeeded && !state.is_retracing();
        self.settle_caught_failures(turn, stands);
        match (self.mode(), state) {
            (Mode::Rehearsal, TargetState::Steps) => {
                // One block of a `parallelize` may have work left although another has failed.
                self.plan_refreshes(turn, end == PhaseEnd::CutShort || turn.is_held_back.get());
            }
            (Mode::Rehearsal, TargetState::RetracingSteps) => self.plan_refreshes(turn, true),
            // A rollback would take a step that was done, but not replayed, for one that never ran.
            (Mode::Real, TargetState::Steps) if matches!(end, PhaseEnd::Failed { .. }) => {
                let steps = turn.rollout.child(Phase::Steps.name());
                let recorded = self.recorded.borrow();
                let mut actions = recorded.actions_within(&steps, &turn.target.name);
                if let Some((key, action)) = actions.find(|(key, it)| self.is_missed(key, it)) {
                    self.stop(Some(turn), no_longer_reached(key, action));
                }
            }
            _ => {}
        }
    }

    fn begin_next_turn(&self, turn: &RolloutTarget, next: NextTurn) -> Result<()> {
        let step = turn.rollout.clone();
        let target = turn.target.name.clone();
        match next {
            NextTurn::Restart => {
                self.require_no_doubt(turn)?;
                self.write(&Record::Restarted { step, target });
            }
            NextTurn::Reopen => {
                let checked = self.require_nothing_reversed(turn);
                checked.inspect_err(|refusal| self.stop(None, refusal.clone()))?;
                self.write(&Record::Reopened { step, target });
            }
        }
        turn.begin_again();
        Ok(())
    }

    /// Undoing a step does not say whether it happened. A new turn would drain the target, only to
    /// stop at that step.
    fn require_no_doubt(&self, turn: &RolloutTarget) -> Result<()> {
        let overrides = &self.setup.overrides;
        let recorded = self.recorded.borrow();
        let mut actions = recorded.actions_within(&turn.rollout, &turn.target.name);
        let doubt = actions.find(|(key, action)| {
            action.is_in_doubt && !action.is_repeatable && !overrides.assumed_done.contains(key)
        });
        match doubt.filter(|_| !overrides.retry_unknown) {
            Some((key, action)) => Err(self.in_doubt(key, action).context(&action.label)),
            None => Ok(()),
        }
    }

    /// The `always` steps have put the target back into service. If the step that took it out would
    /// only be replayed, the rest of the turn would work on a live host.
    fn require_nothing_reversed(&self, turn: &RolloutTarget) -> Result<()> {
        let always = turn.rollout.child(Phase::Always.name());
        let recorded = self.recorded.borrow();
        let earlier = recorded.actions_within(&always, &turn.target.name);
        let mut hosts = Vec::from_iter(earlier.map(|(key, _)| key.host().to_owned()));
        let parts = turn.parts();
        let fresh = parts.iter().filter(|part| !part.result.is_replayed());
        hosts.extend(fresh.map(|part| part.result.target.name.clone()));
        let visits = turn.visits();
        let reversed = visits.iter().find(|visit| {
            !visit.is_idempotent && visit.key.delegate.as_ref().is_some_and(|it| hosts.contains(it))
        });
        let Some(visit) = reversed.filter(|_| !self.setup.overrides.accept_changes) else {
            return Ok(());
        };
        let msg = format!(
            "{} was done on {} for {}, and the rollout's `always` steps may have reversed it since",
            visit.label,
            visit.key.host(),
            visit.key.target
        );
        Err(Error::new(kind::NOT_RESUMABLE, msg).detail("target", visit.key.target.as_str()).hint(
            "give that step `idempotent: true`, so that it runs again; or do it by hand, and \
             resume with --accept-changes",
        ))
    }
}
