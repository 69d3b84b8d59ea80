//! Finds, reads and makes the keys for age: the project's list of public keys, and the operator's
//! own private key. Both files are in the formats that the program `age` takes.
//!
//! An error names a line of these files only by its number, since the line may be a private key.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use secrecy::ExposeSecret;

use super::age_format::{Ciphertext, PrivateKey, PublicKey};
use crate::model::{Error, Result, Secret, Workstation, describe_io, kind};
use crate::project::{AGE_SETTINGS, read_source};
use crate::yaml::{Key, Node};

/// The environment variable that holds a private key itself.
pub const KEY_VARIABLE: &str = "VOLLEY_AGE_KEY";
/// The environment variable that names the file with the private key.
const KEY_FILE_VARIABLE: &str = "VOLLEY_AGE_KEY_FILE";
/// The project's file of public keys, unless the settings name another.
pub const RECIPIENTS_FILE: &str = "age-recipients.txt";
const KEY_FILE: &str = "age-key.txt";
const PRIVATE_KEY_PREFIX: &str = "AGE-SECRET-KEY-";

/// Where the keys for age are. They need not exist.
pub struct AgeKeys {
    recipients: PathBuf,
    private_key: KeyPlace,
    project_root: PathBuf,
}

/// Where the operator's private key is.
enum KeyPlace {
    /// The text of `KEY_VARIABLE`.
    Variable(Secret),
    /// A file that the settings or the environment name.
    ChosenFile(PathBuf),
    DefaultFile(PathBuf),
}

/// The keys in the operator's file or variable, of which there is at least one.
pub struct PrivateKeys {
    keys: Vec<PrivateKey>,
    /// How messages name where they come from.
    origin: String,
}

/// What `AgeKeys::create` has found and done.
pub struct CreatedKeys {
    /// The file or the variable that holds the private key.
    pub private_key: String,
    pub is_key_new: bool,
    pub public_key: String,
    pub recipients: PathBuf,
    /// Whether the public key had to be added to the recipients.
    pub is_added: bool,
    /// How many recipients there were before.
    pub earlier_recipients: usize,
}

impl AgeKeys {
    /// `settings` are the project's for the plugin, with their references resolved.
    pub fn locate(settings: Option<&Node>, root: &Path, workstation: &Workstation) -> Result<Self> {
        let fields = settings.map(|it| it.fields("the settings of age")).transpose()?;
        let fields = fields.map(|it| it.only(&Key::names(AGE_SETTINGS))).transpose()?;
        let setting = |key| fields.map_or(Ok(None), |fields| fields.text(key));
        let recipients =
            workstation.expand(setting("recipients")?.unwrap_or(RECIPIENTS_FILE), root);
        let chosen_file = match workstation.var(KEY_FILE_VARIABLE) {
            Some(file) => Some((file, &*workstation.cwd)),
            None => setting("private_key")?.map(|file| (file, root)),
        };
        let private_key = match (workstation.var(KEY_VARIABLE), chosen_file) {
            (Some(text), _) => KeyPlace::Variable(text.into()),
            (None, Some((file, _))) if file.contains(PRIVATE_KEY_PREFIX) => {
                return Err(key_error("a private key is given where the name of its file belongs")
                    .hint(format!("only ${KEY_VARIABLE} takes the key itself")));
            }
            (None, Some((file, base))) => KeyPlace::ChosenFile(workstation.expand(file, base)),
            (None, None) => {
                let chosen = workstation.var("XDG_CONFIG_HOME").map(PathBuf::from);
                let base = chosen.filter(|it| it.is_absolute());
                let base = base.unwrap_or(workstation.home.join(".config"));
                KeyPlace::DefaultFile(base.join("volley").join(KEY_FILE))
            }
        };
        Ok(Self { recipients, private_key, project_root: root.to_owned() })
    }

