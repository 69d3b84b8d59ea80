//! The methods of Python's strings and dictionaries that templates commonly call. None of them
//! changes its value.

use minijinja::value::ValueKind;
use minijinja::{ErrorKind, State, Value as Jinja};

use super::Body::Reads;
use super::arguments::{as_text, wrong_type};
use super::{Call, Function, Parameters, Purpose, Result};
use crate::model::Value;
use crate::plan::jinja::convert::{as_rich_value, check_size, to_jinja};
use crate::plan::jinja::evaluation_errors::jinja_error;
use crate::plan::jinja::{filter_cache, tracking};

const TEXT_METHODS: &[Function] = &[
    Function::new("endswith", "suffix!", Reads(endswith)),
    Function::new("find", "sub!", Reads(find)),
    Function::new("join", "iterable!", Reads(join)),
    Function::new("lower", "", Reads(|call| Ok(Value::String(call.text()?.to_lowercase())))),
    Function::new("lstrip", "chars", Reads(|call| strip(call, &[End::Start]))),
    Function::new("replace", "old! new! count", Reads(replace)),
    Function::new("rsplit", "sep maxsplit", Reads(|call| split(call, End::Finish))),
    Function::new("rstrip", "chars", Reads(|call| strip(call, &[End::Finish]))),
    Function::new("split", "sep maxsplit", Reads(|call| split(call, End::Start))),
    Function::new("splitlines", "", Reads(splitlines)),
    Function::new("startswith", "prefix!", Reads(startswith)),
    Function::new("strip", "chars", Reads(|call| strip(call, &[End::Start, End::Finish]))),
    Function::new("upper", "", Reads(|call| Ok(Value::String(call.text()?.to_uppercase())))),
];
const MAP_METHODS: [&str; 4] = ["get", "items", "keys", "values"];

/// One end of a text.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Start,
    Finish,
}

/// Returns whether strings or maps have a method of this name.
pub fn is_method(name: &str) -> bool {
    MAP_METHODS.contains(&name) || TEXT_METHODS.iter().any(|method| method.name == name)
}

/// Calls a method that the value itself does not have.
pub fn call(
    state: &mut State,
    purpose: Purpose,
    receiver: &Jinja,
    name: &str,
    arguments: &[Jinja],
) -> Result<Jinja> {
    let secret = as_rich_value(receiver).filter(|it| matches!(it, Value::Sensitive(_)));
    let kind = secret.map_or(receiver.kind(), |secret| to_jinja(secret.unwrapped()).kind());
    match kind {
        ValueKind::Undefined => Err(ErrorKind::UndefinedError.into()),
        ValueKind::String if let Some(method) = TEXT_METHODS.iter().find(|it| it.name == name) => {
            method.call(state, purpose, receiver, arguments)
        }
        ValueKind::Map if MAP_METHODS.contains(&name) && !has_macro(receiver, name) => match secret
        {
            Some(secret) if name != "get" && purpose == Purpose::Rendering => {
                tracking::record_whole_use(secret);
                call_on_map(state, &to_jinja(&tracking::reveal_secrets(secret)), name, arguments)
            }
            Some(_) if name != "get" => {
                let hint = "ask for a member by its name, or go through the map in a template";
                Err(jinja_error("a sensitive map cannot be listed", hint))
            }
            _ if let Some(method) =
                MAP_METHODS.into_iter().find(|it| *it == name && name != "get") =>
            {
                let all = [std::slice::from_ref(receiver), arguments].concat();
                let list = |state: &mut State| call_on_map(state, receiver, name, arguments);
                filter_cache::apply(state, method, purpose, &all, list)
            }
            _ => call_on_map(state, receiver, name, arguments),
        },
        _ => Err(ErrorKind::UnknownMethod.into()),
    }
}

/// Returns whether a map, such as an imported template, has a macro of this name. minijinja does
/// not export the type of macros.
fn has_macro(map: &Jinja, name: &str) -> bool {
    let is_macro =
        |member: Jinja| member.as_object().is_some_and(|it| it.type_name().ends_with("::Macro"));
    // This look-up only asks what the member is, so it must not count as reading an unknown one.
    tracking::track(|| map.get_attr(name).is_ok_and(is_macro)).0
}

fn call_on_map(state: &State, map: &Jinja, name: &str, arguments: &[Jinja]) -> Result<Jinja> {
    if name == "get" {
        let arguments = Parameters("key! default").bind_values(name, arguments)?;
        let key = arguments.get("key").filter(|key| !key.is_undefined());
        let key = key.ok_or(ErrorKind::UndefinedError)?;
        // A target is looked up by its name, under which a map would have it.
        let found = match as_rich_value(key) {
            Some(Value::Target(target)) => map.get_attr(&target.name)?,
            Some(_) => return Err(jinja_error("this cannot be a key", "give text or a number")),
            None => map.get_item(key)?,
        };
        let default = || arguments.get("default").cloned().unwrap_or(Jinja::from(()));
        return Ok(if found.is_undefined() { default() } else { found });
    }
    Parameters("").bind_values(name, arguments)?;
    let entry = |key: Jinja| {
        state.consume_fuel(1)?;
        Ok(match name {
            "keys" => key,
            "values" => map.get_item(&key)?,
            _ => Jinja::from(vec![key.clone(), map.get_item(&key)?]),
        })
    };
    map.try_iter()?.map(entry).collect()
}

