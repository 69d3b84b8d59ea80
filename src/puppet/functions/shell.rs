//! The functions that quote words for a shell, and that split a command line into words.

use super::CallError::Misuse;
use super::Property::{EncodesText, WritesText};
use super::{BuiltIn, Computed, plain};
use crate::model::split_words;
use crate::puppet::eval_error;
use crate::puppet::value::Value;

pub const FUNCTIONS: &[BuiltIn] = &[
    plain("batch_escape(text)", batch_escape).with(&[WritesText]),
    plain("powershell_escape(text)", powershell_escape).with(&[WritesText, EncodesText]),
    plain("shell_escape(text)", shell_escape).with(&[WritesText, EncodesText]),
    plain("shell_join(words)", shell_join).with(&[WritesText, EncodesText]),
    plain("shell_split(text)", shell_split).with(&[EncodesText]),
    plain("shellquote(words...)", |words| Ok(join_words(words, quote_word))).with(&[WritesText]),
];

fn batch_escape(arguments: &[Value]) -> Computed {
    let [word] = arguments else { return Err(Misuse) };
    let escaped = word.to_string().replace('"', "\"\"").replace('\\', "\\\\").replace('$', "\\$");
    Ok(format!("\"{escaped}\"").into())
}

fn powershell_escape(arguments: &[Value]) -> Computed {
    let [word] = arguments else { return Err(Misuse) };
    let escape = |c: char| match c {
        ' ' | '\'' | '`' | '|' | '\n' | '$' => format!("`{c}"),
        '"' => "\\`\"".into(),
        _ => c.into(),
    };
    Ok(String::from_iter(word.to_string().chars().map(escape)).into())
}

fn shell_escape(arguments: &[Value]) -> Computed {
    let [word] = arguments else { return Err(Misuse) };
    Ok(escape_word(&word.to_string()).into())
}

fn shell_join(arguments: &[Value]) -> Computed {
    let [Value::Array(words)] = arguments else { return Err(Misuse) };
    Ok(join_words(words, escape_word))
}

fn shell_split(arguments: &[Value]) -> Computed {
    let [line] = arguments else { return Err(Misuse) };
    let words = split_words(&line.to_string()).ok_or_else(|| {
        eval_error("a quote in this text is never closed", "close it, or put a backslash before it")
    })?;
    Ok(words.into_iter().collect())
}

fn join_words(words: &[Value], quote: fn(&str) -> String) -> Value {
    Vec::from_iter(Value::flatten(words).iter().map(|word| quote(&word.to_string())))
        .join(" ")
        .into()
}

/// Puts the word in quotes, unless it needs none.
fn quote_word(word: &str) -> String {
    const SPECIAL: [char; 5] = ['!', '"', '`', '$', '\\'];
    if !word.is_empty()
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "@%_+=:,./-".contains(c))
    {
        word.into()
    } else if word.contains(SPECIAL) && !word.contains('\'') {
        format!("'{word}'")
    } else {
        let escaped =
            word.chars().flat_map(|c| SPECIAL.contains(&c).then_some('\\').into_iter().chain([c]));
        format!("\"{}\"", String::from_iter(escaped))
    }
}

/// Puts a backslash before each special character, as Ruby's `Shellwords` does.
fn escape_word(word: &str) -> String {
    let escaped = |c: char| match c {
        '\n' => "'\n'".into(),
        _ if c.is_ascii_alphanumeric() || "_-.,:+/@".contains(c) => c.to_string(),
        _ => format!("\\{c}"),
    };
    if word.is_empty() { "''".into() } else { word.chars().map(escaped).collect() }
}
