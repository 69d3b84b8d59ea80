//! Applies formats such as `%-8s` and `%.2f`, for `sprintf` and `String()`.

use super::numbers::{as_numeric, to_integer};
use super::strings::capitalize;
use crate::model::{Error, Result};
use crate::puppet::eval_error;
use crate::puppet::value::Value;

/// The largest width or precision that a directive may have.
const MAX_WIDTH: usize = 10_000;

/// One directive of a format, such as `%-8.2f`.
#[derive(Default)]
struct Directive {
    flags: String,
    width: usize,
    precision: Option<usize>,
    /// The conversion that ends the directive, such as `s` or `f`.
    letter: char,
}

fn invalid(reason: impl std::fmt::Display) -> Error {
    eval_error(
        format!("invalid format: {reason}"),
        "a format looks like %s, %-8s, %05d or %.2f, and %% is a percent sign",
    )
}

/// Formats the values as Ruby's `sprintf` does.
pub fn sprintf(pattern: &str, values: &[Value]) -> Result<String> {
    let mut text = String::new();
    let mut rest = pattern;
    let mut next = values.iter();
    while let Some((before, after)) = rest.split_once('%') {
        text += before;
        if let Some(after) = after.strip_prefix('%') {
            text.push('%');
            rest = after;
            continue;
        }
        let (directive, chosen, after) = parse(after, values, &mut next)?;
        let value =
            chosen.or_else(|| next.next()).ok_or_else(|| invalid("there are too few values"))?;
        text += &directive.apply(value)?;
        Value::check_size(text.len())?;
        rest = after;
    }
    Ok(text + rest)
}

/// Parses the directive after a `%`. Returns it, the value that it selects by name or position if
/// it does so, and the rest of the format. A `*` takes its number from `next`.
fn parse<'a, 'v>(
    mut rest: &'a str,
    values: &'v [Value],
    next: &mut std::slice::Iter<'v, Value>,
) -> Result<(Directive, Option<&'v Value>, &'a str)> {
    let mut directive = Directive::default();
    let mut chosen = None;
    loop {
        let c = rest.chars().next().ok_or_else(|| invalid("it ends in the middle of a %"))?;
        let digits = rest.len() - rest.trim_start_matches(|c: char| c.is_ascii_digit()).len();
        let (taken, after) = rest.split_at(digits.max(c.len_utf8()));
        rest = match c {
            '-' | '+' | ' ' | '#' | '0' if c != '0' || directive.precision.is_none() => {
                directive.flags.push(c);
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
                directive.flags.extend(given.starts_with('-').then_some('-'));
                let size =
                    given.trim_start_matches('-').parse().ok().filter(|size| *size <= MAX_WIDTH);
                *directive.precision.as_mut().unwrap_or(&mut directive.width) =
                    size.ok_or_else(|| invalid(format!("a width is a number up to {MAX_WIDTH}")))?;
                after
            }
            '.' => {
                directive.precision = Some(0);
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
                    return Ok((Directive { letter: 's', ..directive }, chosen, after));
                }
                after
            }
            letter => return Ok((Directive { letter, ..directive }, chosen, after)),
        };
    }
}

/// Implements `String(value, format)`, whose letters mean something else for each type.
pub fn string(value: &Value, format: Option<&str>) -> Result<String> {
    let usual = if matches!(value, Value::Float(_)) { "%f" } else { "%s" };
    let after_percent =
        format.unwrap_or(usual).strip_prefix('%').ok_or_else(|| invalid("it must start with %"))?;
    let (directive, _, "") = parse(after_percent, &[], &mut [].iter())? else {
        return Err(invalid("nothing may follow its letter"));
    };
    let cased = |text: &str| {
        if directive.letter.is_ascii_uppercase() { capitalize(text) } else { text.into() }
    };
    let text = match (value, directive.letter) {
        (Value::Array(_) | Value::Hash(_), 's' | 'a' | 'h') | (_, 'p') => value.code(),
        (Value::Binary(bytes), 's') if format.is_some() => String::from_utf8_lossy(bytes).into(),
        (Value::Regexp(regexp), 's') => regexp.source().into(),
        (Value::Bool(flag), 't' | 'T') => cased(&flag.to_string()),
        (Value::Bool(flag), 'y' | 'Y') => cased(if *flag { "yes" } else { "no" }),
        (Value::Bool(flag), 'd' | 'x' | 'o' | 'b' | 'f') => {
            return directive.apply(&Value::Integer((*flag).into()));
        }
        (Value::String(text), 'c') => capitalize(text),
        (Value::String(text), 'C') => Vec::from_iter(text.split("::").map(capitalize)).join("::"),
        (Value::String(text), 'u') => text.to_uppercase(),
        (Value::String(text), 'd') => text.to_lowercase(),
        (Value::String(text), 't') => text.trim().into(),
        (Value::Binary(_), 'b' | 'B') => value.to_string(),
        _ => return directive.apply(value),
    };
    Directive { letter: 's', ..directive }.apply(&text.into())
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

    /// Writes a number that is not negative, for the letters `f`, `e` and `g`.
    fn float(&self, number: f64) -> String {
        let precision = self.precision.unwrap_or(6);
        let letter = self.letter.to_ascii_lowercase();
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

    /// Pads to the directive's width. Any zeroes go between `start`, which is the sign and the
    /// radix prefix, and `body`.
    fn pad(&self, start: &str, body: String, has_zeroes: bool) -> String {
        let room = self.width.saturating_sub(start.len() + body.chars().count());
        match (self.flags.contains('-'), has_zeroes && self.flags.contains('0')) {
            (true, _) => format!("{start}{body}{}", " ".repeat(room)),
            (_, true) => format!("{start}{}{body}", "0".repeat(room)),
            _ => format!("{}{start}{body}", " ".repeat(room)),
        }
    }
}
