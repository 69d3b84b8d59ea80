//! The Puppet language, as plans use it. No input or output happens here: the text of functions
//! and type aliases comes from `Sources`, and whatever acts on the world is the `Host`'s.

mod definitions;
mod eval;
mod functions;
mod later_calls;
mod secrecy;
mod survey;
mod syntax;
#[cfg(test)]
mod tests;
mod types;
mod value;
mod variables;
mod visible;

pub use definitions::{Definitions, Sources};
pub use eval::{Closure, Flow, Host, Invocation, Machine, Scope, Stop, items};
pub(crate) use functions::usages;
pub use functions::{Usage, deep_merge, follow, merge, new, segments};
pub use later_calls::may_call_after;
pub use survey::{Sighting, Survey, is_pure};
pub use syntax::{Block, Call, Definition, Expr, Lambda, Text};
pub use types::{Declared, Type};
pub use value::{Map, Regexp, Shared, Value, VersionRange};
pub use variables::Variables;
pub use visible::VisibleNames;

use crate::model::{Error, kind};

/// A mistake in Puppet code. The evaluator adds its place.
pub fn fault(msg: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(kind::PARAMETERS, msg).hint(hint)
}
