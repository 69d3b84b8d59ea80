//! Wires an attempt at a run, the first or a resume, to the journal's folder, the signals and the
//! exit status.

use std::rc::Rc;
use std::sync::Arc;

use super::{request, rerun};
use crate::cli::context::{Context, ResumedRun};
use crate::cli::{Conclusion, ExitStatus, system};
use crate::dispatch::{Attempt, AttemptOutcome, Dispatcher, Failure, GivenSecret, Mode, Setup};
use crate::inventory::Inventory;
use crate::journal::{Ending, Journal, RunInvocation};
use crate::model::{Event, Result, RunInfo, Value, Warning, first_and_others, kind};
use crate::output::{Outcome, ReturnValue};
use crate::shell::posix::quote;

/// Runs `work` as the first attempt at a new run, or as a resume if the context has a run to
/// resume.
pub async fn run(
    context: &Context<'_>,
    (invocation, given_secrets): (RunInvocation, Vec<GivenSecret>),
    noop: bool,
    inventory: &Arc<Inventory>,
    work: impl AsyncFn(&Dispatcher) -> Result<Value, Failure>,
) -> Result<Conclusion> {
    let setup = setup(context, &invocation, noop, inventory, given_secrets);
    let attempt = match &context.resumed {
        Some(resumed) => {
            let overtakers = overtakers(context, resumed, inventory)?;
            Attempt::resume(setup.clone(), resumed.recorded.clone(), overtakers, &work).await?
        }
        None => Attempt::first(setup.clone()),
    };
    let journal = async || {
        Ok(match &context.resumed {
            Some(ResumedRun { journal, .. }) => journal.clone(),
            None if noop => Rc::default(),
            None => Rc::new(new_journal(context)?),
        })
    };
    carry_out(context, &setup, attempt, journal, invocation, work).await
}

/// Returns the inputs of an attempt at the run that `invocation` describes.
pub fn setup(
    context: &Context,
    invocation: &RunInvocation,
    noop: bool,
    inventory: &Arc<Inventory>,
    given_secrets: Vec<GivenSecret>,
) -> Setup {
    let run_context = context.run_context();
    let executor = Rc::new(context.executor(invocation.subject.has_steps(), &run_context));
    let store = context.store();
    Setup {
        mode: if noop { Mode::DryRun } else { Mode::Real },
        executor,
        context: run_context,
        inventory: inventory.clone(),
        overrides: context.resumed.as_ref().map(|it| it.overrides.clone()).unwrap_or_default(),
        given_secrets,
        hasher: Rc::default(),
        claims: store.is_usable.then(|| store.rollout_claims()),
        operator: system::operator(&context.workstation),
    }
}

/// Makes an attempt that is ready, with the journal that `open_journal` returns. It is a resume if
/// that journal has any lines.
pub async fn carry_out(
    context: &Context<'_>,
    setup: &Setup,
    attempt: Attempt,
    open_journal: impl AsyncFnOnce() -> Result<Rc<Journal>>,
    invocation: RunInvocation,
    work: impl AsyncFn(&Dispatcher) -> Result<Value, Failure>,
) -> Result<Conclusion> {
    let Setup { context: run_context, executor, inventory, .. } = setup;
    let has_steps = invocation.subject.has_steps();
    let noop = setup.mode == Mode::DryRun;
    let store = context.store();
    let _signals = system::forward_signals(run_context);
    let journal = open_journal().await?;
    let is_resume = journal.lines() > 0;
    context.events.emit(Event::RunStarted(RunInfo {
        id: journal.id.clone(),
        title: invocation.subject.title(),
        is_resume,
        is_dry_run: noop,
    }));
    let mut run_id = journal.id.clone();
    let resumable = run_id.as_ref().filter(|_| !request::is_masked(&invocation.subject));
    let resume = resumable.map(|id| resume_command(context, id, &invocation));
    let selection = invocation.targets.clone();
    let outcome = attempt.run(journal, invocation, &work).await;

    // A run that was refused before it did anything leaves nothing for a resume to pick up.
    let was_refused = outcome.as_ref().map_or(true, |outcome| {
        !outcome.has_acted && outcome.error.as_ref().is_some_and(|it| it.kind == kind::LOCKED)
    });
    if let Some(id) = run_id.take_if(|_| was_refused && !is_resume)
        && store.remove(&id).is_ok()
    {
        let text = format!("The run {id} did nothing, so it is not kept in the history.");
        context.events.emit(Event::Notice(text));
    }
    let outcome = outcome?;
    if !(was_refused || (has_steps && noop)) {
        let selected = selection.filter(|_| !outcome.unfinished.is_empty()).map(|selection| {
            inventory.list(&[selection]).into_iter().flatten().map(|it| it.name).collect()
        });
        rerun::record(context, &outcome, selected.as_ref(), run_id.as_deref());
    }
    executor.close().await;
    let resume = resume.filter(|_| run_id.is_some());
    let reports_change = context.flags.run.detailed_exitcodes && outcome.has_changed;
    let mut conclusion =
        conclude(outcome, has_steps, run_context.interrupt.is_stopping(), run_id, resume);
    if reports_change && matches!(conclusion.exit, ExitStatus::Success) {
        conclusion.exit = ExitStatus::Changed;
    }
    Ok(conclusion)
}

