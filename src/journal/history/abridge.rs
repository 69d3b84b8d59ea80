//! Cuts a successful result down to what says what it has changed, so that a report of a fleet does
//! not hold all of its output in memory.

use serde_json::json;

use crate::journal::StoredResult;
use crate::model::{ActionKind, Json, JsonMap};

/// The fields that are kept as they are.
const KEPT_FIELDS: [&str; 7] =
    ["assumed", "changed", "old_version", "packages", "reboot_required", "underway", "version"];
/// The most bytes that are kept of `_output`.
const MAX_OUTPUT: usize = 4 << 10;

/// Returns the result with only the fields that a report reads.
pub fn success(result: &StoredResult) -> StoredResult {
    let mut abridged = result.clone();
    abridged.value.retain(|name, field| match (name.as_str(), field) {
        ("_output", Json::String(text)) => {
            text.truncate(text.floor_char_boundary(MAX_OUTPUT));
            text.shrink_to_fit();
            true
        }
        ("report", report) if result.action == ActionKind::Apply => {
            *report = events_only(report);
            true
        }
        (name, _) => KEPT_FIELDS.contains(&name),
    });
    abridged
}

/// Returns a report of Puppet's with nothing but its resources' events, or null if the journal has
/// left the report out.
fn events_only(report: &Json) -> Json {
    let Some(statuses) = report["resource_statuses"].as_object() else { return Json::Null };
    let with_events = statuses.iter().filter_map(|(reference, status)| {
        let events = status["events"].as_array().filter(|events| !events.is_empty())?;
        let brief = |it: &Json| json!({"status": it["status"], "message": it["message"]});
        Some((reference.clone(), json!({"events": Vec::from_iter(events.iter().map(brief))})))
    });
    json!({"resource_statuses": JsonMap::from_iter(with_events)})
}
