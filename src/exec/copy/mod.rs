//! The step `copy` on one target: makes a destination equal to a local file or folder.
//!
//! It takes two tasks. The first only lists the destination. If that differs, the second is sent with
//! just the files that do, and is the one whose outcome the target keeps. docs/internals/copy.md
//! describes the exchange.

mod action;
mod compare;
mod report;
mod sent_files;
mod survey;
mod vital;
mod windows_names;

use serde_json::json;
use sha2::{Digest, Sha256};

pub use action::{COPY_TASKS, CopyAction, CopyOptions};

use super::capture::Capture;
use super::failure::{TRANSFER_ERROR, outcome_unknown, unreadable};
use super::kept::KeptStep;
use super::session::Session;
use super::{content_sha256, program};
use crate::model::{
    ActionKind, Content, Dialect, Error, FileEntry, Hash, Json, JsonMap, Result, Stream,
    TargetResult, Value, json_text, kind,
};
use report::DIFF_NOTES;
use sent_files::{contents_to_send, list_of_changes, list_of_entries, sent_file};
use survey::Survey;

/// The most bytes of a survey that are read, which is enough for some 400,000 files.
const MAX_LISTING: usize = 64 << 20;
/// The tasks' error for a destination that is no longer as it was listed.
const DESTINATION_CHANGED: &str = "volley/destination-changed";
/// The field in which `change` returns the standard error of a task that has failed.
const STDERR: &str = "stderr";

/// Carries the copy out, or collects its outcome if it was sent earlier.
pub async fn copy(session: &mut Session<'_>, copy: &CopyAction) -> Result<TargetResult> {
    let mut fields = if session.kept.as_ref().is_some_and(KeptStep::is_being_collected) {
        change(session, copy, "", &[]).await?
    } else {
        survey_and_change(session, copy).await?
    };
    let stderr = fields.shift_remove(STDERR).and_then(|text| Some(text.as_str()?.to_owned()));
    let object = Some(copy.name.clone());
    let result = TargetResult::new(session.target, ActionKind::Copy, object, result_value(fields));
    Ok(TargetResult { noop: copy.noop, stderr, ..result })
}

/// Returns fields in the form in which the second task prints them.
async fn survey_and_change(session: &mut Session<'_>, copy: &CopyAction) -> Result<JsonMap> {
    let refused = |error: Json| {
        JsonMap::from_iter([("changed".into(), false.into()), ("_error".into(), error)])
    };
    let dialect = session.shell.dialect;
    if dialect == Dialect::PowerShell
        && let Err(error) = windows_names::require_windows_names(&copy.entries)
    {
        return Ok(refused(error.to_json()));
    }
    let hashes = hash_source(copy).await?;

    // Only the task that changes something may use the receipt.
    let kept = session.kept.take();
    let surveyed = survey(session, copy).await;
    session.kept = kept;
    let mut survey = match surveyed? {
        Ok(survey) => survey,
        Err(error) => return Ok(refused(error)),
    };
    if session.capabilities.runs_on_workstation {
        survey.vital_folders.extend(copy.real_source.clone());
    }

    let (changes, report) = match compare::compare(copy, &hashes, &survey, dialect) {
        Ok((changes, report)) => (changes, report.to_json()),
        Err(error) => return Ok(refused(error.to_json())),
    };
    if changes.is_empty() && (copy.noop || !survey.has_leftovers) {
        return Ok(JsonMap::from_iter([
            ("changed".into(), false.into()),
            ("report".into(), report),
        ]));
    }
    let mut files = contents_to_send(copy, &changes, dialect);
    files.extend([list_of_entries(copy, dialect), list_of_changes(copy, &changes, dialect)]);
    // The target prints the report when it has made it true, so a collected outcome has it too.
    files.push(sent_file("report.json", report.to_string().into()));
    change(session, copy, &survey.fingerprint, &files).await
}

/// Returns the SHA-256 of each of the source's entries. A file is read once for all targets.
async fn hash_source(copy: &CopyAction) -> Result<Vec<String>> {
    let files = copy.files.clone();
    let hash = |file: &FileEntry| {
        let path = match &file.content {
            Content::OnDisk { path, .. } => path.as_ref(),
            _ => file.path.as_path(),
        };
        content_sha256(&file.content).map(hex::encode).map_err(|error| unreadable(path, &error))
    };
    let hashed = tokio::task::spawn_blocking(move || files.iter().map(hash).collect()).await;
    hashed.map_err(|error| unreadable(copy.name.as_ref(), &error.into()))?
}

