//! JSON, YAML and HOCON.

use super::{Usage, hocon, usages, yaml};
use crate::model::{Error, Json, Result, Source};
use crate::puppet::eval_error;
use crate::puppet::value::Value;

pub const USAGES: &[Usage] = usages![
    "parsehocon(text, [default])",
    "parsejson(text, [default])",
    "parseyaml(text, [default])",
    "to_json(value)",
    "to_json_pretty(value, [skip_undef])",
    "to_yaml(value, [options])",
];

pub fn call(name: &str, arguments: &[Value]) -> Result<Option<Value>> {
    let json = |value: &Value| value.to_model().plain().to_json();
    Ok(Some(match (name, arguments) {
        ("parsehocon" | "parsejson" | "parseyaml", [text, default @ ..]) if default.len() < 2 => {
            let parsed = text.as_str().map(|text| parse(&name["parse".len()..], text));
            match (parsed, default) {
                (Some(Ok(json)), _) => (&json).into(),
                (_, [default]) => default.clone(),
                (Some(Err(error)), _) => return Err(error),
                (None, _) => return Ok(None),
            }
        }
        ("to_json", [value]) => json(value).to_string().into(),
        ("to_json_pretty", [value, rest @ ..]) if rest.len() < 3 => {
            let mut json = json(value);
            match &mut json {
                _ if !rest.first().is_some_and(Value::is_true) => {}
                Json::Array(items) => items.retain(|item| !item.is_null()),
                Json::Object(entries) => entries.retain(|_, item| !item.is_null()),
                _ => {}
            }
            format!("{json:#}\n").into()
        }
        ("to_yaml", [value] | [value, Value::Hash(_)]) => yaml::document(value).into(),
        _ => return Ok(None),
    }))
}

/// The text is never quoted back, since it may be secret.
fn parse(language: &str, text: &str) -> Result<Json> {
    let parsed = match language {
        "json" => serde_json::from_str(text).map_err(|error| error.to_string()),
        "hocon" => hocon::parse(text),
        _ => {
            let line =
                |error: &Error| error.place.as_ref().map_or(1, |place| place.line_column().0);
            crate::yaml::load(&Source::new("", text))
                .map(|node| node.to_json())
                .map_err(|error| format!("{} at line {}", error.msg, line(&error)))
        }
    };
    parsed.map_err(|why| {
        eval_error(
            format!("this text is not {}: {why}", language.to_uppercase()),
            "give a default as the second argument, or mend the text",
        )
    })
}
