//! Decides what a copy must change, from the source and a survey of the destination. Whatever it
//! refuses, it refuses before anything has changed. There is no input or output here.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::action::{CopyAction, is_executable, with_execute_bits};
use super::report::{Difference, Report};
use super::survey::{Found, FoundKind, Survey};
use super::vital::why_vital;
use crate::model::{Dialect, Error, ErrorKind, Result};
use crate::shell::copy::{Draft, FolderChanges, Permissions, SourceEntry, is_private};

// The task `file` has these kinds too, with the same meanings.
const WRONG_FILE_TYPE: ErrorKind = ErrorKind::Own("volley/wrong-file-type");
const FILE_NOT_PRIVATE: ErrorKind = ErrorKind::Own("volley/file-not-private");
const FILE_FAILED: ErrorKind = ErrorKind::Own("volley/file-failed");

const UNSAFE_DELETE: ErrorKind = ErrorKind::Own("volley/unsafe-delete");

const MAX_DIFFS: usize = 20;
/// The largest file that the task `file` compares.
const MAX_DIFF_INPUT: u64 = 1 << 20;
/// The folder that a file system has at its top for the sake of `fsck`.
const LOST_AND_FOUND: &str = "lost+found";
const SET_ID_BITS: u32 = 0o6000;

/// Returns the changes that make the destination equal to the source, and the words for them.
/// `hashes` has the SHA-256 of each of the source's entries.
pub fn compare<'a>(
    copy: &'a CopyAction,
    hashes: &'a [String],
    survey: &'a Survey,
    dialect: Dialect,
) -> Result<(Vec<FolderChanges>, Report<'a>)> {
    let mut comparison = Comparison {
        copy,
        hashes,
        survey,
        dialect,
        standings: Vec::new(),
        changes: BTreeMap::new(),
        report: Report::new(copy),
        diffs: 0,
    };
    comparison.check_destination()?;
    for (index, entry) in copy.entries.iter().enumerate() {
        let standing = comparison.compare_entry(index, entry)?;
        comparison.standings.push(standing);
    }
    comparison.find_extras()?;
    Ok((comparison.changes.into_values().collect(), comparison.report))
}

/// The work of `compare`.
struct Comparison<'a> {
    copy: &'a CopyAction,
    hashes: &'a [String],
    survey: &'a Survey,
    dialect: Dialect,
    /// What becomes of each entry that has been compared.
    standings: Vec<Standing>,
    /// The changes in each folder, by its index. `None` is the folder that holds the destination.
    changes: BTreeMap<Option<usize>, FolderChanges>,
    report: Report<'a>,
    /// How many drafts show a diff.
    diffs: usize,
}

/// What becomes of an entry, which for a folder decides about its contents.
enum Standing {
    /// What the target has stays. `is_open` says whether other users can get as far as into it.
    Kept { is_open: bool },
    /// It is drafted, at this `path` from the kept folder with the index `folder`.
    Drafted { folder: Option<usize>, path: PathBuf },
}

impl<'a> Comparison<'a> {
    fn check_destination(&mut self) -> Result<()> {
        let options = &self.copy.options;
        let destination = &options.destination;
        if let Some(why) = self.why_vital(Path::new("")).filter(|_| options.delete) {
            let msg = format!("`delete` is refused for {destination}, since it {why}.");
            return Err(Error::new(UNSAFE_DELETE, msg)
                .hint("copy to a folder that holds nothing but the copy, or leave `delete` out"));
        }
        if options.backup && self.copy.root_name().is_empty() {
            let msg = format!("There is no folder beside {destination} to hold a backup.");
            return Err(Error::new(FILE_FAILED, msg).hint("copy to the folders in it one by one"));
        }
        if self.dialect == Dialect::PowerShell {
            let without_effect = [
                ("mode", options.mode.is_some_and(|mode| !is_private(mode))),
                ("owner", options.owner.is_some()),
                ("group", options.group.is_some()),
            ];
            for (key, _) in without_effect.into_iter().filter(|(_, is_given)| *is_given) {
                self.report.warn(format!("The key {key} has no effect on Windows."));
            }
        }
        Ok(())
    }

