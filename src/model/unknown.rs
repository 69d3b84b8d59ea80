//! Values that Volley does not know: what a journal left out, what a dry run did not try, what was
//! lost with an action's result, and what cannot be read faithfully from an inventory.
//!
//! That a value is unknown is never written inside JSON, where a parameter or a task's output could
//! imitate it. A result keeps it in `UnknownFields`, and a plan sees `Value::Unknown`.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Error, Hash, JsonMap, Value, kind};

/// Why a value is unknown. Journals store these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum UnknownReason {
    /// The journal left the value out.
    Omitted(Omission),
    /// A dry run did not try the action.
    NotTried,
    /// The action's result was lost. The action was then assumed to be done, or it was repeated and
    /// found nothing left to change.
    OutcomeLost,
    /// A task printed the value, but in output that is not one JSON object.
    Garbled,
    /// The end of the value was dropped, because it passed the limit on output.
    CutShort,
    /// An inventory's variable or fact cannot be read faithfully. `Unknown::cause` says why.
    Unreadable,
}

/// Why the journal left a field out. It displays as words that complete "the field is ...".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Omission {
    Sensitive,
    Diff,
    TooLarge,
}

impl fmt::Display for Omission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sensitive => "sensitive",
            Self::Diff => "a diff",
            Self::TooLarge => "too large",
        })
    }
}

/// Records which parts of a result's value are unknown, and why.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct UnknownFields {
    /// The fields that are unknown. Whatever the value has under these names is only for people to
    /// read.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub fields: IndexMap<String, UnknownReason>,
    /// If this is set, every field that the value lacks is unknown too, for this reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub absent: Option<UnknownReason>,
    /// The label of the step that the result comes from, for messages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// The fields that were made from other results and hold something unknown. Only a rollout's
    /// result has any. They are not stored, since each attempt builds that result again.
    #[serde(skip)]
    pub nested: Hash,
}

impl UnknownFields {
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.absent.is_none() && self.nested.is_empty()
    }

    /// Marks as unknown what an action cannot tell when it is repeated and finds its work done:
    /// whether the first try changed anything, and what that change replaced.
    pub fn mark_repeated(&mut self, value: &JsonMap) {
        let old_values = value.keys().map(String::as_str).filter(|name| is_old_value(name));
        for name in old_values.chain(["changed"]) {
            self.fields.insert(name.to_owned(), UnknownReason::OutcomeLost);
        }
        // A field such as `backup_path` may be there only when something has changed.
        self.absent = Some(UnknownReason::OutcomeLost);
    }
}

/// Returns whether a result's field describes what a change replaced. Only the try that made the
/// change can know that.
pub fn is_old_value(field: &str) -> bool {
    field.starts_with("old_") || field == "backup_path"
}

/// A value that is unknown, or that was computed from one. It records where the value should have
/// come from, for the error that is raised if it is needed. A plan may copy it and show it, but may
/// neither decide on it nor send it to a target.
#[derive(Clone, Debug)]
pub struct Unknown {
    pub reason: UnknownReason,
    /// The name of the result's field that is unknown, or `None` if the whole result is.
    pub field: Option<String>,
    /// The label of the step whose result this comes from, if any.
    pub step: String,
    /// The name of the target that the result belongs to, if any.
    pub target: String,
    /// For a text of which only a part is unknown, that text with a placeholder for the part.
    pub partial_text: Option<String>,
    /// For an unreadable value, the error that anything which uses it gets.
    pub cause: Option<Error>,
}

impl Unknown {
    /// Makes the value of a step or a statement that a dry run skipped.
    pub fn not_tried() -> Self {
        Self {
            reason: UnknownReason::NotTried,
            field: None,
            step: String::new(),
            target: String::new(),
            partial_text: None,
            cause: None,
        }
    }

    /// Makes the value of an inventory's variable or fact that cannot be read, because of `cause`.
    pub fn unreadable(cause: Error) -> Self {
        Self { reason: UnknownReason::Unreadable, cause: Some(cause), ..Self::not_tried() }
    }

