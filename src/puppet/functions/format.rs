//! Formats such as `%-8s` and `%.2f`, for `sprintf` and `String()`.

use super::numbers::{as_numeric, to_integer};
use super::strings::capitalize;
use crate::model::{Error, Result};
use crate::puppet::eval_error;
use crate::puppet::value::Value;

/// Of a width or a precision.
const MAX_WIDTH: usize = 10_000;

#[derive(Default)]
struct Directive {
    flags: String,
    width: usize,
    precision: Option<usize>,
    letter: char,
}

fn invalid(why: impl std::fmt::Display) -> Error {
    eval_error(
        format!("invalid format: {why}"),
        "a format looks like %s, %-8s, %05d or %.2f, and %% is a percent sign",
    )
}

pub fn sprintf(pattern: &str, values: &[Value]) -> Result<String> {
    let (mut text, mut rest, mut next) = (String::new(), pattern, values.iter());
    while let Some((before, after)) = rest.split_once('%') {
        text += before;
        if let Some(after) = after.strip_prefix('%') {
            (text, rest) = (text + "%", after);
            continue;
        }
        let (spec, chosen, after) = parse(after, values, &mut next)?;
        text += &spec.apply(
            chosen.or_else(|| next.next()).ok_or_else(|| invalid("there are too few values"))?,
        )?;
        Value::check_size(text.len())?;
        rest = after;
    }
    Ok(text + rest)
}

/// Gives the value too if the format names one, and what follows.
fn parse<'a, 'v>(
    mut rest: &'a str,
    values: &'v [Value],
    next: &mut std::slice::Iter<'v, Value>,
) -> Result<(Directive, Option<&'v Value>, &'a str)> {
    let (mut spec, mut chosen) = (Directive::default(), None);
    loop {
        let c = rest.chars().next().ok_or_else(|| invalid("it ends in the middle of a %"))?;
        let digits = rest.len() - rest.trim_start_matches(|c: char| c.is_ascii_digit()).len();
        let (taken, after) = rest.split_at(digits.max(c.len_utf8()));
        rest = match c {
            '-' | '+' | ' ' | '#' | '0' if c != '0' || spec.precision.is_none() => {
                spec.flags.push(c);
                &rest[1..]
            }
            '1'..='9' if let Some(after) = after.strip_prefix('$') => {
                chosen = Some(
                    taken
                        .parse()
                        .ok()
                        .and_then(|at: usize| values.get(at - 1))
                        .ok_or_else(|| invalid("there are too few values"))?,
                );
                after
            }
            '0'..='9' | '*' => {
                let given = if c == '*' {
                    next.next().map(Value::to_string).unwrap_or_default()
                } else {
                    taken.into()
                };
                spec.flags.extend(given.starts_with('-').then_some('-'));
                let size =
                    given.trim_start_matches('-').parse().ok().filter(|size| *size <= MAX_WIDTH);
                *spec.precision.as_mut().unwrap_or(&mut spec.width) =
                    size.ok_or_else(|| invalid(format!("a width is a number up to {MAX_WIDTH}")))?;
                after
            }
            '.' => {
                spec.precision = Some(0);
                after
            }
            '<' | '{' => {
                let (name, after) = after
                    .split_once(if c == '<' { '>' } else { '}' })
                    .ok_or_else(|| invalid("a name is never closed"))?;
                let named = if let [Value::Hash(entries)] = values {
                    entries.get(&Value::from(name))
                } else {
                    None
                };
                chosen = Some(named.ok_or_else(|| invalid(format!("no value is named '{name}'")))?);
                if c == '{' {
                    return Ok((Directive { letter: 's', ..spec }, chosen, after));
                }
                after
            }
            letter => return Ok((Directive { letter, ..spec }, chosen, after)),
        };
    }
}

/// `String(value, format)`
pub fn string(value: &Value, format: Option<&str>) -> Result<String> {
    let usual = if matches!(value, Value::Float(_)) { "%f" } else { "%s" };
    let directive =
        format.unwrap_or(usual).strip_prefix('%').ok_or_else(|| invalid("it must start with %"))?;
    let (spec, _, "") = parse(directive, &[], &mut [].iter())? else {
        return Err(invalid("nothing may follow its letter"));
    };
    let cased =
        |text: &str| if spec.letter.is_ascii_uppercase() { capitalize(text) } else { text.into() };
    let text = match (value, spec.letter) {
        (Value::Array(_) | Value::Hash(_), 's' | 'a' | 'h') | (_, 'p') => value.code(),
        (Value::Binary(bytes), 's') if format.is_some() => String::from_utf8_lossy(bytes).into(),
        (Value::Regexp(regexp), 's') => regexp.source().into(),
        (Value::Bool(flag), 't' | 'T') => cased(&flag.to_string()),
        (Value::Bool(flag), 'y' | 'Y') => cased(if *flag { "yes" } else { "no" }),
        (Value::Bool(flag), 'd' | 'x' | 'o' | 'b' | 'f') => {
            return spec.apply(&Value::Integer((*flag).into()));
        }
        (Value::String(text), 'c') => capitalize(text),
        (Value::String(text), 'C') => Vec::from_iter(text.split("::").map(capitalize)).join("::"),
        (Value::String(text), 'u') => text.to_uppercase(),
        (Value::String(text), 'd') => text.to_lowercase(),
        (Value::String(text), 't') => text.trim().into(),
        (Value::Binary(_), 'b' | 'B') => value.to_string(),
        _ => return spec.apply(value),
    };
    Directive { letter: 's', ..spec }.apply(&text.into())
}

