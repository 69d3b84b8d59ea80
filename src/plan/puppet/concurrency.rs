//! The functions that run blocks at the same time: `parallelize`, `background` and `wait`.
//!
//! Each block runs in a `Fiber` of its own. A block's failure is never lost: either the plan
//! receives it, or `check_uncollected` fails the plan at its end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::watch;

use super::fiber::{Fiber, is_fatal};
use super::functions::{PlanFunction, with_lambda};
use super::options::{Options, seconds};
use crate::dispatch::fan_out;
use crate::model::{Error, Errors, Result, StepPath, count, kind};
use crate::puppet::Effect::ControlsPlan;
use crate::puppet::Property::RunsLambdaOnce;
use crate::puppet::{self, Closure, Flow, FunctionCall, Stop, Value, eval_error};

pub const FUNCTIONS: &[PlanFunction] = &[
    with_lambda("background([name]) || {}", ControlsPlan, |fiber, call| {
        Box::pin(background(fiber, call))
    }),
    with_lambda("parallelize(array) |$item| {}", ControlsPlan, |fiber, call| {
        Box::pin(parallelize(fiber, call))
    })
    .with(&[RunsLambdaOnce]),
    with_lambda("wait([futures], [timeout], [options])", ControlsPlan, |fiber, call| {
        Box::pin(wait(fiber, call))
    }),
];

/// The most blocks that may be running at once in the whole run.
const MAX_FIBERS: usize = 100_000;
/// The most calls and expressions that may surround the start of a block.
const MAX_DEPTH: usize = 1000;

/// The state of a `background` block, which is what a Puppet `Future` refers to.
pub struct Promise {
    /// How messages refer to the block.
    name: String,
    /// The block's path in the journal.
    path: StepPath,
    /// This holds `None` until the block has ended.
    outcome: watch::Sender<Option<Result<Value>>>,
    /// Whether a `wait` has handed the outcome to the plan. A `wait` that timed out has not.
    is_collected: AtomicBool,
}

/// A block that `background` has queued, and that the plan's driver has yet to start.
pub struct BackgroundBlock {
    block: Closure,
    /// The evaluator's depth at the call of `background`.
    depth: usize,
    promise: Arc<Promise>,
}

/// How one block of a `parallelize` or a `wait` came out.
struct BlockOutcome {
    /// The block's path in the journal. It is `None` for a block that is still running, since
    /// that has no failure of its own for the plan to catch.
    path: Option<StepPath>,
    result: Result<Value>,
}

/// Runs the block once for each item, and returns the values when all have ended.
async fn parallelize(fiber: &Fiber<'_>, call: &FunctionCall<'_>) -> Flow {
    let ([collection], Some(block)) = call.parts() else {
        return Err(call.unknown_or_misuse().into());
    };
    let path = fiber.next_action_path();
    let items = puppet::items(collection)?;
    let depth = call.evaluator.depth;
    reserve_fibers(fiber, items.len(), depth)?;
    let paths = Vec::from_iter((1..=items.len()).map(|number| path.child(number)));
    fiber.run.dispatcher.begin_parallel(&path);
    let blocks = items
        .into_iter()
        .zip(&paths)
        .map(|(item, path)| run_in_child(fiber, block, vec![item], path, depth));
    let results = fan_out(usize::MAX, blocks).await;
    if !results.iter().any(|result| result.as_ref().is_err_and(is_fatal)) {
        fiber.latest_action.replace(Some(call.span.clone()));
    }
    let outcomes = paths.into_iter().zip(results);
    let outcomes = outcomes.map(|(path, result)| BlockOutcome { path: Some(path), result });
    Ok(combine(fiber, call, &Vec::from_iter(outcomes), false)?)
}

/// Queues the block, and returns a `Future` for its value.
async fn background(fiber: &Fiber<'_>, call: &FunctionCall<'_>) -> Flow {
    let (name, block) = match call.parts() {
        ([], Some(block)) => (format!("the block at {}", call.span), block),
        ([Value::String(name)], Some(block)) => (format!("'{name}'"), block),
        _ => return Err(call.unknown_or_misuse().into()),
    };
    let depth = call.evaluator.depth;
    reserve_fibers(fiber, 1, depth)?;
    let promise = Arc::new(Promise {
        name,
        path: fiber.next_action_path(),
        outcome: watch::Sender::new(None),
        is_collected: false.into(),
    });
    fiber.promises.borrow_mut().push(promise.clone());
    // A detached block sees only earlier futures, so no two blocks can wait for each other.
    let queued = BackgroundBlock { block: block.detached(), depth, promise: promise.clone() };
    let _ = fiber.background_queue.send(queued);
    Ok(Value::Future(promise))
}

