//! A file or folder of a module, on disk or built into the binary.

use std::fmt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use include_dir::{Dir, DirEntry, include_dir};
use walkdir::WalkDir;

use super::read::{read_source, read_source_from, unreadable};
use crate::model::{Content, Error, FileEntry, Result, Source, kind};

static TASKS: Dir = include_dir!("$CARGO_MANIFEST_DIR/tasks");
static PLANS: Dir = include_dir!("$CARGO_MANIFEST_DIR/plans");
static FUNCTIONS: Dir = include_dir!("$CARGO_MANIFEST_DIR/functions");

const MAX_FOLDER_DEPTH: usize = 10;
/// The most entries that are listed in one folder tree, in which links may form loops.
const MAX_ENTRIES: usize = 100_000;

/// The path of a module's file or folder, which need not exist. It lets built-in modules be read
/// like those on disk.
#[derive(Clone, Debug)]
pub enum Location {
    Disk(PathBuf),
    /// A path among the files that are built into the binary. `MODULE/tasks/PATH` is the
    /// repository's `tasks/MODULE/PATH`, and likewise for plans and functions.
    BuiltIn(PathBuf),
}

impl Location {
    /// Returns the names of the built-in modules. One that has both tasks and plans comes twice.
    pub fn built_in_modules() -> impl Iterator<Item = &'static str> {
        TASKS.dirs().chain(PLANS.dirs()).filter_map(|folder| folder.path().to_str())
    }

    pub fn join(&self, relative: &str) -> Self {
        match self {
            Self::Disk(path) => Self::Disk(path.join(relative)),
            Self::BuiltIn(path) => Self::BuiltIn(path.join(relative)),
        }
    }

    pub fn file_name(&self) -> Option<&Path> {
        let (Self::Disk(path) | Self::BuiltIn(path)) = self;
        path.file_name().map(Path::new)
    }

    fn embedded(&self) -> Option<&'static DirEntry<'static>> {
        let Self::BuiltIn(path) = self else { return None };
        let mut parts = path.components();
        let module = parts.next()?;
        let tree = match parts.next()?.as_os_str().to_str()? {
            "tasks" => &TASKS,
            "plans" => &PLANS,
            "functions" => &FUNCTIONS,
            _ => return None,
        };
        // The tree's own `get_entry` would compare the path with that of every file in it.
        let child = |entries: &'static [DirEntry<'static>], name: Component| {
            entries.iter().find(|entry| entry.path().file_name() == Some(name.as_os_str()))
        };
        parts.try_fold(child(tree.entries(), module)?, |entry, name| child(entry.children(), name))
    }

    pub fn is_file(&self) -> bool {
        match self {
            Self::Disk(path) => path.is_file(),
            Self::BuiltIn(_) => matches!(self.embedded(), Some(DirEntry::File(_))),
        }
    }

    pub fn is_dir(&self) -> bool {
        match self {
            Self::Disk(path) => path.is_dir(),
            Self::BuiltIn(_) => matches!(self.embedded(), Some(DirEntry::Dir(_))),
        }
    }

    /// Returns the names in a folder, sorted. It returns none if the folder cannot be listed.
    pub fn names(&self) -> Vec<String> {
        let paths: Vec<PathBuf> = match (self, self.embedded()) {
            (Self::Disk(path), _) => {
                path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
            }
            (_, Some(entry)) => entry.children().iter().map(|child| child.path().into()).collect(),
            (_, None) => Vec::new(),
        };
        let names = paths.iter().filter_map(|path| path.file_name()?.to_str());
        let mut names: Vec<String> = names.map(str::to_owned).collect();
        names.sort();
        names
    }

    /// Returns the relative paths of all the files below this folder, sorted, without hidden ones.
    pub fn files(&self) -> Vec<String> {
        let mut found = Vec::new();
        let mut pending = vec![String::new()];
        let mut remaining_entries = 0..MAX_ENTRIES;
        while let Some(prefix) = pending.pop() {
            for (name, _) in self.join(&prefix).names().into_iter().zip(&mut remaining_entries) {
                let path = format!("{prefix}{name}");
                if name.starts_with('.') {
                    continue;
                } else if self.join(&path).is_file() {
                    found.push(path);
                } else if prefix.matches('/').count() < MAX_FOLDER_DEPTH {
                    pending.push(path + "/");
                }
            }
        }
        found.sort();
        found
    }

    /// Reads the file as text.
    pub fn source(&self) -> Result<Arc<Source>> {
        match (self, self.embedded()) {
            (Self::Disk(path), _) => read_source(path),
            (_, Some(DirEntry::File(file))) => read_source_from(file.contents(), &self.to_string()),
            _ => Err(self.missing()),
        }
    }

    /// Lists this file, or this folder and all in it, for copying under the name `to`. Links are
    /// followed.
    pub fn entries(&self, to: &Path) -> Result<Vec<FileEntry>> {
        match (self, self.embedded()) {
            (Self::Disk(path), _) => walk(path, to),
            (_, Some(DirEntry::File(file))) => {
                let content = Content::Bytes(Bytes::from_static(file.contents()));
                Ok(vec![FileEntry { path: to.into(), mode: 0o644, content }])
            }
            (_, Some(DirEntry::Dir(_))) => {
                let mut all =
                    vec![FileEntry { path: to.into(), mode: 0o755, content: Content::Folder }];
                for name in self.names() {
                    all.extend(self.join(&name).entries(&to.join(name))?);
                }
                Ok(all)
            }
            (_, None) => Err(self.missing()),
        }
    }

    fn missing(&self) -> Error {
        unreadable(&self.to_string(), &std::io::ErrorKind::NotFound.into())
    }
}

fn walk(root: &Path, to: &Path) -> Result<Vec<FileEntry>> {
    let failed = |error: walkdir::Error| {
        let name = error.path().unwrap_or(root).display().to_string();
        let cause = error.into_io_error().unwrap_or(std::io::Error::other("links form a loop"));
        unreadable(&name, &cause)
    };
    let mut entries = Vec::new();
    for found in WalkDir::new(root).follow_links(true).sort_by_file_name() {
        let found = found.map_err(failed)?;
        let metadata = found.metadata().map_err(failed)?;
        let name = found.path().display().to_string();
        let content = if metadata.is_dir() {
            Content::Folder
        } else if metadata.is_file() {
            // It is better to learn of an unreadable file now than on every target.
            std::fs::File::open(found.path()).map_err(|error| unreadable(&name, &error))?;
            Content::OnDisk { path: found.path().into(), size: metadata.len() }
        } else {
            return Err(Error::new(kind::FILE, format!("{name} is neither a file nor a folder"))
                .hint("sockets, pipes and devices cannot be copied; move it away"));
        };
        let inside = found.path().strip_prefix(root).unwrap_or(found.path());
        let path = to.components().chain(inside.components()).collect();
        entries.push(FileEntry { path, mode: metadata.permissions().mode() & 0o777, content });
    }
    Ok(entries)
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disk(path) => path.display().fmt(f),
            Self::BuiltIn(path) => write!(f, "built-in:{}", path.display()),
        }
    }
}
