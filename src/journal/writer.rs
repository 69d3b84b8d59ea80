//! Appends to one run's journal. After the first failure it writes nothing more, and says so.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use super::{Record, line};
use crate::model::{Error, Result, describe_io, kind};

/// By default it keeps nothing, for a run that has no journal.
#[derive(Default)]
pub struct Journal {
    pub id: Option<String>,
    path: PathBuf,
    /// Locked for as long as it is open.
    file: Option<Arc<File>>,
    state: Mutex<State>,
    /// How many lines are known to be on the disk. Held during a sync, which then serves all who
    /// wait.
    synced: tokio::sync::Mutex<u64>,
}

#[derive(Default)]
struct State {
    lines: u64,
    failure: Option<Error>,
}

pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

impl Journal {
    pub(super) fn new(id: String, path: PathBuf, file: File, lines: u64) -> Self {
        let state = Mutex::new(State { lines, failure: None });
        Self { id: Some(id), path, file: Some(Arc::new(file)), state, synced: Default::default() }
    }

    /// The record then outlives this process, but not yet this machine.
    pub fn write(&self, record: &Record) {
        let (Some(file), mut state) = (&self.file, self.state()) else { return };
        if state.failure.is_none() {
            state.lines += 1;
            let bytes = line::encode(state.lines, now(), record).map_err(io::Error::from);
            let written = bytes.and_then(|bytes| (&**file).write_all(&bytes));
            state.failure = written.err().map(|error| self.explain(&error));
        }
    }

    /// Returns once this record, and all before it, are on the disk.
    pub async fn commit(&self, record: &Record) -> Result<()> {
        self.write(record);
        let Some(file) = self.file.clone() else { return Ok(()) };
        let needed = self.state().lines;
        let mut synced = self.synced.lock().await;
        if *synced < needed && self.check().is_ok() {
            *synced = self.state().lines;
            let outcome = tokio::task::spawn_blocking(move || sync(&file)).await;
            if let Err(error) = outcome.unwrap_or_else(|error| Err(error.into())) {
                self.state().failure.get_or_insert(self.explain(&error));
            }
        }
        self.check()
    }

    pub fn check(&self) -> Result<()> {
        self.state().failure.clone().map_or(Ok(()), Err)
    }

    fn explain(&self, error: &io::Error) -> Error {
        let msg = format!(
            "nothing more was started, as {} cannot be written: {}",
            self.path.display(),
            describe_io(error)
        );
        Error::new(kind::JOURNAL, msg)
            .hint("make room there; `volley history prune` removes old runs")
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn sync(file: &File) -> io::Result<()> {
    file.sync_data()?;
    if file.metadata()?.nlink() == 0 { Err(io::Error::other("it was deleted")) } else { Ok(()) }
}
