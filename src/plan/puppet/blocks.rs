//! The functions that run a block: at the same time as others, again and again, or to catch its
//! failure.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::watch;

use super::fiber::Fiber;
use super::options::{Options, seconds};
use crate::dispatch::{Mode, fan_out};
use crate::model::{Error, Errors, Result, StepPath, count, kind};
use crate::plan::run::frame::Failure;
use crate::puppet::{self, Closure, Evaluator, Flow, FunctionCall, Stop, Type, Value, eval_error};

/// That have begun and not ended, in the whole run.
const MAX_FIBERS: usize = 100_000;
/// Of the calls and expressions around one.
const MAX_DEPTH: usize = 1000;

/// What a `Future` holds.
pub struct Promise {
    name: String,
    path: StepPath,
    outcome: watch::Sender<Option<Result<Value>>>,
    /// Whether a `wait` has given the outcome to the plan. One that timed out has not.
    is_collected: AtomicBool,
}

pub struct Launch {
    block: Closure,
    depth: usize,
    promise: Arc<Promise>,
}

impl Fiber<'_> {
    pub(super) async fn control(&self, evaluator: Evaluator<'_>, call: &FunctionCall<'_>) -> Flow {
        match (call.usage.name(), &call.arguments[..], &call.block) {
            ("fail_plan", all, None) => Err(failure(all, call)?.into()),
            ("without_default_logging", [], Some(block)) => block.run(evaluator, Vec::new()).await,
            ("catch_errors", kinds @ ([] | [Value::Array(_)]), Some(block)) => {
                kinds.iter().try_for_each(Value::require_whole)?;
                let is_wanted = |error: &Error| {
                    kinds.is_empty() || Value::flatten(kinds).contains(&error.kind.as_str().into())
                };
                match block.run(evaluator, Vec::new()).await {
                    Err(Stop::Error(error)) if is_wanted(&error) => Ok(self.catch(error)?.into()),
                    outcome => outcome,
                }
            }
            ("ctrl::do_until", [] | [Value::Hash(_)], Some(block)) => {
                self.do_until(evaluator, block, Options::split(&call.arguments).1).await
            }
            ("parallelize", [items], Some(block)) => {
                let (path, items) = (self.next_path(), puppet::items(items)?);
                self.admit(items.len(), evaluator.depth)?;
                let paths = Vec::from_iter((1..=items.len()).map(|number| path.child(number)));
                self.run.dispatcher.begin_parallel(&path);
                let each = items.into_iter().zip(&paths).map(|(item, path)| {
                    self.run_concurrently(block, vec![item], path, evaluator.depth)
                });
                let outcomes = fan_out(usize::MAX, each).await;
                let was_stopped = |error: &Error| !Failure::from(error.clone()).can_be_caught();
                if !outcomes.iter().any(|outcome| outcome.as_ref().is_err_and(was_stopped)) {
                    self.latest_call.replace(Some(call.span.clone()));
                }
                Ok(self.gather(
                    "parallelize",
                    paths.into_iter().map(Some).zip(outcomes).collect(),
                    false,
                )?)
            }
            ("background", name @ ([] | [Value::String(_)]), Some(block)) => {
                self.admit(1, evaluator.depth)?;
                let name = name.first().map_or_else(
                    || format!("the block at {}", call.span),
                    |name| format!("'{name}'"),
                );
                let promise = Arc::new(Promise {
                    name,
                    path: self.next_path(),
                    outcome: watch::Sender::new(None),
                    is_collected: false.into(),
                });
                self.promises.borrow_mut().push(promise.clone());
                // Since it sees only earlier futures, no two can wait for each other.
                let _ = self.launches.send(Launch {
                    block: block.detached(),
                    depth: evaluator.depth,
                    promise: promise.clone(),
                });
                Ok(Value::Future(promise))
            }
            ("wait", all, None) => Ok(self.wait(all, call).await?),
            (_, all, _) => {
                all.iter().try_for_each(Value::require_whole)?;
                Err(call.misuse().into())
            }
        }
    }

    async fn do_until(
        &self,
        evaluator: Evaluator<'_>,
        block: &Closure,
        mut options: Options,
    ) -> Flow {
        let limit = options.number("limit")?.filter(|limit| *limit > 0.0);
        let interval = options.seconds("interval")?.unwrap_or_default();
        options.refuse_typos(&["limit", "interval"])?;
        let mut tries = 0.0;
        loop {
            let value = block.run(evaluator, Vec::new()).await?.known()?;
            tries += 1.0;
            if value.is_true()
                || limit.is_some_and(|limit| tries >= limit)
                || self.run.dispatcher.mode() == Mode::DryRun
            {
                return Ok(value);
            }
            self.sleep(interval).await?;
        }
    }

    /// Past a limit the whole run is stopped, or each sibling would run into it in turn.
    fn admit(&self, more: usize, depth: usize) -> Result<()> {
        let fibers = &self.run.runner.shared.fibers;
        if fibers.get() + more > MAX_FIBERS || depth > MAX_DEPTH {
            let msg = format!(
                "more than {MAX_FIBERS} blocks would run at once, or they are nested too deeply"
            );
            let error = eval_error(
                msg,
                "take the items in slices, and look for a block that starts itself",
            );
            return Err(self.run.dispatcher.abort(error));
        }
        fibers.update(|count| count + more);
        Ok(())
    }

    /// `return` ends only the block.
    async fn run_concurrently(
        &self,
        block: &Closure,
        arguments: Vec<Value>,
        path: &StepPath,
        depth: usize,
    ) -> Result<Value> {
        let fiber = self.child(path);
        let outcome = block.run(fiber.evaluator(depth), arguments).await.or_else(Stop::returned);
        if outcome.is_err() {
            let items = Vec::from_iter(block.lambda().parameters.iter().map(|it| it.name.as_str()));
            fiber.leave_unfinished(&block.lambda().body, &items);
        }
        self.run.runner.shared.fibers.update(|count| count - 1);
        outcome
    }

    pub(super) async fn fulfil(&self, Launch { block, depth, promise }: Launch) -> Arc<Promise> {
        promise.outcome.send_replace(Some(
            self.run_concurrently(&block, Vec::new(), &promise.path, depth).await,
        ));
        promise
    }

    async fn wait(&self, arguments: &[Value], call: &FunctionCall<'_>) -> Result<Value> {
        let (given, mut options) = Options::split(arguments);
        given.iter().try_for_each(Value::require_whole)?;
        let timeout = given.last().and_then(seconds);
        let promise = |value: &Value| {
            if let Value::Future(it) = value { it.clone().downcast::<Promise>().ok() } else { None }
        };
        let promises = match &given[..given.len() - usize::from(timeout.is_some())] {
            [] => self.promises.borrow().clone(),
            futures => Value::flatten(futures)
                .iter()
                .map(promise)
                .collect::<Option<_>>()
                .ok_or_else(|| call.misuse())?,
        };
        let all = async {
            for promise in &promises {
                let _ = promise.outcome.subscribe().wait_for(Option::is_some).await;
            }
        };
        // What an earlier attempt found too slow stays so, although it is replayed at once.
        let note = self.next_observation_path("wait");
        let context = self.context.at(&note);
        let recalled = self
            .run
            .dispatcher
            .recorded_observation(&context)
            .and_then(|late| serde_json::from_value::<Vec<StepPath>>(late).ok());
        let _ = tokio::time::timeout(
            timeout.filter(|_| recalled.is_none()).unwrap_or(Duration::MAX),
            all,
        )
        .await;
        let pending =
            promises.iter().filter(|it| it.outcome.borrow().is_none()).map(|it| it.path.clone());
        let late = recalled.unwrap_or_else(|| pending.collect());
        if !late.is_empty() {
            self.run.dispatcher.record_observation(&context, serde_json::json!(late));
        }
        let outcome = |promise: &Arc<Promise>| {
            let outcome =
                promise.outcome.borrow().clone().filter(|_| !late.contains(&promise.path));
            promise.is_collected.fetch_or(outcome.is_some(), Ordering::Relaxed);
            let too_late = || {
                Error::new(kind::FUTURE_TIMEOUT, format!("{} did not end in time", promise.name))
                    .hint("it is still running; give wait() longer")
            };
            // One that is still running has no failure of its own to pass.
            (
                outcome.is_some().then(|| promise.path.clone()),
                outcome.unwrap_or_else(|| Err(too_late())),
            )
        };
        self.gather("wait", promises.iter().map(outcome).collect(), options.flag("_catch_errors")?)
    }

    /// Their values; or with `catches`, their errors too.
    fn gather(
        &self,
        function: &str,
        outcomes: Vec<(Option<StepPath>, Result<Value>)>,
        catches: bool,
    ) -> Result<Value> {
        let errors = || outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().err());
        refuse_fatal(errors())?;
        let failed = outcomes.iter().enumerate().filter(|(_, (_, outcome))| outcome.is_err());
        self.failures.borrow_mut().extend(failed.clone().filter_map(|(_, (path, _))| path.clone()));
        let values: Value = outcomes
            .iter()
            .map(|(_, outcome)| outcome.clone().unwrap_or_else(Value::from))
            .collect();
        let Some(first) = errors().next() else { return Ok(values) };
        let msg = format!(
            "the plan stopped: {} of {function} failed; the first says: {}",
            count(errors().count(), "block"),
            first.msg
        );
        let error = Error::new(kind::PARALLEL_FAILURE, msg)
            .detail("action", function)
            .detail("failed_indices", Vec::from_iter(failed.map(|(index, _)| index)));
        // A step's own hint says that nothing ran after it, which holds only for its block.
        let hint = match first.kind {
            kind::RUN_FAILURE => {
                Some("the other blocks went on; mend what the failed targets report".into())
            }
            _ => first.hint.clone(),
        };
        let error = error.rich_detail("results", values.to_model()).hint_if(hint);
        let error = first.place.iter().fold(error, Error::at);
        if catches { self.catch(error).map(|_| values) } else { Err(error) }
    }

    /// Fails if any of these blocks did, and the plan has not been told.
    pub(super) fn review(&self, ended: &[Arc<Promise>]) -> Result<()> {
        let failed = Vec::from_iter(
            ended.iter().filter_map(|it| Some((it, it.outcome.borrow().clone()?.err()?))),
        );
        refuse_fatal(failed.iter().map(|(_, error)| error))?;
        let mut errors = Errors::default();
        for (promise, error) in failed {
            if !promise.is_collected.load(Ordering::Relaxed) {
                let what = format!("{} failed, and nothing waited for it", promise.name);
                errors.add(error.context(what).hint(
                    "the rest of the plan went on meanwhile; give the block's future to wait(), \
                     with `_catch_errors` if it may fail",
                ));
            }
        }
        errors.finish()
    }
}