    fn compare_entry(&mut self, index: usize, entry: &SourceEntry) -> Result<Standing> {
        let name = self.name_of(entry);
        let is_in_open_folder = match entry.parent.map(|parent| &self.standings[parent]) {
            Some(Standing::Drafted { folder, path }) => {
                return Ok(self.create(index, *folder, path.join(name)));
            }
            Some(Standing::Kept { is_open }) => *is_open,
            None => true,
        };
        let found = self.survey.found.get(&index).filter(|_| !self.is_spelt_otherwise(index));
        let wanted_kind = if entry.is_folder { FoundKind::Folder } else { FoundKind::File };
        match found {
            None => {}
            Some(found) if found.kind != wanted_kind => self.clear(entry, found, wanted_kind)?,
            Some(found) if entry.is_folder => {
                self.compare_folder(index, entry, found);
                return Ok(Standing::Kept { is_open: is_in_open_folder && found.mode & 1 != 0 });
            }
            Some(found) => {
                let is_open = is_in_open_folder && !is_private(found.mode);
                self.compare_file(index, found, is_open)?;
                return Ok(Standing::Kept { is_open });
            }
        }
        Ok(self.create(index, entry.parent, name.into()))
    }

    /// Returns whether the target takes another name in the folder for this entry's, as one that
    /// ignores case does. `delete` removes that name, and so the entry must be written anew.
    fn is_spelt_otherwise(&self, index: usize) -> bool {
        let entry = &self.copy.entries[index];
        let names = entry.parent.and_then(|parent| self.survey.names.get(&parent));
        self.survey.found.contains_key(&index)
            && names.is_some_and(|names| !names.contains(self.name_of(entry)))
    }

    /// Removes a thing of another kind from an entry's place, which only `delete` may.
    fn clear(&mut self, entry: &SourceEntry, found: &Found, wanted: FoundKind) -> Result<()> {
        let hint = match (entry.parent, found.kind) {
            (Some(folder), _) if self.copy.options.delete => {
                return self.remove(folder, self.name_of(entry), true);
            }
            (Some(_), _) => "remove it, or add `delete`, which replaces it",
            (None, FoundKind::Link) => "put where it leads in destination, or remove it",
            (None, FoundKind::Folder) => "end the destination with the file's own name",
            (None, _) => "remove it, or correct destination",
        };
        let path = self.copy.path_on_target(&entry.path);
        let msg = format!("{path} is {}, not {}.", found.kind.describe(), wanted.describe());
        Err(Error::new(WRONG_FILE_TYPE, msg).hint(hint))
    }

    fn create(&mut self, index: usize, folder: Option<usize>, path: PathBuf) -> Standing {
        let entry = &self.copy.entries[index];
        let wanted_mode = self.copy.wanted_mode(entry);
        // A mode that is set is also verified, which matters for what is its owner's alone.
        let mode = wanted_mode.or((entry.mode & 0o077 == 0).then_some(entry.mode));
        let permissions = Permissions { mode, uid: self.survey.uid, gid: self.survey.gid };
        let shows_diff = !entry.is_folder && self.allows_diff(index, false);
        let draft = Draft {
            entry: index,
            path: path.clone(),
            sha256: (!entry.is_folder).then(|| self.hashes[index].clone()),
            is_replacement: false,
            initial_mode: entry.mode,
            permissions,
            shows_diff,
        };
        self.changes_in(folder).drafts.push(draft);
        let difference = if entry.is_folder { Difference::NewFolder } else { Difference::NewFile };
        self.report.add(&entry.path, difference, Permissions { mode: wanted_mode, ..permissions });
        Standing::Drafted { folder, path }
    }

    fn compare_folder(&mut self, index: usize, entry: &SourceEntry, found: &Found) {
        let special_bits = found.mode & 0o7000;
        let mode = self.copy.wanted_mode(entry).map_or(found.mode, |mode| mode | special_bits);
        let differing = self.differing_permissions(found, mode);
        if differing == Permissions::default() {
            return;
        }
        if let Some(why) = self.why_vital(&entry.path) {
            let path = self.copy.path_on_target(&entry.path);
            return self.report.warn(format!("{path} keeps its mode and owner, since it {why}."));
        }
        let adjustment = (OsString::new(), Permissions { mode: Some(mode), ..differing });
        self.changes_in(Some(index)).adjustments.push(adjustment);
        self.report.add(&entry.path, Difference::Permissions, differing);
    }

