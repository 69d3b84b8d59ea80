//! The values that parameters and plans hold: JSON data, secrets, targets and results.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;

use super::result::SENSITIVE;
use super::{
    Error, Json, PartialHash, REDACTED, Result, ResultSet, Shared, Target, TargetResult, Unknown,
    json_text, kind,
};

/// A map from names to values, which keeps its keys in order.
pub type Hash = Shared<IndexMap<String, Value>>;
/// The items of an array.
pub type List = Shared<Vec<Value>>;

/// A value that a plan computes with, or passes to a task. It can hold all that JSON can, and also
/// what must not pass for plain data: secrets, targets, results, errors and unknown values.
#[derive(Clone)]
pub enum Value {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    String(String),
    Array(List),
    Hash(Hash),
    /// A secret, which is redacted wherever it is shown. It never directly holds another
    /// `Sensitive`.
    Sensitive(Box<Value>),
    Target(Arc<Target>),
    Result(Arc<TargetResult>),
    ResultSet(ResultSet),
    /// An error that a plan has caught or made.
    Error(Error),
    /// A value of a type that only the Puppet language has, such as a Timestamp. The first field is
    /// the plain value that the rest of Volley sees, and the second is the original.
    Foreign(Box<Value>, Arc<dyn Any + Send + Sync>),
    /// A value that is unknown. A plan may copy it and show it, but may neither decide on it nor
    /// send it to a target.
    Unknown(Arc<Unknown>),
    /// The value of a result, some of which is unknown.
    Partial(Arc<PartialHash>),
}

impl Value {
    /// Marks the value as a secret, unless it is one already.
    pub fn into_sensitive(self) -> Self {
        match self {
            Self::Sensitive(_) => self,
            plain => Self::Sensitive(Box::new(plain)),
        }
    }

    /// Returns the value inside a `Sensitive`, and any other value as it is.
    pub fn unwrapped(&self) -> &Self {
        match self {
            Self::Sensitive(inner) => inner,
            plain => plain,
        }
    }

    /// Replaces each `Sensitive` in lists and maps with what `replace` returns for its content.
    pub fn replace_secrets(self, replace: &mut impl FnMut(Self) -> Self) -> Self {
        match self {
            Self::Sensitive(secret) => replace(*secret),
            other => other.map_items(|item| item.replace_secrets(replace)),
        }
    }

    /// Changes each item of a list or a map. Any other value stays as it is.
    pub fn map_items(self, mut change: impl FnMut(Self) -> Self) -> Self {
        match self {
            Self::Array(items) => Self::Array(items.into_iter().map(change).collect()),
            Self::Hash(entries) => {
                Self::Hash(entries.into_iter().map(|(key, item)| (key, change(item))).collect())
            }
            other => other,
        }
    }

    /// Replaces foreign values with their plain forms, and results with the data that is the same
    /// whether or not they were replayed.
    pub fn plain(self) -> Self {
        match self {
            Self::Array(items) => Self::Array(items.into_iter().map(Self::plain).collect()),
            Self::Hash(entries) => {
                Self::Hash(entries.into_iter().map(|(key, it)| (key, it.plain())).collect())
            }
            Self::Sensitive(inner) => inner.plain().into_sensitive(),
            Self::Foreign(plain, _) => plain.plain(),
            Self::Result(result) => result.to_data().into(),
            Self::ResultSet(set) => {
                Self::Array(set.results().iter().map(|it| it.to_data().into()).collect())
            }
            other => other,
        }
    }

    /// Converts the value to the data that `to_json` shows, except that unknown parts stay unknown.
    pub fn into_data(self) -> Self {
        let entries = |entries: Hash| {
            Hash::from_iter(entries.into_iter().map(|(key, item)| (key, item.into_data())))
        };
        match self {
            _ if self.find_unknown().is_none() => self.to_json().into(),
            Self::Array(items) => Self::Array(items.into_iter().map(Self::into_data).collect()),
            Self::Hash(all) => Self::Hash(entries(all)),
            Self::Partial(partial) => Self::Partial(Arc::new(PartialHash {
                entries: entries(partial.entries.clone()),
                absent: partial.absent.clone(),
                shown: partial.shown.clone(),
            })),
            Self::Foreign(plain, _) => plain.into_data(),
            Self::Result(result) => {
                let mut data = Self::from(result.to_json());
                if let Self::Hash(all) = &mut data {
                    all.insert("value".into(), result.fields().into_data());
                }
                data
            }
            Self::ResultSet(set) => {
                Self::Array(set.results().iter().cloned().map(Self::Result).collect()).into_data()
            }
            Self::Error(error) => {
                let mut data = Self::from(error.to_json());
                if let Self::Hash(all) = &mut data
                    && let Some(Self::Hash(details)) = all.get_mut("details")
                {
                    details.extend(entries(error.rich_details.clone()));
                }
                data
            }
            other => other.find_unknown().map_or(other, Self::Unknown),
        }
    }

