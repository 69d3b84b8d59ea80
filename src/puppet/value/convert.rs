//! Converts Puppet values to and from JSON and `model::Value`, which the rest of Volley uses.

use std::sync::Arc;

use super::{SharedCollection, Value};
use crate::model::{self, Json, JsonMap, Result, kind};

impl From<&Json> for Value {
    fn from(json: &Json) -> Self {
        match json {
            Json::Null => Self::Undef,
            Json::Bool(flag) => Self::Bool(*flag),
            Json::Number(number) => {
                number.as_i64().map_or_else(|| number.as_f64().into(), Self::Integer)
            }
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => items.iter().collect(),
            Json::Object(entries) => entries.into(),
        }
    }
}

impl From<&JsonMap> for Value {
    fn from(entries: &JsonMap) -> Self {
        Self::hash(entries.iter().map(|(key, item)| (key.as_str(), item.into())))
    }
}

impl From<&model::Value> for Value {
    fn from(value: &model::Value) -> Self {
        use model::Value as Model;
        match value {
            Model::Null => Self::Undef,
            Model::Bool(flag) => Self::Bool(*flag),
            Model::Integer(number) => Self::Integer(*number),
            Model::Float(number) => Self::Float(*number),
            Model::String(text) => text.as_str().into(),
            Model::Array(items) => Self::Array(SharedCollection::from_shared(items)),
            Model::Unknown(unknown) => Self::Unknown(unknown.clone()),
            Model::Partial(partial) => Self::Hash(SharedCollection::from_partial(partial)),
            // Otherwise it would count as true, and as not undef.
            Model::Sensitive(inner) if let Some(unknown) = inner.as_unknown() => {
                Self::derived_from(unknown)
            }
            Model::Hash(entries) => Self::Hash(SharedCollection::from_shared(entries)),
            Model::Sensitive(inner) => Self::from(&**inner).into_sensitive(),
            Model::Target(target) => Self::Target(target.clone()),
            Model::Result(result) => Self::Result(result.clone()),
            Model::ResultSet(set) => Self::ResultSet(set.clone()),
            Model::Error(error) => error.clone().into(),
            Model::Foreign(plain, own) => {
                own.downcast_ref().cloned().unwrap_or_else(|| (&**plain).into())
            }
        }
    }
}

impl Value {
    /// Converts a value that is only to be shown, or handed to a plan. A value that the model lacks
    /// travels as `Foreign`, and so comes back unchanged.
    pub fn to_model(&self) -> model::Value {
        use model::Value as Model;
        let foreign = |plain: Model| Model::Foreign(plain.into(), Arc::new(self.clone()));
        match self {
            Self::Undef => Model::Null,
            Self::Bool(flag) => Model::Bool(*flag),
            Self::Integer(number) => Model::Integer(*number),
            Self::Float(number) => Model::Float(*number),
            Self::String(text) => (**text).into(),
            Self::Array(items) => Model::Array(items.to_shared()),
            Self::Hash(entries) if let Some(partial) = entries.partial() => {
                Model::Partial(partial.clone())
            }
            Self::Hash(entries) if entries.has_only_string_keys() => {
                Model::Hash(entries.to_shared())
            }
            Self::Hash(entries) => foreign(Model::Hash(entries.to_shared())),
            Self::Sensitive(inner) => inner.to_model().into_sensitive(),
            Self::Target(target) => Model::Target(target.clone()),
            Self::Result(result) => Model::Result(result.clone()),
            Self::ResultSet(set) => Model::ResultSet(set.clone()),
            Self::Error(error) => Model::Error((**error).clone()),
            Self::Unknown(unknown) => Model::Unknown(unknown.clone()),
            Self::ResourceInstance(resource) => foreign(resource.to_hash().to_model()),
            other => foreign(Model::String(other.to_string())),
        }
    }

    /// Converts a value that goes to a target into plain data, with its secrets still marked as
    /// such. It fails if any part is unknown, or holds the redacted form of a secret.
    pub fn sendable(&self) -> Result<model::Value> {
        self.require_whole_in_depth()?;
        let data = self.to_model().plain();
        data.require_unredacted().map_err(|error| error.with_kind(kind::PARAMETERS))?;
        Ok(data)
    }

    /// Returns the value's text for a target. It fails if any part is unknown, or if the text would
    /// hold the redacted form of a secret.
    pub fn sendable_text(&self) -> Result<String> {
        self.require_whole_in_depth()?;
        let text = self.to_string();
        model::Value::require_unredacted_text(&text)
            .map_err(|error| error.with_kind(kind::PARAMETERS))?;
        Ok(text)
    }
}
