//! Reports the progress of a step as events.
//!
//! Every step is reported in the same way, wherever it stands in the plan. It is for each reader of
//! the events to hide what it does not want.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::model::{Batch, Event, Events, ResultSet, StepInfo, Target, TargetResult};

/// Emits the events of one step, from its start to its end.
#[derive(Clone)]
pub(super) struct StepReporter {
    events: Events,
    step: Arc<StepInfo>,
    started: Instant,
}

impl StepReporter {
    /// Reports that the step has started. The caller must end it with `finish`.
    pub fn start(events: &Events, step: StepInfo) -> Self {
        let step = Arc::new(step);
        events.emit(Event::StepStarted(step.clone()));
        Self { events: events.clone(), step, started: Instant::now() }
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
        self.events.emit(Event::StepFinished { step, results: results.clone(), halt, duration });
    }
}
