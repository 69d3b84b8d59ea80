//! Encrypts and decrypts text in the format of age, <https://age-encryption.org/v1>.
//!
//! No error here quotes its input, which may be a secret that was put in the wrong place.

#![expect(deprecated, reason = "X25519 keys are the only ones that age before 1.3 knows")]

use std::io::{self, Read, Write};

use age::armor::{ArmoredWriter, Format};
use age::x25519::{Identity, Recipient};
use age::{DecryptError, Decryptor, Encryptor};
use aws_lc_rs::agreement::{self, UnparsedPublicKey, X25519};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::model::{Error, Result, Secret, kind};

/// The first and the last line of age's armor, without their spaces.
const BEGIN: &str = "-----BEGINAGEENCRYPTEDFILE-----";
const END: &str = "-----ENDAGEENCRYPTEDFILE-----";
const PASTE_HINT: &str = "paste all that `volley secret encrypt` prints, from BEGIN to END";

/// A key for which values can be encrypted. It displays as `age1...`.
#[derive(PartialEq, Eq)]
pub struct PublicKey(Recipient);

/// A key with which values can be decrypted.
pub struct PrivateKey(Identity);

/// An encrypted value whose header is well formed.
pub struct Ciphertext(Vec<u8>);

impl PublicKey {
    pub fn parse(text: &str) -> Option<Self> {
        let recipient = text.parse().ok()?;
        // A few points of the curve, such as zero, agree on no secret, and make the crate age panic.
        let (_, point) = bech32::decode(text).ok()?;
        let trial_key = agreement::PrivateKey::generate(&X25519).ok()?;
        agreement::agree(&trial_key, UnparsedPublicKey::new(&X25519, point), (), |_| Ok(()))
            .ok()?;
        Some(Self(recipient))
    }
}

impl std::fmt::Display for PublicKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl PrivateKey {
    pub fn generate() -> Self {
        Self(Identity::generate())
    }

    pub fn parse(text: &str) -> Option<Self> {
        text.parse().ok().map(Self)
    }

    pub fn to_text(&self) -> Secret {
        self.0.to_string()
    }

    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.to_public())
    }
}

/// Returns whether the text looks like age's armor, whole or not.
pub fn is_armored(text: &str) -> bool {
    without_layout(text).starts_with(BEGIN)
}

/// Removes what YAML, JSON, an editor or a chat may have done to the lines of armor: any white
/// space, and line ends that are spelt out. None of that can be part of base64.
fn without_layout(text: &str) -> String {
    text.replace("\\r", "").replace("\\n", "").replace(char::is_whitespace, "")
}

/// Encrypts the text so that each of the keys' owners can decrypt it, and returns it in armor.
pub fn encrypt(plaintext: &str, keys: &[PublicKey]) -> Result<String> {
    let write = || -> io::Result<Vec<u8>> {
        let recipients = keys.iter().map(|key| &key.0 as &dyn age::Recipient);
        let encryptor = Encryptor::with_recipients(recipients).map_err(io::Error::other)?;
        let armor = ArmoredWriter::wrap_output(Vec::new(), Format::AsciiArmor)?;
        let mut writer = encryptor.wrap_output(armor)?;
        writer.write_all(plaintext.as_bytes())?;
        writer.finish()?.finish()
    };
    let armor = write().map_err(|error| {
        Error::new(kind::PLUGIN, format!("age cannot encrypt the value: {error}"))
            .hint("check the recipients' keys")
    })?;
    Ok(String::from_utf8_lossy(&armor).into_owned())
}

impl Ciphertext {
    /// Reads age's armor, however it is laid out, or the same base64 without the armor's two lines.
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = |why: &str, hint| {
            Error::new(kind::VALIDATION, format!("the encrypted value {why}")).hint(hint)
        };
        let text = without_layout(text);
        let body = match text.strip_prefix(BEGIN).map(|rest| rest.strip_suffix(END)) {
            Some(Some(body)) => body,
            Some(None) => return Err(invalid("does not end with its END line", PASTE_HINT)),
            None if text.starts_with("ENC[PKCS7") => {
                return Err(invalid("is not age's", "it is for the plugin pkcs7"));
            }
            None => &text,
        };
        let bytes = BASE64_STANDARD.decode(body).unwrap_or_default();
        match Decryptor::new_buffered(&bytes[..]).map(|header| header.is_scrypt()) {
            Ok(false) => Ok(Self(bytes)),
            Ok(true) => Err(invalid(
                "needs a passphrase, and not a key",
                "encrypt it with `volley secret encrypt`",
            )),
            Err(_) if text.starts_with(BEGIN) => Err(damaged()),
            Err(_) => Err(invalid("is not age's", PASTE_HINT)),
        }
    }

    /// Returns the text, or `None` if it is encrypted for none of the keys. age authenticates all
    /// of it, so a value that has been changed gives an error and no text.
    pub fn decrypt(&self, keys: &[PrivateKey]) -> Result<Option<Secret>> {
        let identities = keys.iter().map(|key| &key.0 as &dyn age::Identity);
        let opened = Decryptor::new_buffered(&self.0[..]).and_then(|it| it.decrypt(identities));
        let mut reader = match opened {
            Ok(reader) => reader,
            Err(DecryptError::NoMatchingKeys) => return Ok(None),
            Err(_) => return Err(damaged()),
        };
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).map_err(|_| damaged())?;
        String::from_utf8(bytes).map(|text| Some(text.into())).map_err(|_| {
            Error::new(kind::VALIDATION, "the encrypted value is not UTF-8 text")
                .hint("encode it, as with base64, and encrypt that")
        })
    }
}

fn damaged() -> Error {
    Error::new(kind::VALIDATION, "the encrypted value is damaged")
        .hint("a line may be missing or changed; take it from git again, or encrypt it anew")
}
