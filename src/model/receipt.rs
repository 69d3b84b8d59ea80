//! The name under which a target stores the outcome of an action, so that Volley can ask for it
//! after losing the connection.

use serde::{Deserialize, Serialize};

use super::random_token;

/// Identifies one sending of an action to a target. It is random, and has only letters and digits
/// so that it can be part of a file's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct Receipt(String);

impl Receipt {
    pub fn random() -> Self {
        Self(random_token())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Receipt {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            Ok(Self(text))
        } else {
            Err("a receipt has only letters and digits")
        }
    }
}
