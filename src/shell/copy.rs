//! What the scripts of both languages are told about a `copy`: what the source has, and what is to
//! change at the destination.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// The bit of a mode that lets other users read.
const OTHERS_READ: u32 = 0o004;

/// Returns whether a mode keeps other users from reading.
pub fn is_private(mode: u32) -> bool {
    mode & OTHERS_READ == 0
}

/// A file or folder of the source. Entries are known by their index in a list, which starts with the
/// source itself and has each folder before its contents.
#[derive(Clone)]
pub struct SourceEntry {
    /// The path within the source, which is empty for the source itself.
    pub path: PathBuf,
    /// The index of the folder that holds it.
    pub parent: Option<usize>,
    pub is_folder: bool,
    /// The mode that a new copy gets, if the step gives none.
    pub mode: u32,
}

impl SourceEntry {
    /// Returns the name that the entry has on a target, where the source itself is `root_name`.
    pub fn name<'a>(&'a self, root_name: &'a str) -> &'a OsStr {
        self.path.file_name().unwrap_or(root_name.as_ref())
    }
}

/// The permissions to set. What is `None` is left as it is, or as the target makes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permissions {
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

/// A file or a folder to write.
#[derive(Debug)]
pub struct Draft {
    /// The index of its `SourceEntry`.
    pub entry: usize,
    /// The path from the folder of its `FolderChanges`. It has several parts inside a new folder.
    pub path: PathBuf,
    /// The hash of a file's content, in hexadecimal. A folder has none.
    pub sha256: Option<String>,
    /// Whether it takes the place of a file, whose attributes it is to get.
    pub is_replacement: bool,
    /// The mode that it is made with, less what the target withholds.
    pub initial_mode: u32,
    pub permissions: Permissions,
    pub shows_diff: bool,
}

impl Draft {
    /// Returns whether it is renamed into place by itself, and not as part of a new folder.
    pub fn is_outer(&self) -> bool {
        self.path.components().count() == 1
    }
}

/// All that is to change in one folder which the target has already.
#[derive(Debug, Default)]
pub struct FolderChanges {
    /// The folder's path within the destination. It is `None` for the folder that holds that.
    pub path: Option<PathBuf>,
    /// The names to remove first, since they are in the way of a draft.
    pub obstacles: Vec<OsString>,
    /// A new folder comes right before its contents.
    pub drafts: Vec<Draft>,
    /// The names that only get other permissions. The empty name is the folder itself.
    pub adjustments: Vec<(OsString, Permissions)>,
    /// The names to remove once all is written.
    pub removals: Vec<OsString>,
}

impl FolderChanges {
    /// Returns the names of all that is replaced or removed.
    pub fn losses(&self) -> Vec<&OsStr> {
        let replaced = self.drafts.iter().filter(|it| it.is_replacement);
        let removed = self.obstacles.iter().chain(&self.removals).map(OsString::as_os_str);
        replaced.map(|it| it.path.as_os_str()).chain(removed).collect()
    }
}
