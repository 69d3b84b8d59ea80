//! Encodes values as postfix words, for values.ps1. `ConvertFrom-Json` would turn some strings into
//! dates, refuse some keys, and differ between PowerShell's versions.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::model::Json;

pub fn encode(value: &Json) -> String {
    let mut words = Vec::new();
    write(value, &mut words);
    words.join(" ")
}

fn write(value: &Json, words: &mut Vec<String>) {
    let word = match value {
        Json::Null => "n".into(),
        Json::Bool(flag) => format!("b{}", u8::from(*flag)),
        Json::Number(number) => match number.as_i64() {
            Some(whole) if i32::try_from(whole).is_ok() => format!("i{whole}"),
            Some(whole) => format!("l{whole}"),
            None if number.is_u64() => format!("u{number}"),
            None => format!("f{number}"),
        },
        Json::String(text) => text_word(text),
        Json::Array(items) => {
            items.iter().for_each(|item| write(item, words));
            format!("a{}", items.len())
        }
        Json::Object(entries) => {
            for (key, value) in entries {
                words.push(text_word(key));
                write(value, words);
            }
            // An ordinary hashtable ignores case, and would lose one of two such keys.
            let folded: HashSet<_> = entries.keys().map(|key| key.to_uppercase()).collect();
            format!("{}{}", if folded.len() < entries.len() { 'c' } else { 'h' }, entries.len() * 2)
        }
    };
    words.push(word);
}

fn text_word(text: &str) -> String {
    format!("s{}", BASE64_STANDARD.encode(text))
}
