//! What an action did on each target.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::json;

use super::{
    ActionKind, Change, Error, ErrorKind, Json, JsonMap, REDACTED, Status, Target, Value, gaps,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// It did not reach the target.
    Unsent,
    Sent,
    /// From the journal of an earlier attempt.
    Replayed {
        sent: bool,
    },
    /// An earlier attempt sent it, and only the operator can say whether it may be sent again.
    InDoubt,
    /// It has no dry run.
    Untried,
}

/// One of the actions that a rollout took for a target.
#[derive(Clone, Debug)]
pub struct Part {
    pub label: String,
    pub result: Arc<TargetResult>,
    pub is_rollback: bool,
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
    pub origin: Origin,
    pub parts: Vec<Part>,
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
            .filter(|slot| gaps::omission(slot).is_none())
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
            origin: Origin::Unsent,
            parts: Vec::new(),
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

    /// The success of an action that a dry run leaves out.
    pub fn untried(target: &Arc<Target>, action: ActionKind, is_determined: bool) -> Self {
        let result = Self::new(target, action, None, gaps::untried(is_determined));
        Self { noop: true, origin: Origin::Untried, ..result }
    }

    pub fn was_sent(&self) -> bool {
        matches!(self.origin, Origin::Sent | Origin::Replayed { sent: true } | Origin::InDoubt)
    }

    pub fn is_replayed(&self) -> bool {
        matches!(self.origin, Origin::Replayed { .. })
    }

    /// Whether it failed with an error that is spelt like one of these kinds.
    pub fn failed_with(&self, kinds: &[ErrorKind]) -> bool {
        self.error().is_some_and(|error| kinds.iter().any(|kind| error["kind"] == kind.as_str()))
    }

    /// Whether it changed the target, even if it then failed; in a dry run, whether it would.
    pub fn made_a_change(&self) -> bool {
        self.changed() == Some(true) || self.change() == Change::Changed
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
        // A part may have failed, and been caught.
        let parts =
            self.parts.iter().map(|part| match (part.result.change(), part.result.changed()) {
                (Change::Failed, Some(true)) if !part.result.noop => Change::Changed,
                (Change::Predicted, _) if !self.noop => Change::Unchanged,
                (Change::Failed, _) => Change::NotReported,
                (change, _) => change,
            });
        match (self.status, self.changed()) {
            (Status::Failure, _) => Change::Failed,
            (Status::Skipped, _) => Change::Skipped,
            _ if self.origin == Origin::Untried => Change::Untried,
            _ if let Some(greatest) = parts.filter(|it| *it <= Change::Changed).max() => greatest,
            (_, Some(true)) if self.noop => Change::Predicted,
            (_, Some(true)) => Change::Changed,
            (_, Some(false)) => Change::Unchanged,
            (_, None) => match self.action {
                ActionKind::Upload => Change::Changed,
                ActionKind::Download | ActionKind::Reconnect | ActionKind::Probe => {
                    Change::Unchanged
                }
                _ => Change::NotReported,
            },
        }
    }

    /// The fields that Bolt has.
    pub fn to_data(&self) -> Json {
        json!({
            "target": self.target.name,
            "action": self.action.name(),
            "object": self.object,
            "status": self.status.name(),
            "value": self.value,
        })
    }

    pub fn to_json(&self) -> Json {
        let mut result = self.to_data();
        result["duration"] = (self.duration.as_millis() as f64 / 1000.0).into();
        if let Some(stderr) = &self.stderr {
            result["stderr"] = stderr.as_str().into();
        }
        let flags =
            [("noop", self.noop), ("truncated", self.truncated), ("replayed", self.is_replayed())];
        for (key, set) in flags {
            if set {
                result[key] = true.into();
            }
        }
        result
    }
}

/// One result per target, in selection order.
#[derive(Clone, Debug)]
pub struct ResultSet(Arc<Results>);

#[derive(Debug)]
struct Results {
    all: Vec<Arc<TargetResult>>,
    /// Made when first needed, since a plan may look up each of many thousands.
    positions: OnceLock<HashMap<String, usize>>,
}

impl ResultSet {
    pub fn results(&self) -> &[Arc<TargetResult>] {
        &self.0.all
    }

    pub fn find(&self, target: &str) -> Option<&Arc<TargetResult>> {
        let Results { all, positions } = &*self.0;
        let names = all.iter().enumerate().rev().map(|(at, it)| (it.target.name.clone(), at));
        all.get(*positions.get_or_init(|| names.collect()).get(target)?)
    }

    pub fn ok(&self) -> bool {
        self.results().iter().all(|result| result.ok())
    }

    pub fn with_status(&self, status: Status) -> Self {
        self.results().iter().filter(|result| result.status == status).cloned().collect()
    }

    pub fn to_json(&self) -> Json {
        self.results().iter().map(|result| result.to_json()).collect()
    }
}

impl FromIterator<Arc<TargetResult>> for ResultSet {
    fn from_iter<I: IntoIterator<Item = Arc<TargetResult>>>(results: I) -> Self {
        Self(Arc::new(Results { all: results.into_iter().collect(), positions: OnceLock::new() }))
    }
}
