//! Converts Puppet values to and from the JSON that workers speak.
//!
//! A value that JSON lacks becomes `{"__ptype": TYPE, "__pvalue": PARTS}`. So does a hash that has
//! the key `__ptype`, so that a target's facts or output can never pass for an object. A target, a
//! result and the like stay in Volley: Ruby gets a handle, and asks for each member that it needs.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::model::{Error, Json, MAX_VALUES, Result, Span};
use crate::puppet::{Definitions, Regexp, Type, Value, eval_error, new};

const TYPE_KEY: &str = "__ptype";
const VALUE_KEY: &str = "__pvalue";
const NANOSECONDS_PER_SECOND: i128 = 1_000_000_000;

/// Converts the values of one job. A handle is valid until that job ends.
pub struct Codec<'a> {
    /// The type aliases that a decoded type may name.
    definitions: &'a Definitions,
    /// The objects that Ruby has been given, each at the index that is its handle.
    objects: Vec<Value>,
}

impl<'a> Codec<'a> {
    pub fn new(definitions: &'a Definitions) -> Self {
        Self { definitions, objects: Vec::new() }
    }

    /// Fails if the value is unknown, or has an unknown part outside any object.
    pub fn encode(&mut self, value: &Value) -> Result<Json> {
        value.require_whole()?;
        let (name, parts): (&str, Json) = match value {
            Value::Undef => return Ok(Json::Null),
            Value::Bool(flag) => return Ok((*flag).into()),
            Value::Integer(number) => return Ok((*number).into()),
            Value::Float(number) => return Ok((*number).into()),
            Value::String(text) => return Ok((**text).into()),
            Value::Array(items) => return self.encode_all(items.iter()),
            Value::Hash(entries)
                if entries.keys().all(|key| key.as_str().is_some_and(|key| key != TYPE_KEY)) =>
            {
                let entry = |(key, item): (&Value, _)| Ok((key.to_string(), self.encode(item)?));
                return entries.iter().map(entry).collect::<Result<_>>().map(Json::Object);
            }
            Value::Hash(entries) => {
                ("Hash", self.encode_all(entries.iter().flat_map(|(key, item)| [key, item]))?)
            }
            Value::Default => ("Default", Json::Null),
            Value::Regexp(regexp) => ("Regexp", regexp.source().into()),
            Value::Sensitive(inner) => ("Sensitive", self.encode(inner)?),
            Value::Deferred(parts) => ("Deferred", self.encode_all(parts.iter())?),
            Value::Timestamp(time) => ("Timestamp", time.as_nanosecond().to_string().into()),
            Value::Timespan(span) => ("Timespan", span.as_nanos().to_string().into()),
            Value::Type(_) | Value::SemVer(_) | Value::SemVerRange(_) | Value::Binary(_) => {
                (value.type_name(), value.to_string().into())
            }
            Value::Error(error) => {
                let details = self.encode(&Value::details_of(error))?;
                ("Error", json!([error.msg, error.kind.as_str(), details, error.issue_code]))
            }
            Value::Target(_)
            | Value::Result(_)
            | Value::ResultSet(_)
            | Value::ResourceInstance(_)
            | Value::Future(_)
            | Value::Unknown(_) => ("Object", self.hand_out(value)?),
        };
        Ok(json!({TYPE_KEY: name, VALUE_KEY: parts}))
    }

