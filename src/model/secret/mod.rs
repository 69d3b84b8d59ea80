//! Text that must not be shown: how it is told from other text, found and masked.

mod guess;
mod search;
mod shared;
mod spelling;

pub use guess::{guess_credentials, looks_like_credential, redact_guesses, redact_url_passwords};
pub use search::{Scope, SecretKind, Secrets, replace};
pub use shared::SharedSecrets;

use super::{Json, json_text};

pub type Secret = secrecy::SecretString;

/// What stands in for a secret wherever one would be printed. The wording is Puppet's.
pub const REDACTED: &str = "Sensitive [value redacted]";

/// Whether a key's name suggests that its value is a credential.
pub fn names_a_secret(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    ["passw", "pasw", "passphrase", "secret", "token", "key-data", "api_key", "api-key", "apikey"]
        .iter()
        .any(|word| key.contains(word))
        || key.contains("ansible_") && key.contains("_pass")
}

/// The same with more guesses, such as `db_pw`, for where hiding too much costs little.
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

/// What looks like a credential, though nothing declares it to be one.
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
