//! The folder of a project's journals. A run holds a lock on its own journal, which ends with its
//! process.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use nix::unistd::{AccessFlags, access, geteuid};
use sha2::{Digest, Sha256};

use super::line::{self, unreadable};
use super::writer::{FileStorage, UnwrittenFile};
use super::{History, Journal, Overview, Record, ResumeState, RolloutClaims};
use crate::model::{Error, Result, Workstation, describe_io, did_you_mean, kind};

const EXTENSION: &str = ".jsonl";
/// How often a lock is tried, since `history` takes it for a moment to see whether a run is going
/// on.
const LOCK_ATTEMPTS: u32 = 20;
const LOCK_PAUSE: Duration = Duration::from_millis(10);
/// A journal of up to this many bytes is read whole, even for a list of runs.
const SMALL_JOURNAL: u64 = 256 << 10;

/// Creates, finds, reads and removes the journals of one project.
pub struct Store {
    state_folder: PathBuf,
    /// Whether journals can be written. They cannot if this user may write neither in the project
    /// nor at home.
    pub is_usable: bool,
}

impl Store {
    /// Returns the project's store. That is its `.volley` folder, or one under the user's home if
    /// that folder is not this user's to write in.
    pub fn of(project: &Path, workstation: &Workstation) -> Self {
        let usual = project.join(".volley");
        if is_owned_or_creatable(&usual) {
            return Self { state_folder: usual, is_usable: true };
        }
        let home = workstation.var("XDG_STATE_HOME").map(PathBuf::from);
        let home = home.unwrap_or_else(|| workstation.home.join(".local/state"));
        let name = hex::encode(&Sha256::digest(project.as_os_str().as_bytes())[..8]);
        let state_folder = home.join("volley").join(name);
        Self { is_usable: is_owned_or_creatable(&state_folder), state_folder }
    }

    /// Creates and locks the journal of a new run.
    pub fn create(&self) -> Result<Journal> {
        self.try_create().map_err(|error| {
            let folder = self.runs_folder();
            let cause = describe_io(&error);
            let msg =
                format!("nothing was run, as {} cannot be written: {cause}", folder.display());
            Error::new(kind::JOURNAL, msg)
                .hint("it holds each run's journal; make room there, or fix its permissions")
        })
    }

    fn try_create(&self) -> io::Result<Journal> {
        self.state_folder.parent().map(fs::create_dir_all).transpose()?;
        DirBuilder::new().recursive(true).mode(0o700).create(self.runs_folder())?;
        let ignore = self.state_folder.join(".gitignore");
        if fs::metadata(&ignore).map_or(true, |found| found.len() == 0) {
            fs::write(ignore, "*\n")?;
        }
        loop {
            let id = new_id();
            let mut options = OpenOptions::new();
            match options.append(true).create_new(true).mode(0o600).open(self.path(&id)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                file => {
                    let file = file?;
                    lock(&file)?;
                    File::open(self.runs_folder())?.sync_all()?;
                    return Ok(Journal::new(&id, self.path(&id), FileStorage::new(file)));
                }
            }
        }
    }

    /// Returns the id of every run, the newest first.
    pub fn ids(&self) -> Result<Vec<String>> {
        let entries = match fs::read_dir(self.runs_folder()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(|error| unreadable(&self.runs_folder(), &error))?,
        };
        let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let mut ids =
            Vec::from_iter(names.filter_map(|it| Some(it.strip_suffix(EXTENSION)?.into())));
        ids.sort_by(|a: &String, b| b.cmp(a));
        Ok(ids)
    }

    /// Returns `id` if there is such a run, or by default the id of the newest.
    pub fn find(&self, id: Option<&str>) -> Result<String> {
        let ids = self.ids()?;
        ids.iter().find(|it| id.is_none_or(|id| id == *it)).cloned().ok_or_else(|| match id {
            Some(id) => Error::new(kind::CLI, format!("there is no run {id} in this project"))
                .hint(did_you_mean(id, &ids, "`volley history list` lists them")),
            None => Error::new(kind::CLI, "this project has no recorded run")
                .hint("run this in the project's folder, or give --project"),
        })
    }

