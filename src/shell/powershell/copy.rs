//! The tables that tell the tasks of `copy_helpers` what to look at and what to change. Fields are
//! parted by tabs, which no name on Windows has.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::shell::copy::{Draft, FolderChanges, SourceEntry};

/// Returns a line for each of the source's entries. `asks_access` says for which of them the target
/// is to find out whether other users can read what is there.
pub fn survey_table(
    entries: &[SourceEntry],
    asks_access: impl Fn(&SourceEntry) -> bool,
) -> Vec<u8> {
    let line = |(index, entry): (usize, &SourceEntry)| {
        let parent = entry.parent.map(|it| it.to_string()).unwrap_or_default();
        let kind = if entry.is_folder { "folder" } else { "file" };
        format!("{index}\t{parent}\t{kind}\t{}\t{}\n", asks_access(entry), entry.path.display())
    };
    String::from_iter(entries.iter().enumerate().map(line)).into()
}

/// Returns where a draft's content travels, among the files that are sent. The name is short, as
/// Windows limits the length of a path.
pub fn content_path(draft: &Draft) -> PathBuf {
    draft.entry.to_string().into()
}

/// Returns a line for each change, in the order in which they are made.
pub fn change_table(entries: &[SourceEntry], changes: &[FolderChanges]) -> Vec<u8> {
    let removal = |verb: &str, folder: &FolderChanges, name: &OsString| {
        format!("{verb}\t{}\n", folder.path.clone().unwrap_or_default().join(name).display())
    };
    let mut table = String::new();
    for folder in changes {
        table.extend(folder.obstacles.iter().map(|name| removal("clear", folder, name)));
        table.extend(folder.drafts.iter().map(|it| draft_line(&entries[it.entry], it)));
    }
    for folder in changes {
        table.extend(folder.removals.iter().map(|name| removal("remove", folder, name)));
    }
    table.into()
}

fn draft_line(entry: &SourceEntry, draft: &Draft) -> String {
    let verb = match (entry.is_folder, draft.is_replacement) {
        (true, _) => "folder",
        (_, true) => "replace",
        (_, false) => "create",
    };
    let inside_new_folder = PathBuf::from_iter(draft.path.iter().skip(1));
    let fields = [
        verb.to_owned(),
        entry.path.display().to_string(),
        draft.entry.to_string(),
        inside_new_folder.display().to_string(),
        format!("{:04o}", draft.permissions.mode.unwrap_or(draft.initial_mode)),
        draft.shows_diff.to_string(),
        draft.sha256.clone().unwrap_or_default(),
    ];
    fields.join("\t") + "\n"
}