impl BackgroundBlock {
    /// Runs the block to its end, and returns its promise, which then holds the outcome.
    pub async fn run(self, fiber: &Fiber<'_>) -> Arc<Promise> {
        let Self { block, depth, promise } = self;
        let result = run_in_child(fiber, &block, Vec::new(), &promise.path, depth).await;
        promise.outcome.send_replace(Some(result));
        promise
    }
}

/// Counts `more` blocks as running. Exceeding a limit aborts the whole run, since otherwise each
/// sibling block would run into it in turn.
fn reserve_fibers(fiber: &Fiber, more: usize, depth: usize) -> Result<()> {
    let running = &fiber.run.runner.shared.running_blocks;
    if running.get() + more > MAX_FIBERS || depth > MAX_DEPTH {
        let msg = format!(
            "more than {MAX_FIBERS} blocks would run at once, or they are nested too deeply"
        );
        let hint = "take the items in slices, and look for a block that starts itself";
        return Err(fiber.run.dispatcher.abort(eval_error(msg, hint)));
    }
    running.update(|count| count + more);
    Ok(())
}

/// Runs a block in a new fiber, which `reserve_fibers` has counted. `return` ends only the block.
async fn run_in_child(
    parent: &Fiber<'_>,
    block: &Closure,
    arguments: Vec<Value>,
    path: &StepPath,
    depth: usize,
) -> Result<Value> {
    let child = parent.child(path);
    let result = block.run(child.evaluator(depth), arguments).await.or_else(Stop::returned);
    if result.is_err() {
        let lambda = block.lambda();
        let parameters = Vec::from_iter(lambda.parameters.iter().map(|it| it.name.as_str()));
        child.leave_unfinished(&lambda.body, &parameters);
    }
    parent.run.runner.shared.running_blocks.update(|count| count - 1);
    result
}

/// Waits for the given futures, or for all that this fiber has made, and returns their values.
async fn wait(fiber: &Fiber<'_>, call: &FunctionCall<'_>) -> Flow {
    let (arguments, None) = call.parts() else { return Err(call.unknown_or_misuse().into()) };
    let (positional, mut options) = Options::split(arguments);
    positional.iter().try_for_each(Value::require_whole)?;
    let (futures, timeout) = match positional {
        [futures @ .., last] if let Some(timeout) = seconds(last) => (futures, Some(timeout)),
        futures => (futures, None),
    };
    let promises = if futures.is_empty() {
        fiber.promises.borrow().clone()
    } else {
        let promises = Value::flatten(futures).iter().map(Promise::of).collect::<Option<_>>();
        promises.ok_or_else(|| call.misuse())?
    };
    let timed_out = await_promises(fiber, &promises, timeout).await;
    let outcomes = Vec::from_iter(promises.iter().map(|promise| promise.collect(&timed_out)));
    Ok(combine(fiber, call, &outcomes, options.flag("_catch_errors")?)?)
}

/// Waits for the blocks, and returns the paths of those that did not end within the timeout.
///
/// The journal records those paths. A resume replays a block at once, but must see the same
/// timeouts as the attempt that it continues.
async fn await_promises(
    fiber: &Fiber<'_>,
    promises: &[Arc<Promise>],
    timeout: Option<Duration>,
) -> Vec<StepPath> {
    let path = fiber.next_observation_path("wait");
    let context = fiber.context.at(&path);
    let dispatcher = fiber.run.dispatcher;
    let recorded = dispatcher.recorded_observation(&context);
    let recorded = recorded.and_then(|paths| serde_json::from_value::<Vec<StepPath>>(paths).ok());
    let all_ended = async {
        for promise in promises {
            let _ = promise.outcome.subscribe().wait_for(Option::is_some).await;
        }
    };
    let timeout = timeout.filter(|_| recorded.is_none()).unwrap_or(Duration::MAX);
    let _ = tokio::time::timeout(timeout, all_ended).await;
    let timed_out = recorded.unwrap_or_else(|| {
        let running = promises.iter().filter(|promise| promise.outcome.borrow().is_none());
        running.map(|promise| promise.path.clone()).collect()
    });
    if !timed_out.is_empty() {
        dispatcher.record_observation(&context, serde_json::json!(timed_out));
    }
    timed_out
}

