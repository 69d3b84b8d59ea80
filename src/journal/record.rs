//! The records that a journal's lines hold. Their names and those of their fields are stored, so
//! none may change or go; use `#[serde(rename)]` to rename one in the code.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{HistoryStatus, Rollbacks, StoredResult};
use crate::inventory::Members;
use crate::model::{Change, Json, JsonMap, Receipt, StepPath};

/// One thing that has happened in a run. A field that format 1 did not have is optional.
#[derive(Clone, Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    /// An attempt begins. This is the first line of a journal, and the first of each resume.
    Start(RunInvocation),
    /// What the names of groups stood for, so that a resume selects the same targets.
    Members {
        members: Members,
    },
    /// A step outside any rollout begins, or a rollout does.
    Step {
        step: StepPath,
        label: String,
        targets: Vec<String>,
        /// The sizes of a rollout's batches, in the order of `targets`.
        batches: Option<Vec<usize>>,
        /// Whether it is known that no step which can act follows this one.
        #[serde(default)]
        last: bool,
    },
    BatchStart {
        step: StepPath,
        number: usize,
    },
    BatchEnd {
        step: StepPath,
        number: usize,
    },
    /// The action is about to be sent.
    Intent {
        key: ActionKey,
        label: String,
        /// A digest of what the action was given.
        arguments: String,
        /// Whether sending it twice does no harm.
        #[serde(default)]
        repeatable: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        kept: Option<KeptOutcome>,
        #[serde(default, rename = "rests_on")]
        dependencies: Option<Dependencies>,
    },
    /// The action has ended, or could not be sent.
    Result {
        key: ActionKey,
        label: String,
        arguments: String,
        #[serde(with = "shared")]
        result: Rc<StoredResult>,
    },
    /// The target has proved that the latest intent of this action was never carried out.
    NeverStarted {
        key: ActionKey,
    },
    /// The operator has accepted that what this action depends on has changed.
    Accepted {
        key: ActionKey,
        #[serde(rename = "rests_on")]
        dependencies: Dependencies,
    },
    /// The plan went on in spite of the failures in this step; in a rollout, for one target.
    #[serde(rename = "passed")]
    FailureCaught {
        step: StepPath,
        target: Option<String>,
    },
    /// A target's rollback has run to its end.
    RolledBack {
        step: StepPath,
        target: String,
    },
    /// A rollback that was begun has undone nothing, and has been given up.
    #[serde(rename = "not_undone")]
    RollbackAbandoned {
        step: StepPath,
        target: String,
    },
    /// A rollout's `always` steps have ended this target's turn.
    AlwaysDone {
        step: StepPath,
        target: String,
    },
    /// A target that failed, and was not rolled back, gets another turn. It goes on at the step
    /// that failed, and the `always` steps are to run again.
    Reopened {
        step: StepPath,
        target: String,
    },
    /// A target that was rolled back gets another turn, from the rollout's first step.
    #[serde(rename = "afresh")]
    Restarted {
        step: StepPath,
        target: String,
    },
    /// A rollback takes a target out of service again, so the `always` steps that have run for it
    /// no longer count.
    AlwaysReset {
        step: StepPath,
        target: String,
    },
    /// What the operator has told a rollback of the lost outcomes of the run that it undoes.
    Assumed {
        done: Vec<ActionKey>,
        changed: Vec<ActionKey>,
        unchanged: Vec<ActionKey>,
    },
    /// Other runs are undoing this one, or have. The record follows the run's end, and repeats it,
    /// so that a list of runs still needs only the last line.
    Undone {
        rollbacks: Rollbacks,
        ending: Option<Ending>,
        error: Option<Json>,
        counts: Vec<(HistoryStatus, usize)>,
        last_written: u64,
    },
    /// What a plan saw or did on the workstation, and a resume must not see or do again.
    #[serde(rename = "note")]
    Observation {
        step: StepPath,
        target: Option<String>,
        value: Json,
    },
    /// How a rollout ended for a target.
    Outcome {
        step: StepPath,
        target: String,
        change: Change,
        error: Option<Json>,
        /// The status of its rollback, if there was one.
        rollback: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rollback_error: Option<Json>,
    },
    /// A step with `for_each` has ended for a target. Each item's action has a path inside the
    /// step's.
    ItemsDone {
        step: StepPath,
        target: String,
    },
    /// The plan has stopped, and had further steps for these targets.
    Unfinished {
        targets: Vec<String>,
    },
    /// An attempt has ended. A journal whose process was killed lacks this.
    End {
        ending: Ending,
        error: Option<Json>,
        /// How many targets have each status, so that a list of runs need not read the other lines.
        #[serde(default)]
        counts: Option<Vec<(HistoryStatus, usize)>>,
    },
}

