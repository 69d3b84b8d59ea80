//! How far a pass has got on its targets, for saying at its end who was left part of the way.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::Dispatcher;
use crate::model::{ResultSet, TargetResult};

#[derive(Default)]
pub(super) struct Progress {
    /// The targets for which an action has been sent, each with whether one has failed since the
    /// plan last caught a failure.
    touched: IndexMap<String, bool>,
    /// The targets for which the plan had further steps when it stopped.
    pending: HashSet<String>,
    is_any_target_pending: bool,
    /// The results of the rollouts that had failures within their budgets.
    pub tolerated: Vec<ResultSet>,
    /// Whether this pass has tried to send anything, or has collected anything.
    pub has_tried: bool,
    pub has_written_intent: bool,
    pub has_replayed_caught_failure: bool,
}

impl Progress {
    /// `owner` is the target that the action was taken for, which a delegate is not.
    pub fn note(&mut self, owner: &str, result: &TargetResult) {
        if result.was_sent() && !result.noop && !self.touched.contains_key(owner) {
            self.touched.insert(owner.to_owned(), false);
        }
        if let (Some(has_failed), Some(_)) = (self.touched.get_mut(owner), result.error()) {
            *has_failed = true;
        }
    }

    /// A turn's result speaks for its actions, whose failures it may have caught.
    pub fn end_turn(&mut self, result: &TargetResult) {
        if let Some(has_failed) = self.touched.get_mut(&result.target.name) {
            *has_failed = result.error().is_some();
        }
    }

    /// The plan has caught a failure, and so has not stopped after all.
    pub fn go_on(&mut self) {
        self.pending.clear();
        self.is_any_target_pending = false;
        self.touched.values_mut().for_each(|has_failed| *has_failed = false);
    }

    /// The targets that were acted on, did not fail, and had further steps ahead of them.
    pub fn unfinished(&self) -> Vec<String> {
        let is_pending = |name| self.is_any_target_pending || self.pending.contains(name);
        let unfinished =
            self.touched.iter().filter(|(name, failed)| !**failed && is_pending(*name));
        unfinished.map(|(name, _)| name.clone()).collect()
    }
}

impl Dispatcher {
    /// Says that the plan is stopping before a step for these targets. `None` stands for a step
    /// whose targets cannot be foreseen.
    pub fn leave_unfinished(&self, targets: Option<Vec<String>>) {
        let mut progress = self.progress.borrow_mut();
        match targets {
            Some(targets) => progress.pending.extend(targets),
            None => progress.is_any_target_pending = true,
        }
    }
}
