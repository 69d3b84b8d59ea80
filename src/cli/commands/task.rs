//! `volley task show`

use super::show;
use crate::cli::Conclusion;
use crate::cli::args::Show;
use crate::cli::context::Context;
use crate::model::Result;
use crate::output::Listing;
use crate::task;

pub fn show(args: &Show, context: &Context) -> Result<Conclusion> {
    let project = &context.project;
    let events = &context.events;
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
