//! What the `history` verbs print.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde_json::json;

use crate::journal::{History, HistoryStatus, Overview};
use crate::model::{Json, Result, Stream, count, json_text};
use crate::output::details::error_lines;
use crate::output::screen::{Lines, Screen, Tone};
use crate::output::{names, recorded_run};

/// The most characters of a run's title that a list shows.
const MAX_TITLE: usize = 40;

/// The outcome of one of the `history` verbs.
pub enum HistoryListing {
    /// The outcome of `history list`. Each of the `runs` is from `entry`, and `total` counts those
    /// not listed too.
    Runs { runs: Vec<Json>, total: usize },
    /// The outcome of `history show`.
    Run { history: Box<History>, verbose: bool },
    /// The outcome of `history report` with `--output`.
    Reported { id: String, file: PathBuf },
    /// The outcome of `history prune`. The `spared` runs are old enough to go, but are running or
    /// can be resumed.
    Pruned { removed: Vec<String>, spared: Vec<String>, noop: bool },
}

impl HistoryListing {
    /// Returns one run's entry in a list, which says so if its journal cannot be read.
    pub fn entry(id: &str, run: Result<Overview>) -> Json {
        match run {
            Ok(run) => recorded_run::overview(&run),
            Err(error) => json!({"id": id, "status": "unreadable", "error": error.to_json()}),
        }
    }

    pub(in crate::output) fn to_json(&self) -> Json {
        match self {
            Self::Runs { runs, total } => json!({"runs": runs, "count": total}),
            Self::Run { history, .. } => recorded_run::to_json(history),
            Self::Reported { id, file } => json!({"id": id, "file": file.display().to_string()}),
            Self::Pruned { removed, spared, noop } => {
                json!({"removed": removed, "spared": spared, "noop": noop})
            }
        }
    }

    pub(in crate::output) fn print(&self, screen: &mut Screen) {
        match self {
            Self::Runs { runs, total } => list(screen, runs, *total),
            Self::Run { history, verbose } => show(screen, history, *verbose),
            Self::Reported { id, file } => {
                screen.say(Tone::Plain, &format!("Wrote the run {id} to {}", file.display()))
            }
            Self::Pruned { removed, spared, noop } => {
                let verb = if *noop { "Would remove" } else { "Removed" };
                screen.say(Tone::Plain, &format!("{verb} {}", count(removed.len(), "run")));
                removed.iter().filter(|_| *noop).for_each(|id| screen.block(2, Tone::Plain, id));
                for id in spared {
                    screen.say(
                        Tone::Notice,
                        &format!("Kept {id}, which is running, or is the one to resume"),
                    );
                }
            }
        }
    }
}

fn counts(run: &Json) -> String {
    let counts = run["counts"].as_object().into_iter().flatten();
    let counts = Vec::from_iter(counts.map(|(word, number)| format!("{number} {word}"))).join(", ");
    let words = match run["undone"]["extent"].as_str() {
        None => return counts,
        Some("wholly") => "undone",
        Some("partly") => "partly undone",
        Some(_) => "rollback begun",
    };
    let ids = Vec::from_iter(run["undone"]["by"].as_array().into_iter().flatten().map(json_text));
    format!("{counts}; {words} by {}", ids.join(", "))
}

fn tone(status: &str) -> Tone {
    match status {
        "succeeded" => Tone::Good,
        "running" | "interrupted" => Tone::Notice,
        _ => Tone::Bad,
    }
}

fn list(screen: &mut Screen, runs: &[Json], total: usize) {
    let title = |run: &Json| {
        let title = run["title"].as_str().unwrap_or_default();
        match title.char_indices().nth(MAX_TITLE) {
            Some(_) => String::from_iter(title.chars().take(MAX_TITLE - 3)) + "...",
            None => title.to_owned(),
        }
    };
    let width = runs.iter().map(|run| title(run).chars().count()).max().unwrap_or(0);
    for run in runs {
        let id = json_text(&run["id"]);
        let status = json_text(&run["status"]);
        let rest = run["error"]["msg"]
            .as_str()
            .map_or_else(|| format!("{:width$}  {}", title(run), counts(run)), str::to_owned);
        let pieces = [
            (Tone::Plain, &*id),
            (tone(&status), &format!("  {status:11}  ")),
            (Tone::Plain, rest.trim_end()),
        ];
        screen.line(Stream::Stdout, &pieces);
    }
    let last = match runs.len() {
        _ if total == 0 => "This project has no recorded run.".to_owned(),
        shown if shown < total => format!("{shown} of {total} runs; --last shows more."),
        _ => format!("{}; `volley history show ID` describes one.", count(total, "run")),
    };
    screen.say(Tone::Plain, &last);
}

fn show(screen: &mut Screen, history: &History, verbose: bool) {
    let overview = history.overview();
    let run = recorded_run::overview(&overview);
    let status = overview.status();
    screen.say(Tone::Heading, &format!("Run {}: {}", history.id, history.title()));
    if let Some(invocation) = &history.invocation {
        let user = history.users.first().unwrap_or(&invocation.user);
        screen.say(Tone::Plain, &format!("Started {} by {user}", json_text(&run["started"])));
        for resume in history.starts.iter().skip(1) {
            screen.say(Tone::Plain, &format!("Resumed {}", recorded_run::timestamp(*resume)));
        }
        recorded_run::invocation_lines(invocation)
            .iter()
            .for_each(|line| screen.block(2, Tone::Plain, line));
    }
    for batch in &history.batches {
        screen.say(
            Tone::Plain,
            &format!("{}: {}", recorded_run::batch_name(batch), recorded_run::batch_outcome(batch)),
        );
    }
    let mut blocks = IndexMap::<(HistoryStatus, Lines), Vec<&String>>::new();
    for (name, row) in &history.rows {
        blocks
            .entry((row.standing(), recorded_run::target_lines(history, row, verbose)))
            .or_default()
            .push(name);
    }
    blocks.sort_by_key(|(standing, _), _| *standing);
    for ((standing, lines), targets) in &blocks {
        let (word, tone) = recorded_run::status_word(history, *standing);
        screen.line(
            Stream::Stdout,
            &[(Tone::Heading, &names::all(targets)), (Tone::Plain, ": "), (tone, word)],
        );
        screen.lines(2, lines);
    }
    history.error.iter().for_each(|error| screen.lines(0, &error_lines(error)));
    let verb = if history.is_running {
        "is "
    } else if status == "interrupted" {
        "was "
    } else {
        ""
    };
    let ending = format!("The run {verb}{status}");
    screen.say(tone(status), [ending, counts(&run)].join(": ").trim_end_matches(": "));
}
