//! Reads JSON, and writes it in Python's layout, so that a file which Ansible wrote stays the same.

use super::Body::Reads;
use super::arguments::wrong_type;
use super::{Arguments, Call, Function, Result};
use crate::model::{Json, MAX_VALUES, Value, count_json_values};
use crate::plan::jinja::convert::check_size;
use crate::plan::jinja::evaluation_errors::jinja_error;

pub const FILTERS: &[Function] = &[
    Function::new("from_json", "", Reads(from_json)),
    Function::new(
        "to_json",
        "* indent sort_keys ensure_ascii separators",
        Reads(|call| write(call, None, false)),
    ),
    Function::new(
        "to_nice_json",
        "indent sort_keys * ensure_ascii",
        Reads(|call| write(call, Some(4), true)),
    ),
];

/// Builds the text of one value.
struct Writer {
    text: String,
    /// The spaces for each level. Without any, all is on one line.
    indent: Option<usize>,
    is_ascii_only: bool,
    item_separator: String,
    key_separator: String,
}

fn from_json(call: &Call) -> Result<Value> {
    let Value::String(text) = &call.input else {
        return Err(wrong_type("its input", &call.input, "text", "data needs no `from_json`"));
    };
    if count_json_values(text) > MAX_VALUES {
        return Err(jinja_error("this JSON has too many values", "move the work into a task"));
    }
    serde_json::from_str::<Json>(text).map(Value::from).map_err(|error| {
        jinja_error(format!("this text is not JSON: {error}"), "check that it is whole, and alone")
    })
}

fn write(call: &Call, default_indent: Option<usize>, sorts_by_default: bool) -> Result<Value> {
    let arguments = &call.arguments;
    if !arguments.rest.is_empty() {
        return Err(jinja_error("these arguments must be named", "write one as in `indent=2`"));
    }
    let indent = arguments.count("indent")?.or(default_indent);
    let [item_separator, key_separator] = separators(arguments, indent.is_some())?;
    let is_ascii_only = arguments.flag("ensure_ascii", true)?;
    let mut json = call.input.to_json();
    if arguments.flag("sort_keys", sorts_by_default)? {
        json.sort_all_objects();
    }
    let mut writer =
        Writer { text: String::new(), indent, is_ascii_only, item_separator, key_separator };
    writer.value(&json, 0)?;
    Ok(Value::String(writer.text))
}

fn separators(arguments: &Arguments, is_indented: bool) -> Result<[String; 2]> {
    match arguments.given("separators") {
        None => Ok([if is_indented { "," } else { ", " }.into(), ": ".into()]),
        Some(Value::Array(pair)) if let [Value::String(item), Value::String(key)] = &pair[..] => {
            Ok([item.clone(), key.clone()])
        }
        Some(_) => Err(jinja_error("separators must be two texts", "write them as (',', ':')")),
    }
}

impl Writer {
    fn value(&mut self, json: &Json, depth: usize) -> Result<()> {
        match json {
            Json::String(text) => self.string(text),
            Json::Array(items) => {
                self.collection(['[', ']'], items.iter().map(|item| (None, item)), depth)?
            }
            Json::Object(entries) => {
                let entries = entries.iter().map(|(key, item)| (Some(key), item));
                self.collection(['{', '}'], entries, depth)?
            }
            _ if let Some(number) = json.as_f64().filter(|_| json.is_f64()) => {
                self.text += &python_float(number)
            }
            _ => self.text += &json.to_string(),
        }
        Ok(())
    }

    fn collection<'a>(
        &mut self,
        [open, close]: [char; 2],
        entries: impl Iterator<Item = (Option<&'a String>, &'a Json)>,
        depth: usize,
    ) -> Result<()> {
        self.text.push(open);
        let mut is_empty = true;
        for (key, item) in entries {
            if !is_empty {
                self.text += &self.item_separator;
            }
            is_empty = false;
            self.start_line(depth + 1)?;
            if let Some(key) = key {
                self.string(key);
                self.text += &self.key_separator;
            }
            self.value(item, depth + 1)?;
        }
        if !is_empty {
            self.start_line(depth)?;
        }
        self.text.push(close);
        Ok(())
    }

    /// Starts a new line if the text is indented. Fails if the text has grown too large.
    fn start_line(&mut self, depth: usize) -> Result<()> {
        let spaces = self.indent.unwrap_or(0).saturating_mul(depth);
        check_size(self.text.len().saturating_add(spaces))?;
        if self.indent.is_some() {
            self.text.push('\n');
            self.text.extend(std::iter::repeat_n(' ', spaces));
        }
        Ok(())
    }

    fn string(&mut self, text: &str) {
        for c in Json::from(text).to_string().chars() {
            if c <= '~' || !self.is_ascii_only {
                self.text.push(c);
            } else {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    self.text += &format!("\\u{unit:04x}");
                }
            }
        }
    }
}

/// Returns a number as Python prints it: `1.0`, `1e+16`, `1e-05`.
pub fn python_float(number: f64) -> String {
    let text = format!("{number:?}");
    match text.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) => format!("{digits}e{exponent:+03}"),
        _ => text,
    }
}
