//! What became of one target, and which of its changes still stand.
//!
//! A rollback is made of the plan's own steps, and nothing proves that they undo every change. So
//! the changes of a turn whose rollback has begun are never counted as standing, and never called
//! undone either: the page shows what the turn and its rollback each reported.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::action::{ActionReport, Effect};
use crate::journal::{History, HistoryStatus, PhaseProgress, TargetHistory};
use crate::model::{Change, Json, Phase, StepPath, kind};
use crate::output::recorded_run::PackageChange;

/// What became of a target. The variants are in the order in which they need attention.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    RollbackFailed,
    RollbackUnfinished,
    Unknown,
    Failed,
    /// It could not be connected to, and nothing has been done for it.
    Unreachable,
    RolledBack,
    Unfinished,
    /// The run has done no more than check it, and has not come to its turn.
    NotStarted,
    Running,
    Changed,
    /// It has succeeded, and no action reports a change, but some do not say.
    Ran,
    Unchanged,
}

impl Outcome {
    /// Returns the words that label a target.
    pub fn label(self) -> &'static str {
        match self {
            Self::RollbackFailed => "rollback failed",
            Self::RollbackUnfinished => "rollback unfinished",
            Self::Unknown => "unknown",
            Self::Failed => "failed",
            Self::Unreachable => "unreachable",
            Self::RolledBack => "rolled back",
            Self::Unfinished => "unfinished",
            Self::NotStarted => "not started",
            Self::Running => "in progress",
            Self::Changed => "changed",
            Self::Ran => "ran",
            Self::Unchanged => "unchanged",
        }
    }

    pub fn is_success(self) -> bool {
        self >= Self::Changed
    }
}

/// How the rollback of a target's latest turn in a rollout has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rollback {
    Failed,
    Unfinished,
    Finished,
    /// It has finished, but had no action, or only ones that changed nothing.
    ChangedNothing,
}

/// One target, as the page shows it.
pub struct TargetReport<'a> {
    pub name: &'a str,
    pub recorded: &'a TargetHistory,
    pub outcome: Outcome,
    /// The actions of the turns that were rolled back before a resume began another.
    pub undone_actions: Vec<ActionReport<'a>>,
    pub actions: Vec<ActionReport<'a>>,
    /// The rollbacks of its latest turns, by their rollouts.
    pub rollbacks: BTreeMap<&'a StepPath, Rollback>,
}

impl<'a> TargetReport<'a> {
    pub fn new(history: &History, name: &'a str, recorded: &'a TargetHistory) -> Self {
        let actions = recorded.actions.iter().map(|(key, it)| ActionReport::new(key, it));
        let actions = Vec::from_iter(actions);
        let undone = recorded.undone_actions.iter().map(|(key, it)| ActionReport::new(key, it));
        let mut target = Self {
            name,
            recorded,
            outcome: Outcome::Unknown,
            undone_actions: undone.collect(),
            rollbacks: rollbacks(recorded, &actions),
            actions,
        };
        target.outcome = target.judge(history.is_running);
        target
    }

