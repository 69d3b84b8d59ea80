//! The machine and account that Volley runs on.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// A snapshot of Volley's own process: its working directory, user and environment. It is read once
/// and passed to whatever needs it, so that tests can supply their own.
pub struct Workstation {
    pub cwd: PathBuf,
    pub home: PathBuf,
    pub user: String,
    pub env: HashMap<String, String>,
}

impl Workstation {
    /// Returns the value of an environment variable, unless it is unset or empty.
    pub fn var(&self, name: &str) -> Option<&str> {
        self.env.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Returns the user's shell, which runs the commands in ssh_config.
    pub fn shell(&self) -> &str {
        self.var("SHELL").unwrap_or("/bin/sh")
    }

    /// Expands a leading `~`, and resolves a relative path against `base`.
    pub fn expand(&self, path: impl AsRef<Path>, base: &Path) -> PathBuf {
        let path = path.as_ref();
        let full =
            path.strip_prefix("~").map_or_else(|_| base.join(path), |rest| self.home.join(rest));
        full.components().collect()
    }
}
