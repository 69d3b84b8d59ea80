//! One step on all its targets at once.

use std::rc::Rc;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tokio::time::Instant;

use super::report::StepReporter;
use super::{Dispatcher, PreparedAction, RolloutTarget};
use crate::journal::{Key, Record};
use crate::model::{Event, ResultSet, StepInfo, StepPath, Target, TargetResult};

/// Where a step stands in its run.
#[derive(Clone, Copy)]
pub struct StepContext<'a> {
    pub path: &'a StepPath,
    /// In a rollout, the target whose turn it is.
    pub turn: Option<&'a RolloutTarget>,
    /// How many targets may be in this step at once.
    pub concurrency: Option<usize>,
    /// Other steps may be running beside it, so its results are told together at its end.
    pub is_concurrent: bool,
    /// How many actions are likely to follow on the same targets.
    pub upcoming_actions: usize,
}

impl<'a> StepContext<'a> {
    /// A step that is the whole of its run.
    pub fn alone(path: &'a StepPath) -> Self {
        Self { path, turn: None, concurrency: None, is_concurrent: false, upcoming_actions: 0 }
    }

    /// The name of the target whose turn it is.
    pub(super) fn owner(&self) -> Option<&'a str> {
        self.turn.map(|turn| turn.target.name.as_str())
    }

    /// Describes the step for its events.
    pub(super) fn describe(&self, label: &str, targets: Arc<[Arc<Target>]>) -> StepInfo {
        StepInfo {
            path: self.path.clone(),
            label: label.into(),
            targets,
            turn: self.turn.map(|turn| turn.target.clone()),
            is_concurrent: self.is_concurrent,
            is_rollout: false,
            has_budget: false,
        }
    }

    /// Names this step's action on `host`.
    pub(super) fn key(&self, host: &Target) -> Key {
        let owner = self.owner().unwrap_or(&host.name);
        let delegate = (owner != host.name).then(|| host.name.clone());
        Key { step: self.path.clone(), target: owner.to_owned(), delegate }
    }
}

impl Dispatcher {
    pub async fn step(
        &self,
        context: &StepContext<'_>,
        label: &str,
        actions: &[(Arc<Target>, Rc<PreparedAction>)],
    ) -> ResultSet {
        let started = Instant::now();
        let targets = actions.iter().map(|(target, _)| target.clone()).collect();
        let reporter = self.open_step(context, label, targets);
        // A target that is waiting needs no slot, and its clock must not wait for the others'.
        let waits = actions.iter().any(|(_, action)| action.wait.is_some());
        let usual = if waits { actions.len() } else { self.setup.context.limits.concurrency() };
        let each = actions.iter().map(|(target, action)| async {
            let on_start = || reporter.target_started(target);
            let result = self.perform(action, context, target, started, on_start).await;
            report(&reporter, context, &action.label, result)
        });
        let results = fan_out(context.concurrency.unwrap_or(usual), each).await;
        let results = ResultSet::from_iter(results);
        reporter.finish(&results, None);
        results
    }

    /// A step of which nothing is sent, and whose results are known.
    pub fn settle(
        &self,
        context: &StepContext,
        label: &str,
        results: Vec<TargetResult>,
    ) -> ResultSet {
        let targets = results.iter().map(|result| result.target.clone()).collect();
        let reporter = self.open_step(context, label, targets);
        let results = results.into_iter().map(|it| report(&reporter, context, label, it)).collect();
        reporter.finish(&results, None);
        results
    }

    /// Reports a step that does not run, because its `when` is false.
    pub fn skip_step(&self, context: &StepContext, label: &str) {
        self.events.emit(Event::StepSkipped(Arc::new(context.describe(label, Arc::default()))));
    }

    fn open_step(
        &self,
        context: &StepContext,
        label: &str,
        targets: Arc<[Arc<Target>]>,
    ) -> StepReporter {
        if context.turn.is_some() {
            self.flush_observations();
        } else {
            let names = targets.iter().map(|target| target.name.clone());
            self.record_step(context, label, names.collect(), None);
            if !context.is_concurrent {
                self.warn_of_file_limit(targets.len());
            }
        }
        StepReporter::start(&self.events, self.mode(), context.describe(label, targets))
    }

    /// `batches` are the sizes of a rollout's batches.
    pub(super) fn record_step(
        &self,
        context: &StepContext,
        label: &str,
        targets: Vec<String>,
        batches: Option<Vec<usize>>,
    ) {
        self.flush_observations();
        self.journal.write(&Record::Step {
            step: context.path.clone(),
            label: self.secrets().scrub(label),
            targets,
            batches,
            last: context.upcoming_actions == 0 && !context.is_concurrent,
        });
    }

    pub(super) fn warn_of_file_limit(&self, targets: usize) {
        if let Some(warning) = self.setup.context.limits.warning(targets) {
            self.events.warn(warning);
        }
    }
}

fn report(
    reporter: &StepReporter,
    context: &StepContext,
    label: &str,
    result: TargetResult,
) -> Arc<TargetResult> {
    let result = Arc::new(result);
    context.turn.inspect(|turn| turn.add_part(label, &result));
    reporter.target_finished(&result);
    result
}

/// Takes each piece of work from the iterator when there is room for it, and keeps their order.
pub async fn fan_out<T>(
    at_once: usize,
    work: impl Iterator<Item = impl Future<Output = T>>,
) -> Vec<T> {
    let numbered = work.enumerate().map(|(position, work)| async move { (position, work.await) });
    let mut done: Vec<_> = stream::iter(numbered).buffer_unordered(at_once.max(1)).collect().await;
    done.sort_by_key(|(position, _)| *position);
    done.into_iter().map(|(_, outcome)| outcome).collect()
}
