//! Keeps plugins' values from one run to the next, for the references that ask for that.
//!
//! A value may well be a secret. So the cache is outside the project, in a folder that only its
//! user can enter, and a folder that is not like that is neither read nor written.
//!
//! Each value has a file of its own, which is named after a digest of all that the value may depend
//! on. The file's first line is a `Header`, and its second the value. A file that cannot be read
//! counts as absent.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use tracing::debug;

use crate::model::{
    Error, Events, Json, Result, Warning, Workstation, describe_io, kind, random_token,
};

const FORMAT: u32 = 1;
/// The most bytes that are read of a file, which is as much as a plugin's task may print.
const MAX_FILE_SIZE: u64 = 256 << 20;
const MAX_HEADER_SIZE: u64 = 1 << 10;

/// The variables that tell one shell or terminal from another, and that no plugin has a use for.
/// One that ends in `*` stands for all that start like it.
const SESSION_VARIABLES: [&str; 21] = [
    "_",
    "COLUMNS",
    "GNOME_TERMINAL_*",
    "GPG_TTY",
    "ITERM_*",
    "KITTY_*",
    "KONSOLE_*",
    "LINES",
    "OLDPWD",
    "SHLVL",
    "SSH_CLIENT",
    "SSH_CONNECTION",
    "SSH_TTY",
    "STY",
    "TERM",
    "TERM_*",
    "TMUX",
    "TMUX_PANE",
    "WINDOW",
    "WINDOWID",
    "XDG_SESSION_*",
];

/// The first line of a file in the cache.
#[derive(Deserialize, Serialize)]
struct Header {
    format: u32,
    /// When the plugin was started, in seconds since 1970.
    written: i64,
    /// For how many seconds the reference allowed the value to be used.
    ttl: u32,
}

impl Header {
    /// Returns whether the value is younger than `ttl`, and than its own. If the clock has been set
    /// back, its age is not known, and it is not.
    fn is_fresh(&self, now: i64, ttl: u32) -> bool {
        (0..i64::from(self.ttl.min(ttl))).contains(&now.saturating_sub(self.written))
    }
}

/// The cached values of one project.
pub struct PluginCache {
    folder: PathBuf,
    /// The working directory and the environment, which any plugin may read. `AWS_PROFILE` or
    /// `VAULT_ADDR` decides its value as much as an option does.
    surroundings: Json,
}

impl PluginCache {
    /// Returns the cache of the project in `root`. Nothing is read or written yet.
    pub fn of(root: &Path, workstation: &Workstation) -> Self {
        let chosen = workstation.var("XDG_CACHE_HOME").map(PathBuf::from);
        let base = chosen.filter(|it| it.is_absolute()).unwrap_or(workstation.home.join(".cache"));
        let project = hex::encode(&Sha256::digest(root.as_os_str().as_bytes())[..16]);
        let variables = workstation.env.iter().filter(|(name, _)| !is_session_variable(name));
        Self {
            folder: base.join("volley").join(format!("plugins-{project}")),
            surroundings: json!([
                workstation.cwd.to_string_lossy(),
                BTreeMap::from_iter(variables)
            ]),
        }
    }

    /// Returns the value that was cached for these `inputs` less than `ttl` seconds ago. Otherwise
    /// calls `compute`, and caches what it gives if `may_keep` allows that.
    pub fn get_or_compute(
        &self,
        inputs: &Json,
        ttl: u32,
        events: &Events,
        compute: impl FnOnce() -> Result<Json>,
        may_keep: impl FnOnce(&Json) -> bool,
    ) -> Result<Json> {
        let key = Sha256::digest(json!([self.surroundings, inputs]).to_string());
        let file = self.folder.join(hex::encode(key));
        let now = Timestamp::now().as_second();
        if let Some(value) = self.is_private().then(|| read_value(&file, now, ttl)).flatten() {
            debug!("a plugin's value is taken from {}", file.display());
            return Ok(value);
        }
        let value = compute()?;
        if !may_keep(&value) {
            debug!("a plugin's value is not cached, as it holds a secret");
            return Ok(value);
        }
        if let Err(error) = self.write(&file, &Header { format: FORMAT, written: now, ttl }, &value)
        {
            let folder = self.folder.display();
            let msg =
                format!("plugins' values cannot be cached in {folder}: {}", describe_io(&error));
            events.warn(Warning::new("plugin_cache", msg));
        }
        Ok(value)
    }

    /// Removes the values whose time is up, so that no secret stays longer than it must.
    pub fn remove_expired(&self) {
        let now = Timestamp::now().as_second();
        let entries = self.is_private().then(|| self.folder.read_dir().ok()).flatten();
        for file in entries.into_iter().flatten().flatten().map(|entry| entry.path()) {
            if open(&file).is_some_and(|(header, _)| !header.is_fresh(now, header.ttl)) {
                let _ = fs::remove_file(file);
            }
        }
    }

