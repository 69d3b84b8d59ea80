//! What an action did on each target.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::{Error, Json, JsonMap, REDACTED, Target, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActionKind {
    Command,
    Script,
    Task,
    Upload,
    Download,
}

impl ActionKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Command => "command",
            Self::Script => "script",
            Self::Task => "task",
            Self::Upload => "upload",
            Self::Download => "download",
        }
    }

    /// The Bolt plan function, which `bolt/run-failure` names.
    pub fn function(self) -> &'static str {
        match self {
            Self::Command => "run_command",
            Self::Script => "run_script",
            Self::Task => "run_task",
            Self::Upload => "upload_file",
            Self::Download => "download_file",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Success,
    Failure,
    /// Never started, because the run was stopped first.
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

/// How a result is counted in a summary. Over several steps a target counts as the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Unchanged,
    /// It succeeded without saying whether it changed anything, as commands do.
    NotReported,
    /// A dry run would have changed it.
    Predicted,
    Changed,
    Skipped,
    Failed,
}

#[derive(Debug)]
pub struct TargetResult {
    pub target: Arc<Target>,
    pub action: ActionKind,
    /// The command, script, task or path; `None` if the action could not be carried out.
    pub object: Option<String>,
    pub status: Status,
    /// Safe to print: `_sensitive` has been moved out.
    pub value: JsonMap,
    pub sensitive: Option<Value>,
    /// What a failed task wrote to standard error, for which Bolt's `value` has no room.
    pub stderr: Option<String>,
    pub noop: bool,
    pub truncated: bool,
    pub duration: Duration,
}

impl TargetResult {
    /// A failure exactly when `value` has an `_error`.
    pub fn new(
        target: &Arc<Target>,
        action: ActionKind,
        object: Option<String>,
        mut value: JsonMap,
    ) -> Self {
        let sensitive = value
            .get_mut("_sensitive")
            .map(|slot| Value::from(std::mem::replace(slot, REDACTED.into())).into_sensitive());
        let status = if value.contains_key("_error") { Status::Failure } else { Status::Success };
        Self {
            target: target.clone(),
            action,
            object,
            status,
            value,
            sensitive,
            stderr: None,
            noop: false,
            truncated: false,
            duration: Duration::ZERO,
        }
    }

    pub fn not_carried_out(target: &Arc<Target>, action: ActionKind, error: &Error) -> Self {
        Self::new(target, action, None, JsonMap::from_iter([("_error".into(), error.to_json())]))
    }

    pub fn skipped(target: &Arc<Target>, action: ActionKind) -> Self {
        Self { status: Status::Skipped, ..Self::untouched(target, action) }
    }

    /// The success of a step whose condition was false.
    pub fn untouched(target: &Arc<Target>, action: ActionKind) -> Self {
        Self::new(target, action, None, JsonMap::from_iter([("changed".into(), false.into())]))
    }

    pub fn ok(&self) -> bool {
        self.status == Status::Success
    }

    pub fn error(&self) -> Option<&Json> {
        self.value.get("_error")
    }

    pub fn message(&self) -> Option<&str> {
        self.value.get("_output").and_then(Json::as_str)
    }

    /// What the result says about having changed the target, if it says anything.
    pub fn changed(&self) -> Option<bool> {
        self.value.get("changed").and_then(Json::as_bool)
    }

    pub fn change(&self) -> Change {
        match (self.status, self.changed()) {
            (Status::Failure, _) => Change::Failed,
            (Status::Skipped, _) => Change::Skipped,
            (_, Some(true)) if self.noop => Change::Predicted,
            (_, Some(true)) => Change::Changed,
            (_, Some(false)) => Change::Unchanged,
            (_, None) => match self.action {
                ActionKind::Upload => Change::Changed,
                ActionKind::Download => Change::Unchanged,
                _ => Change::NotReported,
            },
        }
    }

    pub fn to_json(&self) -> Json {
        let mut result = json!({
            "target": self.target.name,
            "action": self.action.name(),
            "object": self.object,
            "status": self.status.name(),
            "value": self.value,
            "duration": self.duration.as_millis() as f64 / 1000.0,
        });
        if let Some(stderr) = &self.stderr {
            result["stderr"] = stderr.as_str().into();
        }
        for (key, set) in [("noop", self.noop), ("truncated", self.truncated)] {
            if set {
                result[key] = true.into();
            }
        }
        result
    }
}

/// One result per target, in selection order.
#[derive(Clone, Debug)]
pub struct ResultSet(Arc<[Arc<TargetResult>]>);

impl ResultSet {
    pub fn results(&self) -> &[Arc<TargetResult>] {
        &self.0
    }

    pub fn ok(&self) -> bool {
        self.0.iter().all(|result| result.ok())
    }

    pub fn with_status(&self, status: Status) -> Self {
        self.0.iter().filter(|result| result.status == status).cloned().collect()
    }

    pub fn to_json(&self) -> Json {
        self.0.iter().map(|result| result.to_json()).collect()
    }
}

impl FromIterator<Arc<TargetResult>> for ResultSet {
    fn from_iter<I: IntoIterator<Item = Arc<TargetResult>>>(results: I) -> Self {
        Self(results.into_iter().collect())
    }
}