    /// Returns the description of the unknown value, if this value as a whole is unknown.
    pub fn as_unknown(&self) -> Option<&Arc<Unknown>> {
        match self {
            Self::Unknown(unknown) => Some(unknown),
            Self::Sensitive(inner) | Self::Foreign(inner, _) => inner.as_unknown(),
            _ => None,
        }
    }

    /// Returns an unknown part of the value, if there is any, even inside a result or an error.
    pub fn find_unknown(&self) -> Option<Arc<Unknown>> {
        match self {
            Self::Unknown(unknown) => Some(unknown.clone()),
            Self::Partial(partial) => {
                partial.entries.values().find_map(Self::find_unknown).or(partial.absent.clone())
            }
            Self::Array(items) => items.find_unknown(),
            Self::Hash(entries) => entries.find_unknown(),
            Self::Sensitive(inner) | Self::Foreign(inner, _) => inner.find_unknown(),
            Self::Result(result) => result.find_unknown(),
            Self::ResultSet(set) => set.find_unknown(),
            Self::Error(error) => error.rich_details.values().find_map(Self::find_unknown),
            _ => None,
        }
    }

    /// Fails if any part of the value is unknown.
    pub fn require_known(&self) -> Result<()> {
        self.find_unknown().map_or(Ok(()), |unknown| Err(unknown.error("this")))
    }

    /// Fails if the value holds text in which a secret has been replaced by its redacted form. A
    /// target would take that text for the secret.
    pub fn require_unredacted(&self) -> Result<()> {
        match self {
            Self::String(text) => Self::require_unredacted_text(text),
            Self::Array(items) => items.iter().try_for_each(Self::require_unredacted),
            Self::Hash(entries) => {
                entries.iter().filter(|(key, _)| *key != SENSITIVE).try_for_each(|(key, item)| {
                    Self::require_unredacted_text(key).and_then(|()| item.require_unredacted())
                })
            }
            Self::Sensitive(inner) | Self::Foreign(inner, _) => inner.require_unredacted(),
            _ => Ok(()),
        }
    }

