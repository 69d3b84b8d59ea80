//! The differences between Bolt's reading of YAML, Ansible's, and JSON.

use super::scalar;
use crate::model::Json;

/// The rules by which one tool gives scalars their types.
pub struct Dialect {
    /// Returns the value of an unquoted scalar, or `None` if it is simply text.
    pub scalar: fn(&str) -> Option<Json>,
    /// The tags that are allowed beside the standard ones. A scalar that has one of them is text.
    pub tags: &'static [&'static str],
}

pub const BOLT: Dialect = Dialect { scalar: scalar::resolve, tags: &[] };
pub const ANSIBLE: Dialect = Dialect { scalar: python_scalar, tags: &["!vault", "!unsafe"] };
pub const JSON: Dialect = Dialect { scalar: |text| serde_json::from_str(text).ok(), tags: &[] };

/// Reads an unquoted scalar as PyYAML does: `80,443` and `yEs` are text, and `1:30` is 90.
fn python_scalar(text: &str) -> Option<Json> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if let Some((first, rest)) = unsigned.split_once(':') {
        let digits =
            |part: &str| part.bytes().all(|c| c.is_ascii_digit()).then(|| part.parse().ok())?;
        let start: i64 = digits(first).filter(|_| !first.starts_with('0'))?;
        let number = rest.split(':').try_fold(start, |sum, part| {
            let part = digits(part).filter(|number| part.len() <= 2 && *number < 60)?;
            sum.checked_mul(60)?.checked_add(part)
        })?;
        return Some(if text.starts_with('-') { -number } else { number }.into());
    }
    let value = scalar::resolve(text)?;
    let is_text = match value {
        Json::Number(_) => text.contains(',') || unsigned != text && unsigned.starts_with('.'),
        _ => text.contains(char::is_lowercase) && text.chars().skip(1).any(char::is_uppercase),
    };
    (!is_text).then_some(value)
}
