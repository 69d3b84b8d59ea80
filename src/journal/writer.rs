//! Appends to one run's journal. After the first failure it writes nothing more, and says so.

use std::cell::{Cell, Ref, RefCell};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use futures_util::future::LocalBoxFuture;

use super::line::{self, unreadable};
use super::{History, Record, ResumeState};
use crate::model::{Error, Result, describe_io, kind};

/// Where a journal's bytes go, and its clock: a file, or the simulator's disk.
pub trait Storage {
    /// Appends bytes. They then outlive this process, but not yet this machine.
    fn append(&self, bytes: &[u8]) -> io::Result<()>;

    fn truncate(&self, length: u64) -> io::Result<()>;

    /// Waits until all that had been appended is on the disk.
    fn sync(&self) -> LocalBoxFuture<'_, io::Result<()>>;

    /// Returns the time in milliseconds since 1970.
    fn now(&self) -> u64;
}

/// A journal's file, which is locked for as long as it is open.
pub(super) struct FileStorage(Arc<File>);

/// A journal's file that is kept locked, and is never written to.
pub(super) struct UnwrittenFile {
    pub _locked: File,
}

/// The writing end of one run's journal. The default one keeps nothing, for a run that has no
/// journal.
#[derive(Default)]
pub struct Journal {
    /// The run's id. A journal that keeps nothing has none.
    pub id: Option<String>,
    path: PathBuf,
    storage: Option<Box<dyn Storage>>,
    lines: Cell<u64>,
    /// How many of the lines are known to be on the disk.
    synced: Cell<u64>,
    /// The lock that is held during a sync, so that one sync serves all who wait for it.
    syncing: tokio::sync::Mutex<()>,
    /// The first error in writing, after which nothing more is written.
    failure: RefCell<Option<Error>>,
    /// What the lines add up to, without any output.
    history: RefCell<History>,
}

impl Journal {
    pub fn new(id: &str, path: PathBuf, storage: impl Storage + 'static) -> Self {
        Self { id: Some(id.into()), path, storage: Some(Box::new(storage)), ..Self::default() }
    }

    /// Opens an existing journal for appending, and returns what it says. `content` is what
    /// `storage` holds; a torn last line is cut off.
    pub fn reopen(
        id: &str,
        path: PathBuf,
        content: impl Read,
        storage: impl Storage + 'static,
    ) -> Result<(Self, ResumeState)> {
        let mut state = ResumeState::default();
        let mut history = History::default();
        let extent = line::read(content, &path, |time, record| {
            state.apply(time, record);
            history.apply(time, record);
        })?;
        let line_end: &[u8] = if extent.lacks_line_end { b"\n" } else { b"" };
        let repaired = storage.truncate(extent.bytes).and_then(|()| storage.append(line_end));
        repaired.map_err(|error| unreadable(&path, &error))?;
        let journal = Self::new(id, path, storage);
        Ok((Self { lines: extent.lines.into(), history: history.into(), ..journal }, state))
    }

    /// Appends a record. It then outlives this process, but not yet this machine. A failure is
    /// reported by `check` and `sync`.
    pub fn write(&self, record: &Record) {
        let Some(storage) = self.storage.as_ref().filter(|_| self.check().is_ok()) else { return };
        let time = storage.now();
        self.history.borrow_mut().apply(time, record);
        self.lines.update(|lines| lines + 1);
        let bytes = line::encode(self.lines.get(), time, self.history().starts.len(), record);
        if let Err(error) = bytes.map_err(io::Error::from).and_then(|it| storage.append(&it)) {
            self.fail(&error);
        }
    }

    /// Waits until all that has been written is on the disk.
    pub async fn sync(&self) -> Result<()> {
        let Some(storage) = &self.storage else { return Ok(()) };
        let needed = self.lines.get();
        let _guard = self.syncing.lock().await;
        if self.synced.get() < needed && self.check().is_ok() {
            let written = self.lines.get();
            match storage.sync().await {
                Ok(()) => self.synced.set(written),
                Err(error) => self.fail(&error),
            }
        }
        self.check()
    }

    /// Returns how many lines have been written.
    pub fn lines(&self) -> u64 {
        self.lines.get()
    }

    /// Returns how many lines are known to be on the disk.
    pub fn synced_lines(&self) -> u64 {
        self.synced.get()
    }

    /// Returns the time in milliseconds since 1970, by the clock that dates the lines.
    pub fn now(&self) -> u64 {
        self.storage.as_ref().map_or_else(system_time, |storage| storage.now())
    }

    pub fn history(&self) -> Ref<'_, History> {
        self.history.borrow()
    }

    /// Fails if any write or sync has failed.
    pub fn check(&self) -> Result<()> {
        self.failure.borrow().clone().map_or(Ok(()), Err)
    }

    fn fail(&self, error: &io::Error) {
        let msg = format!(
            "nothing more was started, as {} cannot be written: {}",
            self.path.display(),
            describe_io(error)
        );
        let error = Error::new(kind::JOURNAL, msg)
            .hint("make room there; `volley history prune` removes old runs");
        self.failure.borrow_mut().get_or_insert(error);
    }
}

impl FileStorage {
    pub fn new(file: File) -> Self {
        Self(Arc::new(file))
    }
}

impl Storage for FileStorage {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        (&*self.0).write_all(bytes)
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        // Setting the length that it has would still mark the file as written to.
        if self.0.metadata()?.len() == length { Ok(()) } else { self.0.set_len(length) }
    }

    fn sync(&self) -> LocalBoxFuture<'_, io::Result<()>> {
        let file = self.0.clone();
        let sync = move || {
            file.sync_data()?;
            match file.metadata()?.nlink() {
                0 => Err(io::Error::other("it was deleted")),
                _ => Ok(()),
            }
        };
        Box::pin(async { tokio::task::spawn_blocking(sync).await? })
    }

    fn now(&self) -> u64 {
        system_time()
    }
}

impl Storage for UnwrittenFile {
    fn append(&self, _: &[u8]) -> io::Result<()> {
        Ok(())
    }

    fn truncate(&self, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn sync(&self) -> LocalBoxFuture<'_, io::Result<()>> {
        Box::pin(async { Ok(()) })
    }

    fn now(&self) -> u64 {
        system_time()
    }
}

/// Returns the time in milliseconds since 1970.
pub(super) fn system_time() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}
