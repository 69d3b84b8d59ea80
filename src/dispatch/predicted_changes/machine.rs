//! What the steps of a dry run would have changed on one machine.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{managed_path, text_argument};
use crate::dispatch::PreparedAction;
use crate::exec::Action;
use crate::model::{FileEntry, Json, ResultOrigin, TargetResult};

/// The most bytes of paths, and of packages' names, that are remembered for a machine. Each list
/// travels in one environment variable, which takes 128 KiB.
const MAX_LIST_BYTES: usize = 48 << 10;
/// The entry among the paths that stands for all that there was no room for.
const MORE_PATHS: &str = "*";

/// The changes that a dry run has predicted for one machine.
#[derive(Default)]
pub struct MachineChanges {
    /// The paths that would have been written or removed.
    pub paths: BTreeSet<String>,
    /// The total length of `paths`.
    path_bytes: usize,
    /// Those of `paths` that would have been removed.
    removed_paths: BTreeSet<String>,
    /// Those of `paths` below which there may now be anything, such as links and unpacked archives.
    trees: BTreeSet<String>,
    pub packages: BTreeSet<String>,
    /// The total length of `packages`.
    package_bytes: usize,
    pub has_account_change: bool,
    pub has_service_change: bool,
    /// Whether a step would have done something that can bring any file, account, service or
    /// repository: installed a package, applied a catalog, or run a program of the user's.
    may_have_anything: bool,
    /// Whether any step would have changed something, or was not tried.
    pub may_have_changed: bool,
}

// Adding what a step would do.
impl MachineChanges {
    /// Adds what an action would change, by its successful result in a dry run.
    pub fn add(&mut self, action: &PreparedAction, result: &TargetResult) {
        let can_change = action.conditions.as_ref().and_then(|it| it.can_report_change());
        let is_untried = result.origin == ResultOrigin::Untried && can_change != Some(false);
        if result.changed() == Some(false) && !is_untried {
            return;
        }
        self.may_have_changed = true;
        match action.action() {
            Action::Upload { files, destination, .. } => {
                let paths = files.iter().flat_map(|file| destinations_of(file, destination));
                paths.for_each(|path| self.add_path(path));
            }
            Action::Copy(copy) => self.add_copy(&copy.options.destination, result),
            Action::Task { task, .. } if task.module.is_built_in() => {
                self.add_task(&task.name, action, result)
            }
            Action::Task { .. } | Action::Command { .. } | Action::Script(_) | Action::Apply(_) => {
                self.add_unknown()
            }
            _ => {}
        }
    }

    pub fn add_unknown(&mut self) {
        self.may_have_changed = true;
        self.may_have_anything = true;
    }

    fn add_task(&mut self, task: &str, action: &PreparedAction, result: &TargetResult) {
        let text = |name| text_argument(action, name);
        let field = |name| result.value.get(name).and_then(Json::as_str).map(str::to_owned);
        let is_edit = ["line", "match", "block", "marker"].iter().any(|it| text(it).is_some());
        match (task, managed_path(action), text("ensure").as_deref()) {
            ("file", Some(path), Some("absent")) if !is_edit => self.remove_path(path),
            ("file", Some(path), Some("link")) | ("unpack", Some(path), _) => self.add_tree(path),
            ("file", Some(path), _) => self.add_path(path),
            ("user" | "group", _, ensure) => {
                self.has_account_change = true;
                let home = field("home").filter(|_| ensure != Some("absent"));
                self.trees.extend(home.filter(|home| home != "/"));
            }
            ("repository", ..) => match field("path") {
                Some(path) => self.add_path(path),
                None => self.add_unknown(),
            },
            ("package", ..) => self.add_packages(result),
            ("puppet_agent::install", ..) => self.add_unknown(),
            ("service", ..) => self.has_service_change = true,
            _ => {}
        }
    }

    fn add_packages(&mut self, result: &TargetResult) {
        let Some(packages) = result.value.get("packages").and_then(Json::as_array) else {
            return self.add_unknown();
        };
        for package in packages {
            self.may_have_anything |= !package["new"].is_null();
            let name = package["name"].as_str().unwrap_or_default();
            if self.package_bytes + name.len() > MAX_LIST_BYTES {
                self.paths.insert(MORE_PATHS.into());
            } else if self.packages.insert(name.to_owned()) {
                self.package_bytes += name.len();
            }
        }
    }

    /// A path may be both removed and written, as when a file gives way to a folder.
    fn add_copy(&mut self, destination: &str, result: &TargetResult) {
        for list in ["removed", "written"] {
            let paths =
                result.value.get(list).and_then(Json::as_array).map_or(&[][..], Vec::as_slice);
            if result.value.get(&format!("{list}_count")) != Some(&paths.len().into()) {
                self.add_tree(destination.to_owned());
            }
            for path in paths.iter().filter_map(Json::as_str).map(str::to_owned) {
                if list == "removed" { self.remove_path(path) } else { self.add_path(path) }
            }
        }
    }

    fn add_path(&mut self, path: String) {
        self.removed_paths.remove(&path);
        let size = path.len();
        if self.path_bytes + size > MAX_LIST_BYTES || path.contains(char::is_control) {
            self.paths.insert(MORE_PATHS.into());
        } else if self.paths.insert(path) {
            self.path_bytes += size;
        }
    }

    fn remove_path(&mut self, path: String) {
        self.add_path(path.clone());
        self.trees.remove(&path);
        if self.paths.contains(&path) {
            self.removed_paths.insert(path);
        }
    }

    fn add_tree(&mut self, path: String) {
        self.add_path(path.clone());
        if self.paths.contains(&path) {
            self.trees.insert(path);
        }
    }
}

// Asking what would be there by now.
impl MachineChanges {
    /// Returns whether a step would have done something of which not all the effects are known.
    pub fn may_have_anything(&self) -> bool {
        self.may_have_anything || self.paths.contains(MORE_PATHS)
    }

    pub fn created_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.paths.difference(&self.removed_paths).map(|path| comparable_path(path))
    }

    /// Returns whether a step would have made this path, or something in it, or may have.
    pub fn may_create(&self, path: &Path) -> bool {
        self.created_paths().any(|created| created.starts_with(path))
            || self.trees.iter().any(|tree| path.starts_with(comparable_path(tree)))
    }

    /// Returns whether a step would have written or removed this path, or something in it.
    pub fn would_touch(&self, path: &str) -> bool {
        let path = comparable_path(path);
        self.paths.iter().any(|touched| comparable_path(touched).starts_with(&path))
    }
}

/// Returns a target's path in a form that can be compared part by part, even if it is a Windows
/// path.
pub fn comparable_path(path: &str) -> PathBuf {
    if path.starts_with('/') { path.into() } else { path.replace('\\', "/").to_lowercase().into() }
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
