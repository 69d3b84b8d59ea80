//! Writes YAML in the layout that Ruby gives it, except that long lines are not folded.

use crate::model::Json;
use crate::puppet::value::Value;
use crate::yaml::is_plain_text;

/// Returns the value as a YAML document that starts with `---`.
pub fn document(value: &Value) -> String {
    let mut text = String::from("---");
    write(value, 0, &mut text, false);
    text
}

/// Appends the value to `text`, which ends in `---`, in `key:` or, if `is_item`, in `-`.
fn write(value: &Value, indent: usize, text: &mut String, is_item: bool) {
    let start = |index: usize, text: &mut String| match index {
        0 if is_item => text.push(' '),
        0 => text.extend(["\n", &" ".repeat(indent)]),
        _ => text.push_str(&" ".repeat(indent)),
    };
    match value {
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                start(index, text);
                text.push('-');
                write(item, indent + 2, text, true);
            }
        }
        Value::Hash(entries) if !entries.is_empty() => {
            for (index, (key, item)) in entries.iter().enumerate() {
                start(index, text);
                text.extend([&scalar(key), ":"]);
                write(
                    item,
                    indent + if matches!(item, Value::Array(_)) { 0 } else { 2 },
                    text,
                    false,
                );
            }
        }
        Value::Result(_) | Value::ResultSet(_) | Value::Error(_) => {
            write(&(&value.to_model().plain().to_json()).into(), indent, text, is_item)
        }
        Value::String(lines) if is_block(lines) => {
            text.push_str(if lines.ends_with('\n') { " |\n" } else { " |-\n" });
            for line in lines.lines() {
                text.extend([
                    &" ".repeat(if line.is_empty() { 0 } else { indent.max(2) }),
                    line,
                    "\n",
                ]);
            }
        }
        Value::Undef => text.push('\n'),
        _ => text.extend([" ", &scalar(value), "\n"]),
    }
}

/// Returns whether the character must be escaped.
fn is_special(c: char) -> bool {
    c.is_control() || ['\u{2028}', '\u{2029}', '\u{FEFF}', '\u{FFFE}', '\u{FFFF}'].contains(&c)
}

/// Returns whether the text is written as a `|` block.
fn is_block(text: &str) -> bool {
    text.trim_end_matches('\n').contains('\n')
        && !text.starts_with([' ', '\n'])
        && !text.ends_with("\n\n")
        && !text.contains(" \n")
        && !text.contains(|c| c != '\n' && is_special(c))
}

/// Writes a value on one line, in quotes if it needs them.
fn scalar(value: &Value) -> String {
    let text = value.to_string();
    match value {
        Value::Bool(_) | Value::Integer(_) | Value::Float(_) => text,
        Value::Array(_) | Value::Hash(_) => value.to_model().to_json().to_string(),
        _ if text.contains(is_special)
            || ["y", "n", "Y", "N"].contains(&&*text)
            || text.starts_with(|c: char| !c.is_alphanumeric() && c != '_')
                && !text.contains('"') =>
        {
            let escaped =
                |c: char| if is_special(c) { format!("\\u{:04X}", u32::from(c)) } else { c.into() };
            Json::from(text).to_string().chars().map(escaped).collect()
        }
        // Other readers take a date for a date, and `1e3` for a number.
        _ if !is_plain_text(&text)
            || text.starts_with(|c: char| !c.is_alphanumeric() && c != '_')
            || looks_typed(&text)
            || text.contains(": ")
            || text.contains(" #")
            || text.ends_with([':', ' ']) =>
        {
            format!("'{}'", text.replace('\'', "''"))
        }
        _ => text,
    }
}

/// Returns whether some reader might take the text for a date or a number.
fn looks_typed(text: &str) -> bool {
    let is_date = text.get(..10).is_some_and(|start| start.parse::<jiff::civil::Date>().is_ok());
    is_date || (text.starts_with(|c: char| c.is_ascii_digit()) && text.parse::<f64>().is_ok())
}
