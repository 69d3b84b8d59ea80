//! A run as it is shown: what was done for each target, as the latest attempt left it.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::line::{self, Line};
use super::{ActionKey, Ending, PhaseProgress, Record, Rollbacks, RunInvocation, StoredResult};
use crate::model::{Change, Json, Phase, Result, StepPath, kind};

mod abridge;

/// Everything that a journal says of its run, arranged for showing. All times are in milliseconds
/// since 1970.
#[derive(Default)]
pub struct History {
    pub id: String,
    pub is_running: bool,
    /// How the latest attempt was started. There is none if the run died as it began.
    pub invocation: Option<RunInvocation>,
    /// How the latest attempt ended, unless it was killed or still runs.
    pub ending: Option<Ending>,
    /// What stopped the latest attempt, if it did not just have failed targets.
    pub error: Option<Json>,
    /// The runs that have set out to undo this one.
    pub rollbacks: Rollbacks,
    /// When each attempt began.
    pub starts: Vec<u64>,
    /// The time of the last line of each attempt that another has followed.
    pub stops: Vec<u64>,
    /// Who began each attempt.
    pub users: Vec<String>,
    /// The milliseconds for which rollouts have waited between their batches.
    pub paused: u64,
    /// The time of the journal's last line.
    pub last_written: u64,
    /// The steps that acted, and those that were about to, with their labels.
    pub steps: BTreeMap<StepPath, String>,
    /// What was done for each target, by its name, in the order of selection.
    pub rows: IndexMap<String, TargetHistory>,
    /// The batches that have begun, in order, over all attempts.
    pub batches: Vec<BatchHistory>,
    /// The label and the batches of each rollout.
    rollouts: IndexMap<StepPath, (String, Vec<Vec<String>>)>,
    /// Whether the latest attempt has come to the last step that can act.
    pub has_reached_last_step: bool,
    /// Whether the latest line has ended a batch that is not its rollout's last.
    is_between_batches: bool,
    retention: Retention,
}

/// Which results a history holds in memory.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Retention {
    /// No result is held, nor any action that has succeeded in a turn that has ended. What is left is
    /// enough for each target's status.
    #[default]
    None,
    /// Every result is held, but a success with only the fields that say what it has changed.
    Failures,
    All,
}

/// The summary of a run that a list of runs shows. It can be had without reading a whole journal.
pub struct Overview {
    pub id: String,
    pub is_running: bool,
    pub invocation: Option<RunInvocation>,
    pub ending: Option<Ending>,
    /// What stopped the latest attempt, if it did not just have failed targets.
    pub error: Option<Json>,
    /// The runs that have set out to undo this one.
    pub rollbacks: Rollbacks,
    pub started: Option<u64>,
    pub last_written: u64,
    pub attempts: usize,
    /// How many targets have each status. They are not counted for a large journal that has no end.
    pub counts: Option<Vec<(HistoryStatus, usize)>>,
}

/// What was done for one target, over all steps.
#[derive(Default)]
pub struct TargetHistory {
    /// The actions that were taken for the target, by their step and then their delegate.
    pub actions: BTreeMap<(StepPath, Option<String>), ActionHistory>,
    /// How each rollout ended for the target, by the rollout's path.
    pub outcomes: IndexMap<StepPath, TurnHistory>,
    /// The rollouts in which the target was rolled back and began again, each with the error that
    /// led to that.
    pub undone: Vec<(StepPath, Option<Json>)>,
    /// The actions of the turns in `undone`, the oldest first, each with its step and its delegate.
    pub undone_actions: Vec<((StepPath, Option<String>), ActionHistory)>,
    /// How far the rollback has got in the target's latest turn, for each rollout that began one.
    pub rollbacks: BTreeMap<StepPath, PhaseProgress>,
    /// The steps that the target was selected for and has not finished.
    pending_steps: HashSet<StepPath>,
    /// Whether the plan stopped with further steps for the target.
    is_left_unfinished: bool,
}

