//! The functions that convert to and from Booleans.

use super::CallError::Misuse;
use super::Property::BlankForUndef;
use super::numbers::parse_number;
use super::{BuiltIn, Computed, plain};
use crate::puppet::eval_error;
use crate::puppet::value::Value::{self, Bool, String as Text};

pub const FUNCTIONS: &[BuiltIn] = &[
    plain("any2bool(value)", any2bool).with(&[BlankForUndef]),
    plain("bool2num(flag)", bool2num).with(&[BlankForUndef]),
    plain("bool2str(flag, [yes, no])", bool2str),
    plain("num2bool(number)", num2bool),
    plain("str2bool(text)", str2bool).with(&[BlankForUndef]),
];

fn any2bool(arguments: &[Value]) -> Computed {
    num2bool(arguments).or_else(|_| match arguments {
        [Text(_) | Bool(_)] => str2bool(arguments),
        [_] => Ok(true.into()),
        _ => Err(Misuse),
    })
}

fn bool2num(arguments: &[Value]) -> Computed {
    Ok(i64::from(str2bool(arguments)?.is_true()).into())
}

fn bool2str(arguments: &[Value]) -> Computed {
    match arguments {
        [Bool(flag)] => Ok(flag.to_string().into()),
        [Bool(flag), yes @ Text(_), no @ Text(_)] => Ok(if *flag { yes } else { no }.clone()),
        _ => Err(Misuse),
    }
}

fn num2bool(arguments: &[Value]) -> Computed {
    let [value] = arguments else { return Err(Misuse) };
    let number = value.as_number().or_else(|| parse_number(value.as_str()?)?.as_number());
    Ok((number.ok_or(Misuse)? >= 1.0).into())
}

fn str2bool(arguments: &[Value]) -> Computed {
    let text = match arguments {
        [flag @ Bool(_)] => return Ok(flag.clone()),
        [Text(text)] => text.trim_end_matches('\n').to_ascii_lowercase(),
        _ => return Err(Misuse),
    };
    match text.as_str() {
        "1" | "t" | "y" | "true" | "yes" => Ok(true.into()),
        "" | "0" | "f" | "n" | "false" | "no" | "undef" | "undefined" => Ok(false.into()),
        _ => {
            let hint = "give true, yes, t, y or 1; or false, no, f, n or 0";
            Err(eval_error("this text is neither true nor false", hint).into())
        }
    }
}
