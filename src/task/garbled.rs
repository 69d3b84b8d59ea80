//! Looks for a result in output that is not one JSON object: one with noise around it, or one that
//! is cut off or badly quoted. The search takes linear time, and builds no value.

use std::sync::LazyLock;

use fancy_regex::Regex;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// The traces of a result that were found in output which is not one JSON object. Ignoring them
/// could report a failure as a success, or a change as none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ResultTraces<'a> {
    /// The first whole JSON object that has an `_error`.
    pub object_with_error: Option<&'a str>,
    /// Whether the output has an `_error`, in such an object or outside of any.
    pub has_error: bool,
    /// Whether the output has a `changed`.
    pub has_changed: bool,
}

/// The keys of a whole JSON object that matter here. A null counts as absent.
#[derive(Deserialize)]
struct ResultKeys {
    #[serde(rename = "_error")]
    error: Option<IgnoredAny>,
    changed: Option<IgnoredAny>,
}

impl<'a> ResultTraces<'a> {
    /// Searches a task's output. A key that is nested inside a whole object is that object's data,
    /// and does not count.
    pub fn find(output: &'a str) -> Self {
        let mut signs = Self::default();
        if !output.contains("_error") && !output.contains("changed") {
            return signs;
        }
        let mut loose_from = 0;
        let mut search_from = 0;
        while let Some(start) = output[search_from..].find('{').map(|at| search_from + at) {
            let rest = &output[start..];
            let mut objects = serde_json::Deserializer::from_str(rest).into_iter::<ResultKeys>();
            match objects.next() {
                Some(Ok(keys)) => {
                    let object = &rest[..objects.byte_offset()];
                    signs.add_loose_text(&output[loose_from..start]);
                    signs.object_with_error =
                        signs.object_with_error.or(keys.error.map(|_| object));
                    signs.has_error |= keys.error.is_some();
                    signs.has_changed |= keys.changed.is_some();
                    search_from = start + object.len();
                    loose_from = search_from;
                }
                Some(Err(error)) => {
                    search_from = output.ceil_char_boundary(start + offset_of(&error, rest).max(1));
                }
                None => break,
            }
        }
        signs.add_loose_text(&output[loose_from..]);
        signs
    }

    /// Looks for the keys in text that is not known to be whole objects.
    pub fn add_loose_text(&mut self, text: &str) {
        static ERROR: LazyLock<Option<Regex>> = LazyLock::new(|| key_pattern("_error"));
        static CHANGED: LazyLock<Option<Regex>> = LazyLock::new(|| key_pattern("changed"));
        self.has_error |= text.contains("_error") && has_key(&ERROR, text);
        self.has_changed |= text.contains("changed") && has_key(&CHANGED, text);
    }
}

/// Returns the pattern of a key as JSON, Python or Ruby print it, as a shell leaves it when it has
/// eaten or escaped the quotes, or at the end of output that is cut off.
fn key_pattern(key: &str) -> Option<Regex> {
    let quoted = format!(r#"["']{key}\\*["']\s*(:|=>)"#);
    let bare = format!(r"[{{,]\s*:?{key}\s*(:|=>)");
    let cut_off = format!(r#"[{{,]\s*"{key}"?\s*$"#);
    Regex::new(&format!("{quoted}|{bare}|{cut_off}")).ok()
}

/// Returns whether the text has the key, with a value other than null.
fn has_key(pattern: &Option<Regex>, text: &str) -> bool {
    let mut keys = pattern.iter().flat_map(|pattern| pattern.find_iter(text)).flatten();
    keys.any(|key| {
        let value = text[key.end()..].trim_start();
        !["null", "None", "nil"].iter().any(|null| value.starts_with(null))
    })
}

/// Returns the offset in `text` of the byte at which the JSON parser failed.
fn offset_of(error: &serde_json::Error, text: &str) -> usize {
    let lines = text.split_inclusive('\n').take(error.line().saturating_sub(1));
    lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_found_whatever_surrounds_it() {
        let object = r#"{"a": "é", "_error": {"msg": "bad"}}"#;
        for before in ["", "noise\n", "50%\r", "{ é\n", "{\"x\n", "{\"a\": 1}\n", "\x1b[0m", "["] {
            for after in ["", "\r\n", "\nbye", "}", "\n{\"a\": 1}"] {
                let output = format!("{before}{object}{after}");
                assert_eq!(ResultTraces::find(&output).object_with_error, Some(object), "{output}");
            }
        }
    }

    #[test]
    fn an_error_is_found_however_it_is_garbled() {
        let whole = r#"{"a": [1], "_error": {"msg": "bad", "details": {}}}"#;
        let cuts = (whole.find("r\"").unwrap() + 1..whole.len()).map(|end| &whole[..end]);
        for output in cuts.chain([
            r#"{"_error": {"msg": "a "quoted" word"}}"#,
            "{\"_error\": {\"msg\": \"two\nlines\"}}",
            r#"{"a": 1 "_error": {"msg": "bad"}}"#,
            r#"{"_error": {"msg": "bad"}, "_error": null} bye"#,
            r#""{\"_error\": {\"msg\": \"bad\"}}""#,
            "{'_error': {'msg': 'bad'}}",
            r#"{:_error=>{:msg=>"bad"}}"#,
            "{_error: {msg: bad}}",
        ]) {
            assert!(ResultTraces::find(output).has_error, "{output}");
        }
    }

    #[test]
    fn prose_nulls_and_nested_data_do_not_count() {
        for output in [
            "last_error: none, nothing changed: good",
            r#"see the "_error" key"#,
            "noise\n{\"_error\": null}",
            "{'_error': None}",
            "noise\n{\"hosts\": [{\"_error\": {\"msg\": \"bad\"}, \"changed\": true}]}",
        ] {
            assert_eq!(ResultTraces::find(output), ResultTraces::default(), "{output}");
        }
    }

    #[test]
    fn any_text_can_be_searched() {
        let pieces = ["{", "}", "\"", "é", "\n", "\\", ":", ",", "[", "\"_error\"", "1", "\\u"];
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let output = String::from_iter((0..12).map(|_| random.choice(pieces).unwrap()));
            let signs = ResultTraces::find(&output);
            assert!(signs.has_error || signs.object_with_error.is_none(), "{output}");
        }
    }
}
