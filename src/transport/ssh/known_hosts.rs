//! Reads OpenSSH's known_hosts files, each once, and adds new hosts to them. russh's own reader
//! knows no wildcards or markers, and reads the file again for every host.

use std::collections::HashMap;
use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use russh::keys::PublicKey;
use sha1::Sha1;
use tracing::{Level, debug};
use wildmatch::WildMatch;

use super::failure::Failure;
use super::trust::{KnownKey, KnownKeys, Marker};
use crate::model::{Events, SshServer, Warning, count, describe_io};

const MAX_SIZE: u64 = 256 << 20;

/// The known_hosts files that a run has read, by their paths.
#[derive(Default)]
pub struct KnownHosts {
    files: Mutex<HashMap<PathBuf, Arc<RwLock<KnownHostsFile>>>>,
    /// This is held while a key is added, so that two targets on one host do not both add it.
    learning: Mutex<()>,
}

/// The entries of one file, indexed by host name.
#[derive(Default)]
struct KnownHostsFile {
    by_name: HashMap<String, Vec<Arc<KnownKey>>>,
    /// The entries with hashed names or wildcards, which must be tried one by one.
    by_pattern: Vec<(Pattern, Arc<KnownKey>)>,
    lines: usize,
    is_missing: bool,
    /// The reason why the file could not be read, if it exists.
    unreadable: Option<String>,
}

/// The host field of an entry that cannot be looked up by name.
enum Pattern {
    Hashed { salted: Box<Hmac<Sha1>>, digest: Vec<u8> },
    Wildcards(String),
}

impl KnownHosts {
    /// Returns what all of the server's files record about it.
    pub fn known_keys(&self, server: &SshServer) -> KnownKeys {
        let keys = &server.host_keys;
        let host = keys.alias.clone().unwrap_or_else(|| server.host.to_lowercase());
        let has_port = server.port != 22 && keys.alias.is_none();
        let name = if has_port { format!("[{host}]:{}", server.port) } else { host.clone() };
        let mut known_keys = KnownKeys { name, host, ..KnownKeys::default() };
        for path in keys.user_files.iter().chain(&keys.system_files) {
            let file = self.file(path);
            let file = file.read().unwrap_or_else(PoisonError::into_inner);
            known_keys.own.extend(file.find(&known_keys.name));
            if has_port {
                known_keys.portless.extend(file.find(&known_keys.host));
            }
            if let Some(why) = &file.unreadable {
                known_keys.unreadable = format!(" ({}: {why})", path.display());
            }
        }
        known_keys
    }

    /// Logs what each of the server's known_hosts files contributed to `known_keys`.
    pub fn log_lookup(&self, server: &SshServer, known_keys: &KnownKeys) {
        if !tracing::enabled!(Level::DEBUG) {
            return;
        }
        for path in server.host_keys.user_files.iter().chain(&server.host_keys.system_files) {
            let file = self.file(path);
            let file = file.read().unwrap_or_else(PoisonError::into_inner);
            if file.is_missing {
                debug!("known_hosts: {} does not exist", path.display());
            } else if let Some(why) = &file.unreadable {
                debug!("known_hosts: {} cannot be read: {why}", path.display());
            } else {
                let found = known_keys.own.iter().chain(&known_keys.portless);
                let keys = found.filter(|record| *record.file == **path).count();
                debug!(
                    "known_hosts: {} has {} for {}",
                    path.display(),
                    count(keys, "key"),
                    known_keys.name
                );
            }
        }
    }

