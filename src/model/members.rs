//! What a plan of any syntax can ask of a result, and of a step's results.

use std::sync::Arc;

use super::{ActionKind, Hash, Json, PartialHash, ResultSet, Status, TargetResult, Unknown};
use super::{UnknownReason, Value};

/// The key under which a task returns a sensitive value.
pub(super) const SENSITIVE: &str = "_sensitive";

impl TargetResult {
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
    pub(super) fn data(&self) -> Value {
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

impl ResultSet {
    /// The names that `member` accepts, and that of the method `find`, separated by spaces.
    pub const MEMBERS: &str =
        "results count empty ok first find names targets ok_set error_set to_data changed";

    /// Returns what a plan gets for `results.NAME`, or `None` if a result set has no such member.
    pub fn member(&self, name: &str) -> Option<Value> {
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
