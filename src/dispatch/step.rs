//! Runs one step on all its targets at once.

use std::rc::Rc;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tokio::time::Instant;

use super::perform::TargetAction;
use super::report::StepReporter;
use super::{Dispatcher, Item, Mode, PreparedAction, RolloutTarget, items, new_hosts};
use crate::journal::{ActionKey, Record, StoredResult};
use crate::model::{ActionKind, ResultSet, StepInfo, StepPath, Target, TargetResult};

/// What one target is to do in a step.
#[derive(Clone)]
pub enum Work {
    Action(Rc<PreparedAction>),
    /// The items of a `for_each`, whose actions are of this kind.
    Items(ActionKind, Rc<[Item]>),
    /// A dry run cannot tell which action of this kind the target would get.
    Undetermined(ActionKind),
}

impl Work {
    pub fn actions(&self) -> impl Iterator<Item = &Rc<PreparedAction>> {
        let (single, items) = match self {
            Self::Action(action) => (Some(action), &[][..]),
            Self::Items(_, items) => (None, &items[..]),
            Self::Undetermined(_) => (None, &[][..]),
        };
        single.into_iter().chain(items.iter().filter_map(|item| item.action.as_ref()))
    }
}

/// Where a step stands in its run, and the limits that it inherits from there.
#[derive(Clone, Copy)]
pub struct StepContext<'a> {
    pub path: &'a StepPath,
    /// In a rollout, the target whose turn it is.
    pub turn: Option<&'a RolloutTarget>,
    /// How many targets may be in this step at once, if the plan sets a limit.
    pub concurrency: Option<usize>,
    /// Whether other steps may be running beside it, as in `parallelize` or `background`.
    pub is_concurrent: bool,
    /// How many actions are likely to follow on the same targets.
    pub upcoming_actions: usize,
}

impl<'a> StepContext<'a> {
    /// Returns the context of a step that is the whole of its run.
    pub fn alone(path: &'a StepPath) -> Self {
        Self { path, turn: None, concurrency: None, is_concurrent: false, upcoming_actions: 0 }
    }

    /// Returns the name of the target whose turn it is. That target owns the step's actions, even
    /// those that run on a delegate.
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

    /// Returns the key under which the journal holds this step's action on `host`.
    pub(super) fn key(&self, host: &Target) -> ActionKey {
        let owner = self.owner().unwrap_or(&host.name);
        let delegate = (owner != host.name).then(|| host.name.clone());
        ActionKey { step: self.path.clone(), target: owner.to_owned(), delegate }
    }
}

/// Does each target's work. Returns the results in the order of `work`.
pub(super) async fn run(
    dispatcher: &Dispatcher,
    step: &StepContext<'_>,
    label: &str,
    work: &[(Arc<Target>, Work)],
) -> ResultSet {
    let started = Instant::now();
    let with_actions = work.iter().filter(|(_, work)| work.actions().next().is_some());
    let with_actions = with_actions.map(|(target, _)| target.clone()).collect();
    let _expected = new_hosts::expect(dispatcher, step, with_actions).await;
    let targets = work.iter().map(|(target, _)| target.clone()).collect();
    let reporter = start(dispatcher, step, label, targets);
    // A target that is waiting needs no slot, and its clock must not wait for the others'.
    let waits = work.iter().flat_map(|(_, work)| work.actions()).any(|it| it.wait.is_some());
    let default_concurrency =
        if waits { work.len() } else { dispatcher.context().limits.concurrency() };
    let each_target = work.iter().map(|(target, work)| async {
        let on_start = || reporter.target_started(target);
        let (label, result) = match work {
            Work::Action(action) => {
                let key = &step.key(target);
                let target_action = TargetAction { dispatcher, action, step, key, target };
                (&*action.label, target_action.perform(started, on_start).await)
            }
            Work::Items(kind, list) => {
                let list = (*kind, &list[..]);
                let each = items::perform_each(dispatcher, step, target, list, started, on_start);
                (label, Box::pin(each).await)
            }
            Work::Undetermined(kind) => {
                dispatcher.predicted_changes.borrow_mut().add_unknown(target);
                dispatcher.progress.borrow_mut().has_changed = true;
                (label, TargetResult::untried(target, *kind, false))
            }
        };
        finish_target(&reporter, step, label, result)
    });
    let results = fan_out(step.concurrency.unwrap_or(default_concurrency), each_target).await;
    let results = ResultSet::from_iter(results);
    reporter.finish(&results, None);
    results
}