impl Promise {
    /// Returns the promise behind a `Future`, and `None` for any other value.
    fn of(value: &Value) -> Option<Arc<Self>> {
        let Value::Future(future) = value else { return None };
        future.clone().downcast().ok()
    }

    /// Hands the outcome to a `wait`, or a timeout error if the block is among `timed_out`.
    fn collect(&self, timed_out: &[StepPath]) -> BlockOutcome {
        let result = self.outcome.borrow().clone().filter(|_| !timed_out.contains(&self.path));
        let Some(result) = result else {
            let msg = format!("{} did not end in time", self.name);
            let error = Error::new(kind::FUTURE_TIMEOUT, msg)
                .hint("it is still running; give wait() longer");
            return BlockOutcome { path: None, result: Err(error) };
        };
        self.is_collected.store(true, Ordering::Relaxed);
        BlockOutcome { path: Some(self.path.clone()), result }
    }
}

/// Returns the blocks' values as an array. If any block failed, so does the call, unless
/// `catches_errors` is set: then each error stands in the array in place of its block's value.
fn combine(
    fiber: &Fiber,
    call: &FunctionCall,
    outcomes: &[BlockOutcome],
    catches_errors: bool,
) -> Result<Value> {
    let errors = || outcomes.iter().filter_map(|outcome| outcome.result.as_ref().err());
    propagate_fatal(errors())?;
    let failed = || outcomes.iter().enumerate().filter(|(_, outcome)| outcome.result.is_err());
    let failed_paths = failed().filter_map(|(_, outcome)| outcome.path.clone());
    fiber.uncaught_failures.borrow_mut().extend(failed_paths);
    let values: Value =
        outcomes.iter().map(|outcome| outcome.result.clone().unwrap_or_else(Value::from)).collect();
    let Some(first) = errors().next() else { return Ok(values) };

    let function = call.function.name;
    let msg = format!(
        "the plan stopped: {} of {function} failed; the first says: {}",
        count(errors().count(), "block"),
        first.msg
    );
    // A step's own hint says that nothing ran after it, which holds only for its block.
    let hint = match first.kind {
        kind::RUN_FAILURE | kind::APPLY_FAILURE => {
            Some("the other blocks went on; fix what the failed targets report".into())
        }
        _ => first.hint.clone(),
    };
    let mut error = Error::new(kind::PARALLEL_FAILURE, msg)
        .detail("action", function)
        .detail("failed_indices", Vec::from_iter(failed().map(|(index, _)| index)))
        .rich_detail("results", values.to_model())
        .hint_if(hint);
    if let Some(place) = &first.place {
        error = error.at(place);
    }
    if catches_errors { fiber.catch(error).map(|_| values) } else { Err(error) }
}

/// Fails if one of these background blocks failed and no `wait` handed its error to the plan.
pub fn check_uncollected(ended: &[Arc<Promise>]) -> Result<()> {
    let failures = Vec::from_iter(
        ended
            .iter()
            .filter_map(|promise| Some((promise, promise.outcome.borrow().clone()?.err()?))),
    );
    propagate_fatal(failures.iter().map(|(_, error)| error))?;
    let mut errors = Errors::default();
    for (promise, error) in failures {
        if !promise.is_collected.load(Ordering::Relaxed) {
            let context = format!("{} failed, and nothing waited for it", promise.name);
            errors.add(error.context(context).hint(
                "the rest of the plan went on meanwhile; give the block's future to wait(), \
                 with `_catch_errors` if it may fail",
            ));
        }
    }
    errors.finish()
}

/// Fails with the most informative of the errors that no plan may catch, if there is one. A
/// refusal to resume comes first, and the error of a block that was merely cancelled comes last.
fn propagate_fatal<'a>(errors: impl Iterator<Item = &'a Error>) -> Result<()> {
    let rank = |error: &&Error| (error.kind != kind::NOT_RESUMABLE, error.kind == kind::CANCELLED);
    errors.filter(|error| is_fatal(error)).min_by_key(rank).cloned().map_or(Ok(()), Err)
}
