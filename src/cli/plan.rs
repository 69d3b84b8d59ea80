//! `volley plan run` and `volley plan show`

use std::sync::Arc;

use super::args::Show;
use super::call::Call;
use super::check::Preflight;
use super::choice::Choice;
use super::context::Context;
use super::{Conclusion, attempt, rerun, show};
use crate::dispatch::Dispatcher;
use crate::inventory;
use crate::model::{Result, Value, Warning};
use crate::output::Listing;
use crate::plan::{self, Library};

pub async fn run(name: &str, call: &Call<'_>, context: &Context<'_>) -> Result<Conclusion> {
    let library = Arc::new(Library::new(context.project.modules.clone(), context.events.clone()));
    let plan = library.draft(name, None)?;
    let preflight = Preflight { context, library: &library, plan: &plan };
    plan.require_runnable().map_err(|error| preflight.complete(error))?;
    rerun::refuse_unfinished(context, name)?;
    let mut given = call.parameters(context, |name, text| plan.coerce(name, text))?;
    let names = Vec::from_iter(given.keys().cloned());
    let mut choice = Choice::read(context)?;
    if let Some(text) = choice.canonical() {
        if plan.targets_parameter().is_none() {
            let msg = format!(
                "{} has no `targets` parameter, so the selection does not limit it; --limit does",
                plan.name
            );
            context.events.warn(Warning::new("unused_targets", msg));
        }
        plan.give_targets(&mut given, as_argument(text))?;
    }
    let mut arguments =
        plan.signature.bind(given, |_| None).map_err(|it| preflight.complete(it))?;

    let inventory = Arc::new(preflight.inventory(&arguments, &choice)?);
    let selection = choice.targets.as_ref().filter(|_| plan.targets_parameter().is_some());
    let selected = selection.map(|selection| inventory.select(selection)).transpose()?;
    if selected.as_ref().is_some_and(Vec::is_empty) {
        choice.warn_of_emptiness(context);
    }
    // Puppet code goes through its targets one by one, and expects a result from each.
    let is_narrowed = context.resumed.is_none() && choice.is_narrowed();
    if let Some((targets, name)) =
        selected.zip(plan.targets_parameter()).filter(|_| is_narrowed && !plan.is_jinja)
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