/// Turns the outcome of an attempt into what is printed, and an exit status.
fn conclude(
    outcome: AttemptOutcome,
    has_steps: bool,
    is_interrupted: bool,
    run_id: Option<String>,
    resume: Option<String>,
) -> Conclusion {
    let AttemptOutcome { ending, value, error, results, is_stuck, .. } = outcome;
    let exit = match ending {
        _ if is_interrupted => ExitStatus::Interrupted,
        Ending::Succeeded if error.is_none() => ExitStatus::Success,
        _ => ExitStatus::Failure,
    };
    let has_stopped = error.as_ref().is_some_and(|error| error.kind != kind::TARGETS_DROPPED);
    let resume = resume.filter(|_| (has_stopped && !is_stuck) || ending == Ending::Interrupted);
    let outcome = match (error, run_id) {
        (Some(error), Some(id)) => Outcome::Failed(error.in_run(&id)),
        (Some(error), None) => Outcome::Failed(error),
        (None, _) if has_steps => {
            let shown = results.is_some() || value.is_null();
            Outcome::Returned { value: ReturnValue::new(&value, results), shown }
        }
        (None, _) => Outcome::Acted,
    };
    Conclusion { outcome, exit, resume }
}

/// Returns a clause for each later run that has done the same thing to the same machines.
fn overtakers(
    context: &Context,
    resumed: &ResumedRun,
    inventory: &Inventory,
) -> Result<Vec<String>> {
    let ResumedRun { journal, recorded, .. } = resumed;
    let Some(id) = journal.id.as_ref().filter(|_| recorded.ending != Some(Ending::Succeeded))
    else {
        return Ok(Vec::new());
    };
    let is_same_machine = |(name, machine): &(&String, &Option<String>)| {
        let now = || inventory.preview(&[name]).ok()?.first().map(|it| it.machine_identity());
        !inventory.is_excluded(name)
            && machine.as_ref().is_none_or(|machine| now().is_none_or(|now| now == *machine))
    };
    let mut clauses = Vec::new();
    for other in context.store().overtakers(id, recorded)? {
        let names =
            Vec::from_iter(other.targets.iter().filter(is_same_machine).map(|(name, _)| name));
        let Some(first) = names.first() else { continue };
        let targets = first_and_others(first, names.len());
        clauses.push(format!("the later run {} has overtaken it on {targets}", other.id));
    }
    Ok(clauses)
}

/// Creates the journal of a new run. If there is nowhere to write, the run goes on without one.
fn new_journal(context: &Context) -> Result<Journal> {
    let store = context.store();
    if store.is_usable {
        return store.create();
    }
    let msg = "this run has no journal, and cannot be resumed: neither the project nor your home \
               folder can be written; set XDG_STATE_HOME to a folder that can";
    context.events.warn(Warning::new("no_journal", msg));
    Ok(Journal::default())
}

/// Returns the command that resumes the run, with `...` for each secret that must be given again.
fn resume_command(context: &Context, id: &str, invocation: &RunInvocation) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./".contains(c);
    let word = |text: &str| if text.chars().all(is_plain) { text.to_owned() } else { quote(text) };
    let mut words = vec![format!("volley plan resume {id}")];
    if context.flags.common.project.is_some() {
        words.push(format!("--project {}", word(&context.project.root.to_string_lossy())));
    }
    words.extend(invocation.withheld.iter().map(|name| format!("{}=...", word(name))));
    words.extend(invocation.variables.iter().map(|name| format!("--env-var {name}=...")));
    words.join(" ")
}
