//! The verbs that run one action: a command, a script, a task, an upload or a download.

use std::rc::Rc;
use std::sync::Arc;

use super::attempt;
use super::request::RunRequest;
use crate::cli::Conclusion;
use crate::cli::args::flags::BatchFlags;
use crate::cli::context::Context;
use crate::cli::target_selection::TargetSelection;
use crate::dispatch::{Dispatcher, Rollout, RolloutOutcome, StepContext};
use crate::exec::{Action, Environment};
use crate::journal::Subject;
use crate::model::{Error, Hash, JsonMap, Result, StepPath, Value, did_you_mean, kind};
use crate::plan::Failure;
use crate::task;

/// The fields of the result of a command or a script.
const OUTPUT_FIELDS: [&str; 4] = ["stdout", "stderr", "merged_output", "exit_code"];

/// Runs or resumes one action: on all its targets at once, or in batches.
pub async fn run(request: &RunRequest<'_>, context: &Context<'_>) -> Result<Conclusion> {
    request.refuse_masked(context)?;
    let environment = request.environment(context)?;
    let (action, given) = build(request, context, environment.clone())?;
    check_shown_field(&action, context)?;
    let selection_flags = TargetSelection::read(context)?;
    let selection = selection_flags.require_targets()?;
    let inventory = Arc::new(context.inventory(&selection_flags)?);
    selection_flags.check_certnames(&inventory, context)?;
    inventory.keep_undecided();
    let targets = &inventory.select(selection)?;
    inventory.check_narrowing()?;
    selection_flags.warn_if_none_chosen(context);
    targets.iter().try_for_each(|target| target.check_run_as(None))?;
    action.check(targets)?;
    let work = async |dispatcher: &Dispatcher| {
        // In a journal, the action is the first step of its run.
        let path = StepPath::root().child(1);
        let step = StepContext::alone(&path);
        let prepared = Rc::new(dispatcher.prepare(action.clone().into()));
        let RolloutOutcome { results, halt } = match request.batches.and_then(BatchFlags::policy) {
            Some(policy) => {
                let rollout = Rollout {
                    step,
                    label: prepared.label.clone(),
                    kind: action.kind(),
                    policy,
                    targets,
                    has_rollback: false,
                    has_always: false,
                };
                dispatcher.roll_out_action(&rollout, &prepared).await?
            }
            None => {
                let actions =
                    Vec::from_iter(targets.iter().map(|it| (it.clone(), prepared.clone())));
                let results = dispatcher.step(&step, &prepared.label, &actions).await;
                RolloutOutcome { results, halt: None }
            }
        };
        match halt {
            Some(error) => Err(Failure { error, results: Some(results) }),
            None => Ok(Value::ResultSet(results)),
        }
    };
    let invocation = request.invocation(context, &selection_flags, &given, &environment);
    attempt::run(context, invocation, request.noop, &inventory, work).await
}

/// Refuses a `--show` that is known to find nothing, since the output would be lost.
fn check_shown_field(action: &Action, context: &Context) -> Result<()> {
    match (action, context.flags.run.show.as_deref()) {
        (Action::Command { .. } | Action::Script(_), Some(field))
            if !OUTPUT_FIELDS.contains(&field) =>
        {
            let msg =
                format!("--show: the result of a {} has no field {field}", action.kind().name());
            let fields = format!("these exist: {}", OUTPUT_FIELDS.join(", "));
            Err(Error::new(kind::CLI, msg).hint(did_you_mean(field, OUTPUT_FIELDS, fields)))
        }
        _ => Ok(()),
    }
}

/// Returns the action, and those of its parameters that the operator gave.
fn build(
    request: &RunRequest,
    context: &Context,
    environment: Environment,
) -> Result<(Action, Hash)> {
    let modules = &context.project.modules;
    let workstation = &context.workstation;
    let action = match request.subject.clone() {
        Subject::Command(text) => Action::command(text.into(), environment),
        Subject::Script { script, arguments } => Action::script(
            modules.find_file(&script, workstation)?,
            arguments,
            JsonMap::new(),
            environment,
        ),
        Subject::Upload { source, destination } => {
            Action::upload(modules.find_file(&source, workstation)?, destination)
        }
        Subject::Download { source, destination } => {
            Action::download(source, workstation.expand(destination, &workstation.cwd))
        }
        // The other subjects have verbs of their own, and do not come here.
        Subject::Task(name)
        | Subject::Plan(name)
        | Subject::Rollback { plan: name, .. }
        | Subject::ApplyFile(name)
        | Subject::ApplyCode(name) => {
            let task = Arc::new(task::load(&name, modules, &context.events)?);
            if context.resumed.is_none() {
                modules.require_current(&task.module)?;
            }
            let given =
                request.parameters(context, |name, text| task.signature.coerce(name, text))?;
            let arguments = task.signature.bind(given.clone(), |_| None)?;
            let own = arguments.clone().into_iter().filter(|(name, _)| given.contains_key(name));
            return Ok((Action::task(task, arguments, request.noop)?, own.collect()));
        }
    };
    Ok((action?, Hash::new()))
}
