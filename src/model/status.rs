//! Classifies a result: what kind of action it comes from, whether that succeeded, and whether it
//! changed the target.

use serde::{Deserialize, Serialize};

/// The kind of action that a result comes from. Journals and JSON output use these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ActionKind {
    Command,
    Script,
    Task,
    Upload,
    Download,
    /// Makes a destination equal to a local file or folder.
    Copy,
    /// Applies a Puppet catalog.
    Apply,
    /// Sends a command to PuppetDB, from the workstation.
    #[serde(rename = "puppetdb_command")]
    PuppetDbCommand,
    /// Logs in to the target again, on a new connection.
    Reconnect,
    /// Takes the target through all the steps of a rollout.
    Rollout,
    /// Only logs in, to see whether the target can be reached.
    #[serde(rename = "wait_until_available")]
    Probe,
    /// Looks a key up in Hiera, with the target's facts.
    Lookup,
    /// Runs a container on the workstation, for `run_container`.
    Container,
    /// No action ran: a plan has made the result itself.
    #[serde(rename = "action")]
    Constructed,
}

impl ActionKind {
    /// Returns the name that a result's `action` field has.
    pub fn name(self) -> &'static str {
        match self {
            Self::Command => "command",
            Self::Script => "script",
            Self::Task => "task",
            Self::Upload => "upload",
            Self::Download => "download",
            Self::Copy => "copy",
            Self::Apply => "apply",
            Self::PuppetDbCommand => "puppetdb_command",
            Self::Reconnect => "reconnect",
            Self::Rollout => "rollout",
            Self::Probe => "wait_until_available",
            Self::Lookup => "lookup",
            Self::Container => "container",
            Self::Constructed => "action",
        }
    }

    /// Returns the name of Bolt's plan function for the action, which a `bolt/run-failure` error
    /// reports.
    pub fn function(self) -> &'static str {
        match self {
            Self::Container => "run_container",
            Self::Command => "run_command",
            Self::Script => "run_script",
            Self::Task => "run_task",
            Self::Upload => "upload_file",
            Self::Download => "download_file",
            _ => self.name(),
        }
    }
}

/// Whether an action succeeded on a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Success,
    Failure,
    /// The action never started, because the run was stopped first.
    Skipped,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Failure => "failure",
            Self::Skipped => "skipped",
        }
    }
}

/// How a result is counted in a summary. The variants are ordered, and over several steps a target
/// counts as the greatest of its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Unchanged,
    /// A dry run could not try the action.
    Untried,
    /// The action succeeded without saying whether it changed anything, as commands do.
    NotReported,
    /// A dry run found that the action would change the target.
    Predicted,
    Changed,
    Skipped,
    Failed,
}
