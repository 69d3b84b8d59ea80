//! What every part of one run shares.

use std::time::Duration;

use super::Interrupt;
use crate::model::{Events, Warning};

/// How many files Volley keeps open apart from its steps.
const RESERVED_FILES: usize = 32;
/// The most files that one running step keeps open: pipes or sockets, and a file in transfer.
const FILES_PER_STEP: usize = 7;

/// Where a run's events go, whether it has been asked to stop, and its limits.
#[derive(Clone)]
pub struct RunContext {
    pub events: Events,
    pub interrupt: Interrupt,
    pub limits: Limits,
}

/// The limits on how much a run does at once, and on how long it waits.
#[derive(Clone, Copy)]
pub struct Limits {
    /// How many actions the operator allows at once.
    pub wanted_concurrency: usize,
    /// How many files the process may have open.
    pub open_files: usize,
    /// The time for one action on one target, counted from when it is connected.
    pub timeout: Option<Duration>,
    /// How long a target whose link has failed is waited for.
    pub reconnect_timeout: Duration,
}

impl Limits {
    /// Returns how many actions may run at once.
    pub fn concurrency(&self) -> usize {
        self.wanted_concurrency.min(self.usable_files() / FILES_PER_STEP).max(1)
    }

    /// Returns how many open files are left for connections that no action is using.
    pub(super) fn idle_files(&self) -> usize {
        self.usable_files().saturating_sub(self.concurrency() * FILES_PER_STEP)
    }

    fn usable_files(&self) -> usize {
        self.open_files.saturating_sub(RESERVED_FILES)
    }

    /// Warns if the limit on open files slows down a step that has this many targets.
    pub fn warning(&self, targets: usize) -> Option<Warning> {
        let concurrency = self.concurrency();
        let msg = format!(
            "the limit of {} open files allows {concurrency} targets at a time; `ulimit -n` raises \
             it",
            self.open_files
        );
        (concurrency < self.wanted_concurrency.min(targets))
            .then(|| Warning::new("low_ulimit", msg))
    }
}