/// How a rollout ended for one target.
pub struct TurnHistory {
    pub change: Change,
    pub error: Option<Json>,
    /// The status of the turn's rollback, if it had one.
    pub rollback: Option<String>,
    pub rollback_error: Option<Json>,
    /// Whether the turn had actions that the history no longer holds.
    has_dropped_actions: bool,
}

/// What became of one action for one target.
pub struct ActionHistory {
    pub label: String,
    pub standing: HistoryStatus,
    pub result: Option<Rc<StoredResult>>,
    /// The result of an earlier try that reached the target: the first that made a change, or else
    /// the latest.
    pub earlier_result: Option<Rc<StoredResult>>,
    /// How often the action was sent, or may have been.
    pub attempts: usize,
    /// When each try began, and when it ended if its own attempt saw that. A history that holds no
    /// results has none of these either.
    tries: Vec<(u64, Option<u64>)>,
}

/// One batch of a rollout, in one attempt.
#[derive(Default)]
pub struct BatchHistory {
    /// The label of the rollout.
    pub rollout: String,
    pub number: usize,
    /// How many batches the rollout has.
    pub of: usize,
    pub targets: Vec<String>,
    pub start: u64,
    /// The milliseconds for which the rollout waited before the batch.
    pub pause: u64,
    /// When the batch ended, or else the time of its last line.
    pub end: u64,
    pub is_finished: bool,
    pub failures: usize,
    /// How many of its targets had no turn, because the rollout halted first.
    pub skipped: usize,
    /// Whether any action was sent in the batch, as opposed to being replayed.
    has_acted: bool,
}

/// The status of an action or a target, as the history shows it. The variants are in order of
/// severity, and over several steps a target has the most severe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum HistoryStatus {
    /// It has ended without an error.
    Ended(Change),
    /// The target has been acted on, and has steps still to go.
    Unfinished,
    Failed,
    /// The action's error says that its outcome is unknown.
    Unknown,
    /// The action has an intent and no result.
    Unanswered,
}

impl HistoryStatus {
    fn of(change: Change, error: Option<&Json>) -> Self {
        match error {
            Some(error) if error["kind"] == kind::OUTCOME_UNKNOWN.as_str() => Self::Unknown,
            Some(_) => Self::Failed,
            None => Self::Ended(change),
        }
    }
}

impl Overview {
    /// Builds an overview from a journal's first and last lines. Returns `None` for format 1, whose
    /// last line does not say enough.
    pub(super) fn from_first_and_last_lines(
        id: &str,
        is_running: bool,
        first: Line,
        last: Line,
    ) -> Option<Self> {
        let Record::Start(invocation) = first.record else { return None };
        let (ending, error, counts) = match last.record {
            Record::End { ending, error, counts } => (Some(ending), error, counts),
            _ => (None, None, None),
        };
        (last.version > 1).then(|| Self {
            id: id.into(),
            is_running,
            invocation: Some(invocation),
            ending,
            error,
            rollbacks: Rollbacks::default(),
            started: Some(first.time),
            last_written: last.time,
            attempts: last.attempt,
            counts,
        })
    }

    pub fn title(&self) -> String {
        self.invocation.as_ref().map(|it| it.subject.title()).unwrap_or_default()
    }

    /// Returns the word for how the run stands, as `history list` shows it.
    pub fn status(&self) -> &'static str {
        match self.ending {
            _ if self.is_running => "running",
            Some(Ending::Succeeded) => "succeeded",
            Some(Ending::Failed) => "failed",
            Some(Ending::Interrupted) => "interrupted",
            None => "crashed",
        }
    }
}

impl StoredResult {
    /// Returns whether the action changed its target, even if it then failed.
    pub fn made_a_change(&self) -> bool {
        let says_so = self.value.get("changed") == Some(&Json::Bool(true));
        self.change == Change::Changed || (says_so && !self.noop && self.error().is_some())
    }
}

impl ActionHistory {
    /// Returns whether an attempt has ended while a try of this action had no answer.
    pub fn has_unanswered_try(&self) -> bool {
        self.tries.iter().any(|(_, end)| end.is_none())
    }

