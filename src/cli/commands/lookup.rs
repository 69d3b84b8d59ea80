//! `volley lookup`, which shows what Hiera has for a key: for each target, or for a plan.

use std::sync::Arc;

use clap::Args;
use tokio::time::Instant;

use crate::cli::args::{Flags, input};
use crate::cli::context::Context;
use crate::cli::run::rerun;
use crate::cli::target_selection::TargetSelection;
use crate::cli::{Conclusion, ExitStatus, facts, system};
use crate::dispatch::fan_out;
use crate::exec::{Executor, RunContext};
use crate::hiera::{Hiera, TargetVariables, Variables};
use crate::model::{ActionKind, Error, Json, JsonMap, Result, ResultSet, TargetResult, kind};
use crate::output::{Outcome, ReturnValue};
use crate::project::Modules;
use crate::puppet::{Map, Scope, eval_error};

/// Look a key up in Hiera, for each target or for a plan
#[derive(Args)]
#[command(after_help = "Examples:\n  volley lookup shop::port --targets web\n  \
                        volley lookup shop::port stage=test --plan-hierarchy")]
pub struct Lookup {
    /// The key, which may go on into its value with dots
    key: String,
    /// Variables for Hiera's paths and data
    #[arg(value_name = "NAME=VALUE")]
    variables: Vec<String>,
    /// Search as a plan does, for no target
    #[arg(long, conflicts_with_all = ["targets", "rerun", "query", "condition"])]
    plan_hierarchy: bool,
    #[command(flatten)]
    pub flags: Flags,
}

pub async fn run(args: &Lookup, context: &Context<'_>) -> Result<Conclusion> {
    if args.flags.run.events.is_some() {
        return Err(Error::new(kind::CLI, "a lookup is not a run, and has no events")
            .hint("leave out --events; --format json prints its results for a script"));
    }
    let given = input::assignments(&args.variables, "variable")?.into_iter();
    let given = Map::from_iter(given.map(|(name, text)| (name.into(), text.into())));
    let (outcome, exit) = if args.plan_hierarchy {
        let scope = Scope::default();
        for (name, value) in given {
            scope.set(&name.to_string(), value);
        }
        let value = ReturnValue::Data(look_up(&context.hiera(), &args.key, &scope)?);
        (Outcome::Returned { value, shown: false }, ExitStatus::Success)
    } else {
        let run = context.run_context();
        let results = for_targets(&args.key, &given, context, &run).await?;
        let exit = match results.ok() {
            _ if run.interrupt.is_stopping() => ExitStatus::Interrupted,
            true => ExitStatus::Success,
            false => ExitStatus::Failure,
        };
        (Outcome::Results(results), exit)
    };
    Ok(Conclusion { outcome, exit, resume: None })
}

/// Returns the key's value, in which anything sensitive is redacted.
fn look_up(hiera: &Hiera, key: &str, variables: &dyn Variables) -> Result<Json> {
    let value = hiera.lookup(key, None, None, variables)?.ok_or_else(|| {
        let hint = "check the key, and the variables that the paths in hiera.yaml use";
        eval_error(format!("Hiera has no value for '{key}'"), hint)
    })?;
    Ok(value.to_model().to_json())
}

/// Gathers the facts of the selected targets, and looks the key up for each of them.
async fn for_targets(
    key: &str,
    given: &Map,
    context: &Context<'_>,
    run: &RunContext,
) -> Result<ResultSet> {
    let selection_flags = TargetSelection::read(context)?;
    let selection = selection_flags.targets.as_ref().ok_or_else(|| {
        Error::new(kind::CLI, "no targets were given")
            .hint("add --targets NAMES, or --plan-hierarchy to search as a plan does")
    })?;
    let hiera = context.hiera().for_targets();
    hiera.check()?;
    let inventory = context.inventory(&selection_flags)?;
    selection_flags.check_certnames(&inventory, context)?;
    inventory.keep_undecided();
    let targets = inventory.select(selection)?;
    inventory.check_narrowing()?;
    selection_flags.warn_if_none_chosen(context);
    targets.iter().try_for_each(|target| target.check_run_as(None))?;

    let request = facts::request("all", &context.events)?;
    let executor = context.silent_executor(run);
    let _signals = system::forward_signals(run);
    let expected = targets.iter().cloned().collect();
    executor.expect_targets(&expected);
    let started = Instant::now();
    let each_target = targets.iter().map(async |target| {
        let own_start = Instant::now();
        let facts = match inventory.why_undecided(&target.name) {
            Some(error) => TargetResult::not_carried_out(target, ActionKind::Task, &error),
            None => facts::gather(&executor, &request, target, started, run).await,
        };
        let result = result_for(key, facts, given, &hiera, &context.project.modules);
        TargetResult { duration: own_start.elapsed(), ..result }
    });
    let results = fan_out(run.limits.concurrency(), each_target).await;
    let results = ResultSet::from_iter(results.into_iter().map(Arc::new));
    executor.close().await;
    rerun::record_results(context, &results);
    Ok(results)
}

/// Looks the key up for the target whose `facts` these are, unless gathering them has failed.
fn result_for(
    key: &str,
    mut facts: TargetResult,
    given: &Map,
    hiera: &Hiera,
    modules: &Modules,
) -> TargetResult {
    if !facts.ok() {
        facts.value.retain(|name, _| name == "_error");
        return TargetResult { action: ActionKind::Lookup, object: None, ..facts };
    }
    let target = &facts.target;
    match look_up(hiera, key, &TargetVariables::new(target, &facts.value, given, modules)) {
        Ok(value) => {
            let value = JsonMap::from_iter([("value".into(), value)]);
            TargetResult::new(target, ActionKind::Lookup, Some(key.into()), value)
        }
        Err(error) => TargetResult::not_carried_out(target, ActionKind::Lookup, &error),
    }
}
