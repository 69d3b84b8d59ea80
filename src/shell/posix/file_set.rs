//! All of one program's files and folders, in the form in which a fork server is sent them. That form
//! is the same for every target and step, so it is worked out once. A set is recognised by comparing
//! every path and every byte, which costs far less than hashing them.

use std::collections::{BTreeSet, VecDeque};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::script::Script;
use crate::model::{Content, FileEntry};

const MAX_RECENT_SETS: usize = 16;

/// The sets that were last worked out, newest first.
static RECENT_SETS: Mutex<VecDeque<Arc<FileSet>>> = Mutex::new(VecDeque::new());

pub type Fingerprint = [u8; 32];

/// A program's files, and the folders that they need.
pub struct FileSet {
    pub fingerprint: Fingerprint,
    pub files: Vec<SetFile>,
    /// Each folder comes after its parent.
    pub folders: BTreeSet<PathBuf>,
    /// What the set was made of.
    entries: Vec<FileEntry>,
}

/// A file of a set.
pub struct SetFile {
    pub path: PathBuf,
    pub fingerprint: Fingerprint,
    bytes: Bytes,
    print_command: OnceLock<Script>,
}

impl FileSet {
    /// Returns the set of these entries, whose content must be in memory.
    pub fn of(entries: &[FileEntry]) -> Arc<Self> {
        let mut recent = RECENT_SETS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(set) = recent.iter().find(|set| set.is_made_of(entries)) {
            return set.clone();
        }
        let set = Arc::new(Self::new(entries));
        recent.push_front(set.clone());
        recent.truncate(MAX_RECENT_SETS);
        set
    }

    fn new(entries: &[FileEntry]) -> Self {
        let files = Vec::from_iter(entries.iter().filter_map(SetFile::of));
        let folders = folders_of(entries);
        let fingerprint = fingerprint_of_set(&files, &folders);
        Self { fingerprint, files, folders, entries: entries.to_vec() }
    }

    fn is_made_of(&self, entries: &[FileEntry]) -> bool {
        self.entries.len() == entries.len()
            && self.entries.iter().zip(entries).all(|(ours, theirs)| is_same_entry(ours, theirs))
    }
}

impl SetFile {
    fn of(entry: &FileEntry) -> Option<Self> {
        let Content::Bytes(bytes) = &entry.content else { return None };
        Some(Self {
            path: entry.path.clone(),
            fingerprint: Sha256::digest(bytes).into(),
            bytes: bytes.clone(),
            print_command: OnceLock::new(),
        })
    }

    /// Returns the command that prints the file's content.
    pub fn print_command(&self) -> &Script {
        self.print_command.get_or_init(|| {
            let mut script = Script::default();
            script.print(&self.bytes);
            script
        })
    }
}

fn is_same_entry(one: &FileEntry, other: &FileEntry) -> bool {
    one.path.as_os_str() == other.path.as_os_str()
        && match (&one.content, &other.content) {
            (Content::Folder, Content::Folder) => true,
            (Content::Bytes(one), Content::Bytes(other)) => one == other,
            _ => false,
        }
}

fn folders_of(entries: &[FileEntry]) -> BTreeSet<PathBuf> {
    let folders = entries.iter().flat_map(|entry| {
        let is_file = !matches!(entry.content, Content::Folder);
        entry.path.ancestors().skip(usize::from(is_file))
    });
    folders.filter(|folder| !folder.as_os_str().is_empty()).map(Path::to_path_buf).collect()
}

fn fingerprint_of_set(files: &[SetFile], folders: &BTreeSet<PathBuf>) -> Fingerprint {
    let mut hasher = Sha256::new();
    hasher.update(files.len().to_le_bytes());
    for file in files {
        hasher.update([&file.fingerprint[..], file.path.as_os_str().as_bytes(), b"\0"].concat());
    }
    for folder in folders {
        hasher.update([folder.as_os_str().as_bytes(), b"\0"].concat());
    }
    hasher.finalize().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_that_differs_in_any_way_is_not_taken_for_a_recent_one() {
        let entry = |path: &str, content| FileEntry { path: path.into(), mode: 0o644, content };
        let file = |path, text: &'static str| entry(path, Content::Bytes(text.into()));
        let variants = [
            vec![file("a/one", "1"), file("a/two", "2")],
            vec![file("a/one", "1"), file("a/two", "3")],
            vec![file("a/one", "1"), file("b/two", "2")],
            vec![file("a/one", "1"), entry("a/two", Content::Folder)],
            vec![file("a/one", "1")],
        ];
        let fingerprints = || variants.each_ref().map(|entries| FileSet::of(entries).fingerprint);
        let first = fingerprints();
        assert_eq!(BTreeSet::from(first).len(), variants.len());
        assert_eq!(fingerprints(), first);
    }
}
