//! The states of one target's turn in a rollout, and the transitions between them. Nothing here has
//! any side effect. docs/internals/resume-design.md draws the states.

use crate::journal::{PhaseProgress, RecordedTurn};
use crate::model::Phase;

/// Where a target is in its turn. A first turn has only `Steps`, `RollingBack`, `Closing` and
/// `Ended`. A turn of `plan rollback` begins in one of the last three states, or in `Closing`. The
/// other states finish what an earlier attempt left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TargetState {
    /// The target is going through the rollout's `steps`.
    Steps,
    /// A step has failed, and the target is going through the `rollback` steps.
    RollingBack,
    /// The target is going through the `always` steps, which end its turn.
    Closing,
    /// An earlier attempt's `steps` are replayed, so that what follows them sees their results.
    RetracingSteps,
    /// An earlier attempt's rollback is replayed, for the same reason.
    RetracingRollback,
    /// A rollback that an earlier attempt left is being finished.
    FinishingRollback,
    /// The `always` steps of an earlier, failed turn are being finished.
    FinishingAlways(NextTurn),
    /// The earlier turn is over, and another is about to begin.
    Between(NextTurn),
    Ended,
    /// Those of the rollout's `steps` that take the target out of service are running again.
    Draining,
    /// The target is going through the `rollback` steps, although none of its steps has just failed.
    Undoing,
    /// The `rollback` steps have run already, and are replayed for the `always` steps.
    RetracingUndo,
}

/// What `plan rollback` has to do for a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UndoTurn {
    /// The target is drained, rolled back, and put back into service.
    Whole,
    /// There is nothing to roll back, but the run has left the target without its `always` steps.
    OnlyAlways,
}

/// Where a target that has failed takes up its next turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NextTurn {
    /// The target was rolled back, and so begins at the first step.
    Restart,
    /// The target was not rolled back, and so goes on at the step that failed.
    Reopen,
}

/// How a list of steps ended for a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PhaseEnd {
    Succeeded,
    Failed {
        /// Whether the target itself has been reached, so that there may be something to undo.
        can_roll_back: bool,
    },
    /// A step failed before anything had been sent for the target.
    NeverStarted,
    /// What a step did is not known. It may still be running, so nothing may follow it.
    InDoubt,
    /// The run was stopped; nothing went wrong on the target.
    CutShort,
}

/// A transition that the journal must record. Each has a `Record` of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Milestone {
    RolledBack,
    RollbackAbandoned,
    AlwaysDone,
}

/// What the transitions depend on, apart from how each phase ends.
#[derive(Clone, Copy, Debug, Default)]
pub struct TurnFacts {
    /// How far the target's turn got in earlier attempts.
    pub recorded: RecordedTurn,
    pub has_rollback: bool,
    pub has_always: bool,
    /// What the turn has to do, if it is one of `plan rollback`.
    pub undo: Option<UndoTurn>,
}

impl TargetState {
    /// Returns the state in which a target begins, given what earlier attempts did for it.
    pub fn start(facts: TurnFacts) -> Self {
        match facts.undo {
            Some(_) if facts.recorded.rollback == PhaseProgress::Finished => {
                return Self::RetracingUndo;
            }
            Some(UndoTurn::Whole) => return Self::Draining,
            Some(UndoTurn::OnlyAlways) => return Self::Closing,
            None => {}
        }
        match (facts.recorded.rollback, facts.recorded.always) {
            (PhaseProgress::NotBegun, PhaseProgress::NotBegun) => Self::Steps,
            (PhaseProgress::Finished, always)
                if always == PhaseProgress::Finished || !facts.has_always =>
            {
                Self::Between(NextTurn::Restart)
            }
            _ => Self::RetracingSteps,
        }
    }

    /// Returns the list of steps that runs in this state, if any does.
    pub fn phase(self) -> Option<Phase> {
        match self {
            Self::Steps | Self::RetracingSteps | Self::Draining => Some(Phase::Steps),
            Self::RollingBack
            | Self::RetracingRollback
            | Self::FinishingRollback
            | Self::Undoing
            | Self::RetracingUndo => Some(Phase::Rollback),
            Self::Closing | Self::FinishingAlways(_) => Some(Phase::Always),
            Self::Between(_) | Self::Ended => None,
        }
    }

    /// Returns whether this state only replays what is recorded, failures too.
    pub fn is_retracing(self) -> bool {
        matches!(self, Self::RetracingSteps | Self::RetracingRollback | Self::RetracingUndo)
    }

