//! Keeps secrets out of output and journals.
//!
//! `SharedSecrets` collects the secrets that a run comes to know, and `Secrets` finds and masks
//! them in text. The functions here and in `guess` recognise credentials that nothing has declared.

mod guess;
mod search;
mod shared;
mod spelling;

pub use guess::{guess_credentials, looks_like_credential, redact_guesses, redact_url_passwords};
pub use search::{Scope, SecretKind, Secrets, replace};
pub use shared::SharedSecrets;

use super::{Json, json_text};

/// A password, key or token. Its `Debug` hides it, and reading it takes a call of `expose_secret`.
pub type Secret = secrecy::SecretString;

/// The text that is printed in place of a secret. The wording is Puppet's.
pub const REDACTED: &str = "Sensitive [value redacted]";

/// Returns whether a key's name suggests that its value is a credential.
pub fn names_a_secret(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    ["passw", "pasw", "passphrase", "secret", "token", "key-data", "api_key", "api-key", "apikey"]
        .iter()
        .any(|word| key.contains(word))
        || key.contains("ansible_") && key.contains("_pass")
}

/// Like `names_a_secret`, but also accepts weaker signs such as `db_pw`. Use it where hiding too
/// much costs little.
pub fn may_name_a_secret(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    names_a_secret(&key)
        || key.split(['_', '-']).any(|word| ["pass", "pw", "pwd", "psk", "creds"].contains(&word))
        || key.starts_with("vault_")
        || key.ends_with("private_key")
}

/// Replaces every value whose key names a credential.
pub fn redact_credentials(json: &mut Json) {
    match json {
        Json::Array(items) => items.iter_mut().for_each(redact_credentials),
        Json::Object(entries) => {
            for (key, value) in entries {
                if names_a_secret(key) && !value.is_null() {
                    *value = REDACTED.into();
                } else {
                    redact_credentials(value);
                }
            }
        }
        _ => {}
    }
}

/// Adds to `found` the values under keys that name a credential, and the passwords in URLs.
/// `is_named` says whether `json` itself lies under such a key.
pub fn find_credentials(json: &Json, is_named: bool, found: &mut Vec<String>) {
    match json {
        Json::Null | Json::Bool(_) => {}
        Json::Array(items) => items.iter().for_each(|item| find_credentials(item, is_named, found)),
        Json::Object(entries) => {
            for (key, value) in entries {
                find_credentials(value, is_named || names_a_secret(key), found);
            }
        }
        _ if is_named => found.push(json_text(json)),
        Json::String(text) => {
            let authorities =
                text.split("://").skip(1).filter_map(|rest| rest.split(['/', ' ']).next());
            let passwords =
                authorities.filter_map(|it| Some(it.rsplit_once('@')?.0.split_once(':')?.1));
            found.extend(passwords.map(str::to_owned));
        }
        Json::Number(_) => {}
    }
}
