//! Tells whether what a step has found in a dry run depends on an earlier step's change.

use std::path::{Component, Path, PathBuf};

use super::machine::{MachineChanges, comparable_path};
use super::{managed_path, text_argument};
use crate::dispatch::PreparedAction;
use crate::exec::{Action, NO_PUPPET_CODE};
use crate::journal::INCONCLUSIVE_KINDS;
use crate::model::{Json, TargetResult, kind};

/// A file under one of these can give a package manager a further repository.
const REPOSITORY_FOLDERS: [&str; 3] = ["/etc/apt", "/etc/yum.repos.d", "/etc/zypp"];

/// Returns a message for the operator if the result says nothing of a real run. `may_have_server` is
/// whether an earlier step would have changed a service on any machine.
pub fn explain(
    changes: &MachineChanges,
    may_have_server: bool,
    action: &PreparedAction,
    result: &TargetResult,
) -> Option<String> {
    let is_built_in = matches!(action.action(), Action::Copy(_))
        || action.action().task_to_run().is_some_and(|task| task.module.is_built_in());
    let source = text_argument(action, "source").or_else(|| text_argument(action, "key"));
    let is_source_stale = source
        .is_some_and(|source| changes.created_paths().any(|it| it == comparable_path(&source)));
    if is_built_in && is_source_stale && depends_on_source(action, result) {
        return Some("An earlier step would change its source.".into());
    }
    let error = result.error()?;
    if changes.may_have_changed && error["issue_code"] == NO_PUPPET_CODE {
        return Some("Puppet is not installed yet. An earlier step may change that.".into());
    }
    let is_dependent = if is_built_in {
        may_provide_missing(changes, action, error)
            || may_remove_obstacle(changes, action, error)
            || (may_have_server && error["kind"] == "volley/download-failed")
    } else {
        // Nothing tells what a task or a guard of the user's has missed.
        changes.may_have_changed && is_own_failure(result)
    };
    let message = error["msg"].as_str().filter(|_| is_dependent)?;
    let sentence = message.split(". ").next().unwrap_or(message).trim_end().trim_end_matches('.');
    Some(format!("{sentence}. An earlier step may change that."))
}

/// Returns whether the changes may have provided the thing for want of which a built-in task or a
/// copy has failed.
fn may_provide_missing(changes: &MachineChanges, action: &PreparedAction, error: &Json) -> bool {
    let text = |name| text_argument(action, name).unwrap_or_default();
    let may_create = |name| {
        text_argument(action, name).is_some_and(|it| changes.may_create(&comparable_path(&it)))
    };
    let path = comparable_path(&managed_path(action).unwrap_or_default());
    let folder = path.parent().unwrap_or(&path);
    let is_provided = match error["kind"].as_str().unwrap_or_default() {
        "volley/parent-missing" => changes.may_create(folder),
        "volley/file-not-found" => changes.may_create(&path),
        "volley/link-target-missing" => changes.may_create(&resolve(folder, &text("to"))),
        "volley/source-invalid" => may_create("source") || may_create("key"),
        "volley/shell-not-found" => may_create("shell"),
        "volley/unknown-account" => changes.has_account_change,
        "volley/service-not-found" | "volley/service-cannot-reload" => {
            let unit = PathBuf::from(text("name"));
            changes.created_paths().any(|created| {
                let is_in = |folder| created.parent().is_some_and(|it| it.ends_with(folder));
                (is_in("init.d") || is_in("systemd/system"))
                    && unit_stem(&created) == unit_stem(&unit)
            })
        }
        "volley/package-not-found" | "volley/no-security-metadata" => {
            REPOSITORY_FOLDERS.iter().any(|folder| changes.may_create(Path::new(folder)))
        }
        "volley/match-not-found" => changes.may_create(&path),
        "volley/validation-failed" => changes.may_have_changed,
        "volley/tool-missing" | "volley/download-failed" | "volley/repository-failed" => false,
        _ => return false,
    };
    is_provided || changes.may_have_anything()
}

/// Returns whether the changes may have taken away what was in the way of a built-in task or a copy.
fn may_remove_obstacle(changes: &MachineChanges, action: &PreparedAction, error: &Json) -> bool {
    let would_touch = |path: Option<&str>| path.is_some_and(|path| changes.would_touch(path));
    match error["kind"].as_str().unwrap_or_default() {
        "volley/wrong-file-type"
        | "volley/folder-not-empty"
        | "volley/file-not-private"
        | "volley/file-not-text"
        | "volley/match-ambiguous"
        | "volley/markers-damaged"
        | "volley/place-ambiguous"
        | "volley/destination-in-use"
        | "volley/destination-changed" => would_touch(managed_path(action).as_deref()),
        "volley/account-in-use" => changes.has_service_change || changes.has_account_change,
        "volley/repository-conflict" => REPOSITORY_FOLDERS.iter().any(|it| changes.would_touch(it)),
        "volley/keys-elsewhere" | "volley/home-unusable" => {
            would_touch(error["details"]["path"].as_str())
                || would_touch(text_argument(action, "home").as_deref())
                || changes.would_touch("/etc/ssh")
        }
        _ => false,
    }
}

/// Returns whether a program on the target has failed by itself, and not for want of a login or time.
fn is_own_failure(result: &TargetResult) -> bool {
    result.failed_with(&[kind::GUARD_FAILED])
        || (result.object.is_some() && !result.failed_with(&INCONCLUSIVE_KINDS))
}

/// Returns whether the task would have answered otherwise if its source had other content.
fn depends_on_source(action: &PreparedAction, result: &TargetResult) -> bool {
    if let Some(error) = result.error() {
        let kinds = [
            "source-invalid",
            "source-mismatch",
            "checksum-mismatch",
            "archive-invalid",
            "archive-unsafe",
            "strip-mismatch",
        ];
        let kind = error["kind"].as_str().and_then(|kind| kind.strip_prefix("volley/"));
        return kind.is_some_and(|kind| kinds.contains(&kind));
    }
    let text = |name| text_argument(action, name);
    match (text("action").as_deref(), text("version").as_deref()) {
        // Of the built-in tasks that have a source, only `package` has an `action`.
        (None, _) | (_, Some("latest")) | (Some("upgrade"), None) => true,
        (Some("install"), None) => result.changed() == Some(true),
        _ => false,
    }
}

/// Returns where a link in `folder` leads, going by the names alone.
fn resolve(folder: &Path, to: &str) -> PathBuf {
    let is_on_windows = !folder.starts_with("/");
    let to = if is_on_windows { comparable_path(to) } else { to.into() };
    let is_absolute = to.starts_with("/") || (is_on_windows && to.to_string_lossy().contains(':'));
    let mut resolved = if is_absolute { PathBuf::new() } else { folder.to_owned() };
    for part in to.components() {
        match part {
            Component::ParentDir => _ = resolved.pop(),
            part => resolved.push(part),
        }
    }
    resolved
}

/// Returns `shop` for `shop.service`, and for both a template `shop@.service` and its instances.
fn unit_stem(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.split(['@', '.']).next()
}
