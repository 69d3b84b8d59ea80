//! Finds the steps with which a rollout takes a target out of service.
//!
//! A rollout's `rollback` is written for a target whose turn has failed, and which is therefore
//! still drained. When the turn has ended, the target is in service again, so those steps must run
//! once more. A plan can name them in `before_rollback`. Otherwise they are told from what the turn
//! did, but only where that leaves no doubt. Nothing here has any side effect.

use std::collections::{BTreeSet, HashSet};

use crate::dispatch::{Effect, RecalledAction};
use crate::model::{Phase, StepPath};

/// What is known of one target's turn.
pub struct Turn<'a> {
    /// The path of the rollout's `steps`.
    pub steps_path: &'a StepPath,
    /// The recorded actions of all three phases, in order.
    pub actions: &'a [RecalledAction],
    pub has_finished_steps: bool,
    /// The delegates on which the `always` steps have acted, or would.
    pub always_delegates: &'a HashSet<String>,
    /// The same for the `rollback` steps.
    pub rollback_delegates: &'a HashSet<String>,
}

/// How a turn's actions divide into those that drain the target and those that change it.
pub struct Drains<'a> {
    /// The steps to run again, or else the reason why they cannot be told.
    pub steps: Result<BTreeSet<StepPath>, String>,
    /// The actions of `steps` that are not part of draining the target or of admitting it.
    pub changes: Vec<&'a RecalledAction>,
}

