//! Files on their way to a target.

use std::path::PathBuf;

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
        path: PathBuf,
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
