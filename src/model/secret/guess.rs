//! Guesses from their names which values are credentials, where nothing declares them to be. What
//! is guessed here is masked in output, so a setting that is only about a credential, such as
//! `password_file`, is left alone.

use super::{REDACTED, find_credentials, may_name_a_secret, names_a_secret};
use crate::model::{Json, json_text};

/// A name that ends in one of these words describes a credential or goes with one, but is not one.
const DESCRIPTIVE_WORDS: [&str; 36] = [
    "addr",
    "address",
    "age",
    "algorithm",
    "auth",
    "authentication",
    "command",
    "count",
    "days",
    "dir",
    "directory",
    "enabled",
    "encryption",
    "endpoint",
    "expiry",
    "file",
    "host",
    "length",
    "lifetime",
    "limit",
    "max",
    "method",
    "min",
    "mode",
    "name",
    "path",
    "policy",
    "port",
    "size",
    "timeout",
    "ttl",
    "type",
    "url",
    "user",
    "username",
    "version",
];
/// Values that turn a setting on or off, and so are no credentials.
const SWITCH_VALUES: [&str; 8] = ["", "yes", "no", "true", "false", "on", "off", "none"];

/// Returns whether a setting with this name and this value is likely to be a credential.
pub fn looks_like_credential(name: &str, value: &str) -> bool {
    // Without this test, the weaker guesses would match nginx's `proxy_pass` and the shell's `PWD`.
    let is_location = value.starts_with('/') || value.contains("://");
    (names_a_secret(name) || may_name_a_secret(name) && !is_location)
        && could_be_credential(name, value)
}

/// Returns `false` if the name or the value shows that the setting is not itself a credential.
fn could_be_credential(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let last_word = name.rsplit(['_', '-', '.']).next().unwrap_or_default();
    let is_limit = name.starts_with("max_") || name.starts_with("min_");
    !is_limit
        && !DESCRIPTIVE_WORDS.contains(&last_word)
        && !SWITCH_VALUES.iter().any(|word| value.eq_ignore_ascii_case(word))
}

/// Returns the texts in a variable or a parameter that look like credentials, including the
/// passwords in URLs and the bodies of private keys.
pub fn guess_credentials(name: &str, value: &Json) -> Vec<String> {
    fn walk(name: &str, value: &Json, is_under_secret_key: bool, found: &mut Vec<String>) {
        match value {
            Json::Array(items) => {
                items.iter().for_each(|it| walk(name, it, is_under_secret_key, found))
            }
            Json::Object(entries) => {
                let is_under_secret_key = is_under_secret_key || names_a_secret(name);
                entries.iter().for_each(|(key, item)| walk(key, item, is_under_secret_key, found));
            }
            _ if is_credential(name, value, is_under_secret_key) => found.push(json_text(value)),
            _ => {
                find_credentials(value, false, found);
                found.extend(value.as_str().into_iter().flat_map(private_keys).map(str::to_owned));
            }
        }
    }
    let mut found = Vec::new();
    walk(name, value, false, &mut found);
    found
}

/// Returns the text between the BEGIN and END lines of each private key in PEM format.
fn private_keys(text: &str) -> impl Iterator<Item = &str> {
    let blocks = text.split("-----BEGIN ").skip(1).filter_map(|block| block.split_once('\n'));
    let keys = blocks.filter(|(label, _)| label.contains("PRIVATE KEY"));
    keys.filter_map(|(_, rest)| Some(rest.split_once("-----END ")?.0))
}

/// Replaces each value in a variable that looks like a credential, however short it is.
pub fn redact_guesses(name: &str, value: &mut Json) {
    fn walk(name: &str, value: &mut Json, is_under_secret_key: bool) {
        match value {
            Json::Array(items) => {
                items.iter_mut().for_each(|it| walk(name, it, is_under_secret_key))
            }
            Json::Object(entries) => {
                let is_under_secret_key = is_under_secret_key || names_a_secret(name);
                entries.iter_mut().for_each(|(key, item)| walk(key, item, is_under_secret_key));
            }
            _ if is_credential(name, value, is_under_secret_key) => *value = REDACTED.into(),
            Json::String(text) => *text = redact_url_passwords(text),
            _ => {}
        }
    }
    walk(name, value, false);
}

/// Returns the text with `REDACTED` in place of the password of each URL in it.
pub fn redact_url_passwords(text: &str) -> String {
    let mut passwords = Vec::new();
    find_credentials(&text.into(), false, &mut passwords);
    passwords.iter().filter(|it| !it.is_empty()).fold(text.to_owned(), |text, password| {
        text.replace(&format!(":{password}@"), &format!(":{REDACTED}@"))
    })
}

/// Returns whether a scalar looks like a credential. `is_under_secret_key` says whether it lies
/// under a key such as `passwords`.
fn is_credential(name: &str, scalar: &Json, is_under_secret_key: bool) -> bool {
    let text = json_text(scalar);
    !scalar.is_null()
        && (looks_like_credential(name, &text)
            || is_under_secret_key && could_be_credential(name, &text))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn settings_that_are_only_about_a_credential_are_not_guessed() {
        let vars = json!({
            "db_password": "a", "db_pw": "b", "api_tokens": ["c"], "dsn": "pg://app:d@db/shop",
            "secrets": {"shop": {"user": "app", "port": 5432, "key": "e"}}, "vault_pin": 6,
            "password_file": "/etc/pw", "token_ttl": 3600, "PasswordAuthentication": "no",
            "proxy_pass": "http://shop", "pwd": "/srv", "use_token": true, "old_password": null,
            "max_tokens": 4096, "tls": "-----BEGIN PRIVATE KEY-----\nf\n-----END PRIVATE KEY-----",
            "ca": "-----BEGIN CERTIFICATE-----\ng\n-----END CERTIFICATE-----",
        });
        assert_eq!(guess_credentials("", &vars), ["a", "b", "c", "d", "e", "6", "f\n"]);
    }
}
