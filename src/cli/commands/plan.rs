//! `volley plan run` and `volley plan show`

use std::sync::Arc;

use super::check::Preflight;
use super::show;
use crate::cli::Conclusion;
use crate::cli::args::Show;
use crate::cli::args::ambiguity::UNSET_HINT;
use crate::cli::context::Context;
use crate::cli::run::call::Call;
use crate::cli::run::{attempt, rerun};
use crate::cli::target_selection::TargetSelection;
use crate::dispatch::Dispatcher;
use crate::inventory;
use crate::model::{Error, Hash, Result, Value, Warning, kind};
use crate::output::Listing;
use crate::plan::{self, Library, Plan};

pub async fn run(name: &str, call: &Call<'_>, context: &Context<'_>) -> Result<Conclusion> {
    let library = Arc::new(Library::new(context.project.modules.clone(), context.events.clone()));
    let plan = library.draft(name, None)?;
    let preflight = Preflight { context, library: &library, plan: &plan };
    plan.require_runnable().map_err(|error| preflight.complete(error))?;
    rerun::refuse_unfinished(context, name)?;
    let mut given = call.parameters(context, |name, text| plan.coerce(name, text))?;
    let names = Vec::from_iter(given.keys().cloned());
    let mut choice = TargetSelection::read(context)?;
    if context.resumed.is_none() {
        context.project.modules.require_current(&plan.module)?;
        check_selection(&plan, &given, &choice, context)?;
    }
    if let Some(text) = choice.canonical() {
        plan.give_targets(&mut given, as_argument(text))?;
    }
    let mut arguments =
        plan.signature.bind(given, |_| None).map_err(|it| preflight.complete(it))?;

    let inventory = Arc::new(preflight.inventory(&arguments, &choice)?);
    let selection = choice.targets.as_ref().filter(|_| plan.targets_parameter().is_some());
    let selected = selection.map(|selection| inventory.select(selection)).transpose()?;
    choice.warn_of_empty_rerun(context);
    // Puppet code goes through its targets one by one, and expects a result from each. Any plan may
    // cut its list up or add to it, after which a `!` or `&` would apply to something else.
    let needs_names = (choice.is_narrowed() && !plan.is_jinja)
        || selection.is_some_and(|expressions| inventory::has_operators(expressions));
    if let Some((targets, name)) =
        selected.zip(plan.targets_parameter()).filter(|_| needs_names && context.resumed.is_none())
    {
        let text = Vec::from_iter(targets.iter().map(|target| target.name.as_str())).join(",");
        arguments.insert(name.into(), as_argument(text.clone()));
        choice.targets = Some(vec![text]);
    }
    for (name, value) in &mut arguments {
        // The inventory keeps a URI's password, and the plan gets text that it may print.
        if let (true, Value::String(text)) = (plan.has_login(name, value), value) {
            inventory.preview(&[&*text])?;
            *text = inventory::canonical(&[&*text]);
        }
    }
    let runner = preflight.runner(inventory, &arguments)?;
    runner.inventory.check_narrowing()?;

    let given = arguments.clone().into_iter().filter(|(name, _)| names.contains(name)).collect();
    let invocation = call.invocation(context, &choice, &given, &Vec::new());
    let work = async |dispatcher: &Dispatcher| {
        // A default may be one too.
        dispatcher.learn_secrets(arguments.values().flat_map(Value::secrets).collect());
        runner.run(&plan, arguments.clone(), dispatcher).await
    };
    attempt::make(context, invocation, call.noop, &runner.inventory, work).await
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
    let flag = if context.flags.selection.rerun.is_some() { "--rerun" } else { "--targets" };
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

fn as_argument(targets: String) -> Value {
    if targets.is_empty() { Value::Array(Vec::new()) } else { Value::String(targets) }
}

pub fn show(args: &Show, context: &Context) -> Result<Conclusion> {
    let (project, events) = (&context.project, &context.events);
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
