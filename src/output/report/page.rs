//! A run as one web page, which has no script and asks no server for anything.

use serde_json::json;

use super::target::TargetReport;
use super::{changes, groups, render, summary, time};
use crate::journal::History;
use crate::model::Result;

/// Renders the run as a web page.
pub fn html(history: &History) -> Result<String> {
    let targets = history.rows.iter().map(|(name, row)| TargetReport::new(history, name, row));
    let targets = Vec::from_iter(targets);
    let context = json!({
        "run": summary::section(history, &targets),
        "changes": changes::section(&targets),
        "targets": groups::sections(history, &targets),
        "time": time::section(history, &targets),
    });
    render(include_str!("page.html"), &context)
}
