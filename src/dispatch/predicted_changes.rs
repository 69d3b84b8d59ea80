//! Remembers what the steps of a dry run would have changed on each machine, and corrects later
//! steps for that.
//!
//! The built-in task `service` restarts a service if a path that it watches has changed. In a dry
//! run none has, so the task is told of those that would have. And if a task fails for
//! want of something that an earlier step would have provided, its failure says nothing of a real
//! run, and so is reported as "not tried".

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::PreparedAction;
use crate::exec::{Action, NO_PUPPET_CODE, Request};
use crate::journal::INCONCLUSIVE_KINDS;
use crate::model::{FileEntry, Json, ResultOrigin, Target, TargetResult, Value, kind};

/// The most bytes of paths that are remembered for a machine. They travel in one environment
/// variable, which takes 128 KiB.
const MAX_PATH_BYTES: usize = 48 << 10;
/// The entry that stands for all the paths that there was no room for.
const MORE_PATHS: &str = "*";
/// A file under one of these can give a package manager a further repository.
const REPOSITORY_FOLDERS: [&str; 3] = ["/etc/apt", "/etc/yum.repos.d", "/etc/zypp"];

/// The changes that a dry run has predicted so far, by the identity of their machine.
#[derive(Default)]
pub(super) struct PredictedChanges {
    by_machine: HashMap<String, MachineChanges>,
}

/// The changes that a dry run has predicted for one machine.
#[derive(Default)]
struct MachineChanges {
    /// The paths that would have been written or removed.
    paths: BTreeSet<String>,
    /// The total length of `paths`.
    path_bytes: usize,
    /// Those of `paths` that would have been removed.
    removed_paths: BTreeSet<String>,
    packages: BTreeSet<String>,
    /// Whether a step would have done something that can bring any file, account, service or
    /// repository: installed a package, applied a catalog, or run a program of the user's.
    may_have_anything: bool,
    /// Whether any step would have changed something, or was not tried. It may have brought Puppet.
    may_have_changed: bool,
}

