//! Reads the formats 1.1 and 1.2 of Ansible Vault.
//!
//! The first line is `$ANSIBLE_VAULT;VERSION;AES256`, to which 1.2 adds `;LABEL`. The rest is the
//! hexadecimal form of three lines, each hexadecimal again: a salt, an HMAC and the ciphertext.
//! PBKDF2 makes a key for AES-256 in counter mode, a key for the HMAC and the counter's start from
//! the password and the salt. The plaintext is padded as in PKCS #7.

use std::num::NonZeroU32;

use aws_lc_rs::cipher::{AES_256, DecryptingKey, DecryptionContext, UnboundCipherKey};
use aws_lc_rs::{hmac, pbkdf2};

use crate::model::{Error, Result, kind};

const MARKER: &str = "$ANSIBLE_VAULT;";
const ITERATIONS: NonZeroU32 = NonZeroU32::new(10_000).unwrap();
const KEY_SIZE: usize = 32;
const HMAC_SIZE: usize = 32;
const BLOCK_SIZE: usize = 16;

/// An encrypted value or file, taken apart.
pub struct Envelope {
    /// The vault id, which says which password was used. It is not authenticated.
    pub label: Option<String>,
    salt: Vec<u8>,
    hmac: Vec<u8>,
    ciphertext: Vec<u8>,
}

pub fn is_encrypted(text: &str) -> bool {
    text.trim_start().starts_with(MARKER)
}

impl Envelope {
    /// Reads a text for which `is_encrypted` holds. An error's message follows the words "it is
    /// encrypted with Ansible Vault, and".
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        // In a folded value, YAML has turned the line ends into spaces.
        let (header, body) = text.split_once('\n').or(text.split_once(' ')).unwrap_or((text, ""));
        let label = match Vec::from_iter(header.splitn(4, ';').map(str::trim))[..] {
            [_, "1.1" | "1.2", "AES256"] => None,
            [_, "1.1" | "1.2", "AES256", label] => Some(label.to_owned()),
            _ => {
                return Err(Error::new(kind::PARSE, "is not in its format 1.1 or 1.2")
                    .hint("check its first line, or renew it with `ansible-vault rekey`"));
            }
        };
        let lines = hex::decode(body.replace(char::is_whitespace, "")).unwrap_or_default();
        let parts = lines.split(|byte| *byte == b'\n').map(|line| hex::decode(line).ok());
        match parts.collect::<Option<Vec<_>>>().and_then(|it| <[Vec<u8>; 3]>::try_from(it).ok()) {
            Some([salt, hmac, ciphertext])
                if !salt.is_empty()
                    && hmac.len() == HMAC_SIZE
                    && !ciphertext.is_empty()
                    && ciphertext.len().is_multiple_of(BLOCK_SIZE) =>
            {
                Ok(Self { label, salt, hmac, ciphertext })
            }
            _ => Err(Error::new(kind::PARSE, "is damaged")
                .hint("a line may be missing or changed; take it from git again")),
        }
    }

    /// Returns the plaintext, or `None` if the password is wrong or the text has been changed.
    /// Nothing is decrypted until the HMAC has been verified.
    pub fn open(&self, password: &[u8]) -> Option<Vec<u8>> {
        let mut derived = [0; 2 * KEY_SIZE + BLOCK_SIZE];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ITERATIONS, &self.salt, password, &mut derived);
        let (cipher_key, rest) = derived.split_at(KEY_SIZE);
        let (hmac_key, counter) = rest.split_at(KEY_SIZE);
        let hmac_key = hmac::Key::new(hmac::HMAC_SHA256, hmac_key);
        hmac::verify(&hmac_key, &self.ciphertext, &self.hmac).ok()?;

        let cipher = DecryptingKey::ctr(UnboundCipherKey::new(&AES_256, cipher_key).ok()?).ok()?;
        let mut text = self.ciphertext.clone();
        cipher.decrypt(&mut text, DecryptionContext::Iv128(counter.try_into().ok()?)).ok()?;
        let last = *text.last()?;
        let padding = text.split_off(text.len().checked_sub(last.into())?);
        let is_padded =
            (1..=BLOCK_SIZE).contains(&padding.len()) && padding.iter().all(|byte| *byte == last);
        is_padded.then_some(text)
    }
}
