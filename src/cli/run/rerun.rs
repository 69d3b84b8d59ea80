//! `.rerun.json`: how the last run ended on each target. The format is Bolt's, and has no version.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::cli::args::flags::{Rerun, switch};
use crate::cli::context::Context;
use crate::dispatch::AttemptOutcome;
use crate::journal::{Overview, Store, Subject};
use crate::model::{
    Error, Result, ResultSet, TargetResult, Warning, describe_io, first_and_others, kind,
    random_token,
};
use crate::project::read_source;

/// How the last run ended on one target.
#[derive(Deserialize, Serialize)]
struct Entry {
    target: String,
    status: RerunStatus,
    /// For a target that is unfinished, the run to resume.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    run_id: Option<String>,
}

/// The status in an entry. A target that was skipped still has the work ahead of it, and so is
/// recorded as a failure.
#[derive(Deserialize, Serialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
enum RerunStatus {
    Success,
    Failure,
    /// The target's steps succeeded, and the plan stopped with more to come for it.
    Unfinished,
    /// The target has failed because `--where` could not tell whether it was meant.
    Undecided,
}

impl RerunStatus {
    fn of(result: &TargetResult) -> Self {
        match result.ok() {
            true => Self::Success,
            false if result.failed_with(&[kind::UNDECIDED]) => Self::Undecided,
            false => Self::Failure,
        }
    }
}

fn read_entries(context: &Context) -> Result<Vec<Entry>> {
    let path = &context.project.config.rerun_file;
    refuse_outdated(path, &context.store())?;
    let hint = "name the targets with --targets; a plan is recorded only if a failed step stops \
                it, or it returns a step's results. `volley plan resume` goes on with one that stopped";
    let source =
        read_source(path).map_err(|error| error.context("there is no last run").hint(hint))?;
    serde_json::from_str(&source.text).map_err(|error| {
        source
            .json_error(kind::FILE, &error)
            .context("the record of the last run is damaged")
            .hint(hint)
    })
}

/// Returns the targets on which the last run ended in the `wanted` way.
pub fn read(context: &Context, wanted: Rerun) -> Result<Vec<String>> {
    let is_wanted = |entry: &Entry| match wanted {
        Rerun::All => true,
        Rerun::Success => entry.status == RerunStatus::Success,
        Rerun::Failure => matches!(entry.status, RerunStatus::Failure | RerunStatus::Undecided),
    };
    let entries = Vec::from_iter(read_entries(context)?.into_iter().filter(is_wanted));
    let undecided = Vec::from_iter(entries.iter().filter(|it| it.status == RerunStatus::Undecided));
    if let Some(first) = undecided.first().filter(|_| context.flags.selection.condition.is_none()) {
        let targets = first_and_others(&first.target, undecided.len());
        let msg =
            format!("the last run's --where could not judge {targets}, which may not be meant");
        return Err(Error::new(kind::CLI, msg)
            .hint("give the same --where again, or name the targets with --targets"));
    }
    Ok(entries.into_iter().map(|entry| entry.target).collect())
}

/// Refuses `--rerun failure` for a plan that has left targets unfinished. To run it again on its
/// failures alone would leave those as they are.
pub fn refuse_unfinished(context: &Context, plan: &str) -> Result<()> {
    if context.flags.selection.rerun != Some(Rerun::Failure) {
        return Ok(());
    }
    let mut unfinished = read_entries(context)?;
    unfinished.retain(|entry| entry.status == RerunStatus::Unfinished);
    let Some(Entry { target, run_id, .. }) = unfinished.first() else { return Ok(()) };
    let earlier = run_id.as_ref().and_then(|id| context.store().overview(id).ok()?.invocation);
    if earlier.as_ref().is_some_and(|it| it.subject != Subject::Plan(plan.into())) {
        return Ok(());
    }
    let targets = first_and_others(target, unfinished.len());
    let msg = format!(
        "the last run stopped part of the way through {targets}, which --rerun failure would \
         leave unfinished"
    );
    let hint = match run_id.as_ref().filter(|_| earlier.is_some()) {
        Some(id) => format!("`volley plan resume {id}` finishes it; --rerun all starts again"),
        None => "--rerun all starts again on all its targets".into(),
    };
    Err(Error::new(kind::CLI, msg).hint(hint))
}

