//! What a plan sees or does on the workstation between its actions: the time, an answer, a file.
//!
//! An observation is written only once a step follows it. So a plan that stopped for want of a file
//! looks again when it is resumed, and one that has acted on what it saw keeps to that.

use crate::dispatch::{Dispatcher, Mode, StepContext};
use crate::journal::Record;
use crate::model::Json;

impl Dispatcher {
    pub fn recorded_observation(&self, context: &StepContext) -> Option<Json> {
        self.recorded.borrow().observation(context.path, context.owner()).cloned()
    }

    pub fn record_observation(&self, context: &StepContext, value: Json) {
        if self.has_journal() && self.secrets().scrub_json(&value) == value {
            self.replay.borrow_mut().observations.push(Record::Observation {
                step: context.path.clone(),
                target: context.owner().map(str::to_owned),
                value,
            });
        }
    }

    /// Writes what a step that is about to begin may rest on: the observations, and what the names
    /// of groups stand for.
    pub(in crate::dispatch) fn flush_observations(&self) {
        let observations = std::mem::take(&mut self.replay.borrow_mut().observations);
        observations.iter().for_each(|observation| self.journal.write(observation));
        if self.mode() == Mode::Real {
            let members = self.setup.inventory.take_members();
            if !members.is_empty() {
                self.journal.write(&Record::Members { members });
            }
        }
    }
}