    /// Returns the actions of every turn, the earlier turns first.
    pub fn all_actions(&self) -> impl Iterator<Item = &ActionReport<'a>> {
        self.undone_actions.iter().chain(&self.actions)
    }

    /// Returns the actions that no rollback has touched, or been part of.
    pub fn standing_actions(&self) -> impl Iterator<Item = &ActionReport<'a>> {
        self.actions.iter().filter(|action| self.rollback_over(action).is_none())
    }

    /// Returns the rollback that may have undone this action, or that the action is part of.
    pub fn rollback_over(&self, action: &ActionReport) -> Option<Rollback> {
        let (rollout, _) = action.step.rollout().filter(|(_, phase)| *phase != Phase::Always)?;
        self.rollbacks.get(&rollout).copied().filter(|it| *it != Rollback::ChangedNothing)
    }

    /// Returns how the packages differ from before the run, by the actions that stand.
    pub fn standing_packages(&self) -> Vec<PackageChange> {
        net_changes(self.standing_actions())
    }

    /// Returns the package changes of rolled-back turns that no step of their rollbacks reports
    /// having reversed.
    pub fn packages_not_restored(&self) -> Vec<PackageChange> {
        let is_rolled_back = |it: &&ActionReport| self.rollback_over(it).is_some();
        let rolled_back = self.actions.iter().filter(is_rolled_back);
        let mut changes = net_changes(self.undone_actions.iter().chain(rolled_back));
        // If a later turn has made the same move, the package had been put back in some way.
        let repeated = HashSet::<PackageChange>::from_iter(self.standing_packages());
        changes.retain(|change| !repeated.contains(change));
        changes
    }

    /// Returns whether the task `package` has last said that the target needs a reboot, and the
    /// plan `reboot` has not made one since.
    pub fn needs_reboot(&self) -> bool {
        let own = self.actions.iter().filter(|action| !action.is_delegated);
        let results = own.filter_map(|action| action.result).filter(|result| !result.noop);
        let mut answers = results.filter_map(|result| match result.object.as_deref()? {
            "package" => result.value.get("reboot_required")?.as_bool(),
            "reboot::stage" if result.change == Change::Changed => {
                (!result.value.contains_key("underway")).then_some(false)
            }
            _ => None,
        });
        answers.next_back() == Some(true)
    }

    /// Returns the error that says best why the target has failed.
    pub fn cause(&self) -> Option<&'a Json> {
        let of_turn = self.recorded.outcomes.values().find_map(|turn| turn.error.as_ref());
        let mut uncaught = self.actions.iter().filter(|action| !self.is_in_ended_turn(action));
        of_turn.or_else(|| uncaught.find_map(ActionReport::error))
    }

    fn judge(&self, is_running: bool) -> Outcome {
        let has_rollback = |wanted| self.rollbacks.values().any(|it| *it == wanted);
        let standing = self.recorded.standing();
        match standing {
            _ if has_rollback(Rollback::Failed) => Outcome::RollbackFailed,
            _ if is_running && self.is_under_way() => Outcome::Running,
            _ if has_rollback(Rollback::Unfinished) => Outcome::RollbackUnfinished,
            HistoryStatus::Unknown | HistoryStatus::Unanswered => Outcome::Unknown,
            HistoryStatus::Failed | HistoryStatus::Ended(Change::Failed) => {
                if has_rollback(Rollback::Finished) && !self.has_failure_that_stands() {
                    Outcome::RolledBack
                } else if self.is_unreachable() {
                    Outcome::Unreachable
                } else {
                    Outcome::Failed
                }
            }
            // A step of the plan's own may have failed the turn, which was then cut short.
            _ if has_rollback(Rollback::Finished) => Outcome::RolledBack,
            HistoryStatus::Unfinished | HistoryStatus::Ended(Change::Skipped) => {
                let is_skipped = standing != HistoryStatus::Unfinished;
                let is_check = |action: &ActionReport| is_skipped || self.is_in_ended_turn(action);
                if self.has_done_nothing() && self.actions.iter().all(is_check) {
                    Outcome::NotStarted
                } else if is_running {
                    Outcome::Running
                } else {
                    Outcome::Unfinished
                }
            }
            HistoryStatus::Ended(_) if self.actions.iter().any(|it| !it.changes.is_empty()) => {
                Outcome::Changed
            }
            HistoryStatus::Ended(_) if self.has_done_nothing() => Outcome::Unchanged,
            HistoryStatus::Ended(_) => Outcome::Ran,
        }
    }

    fn has_done_nothing(&self) -> bool {
        self.all_actions().all(|action| action.effect == Effect::Unchanged)
    }

    fn is_in_ended_turn(&self, action: &ActionReport) -> bool {
        let rollout = action.step.rollout().map(|(rollout, _)| rollout);
        self.recorded.outcomes.contains_key(rollout.as_ref().unwrap_or(action.step))
    }

    /// Returns whether a run that is still going on may be working on the target. A failure is not
    /// final while its turn is open, or if its step waits for success.
    fn is_under_way(&self) -> bool {
        self.actions.iter().filter(|action| !self.is_in_ended_turn(action)).any(|action| {
            action.recorded.standing == HistoryStatus::Unanswered
                || action.step.rollout().is_some()
                || action.error().is_some_and(|error| error["details"]["tries"].is_number())
        })
    }

    /// Returns whether anything has failed that a finished rollback has not followed.
    fn has_failure_that_stands(&self) -> bool {
        let is_rolled_back =
            |rollout: &StepPath| self.rollbacks.get(rollout) == Some(&Rollback::Finished);
        let mut turns = self.recorded.outcomes.iter();
        turns.any(|(rollout, turn)| turn.error.is_some() && !is_rolled_back(rollout))
            || self.standing_actions().filter(|action| action.has_failed()).any(|action| {
                let is_after_rollback =
                    action.step.rollout().is_some_and(|(rollout, _)| is_rolled_back(&rollout));
                is_after_rollback || !self.is_in_ended_turn(action)
            })
    }

    fn is_unreachable(&self) -> bool {
        let could_not_connect = |action: &ActionReport| {
            !action.is_delegated && action.result.is_some_and(|it| it.failed_with(&[kind::CONNECT]))
        };
        self.has_done_nothing()
            && !self.actions.is_empty()
            && self.actions.iter().all(could_not_connect)
    }
}