    /// Reads the public keys for which values are encrypted, and fails if there are none.
    pub fn recipients(&self) -> Result<Vec<PublicKey>> {
        let keys = self.listed_recipients()?;
        if keys.is_empty() {
            let msg = format!("there is no public key in {}", self.recipients.display());
            return Err(key_error(msg).hint("`volley secret createkeys` adds yours"));
        }
        Ok(keys)
    }

    fn listed_recipients(&self) -> Result<Vec<PublicKey>> {
        if is_absent(&self.recipients) {
            return Ok(Vec::new());
        }
        let source = read_source(&self.recipients)?;
        let read = |(number, line): (usize, &str)| {
            let place = format!("line {number} of {}", source.name);
            if line.contains(PRIVATE_KEY_PREFIX) {
                return Err(key_error(format!("{place} is a private key"))
                    .hint("put its public key there; if it has been committed, stop using it"));
            }
            PublicKey::parse(line).ok_or_else(|| {
                key_error(format!("{place} is no public key of age")).hint(
                    "a key is `age1` and 58 more characters, alone on its line; SSH keys, \
                     post-quantum keys and those of age's plugins are not supported",
                )
            })
        };
        key_lines(&source.text).map(read).collect()
    }

    /// Reads the operator's private keys.
    pub fn private_keys(&self) -> Result<PrivateKeys> {
        match &self.private_key {
            KeyPlace::Variable(text) => {
                PrivateKeys::parse(text.expose_secret(), format!("${KEY_VARIABLE}"))
            }
            KeyPlace::ChosenFile(file) | KeyPlace::DefaultFile(file) => read_key_file(file),
        }
    }

    /// Makes the operator a key unless there is one, and adds its public key to the recipients
    /// unless it is among them. `owner` goes into the comment above it.
    pub fn create(&self, owner: &str) -> Result<CreatedKeys> {
        let earlier = self.listed_recipients()?;
        let is_key_new = match &self.private_key {
            KeyPlace::DefaultFile(file) if is_absent(file) => {
                self.prepare_default_folder(file)?;
                write_new_key(file)?;
                true
            }
            KeyPlace::ChosenFile(file) if is_absent(file) => {
                write_new_key(file)?;
                true
            }
            _ => false,
        };
        let PrivateKeys { keys, origin } = self.private_keys()?;
        let public_keys = Vec::from_iter(keys.iter().map(PrivateKey::public_key));
        let listed = public_keys.iter().find(|key| earlier.contains(key));
        let public_key =
            listed.or(public_keys.first()).map(PublicKey::to_string).unwrap_or_default();
        if listed.is_none() {
            let entry = format!("# {}\n{public_key}\n", owner.replace(char::is_control, " "));
            append(&self.recipients, &entry).map_err(|it| unwritable(&self.recipients, &it))?;
        }
        Ok(CreatedKeys {
            private_key: origin,
            is_key_new,
            public_key,
            recipients: self.recipients.clone(),
            is_added: listed.is_none(),
            earlier_recipients: earlier.len(),
        })
    }

    /// Makes sure that a key in its default place is not committed with the project, or with a
    /// folder of dotfiles.
    fn prepare_default_folder(&self, file: &Path) -> Result<()> {
        let folder = file.parent().unwrap_or(file);
        let existing = folder.ancestors().find_map(|it| it.canonicalize().ok()).unwrap_or_default();
        if self.project_root.canonicalize().is_ok_and(|root| existing.starts_with(root)) {
            let msg = format!("the private key would be in the project, as {}", file.display());
            return Err(
                key_error(msg).hint(format!("name a file outside it in ${KEY_FILE_VARIABLE}"))
            );
        }
        let ignore = folder.join(".gitignore");
        if fs::read_to_string(&ignore).is_ok_and(|text| text.lines().any(|it| it == KEY_FILE)) {
            return Ok(());
        }
        make_private_folder(folder)
            .and_then(|()| append(&ignore, &format!("{KEY_FILE}\n")))
            .map_err(|error| unwritable(&ignore, &error))
    }
}

