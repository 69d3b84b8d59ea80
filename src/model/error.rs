//! The one shape in which a failure reaches a user: kind, cause, place and what to do next.

use std::fmt;
use std::ops::Deref;

use serde_json::json;

use super::{ErrorKind, Hash, Json, JsonMap, ResultSet, Span, Value, kind};

/// The key of the error detail that holds the results of a step that failed.
pub const RESULT_SET: &str = "result_set";

/// A `Result` whose error is Volley's own, unless another type is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, in the form in which it is shown to a user. It is built by chaining methods on
/// `Error::new`, and dereferences to `ErrorData`, which is boxed so that every `Result` stays
/// small.
#[derive(Clone, Debug)]
pub struct Error(Box<ErrorData>);

/// The contents of an `Error`.
#[derive(Clone, Debug)]
pub struct ErrorData {
    pub kind: ErrorKind,
    /// What went wrong, in words for a person.
    pub msg: String,
    /// Bolt's finer classification within a kind, such as `TASK_ERROR`.
    pub issue_code: Option<String>,
    /// Facts about the error that scripts and plans can read.
    pub details: JsonMap,
    /// The details that JSON cannot fully express, such as results, as a plan that catches the
    /// error sees them. Each also has its key in `details`.
    pub rich_details: Hash,
    /// What the user can do about the error.
    pub hint: Option<String>,
    /// The part of a user's file that the error points at.
    pub place: Option<Span>,
    /// The id of the run that this error ended.
    pub run_id: Option<String>,
    /// Further errors that were found together with this one. They have no `others` of their own.
    pub others: Vec<Error>,
}

impl Error {
    pub fn new(kind: ErrorKind, msg: impl Into<String>) -> Self {
        Self(Box::new(ErrorData {
            kind,
            msg: msg.into(),
            issue_code: None,
            details: JsonMap::new(),
            rich_details: Hash::new(),
            hint: None,
            place: None,
            run_id: None,
            others: Vec::new(),
        }))
    }

    /// Sets the hint, replacing any earlier one.
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Sets the hint if one is given, and otherwise keeps the present one.
    pub fn hint_if(self, hint: Option<String>) -> Self {
        match hint {
            Some(hint) => self.hint(hint),
            None => self,
        }
    }

    /// Sets the place of this error and of its `others`, except where a more exact one is already
    /// set.
    pub fn at(self, place: &Span) -> Self {
        self.map_each(|mut error| {
            error.0.place.get_or_insert_with(|| place.clone());
            error
        })
    }

    /// Like `at`, if a place is given.
    pub fn at_if(self, place: Option<&Span>) -> Self {
        match place {
            Some(place) => self.at(place),
            None => self,
        }
    }

    /// Attaches further errors, flattening any `others` that they have.
    pub fn with_others(mut self, others: impl IntoIterator<Item = Self>) -> Self {
        self.0.others.extend(others.into_iter().flat_map(Self::into_each));
        self
    }

    /// Splits the error into a list: first this error alone, and then each of its `others`.
    pub fn into_each(mut self) -> Vec<Self> {
        let others = std::mem::take(&mut self.0.others);
        std::iter::once(self).chain(others).collect()
    }

    /// Applies `change` to this error and to each of its `others`.
    pub fn map_each(mut self, change: impl Fn(Self) -> Self) -> Self {
        let others = std::mem::take(&mut self.0.others);
        change(self).with_others(others.into_iter().map(&change))
    }

    /// Sets the `issue_code`.
    pub fn code(mut self, issue_code: &str) -> Self {
        self.0.issue_code = Some(issue_code.into());
        self
    }

    /// Adds one entry to `details`.
    pub fn detail(mut self, key: &str, value: impl Into<Json>) -> Self {
        self.0.details.insert(key.to_owned(), value.into());
        self
    }

