//! The result of an action on one target, and the set of results for all of a step's targets.
//!
//! Output and journals read a result as JSON. Plans of any syntax read it through `member` and
//! `field`, which keep unknown and sensitive values marked as such.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::{
    ActionKind, Change, Error, ErrorKind, Hash, Json, JsonMap, PackedJson, PartialHash, Phase,
    REDACTED, Secret, Status, Stream, Target, Unknown, UnknownFields, UnknownReason, Value,
};

/// The key under which a task returns a sensitive value.
pub const SENSITIVE: &str = "_sensitive";

/// The `object` of the result in which `apply_prep` has a target's facts. The name is Bolt's.
pub const FACTS_TASK: &str = "apply_helpers::custom_facts";

/// How a result came about: whether its action was sent to the target, and by which attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultOrigin {
    /// The action did not reach the target.
    Unsent,
    /// This attempt sent the action to the target.
    Sent,
    /// The result was read from the journal of an earlier attempt. `sent` says whether that attempt
    /// sent the action.
    Replayed { sent: bool },
    /// An earlier attempt sent the action, and only the operator can say whether it may be sent
    /// again.
    InDoubt,
    /// A dry run left the action out, because the action has no dry run of its own.
    Untried,
}

/// The result of one of the actions that a rollout or a `for_each` ran for a target.
#[derive(Clone, Debug)]
pub struct ResultPart {
    /// The label of the step, as output shows it.
    pub label: String,
    pub result: Arc<TargetResult>,
    /// The list of a rollout's steps that the action belongs to. An item counts as one of `steps`.
    pub phase: Phase,
}

impl ResultOrigin {
    /// Returns where a result that is made of these parts comes from. It counts as replayed only if
    /// every part was.
    pub fn of_parts(parts: &[ResultPart]) -> Self {
        let results = || parts.iter().map(|part| &part.result);
        let sent = results().any(|result| result.was_sent());
        if results().any(|result| result.origin == Self::InDoubt) {
            Self::InDoubt
        } else if !parts.is_empty() && results().all(|result| result.is_replayed()) {
            Self::Replayed { sent }
        } else if sent {
            Self::Sent
        } else {
            Self::Unsent
        }
    }
}

/// What one action did on one target. A failure is a result like any other, with an `_error` in its
/// value.
#[derive(Clone, Debug)]
pub struct TargetResult {
    pub target: Arc<Target>,
    pub action: ActionKind,
    /// The command, script, task or path that was acted on. It is `None` if the action could not be
    /// carried out.
    pub object: Option<String>,
    pub status: Status,
    /// The fields that the action reported. They are safe to print, since `_sensitive` has been
    /// moved to `sensitive`. A derived field is null here, so use `whole_value` to show or copy
    /// them all.
    pub value: JsonMap,
    /// The field of `value` that is built on demand, if there is one.
    pub derived: Option<DerivedField>,
    /// What the task returned under `_sensitive`.
    pub sensitive: Option<Value>,
    /// The JSON text of the catalog that was applied. It holds secrets, so only a plan that asks for
    /// it sees it, and a result that is replayed has none.
    pub catalog: Option<Arc<Secret>>,
    /// The parts of `value` that are unknown. Plans read a result through `field`, which respects
    /// this.
    pub unknown: UnknownFields,
    /// Whether the error was written by a task or a plan, so that its kind is none of Volley's own.
    pub error_is_given: bool,
    /// What a failed task wrote to standard error. Bolt's `value` has no field for it.
    pub stderr: Option<String>,
    /// Whether the result comes from a dry run.
    pub noop: bool,
    /// Whether some output was dropped because it passed the limit.
    pub truncated: bool,
    pub duration: Duration,
    pub origin: ResultOrigin,
    /// For a rollout or a `for_each`, the results of the actions that it ran for this target. A
    /// rollout's result has them only in the event that reports its turn.
    pub parts: Vec<ResultPart>,
    /// How the parts that `without_parts` has dropped were counted, if any of them was.
    pub change_of_dropped_parts: Option<Change>,
}

