//! Puts downloads in place on this machine. An earlier copy stays until the whole of a new one has
//! arrived, and what this run has downloaded is never altered by it.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use walkdir::WalkDir;

use crate::model::{
    ActionKind, Error, Json, Result, TargetResult, describe_io, kind, random_token,
};

/// A download with more files and folders than this is synced by several threads.
const MAX_ENTRIES_FOR_ONE_THREAD: usize = 64;
/// How many further threads that takes.
const SYNC_HELPERS: usize = 15;

/// Returns the paths that this run's results have reported, with links resolved. They can be global
/// because a process carries out one run.
fn protected_paths() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    static PATHS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    PATHS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps later downloads from altering what a replayed download gave. Other results are ignored.
pub fn protect_download(result: &TargetResult) {
    if result.action == ActionKind::Download
        && result.is_replayed()
        && let Some(path) = result.value.get("path").and_then(Json::as_str)
        && let Ok(path) = fs::canonicalize(path)
    {
        protected_paths().insert(path);
    }
}

/// What becomes of a copy that an earlier run left at a download's path.
#[derive(Clone, Copy, PartialEq)]
pub enum EarlierCopy {
    /// It is replaced whole. A plan's later steps must not find files that the target no longer
    /// has.
    Replace,
    /// Only files of the same name are replaced, since the operator chose the folder and may have
    /// others in it.
    Merge,
}

/// A download that is put together in a hidden folder, which is removed when this is dropped.
pub struct StagedDownload {
    destination: PathBuf,
    earlier_copy: EarlierCopy,
    staging_folder: Option<PathBuf>,
}

impl StagedDownload {
    pub fn new(destination: PathBuf, earlier_copy: EarlierCopy) -> Self {
        Self { destination, earlier_copy, staging_folder: None }
    }

    pub fn destination(&self) -> &Path {
        &self.destination
    }

    /// Returns the path at which to write the new file or folder. The first call makes the staging
    /// folder.
    pub fn open(&mut self) -> Result<PathBuf> {
        if let Some(folder) = &self.staging_folder {
            return Ok(folder.join("new"));
        }
        // A folder that is merged into may be on another file system than its parent.
        let merges = self.earlier_copy == EarlierCopy::Merge && self.destination.is_dir();
        let parent = self.destination.parent().filter(|_| !merges).unwrap_or(&self.destination);
        let folder = parent.join(format!(".volley-{}", random_token()));
        fs::create_dir_all(parent)
            .and_then(|()| DirBuilder::new().mode(0o700).create(&folder))
            .map_err(|error| unwritable(&self.destination, &error))?;
        Ok(self.staging_folder.insert(folder).join("new"))
    }

    /// Moves what has arrived into place. It is on the disk by the time this returns, since the next
    /// step may delete the original.
    pub fn commit(mut self) -> Result<()> {
        let new = self.open()?;
        let destination = &self.destination;
        let failed = |error: io::Error| unwritable(destination, &error);
        sync_tree(&new).map_err(failed)?;
        // The lock is held to the end, so that two downloads cannot both find a path free.
        let mut protected = protected_paths();
        let real_path = without_links(destination).map_err(failed)?;
        match find_overlap(&protected, &real_path) {
            Some(earlier) if earlier == real_path && are_same(&new, earlier).map_err(failed)? => {
                return Ok(());
            }
            Some(earlier) => return Err(would_alter(destination, earlier)),
            None => {}
        }
        match self.earlier_copy {
            EarlierCopy::Replace => replace(&new, destination).map_err(failed)?,
            EarlierCopy::Merge => merge(&new, destination)?,
        }
        protected.insert(fs::canonicalize(destination).map_err(failed)?);
        drop(protected);
        // Not every file system can sync a folder.
        let _ = File::open(real_path.parent().unwrap_or(&real_path)).and_then(|it| it.sync_all());
        Ok(())
    }
}

impl Drop for StagedDownload {
    fn drop(&mut self) {
        if let Some(folder) = &self.staging_folder {
            let _ = fs::remove_dir_all(folder);
        }
    }
}