    /// `is_open` says whether other users can read the file that is there.
    fn compare_file(&mut self, index: usize, found: &Found, is_open: bool) -> Result<()> {
        let entry = &self.copy.entries[index];
        let has_other_content = found.sha256.as_ref() != Some(&self.hashes[index]);
        if is_open {
            self.guard_privacy(entry, found, has_other_content)?;
        }
        let mode = self.copy.wanted_mode(entry).unwrap_or_else(|| self.kept_mode(entry, found));
        let differing = self.differing_permissions(found, mode);
        let name = self.name_of(entry);
        if has_other_content {
            self.require_replaceable(entry, found)?;
            let draft = Draft {
                entry: index,
                path: name.into(),
                sha256: Some(self.hashes[index].clone()),
                is_replacement: true,
                initial_mode: 0o600,
                permissions: Permissions {
                    mode: Some(mode),
                    uid: differing.uid.or(Some(found.uid)),
                    gid: differing.gid.or(Some(found.gid)),
                },
                shows_diff: self.allows_diff(index, !is_open),
            };
            self.changes_in(entry.parent).drafts.push(draft);
            self.report.add(&entry.path, Difference::Content, differing);
        } else if differing != Permissions::default() {
            // The mode is set in any case, since a new owner clears the set-id bits.
            let adjustment = (name.to_owned(), Permissions { mode: Some(mode), ..differing });
            self.changes_in(entry.parent).adjustments.push(adjustment);
            self.report.add(&entry.path, Difference::Permissions, differing);
        }
        Ok(())
    }

    /// Returns the mode that a file which is there gets if the step gives none. It keeps its own, but
    /// a program must be executable, and must not come to run as another user than it did.
    fn kept_mode(&self, entry: &SourceEntry, found: &Found) -> u32 {
        let mut mode = found.mode;
        if is_executable(entry.mode) && !is_executable(mode) {
            mode = with_execute_bits(mode);
        }
        if self.differing_permissions(found, found.mode) != Permissions::default() {
            mode &= !SET_ID_BITS;
        }
        mode
    }

    /// Returns those of `mode`, the step's owner and its group that the target has otherwise.
    fn differing_permissions(&self, found: &Found, mode: u32) -> Permissions {
        match self.dialect {
            Dialect::Posix => Permissions {
                mode: Some(mode).filter(|mode| *mode != found.mode),
                uid: self.survey.uid.filter(|uid| *uid != found.uid),
                gid: self.survey.gid.filter(|gid| *gid != found.gid),
            },
            Dialect::PowerShell => Permissions::default(),
        }
    }

    /// Keeps private content out of a file that other users can read. The file is not closed unasked,
    /// as its readers may depend on it.
    fn guard_privacy(&mut self, entry: &SourceEntry, found: &Found, is_new: bool) -> Result<()> {
        let path = self.copy.path_on_target(&entry.path);
        let (why, hint) = match (self.copy.options.mode, self.dialect) {
            (Some(mode), Dialect::PowerShell) if is_private(mode) => (
                format!("on Windows the mode {mode:04o} cannot change that"),
                "close it with icacls, or give no mode".to_owned(),
            ),
            (None, _) if is_private(entry.mode) && !is_new => {
                self.report.note_exposed(&entry.path);
                return Ok(());
            }
            (None, Dialect::Posix) if is_private(entry.mode) => (
                "they cannot read its source".to_owned(),
                format!(
                    "give a mode: 0600 or 0640 to close it, or {:04o} to keep it open",
                    found.mode
                ),
            ),
            (None, Dialect::PowerShell) if is_private(entry.mode) => (
                "they cannot read its source".to_owned(),
                "close it with icacls, or give the mode 0644 to keep it open".to_owned(),
            ),
            _ => return Ok(()),
        };
        let msg = format!("Other users can read {path}, and {why}, so nothing was changed.");
        Err(Error::new(FILE_NOT_PRIVATE, msg).hint(hint))
    }

    fn require_replaceable(&self, entry: &SourceEntry, found: &Found) -> Result<()> {
        let path = self.copy.path_on_target(&entry.path);
        if found.hard_links > 1 {
            let msg = format!("{path} has other hard links, which would keep the old content.");
            return Err(
                Error::new(WRONG_FILE_TYPE, msg).hint("remove it first to part it from them")
            );
        }
        if self.mount_points().any(|point| point == entry.path) {
            let msg = format!("Could not replace {path}: it is a mount point.");
            return Err(Error::new(FILE_FAILED, msg).hint("change what is mounted there"));
        }
        Ok(())
    }

