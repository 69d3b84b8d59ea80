//! `volley plan run` and `volley plan show`

use std::sync::Arc;

use super::check::Preflight;
use super::show;
use crate::cli::Conclusion;
use crate::cli::args::Show;
use crate::cli::args::ambiguity::UNSET_HINT;
use crate::cli::context::Context;
use crate::cli::run::request::RunRequest;
use crate::cli::run::{attempt, rerun, rollback};
use crate::cli::target_selection::TargetSelection;
use crate::dispatch::Dispatcher;
use crate::inventory;
use crate::model::{Error, Hash, Result, Value, Warning, kind};
use crate::output::Listing;
use crate::plan::{self, Library, Plan};

/// Binds the plan's parameters, checks it, and then runs, resumes or undoes it.
pub async fn run(
    name: &str,
    request: &RunRequest<'_>,
    context: &Context<'_>,
) -> Result<Conclusion> {
    let library = Arc::new(Library::new(context.project.modules.clone(), context.events.clone()));
    let plan = library.plan_with_errors(name, None)?;
    let preflight = Preflight { context, library: &library, plan: &plan, tags: &request.tags };
    plan.require_runnable().map_err(|error| preflight.with_other_errors(error))?;
    rerun::refuse_unfinished(context, name)?;
    let mut given = request.parameters(context, |name, text| plan.coerce(name, text))?;
    let names = Vec::from_iter(given.keys().cloned());
    let mut selection_flags = TargetSelection::read(context)?;
    if context.resumed.is_none() {
        context.project.modules.require_current(&plan.module)?;
        check_selection(&plan, &given, &selection_flags, context)?;
    }
    if let Some(text) = selection_flags.canonical() {
        plan.add_targets_argument(&mut given, as_argument(text))?;
    }
    let mut arguments =
        plan.signature.bind(given, |_| None).map_err(|it| preflight.with_other_errors(it))?;

    let inventory = Arc::new(preflight.inventory(&arguments, &selection_flags)?);
    selection_flags.check_certnames(&inventory, context)?;
    let selection = selection_flags.targets.as_ref().filter(|_| plan.targets_parameter().is_some());
    let selected = selection.map(|selection| inventory.select(selection)).transpose()?;
    selection_flags.warn_if_none_chosen(context);
    // Puppet code goes through its targets one by one, and expects a result from each. Any plan may
    // cut its list up or add to it, after which a `!` or `&` would apply to something else.
    let needs_names = (selection_flags.is_narrowed() && !plan.is_jinja)
        || selection.is_some_and(|expressions| inventory::has_operators(expressions));
    if let Some((targets, name)) =
        selected.zip(plan.targets_parameter()).filter(|_| needs_names && context.resumed.is_none())
    {
        let text = Vec::from_iter(targets.iter().map(|target| target.name.as_str())).join(",");
        arguments.insert(name.into(), as_argument(text.clone()));
        selection_flags.targets = Some(vec![text]);
    }
    for (name, value) in &mut arguments {
        // The inventory keeps a URI's password, and the plan gets text that it may print.
        if plan.may_hold_password(name, value)
            && let Value::String(text) = value
        {
            inventory.preview(&[&*text])?;
            *text = inventory::canonical(&[&*text]);
        }
    }
    let runner = preflight.runner(inventory, &arguments)?;
    runner.inventory.check_narrowing()?;
    runner.require_puppet_if_needed().await?;

    let given = arguments.clone().into_iter().filter(|(name, _)| names.contains(name)).collect();
    let invocation = request.invocation(context, &selection_flags, &given, &Vec::new());
    if let Some(undone) = &context.resumed
        && let Some(pending) = &undone.rollback
    {
        let plan = (&runner, &*plan, &arguments);
        return Box::pin(rollback::run(context, (undone, pending), request, invocation, plan))
            .await;
    }
    let work = async |dispatcher: &Dispatcher| {
        // A parameter's default may be a secret too.
        dispatcher.learn_secrets(arguments.values().flat_map(Value::secrets).collect());
        runner.run(&plan, arguments.clone(), dispatcher).await
    };
    attempt::run(context, invocation, request.noop, &runner.inventory, work).await
}

/// Refuses targets that the plan would not get, since it would then run on others.
fn check_selection(
    plan: &Plan,
    given: &Hash,
    selection: &TargetSelection,
    context: &Context,
) -> Result<()> {
    let name = &plan.name;
    let takes = |parameter| plan.signature.parameter(parameter).is_some();
    let is_blank = |parameter: &&str| match given.get(*parameter) {
        Some(Value::String(list)) => inventory::pieces(list).next().is_none(),
        _ => false,
    };
    if let Some(parameter) = plan.targets_parameter().filter(is_blank) {
        let msg = format!("the parameter '{parameter}' names no target");
        return Err(Error::new(kind::CLI, msg).hint(UNSET_HINT));
    }
    if selection.targets.is_none() {
        return Ok(());
    }
    let flags = &context.flags.selection;
    let flag = match (flags.rerun, &flags.query) {
        (Some(_), _) => "--rerun",
        (None, Some(_)) => "--query",
        (None, None) => "--targets",
    };
    if plan.targets_parameter().is_none() {
        let msg = format!(
            "the plan {name} has no `targets` parameter, so {flag} would not limit where it runs"
        );
        return Err(Error::new(kind::CLI, msg)
            .hint("its steps name their own targets; --limit NAMES keeps it to some of them"));
    }
    if takes("nodes") && takes("targets") && !given.contains_key("targets") {
        let msg = format!("the plan {name} has both `nodes` and `targets`, so {flag} is ambiguous");
        return Err(Error::new(kind::CLI, msg).hint("write nodes=NAMES or targets=NAMES instead"));
    }
    Ok(())
}

/// Returns a list of targets as the value of a plan's parameter.
fn as_argument(targets: String) -> Value {
    if targets.is_empty() { Value::Array([].into()) } else { Value::String(targets) }
}

/// Lists the plans, or describes the one that `args` names.
pub fn show(args: &Show, context: &Context) -> Result<Conclusion> {
    let project = &context.project;
    let events = &context.events;
    let Some(name) = &args.name else {
        let plans = plan::list(&project.modules, events);
        return Ok(show::content("plan", plans, &project.config.listed_plans, args, project).into());
    };
    let plan = Library::new(project.modules.clone(), events.clone()).plan(name, None)?;
    if let Err(refusal) = plan.require_runnable() {
        events.warn(Warning::from_error("unsupported_plan", &refusal));
    }
    Ok(Listing::Plan(plan).into())
}
