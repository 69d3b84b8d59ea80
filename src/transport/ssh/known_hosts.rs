//! Reads OpenSSH's known_hosts files, each once, and adds new hosts to them. russh's own reader
//! knows no wildcards or markers, and reads the file again for every host.

use std::collections::{HashMap, VecDeque};
use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use indexmap::IndexMap;
use russh::keys::PublicKey;
use sha1::Sha1;
use tracing::{Level, debug};
use wildmatch::WildMatch;

use super::failure::Failure;
use super::trust::{KnownKey, KnownKeys, Marker};
use crate::model::{Event, Events, SshServer, Warning, count, describe_io};

const MAX_SIZE: u64 = 256 << 20;
/// How long another run's lock on a file is waited for. It needs it only for one write.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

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
    /// The entries with wildcards, which must be tried one by one.
    by_wildcards: Vec<(Wildcards, Arc<KnownKey>)>,
    /// The entries with hashed names, which must be too. `identify` moves them to `by_name`.
    by_hash: VecDeque<(HashedName, Arc<KnownKey>)>,
    lines: usize,
    is_missing: bool,
    /// The reason why the file could not be read, if it exists.
    unreadable: Option<String>,
}

/// The host field of an entry, if it is a list of patterns.
struct Wildcards(String);

/// The host field of an entry, if it is a hash.
struct HashedName {
    salted: Box<Hmac<Sha1>>,
    digest: Vec<u8>,
}

/// What known_hosts has for a server, before its key has been seen.
pub enum Coverage {
    /// Any key will be trusted or refused outright: the host has keys of its own, or a file that
    /// may hold some cannot be read.
    Decides,
    /// An authority, or an entry without the port, may vouch for its key.
    MayVouch,
    Nothing,
}

