//! Ties a run to the runs that undo it.
//!
//! A rollback has a journal of its own. Before it sends anything, the journal of the run that it
//! undoes gets its id. So that run is never resumed afterwards, and a later rollback finds all that
//! the earlier ones have done.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::other_runs::FILE_TIME_SLACK;
use super::writer::system_time;
use super::{
    ActionKey, HistoryStatus, Journal, Overview, Record, ResumeState, Store, Subject, line,
};
use crate::model::{Change, Error, Phase, Result, StepPath, first_and_others, kind};

/// The runs that have set out to undo one run, and how far they have got.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Rollbacks {
    /// The ids of the runs, the earliest first.
    pub ids: Vec<String>,
    pub extent: UndoExtent,
}

/// How much of a run is known to have been undone, from the least to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum UndoExtent {
    /// No rollback has ended with a target rolled back.
    #[default]
    Begun,
    /// Some targets have been rolled back, and some changes remain.
    Partly,
    Wholly,
}

/// The records of one rollback's journal, each with its time.
#[derive(Default)]
pub struct RollbackRecords(Vec<(u64, Record)>);

/// A target that a run has changed, and that a rollback is about to act on.
pub struct ChangedTarget {
    /// When the run began to change it, in milliseconds since 1970.
    pub since: u64,
    pub machine: String,
}

impl Journal {
    /// Records which runs undo this one, and waits until that is on the disk.
    pub async fn mark_undone(&self, rollbacks: Rollbacks) -> Result<()> {
        let Overview { ending, error, counts, last_written, .. } = self.history().overview();
        let counts = counts.unwrap_or_default();
        self.write(&Record::Undone { rollbacks, ending, error, counts, last_written });
        self.sync().await
    }
}

impl RollbackRecords {
    pub fn read(content: impl Read, path: &Path) -> Result<Self> {
        let mut records = Vec::new();
        line::read(content, path, |time, record| records.push((time, record.clone())))?;
        Ok(Self(records))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Record> {
        self.0.iter().map(|(_, record)| record)
    }

    /// Adds the records to `state`, as if they were of an earlier attempt.
    pub fn apply_to(&self, state: &mut ResumeState) {
        self.0.iter().for_each(|(time, record)| state.apply(*time, record));
    }
}

impl ResumeState {
    /// Returns what has been done towards undoing this run: by the run itself, and by its `earlier`
    /// rollbacks. Their batches are left out, since each rollback makes its own.
    pub fn undoing_so_far(&self, earlier: &[RollbackRecords]) -> Self {
        let mut state = self.begun_endings();
        for (time, record) in earlier.iter().flat_map(|records| &records.0) {
            if !matches!(record, Record::Step { .. } | Record::BatchStart { .. }) {
                state.apply(*time, record);
            }
        }
        state
    }
}

impl Store {
    /// Returns the run that `plan rollback` undoes when it is given no id. That is the latest,
    /// whether or not it can be undone; or, if the latest is a rollback, the run that it was for.
    pub fn run_to_roll_back(&self) -> Result<String> {
        let mut runs = Vec::new();
        for id in self.ids()? {
            match self.overview(&id) {
                Ok(run) if run.invocation.is_none() || run.has_only_looked() => {}
                Ok(run) => runs.push(run),
                // Only damage to the newest journal can hide the run that is meant.
                Err(error) if runs.is_empty() => return Err(error),
                Err(_) => {}
            }
        }
        let latest = runs.into_iter().max_by_key(|run| (run.last_written, run.id.clone()));
        let latest = latest.ok_or_else(|| {
            Error::new(kind::ROLLBACK_REFUSED, "this project has no run to roll back")
                .hint("run this in the project's folder, or give --project")
        })?;
        Ok(latest.undone_run().unwrap_or(&latest.id).clone())
    }

    /// Reads the journal of the rollback `id`.
    pub fn rollback_records(&self, id: &str) -> Result<RollbackRecords> {
        RollbackRecords::read(self.open(id)?, &self.path(id))
    }

    /// Returns the other runs whose journals are needed to go on with the run `id`. Only a rollback
    /// needs any.
    pub fn runs_needed_by(&self, id: &str) -> Vec<String> {
        let undone = self.overview(id).ok().and_then(|run| self.overview(run.undone_run()?).ok());
        undone.map(|run| [vec![run.id], run.rollbacks.ids].concat()).unwrap_or_default()
    }

    /// Returns a clause for each run that has changed any of these targets since the run `id` of
    /// `plan` did. A change that has been rolled back does not count.
    pub fn later_changes(
        &self,
        id: &str,
        plan: &str,
        targets: &HashMap<String, ChangedTarget>,
    ) -> Result<Vec<String>> {
        let Some(earliest) = targets.values().map(|target| target.since).min() else {
            return Ok(Vec::new());
        };
        let age = Duration::from_millis(system_time().saturating_sub(earliest));
        let mut later = LaterChanges { id, plan, targets, runs: BTreeMap::new() };
        for other in self.ids()?.iter().rev().filter(|other| *other != id) {
            if self.age(other) <= age + FILE_TIME_SLACK
                && let Ok(file) = self.open(other)
            {
                // Of a damaged journal, the lines before the damage count.
                let add = |time, record: &Record| later.add(other, time, record);
                let _ = line::read(file, &self.path(other), add);
            }
        }
        Ok(later.clauses())
    }
}

/// Gathers, from the journals of other runs, the actions that have overtaken one run.
struct LaterChanges<'a> {
    /// The id of the run that may have been overtaken.
    id: &'a str,
    plan: &'a str,
    targets: &'a HashMap<String, ChangedTarget>,
    runs: BTreeMap<String, LaterRun>,
}

