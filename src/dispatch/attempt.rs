//! One attempt at a run, the first or a resume, from its first record to its last.
//!
//! A resume rehearses the work against the journal, and is refused there if the two do not fit. It
//! then collects the outcomes that targets have kept, rehearses again with those, and only then
//! sends anything.

use std::rc::Rc;

use super::replay::Rehearsal;
use super::{Dispatcher, Failure, Mode, Setup};
use crate::journal::{Ending, Journal, Record, ResumeState, RunInvocation};
use crate::model::{Error, Event, Result, ResultSet, StepPath, Value, kind};

pub struct Attempt {
    setup: Setup,
    recorded: ResumeState,
    /// Only a resume has one.
    rehearsal: Option<Rehearsal>,
}

/// How an attempt ended.
pub struct AttemptOutcome {
    pub ending: Ending,
    /// What the plan returned, or the results of the one action.
    pub value: Value,
    pub error: Option<Error>,
    /// The results that it returned, or those of the step that stopped it.
    pub results: Option<ResultSet>,
    /// The results of the rollouts that had failures within their budgets.
    pub tolerated: Vec<ResultSet>,
    /// The targets that were taken only part of the way.
    pub unfinished: Vec<String>,
    /// Whether it may have sent anything.
    pub has_acted: bool,
    /// Whether every further resume would end in the same way.
    pub is_stuck: bool,
}

impl Attempt {
    pub fn first(setup: Setup) -> Self {
        Self { setup, recorded: ResumeState::default(), rehearsal: None }
    }

    /// Fails, having sent and written nothing, if the run cannot be resumed. `differences` are the
    /// changes in the world that the caller has found; each is a clause for the operator.
    pub async fn resume(
        setup: Setup,
        recorded: ResumeState,
        differences: Vec<String>,
        work: &impl AsyncFn(&Dispatcher) -> Result<Value, Failure>,
    ) -> Result<Self> {
        let dispatcher = Dispatcher::for_rehearsal(&setup, recorded.clone());
        dispatcher.replay.borrow_mut().differences.extend(differences);
        let rehearsal = dispatcher.rehearse(work).await?;
        Ok(Self { setup, recorded, rehearsal: Some(rehearsal) })
    }

    /// Fails only if the journal cannot be begun, in which case nothing has been done.
    pub async fn run(
        self,
        journal: Rc<Journal>,
        invocation: RunInvocation,
        work: &impl AsyncFn(&Dispatcher) -> Result<Value, Failure>,
    ) -> Result<AttemptOutcome> {
        let is_plan = invocation.subject.is_plan();
        let started = tokio::time::Instant::now();
        let name = journal.id.as_ref().map_or("run".into(), |id| format!("run {id}"));
        tracing::info!("{name} started: {}", invocation.subject.title());
        let dispatcher = Dispatcher::new(self.setup, journal, self.recorded);
        let left_unfinished = dispatcher.journal.history().unfinished_targets();
        dispatcher.progress.borrow_mut().inherit(&left_unfinished);
        dispatcher.write(&Record::Start(invocation));
        dispatcher.sync().await?;
        let prepared = match self.rehearsal {
            Some(rehearsal) => dispatcher.prepare_resume(rehearsal, work).await,
            None => Ok(()),
        };
        let outcome = match prepared {
            Ok(()) => work(&dispatcher).await,
            Err(refusal) => {
                dispatcher.leave_unfinished(&StepPath::root(), None);
                Err(refusal.into())
            }
        };
        dispatcher.record_excluded(left_unfinished);
        let outcome = dispatcher.end(outcome, is_plan).await;
        dispatcher.release_locks().await;
        tracing::info!("{name} finished in {:.3?}: {:?}", started.elapsed(), outcome.ending);
        Ok(outcome)
    }
}

impl Dispatcher {
    fn for_rehearsal(setup: &Setup, recorded: ResumeState) -> Self {
        Self::new(Setup { mode: Mode::Rehearsal, ..setup.clone() }, Rc::default(), recorded)
    }

    async fn prepare_resume(
        &self,
        mut rehearsal: Rehearsal,
        work: &impl AsyncFn(&Self) -> Result<Value, Failure>,
    ) -> Result<()> {
        self.announce_accepted(&rehearsal.differences);
        if !rehearsal.uncollected.is_empty() {
            self.collect_all(&rehearsal.uncollected).await;
            let again = Self::for_rehearsal(&self.setup, self.recorded.borrow().clone());
            again.replay.borrow_mut().collected = self.replay.borrow().collected.clone();
            // An interrupt would cut the rehearsal short, and the real pass sends nothing anyway.
            match again.rehearse(work).await {
                _ if self.must_stop(None) => {}
                second => rehearsal = second?,
            }
        }
        self.replay.borrow_mut().refreshes = rehearsal.refreshes;
        Ok(())
    }

    /// However far this attempt has got, it has not finished the targets that it excludes.
    fn record_excluded(&self, mut targets: Vec<String>) {
        targets.retain(|name| self.setup.inventory.is_excluded(name));
        if !targets.is_empty() {
            self.journal.write(&Record::Unfinished { targets });
        }
    }

    async fn end(&self, outcome: Result<Value, Failure>, is_plan: bool) -> AttemptOutcome {
        let (value, results, error) = match outcome {
            Ok(value) => (value.clone(), results_in(&value), self.stop_reason()),
            Err(Failure { error, results }) => (Value::Null, results, Some(error)),
        };
        let progress = self.progress.take();
        let has_failed_targets = !progress.tolerated.is_empty()
            || (!is_plan && results.as_ref().is_some_and(|results| !results.ok()));
        let ending = match error.is_some() || has_failed_targets {
            false => Ending::Succeeded,
            true if self.setup.context.interrupt.is_stopping() => Ending::Interrupted,
            true => Ending::Failed,
        };
        let is_stuck = !progress.has_tried
            && progress.has_replayed_caught_failure
            && ending == Ending::Failed
            && error.as_ref().is_some_and(|error| {
                Failure::from(error.clone()).can_be_caught() && error.kind != kind::RUN_FAILURE
            });
        let error = error.map(|error| if is_stuck { error.hint(STUCK_HINT) } else { error });

        let unfinished = if error.is_some() { progress.unfinished() } else { Vec::new() };
        if !unfinished.is_empty() {
            self.journal.write(&Record::Unfinished { targets: unfinished.clone() });
            self.events.emit(Event::Unfinished { targets: unfinished.clone() });
        }
        if ending == Ending::Succeeded {
            self.flush_all_caught_failures();
        }
        let counts = Some(self.journal.history().counts());
        let stored =
            error.as_ref().map(|error| self.secrets().keep_error(&error.to_json_without_results()));
        self.journal.write(&Record::End { ending, error: stored, counts });
        let unwritten = self.sync().await.err();
        AttemptOutcome {
            ending,
            value,
            error: error.or(unwritten),
            results,
            tolerated: progress.tolerated,
            unfinished,
            has_acted: progress.has_written_intent,
            is_stuck,
        }
    }
}

const STUCK_HINT: &str = "the plan has already acted on a failure that it caught, so every resume \
                          replays that failure; start a new run";

/// A step's results, or a list that has been picked from some.
fn results_in(value: &Value) -> Option<ResultSet> {
    let result = |item: &Value| if let Value::Result(it) = item { Some(it.clone()) } else { None };
    match value {
        Value::ResultSet(results) => Some(results.clone()),
        Value::Array(items) if !items.is_empty() => items.iter().map(result).collect(),
        _ => None,
    }
}
