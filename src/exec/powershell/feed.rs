//! Writes a payload and its files to a process's input, in constant memory.

use std::time::Duration;

use bytes::Bytes;
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::exec::outcome::NoResponse;
use crate::exec::source_file::SourceReader;
use crate::model::{Content, Error, FileEntry, Result, kind};
use crate::shell::powershell::Line;

/// A line with this many bytes stays below the size at which .NET stops moving objects.
const CHUNK_SIZE: usize = 30_000;
/// This is longer than the transport waits for a connection to come back.
const STALL_TIMEOUT: Duration = Duration::from_secs(300);

/// Returns whether all of the input was handed over. It is no error here if the process stops
/// reading, since its output says why.
pub async fn feed(opening: &str, files: &[FileEntry], input: mpsc::Sender<Bytes>) -> Result<bool> {
    let feeding = async {
        let mut input = Input { sender: input, length: 0 };
        for piece in opening.as_bytes().chunks(CHUNK_SIZE) {
            input.write(piece.to_vec()).await?;
        }
        for file in files {
            input.entry(file).await?;
        }
        input.write(Line::Go(input.length).render()).await
    };
    match feeding.await {
        Ok(()) => Ok(true),
        Err(FeedError::Closed) => Ok(false),
        Err(FeedError::Failed(error)) => Err(error),
    }
}

/// Why writing stopped early.
enum FeedError {
    /// The process no longer reads its input.
    Closed,
    Failed(Error),
}

impl From<Error> for FeedError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// A process's input, with the number of bytes that have been written to it.
struct Input {
    sender: mpsc::Sender<Bytes>,
    length: usize,
}

impl Input {
    async fn write(&mut self, bytes: impl Into<Bytes>) -> Result<(), FeedError> {
        let bytes = bytes.into();
        self.length += bytes.len();
        let stalled = |_| {
            let error = NoResponse::Stalled(STALL_TIMEOUT).nothing_ran("");
            error.hint("check the network, and the target's load and disk")
        };
        timeout(STALL_TIMEOUT, self.sender.send(bytes))
            .await
            .map_err(stalled)?
            .map_err(|_| FeedError::Closed)
    }

    async fn entry(&mut self, file: &FileEntry) -> Result<(), FeedError> {
        let name = file.path.to_str().ok_or_else(|| {
            let msg = format!("The name {:?} is not valid Unicode", file.path);
            Error::new(kind::INVALID_INPUT, msg).hint("no file on Windows can have it; rename it")
        })?;
        if matches!(file.content, Content::Folder) {
            return self.write(Line::Folder(name).render()).await;
        }
        let mut reader = SourceReader::open(&file.content).await?;
        self.write(Line::File(name).render()).await?;
        let mut hash = Sha256::new();
        while let Some(chunk) = reader.next_chunk(CHUNK_SIZE).await? {
            hash.update(&chunk);
            self.write(Line::Data(&chunk).render()).await?;
        }
        self.write(Line::Digest(&hash.finalize()).render()).await
    }
}
