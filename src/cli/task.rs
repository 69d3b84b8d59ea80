//! `volley task run` and `volley task show`

use std::sync::Arc;

use super::args::{Show, TaskRun};
use super::context::Context;
use super::{Conclusion, action, input, show};
use crate::exec::Action;
use crate::model::Result;
use crate::output::Listing;
use crate::task;

pub async fn run(args: &TaskRun, context: &Context<'_>) -> Result<Conclusion> {
    let task = Arc::new(task::load(&args.task, &context.project.modules, &context.events)?);
    let signature = &task.signature;
    let given = input::parameters(&args.parameters, &context.workstation, |name, text| {
        signature.coerce(name, text)
    })?;
    let arguments = signature.bind(given, |_| None)?;
    action::run(Action::task(task, arguments, args.noop)?, context).await
}

pub fn show(args: &Show, context: &Context) -> Result<Conclusion> {
    let (project, events) = (&context.project, &context.events);
    Ok(match &args.name {
        Some(name) => Listing::Task(task::load(name, &project.modules, events)?),
        None => show::content(
            "task",
            task::list(&project.modules, events),
            &project.config.listed_tasks,
            args,
            project,
        ),
    }
    .into())
}
