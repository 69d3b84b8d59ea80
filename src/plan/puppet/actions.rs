//! The functions that act on targets, and `run_plan`.
//!
//! Each call is one step in the journal, at the path that its fiber allocates. A failure on a
//! target fails the call, unless the call has `_catch_errors`.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::apply;
use super::fiber::Fiber;
use super::functions::{Implementation, PlanFunction};
use super::inventory::target_names;
use super::options::Options;
use crate::dispatch::{ActionSpec, PreparedAction, Wait};
use crate::exec::{Action, check_variable_name};
use crate::model::{self, Hash, Result, ResultSet, StepPath, Target};
use crate::plan::run::action::to_environment;
use crate::plan::run::frame::{Failure, InheritedContext};
use crate::project::Location;
use crate::puppet::{Effect, Flow, FunctionCall, Host, Value, eval_error};

pub const FUNCTIONS: &[PlanFunction] = &[
    action("apply(targets, [options]) { manifest }", Operation::Apply),
    action("apply_prep(targets, [options])", Operation::ApplyPrep),
    action(
        "download_file(source, destination, targets, [description], [options])",
        Operation::Download,
    ),
    action("get_resources(targets, resources, [options])", Operation::GetResources),
    action("run_command(command, targets, [description], [options])", Operation::Command),
    action("run_plan(plan, [targets], [parameters])", Operation::Plan),
    action("run_script(script, targets, [description], [options])", Operation::Script),
    action("run_task(task, targets, [description], [parameters])", Operation::Task),
    action(
        "run_task_with(task, targets, [description], [options]) |$target| {}",
        Operation::TaskWith,
    ),
    action(
        "upload_file(source, destination, targets, [description], [options])",
        Operation::Upload,
    ),
    action(
        "wait_until_available(targets, [{wait_time, retry_interval, description}])",
        Operation::WaitUntilAvailable,
    ),
    action("write_file(content, destination, targets, [options])", Operation::Write),
];

/// The shortest pause between two tries of an action that waits.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

const fn action(signature: &'static str, operation: Operation) -> PlanFunction {
    PlanFunction::new(signature, Effect::ActsOnTargets, Implementation::Action(operation))
}

/// What a function that acts on targets does to them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Command,
    Script,
    Task,
    /// Runs a task with parameters that a lambda computes for each target.
    TaskWith,
    Upload,
    Download,
    Write,
    WaitUntilAvailable,
    Apply,
    ApplyPrep,
    GetResources,
    Plan,
}

impl Operation {
    /// Returns how many arguments come before the targets. Each of them is a string.
    pub fn texts_before_targets(self) -> usize {
        match self {
            Self::WaitUntilAvailable | Self::Apply | Self::ApplyPrep | Self::GetResources => 0,
            Self::Command | Self::Script | Self::Task | Self::TaskWith | Self::Plan => 1,
            Self::Upload | Self::Download | Self::Write => 2,
        }
    }
}

/// A function that acts on targets: its operation, and the name by which messages call it.
#[derive(Clone, Copy)]
pub struct ActionFunction {
    pub name: &'static str,
    pub operation: Operation,
}

/// Carries out a call of a function that acts on targets.
pub async fn call(fiber: &Fiber<'_>, function: ActionFunction, call: &FunctionCall<'_>) -> Flow {
    fiber.check_running()?;
    let path = fiber.next_action_path();
    let read = || ActionCall::read(fiber, function, call, &path);
    let build: SpecBuilder = match function.operation {
        Operation::Plan => return run_plan(fiber, function, call, &path).await,
        Operation::Task => return run_task(read()?).await,
        Operation::TaskWith => return run_task_with(read()?).await,
        Operation::Apply => return apply::apply(read()?).await,
        Operation::ApplyPrep => return apply::apply_prep(read()?).await,
        Operation::GetResources => return apply::get_resources(read()?).await,
        Operation::Command => command,
        Operation::Script => script,
        Operation::Upload => upload,
        Operation::Download => download,
        Operation::Write => write,
        Operation::WaitUntilAvailable => wait_until_available,
    };
    let mut call = read()?;
    function.refuse_noop(call.noop)?;
    let inputs = ProcessInputs::take(&mut call.options)?;
    let secrets = inputs.secrets();
    let spec = build(&mut call, inputs)?;
    function.check_options(&call.options)?;
    call.send_to_all(ActionSpec { secrets, ..spec }).await
}

