//! The functions that read and write JSON, YAML and HOCON.

use super::CallError::Misuse;
use super::Property::WritesText;
use super::{BuiltIn, Computed, hocon, plain, yaml};
use crate::model::{Json, Source};
use crate::puppet::eval_error;
use crate::puppet::value::Value;

pub const FUNCTIONS: &[BuiltIn] = &[
    plain("parsehocon(text, [default])", |arguments| parse(arguments, "HOCON", hocon::parse)),
    plain("parsejson(text, [default])", |arguments| parse(arguments, "JSON", read_json)),
    plain("parseyaml(text, [default])", |arguments| parse(arguments, "YAML", read_yaml)),
    plain("to_json(value)", to_json).with(&[WritesText]),
    plain("to_json_pretty(value, [skip_undef])", to_json_pretty).with(&[WritesText]),
    plain("to_yaml(value, [options])", to_yaml).with(&[WritesText]),
];

/// Parses the first argument with `read`, and falls back on the second. No error quotes the text,
/// since it may be secret.
fn parse(arguments: &[Value], language: &str, read: fn(&str) -> Result<Json, String>) -> Computed {
    let ([text] | [text, _]) = arguments else { return Err(Misuse) };
    match (text.as_str().map(read), arguments.get(1)) {
        (Some(Ok(json)), _) => Ok((&json).into()),
        (_, Some(default)) => Ok(default.clone()),
        (Some(Err(reason)), None) => {
            let hint = "give a default as the second argument, or fix the text";
            Err(eval_error(format!("this text is not {language}: {reason}"), hint).into())
        }
        (None, None) => Err(Misuse),
    }
}

fn read_json(text: &str) -> Result<Json, String> {
    serde_json::from_str(text).map_err(|error| error.to_string())
}

fn read_yaml(text: &str) -> Result<Json, String> {
    let document = crate::yaml::load(&Source::new("", text)).map_err(|error| {
        let line = error.place.as_ref().map_or(1, |place| place.line_column().0);
        format!("{} at line {line}", error.msg)
    })?;
    Ok(document.to_json())
}

fn to_json(arguments: &[Value]) -> Computed {
    let [value] = arguments else { return Err(Misuse) };
    Ok(value.to_model().plain().to_json().to_string().into())
}

fn to_json_pretty(arguments: &[Value]) -> Computed {
    let ([value] | [value, _] | [value, _, _]) = arguments else { return Err(Misuse) };
    let skips_undef = arguments.get(1).is_some_and(Value::is_true);
    let mut json = value.to_model().plain().to_json();
    match &mut json {
        Json::Array(items) if skips_undef => items.retain(|item| !item.is_null()),
        Json::Object(entries) if skips_undef => entries.retain(|_, item| !item.is_null()),
        _ => {}
    }
    Ok(format!("{json:#}\n").into())
}

fn to_yaml(arguments: &[Value]) -> Computed {
    let ([value] | [value, Value::Hash(_)]) = arguments else { return Err(Misuse) };
    Ok(yaml::document(value).into())
}