/// Runs the first task. The inner error is the JSON of the target's own refusal.
async fn survey(session: &Session<'_>, copy: &CopyAction) -> Result<Result<Survey, Json>> {
    let [task, _] = &copy.tasks;
    let CopyOptions { destination, owner, group, .. } = &copy.options;
    let mut arguments = common_arguments(session, copy);
    let accounts = [("owner", owner), ("group", group)].into_iter();
    arguments.extend(accounts.filter_map(|(key, name)| Some((key.into(), json!(name.as_ref()?)))));
    let entries = list_of_entries(copy, session.shell.dialect);
    let mut capture = Capture::unwatched(MAX_LISTING);
    let exit = program::start_task(session, task, arguments, &[entries], &mut capture).await;
    let exit = exit.map_err(|error| {
        if error.kind != kind::OUTCOME_UNKNOWN {
            return error;
        }
        repeatable_error(format!("Cannot list {destination}: the target's answer did not come"))
    })?;

    let printed = capture.bytes(Stream::Stdout);
    let answer = printed.rsplit(|&byte| byte == b'\n').find(|line| line.starts_with(b"{"));
    let answer = answer.and_then(|line| serde_json::from_slice::<JsonMap>(line).ok());
    if let Some(error) = answer.as_ref().and_then(|answer| answer.get("_error")) {
        require_undisturbed(error)?;
        return Ok(Err(error.clone()));
    }
    let is_whole = exit.code == 0 && answer.is_some() && !capture.is_truncated();
    let survey = is_whole.then(|| Survey::parse(printed, &copy.entries)).flatten();
    Ok(survey.ok_or_else(|| {
        let msg = format!("The listing of {destination} is not whole, so nothing was changed");
        Error::new(kind::TASK, format!("{msg}\n{}", capture.text(Stream::Stderr)).trim_end())
            .code("TASK_ERROR")
            .hint("check that the target has stat, xargs and awk; copy a huge folder in parts")
            .to_json()
    }))
}

/// Runs the second task, or collects its outcome.
async fn change(
    session: &Session<'_>,
    copy: &CopyAction,
    fingerprint: &str,
    files: &[FileEntry],
) -> Result<JsonMap> {
    let [_, task] = &copy.tasks;
    let CopyOptions { validate, backup, show_diff, .. } = &copy.options;
    let arguments = Hash::from([
        ("fingerprint".into(), fingerprint.into()),
        ("validate".into(), validate.as_deref().map_or(Value::Null, Value::from)),
        ("backup".into(), Value::Bool(*backup)),
        ("show_diff".into(), show_diff.map_or(Value::Null, Value::Bool)),
    ]);
    let common = common_arguments(session, copy);
    let ran = program::task(session, task, &arguments, &common, copy.noop, files).await?;
    match ran.error() {
        Some(error) if ran.changed() == Some(false) => require_undisturbed(error)?,
        None if !ran.value.contains_key("report") => {
            return Err(outcome_unknown("the target's answer could not be read"));
        }
        _ => {}
    }
    let mut fields = ran.value;
    fields.insert(STDERR.into(), ran.stderr.into());
    Ok(fields)
}

fn common_arguments(session: &Session, copy: &CopyAction) -> JsonMap {
    let CopyOptions { destination, delete, .. } = &copy.options;
    // The prefix depends on the target's name, since several targets may share a file system.
    let identity = Sha256::digest(format!("{}\0{destination}", session.target.name));
    JsonMap::from_iter([
        ("destination".into(), destination.as_str().into()),
        ("delete".into(), (*delete).into()),
        ("stage_prefix".into(), hex::encode(&identity[..4]).into()),
    ])
}

/// Has the copy start over if a task's error says that the destination has changed under it.
fn require_undisturbed(error: &Json) -> Result<()> {
    if error["kind"] != DESTINATION_CHANGED {
        return Ok(());
    }
    Err(repeatable_error(json_text(&error["msg"])).hint(json_text(&error["details"]["hint"])))
}

/// Makes the error for a try that has changed nothing, and which the dispatcher makes again.
fn repeatable_error(msg: String) -> Error {
    Error::new(kind::TASK_FILE, msg)
        .code(TRANSFER_ERROR)
        .hint("nothing on the target was changed; check the link to it, and run again")
}

/// Returns the value of a result, given what the second task has printed. A copy that has failed
/// after a change, or may have, has null for what it wrote and removed.
fn result_value(mut printed: JsonMap) -> JsonMap {
    let mut take = |name: &str| printed.shift_remove(name).unwrap_or_default();
    let changed = take("changed");
    let mut report = take("report");
    let mut error = take("_error");
    if report.is_null() && changed == false {
        report = json!({"written": [], "written_count": 0, "removed": [], "removed_count": 0});
    }
    if let Some(Json::String(msg)) = error.get_mut("msg").filter(|_| changed == true) {
        *msg += " A part of the copy has been made.";
    }
    // After a failure, the diff would show changes that were not made.
    let diff = if error.is_null() { take("diff") } else { Json::Null };
    let parts = [&diff, &report[DIFF_NOTES]].map(|part| part.as_str().unwrap_or_default());
    let diff = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n");
    let task_warnings = take("warnings");
    let lists = [&report["warnings"], &task_warnings].into_iter().filter_map(Json::as_array);
    let warnings = Vec::from_iter(lists.flatten().cloned());

    let mut value = JsonMap::new();
    let mut add_if_known = |name: &str, field: &Json| {
        value.extend((!field.is_null()).then(|| (name.to_owned(), field.clone())));
    };
    add_if_known("changed", &changed);
    add_if_known("_output", &report["_output"]);
    for name in ["written", "written_count", "removed", "removed_count"] {
        value.insert(name.into(), report[name].clone());
    }
    value.insert("backup_path".into(), take("backup_path"));
    value.insert("diff".into(), (!diff.is_empty()).then_some(diff).into());
    value.extend((!warnings.is_empty()).then(|| ("warnings".into(), warnings.into())));
    value.extend((!error.is_null()).then(|| ("_error".into(), error)));
    value
}
