//! The scripts that tell the tasks of `copy_helpers` what to look at and what to change. They only
//! call those tasks' functions, with as many names at a time as a program safely takes.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::script::Script;
use crate::shell::copy::{Draft, FolderChanges, Permissions, SourceEntry};

/// This is even, so that a pair of words is never parted.
const MAX_WORDS_PER_CALL: usize = 200;

type Word = Vec<u8>;

/// The keys of a step that add calls to the script of changes.
#[derive(Clone, Copy)]
pub struct CopySpec {
    pub is_folder: bool,
    pub validates: bool,
    pub backs_up: bool,
}

/// Returns the script that looks for each of the source's entries.
pub fn survey_script(entries: &[SourceEntry], root_name: &str) -> Vec<u8> {
    // For each folder, the words that name its files, and those that name its folders.
    let mut contents = BTreeMap::<Option<usize>, [Vec<Word>; 2]>::new();
    for (index, entry) in entries.iter().enumerate() {
        let words = &mut contents.entry(entry.parent).or_default()[usize::from(entry.is_folder)];
        words.extend([index.to_string().into(), entry.name(root_name).as_bytes().into()]);
        if entry.is_folder {
            contents.entry(Some(index)).or_default();
        }
    }
    let mut script = Script::default();
    for (folder, [files, folders]) in contents {
        match folder {
            Some(index) => {
                let path = entries[index].path.as_os_str().as_bytes();
                script.line("list_folder @@ @@", &[&path, &index.to_string()])
            }
            None => script.code("list_folder ..\n"),
        };
        call(&mut script, "look_for file", &[], files);
        call(&mut script, "look_for folder", &[], folders);
    }
    script.into_bytes()
}

/// Returns where a draft's content travels, among the files that are sent. `group` is the index of
/// its `FolderChanges`.
pub fn content_path(group: usize, draft: &Draft) -> PathBuf {
    Path::new(&group.to_string()).join(&draft.path)
}

/// Returns the script that defines one function for each pass over the changes.
pub fn change_script(changes: &[FolderChanges], spec: CopySpec) -> Vec<u8> {
    let mut script = Script::default();
    let has_backup = spec.backs_up && changes.iter().any(|it| !it.losses().is_empty());

    script.code("each_check() {\n:\n");
    if has_backup && spec.is_folder {
        script.code("enter_folder ..\ncheck_folder\n");
    }
    in_each_folder(&mut script, changes, |script, _, folder| check(script, folder));

    script.code("}\neach_diff() {\n:\n");
    in_each_folder(&mut script, changes, |script, group, folder| {
        for draft in folder.drafts.iter().filter(|it| it.shows_diff) {
            let kind = if draft.is_replacement { "file" } else { "missing" };
            let path = draft.path.as_os_str().as_bytes();
            script.line("add_diff @@ @@ @@", &[&kind, &group.to_string(), &path]);
        }
    });

    script.code("}\neach_draft() {\n:\n");
    set_initial_modes(&mut script, changes);
    in_each_folder(&mut script, changes, |script, group, folder| {
        draft(script, group, folder, spec);
    });

    script.code("}\neach_backup() {\n:\n");
    if has_backup {
        back_up(&mut script, changes, spec);
    }

    script.code("}\neach_change() {\n:\n");
    in_each_folder(&mut script, changes, |script, _, folder| commit(script, folder));

    script.code("}\neach_removal() {\n:\n");
    in_each_folder(&mut script, changes, |script, _, folder| {
        call(script, "remove", &[], folder.removals.iter().map(relative));
    });
    script.code("}\n");
    script.into_bytes()
}

/// Adds what `write` has for each folder, after a call that enters that folder.
fn in_each_folder(
    script: &mut Script,
    changes: &[FolderChanges],
    write: impl Fn(&mut Script, usize, &FolderChanges),
) {
    for (group, folder) in changes.iter().enumerate() {
        let mut calls = Script::default();
        write(&mut calls, group, folder);
        if !calls.is_empty() {
            let path = folder.path.as_deref().unwrap_or(Path::new(".."));
            script.line("enter_folder @@", &[&path.as_os_str().as_bytes()]).append(&calls);
        }
    }
}

fn check(script: &mut Script, folder: &FolderChanges) {
    let losses = folder.losses();
    if !losses.is_empty() || !folder.drafts.is_empty() {
        script.code("check_folder\n");
    }
    call(script, "check_removable", &[], losses.into_iter().map(relative));
    for (permissions, mut paths) in drafts_by_permissions(folder.drafts.iter()) {
        paths.truncate(1);
        call(script, "check_owner", &words_of(permissions), paths);
    }
    for (permissions, names) in adjustments_by_permissions(folder) {
        call(script, "check_adjustable", &words_of(permissions), names);
    }
}

