//! The filters, tests and methods that Ansible's users know, under Ansible's names and with its
//! arguments.
//!
//! Each is one `Function` in a table, and is written for Volley's own values. `Function::call`
//! applies the rules that hold for all of them, so that none can leak a secret, hide an unknown
//! value or escape the limit on work.

mod arguments;
mod choices;
mod collections;
mod json;
mod lookup;
mod methods;
mod patterns;
mod python_regex;
mod strings;
mod versions;
mod yaml;

pub use lookup::{LOOKUP, LookupSources, check_lookup_call};
pub use methods::is_method;

use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value as Jinja};

use super::convert::{check_size, from_jinja, to_jinja};
use super::evaluation_errors::{as_jinja_error, jinja_error};
use super::filters::add_cached_filter;
use super::{Purpose, tracking};
use crate::model::Value;
use arguments::{Arguments, Parameters};

type Result<T, E = Error> = std::result::Result<T, E>;

const FILTERS: [&[Function]; 6] = [
    choices::FILTERS,
    collections::FILTERS,
    json::FILTERS,
    patterns::FILTERS,
    strings::FILTERS,
    yaml::FILTERS,
];
const TESTS: [&[Function]; 2] = [patterns::TESTS, versions::TESTS];

/// How many bytes of text cost one unit of the limit on work.
const BYTES_PER_FUEL: usize = 64;

/// One filter, test or method.
pub struct Function {
    pub name: &'static str,
    parameters: Parameters,
    body: Body,
    /// Finds what is wrong with the arguments that are written as literals, before a run. It is
    /// given only those.
    check: fn(&Arguments) -> Result<()>,
}

/// What a function computes, and how much of its input and arguments it needs for that.
#[derive(Clone, Copy)]
enum Body {
    /// It reads all that it is given, which reaches it as plain data. If any part of that is
    /// sensitive or unknown, so is its value.
    Reads(fn(&Call) -> Result<Value>),
    /// It moves the items of lists and maps about. A sensitive or unknown item stays what it is,
    /// and does not affect the others.
    Rearranges(fn(&Call) -> Result<Value>),
    /// It returns one of the values that it is given, which may be undefined, as it is.
    Chooses(fn(&Jinja, &Arguments<Jinja>) -> Result<Jinja>),
}

/// What one call of a function is given.
struct Call<'a> {
    input: Value,
    arguments: Arguments,
    /// Counts units of work against the evaluation's limit, and fails once that is reached.
    charge: &'a dyn Fn(u64) -> Result<()>,
}

/// Adds all the filters, tests and methods to an environment.
pub fn install(environment: &mut Environment<'static>, purpose: Purpose) {
    for filter in filters() {
        add_cached_filter(environment, purpose, filter.name, move |state, arguments| {
            filter.call(state, purpose, &arguments[0], &arguments[1..])
        });
    }
    for test in tests() {
        let call = move |state: &State, input: Jinja, rest: Rest<ValueOrKwargs>| {
            test.call(state, purpose, &input, &rest.into_values()).map(|it| it.is_true())
        };
        environment.add_test(test.name, call);
    }
    environment.set_unknown_method_callback(move |state, receiver, name, arguments| {
        methods::call(state, purpose, receiver, name, arguments)
    });
}

pub fn filters() -> impl Iterator<Item = &'static Function> {
    FILTERS.into_iter().flatten()
}

pub fn tests() -> impl Iterator<Item = &'static Function> {
    TESTS.into_iter().flatten()
}

/// Returns whether the filter or the test of this name takes a regular expression.
pub fn takes_pattern(name: &str) -> bool {
    let mut functions = patterns::FILTERS.iter().chain(patterns::TESTS);
    functions.any(|function| function.name == name && !function.parameters.is_empty())
}

impl Function {
    const fn new(name: &'static str, parameters: &'static str, body: Body) -> Self {
        Self { name, parameters: Parameters(parameters), body, check: |_| Ok(()) }
    }

    const fn checked_by(self, check: fn(&Arguments) -> Result<()>) -> Self {
        Self { check, ..self }
    }

    /// Checks a call as it is written. An argument is `None` unless it is a literal.
    pub fn check_call(
        &self,
        positional: Vec<Option<Value>>,
        named: Vec<(String, Option<Value>)>,
    ) -> Result<()> {
        (self.check)(&self.parameters.bind(self.name, positional, named)?.literals())
    }

    fn call(
        &self,
        state: &State,
        purpose: Purpose,
        input: &Jinja,
        arguments: &[Jinja],
    ) -> Result<Jinja> {
        let arguments = self.parameters.bind_values(self.name, arguments)?;
        let (compute, reads_all) = match self.body {
            Body::Chooses(choose) => return choose(input, &arguments),
            Body::Reads(compute) => (compute, true),
            Body::Rearranges(compute) => (compute, false),
        };
        let mut has_secret = false;
        let mut prepare = |value: &Jinja| -> Result<Value> {
            let value = from_jinja(value, &refuse_lost_secret)?;
            state.consume_fuel(weight(&value))?;
            if !reads_all {
                has_secret |= matches!(value, Value::Sensitive(_));
                return Ok(if let Value::Sensitive(inner) = value { *inner } else { value });
            }
            require_known(&value)?;
            value.require_unredacted().map_err(as_jinja_error)?;
            has_secret |= value.any(&|it| matches!(it, Value::Sensitive(_)));
            Ok(value.plain().to_clear_json().into())
        };
        let input = prepare(input)?;
        let arguments = arguments.try_map(|argument| prepare(&argument))?;
        let charge = |fuel: u64| state.consume_fuel(fuel);
        let value = match compute(&Call { input, arguments, charge: &charge }) {
            Err(error) if has_secret && error.kind() == ErrorKind::InvalidOperation => {
                let msg = format!("{} failed on a sensitive value", self.name);
                let hint = "the reason could reveal it; try it with a value that is no secret";
                return Err(jinja_error(msg, hint));
            }
            outcome => outcome?,
        };
        if let Value::String(text) = &value {
            check_size(text.len())?;
        }
        state.consume_fuel(weight(&value))?;
        Ok(to_jinja(&match (has_secret, purpose) {
            (false, _) => value,
            (true, Purpose::Rendering) => {
                tracking::record_revealed_secret();
                value
            }
            (true, _) => value.into_sensitive(),
        }))
    }
}

impl Call<'_> {
    /// Returns the input as text, which a number can be too.
    fn text(&self) -> Result<String> {
        arguments::as_text(&self.input, "its input")
    }
}

/// Fails if a secret has been written into this text, and has left its marker there. A function
/// would otherwise work on the marker, and could change it beyond recognition.
fn refuse_lost_secret(text: &str) -> Result<String> {
    Purpose::Acting.resolve_secret_markers(text)
}

/// Fails if any part of a value is unknown, and makes the whole evaluation depend on that part.
fn require_known(value: &Value) -> Result<()> {
    match value.find_unknown() {
        Some(unknown) => {
            tracking::record_read(&unknown);
            Err(ErrorKind::UndefinedError.into())
        }
        None => Ok(()),
    }
}

/// Returns the work that it takes to copy a value.
fn weight(value: &Value) -> u64 {
    let of_text = |text: &str| (text.len() / BYTES_PER_FUEL) as u64;
    1 + match value {
        Value::String(text) => of_text(text),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Hash(entries) => entries.iter().map(|(key, it)| of_text(key) + weight(it)).sum(),
        Value::Sensitive(inner) => weight(inner),
        Value::ResultSet(set) => set.results().len() as u64,
        _ => 0,
    }
}
