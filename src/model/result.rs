//! What an action did on each target.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::{Serialize, Serializer};
use serde_json::json;

use super::{
    ActionKind, Change, DerivedField, Error, ErrorKind, Json, JsonMap, Phase, REDACTED, Status,
    Target, Unknown, UnknownFields, UnknownReason, Value,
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
    pub phase: Phase,
}

#[derive(Clone, Debug)]
pub struct TargetResult {
    pub target: Arc<Target>,
    pub action: ActionKind,
    /// The command, script, task or path; `None` if the action could not be carried out.
    pub object: Option<String>,
    pub status: Status,
    /// Safe to print: `_sensitive` has been moved out. To show or copy all of it, use `whole_value`.
    pub value: JsonMap,
    pub derived: Option<DerivedField>,
    pub sensitive: Option<Value>,
    /// What is not known of `value`. Plans read a result through `field`, which heeds this.
    pub unknown: UnknownFields,
    /// Whether its error was written by a task or a plan, and so has none of Volley's own kinds.
    pub error_is_given: bool,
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
            .map(|slot| Value::from(std::mem::replace(slot, REDACTED.into())).into_sensitive());
        let status = if value.contains_key("_error") { Status::Failure } else { Status::Success };
        Self {
            target: target.clone(),
            action,
            object,
            status,
            value,
            derived: None,
            sensitive,
            unknown: UnknownFields::default(),
            error_is_given: false,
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

    /// The success of an action that a dry run leaves out. Unless it `is_determined`, not even what
    /// it would have been given is known, nor whether it would have run.
    pub fn untried(target: &Arc<Target>, action: ActionKind, is_determined: bool) -> Self {
        let mut value =
            JsonMap::from_iter([("noop".into(), true.into()), ("changed".into(), false.into())]);
        let mut unknown =
            UnknownFields { absent: Some(UnknownReason::NotTried), ..UnknownFields::default() };
        if !is_determined {
            value.insert("undetermined".into(), true.into());
        }
        // A real upload counts as a change, so what depends on this one cannot be called "not run".
        if !is_determined || action == ActionKind::Upload {
            unknown.fields.insert("changed".into(), UnknownReason::NotTried);
        }
        let result = Self::new(target, action, None, value);
        Self { noop: true, origin: Origin::Untried, unknown, ..result }
    }

    /// Makes one field unknown to plans. The output still shows what `value` has for it. `step` is
    /// what messages call the step.
    pub fn mark_unknown(&mut self, field: &str, reason: UnknownReason, step: &str) {
        self.unknown.fields.insert(field.to_owned(), reason);
        self.unknown.step = Some(step.to_owned());
    }

    /// Makes every field that `value` lacks unknown to plans.
    pub fn mark_absent_unknown(&mut self, reason: UnknownReason, step: &str) {
        self.unknown.absent = Some(reason);
        self.unknown.step = Some(step.to_owned());
    }

    /// Sets a field, which may hold other results, or be unknown itself. `value` gets its JSON, and
    /// whatever is not known in it stays so for plans. Any earlier mark on the field is removed.
    pub fn set_field(&mut self, name: &str, field: Value) {
        self.value.insert(name.to_owned(), field.to_json());
        self.unknown.fields.shift_remove(name);
        self.unknown.nested.shift_remove(name);
        if field.find_unknown().is_some() {
            self.unknown.nested.insert(name.to_owned(), field.into_data());
        }
    }

    pub fn was_sent(&self) -> bool {
        matches!(self.origin, Origin::Sent | Origin::Replayed { sent: true } | Origin::InDoubt)
    }

    pub fn is_replayed(&self) -> bool {
        matches!(self.origin, Origin::Replayed { .. })
    }

    /// Whether it failed with an error of Volley's own that has one of these kinds.
    pub fn failed_with(&self, kinds: &[ErrorKind]) -> bool {
        let own = self.error().filter(|_| !self.error_is_given);
        own.is_some_and(|error| kinds.iter().any(|kind| error["kind"] == kind.as_str()))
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

    /// What the result says about having changed the target, if it says anything that is known.
    pub fn changed(&self) -> Option<bool> {
        match self.field("changed")? {
            Value::Bool(changed) => Some(changed),
            _ => None,
        }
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
            "value": self.whole_value(),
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
    /// Found when first needed, for the same reason.
    unknown: OnceLock<Option<Arc<Unknown>>>,
}

impl ResultSet {
    pub fn results(&self) -> &[Arc<TargetResult>] {
        &self.0.all
    }

    pub fn find(&self, target: &str) -> Option<&Arc<TargetResult>> {
        let Results { all, positions, .. } = &*self.0;
        let names = all.iter().enumerate().rev().map(|(at, it)| (it.target.name.clone(), at));
        all.get(*positions.get_or_init(|| names.collect()).get(target)?)
    }

    pub fn ok(&self) -> bool {
        self.results().iter().all(|result| result.ok())
    }

    /// Any part of any result that is not known.
    pub fn find_unknown(&self) -> Option<Arc<Unknown>> {
        let find = || self.results().iter().find_map(|result| result.find_unknown());
        self.0.unknown.get_or_init(find).clone()
    }

    pub fn with_status(&self, status: Status) -> Self {
        self.results().iter().filter(|result| result.status == status).cloned().collect()
    }

    pub fn to_json(&self) -> Json {
        self.results().iter().map(|result| result.to_json()).collect()
    }
}

/// Gives the same as `to_json`, with only one result's copy in memory at a time.
impl Serialize for ResultSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.results().iter().map(|result| result.to_json()))
    }
}

impl FromIterator<Arc<TargetResult>> for ResultSet {
    fn from_iter<I: IntoIterator<Item = Arc<TargetResult>>>(results: I) -> Self {
        Self(Arc::new(Results {
            all: results.into_iter().collect(),
            positions: OnceLock::new(),
            unknown: OnceLock::new(),
        }))
    }
}
