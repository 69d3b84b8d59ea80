//! The hold that a step has on the WinRM shell that it runs in. Signalling or deleting the shell
//! ends the step, so a session must do neither while the step's outcome is yet to be collected.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// A handle on the shell of one command.
#[derive(Clone)]
pub struct RemoteShell {
    /// What another session needs in order to attach to the command.
    pub address: String,
    is_kept_open: Arc<AtomicBool>,
}

impl RemoteShell {
    pub(super) fn new(shell: &str, command: &str) -> Self {
        Self { address: format!("{shell} {command}"), is_kept_open: Arc::default() }
    }

    /// Returns the ids of the shell and of the command in an address.
    pub(super) fn parse(address: &str) -> Option<(&str, &str)> {
        address.split_once(' ')
    }

    /// While this is set, the session neither uses the shell for another command nor deletes it.
    pub fn keep_open(&self, is_kept_open: bool) {
        self.is_kept_open.store(is_kept_open, Ordering::Relaxed);
    }

    pub(super) fn is_kept_open(&self) -> bool {
        self.is_kept_open.load(Ordering::Relaxed)
    }
}