impl TargetResult {
    /// Makes a result, which is a failure exactly when `value` has an `_error`.
    pub fn new(
        target: &Arc<Target>,
        action: ActionKind,
        object: Option<String>,
        mut value: JsonMap,
    ) -> Self {
        let sensitive = value
            .get_mut(SENSITIVE)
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
            catalog: None,
            unknown: UnknownFields::default(),
            error_is_given: false,
            stderr: None,
            noop: false,
            truncated: false,
            duration: Duration::ZERO,
            origin: ResultOrigin::Unsent,
            parts: Vec::new(),
            change_of_dropped_parts: None,
        }
    }

    /// Makes the failed result of an action that could not be carried out.
    pub fn not_carried_out(target: &Arc<Target>, action: ActionKind, error: &Error) -> Self {
        Self::new(target, action, None, JsonMap::from_iter([("_error".into(), error.to_json())]))
    }

    /// Makes the result of an action that never started, because the run was stopped first.
    pub fn skipped(target: &Arc<Target>, action: ActionKind) -> Self {
        Self { status: Status::Skipped, ..Self::untouched(target, action) }
    }

    /// Makes the successful result of a step whose condition was false.
    pub fn untouched(target: &Arc<Target>, action: ActionKind) -> Self {
        Self::new(target, action, None, JsonMap::from_iter([("changed".into(), false.into())]))
    }

    /// Makes the successful result of an action that a dry run leaves out. If `is_determined` is
    /// false, even the action's arguments, and whether it would have run, are unknown.
    pub fn untried(target: &Arc<Target>, action: ActionKind, is_determined: bool) -> Self {
        let mut value =
            JsonMap::from_iter([("noop".into(), true.into()), ("changed".into(), false.into())]);
        let mut unknown =
            UnknownFields { absent: Some(UnknownReason::NotTried), ..UnknownFields::default() };
        if !is_determined {
            value.insert("undetermined".into(), true.into());
        }
        // A real upload counts as a change, so what depends on this one cannot be called "not run".
        if !is_determined
            || matches!(action, ActionKind::Upload | ActionKind::Copy | ActionKind::Apply)
        {
            unknown.fields.insert("changed".into(), UnknownReason::NotTried);
        }
        let result = Self::new(target, action, None, value);
        Self { noop: true, origin: ResultOrigin::Untried, unknown, ..result }
    }

    /// Makes one field unknown to plans. Output still shows what `value` has for it. `step` is the
    /// step's label, for messages.
    pub fn mark_unknown(&mut self, field: &str, reason: UnknownReason, step: &str) {
        self.unknown.fields.insert(field.to_owned(), reason);
        self.unknown.step = Some(step.to_owned());
    }

    /// Makes every field that `value` lacks unknown to plans.
    pub fn mark_absent_unknown(&mut self, reason: UnknownReason, step: &str) {
        self.unknown.absent = Some(reason);
        self.unknown.step = Some(step.to_owned());
    }

    /// Sets a field to a value that may hold other results, or be unknown. `value` gets its JSON,
    /// and its unknown parts stay unknown to plans. If the field was unknown before, that is
    /// forgotten.
    pub fn set_field(&mut self, name: &str, field: Value) {
        self.value.insert(name.to_owned(), field.to_json());
        self.unknown.fields.shift_remove(name);
        self.unknown.nested.shift_remove(name);
        if field.find_unknown().is_some() {
            self.unknown.nested.insert(name.to_owned(), field.into_data());
        }
    }

    /// Makes the result a failure with this error, or a success if there is none.
    pub fn set_error(&mut self, error: Option<Json>) {
        self.status = if error.is_some() { Status::Failure } else { Status::Success };
        match error {
            Some(error) => self.value.insert("_error".into(), error),
            None => self.value.shift_remove("_error"),
        };
    }

    /// Returns the results of the items that a `for_each` ran, if this result is made of those.
    pub fn items(&self) -> &[ResultPart] {
        if self.action == ActionKind::Rollout { &[] } else { &self.parts }
    }

    /// Returns whether this attempt or an earlier one sent the action to the target.
    pub fn was_sent(&self) -> bool {
        matches!(
            self.origin,
            ResultOrigin::Sent | ResultOrigin::Replayed { sent: true } | ResultOrigin::InDoubt
        )
    }

    pub fn is_replayed(&self) -> bool {
        matches!(self.origin, ResultOrigin::Replayed { .. })
    }

    /// Returns whether the action failed with an error of Volley's own that has one of these kinds.
    pub fn failed_with(&self, kinds: &[ErrorKind]) -> bool {
        let own = self.error().filter(|_| !self.error_is_given);
        own.is_some_and(|error| kinds.iter().any(|kind| error["kind"] == kind.as_str()))
    }

    /// Returns whether the action changed the target, even if it then failed. In a dry run, returns
    /// whether it would.
    pub fn made_a_change(&self) -> bool {
        self.changed() == Some(true) || self.change() == Change::Changed
    }

    pub fn ok(&self) -> bool {
        self.status == Status::Success
    }

    /// Returns `_error`, which is the error object of an action that failed.
    pub fn error(&self) -> Option<&Json> {
        self.value.get("_error")
    }

    /// Returns `_output`, which is the text of a task that did not print JSON.
    pub fn message(&self) -> Option<&str> {
        self.value.get("_output").and_then(Json::as_str)
    }

    /// Returns the `changed` field, unless it is absent, unknown or not a boolean.
    pub fn changed(&self) -> Option<bool> {
        match self.field("changed")? {
            Value::Bool(changed) => Some(changed),
            _ => None,
        }
    }

    /// Returns a rollout's result with only what the plan can read of it, in far less memory. Until
    /// the rollout ends, there is one of these for every target.
    pub fn without_parts(&self) -> Self {
        let mut result = self.clone();
        result.change_of_dropped_parts = self.change_of_parts();
        result.parts = Vec::new();
        // A map that is collected has no spare capacity, and one that is cloned may have.
        result.value = result.value.into_iter().collect();
        if let Some(DerivedField::Steps(steps)) = &mut result.derived {
            steps.values_mut().for_each(StepValue::pack);
            steps.shrink_to_fit();
        }
        result
    }

    /// Returns the greatest change of the parts that were carried out.
    fn change_of_parts(&self) -> Option<Change> {
        // A rollout can succeed although one of its parts failed, if the failure was caught.
        let parts =
            self.parts.iter().map(|part| match (part.result.change(), part.result.changed()) {
                (Change::Failed, Some(true)) if !part.result.noop => Change::Changed,
                (Change::Predicted, _) if !self.noop => Change::Unchanged,
                (Change::Failed, _) => Change::NotReported,
                (change, _) => change,
            });
        parts.filter(|it| *it <= Change::Changed).max().or(self.change_of_dropped_parts)
    }

    /// Returns how the result is counted in a summary. A rollout counts as the greatest of its
    /// parts.
    pub fn change(&self) -> Change {
        match (self.status, self.changed()) {
            (Status::Failure, _) => Change::Failed,
            (Status::Skipped, _) => Change::Skipped,
            _ if self.origin == ResultOrigin::Untried => Change::Untried,
            _ if let Some(greatest) = self.change_of_parts() => greatest,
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

    /// Returns the result as JSON, with only the fields that Bolt has.
    pub fn to_data(&self) -> Json {
        let mut data = self.common_json();
        if let Some(fields) = data.as_object_mut().filter(|_| self.is_of_container()) {
            fields.shift_remove("target");
            fields.shift_remove("action");
        }
        data
    }

    /// Returns whether this is what `run_container` gives, which plans know as a `ContainerResult`.
    pub fn is_of_container(&self) -> bool {
        self.action == ActionKind::Container
    }

    /// Returns the fields that the JSON of every result has.
    fn common_json(&self) -> Json {
        json!({
            "target": self.target.name,
            "action": self.action.name(),
            "object": self.object,
            "status": self.status.name(),
            "value": self.whole_value(),
        })
    }

    /// Returns the result as JSON, with Volley's additional fields.
    pub fn to_json(&self) -> Json {
        let mut result = self.common_json();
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

    /// Sets the result's one derived field, and reserves its key in `value`.
    pub fn set_derived(&mut self, field: DerivedField) {
        self.value.insert(field.name().to_owned(), Json::Null);
        self.derived = Some(field);
    }

    /// Sets a rollout's `steps`. JSON cannot express an unknown value, so steps that hold one are
    /// stored in full, and not as a derived field.
    pub fn set_steps(&mut self, steps: StepValues) {
        match StepValue::gather(&steps) {
            value if value.find_unknown().is_some() => self.set_field("steps", value),
            _ => self.set_derived(DerivedField::Steps(steps)),
        }
    }

    /// Returns one field of `value` as JSON, building it if it is derived.
    pub fn json_field(&self, name: &str) -> Option<Cow<'_, Json>> {
        match &self.derived {
            Some(field) if field.name() == name => Some(Cow::Owned(field.build(&self.value))),
            _ => self.value.get(name).map(Cow::Borrowed),
        }
    }

    /// Returns all of `value`, with the derived field built.
    pub fn whole_value(&self) -> Cow<'_, JsonMap> {
        let mut value = Cow::Borrowed(&self.value);
        if let Some(field) = &self.derived {
            value.to_mut().insert(field.name().to_owned(), field.build(&self.value));
        }
        value
    }

    /// The names that `member` accepts, separated by spaces.
    pub const MEMBERS: &str =
        "target value ok status error message action sensitive to_data changed";

    /// Returns what a plan gets for `result.NAME`, or `None` if a result has no such member.
    pub fn member(&self, name: &str) -> Option<Value> {
        let field = |name| self.field(name).unwrap_or(Value::Null);
        Some(match name {
            "target" => Value::Target(self.target.clone()),
            "value" => self.fields(),
            "ok" => Value::Bool(self.ok()),
            "status" => self.status.name().into(),
            "error" => field("_error"),
            "message" => field("_output"),
            "action" => self.action.name().into(),
            "sensitive" => field(SENSITIVE),
            "to_data" => self.data(),
            "stdout" | "stderr" if self.is_of_container() => field(name),
            "changed" => field("changed"),
            _ => return None,
        })
    }

    /// Returns one field of the result's value as a plan sees it. It may be unknown or sensitive.
    pub fn field(&self, name: &str) -> Option<Value> {
        if let Some(nested) = self.unknown.nested.get(name) {
            return Some(nested.clone());
        }
        if let Some(reason) = self.unknown.fields.get(name) {
            return Some(self.unknown_part(*reason).with_field(name).into());
        }
        match (self.json_field(name), &self.sensitive) {
            (Some(_), Some(secret)) if name == SENSITIVE => Some(secret.clone()),
            (Some(json), _) => Some(json.into_owned().into()),
            // Whether the action failed is always known.
            (None, _) if name == "_error" => None,
            (None, _) if let Some(reason) = self.unknown.absent => {
                Some(self.unknown_part(reason).with_field(name).into())
            }
            // Bolt's result of an upload has no such field, although the files are always replaced.
            (None, _) if name == "changed" && self.action == ActionKind::Upload && self.ok() => {
                Some(Value::Bool(true))
            }
            (None, _) => None,
        }
    }

    /// Returns the result's whole value as a plan sees it.
    pub fn fields(&self) -> Value {
        let names = self.value.keys().chain(self.unknown.fields.keys());
        let entries: Hash =
            names.filter_map(|name| Some((name.clone(), self.field(name)?))).collect();
        if self.unknown.is_empty() {
            return Value::Hash(entries);
        }
        let absent = self.unknown.absent.map(|reason| Arc::new(self.unknown_part(reason)));
        let shown = self.whole_value().into_owned();
        Value::Partial(Arc::new(PartialHash { entries, absent, shown }))
    }

    /// Returns the same data as `to_data`, but unknown parts stay unknown.
    fn data(&self) -> Value {
        let mut data = Value::from(self.to_data());
        if let Value::Hash(entries) = &mut data
            && !self.unknown.is_empty()
        {
            entries.insert("value".into(), self.fields().into_data());
        }
        data
    }

    /// Returns an unknown part of the result's value, if there is any.
    pub fn find_unknown(&self) -> Option<Arc<Unknown>> {
        let field = self.unknown.fields.first();
        let field = field.map(|(name, reason)| self.unknown_part(*reason).with_field(name));
        let own = field.or_else(|| Some(self.unknown_part(self.unknown.absent?)));
        own.map(Arc::new).or_else(|| self.unknown.nested.values().find_map(Value::find_unknown))
    }

    /// Describes an unknown value that comes from this result.
    fn unknown_part(&self, reason: UnknownReason) -> Unknown {
        let unnamed = || match (self.action.name(), self.object.as_deref()) {
            (action, Some(object)) => {
                format!("{action} '{}'", object.trim().lines().next().unwrap_or_default())
            }
            (action, None) => format!("the {action}"),
        };
        Unknown {
            reason,
            field: None,
            step: self.unknown.step.clone().unwrap_or_else(unnamed),
            target: self.target.name.clone(),
            partial_text: None,
            cause: None,
        }
    }

    /// Returns whether any of the results changed its target: true if one did, unknown if none is
    /// known to have but one may have, and false otherwise.
    pub fn any_changed<'a>(results: impl IntoIterator<Item = &'a Self>) -> Value {
        let mut answer = Value::Bool(false);
        for result in results {
            match result.field("changed") {
                Some(Value::Bool(true)) => return Value::Bool(true),
                Some(unknown @ Value::Unknown(_)) if answer.as_unknown().is_none() => {
                    answer = unknown;
                }
                _ => {}
            }
        }
        answer
    }
}

