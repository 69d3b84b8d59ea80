//! One target's way through a rollout: what was done for it, and what of the past still counts.

use std::cell::{Cell, Ref, RefCell};
use std::sync::Arc;

use super::Dispatcher;
use crate::journal::{Record, Unwinding};
use crate::model::{Part, Status, Target, TargetResult};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Memory {
    Kept,
    /// What is recorded is replayed, failures too, and nothing is sent.
    Frozen,
    /// The same, to get back to a rollback that was left unfinished.
    Unwinding,
    /// The target has been rolled back.
    Forgotten,
}

impl Memory {
    pub fn is_frozen(self) -> bool {
        matches!(self, Self::Frozen | Self::Unwinding)
    }
}

pub struct Lane {
    pub target: Arc<Target>,
    /// The rollout's path.
    rollout: String,
    pub(super) memory: Cell<Memory>,
    is_rolling_back: Cell<bool>,
    parts: RefCell<Vec<Part>>,
    /// The end of an earlier attempt's rollback.
    earlier: RefCell<Vec<Part>>,
}

impl Lane {
    pub(super) fn new(target: &Arc<Target>, rollout: &str, memory: Memory) -> Self {
        let (is_rolling_back, parts, earlier) = Default::default();
        let (target, rollout, memory) = (target.clone(), rollout.into(), memory.into());
        Self { target, rollout, memory, is_rolling_back, parts, earlier }
    }

    pub(super) fn add(&self, label: &str, result: &Arc<TargetResult>) {
        if result.status != Status::Skipped {
            let (label, result) = (label.to_owned(), result.clone());
            self.parts.borrow_mut().push(Part {
                label,
                result,
                is_rollback: self.is_rolling_back.get(),
            });
        }
    }

    pub fn is_frozen(&self) -> bool {
        self.memory.get().is_frozen()
    }

    /// Since it last started afresh.
    pub fn parts(&self) -> Ref<'_, Vec<Part>> {
        self.parts.borrow()
    }

    pub fn take_all_parts(&self) -> Vec<Part> {
        [self.earlier.take(), self.parts.take()].concat()
    }

    fn has_undone(&self) -> bool {
        self.parts().iter().any(|part| part.is_rollback && part.result.was_sent())
    }

    pub fn begin_rollback(&self) {
        self.is_rolling_back.set(true);
        if self.memory.get() == Memory::Unwinding {
            self.memory.set(Memory::Kept);
        }
    }
}

impl Dispatcher {
    /// Prepares a lane for what an earlier attempt's rollback left. If this gives true, that
    /// rollback must be finished before the lane can `go_forward_again`.
    pub fn owes_rollback(&self, lane: &Lane) -> bool {
        let unwinding = self.setup.past.unwinding(&lane.rollout, &lane.target.name);
        match unwinding.filter(|_| !lane.is_frozen()) {
            Some(Unwinding::Begun) => lane.memory.set(Memory::Unwinding),
            Some(Unwinding::Finished) => self.start_afresh(lane),
            None => {}
        }
        lane.memory.get() == Memory::Unwinding
    }

    /// After a rollback that was owed. If the plan no longer has it send anything, nothing is
    /// undone.
    pub fn go_forward_again(&self, lane: &Lane) {
        if lane.has_undone() {
            return self.start_afresh(lane);
        }
        let (step, target) = (lane.rollout.clone(), lane.target.name.clone());
        self.journal.write(&Record::NotUndone { step, target });
        lane.is_rolling_back.set(false);
        lane.parts.take();
    }

    fn start_afresh(&self, lane: &Lane) {
        let (step, target) = (lane.rollout.clone(), lane.target.name.clone());
        self.journal.write(&Record::Afresh { step, target });
        lane.memory.set(Memory::Forgotten);
        lane.is_rolling_back.set(false);
        let fresh = lane.parts.take().into_iter().filter(|part| !part.result.is_replayed());
        lane.earlier.replace(fresh.filter(|part| part.is_rollback).collect());
    }

    /// A rollback that sent nothing has undone nothing, so what came before it still stands.
    pub fn end_rollback(&self, lane: &Lane) {
        if lane.has_undone() && !lane.is_frozen() {
            let (step, target) = (lane.rollout.clone(), lane.target.name.clone());
            self.journal.write(&Record::RolledBack { step, target });
        }
    }
}
