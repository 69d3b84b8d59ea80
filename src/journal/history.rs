//! A run as it is shown: its targets by its steps, as the latest attempt left them.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::past::is_within;
use super::{Ending, Invocation, Key, Record, StoredResult};
use crate::model::{Change, Json, kind};

pub struct History {
    pub id: String,
    pub is_running: bool,
    /// Of the latest attempt, as are `ending` and `error`. None if the run died as it began.
    pub invocation: Option<Invocation>,
    pub ending: Option<Ending>,
    pub error: Option<Json>,
    /// When each attempt began. All times are in milliseconds since 1970.
    pub starts: Vec<u64>,
    pub last_heard: u64,
    /// The steps that acted, and those that were about to, with their labels.
    pub steps: BTreeMap<Place, String>,
    pub rows: IndexMap<String, Row>,
    pub batches: Vec<Batch>,
    rollouts: IndexMap<String, (String, Vec<Vec<String>>)>,
    outputs: bool,
}

/// A step's path, which sorts in the order of the plan.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(Vec<usize>, pub String);

#[derive(Default)]
pub struct Row {
    /// By place, and then by delegate.
    pub cells: BTreeMap<(Place, Option<String>), Cell>,
    /// By the path of each rollout that has ended for it.
    pub outcomes: IndexMap<String, Outcome>,
    /// The rollouts in which it was put back and began again, each with the error that led to it.
    pub undone: Vec<(String, Option<Json>)>,
    /// The steps that it was selected for and has not finished.
    awaited: Vec<String>,
}

pub struct Outcome {
    pub change: Change,
    pub error: Option<Json>,
    pub rollback: Option<String>,
    pub rollback_error: Option<Json>,
}

pub struct Cell {
    pub label: String,
    /// None if the action was sent and nothing more was heard.
    pub result: Option<StoredResult>,
    pub attempts: usize,
}

pub struct Batch {
    pub rollout: String,
    pub number: usize,
    pub of: usize,
    pub targets: Vec<String>,
    pub start: u64,
    /// When it ended, or was last heard of.
    pub end: u64,
    pub is_finished: bool,
    pub failures: usize,
    has_acted: bool,
}

/// Over several steps, a target counts as the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Standing {
    Ended(Change),
    /// Begun, but with steps still to go.
    Unfinished,
    Failed,
    /// Its error says so.
    Unknown,
    /// An action has no result.
    Unanswered,
}

impl Place {
    fn new(step: &str) -> Self {
        let order = |part: &str| part.parse().unwrap_or(usize::from(part == "rollback"));
        Self(step.split('/').map(order).collect(), step.to_owned())
    }

    pub fn is_rollback(&self) -> bool {
        self.1.contains("/rollback/")
    }
}

impl Standing {
    fn of(change: Change, error: Option<&Json>) -> Self {
        match error {
            Some(error) if error["kind"] == kind::OUTCOME_UNKNOWN.as_str() => Self::Unknown,
            Some(_) => Self::Failed,
            None => Self::Ended(change),
        }
    }
}

impl Cell {
    pub fn standing(&self) -> Standing {
        self.result.as_ref().map_or(Standing::Unanswered, |it| Standing::of(it.change, it.error()))
    }
}

impl Row {
    pub fn standing(&self) -> Standing {
        // A rollout's outcome speaks for its steps, whose failures it may have caught.
        let is_open = |place: &Place| !self.outcomes.keys().any(|it| is_within(&place.1, it));
        let cells = self.cells.iter().filter(|((place, _), _)| is_open(place));
        let outcomes = self.outcomes.values().map(|it| Standing::of(it.change, it.error.as_ref()));
        let waiting = match self.cells.is_empty() {
            true => Standing::Ended(Change::Skipped),
            false => Standing::Unfinished,
        };
        let standings = cells.map(|(_, cell)| cell.standing()).chain(outcomes);
        standings.chain(self.awaited.first().map(|_| waiting)).max().unwrap_or(waiting)
    }

    fn start_afresh(&mut self, rollout: String) {
        let dropped = self.cells.extract_if(.., |(place, _), _| is_within(&place.1, &rollout));
        let forward = dropped.filter(|((place, _), _)| !place.is_rollback());
        let last = forward.filter_map(|(_, cell)| cell.result?.error().cloned()).last();
        // A rollback that a resume has finished leaves no outcome.
        let error = self.outcomes.get(&rollout).and_then(|it| it.error.clone()).or(last);
        self.undone.push((rollout, error));
    }
}