    /// Returns the state that follows when the current phase has this `end`, and what the journal
    /// is to be told. `has_sent` says whether any action of the phase was sent, in this attempt or
    /// an earlier one.
    pub fn next(
        self,
        end: PhaseEnd,
        has_sent: bool,
        facts: TurnFacts,
    ) -> (Self, Option<Milestone>) {
        use PhaseEnd::{Failed, Succeeded};
        let RecordedTurn { rollback, always, .. } = facts.recorded;
        let if_sent = |milestone| has_sent.then_some(milestone);
        match (self, end) {
            (Self::Steps, Failed { can_roll_back: true }) if facts.has_rollback => {
                (Self::RollingBack, None)
            }
            (Self::Steps, Succeeded | Failed { .. }) => (Self::Closing, None),
            (Self::RollingBack, Succeeded) => (Self::Closing, if_sent(Milestone::RolledBack)),
            (Self::Closing, Succeeded) => (Self::Ended, if_sent(Milestone::AlwaysDone)),

            (Self::Draining, Succeeded) => (Self::Undoing, None),
            (Self::Undoing, Succeeded) => (Self::Closing, Some(Milestone::RolledBack)),
            (Self::RetracingUndo, Succeeded) => (Self::Closing, None),

            (Self::RetracingSteps, _) => match (rollback, always) {
                (PhaseProgress::Begun, _) => (Self::FinishingRollback, None),
                (PhaseProgress::NotBegun, _) if end == Succeeded => (Self::Closing, None),
                (PhaseProgress::NotBegun, PhaseProgress::Finished) => {
                    (Self::Between(NextTurn::Reopen), None)
                }
                (PhaseProgress::NotBegun, _) => (Self::FinishingAlways(NextTurn::Reopen), None),
                (PhaseProgress::Finished, _) => (Self::RetracingRollback, None),
            },
            (Self::RetracingRollback, _) => (Self::FinishingAlways(NextTurn::Restart), None),
            (Self::FinishingRollback, Succeeded) if has_sent => {
                (Self::FinishingAlways(NextTurn::Restart), Some(Milestone::RolledBack))
            }
            // The plan has been edited so that the rollback does nothing, and nothing was undone.
            (Self::FinishingRollback, Succeeded) => {
                (Self::Steps, Some(Milestone::RollbackAbandoned))
            }
            (Self::FinishingAlways(next), Succeeded) => {
                (Self::Between(next), if_sent(Milestone::AlwaysDone))
            }
            _ => (Self::Ended, None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::PhaseEnd::*;
    use super::PhaseProgress::*;
    use super::*;

    const FAILED: PhaseEnd = Failed { can_roll_back: true };

    /// Returns the states that a turn goes through when its phases end in these ways.
    fn states_after(rollback: PhaseProgress, always: PhaseProgress, ends: &[PhaseEnd]) -> String {
        let recorded = RecordedTurn { rollback, always, ..RecordedTurn::default() };
        let facts = TurnFacts { recorded, has_rollback: true, has_always: true, undo: None };
        let mut states = vec![TargetState::start(facts)];
        for end in ends {
            states.push(states[states.len() - 1].next(*end, true, facts).0);
        }
        Vec::from_iter(states.iter().map(|state| format!("{state:?}"))).join(" ")
    }

    #[test]
    fn a_first_turn() {
        for (ends, states) in [
            (&[Succeeded, Succeeded][..], "Steps Closing Ended"),
            (&[FAILED, Succeeded, Succeeded], "Steps RollingBack Closing Ended"),
            (&[FAILED, FAILED], "Steps RollingBack Ended"),
            (&[Failed { can_roll_back: false }], "Steps Closing"),
            (&[NeverStarted], "Steps Ended"),
            (&[InDoubt], "Steps Ended"),
            (&[CutShort], "Steps Ended"),
        ] {
            assert_eq!(states_after(NotBegun, NotBegun, ends), states);
        }
    }

    #[test]
    fn what_an_earlier_turn_owes_is_finished_before_the_next() {
        for (rollback, always, ends, states) in [
            (Finished, Finished, &[][..], "Between(Restart)"),
            (
                Begun,
                NotBegun,
                &[FAILED, Succeeded, Succeeded],
                "RetracingSteps FinishingRollback FinishingAlways(Restart) Between(Restart)",
            ),
            (Begun, NotBegun, &[FAILED, FAILED], "RetracingSteps FinishingRollback Ended"),
            (
                Finished,
                Begun,
                &[FAILED, Succeeded, InDoubt],
                "RetracingSteps RetracingRollback FinishingAlways(Restart) Ended",
            ),
            (NotBegun, Begun, &[Succeeded, Succeeded], "RetracingSteps Closing Ended"),
            (NotBegun, Finished, &[FAILED], "RetracingSteps Between(Reopen)"),
        ] {
            assert_eq!(states_after(rollback, always, ends), states);
        }
    }
}
