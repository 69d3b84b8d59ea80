//! One attempt at a run, the first or a resume, from its first record to its last.
//!
//! A resume rehearses the work against the journal, and is refused there if the two do not fit. It
//! then collects the outcomes that targets have kept, rehearses again with those, and only then
//! sends anything.

use std::pin::pin;
use std::rc::Rc;

use futures_util::future::{Either, join, select};
use tokio::time::Instant;
use tracing::info;

use super::replay::{self, Rehearsal};
use super::{Dispatcher, Failure, Mode, Setup};
use crate::journal::{Ending, Journal, Record, ResumeState, RunInvocation};
use crate::model::{Error, Event, Result, ResultSet, StepPath, Value};

const STUCK_HINT: &str = "the plan has already acted on a failure that it caught, so every resume \
                          replays that failure; start a new run";

/// An attempt that is ready to run. If it is a resume, it has passed its first rehearsal.
pub struct Attempt {
    setup: Setup,
    recorded: ResumeState,
    /// What the first rehearsal found. Only a resume has one.
    rehearsal: Option<Rehearsal>,
}

/// How an attempt ended.
pub struct AttemptOutcome {
    pub ending: Ending,
    /// What the plan returned, or the results of the one action.
    pub value: Value,
    /// What stopped the attempt. Failed targets alone are not an error.
    pub error: Option<Error>,
    /// The results that the plan returned, or those of the step that stopped it.
    pub results: Option<ResultSet>,
    /// The results of the steps from whose failures the plan went on by a budget or by dropping.
    pub tolerated: Vec<ResultSet>,
    /// Whether any action has changed its target or would, or was to say so and could not.
    pub has_changed: bool,
    /// The targets that were taken only part of the way.
    pub unfinished: Vec<String>,
    /// Whether the attempt may have sent anything.
    pub has_acted: bool,
    /// Whether every further resume would end in the same way.
    pub is_stuck: bool,
}

impl Attempt {
    /// Prepares the first attempt at a new run.
    pub fn first(setup: Setup) -> Self {
        Self { setup, recorded: ResumeState::default(), rehearsal: None }
    }

    /// Prepares a resume by rehearsing `work`. Fails, having sent and written nothing, if the run
    /// cannot be resumed. `differences` are the changes since the last attempt that the caller has
    /// found, each worded as a clause for the operator.
    pub async fn resume(
        setup: Setup,
        recorded: ResumeState,
        differences: Vec<String>,
        work: &impl AsyncFn(&Dispatcher) -> Result<Value, Failure>,
    ) -> Result<Self> {
        let dispatcher = rehearsal_dispatcher(&setup, recorded.clone());
        dispatcher.replay.borrow_mut().differences.extend(differences);
        let rehearsal = Rehearsal::run(dispatcher, work).await?;
        Ok(Self { setup, recorded, rehearsal: Some(rehearsal) })
    }

    /// Runs `work`, which evaluates the plan or runs the one action. Fails only if the journal
    /// cannot be begun, in which case nothing has been done.
    pub async fn run(
        self,
        journal: Rc<Journal>,
        invocation: RunInvocation,
        work: &impl AsyncFn(&Dispatcher) -> Result<Value, Failure>,
    ) -> Result<AttemptOutcome> {
        let started = Instant::now();
        let log_name = journal.id.as_ref().map_or("run".into(), |id| format!("run {id}"));
        info!("{log_name} started: {}", invocation.subject.title());

        let is_plan = invocation.subject.is_plan();
        let left_unfinished = journal.history().unfinished_targets();
        let dispatcher = Dispatcher::new(self.setup, journal, self.recorded);
        dispatcher.progress.borrow_mut().inherit(&left_unfinished);
        dispatcher.record(&Record::Start(invocation));
        dispatcher.sync().await?;

        let prepared = match self.rehearsal {
            Some(rehearsal) => prepare_resume(&dispatcher, rehearsal, work).await,
            None => Ok(()),
        };
        let returned = match prepared {
            Ok(()) => with_prompt_releases(&dispatcher, pin!(work(&dispatcher))).await,
            Err(refusal) => {
                dispatcher.leave_unfinished(&StepPath::root(), None);
                Err(refusal.into())
            }
        };

        record_excluded_as_unfinished(&dispatcher, left_unfinished);
        let outcome = finish(&dispatcher, returned, is_plan).await;
        dispatcher.locks.release_all().await;
        info!("{log_name} finished in {:.3?}: {:?}", started.elapsed(), outcome.ending);
        Ok(outcome)
    }
}

/// Runs `work`, and meanwhile syncs the journal whenever an outcome in a pool is waiting for that.
async fn with_prompt_releases<T>(dispatcher: &Dispatcher, work: impl Future<Output = T>) -> T {
    let (is_working, mut has_ended) = tokio::sync::oneshot::channel::<()>();
    let work = async {
        let _is_working = is_working;
        work.await
    };
    // A sync is never dropped half way, which could lose its error. The journal keeps that error.
    let sync = async {
        while let Either::Right(_) =
            select(&mut has_ended, pin!(dispatcher.links.pooled_release_is_due())).await
        {
            let _ = dispatcher.sync().await;
        }
    };
    join(work, sync).await.0
}

