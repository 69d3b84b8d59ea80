//! The receipt that records what an installed module is. Each module keeps its own in its folder,
//! so that it stays true wherever an install stops.

use std::path::Path;
use std::{fmt, io};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::pin::{Origin, Pin};
use super::remote::is_commit;
use super::write_error;
use crate::model::Result;
use crate::project::{Location, Metadata, read_source};

const FILE: &str = ".volley-module.json";
const FORMAT: u32 = 1;

/// The identity of an installed module, as its `.volley-module.json` stores it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Receipt {
    pub format: u32,
    /// The module's `OWNER/NAME`, or its repository's address without credentials.
    pub source: String,
    /// The release's version, or the commit's id.
    pub version: String,
    /// The ref by which the commit was asked for.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    /// The checksum of the release's archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    /// The name that the module was installed under. A copy under another name is the user's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// The digest of the module's files as they were installed, which shows whether they have been
    /// edited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
}

impl Receipt {
    pub fn new(source: impl ToString, version: impl ToString) -> Self {
        let source = source.to_string();
        let version = version.to_string();
        Self {
            format: FORMAT,
            source,
            version,
            reference: None,
            sha256: None,
            folder: None,
            content: None,
        }
    }

    /// Reads the receipt in a module's folder. There is none unless Volley installed the module.
    pub fn read(module: &Path) -> Option<Self> {
        let receipt: Self =
            serde_json::from_str(&read_source(&module.join(FILE)).ok()?.text).ok()?;
        (receipt.format == FORMAT).then_some(receipt)
    }

    /// Returns the module's own receipt, or else one that is inferred from the files of a module
    /// that Bolt installed.
    pub fn of(module: &Path, origin: Option<&Origin>) -> Option<Self> {
        Self::read(module).or_else(|| match (read_source(&module.join(".git/HEAD")), origin) {
            (Ok(head), Some(Origin::Git { remote, .. })) => {
                is_commit(head.text.trim()).then(|| Self::new(remote, head.text.trim()))
            }
            (Ok(_), _) => None,
            (Err(_), _) => {
                let metadata = Metadata::of(&Location::Disk(module.into())).ok()?;
                Some(Self::new(metadata.full_name()?, metadata.text("version")?))
            }
        })
    }

    pub fn write(&self, module: &Path) -> Result<()> {
        // The module may have brought a link of this name.
        let path = module.join(FILE);
        let _ = std::fs::remove_file(&path);
        let write = || Ok(serde_json::to_writer(std::fs::File::create_new(&path)?, self)?);
        write().map_err(|error| write_error(&path, &error))
    }

    /// Returns whether the installed module comes from this origin, at whatever version.
    pub fn is_from(&self, origin: &Origin) -> bool {
        match origin {
            Origin::Forge { name, .. } => self.source.eq_ignore_ascii_case(&name.to_string()),
            Origin::Git { remote, .. } => self.source == remote.address,
            Origin::Local { .. } => false,
        }
    }

    /// Returns whether the installed module is the one that the pin asks for.
    pub fn is_for(&self, pin: &Pin) -> bool {
        let is_that_version = match &pin.origin {
            Origin::Forge { version, .. } => {
                version.as_ref().is_none_or(|it| it.to_string() == self.version)
                    && self.sha256.as_deref().zip(pin.sha256()).is_none_or(|(a, b)| a == b)
            }
            Origin::Git { reference, .. } => {
                self.version == *reference || self.reference.as_ref() == Some(reference)
            }
            Origin::Local { .. } => false,
        };
        is_that_version && self.is_from(&pin.origin)
    }
}

/// Returns the SHA-256 of the names and contents of a module's files, and of where its links point.
pub fn content_digest(module: &Path) -> io::Result<String> {
    let mut digest = Sha256::new();
    for entry in WalkDir::new(module).min_depth(1).sort_by_file_name() {
        let entry = entry?;
        let name = entry.path().strip_prefix(module).unwrap_or(entry.path());
        let content = match entry.file_type() {
            _ if name == Path::new(FILE) => continue,
            file_type if file_type.is_file() => std::fs::read(entry.path())?,
            file_type if file_type.is_symlink() => {
                entry.path().read_link()?.into_os_string().into_encoded_bytes()
            }
            _ => continue,
        };
        digest.update(Sha256::digest(name.as_os_str().as_encoded_bytes()));
        digest.update(Sha256::digest(content));
    }
    Ok(hex::encode(digest.finalize()))
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !is_commit(&self.version) {
            return write!(f, "{} {}", self.source, self.version);
        }
        write!(f, "{} at {}", self.source, &self.version[..12])?;
        match &self.reference {
            Some(reference) if !self.version.starts_with(reference) => write!(f, " ({reference})"),
            _ => Ok(()),
        }
    }
}
