//! Reduces a result to what a journal may hold: no secret, no diff, and nothing without bound.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::secret::Scope;
use crate::model::secret::Secrets;
use crate::model::{
    ActionKind, Change, ErrorKind, FACTS_TASK, Json, JsonMap, Omission, ResultOrigin, Target,
    TargetResult, UnknownFields, UnknownReason, json_text,
};

/// The most bytes of a result's fields that are stored.
const MAX_VALUE: usize = 2 << 20;
/// The most bytes that are stored of a text that is not stored whole.
const MAX_EXCERPT: usize = 16 << 10;
/// JSON that is nested much more deeply cannot be read back.
const MAX_DEPTH: usize = 100;
/// The names of the fields that Volley reads itself. They stay even if a secret is part of them, as
/// after `--env-var LEVEL=error`.
const OWN_FIELDS: [&str; 9] = [
    "_error",
    "_output",
    "_sensitive",
    "changed",
    "diff",
    "exit_code",
    "merged_output",
    "stderr",
    "stdout",
];
/// What format 1 gave as the `_output` of an action that was assumed to be done.
const FORMAT_1_ASSUMED: &str = "not run again, as --assume-done says that it succeeded";

impl Secrets {
    /// Returns the error with its secrets masked and its size bounded. It keeps its kind, whatever
    /// must be left out of it.
    pub fn error_for_journal(&self, error: &Json) -> Json {
        store_error(error, self).0
    }
}

/// Returns what is stored for an error, and the reason if that is not the error itself.
fn store_error(error: &Json, secrets: &Secrets) -> (Json, Option<Omission>) {
    let mut stored = error.clone();
    if let Some(details) = stored.get_mut("details").and_then(Json::as_object_mut) {
        // Each of these has a record of its own.
        details.shift_remove("result_set");
    }
    let mut is_masked = false;
    for (name, field) in stored.as_object_mut().into_iter().flatten() {
        if name != "kind" && secrets.is_in_json(field, Scope::Stored) {
            secrets.mask_json(field, Scope::Stored);
            is_masked = true;
        }
    }
    let is_too_large = !is_storable(&stored) || size(&stored) > MAX_VALUE / 2;
    if is_too_large {
        stored = serde_json::json!({"msg": excerpt(&json_text(&stored["msg"])), "details": {}});
        stored["kind"] = error["kind"].clone();
    }
    let omission = if is_too_large {
        Some(Omission::TooLarge)
    } else {
        is_masked.then_some(Omission::Sensitive)
    };
    (stored, omission)
}

/// A result in the form in which a journal holds it.
#[derive(Clone, Deserialize, Serialize)]
#[serde(remote = "Self")]
pub struct StoredResult {
    pub action: ActionKind,
    pub object: Option<String>,
    pub change: Change,
    /// The result's fields. One that was left out has a note for people in its place.
    pub value: JsonMap,
    /// The fields that a replay cannot know. Only a record in format 1 lacks this, and it is filled
    /// in as that is read.
    #[serde(default)]
    unknown: Option<Box<UnknownFields>>,
    /// Whether the error was written by a task or a plan, and so has none of Volley's own kinds.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub error_is_given: bool,
    pub stderr: Option<String>,
    /// Whether the action reached the target.
    pub sent: bool,
    pub noop: bool,
    pub truncated: bool,
    pub milliseconds: u64,
}

impl Serialize for StoredResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for StoredResult {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut stored = Self::deserialize(deserializer)?;
        if stored.unknown.is_none() {
            stored.unknown = Some(Box::new(migrate_format_1(&mut stored.value)));
        }
        Ok(stored)
    }
}

