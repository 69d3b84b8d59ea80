//! Reports the progress of a step as events, and in the log.
//!
//! Every step is reported in the same way, wherever it stands in the plan. It is for each reader of
//! the events to hide what it does not want.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::info;

use super::Mode;
use crate::model::{
    Batch, Event, Events, ResultSet, Status, StepInfo, Target, TargetResult, count,
};

/// Emits the events of one step, from its start to its end.
#[derive(Clone)]
pub(super) struct StepReporter {
    events: Events,
    step: Arc<StepInfo>,
    started: Instant,
    /// A rehearsal is not logged, since none of its steps really runs.
    is_logged: bool,
}

impl StepReporter {
    /// Reports that the step has started. The caller must end it with `finish`.
    pub fn start(events: &Events, mode: Mode, step: StepInfo) -> Self {
        let is_logged = mode != Mode::Rehearsal;
        if is_logged {
            let targets = step.targets.len();
            info!("{} started: {} on {}", log_name(&step), step.label, count(targets, "target"));
        }
        let step = Arc::new(step);
        events.emit(Event::StepStarted(step.clone()));
        Self { events: events.clone(), step, started: Instant::now(), is_logged }
    }

    pub fn target_started(&self, target: &Arc<Target>) {
        self.events.emit(Event::TargetStarted { step: self.step.clone(), target: target.clone() });
    }

    pub fn target_finished(&self, result: &Arc<TargetResult>) {
        self.events.emit(Event::TargetFinished { step: self.step.clone(), result: result.clone() });
    }

    pub fn batch_started(&self, batch: &Batch) {
        self.events.emit(Event::BatchStarted { step: self.step.clone(), batch: batch.clone() });
    }

    pub fn batch_finished(&self, batch: Batch, duration: Duration) {
        self.events.emit(Event::BatchFinished { step: self.step.clone(), batch, duration });
    }

    /// Reports that the step has ended. `halt` is the reason why a rollout halted, if it did.
    pub fn finish(&self, results: &ResultSet, halt: Option<String>) {
        let step = self.step.clone();
        let duration = self.started.elapsed();
        if self.is_logged {
            let failures = || results.with_status(Status::Failure).results().len();
            info!(
                "{} finished in {duration:.3?} with {}",
                log_name(&step),
                count(failures(), "failure")
            );
        }
        self.events.emit(Event::StepFinished { step, results: results.clone(), halt, duration });
    }
}

/// Returns what the log calls a step, such as `step 2/steps/1 for web1`.
fn log_name(step: &StepInfo) -> String {
    match &step.turn {
        Some(target) => format!("step {} for {}", step.path, target.name),
        None => format!("step {}", step.path),
    }
}