/// Stores an `Rc` as the value that it holds.
mod shared {
    use super::*;

    pub fn serialize<S: serde::Serializer>(
        result: &Rc<StoredResult>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        <StoredResult as Serialize>::serialize(result, serializer)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Rc<StoredResult>, D::Error> {
        <StoredResult as Deserialize>::deserialize(deserializer).map(Rc::new)
    }
}

/// Names one action, in every attempt at a run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct ActionKey {
    pub step: StepPath,
    /// The target that the action was taken for.
    pub target: String,
    /// The target that the action ran on, if that was another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delegate: Option<String>,
}

impl ActionKey {
    /// Returns the name of the target that the action is sent to.
    pub fn host(&self) -> &str {
        self.delegate.as_deref().unwrap_or(&self.target)
    }

    /// Returns the name by which the operator tells this action from every other: `web1#2/steps/1`,
    /// followed by any delegate.
    pub fn full_name(&self) -> String {
        let delegate = self.delegate.as_ref().map(|name| format!("#{name}")).unwrap_or_default();
        format!("{}#{}{delegate}", self.target, self.step)
    }
}

/// Where a target keeps the outcome of an action until the journal has it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct KeptOutcome {
    pub receipt: Receipt,
    /// The machine, the user and the temporary folder. Asked as another user, or about another
    /// folder, the target would find nothing, and the action would seem never to have started.
    #[serde(rename = "place")]
    pub location: String,
    /// The id of the container that keeps it. Another of the same name knows nothing of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
}

/// What an action depends on, apart from its arguments. A resume checks that none of it has
/// changed.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Dependencies {
    /// The address that the target's name stood for.
    pub machine: String,
    /// The id of the container that was at that address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub login: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<ContentHash>,
    /// A slow salted hash of each secret, by the name under which it was given.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<String, String>,
}

/// A hash of all the bytes of a task, a script or an upload.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct ContentHash {
    /// The source of the bytes, such as `task shop::deploy`.
    pub name: String,
    pub sha256: String,
}

/// How an attempt ended, if it was not killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Succeeded,
    Failed,
    Interrupted,
}

/// The command line of a run, without its secrets. It has all that a resume needs to run the same
/// thing again.
#[derive(Clone, Deserialize, Serialize)]
pub struct RunInvocation {
    /// The version of Volley.
    pub volley: String,
    pub user: String,
    /// The working directory. It is relative to the project's folder, if it is inside it.
    pub folder: PathBuf,
    pub subject: Subject,
    pub parameters: JsonMap,
    /// The names of the parameters that are left out, because they may be secret or are nested too
    /// deeply.
    pub withheld: Vec<String>,
    /// The names given to `--env-var`.
    pub variables: Vec<String>,
    pub targets: Option<String>,
    pub limit: Option<String>,
    pub exclude: String,
    /// The flags that a resume takes over, as words of a command line.
    pub flags: Vec<String>,
}

/// What a run runs: a plan, a plan's rollback, a manifest, or one action by itself.
#[derive(Clone, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Plan(String),
    /// The verb `plan rollback`, with the id of the run that it undoes, and that run's plan.
    Rollback {
        run: String,
        plan: String,
    },
    Task(String),
    Command(String),
    Script {
        script: String,
        arguments: Vec<String>,
    },
    Upload {
        source: String,
        destination: String,
    },
    Download {
        source: String,
        destination: String,
    },
    /// The verb `apply`, with the path of a manifest.
    ApplyFile(String),
    /// The verb `apply`, with a manifest's text.
    ApplyCode(String),
}

impl Subject {
    /// Returns whether the run's steps are those of a plan.
    pub fn is_plan(&self) -> bool {
        matches!(self, Self::Plan(_) | Self::Rollback { .. })
    }

    /// Returns whether a target may get more than one action.
    pub fn has_steps(&self) -> bool {
        self.is_plan() || matches!(self, Self::ApplyFile(_) | Self::ApplyCode(_))
    }

    /// Returns one line that names the subject, such as `plan shop::release`.
    pub fn title(&self) -> String {
        match self {
            Self::Plan(name) => format!("plan {name}"),
            Self::Rollback { run, .. } => format!("rollback of {run}"),
            Self::Task(name) => format!("task {name}"),
            Self::Command(text) => format!("command {}", text.trim().lines().next().unwrap_or("")),
            Self::Script { script, .. } => format!("script {script}"),
            Self::Upload { source, .. } => format!("upload {source}"),
            Self::Download { source, .. } => format!("download {source}"),
            Self::ApplyFile(path) => format!("apply {path}"),
            Self::ApplyCode(code) => format!("apply {}", code.trim().lines().next().unwrap_or("")),
        }
    }
}
