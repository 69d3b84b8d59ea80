//! Hashes that tell a resume whether a secret is the same, and give no quick way to guess it.

use std::cell::RefCell;
use std::collections::HashMap;

use argon2::{Algorithm, Argon2, Params, Version};

use crate::model::{StepPath, random_token};

/// OWASP's least settings for Argon2id. Journals hold these hashes, so the settings may not change.
const MEMORY_KIB: u32 = 19 * 1024;
const PASSES: u32 = 2;
const PREFIX: &str = "argon2id:";
/// A step that has a secret for each of a thousand targets would otherwise take half a minute.
const MAX_HASHES_PER_STEP: usize = 16;
/// What stands in the journal for the hashes past that limit. It matches anything.
const WITHHELD: &str = "withheld";

/// What is hashed: a SHA-256, which must itself never be stored.
pub type FastDigest = [u8; 32];

pub struct SlowHasher {
    salt: String,
    /// By salt and input.
    hashes: RefCell<HashMap<(String, FastDigest), String>>,
    spent: RefCell<HashMap<StepPath, usize>>,
}

impl Default for SlowHasher {
    fn default() -> Self {
        Self { salt: random_token(), hashes: RefCell::default(), spent: RefCell::default() }
    }
}

impl SlowHasher {
    /// Gives `argon2id:SALT:HASH`.
    pub fn hash(&self, step: &StepPath, input: &FastDigest) -> String {
        if !self.hashes.borrow().contains_key(&(self.salt.clone(), *input)) {
            let mut spent = self.spent.borrow_mut();
            let spent = spent.entry(step.clone()).or_default();
            if *spent == MAX_HASHES_PER_STEP {
                return WITHHELD.into();
            }
            *spent += 1;
        }
        self.hash_with(&self.salt, input).unwrap_or_else(|| WITHHELD.into())
    }

    /// Whether `stored` is from `hash`, and not a hash of another kind.
    pub fn recognises(stored: &str) -> bool {
        stored == WITHHELD || stored.starts_with(PREFIX)
    }

    pub fn matches(&self, stored: &str, input: &FastDigest) -> bool {
        let salt = stored.strip_prefix(PREFIX).and_then(|rest| Some(rest.split_once(':')?.0));
        stored == WITHHELD
            || salt.and_then(|it| self.hash_with(it, input)).as_deref() == Some(stored)
    }

    /// Gives `None` for a salt that is too short.
    fn hash_with(&self, salt: &str, input: &FastDigest) -> Option<String> {
        let key = (salt.to_owned(), *input);
        if let Some(known) = self.hashes.borrow().get(&key) {
            return Some(known.clone());
        }
        let mut output = [0; 16];
        let settings = Params::new(MEMORY_KIB, PASSES, 1, Some(output.len())).ok()?;
        let argon2 = Argon2::new(Algorithm::Argon2id, Version::V0x13, settings);
        argon2.hash_password_into(input, salt.as_bytes(), &mut output).ok()?;
        let hash = format!("{PREFIX}{salt}:{}", hex::encode(output));
        self.hashes.borrow_mut().insert(key, hash.clone());
        Some(hash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_attempt_can_check_a_hash_although_its_own_are_salted_differently() {
        let step = StepPath::root();
        let stored = SlowHasher::default().hash(&step, &[1; 32]);
        let later = SlowHasher::default();
        assert!(later.matches(&stored, &[1; 32]) && !later.matches(&stored, &[2; 32]));
        assert_ne!(later.hash(&step, &[1; 32]), stored);
        assert!(!later.matches("argon2id:x:00", &[1; 32]));
    }
}
