//! Files on their way to a target.

use std::fs::Metadata;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

#[derive(Clone, Debug)]
pub struct FileEntry {
    /// Relative to the folder that it is copied into. A folder comes before what it holds.
    pub path: PathBuf,
    /// Permission bits.
    pub mode: u32,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Folder,
    Bytes(Bytes),
    /// Read when it is sent, so that size does not cost memory.
    OnDisk {
        path: ListedPath,
        size: u64,
    },
}

impl Content {
    pub fn size(&self) -> u64 {
        match self {
            Self::Folder => 0,
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::OnDisk { size, .. } => *size,
        }
    }
}

/// The path of a local file, and what was there when it was listed.
#[derive(Clone, Debug)]
pub struct ListedPath {
    path: PathBuf,
    metadata: Option<Arc<Metadata>>,
}

impl ListedPath {
    /// Tells the listed version of the file from later ones. `None` if the file had already gone.
    pub fn listed_metadata(&self) -> Option<&Metadata> {
        self.metadata.as_deref()
    }
}

impl From<&Path> for ListedPath {
    fn from(path: &Path) -> Self {
        Self { path: path.into(), metadata: path.metadata().ok().map(Arc::new) }
    }
}

impl Deref for ListedPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl AsRef<Path> for ListedPath {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}