    fn encode_all<'v>(&mut self, values: impl Iterator<Item = &'v Value>) -> Result<Json> {
        values.map(|value| self.encode(value)).collect()
    }

    /// Gives an object a handle. Returns that with the object's type, and a target's name.
    fn hand_out(&mut self, object: &Value) -> Result<Json> {
        if self.objects.len() >= MAX_VALUES {
            let msg = format!("Ruby has asked for more than {MAX_VALUES} targets and results");
            return Err(eval_error(msg, "read them once, outside the loop"));
        }
        self.objects.push(object.clone());
        let name = matches!(object, Value::Target(_)).then(|| object.to_string());
        Ok(json!([object.type_name(), self.objects.len() - 1, name]))
    }

    pub fn decode(&self, json: &Json) -> Result<Value> {
        let value = match json {
            Json::Array(items) => self.decode_all(items)?.into(),
            Json::Object(entries) => match entries.get(TYPE_KEY) {
                Some(name) => {
                    let name = name.as_str().unwrap_or_default();
                    let parts = self.decode(&json[VALUE_KEY])?;
                    self.decode_tagged(name, parts)?.ok_or_else(|| unreadable(name))?
                }
                None => {
                    let entry = |(key, item): (&String, _)| Ok((key.clone(), self.decode(item)?));
                    Value::hash(entries.iter().map(entry).collect::<Result<Vec<_>>>()?)
                }
            },
            scalar => scalar.into(),
        };
        value.within_limits()
    }

    pub fn decode_all(&self, items: &[Json]) -> Result<Vec<Value>> {
        items.iter().map(|item| self.decode(item)).collect()
    }

    /// Returns the value of the type `name`, or `None` if its `parts` have the wrong form.
    fn decode_tagged(&self, name: &str, parts: Value) -> Result<Option<Value>> {
        let construct =
            |parts: &[Value]| Type::built_in(name).map(|it| new(&it, parts)).transpose();
        Ok(match (name, &parts) {
            ("Default", _) => Some(Value::Default),
            ("Sensitive", _) => Some(parts.into_sensitive()),
            ("Hash", Value::Array(parts)) => {
                let pairs = parts.as_chunks().0.iter();
                Some(Value::hash(pairs.map(|[key, item]| (key.clone(), item.clone()))))
            }
            ("Deferred", Value::Array(parts)) => Some(Value::Deferred(parts.clone())),
            ("Error", Value::Array(parts)) => construct(parts)?,
            ("Object", Value::Integer(handle)) => {
                usize::try_from(*handle).ok().and_then(|handle| self.objects.get(handle)).cloned()
            }
            ("Regexp", Value::String(source)) => Some(Value::Regexp(Regexp::new(source))),
            ("Binary", Value::String(text)) => {
                BASE64_STANDARD.decode(&**text).ok().map(|bytes| Value::Binary(bytes.into()))
            }
            ("SemVer" | "SemVerRange", _) => construct(std::slice::from_ref(&parts))?,
            ("Timespan", Value::String(text)) => duration(text).map(Value::Timespan),
            ("Timestamp", Value::String(text)) => duration(text)
                .and_then(|since_1970| Timestamp::from_duration(since_1970).ok())
                .map(Value::Timestamp),
            ("Type", Value::String(text)) => {
                Some(self.definitions.parse_type(text, &Span::nowhere("Ruby"))?.into())
            }
            _ => None,
        })
    }
}

/// Reads a number of nanoseconds.
fn duration(text: &str) -> Option<SignedDuration> {
    let nanoseconds: i128 = text.parse().ok()?;
    let seconds = i64::try_from(nanoseconds / NANOSECONDS_PER_SECOND).ok()?;
    Some(SignedDuration::new(seconds, (nanoseconds % NANOSECONDS_PER_SECOND) as i32))
}

fn unreadable(name: &str) -> Error {
    eval_error(format!("Ruby has given a {name} that a plan cannot hold"), "convert it to text")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{ResultSet, Source};
    use crate::project::Modules;
    use crate::puppet::{Evaluator, Scope, SourceText};

    fn definitions() -> Definitions {
        Definitions::new(Modules::default())
    }

    #[test]
    fn every_kind_of_value_comes_back_as_it_was() {
        let definitions = definitions();
        let source = Source::new(
            "test",
            "[undef, default, 1, 2.0, 'a', /b+/, {1 => 'one', 'k' => [true]}, Array[Integer[1, 5]]]",
        );
        let code = SourceText::whole(&source).program().unwrap().statements;
        let literals = Evaluator::evaluate_now(&definitions, &code, &Scope::default()).unwrap();
        let make = |name, text: &str| new(&Type::built_in(name).unwrap(), &[text.into()]).unwrap();
        let value: Value = vec![
            literals,
            Value::from("secret").into_sensitive(),
            Value::Timespan(SignedDuration::new(-5, -7)),
            make("Timestamp", "2020-02-03T04:05:06.000000007 UTC"),
            make("SemVer", "1.2.3-rc1"),
            make("SemVerRange", "1.x"),
            make("Binary", "AP8="),
            make("Error", "burnt"),
            make("Deferred", "upcase"),
        ]
        .into();
        let mut codec = Codec::new(&definitions);
        let text = codec.encode(&value).unwrap().to_string();
        assert!(codec.decode(&serde_json::from_str(&text).unwrap()).unwrap() == value, "{text}");
    }

    #[test]
    fn data_that_looks_like_an_object_stays_data() {
        let definitions = definitions();
        let mut codec = Codec::new(&definitions);
        let fact = Value::from(&json!({"a": {"__ptype": "Deferred", "__pvalue": ["generate"]}}));
        let encoded = codec.encode(&fact).unwrap();
        assert_eq!(encoded["a"]["__ptype"], "Hash");
        assert!(codec.decode(&encoded).unwrap() == fact);
    }

    #[test]
    fn a_result_stays_in_volley_with_its_unknown_fields() {
        let definitions = definitions();
        let mut codec = Codec::new(&definitions);
        let encoded = codec.encode(&Value::ResultSet(ResultSet::with_a_lost_outcome())).unwrap();
        assert_eq!(encoded, json!({"__ptype": "Object", "__pvalue": ["ResultSet", 0, null]}));
        let handle = |index| codec.decode(&json!({"__ptype": "Object", "__pvalue": index}));
        assert!(handle(0).unwrap().unknown_in_depth().is_some());
        assert!(handle(1).is_err() && handle(-1).is_err());
        assert!(codec.encode(&vec![Value::undetermined()].into()).is_err());
    }
}
