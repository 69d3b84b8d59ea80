//! Reads the local files that are sent to targets. Every target gets the version that was listed,
//! or an error.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use sha2::{Digest, Sha256};
use tokio::io::AsyncReadExt;

use super::failure::unreadable;
use crate::model::{Content, Error, Result, SpooledFile, kind};

const HASH_BUFFER_SIZE: usize = 64 << 10;

/// Tells one version of a file from another. Any write moves the change time, and no program can
/// set that back.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FileVersion {
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl From<&Metadata> for FileVersion {
    fn from(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

/// The hash of one version of a file, once it is known. Whoever works it out holds the lock, so that
/// targets which ask at the same time do not each read the file.
type HashSlot = Arc<Mutex<Option<[u8; 32]>>>;

fn hash_slot(path: &Path, version: FileVersion) -> HashSlot {
    static SLOTS: LazyLock<Mutex<HashMap<(PathBuf, FileVersion), HashSlot>>> =
        LazyLock::new(Mutex::default);
    lock(&SLOTS).entry((path.to_owned(), version)).or_default().clone()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns the SHA-256 of the content as it was listed, which is what a target would get. Each
/// version of a file is read once in a process. It is an error if the file changed before it was
/// first hashed.
pub fn content_sha256(content: &Content) -> io::Result<[u8; 32]> {
    match content {
        Content::Folder => Ok(Sha256::digest([]).into()),
        Content::Bytes(bytes) => Ok(Sha256::digest(bytes).into()),
        Content::Spooled(file) => Ok(file.sha256),
        Content::OnDisk { path, .. } => {
            let listed = path.listed_metadata().ok_or(io::ErrorKind::NotFound)?;
            version_sha256(path, listed.into())
        }
    }
}

fn version_sha256(path: &Path, version: FileVersion) -> io::Result<[u8; 32]> {
    let slot = hash_slot(path, version);
    let mut known = lock(&slot);
    if let Some(hash) = *known {
        return Ok(hash);
    }
    let mut file = File::open(path)?.take(version.size);
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; HASH_BUFFER_SIZE];
    loop {
        match file.read(&mut buffer)? {
            0 => break,
            length => hasher.update(&buffer[..length]),
        }
    }
    if FileVersion::from(&file.get_ref().metadata()?) != version {
        return Err(io::Error::other("it changed while it was being read"));
    }
    Ok(*known.insert(hasher.finalize().into()))
}

/// Returns whether a file that was touched, or built again, is known to hold the bytes that were
/// listed.
async fn has_same_bytes(path: &Path, listed: FileVersion, current: FileVersion) -> bool {
    let path = path.to_owned();
    let compare = move || {
        let listed_hash = *lock(&hash_slot(&path, listed));
        listed_hash.is_some() && version_sha256(&path, current).ok() == listed_hash
    };
    listed.size == current.size && tokio::task::spawn_blocking(compare).await.unwrap_or(false)
}

/// Reads content in chunks. The last chunk of a file is returned only if the file has not changed,
/// so a target that counts the bytes never takes another version, or a mixture, for the whole.
pub struct SourceReader(Source);

/// Where a `SourceReader` gets the bytes that are left.
enum Source {
    Memory(Bytes),
    /// The stretch of the spool that is still unread.
    Spool(SpooledFile),
    Disk {
        file: tokio::fs::File,
        path: PathBuf,
        version: FileVersion,
        unread: u64,
    },
}

impl SourceReader {
    pub async fn open(content: &Content) -> Result<Self> {
        let (path, size) = match content {
            Content::Folder => return Ok(Self(Source::Memory(Bytes::new()))),
            Content::Bytes(bytes) => return Ok(Self(Source::Memory(bytes.clone()))),
            Content::Spooled(file) => return Ok(Self(Source::Spool(file.clone()))),
            Content::OnDisk { path, size } => (path, *size),
        };
        let file = tokio::fs::File::open(path).await.map_err(|error| unreadable(path, &error))?;
        let metadata = file.metadata().await.map_err(|error| unreadable(path, &error))?;
        let version = FileVersion::from(&metadata);
        let listed = FileVersion::from(path.listed_metadata().ok_or_else(|| changed(path))?);
        if version.size != size || version != listed && !has_same_bytes(path, listed, version).await
        {
            return Err(changed(path));
        }
        let mut reader =
            Self(Source::Disk { file, path: path.to_path_buf(), version, unread: size });
        if size == 0 {
            reader.check_end().await?;
        }
        Ok(reader)
    }

    /// Reads the whole of a content that is small enough to be held in memory.
    pub async fn read_all(content: &Content) -> Result<Bytes> {
        Ok(Self::open(content).await?.next_chunk(usize::MAX).await?.unwrap_or_default())
    }

    /// Returns the next chunk, or `None` after the last.
    pub async fn next_chunk(&mut self, max_length: usize) -> Result<Option<Bytes>> {
        let chunk = match &mut self.0 {
            Source::Memory(rest) => rest.split_to(max_length.min(rest.len())),
            Source::Spool(SpooledFile { size: 0, .. }) | Source::Disk { unread: 0, .. } => {
                Bytes::new()
            }
            Source::Spool(rest) => {
                let length = rest.size.min(max_length as u64);
                let chunk = read_spool(rest.spool.clone(), rest.offset, length as usize).await;
                rest.offset += length;
                rest.size -= length;
                chunk
                    .map_err(|error| unreadable(Path::new("the worker's copy of a file"), &error))?
            }
            Source::Disk { file, path, unread, .. } => {
                let mut chunk = vec![0; (*unread).min(max_length as u64) as usize];
                file.read_exact(&mut chunk).await.map_err(|error| match error.kind() {
                    io::ErrorKind::UnexpectedEof => changed(path),
                    _ => unreadable(path, &error),
                })?;
                *unread -= chunk.len() as u64;
                if *unread == 0 {
                    self.check_end().await?;
                }
                chunk.into()
            }
        };
        Ok((!chunk.is_empty()).then_some(chunk))
    }

    /// Fails if the file has changed. It also tries to read further, since a file in /proc has more
    /// in it than its size says.
    async fn check_end(&mut self) -> Result<()> {
        let Source::Disk { file, path, version, .. } = &mut self.0 else { return Ok(()) };
        let surplus = file.read(&mut [0]).await.map_err(|error| unreadable(path, &error))?;
        let metadata = file.metadata().await.map_err(|error| unreadable(path, &error))?;
        if surplus > 0 || FileVersion::from(&metadata) != *version {
            return Err(changed(path));
        }
        Ok(())
    }
}

async fn read_spool(spool: Arc<File>, offset: u64, length: usize) -> io::Result<Bytes> {
    let read = move || {
        let mut chunk = vec![0; length];
        spool.read_exact_at(&mut chunk, offset).map(|()| chunk.into())
    };
    tokio::task::spawn_blocking(read).await?
}

fn changed(path: &Path) -> Error {
    let msg = format!("Cannot send {}: it has changed since the step began", path.display());
    Error::new(kind::TASK_FILE, msg).code("READ_ERROR").hint(
        "nothing on this target was run or replaced; run again once nothing is writing to the file",
    )
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::project::Location;

    fn list(path: &Path, text: &str) -> Content {
        fs::write(path, text).unwrap();
        // An old time makes the next write differ, however coarse the clock is.
        File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        Location::Disk(path.into()).entries(Path::new("name")).unwrap().remove(0).content
    }

    #[tokio::test]
    async fn only_the_listed_bytes_are_read_to_their_end() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("app");

        let content = list(&path, "aabb");
        let mut reader = SourceReader::open(&content).await.unwrap();
        assert_eq!(reader.next_chunk(2).await.unwrap().unwrap(), "aa");
        fs::write(&path, "ccdd").unwrap();
        assert!(reader.next_chunk(2).await.unwrap_err().msg.contains("has changed"));
        assert!(SourceReader::read_all(&content).await.is_err());
        assert!(content_sha256(&content).is_err());

        let path = folder.path().join("rebuilt");
        let content = list(&path, "same");
        let hash = content_sha256(&content).unwrap();
        fs::write(&path, "same").unwrap();
        assert_eq!(SourceReader::read_all(&content).await.unwrap(), "same");
        list(&path, "else");
        File::open(&path)
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1))
            .unwrap();
        assert!(SourceReader::read_all(&content).await.is_err());
        assert_eq!(content_sha256(&content).unwrap(), hash);
    }
}