/// Returns how each of the target's rollbacks has ended.
fn rollbacks<'a>(
    target: &'a TargetHistory,
    actions: &[ActionReport],
) -> BTreeMap<&'a StepPath, Rollback> {
    let mut with_steps = HashSet::new();
    let mut with_effect = HashSet::new();
    for action in actions {
        match action.step.rollout() {
            Some((rollout, Phase::Steps)) => _ = with_steps.insert(rollout),
            Some((rollout, Phase::Rollback)) if action.effect != Effect::Unchanged => {
                with_effect.insert(rollout);
            }
            _ => {}
        }
    }
    let ending = |rollout: &'a StepPath| {
        let status = target.outcomes.get(rollout).and_then(|turn| turn.rollback.as_deref());
        let ending = match (target.rollbacks.get(rollout), status) {
            (Some(PhaseProgress::Finished), _) | (_, Some("success")) => {
                // With no step before it in this run, the rollback's changes are the run's own.
                if !with_steps.contains(rollout) {
                    return None;
                } else if with_effect.contains(rollout) {
                    Rollback::Finished
                } else {
                    Rollback::ChangedNothing
                }
            }
            (_, Some("failure")) => Rollback::Failed,
            (None, None) => return None,
            _ => Rollback::Unfinished,
        };
        Some((rollout, ending))
    };
    target.rollbacks.keys().chain(target.outcomes.keys()).filter_map(ending).collect()
}

/// Adds up the package changes of these actions. A package that has moved twice has one entry, and
/// one that is back where it was has none.
fn net_changes<'a>(actions: impl Iterator<Item = &'a ActionReport<'a>>) -> Vec<PackageChange> {
    let mut net = Vec::<Option<PackageChange>>::new();
    // This has the place in `net` of each package and the version that it has been moved to.
    let mut places = HashMap::<(String, Option<String>), usize>::new();
    for action in actions {
        let mut moved = Vec::new();
        for mut change in action.packages().known {
            let place = places.remove(&(change.name.clone(), change.old.clone()));
            if let Some(earlier) = place.and_then(|place| net.get_mut(place)?.take()) {
                change.old = earlier.old;
                if change.old == change.new && change.state.is_none() {
                    continue;
                }
            }
            moved.push(((change.name.clone(), change.new.clone()), net.len()));
            net.push(Some(change));
        }
        // One transaction may remove one kernel and add another, which is no move.
        places.extend(moved);
    }
    net.into_iter().flatten().collect()
}
