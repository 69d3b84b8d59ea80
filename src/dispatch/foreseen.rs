//! What the steps of a dry run would have changed on each machine, and what follows from that.
//!
//! The built-in task `service` restarts a service if a path that it watches has changed. In a dry
//! run none has, so the task is told of those that would have. And a built-in task that fails for
//! want of something which an earlier step would have brought has not told what a real run would do.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::PreparedAction;
use crate::exec::{Action, Request};
use crate::model::{FileEntry, Json, Target, TargetResult, Value};

/// The paths travel in one variable of the environment, which takes 128 KiB.
const MAX_PATH_BYTES: usize = 48 << 10;
/// This stands in the list for the paths that there was no room for.
const MORE_PATHS: &str = "*";
/// A file under one of these can give a package manager a further repository.
const REPOSITORY_FOLDERS: [&str; 3] = ["/etc/apt", "/etc/yum.repos.d", "/etc/zypp"];

#[derive(Default)]
pub(super) struct ForeseenChanges {
    by_machine: HashMap<String, Changes>,
}

#[derive(Default)]
struct Changes {
    paths: BTreeSet<String>,
    path_bytes: usize,
    /// Those of `paths` that would have been removed.
    removed_paths: BTreeSet<String>,
    packages: BTreeSet<String>,
    /// A package can bring any file, account, service or repository.
    has_new_package: bool,
}

