//! When nothing new may start.
//!
//! Most reasons to stop let a rollout's targets finish the turns that they have started, so that
//! none is left drained or half upgraded. Only a second interrupt, a journal that cannot be written
//! and a plan that has run away stop those too.

use std::time::Duration;

use super::{Dispatcher, RolloutTarget};
use crate::model::{Error, Result, kind};

#[derive(Default)]
pub(super) struct Stops {
    /// Nothing at all starts after this.
    abort: Option<Error>,
    /// Only turns that have started go on after this.
    stop: Option<Error>,
}

impl Dispatcher {
    /// Fails if nothing new may start, in this turn or outside any. `when` completes "the plan was
    /// interrupted".
    pub fn check(&self, turn: Option<&RolloutTarget>, when: &str) -> Result<()> {
        let stops = self.stops.borrow();
        stops.abort.clone().map_or(Ok(()), Err)?;
        self.journal.check()?;
        turn.and_then(RolloutTarget::refusal).map_or(Ok(()), Err)?;
        let interrupt = &self.setup.context.interrupt;
        let is_interrupted = if turn.is_some_and(RolloutTarget::has_started) {
            interrupt.is_ending()
        } else {
            stops.stop.clone().map_or(Ok(()), Err)?;
            interrupt.is_stopping()
        };
        if is_interrupted {
            return Err(Error::new(kind::CANCELLED, format!("the plan was interrupted {when}"))
                .hint("the steps before it were carried out; a new run would repeat them"));
        }
        Ok(())
    }

    /// Like `check`, but a turn that only replays goes on, as it sends nothing.
    pub fn check_unless_replaying(&self, turn: Option<&RolloutTarget>, when: &str) -> Result<()> {
        if turn.is_some_and(RolloutTarget::is_replaying) { Ok(()) } else { self.check(turn, when) }
    }

    pub(super) fn must_stop(&self, turn: Option<&RolloutTarget>) -> bool {
        self.check(turn, "").is_err()
    }

    /// Stops everything. Gives the first reason that there has been to do so.
    pub fn abort(&self, error: Error) -> Error {
        self.stops.borrow_mut().abort.get_or_insert(error).clone()
    }

    /// Stops the run, and this turn with it. Other turns that have started are finished.
    pub fn stop(&self, turn: Option<&RolloutTarget>, error: Error) {
        if let Some(turn) = turn {
            turn.refuse(error.clone());
        }
        self.stops.borrow_mut().stop.get_or_insert(error);
    }

    /// Why the dispatcher has stopped the run, if it has.
    pub(super) fn stop_reason(&self) -> Option<Error> {
        let stops = self.stops.borrow();
        stops.abort.clone().or_else(|| stops.stop.clone())
    }

    /// Returns once an interrupt forbids anything new in this turn, or outside any.
    pub async fn interrupted(&self, turn: Option<&RolloutTarget>) {
        let interrupt = &self.setup.context.interrupt;
        interrupt.stopping().await;
        if turn.is_some_and(RolloutTarget::has_started) {
            interrupt.ending().await;
        }
    }

    /// Gives false if the run was stopped first.
    pub async fn sleep(&self, turn: Option<&RolloutTarget>, length: Duration) -> bool {
        tokio::select! {
            biased;
            () = self.interrupted(turn) => false,
            () = tokio::time::sleep(length) => !self.must_stop(turn),
        }
    }
}
