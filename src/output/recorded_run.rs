//! The words and the JSON for a run that has been read from its journal.

use indexmap::IndexMap;
use jiff::Timestamp;
use serde_json::json;

use super::details::{View, fault, rollback_ending};
use super::names;
use super::run::summary::describe;
use super::screen::{Lines, Tone};
use crate::inventory::pieces;
use crate::journal::{Batch, Cell, History, Overview, Row, RunInvocation, Standing};
use crate::model::{Json, Phase, StepPath, count, json_text};

const MAX_NAMES: usize = 20;

pub fn word(history: &History, standing: Standing) -> (&'static str, Tone) {
    word_while(history.is_running, standing)
}

fn word_while(is_running: bool, standing: Standing) -> (&'static str, Tone) {
    match standing {
        Standing::Ended(change) => describe(change),
        Standing::Unfinished => ("unfinished", Tone::Notice),
        Standing::Failed => ("failed", Tone::Bad),
        Standing::Unknown => ("unknown", Tone::Bad),
        Standing::Unanswered if is_running => ("running", Tone::Notice),
        Standing::Unanswered => ("unknown", Tone::Bad),
    }
}

/// How many targets each word describes, the worst last.
fn tally(is_running: bool, counts: &[(Standing, usize)]) -> IndexMap<&'static str, usize> {
    let mut tally = IndexMap::new();
    for (standing, number) in counts {
        *tally.entry(word_while(is_running, *standing).0).or_default() += number;
    }
    tally
}

/// `2027-01-04T09:30:12Z`, from milliseconds since 1970.
pub fn timestamp(time: u64) -> String {
    Timestamp::from_second((time / 1000) as i64).unwrap_or_default().to_string()
}

pub fn seconds(milliseconds: u64) -> f64 {
    milliseconds as f64 / 1000.0
}

pub fn label(step: &StepPath, label: &str, delegate: Option<&String>) -> String {
    let delegate = delegate.map(|name| format!(" on {name}")).unwrap_or_default();
    format!("{}{label}{delegate}", step.phase().map_or("", Phase::prefix))
}

/// What a run was given, each on a line.
pub fn given(invocation: &RunInvocation) -> Vec<String> {
    let RunInvocation { parameters, withheld, targets, limit, exclude, .. } = invocation;
    let lists = [
        ("targets", targets.as_ref()),
        ("limit", limit.as_ref()),
        ("exclude", Some(exclude).filter(|it| !it.is_empty())),
    ];
    let lists = lists.into_iter().filter_map(|(flag, list)| {
        Some(format!("--{flag} {}", names::some(&Vec::from_iter(pieces(list?)), MAX_NAMES)))
    });
    let parameters = parameters.iter().map(|(name, value)| format!("{name}={}", json_text(value)));
    lists
        .chain(parameters)
        .chain(withheld.iter().map(|name| format!("{name} is not recorded")))
        .collect()
}

pub fn batch_name(batch: &Batch) -> String {
    format!("{}, batch {} of {}", batch.rollout, batch.number, batch.of)
}

pub fn batch_outcome(batch: &Batch) -> String {
    let (targets, took) =
        (count(batch.targets.len(), "target"), seconds(batch.end.saturating_sub(batch.start)));
    format!(
        "{targets}, {} failed, {took:.2} sec{}",
        batch.failures,
        if batch.is_finished { "" } else { ", unfinished" }
    )
}

/// Each action that was taken for a target, with the output of those that failed; or of `all`.
pub fn trail(history: &History, row: &Row, all: bool) -> Lines {
    let mut lines = Lines::default();
    for (_, error) in &row.undone {
        let cause = error.as_ref().and_then(|it| it["msg"].as_str()?.lines().next());
        let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        lines.add(Tone::Notice, &format!("An earlier attempt failed and was rolled back{cause}"));
    }
    for ((place, delegate), cell) in &row.cells {
        let (word, tone) = word(history, cell.standing);
        lines.add(tone, &format!("{word:10}  {}", label(place, &cell.label, delegate.as_ref())));
        match &cell.result {
            Some(kept) if all || kept.error().is_some() => {
                lines.nest(2, View::from(&**kept).details(None, true))
            }
            None if cell.standing == Standing::Unfinished => {
                lines.add(Tone::Plain, "  It was about to be sent, and never started.")
            }
            None if !history.is_running => {
                lines.add(Tone::Plain, "  It may have been sent, and no answer was recorded.")
            }
            _ => {}
        }
    }
    let is_told = |error: &Json| {
        row.cells.values().any(|it| it.result.as_ref().and_then(|it| it.error()) == Some(error))
    };
    for outcome in row.outcomes.values() {
        (outcome.error.iter().chain(&outcome.rollback_error))
            .filter(|error| !is_told(error))
            .for_each(|error| lines.nest(0, fault(error)));
        if let Some(status) = &outcome.rollback {
            let has_undone =
                row.cells.keys().any(|(place, _)| place.phase() == Some(Phase::Rollback));
            lines.nest(0, rollback_ending(status, has_undone));
        }
    }
    lines
}

/// What `history list` has of a run.
pub fn overview(run: &Overview) -> Json {
    json!({
        "id": run.id,
        "title": run.title(),
        "status": run.status(),
        "user": run.invocation.as_ref().map(|it| &it.user),
        "started": run.started.map(timestamp),
        "last_heard": run.started.map(|_| timestamp(run.last_heard)),
        "attempts": run.attempts,
        "counts": run.counts.as_ref().map(|counts| tally(run.is_running, counts)),
    })
}

pub fn to_json(history: &History) -> Json {
    let action = |((place, delegate), cell): (&(StepPath, Option<String>), &Cell)| {
        let kept = cell.result.as_ref();
        json!({
            "step": place,
            "label": cell.label,
            "delegate": delegate,
            "status": word(history, cell.standing).0,
            "sent": cell.attempts,
            "value": kept.map(|it| &it.value),
            "stderr": kept.and_then(|it| it.stderr.as_ref()),
            "duration": kept.map(|it| seconds(it.milliseconds)),
        })
    };
    let targets = history.rows.iter().map(|(name, row)| {
        let rollouts = row.outcomes.iter().map(|(step, it)| {
            json!({
                "step": step,
                "error": it.error,
                "rollback": it.rollback,
                "rollback_error": it.rollback_error,
            })
        });
        let undone = row.undone.iter().map(|(step, error)| json!({"step": step, "error": error}));
        json!({
            "target": name,
            "status": word(history, row.standing()).0,
            "actions": Vec::from_iter(row.cells.iter().map(action)),
            "rollouts": Vec::from_iter(rollouts),
            "earlier_rollbacks": Vec::from_iter(undone),
        })
    });
    let batches = history.batches.iter().map(|it| {
        json!({
            "rollout": it.rollout,
            "number": it.number,
            "targets": it.targets,
            "started": timestamp(it.start),
            "duration": seconds(it.end.saturating_sub(it.start)),
            "finished": it.is_finished,
            "failures": it.failures,
        })
    });
    let mut json = overview(&history.overview());
    json["parameters"] = history.invocation.as_ref().map(|it| it.parameters.clone()).into();
    json["error"] = history.error.clone().into();
    json["batches"] = batches.collect();
    json["targets"] = targets.collect();
    json
}
