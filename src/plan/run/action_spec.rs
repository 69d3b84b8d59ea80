//! Converts the `env_vars` of a command or a script, in a plan of either language.

use crate::exec::Environment;
use crate::model::{Hash, json_text};

/// Converts values to environment variables. A null leaves its variable unset, and any other value
/// that is not text becomes JSON.
pub fn variables(values: Hash) -> Environment {
    let values = values.into_iter().filter(|(_, value)| !value.is_null());
    values.map(|(name, value)| (name, json_text(&value.to_clear_json()))).collect()
}