/// A field of a result that repeats text which the result holds elsewhere. The field is built each
/// time it is read, so that the output of a fleet is in memory only once. Its key in the result's
/// `value` holds a null, which keeps its position.
#[derive(Clone, Debug)]
pub enum DerivedField {
    /// A command's `merged_output`. Each item describes one stretch of output, in the order of
    /// writing: the stream that it came from, and the offset in that stream's text at which it
    /// ends.
    MergedOutput(Vec<(Stream, usize)>),
    /// A rollout's `steps` field.
    Steps(StepValues),
}

/// The values of a rollout's named steps for one target, by step name.
pub type StepValues = IndexMap<String, StepValue>;

/// The value that one named step of a rollout produced for one target.
#[derive(Clone, Debug)]
pub enum StepValue {
    /// The step ran an action, and its value is the fields of that action's result.
    Fields(Arc<TargetResult>),
    /// The step computed its value in some other way.
    Other(Value),
    /// The fields of an action's result, once the turn has ended.
    Packed(PackedJson),
}

impl StepValue {
    /// Builds the hash that plans see as a rollout's `steps`.
    pub fn gather(steps: &StepValues) -> Value {
        let value = |step: &Self| match step {
            Self::Fields(result) => result.fields(),
            Self::Other(value) => value.clone(),
            Self::Packed(json) => json.unpack().into(),
        };
        Value::Hash(steps.iter().map(|(name, step)| (name.clone(), value(step))).collect())
    }