    /// Returns the summary of a run. That costs the same for a journal of any size.
    pub fn overview(&self, id: &str) -> Result<Overview> {
        let file = self.open(id)?;
        let is_large = file.metadata().is_ok_and(|found| found.len() > SMALL_JOURNAL);
        let ends = is_large.then(|| line::first_and_last(&file)).flatten();
        match ends.and_then(|(first, last)| {
            let record = last.record.clone();
            let mut run =
                Overview::from_first_and_last_lines(id, self.is_running(id), first, last)?;
            if let Record::Undone { rollbacks, ending, error, counts, last_written } = record {
                run = Overview {
                    rollbacks,
                    ending,
                    error,
                    counts: Some(counts),
                    last_written,
                    ..run
                };
            }
            Some(run)
        }) {
            Some(overview) => Ok(overview),
            None => self.read(id, false).map(|history| history.overview()),
        }
    }

    /// Returns the place where the project's runs say which targets they are rolling out to.
    pub fn rollout_claims(&self) -> RolloutClaims {
        RolloutClaims::new(self.state_folder.join("rollouts"))
    }

    /// Returns how long ago the run's journal was last written to.
    pub fn age(&self, id: &str) -> Duration {
        let written = fs::metadata(self.path(id)).and_then(|found| found.modified());
        written.ok().and_then(|written| written.elapsed().ok()).unwrap_or_default()
    }

    /// Reads a run's history. Unless `keep_all_output` is set, only the output of failures is held
    /// in memory.
    pub fn read(&self, id: &str, keep_all_output: bool) -> Result<History> {
        History::read(id, self.open(id)?, &self.path(id), self.is_running(id), keep_all_output)
    }

    pub fn is_running(&self, id: &str) -> bool {
        let file = File::open(self.path(id));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Locks a run's journal and reads it, in order to resume the run.
    pub fn reopen(&self, id: &str) -> Result<(Journal, ResumeState)> {
        let path = self.path(id);
        let file = self.open_locked(id)?;
        let content = file.try_clone().map_err(|error| unreadable(&path, &error))?;
        Journal::reopen(id, path, content, FileStorage::new(file))
    }

    /// Locks a run's journal and reads it, in order to undo the run. For a dry run, what is then
    /// written to the journal goes nowhere.
    pub fn open_for_rollback(&self, id: &str, is_dry_run: bool) -> Result<(Journal, ResumeState)> {
        let path = self.path(id);
        let file = self.open_locked(id)?;
        // A shared lock keeps out all who would write, and does not make the run seem to be running.
        let content =
            file.try_lock_shared().map_err(io::Error::from).and_then(|()| file.try_clone());
        let content = content.map_err(|error| unreadable(&path, &error))?;
        if is_dry_run {
            Journal::reopen(id, path, content, UnwrittenFile { _locked: file })
        } else {
            Journal::reopen(id, path, content, FileStorage::new(file))
        }
    }

    pub fn remove(&self, id: &str) -> Result<()> {
        let _locked = self.open_locked(id)?;
        fs::remove_file(self.path(id)).map_err(|error| unreadable(&self.path(id), &error))
    }

    pub(super) fn open(&self, id: &str) -> Result<File> {
        File::open(self.path(id)).map_err(|error| unreadable(&self.path(id), &error))
    }

    fn open_locked(&self, id: &str) -> Result<File> {
        let path = self.path(id);
        let file = OpenOptions::new().read(true).append(true).open(&path);
        file.and_then(|file| lock(&file).map(|()| file)).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => {
                let state =
                    if self.is_running(id) { "still going on" } else { "being rolled back" };
                Error::new(kind::NOT_RESUMABLE, format!("the run {id} is {state}"))
                    .hint("another Volley has it; let that one end, or interrupt it")
            }
            _ => unreadable(&path, &error),
        })
    }

    fn runs_folder(&self) -> PathBuf {
        self.state_folder.join("runs")
    }

    pub(super) fn path(&self, id: &str) -> PathBuf {
        self.runs_folder().join(format!("{id}{EXTENSION}"))
    }
}

/// Returns whether this user owns the folder, or may make it.
fn is_owned_or_creatable(folder: &Path) -> bool {
    match fs::metadata(folder) {
        Ok(found) => found.uid() == geteuid().as_raw(),
        Err(_) => (folder.ancestors().find(|it| it.exists()))
            .is_some_and(|nearest| access(nearest, AccessFlags::W_OK).is_ok()),
    }
}

/// Locks a journal. Fails with `WouldBlock` if another process keeps it locked.
fn lock(file: &File) -> io::Result<()> {
    for _ in 1..LOCK_ATTEMPTS {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_PAUSE),
            outcome => return Ok(outcome?),
        }
    }
    Ok(file.try_lock()?)
}

/// Returns the time in UTC, to the millisecond, so that ids sort by age.
fn new_id() -> String {
    Timestamp::now().strftime("%Y%m%d-%H%M%S-%3f").to_string()
}