/// A call that sends an action to targets, with the arguments and options that all such calls have.
pub(super) struct ActionCall<'a, 'run> {
    pub fiber: &'a Fiber<'run>,
    pub function: ActionFunction,
    pub call: &'a FunctionCall<'a>,
    /// The action's path in the journal.
    pub path: &'a StepPath,
    /// The arguments before the targets, such as a command, or a source and a destination.
    pub texts: Vec<&'a str>,
    pub targets: Vec<Arc<Target>>,
    pub description: Option<String>,
    pub catches_errors: bool,
    pub run_as: Option<String>,
    pub noop: bool,
    pub timeout: Option<Duration>,
    pub wait: Option<Wait>,
    pub idempotent: Option<bool>,
    /// What is left of the trailing hash: the function's own options, or a task's parameters.
    pub options: Options,
}

impl<'a, 'run> ActionCall<'a, 'run> {
    /// Reads the arguments. An option that the call lacks is inherited from the plan's caller.
    fn read(
        fiber: &'a Fiber<'run>,
        function: ActionFunction,
        call: &'a FunctionCall<'a>,
        path: &'a StepPath,
    ) -> Result<Self> {
        let (positional, mut options) = Options::split(&call.arguments);
        positional.iter().try_for_each(Value::require_whole)?;
        call.arguments.iter().try_for_each(Value::require_keys)?;
        let text_count = function.operation.texts_before_targets();
        let (texts, targets, description) = match positional.split_at_checked(text_count) {
            Some((texts, [targets] | [targets, Value::Undef])) => (texts, targets, None),
            Some((texts, [targets, Value::String(description)])) => {
                (texts, targets, Some(description.to_string()))
            }
            Some((texts, [targets, _resources]))
                if function.operation == Operation::GetResources =>
            {
                (texts, targets, None)
            }
            _ => return Err(call.misuse()),
        };
        for text in texts.iter().filter(|text| text.as_str().is_some()) {
            text.sendable_text()?;
        }
        let texts = texts.iter().map(Value::as_str).collect::<Option<_>>();
        let texts = texts.ok_or_else(|| call.misuse())?;
        if call.lambda.is_some()
            != matches!(function.operation, Operation::TaskWith | Operation::Apply)
        {
            return Err(call.misuse());
        }
        let inherited = &fiber.context;
        Ok(Self {
            fiber,
            function,
            call,
            path,
            texts,
            description,
            catches_errors: options.flag("_catch_errors")?,
            run_as: options.text("_run_as")?.or(inherited.run_as.clone()),
            noop: options.flag("_noop")?,
            targets: fiber.run.select_targets(&target_names(targets)?, inherited)?,
            timeout: options.seconds("_timeout")?.or(inherited.timeout),
            wait: take_wait_option(&mut options)?,
            idempotent: options.boolean("_idempotent")?.or(inherited.idempotent),
            options,
        })
    }

    /// Returns the arguments before the targets, of which the caller expects `N`.
    fn texts<const N: usize>(&self) -> Result<[&'a str; N]> {
        self.texts[..].try_into().map_err(|_| self.call.misuse())
    }

    /// Finds a file in a module or on the workstation.
    fn find_file(&self, reference: &str) -> Result<(Location, String)> {
        let runner = self.fiber.run.runner;
        runner.library.modules(Some(self.fiber.plan)).find_file(reference, &runner.workstation)
    }

    /// Builds the action that runs the call's task. A key of `parameters` that starts with an
    /// underscore is an option.
    fn task_action(&self, mut parameters: Options) -> Result<Action> {
        let [name] = self.texts()?;
        let task = self.fiber.run.runner.library.task(name, Some(self.fiber.plan))?;
        let mut options = parameters.take_underscored();
        let noop = options.flag("_noop")? || self.noop;
        // The hash from the lambda of `run_task_with` is read as the last argument of `run_task`.
        ActionFunction { name: "run_task", operation: Operation::Task }.check_options(&options)?;
        let place = |parameter: &str| Some(self.call.span.narrow(parameter));
        let arguments = task.signature.bind(parameters.sendable()?, place)?;
        Action::task(task, arguments, noop)
    }

    /// Applies the common options to an action, and prepares it to be sent.
    fn prepare(&self, spec: ActionSpec) -> Rc<PreparedAction> {
        Rc::new(self.fiber.run.dispatcher.prepare(ActionSpec {
            description: self.description.clone().or(spec.description),
            idempotent: self.idempotent,
            run_as: self.run_as.clone(),
            timeout: self.timeout,
            wait: self.wait.or(spec.wait),
            ..spec
        }))
    }

    /// Sends the same action to every target.
    async fn send_to_all(&self, spec: ActionSpec) -> Flow {
        let action = self.prepare(spec);
        let actions = Vec::from_iter(self.targets.iter().map(|it| (it.clone(), action.clone())));
        self.send(&action.label, &actions).await
    }