    /// Replaces the latest result, and remembers the old one if it tells what a try has done.
    fn set_result(&mut self, result: Option<Rc<StoredResult>>) {
        let replaced = std::mem::replace(&mut self.result, result).filter(|it| it.sent);
        if replaced.is_some() && !self.earlier_result.as_ref().is_some_and(|it| it.made_a_change())
        {
            self.earlier_result = replaced;
        }
    }

    /// Records that a try has ended at `time`, in the attempt that began at `attempt_start`.
    ///
    /// The `duration` of a step that waits covers all its tries so far, and that of a collected
    /// result may reach back before the attempt. Neither part is counted again.
    fn end_try(&mut self, time: u64, duration: u64, attempt_start: u64) {
        self.tries.pop_if(|(start, end)| end.is_none() && *start >= attempt_start);
        let previous_end = self.tries.last().and_then(|(_, end)| *end).unwrap_or_default();
        let start = time.saturating_sub(duration).max(previous_end).max(attempt_start);
        self.tries.push((start.min(time), Some(time)));
    }
}

impl TargetHistory {
    /// Returns the target's status over all its steps.
    pub fn standing(&self) -> HistoryStatus {
        // A rollout's outcome speaks for its steps, whose failures it may have caught.
        let actions =
            self.actions.iter().filter(|((step, _), _)| self.ended_rollout(step).is_none());
        let outcomes =
            self.outcomes.values().map(|it| HistoryStatus::of(it.change, it.error.as_ref()));
        let waiting = if self.has_acted() {
            HistoryStatus::Unfinished
        } else {
            HistoryStatus::Ended(Change::Skipped)
        };
        let is_waiting = self.is_left_unfinished || !self.pending_steps.is_empty();
        let standings = actions.map(|(_, action)| action.standing).chain(outcomes);
        standings.chain(is_waiting.then_some(waiting)).max().unwrap_or(waiting)
    }

    /// Returns the rollout that holds this step, if that has ended for the target.
    fn ended_rollout(&self, step: &StepPath) -> Option<StepPath> {
        let rollout = step.rollout().map_or_else(|| step.clone(), |(rollout, _)| rollout);
        self.outcomes.contains_key(&rollout).then_some(rollout)
    }

    fn has_acted(&self) -> bool {
        !self.actions.is_empty() || self.outcomes.values().any(|turn| turn.has_dropped_actions)
    }

    /// Drops the successes of a turn that has ended, and returns whether it had any. They cannot
    /// decide the target's status again: if the rollout acts once more, the target is unfinished until
    /// the next outcome.
    fn drop_successes(&mut self, rollout: &StepPath) -> bool {
        let is_success = |(step, _): &(StepPath, _), action: &mut ActionHistory| {
            step.is_within(rollout) && matches!(action.standing, HistoryStatus::Ended(_))
        };
        let dropped = self.actions.extract_if(.., is_success).count();
        if self.actions.is_empty() {
            // A map that has been emptied still has room for eleven actions.
            self.actions = BTreeMap::new();
        }
        dropped > 0
    }

    fn has_acted_in(&self, step: &StepPath) -> bool {
        let next = self.actions.range((step.clone(), None)..).next();
        next.is_some_and(|((first, _), _)| first == step)
    }

    /// Moves the target's turn in this rollout to `undone`, since the target begins another.
    fn restart(&mut self, rollout: &StepPath) {
        let dropped = self.actions.extract_if(.., |(step, _), _| step.is_within(rollout));
        let dropped = Vec::from_iter(dropped);
        let forward = dropped.iter().filter(|((step, _), _)| step.phase() == Some(Phase::Steps));
        let last = forward.rev().find_map(|(_, action)| action.result.as_ref()?.error().cloned());
        self.undone_actions.extend(dropped);
        self.rollbacks.remove(rollout);
        // A rollback that a resume has finished leaves no outcome.
        let error = self.outcomes.shift_remove(rollout).and_then(|it| it.error).or(last);
        self.undone.push((rollout.clone(), error));
        self.pending_steps.insert(rollout.clone());
    }
}

