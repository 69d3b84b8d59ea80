//! The tree that a YAML file is read into.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::model::{Json, JsonMap, Span, Value};

/// One YAML value and its place in the file. Lists and maps are shared, so any node is cheap to
/// clone.
#[derive(Clone)]
pub struct Node {
    pub data: Data,
    pub span: Span,
}

/// The content of a node: a scalar, a list or a map.
#[derive(Clone)]
pub enum Data {
    /// Null, a boolean, a number or a string. `spelling` is how a boolean or a number was typed,
    /// which matters where text was meant: `1.10`, `0755`, `no`.
    Scalar {
        value: Json,
        spelling: Option<String>,
        style: Style,
        /// Whether the value comes from a sensitive plugin reference.
        is_sensitive: bool,
    },
    List(Arc<[Node]>),
    Map(Arc<Map>),
}

/// How a string is written, which in a Bolt plan decides how it is evaluated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Plain,
    DoubleQuoted,
    /// The string is a block that follows `|`.
    Literal,
    /// The string is under Ansible's tag `!unsafe`, which keeps Jinja from being evaluated.
    Unsafe,
    /// The string is in single quotes, is a block that follows `>`, or comes from no file.
    Other,
}

/// The entries of a YAML map by key, in the order of the file.
pub type Map = IndexMap<String, Entry>;

/// One entry of a map: its value, and the place of its key.
#[derive(Clone)]
pub struct Entry {
    pub key: Span,
    pub value: Node,
}

impl Data {
    /// Wraps a map, and frees its spare capacity. Most maps have a key or two, and would otherwise
    /// keep room for several times as many.
    pub fn map(mut map: Map) -> Self {
        map.shrink_to_fit();
        Self::Map(Arc::new(map))
    }
}

impl Node {
    /// Makes a tree for data that has no file of its own. Every node gets `span` as its place.
    pub fn from_json(json: Json, span: &Span) -> Self {
        let data = match json {
            Json::Array(items) => {
                Data::List(items.into_iter().map(|item| Self::from_json(item, span)).collect())
            }
            Json::Object(entries) => Data::map(
                entries
                    .into_iter()
                    .map(|(key, item)| {
                        (key, Entry { key: span.clone(), value: Self::from_json(item, span) })
                    })
                    .collect(),
            ),
            value => {
                Data::Scalar { value, spelling: None, style: Style::Other, is_sensitive: false }
            }
        };
        Self { data, span: span.clone() }
    }

    pub fn to_json(&self) -> Json {
        match &self.data {
            Data::Scalar { value, .. } => value.clone(),
            Data::List(items) => items.iter().map(Self::to_json).collect(),
            Data::Map(_) => Json::Object(self.to_json_map()),
        }
    }

    /// Converts a map to JSON. Any other node becomes an empty object.
    pub fn to_json_map(&self) -> JsonMap {
        self.entries().map(|(key, entry)| (key.clone(), entry.value.to_json())).collect()
    }

    /// Converts the tree to a value in which each sensitive scalar is a `Sensitive`.
    pub fn to_value(&self) -> Value {
        match &self.data {
            Data::Scalar { value, .. } if self.is_sensitive() => {
                Value::from(value.clone()).into_sensitive()
            }
            Data::Scalar { value, .. } => value.clone().into(),
            Data::List(items) => Value::Array(items.iter().map(Self::to_value).collect()),
            Data::Map(map) => Value::Hash(
                map.iter().map(|(key, it)| (key.clone(), it.value.to_value())).collect(),
            ),
        }
    }

    pub fn is_sensitive(&self) -> bool {
        matches!(self.data, Data::Scalar { is_sensitive: true, .. })
    }

    pub fn scalar(&self) -> Option<&Json> {
        match &self.data {
            Data::Scalar { value, .. } => Some(value),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        self.scalar()?.as_str()
    }

    /// Returns a string, or a boolean or a number exactly as it was typed.
    pub fn as_typed(&self) -> Option<&str> {
        match &self.data {
            Data::Scalar { spelling: Some(spelling), .. } => Some(spelling),
            _ => self.as_str(),
        }
    }

    pub fn as_map(&self) -> Option<&Map> {
        match &self.data {
            Data::Map(map) => Some(map),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        self.scalar().is_some_and(Json::is_null)
    }

    /// Iterates over the entries of a map. Any other node has none.
    pub fn entries(&self) -> impl Iterator<Item = (&String, &Entry)> + Clone {
        self.as_map().into_iter().flatten()
    }

    /// Returns the value of a key, unless it is absent or null.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.as_map()?.get(key).map(|entry| &entry.value).filter(|value| !value.is_null())
    }

    /// Returns the first node, this one or any inside it, that passes the test.
    pub fn find(&self, test: &impl Fn(&Node) -> bool) -> Option<&Node> {
        if test(self) {
            return Some(self);
        }
        match &self.data {
            Data::Scalar { .. } => None,
            Data::List(items) => items.iter().find_map(|item| item.find(test)),
            Data::Map(map) => map.values().find_map(|entry| entry.value.find(test)),
        }
    }

    /// Returns whether this is a number that was probably meant as text, since it prints back as
    /// something else: the version `1.10`, the mode `0644`, the ports `22:22`.
    pub fn is_misread_number(&self) -> bool {
        match &self.data {
            Data::Scalar { value: Json::Number(number), spelling: Some(typed), .. } => {
                let printed = number.to_string();
                typed.chars().all(|c| c.is_ascii_digit() || ".:,".contains(c)) && *typed != printed
            }
            _ => false,
        }
    }
}

impl AsRef<Node> for Node {
    fn as_ref(&self) -> &Node {
        self
    }
}