    /// Sends each target its action, and returns the `ResultSet`.
    async fn send(&self, label: &str, actions: &[(Arc<Target>, Rc<PreparedAction>)]) -> Flow {
        let fiber = self.fiber;
        self.conclude(
            fiber.run.dispatch_actions(&fiber.context.at(self.path), label, actions).await,
        )
    }

    /// Returns the call's value, or its error unless the call has `_catch_errors`.
    pub fn conclude(&self, outcome: Result<ResultSet, Failure>) -> Flow {
        let fiber = self.fiber;
        fiber.latest_action.replace(Some(self.call.span.clone()));
        let Failure { error, results } = match outcome {
            Ok(results) => return Ok(Value::ResultSet(results)),
            Err(failure) => failure,
        };
        // The failure ends a concurrent block, whose rest may have been for any of these targets.
        if fiber.context.is_concurrent && fiber.context.turn.is_none() && !self.catches_errors {
            let names = self.targets.iter().map(|target| target.name.clone());
            fiber.run.dispatcher.leave_unfinished(self.path, Some(names.collect()));
        }
        fiber.uncaught_failures.borrow_mut().push(self.path.clone());
        match results {
            Some(results) if self.catches_errors => {
                fiber.catch(error)?;
                Ok(Value::ResultSet(results))
            }
            _ => Err(error.into()),
        }
    }
}

/// The options that feed a command or a script. The other actions, apart from tasks, accept and
/// ignore them.
struct ProcessInputs {
    environment: Hash,
    powershell_parameters: Hash,
}

impl ProcessInputs {
    fn take(options: &mut Options) -> Result<Self> {
        let environment = options.hash("_env_vars")?;
        let powershell_parameters = options.hash("pwsh_params")?;
        environment.keys().try_for_each(|name| check_variable_name(name))?;
        Ok(Self { environment, powershell_parameters })
    }

    /// Returns the text of each sensitive value, so that it can be kept out of the output.
    fn secrets(&self) -> Vec<String> {
        let values = self.environment.values().chain(self.powershell_parameters.values());
        values.flat_map(model::Value::secrets).collect()
    }
}

/// Builds the action for a call that runs no task, and takes the options that it understands.
type SpecBuilder = fn(&mut ActionCall, ProcessInputs) -> Result<ActionSpec>;

fn command(call: &mut ActionCall, inputs: ProcessInputs) -> Result<ActionSpec> {
    let [command] = call.texts()?;
    Ok(Action::command(command.to_string().into(), to_environment(inputs.environment))?.into())
}

fn script(call: &mut ActionCall, inputs: ProcessInputs) -> Result<ActionSpec> {
    let [reference] = call.texts()?;
    let file = call.find_file(reference)?;
    let arguments = call.options.list("arguments")?;
    let arguments = arguments.iter().map(script_argument).collect::<Result<_>>()?;
    let named = model::Value::Hash(inputs.powershell_parameters).to_clear_json();
    let named = named.as_object().cloned().unwrap_or_default();
    Ok(Action::script(file, arguments, named, to_environment(inputs.environment))?.into())
}

/// Returns the text of a script's argument, which other users of the target can see.
fn script_argument(value: &Value) -> Result<String> {
    match value {
        Value::Sensitive(_) => Err(eval_error(
            "a sensitive argument would be visible in the list of processes",
            "pass it in `_env_vars`, or unwrap it",
        )),
        other => other.sendable_text(),
    }
}

fn upload(call: &mut ActionCall, _: ProcessInputs) -> Result<ActionSpec> {
    let [source, destination] = call.texts()?;
    Ok(Action::upload(call.find_file(source)?, destination.to_string())?.into())
}

fn download(call: &mut ActionCall, _: ProcessInputs) -> Result<ActionSpec> {
    let [source, destination] = call.texts()?;
    let folder = call.fiber.run.runner.download_folder(destination)?;
    Ok(Action::download(source.to_string(), folder)?.into())
}

fn write(call: &mut ActionCall, _: ProcessInputs) -> Result<ActionSpec> {
    let [content, destination] = call.texts()?;
    let action = Action::write(content.to_string(), destination.to_string())?;
    Ok(ActionSpec { description: Some(format!("write {destination}")), ..action.into() })
}

fn wait_until_available(call: &mut ActionCall, _: ProcessInputs) -> Result<ActionSpec> {
    let wait = take_wait(&mut call.options, "wait_time", "retry_interval")?;
    let description = call.options.text("description")?;
    Ok(ActionSpec { wait: Some(wait), description, ..Action::Probe.into() })
}