impl KnownHosts {
    /// Returns what all of the server's files record about it.
    pub fn known_keys(&self, server: &SshServer) -> KnownKeys {
        let keys = &server.host_keys;
        let (name, host) = (entry_name(server), portless_name(server));
        let has_port = name != host;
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

    /// Returns how far the server's files cover it. This stops at the first entry that tells, and
    /// tries the hashed ones last, since they are slow.
    pub fn coverage(&self, server: &SshServer) -> Coverage {
        let keys = &server.host_keys;
        let paths = keys.user_files.iter().chain(&keys.system_files);
        let files = Vec::from_iter(paths.map(|path| self.file(path)));
        let (name, host) = (entry_name(server), portless_name(server));
        let mut may_vouch = false;
        for file in &files {
            let file = file.read().unwrap_or_else(PoisonError::into_inner);
            let has_key = file.find_unhashed(&name).any(|it| it.marker == Marker::None);
            if has_key || file.unreadable.is_some() {
                return Coverage::Decides;
            }
            let mut others = file.find_unhashed(&name).chain(file.find_unhashed(&host));
            may_vouch |= others.any(|it| it.marker != Marker::Revoked);
        }
        let identify = |name: &str| {
            let mut files = files.iter();
            files.find_map(|it| it.write().unwrap_or_else(PoisonError::into_inner).identify(name))
        };
        if may_vouch {
            return Coverage::MayVouch;
        }
        match identify(&name) {
            Some(Marker::None) => Coverage::Decides,
            Some(_) => Coverage::MayVouch,
            None if name != host && identify(&host).is_some() => Coverage::MayVouch,
            None => Coverage::Nothing,
        }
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
        let Some(path) = file_to_add_to(server) else { return Ok(()) };
        let line = entry_line(server, key);
        self.file(path).write().unwrap_or_else(PoisonError::into_inner).add(&line, path);
        debug!("known_hosts: adding the host key to {}", path.display());
        if let Err(error) = open_to_append(path).and_then(|file| append(&file, &line)) {
            events.warn(unsaved_warning(path, &error));
        }
        Ok(())
    }

    /// Records the keys that the operator has accepted, and says what has come of it.
    pub fn record_accepted(&self, accepted: &[(&SshServer, &PublicKey)], events: &Events) {
        let mut by_file = IndexMap::<_, Vec<_>>::new();
        for &(server, key) in accepted {
            by_file.entry(file_to_add_to(server)).or_default().push((server, key));
        }
        for (path, hosts) in by_file {
            let Some(path) = path else {
                let hosts = count(hosts.len(), "host");
                let text = format!(
                    "Trusting {hosts} for this run only: UserKnownHostsFile keeps no keys."
                );
                events.emit(Event::Notice(text));
                continue;
            };
            match self.add_unless_present(path, &hosts) {
                Ok(0) => {}
                Ok(added) => {
                    let text = format!("Added {} to {}.", count(added, "host"), path.display());
                    events.emit(Event::Notice(text));
                }
                Err(error) => events.warn(unsaved_warning(path, &error)),
            }
        }
    }

    /// Adds the hosts to a file in one write, and returns how many were added. The file is read
    /// again first. If a host has been given a key there since the run began, that entry stands,
    /// and decides in this run too.
    fn add_unless_present(
        &self,
        path: &Path,
        hosts: &[(&SshServer, &PublicKey)],
    ) -> io::Result<usize> {
        let _guard = self.learning.lock().unwrap_or_else(PoisonError::into_inner);
        let file = open_to_append(path)?;
        let mut current = KnownHostsFile::read(&file, path)?;
        let mut text = String::new();
        let mut added = 0;
        let mut entries = Vec::new();
        for &(server, key) in hosts {
            let name = entry_name(server);
            let bytes = key.to_bytes().unwrap_or_default();
            let decides = |entry: &Arc<KnownKey>| match entry.marker {
                Marker::None => true,
                Marker::Revoked => entry.key == bytes,
                Marker::Authority => false,
            };
            let mut found = Vec::from_iter(current.find(&name).filter(decides));
            if found.is_empty() {
                text += &entry_line(server, key);
                added += 1;
                let entry = Arc::new(KnownKey {
                    marker: Marker::None,
                    key_type: key.algorithm().to_string(),
                    key: bytes,
                    file: path.into(),
                    line: current.lines + added,
                });
                current.by_name.entry(name.clone()).or_default().push(entry.clone());
                found.push(entry);
            }
            entries.push((name, found));
        }
        if added > 0 {
            append(&file, &text)?;
        }
        let known = self.file(path);
        let mut known = known.write().unwrap_or_else(PoisonError::into_inner);
        known.lines = current.lines + added;
        known.is_missing = false;
        for (name, found) in entries {
            known.by_name.entry(name).or_default().extend(found);
        }
        Ok(added)
    }

    fn file(&self, path: &Path) -> Arc<RwLock<KnownHostsFile>> {
        let read = || {
            let hosts = match File::open(path).and_then(|file| KnownHostsFile::read(&file, path)) {
                Ok(hosts) => hosts,
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    KnownHostsFile { is_missing: true, ..KnownHostsFile::default() }
                }
                Err(error) => {
                    KnownHostsFile { unreadable: Some(describe_io(&error)), ..Default::default() }
                }
            };
            Arc::new(RwLock::new(hosts))
        };
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        files.entry(path.into()).or_insert_with(read).clone()
    }
}

impl KnownHostsFile {
    fn read(file: &File, path: &Path) -> io::Result<Self> {
        let mut bytes = Vec::new();
        file.take(MAX_SIZE).read_to_end(&mut bytes)?;
        let mut hosts = Self::default();
        hosts.add(&encoding_rs::UTF_8.decode(&bytes).0, path);
        Ok(hosts)
    }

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
                self.by_hash.extend(HashedName::parse(hashed).map(|name| (name, record)));
            } else if hosts.contains(['*', '?', '!']) {
                self.by_wildcards.push((Wildcards(hosts.to_lowercase()), record));
            } else {
                for name in hosts.split(',') {
                    self.by_name.entry(name.to_lowercase()).or_default().push(record.clone());
                }
            }
        }
    }

    fn find(&self, name: &str) -> impl Iterator<Item = Arc<KnownKey>> {
        let hashed = self.by_hash.iter().filter(move |(hashed, _)| hashed.matches(name));
        self.find_unhashed(name).chain(hashed.map(|(_, record)| record)).cloned()
    }

    fn find_unhashed(&self, name: &str) -> impl Iterator<Item = &Arc<KnownKey>> {
        let matched = self.by_wildcards.iter().filter(move |(list, _)| list.matches(name));
        self.by_name.get(name).into_iter().flatten().chain(matched.map(|(_, record)| record))
    }

    /// Returns the marker of the first hashed entry that could vouch for this name. A hash stands
    /// for one name only, so that entry is filed under it, and no later search has to try it.
    fn identify(&mut self, name: &str) -> Option<Marker> {
        let is_it = |(hashed, record): &(HashedName, Arc<KnownKey>)| {
            record.marker != Marker::Revoked && hashed.matches(name)
        };
        let index = self.by_hash.iter().position(is_it)?;
        let (_, record) = self.by_hash.remove(index)?;
        let marker = record.marker;
        self.by_name.entry(name.to_owned()).or_default().push(record);
        Some(marker)
    }
}