    /// Lets go of a small result. That suits only a derived field, which is read as plain JSON. A long
    /// output stays where it is, since its JSON would hold it twice.
    fn pack(&mut self) {
        if let Self::Fields(result) = self {
            let packed = PackedJson::new(result.fields().to_json());
            if packed.is_text() {
                *self = Self::Packed(packed);
            }
        }
    }
}

impl DerivedField {
    fn name(&self) -> &'static str {
        match self {
            Self::MergedOutput(_) => "merged_output",
            Self::Steps(_) => "steps",
        }
    }

    fn build(&self, value: &JsonMap) -> Json {
        match self {
            Self::MergedOutput(stretches) => merge_streams(value, stretches).into(),
            Self::Steps(steps) => StepValue::gather(steps).to_json(),
        }
    }
}

/// Interleaves the `stdout` and `stderr` of `value` in the order in which they were written.
fn merge_streams(value: &JsonMap, stretches: &[(Stream, usize)]) -> String {
    let texts = ["stdout", "stderr"].map(|name| value.get(name).and_then(Json::as_str));
    let mut starts = [0, 0];
    let piece = |&(stream, end): &(Stream, usize)| {
        let start = std::mem::replace(&mut starts[stream as usize], end);
        texts[stream as usize]?.get(start..end)
    };
    stretches.iter().filter_map(piece).collect()
}

