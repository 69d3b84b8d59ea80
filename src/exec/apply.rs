//! Has a target's Puppet apply a catalog, and makes a result of its report.

use std::sync::Arc;

use secrecy::ExposeSecret;

use super::program;
use super::session::Session;
use crate::model::{
    ActionKind, Error, Hash, Json, JsonMap, Result, Secret, TargetResult, Value, json_text, kind,
};
use crate::task::{APPLY_HELPERS, Task};

/// The `issue_code` of the error of a target that has no Puppet.
pub const NO_PUPPET_CODE: &str = "NO_PUPPET";
/// What a report's log has in place of a diff.
const DIFF_NOTE: &str = "the difference is in the result's `diff`";

/// An apply block or a manifest, as it is the same for all of a step's targets.
#[derive(Clone)]
pub struct Apply {
    /// The built-in task that applies a catalog. Once there is a catalog, it has the modules' files.
    pub task: Arc<Task>,
    /// The settings for the target's Puppet.
    pub settings: JsonMap,
    pub noop: bool,
    /// The code and the values that it names, which a resume compares with those of the past.
    pub inputs: Json,
    /// A hash of the modules' code and of Hiera's data.
    pub sources_sha256: String,
    /// The target's own catalog. It is compiled just before the action is sent, so an action that is
    /// replayed or collected has none.
    pub catalog: Option<Catalog>,
}

/// The catalog of one target.
#[derive(Clone)]
pub struct Catalog {
    /// The catalog as JSON text, with any secrets in the clear.
    pub json: Arc<Secret>,
    /// What the compiler has warned of.
    pub warnings: Vec<String>,
}

/// Applies the catalog, or collects the outcome if it was sent earlier.
pub async fn apply(session: &Session<'_>, apply: &Apply) -> Result<TargetResult> {
    let Apply { task, settings, noop, catalog, .. } = apply;
    let text = catalog.as_ref().map_or(Value::Null, |it| it.json.expose_secret().into());
    let arguments = Hash::from([
        ("catalog".into(), text),
        ("settings".into(), Json::from(settings.clone()).into()),
    ]);
    let ran = program::task(session, task, &arguments, &JsonMap::new(), *noop, &[]).await?;
    let mut value = match ran.error() {
        Some(_) => ran.value,
        None => summarize(&session.target.name, ran.value, *noop),
    };
    if let Some(Catalog { warnings, .. }) = catalog.as_ref().filter(|it| !it.warnings.is_empty()) {
        value.insert("warnings".into(), warnings.clone().into());
    }
    Ok(TargetResult {
        catalog: catalog.as_ref().map(|catalog| catalog.json.clone()),
        stderr: ran.stderr,
        noop: *noop,
        truncated: ran.truncated,
        ..TargetResult::new(session.target, ActionKind::Apply, None, value)
    })
}

/// Replaces the output of a task that has looked for Puppet in vain with an error that says so.
pub(super) fn explain_missing_puppet(task: &Task, target: &str, value: &mut JsonMap) {
    let is_helper = task.module.is_built_in() && task.module.name == APPLY_HELPERS;
    if is_helper && value.len() == 1 && value.get("has_puppet") == Some(&false.into()) {
        let error = Error::new(kind::APPLY, format!("Puppet was not found on {target}"))
            .code(NO_PUPPET_CODE)
            .hint(
                "apply_prep installs it, unless the target has the feature puppet-agent; a Ruby \
                 elsewhere can be named under `interpreters`, for .rb",
            );
        *value = JsonMap::from_iter([("_error".into(), error.to_json())]);
    }
}

/// Returns the value of an apply result, given what the task has printed.
fn summarize(target: &str, mut printed: JsonMap, noop: bool) -> JsonMap {
    let mut report = printed.shift_remove("report").unwrap_or_default();
    let required = ["metrics", "resource_statuses", "status"];
    if let Some(missing) = required.iter().find(|key| report.get(key).is_none()) {
        let msg =
            format!("The report from {target} has no '{missing}', so what was done is not known");
        let error = Error::new(kind::INVALID_REPORT, msg)
            .hint("check the target's state, and that its Puppet is version 6 or later");
        return JsonMap::from_iter([("_error".into(), error.to_json())]);
    }
    let diff = take_diffs(&mut report);
    let wanted_status = if noop { "noop" } else { "success" };
    let has_changed = events(&report).any(|(_, event)| event["status"] == wanted_status);
    let error = (report["status"] == "failed").then(|| resource_failure(target, &report));
    let mut value = JsonMap::from_iter([
        ("changed".into(), has_changed.into()),
        ("_output".into(), counts(&report).into()),
        ("report".into(), report),
    ]);
    value.extend((!diff.is_empty()).then(|| ("diff".into(), diff.into())));
    value.extend(error.map(|error| ("_error".into(), error.to_json())));
    value
}

