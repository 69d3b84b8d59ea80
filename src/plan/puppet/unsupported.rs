//! The functions that Volley knows only by name, so that it can say why it refuses them.

use super::functions::{Implementation, PlanFunction};
use crate::model::{Error, kind};
use crate::puppet::Effect;

pub const FUNCTIONS: &[PlanFunction] = &[
    unsupported("contain()", &CATALOG),
    unsupported("create_resources()", &CATALOG),
    unsupported("include()", &CATALOG),
    unsupported("inline_template()", &CATALOG),
    unsupported("template()", &CATALOG),
    unsupported("realize()", &CATALOG),
    unsupported("require()", &CATALOG),
    unsupported("run_container()", &CONTAINERS),
];

/// A part of Bolt or Puppet that some functions need, and that Volley does not have.
pub struct MissingFeature {
    name: &'static str,
    /// What the user can do instead.
    hint: &'static str,
}

const CATALOG: MissingFeature =
    MissingFeature { name: "Puppet's catalog", hint: "put it in `apply($targets) { ... }`" };
const CONTAINERS: MissingFeature = MissingFeature {
    name: "a container transport",
    hint: "run docker or podman on localhost with run_command",
};

const fn unsupported(signature: &'static str, feature: &'static MissingFeature) -> PlanFunction {
    PlanFunction::new(signature, Effect::Unsupported, Implementation::Unsupported(feature))
}

impl MissingFeature {
    /// Returns the error for a call of `function`, which needs this feature.
    pub fn refusal(&self, function: &str) -> Error {
        let msg = format!("{function} needs {}, which Volley does not have", self.name);
        Error::new(kind::UNSUPPORTED, msg).hint(self.hint)
    }
}
