//! Parses HOCON, the format of Puppet Server's settings. `include` is not supported.

use crate::model::{Json, JsonMap, json_text};

const MAX_DEPTH: usize = 100;
/// The most bytes that substitutions may copy. They could otherwise double the data on each line.
const MAX_COPIED: usize = 16 << 20;

/// A recursive-descent parser, with its position in the text.
struct Reader<'a> {
    text: &'a str,
    /// The part of `text` that has not been read yet.
    rest: &'a str,
    /// All that has been read so far, to which a substitution can refer.
    root: Json,
    /// How many bytes substitutions have copied.
    copied: usize,
}

/// Parses a document. An error gives a line number, and never quotes the text.
pub fn parse(text: &str) -> Result<Json, String> {
    let mut reader = Reader { text, rest: text, root: JsonMap::new().into(), copied: 0 };
    reader.skip();
    let is_braced = reader.take("{");
    let root = reader.fields(is_braced, Some(&[]), 0)?;
    reader.skip();
    if reader.rest.is_empty() { Ok(root) } else { Err(reader.expected("the end")) }
}

impl Reader<'_> {
    fn take(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    fn expected(&self, what: &str) -> String {
        format!(
            "expected {what} at line {}",
            self.text[..self.text.len() - self.rest.len()].matches('\n').count() + 1
        )
    }

    /// Skips white space and comments.
    fn skip(&mut self) {
        self.rest = self.rest.trim_start();
        while self.take("#") || self.take("//") {
            self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest).trim_start();
        }
    }

    /// Reads the fields of an object. `place` is its path from the root, or `None` inside an array.
    fn fields(
        &mut self,
        is_braced: bool,
        place: Option<&[String]>,
        depth: usize,
    ) -> Result<Json, String> {
        let mut object = Json::from(JsonMap::new());
        loop {
            self.skip();
            let is_at_end = if is_braced { self.take("}") } else { self.rest.is_empty() };
            if is_at_end {
                return Ok(object);
            }
            let keys = self.path()?;
            self.skip();
            if !self.take("=") && !self.take(":") && !self.rest.starts_with('{') {
                return Err(self.expected("'=', ':' or '{'"));
            }
            let whole = place.map(|place| [place, &keys].concat());
            if let Some(value) = self.value(whole.as_deref(), depth + keys.len())? {
                let nest = |keys: &[String]| {
                    keys.iter().rfold(value.clone(), |inner, key| {
                        JsonMap::from_iter([(key.clone(), inner)]).into()
                    })
                };
                whole.iter().for_each(|whole| merge(&mut self.root, nest(whole)));
                merge(&mut object, nest(&keys));
            }
            self.skip();
            self.take(",");
        }
    }

    fn path(&mut self) -> Result<Vec<String>, String> {
        let mut keys = Vec::new();
        while keys.is_empty() || self.take(".") {
            keys.push(if self.rest.starts_with('"') {
                self.quoted()?
            } else {
                self.bare(".")?.trim().to_owned()
            });
        }
        Ok(keys)
    }

    /// Reads unquoted text, up to a special character or one of `further_ends`.
    fn bare(&mut self, further_ends: &str) -> Result<String, String> {
        let is_end = |(at, c): &(usize, char)| {
            "$\"{}[]:=,+#\n".contains(*c)
                || further_ends.contains(*c)
                || self.rest[*at..].starts_with("//")
        };
        let (text, rest) = self
            .rest
            .split_at(self.rest.char_indices().find(is_end).map_or(self.rest.len(), |(at, _)| at));
        self.rest = rest;
        if text.is_empty() { Err(self.expected("a key or a value")) } else { Ok(text.to_owned()) }
    }

    fn quoted(&mut self) -> Result<String, String> {
        if let Some((text, rest)) =
            self.rest.strip_prefix(r#"""""#).and_then(|rest| rest.split_once(r#"""""#))
        {
            self.rest = rest;
            return Ok(text.to_owned());
        }
        let mut stream = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
        let text =
            stream.next().and_then(Result::ok).ok_or_else(|| self.expected("a closing quote"))?;
        self.rest = &self.rest[stream.byte_offset()..];
        Ok(text)
    }

    /// Reads a value, whose parts on one line are concatenated. Returns `None` for an optional
    /// substitution that finds nothing.
    fn value(&mut self, place: Option<&[String]>, depth: usize) -> Result<Option<Json>, String> {
        if depth > MAX_DEPTH {
            return Err(self.expected("less nesting"));
        }
        self.skip();
        let mut joined = None;
        let mut gap = "";
        loop {
            let Some(part) = self.part(place, depth)? else { return Ok(joined) };
            joined = Some(match (joined, part) {
                (None, part) => part,
                (Some(Json::Array(first)), Json::Array(second)) => [first, second].concat().into(),
                (Some(mut first @ Json::Object(_)), second @ Json::Object(_)) => {
                    merge(&mut first, second);
                    first
                }
                (Some(first), second) => {
                    format!("{}{gap}{}", json_text(&first), json_text(&second)).into()
                }
            });
            (gap, self.rest) = self
                .rest
                .split_at(self.rest.len() - self.rest.trim_start_matches([' ', '\t', '\r']).len());
            if self.rest.is_empty()
                || self.rest.starts_with(['\n', ',', '}', ']', '#'])
                || self.rest.starts_with("//")
            {
                return Ok(joined);
            }
        }
    }

    fn part(&mut self, place: Option<&[String]>, depth: usize) -> Result<Option<Json>, String> {
        if self.take("{") {
            return self.fields(true, place, depth + 1).map(Some);
        }
        if self.take("[") {
            let mut items = Vec::new();
            loop {
                self.skip();
                if self.take("]") {
                    return Ok(Some(items.into()));
                }
                items.extend(self.value(None, depth + 1)?);
                self.skip();
                self.take(",");
            }
        }
        if self.take("${") {
            let is_optional = self.take("?");
            let keys = self.path()?;
            let found = keys.iter().try_fold(&self.root, |json, key| json.get(key)).cloned();
            self.copied += found.as_ref().map_or(0, |json| json.to_string().len() * (1 + depth));
            let is_valid =
                self.take("}") && (is_optional || found.is_some()) && self.copied <= MAX_COPIED;
            return if is_valid {
                Ok(found)
            } else {
                Err(self.expected("a short value that has been set before"))
            };
        }
        if self.rest.starts_with('"') {
            return self.quoted().map(|text| Some(text.into()));
        }
        let word = self.bare(" \t\r")?;
        Ok(Some(serde_json::from_str(&word).unwrap_or(word.into())))
    }
}

fn merge(old: &mut Json, new: Json) {
    match (old, new) {
        (Json::Object(old), Json::Object(new)) => {
            new.into_iter()
                .for_each(|(key, value)| merge(old.entry(key).or_insert(Json::Null), value));
        }
        (old, new) => *old = new,
    }
}