impl StoredResult {
    pub fn new(result: &TargetResult, secrets: &Secrets) -> Self {
        let mut unknown = result.unknown.clone();
        unknown.step = unknown.step.map(|step| secrets.scrub(&step));
        let mut value = JsonMap::new();
        let mut bytes_left = MAX_VALUE;
        for (name, field) in result.whole_value().iter() {
            let (stored, omission) = store_field(name, field, secrets, &mut bytes_left);
            let is_own = OWN_FIELDS.contains(&name.as_str());
            let stored_name = if is_own { name.clone() } else { secrets.scrub_key(name) };
            if stored_name != *name {
                // A plan would ask for the field by its true name.
                unknown.absent.get_or_insert(UnknownReason::Omitted(Omission::Sensitive));
            }
            if let Some(reason) = omission.map(UnknownReason::Omitted) {
                unknown.fields.entry(stored_name.clone()).or_insert(reason);
            }
            value.insert(stored_name, stored);
        }
        Self {
            action: result.action,
            object: result.object.as_deref().map(|object| secrets.scrub(object)),
            change: result.change(),
            value,
            unknown: Some(Box::new(unknown)),
            error_is_given: result.error_is_given,
            stderr: result.stderr.as_deref().map(|stderr| excerpt(&secrets.scrub(stderr))),
            sent: result.was_sent(),
            noop: result.noop,
            truncated: result.truncated,
            milliseconds: result.duration.as_millis() as u64,
        }
    }

    pub fn error(&self) -> Option<&Json> {
        self.value.get("_error")
    }

    /// Returns whether the action failed with an error of Volley's own that has one of these kinds.
    pub fn failed_with(&self, kinds: &[ErrorKind]) -> bool {
        let own = self.error().filter(|_| !self.error_is_given);
        own.is_some_and(|error| kinds.iter().any(|kind| error["kind"] == kind.as_str()))
    }

    /// Returns whether the result is a target's facts, some of which were left out.
    pub fn lacks_some_facts(&self) -> bool {
        self.object.as_deref() == Some(FACTS_TASK)
            && self.unknown.as_ref().is_some_and(|unknown| !unknown.is_empty())
    }

    /// Returns the reason why a field is not known, if it is not.
    pub fn unknown_reason(&self, field: &str) -> Option<UnknownReason> {
        let unknown = self.unknown.as_ref()?;
        let absent = unknown.absent.filter(|_| !self.value.contains_key(field));
        unknown.fields.get(field).copied().or(absent)
    }

    /// Returns the result that a resume gives to the plan.
    pub fn replay(&self, target: &Arc<Target>) -> TargetResult {
        TargetResult {
            sensitive: None,
            unknown: self.unknown.as_deref().cloned().unwrap_or_default(),
            error_is_given: self.error_is_given,
            stderr: self.stderr.clone(),
            noop: self.noop,
            truncated: self.truncated,
            duration: Duration::from_millis(self.milliseconds),
            origin: ResultOrigin::Replayed { sent: self.sent },
            ..TargetResult::new(target, self.action, self.object.clone(), self.value.clone())
        }
    }
}

/// Returns what is stored for a field, and the reason if that is not the field itself. The field's
/// size is taken from `bytes_left`.
fn store_field(
    name: &str,
    field: &Json,
    secrets: &Secrets,
    bytes_left: &mut usize,
) -> (Json, Option<Omission>) {
    let omit =
        |omission, excerpt: Option<String>| (omission_note(omission, excerpt), Some(omission));
    match name {
        "_error" => store_error(field, secrets),
        // The fact `ec2_userdata` is a machine's start-up script, which often has credentials.
        "_sensitive" | "ec2_userdata" => omit(Omission::Sensitive, None),
        "diff" if !field.is_null() => omit(Omission::Diff, None),
        _ => {
            let scrubbed = secrets.scrub_json(field);
            let size = size(field);
            let shown = || excerpt(&json_text(&scrubbed));
            if scrubbed != *field {
                omit(Omission::Sensitive, Some(shown()))
            } else if size > *bytes_left || !is_storable(field) {
                omit(Omission::TooLarge, (size > MAX_EXCERPT).then(shown))
            } else {
                *bytes_left -= size;
                (scrubbed, None)
            }
        }
    }
}