/// Fails if the last run was killed. It has then left the record of the run before it, which may be
/// of other targets.
fn refuse_outdated(path: &Path, store: &Store) -> Result<()> {
    let age = path.metadata().and_then(|it| it.modified()).ok().and_then(|it| it.elapsed().ok());
    let latest = store.ids().unwrap_or_default().into_iter().min_by_key(|id| store.age(id));
    let later = latest.filter(|id| age.is_none_or(|age| store.age(id) < age));
    match later.and_then(|id| store.overview(&id).ok()) {
        Some(Overview { id, ending: None, invocation: Some(_), is_running: false, .. }) => {
            let msg = format!("the last run, {id}, was killed before it could record its results");
            Err(Error::new(kind::FILE, msg).hint(format!(
                "`volley plan resume {id}` goes on with it; or name the targets with --targets"
            )))
        }
        _ => Ok(()),
    }
}

/// Writes how this run has ended. If it has no results the record is removed, or `--rerun` would
/// pick up an older run's. `selected` are the targets that the command line chose, if it chose any.
pub fn record(
    context: &Context,
    outcome: &AttemptOutcome,
    selected: Option<&HashSet<String>>,
    run_id: Option<&str>,
) {
    save(context, &entries(outcome, selected, run_id));
}

/// Writes how a command that has no run, and one result for each target, has ended.
pub fn record_results(context: &Context, results: &ResultSet) {
    let entries = results.results().iter().map(|result| Entry {
        target: result.target.name.clone(),
        status: RerunStatus::of(result),
        run_id: None,
    });
    save(context, &Vec::from_iter(entries));
}

fn save(context: &Context, entries: &[Entry]) {
    let flags = &context.flags.run;
    let config = &context.project.config;
    if switch(flags.save_rerun, flags.no_save_rerun).or(config.save_rerun) == Some(false) {
        return;
    }
    let path = &config.rerun_file;
    let written = match entries {
        [] if path.exists() => std::fs::remove_file(path),
        [] => Ok(()),
        _ => write(path, entries),
    };
    if let Err(error) = written {
        let msg = format!(
            "--rerun will not know of this run: cannot write {}: {}",
            path.display(),
            describe_io(&error)
        );
        context.events.warn(Warning::new("unwriteable_file", msg));
    }
}

fn entries(
    outcome: &AttemptOutcome,
    selected: Option<&HashSet<String>>,
    run_id: Option<&str>,
) -> Vec<Entry> {
    let mut targets = IndexMap::<&str, RerunStatus>::new();
    for result in outcome.tolerated.iter().chain(&outcome.results).flat_map(ResultSet::results) {
        let status = targets.entry(&result.target.name).or_insert(RerunStatus::Success);
        if !result.ok() {
            *status = RerunStatus::of(result);
        }
    }
    for name in &outcome.unfinished {
        // A host that the plan names by itself, such as a load balancer, is not for a rerun to choose.
        if !selected.map_or(targets.contains_key(name.as_str()), |all| all.contains(name)) {
            continue;
        }
        let status = targets.entry(name).or_insert(RerunStatus::Success);
        if *status == RerunStatus::Success {
            *status = RerunStatus::Unfinished;
        }
    }
    let entry = |(target, status): (&str, RerunStatus)| Entry {
        target: target.to_owned(),
        status,
        run_id: run_id.filter(|_| status == RerunStatus::Unfinished).map(str::to_owned),
    };
    targets.into_iter().map(entry).collect()
}

fn write(path: &Path, entries: &[Entry]) -> io::Result<()> {
    let text = serde_json::to_vec(entries)?;
    path.parent().map(std::fs::create_dir_all).transpose()?;
    // The file is renamed into place, so that a reader never finds half of it.
    let temporary = path.with_extension(random_token());
    std::fs::write(&temporary, text).and_then(|()| std::fs::rename(&temporary, path)).inspect_err(
        |_| {
            let _ = std::fs::remove_file(&temporary);
        },
    )
}
