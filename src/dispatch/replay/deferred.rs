//! Holds back two kinds of record until something in the run depends on them.
//!
//! A *caught failure* is one that the plan has gone on from. Once an action has followed it, a
//! resume must replay it, or the plan would take another way than it has. Until then a resume may
//! try the step again. So it is written only just before the intent of an action that follows it.
//!
//! An *observation* is what a plan sees or does on the workstation: the time, an answer, a file. It
//! is written only once a step follows it. So a plan that stopped for want of a file looks again
//! when it is resumed, and one that has acted on what it saw keeps to that.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use crate::dispatch::{RolloutTarget, StepContext};
use crate::journal::{Journal, Record, ResumeState};
use crate::model::{Json, StepPath};

/// The caught failures and the observations that are not in the journal yet.
pub struct DeferredRecords {
    journal: Rc<Journal>,
    /// The steps whose failures were caught, by the target in whose turn that was, if in any.
    caught_failures: BTreeMap<Option<String>, Vec<StepPath>>,
    /// The paths of `parallelize` calls. No action in one block follows a failure in another.
    parallel_calls: HashSet<StepPath>,
    observations: Vec<Record>,
}

impl DeferredRecords {
    pub fn new(journal: Rc<Journal>) -> Self {
        Self {
            journal,
            caught_failures: BTreeMap::new(),
            parallel_calls: HashSet::new(),
            observations: Vec::new(),
        }
    }

    /// Adds a step whose failure was caught in the turn of `owner`, or outside any turn. One that
    /// an earlier attempt has `recorded` is not added again.
    pub fn add_caught_failure(
        &mut self,
        recorded: &ResumeState,
        step: &StepPath,
        owner: Option<&str>,
    ) {
        if !recorded.was_caught(step, owner) {
            self.caught_failures.entry(owner.map(str::to_owned)).or_default().push(step.clone());
        }
    }

    pub fn add_parallel_call(&mut self, path: &StepPath) {
        self.parallel_calls.insert(path.clone());
    }

    /// Writes the caught failures that an action of the step `next` follows.
    pub fn write_caught_failures_before(&mut self, next: &StepContext) {
        let owner = next.owner().map(str::to_owned);
        for target in [None].into_iter().chain(owner.map(Some)) {
            let Some(steps) = self.caught_failures.get_mut(&target) else { continue };
            let is_followed = |step: &mut StepPath| {
                !self.parallel_calls.contains(&step.common_ancestor(next.path))
            };
            for step in steps.extract_if(.., is_followed) {
                self.journal.write(&Record::FailureCaught { step, target: target.clone() });
            }
        }
    }

    /// Deals with the caught failures that are left when a phase of `turn` ends. They are written
    /// if the phase has succeeded. Otherwise they are dropped, so that a resume tries them again.
    pub fn end_phase(&mut self, turn: &RolloutTarget, has_succeeded: bool) {
        let target = Some(turn.target.name.clone());
        let Some(steps) = self.caught_failures.get_mut(&target) else { return };
        for step in steps.extract_if(.., |step| step.is_within(&turn.rollout)) {
            if has_succeeded {
                self.journal.write(&Record::FailureCaught { step, target: target.clone() });
            }
        }
    }

    /// Writes every caught failure. After a run has succeeded, a resume has nothing to try again.
    pub fn write_all_caught_failures(&mut self) {
        for (target, steps) in std::mem::take(&mut self.caught_failures) {
            for step in steps {
                self.journal.write(&Record::FailureCaught { step, target: target.clone() });
            }
        }
    }

    pub fn add_observation(&mut self, context: &StepContext, value: Json) {
        let target = context.owner().map(str::to_owned);
        self.observations.push(Record::Observation { step: context.path.clone(), target, value });
    }

    /// Writes every observation, as a step is about to begin.
    pub fn write_observations(&mut self) {
        for observation in self.observations.drain(..) {
            self.journal.write(&observation);
        }
    }
}
