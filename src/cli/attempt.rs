//! One attempt at a run, the first or a resume: its journal, its signals and how it ends.

use std::rc::Rc;
use std::sync::Arc;

use super::context::{Context, Resumed};
use super::{Conclusion, Exit, rerun, system};
use crate::dispatch::{Dispatcher, Mode, Setup};
use crate::exec::Executor;
use crate::inventory::Inventory;
use crate::journal::{Ending, Invocation, Journal, Secrets, Subject};
use crate::model::{Event, Json, Result, ResultSet, Value, Warning};
use crate::output::Outcome;
use crate::plan::Failure;
use crate::shell::posix::quote;

/// On a resume, `work` is first rehearsed against the journal.
pub async fn make(
    context: &Context<'_>,
    (invocation, secrets): (Invocation, Secrets),
    noop: bool,
    inventory: &Arc<Inventory>,
    work: impl AsyncFn(&Dispatcher) -> Result<Value, Failure>,
) -> Result<Conclusion> {
    let is_plan = matches!(invocation.subject, Subject::Plan(_));
    let run = context.run_context();
    let executor = Rc::new(context.executor(is_plan, &run));
    let mode = if noop { Mode::DryRun } else { Mode::Real };
    let (past, doubts) =
        context.resumed.as_ref().map(|it| (it.past.clone(), it.doubts.clone())).unwrap_or_default();
    let setup = Setup {
        mode,
        executor: executor.clone(),
        context: run.clone(),
        inventory: inventory.clone(),
        past,
        doubts,
        secrets,
    };
    if context.resumed.is_some() {
        let rehearsal =
            Dispatcher::new(Setup { mode: Mode::Rehearsal, ..setup.clone() }, Arc::default());
        let failure = inventory.on_trial(work(&rehearsal)).await.err();
        rehearsal.check_rehearsal(failure.map(|failure| failure.error))?;
    }
    let _signals = system::forward_signals(&run);
    let journal = match &context.resumed {
        Some(Resumed { journal, .. }) => {
            context.events.emit(Event::Resumed { id: journal.id.clone().unwrap_or_default() });
            journal.clone()
        }
        None if noop => Arc::default(),
        None => Arc::new(new_journal(context)?),
    };
    let dispatcher = Dispatcher::new(setup, journal);
    let resume = dispatcher.run_id().map(|id| resume_command(context, id, &invocation));
    dispatcher.begin(invocation).await?;

    let (value, results, error) = match work(&dispatcher).await {
        Ok(value) => (value.to_json(), results_in(&value), None),
        Err(Failure { error, results }) => (Json::Null, results, Some(error)),
    };
    let (tolerated, is_interrupted) = (dispatcher.tolerated(), run.interrupt.is_stopping());
    let has_failures =
        !tolerated.is_empty() || (!is_plan && results.as_ref().is_some_and(|it| !it.ok()));
    let ending = match error.is_some() || has_failures {
        false => Ending::Succeeded,
        true if is_interrupted => Ending::Interrupted,
        true => Ending::Failed,
    };
    let unwritten = dispatcher.end(ending, error.as_ref()).await.err();
    let error = match (error, dispatcher.run_id()) {
        (error, Some(id)) => error.or(unwritten).map(|error| error.in_run(id)),
        (error, None) => error,
    };
    if !(is_plan && noop) {
        rerun::record(context, &Vec::from_iter(tolerated.into_iter().chain(results.clone())));
    }
    executor.close().await;

    let exit = match error.is_some() || has_failures {
        _ if is_interrupted => Exit::Interrupted,
        true => Exit::Failure,
        false => Exit::Success,
    };
    let resume = resume.filter(|_| error.is_some() || ending == Ending::Interrupted);
    let outcome = match error {
        Some(error) => Outcome::Failed(error),
        None if is_plan => {
            let shown = results.is_some() || value.is_null();
            Outcome::Returned { value, shown }
        }
        None => Outcome::Acted,
    };
    Ok(Conclusion { outcome, exit, resume })
}

/// A step's results, or a list that has been picked from some.
fn results_in(value: &Value) -> Option<ResultSet> {
    let result = |item: &Value| if let Value::Result(it) = item { Some(it.clone()) } else { None };
    match value {
        Value::ResultSet(results) => Some(results.clone()),
        Value::Array(items) if !items.is_empty() => items.iter().map(result).collect(),
        _ => None,
    }
}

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

fn resume_command(context: &Context, id: &str, invocation: &Invocation) -> String {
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
