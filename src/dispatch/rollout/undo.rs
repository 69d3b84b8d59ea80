//! What the plan runner asks of the dispatcher when it undoes a rollout that has run.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::batches::run_turns;
use super::{Rollout, RolloutOutcome, RolloutTarget, TargetOutcome, UndoTurn};
use crate::dispatch::report::StepReporter;
use crate::dispatch::{Dispatcher, StepContext, new_hosts, step};
use crate::journal::{Record, StoredResult};
use crate::model::{Result, ResultSet, TargetResult};

impl Dispatcher {
    /// Does the same as `roll_out`, but each target has the turn that `turns` has under its name.
    pub async fn roll_back(
        &self,
        rollout: &Rollout<'_>,
        turns: &HashMap<String, UndoTurn>,
        take_turn: impl AsyncFn(&RolloutTarget) -> TargetOutcome,
    ) -> Result<RolloutOutcome> {
        let _expected = new_hosts::expect(self, &rollout.step, rollout.targets.into()).await;
        run_turns(self, rollout, Some(turns), take_turn).await
    }

    /// Records and reports a step for the targets that a rollback leaves alone. The message of each
    /// result says why, and is its label in the history.
    pub fn report_left_alone(&self, context: &StepContext, label: &str, results: &ResultSet) {
        let targets = Arc::<[_]>::from_iter(results.results().iter().map(|it| it.target.clone()));
        let names = targets.iter().map(|target| target.name.clone()).collect();
        step::record_start(self, context, label, names, None);
        let reporter =
            StepReporter::start(&self.events, self.mode(), context.describe(label, targets));
        for result in results.results() {
            self.journal.write(&left_alone_record(self, context, result));
            reporter.target_finished(result);
        }
        reporter.finish(results, None);
    }

    /// Writes a record that no action of this run depends on.
    pub fn record_for_later_runs(&self, record: &Record) {
        self.journal.write(record);
    }
}

fn left_alone_record(dispatcher: &Dispatcher, step: &StepContext, result: &TargetResult) -> Record {
    Record::Result {
        key: step.key(&result.target),
        label: result.message().unwrap_or_default().to_owned(),
        arguments: String::new(),
        result: Rc::new(StoredResult::new(result, &dispatcher.secrets())),
    }
}
