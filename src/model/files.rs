//! Describes the files and folders that are to be copied to a target.

use std::fs::{File, Metadata};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

/// One file or folder in a list of those to copy. A folder is listed before its contents.
#[derive(Clone, Debug)]
pub struct FileEntry {
    /// The path on the target, relative to the folder that the list is copied into.
    pub path: PathBuf,
    /// The Unix permission bits.
    pub mode: u32,
    pub content: Content,
}

/// What a `FileEntry` holds, and where its bytes are.
#[derive(Clone, Debug)]
pub enum Content {
    Folder,
    /// A file that is held in memory.
    Bytes(Bytes),
    /// A local file that is read only as it is sent, so that a large one costs no memory.
    OnDisk {
        path: ListedPath,
        size: u64,
    },
    Spooled(SpooledFile),
}

/// A file that a controller has sent to this worker. It is one stretch of a file that has no name.
#[derive(Clone, Debug)]
pub struct SpooledFile {
    pub spool: Arc<File>,
    pub offset: u64,
    pub size: u64,
    pub sha256: [u8; 32],
}

impl Content {
    /// Returns the size in bytes, which is zero for a folder.
    pub fn size(&self) -> u64 {
        match self {
            Self::Folder => 0,
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::OnDisk { size, .. } | Self::Spooled(SpooledFile { size, .. }) => *size,
        }
    }
}

/// The path of a local file, with the metadata that the file had when it was listed.
#[derive(Clone, Debug)]
pub struct ListedPath {
    path: PathBuf,
    metadata: Option<Arc<Metadata>>,
}

impl ListedPath {
    /// Returns the file's metadata from the time of listing, which shows whether it has changed
    /// since. Returns `None` if the file had already gone by then.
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
