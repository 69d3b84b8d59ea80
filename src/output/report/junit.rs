//! A run as JUnit XML.

use serde_json::json;

use super::render;
use crate::journal::{Ending, History, HistoryStatus, TargetHistory};
use crate::model::{Change, Result};
use crate::output::details::error_lines;
use crate::output::recorded_run;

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
