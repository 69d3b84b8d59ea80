//! Knows which programs' files a fork server has in its memory, and defines the others for it.
//! held_files.sh is the server's side. A file is known by its content, so one that has been edited is
//! sent again, and one that several tasks use is sent once.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;

use super::file_set::{FileSet, Fingerprint};
use super::run::ProgramFiles;
use super::script::Script;

/// A program that is smaller than this costs less to send each time than to have held.
const MIN_SET_SIZE: u64 = 2 << 10;
/// A server takes no more files once it has been sent this much code for them.
const MAX_HELD_SIZE: usize = 4 << 20;

/// What one server has been sent.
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

impl HeldFiles {
    /// Returns `None` if the files are to travel in the step's payload instead. A set that is new is
    /// taken only if `may_be_reused`.
    pub fn hold(&mut self, program: &ProgramFiles, may_be_reused: bool) -> Option<HeldSet> {
        let entries = program.own();
        let size: u64 = entries.iter().map(|entry| entry.content.size()).sum();
        if size < MIN_SET_SIZE {
            return None;
        }
        let set = FileSet::of(entries);
        let mut definitions = None;
        if !self.set_numbers.contains_key(&set.fingerprint) {
            if !may_be_reused || self.size >= MAX_HELD_SIZE {
                return None;
            }
            let number = self.set_numbers.len();
            definitions = Some(self.define(number, &set));
            self.set_numbers.insert(set.fingerprint, number);
        }
        let number = self.set_numbers.get(&set.fingerprint)?;
        let count = set.files.len() + set.folders.len();
        let sharing = if program.is_shared { "shared" } else { "own" };
        Some(HeldSet { definitions, description: format!("{number} {count} {sharing}") })
    }

    fn define(&mut self, set_number: usize, set: &FileSet) -> Vec<u8> {
        let mut script = Script::default();
        let mut calls = Script::default();
        // The braces keep code that is cut off from defining anything.
        script.code("{\n");
        for file in &set.files {
            let next = self.content_numbers.len();
            let number = *self.content_numbers.entry(file.fingerprint).or_insert(next);
            if number == next {
                script.code("_v_content_").number(number).code("() { ");
                script.append(file.print_command()).code("; }\n");
            }
            let path = file.path.as_os_str().as_bytes();
            calls.code("\"$1\" ").number(number).line(" @@ || return", &[&path]);
        }
        script.code("_v_files_").number(set_number).code("() {\n").append(&calls).code("}\n");
        script.code("_v_folders_").number(set_number).code("() { \"$@\"");
        for folder in &set.folders {
            script.code(r#" "$_v_dir"/"#).word(folder.as_os_str().as_bytes());
        }
        script.code("; }\n}\n");
        let code = script.into_bytes();
        self.size += code.len();
        code
    }
}
