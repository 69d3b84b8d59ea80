//! Words for a shell.

use super::{Usage, usages};
use crate::model::Result;
use crate::puppet::eval_error;
use crate::puppet::value::Value;

pub const USAGES: &[Usage] = usages![
    "batch_escape(text)",
    "powershell_escape(text)",
    "shell_escape(text)",
    "shell_join(words)",
    "shell_split(text)",
    "shellquote(words...)"
];

pub fn call(name: &str, arguments: &[Value]) -> Result<Option<Value>> {
    let words = |all: &[Value], quote: fn(&str) -> String| {
        Vec::from_iter(Value::flatten(all).iter().map(|it| quote(&it.to_string()))).join(" ")
    };
    Ok(Some(match (name, arguments) {
        ("shellquote", all) => words(all, shellquote).into(),
        ("shell_escape", [one]) => shell_escape(&one.to_string()).into(),
        ("shell_join", [Value::Array(all)]) => words(all, shell_escape).into(),
        ("powershell_escape", [one]) => {
            let escaped = |c: char| {
                if " '`|\n$".contains(c) {
                    format!("`{c}")
                } else if c == '"' {
                    "\\`\"".into()
                } else {
                    c.into()
                }
            };
            String::from_iter(one.to_string().chars().map(escaped)).into()
        }
        ("batch_escape", [one]) => format!(
            "\"{}\"",
            one.to_string().replace('"', "\"\"").replace('\\', "\\\\").replace('$', "\\$")
        )
        .into(),
        ("shell_split", [one]) => split(&one.to_string())
            .ok_or_else(|| {
                eval_error(
                    "a quote in this text is never closed",
                    "close it, or put a backslash before it",
                )
            })?
            .into_iter()
            .collect(),
        _ => return Ok(None),
    }))
}

fn split(line: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut chars = line.chars().peekable();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (None, _) if c.is_ascii_whitespace() => words.extend(word.take()),
            (None, '"' | '\'') => (quote, _) = (Some(c), word.get_or_insert_default()),
            _ if quote == Some(c) => quote = None,
            (None | Some('"'), '\\') => {
                let escaped = chars.next_if(|next| quote.is_none() || "$`\"\\\n".contains(*next));
                word.get_or_insert_default().push(escaped.unwrap_or(c));
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

fn shellquote(word: &str) -> String {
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

fn shell_escape(word: &str) -> String {
    let escaped = |c: char| match c {
        '\n' => "'\n'".into(),
        _ if c.is_ascii_alphanumeric() || "_-.,:+/@".contains(c) => c.to_string(),
        _ => format!("\\{c}"),
    };
    if word.is_empty() { "''".into() } else { word.chars().map(escaped).collect() }
}
