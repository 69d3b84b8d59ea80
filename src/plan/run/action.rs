//! Runs a step that does one thing on its targets: evaluates it to an `ActionSpec`, selects its
//! targets, and hands both to the dispatcher.

use std::rc::Rc;
use std::sync::Arc;

use super::each_target::Selection;
use super::frame::{Failure, Frame, InheritedContext};
use super::work::WorkBuilder;
use super::{Execution, PlanRunner};
use crate::dispatch::{ActionSpec, PreparedAction, RolloutTarget, StepContext, Work};
use crate::exec::{Action, COPY_TASKS, CommandText, CopyAction, Environment, protect_download};
use crate::model::{
    ActionKind, Error, Hash, Result, ResultSet, Span, Status, StepPath, Target, Value, count,
    json_text, kind,
};
use crate::plan::Plan;
use crate::plan::scope::Scope;
use crate::plan::syntax::action::ActionSyntax;
use crate::plan::syntax::copy::evaluate_copy_options;
use crate::plan::syntax::expr::{Entries, Expr, is_enabled};
use crate::plan::syntax::step::Step;

/// The built-in task that puts a rendered template in place.
pub const FILE_TASK: &str = "file";
/// The parameter of that task that receives the rendered text.
pub const CONTENT_PARAMETER: &str = "content";

impl Execution<'_> {
    /// Runs an action step, and returns its results.
    pub(super) async fn run_action_step(
        &self,
        step: &Step,
        path: &StepPath,
        action: &ActionSyntax,
        targets: Option<&Expr>,
        frame: &Frame<'_>,
    ) -> Result<Value, Failure> {
        let builder = WorkBuilder::new(self, step, action, frame)?;
        let all = self.select_step_targets(targets, frame)?;
        let work = builder.work_for(&all)?;
        let selection =
            Selection { all, chosen: work.iter().map(|(target, _)| target.clone()).collect() };
        if selection.has_none_chosen() {
            return Ok(self.skip_step(step, path, frame)?);
        }
        let label = builder.label(&work)?;
        let context = frame.step_wide_context(step)?;
        let results = self.dispatch_work(&context.at(path), &label, &work).await?;
        let results = selection.complete(results, action.kind());
        if let Some(error) = builder.condition_error.get() {
            return Err(Failure { error: error.clone(), results: Some(results) });
        }
        let first = work.iter().flat_map(|(_, work)| work.actions()).next();
        let object = first.map_or("", |prepared| prepared.action().object());
        self.require_success(context.turn, &label, action.kind().function(), object, results)
            .map(Value::ResultSet)
    }

    /// Has each target do its work, as one step, and returns the results.
    async fn dispatch_work(
        &self,
        context: &StepContext<'_>,
        label: &str,
        work: &[(Arc<Target>, Work)],
    ) -> Result<ResultSet> {
        for (target, work) in work {
            work.actions().try_for_each(|it| it.action().check(std::slice::from_ref(target)))?;
        }
        let results = self.dispatcher.step_with(context, label, work).await;
        results.results().iter().for_each(|result| protect_download(result));
        Ok(results)
    }

    /// Dispatches one action to each target, for Puppet's `run_command` and its like. Fails unless it
    /// succeeds on all of them.
    pub async fn dispatch_actions(
        &self,
        context: &StepContext<'_>,
        label: &str,
        actions: &[(Arc<Target>, Rc<PreparedAction>)],
    ) -> Result<ResultSet, Failure> {
        let as_work = |(target, action): &(Arc<Target>, Rc<PreparedAction>)| {
            (target.clone(), Work::Action(action.clone()))
        };
        let work = Vec::from_iter(actions.iter().map(as_work));
        let results = self.dispatch_work(context, label, &work).await?;
        let Some((_, prepared)) = actions.first() else { return Ok(results) };
        let action = prepared.action();
        self.require_success(
            context.turn,
            label,
            action.kind().function(),
            action.object(),
            results,
        )
    }

    /// Fails unless a step has succeeded on all its targets. `function` is Bolt's name for what it
    /// did, and `object` its task, command or path.
    pub fn require_success(
        &self,
        turn: Option<&RolloutTarget>,
        label: &str,
        function: &str,
        object: &str,
        results: ResultSet,
    ) -> Result<ResultSet, Failure> {
        if results.ok() {
            return Ok(results);
        }
        let is_apply = function == ActionKind::Apply.function();
        let error = self.require_not_stopped(turn, &results).err().unwrap_or_else(|| {
            let failed = count(results.with_status(Status::Failure).results().len(), "target");
            let kind = if is_apply { kind::APPLY_FAILURE } else { kind::RUN_FAILURE };
            Error::new(kind, format!("the plan stopped: {label} failed on {failed}"))
                .hint("no later step ran on any target; fix what the failed ones report")
        });
        Err(Failure::of_step(error, function, object, results))
    }

    /// Fails if the run was stopped during a step, or before the step reached all its targets. This
    /// tells an interrupted step apart from one that failed on its targets.
    pub fn require_not_stopped(
        &self,
        turn: Option<&RolloutTarget>,
        results: &ResultSet,
    ) -> Result<()> {
        self.dispatcher.check_unless_replaying(turn, "during this step")?;
        match results.with_status(Status::Skipped).results() {
            [] => Ok(()),
            _ => Err(Error::new(kind::CANCELLED, "the run stopped before this step")),
        }
    }

    /// Returns the targets that names, groups and globs select, without those that have been
    /// dropped. During a rollout's turn these are delegates, to which `--limit` does not apply.
    pub fn select_targets(
        &self,
        names: &[String],
        context: &InheritedContext,
    ) -> Result<Vec<Arc<Target>>> {
        let selected = match context.turn {
            None => self.runner.inventory.select(names)?,
            Some(_) => self.runner.inventory.delegates(names, true)?,
        };
        context.dropped.remove_from(selected, context.turn)
    }

    /// Returns the targets that a step's `targets` selects. A rollout's step without that key runs
    /// on the target whose turn it is.
    pub(super) fn select_step_targets(
        &self,
        targets: Option<&Expr>,
        frame: &Frame,
    ) -> Result<Vec<Arc<Target>>> {
        let turn = frame.context.turn;
        let Some(targets) = targets else {
            return Ok(Vec::from_iter(turn.map(|turn| turn.target.clone())));
        };
        let selected = self
            .select_targets(&targets.target_names(&frame.scope)?, &frame.context)
            .map_err(|error| error.at(&targets.span))?;
        if frame.is_rollout_body {
            require_one_delegate(targets, &selected)?;
        }
        Ok(selected)
    }
}

