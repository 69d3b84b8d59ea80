//! `.rerun.json`: how the last run ended on each target. The format is Bolt's, and has no version.

use std::io;
use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::context::Context;
use super::flags::{Rerun, switch};
use crate::journal::{History, Store};
use crate::model::{Error, Result, ResultSet, Warning, describe_io, kind, random_token};
use crate::project::read_source;

#[derive(Deserialize, Serialize)]
struct Entry {
    target: String,
    status: Ending,
}

/// A target that was skipped still has the work ahead of it, and so is recorded as a failure.
#[derive(Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Ending {
    Success,
    Failure,
}

pub fn read(context: &Context, wanted: Rerun) -> Result<Vec<String>> {
    let path = &context.project.config.rerun_file;
    refuse_outdated(path, &context.store())?;
    let hint = "name the targets with --targets; a plan is recorded only if a failed step stops \
                it, or it returns a step's results";
    let source =
        read_source(path).map_err(|error| error.context("there is no last run").hint(hint))?;
    let entries: Vec<Entry> = serde_json::from_str(&source.text).map_err(|error| {
        source
            .json_error(kind::FILE, &error)
            .context("the record of the last run is damaged")
            .hint(hint)
    })?;
    let is_wanted = |entry: &Entry| {
        wanted == Rerun::All || (wanted == Rerun::Success) == (entry.status == Ending::Success)
    };
    Ok(entries.into_iter().filter(is_wanted).map(|entry| entry.target).collect())
}

/// A run that was killed has left the record of the one before it, which may be of other targets.
fn refuse_outdated(path: &Path, store: &Store) -> Result<()> {
    let age = path.metadata().and_then(|it| it.modified()).ok().and_then(|it| it.elapsed().ok());
    let latest = store.ids().unwrap_or_default().into_iter().min_by_key(|id| store.age(id));
    let later = latest.filter(|id| age.is_none_or(|age| store.age(id) < age));
    match later.and_then(|id| store.read(&id, false).ok()) {
        Some(History { id, ending: None, is_running: false, .. }) => {
            let msg = format!("the last run, {id}, was killed before it could record its results");
            Err(Error::new(kind::FILE, msg).hint(format!(
                "`volley plan resume {id}` goes on with it; or name the targets with --targets"
            )))
        }
        _ => Ok(()),
    }
}

/// With no results the record is removed, lest `--rerun` pick up an older run's.
pub fn record(context: &Context, steps: &[ResultSet]) {
    let (flags, config) = (&context.flags.run, &context.project.config);
    if switch(flags.save_rerun, flags.no_save_rerun).or(config.save_rerun) == Some(false) {
        return;
    }
    let path = &config.rerun_file;
    let outcome = match steps {
        [] if path.exists() => std::fs::remove_file(path),
        [] => Ok(()),
        _ => write(path, steps),
    };
    if let Err(error) = outcome {
        let msg = format!(
            "--rerun will not know of this run: cannot write {}: {}",
            path.display(),
            describe_io(&error)
        );
        context.events.warn(Warning::new("unwriteable_file", msg));
    }
}

fn write(path: &Path, steps: &[ResultSet]) -> io::Result<()> {
    let mut targets = IndexMap::<&str, bool>::new();
    for result in steps.iter().flat_map(ResultSet::results) {
        *targets.entry(&result.target.name).or_insert(true) &= result.ok();
    }
    let entries = targets.into_iter().map(|(target, is_ok)| Entry {
        target: target.to_owned(),
        status: if is_ok { Ending::Success } else { Ending::Failure },
    });
    let text = serde_json::to_vec(&Vec::from_iter(entries))?;
    path.parent().map(std::fs::create_dir_all).transpose()?;
    // Renamed into place, so that a reader never finds half of it.
    let temporary = path.with_extension(random_token());
    std::fs::write(&temporary, text).and_then(|()| std::fs::rename(&temporary, path)).inspect_err(
        |_| {
            let _ = std::fs::remove_file(&temporary);
        },
    )
}
