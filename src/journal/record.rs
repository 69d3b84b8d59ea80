//! What a journal's lines say. These names are stored: none may change or go.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::StoredResult;
use crate::inventory::Members;
use crate::model::{Change, Json, JsonMap};

#[derive(Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    /// The first line, and the first of each resume.
    Start(Invocation),
    Members {
        members: Members,
    },
    /// `batches` are a rollout's: their sizes, in the order of `targets`.
    Step {
        step: String,
        label: String,
        targets: Vec<String>,
        batches: Option<Vec<usize>>,
    },
    BatchStart {
        step: String,
        number: usize,
    },
    BatchEnd {
        step: String,
        number: usize,
    },
    /// `arguments` is a digest.
    Intent {
        key: Key,
        label: String,
        arguments: String,
        /// Whether sending it twice does no harm.
        #[serde(default)]
        repeatable: bool,
    },
    Result {
        key: Key,
        label: String,
        arguments: String,
        result: StoredResult,
    },
    /// The plan went on in spite of the failures in this step; in a rollout, for one target.
    Passed {
        step: String,
        target: Option<String>,
    },
    RolledBack {
        step: String,
        target: String,
    },
    /// A rollback that was begun has undone nothing, and has been given up.
    NotUndone {
        step: String,
        target: String,
    },
    /// What a plan saw or did on the workstation, and a resume must not see or do afresh.
    Note {
        step: String,
        target: Option<String>,
        value: Json,
    },
    /// Nothing that the rollout did for this target so far is to be replayed.
    Afresh {
        step: String,
        target: String,
    },
    /// How a rollout ended for a target. `rollback` is its status, if there was one.
    Outcome {
        step: String,
        target: String,
        change: Change,
        error: Option<Json>,
        rollback: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rollback_error: Option<Json>,
    },
    End {
        ending: Ending,
        error: Option<Json>,
    },
}

/// Names one action, in every attempt at a run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Key {
    /// Such as `2/steps/1`. Only the steps that can act are counted.
    pub step: String,
    pub target: String,
    /// Where it ran, if that was on the target's behalf.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delegate: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Succeeded,
    Failed,
    Interrupted,
}

/// What it takes to run the same thing again, less the secrets.
#[derive(Clone, Deserialize, Serialize)]
pub struct Invocation {
    pub volley: String,
    pub user: String,
    /// The working directory; from the project's folder, if it is inside it.
    pub folder: PathBuf,
    pub subject: Subject,
    pub parameters: JsonMap,
    /// The names of the parameters that are left out.
    pub withheld: Vec<String>,
    /// The names given to `--env-var`.
    pub variables: Vec<String>,
    pub targets: Option<String>,
    pub limit: Option<String>,
    pub exclude: String,
    pub flags: Vec<String>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Plan(String),
    Task(String),
    Command(String),
    Script { script: String, arguments: Vec<String> },
    Upload { source: String, destination: String },
    Download { source: String, destination: String },
}

impl Subject {
    pub fn title(&self) -> String {
        match self {
            Self::Plan(name) => format!("plan {name}"),
            Self::Task(name) => format!("task {name}"),
            Self::Command(text) => format!("command {}", text.trim().lines().next().unwrap_or("")),
            Self::Script { script, .. } => format!("script {script}"),
            Self::Upload { source, .. } => format!("upload {source}"),
            Self::Download { source, .. } => format!("download {source}"),
        }
    }
}