impl ForeseenChanges {
    /// Takes in the result of an action of a dry run.
    pub fn note(&mut self, action: &PreparedAction, result: &TargetResult) {
        if action.is_trial || !result.ok() {
            return;
        }
        let machine = || result.target.machine().machine_identity();
        match action.action() {
            Action::Upload { files, destination, .. } => {
                let changes = self.by_machine.entry(machine()).or_default();
                for path in files.iter().flat_map(|file| places_of(file, destination)) {
                    changes.add_path(path);
                }
            }
            Action::Task { task, .. }
                if task.module.is_built_in() && result.changed() != Some(false) =>
            {
                let changes = self.by_machine.entry(machine()).or_default();
                let text = |name| text_argument(action, name);
                match (task.name.as_str(), text("path"), text("name")) {
                    ("file", Some(path), _) => {
                        changes.add_path(path.clone());
                        if text("ensure").as_deref() == Some("absent")
                            && changes.paths.contains(&path)
                        {
                            changes.removed_paths.insert(path);
                        }
                    }
                    ("package", _, Some(name)) => {
                        changes.packages.insert(name);
                        changes.has_new_package |= text("action").as_deref() != Some("uninstall");
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }

    /// Turns the result of a built-in task into "not tried" if an earlier step would have changed
    /// the source that it read, or may have brought what it lacks.
    pub fn review(&self, action: &PreparedAction, result: TargetResult) -> TargetResult {
        let is_built_in =
            matches!(action.action(), Action::Task { task, .. } if task.module.is_built_in());
        let changes =
            is_built_in.then(|| self.by_machine.get(&result.target.machine().machine_identity()));
        let Some(changes) = changes.flatten() else { return result };
        let error_text = |field| result.error().and_then(|error| error[field].as_str());

        let source = text_argument(action, "source").map(|source| plain_path(&source));
        let is_source_stale = source.is_some_and(|it| changes.made_paths().any(|made| made == it));
        let message = match (error_text("kind"), error_text("msg")) {
            _ if is_source_stale && rests_on_source(action, &result) => {
                "An earlier step would change its source.".to_owned()
            }
            (Some(kind), Some(message)) if changes.may_bring_what_lacks(action, kind) => {
                let lack = message.split_inclusive(". ").next().unwrap_or(message).trim_end();
                format!("{lack} An earlier step may change that.")
            }
            _ => return result,
        };
        let mut untried = TargetResult::untried(&result.target, action.kind(), false);
        untried.value.insert("_output".into(), message.into());
        untried
    }

    /// The request as it is to be sent to this target.
    pub fn added_to(&self, request: &Arc<Request>, target: &Target) -> Arc<Request> {
        let is_service = matches!(&request.action, Action::Task { task, noop: true, .. }
            if task.module.is_built_in() && task.name == "service");
        let changes = is_service.then(|| self.by_machine.get(&target.machine().machine_identity()));
        let Some(changes) = changes.flatten() else { return request.clone() };
        let mut action = request.action.clone();
        if let Action::Task { meta, .. } = &mut action {
            meta.insert("_foreseen_paths".into(), Json::from_iter(changes.paths.clone()));
            meta.insert("_foreseen_packages".into(), Json::from_iter(changes.packages.clone()));
        }
        Arc::new(Request { action, run_as: request.run_as.clone() })
    }
}

impl Changes {
    fn made_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.paths.difference(&self.removed_paths).map(|path| plain_path(path))
    }

    fn may_bring_what_lacks(&self, action: &PreparedAction, error_kind: &str) -> bool {
        let text = |name| text_argument(action, name).unwrap_or_default();
        let mut made = self.made_paths();
        let is_made = match error_kind {
            "volley/parent-missing" => {
                let path = plain_path(&text("path"));
                path.parent().is_some_and(|folder| made.any(|made| made.starts_with(folder)))
            }
            "volley/file-not-found" => made.any(|made| made.starts_with(plain_path(&text("path")))),
            "volley/service-not-found" => {
                let unit = PathBuf::from(text("name"));
                made.any(|made| {
                    let is_in = |folder| made.parent().is_some_and(|it| it.ends_with(folder));
                    (is_in("init.d") || is_in("systemd/system"))
                        && unit_stem(&made) == unit_stem(&unit)
                })
            }
            "volley/package-not-found" => {
                made.any(|made| REPOSITORY_FOLDERS.iter().any(|folder| made.starts_with(folder)))
            }
            "volley/source-invalid" | "volley/unknown-account" => false,
            _ => return false,
        };
        is_made || self.has_new_package || self.paths.contains(MORE_PATHS)
    }

    fn add_path(&mut self, path: String) {
        self.removed_paths.remove(&path);
        let size = path.len();
        if self.path_bytes + size > MAX_PATH_BYTES || path.contains(char::is_control) {
            self.paths.insert(MORE_PATHS.into());
        } else if self.paths.insert(path) {
            self.path_bytes += size;
        }
    }
}

/// Whether the task would have answered otherwise for another file as its `source`.
fn rests_on_source(action: &PreparedAction, result: &TargetResult) -> bool {
    if let Some(error) = result.error() {
        let kinds = ["volley/source-invalid", "volley/source-mismatch", "volley/checksum-mismatch"];
        return kinds.iter().any(|kind| error["kind"] == *kind);
    }
    let text = |name| text_argument(action, name);
    match (text("action").as_deref(), text("version").as_deref()) {
        // Only `file` has no action.
        (None, _) | (_, Some("latest")) | (Some("upgrade"), None) => true,
        (Some("install"), None) => result.changed() == Some(true),
        _ => false,
    }
}

fn text_argument(action: &PreparedAction, name: &str) -> Option<String> {
    let Action::Task { arguments, .. } = action.action() else { return None };
    match arguments.get(name).map(Value::to_clear_json) {
        Some(Json::String(text)) => Some(text),
        _ => None,
    }
}

/// A target's path in a form that can be compared part by part, a Windows path included.
fn plain_path(path: &str) -> PathBuf {
    if path.starts_with('/') { path.into() } else { path.replace('\\', "/").to_lowercase().into() }
}

/// `shop` for `shop.service`, and for both a template `shop@.service` and its instances.
fn unit_stem(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.split(['@', '.']).next()
}

/// Where a file of an upload lands: the destination may be the source's new name, or a folder that
/// is to hold it.
fn places_of(file: &FileEntry, destination: &str) -> [String; 2] {
    let below_source = file.path.iter().skip(1).collect::<PathBuf>();
    [&below_source, &file.path].map(|rest| {
        let path = Path::new(destination).join(rest).display().to_string();
        path.trim_end_matches('/').to_owned()
    })
}
