//! What the verbs that run one action have in common.

use super::context::Context;
use super::{Conclusion, Exit, rerun, system};
use crate::exec::{Action, Request};
use crate::model::{Error, Result, kind};
use crate::output::Outcome;

pub async fn run(action: Action, context: &Context<'_>) -> Result<Conclusion> {
    let selection = context.selection()?.ok_or_else(|| {
        Error::new(kind::CLI, "no targets were given")
            .hint("add --targets NAMES (try localhost), or --rerun failure")
    })?;
    let targets = context.inventory()?.select(&selection)?;
    if targets.is_empty() {
        context.warn_of_empty_selection();
    }
    let executor = context.executor();
    let _signals = system::forward_signals(&executor);
    let results =
        executor.run(Request { action, description: None, run_as: None }, &targets).await?;
    rerun::record(context, Some(&results));
    executor.close().await;
    let exit = match results.ok() {
        _ if executor.interrupt.is_stopping() => Exit::Interrupted,
        true => Exit::Success,
        false => Exit::Failure,
    };
    Ok(Conclusion { outcome: Outcome::Acted, exit })
}