impl History {
    /// Reads a whole journal. Unless `keep_all_output` is set, only the output of failures is held
    /// in memory.
    pub fn read(
        id: &str,
        content: impl Read,
        path: &Path,
        is_running: bool,
        keep_all_output: bool,
    ) -> Result<Self> {
        let retention = if keep_all_output { Retention::All } else { Retention::Failures };
        let mut history = Self { id: id.into(), is_running, retention, ..Self::default() };
        line::read(content, path, |time, record| history.apply(time, record))?;
        if history.may_have_steps_left() {
            history.rows.values_mut().for_each(|row| row.is_left_unfinished = true);
        }
        Ok(history)
    }

    /// Returns whether any target may have further steps. A plan that was killed, or still runs,
    /// has not recorded for which targets it has more.
    fn may_have_steps_left(&self) -> bool {
        let has_steps = self.invocation.as_ref().is_some_and(|it| it.subject.has_steps());
        has_steps && self.ending.is_none() && !self.has_reached_last_step
    }

    /// Returns the targets that have been acted on, and for which the plan has further steps.
    pub fn unfinished_targets(&self) -> Vec<String> {
        let is_any = self.may_have_steps_left();
        let is_unfinished =
            |row: &TargetHistory| (is_any || row.is_left_unfinished) && row.has_acted();
        self.rows
            .iter()
            .filter(|(_, row)| is_unfinished(row))
            .map(|(name, _)| name.clone())
            .collect()
    }

    pub fn overview(&self) -> Overview {
        Overview {
            id: self.id.clone(),
            is_running: self.is_running,
            invocation: self.invocation.clone(),
            ending: self.ending,
            error: self.error.clone(),
            rollbacks: self.rollbacks.clone(),
            started: self.starts.first().copied(),
            last_written: self.last_written,
            attempts: self.starts.len(),
            counts: Some(self.counts()),
        }
    }

    pub fn title(&self) -> String {
        self.invocation.as_ref().map(|it| it.subject.title()).unwrap_or_default()
    }

    /// Returns how many targets have each status, the most severe last.
    pub fn counts(&self) -> Vec<(HistoryStatus, usize)> {
        let mut counts = BTreeMap::<HistoryStatus, usize>::new();
        self.rows.values().for_each(|row| *counts.entry(row.standing()).or_default() += 1);
        counts.into_iter().collect()
    }

    /// Returns when each try of an action was running. One that had no answer counts until the last
    /// line of its attempt.
    pub fn times_of(&self, action: &ActionHistory) -> Vec<Range<u64>> {
        let attempt_end = |start: u64| {
            let attempt = self.starts.partition_point(|it| *it <= start).saturating_sub(1);
            self.stops.get(attempt).copied().unwrap_or(self.last_written).max(start)
        };
        let range =
            |&(start, end): &(u64, Option<u64>)| start..end.unwrap_or_else(|| attempt_end(start));
        action.tries.iter().map(range).collect()
    }