/// The results of one step, one for each target, in the order of the selection. It is cheap to
/// clone.
#[derive(Clone, Debug)]
pub struct ResultSet(Arc<ResultSetData>);

/// The contents of a `ResultSet`, which its clones share.
#[derive(Debug)]
struct ResultSetData {
    all: Vec<Arc<TargetResult>>,
    /// The index in `all` of each target's result. It is built when first needed, since a plan may
    /// look up each of many thousands.
    positions: OnceLock<HashMap<String, usize>>,
    /// The cached answer of `find_unknown`, which a plan may also need once for each target.
    unknown: OnceLock<Option<Arc<Unknown>>>,
    /// The members that have been asked for, since most take a pass over all the results.
    members: Mutex<HashMap<String, Value>>,
}

impl ResultSet {
    pub fn results(&self) -> &[Arc<TargetResult>] {
        &self.0.all
    }

    /// Returns the result for the target of this name.
    pub fn find(&self, target: &str) -> Option<&Arc<TargetResult>> {
        let ResultSetData { all, positions, .. } = &*self.0;
        let names = all.iter().enumerate().rev().map(|(at, it)| (it.target.name.clone(), at));
        all.get(*positions.get_or_init(|| names.collect()).get(target)?)
    }

    /// Returns whether every result is a success.
    pub fn ok(&self) -> bool {
        self.results().iter().all(|result| result.ok())
    }

