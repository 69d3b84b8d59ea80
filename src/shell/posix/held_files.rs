//! Knows which programs' files a fork server has in its memory, and defines the others for it.
//! held_files.sh is the server's side. A file is known by its content, so one that has been edited is
//! sent again, and one that several tasks use is sent once.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::run::ProgramFiles;
use super::script::Script;
use crate::model::{Content, FileEntry};

/// A program that is smaller than this costs less to send each time than to have held.
const MIN_SET_SIZE: u64 = 2 << 10;
/// A server takes no more files once it has been sent this much code for them.
const MAX_HELD_SIZE: usize = 4 << 20;

type Fingerprint = [u8; 32];

/// What one server has been sent. A set is all of one program's files and folders.
#[derive(Clone, Default)]
pub struct HeldFiles {
    content_numbers: HashMap<Fingerprint, usize>,
    set_numbers: HashMap<Fingerprint, usize>,
    size: usize,
}

/// What a server must be told to write a program's files.
pub struct HeldSet {
    /// The code that defines what the server lacks, if it lacks anything.
    pub definitions: Option<Vec<u8>>,
    /// The words of the request `files`.
    pub description: String,
}

/// A file of a set.
struct SetFile<'a> {
    path: &'a [u8],
    bytes: &'a [u8],
    fingerprint: Fingerprint,
}

impl HeldFiles {
    /// Returns `None` if the files are to travel in the step's payload instead. A set that is new is
    /// taken only if `may_be_reused`.
    pub fn hold(&mut self, program: &ProgramFiles, may_be_reused: bool) -> Option<HeldSet> {
        let entries = program.own();
        let size: u64 = entries.iter().map(|entry| entry.content.size()).sum();
        if size < MIN_SET_SIZE {
            return None;
        }
        let files = Vec::from_iter(entries.iter().filter_map(SetFile::of));
        let folders = folders_of(entries);
        let fingerprint = fingerprint_of_set(&files, &folders);
        let mut definitions = None;
        if !self.set_numbers.contains_key(&fingerprint) {
            if !may_be_reused || self.size >= MAX_HELD_SIZE {
                return None;
            }
            let number = self.set_numbers.len();
            definitions = Some(self.define(number, &files, &folders));
            self.set_numbers.insert(fingerprint, number);
        }
        let number = self.set_numbers.get(&fingerprint)?;
        let count = files.len() + folders.len();
        let sharing = if program.is_shared { "shared" } else { "own" };
        Some(HeldSet { definitions, description: format!("{number} {count} {sharing}") })
    }

    fn define(&mut self, set: usize, files: &[SetFile], folders: &BTreeSet<&Path>) -> Vec<u8> {
        let mut script = Script::default();
        let mut calls = Script::default();
        for file in files {
            let next = self.content_numbers.len();
            let number = *self.content_numbers.entry(file.fingerprint).or_insert(next);
            if number == next {
                script.code("_v_content_").number(number).code("() { ");
                script.print(file.bytes).code("; }\n");
            }
            calls.code("\"$1\" ").number(number).line(" @@ || return", &[&file.path]);
        }
        script.code("_v_files_").number(set).code("() {\n").append(&calls).code("}\n");
        script.code("_v_folders_").number(set).code("() { \"$@\"");
        for folder in folders {
            script.code(r#" "$_v_dir"/"#).word(folder.as_os_str().as_bytes());
        }
        script.code("; }\n");
        // The braces keep code that is cut off from defining anything.
        let code = [b"{\n", &script.into_bytes()[..], b"}\n"].concat();
        self.size += code.len();
        code
    }
}

impl<'a> SetFile<'a> {
    fn of(entry: &'a FileEntry) -> Option<Self> {
        let Content::Bytes(bytes) = &entry.content else { return None };
        let path = entry.path.as_os_str().as_bytes();
        Some(Self { path, bytes, fingerprint: Sha256::digest(bytes).into() })
    }
}

/// Returns every folder that the entries need, each after its parent.
fn folders_of(entries: &[FileEntry]) -> BTreeSet<&Path> {
    let folders = entries.iter().flat_map(|entry| {
        let is_file = !matches!(entry.content, Content::Folder);
        entry.path.ancestors().skip(usize::from(is_file))
    });
    folders.filter(|folder| !folder.as_os_str().is_empty()).collect()
}

fn fingerprint_of_set(files: &[SetFile], folders: &BTreeSet<&Path>) -> Fingerprint {
    let mut hasher = Sha256::new();
    hasher.update(files.len().to_le_bytes());
    for file in files {
        hasher.update([&file.fingerprint[..], file.path, b"\0"].concat());
    }
    for folder in folders {
        hasher.update([folder.as_os_str().as_bytes(), b"\0"].concat());
    }
    hasher.finalize().into()
}
