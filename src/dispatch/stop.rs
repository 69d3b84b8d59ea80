//! Decides when nothing new may start.
//!
//! Most reasons to stop let a rollout's targets finish the turns that they have started, so that
//! none is left drained or half upgraded. Only a second interrupt, a journal that cannot be written
//! and an abort stop those too.

use std::cell::OnceCell;
use std::rc::Rc;
use std::time::Duration;

use super::RolloutTarget;
use crate::exec::Interrupt;
use crate::journal::Journal;
use crate::model::{Error, Result, kind};

/// Every reason that a pass has to stop. Its methods take the turn that is asking, if any is, since
/// a turn that has started may go on where nothing else may.
pub(super) struct StopControl {
    interrupt: Interrupt,
    journal: Rc<Journal>,
    /// The first reason to start nothing at all, such as a plan that has exceeded a limit.
    abort_reason: OnceCell<Error>,
    /// The first reason to go on only with the turns that have started.
    stop_reason: OnceCell<Error>,
}

impl StopControl {
    pub fn new(interrupt: Interrupt, journal: Rc<Journal>) -> Self {
        Self { interrupt, journal, abort_reason: OnceCell::new(), stop_reason: OnceCell::new() }
    }

    /// Fails if nothing new may start. `when` completes the sentence "the plan was interrupted".
    pub fn check(&self, turn: Option<&RolloutTarget>, when: &str) -> Result<()> {
        if let Some(reason) = self.abort_reason.get() {
            return Err(reason.clone());
        }
        self.journal.check()?;
        if let Some(refusal) = turn.and_then(RolloutTarget::refusal) {
            return Err(refusal);
        }
        let is_interrupted = if turn.is_some_and(RolloutTarget::has_started) {
            self.interrupt.is_ending()
        } else if let Some(reason) = self.stop_reason.get() {
            return Err(reason.clone());
        } else {
            self.interrupt.is_stopping()
        };
        if is_interrupted {
            return Err(Error::new(kind::CANCELLED, format!("the plan was interrupted {when}"))
                .hint("the steps before it were carried out, and a resume does not repeat them"));
        }
        Ok(())
    }

    pub fn must_stop(&self, turn: Option<&RolloutTarget>) -> bool {
        self.check(turn, "").is_err()
    }

    /// Stops the run and every turn. Returns the first error that it has been aborted with.
    pub fn abort(&self, error: Error) -> Error {
        self.abort_reason.get_or_init(|| error).clone()
    }

    /// Stops the run, and `turn` with it. Other turns that have started may finish.
    pub fn stop(&self, turn: Option<&RolloutTarget>, error: Error) {
        if let Some(turn) = turn {
            turn.refuse(error.clone());
        }
        self.stop_reason.get_or_init(|| error);
    }

    /// Returns the error that the run has been aborted or stopped with. An interrupt is not one.
    pub fn reason(&self) -> Option<Error> {
        self.abort_reason.get().or(self.stop_reason.get()).cloned()
    }

    /// Waits until an interrupt forbids anything new.
    pub async fn interrupted(&self, turn: Option<&RolloutTarget>) {
        self.interrupt.stopping().await;
        if turn.is_some_and(RolloutTarget::has_started) {
            self.interrupt.ending().await;
        }
    }

    /// Sleeps for `length`. Returns `false` if the run was stopped in the meantime.
    pub async fn sleep(&self, turn: Option<&RolloutTarget>, length: Duration) -> bool {
        tokio::select! {
            biased;
            () = self.interrupted(turn) => false,
            () = tokio::time::sleep(length) => !self.must_stop(turn),
        }
    }
}