impl History {
    pub(super) fn new(id: &str, is_running: bool, outputs: bool) -> Self {
        let (invocation, ending, error, starts, last_heard) = Default::default();
        let (steps, rows, batches, rollouts) = Default::default();
        let id = id.to_owned();
        Self {
            id,
            is_running,
            invocation,
            ending,
            error,
            starts,
            last_heard,
            steps,
            rows,
            batches,
            rollouts,
            outputs,
        }
    }

    pub fn title(&self) -> String {
        self.invocation.as_ref().map(|it| it.subject.title()).unwrap_or_default()
    }

    pub fn status(&self) -> &'static str {
        match self.ending {
            _ if self.is_running => "running",
            Some(Ending::Succeeded) => "succeeded",
            Some(Ending::Failed) => "failed",
            Some(Ending::Interrupted) => "interrupted",
            None => "crashed",
        }
    }

    pub(super) fn take(&mut self, time: u64, record: Record) {
        self.last_heard = time;
        if let Some(open) = self.batches.last_mut().filter(|it| !it.is_finished)
            && self.starts.last().is_some_and(|attempt| *attempt <= open.start)
            && !matches!(record, Record::Start(_))
        {
            open.end = time;
            open.is_finished = matches!(record, Record::BatchEnd { .. });
            open.failures += usize::from(matches!(record, Record::Outcome { error: Some(_), .. }));
            open.has_acted |= matches!(record, Record::Intent { .. } | Record::Result { .. });
            // A resume has only replayed it.
            if open.is_finished && !open.has_acted && self.starts.len() > 1 {
                self.batches.pop();
            }
        }
        match record {
            Record::Start(invocation) => {
                (self.invocation, self.ending, self.error) = (Some(invocation), None, None);
                self.starts.push(time);
            }
            Record::Step { step, label, targets, batches } => {
                for name in &targets {
                    let row = self.row(name);
                    let has_acted = row.cells.keys().any(|(place, _)| place.1 == step);
                    if !has_acted
                        && !row.outcomes.contains_key(&step)
                        && !row.awaited.contains(&step)
                    {
                        row.awaited.push(step.clone());
                    }
                }
                let mut targets = targets.into_iter();
                let batch = |size| targets.by_ref().take(size).collect();
                match batches.map(|sizes| sizes.into_iter().map(batch).collect()) {
                    Some(batches) => drop(self.rollouts.insert(step, (label, batches))),
                    None => drop(self.steps.insert(Place::new(&step), label)),
                }
            }
            Record::BatchStart { step, number } => {
                let known = self.rollouts.get(&step).map(|(label, all)| {
                    (label.clone(), all.len(), all.get(number.saturating_sub(1)).cloned())
                });
                let (rollout, of, targets) = known.unwrap_or_default();
                let (targets, start, end) = (targets.unwrap_or_default(), time, time);
                let (is_finished, failures, has_acted) = Default::default();
                self.batches.push(Batch {
                    rollout,
                    number,
                    of,
                    targets,
                    start,
                    end,
                    is_finished,
                    failures,
                    has_acted,
                });
            }
            Record::Intent { key, label, .. } => {
                let cell = self.cell(key, label);
                (cell.result, cell.attempts) = (None, cell.attempts + 1);
            }
            Record::Result { key, label, mut result, .. } => {
                if !self.outputs && result.error().is_none() {
                    result.value.clear();
                }
                self.row(&key.target).awaited.retain(|step| *step != key.step);
                self.cell(key, label).result = Some(result);
            }
            Record::Afresh { step, target } => self.row(&target).start_afresh(step),
            Record::Outcome { step, target, change, error, rollback, rollback_error } => {
                let row = self.row(&target);
                row.awaited.retain(|awaited| *awaited != step);
                row.outcomes.insert(step, Outcome { change, error, rollback, rollback_error });
            }
            Record::End { ending, error } => (self.ending, self.error) = (Some(ending), error),
            _ => {}
        }
    }

    fn row(&mut self, target: &str) -> &mut Row {
        self.rows.entry(target.to_owned()).or_default()
    }

    fn cell(&mut self, key: Key, label: String) -> &mut Cell {
        let place = Place::new(&key.step);
        self.steps.entry(place.clone()).or_insert_with(|| label.clone());
        let row = self.row(&key.target);
        // A rollout that acts again has not ended after all.
        let reopened = row.outcomes.keys().find(|it| is_within(&key.step, it)).cloned();
        if let Some(rollout) = reopened {
            row.outcomes.shift_remove(&rollout);
            row.awaited.push(rollout);
        }
        let cell = row.cells.entry((place, key.delegate));
        let cell = cell.or_insert(Cell { label: String::new(), result: None, attempts: 0 });
        cell.label = label;
        cell
    }
}
