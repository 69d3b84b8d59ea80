//! The failures that a plan has gone on from.
//!
//! Once an action has followed such a failure, a resume must replay it, or the plan would take
//! another way than it has. Until then nothing rests on it, and a resume tries the step again. So a
//! caught failure is written only just before the intent of an action that follows it.

use std::collections::{BTreeMap, HashSet};

use crate::dispatch::{Dispatcher, RolloutTarget, StepContext};
use crate::journal::Record;
use crate::model::StepPath;

#[derive(Default)]
pub struct CaughtFailures {
    /// Those that are not written yet, by the target whose turn they are in.
    unwritten: BTreeMap<Option<String>, Vec<StepPath>>,
    /// The paths of `parallelize` calls. No action in one block follows a failure in another.
    parallel: HashSet<StepPath>,
}

impl Dispatcher {
    /// Says that the plan goes on in spite of this step's failures.
    pub fn record_caught_failure(&self, context: &StepContext) {
        let owner = context.owner();
        self.progress.borrow_mut().go_on_from(context.path);
        self.defer_caught_failure(context.path, owner);
    }

    pub(in crate::dispatch) fn defer_caught_failure(&self, step: &StepPath, owner: Option<&str>) {
        if !self.recorded.borrow().was_caught(step, owner) {
            let unwritten = &mut self.replay.borrow_mut().caught.unwritten;
            unwritten.entry(owner.map(str::to_owned)).or_default().push(step.clone());
        }
    }

    /// Says that the blocks under this path run side by side.
    pub fn begin_parallel(&self, path: &StepPath) {
        self.replay.borrow_mut().caught.parallel.insert(path.clone());
    }

    /// Writes the caught failures that an action of this step follows.
    pub(in crate::dispatch) fn flush_caught_failures(&self, context: &StepContext) {
        let caught = &mut self.replay.borrow_mut().caught;
        let owner = context.owner().map(str::to_owned);
        for target in [None].into_iter().chain(owner.map(Some)) {
            let Some(steps) = caught.unwritten.get_mut(&target) else { continue };
            let is_followed = |step: &mut StepPath| {
                !caught.parallel.contains(&step.common_ancestor(context.path))
            };
            for step in steps.extract_if(.., is_followed) {
                self.journal.write(&Record::FailureCaught { step, target: target.clone() });
            }
        }
    }

    /// A list of a turn's steps has ended. If it failed, its last checks are to run again.
    pub(in crate::dispatch) fn settle_caught_failures(&self, turn: &RolloutTarget, stands: bool) {
        let target = Some(turn.target.name.clone());
        let unwritten = &mut self.replay.borrow_mut().caught.unwritten;
        let Some(steps) = unwritten.get_mut(&target) else { return };
        for step in steps.extract_if(.., |step| step.is_within(&turn.rollout)).filter(|_| stands) {
            self.journal.write(&Record::FailureCaught { step, target: target.clone() });
        }
    }

    /// The run has succeeded, so a resume has nothing to try again.
    pub(in crate::dispatch) fn flush_all_caught_failures(&self) {
        for (target, steps) in std::mem::take(&mut self.replay.borrow_mut().caught.unwritten) {
            for step in steps {
                self.journal.write(&Record::FailureCaught { step, target: target.clone() });
            }
        }
    }
}