    /// Adds the journal's next record, which was written at `time`.
    pub(super) fn apply(&mut self, time: u64, record: &Record) {
        if let Record::Undone { rollbacks, .. } = record {
            return self.rollbacks.clone_from(rollbacks);
        }
        let previous_time = std::mem::replace(&mut self.last_written, time);
        let is_pause_over =
            std::mem::take(&mut self.is_between_batches) && !matches!(record, Record::Start(_));
        let pause = if is_pause_over { time.saturating_sub(previous_time) } else { 0 };
        self.paused = self.paused.saturating_add(pause);
        let keeps_times = self.retention != Retention::None;
        self.extend_open_batch(time, record);
        match record {
            Record::Start(invocation) => {
                self.invocation = Some(invocation.clone());
                self.ending = None;
                self.error = None;
                self.has_reached_last_step = false;
                self.stops.extend((!self.starts.is_empty()).then_some(previous_time));
                self.starts.push(time);
                self.users.push(invocation.user.clone());
                self.rows.values_mut().for_each(|row| row.is_left_unfinished = false);
            }
            Record::Step { step, label, targets, batches, last } => {
                self.has_reached_last_step = *last;
                self.begin_step(step, label, targets, batches.as_deref());
            }
            Record::BatchStart { step, number } => {
                let mut batch = BatchHistory {
                    number: *number,
                    start: time,
                    pause,
                    end: time,
                    ..BatchHistory::default()
                };
                if let Some((label, batches)) = self.rollouts.get(step) {
                    batch.rollout.clone_from(label);
                    batch.of = batches.len();
                    batch.targets =
                        batches.get(number.saturating_sub(1)).cloned().unwrap_or_default();
                }
                self.batches.push(batch);
            }
            Record::BatchEnd { step, number } => {
                let batches = self.rollouts.get(step).map_or(0, |(_, batches)| batches.len());
                self.is_between_batches = *number < batches;
            }
            Record::Intent { key, label, .. } => {
                let action = self.action(key, label);
                action.standing = HistoryStatus::Unanswered;
                action.set_result(None);
                action.tries.extend(keeps_times.then_some((time, None)));
                action.attempts += 1;
            }
            Record::NeverStarted { key } => {
                let actions = &mut self.row(&key.target).actions;
                if let Some(action) = actions.get_mut(&(key.step.clone(), key.delegate.clone())) {
                    action.standing = HistoryStatus::Unfinished;
                    // Any result is of the try that never started, so it is not remembered.
                    action.result = None;
                    action.tries.pop_if(|(_, end)| end.is_none());
                    action.attempts = action.attempts.saturating_sub(1);
                }
            }
            Record::Result { key, label, result, .. } => {
                let retained = match self.retention {
                    Retention::None => None,
                    Retention::Failures if result.error().is_none() => {
                        Some(Rc::new(abridge::success(result)))
                    }
                    Retention::Failures | Retention::All => Some(result.clone()),
                };
                let attempt_start = self.starts.last().copied().unwrap_or_default();
                self.row(&key.target).pending_steps.remove(&key.step);
                let action = self.action(key, label);
                action.standing = HistoryStatus::of(result.change, result.error());
                action.set_result(retained);
                if keeps_times {
                    action.end_try(time, result.milliseconds, attempt_start);
                }
            }
            Record::RolledBack { step, target } => {
                self.row(target).rollbacks.insert(step.clone(), PhaseProgress::Finished);
            }
            Record::RollbackAbandoned { step, target } => {
                self.row(target).rollbacks.remove(step);
            }
            Record::ItemsDone { step, target } => _ = self.row(target).pending_steps.remove(step),
            Record::Restarted { step, target } => self.row(target).restart(step),
            Record::Outcome { step, target, change, error, rollback, rollback_error } => {
                let drops_successes = self.retention == Retention::None;
                let row = self.row(target);
                row.pending_steps.remove(step);
                row.pending_steps.shrink_to_fit();
                let has_dropped_actions = (drops_successes && row.drop_successes(step))
                    || row.outcomes.get(step).is_some_and(|earlier| earlier.has_dropped_actions);
                let outcome = TurnHistory {
                    change: *change,
                    error: error.clone(),
                    rollback: rollback.clone(),
                    rollback_error: rollback_error.clone(),
                    has_dropped_actions,
                };
                row.outcomes.reserve_exact(1);
                row.outcomes.insert(step.clone(), outcome);
            }
            Record::Unfinished { targets } => {
                targets.iter().for_each(|name| self.row(name).is_left_unfinished = true);
            }
            Record::End { ending, error, .. } => {
                self.ending = Some(*ending);
                self.error.clone_from(error);
            }
            _ => {}
        }
    }

    /// Counts the record towards the batch that is running, if one is.
    fn extend_open_batch(&mut self, time: u64, record: &Record) {
        let Some(open) = self.batches.last_mut().filter(|it| !it.is_finished) else { return };
        let is_of_this_attempt = self.starts.last().is_some_and(|start| *start <= open.start);
        if !is_of_this_attempt || matches!(record, Record::Start(_)) {
            return;
        }
        open.end = time;
        open.is_finished = matches!(record, Record::BatchEnd { .. });
        open.failures += usize::from(matches!(record, Record::Outcome { error: Some(_), .. }));
        open.skipped +=
            usize::from(matches!(record, Record::Outcome { change: Change::Skipped, .. }));
        open.has_acted |= matches!(record, Record::Intent { .. } | Record::Result { .. });
        // A batch that a resume has only replayed is not shown twice.
        if open.is_finished && !open.has_acted && self.starts.len() > 1 {
            self.batches.pop();
        }
    }