impl PredictedChanges {
    /// Adds the changes that the result of an action predicts.
    pub fn add(&mut self, action: &PreparedAction, result: &TargetResult) {
        if action.is_explicit_noop || !result.ok() {
            return;
        }
        let machine = || result.target.machine().machine_identity();
        if may_change(action, result) {
            self.by_machine.entry(machine()).or_default().may_have_changed = true;
        }
        match action.action() {
            _ if may_do_anything(action, result) => self.add_unknown(&result.target),
            Action::Upload { files, destination, .. } => {
                let changes = self.by_machine.entry(machine()).or_default();
                for path in files.iter().flat_map(|file| destinations_of(file, destination)) {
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
                        changes.may_have_anything |= text("action").as_deref() != Some("uninstall");
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }

    /// Notes that a step would have done something on the target, and that nobody knows what.
    pub fn add_unknown(&mut self, target: &Target) {
        let changes = self.by_machine.entry(target.machine().machine_identity()).or_default();
        changes.may_have_changed = true;
        changes.may_have_anything = true;
    }

    /// Turns a result into "not tried" if an earlier step would have changed the source that its
    /// action read, or may have provided what that lacks.
    pub fn revise(&self, action: &PreparedAction, result: TargetResult) -> TargetResult {
        let is_built_in = action.action().task_to_run().is_some_and(|it| it.module.is_built_in());
        let Some(changes) = self.on_machine_of(&result.target) else { return result };
        let error_text = |field| result.error().and_then(|error| error[field].as_str());

        let source = text_argument(action, "source").map(|source| comparable_path(&source));
        let is_source_stale = is_built_in
            && source.is_some_and(|it| changes.created_paths().any(|created| created == it));
        let message = match (error_text("kind"), error_text("msg")) {
            _ if is_source_stale && depends_on_source(action, &result) => {
                "An earlier step would change its source.".to_owned()
            }
            _ if changes.may_have_changed && error_text("issue_code") == Some(NO_PUPPET_CODE) => {
                "Puppet is not installed yet. An earlier step may change that.".to_owned()
            }
            (Some(kind), Some(message))
                if is_built_in && changes.may_provide_missing(action, kind) =>
            {
                with_earlier_step(message)
            }
            // Nothing tells what a task or a guard of the user's has missed.
            (_, Some(message))
                if !is_built_in && changes.may_have_changed && is_own_failure(&result) =>
            {
                with_earlier_step(message)
            }
            _ => return result,
        };
        let mut untried = TargetResult::untried(&result.target, action.kind(), false);
        untried.value.insert("_output".into(), message.into());
        untried
    }

    /// Returns the request to send to this target. A dry run of `service` is told of the changes
    /// that have been predicted there.
    pub fn request_for(&self, request: &Arc<Request>, target: &Target) -> Arc<Request> {
        let is_service = matches!(&request.action, Action::Task { task, noop: true, .. }
            if task.module.is_built_in() && task.name == "service");
        if !is_service {
            return request.clone();
        }
        let Some(changes) = self.on_machine_of(target) else { return request.clone() };
        let mut action = request.action.clone();
        if let Action::Task { meta, .. } = &mut action {
            meta.insert("_foreseen_paths".into(), Json::from_iter(changes.paths.clone()));
            meta.insert("_foreseen_packages".into(), Json::from_iter(changes.packages.clone()));
        }
        Arc::new(Request { action, run_as: request.run_as.clone() })
    }

    fn on_machine_of(&self, target: &Target) -> Option<&MachineChanges> {
        self.by_machine.get(&target.machine().machine_identity())
    }
}

impl MachineChanges {
    fn created_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.paths.difference(&self.removed_paths).map(|path| comparable_path(path))
    }

    /// Returns whether these changes may have provided the thing for want of which the task failed
    /// with `error_kind`.
    fn may_provide_missing(&self, action: &PreparedAction, error_kind: &str) -> bool {
        let text = |name| text_argument(action, name).unwrap_or_default();
        let mut created = self.created_paths();
        let is_created = match error_kind {
            "volley/parent-missing" => {
                let path = comparable_path(&text("path"));
                path.parent()
                    .is_some_and(|folder| created.any(|created| created.starts_with(folder)))
            }
            "volley/file-not-found" => {
                created.any(|created| created.starts_with(comparable_path(&text("path"))))
            }
            "volley/service-not-found" => {
                let unit = PathBuf::from(text("name"));
                created.any(|created| {
                    let is_in = |folder| created.parent().is_some_and(|it| it.ends_with(folder));
                    (is_in("init.d") || is_in("systemd/system"))
                        && unit_stem(&created) == unit_stem(&unit)
                })
            }
            "volley/package-not-found" => created
                .any(|created| REPOSITORY_FOLDERS.iter().any(|folder| created.starts_with(folder))),
            "volley/source-invalid" | "volley/unknown-account" => false,
            _ => return false,
        };
        is_created || self.may_have_anything || self.paths.contains(MORE_PATHS)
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

/// Returns whether a real run of the action may change its target, by its result in a dry run.
fn may_change(action: &PreparedAction, result: &TargetResult) -> bool {
    let never_changes =
        action.conditions.as_ref().and_then(|it| it.can_report_change()) == Some(false);
    result.changed() != Some(false) || (result.origin == ResultOrigin::Untried && !never_changes)
}

/// Returns whether the action may change its target in ways that Volley cannot follow.
fn may_do_anything(action: &PreparedAction, result: &TargetResult) -> bool {
    may_change(action, result)
        && match action.action() {
            Action::Task { task, .. } => !task.module.is_built_in(),
            Action::Command { .. } | Action::Script(_) | Action::Apply(_) => true,
            _ => false,
        }
}

/// Returns whether a program on the target has failed by itself, and not for want of a login or time.
fn is_own_failure(result: &TargetResult) -> bool {
    result.failed_with(&[kind::GUARD_FAILED])
        || (result.object.is_some() && !result.failed_with(&INCONCLUSIVE_KINDS))
}

/// Returns the first sentence of an error's message, and that it may not hold in a real run.
fn with_earlier_step(message: &str) -> String {
    let sentence = message.split(". ").next().unwrap_or(message).trim_end().trim_end_matches('.');
    format!("{sentence}. An earlier step may change that.")
}

/// Returns whether the task would have answered otherwise if its `source` had other content.
fn depends_on_source(action: &PreparedAction, result: &TargetResult) -> bool {
    if let Some(error) = result.error() {
        let kinds = ["volley/source-invalid", "volley/source-mismatch", "volley/checksum-mismatch"];
        return kinds.iter().any(|kind| error["kind"] == *kind);
    }
    let text = |name| text_argument(action, name);
    match (text("action").as_deref(), text("version").as_deref()) {
        // Of the built-in tasks, only `file` has no `action` parameter.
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

/// Returns a target's path in a form that can be compared part by part, even if it is a Windows
/// path.
fn comparable_path(path: &str) -> PathBuf {
    if path.starts_with('/') { path.into() } else { path.replace('\\', "/").to_lowercase().into() }
}

/// Returns `shop` for `shop.service`, and for both a template `shop@.service` and its instances.
fn unit_stem(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.split(['@', '.']).next()
}

/// Returns the two paths at which a file of an upload may land: the destination may be the source's
/// new name, or a folder that is to hold it.
fn destinations_of(file: &FileEntry, destination: &str) -> [String; 2] {
    let below_source = file.path.iter().skip(1).collect::<PathBuf>();
    [&below_source, &file.path].map(|rest| {
        let path = Path::new(destination).join(rest).display().to_string();
        path.trim_end_matches('/').to_owned()
    })
}
