//! What the earlier attempts at a run did, arranged for deciding what to do again.

use std::collections::{HashMap, HashSet};

use super::{Ending, Invocation, Key, Record, StoredResult};
use crate::inventory::Members;
use crate::model::{ErrorKind, Json, kind};

/// After these, an action may have done any part of its work.
const DOUBTFUL: [ErrorKind; 3] = [kind::OUTCOME_UNKNOWN, kind::TIMEOUT, kind::CANCELLED];

#[derive(Default)]
pub struct Past {
    /// Of the latest attempt, as is `ending`.
    pub invocation: Option<Invocation>,
    pub ending: Option<Ending>,
    pub members: Members,
    batches: HashMap<String, Vec<Vec<String>>>,
    begun_batches: HashSet<(String, usize)>,
    passed: HashSet<String>,
    acted: HashSet<String>,
    targets: HashMap<String, Track>,
}

/// What was done for one target; or under the empty name, for none.
#[derive(Default)]
struct Track {
    actions: HashMap<Key, Recalled>,
    passed: HashSet<String>,
    rollbacks: HashMap<String, Unwinding>,
    notes: HashMap<String, Json>,
}

#[derive(Default)]
pub struct Recalled {
    pub label: String,
    pub arguments: String,
    /// The latest; none while the action is in flight.
    pub result: Option<StoredResult>,
    pub is_repeatable: bool,
    /// In any attempt, even one that then failed.
    pub has_changed: bool,
    /// Whether that is still so after the last time that it is known to have been sent.
    was_in_doubt: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unwinding {
    Begun,
    Finished,
}

impl Recalled {
    pub fn succeeded(&self) -> bool {
        self.result.as_ref().is_some_and(|result| result.error().is_none())
    }

    pub fn is_in_doubt(&self) -> bool {
        self.result.is_none() || self.was_in_doubt
    }
}

impl Past {
    pub(super) fn take(&mut self, record: Record) {
        match record {
            Record::Start(invocation) => {
                (self.invocation, self.ending) = (Some(invocation), None);
                let actions = self.targets.values_mut().flat_map(|it| it.actions.values_mut());
                actions.for_each(|action| action.was_in_doubt = action.is_in_doubt());
            }
            Record::Members { members } => self.members.extend(members),
            Record::Step { step, targets, batches: Some(sizes), .. } => {
                let mut targets = targets.into_iter();
                let batches = sizes.into_iter().map(|size| targets.by_ref().take(size).collect());
                self.batches.insert(step, batches.collect());
            }
            Record::BatchStart { step, number } => drop(self.begun_batches.insert((step, number))),
            Record::Intent { key, label, arguments, repeatable } => {
                self.acted.insert(key.step.clone());
                let track = self.track(&key.target);
                if let Some((rollout, _)) = key.step.split_once("/rollback/") {
                    track.rollbacks.insert(rollout.into(), Unwinding::Begun);
                }
                let action = track.actions.entry(key).or_default();
                (action.label, action.arguments, action.result) = (label, arguments, None);
                action.is_repeatable = repeatable;
            }
            Record::Result { key, label, arguments, result } => {
                let action = self.track(&key.target).actions.entry(key).or_default();
                action.has_changed |=
                    !result.noop && result.value.get("changed") == Some(&true.into());
                if result.sent {
                    let kind = result.error().and_then(|error| error["kind"].as_str());
                    action.was_in_doubt = DOUBTFUL.iter().any(|it| Some(it.as_str()) == kind);
                }
                (action.label, action.arguments, action.result) = (label, arguments, Some(result));
            }
            Record::Passed { step, target: None } => drop(self.passed.insert(step)),
            Record::Passed { step, target: Some(target) } => {
                self.track(&target).passed.insert(step);
            }
            Record::RolledBack { step, target } => {
                self.track(&target).rollbacks.insert(step, Unwinding::Finished);
            }
            Record::NotUndone { step, target } => _ = self.track(&target).rollbacks.remove(&step),
            Record::Note { step, target, value } => {
                drop(self.track(&target.unwrap_or_default()).notes.insert(step, value))
            }
            Record::Afresh { step, target } => {
                let track = self.track(&target);
                track.notes.retain(|inner, _| !is_within(inner, &step));
                track.actions.retain(|key, _| !is_within(&key.step, &step));
                track.passed.retain(|inner| !is_within(inner, &step));
                track.rollbacks.remove(&step);
            }
            Record::End { ending, .. } => self.ending = Some(ending),
            Record::Step { .. } | Record::BatchEnd { .. } | Record::Outcome { .. } => {}
        }
    }

    fn track(&mut self, target: &str) -> &mut Track {
        self.targets.entry(target.into()).or_default()
    }

    pub fn recall(&self, key: &Key) -> Option<&Recalled> {
        self.targets.get(&key.target)?.actions.get(key)
    }

    /// Whether the plan went on from this step, or from one that holds it, in spite of failures.
    pub fn was_passed(&self, step: &str, target: Option<&str>) -> bool {
        let own = target.and_then(|name| self.targets.get(name)).map(|track| &track.passed);
        let mut lineage = std::iter::successors(Some(step), |it| Some(it.rsplit_once('/')?.0));
        lineage.any(|step| self.passed.contains(step) || own.is_some_and(|it| it.contains(step)))
    }

    pub fn note(&self, step: &str, target: Option<&str>) -> Option<&Json> {
        self.targets.get(target.unwrap_or_default())?.notes.get(step)
    }

    pub fn batches(&self, rollout: &str) -> Option<&[Vec<String>]> {
        self.batches.get(rollout).map(Vec::as_slice)
    }

    pub fn has_begun_batch(&self, rollout: &str, number: usize) -> bool {
        self.begun_batches.contains(&(rollout.into(), number))
    }

    pub fn unwinding(&self, rollout: &str, target: &str) -> Option<Unwinding> {
        self.targets.get(target)?.rollbacks.get(rollout).copied()
    }

    /// Whether a rollback of this action has at least begun.
    pub fn is_undone(&self, key: &Key) -> bool {
        let mut rollouts =
            self.targets.get(&key.target).into_iter().flat_map(|it| it.rollbacks.keys());
        rollouts.any(|rollout| is_within(&key.step, rollout))
    }

    pub fn has_acted(&self, step: &str) -> bool {
        self.acted.contains(step)
    }

    /// Whether any action was taken for a target inside this step.
    pub fn has_acted_for(&self, step: &str, target: &str) -> bool {
        let track = self.targets.get(target);
        track.is_some_and(|track| track.actions.keys().any(|key| is_within(&key.step, step)))
    }

    /// Their delegates too.
    pub fn targets_in_doubt(&self) -> Vec<&str> {
        let actions = self.targets.values().flat_map(|track| &track.actions);
        let keys = actions.filter(|(_, action)| action.is_in_doubt()).map(|(key, _)| key);
        keys.flat_map(|key| key.delegate.iter().chain([&key.target])).map(String::as_str).collect()
    }

    /// What must not be done again: what has succeeded, and `with_doubts` what may have.
    pub fn done(&self, with_doubts: bool) -> impl Iterator<Item = (&Key, &Recalled)> {
        self.targets.values().flat_map(move |track| {
            let undone = track.rollbacks.iter().filter(|(_, it)| **it == Unwinding::Finished);
            track.actions.iter().filter(move |(key, action)| {
                (action.succeeded()
                    || (with_doubts && action.is_in_doubt() && !action.is_repeatable))
                    && !undone.clone().any(|(step, _)| is_within(&key.step, step))
            })
        })
    }
}

pub fn is_within(inner: &str, outer: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
