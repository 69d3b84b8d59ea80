//! The files that travel with the tasks of a copy.

use std::path::Path;

use super::action::CopyAction;
use crate::model::{Content, Dialect, FileEntry};
use crate::shell::copy::{FolderChanges, SourceEntry, is_private};
use crate::shell::{posix, powershell};

/// Where the tasks find these files, within their own folder.
const SENT_FOLDER: &str = "copy_helpers/files";

pub fn sent_file(name: &str, bytes: Vec<u8>) -> FileEntry {
    sent_entry(Path::new(name), Content::Bytes(bytes.into()))
}

fn sent_entry(path: &Path, content: Content) -> FileEntry {
    FileEntry { path: Path::new(SENT_FOLDER).join(path), mode: 0o600, content }
}

/// Returns the file that says what to look for.
pub fn list_of_entries(copy: &CopyAction, dialect: Dialect) -> FileEntry {
    match dialect {
        Dialect::Posix => {
            sent_file("entries.sh", posix::copy::survey_script(&copy.entries, copy.root_name()))
        }
        Dialect::PowerShell => {
            let asks_access = |it: &SourceEntry| is_private(copy.options.mode.unwrap_or(it.mode));
            sent_file("entries.txt", powershell::copy::survey_table(&copy.entries, asks_access))
        }
    }
}

/// Returns the file that says what to change.
pub fn list_of_changes(
    copy: &CopyAction,
    changes: &[FolderChanges],
    dialect: Dialect,
) -> FileEntry {
    match dialect {
        Dialect::Posix => {
            let spec = posix::copy::CopySpec {
                is_folder: copy.is_folder(),
                validates: copy.options.validate.is_some(),
                backs_up: copy.options.backup,
            };
            sent_file("changes.sh", posix::copy::change_script(changes, spec))
        }
        Dialect::PowerShell => {
            sent_file("changes.txt", powershell::copy::change_table(&copy.entries, changes))
        }
    }
}

/// Returns the content of the drafts. A dry run needs only what it makes a diff of.
pub fn contents_to_send(
    copy: &CopyAction,
    changes: &[FolderChanges],
    dialect: Dialect,
) -> Vec<FileEntry> {
    let mut files = Vec::new();
    for (group, folder) in changes.iter().enumerate() {
        for draft in folder.drafts.iter().filter(|it| !copy.noop || it.shows_diff) {
            let path = match dialect {
                Dialect::Posix => posix::copy::content_path(group, draft),
                Dialect::PowerShell => powershell::copy::content_path(draft),
            };
            let content = copy.files[draft.entry].content.clone();
            files.push(sent_entry(&Path::new("content").join(path), content));
        }
    }
    files
}
