//! Matches a call's arguments to a function's parameters, by position or by name as Python does,
//! and reads each as the type that is needed.

use minijinja::Value as Jinja;

use super::Result;
use super::json::python_float;
use crate::model::{Value, did_you_mean};
use crate::plan::boolean_text::parse_boolean;
use crate::plan::jinja::evaluation_errors::jinja_error;

/// The names of a function's parameters after its input, separated by spaces. One that ends in `!`
/// is required. A `*` takes all further positional arguments, so those after it must be named.
#[derive(Clone, Copy)]
pub struct Parameters(pub(super) &'static str);

/// The arguments of one call.
pub struct Arguments<T = Value> {
    by_name: Vec<(&'static str, T)>,
    /// The positional arguments that a `*` has taken.
    pub rest: Vec<T>,
}

impl Parameters {
    pub(super) fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// Binds the arguments as minijinja passes them, with the named ones in a last value.
    pub(super) fn bind_values(self, function: &str, values: &[Jinja]) -> Result<Arguments<Jinja>> {
        let mut positional = values.to_vec();
        let mut named = Vec::new();
        if let Some(keywords) = positional.pop_if(|last| last.is_kwargs()) {
            for name in keywords.try_iter()? {
                named.push((name.to_string(), keywords.get_item(&name)?));
            }
        }
        self.bind(function, positional, named)
    }

    pub(super) fn bind<T>(
        self,
        function: &str,
        positional: Vec<T>,
        named: Vec<(String, T)>,
    ) -> Result<Arguments<T>> {
        let all = self.0.split_whitespace().map(|name| name.trim_end_matches('!'));
        let names = Vec::from_iter(all.clone().filter(|name| *name != "*"));
        let usage = match names.as_slice() {
            [] => "it takes no arguments".to_owned(),
            _ => format!("it takes {}", names.join(", ")),
        };
        let mut positional = positional.into_iter();
        let by_name = Vec::from_iter(all.take_while(|name| *name != "*").zip(&mut positional));
        let mut arguments = Arguments { by_name, rest: positional.collect() };
        if !arguments.rest.is_empty() && !self.0.contains('*') {
            return Err(jinja_error(format!("{function} is given too many arguments"), &usage));
        }
        for (given, value) in named {
            let Some(name) = names.iter().find(|name| **name == given) else {
                let hint = did_you_mean(&given, names.iter().copied(), usage);
                return Err(jinja_error(format!("{function} has no argument '{given}'"), &hint));
            };
            if arguments.get(name).is_some() {
                return Err(jinja_error(format!("{function} is given '{name}' twice"), &usage));
            }
            arguments.by_name.push((name, value));
        }
        let mut required = self.0.split_whitespace().filter_map(|name| name.strip_suffix('!'));
        match required.find(|name| arguments.get(name).is_none()) {
            Some(name) => Err(jinja_error(format!("{function} needs '{name}'"), &usage)),
            None => Ok(arguments),
        }
    }
}

impl<T> Arguments<T> {
    pub fn get(&self, name: &str) -> Option<&T> {
        self.by_name.iter().find(|(given, _)| *given == name).map(|(_, value)| value)
    }

    pub fn try_map<U>(self, mut convert: impl FnMut(T) -> Result<U>) -> Result<Arguments<U>> {
        let by_name = self.by_name.into_iter().map(|(name, value)| Ok((name, convert(value)?)));
        let by_name = by_name.collect::<Result<_>>()?;
        Ok(Arguments { by_name, rest: self.rest.into_iter().map(convert).collect::<Result<_>>()? })
    }
}

impl Arguments<Option<Value>> {
    /// Leaves out the arguments whose values are not known yet.
    pub fn literals(self) -> Arguments {
        let by_name = self.by_name.into_iter().filter_map(|(name, value)| Some((name, value?)));
        Arguments { by_name: by_name.collect(), rest: self.rest.into_iter().flatten().collect() }
    }
}

impl Arguments {
    /// Returns an argument, unless it is absent or null.
    pub fn given(&self, name: &str) -> Option<&Value> {
        self.get(name).filter(|value| !value.is_null())
    }

    /// Returns an argument as text, or `default` if it is absent. A null is an error.
    pub fn text(&self, name: &str, default: &str) -> Result<String> {
        self.get(name).map_or(Ok(default.to_owned()), |value| as_text(value, name))
    }

    /// Returns an argument as text, unless it is absent or null.
    pub fn optional_text(&self, name: &str) -> Result<Option<String>> {
        self.given(name).map(|value| as_text(value, name)).transpose()
    }

    /// Returns an argument that is one of a few words. The first of them is its default.
    pub fn choice(&self, name: &str, words: &[&'static str]) -> Result<&'static str> {
        let given = self.optional_text(name)?;
        let found = words.iter().find(|word| given.as_ref().is_none_or(|given| given == **word));
        found.copied().ok_or_else(|| {
            let msg = format!("{name} cannot be '{}'", given.as_deref().unwrap_or_default());
            jinja_error(msg, &format!("choose one of {}", words.join(", ")))
        })
    }

    /// Returns a switch. Text is read as by the filter `bool`, so that `'false'` is false.
    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        let parsed = match self.given(name) {
            None => Some(default),
            Some(Value::Bool(flag)) => Some(*flag),
            Some(Value::Integer(number)) => Some(*number != 0),
            Some(Value::String(text)) => parse_boolean(text),
            Some(_) => None,
        };
        parsed.ok_or_else(|| {
            jinja_error(format!("{name} is neither true nor false"), "give true or false")
        })
    }

    /// Returns a number of things. As in Python, a negative one stands for no limit, like none.
    pub fn count(&self, name: &str) -> Result<Option<usize>> {
        match self.given(name) {
            None => Ok(None),
            Some(Value::Integer(number)) => Ok(usize::try_from(*number).ok()),
            Some(other) => Err(wrong_type(name, other, "a whole number", "read it with `| int`")),
        }
    }
}

/// Returns a string, or a number as Python prints it. `role` is what an error calls the value.
pub fn as_text(value: &Value, role: &str) -> Result<String> {
    let hint = match value {
        Value::String(text) => return Ok(text.clone()),
        Value::Integer(number) => return Ok(number.to_string()),
        Value::Float(number) => return Ok(python_float(*number)),
        Value::Null => "guard the step with `when`, or use `| default('...', true)`",
        Value::Array(_) => "use `map` for each item, or make one text with `join` or `to_json`",
        _ => "make text of it with `to_json` or `string`",
    };
    Err(wrong_type(role, value, "text", hint))
}

pub fn wrong_type(role: &str, value: &Value, wanted: &str, hint: &str) -> minijinja::Error {
    let found = match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Integer(_) | Value::Float(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) | Value::ResultSet(_) => "a list",
        Value::Hash(_) | Value::Partial(_) => "a map",
        Value::Target(_) => "a target",
        Value::Result(_) => "a result",
        Value::Sensitive(_) => "sensitive",
        Value::Error(_) | Value::Foreign(..) | Value::Unknown(_) => "something else",
    };
    jinja_error(format!("{role} must be {wanted}, and is {found}"), hint)
}
