//! `volley plan run` and `volley plan show`

use std::sync::Arc;

use super::args::{PlanRun, Show};
use super::context::Context;
use super::{Conclusion, Exit, input, rerun, show, system};
use crate::inventory;
use crate::model::{Error, Result, Value, Warning, kind};
use crate::output::{Listing, Outcome};
use crate::plan::{self, Failure, Library, Runner};

pub async fn run(args: &PlanRun, context: &Context<'_>) -> Result<Conclusion> {
    if args.noop {
        return Err(Error::new(kind::UNSUPPORTED, "a whole plan has no dry run")
            .hint("set `noop: true` on its task steps, or use `volley task run --noop`"));
    }
    let library = Library::new(context.project.modules.clone(), context.events.clone());
    let plan = library.plan(&args.plan, None)?;
    plan.require_runnable()?;
    let mut given = input::parameters(&args.parameters, &context.workstation, |name, text| {
        plan.coerce(name, text)
    })?;
    let selection = context.selection()?;
    if let Some(selection) = &selection {
        if plan.targets_parameter().is_none() {
            let msg = format!(
                "{} has no `targets` parameter, so the selection does not limit it",
                plan.name
            );
            context.events.warn(Warning::new("unused_targets", msg));
        }
        let text = inventory::canonical(selection);
        plan.give_targets(
            &mut given,
            if text.is_empty() { Value::Array(Vec::new()) } else { Value::String(text) },
        )?;
    }
    let mut arguments = plan.signature.bind(given, |_| None)?;

    let inventory = Arc::new(context.inventory()?);
    if let Some(selection) = selection.filter(|_| plan.targets_parameter().is_some())
        && inventory.select(&selection)?.is_empty()
    {
        context.warn_of_empty_selection();
    }
    for parameter in
        plan.signature.parameters().iter().filter(|it| {
            it.kind.is_target_spec() || Some(it.name.as_str()) == plan.targets_parameter()
        })
    {
        // The inventory keeps a URI's password, and the plan gets text that it may print.
        if let Some(Value::String(text)) = arguments.get_mut(&parameter.name)
            && text.contains('@')
        {
            inventory.preview(&[&*text])?;
            *text = inventory::canonical(&[&*text]);
        }
    }
    let (project, workstation) = (context.project.clone(), context.workstation.clone());
    let runner = Runner { library, inventory, executor: context.executor(), project, workstation };
    runner.check(&plan, &arguments)?;

    let _signals = system::forward_signals(&runner.executor);
    let (outcome, results, exit) = match runner.run(&plan, arguments).await {
        Ok(value) => {
            let results =
                if let Value::ResultSet(results) = &value { Some(results.clone()) } else { None };
            let shown = results.is_some() || value.is_null();
            (Outcome::Returned { value: value.to_json(), shown }, results, Exit::Success)
        }
        Err(Failure { error, results }) => (Outcome::Failed(error), results, Exit::Failure),
    };
    rerun::record(context, results.as_ref());
    runner.executor.close().await;
    Ok(Conclusion {
        outcome,
        exit: if runner.executor.interrupt.is_stopping() { Exit::Interrupted } else { exit },
    })
}

pub fn show(args: &Show, context: &Context) -> Result<Conclusion> {
    let (project, events) = (&context.project, &context.events);
    let Some(name) = &args.name else {
        let plans = plan::list(&project.modules, events);
        return Ok(show::content("plan", plans, &project.config.listed_plans, args, project).into());
    };
    let plan = Library::new(project.modules.clone(), events.clone()).plan(name, None)?;
    match plan.require_runnable() {
        // Not even its parameters can be read, and an empty list of them would mislead.
        Err(refusal) if plan.signature.accepts_anything() => return Err(refusal),
        Err(refusal) => events.warn(Warning::from_error("unsupported_plan", &refusal)),
        Ok(()) => {}
    }
    Ok(Listing::Plan(plan).into())
}