/// Returns what people read in place of a field that was left out.
fn omission_note(omission: Omission, excerpt: Option<String>) -> Json {
    let excerpt = excerpt.map(|excerpt| format!("\n{excerpt}")).unwrap_or_default();
    format!("[not kept whole, as it is {omission}]{excerpt}").into()
}

/// Removes the markers with which format 1 noted unknown fields inside the value itself, and
/// returns what they said.
fn migrate_format_1(value: &mut JsonMap) -> UnknownFields {
    let omission = |field: &Json| {
        field.get("excerpt")?;
        match field["_omitted"].as_str()? {
            "sensitive" => Some(Omission::Sensitive),
            "a diff" => Some(Omission::Diff),
            "too large" => Some(Omission::TooLarge),
            _ => None,
        }
    };
    let mut unknown = UnknownFields::default();
    for (name, field) in value.iter_mut() {
        let reason = if let Some(reason) = omission(field) {
            *field = omission_note(reason, field["excerpt"].as_str().map(str::to_owned));
            reason
        } else if let ("_error", Some(reason)) = (name.as_str(), omission(&field["details"])) {
            field["details"] = JsonMap::new().into();
            reason
        } else {
            continue;
        };
        unknown.fields.insert(name.clone(), UnknownReason::Omitted(reason));
    }
    let has = |name: &str, field: Json| value.get(name) == Some(&field);
    if has("assumed", true.into()) && has("_output", FORMAT_1_ASSUMED.into()) {
        unknown.absent = Some(UnknownReason::OutcomeLost);
        unknown.fields.insert("_output".into(), UnknownReason::OutcomeLost);
    }
    if has("repeated", true.into()) && has("changed", false.into()) {
        unknown.mark_repeated(value);
    }
    unknown
}

/// Returns whether the JSON is shallow enough to be read back from a journal.
pub fn is_storable(json: &Json) -> bool {
    fn depth(json: &Json) -> usize {
        let deepest = match json {
            Json::Array(items) => items.iter().map(depth).max(),
            Json::Object(fields) => fields.values().map(depth).max(),
            _ => None,
        };
        deepest.map_or(0, |deepest| deepest + 1)
    }
    depth(json) <= MAX_DEPTH
}

fn size(json: &Json) -> usize {
    json.as_str().map_or_else(|| json.to_string().len(), str::len)
}

/// Returns the end of a text, which is where a program says what went wrong.
fn excerpt(text: &str) -> String {
    text[text.ceil_char_boundary(text.len().saturating_sub(MAX_EXCERPT))..].to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{Value, Workstation};

    fn replayed(value: Json, secret: &str) -> TargetResult {
        let workstation =
            Workstation { cwd: "/".into(), home: "/".into(), user: "a".into(), env: [].into() };
        let target = Arc::new(Target::workstation(&workstation));
        let value = value.as_object().unwrap().clone();
        let result = TargetResult::new(&target, ActionKind::Task, None, value);
        StoredResult::new(&result, &Secrets::default().with([secret.into()])).replay(&target)
    }

    #[test]
    fn what_was_masked_is_unknown_when_it_is_replayed() {
        let error = json!({"kind": "a/b", "msg": "bad hunter2"});
        let value = json!({"_error": error, "said": ["hunter2"], "of_hunter2": 1, "port": 80});
        let result = replayed(value, "hunter2");
        assert!(!Json::from(result.value.clone()).to_string().contains("hunter2"));
        for name in ["_error", "said", "of_hunter2"] {
            assert!(matches!(result.field(name), Some(Value::Unknown(_))), "{name}");
        }
        assert_eq!(result.field("port").unwrap().to_json(), 80);
    }

    #[test]
    fn a_failure_stays_one_if_a_secret_is_spelt_like_its_key() {
        let value = json!({"_error": {"kind": "a/error", "msg": "no"}});
        let result = replayed(value.clone(), "error");
        assert!(!result.ok() && result.unknown.is_empty());
        assert_eq!(Json::from(result.value), value);
    }
}