/// Fails unless the `targets` of a rollout's step select exactly one target. That one is the
/// delegate: it runs the step on behalf of the target whose turn it is, as a load balancer does.
pub fn require_one_delegate(targets: &Expr, selected: &[Arc<Target>]) -> Result<()> {
    if selected.len() == 1 {
        return Ok(());
    }
    let named = count(selected.len(), "target");
    let msg = format!("a rollout's step can be handed to one target, but this names {named}");
    Err(targets.error(msg).hint(
        "leave `targets` out to run it on the rollout's own target, or write a step for each \
         delegate",
    ))
}

/// Evaluates an action's expressions, and finds the task or the files that it needs. This changes
/// nothing, here or on a target, so the checker calls it too.
pub fn evaluate_action(
    runner: &PlanRunner,
    syntax: &ActionSyntax,
    step_span: &Span,
    plan: &Plan,
    scope: &Scope,
) -> Result<ActionSpec> {
    let library = &runner.library;
    let find_file = |reference: &Expr| {
        library
            .modules(Some(plan))
            .find_file(&reference.text(scope)?, &runner.workstation)
            .map_err(|error| error.at(&reference.span))
    };
    let mut secrets = Vec::new();
    let mut description = None;
    // The secrets among these values are collected, so that they can be redacted from the output.
    let mut evaluate_entries = |entries: &Entries| {
        let values = entries.evaluate_for_sending(scope)?;
        secrets.extend(values.values().flat_map(Value::secrets));
        Ok::<_, Error>(values)
    };
    let action = match syntax {
        ActionSyntax::Command { text, environment } => {
            // The `quote` filter depends on the target's shell, so the text is rendered for both.
            let command = CommandText {
                posix: text.text(scope)?,
                powershell: text.text(&scope.for_powershell())?,
            };
            Action::command(command, to_environment(evaluate_entries(environment)?))
        }
        ActionSyntax::Script { file, arguments, named_arguments, environment } => {
            let named_arguments = Value::Hash(evaluate_entries(named_arguments)?).to_clear_json();
            let arguments = arguments.as_ref().map(|list| list.text_list(scope)).transpose()?;
            Action::script(
                find_file(file)?,
                arguments.unwrap_or_default(),
                named_arguments.as_object().cloned().unwrap_or_default(),
                to_environment(evaluate_entries(environment)?),
            )
        }
        ActionSyntax::Task { name, parameters, noop } => {
            let task = library
                .task(&name.text(scope)?, Some(plan))
                .map_err(|error| error.at(&name.span))?;
            let arguments = evaluate_entries(parameters)?;
            let arguments = task.signature.bind(arguments, parameters.span_finder(step_span))?;
            Action::task(task, arguments, is_enabled(noop.as_ref(), scope)?)
        }
        ActionSyntax::Template { source, parameters, variables, trim_blocks, .. } => {
            let reference = source.text(scope)?;
            let template = library
                .template(&reference, *trim_blocks, Some(plan))
                .map_err(|error| error.at(&source.span))?;
            let task = library.built_in_task(FILE_TASK)?;
            let mut arguments = evaluate_entries(parameters)?;
            let content = template.render(variables, &scope.jinja)?;
            content.require_unredacted().map_err(|error| error.at(&source.span))?;
            arguments.insert(CONTENT_PARAMETER.into(), content);
            let arguments = task.signature.bind(arguments, parameters.span_finder(step_span))?;
            description = Some(format!("template {reference}"));
            Action::task(task, arguments, false)
        }
        ActionSyntax::Upload { source, destination } => {
            Action::upload(find_file(source)?, destination.text(scope)?)
        }
        ActionSyntax::Copy { source, options } => {
            let [survey, change] = COPY_TASKS.map(|name| library.built_in_task(name));
            let options = evaluate_copy_options(&options.0, scope)?;
            let copy = CopyAction::new(find_file(source)?, options, [survey?, change?]);
            copy.map(|copy| Action::Copy(copy.into()))
        }
        ActionSyntax::Download { source, destination } => {
            let folder = runner
                .download_folder(&destination.text(scope)?)
                .map_err(|error| error.at(&destination.span))?;
            Action::download(source.text(scope)?, folder)
        }
        ActionSyntax::Resources(_) => {
            Err(Error::new(kind::INVALID_PLAN, "a `resources` step is more than one action"))
        }
        ActionSyntax::Reconnect => Ok(Action::Reconnect),
    };
    let action = action.map_err(|error| error.at(step_span))?;
    Ok(ActionSpec { secrets, description, ..action.into() })
}

/// Converts values to environment variables. A null leaves its variable unset, and any other value
/// that is not text becomes JSON.
pub fn to_environment(values: Hash) -> Environment {
    let values = values.into_iter().filter(|(_, value)| !value.is_null());
    values.map(|(name, value)| (name, json_text(&value.to_clear_json()))).collect()
}