    fn begin_step(
        &mut self,
        step: &StepPath,
        label: &str,
        targets: &[String],
        batch_sizes: Option<&[usize]>,
    ) {
        for name in targets {
            let row = self.row(name);
            if !row.has_acted_in(step) && !row.outcomes.contains_key(step) {
                row.pending_steps.insert(step.clone());
            }
        }
        let Some(sizes) = batch_sizes else {
            self.steps.insert(step.clone(), label.into());
            return;
        };
        let mut targets = targets.iter().cloned();
        let batches = sizes.iter().map(|size| targets.by_ref().take(*size).collect()).collect();
        self.rollouts.insert(step.clone(), (label.into(), batches));
    }

    fn row(&mut self, target: &str) -> &mut TargetHistory {
        self.rows.entry(target.to_owned()).or_default()
    }

    /// Returns the entry of this action for updating, and creates it if there is none.
    fn action(&mut self, key: &ActionKey, label: &str) -> &mut ActionHistory {
        self.steps.entry(key.step.clone()).or_insert_with(|| label.into());
        let row = self.row(&key.target);
        // A rollout that acts again has not ended after all.
        if let Some(rollout) = row.ended_rollout(&key.step) {
            row.outcomes.shift_remove(&rollout);
            row.pending_steps.insert(rollout);
        }
        if let Some((rollout, Phase::Rollback)) = key.step.rollout() {
            row.rollbacks.entry(rollout).or_insert(PhaseProgress::Begun);
        }
        let new = || ActionHistory {
            label: String::new(),
            standing: HistoryStatus::Unanswered,
            result: None,
            earlier_result: None,
            attempts: 0,
            tries: Vec::new(),
        };
        let action =
            row.actions.entry((key.step.clone(), key.delegate.clone())).or_insert_with(new);
        label.clone_into(&mut action.label);
        action
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn dropping_a_turns_successes_changes_no_status() {
        let rollout = |step: &str| {
            let targets = ["web"];
            json!({"type": "step", "step": step, "label": "", "targets": targets, "batches": [1]})
        };
        let key = |step: &str| json!({"step": step, "target": "web"});
        let intent =
            |step| json!({"type": "intent", "key": key(step), "label": "", "arguments": ""});
        let result = |step, value: Json| {
            let result = json!({
                "action": "task", "change": "changed", "value": value,
                "sent": true, "noop": false, "truncated": false, "milliseconds": 0,
            });
            json!({"type": "result", "key": key(step), "label": "", "arguments": "", "result": result})
        };
        let outcome = |step: &str, error: Json| {
            json!({
                "type": "outcome", "step": step, "target": "web", "change": "changed", "error": error,
            })
        };
        let restart = |step: &str| json!({"type": "afresh", "step": step, "target": "web"});
        let error = json!({"kind": "a/b"});
        let records = [
            rollout("1"),
            result("1/steps/1", json!({})),
            outcome("1", Json::Null),
            json!({"type": "unfinished", "targets": ["web"]}),
            outcome("1", Json::Null),
            restart("1"),
            result("1/steps/1", json!({})),
            result("1/steps/2", json!({"_error": error})),
            outcome("1", error),
            intent("1/steps/3"),
            result("1/steps/3", json!({})),
            result("1/steps/2", json!({})),
            outcome("1", Json::Null),
            rollout("2"),
            restart("2"),
        ];
        let mut live = History::default();
        let mut whole = History { retention: Retention::All, ..History::default() };
        for record in records {
            let parsed = serde_json::from_value(record.clone()).unwrap();
            live.apply(0, &parsed);
            whole.apply(0, &parsed);
            assert_eq!(live.counts(), whole.counts(), "{record}");
            assert_eq!(live.unfinished_targets(), whole.unfinished_targets(), "{record}");
        }
        assert!(live.rows["web"].actions.is_empty() && !whole.rows["web"].actions.is_empty());
    }
}
