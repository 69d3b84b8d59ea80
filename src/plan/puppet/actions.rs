//! The functions that act on targets, and `run_plan`.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::fiber::Fiber;
use super::options::{Options, refuse_noop};
use crate::dispatch::{ActionSpec, Wait};
use crate::exec::{Action, check_variable_name};
use crate::model::{self, Hash, Result, Target};
use crate::plan::run::action_spec::variables;
use crate::plan::run::frame::{Context, Failure};
use crate::puppet::{Evaluator, Flow, FunctionCall, Host, Value, eval_error};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

/// For the functions that act on targets.
pub fn texts_before_targets(function: &str) -> Option<usize> {
    match function {
        "wait_until_available" => Some(0),
        "run_command" | "run_script" | "run_task" | "run_task_with" => Some(1),
        "upload_file" | "download_file" | "write_file" => Some(2),
        _ => None,
    }
}

/// Whether the function acts on targets, or runs a plan that may.
pub fn is_action(function: &str) -> bool {
    function == "run_plan" || texts_before_targets(function).is_some()
}

impl Fiber<'_> {
    pub(super) async fn act(&self, evaluator: Evaluator<'_>, call: &FunctionCall<'_>) -> Flow {
        self.check()?;
        let (name, path) = (call.usage.name(), self.next_path());
        let count = texts_before_targets(name).ok_or_else(|| call.misuse())?;
        let (given, mut options) = Options::split(&call.arguments);
        given.iter().try_for_each(Value::require_whole)?;
        call.arguments.iter().try_for_each(Value::require_keys)?;
        let (texts, targets, description) = match given.split_at_checked(count) {
            Some((texts, [targets] | [targets, Value::Undef])) => (texts, targets, None),
            Some((texts, [targets, Value::String(description)])) => {
                (texts, targets, Some(description.to_string()))
            }
            _ => return Err(call.misuse().into()),
        };
        for text in texts.iter().filter(|text| text.as_str().is_some()) {
            text.sendable_text()?;
        }
        let texts: Option<Vec<&str>> = texts.iter().map(Value::as_str).collect();
        let texts = texts
            .filter(|_| call.block.is_some() == (name == "run_task_with"))
            .ok_or_else(|| call.misuse())?;
        let (catches, run_as) = (
            options.flag("_catch_errors")?,
            options.text("_run_as")?.or(self.context.run_as.clone()),
        );
        let (noop, targets) = (options.flag("_noop")?, self.select(targets)?);
        let timeout = options.seconds("_timeout")?.or(self.context.timeout);
        let wait = options.nested("_wait")?.map(|mut wait| {
            wait.refuse_typos(&["timeout", "interval"])?;
            read_wait(&mut wait, "timeout", "interval")
        });
        let wait = wait.transpose()?;
        let idempotent = options.switch("_idempotent")?.or(self.context.idempotent);
        let prepare = |spec: ActionSpec| {
            Rc::new(self.run.dispatcher.prepare(ActionSpec {
                description: description.clone().or(spec.description),
                idempotent,
                run_as: run_as.clone(),
                timeout,
                wait: wait.or(spec.wait),
                ..spec
            }))
        };
        let mut actions = Vec::new();
        let label = match &call.block {
            Some(block) => {
                options.check(name)?;
                for target in targets {
                    let Value::Hash(given) =
                        block.run(evaluator, vec![Value::Target(target.clone())]).await?.known()?
                    else {
                        return Err(eval_error(
                            "the lambda of run_task_with must give a Hash",
                            "end it with the task's parameters",
                        )
                        .into());
                    };
                    given.require_keys()?;
                    let action = self.task(texts[0], Options((*given).clone()), noop, call);
                    actions.push((
                        target.clone(),
                        prepare(action.map_err(|error| error.context(&target.name))?.into()),
                    ));
                }
                description.clone().unwrap_or(format!("task {}", texts[0]))
            }
            None => {
                let action = prepare(self.action_spec(&texts, options, noop, call)?);
                actions.extend(targets.into_iter().map(|target| (target, action.clone())));
                action.label.clone()
            }
        };
        let outcome = self.run.carry_out(&self.context.at(&path), &label, &actions).await;
        self.latest_call.replace(Some(call.span.clone()));
        match outcome {
            Ok(results) => Ok(Value::ResultSet(results)),
            Err(Failure { error, results }) => {
                // The rest of a block that runs beside others may have been for any of these.
                if self.context.is_concurrent && self.context.turn.is_none() && !catches {
                    let names = actions.iter().map(|(target, _)| target.name.clone());
                    self.run.dispatcher.leave_unfinished(&path, Some(names.collect()));
                }
                self.failures.borrow_mut().push(path);
                let Some(results) = results.filter(|_| catches) else { return Err(error.into()) };
                Ok(self.catch(error).map(|_| Value::ResultSet(results))?)
            }
        }
    }

    fn action_spec(
        &self,
        texts: &[&str],
        mut options: Options,
        noop: bool,
        call: &FunctionCall,
    ) -> Result<ActionSpec> {
        let (name, runner) = (call.usage.name(), self.run.runner);
        if name == "run_task" {
            return self.task(texts[0], options, noop, call).map(ActionSpec::from);
        }
        refuse_noop(name, noop)?;
        let find = |reference| {
            runner.library.modules(Some(self.plan)).find_file(reference, &runner.workstation)
        };
        let (environment, named) = (options.hash("_env_vars")?, options.hash("pwsh_params")?);
        environment.keys().try_for_each(|name| check_variable_name(name))?;
        let secrets =
            environment.values().chain(named.values()).flat_map(model::Value::secrets).collect();
        let (mut wait, mut description) = (None, None);
        let action = match (name, texts) {
            ("run_command", [text]) => {
                Action::command(text.to_string().into(), variables(environment))?
            }
            ("run_script", [script]) => {
                let named = model::Value::Hash(named)
                    .to_clear_json()
                    .as_object()
                    .cloned()
                    .unwrap_or_default();
                Action::script(
                    find(script)?,
                    arguments(options.list("arguments")?)?,
                    named,
                    variables(environment),
                )?
            }
            ("upload_file", [source, destination]) => {
                Action::upload(find(source)?, destination.to_string())?
            }
            ("download_file", [source, destination]) => {
                Action::download(source.to_string(), runner.download_folder(destination)?)?
            }
            ("write_file", [content, destination]) => {
                description = Some(format!("write {destination}"));
                Action::write(content.to_string(), destination.to_string())?
            }
            _ => {
                wait = Some(read_wait(&mut options, "wait_time", "retry_interval")?);
                description = options.text("description")?;
                Action::Probe
            }
        };
        options.check(name)?;
        Ok(ActionSpec { secrets, wait, description, ..action.into() })
    }

    fn task(
        &self,
        name: &str,
        mut given: Options,
        noop: bool,
        call: &FunctionCall,
    ) -> Result<Action> {
        let task = self.run.runner.library.task(name, Some(self.plan))?;
        let mut own =
            Options(given.0.extract_if(.., |key, _| key.to_string().starts_with('_')).collect());
        let noop = own.flag("_noop")? || noop;
        own.check("run_task")?;
        let arguments =
            task.signature.bind(given.sendable()?, |name| Some(call.span.narrow(name)))?;
        Action::task(task, arguments, noop)
    }

    pub(super) async fn run_plan(&self, evaluator: Evaluator<'_>, call: &FunctionCall<'_>) -> Flow {
        self.check()?;
        let (path, (given, mut options)) = (self.next_path(), Options::split(&call.arguments));
        let ([Value::String(name), targets @ ..], ..=2, None) = (given, given.len(), &call.block)
        else {
            given.iter().try_for_each(Value::require_whole)?;
            return Err(call.misuse().into());
        };
        let called = self.run.runner.library.plan(name, Some(self.plan))?;
        called.require_runnable()?;
        let (catches, run_as) = (
            options.flag("_catch_errors")?,
            options.text("_run_as")?.or(self.context.run_as.clone()),
        );
        let timeout = options.seconds("_timeout")?.or(self.context.timeout);
        let idempotent = options.switch("_idempotent")?.or(self.context.idempotent);
        refuse_noop("run_plan", options.flag("_noop")?)?;
        options.check("run_plan")?;
        call.arguments.iter().try_for_each(Value::require_keys)?;
        // A dry run lists the call as undetermined. Otherwise the plan stops if it needs the value.
        let argument = |value: &Value| match value.unknown() {
            Some(unknown) if unknown.is_not_tried() => Err(unknown.error("this")),
            _ => Ok(value.to_model()),
        };
        let arguments =
            options.0.iter().map(|(key, value)| Ok((key.to_string(), argument(value)?)));
        let mut arguments = arguments.collect::<Result<Hash>>()?;
        if let [targets] = targets {
            called.give_step_targets(&mut arguments, argument(targets)?)?;
        }
        let arguments = called.signature.bind(arguments, |name| Some(call.span.narrow(name)))?;
        let nesting = evaluator.depth;
        let context = Context { run_as, timeout, idempotent, nesting, ..self.context.clone() };
        let outcome = self.run.call(&called, arguments, context, &path).await;
        self.latest_call.replace(Some(call.span.clone()));
        match outcome {
            Ok(value) => Ok((&value).into()),
            Err(Failure { error, .. }) => {
                self.failures.borrow_mut().push(path);
                if catches { Ok(self.catch(error)?.into()) } else { Err(error.into()) }
            }
        }
    }

    fn select(&self, targets: &Value) -> Result<Vec<Arc<Target>>> {
        self.run.select_named(&super::targets::names(targets)?, self.context.turn)
    }
}

fn read_wait(options: &mut Options, timeout: &str, interval: &str) -> Result<Wait> {
    let interval =
        options.seconds(interval)?.unwrap_or(Wait::USUAL.interval).max(SHORTEST_INTERVAL);
    Ok(Wait { timeout: options.seconds(timeout)?.unwrap_or(Wait::USUAL.timeout), interval })
}

/// Other users of a target can see these.
fn arguments(given: Vec<Value>) -> Result<Vec<String>> {
    let text = |value: &Value| match value {
        Value::Sensitive(_) => Err(eval_error(
            "a sensitive argument would be visible in the list of processes",
            "pass it in `_env_vars`, or unwrap it",
        )),
        other => other.sendable_text(),
    };
    given.iter().map(text).collect()
}