/// What one other run has done to the targets.
struct LaterRun {
    subject: Subject,
    /// The actions that have been sent and have no result yet.
    unanswered: Vec<ActionKey>,
    /// The actions that have made a change, or are taken to have, by their target.
    changes: HashMap<String, Vec<ActionKey>>,
}

impl LaterChanges<'_> {
    /// Adds a record of the run `other`. The runs must come in order, the earliest first.
    fn add(&mut self, other: &str, time: u64, record: &Record) {
        if let Record::Start(invocation) = record {
            let subject = invocation.subject.clone();
            let new = LaterRun { subject, unanswered: Vec::new(), changes: HashMap::new() };
            self.runs.entry(other.into()).or_insert(new);
        }
        let Some(run) = self.runs.get_mut(other) else { return };
        if let Subject::Rollback { run: undone, .. } = &run.subject
            && undone.as_str() >= self.id
        {
            // It only takes back what a later run has done, or is a rollback of this very run.
            let undone = undone.clone();
            if let Record::RolledBack { step, target } = record
                && let Some(undone) = self.runs.get_mut(&undone)
            {
                undone.forget(step, target);
            }
            return;
        }
        match record {
            Record::Intent { key, dependencies, .. } => {
                let Some(target) = self.targets.get(&key.target) else { return };
                let is_concerned = match &key.delegate {
                    Some(_) => run.runs_plan(self.plan),
                    None => dependencies.as_ref().is_none_or(|it| it.machine == target.machine),
                };
                if is_concerned && time >= target.since && key.step.phase() != Some(Phase::Always) {
                    run.unanswered.push(key.clone());
                }
            }
            Record::NeverStarted { key } => run.unanswered.retain(|other| other != key),
            Record::Result { key, result, .. } if run.unanswered.contains(key) => {
                run.unanswered.retain(|other| other != key);
                let has_changed = match result.value.get("changed").and_then(|it| it.as_bool()) {
                    Some(true) => true,
                    Some(false) if result.unknown_reason("changed").is_none() => false,
                    _ if result.change == Change::Unchanged => false,
                    _ => result.change == Change::Changed || run.is_meant_to_change(key, self.plan),
                };
                if has_changed && result.sent && !result.noop {
                    run.changes.entry(key.target.clone()).or_default().push(key.clone());
                }
            }
            Record::RolledBack { step, target }
                if !matches!(run.subject, Subject::Rollback { .. }) =>
            {
                run.forget(step, target);
            }
            _ => {}
        }
    }

    fn clauses(&self) -> Vec<String> {
        let clause = |(id, run): (&String, &LaterRun)| {
            let in_doubt =
                run.unanswered.iter().filter(|key| run.is_meant_to_change(key, self.plan));
            let keys = run.changes.values().flatten().chain(in_doubt);
            let names = BTreeSet::from_iter(keys.map(|key| &key.target));
            let targets = first_and_others(names.first()?, names.len());
            let title = run.subject.title();
            Some(format!("the later run {id} ({title}) has overtaken it on {targets}"))
        };
        self.runs.iter().filter_map(clause).collect()
    }
}

impl LaterRun {
    fn runs_plan(&self, plan: &str) -> bool {
        matches!(&self.subject, Subject::Plan(own) if own == plan)
    }

    /// Returns whether an action is taken for a change if it does not say. Elsewhere than in a
    /// rollout or in the same plan, it is as likely to be an operator's look at the target.
    fn is_meant_to_change(&self, key: &ActionKey, plan: &str) -> bool {
        key.step.rollout().is_some() || self.runs_plan(plan)
    }

    /// Forgets what a rollout has done to a target, since that has been rolled back.
    fn forget(&mut self, rollout: &StepPath, target: &str) {
        let is_kept = |key: &ActionKey| key.target != target || !key.step.is_within(rollout);
        self.unanswered.retain(is_kept);
        self.changes.get_mut(target).into_iter().for_each(|keys| keys.retain(is_kept));
    }
}

impl Overview {
    /// Returns the id of the run that this one undoes, if it is a rollback.
    fn undone_run(&self) -> Option<&String> {
        match &self.invocation.as_ref()?.subject {
            Subject::Rollback { run, .. } => Some(run),
            _ => None,
        }
    }

    /// Returns whether the run is one action that had no batches and has reported no change, as
    /// when an operator looks at the hosts before a rollback.
    fn has_only_looked(&self) -> bool {
        let is_change = |(status, _): &(_, usize)| *status == HistoryStatus::Ended(Change::Changed);
        self.invocation.as_ref().is_some_and(|invocation| {
            !invocation.subject.has_steps()
                && !invocation.flags.iter().any(|flag| flag.starts_with("--batch"))
                && !self.counts.iter().flatten().any(is_change)
        })
    }
}
