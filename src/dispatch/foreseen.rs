//! What the steps of a dry run would have changed on each machine.
//!
//! The built-in task `service` restarts a service if a path that it watches has changed. In a dry
//! run none has, so the task is told of those that would have.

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

#[derive(Default)]
pub(super) struct ForeseenChanges {
    by_machine: HashMap<String, Changes>,
}

#[derive(Default)]
struct Changes {
    paths: BTreeSet<String>,
    path_bytes: usize,
    packages: BTreeSet<String>,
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
            Action::Task { task, arguments, .. }
                if task.module.is_built_in() && result.changed() == Some(true) =>
            {
                let changes = self.by_machine.entry(machine()).or_default();
                let text = |name: &str| match arguments.get(name).map(Value::to_clear_json) {
                    Some(Json::String(text)) => Some(text),
                    _ => None,
                };
                match task.name.as_str() {
                    "file" => text("path").into_iter().for_each(|path| changes.add_path(path)),
                    "package" => changes.packages.extend(text("name")),
                    _ => {}
                }
            }
            _ => {}
        }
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
    fn add_path(&mut self, path: String) {
        let size = path.len();
        if self.path_bytes + size > MAX_PATH_BYTES || path.contains(char::is_control) {
            self.paths.insert(MORE_PATHS.into());
        } else if self.paths.insert(path) {
            self.path_bytes += size;
        }
    }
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
