//! The marks in a result's value for what is not known: what a journal did not keep, and what a dry
//! run did not try. They are plain JSON, so that they stay with a value wherever it is copied.

use serde_json::json;

use super::{Error, Hash, Json, JsonMap, Value, kind};

const OMITTED: &str = "_omitted";
const EXCERPT: &str = "excerpt";
const UNDETERMINED: &str = "undetermined";

#[derive(Clone, Debug)]
pub enum Gap {
    /// With why.
    Omitted(String),
    /// With what of its result is wanted.
    Untried(String),
}

impl Gap {
    /// `reader` is the expression, or the template.
    pub fn error(&self, reader: &str) -> Error {
        match self {
            Self::Omitted(why) => {
                let msg =
                    format!("{reader} needs a result that the journal left out, as it is {why}");
                Error::new(kind::NOT_RESUMABLE, msg)
                    .hint("start a new run, or mend the step to do without it")
            }
            Self::Untried(what) => Error::new(
                kind::UNDETERMINED,
                format!("it needs {what} of a step that was not tried"),
            ),
        }
    }

    /// What stands for it in JSON.
    pub fn mark(&self) -> Json {
        match self {
            Self::Omitted(why) => omitted(why, None),
            Self::Untried(_) => untried(false).into(),
        }
    }
}

/// A quick test that spares most maps the work of `marked`.
pub fn may_be_marked(entries: &Hash) -> bool {
    entries.len() <= 3 && (entries.contains_key(OMITTED) || entries.contains_key("noop"))
}

/// Its JSON, if it is itself a mark.
pub fn marked(value: &Value) -> Option<Json> {
    Some(value.to_json())
        .filter(|it| omission(it).is_some() || it.as_object().is_some_and(|it| is_untried(it, "")))
}

/// Stands for a field that is `why`, such as "sensitive". An `excerpt` is for people only.
pub fn omitted(why: &str, excerpt: Option<String>) -> Json {
    json!({OMITTED: why, EXCERPT: excerpt})
}

pub fn omission(field: &Json) -> Option<&str> {
    field.get(OMITTED).filter(|_| field.get(EXCERPT).is_some())?.as_str()
}

/// A field that was omitted, as it should be shown.
pub fn describe_omission(field: &Json) -> Option<String> {
    let note = format!("[not kept whole, as it is {}]", omission(field)?);
    Some(field[EXCERPT].as_str().map_or(note.clone(), |excerpt| format!("{note}\n{excerpt}")))
}

/// Why any part of it was omitted, if one was.
pub fn find_omission(json: &Json) -> Option<&str> {
    match json {
        Json::Array(items) => items.iter().find_map(find_omission),
        Json::Object(fields) => omission(json).or_else(|| fields.values().find_map(find_omission)),
        _ => None,
    }
}

/// Unless it `is_determined`, not even what it would have been given is known.
pub fn untried(is_determined: bool) -> JsonMap {
    let mut value =
        JsonMap::from_iter([("noop".into(), true.into()), ("changed".into(), false.into())]);
    value.extend((!is_determined).then(|| (UNDETERMINED.into(), true.into())));
    value
}

/// Whether the value is an untried action's, and says nothing true of this field.
pub fn is_untried(value: &JsonMap, field: &str) -> bool {
    let is_determined = !value.contains_key(UNDETERMINED);
    let is_known = match field {
        "changed" => is_determined,
        _ => ["noop", UNDETERMINED].contains(&field),
    };
    !is_known && value.contains_key("noop") && *value == untried(is_determined)
}