    /// Returns an unknown part of any result, if there is one.
    pub fn find_unknown(&self) -> Option<Arc<Unknown>> {
        let find = || self.results().iter().find_map(|result| result.find_unknown());
        self.0.unknown.get_or_init(find).clone()
    }

    /// Returns the results that have this status, as a new set.
    pub fn with_status(&self, status: Status) -> Self {
        self.results().iter().filter(|result| result.status == status).cloned().collect()
    }

    pub fn to_json(&self) -> Json {
        self.results().iter().map(|result| result.to_json()).collect()
    }

    /// The names that `member` accepts, and that of the method `find`, separated by spaces.
    pub const MEMBERS: &str =
        "results count empty ok first find names targets ok_set error_set to_data changed";

    /// Returns what a plan gets for `results.NAME`, or `None` if a result set has no such member.
    pub fn member(&self, name: &str) -> Option<Value> {
        let mut members = self.0.members.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(member) = members.get(name) {
            return Some(member.clone());
        }
        let member = self.compute_member(name)?;
        // That one is a copy of all the output.
        if name != "to_data" {
            members.insert(name.to_owned(), member.clone());
        }
        Some(member)
    }

    /// Returns the `List::id` of the member `results`, which no other set has.
    pub fn id(&self) -> Option<u64> {
        if let Value::Array(results) = self.member("results")? { Some(results.id()) } else { None }
    }

    fn compute_member(&self, name: &str) -> Option<Value> {
        let results = self.results();
        let each = |member: fn(&Arc<TargetResult>) -> Value| {
            Value::Array(results.iter().map(member).collect())
        };
        Some(match name {
            "results" => each(|result| Value::Result(result.clone())),
            "count" => Json::from(results.len()).into(),
            "empty" => Value::Bool(results.is_empty()),
            "ok" => Value::Bool(self.ok()),
            "first" => results.first().cloned().map_or(Value::Null, Value::Result),
            "names" => each(|result| result.target.name.as_str().into()),
            "targets" => each(|result| Value::Target(result.target.clone())),
            "ok_set" => Value::ResultSet(self.with_status(Status::Success)),
            "error_set" => Value::ResultSet(self.with_status(Status::Failure)),
            "to_data" => each(|result| result.data()),
            "changed" => TargetResult::any_changed(results.iter().map(Arc::as_ref)),
            _ => return None,
        })
    }
}

/// Writes the same JSON as `to_json`, but holds only one result's copy in memory at a time.
impl Serialize for ResultSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.results().iter().map(|result| result.to_json()))
    }
}

impl FromIterator<Arc<TargetResult>> for ResultSet {
    fn from_iter<I: IntoIterator<Item = Arc<TargetResult>>>(results: I) -> Self {
        Self(Arc::new(ResultSetData {
            all: results.into_iter().collect(),
            positions: OnceLock::new(),
            unknown: OnceLock::new(),
            members: Mutex::default(),
        }))
    }
}

#[cfg(test)]
impl ResultSet {
    /// Returns a set of one result for `localhost`, from a task that was repeated after its first
    /// outcome was lost. Its `version` is known; its `changed`, its `old_version` and any other
    /// field are not.
    pub fn with_a_lost_outcome() -> Self {
        let workstation = super::Workstation {
            cwd: "/".into(),
            home: "/".into(),
            user: "me".into(),
            env: Default::default(),
        };
        let target = Arc::new(super::Target::workstation(&workstation));
        let value = serde_json::json!({"changed": false, "old_version": "2", "version": "2"});
        let value = value.as_object().cloned().unwrap();
        let mut result =
            TargetResult::new(&target, ActionKind::Task, Some("package".into()), value);
        result.unknown.mark_repeated(&result.value);
        [Arc::new(result)].into_iter().collect()
    }
}
