//! A run as a web page or as JUnit XML. The templates escape every value that they are given, and
//! the page has no script.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use minijinja::{AutoEscape, Environment, Value as Jinja};
use serde_json::json;

use super::details::error_lines;
use super::recorded_run::PackageChanges;
use super::screen::printable;
use super::{names, recorded_run};
use crate::journal::{Ending, History, HistoryStatus, TargetHistory};
use crate::model::{Change, Error, Json, Result, StepPath, kind};

/// The most columns of steps that the page's table has.
const MAX_COLUMNS: usize = 40;

/// Renders the run as a web page.
pub fn html(history: &History) -> Result<String> {
    let mut failures = IndexMap::<String, Vec<&String>>::new();
    let mut rows = Vec::new();
    let (titles, columns) = columns(history);
    for (name, row) in &history.rows {
        let has_failed = row.standing() >= HistoryStatus::Failed
            || !row.undone.is_empty()
            || row.actions.values().any(|it| it.standing >= HistoryStatus::Failed);
        let failure_number = has_failed.then(|| {
            let entry = failures.entry(recorded_run::target_lines(history, row, false).text());
            let number = entry.index();
            entry.or_default().push(name);
            number
        });
        let status = recorded_run::status_word(history, row.standing()).0;
        rows.push(json!({
            "name": name,
            "status": status,
            "cells": cells(history, row, &columns, titles.len()),
            "trouble": failure_number,
        }));
    }
    let failures = failures
        .iter()
        .map(|(text, targets)| json!({"targets": names::all(targets), "text": text}));
    let context = json!({
        "run": recorded_run::overview(&history.overview()),
        "given": history.invocation.as_ref().map(recorded_run::invocation_lines).unwrap_or_default(),
        "error": history.error.as_ref().map(|error| error_lines(error).text()),
        "batches": timeline(history),
        "steps": titles.into_iter().collect::<Json>(),
        "rows": rows,
        "packages": package_tables(history),
        "troubles": Vec::from_iter(failures),
    });
    render(include_str!("page.html"), &context)
}

/// Returns a table of the changed packages for each set of targets that had the same changes.
fn package_tables(history: &History) -> Vec<Json> {
    let mut targets_by_table = IndexMap::<Json, Vec<&String>>::new();
    for (name, row) in &history.rows {
        let PackageChanges { known, may_be_incomplete } = PackageChanges::on_target(row);
        if may_be_incomplete || !known.is_empty() {
            let table = json!({"changes": known, "may_be_incomplete": may_be_incomplete});
            targets_by_table.entry(table).or_default().push(name);
        }
    }
    let with_targets = |(mut table, targets): (Json, Vec<&String>)| {
        table["targets"] = names::all(&targets).into();
        table
    };
    Vec::from_iter(targets_by_table.into_iter().map(with_targets))
}

/// Returns the titles of the table's columns, and the column of each step. If there are too many
/// steps, those with the same label share a column, as in a loop; and if there are still too many,
/// all share one.
fn columns(history: &History) -> (Vec<String>, BTreeMap<&StepPath, usize>) {
    let labels = Vec::from_iter(
        history.steps.iter().map(|(path, label)| recorded_run::label(path, label, None)),
    );
    let distinct = IndexSet::<&String>::from_iter(&labels);
    let (titles, numbers): (Vec<String>, Vec<usize>) = match (labels.len(), distinct.len()) {
        (..=MAX_COLUMNS, _) => (labels.clone(), (0..labels.len()).collect()),
        (_, ..=MAX_COLUMNS) => (
            distinct.iter().map(|it| (*it).clone()).collect(),
            labels.iter().filter_map(|it| distinct.get_index_of(it)).collect(),
        ),
        (all, _) => (vec!["Actions".into()], vec![0; all]),
    };
    (titles, history.steps.keys().zip(numbers).collect())
}

/// Returns, for each column, the actions in it that were taken for one target.
fn cells(
    history: &History,
    row: &TargetHistory,
    columns: &BTreeMap<&StepPath, usize>,
    count: usize,
) -> Json {
    let mut cells = vec![Vec::new(); count];
    for ((path, delegate), cell) in &row.actions {
        let duration = cell
            .result
            .as_ref()
            .map(|it| format!(", {:.2} sec", recorded_run::seconds(it.milliseconds)));
        let title = recorded_run::label(path, &cell.label, delegate.as_ref())
            + &duration.unwrap_or_default();
        if let Some(actions) = columns.get(path).and_then(|column| cells.get_mut(*column)) {
            actions.push(
                json!({"status": recorded_run::status_word(history, cell.standing).0, "title": title}),
            );
        }
    }
    cells.into()
}

