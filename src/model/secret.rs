//! Text that must not be shown.

use super::Json;

pub type Secret = secrecy::SecretString;

/// What stands in for a secret wherever one would be printed. The wording is Puppet's.
pub const REDACTED: &str = "Sensitive [value redacted]";

/// Whether a key's name suggests that its value is a credential.
pub fn names_a_secret(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    ["passw", "pasw", "passphrase", "secret", "token", "key-data", "api_key", "api-key", "apikey"]
        .iter()
        .any(|word| key.contains(word))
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
