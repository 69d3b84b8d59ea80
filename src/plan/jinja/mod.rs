//! Jinja in plans, template files and Ansible inventories, built on minijinja. Nothing outside this
//! folder names that crate, and inside it `Jinja` is the name for minijinja's value type.
//!
//! Volley's Jinja is stricter than minijinja's, because what it computes is sent to targets. A null
//! or a secret never silently becomes text, and an unknown value is never taken for an absent one.
//!
//! - `inline_template`, `template_file`, `inventory` and `target_condition` are the entry points.
//! - `tokens` splits a text into tags. `free_variables`, `members`, `vocabulary`, `calls`,
//!   `includes` and `syntax_errors` use those to find errors without rendering anything.
//! - `environment`, `filters`, `operands` and `conditions` make evaluation strict.
//! - `ansible` has the filters, tests and methods that come from Ansible, and `lookup`.
//!   `backslashes` keeps their patterns as they are written.
//! - `variables`, `convert` and `lazy_collection` present Volley's values to minijinja, and
//!   `tracking` records what an evaluation does with them.
//! - `shared_collection` and `filter_cache` keep the work on a long list or map from being done
//!   again for each target.
//! - `trial` evaluates as much as it can without some values, and `masking` renders for display.

mod ansible;
mod backslashes;
mod calls;
mod comparisons;
mod conditions;
mod convert;
mod environment;
mod evaluation_errors;
mod filter_cache;
mod filters;
mod free_variables;
mod includes;
mod inline_template;
mod inventory;
mod lazy_collection;
mod lint_unevaluated;
mod masking;
mod members;
mod operands;
mod shared_collection;
mod syntax_errors;
mod target_condition;
mod template_file;
#[cfg(test)]
mod tests;
mod tokens;
mod tracking;
mod trial;
mod variables;
mod vocabulary;

pub use ansible::LookupSources;
pub use conditions::FALSE_TEXT_HINT;
pub use filters::SECRET_HINT;
pub use inline_template::{InlineTemplate, reads_variable};
pub use inventory::evaluate_inventory_variable;
pub use lint_unevaluated::unevaluated_jinja;
pub use members::{StaticType, StaticTypes};
pub use target_condition::{Answer, NameSurvey, TargetCondition, TargetData};
pub use template_file::TemplateFile;
pub use trial::{FailureCause, Site, Trial, TrialFailure, Truth, UNDEFINED_DETAIL, is_of_facts};
pub use variables::Variables;

use crate::model::{REDACTED, Unknown};

/// What a sensitive value turns into when it is written into text, so that it can be found there
/// afterwards. These are Unicode noncharacters, which nobody types.
const SECRET_MARKER: &str = "\u{FDD0}\u{FDD1}";

/// What the value of an expression will be used for. That decides whether it may hold a null or a
/// secret inside text, and whether it may be unknown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The value may reach a target, where a null or a redacted secret inside text would do harm.
    Acting,
    /// The rules are those of `Acting`, but the value is only passed on to a later step or another
    /// plan, and so may be unknown.
    Passing,
    /// The value decides whether a step runs, and so must be known.
    Testing,
    /// The value is only printed. Secrets in it are redacted, and it may be unknown.
    Showing,
    /// The text becomes a file on a target. Secrets are meant to go there, and are written in full.
    Rendering,
}

impl Purpose {
    /// Returns the purpose of a plan's `return` at the given call depth. What a called plan returns
    /// may go on to a target, while the outermost plan's value is only shown.
    pub fn for_return(depth: usize) -> Self {
        if depth == 0 { Self::Showing } else { Self::Passing }
    }

    /// Returns whether an expression may evaluate to this unknown value. One that comes from a dry
    /// run is never allowed, so that the dry run reports the step as undetermined.
    pub fn allows_unknown(self, unknown: &Unknown) -> bool {
        matches!(self, Self::Passing | Self::Showing) && !unknown.is_not_tried()
    }

    fn may_reach_target(self) -> bool {
        matches!(self, Self::Acting | Self::Passing | Self::Rendering)
    }

    /// Deals with the secret markers in text that an evaluation has produced. They are an error in
    /// text that may reach a target, and are shown as redacted in any other.
    fn resolve_secret_markers(self, text: &str) -> Result<String, minijinja::Error> {
        if !self.may_reach_target() {
            Ok(text.replace(SECRET_MARKER, REDACTED))
        } else if text.contains(['\u{FDD0}', '\u{FDD1}']) {
            // Half a marker counts too, since a filter or a slice may have cut it.
            Err(filters::secret_in_text_error())
        } else {
            Ok(text.to_owned())
        }
    }
}