/// Syncs each file. A file system serves the syncs that wait at the same time with one write, so a
/// large folder gets several threads. Only one download has those at a time, since each takes an open
/// file.
fn sync_tree(root: &Path) -> io::Result<()> {
    static HELPER_THREADS: Mutex<()> = Mutex::new(());
    let is_large = WalkDir::new(root).into_iter().nth(MAX_ENTRIES_FOR_ONE_THREAD).is_some();
    let turn = is_large.then(|| HELPER_THREADS.try_lock().ok()).flatten();
    let helper_count = if turn.is_some() { SYNC_HELPERS } else { 0 };
    let entries = Mutex::new(WalkDir::new(root).into_iter());
    let next_entry = || entries.lock().unwrap_or_else(PoisonError::into_inner).next();
    let sync = || {
        std::iter::from_fn(next_entry).try_for_each(|entry| match entry? {
            entry if entry.file_type().is_file() => File::open(entry.path())?.sync_all(),
            _ => Ok(()),
        })
    };
    thread::scope(|scope| {
        // If a thread cannot be started, the others do its share.
        let start = |_| thread::Builder::new().spawn_scoped(scope, sync).ok();
        let helpers = Vec::from_iter((0..helper_count).filter_map(start));
        sync()?;
        helpers.into_iter().try_for_each(|helper| {
            helper.join().unwrap_or_else(|_| Err(io::Error::other("a sync was cut short")))
        })
    })
}

/// Resolves the links in a path. The path itself need not exist, but its parent must.
fn without_links(path: &Path) -> io::Result<PathBuf> {
    match (fs::canonicalize(path), path.parent(), path.file_name()) {
        (Err(_), Some(parent), Some(name)) => Ok(fs::canonicalize(parent)?.join(name)),
        (found, ..) => found,
    }
}

/// Returns a protected path that is `path`, contains it or lies in it. One that a step has moved
/// away does not count.
fn find_overlap<'a>(protected: &'a BTreeSet<PathBuf>, path: &Path) -> Option<&'a Path> {
    let around = path.ancestors().filter_map(|ancestor| protected.get(ancestor));
    let within = protected.range(path.to_owned()..).take_while(|other| other.starts_with(path));
    around.chain(within).map(PathBuf::as_path).find(|other| other.exists())
}

fn replace(new: &Path, destination: &Path) -> io::Result<()> {
    let earlier = destination.symlink_metadata();
    if !earlier.is_ok_and(|earlier| earlier.is_dir() || new.is_dir()) {
        return fs::rename(new, destination);
    }
    // No rename replaces a folder, so the earlier copy first moves into the staging folder.
    let old = new.with_file_name("old");
    fs::rename(destination, &old)?;
    fs::rename(new, destination).inspect_err(|_| {
        let _ = fs::rename(&old, destination);
    })
}

fn merge(new: &Path, destination: &Path) -> Result<()> {
    let failed = |error: io::Error| unwritable(destination, &error);
    if !(new.is_dir() && destination.is_dir()) {
        return fs::rename(new, destination).map_err(failed);
    }
    let entries: io::Result<Vec<_>> = fs::read_dir(new).map_err(failed)?.collect();
    for entry in entries.map_err(failed)? {
        merge(&entry.path(), &destination.join(entry.file_name()))?;
    }
    Ok(())
}

/// Returns whether two files, or two folders, have the same names and bytes.
fn are_same(left: &Path, right: &Path) -> io::Result<bool> {
    let mut right_entries = WalkDir::new(right).sort_by_file_name().into_iter();
    for left_entry in WalkDir::new(left).sort_by_file_name() {
        let left_entry = left_entry?;
        let Some(right_entry) = right_entries.next().transpose()? else { return Ok(false) };
        if left_entry.path().strip_prefix(left) != right_entry.path().strip_prefix(right)
            || left_entry.file_type() != right_entry.file_type()
            || left_entry.file_type().is_file()
                && !have_same_bytes(left_entry.path(), right_entry.path())?
        {
            return Ok(false);
        }
    }
    Ok(right_entries.next().is_none())
}

fn have_same_bytes(left: &Path, right: &Path) -> io::Result<bool> {
    let mut left = BufReader::new(File::open(left)?);
    let mut right = BufReader::new(File::open(right)?);
    loop {
        let left_bytes = left.fill_buf()?;
        let right_bytes = right.fill_buf()?;
        let length = left_bytes.len().min(right_bytes.len());
        if length == 0 || left_bytes[..length] != right_bytes[..length] {
            return Ok(left_bytes.is_empty() && right_bytes.is_empty());
        }
        left.consume(length);
        right.consume(length);
    }
}

fn would_alter(destination: &Path, earlier: &Path) -> Error {
    let msg = format!(
        "Cannot download to {}: that would alter {}, which this run has already downloaded",
        destination.display(),
        earlier.display()
    );
    Error::new(kind::TASK_FILE, msg)
        .code("DOWNLOAD_ERROR")
        .hint("the first copy was kept; give each of the two downloads a destination of its own")
}

pub fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::new(kind::TASK_FILE, format!("Cannot write {}: {}", path.display(), describe_io(error)))
        .code("DOWNLOAD_ERROR")
        .hint("check the free space and permissions on this machine")
}
