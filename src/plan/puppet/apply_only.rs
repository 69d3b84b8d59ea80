//! The functions that Puppet allows only in an apply block. A plan knows them by name, so that it
//! can say why it refuses them.

use super::functions::{Implementation, PlanFunction};
use crate::model::{Error, kind};
use crate::puppet::Effect;

pub const FUNCTIONS: &[PlanFunction] = &[
    apply_only("contain()"),
    apply_only("create_resources()"),
    apply_only("include()"),
    apply_only("inline_template()"),
    apply_only("realize()"),
    apply_only("require()"),
    apply_only("template()"),
];

const fn apply_only(signature: &'static str) -> PlanFunction {
    PlanFunction::new(signature, Effect::Unsupported, Implementation::ApplyOnly)
}

/// Returns the error for a call of one of these functions outside an apply block.
pub fn refusal(function: &str) -> Error {
    let for_templates = function.ends_with("template").then_some(", or use EPP with epp()");
    Error::new(kind::UNSUPPORTED, format!("{function} can only be used in an apply block"))
        .hint(format!("put it in `apply($targets) {{ ... }}`{}", for_templates.unwrap_or_default()))
}