impl PrivateKeys {
    fn parse(text: &str, origin: String) -> Result<Self> {
        let read = |(number, line): (usize, &str)| {
            PrivateKey::parse(line).ok_or_else(|| {
                let hint = if line.starts_with("age1") {
                    "that is a public key; the private one starts with AGE-SECRET-KEY-1"
                } else {
                    "a key is AGE-SECRET-KEY-1 and 58 more characters; SSH keys, post-quantum \
                     keys and keys under a passphrase are not supported"
                };
                key_error(format!("line {number} of {origin} is no private key of age")).hint(hint)
            })
        };
        let keys = key_lines(text).map(read).collect::<Result<Vec<_>>>()?;
        if keys.is_empty() {
            return Err(key_error(format!("{origin} holds no private key"))
                .hint("put your key there; or remove it, and run `volley secret createkeys`"));
        }
        Ok(Self { keys, origin })
    }

    pub fn decrypt(&self, ciphertext: &Ciphertext) -> Result<Secret> {
        ciphertext.decrypt(&self.keys)?.ok_or_else(|| {
            let public_keys = Vec::from_iter(self.keys.iter().map(|it| it.public_key().to_string()));
            key_error(format!("this value is not encrypted for the key in {}", self.origin)).hint(
                format!(
                    "someone who can decrypt it must encrypt it again, with {} among the recipients",
                    public_keys.join(" or ")
                ),
            )
        })
    }
}

fn read_key_file(file: &Path) -> Result<PrivateKeys> {
    let name = file.display().to_string();
    if is_absent(file) {
        return Err(key_error(format!("there is no private key for age in {name}")).hint(format!(
            "put yours there or in ${KEY_VARIABLE}; if you have none, run `volley secret createkeys`"
        )));
    }
    if file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o044 != 0) {
        return Err(key_error(format!("other users can read the private key in {name}"))
            .hint("run `chmod 600` on it"));
    }
    PrivateKeys::parse(&read_source(file)?.text, name)
}

/// Returns the lines that are neither blank nor comments, each with its number.
fn key_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = (1..).zip(text.lines().map(str::trim));
    lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

/// Returns whether nothing at all is at the path, not even a link to nowhere.
fn is_absent(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// Writes a new key to a file that only its owner can read, and fails if the file exists. The key
/// is on the disk before its public key is given out.
fn write_new_key(file: &Path) -> Result<()> {
    let key = PrivateKey::generate();
    let text = format!("# public key: {}\n{}\n", key.public_key(), key.to_text().expose_secret());
    let folder = file.parent().unwrap_or(file);
    let write = || {
        make_private_folder(folder)?;
        let mut created = File::options().write(true).create_new(true).mode(0o600).open(file)?;
        created.write_all(text.as_bytes()).and_then(|()| created.sync_all()).inspect_err(|_| {
            let _ = fs::remove_file(file);
        })?;
        // Not every file system can sync a folder.
        let _ = File::open(folder).and_then(|folder| folder.sync_all());
        Ok(())
    };
    write().map_err(|error| unwritable(file, &error))
}

fn make_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Adds lines to a file, which is made if it is missing. Its own last line may lack its end.
fn append(file: &Path, lines: &str) -> io::Result<()> {
    fs::create_dir_all(file.parent().unwrap_or(file))?;
    let mut opened = File::options().append(true).create(true).open(file)?;
    let before = fs::read(file)?;
    if before.contains(&0) {
        return Err(io::Error::other("it is not UTF-8 text"));
    }
    let gap = if before.last().is_some_and(|last| *last != b'\n') { "\n" } else { "" };
    opened.write_all(format!("{gap}{lines}").as_bytes())
}

fn key_error(msg: impl Into<String>) -> Error {
    Error::new(kind::PLUGIN, msg)
}

fn unwritable(file: &Path, error: &io::Error) -> Error {
    Error::new(kind::FILE, format!("cannot write {}: {}", file.display(), describe_io(error)))
        .hint("check the path and its permissions")
}
