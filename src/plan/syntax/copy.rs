//! The keys of a `copy` step, beside its source.

use super::expr::{Entries, Entry, Expr, ScalarMode};
use super::parse_context::ParseContext;
use crate::exec::CopyOptions;
use crate::model::{Error, Result, Value};
use crate::plan::jinja::Purpose;
use crate::plan::scope::Scope;
use crate::yaml::Node;

/// Parses the destination, and those of the other keys that the step has.
pub fn parse_copy_options(step: &Node, what: &str, context: &ParseContext) -> Entries {
    let value = Expr::parse_required_text(step, what, "destination", context);
    let mut entries =
        vec![Entry { name: "destination".into(), key_span: step.span.clone(), value }];
    for (key, entry) in step.entries().filter(|(_, entry)| !entry.value.is_null()) {
        let value = match key.as_str() {
            "mode" | "owner" | "group" | "validate" => {
                Expr::parse(&entry.value, context, ScalarMode::Text)
            }
            name @ ("backup" | "show_diff" | "delete") => {
                Expr::parse_condition(&entry.value, name, context)
            }
            _ => continue,
        };
        entries.push(Entry { name: key.to_string(), key_span: entry.key.clone(), value });
    }
    Entries(entries)
}

/// Evaluates these keys. One whose value is null counts as not given.
pub fn evaluate_copy_options<'a>(
    entries: impl IntoIterator<Item = &'a Entry>,
    scope: &Scope,
) -> Result<CopyOptions> {
    let mut options = CopyOptions::default();
    for entry in entries {
        if entry.name == "destination" {
            options.destination = entry.value.text(scope)?;
            continue;
        }
        let value = entry.value.evaluate(scope, Purpose::Acting)?;
        let is_sendable = value.require_known().and_then(|()| value.require_unredacted());
        is_sendable.map_err(|error| error.at(&entry.value.span))?;
        match entry.name.as_str() {
            _ if value.is_null() => {}
            "mode" => options.mode = Some(mode(entry, &value)?),
            "owner" => options.owner = Some(account(entry, &value)?),
            "group" => options.group = Some(account(entry, &value)?),
            "validate" => options.validate = Some(validator(entry, &value)?),
            "backup" => options.backup = flag(entry, &value)?,
            "show_diff" => options.show_diff = Some(flag(entry, &value)?),
            _ => options.delete = flag(entry, &value)?,
        }
    }
    Ok(options)
}

fn must_be(entry: &Entry, wanted: &str) -> Error {
    entry.value.error(format!("'{}' must be {wanted}", entry.name))
}

/// A number is refused, since YAML has by then read 0644 as 420.
fn mode(entry: &Entry, value: &Value) -> Result<u32> {
    if let Value::String(text) = value
        && (3..=4).contains(&text.len())
        && !text.starts_with('+')
        && let Ok(mode) = u32::from_str_radix(text, 8)
    {
        return Ok(mode);
    }
    Err(must_be(entry, "text with three or four octal digits")
        .hint("write it as 0644, and in a variable as '0644'"))
}

fn account(entry: &Entry, value: &Value) -> Result<String> {
    let is_name = |text: &str| {
        !text.is_empty()
            && !text.starts_with('-')
            && !text.contains(|c: char| c == ':' || c.is_control())
    };
    match value {
        Value::Integer(id) if u32::try_from(*id).is_ok() => Ok(id.to_string()),
        Value::String(text) if is_name(text) => Ok(text.clone()),
        _ => Err(must_be(entry, "a name or a number").hint("give `owner` and `group` separately")),
    }
}

fn validator(entry: &Entry, value: &Value) -> Result<String> {
    match value {
        Value::String(command) if command.replace("%%s", "").contains("%s") => Ok(command.clone()),
        _ => Err(must_be(entry, "a command with %s, which stands for the file to check")
            .hint("name the new file in the command, as in `nginx -t -c %s`")),
    }
}

fn flag(entry: &Entry, value: &Value) -> Result<bool> {
    match value {
        Value::Bool(flag) => Ok(*flag),
        _ => Err(must_be(entry, "true or false").hint("compare the value with ==")),
    }
}