/// Takes `_wait`, which makes an action repeat until it succeeds.
fn take_wait_option(options: &mut Options) -> Result<Option<Wait>> {
    let Some(mut wait) = options.nested("_wait")? else { return Ok(None) };
    wait.refuse_typos(&["timeout", "interval"])?;
    take_wait(&mut wait, "timeout", "interval").map(Some)
}

fn take_wait(options: &mut Options, timeout_key: &str, interval_key: &str) -> Result<Wait> {
    let interval = options.seconds(interval_key)?.unwrap_or(Wait::DEFAULT.interval);
    let timeout = options.seconds(timeout_key)?.unwrap_or(Wait::DEFAULT.timeout);
    Ok(Wait { timeout, interval: interval.max(SHORTEST_INTERVAL) })
}

async fn run_task(mut call: ActionCall<'_, '_>) -> Flow {
    let parameters = std::mem::take(&mut call.options);
    let action = call.task_action(parameters)?;
    call.send_to_all(action.into()).await
}

/// Asks the lambda for every target's parameters before it sends the task to any.
async fn run_task_with(call: ActionCall<'_, '_>) -> Flow {
    let [task] = call.texts()?;
    let lambda = call.call.lambda.as_ref().ok_or_else(|| call.call.misuse())?;
    call.function.check_options(&call.options)?;
    let mut actions = Vec::new();
    for target in &call.targets {
        let answer = lambda.run(call.call.evaluator, vec![Value::Target(target.clone())]).await?;
        let Value::Hash(parameters) = answer.known()? else {
            let msg = "the lambda of run_task_with must give a Hash";
            return Err(eval_error(msg, "end it with the task's parameters").into());
        };
        parameters.require_keys()?;
        let action = call.task_action(Options((*parameters).clone()));
        let action = action.map_err(|error| error.context(&target.name))?;
        actions.push((target.clone(), call.prepare(action.into())));
    }
    let prepared = actions.iter().map(|(_, action)| action);
    let by_subject = || PreparedAction::label_by_subject(call.fiber.run.dispatcher, prepared);
    let label = call.description.clone().or_else(by_subject).unwrap_or(format!("task {task}"));
    call.send(&label, &actions).await
}

async fn run_plan(
    fiber: &Fiber<'_>,
    function: ActionFunction,
    call: &FunctionCall<'_>,
    path: &StepPath,
) -> Flow {
    let (positional, mut options) = Options::split(&call.arguments);
    let ([Value::String(name)] | [Value::String(name), _], None) = (positional, &call.lambda)
    else {
        positional.iter().try_for_each(Value::require_whole)?;
        return Err(call.misuse().into());
    };
    let plan = fiber.run.runner.library.plan(name, Some(fiber.plan))?;
    plan.require_runnable()?;
    let catches_errors = options.flag("_catch_errors")?;
    let inherited = &fiber.context;
    let context = InheritedContext {
        run_as: options.text("_run_as")?.or(inherited.run_as.clone()),
        timeout: options.seconds("_timeout")?.or(inherited.timeout),
        idempotent: options.boolean("_idempotent")?.or(inherited.idempotent),
        nesting: call.evaluator.depth,
        ..inherited.clone()
    };
    function.refuse_noop(options.flag("_noop")?)?;
    function.check_options(&options)?;
    call.arguments.iter().try_for_each(Value::require_keys)?;

    let mut arguments = Hash::new();
    for (key, value) in &options.0 {
        arguments.insert(key.to_string(), plan_argument(value)?);
    }
    if let Some(targets) = positional.get(1) {
        plan.add_step_targets_argument(&mut arguments, plan_argument(targets)?)?;
    }
    let arguments = plan.signature.bind(arguments, |name| Some(call.span.narrow(name)))?;

    let outcome = fiber.run.call_plan(&plan, arguments, context, path).await;
    fiber.latest_action.replace(Some(call.span.clone()));
    match outcome {
        Ok(value) => Ok((&value).into()),
        Err(Failure { error, .. }) => {
            fiber.uncaught_failures.borrow_mut().push(path.clone());
            if catches_errors { Ok(fiber.catch(error)?.into()) } else { Err(error.into()) }
        }
    }
}

/// Converts an argument of `run_plan`. A value that a dry run lacks makes the whole call
/// undetermined. Any other unknown value is passed on, and stops the plan only if it is needed.
fn plan_argument(value: &Value) -> Result<model::Value> {
    match value.unknown() {
        Some(unknown) if unknown.is_not_tried() => Err(unknown.error("this")),
        _ => Ok(value.to_model()),
    }
}
