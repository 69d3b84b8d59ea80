//! The Puppet language, as plans use it.
//!
//! `syntax` parses code, `analyze` checks it without running it, and `eval` runs it, with the
//! functions in `functions` and on the data in `value` and `types`. No input or output happens
//! here. The text of modules' functions and type aliases comes from a `DefinitionSource`, and
//! whatever acts on the world is left to a `Host`.

mod analyze;
mod definitions;
mod eval;
mod functions;
mod later_calls;
mod secrecy;
mod syntax;
#[cfg(test)]
mod tests;
mod types;
mod value;
mod variables;
mod visible_names;

pub use analyze::{Analysis, Finding, is_pure};
pub use definitions::{DefinitionSource, Definitions};
pub use eval::{Closure, Evaluator, Flow, FunctionCall, Host, RubyCall, Scope, Stop, read_member};
#[cfg(test)]
pub use functions::all_function_names;
pub use functions::{
    Declaration, Declarations, Effect, Function, FunctionTable, Property, deep_merge,
    find_declaration, follow, items, merge, new, segments,
};
pub use later_calls::may_call_after;
pub use syntax::{ApplyBlock, Block, Call, Definition, Expr, Lambda, Parameter, SourceText};
pub use syntax::{NameKind, UsedName};
pub use types::{ParameterType, Type};
pub use value::{
    Map, Regexp, ResourceInstance, ResourceState, SharedCollection, Value, VersionRange,
};
pub use variables::Variables;
pub use visible_names::VisibleNames;

use crate::model::{Error, kind};

/// Makes an error in Puppet code. The evaluator adds the place of the expression that raised it.
pub fn eval_error(msg: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(kind::PARAMETERS, msg).hint(hint)
}
