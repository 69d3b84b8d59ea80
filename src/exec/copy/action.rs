//! What a `copy` step asks for, and the checks of it that need no target.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{Content, Error, FileEntry, Result, kind};
use crate::project::Location;
use crate::shell::copy::SourceEntry;
use crate::task::Task;

/// The built-in task that lists a destination, and the one that changes it.
pub const COPY_TASKS: [&str; 2] = ["copy_helpers::survey", "copy_helpers::change"];
/// The names of Volley's temporary files start like this, and a copy leaves those alone.
const TEMPORARY_PREFIX: &[u8] = b".volley-";

/// The keys of a `copy` step. Journals hold a digest of their JSON, so a new one must be left out of
/// that while it has its default.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct CopyOptions {
    pub destination: String,
    pub mode: Option<u32>,
    pub owner: Option<String>,
    pub group: Option<String>,
    pub validate: Option<String>,
    pub backup: bool,
    pub show_diff: Option<bool>,
    pub delete: bool,
}

/// A copy of a local file or folder, as it is the same for all of a step's targets.
#[derive(Clone)]
pub struct CopyAction {
    /// The user's name for the source.
    pub name: String,
    /// The source's files. The first is the source itself.
    pub files: Vec<FileEntry>,
    pub options: CopyOptions,
    pub noop: bool,
    /// What the scripts are told of each of `files`.
    pub(super) entries: Vec<SourceEntry>,
    /// The source's real path on the workstation, unless it is built in.
    pub(super) real_source: Option<PathBuf>,
    /// The tasks that `COPY_TASKS` names.
    pub tasks: [Arc<Task>; 2],
}

impl CopyAction {
    /// Lists the source, and fails if the options make no sense for it.
    pub fn new(
        (source, name): (Location, String),
        mut options: CopyOptions,
        tasks: [Arc<Task>; 2],
    ) -> Result<Self> {
        let files = source.entries(source.file_name().unwrap_or(Path::new("source")))?;
        let entries = describe(&files);
        require_plain_names(&name, &entries)?;
        if source.is_dir() {
            check_for_folder(&name, &entries, &options)?;
        } else {
            check_for_file(&name, &options)?;
        }
        options.destination = tidy_destination(&options.destination, options.delete)?;
        let real_source = match source {
            Location::Disk(path) => path.canonicalize().ok(),
            Location::BuiltIn(_) => None,
        };
        Ok(Self { name, files, options, noop: false, entries, real_source, tasks })
    }

    /// Puts together a copy that a controller has listed and checked.
    pub fn from_parts(
        name: String,
        files: Vec<FileEntry>,
        options: CopyOptions,
        noop: bool,
        tasks: [Arc<Task>; 2],
    ) -> Self {
        Self { entries: describe(&files), name, files, options, noop, real_source: None, tasks }
    }

    pub(super) fn is_folder(&self) -> bool {
        self.entries.first().is_some_and(|source| source.is_folder)
    }

    /// Returns the last part of the destination, which is empty for the root of a file system.
    pub(super) fn root_name(&self) -> &str {
        let destination = &self.options.destination;
        destination.rsplit(separators(destination)).next().unwrap_or_default()
    }

    /// Returns the path on the target of what has this path within the destination.
    pub(super) fn path_on_target(&self, inside: &Path) -> String {
        let destination = &self.options.destination;
        let separator =
            if !destination.starts_with('/') && destination.contains('\\') { '\\' } else { '/' };
        let mut path = destination.clone();
        for part in inside {
            path.extend((!path.ends_with(separator)).then_some(separator));
            path += &part.to_string_lossy();
        }
        path
    }

    /// Returns the mode that the step's `mode` asks of an entry. Within a folder it is that of plain
    /// files; a folder or a program can also be entered or run by whoever can read it.
    pub(super) fn wanted_mode(&self, entry: &SourceEntry) -> Option<u32> {
        let mode = self.options.mode?;
        Some(if entry.is_folder {
            with_execute_bits(mode) | 0o700
        } else if self.is_folder() && is_executable(entry.mode) {
            with_execute_bits(mode)
        } else {
            mode
        })
    }
}

pub(super) fn is_executable(mode: u32) -> bool {
    mode & 0o111 != 0
}

/// Adds the right to execute wherever the mode has the right to read.
pub(super) fn with_execute_bits(mode: u32) -> u32 {
    mode | (mode & 0o444) >> 2
}

/// Returns the characters that part the names of a path. A backslash is one only on Windows, where no
/// absolute path starts with a slash.
pub(super) fn separators(path: &str) -> &'static [char] {
    if path.starts_with('/') { &['/'] } else { &['/', '\\'] }
}

