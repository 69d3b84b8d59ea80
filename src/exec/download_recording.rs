//! Takes a download from a worker to its controller. The worker records what the target sends, and
//! the controller replays that, so names are checked and files are put in place just as without one.
//!
//! A recording is a series of records. Each has a byte for its kind, two bytes for its length, and
//! then either data or the JSON of a marker.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};

use super::download::{Receiver, out_of_step};
use super::outcome::Sink;
use crate::model::{Error, Result, Stream, Target, TargetResult, describe_io, kind};
use crate::shell::Marker;

const DATA: u8 = 0;
const MARKER: u8 = 1;
const HEADER_SIZE: usize = 3;

/// What a target has sent for a download. It is in a file without a name, so nothing is left of it
/// however the worker ends.
#[derive(Clone)]
pub struct DownloadRecording(Arc<File>);

/// Writes a recording.
pub(super) struct Recorder(BufWriter<Arc<File>>);

/// Writes the files of a recording to a staging folder, as its pieces arrive.
pub struct DownloadReplay {
    receiver: Receiver,
    /// The start of a record whose end is yet to come.
    unread: BytesMut,
}

impl DownloadRecording {
    pub fn new() -> Result<Self> {
        Ok(Self(Arc::new(tempfile::tempfile().map_err(unrecorded)?)))
    }

    pub(super) fn recorder(&self) -> Recorder {
        Recorder(BufWriter::new(self.0.clone()))
    }

    /// Returns up to `length` bytes from `offset` on. They are empty at the end.
    pub fn piece(&self, offset: u64, length: usize) -> Result<Bytes> {
        let mut piece = vec![0; length];
        let read = self.0.read_at(&mut piece, offset).map_err(unrecorded)?;
        piece.truncate(read);
        Ok(piece.into())
    }
}

impl Recorder {
    fn write(&mut self, record_kind: u8, payload: &[u8]) -> io::Result<()> {
        let length = u16::try_from(payload.len()).map_err(io::Error::other)?;
        self.0.write_all(&[record_kind])?;
        self.0.write_all(&length.to_be_bytes())?;
        self.0.write_all(payload)
    }

    pub fn finish(mut self) -> Result<()> {
        self.0.flush().map_err(unrecorded)
    }
}

impl Sink for Recorder {
    fn data(&mut self, stream: Stream, bytes: &[u8]) -> Result<()> {
        let mut chunks = bytes.chunks(u16::MAX.into()).filter(|_| stream == Stream::Stdout);
        chunks.try_for_each(|chunk| self.write(DATA, chunk)).map_err(unrecorded)
    }

    fn marker(&mut self, marker: Marker) -> Result<()> {
        let json = serde_json::to_vec(&marker).map_err(io::Error::from);
        json.and_then(|json| self.write(MARKER, &json)).map_err(unrecorded)
    }
}

impl DownloadReplay {
    pub fn new(target: &Target, source: &str, destination: &Path, is_plan: bool) -> Self {
        let receiver = Receiver::for_target(target, source, destination, is_plan);
        Self { receiver, unread: BytesMut::new() }
    }

    pub fn push(&mut self, piece: &[u8]) -> Result<()> {
        self.unread.extend_from_slice(piece);
        while let [record_kind, high, low, ref rest @ ..] = self.unread[..]
            && let Some(payload) = rest.get(..u16::from_be_bytes([high, low]).into())
        {
            match record_kind {
                DATA => self.receiver.data(Stream::Stdout, payload)?,
                MARKER => {
                    self.receiver
                        .marker(serde_json::from_slice(payload).map_err(|_| out_of_step())?)?;
                }
                _ => return Err(out_of_step()),
            }
            let size = HEADER_SIZE + payload.len();
            self.unread.advance(size);
        }
        Ok(())
    }

    /// Puts the files in place, and returns the download's result.
    pub async fn commit(self, target: &Arc<Target>, source: &str) -> Result<TargetResult> {
        if !self.unread.is_empty() {
            return Err(out_of_step());
        }
        self.receiver.commit(target, source).await
    }
}

fn unrecorded(error: io::Error) -> Error {
    let msg = format!("The worker cannot store the download: {}", describe_io(&error));
    Error::new(kind::TASK_FILE, msg)
        .code("DOWNLOAD_ERROR")
        .hint("check the free space in the worker's temporary folder")
}