/// Returns the name under which known_hosts has the server. As in OpenSSH, an alias has no port.
pub fn entry_name(server: &SshServer) -> String {
    let host = portless_name(server);
    let has_port = server.port != 22 && server.host_keys.alias.is_none();
    if has_port { format!("[{host}]:{}", server.port) } else { host }
}

fn portless_name(server: &SshServer) -> String {
    server.host_keys.alias.clone().unwrap_or_else(|| server.host.to_lowercase())
}

fn file_to_add_to(server: &SshServer) -> Option<&Path> {
    let first = server.host_keys.user_files.first().map(PathBuf::as_path);
    first.filter(|path| *path != Path::new("/dev/null"))
}

/// Returns the line that records the server's key, with its line end.
fn entry_line(server: &SshServer, key: &PublicKey) -> String {
    let name = entry_name(server);
    // An unusual name is hashed, so that it cannot be read as a pattern or as a second line.
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c));
    let name = if is_plain && !server.host_keys.hash_names { name } else { hashed(&name) };
    format!("{name} {} {}\n", key.algorithm(), BASE64.encode(key.to_bytes().unwrap_or_default()))
}

fn unsaved_warning(path: &Path, error: &io::Error) -> Warning {
    let msg = format!(
        "new host keys cannot be added to {}: {}; they are trusted for this run only",
        path.display(),
        describe_io(error)
    );
    Warning::new("host_key_unsaved", msg)
}

/// Opens or creates a file, and locks it against other runs. Like ssh, which takes no lock, it does
/// without if there is none to be had.
fn open_to_append(path: &Path) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    let file = File::options().read(true).append(true).create(true).open(path)?;
    let deadline = Instant::now() + LOCK_TIMEOUT;
    while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(file)
}

/// Appends whole lines, after a line end if the file's last line has none.
fn append(mut file: &File, lines: &str) -> io::Result<()> {
    let mut start = [0; 2];
    file.read_at(&mut start, 0)?;
    if matches!(start, [0xFF, 0xFE] | [0xFE, 0xFF]) {
        return Err(io::Error::other("it is in UTF-16; convert it to UTF-8"));
    }
    let length = file.metadata()?.len();
    let mut last = [b'\n'];
    file.read_at(&mut last, length.saturating_sub(1))?;
    let text = format!("{}{lines}", if last == *b"\n" { "" } else { "\n" });
    // On a full disk, part of a line would stay, and later be taken for a changed key.
    file.write_all(text.as_bytes()).inspect_err(|_| drop(file.set_len(length)))
}

fn hashed(name: &str) -> String {
    let salt: [u8; 20] = rand::random();
    let digest =
        Hmac::<Sha1>::new_from_slice(&salt).map(|it| it.chain_update(name).finalize().into_bytes());
    format!("|1|{}|{}", BASE64.encode(salt), BASE64.encode(digest.unwrap_or_default()))
}

impl HashedName {
    fn parse(salt_and_digest: &str) -> Option<Self> {
        let (salt, digest) = salt_and_digest.split_once('|')?;
        let salted = Box::new(Hmac::new_from_slice(&BASE64.decode(salt).ok()?).ok()?);
        Some(Self { salted, digest: BASE64.decode(digest).ok()? })
    }

    fn matches(&self, name: &str) -> bool {
        self.salted.clone().chain_update(name).verify_slice(&self.digest).is_ok()
    }
}

impl Wildcards {
    fn matches(&self, name: &str) -> bool {
        let hit = |pattern: &str| WildMatch::new(pattern).matches(name);
        let excluded = self.0.split(',').filter_map(|it| it.strip_prefix('!')).any(hit);
        !excluded && self.0.split(',').any(hit)
    }
}
