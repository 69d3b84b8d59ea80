//! Loads private keys and certificates. Each key is read once, and each passphrase is asked for
//! once.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use russh::keys::{self, Certificate, PublicKey};
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use super::operator::Operator;
use crate::model::{PrivateKey, Secret, describe_io};

const MAX_SIZE: u64 = 1 << 20;
const PASSPHRASE_TRIES: usize = 3;

/// A private key, or the reason that it cannot be used.
pub type KeyResult = Result<Arc<keys::PrivateKey>, String>;

/// The private keys that a run has loaded.
#[derive(Default)]
pub struct Keys {
    /// The keys by their path, or by the hash of their `key-data`.
    loaded: Mutex<HashMap<PathBuf, Arc<Key>>>,
}

/// A private key from a file or from `key-data`, which may still need its passphrase.
pub struct Key {
    pub name: String,
    /// The public key, which is often known without the passphrase, and even without the private
    /// key.
    pub public: Option<PublicKey>,
    /// The text of a key that is encrypted.
    encrypted: Option<Secret>,
    private: OnceCell<KeyResult>,
}

impl Keys {
    pub fn get(&self, source: &PrivateKey) -> Arc<Key> {
        let id = match source {
            PrivateKey::File(path) => path.clone(),
            PrivateKey::Data(text) => hex::encode(Sha256::digest(text.expose_secret())).into(),
        };
        let load = || match source {
            PrivateKey::File(path) => {
                let public = [path.clone(), beside(path, ".pub")].into_iter();
                let public = public
                    .filter_map(|it| PublicKey::from_openssh(read(&it).ok()?.trim()).ok())
                    .next();
                Key::new(path.display().to_string(), read(path), public)
            }
            PrivateKey::Data(text) => {
                Key::new("key-data".into(), Ok(text.expose_secret().into()), None)
            }
        };
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        loaded.entry(id).or_insert_with(|| Arc::new(load())).clone()
    }
}

/// Reads a certificate. It is not cached, since certificates are often short-lived and renewed
/// during a run.
pub fn certificate(path: &Path) -> Result<Certificate, String> {
    Certificate::from_openssh(read(path)?.trim()).map_err(|_| "it is not a certificate".into())
}

/// Returns `path` with `ending` added to its name, as in `id_rsa.pub`.
pub fn beside(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

fn read(path: &Path) -> Result<String, String> {
    let mut text = String::new();
    let read = File::open(path).and_then(|file| file.take(MAX_SIZE).read_to_string(&mut text));
    read.map(|_| text).map_err(|error| describe_io(&error))
}

impl Key {
    fn new(name: String, text: Result<String, String>, public: Option<PublicKey>) -> Self {
        let mut key = Self { name, public, encrypted: None, private: OnceCell::new() };
        let private = match text.map(|text| (keys::decode_secret_key(&text, None), text)) {
            Ok((Ok(private), _)) => {
                key.public = Some(private.public_key().clone());
                if private.algorithm().as_str().starts_with("sk-") {
                    Err("a security key works through the agent or --native-ssh".into())
                } else {
                    Ok(Arc::new(private))
                }
            }
            Ok((_, text)) if text.contains("DEK-Info") && !text.contains("AES-128-CBC") => {
                Err("it is encrypted in an old format, which `ssh-keygen -p` converts".into())
            }
            Ok((Err(error), text))
                if matches!(error, keys::Error::KeyIsEncrypted)
                    || text.contains("ENCRYPTED")
                    || text.contains("Encryption: aes") =>
            {
                let inside =
                    keys::PrivateKey::from_openssh(&text).map(|it| it.public_key().clone());
                return Self {
                    public: inside.ok().or(key.public),
                    encrypted: Some(text.into()),
                    ..key
                };
            }
            Ok(_) => Err("it is not a private key".into()),
            Err(why) => Err(why),
        };
        Self { private: private.into(), ..key }
    }

    /// Returns the private key, or `None` if it is still waiting for its passphrase.
    pub fn unlocked(&self) -> Option<&KeyResult> {
        self.private.get()
    }

    /// Returns the private key, and asks for its passphrase if need be. Callers that come while the
    /// question is open share its answer.
    pub async fn unlock(&self, operator: Option<&Operator>) -> KeyResult {
        let (Some(encrypted), Some(operator)) = (&self.encrypted, operator) else {
            return self
                .unlocked()
                .cloned()
                .unwrap_or(Err("it is encrypted, and BatchMode is on".into()));
        };
        let ask = async || {
            let mut why = "it is encrypted, and no passphrase was given";
            for attempt in 0..PASSPHRASE_TRIES {
                let again = if attempt > 0 { "That was wrong. " } else { "" };
                let answer =
                    operator.ask(format!("{again}Passphrase for {}: ", self.name), true).await;
                let Some(phrase) = answer.filter(|it| !it.expose_secret().is_empty()) else {
                    break;
                };
                let encrypted = encrypted.clone();
                let open = move || {
                    keys::decode_secret_key(encrypted.expose_secret(), Some(phrase.expose_secret()))
                };
                if let Ok(Ok(private)) = tokio::task::spawn_blocking(open).await {
                    return Ok(Arc::new(private));
                }
                why = "it is encrypted, and the passphrase was wrong";
            }
            Err(why.to_owned())
        };
        self.private.get_or_init(ask).await.clone()
    }
}