/// Describes the files for the scripts. A copy is open to nobody who cannot reach its source, since
/// the destination may have an open folder where the source has a closed one.
fn describe(files: &[FileEntry]) -> Vec<SourceEntry> {
    let mut entries = Vec::<SourceEntry>::new();
    let mut folders = HashMap::<&Path, usize>::new();
    for (index, file) in files.iter().enumerate() {
        let is_folder = matches!(file.content, Content::Folder);
        let parent = file.path.parent().and_then(|path| folders.get(path)).copied();
        let mut mode = file.mode & 0o755 | if is_folder { 0o700 } else { 0o400 };
        for (class, may_enter) in [(0o070, 0o010), (0o007, 0o001)] {
            if parent.is_some_and(|parent| entries[parent].mode & may_enter == 0) {
                mode &= !class;
            }
        }
        if is_folder {
            folders.insert(&file.path, index);
        }
        let path = file.path.iter().skip(1).collect();
        entries.push(SourceEntry { path, parent, is_folder, mode });
    }
    entries
}

fn require_plain_names(source: &str, entries: &[SourceEntry]) -> Result<()> {
    for SourceEntry { path, .. } in entries {
        let name = path.file_name().unwrap_or_default().as_bytes();
        let problem = if name.iter().any(u8::is_ascii_control) {
            "has a control character"
        } else if name.starts_with(TEMPORARY_PREFIX) {
            "starts with .volley-, as Volley's temporary files do"
        } else {
            continue;
        };
        let msg = format!("{source} holds {path:?}, whose name {problem}");
        return Err(Error::new(kind::FILE, msg).hint("rename or remove it"));
    }
    Ok(())
}

fn invalid(msg: String, hint: &str) -> Error {
    Error::new(kind::VALIDATION, msg).hint(hint)
}

fn check_for_folder(source: &str, entries: &[SourceEntry], options: &CopyOptions) -> Result<()> {
    if options.delete && entries.iter().all(|entry| entry.is_folder) {
        let destination = &options.destination;
        let msg = format!("{source} holds no file, so `delete` would empty {destination}");
        return Err(invalid(msg, "check that the source is the right one, and has been built"));
    }
    if options.validate.is_some() {
        return Err(invalid(
            format!("`validate` checks one file, but {source} is a folder"),
            "copy that file in a step of its own, or give `validate` to the task service",
        ));
    }
    if let Some(mode) = options.mode.filter(|mode| *mode > 0o777) {
        return Err(invalid(
            format!("the mode {mode:o} would give every file of {source} a set-id or sticky bit"),
            "give three digits here, and set that bit with the task file",
        ));
    }
    Ok(())
}

fn check_for_file(source: &str, options: &CopyOptions) -> Result<()> {
    let destination = &options.destination;
    if options.delete {
        let msg = format!("`delete` is for a folder, but {source} is a file");
        return Err(invalid(msg, "leave `delete` out, or copy the file's folder"));
    }
    if destination.ends_with(separators(destination)) {
        let msg = format!("{source} is a file, but the destination {destination} names a folder");
        return Err(invalid(msg, "end the destination with the file's own name"));
    }
    Ok(())
}

/// Returns the destination with no separator at its end or twice in a row.
fn tidy_destination(destination: &str, deletes: bool) -> Result<String> {
    let start = match destination.as_bytes() {
        [b'/', ..] => 1,
        [b'\\', b'\\', ..] => 2,
        [drive, b':', b'/' | b'\\', ..] if drive.is_ascii_alphabetic() => 3,
        _ => {
            let msg = format!("the destination '{destination}' is not an absolute path");
            return Err(invalid(msg, "start it with / or, for Windows, with a drive such as C:\\"));
        }
    };
    let separators = separators(destination);
    let (root, rest) = destination.split_at(start);
    let parts = Vec::from_iter(rest.split(separators));
    if parts.iter().any(|part| [".", ".."].contains(part)) || rest.contains(char::is_control) {
        let msg = format!("the destination {destination:?} has `.`, `..` or a control character");
        return Err(invalid(msg, "write the path in full"));
    }
    if deletes && !rest.is_empty() && parts.contains(&"") {
        return Err(invalid(
            format!("with `delete`, the destination {destination} may have no empty part"),
            "check for a variable that is empty; if the path is right, take the spare slash out",
        ));
    }
    let named = rest.split_inclusive(separators).filter(|part| !part.starts_with(separators));
    Ok(format!("{root}{}", String::from_iter(named).trim_end_matches(separators)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_destination_is_tidied_or_refused() {
        for (given, tidy) in [
            ("/", "/"),
            ("//srv//site/", "/srv/site"),
            (r"/srv/a\", r"/srv/a\"),
            (r"C:\", r"C:\"),
            (r"C:\site\\a/", r"C:\site\a"),
            (r"\\files\share\a", r"\\files\share\a"),
        ] {
            assert_eq!(tidy_destination(given, false).unwrap(), tidy);
        }
        for given in ["", "site", "~/site", "C:", "C:site", "/srv/../etc", "/srv/.", "/a\nb"] {
            assert!(tidy_destination(given, false).is_err(), "{given}");
        }
        for given in ["/srv/www/", "/srv//public", "//public", r"C:\sites\"] {
            assert!(tidy_destination(given, true).is_err(), "{given}");
        }
    }
}
