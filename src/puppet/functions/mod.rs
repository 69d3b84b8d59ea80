//! The table of the language's functions: those of Puppet itself and of its module stdlib.
//!
//! To add a function, write its body in the file for its subject, and add an entry to that file's
//! `FUNCTIONS`. No function here does any input or output except through the `Host`.

mod collections;
mod data;
mod encodings;
mod evaluation;
mod flags;
mod format;
mod hocon;
mod iteration;
mod merging;
mod new;
mod numbers;
mod objects;
mod paths;
mod patterns;
mod shell;
mod strings;
mod table;
mod yaml;

use futures_util::future::LocalBoxFuture;

pub use collections::to_hash;
pub use iteration::items;
pub use merging::{deep_merge, merge};
pub use new::new;
pub use paths::{follow, segments};
pub use table::{Declaration, Declarations, Effect, Function, FunctionTable, Property};

use super::eval::{Flow, FunctionCall};
use super::value::Value;
use crate::model::{Error, Result};

/// Every function that the language has without a host.
pub static BUILT_INS: FunctionTable<Implementation> = FunctionTable::new(&[
    iteration::FUNCTIONS,
    evaluation::FUNCTIONS,
    encodings::FUNCTIONS,
    flags::FUNCTIONS,
    shell::FUNCTIONS,
    collections::FUNCTIONS,
    strings::FUNCTIONS,
    patterns::FUNCTIONS,
    numbers::FUNCTIONS,
    data::FUNCTIONS,
]);

/// The table that stands in for a host's where there is no host.
pub static NO_FUNCTIONS: FunctionTable<()> = FunctionTable::new(&[]);

/// An entry of `BUILT_INS`.
type BuiltIn = Function<Implementation>;

/// The body of a built-in function.
pub enum Implementation {
    Plain(PlainBody),
    Evaluated(EvaluatedBody),
}

/// A body that needs only the values of its arguments. It is called through `call_plain`, so it
/// sees no lambda, and no unknown value unless one of its properties allows that.
type PlainBody = fn(&[Value]) -> Computed;

/// A body that gets the whole call, and so can run its lambda, read variables or jump.
type EvaluatedBody = for<'a> fn(FunctionCall<'a>) -> LocalBoxFuture<'a, Flow>;

/// The outcome of a plain function.
type Computed<T = Value> = Result<T, CallError>;

/// The reason why a plain function has no value.
pub enum CallError {
    /// The arguments do not fit the signature. `call_plain` words the error.
    Misuse,
    Failed(Error),
}

impl From<Error> for CallError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Makes the entry of a function that needs only its arguments, and is therefore pure.
const fn plain(signature: &'static str, body: PlainBody) -> BuiltIn {
    Function::new(signature, Effect::Pure, Implementation::Plain(body))
}

/// Makes the entry of a function that needs the whole call.
const fn evaluated(signature: &'static str, effect: Effect, body: EvaluatedBody) -> BuiltIn {
    Function::new(signature, effect, Implementation::Evaluated(body))
}

/// Looks a function up among the host's and the language's. A module's function is in neither.
pub fn find_declaration(
    host_functions: &dyn Declarations,
    name: &str,
) -> Option<&'static Declaration> {
    host_functions.declaration(name).or_else(|| BUILT_INS.declaration(name))
}

/// Returns the names of the built-in functions, and then those of the host's in alphabetical order.
pub fn all_function_names(host_functions: &dyn Declarations) -> Vec<&'static str> {
    let mut host_names = host_functions.names();
    host_names.sort_unstable();
    [BUILT_INS.names(), host_names].concat()
}

/// Runs a plain body, after doing what the function's properties ask for.
pub fn call_plain(call: &FunctionCall, body: PlainBody) -> Flow {
    let function = call.function;
    if call.lambda.is_some() {
        return Err(call.misuse().into());
    }
    if let Some(unknown) = unknown_input(function, &call.arguments) {
        return Ok(unknown);
    }
    if function.has(Property::EncodesText) {
        for argument in &call.arguments {
            argument.sendable_text()?;
        }
    }
    let outcome = if function.has(Property::BlankForUndef) {
        let blank = |value: &Value| if value.is_undef() { "".into() } else { value.clone() };
        body(&Vec::from_iter(call.arguments.iter().map(blank)))
    } else {
        body(&call.arguments)
    };
    outcome.map_err(|error| match error {
        CallError::Misuse => call.misuse().into(),
        CallError::Failed(error) => error.into(),
    })
}

/// Returns an unknown value if the function would read a part of its arguments that is not known.
fn unknown_input(function: &Declaration, arguments: &[Value]) -> Option<Value> {
    let reads_only_path = function.has(Property::ReadsOnlyPath);
    if reads_only_path || function.has(Property::ReadsOnlyKeys) {
        let must_be_known = |value: &&Value| match value {
            Value::Array(_) => false,
            Value::Hash(entries) => !reads_only_path && entries.require_keys().is_err(),
            _ => true,
        };
        Value::unknown_among(arguments.iter().filter(must_be_known))
    } else if function.has(Property::MovesItems) {
        Value::unknown_among(arguments)
    } else {
        Value::unknown_among(arguments).or_else(|| Value::unknown_within(arguments))
    }
}
