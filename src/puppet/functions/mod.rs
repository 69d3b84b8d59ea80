//! The functions of Puppet and of its module stdlib that need nothing but their arguments.

mod collections;
mod data;
mod encodings;
mod flags;
mod format;
mod hocon;
mod merging;
mod new;
mod numbers;
mod objects;
mod paths;
mod patterns;
mod shell;
mod strings;
mod yaml;

pub use collections::to_hash;
pub use merging::{deep_merge, grow, grows, merge};
pub use new::new;
pub use numbers::number;
pub use objects::result_set;
pub use paths::{follow, segments};

use super::value::Value;
use super::{eval, eval_error};
use crate::model::{Error, Result};

/// How a function is called. It starts with the name and a bracket.
pub struct Usage(pub &'static str);

macro_rules! usages {
    ($($text:literal),+ $(,)?) => { &[$($crate::puppet::Usage($text)),+] };
}
pub(crate) use usages;

/// Gives `None` if the arguments do not fit.
type Family = fn(&str, &[Value]) -> Result<Option<Value>>;

const FAMILIES: [(&[Usage], Family); 8] = [
    (encodings::USAGES, encodings::call),
    (flags::USAGES, flags::call),
    (shell::USAGES, shell::call),
    (collections::USAGES, collections::call),
    (strings::USAGES, strings::call),
    (patterns::USAGES, patterns::call),
    (numbers::USAGES, numbers::call),
    (data::USAGES, data::call),
];

/// These do not look at all of a collection, so its other parts need not be known.
const SHALLOW: [&str; 6] = ["dig", "empty", "has_key", "keys", "length", "size"];

/// These only move a collection's items about, so a result among those need not be wholly known.
const REARRANGING: [&str; 15] = [
    "any2array",
    "concat",
    "deep_merge",
    "delete_at",
    "delete_undef_values",
    "flatten",
    "is_a",
    "pick",
    "pick_default",
    "reverse",
    "type",
    "union",
    "values",
    "values_at",
    "zip",
];

/// After one of these, the redacted form of a secret could not be told from text that is meant for a
/// target. So they refuse it at once.
const ENCODING: [&str; 11] = [
    "base64",
    "camelcase",
    "md5",
    "powershell_escape",
    "regexpescape",
    "sha1",
    "sha256",
    "shell_escape",
    "shell_join",
    "shell_split",
    "uriescape",
];

/// These are written for Puppet's older interface, which gives them an empty string for undef.
const BLANK_FOR_UNDEF: [&str; 8] =
    ["any2bool", "bool2num", "concat", "count", "delete", "pick_default", "str2bool", "member"];

impl Usage {
    pub fn name(&self) -> &'static str {
        self.0.split('(').next().unwrap_or_default()
    }

    /// Later releases of stdlib put `stdlib::` before its names.
    pub fn find<'a>(usages: &'a [Usage], name: &str) -> Option<&'a Usage> {
        let name = name.strip_prefix("stdlib::").unwrap_or(name);
        usages
            .iter()
            .find(|usage| usage.0.strip_prefix(name).is_some_and(|rest| rest.starts_with('(')))
    }

    pub fn misuse(&self, arguments: &[Value], has_block: bool) -> Error {
        let given = Vec::from_iter(arguments.iter().map(Value::type_name)).join(", ");
        let msg = format!(
            "{} cannot take ({given}){}",
            self.name(),
            if has_block { " and a lambda" } else { "" }
        );
        eval_error(msg, format!("write {}", self.0))
    }
}

fn tables() -> impl Iterator<Item = &'static [Usage]> {
    eval::USAGES.into_iter().chain(FAMILIES.map(|(usages, _)| usages))
}

/// The evaluator's own too.
pub fn all<'a>() -> impl Iterator<Item = &'a Usage> {
    tables().flat_map(|usages| -> &'a [Usage] { usages })
}

pub fn find(name: &str) -> Option<&'static Usage> {
    tables().find_map(|usages| Usage::find(usages, name))
}

pub fn call(usage: &Usage, arguments: &[Value]) -> Result<Value> {
    let name = usage.name();
    let is_spared = |value: &&Value| match value {
        Value::Hash(entries) => {
            SHALLOW.contains(&name) && (name == "dig" || entries.require_keys().is_ok())
        }
        other => SHALLOW.contains(&name) && matches!(other, Value::Array(_)),
    };
    if let Some(unknown) = Value::unknown_among(arguments.iter().filter(|it| !is_spared(it))) {
        return Ok(unknown);
    }
    if !SHALLOW.contains(&name)
        && !REARRANGING.contains(&name)
        && let Some(unknown) = Value::unknown_within(arguments)
    {
        return Ok(unknown);
    }
    if ENCODING.contains(&name) {
        arguments.iter().try_for_each(|argument| argument.sendable_text().map(drop))?;
    }
    let blank = |it: &Value| {
        if it.is_undef() && BLANK_FOR_UNDEF.contains(&name) { "".into() } else { it.clone() }
    };
    let given = Vec::from_iter(arguments.iter().map(blank));
    let family = FAMILIES.iter().find(|(usages, _)| Usage::find(usages, name).is_some());
    let value = family.map(|(_, call)| call(name, &given)).transpose()?.flatten();
    value.ok_or_else(|| usage.misuse(arguments, false))
}