    /// Records the key of a new host, unless another has been recorded for it meanwhile.
    pub fn learn(
        &self,
        server: &SshServer,
        key: &PublicKey,
        events: &Events,
    ) -> Result<(), Failure> {
        let _guard = self.learning.lock().unwrap_or_else(PoisonError::into_inner);
        let known_keys = self.known_keys(server);
        match known_keys.verify(key) {
            Err(Failure::UnknownHostKey { .. }) => {}
            settled => return settled,
        }
        let Some(path) =
            server.host_keys.user_files.first().filter(|it| *it != Path::new("/dev/null"))
        else {
            return Ok(());
        };
        // An unusual name is hashed, so that it cannot be read as a pattern or as a second line.
        let is_plain =
            known_keys.name.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c));
        let name = if is_plain && !server.host_keys.hash_names {
            known_keys.name
        } else {
            hashed(&known_keys.name)
        };
        let line = format!(
            "{name} {} {}\n",
            key.algorithm(),
            BASE64.encode(key.to_bytes().unwrap_or_default())
        );
        self.file(path).write().unwrap_or_else(PoisonError::into_inner).add(&line, path);
        debug!("known_hosts: adding the host key to {}", path.display());
        if let Err(error) = append(path, &line) {
            let msg = format!(
                "new host keys cannot be added to {}: {}",
                path.display(),
                describe_io(&error)
            );
            events.warn(Warning::new("host_key_unsaved", msg));
        }
        Ok(())
    }

    fn file(&self, path: &Path) -> Arc<RwLock<KnownHostsFile>> {
        let read = || {
            let mut hosts = KnownHostsFile::default();
            let mut bytes = Vec::new();
            match File::open(path).and_then(|file| file.take(MAX_SIZE).read_to_end(&mut bytes)) {
                Ok(_) => hosts.add(&encoding_rs::UTF_8.decode(&bytes).0, path),
                Err(error) if error.kind() == ErrorKind::NotFound => hosts.is_missing = true,
                Err(error) => hosts.unreadable = Some(describe_io(&error)),
            }
            Arc::new(RwLock::new(hosts))
        };
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        files.entry(path.into()).or_insert_with(read).clone()
    }
}

impl KnownHostsFile {
    /// Adds the entries in `text`. As in OpenSSH, a malformed line is skipped.
    fn add(&mut self, text: &str, path: &Path) {
        let file = Arc::<Path>::from(path);
        for line in text.lines() {
            self.lines += 1;
            let mut words = line.split_whitespace().peekable();
            let marker = match words.next_if(|word| word.starts_with('@')) {
                None => Marker::None,
                Some("@revoked") => Marker::Revoked,
                Some("@cert-authority") => Marker::Authority,
                Some(_) => continue,
            };
            let (Some(hosts), Some(key_type), Some(key)) =
                (words.next(), words.next(), words.next())
            else {
                continue;
            };
            if hosts.starts_with('#') {
                continue;
            }
            let Ok(key) = BASE64.decode(key) else { continue };
            let record = Arc::new(KnownKey {
                marker,
                key_type: key_type.into(),
                key,
                file: file.clone(),
                line: self.lines,
            });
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

    fn find(&self, name: &str) -> impl Iterator<Item = Arc<KnownKey>> {
        let matched = self.by_pattern.iter().filter(move |(pattern, _)| pattern.matches(name));
        self.by_name
            .get(name)
            .into_iter()
            .flatten()
            .chain(matched.map(|(_, record)| record))
            .cloned()
    }
}

fn append(path: &Path, line: &str) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    let mut last = [b'\n'];
    file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
    file.write_all(format!("{}{line}", if last == *b"\n" { "" } else { "\n" }).as_bytes())
}

fn hashed(name: &str) -> String {
    let salt: [u8; 20] = rand::random();
    let digest =
        Hmac::<Sha1>::new_from_slice(&salt).map(|it| it.chain_update(name).finalize().into_bytes());
    format!("|1|{}|{}", BASE64.encode(salt), BASE64.encode(digest.unwrap_or_default()))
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
                let hit = |pattern: &str| WildMatch::new(pattern).matches(name);
                let excluded = list.split(',').filter_map(|it| it.strip_prefix('!')).any(hit);
                !excluded && list.split(',').any(hit)
            }
        }
    }
}
