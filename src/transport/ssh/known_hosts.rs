//! OpenSSH's known_hosts files, read once. russh's own reader knows no wildcards or revocation,
//! and reads the file again for every host.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use russh::keys::{Algorithm, HashAlg, PublicKey};
use sha1::Sha1;

use super::failure::Failure;
use crate::model::describe_io;

const USER_FILES: [&str; 2] = [".ssh/known_hosts", ".ssh/known_hosts2"];
const SYSTEM_FILES: [&str; 2] = ["/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2"];

#[derive(Default)]
pub struct KnownHosts {
    by_name: HashMap<String, Vec<Arc<Record>>>,
    /// Lines that must be tried one by one.
    by_pattern: Vec<(Pattern, Arc<Record>)>,
    /// A remark on a file that could not be read, or nothing.
    unreadable: String,
}

enum Pattern {
    Hashed { salted: Box<Hmac<Sha1>>, digest: Vec<u8> },
    Wildcards(String),
}

struct Record {
    revoked: bool,
    key_type: String,
    key: Vec<u8>,
    /// `file:line`
    place: String,
}

/// What is recorded for one host and port.
#[derive(Clone)]
pub struct Records {
    name: String,
    records: Vec<Arc<Record>>,
    /// A remark on a file that could not be read, or nothing.
    unreadable: String,
}

impl KnownHosts {
    pub fn load(home: &Path) -> Self {
        let mut known = Self::default();
        for path in USER_FILES
            .map(|file| home.join(file))
            .into_iter()
            .chain(SYSTEM_FILES.map(PathBuf::from))
        {
            match std::fs::read(&path) {
                Ok(bytes) => known.add(&String::from_utf8_lossy(&bytes), &path),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => {
                    known.unreadable = format!(" ({}: {})", path.display(), describe_io(&error));
                }
            }
        }
        known
    }

    /// As in OpenSSH, a line that makes no sense is passed over.
    fn add(&mut self, text: &str, path: &Path) {
        for (number, line) in (1..).zip(text.lines()) {
            let mut words = line.split_whitespace().peekable();
            let revoked = words.next_if_eq(&"@revoked").is_some();
            let (Some(hosts), Some(key_type), Some(key)) =
                (words.next(), words.next(), words.next())
            else {
                continue;
            };
            let (false, Ok(key)) = (hosts.starts_with(['#', '@']), BASE64.decode(key)) else {
                continue;
            };
            let place = format!("{}:{number}", path.display());
            let record = Arc::new(Record { revoked, key_type: key_type.into(), key, place });
            if let Some(hashed) = hosts.strip_prefix("|1|") {
                self.by_pattern.extend(hashed_pattern(hashed).map(|pattern| (pattern, record)));
            } else if hosts.contains(['*', '?', '!']) {
                self.by_pattern.push((Pattern::Wildcards(hosts.to_lowercase()), record));
            } else {
                for name in hosts.split(',') {
                    self.by_name.entry(name.to_lowercase()).or_default().push(record.clone());
                }
            }
        }
    }

    pub fn records(&self, host: &str, port: u16) -> Records {
        let host = host.to_lowercase();
        let name = if port == 22 { host } else { format!("[{host}]:{port}") };
        let named = self.by_name.get(&name).into_iter().flatten();
        let matched = self.by_pattern.iter().filter(|(pattern, _)| pattern.matches(&name));
        let records = named.chain(matched.map(|(_, record)| record)).cloned().collect();
        Records { name, records, unreadable: self.unreadable.clone() }
    }
}

fn hashed_pattern(salt_and_digest: &str) -> Option<Pattern> {
    let (salt, digest) = salt_and_digest.split_once('|')?;
    let salted = Box::new(Hmac::new_from_slice(&BASE64.decode(salt).ok()?).ok()?);
    Some(Pattern::Hashed { salted, digest: BASE64.decode(digest).ok()? })
}

impl Pattern {
    fn matches(&self, name: &str) -> bool {
        match self {
            Self::Hashed { salted, digest } => {
                salted.clone().chain_update(name).verify_slice(digest).is_ok()
            }
            Self::Wildcards(list) => {
                let hit = |pattern: &str| wildmatch::WildMatch::new(pattern).matches(name);
                let excluded = list.split(',').filter_map(|it| it.strip_prefix('!')).any(hit);
                !excluded && list.split(',').any(hit)
            }
        }
    }
}

impl Records {
    pub fn has_type(&self, algorithm: &Algorithm) -> bool {
        let key_type =
            if matches!(algorithm, Algorithm::Rsa { .. }) { "ssh-rsa" } else { algorithm.as_str() };
        self.records.iter().any(|record| !record.revoked && record.key_type == key_type)
    }

    pub fn verify(&self, key: &PublicKey) -> Result<(), Failure> {
        let bytes = key.to_bytes().unwrap_or_default();
        let (revoked, trusted): (Vec<_>, Vec<_>) =
            self.records.iter().partition(|record| record.revoked);
        if let Some(record) = revoked.iter().find(|record| record.key == bytes) {
            return Err(Failure::RevokedHostKey { place: record.place.clone() });
        }
        if trusted.iter().any(|record| record.key == bytes) {
            return Ok(());
        }
        let fingerprint = key.fingerprint(HashAlg::Sha256).to_string();
        let same_type = trusted.iter().find(|record| record.key_type == key.algorithm().as_str());
        Err(match same_type.or(trusted.first()) {
            Some(record) => Failure::ChangedHostKey {
                fingerprint,
                place: record.place.clone(),
                name: self.name.clone(),
            },
            None => Failure::UnknownHostKey { fingerprint, unreadable: self.unreadable.clone() },
        })
    }
}
