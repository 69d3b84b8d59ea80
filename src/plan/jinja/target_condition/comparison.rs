//! Refuses the comparisons to which Jinja would give an answer that nobody means. For Jinja the
//! release `'12'` is not 12, and comes before `'9'`.

use crate::model::{Error, Json, Result, kind};

const VERSION_HINT: &str = "compare versions as in \"facts.os.release.full is version('9.2', '>=')\", and numbers after `| int`";

/// The kind of operator between the two sides of a comparison.
#[derive(Clone, Copy)]
pub enum Operator {
    /// `==` or `!=`
    Equality,
    /// `<`, `<=`, `>` or `>=`
    Order,
    /// `in` or `not in`
    Membership,
}

/// Returns the type of a value, in words for a message.
pub fn describe(value: &Json) -> &'static str {
    match value {
        Json::Null => "null",
        Json::Bool(_) => "a boolean",
        Json::Number(_) => "a number",
        Json::String(_) => "text",
        Json::Array(_) => "a list",
        Json::Object(_) => "a map",
    }
}

/// Fails if the two values cannot be compared in this way.
pub fn check(left: &Json, operator: Operator, right: &Json) -> Result<()> {
    let has_same_type = |other: &Json| describe(left) == describe(other);
    let may_be_equal = |other: &Json| left.is_null() || other.is_null() || has_same_type(other);
    let is_numeric = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    match (operator, left, right) {
        (Operator::Order, Json::String(left), Json::String(right))
            if is_numeric(left) || is_numeric(right) =>
        {
            let msg = "this orders digits as text, in which '10' comes before '9'";
            Err(Error::new(kind::EVALUATION, msg).hint(VERSION_HINT))
        }
        (Operator::Order, ..) if !has_same_type(right) => {
            Err(mismatch_error(left, right).hint(VERSION_HINT))
        }
        (Operator::Equality, ..) if !may_be_equal(right) => Err(mismatch_error(left, right)),
        (Operator::Membership, _, Json::String(_)) if !left.is_string() => {
            Err(mismatch_error(left, right))
        }
        (Operator::Membership, _, Json::Array(items)) if !items.iter().any(may_be_equal) => {
            items.first().map_or(Ok(()), |item| Err(mismatch_error(left, item)))
        }
        _ => Ok(()),
    }
}

fn mismatch_error(left: &Json, right: &Json) -> Error {
    let hint = if left.is_array() || right.is_array() {
        "look for an item of a list with `in`, as in \"'web' in groups\""
    } else {
        "put a version in quotes, as in \"facts.os.release.major == '12'\", or convert one side \
         with `| int`, `| string` or `| bool`"
    };
    let msg = format!("this compares {} with {}", describe(left), describe(right));
    Error::new(kind::EVALUATION, msg).hint(hint)
}