/// Returns a dispatcher that sends nothing, and whose journal keeps nothing.
fn rehearsal_dispatcher(setup: &Setup, recorded: ResumeState) -> Dispatcher {
    Dispatcher::new(Setup { mode: Mode::Rehearsal, ..setup.clone() }, Rc::default(), recorded)
}

/// Collects the outcomes that the first rehearsal found to be missing, and rehearses again with
/// them, since they may take the plan further.
async fn prepare_resume(
    dispatcher: &Dispatcher,
    mut rehearsal: Rehearsal,
    work: &impl AsyncFn(&Dispatcher) -> Result<Value, Failure>,
) -> Result<()> {
    rehearsal.differences.warn_of_each(&dispatcher.events);
    if !rehearsal.uncollected.is_empty() && dispatcher.mode() == Mode::Real {
        replay::collect_all(dispatcher, &rehearsal.uncollected).await;
        let second = rehearsal_dispatcher(&dispatcher.setup, dispatcher.recorded.borrow().clone());
        second.replay.borrow_mut().collected = dispatcher.replay.borrow().collected.clone();
        let rehearsed = Rehearsal::run(second, work).await;
        // An interrupt would cut the rehearsal short, and the real pass sends nothing anyway.
        if !dispatcher.stops.must_stop(None) {
            rehearsal = rehearsed?;
        }
    }
    dispatcher.replay.borrow_mut().refreshes = rehearsal.refreshes;
    Ok(())
}

/// Records that those of `targets` which this attempt excludes are still unfinished, however far
/// it has got with the others.
fn record_excluded_as_unfinished(dispatcher: &Dispatcher, mut targets: Vec<String>) {
    targets.retain(|name| dispatcher.setup.inventory.is_excluded(name));
    if !targets.is_empty() {
        dispatcher.journal.write(&Record::Unfinished { targets });
    }
}

/// Judges how the attempt has ended from what its work `returned`, and writes its last records.
async fn finish(
    dispatcher: &Dispatcher,
    returned: Result<Value, Failure>,
    is_plan: bool,
) -> AttemptOutcome {
    let (value, results, error) = match returned {
        Ok(value) => (value.clone(), results_in(&value), dispatcher.stops.reason()),
        Err(Failure { error, results }) => (Value::Null, results, Some(error)),
    };
    let progress = dispatcher.progress.take();
    let has_failed_targets = !progress.tolerated.is_empty()
        || (!is_plan && results.as_ref().is_some_and(|results| !results.ok()));
    let ending = if error.is_none() && !has_failed_targets {
        Ending::Succeeded
    } else if dispatcher.context().interrupt.is_stopping() {
        Ending::Interrupted
    } else {
        Ending::Failed
    };
    let is_stuck = !progress.has_tried
        && progress.has_replayed_caught_failure
        && ending == Ending::Failed
        && error.as_ref().is_some_and(|error| {
            Failure::from(error.clone()).can_be_caught() && !error.kind.is_step_failure()
        });
    let error = error.map(|error| if is_stuck { error.hint(STUCK_HINT) } else { error });

    let journal = &dispatcher.journal;
    let unfinished = if error.is_some() { progress.unfinished_targets() } else { Vec::new() };
    if !unfinished.is_empty() {
        journal.write(&Record::Unfinished { targets: unfinished.clone() });
        dispatcher.events.emit(Event::Unfinished { targets: unfinished.clone() });
    }
    if ending == Ending::Succeeded {
        dispatcher.deferred.borrow_mut().write_all_caught_failures();
    }
    let counts = Some(journal.history().counts());
    let stored_error = error
        .as_ref()
        .map(|error| dispatcher.secrets().error_for_journal(&error.to_json_without_results()));
    journal.write(&Record::End { ending, error: stored_error, counts });
    let sync_error = dispatcher.sync().await.err();
    AttemptOutcome {
        ending,
        value,
        error: error.or(sync_error),
        results,
        tolerated: progress.tolerated,
        has_changed: progress.has_changed,
        unfinished,
        has_acted: progress.has_written_intent,
        is_stuck,
    }
}

/// Returns the results that `value` consists of, if it is a step's results or a list of results.
fn results_in(value: &Value) -> Option<ResultSet> {
    let as_result = |item: &Value| match item {
        Value::Result(result) if !result.is_of_container() => Some(result.clone()),
        _ => None,
    };
    match value {
        Value::ResultSet(results) => Some(results.clone()),
        Value::Array(items) if !items.is_empty() => items.iter().map(as_result).collect(),
        _ => None,
    }
}
