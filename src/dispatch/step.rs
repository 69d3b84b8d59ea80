//! One step on all its targets at once.

use std::rc::Rc;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tokio::time::Instant;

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
        let step = self.open_step(context, label, targets);
        // A target that is waiting needs no slot, and its clock must not wait for the others'.
        let waits = actions.iter().any(|(_, action)| action.wait.is_some());
        let usual = if waits { actions.len() } else { self.setup.context.limits.concurrency() };
        let each = actions.iter().map(|(target, action)| async {
            if context.turn.is_none() && !context.is_concurrent {
                self.events.emit(Event::TargetStarted(target.clone()));
            }
            let result = self.perform(action, context, target, started).await;
            self.report(context, &action.label, result)
        });
        let results = fan_out(context.concurrency.unwrap_or(usual), each).await;
        self.close_step(context, step, results, started)
    }

    /// A step of which nothing is sent, and whose results are known.
    pub fn settle(
        &self,
        context: &StepContext,
        label: &str,
        results: Vec<TargetResult>,
    ) -> ResultSet {
        let targets = results.iter().map(|result| result.target.clone()).collect();
        let step = self.open_step(context, label, targets);
        let results = results.into_iter().map(|it| self.report(context, label, it)).collect();
        self.close_step(context, step, results, Instant::now())
    }

    fn open_step(
        &self,
        context: &StepContext,
        label: &str,
        targets: Vec<Arc<Target>>,
    ) -> Arc<StepInfo> {
        let step = Arc::new(StepInfo { label: label.into(), targets, has_budget: false });
        if context.turn.is_some() {
            self.flush_observations();
            return step;
        }
        let names = step.targets.iter().map(|target| target.name.clone());
        self.record_step(context, label, names.collect(), None);
        match context.is_concurrent {
            true => self.events.emit(Event::ConcurrentStepStarted(step.clone())),
            false => self.announce(&step),
        }
        step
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

    pub(super) fn announce(&self, step: &Arc<StepInfo>) {
        if let Some(warning) = self.setup.context.limits.warning(step.targets.len()) {
            self.events.warn(warning);
        }
        self.events.emit(Event::StepStarted(step.clone()));
    }

    fn report(
        &self,
        context: &StepContext,
        label: &str,
        result: TargetResult,
    ) -> Arc<TargetResult> {
        let result = Arc::new(result);
        match context.turn {
            Some(turn) => turn.add_part(label, &result),
            None if context.is_concurrent => {}
            None => self.events.emit(Event::TargetFinished(result.clone())),
        }
        result
    }

    fn close_step(
        &self,
        context: &StepContext,
        step: Arc<StepInfo>,
        results: Vec<Arc<TargetResult>>,
        started: Instant,
    ) -> ResultSet {
        let results = ResultSet::from_iter(results);
        if context.turn.is_none() {
            let duration = started.elapsed();
            let results = results.clone();
            self.events.emit(match context.is_concurrent {
                true => Event::ConcurrentStepFinished { step, results, duration },
                false => Event::StepFinished { step, results, duration },
            });
        }
        results
    }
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