impl Directive {
    fn apply(&self, value: &Value) -> Result<String> {
        let numeric = as_numeric(value);
        let cut = |text: String| text.chars().take(self.precision.unwrap_or(usize::MAX)).collect();
        let (is_negative, prefix, body) = match (self.letter, &numeric) {
            ('s', _) => return Ok(self.pad("", cut(value.ruby()), false)),
            ('p', _) => return Ok(self.pad("", cut(value.code()), false)),
            ('c', Value::Integer(code)) => {
                return Ok(self.pad(
                    "",
                    u32::try_from(*code).ok().and_then(char::from_u32).into_iter().collect(),
                    false,
                ));
            }
            ('c', _) => {
                return Ok(self.pad("", value.to_string().chars().take(1).collect(), false));
            }
            ('d' | 'i' | 'u' | 'x' | 'X' | 'o' | 'b' | 'B', Value::Float(number)) => {
                return self.apply(&to_integer(number.trunc())?);
            }
            ('d' | 'i' | 'u' | 'x' | 'X' | 'o' | 'b' | 'B', Value::Integer(number)) => {
                let size = number.unsigned_abs();
                let (prefix, digits) = match self.letter.to_ascii_lowercase() {
                    'x' => ("0x", format!("{size:x}")),
                    'o' => ("0", format!("{size:o}")),
                    'b' => ("0b", format!("{size:b}")),
                    _ => ("", size.to_string()),
                };
                let prefix = if self.flags.contains('#') && size != 0 { prefix } else { "" };
                (
                    *number < 0,
                    prefix,
                    format!("{digits:0>width$}", width = self.precision.unwrap_or(0)),
                )
            }
            ('f' | 'e' | 'E' | 'g' | 'G', _) if let Some(number) = numeric.as_number() => {
                (number.is_sign_negative(), "", self.float(number.abs()))
            }
            (letter, _) => {
                return Err(invalid(format!("%{letter} cannot take {}", value.describe())));
            }
        };
        let sign = if is_negative {
            Some('-')
        } else {
            ['+', ' '].into_iter().find(|it| self.flags.contains(*it))
        };
        let has_zeroes = self.precision.is_none() || "feEgG".contains(self.letter);
        let text = self.pad(&format!("{}{prefix}", String::from_iter(sign)), body, has_zeroes);
        Ok(if self.letter.is_ascii_uppercase() { text.to_uppercase() } else { text })
    }

    fn float(&self, number: f64) -> String {
        let (precision, letter) = (self.precision.unwrap_or(6), self.letter.to_ascii_lowercase());
        let decimals = if letter == 'g' { precision.saturating_sub(1) } else { precision };
        let scientific = format!("{number:.decimals$e}");
        let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
        let exponent: i64 = exponent.parse().unwrap_or(0);
        let trim = |text: &str| {
            if text.contains('.') {
                text.trim_end_matches('0').trim_end_matches('.').into()
            } else {
                text.to_owned()
            }
        };
        match letter {
            'f' => format!("{number:.precision$}"),
            'e' => format!("{digits}e{exponent:+03}"),
            _ if (-4..=decimals as i64).contains(&exponent) => {
                trim(&format!("{number:.0$}", (decimals as i64 - exponent) as usize))
            }
            _ => format!("{}e{exponent:+03}", trim(digits)),
        }
    }

    fn pad(&self, start: &str, body: String, has_zeroes: bool) -> String {
        let room = self.width.saturating_sub(start.len() + body.chars().count());
        match (self.flags.contains('-'), has_zeroes && self.flags.contains('0')) {
            (true, _) => format!("{start}{body}{}", " ".repeat(room)),
            (_, true) => format!("{start}{}{body}", "0".repeat(room)),
            _ => format!("{}{start}{body}", " ".repeat(room)),
        }
    }
}
