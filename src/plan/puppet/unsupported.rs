//! The functions that Volley knows only by name, so that it can say why it refuses them.

use super::functions::{Implementation, PlanFunction};
use crate::model::{Error, kind};
use crate::puppet::Effect;

pub const FUNCTIONS: &[PlanFunction] = &[
    unsupported("apply()", &CATALOG),
    unsupported("apply_prep()", &CATALOG),
    unsupported("contain()", &CATALOG),
    unsupported("create_resources()", &CATALOG),
    unsupported("get_resources()", &CATALOG),
    unsupported("include()", &CATALOG),
    unsupported("inline_template()", &ERB),
    unsupported("puppetdb_command()", &PUPPETDB),
    unsupported("puppetdb_fact()", &PUPPETDB),
    unsupported("puppetdb_query()", &PUPPETDB),
    unsupported("realize()", &CATALOG),
    unsupported("require()", &CATALOG),
    unsupported("resource()", &CATALOG),
    unsupported("set_resources()", &CATALOG),
    unsupported("template()", &ERB),
];

/// A part of Bolt or Puppet that some functions need, and that Volley does not have.
pub struct MissingFeature {
    name: &'static str,
    /// What the user can do instead.
    hint: &'static str,
}

const CATALOG: MissingFeature = MissingFeature {
    name: "Puppet's catalog",
    hint: "use a task such as `package`, `service` or `file`, or run `puppet apply` with \
           run_command",
};
const PUPPETDB: MissingFeature = MissingFeature {
    name: "PuppetDB",
    hint: "query it in a task for localhost, or pass the names in --targets",
};
const ERB: MissingFeature =
    MissingFeature { name: "Ruby", hint: "rewrite the template as EPP, and call epp()" };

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