    /// Returns whether a file that is written gets a diff, and has the report say why if it does not.
    fn allows_diff(&mut self, index: usize, is_old_file_private: bool) -> bool {
        let options = &self.copy.options;
        let is_any_private = is_old_file_private
            || is_private(self.copy.entries[index].mode)
            || options.mode.is_some_and(is_private);
        match options.show_diff {
            Some(false) => {}
            None if is_any_private => self.report.private_diffs += 1,
            _ if self.copy.files[index].content.size() > MAX_DIFF_INPUT => {
                self.report.large_diffs += 1;
            }
            _ if self.diffs == MAX_DIFFS => self.report.surplus_diffs += 1,
            _ => {
                self.diffs += 1;
                return true;
            }
        }
        false
    }

    /// Removes what the kept folders hold and the source lacks. The survey has their names only with
    /// `delete`.
    fn find_extras(&mut self) -> Result<()> {
        let entries = &self.copy.entries;
        let wanted =
            HashSet::<_>::from_iter(entries.iter().map(|it| (it.parent, self.name_of(it))));
        let misspelt = (0..entries.len()).filter(|index| self.is_spelt_otherwise(*index));
        let with_misspelt = HashSet::<_>::from_iter(misspelt.map(|index| entries[index].parent));
        for folder in 0..entries.len() {
            if !self.copy.options.delete || !matches!(self.standings[folder], Standing::Kept { .. })
            {
                continue;
            }
            for name in self.survey.names.get(&folder).into_iter().flatten() {
                let is_wanted = wanted.contains(&(Some(folder), name.as_os_str()));
                if !is_wanted && name != LOST_AND_FOUND {
                    self.remove(folder, name, with_misspelt.contains(&Some(folder)))?;
                }
            }
        }
        Ok(())
    }

    fn remove(&mut self, folder: usize, name: &OsStr, is_in_the_way: bool) -> Result<()> {
        let path = self.copy.entries[folder].path.join(name);
        let is_involved = |point: &&Path| {
            !point.as_os_str().is_empty() && (point.starts_with(&path) || path.starts_with(point))
        };
        if let Some(point) = self.mount_points().find(is_involved) {
            let msg = format!(
                "`delete` would remove {}, but another file system is mounted on {}.",
                self.copy.path_on_target(&path),
                self.copy.path_on_target(point)
            );
            return Err(Error::new(UNSAFE_DELETE, msg)
                .hint("mount it outside the destination, or leave `delete` out"));
        }
        let changes = self.changes_in(Some(folder));
        let names = if is_in_the_way { &mut changes.obstacles } else { &mut changes.removals };
        names.push(name.to_owned());
        self.report.add(&path, Difference::Extra, Permissions::default());
        Ok(())
    }

    fn changes_in(&mut self, folder: Option<usize>) -> &mut FolderChanges {
        let path = || folder.map(|index| self.copy.entries[index].path.clone());
        let new = || FolderChanges { path: path(), ..FolderChanges::default() };
        self.changes.entry(folder).or_insert_with(new)
    }

    fn name_of<'e>(&self, entry: &'e SourceEntry) -> &'e OsStr
    where
        'a: 'e,
    {
        entry.name(self.copy.root_name())
    }

    /// Returns the paths of the mount points within the destination.
    fn mount_points(&self) -> impl Iterator<Item = &'a Path> + use<'a> {
        let Survey { mount_points, root, .. } = self.survey;
        mount_points.iter().filter_map(move |point| point.strip_prefix(root).ok())
    }

    /// Judges a folder within the destination both by the path that was given and by its real one.
    fn why_vital(&self, inside: &Path) -> Option<String> {
        let reported = Vec::from_iter(self.survey.vital_folders.iter().map(PathBuf::as_path));
        let real = self.survey.root.join(inside).display().to_string();
        let judge = |path: String| why_vital(&path, &reported, self.dialect);
        judge(self.copy.path_on_target(inside)).or_else(|| judge(real))
    }
}
