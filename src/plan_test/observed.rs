//! Gathers what a run's events say of how each target has fared.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;

use super::call::CallKind;
use super::result::CallOutcome;
use super::stubs::LoggedCall;
use crate::model::{ActionKind, Change, Event, Json, StepInfo, TargetResult};

/// The most warnings that are kept.
const MAX_WARNINGS: usize = 20;

/// What the events of one test have said.
#[derive(Default)]
pub struct Observed {
    /// The most significant result of each target, as a run's summary counts it.
    changes: HashMap<String, Change>,
    /// The targets for which the plan had further steps when it stopped.
    unfinished: HashSet<String>,
    pub errors: Vec<TargetError>,
    pub warnings: IndexSet<String>,
}

/// The error with which a step has failed on one target.
pub struct TargetError {
    pub target: String,
    pub error: Json,
    /// Whether it has ended a part of the target's turn in a rollout. It may then be an error in the
    /// plan itself, which anywhere else would have stopped the plan.
    pub is_of_turn: bool,
}

impl Observed {
    pub fn add(&mut self, event: &Event) {
        match event {
            Event::StepFinished { step, results, .. } => {
                results.results().iter().for_each(|result| self.add_result(step, result));
            }
            Event::TargetsDropped { targets, .. } => {
                self.changes.extend(targets.iter().map(|name| (name.clone(), Change::Failed)));
            }
            Event::Unfinished { targets } => self.unfinished.extend(targets.iter().cloned()),
            Event::Warning(warning) if self.warnings.len() < MAX_WARNINGS => {
                self.warnings.insert(warning.msg.clone());
            }
            _ => {}
        }
    }

    fn add_result(&mut self, step: &StepInfo, result: &TargetResult) {
        let name = &result.target.name;
        // A turn's result speaks for its steps, whose failures it may have caught. A delegate has no
        // such result.
        if step.turn.as_ref().is_some_and(|turn| turn.name == *name) {
            return;
        }
        let change = self.changes.entry(name.clone()).or_insert(Change::Unchanged);
        *change = result.change().max(*change);
        if step.turn.is_some() {
            return;
        }
        let is_of_turn = result.action == ActionKind::Rollout;
        let later_phases = ["rollback", "always"].into_iter().filter(|_| is_of_turn);
        let later_errors = later_phases.filter_map(|phase| result.value.get(phase)?.get("error"));
        for error in result.error().into_iter().chain(later_errors).filter(|it| it.is_object()) {
            self.errors.push(TargetError {
                target: name.clone(),
                error: error.clone(),
                is_of_turn,
            });
        }
    }

    /// Counts each plan that a stub has answered as a step on its targets, since it has no events.
    pub fn add_stubbed_plans(&mut self, calls: &[LoggedCall]) {
        for logged in calls.iter().filter(|it| it.call.kind == CallKind::Plan && it.stub.is_some())
        {
            for name in &logged.call.targets {
                let change = self.changes.entry(name.clone()).or_insert(Change::NotReported);
                if logged.outcome == CallOutcome::Failure {
                    *change = Change::Failed;
                }
            }
        }
    }

    pub fn has_target(&self, name: &str) -> bool {
        self.changes.contains_key(name)
    }

    /// Returns the most exact word for how a target has ended.
    pub fn status_of(&self, name: &str) -> &'static str {
        match self.changes.get(name) {
            None => "untouched",
            Some(Change::Failed) => "failure",
            Some(Change::Skipped) => "skipped",
            Some(_) if self.unfinished.contains(name) => "unfinished",
            Some(Change::Changed | Change::Predicted) => "changed",
            Some(Change::Unchanged) => "unchanged",
            Some(Change::NotReported | Change::Untried) => "success",
        }
    }
}