impl<'a> Turn<'a> {
    /// Divides the actions. `named` has the paths of the steps that `before_rollback` names.
    pub fn drains(&self, named: Option<&BTreeSet<StepPath>>) -> Drains<'a> {
        let steps = self.actions_in(Phase::Steps);
        let is_around = |action: &RecalledAction| {
            action.key.delegate.as_ref().is_some_and(|it| self.is_balancer(it, &steps))
        };
        let Some(named) = named else {
            let (around, changes): (Vec<_>, Vec<_>) =
                steps.iter().copied().partition(|action| is_around(action));
            return match self.infer(&around, &steps) {
                Ok(found) => Drains { steps: Ok(found), changes },
                Err(doubt) => Drains { steps: Err(doubt), changes: steps },
            };
        };
        // A step that the turn never came to has not taken the target out of service.
        let reached = steps.iter().map(|action| self.step_of(action));
        let reached = reached.filter(|step| named.contains(step)).collect();
        let drains = steps.iter().filter(|action| named.contains(&self.step_of(action)));
        let balancers = HashSet::<_>::from_iter(drains.filter_map(|it| it.key.delegate.as_ref()));
        let is_change = |action: &&RecalledAction| {
            let is_on_balancer =
                action.key.delegate.as_ref().is_some_and(|it| balancers.contains(it));
            !named.contains(&self.step_of(action))
                && (!is_on_balancer || action.effect == Effect::Changed)
        };
        Drains { steps: Ok(reached), changes: steps.iter().copied().filter(is_change).collect() }
    }

    fn actions_in(&self, phase: Phase) -> Vec<&'a RecalledAction> {
        self.actions.iter().filter(|action| action.key.step.phase() == Some(phase)).collect()
    }

    /// Returns the path of the rollout's own step that holds the action, as a call of a plan may.
    fn step_of(&self, action: &RecalledAction) -> StepPath {
        let within = action.key.step.ancestors().take_while(|path| path != self.steps_path);
        within.last().unwrap_or_default()
    }

    /// Returns whether the turn uses this delegate before its work on the target, and again after.
    fn is_balancer(&self, delegate: &str, steps: &[&RecalledAction]) -> bool {
        let mut from_first_use = steps.iter().skip_while(|it| it.key.host() != delegate);
        let precedes_work = from_first_use.any(|it| it.key.delegate.is_none());
        let is_used_again = from_first_use.any(|it| it.key.host() == delegate);
        let is_used_by_always = self.always_delegates.contains(delegate);
        // A turn that has stopped early may have been about to use the delegate again.
        let is_used_to_end_turn = is_used_by_always || self.rollback_delegates.contains(delegate);
        is_used_again
            || (is_used_by_always && precedes_work)
            || (is_used_to_end_turn && !self.has_finished_steps)
    }

    /// Returns the steps that hold the actions `around` the work, if it is certain that they only
    /// drain the target, and that `always` reverses them and nothing else.
    fn infer(
        &self,
        around: &[&RecalledAction],
        steps: &[&RecalledAction],
    ) -> Result<BTreeSet<StepPath>, String> {
        let acts_on_target =
            |it: &&RecalledAction| it.key.delegate.is_none() && it.effect != Effect::Unchanged;
        if let Some(action) = self.actions_in(Phase::Always).into_iter().find(acts_on_target) {
            return Err(format!("{} in `always` may put it back into service", action.label));
        }
        let found = BTreeSet::from_iter(around.iter().map(|action| self.step_of(action)));
        let within_found = steps.iter().filter(|action| found.contains(&self.step_of(action)));
        for RecalledAction { key, label, is_idempotent, .. } in within_found {
            let mut earlier = steps.iter().take_while(|it| it.key != *key);
            let follows_work = earlier.any(|it| it.key.host() == key.host())
                && earlier.any(|it| it.key.delegate.is_none());
            if key.delegate.is_none() || follows_work || !self.always_delegates.contains(key.host())
            {
                let host = key.host();
                return Err(format!(
                    "{label} on {host} may take it out of service, or put it back"
                ));
            }
            if !is_idempotent {
                let host = key.host();
                return Err(format!("{label} on {host} may drain it, and is not idempotent"));
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::ActionKey;

    /// Each word is an action that reports a change: `STEP[@DELEGATE]`, with a `!` if it is not
    /// idempotent. Returns the steps to run again and the changes, or `None` in case of doubt.
    fn divide(words: &str, named: Option<&[&str]>) -> Option<(String, String)> {
        let rollout = StepPath::root().child(1);
        let steps_path = &rollout.child("steps");
        let action = |word: &str| {
            let label = word.trim_end_matches('!');
            let (step, delegate) =
                label.split_once('@').map_or((label, None), |(a, b)| (a, Some(b)));
            let step =
                if step == "always" { rollout.child("always/1") } else { steps_path.child(step) };
            RecalledAction {
                key: ActionKey { step, target: "web".into(), delegate: delegate.map(Into::into) },
                label: label.into(),
                effect: Effect::Changed,
                is_idempotent: !word.ends_with('!'),
                may_be_running: false,
                has_other_arguments: false,
            }
        };
        let actions = &Vec::from_iter(words.split(' ').map(action));
        let always = actions.iter().filter(|it| it.label.starts_with("always"));
        let always_delegates = &always.filter_map(|it| it.key.delegate.clone()).collect();
        let named = named.map(|names| names.iter().map(|it| steps_path.child(it)).collect());
        let turn = Turn {
            steps_path,
            actions,
            has_finished_steps: true,
            always_delegates,
            rollback_delegates: &HashSet::new(),
        };
        let Drains { steps, changes } = turn.drains(named.as_ref());
        let steps =
            Vec::from_iter(steps.ok()?.iter().map(|it| it.as_str().replace("1/steps/", "")));
        Some((steps.join(" "), Vec::from_iter(changes.iter().map(|it| &*it.label)).join(" ")))
    }

    #[test]
    fn a_drain_is_inferred_only_where_there_is_no_doubt() {
        for (words, expected) in [
            ("1 2", Some(("", "1 2"))),
            ("1@lb 2 always@lb", Some(("1", "2"))),
            ("1 2/1@lb 2/2@lb 3 always@lb", Some(("2", "1 3"))),
            ("1@lb 2@db! 3 always@lb", Some(("1", "2@db 3"))),
            ("1 2@dns always@dns", Some(("", "1 2@dns"))),
            ("1@lb! 2 always@lb", None),
            ("1@lb 2 3@lb", None),
            ("1@lb 2 3@lb 4 always@lb", None),
            ("1/1@lb 1/2 always@lb", None),
            ("1 2 always", None),
        ] {
            let expected = expected.map(|(steps, changes)| (steps.into(), changes.into()));
            assert_eq!(divide(words, None), expected, "{words}");
        }
    }

    #[test]
    fn the_steps_that_a_plan_names_run_again_if_the_turn_came_to_them() {
        assert_eq!(divide("1 2 always", Some(&["1", "3"])), Some(("1".into(), "2".into())));
        assert_eq!(divide("1 2 always", Some(&[])), Some((String::new(), "1 2".into())));
    }
}