fn strip(call: &Call, ends: &[End]) -> Result<Value> {
    let chars = call.arguments.optional_text("chars")?;
    let is_stripped = |c: char| chars.as_ref().map_or(c.is_whitespace(), |chars| chars.contains(c));
    let text = call.text()?;
    let trim = |text, end: &End| match end {
        End::Start => str::trim_start_matches(text, is_stripped),
        End::Finish => str::trim_end_matches(text, is_stripped),
    };
    Ok(ends.iter().fold(text.as_str(), trim).into())
}

/// Splits a text from one end. Without a separator, it is split at each run of white space.
fn split(call: &Call, from: End) -> Result<Value> {
    let separator = call.arguments.optional_text("sep")?;
    if separator.as_deref() == Some("") {
        return Err(jinja_error("the separator is empty", "for the characters, use `| list`"));
    }
    let most = call.arguments.count("maxsplit")?.unwrap_or(usize::MAX);
    let text = call.text()?;
    let mut rest = text.as_str();
    let mut parts = Vec::new();
    loop {
        (call.charge)(1)?;
        if separator.is_none() {
            rest = if from == End::Start { rest.trim_start() } else { rest.trim_end() };
        }
        let halves = match (separator.as_deref(), from) {
            _ if parts.len() == most => None,
            (Some(separator), End::Start) => rest.split_once(separator),
            (Some(separator), End::Finish) => rest.rsplit_once(separator),
            (None, End::Start) => rest.split_once(char::is_whitespace),
            (None, End::Finish) => rest.rsplit_once(char::is_whitespace),
        };
        let Some((before, after)) = halves else { break };
        parts.push(Value::from(if from == End::Start { before } else { after }));
        rest = if from == End::Start { after } else { before };
    }
    if separator.is_some() || !rest.is_empty() {
        parts.push(rest.into());
    }
    if from == End::Finish {
        parts.reverse();
    }
    Ok(Value::Array(parts.into()))
}

fn splitlines(call: &Call) -> Result<Value> {
    let text = call.text()?.replace("\r\n", "\n");
    let lines = text.split_terminator(['\n', '\r']);
    (call.charge)(lines.clone().count() as u64)?;
    Ok(Value::Array(lines.map(Value::from).collect()))
}

fn startswith(call: &Call) -> Result<Value> {
    let text = call.text()?;
    Ok(Value::Bool(alternatives(call, "prefix")?.iter().any(|it| text.starts_with(it.as_str()))))
}

fn endswith(call: &Call) -> Result<Value> {
    let text = call.text()?;
    Ok(Value::Bool(alternatives(call, "suffix")?.iter().any(|it| text.ends_with(it.as_str()))))
}

/// Returns an argument that is one text or several.
fn alternatives(call: &Call, name: &str) -> Result<Vec<String>> {
    match call.arguments.get(name) {
        Some(Value::Array(items)) => items.iter().map(|item| as_text(item, name)).collect(),
        _ => Ok(vec![call.arguments.text(name, "")?]),
    }
}

/// Returns how many characters come before the first occurrence, or -1 if there is none.
fn find(call: &Call) -> Result<Value> {
    let text = call.text()?;
    let offset = text.find(&call.arguments.text("sub", "")?);
    Ok(Value::Integer(offset.map_or(-1, |offset| text[..offset].chars().count() as i64)))
}

fn replace(call: &Call) -> Result<Value> {
    let text = call.text()?;
    let old = call.arguments.text("old", "")?;
    let new = call.arguments.text("new", "")?;
    let most = call.arguments.count("count")?.unwrap_or(usize::MAX);
    check_size(text.matches(&old).take(most).count().saturating_mul(new.len()))?;
    Ok(Value::String(text.replacen(&old, &new, most)))
}

fn join(call: &Call) -> Result<Value> {
    let separator = call.text()?;
    let parts: Vec<String> = match call.arguments.get("iterable").unwrap_or(&Value::Null) {
        Value::Array(items) => {
            items.iter().map(|item| as_text(item, "each item")).collect::<Result<_>>()?
        }
        Value::Hash(entries) => entries.keys().cloned().collect(),
        other => return Err(wrong_type("its argument", other, "a list", "put it in brackets")),
    };
    check_size(parts.len().saturating_mul(separator.len()))?;
    Ok(Value::String(parts.join(&separator)))
}
