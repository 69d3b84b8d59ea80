//! Reads the hash of options that ends a call of a plan function.

use std::time::Duration;

use crate::model::{Hash, Result, closest};
use crate::plan::boolean_text::false_word;
use crate::puppet::{Map, Value, eval_error};

/// The longest duration that an option may give, which is a year.
const MAX_SECONDS: f64 = 365.0 * 86_400.0;

/// The options of a call that have not been read yet. Reading an option removes it, so what is
/// left at the end is what the function does not know. An option that is undef counts as absent.
#[derive(Default)]
pub struct Options(pub Map);

impl Options {
    /// Splits a call's arguments into the positional ones and the trailing hash, if there is one.
    pub fn split(arguments: &[Value]) -> (&[Value], Self) {
        match arguments {
            [positional @ .., Value::Hash(entries)] => (positional, Self((**entries).clone())),
            positional => (positional, Self::default()),
        }
    }

    /// Returns the trailing hash of a call's arguments, or no options if there is none.
    pub fn trailing(arguments: &[Value]) -> Self {
        Self::split(arguments).1
    }

    /// Takes an option of any type.
    pub fn take(&mut self, key: &str) -> Option<Value> {
        let mut value = self.0.shift_remove(&Value::from(key));
        // Without quotes, the word `default` is a value of its own, and not a string.
        if value.is_none() && key == "default" {
            value = self.0.shift_remove(&Value::Default);
        }
        value.filter(|value| !value.is_undef())
    }

    /// Takes an option's entries. Anything but a hash counts as having none.
    pub fn take_entries(&mut self, key: &str) -> Map {
        Self::trailing(self.take(key).as_slice()).0
    }

    /// Takes the keys that start with an underscore, which leaves a task's parameters.
    pub fn take_underscored(&mut self) -> Self {
        Self(self.0.extract_if(.., |key, _| key.to_string().starts_with('_')).collect())
    }

    /// Takes an option and converts it. `expected` describes the values that `convert` accepts.
    fn take_as<T>(
        &mut self,
        key: &str,
        expected: &str,
        convert: impl Fn(&Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.take(key).map(Value::known).transpose()? else { return Ok(None) };
        value.require_keys()?;
        convert(&value).map(Some).ok_or_else(|| {
            let msg = format!("'{key}' must be {expected}, not {}", value.describe());
            eval_error(msg, "convert it, or leave it out")
        })
    }

    /// Takes one of Bolt's flags. As in Bolt, anything but false and undef is true, but text that
    /// spells false is refused.
    pub fn flag(&mut self, key: &str) -> Result<bool> {
        let Some(value) = self.take(key).map(Value::known).transpose()? else { return Ok(false) };
        match value.as_str().and_then(false_word) {
            Some(word) => Err(eval_error(
                format!("'{key}' is the text '{word}', and any text counts as true"),
                "write false without quotes, or convert the text with Boolean()",
            )),
            None => Ok(value.is_true()),
        }
    }

    /// Takes an option that must be a Boolean, as the text 'false' would otherwise count as true.
    pub fn boolean(&mut self, key: &str) -> Result<Option<bool>> {
        self.take_as(key, "a Boolean", |value| match value {
            Value::Bool(flag) => Some(*flag),
            _ => None,
        })
    }

    pub fn number(&mut self, key: &str) -> Result<Option<f64>> {
        self.take_as(key, "a number", Value::as_number)
    }

    pub fn text(&mut self, key: &str) -> Result<Option<String>> {
        self.take_as(key, "a String", |value| value.as_str().map(str::to_owned))
    }

    pub fn seconds(&mut self, key: &str) -> Result<Option<Duration>> {
        self.take_as(key, "a number of seconds", seconds)
    }

    /// Takes an array. An absent one is empty.
    pub fn list(&mut self, key: &str) -> Result<Vec<Value>> {
        let items = self.take_as(key, "an Array", |value| match value {
            Value::Array(items) => Some(items.to_vec()),
            _ => None,
        })?;
        Ok(items.unwrap_or_default())
    }

    /// Takes an option that has options of its own.
    pub fn nested(&mut self, key: &str) -> Result<Option<Self>> {
        self.take_as(key, "a Hash", |value| match value {
            Value::Hash(entries) => Some(Self((**entries).clone())),
            _ => None,
        })
    }

    /// Takes a hash whose values go to a target. An absent one is empty.
    pub fn hash(&mut self, key: &str) -> Result<Hash> {
        self.nested(key)?.unwrap_or_default().sendable()
    }

    /// Returns the remaining entries as data for a target.
    pub fn sendable(&self) -> Result<Hash> {
        self.0.iter().map(|(key, value)| Ok((key.to_string(), value.sendable()?))).collect()
    }

    /// Fails if a remaining key looks like a misspelling of one of `known`.
    pub fn refuse_typos(&self, known: &[&str]) -> Result<()> {
        self.0.keys().try_for_each(|key| refuse_typo(&key.to_string(), known))
    }
}

/// Fails if the key looks like a misspelling of one of `known`. Bolt would ignore it, and the step
/// might then run as the wrong user, or for real instead of as a dry run.
pub fn refuse_typo(key: &str, known: &[&str]) -> Result<()> {
    match closest(key, known) {
        Some(near) if near != key => Err(eval_error(
            format!("there is no option '{key}'"),
            format!("did you mean '{near}'?"),
        )),
        _ => Ok(()),
    }
}

/// Reads a number of seconds. Returns `None` for anything else, or for a number out of range.
pub fn seconds(value: &Value) -> Option<Duration> {
    let seconds = value.as_number().filter(|seconds| (0.0..=MAX_SECONDS).contains(seconds))?;
    // The range admits -0.0.
    Some(Duration::from_secs_f64(seconds.abs()))
}
