//! Tells whether a call or a value is one that a test means.
//!
//! In text, `*` stands for any text and `[*]` for a star. A map fits another that has its entries,
//! and perhaps more. Everything else must be equal.

use indexmap::IndexSet;

use super::call::{Call, CallKind};
use crate::model::{Json, JsonMap, Span};
use crate::yaml::Node;

const LITERAL_STAR: &str = "[*]";

/// The calls that a stub answers, or that a test expects.
#[derive(Clone)]
pub struct CallPattern {
    /// With no kind, the pattern fits every call that needs a connection.
    pub kind: Option<CallKind>,
    pub name: String,
    /// With none, the pattern fits a call on any target.
    pub targets: Option<TargetList>,
    /// The entries that the call's own fields must have.
    pub fields: JsonMap,
    /// The pattern as it is written.
    pub node: Node,
}

/// Some targets, as a test names them.
#[derive(Clone)]
pub struct TargetList {
    /// The names, groups and globs.
    pub expressions: Vec<String>,
    pub place: Span,
    /// The targets that they stand for. This is empty until the test's inventory has been read.
    pub names: IndexSet<String>,
}

impl CallPattern {
    /// Returns whether the call fits, and all its targets are the pattern's.
    pub fn fits(&self, call: &Call) -> bool {
        let has_targets = |list: &TargetList| {
            !call.targets.is_empty() && call.targets.iter().all(|it| list.names.contains(it))
        };
        self.targets.as_ref().is_none_or(has_targets) && self.fits_on_any_target(call)
    }

    pub fn fits_on_any_target(&self, call: &Call) -> bool {
        self.names_call(call) && self.difference(call).is_none()
    }

    /// Returns whether the call has the pattern's kind and name.
    pub fn names_call(&self, call: &Call) -> bool {
        self.kind.map_or(call.kind.needs_connection(), |kind| kind == call.kind)
            && call.names.iter().any(|name| text_fits(&self.name, name))
    }

    /// Returns the keys that lead to the first of the call's fields that does not fit.
    pub fn difference(&self, call: &Call) -> Option<Vec<String>> {
        difference_of_entries(&self.fields, &call.fields)
    }

    /// Returns the place of the pattern's name, or else of the whole.
    pub fn place(&self) -> &Span {
        let name = self.kind.and_then(|kind| self.node.get(kind.name()));
        &name.unwrap_or(&self.node).span
    }
}

/// Returns whether the text has a `*` that stands for any text.
pub fn has_wildcard(pattern: &str) -> bool {
    pattern.replace(LITERAL_STAR, "").contains('*')
}

pub fn text_fits(pattern: &str, text: &str) -> bool {
    let mut pieces = vec![String::new()];
    for (index, part) in pattern.split(LITERAL_STAR).enumerate() {
        let mut literals = part.split('*');
        if let Some(last) = pieces.last_mut() {
            last.extend((index > 0).then_some("*").into_iter().chain(literals.next()));
        }
        pieces.extend(literals.map(str::to_owned));
    }
    let [first, middle @ .., last] = &pieces[..] else { return pieces.concat() == text };
    let between = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    let mut middle = middle.iter();
    between
        .and_then(|rest| middle.try_fold(rest, |rest, it| Some(rest.split_once(it)?.1)))
        .is_some()
}

/// Returns the keys and indexes that lead to the first part of `actual` that does not fit, or `None`
/// if all of it does.
pub fn difference(expected: &Json, actual: &Json) -> Option<Vec<String>> {
    let fits = match (expected, actual) {
        // An empty map would otherwise fit every map, and say nothing.
        (Json::Object(expected), Json::Object(actual)) if !expected.is_empty() => {
            return difference_of_entries(expected, actual);
        }
        (Json::Array(expected), Json::Array(actual)) if expected.len() == actual.len() => {
            let mut pairs = expected.iter().zip(actual).enumerate();
            return pairs.find_map(|(index, (expected, actual))| {
                Some([vec![index.to_string()], difference(expected, actual)?].concat())
            });
        }
        (Json::String(pattern), Json::String(text)) => text_fits(pattern, text),
        (Json::Number(one), Json::Number(other)) if one.is_f64() || other.is_f64() => {
            one.as_f64() == other.as_f64()
        }
        _ => expected == actual,
    };
    (!fits).then(Vec::new)
}

fn difference_of_entries(expected: &JsonMap, actual: &JsonMap) -> Option<Vec<String>> {
    expected.iter().find_map(|(key, expected)| {
        let inner = difference(expected, actual.get(key).unwrap_or(&Json::Null))?;
        Some([vec![key.clone()], inner].concat())
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_star_is_special_in_text() {
        for (pattern, text, fits) in [
            ("", "", true),
            ("*", "", true),
            ("curl", "curl -f", false),
            ("curl *", "curl -f\nmore", true),
            ("a*a", "a", false),
            ("*b*a*", "ab", false),
            ("a*b*c", "abbc", true),
            ("rm [*]", "rm *", true),
            ("rm [*]", "rm x", false),
            ("[*]*[*]", "*é*", true),
            (r"C:\logs\*", r"C:\logs\a", true),
            ("a?[bc]", "axb", false),
        ] {
            assert_eq!(text_fits(pattern, text), fits, "{pattern:?} and {text:?}");
        }
    }

    #[test]
    fn a_difference_is_found_with_its_path() {
        let actual = json!({"a": [1, {"b": "text", "c": 2}], "d": {"e": 1}});
        for (expected, path) in [
            (json!({"a": [1.0, {"b": "t*"}], "absent": null}), None),
            (json!({"a": [1]}), Some("a")),
            (json!({"a": [1, {"c": "2"}]}), Some("a.1.c")),
            (json!({"d": {}}), Some("d")),
            (json!({"d": null}), Some("d")),
            (json!({"absent": "*"}), Some("absent")),
        ] {
            let found = difference(&expected, &actual).map(|keys| keys.join("."));
            assert_eq!(found.as_deref(), path, "{expected}");
        }
    }
}