    /// Does the check of `require_unredacted` on one text. It allows a result's `_sensitive` field,
    /// which is redacted on purpose, as in a report.
    pub fn require_unredacted_text(text: &str) -> Result<()> {
        let text = text.to_ascii_lowercase();
        let is_of_a_result = |at: usize| {
            text[..at].trim_end_matches(|c: char| !c.is_alphanumeric()).ends_with(SENSITIVE)
        };
        if text.match_indices(&REDACTED.to_ascii_lowercase()).all(|(at, _)| is_of_a_result(at)) {
            return Ok(());
        }
        let msg = format!("a sensitive value has become the text '{REDACTED}' on its way here");
        Err(Error::new(kind::EVALUATION, msg).hint(
            "pass it whole, in the environment or as a parameter; or unwrap it where the text is \
             made",
        ))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Returns whether this value, or any inside it, passes the test.
    pub fn any(&self, test: &impl Fn(&Value) -> bool) -> bool {
        test(self)
            || match self {
                Self::Array(items) => items.iter().any(|item| item.any(test)),
                Self::Hash(entries) => entries.values().any(|item| item.any(test)),
                Self::Partial(partial) => partial.entries.values().any(|item| item.any(test)),
                Self::Sensitive(inner) | Self::Foreign(inner, _) => inner.any(test),
                _ => false,
            }
    }

    /// Returns the text of every secret in the value.
    pub fn secrets(&self) -> Vec<String> {
        fn texts(json: Json) -> Vec<String> {
            match json {
                Json::Array(items) => items.into_iter().flat_map(texts).collect(),
                Json::Object(entries) => entries.into_values().flat_map(texts).collect(),
                Json::Null | Json::Bool(_) => Vec::new(),
                other => vec![json_text(&other)],
            }
        }
        match self {
            Self::Array(items) if items.contents().has_secret => {
                items.iter().flat_map(Self::secrets).collect()
            }
            Self::Hash(entries) if entries.contents().has_secret => {
                entries.values().flat_map(Self::secrets).collect()
            }
            Self::Partial(partial) => partial.entries.values().flat_map(Self::secrets).collect(),
            Self::Sensitive(inner) => texts(inner.to_clear_json()),
            Self::Foreign(plain, _) => plain.secrets(),
            _ => Vec::new(),
        }
    }

    /// Returns the target expressions that the value stands for. Fails if it cannot name targets.
    pub fn target_names(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        self.collect_target_names(&mut names)?;
        Ok(names)
    }

    fn collect_target_names(&self, names: &mut Vec<String>) -> Result<()> {
        match self {
            Self::String(text) => {
                Self::require_unredacted_text(text)?;
                names.push(text.clone());
            }
            Self::Target(target) => names.push(target.name.clone()),
            Self::Result(result) => names.push(result.target.name.clone()),
            Self::ResultSet(set) => {
                names.extend(set.results().iter().map(|it| it.target.name.clone()))
            }
            Self::Array(items) => {
                items.iter().try_for_each(|item| item.collect_target_names(names))?
            }
            Self::Unknown(unknown) => return Err(unknown.error("the choice of targets")),
            other => {
                let msg = format!("targets cannot be {}", other.type_name());
                return Err(Error::new(kind::EVALUATION, msg)
                    .hint("give names, groups, targets or results"));
            }
        }
        Ok(())
    }

    /// Returns the name that Puppet has for the value's type.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "Undef",
            Self::Bool(_) => "Boolean",
            Self::Integer(_) => "Integer",
            Self::Float(_) => "Float",
            Self::String(_) => "String",
            Self::Array(_) => "Array",
            Self::Hash(_) | Self::Partial(_) => "Hash",
            Self::Unknown(_) => "Any",
            Self::Sensitive(_) => "Sensitive",
            Self::Target(_) => "Target",
            Self::Result(result) if result.is_of_container() => "ContainerResult",
            Self::Result(_) => "Result",
            Self::ResultSet(_) => "ResultSet",
            Self::Error(_) => "Error",
            Self::Foreign(plain, _) => plain.type_name(),
        }
    }

    /// Converts the value to JSON for showing, with secrets redacted.
    pub fn to_json(&self) -> Json {
        self.json(false)
    }

    /// Converts the value to JSON for sending to a target, with secrets in clear text.
    pub fn to_clear_json(&self) -> Json {
        self.json(true)
    }

    fn json(&self, clear: bool) -> Json {
        match self {
            Self::Null => Json::Null,
            Self::Bool(flag) => (*flag).into(),
            Self::Integer(number) => (*number).into(),
            Self::Float(number) => (*number).into(),
            Self::String(text) => text.as_str().into(),
            Self::Array(items) => items.iter().map(|item| item.json(clear)).collect(),
            Self::Hash(entries) => Json::Object(
                entries.iter().map(|(key, item)| (key.clone(), item.json(clear))).collect(),
            ),
            Self::Sensitive(inner) if clear => inner.json(clear),
            Self::Sensitive(_) => REDACTED.into(),
            Self::Target(target) => target.name.as_str().into(),
            Self::Result(result) => result.to_json(),
            Self::ResultSet(set) => set.to_json(),
            Self::Error(error) => error.to_json(),
            Self::Foreign(plain, _) => plain.json(clear),
            Self::Unknown(unknown) => unknown.to_string().into(),
            Self::Partial(partial) => partial.shown.clone().into(),
        }
    }
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Bool(flag),
            Json::Number(number) => match number.as_i64() {
                Some(integer) => Self::Integer(integer),
                None => number.as_f64().map_or(Self::Null, Self::Float),
            },
            Json::String(text) => Self::String(text),
            Json::Array(items) => Self::Array(items.into_iter().map(Self::from).collect()),
            Json::Object(entries) => {
                Self::Hash(entries.into_iter().map(|(key, item)| (key, item.into())).collect())
            }
        }
    }
}

impl From<Unknown> for Value {
    fn from(unknown: Unknown) -> Self {
        Self::Unknown(Arc::new(unknown))
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

// A derived `Debug` would print secrets.
impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.to_json())
    }
}