/// Returns a bar for each batch. The time between one attempt and the next is left out, since it
/// may be days.
fn timeline(history: &History) -> Vec<Json> {
    let mut spans = Vec::new();
    let mut clock = 0;
    let attempt = |time: u64| history.starts.partition_point(|start| *start <= time);
    for (index, batch) in history.batches.iter().enumerate() {
        let before = index.checked_sub(1).and_then(|it| history.batches.get(it));
        let before = before.filter(|before| attempt(before.start) == attempt(batch.start));
        let start = clock + before.map_or(0, |before| batch.start.saturating_sub(before.end));
        clock = start + batch.end.saturating_sub(batch.start);
        spans.push((batch, start, clock));
    }
    let percent = |time: u64| format!("{:.2}", time as f64 * 100.0 / clock.max(1) as f64);
    let bars = spans.into_iter().map(|(batch, start, end)| {
        let status = if batch.failures > 0 {
            "failed"
        } else if batch.is_finished {
            "successful"
        } else {
            "unfinished"
        };
        let started = recorded_run::timestamp(batch.start);
        json!({
            "name": recorded_run::batch_name(batch),
            "attempt": attempt(batch.start),
            "outcome": recorded_run::batch_outcome(batch),
            "title": format!("{started}: {}", names::all(&batch.targets)),
            "status": status,
            "left": percent(start),
            "width": percent(end - start),
        })
    });
    bars.collect()
}

/// Renders the run as JUnit XML. It has a case for each target, and one for the run if that went
/// wrong in a way that no target shows.
pub fn junit(history: &History) -> Result<String> {
    let case = |(name, row): (&String, &TargetHistory)| {
        let verdict = match row.standing() {
            HistoryStatus::Ended(Change::Skipped) | HistoryStatus::Unfinished => "skipped",
            HistoryStatus::Ended(_) => "passed",
            HistoryStatus::Failed => "failure",
            HistoryStatus::Unknown | HistoryStatus::Unanswered => "error",
        };
        let results = || row.actions.values().filter_map(|cell| cell.result.as_ref());
        let errors = row.outcomes.values().filter_map(|it| it.error.as_ref());
        let error = errors.chain(results().filter_map(|it| it.error())).next().unwrap_or_default();
        let milliseconds = results().fold(0, |sum, it| it.milliseconds.saturating_add(sum));
        let (status, _) = recorded_run::status_word(history, row.standing());
        json!({
            "name": name,
            "verdict": verdict,
            "time": recorded_run::seconds(milliseconds),
            "kind": error["kind"].as_str().unwrap_or_default(),
            "message": error["msg"].as_str().unwrap_or(status),
            "text": recorded_run::target_lines(history, row, false).text(),
        })
    };
    let mut cases = Vec::from_iter(history.rows.iter().map(case));
    let is_explained = history.rows.values().any(|row| row.standing() >= HistoryStatus::Failed);
    if history.ending != Some(Ending::Succeeded) && !is_explained {
        let error = history.error.as_ref().unwrap_or_default();
        cases.push(json!({
            "name": "the run",
            "verdict": "error",
            "time": 0,
            "kind": error["kind"].as_str().unwrap_or_default(),
            "message": error["msg"].as_str().unwrap_or(history.overview().status()),
            "text": error_lines(error).text(),
        }));
    }
    let time = recorded_run::seconds(
        history.last_written.saturating_sub(history.starts.first().copied().unwrap_or(0)),
    );
    render(
        include_str!("junit.xml"),
        &json!({"run": recorded_run::overview(&history.overview()), "time": time, "cases": cases}),
    )
}

fn render(template: &str, context: &Json) -> Result<String> {
    let mut environment = Environment::new();
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_formatter(|out, _, value| Ok(out.write_str(&escape(&value.to_string()))?));
    let rendered = environment.render_str(template, Jinja::from(minijinja::value::Serde(context)));
    rendered.map(|text| text + "\n").map_err(|error| {
        Error::new(kind::GENERIC, format!("cannot write the report: {error}"))
            .hint("please report this as a bug")
    })
}

/// Escapes text for an element or a quoted attribute. Characters that XML has no way to write are
/// replaced.
fn escape(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in printable(text).chars() {
        match c {
            '&' => safe.push_str("&amp;"),
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '"' => safe.push_str("&quot;"),
            '\u{FFFE}' | '\u{FFFF}' => safe.push(char::REPLACEMENT_CHARACTER),
            _ => safe.push(c),
        }
    }
    safe
}
