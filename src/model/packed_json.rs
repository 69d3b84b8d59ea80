//! JSON that is kept for each of many targets, and seldom read. A small map takes about seven times
//! the memory of its text.

use super::Json;

/// The longest text that is kept. The tree of a longer one is mostly its strings anyway.
const MAX_LENGTH: usize = 4 << 10;
/// A text with no more lists and maps than this cannot be nested too deeply for the parser.
const MAX_COLLECTIONS: usize = 100;

/// A JSON value, which is held as its text if that is short.
#[derive(Clone, Debug)]
pub struct PackedJson(Form);

#[derive(Clone, Debug)]
enum Form {
    Text(Box<str>),
    Tree(Box<Json>),
}

impl PackedJson {
    pub fn new(json: Json) -> Self {
        let text = json.to_string();
        let is_short =
            text.len() <= MAX_LENGTH && text.matches(['[', '{']).count() <= MAX_COLLECTIONS;
        Self(if is_short { Form::Text(text.as_str().into()) } else { Form::Tree(json.into()) })
    }

    /// Returns whether packing has saved any memory.
    pub fn is_text(&self) -> bool {
        matches!(self.0, Form::Text(_))
    }

    /// Returns the value that was packed.
    pub fn unpack(&self) -> Json {
        match &self.0 {
            Form::Text(text) => serde_json::from_str(text).unwrap_or_default(),
            Form::Tree(json) => Json::clone(json),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_value_comes_back_as_it_was() {
        let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!([inner]));
        let mixed = json!({"z": [1.0, 0.1, -0.0, 1e300, u64::MAX, i64::MIN], "a": "\0\"é\n"});
        let long = json!("x".repeat(MAX_LENGTH));
        for (json, is_text) in
            [(mixed, true), (nested(MAX_COLLECTIONS), true), (nested(200), false), (long, false)]
        {
            let packed = PackedJson::new(json.clone());
            assert_eq!(packed.is_text(), is_text);
            assert_eq!(packed.unpack().to_string(), json.to_string());
        }
    }
}