    /// Returns the unknown value of one field of the same result.
    pub fn with_field(&self, name: &str) -> Self {
        Self { field: Some(name.to_owned()), ..self.clone() }
    }

    /// Returns whether the value is unknown only because of a dry run, which lists what depends on
    /// it and goes on.
    pub fn is_not_tried(&self) -> bool {
        self.reason == UnknownReason::NotTried
    }

    /// Returns the error for needing this value. `reader` names the expression or the template that
    /// needs it.
    pub fn error(&self, reader: &str) -> Error {
        let Self { step, target, .. } = self;
        let what = self.field.as_ref().map_or("the result".into(), |name| format!("`{name}`"));
        let otherwise = "fix the step to do without it, or start a new run";
        let flags = format!(
            "look at the target, and say what happened with `plan resume --assume-changed \
             {target}` or `--assume-unchanged {target}`"
        );
        let (why, hint) = match self.reason {
            UnknownReason::NotTried => {
                let msg = format!("it needs {what} of a step that was not tried");
                return Error::new(kind::UNDETERMINED, msg);
            }
            UnknownReason::Unreadable => {
                let unexplained = || Error::new(kind::EVALUATION, "it has no value");
                let cause = self.cause.clone().unwrap_or_else(unexplained);
                let doing = format!("{reader} needs a value that cannot be read");
                return cause.with_kind(kind::EVALUATION).context(doing);
            }
            UnknownReason::Omitted(omission) => {
                (format!("the journal left out, as it is {omission}"), otherwise.to_owned())
            }
            UnknownReason::CutShort => (
                "is not whole, as the step printed more than is kept".to_owned(),
                "the step has run; raise --max-output, or have it write to a file".to_owned(),
            ),
            UnknownReason::Garbled => (
                "is not known, as the task's output is not one JSON object".to_owned(),
                "the task has run; have it print all but its result to standard error".to_owned(),
            ),
            UnknownReason::OutcomeLost => (
                "is not known, as the result of an earlier attempt was lost".to_owned(),
                match self.field.as_deref() {
                    Some("changed") => flags,
                    _ => format!("{flags}; if that does not settle {what}, {otherwise}"),
                },
            ),
        };
        let msg = format!("{reader} needs {what} of {step} on {target}, which {why}");
        let is_of_output = matches!(self.reason, UnknownReason::Garbled | UnknownReason::CutShort);
        Error::new(if is_of_output { kind::EVALUATION } else { kind::NOT_RESUMABLE }, msg)
            .detail("target", target.as_str())
            .detail("step", step.as_str())
            .detail("field", self.field.clone())
            .hint(hint)
    }
}

/// Writes the placeholder that is shown instead of the value.
impl fmt::Display for Unknown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.partial_text, self.reason) {
            (Some(text), _) => f.write_str(text),
            (None, UnknownReason::Omitted(omission)) => {
                write!(f, "[not kept in the journal, as it is {omission}]")
            }
            (None, _) if let Some(cause) = &self.cause => write!(f, "[not known: {}]", cause.msg),
            (None, _) => f.write_str("[not known]"),
        }
    }
}

/// A result's value as a plan sees it, when some of it is unknown.
#[derive(Debug)]
pub struct PartialHash {
    /// The fields, in which each unknown one is a `Value::Unknown`.
    pub entries: Hash,
    /// If it is unknown which keys the hash has, the value of any key that is not in `entries`.
    pub absent: Option<Arc<Unknown>>,
    /// The value as Volley's output shows it.
    pub shown: JsonMap,
}

impl PartialHash {
    /// Returns the value of a key, which is unknown if it cannot be told whether the key exists.
    pub fn get(&self, key: &str) -> Option<Value> {
        let absent = || Some(self.absent.as_ref()?.with_field(key).into());
        // Whether the action failed is always known.
        self.entries.get(key).cloned().or_else(|| absent().filter(|_| key != "_error"))
    }
}