    /// Removes all the project's values.
    pub fn clear(&self) -> Result<()> {
        match fs::remove_dir_all(&self.folder) {
            Err(error)
                if ![ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) =>
            {
                let msg =
                    format!("cannot clear {}: {}", self.folder.display(), describe_io(&error));
                Err(Error::new(kind::FILE, msg).hint("check its owner and its permissions"))
            }
            _ => Ok(()),
        }
    }

    fn is_private(&self) -> bool {
        self.folder.symlink_metadata().is_ok_and(|folder| {
            folder.is_dir() && folder.uid() == geteuid().as_raw() && folder.mode() & 0o077 == 0
        })
    }

    fn write(&self, file: &Path, header: &Header, value: &Json) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        if !self.is_private() {
            return Err(io::Error::other("it is not a folder that only you can enter; remove it"));
        }
        // A home folder, or the cache of a CI job, may itself be inside a checkout.
        let ignore = self.folder.join(".gitignore");
        if ignore.metadata().map_or(true, |found| found.len() == 0) {
            fs::write(ignore, "*\n")?;
        }
        let text = format!("{}\n{value}\n", serde_json::to_string(header)?);
        // The file is renamed into place, so that another run never finds half of it.
        let temporary = file.with_extension(random_token());
        let mut created =
            File::options().write(true).create_new(true).mode(0o600).open(&temporary)?;
        let written =
            created.write_all(text.as_bytes()).and_then(|()| fs::rename(&temporary, file));
        written.inspect_err(|_| {
            let _ = fs::remove_file(&temporary);
        })
    }
}

fn is_session_variable(name: &str) -> bool {
    let matches = |pattern: &&str| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == *pattern,
    };
    SESSION_VARIABLES.iter().any(matches)
}

/// Reads the header of a file in this release's format, and returns it with the rest of the file.
fn open(file: &Path) -> Option<(Header, impl Read + use<>)> {
    let mut reader = BufReader::new(File::open(file).ok()?.take(MAX_FILE_SIZE));
    let mut line = String::new();
    reader.by_ref().take(MAX_HEADER_SIZE).read_line(&mut line).ok()?;
    let header: Header = serde_json::from_str(&line).ok()?;
    (header.format == FORMAT).then_some((header, reader))
}

fn read_value(file: &Path, now: i64, ttl: u32) -> Option<Json> {
    let (_, mut rest) = open(file).filter(|(header, _)| header.is_fresh(now, ttl))?;
    let mut line = String::new();
    rest.read_to_string(&mut line).ok()?;
    // A number that a crash has cut off would still be JSON, but lacks the end of its line.
    serde_json::from_str(line.strip_suffix('\n')?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A file as the first release with a cache wrote it. Later releases must go on reading it.
    const FORMAT_1: &str = "{\"format\":1,\"written\":1798761600,\"ttl\":3600}\n[{\"name\":\"web1\",\"vars\":{\"n\":1.5}}]\n";
    const WRITTEN: i64 = 1_798_761_600;

    fn read(text: &str, age: i64, ttl: u32) -> Option<Json> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        read_value(file.path(), WRITTEN + age, ttl)
    }

    #[test]
    fn the_sample_of_format_1_is_read_and_is_what_is_written() {
        let value = json!([{"name": "web1", "vars": {"n": 1.5}}]);
        assert_eq!(read(FORMAT_1, 0, 3600).as_ref(), Some(&value));

        let home = tempfile::tempdir().unwrap();
        let cache = PluginCache { folder: home.path().join("cache"), surroundings: Json::Null };
        let file = cache.folder.join("entry");
        cache
            .write(&file, &Header { format: FORMAT, written: WRITTEN, ttl: 3600 }, &value)
            .unwrap();
        assert_eq!(fs::read_to_string(file).unwrap(), FORMAT_1);
    }

    #[test]
    fn a_value_lasts_for_the_shorter_of_its_own_time_and_the_one_asked_for() {
        for (age, ttl, is_used) in [
            (3599, 9000, true),
            (3600, 9000, false),
            (59, 60, true),
            (60, 60, false),
            (-1, 60, false),
        ] {
            assert_eq!(read(FORMAT_1, age, ttl).is_some(), is_used, "{age} {ttl}");
        }
    }

    #[test]
    fn a_file_that_is_cut_off_or_of_another_format_counts_as_absent() {
        for length in 0..FORMAT_1.len() {
            assert_eq!(read(&FORMAT_1[..length], 0, 3600), None, "{length}");
        }
        assert_eq!(read(&FORMAT_1.replace(":1,", ":2,"), 0, 3600), None);
    }
}
