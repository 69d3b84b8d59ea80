//! To and from true and false.

use super::{Usage, number, usages};
use crate::model::Result;
use crate::puppet::eval_error;
use crate::puppet::value::Value;

pub const USAGES: &[Usage] = usages![
    "any2bool(value)",
    "bool2num(flag)",
    "bool2str(flag, [yes, no])",
    "num2bool(number)",
    "str2bool(text)"
];

pub fn call(name: &str, arguments: &[Value]) -> Result<Option<Value>> {
    use Value::{Bool, String as Text};
    let numeric =
        |value: &Value| value.as_number().or_else(|| number(value.as_str()?)?.as_number());
    Ok(Some(match (name, arguments) {
        ("num2bool" | "any2bool", [value]) if let Some(number) = numeric(value) => {
            (number >= 1.0).into()
        }
        ("any2bool", [Text(_) | Bool(_)]) => return call("str2bool", arguments),
        ("any2bool", [_]) => true.into(),
        ("bool2num", [_]) => {
            return Ok(call("str2bool", arguments)?.map(|it| i64::from(it.is_true()).into()));
        }
        ("str2bool", [flag @ Bool(_)]) => flag.clone(),
        ("str2bool", [Text(text)]) => match &*text.trim_end_matches('\n').to_ascii_lowercase() {
            "1" | "t" | "y" | "true" | "yes" => true.into(),
            "" | "0" | "f" | "n" | "false" | "no" | "undef" | "undefined" => false.into(),
            _ => {
                return Err(eval_error(
                    "this text is neither true nor false",
                    "give true, yes, t, y or 1; or false, no, f, n or 0",
                ));
            }
        },
        ("bool2str", [Bool(flag)]) => flag.to_string().into(),
        ("bool2str", [Bool(flag), yes @ Text(_), no @ Text(_)]) => {
            if *flag { yes } else { no }.clone()
        }
        _ => return Ok(None),
    }))
}
