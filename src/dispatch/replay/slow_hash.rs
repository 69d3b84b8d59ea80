//! Hashes that tell a resume whether a secret is the same, and give no quick way to guess it.

use std::cell::RefCell;
use std::collections::HashMap;

use argon2::{Algorithm, Argon2, Params, Version};

use crate::model::{StepPath, random_token};

/// OWASP's least settings for Argon2id. Journals hold these hashes, so the settings may not change.
const MEMORY_KIB: u32 = 19 * 1024;
const PASSES: u32 = 2;
const PREFIX: &str = "argon2id:";
/// The most hashes that are computed for one step. One that has a secret for each of a thousand
/// targets would otherwise take half a minute.
pub(super) const MAX_HASHES_PER_STEP: usize = 16;
/// What stands in the journal for the hashes past that limit. Nothing can be compared with it.
const WITHHELD: &str = "withheld";

/// The input of a slow hash: a SHA-256. One that covers a secret must never be stored itself.
pub type FastDigest = [u8; 32];

/// Computes Argon2id hashes with a salt of this attempt's own, and checks those of earlier
/// attempts.
pub struct SlowHasher {
    salt: String,
    /// The hashes that have been computed, by their salt and input.
    hashes: RefCell<HashMap<(String, FastDigest), String>>,
    hashes_per_step: RefCell<HashMap<StepPath, usize>>,
}

impl Default for SlowHasher {
    fn default() -> Self {
        Self {
            salt: random_token(),
            hashes: RefCell::default(),
            hashes_per_step: RefCell::default(),
        }
    }
}

impl SlowHasher {
    /// Returns `argon2id:SALT:HASH`, or a placeholder if the step has had its share of hashes.
    pub fn hash(&self, step: &StepPath, input: &FastDigest) -> String {
        if !self.hashes.borrow().contains_key(&(self.salt.clone(), *input)) {
            let mut hashes_per_step = self.hashes_per_step.borrow_mut();
            let count = hashes_per_step.entry(step.clone()).or_default();
            if *count == MAX_HASHES_PER_STEP {
                return WITHHELD.into();
            }
            *count += 1;
        }
        self.hash_with(&self.salt, input).unwrap_or_else(|| WITHHELD.into())
    }

    /// Returns whether `stored` came from `hash`, and is not a digest of another kind.
    pub fn recognises(stored: &str) -> bool {
        stored == WITHHELD || stored.starts_with(PREFIX)
    }

    /// Returns whether `stored` is the placeholder, and so says nothing of its input.
    pub fn is_withheld(stored: &str) -> bool {
        stored == WITHHELD
    }

    /// Returns whether `stored` may be a hash of `input`, with whichever salt it names. One that
    /// `is_withheld` may be a hash of anything.
    pub fn matches(&self, stored: &str, input: &FastDigest) -> bool {
        let salt = stored.strip_prefix(PREFIX).and_then(|rest| Some(rest.split_once(':')?.0));
        stored == WITHHELD
            || salt.and_then(|it| self.hash_with(it, input)).as_deref() == Some(stored)
    }

    /// Returns the hash with this salt, or `None` if the salt is too short.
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
