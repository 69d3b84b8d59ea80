//! The workstation: a disk that loses what was not synced, and a process that can be killed.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::journal::{Journal, ResumeState, Storage};

const SYNC_TIME: Duration = Duration::from_millis(5);

/// One simulated process of Volley's. Once it has been killed, nothing that it does has any effect.
pub struct Process {
    /// How many more times it may touch the disk or the network.
    operations_left: Cell<usize>,
    killed: Notify,
}

impl Process {
    pub fn new(operations: usize) -> Rc<Self> {
        Rc::new(Self { operations_left: operations.into(), killed: Notify::new() })
    }

    /// Counts an operation, and returns whether the process lives to carry it out.
    pub fn survives_operation(&self) -> bool {
        self.operations_left.update(|left| left.saturating_sub(1));
        if self.is_dead() {
            self.killed.notify_one();
        }
        !self.is_dead()
    }

    pub fn kill(&self) {
        self.operations_left.set(0);
        self.killed.notify_one();
    }

    pub fn is_dead(&self) -> bool {
        self.operations_left.get() == 0
    }

    /// Waits until the process is killed.
    pub async fn killed(&self) {
        self.killed.notified().await;
    }
}

/// The journal's file, in memory. It outlives every process.
pub struct Disk {
    pub bytes: RefCell<Vec<u8>>,
    /// How many bytes at the start of the file would survive a loss of power.
    synced: Cell<usize>,
    epoch: Instant,
}

impl Disk {
    pub fn new() -> Rc<Self> {
        Rc::new(Self { bytes: RefCell::default(), synced: 0.into(), epoch: Instant::now() })
    }

    /// Loses some of what has not been synced. Returns whether that has torn a line.
    pub fn lose_power(&self, random: &mut fastrand::Rng) -> bool {
        let mut bytes = self.bytes.borrow_mut();
        let kept = random.usize(self.synced.get()..=bytes.len());
        bytes.truncate(kept);
        bytes.last().is_some_and(|last| *last != b'\n')
    }
}

/// The journal's file as one process has it open. Its writes stop when the process is killed.
pub struct OpenFile {
    pub disk: Rc<Disk>,
    pub process: Rc<Process>,
}

impl OpenFile {
    /// Returns the journal that goes on in this file, and what it holds so far.
    pub fn read(self) -> (Journal, ResumeState) {
        let bytes = self.disk.bytes.borrow().clone();
        Journal::reopen("run", "journal".into(), &bytes[..], self).unwrap()
    }
}

impl Storage for OpenFile {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        if self.process.survives_operation() {
            self.disk.bytes.borrow_mut().extend(bytes);
        }
        Ok(())
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.disk.bytes.borrow_mut().truncate(length as usize);
        self.disk.synced.update(|synced| synced.min(length as usize));
        Ok(())
    }

    fn sync(&self) -> LocalBoxFuture<'_, io::Result<()>> {
        let length = self.disk.bytes.borrow().len();
        Box::pin(async move {
            sleep(SYNC_TIME).await;
            if self.process.survives_operation() {
                self.disk.synced.set(length);
            }
            Ok(())
        })
    }

    fn now(&self) -> u64 {
        self.disk.epoch.elapsed().as_millis() as u64
    }
}
