//! Gives unquoted scalars their types. The rules are YAML 1.1 as Ruby's Psych applies it, since
//! that is how existing projects were read: `yes` is true, `010` is 8, `1:30` is 5400, `1e3` is
//! text.

use crate::model::Json;

/// Returns the value of an unquoted scalar, or `None` if it is simply text.
pub fn resolve(text: &str) -> Option<Json> {
    let is = |words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is(&["", "~", "null"]) {
        return Some(Json::Null);
    }
    if is(&["true", "yes", "on"]) {
        return Some(true.into());
    }
    if is(&["false", "no", "off"]) {
        return Some(false.into());
    }
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !digits.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    // What JSON cannot hold (huge integers, infinity) stays text rather than being rounded.
    match integer(digits).or_else(|| base_sixty(digits)) {
        Some(number) => Some((sign * number).into()),
        None => float(digits).map(|number| (sign as f64 * number).into()),
    }
}

/// Returns whether the text would still be read as text without quotes. It does not check that
/// YAML's syntax allows those characters unquoted.
pub fn is_plain_text(text: &str) -> bool {
    resolve(text).is_none()
}

fn integer(text: &str) -> Option<i64> {
    let (radix, digits) = match text.as_bytes() {
        [b'0', b'x', ..] => (16, &text[2..]),
        [b'0', b'b', ..] => (2, &text[2..]),
        [b'0', _, ..] => (8, &text[1..]),
        _ if text.ends_with(['_', ',']) || text.contains("__") || text.contains(",,") => {
            return None;
        }
        _ => (10, text),
    };
    let digits = digits.replace(['_', ','], "");
    digits.chars().all(|c| c.is_digit(radix)).then(|| i64::from_str_radix(&digits, radix).ok())?
}

/// Reads `H:MM` or `H:MM:SS` as a number of seconds.
fn base_sixty(text: &str) -> Option<i64> {
    let parts: Vec<&str> = text.split(':').collect();
    if !(2..=3).contains(&parts.len()) {
        return None;
    }
    parts.iter().zip([3600, 60, 1]).try_fold(0_i64, |sum, (part, unit)| {
        let number: i64 = part.chars().all(|c| c.is_ascii_digit()).then(|| part.parse().ok())??;
        let fits = unit == 3600 || (part.len() <= 2 && number < 60);
        fits.then(|| sum.checked_add(number.checked_mul(unit)?))?
    })
}

/// Reads a float, which needs a decimal point, and a sign on any exponent.
fn float(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "+0"));
    let (whole, fraction) = mantissa.split_once('.')?;
    let whole = whole.replace(['_', ','], "");
    let digits = |part: &str| part.chars().all(|c| c.is_ascii_digit());
    let valid = digits(&whole) && digits(fraction) && exponent.starts_with(['+', '-']);
    let number: f64 = valid.then(|| format!("{whole}.{fraction}e{exponent}").parse().ok())??;
    number.is_finite().then_some(number)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reads_yaml_1_1_values() {
        for (text, value) in [
            ("yes", json!(true)),
            ("Off", json!(false)),
            ("~", json!(null)),
            ("0", json!(0)),
            ("010", json!(8)),
            ("-0x1F", json!(-31)),
            ("1_000", json!(1000)),
            ("1:30", json!(5400)),
            ("1.50", json!(1.5)),
            ("1.0e+3", json!(1000.0)),
        ] {
            assert_eq!(resolve(text), Some(value), "{text}");
        }
    }

    #[test]
    fn leaves_the_rest_as_text() {
        let texts = ["y", "n", "1e3", "08", "1.2.3", "10.0.0.1:22", "1:99", ".", "-", "0x", "1_"];
        for text in texts.into_iter().chain(["99999999999999999999", ".inf", "2024-01-02"]) {
            assert_eq!(resolve(text), None, "{text}");
        }
    }
}
