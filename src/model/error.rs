//! The one shape in which a failure reaches a user: kind, cause, place and what to do next.

use std::fmt;
use std::ops::Deref;

use serde_json::json;

use super::{ErrorKind, Hash, Json, JsonMap, ResultSet, Span, Value};

/// The detail that holds the results of a step that failed.
pub const RESULT_SET: &str = "result_set";

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Boxed, so that the many `Result`s that carry it stay small.
#[derive(Clone, Debug)]
pub struct Error(Box<ErrorData>);

#[derive(Clone, Debug)]
pub struct ErrorData {
    pub kind: ErrorKind,
    pub msg: String,
    pub issue_code: Option<String>,
    pub details: JsonMap,
    /// Those of `details` that are more than JSON, as a plan that catches the error sees them.
    pub rich: Hash,
    pub hint: Option<String>,
    pub place: Option<Span>,
    /// Of the run that it ended.
    pub run_id: Option<String>,
    /// Those that were found together with it. They have no others of their own.
    pub others: Vec<Error>,
}

impl Error {
    pub fn new(kind: ErrorKind, msg: impl Into<String>) -> Self {
        Self(Box::new(ErrorData {
            kind,
            msg: msg.into(),
            issue_code: None,
            details: JsonMap::new(),
            rich: Hash::new(),
            hint: None,
            place: None,
            run_id: None,
            others: Vec::new(),
        }))
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    pub fn hint_if(self, hint: Option<String>) -> Self {
        hint.into_iter().fold(self, Self::hint)
    }

    /// Sets the place, unless a more exact one is already known.
    pub fn at(self, place: &Span) -> Self {
        self.map_each(|mut error| {
            error.0.place.get_or_insert_with(|| place.clone());
            error
        })
    }

    pub fn with_others(mut self, others: impl IntoIterator<Item = Self>) -> Self {
        self.0.others.extend(others.into_iter().flat_map(Self::into_each));
        self
    }

    /// This one by itself, and then its others.
    pub fn into_each(mut self) -> Vec<Self> {
        let others = std::mem::take(&mut self.0.others);
        std::iter::once(self).chain(others).collect()
    }

    pub fn map_each(mut self, change: impl Fn(Self) -> Self) -> Self {
        let others = std::mem::take(&mut self.0.others);
        change(self).with_others(others.into_iter().map(&change))
    }

    pub fn code(mut self, issue_code: &str) -> Self {
        self.0.issue_code = Some(issue_code.into());
        self
    }

    pub fn detail(mut self, key: &str, value: impl Into<Json>) -> Self {
        self.0.details.insert(key.to_owned(), value.into());
        self
    }

    pub fn rich_detail(mut self, key: &str, value: Value) -> Self {
        // A step's results may be large, and get their JSON only when it is asked for.
        let is_results = key == RESULT_SET && matches!(value, Value::ResultSet(_));
        self = self.detail(key, if is_results { Json::Null } else { value.to_json() });
        self.0.rich.insert(key.to_owned(), value);
        self
    }

    /// Those of the step whose failure this is.
    pub fn results(&self) -> Option<&ResultSet> {
        if let Some(Value::ResultSet(results)) = self.rich.get(RESULT_SET) {
            Some(results)
        } else {
            None
        }
    }

    pub fn in_run(mut self, id: &str) -> Self {
        self.0.run_id = Some(id.into());
        self
    }

    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub fn edit(mut self, edit: impl FnOnce(&mut ErrorData)) -> Self {
        edit(&mut self.0);
        self
    }

    /// Puts what was being done in front of the message.
    pub fn context(self, doing: impl fmt::Display) -> Self {
        self.map_each(|mut error| {
            error.0.msg = format!("{doing}: {}", error.msg);
            error
        })
    }

    /// Bolt's error object. The hint, the place and the others travel in `details`.
    pub fn to_json(&self) -> Json {
        let mut json = self.to_json_without_results();
        if let Some(results) = self.results() {
            json["details"][RESULT_SET] = results.to_json();
        }
        json
    }

    /// `details`, with a step's results in it.
    pub fn whole_details(&self) -> JsonMap {
        let mut details = self.details.clone();
        details.extend(self.results().map(|results| (RESULT_SET.to_owned(), results.to_json())));
        details
    }

    /// The same as `to_json`, but a step's results are left out.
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

/// Something odd that does not stop the run. `disable-warnings` takes the id.
#[derive(Clone, Debug)]
pub struct Warning {
    pub id: &'static str,
    pub msg: String,
    /// What `msg` was made from, if it has parts.
    pub cause: Option<Error>,
}

impl Warning {
    pub fn new(id: &'static str, msg: impl Into<String>) -> Self {
        Self { id, msg: msg.into(), cause: None }
    }

    /// Reports as a warning what would otherwise be an error, keeping its place and hint.
    pub fn from_error(id: &'static str, error: &Error) -> Self {
        let place = error.place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default();
        let hint = error.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
        Self { id, msg: format!("{place}{}{hint}", error.msg), cause: Some(error.clone()) }
    }
}