    /// Adds a detail that plans see as the value itself, and that output shows as its JSON.
    pub fn rich_detail(mut self, key: &str, value: Value) -> Self {
        // A step's results may be large, so they are converted to JSON only on demand.
        let is_results = key == RESULT_SET && matches!(value, Value::ResultSet(_));
        self = self.detail(key, if is_results { Json::Null } else { value.to_json() });
        self.0.rich_details.insert(key.to_owned(), value);
        self
    }

    /// Returns whether a connection failed because of the network or the host, which may yet come
    /// back. A refused login or host key will not.
    pub fn is_link_failure(&self) -> bool {
        self.kind == kind::CONNECT && self.issue_code.as_deref() == Some("CONNECT_ERROR")
    }

    /// Returns the results of the failed step, if this error reports a step's failure.
    pub fn results(&self) -> Option<&ResultSet> {
        if let Some(Value::ResultSet(results)) = self.rich_details.get(RESULT_SET) {
            Some(results)
        } else {
            None
        }
    }

    /// Records the id of the run that this error ended.
    pub fn in_run(mut self, id: &str) -> Self {
        self.0.run_id = Some(id.into());
        self
    }

    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Changes the error's fields directly.
    pub fn edit(mut self, edit: impl FnOnce(&mut ErrorData)) -> Self {
        edit(&mut self.0);
        self
    }

    /// Prefixes the message of this error, and of its `others`, with what was being done.
    pub fn context(self, doing: impl fmt::Display) -> Self {
        self.map_each(|mut error| {
            error.0.msg = format!("{doing}: {}", error.msg);
            error
        })
    }

    /// Returns Bolt's error object. The hint, the place and the `others` go in its `details`.
    pub fn to_json(&self) -> Json {
        let mut json = self.to_json_without_results();
        if let Some(results) = self.results() {
            json["details"][RESULT_SET] = results.to_json();
        }
        json
    }

    /// Returns `details`, with the results of a failed step filled in.
    pub fn whole_details(&self) -> JsonMap {
        let mut details = self.details.clone();
        details.extend(self.results().map(|results| (RESULT_SET.to_owned(), results.to_json())));
        details
    }

    /// Returns the same object as `to_json`, but without the results of a failed step.
    pub fn to_json_without_results(&self) -> Json {
        let mut details = self.details.clone();
        if self.results().is_some() {
            details.shift_remove(RESULT_SET);
        }
        if let Some(place) = &self.place {
            let (line, column) = place.line_column();
            details.insert("file".into(), place.source.name.clone().into());
            details.insert("line".into(), line.into());
            details.insert("column".into(), column.into());
        }
        if let Some(hint) = &self.hint {
            details.insert("hint".into(), hint.clone().into());
        }
        if !self.others.is_empty() {
            details.insert("others".into(), self.others.iter().map(Self::to_json).collect());
        }
        let mut error = json!({"kind": self.kind.as_str(), "msg": self.msg, "details": details});
        for (key, text) in [("issue_code", &self.issue_code), ("run_id", &self.run_id)] {
            if let Some(text) = text.as_deref() {
                error[key] = text.into();
            }
        }
        error
    }
}

impl Deref for Error {
    type Target = ErrorData;

    fn deref(&self) -> &ErrorData {
        &self.0
    }
}

/// A problem that is reported to the user, but does not stop the run.
#[derive(Clone, Debug)]
pub struct Warning {
    /// The name by which the `disable-warnings` setting turns this warning off.
    pub id: &'static str,
    pub msg: String,
    /// The error that `msg` was made from, if any. It has the place and the hint as separate
    /// fields.
    pub cause: Option<Error>,
}

impl Warning {
    pub fn new(id: &'static str, msg: impl Into<String>) -> Self {
        Self { id, msg: msg.into(), cause: None }
    }

    /// Turns an error into a warning, whose message includes the error's place and hint.
    pub fn from_error(id: &'static str, error: &Error) -> Self {
        let place = error.place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default();
        let hint = error.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
        Self { id, msg: format!("{place}{}{hint}", error.msg), cause: Some(error.clone()) }
    }
}