/// Gives the one that says most: a block that was only stopped comes last.
fn refuse_fatal<'a>(errors: impl Iterator<Item = &'a Error>) -> Result<()> {
    let fatal = errors.filter(|error| !Failure::from((*error).clone()).can_be_caught());
    fatal
        .min_by_key(|error| (error.kind != kind::NOT_RESUMABLE, error.kind == kind::CANCELLED))
        .cloned()
        .map_or(Ok(()), Err)
}

fn failure(arguments: &[Value], call: &FunctionCall) -> Result<Error> {
    let made = match arguments {
        [Value::Error(error)] => return Ok((**error).clone()),
        [msg, rest @ ..] if msg.as_str().is_some() || msg.unknown().is_some() => {
            let kind = rest
                .first()
                .filter(|kind| !kind.is_undef())
                .cloned()
                .unwrap_or(kind::PLAN_FAILURE.as_str().into());
            let shown = |value: &Value| {
                if value.unknown().is_some() { Value::Undef } else { value.clone() }
            };
            let parts = Vec::from_iter(
                [msg.to_string().into(), kind].into_iter().chain(rest.iter().skip(1).map(shown)),
            );
            Type::built_in("Error").and_then(|kind| puppet::new(&kind, &parts).ok())
        }
        _ => None,
    };
    if let Some(Value::Error(error)) = made { Ok((*error).clone()) } else { Err(call.misuse()) }
}