/// Records and reports that the plan itself has failed some targets, and has let the others pass.
pub(super) fn report_verdicts(
    dispatcher: &Dispatcher,
    step: &StepContext,
    label: &str,
    results: &ResultSet,
) {
    let results = results.results();
    let failures = results.iter().filter(|result| !result.ok());
    let failures = Vec::from_iter(failures.map(|result| TargetResult::clone(result)));
    if !failures.is_empty() {
        report_known_results(dispatcher, step, label, failures);
    }
    let secrets = dispatcher.secrets();
    for result in results {
        let key = step.key(&result.target);
        // A target that passes is recorded only to replace an earlier attempt's failure.
        if !result.ok() || dispatcher.recorded.borrow().action(&key).is_some() {
            let label = secrets.scrub(label);
            let result = Rc::new(StoredResult::new(result, &secrets));
            dispatcher.record(&Record::Result { key, label, arguments: String::new(), result });
        }
    }
}

/// Records and reports a step that sends nothing, with the results that the caller gives.
fn report_known_results(
    dispatcher: &Dispatcher,
    step: &StepContext,
    label: &str,
    results: Vec<TargetResult>,
) -> ResultSet {
    let targets = results.iter().map(|result| result.target.clone()).collect();
    let reporter = start(dispatcher, step, label, targets);
    let results = results.into_iter().map(|result| finish_target(&reporter, step, label, result));
    let results = ResultSet::from_iter(results);
    reporter.finish(&results, None);
    results
}

fn start(
    dispatcher: &Dispatcher,
    step: &StepContext,
    label: &str,
    targets: Arc<[Arc<Target>]>,
) -> StepReporter {
    if step.turn.is_some() {
        // The rollout's own record stands for the steps inside it.
        record_inputs(dispatcher);
    } else {
        let names = targets.iter().map(|target| target.name.clone());
        record_start(dispatcher, step, label, names.collect(), None);
        if !step.is_concurrent {
            warn_of_file_limit(dispatcher, targets.len());
        }
    }
    StepReporter::start(&dispatcher.events, dispatcher.mode(), step.describe(label, targets))
}

fn finish_target(
    reporter: &StepReporter,
    step: &StepContext,
    label: &str,
    result: TargetResult,
) -> Arc<TargetResult> {
    let result = Arc::new(result);
    if let Some(turn) = step.turn {
        match result.items() {
            [] => turn.add_part(label, &result),
            items => items.iter().for_each(|item| turn.add_part(&item.label, &item.result)),
        }
    }
    reporter.target_finished(&result);
    result
}

/// Writes to the journal that a step begins. Only a rollout has `batch_sizes`.
pub(super) fn record_start(
    dispatcher: &Dispatcher,
    step: &StepContext,
    label: &str,
    targets: Vec<String>,
    batch_sizes: Option<Vec<usize>>,
) {
    record_inputs(dispatcher);
    dispatcher.journal.write(&Record::Step {
        step: step.path.clone(),
        label: dispatcher.secrets().scrub(label),
        targets,
        batches: batch_sizes,
        last: step.upcoming_actions == 0 && !step.is_concurrent,
    });
}

/// Writes what a step that is about to begin may depend on: the plan's observations, and the
/// members of the groups that it has named.
fn record_inputs(dispatcher: &Dispatcher) {
    dispatcher.deferred.borrow_mut().write_observations();
    if dispatcher.mode() == Mode::Real {
        let members = dispatcher.setup.inventory.take_members();
        if !members.is_empty() {
            dispatcher.journal.write(&Record::Members { members });
        }
    }
}

/// Warns if the limit on open files slows down a step that has this many targets.
pub(super) fn warn_of_file_limit(dispatcher: &Dispatcher, target_count: usize) {
    if let Some(warning) = dispatcher.context().limits.warning(target_count) {
        dispatcher.events.warn(warning);
    }
}

/// Runs up to `concurrency` of the futures at once, and returns their outputs in their order. Each
/// is taken from the iterator only when there is room for it.
pub async fn fan_out<T>(
    concurrency: usize,
    futures: impl Iterator<Item = impl Future<Output = T>>,
) -> Vec<T> {
    let numbered = futures.enumerate().map(|(index, future)| async move { (index, future.await) });
    let mut outputs: Vec<_> =
        stream::iter(numbered).buffer_unordered(concurrency.max(1)).collect().await;
    outputs.sort_by_key(|(index, _)| *index);
    outputs.into_iter().map(|(_, output)| output).collect()
}