fn set_initial_modes(script: &mut Script, changes: &[FolderChanges]) {
    let mut by_mode = BTreeMap::<u32, Vec<Word>>::new();
    for (group, folder) in changes.iter().enumerate() {
        for draft in &folder.drafts {
            let path = relative(content_path(group, draft));
            by_mode.entry(draft.initial_mode).or_default().push(path);
        }
    }
    // Without a fifth digit, GNU's chmod leaves a folder's set-id bits.
    for (mode, paths) in by_mode {
        call(script, "set_initial_mode", &[format!("{mode:05o}")], paths);
    }
}

fn draft(script: &mut Script, group: usize, folder: &FolderChanges, spec: CopySpec) {
    let Some(first) = folder.drafts.first() else { return };
    let group = group.to_string();
    script.line("open_drafts @@", &[&group]);
    let new = folder.drafts.iter().filter(|it| !it.is_replacement);
    for (permissions, paths) in drafts_by_permissions(new) {
        if permissions != Permissions::default() {
            call(script, "draft_new", &words_of(permissions), paths);
        }
    }
    let replacements = folder.drafts.iter().filter(|it| it.is_replacement);
    for (permissions, names) in drafts_by_permissions(replacements) {
        let [mode, uid, gid] = words_of(permissions);
        call(script, "draft_replacements", &[mode, uid, gid, group.clone()], names);
    }
    let hashed = |it: &Draft| Some([it.sha256.clone()?.into(), relative(&it.path)]);
    call(script, "note_content", &[], folder.drafts.iter().filter_map(hashed).flatten());
    if let Some(sha256) = first.sha256.as_ref().filter(|_| spec.validates) {
        script.line("validate_draft @@ @@", &[&first.path.as_os_str().as_bytes(), sha256]);
    }
}

fn back_up(script: &mut Script, changes: &[FolderChanges], spec: CopySpec) {
    if spec.is_folder {
        script.code("open_backup_folder\n");
        return in_each_folder(script, changes, |script, _, folder| {
            call(script, "back_up_entries", &[], folder.losses().into_iter().map(relative));
        });
    }
    in_each_folder(script, changes, |script, _, folder| {
        for draft in &folder.drafts {
            let [mode, ..] = words_of(draft.permissions);
            script.line("back_up_file @@ @@", &[&draft.path.as_os_str().as_bytes(), &mode]);
        }
    });
}

fn commit(script: &mut Script, folder: &FolderChanges) {
    for (permissions, names) in adjustments_by_permissions(folder) {
        call(script, "adjust", &words_of(permissions), names);
    }
    call(script, "remove", &[], folder.obstacles.iter().map(relative));
    if !folder.drafts.is_empty() {
        let outer = || folder.drafts.iter().filter(|it| it.is_outer());
        script.code("enter_drafts\n");
        call(script, "place", &[], outer().map(|it| relative(&it.path)));
        let new = outer().filter(|it| !it.is_replacement);
        call(script, "label_new", &[], new.map(|it| relative(&it.path)));
    }
}

fn drafts_by_permissions<'a>(
    drafts: impl Iterator<Item = &'a Draft>,
) -> BTreeMap<Permissions, Vec<Word>> {
    by_permissions(drafts.map(|it| (it.path.as_os_str(), it.permissions)))
}

fn adjustments_by_permissions(folder: &FolderChanges) -> BTreeMap<Permissions, Vec<Word>> {
    by_permissions(folder.adjustments.iter().map(|(name, it)| (name.as_os_str(), *it)))
}

fn by_permissions<'a>(
    paths: impl Iterator<Item = (&'a OsStr, Permissions)>,
) -> BTreeMap<Permissions, Vec<Word>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (path, permissions) in paths {
        groups.entry(permissions).or_default().push(relative(path));
    }
    groups
}

/// Returns the mode, the user's id and the group's id. Each is empty if it is not to be set.
fn words_of(Permissions { mode, uid, gid }: Permissions) -> [String; 3] {
    let id = |id: Option<u32>| id.map(|it| it.to_string());
    [mode.map(|it| format!("{it:04o}")), id(uid), id(gid)].map(Option::unwrap_or_default)
}

/// Returns a relative path in a form that no program takes for an option.
fn relative(path: impl AsRef<OsStr>) -> Word {
    [b"./", path.as_ref().as_bytes()].concat()
}

/// Calls a function with `first` and then `words`, as often as their number requires.
fn call(
    script: &mut Script,
    function: &'static str,
    first: &[String],
    words: impl IntoIterator<Item = Word>,
) {
    for chunk in Vec::from_iter(words).chunks(MAX_WORDS_PER_CALL) {
        script.code(function).words(first).words(chunk).code("\n");
    }
}