/// Returns each event of the report, with the reference of its resource.
fn events(report: &Json) -> impl Iterator<Item = (&String, &Json)> {
    let statuses = report["resource_statuses"].as_object().into_iter().flatten();
    statuses.flat_map(|(reference, status)| {
        status["events"].as_array().into_iter().flatten().map(move |event| (reference, event))
    })
}

/// Returns the summary of a report. Its wording is Bolt's, down to the missing comma.
fn counts(report: &Json) -> String {
    let count = |name: &str| {
        let mut metrics = report["metrics"]["resources"]["values"].as_array().into_iter().flatten();
        metrics.find(|metric| metric[0] == name).and_then(|it| it[2].as_u64()).unwrap_or_default()
    };
    let [changed, failed, skipped] = ["changed", "failed", "skipped"].map(count);
    let unchanged =
        [changed, failed, skipped].into_iter().fold(count("total"), u64::saturating_sub);
    let noop = [changed, failed].into_iter().fold(count("out_of_sync"), u64::saturating_sub);
    format!(
        "changed: {changed}, failed: {failed}, unchanged: {unchanged} skipped: {skipped}, noop: \
         {noop}"
    )
}

fn resource_failure(target: &str, report: &Json) -> Error {
    let failures = events(report).filter(|(_, event)| event["status"] == "failure");
    let line = |(reference, event): (&String, &Json)| {
        format!("\n  {reference}: {}", json_text(&event["message"]))
    };
    let mut lines = String::from_iter(failures.map(line));
    // A run can fail as a whole, as when a provider cannot list what is installed.
    if lines.is_empty() {
        let logs = report["logs"].as_array().into_iter().flatten();
        let errors = logs.filter(|entry| entry["level"] == "err");
        lines.extend(errors.map(|entry| format!("\n  {}", json_text(&entry["message"]))));
    }
    Error::new(kind::RESOURCE_FAILURE, format!("Resources failed to apply for {target}{lines}"))
}

/// Takes the diffs out of the report's log, and returns them. As a result's `diff`, they are masked
/// in the output and kept out of the journal.
fn take_diffs(report: &mut Json) -> String {
    let mut diffs = String::new();
    for entry in report.get_mut("logs").and_then(Json::as_array_mut).into_iter().flatten() {
        let diff = entry["message"].as_str().and_then(|message| message.strip_prefix('\n'));
        let is_of_content = entry["source"].as_str().is_some_and(|it| it.ends_with("]/content"));
        if let Some(diff) = diff.filter(|_| is_of_content) {
            diffs.extend([diff.trim_end_matches('\n'), "\n"]);
            entry["message"] = DIFF_NOTE.into();
        }
    }
    diffs
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn summary(report: Json, noop: bool) -> Json {
        summarize("web1", JsonMap::from_iter([("report".into(), report)]), noop).into()
    }

    #[test]
    fn a_report_that_is_not_whole_is_a_failure() {
        for report in [json!(null), json!("text"), json!({"metrics": {}, "status": "changed"})] {
            let value = summary(report, false);
            assert_eq!(value["_error"]["kind"], "bolt/invalid-report");
            assert!(value.get("changed").is_none());
        }
    }

    #[test]
    fn a_failure_of_no_resource_is_explained_by_the_log() {
        let logs =
            json!([{"level": "notice", "message": "fine"}, {"level": "err", "message": "no dpkg"}]);
        let report =
            json!({"metrics": 1, "resource_statuses": {}, "status": "failed", "logs": logs});
        let value = summary(report, false);
        assert_eq!(value["_error"]["msg"], "Resources failed to apply for web1\n  no dpkg");
        assert_eq!(value["changed"], false);
    }

    #[test]
    fn a_resource_that_is_noop_by_itself_is_no_change() {
        let statuses = json!({"File[/a]": {"events": [{"status": "noop"}]}});
        let report = json!({"metrics": {}, "resource_statuses": statuses, "status": "unchanged"});
        assert_eq!(summary(report.clone(), false)["changed"], false);
        assert_eq!(summary(report, true)["changed"], true);
    }
}
