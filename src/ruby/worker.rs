//! The link to one fork of the Ruby server.

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use super::Message;
use crate::model::{Error, Json, MAX_VALUES, Result, count_json_values, kind};

/// The most bytes in one message, which may be a whole catalog.
const MAX_MESSAGE: u64 = 256 << 20;

/// A Ruby process that does one job at a time. Dropping this ends the process at once.
///
/// Its methods wait without limit, so the caller must set a deadline.
pub struct Worker(BufReader<UnixStream>);

impl Worker {
    pub(super) fn new(socket: UnixStream) -> Self {
        Self(BufReader::new(socket))
    }

    /// Sends a job, or the answer to a question.
    pub async fn send(&mut self, message: &Json) -> Result<()> {
        let line = format!("{message}\n");
        self.0.write_all(line.as_bytes()).await.map_err(|_| died())
    }

    pub async fn receive(&mut self) -> Result<Message> {
        let mut line = String::new();
        let length = (&mut self.0).take(MAX_MESSAGE).read_line(&mut line).await;
        let length = length.map_err(|_| died())?;
        if length as u64 == MAX_MESSAGE || count_json_values(&line) > MAX_VALUES {
            return Err(Error::new(kind::PARAMETERS, "Ruby's answer is too large")
                .hint("send large data as a file, such as with `source => 'puppet:///...'`"));
        }
        if !line.ends_with('\n') {
            return Err(died());
        }
        serde_json::from_str(&line).map_err(|cause| {
            let msg = format!("Ruby's answer cannot be read: {:?} error", cause.classify());
            Error::new(kind::PARAMETERS, msg).hint("look for a value that is nested very deeply")
        })
    }
}

fn died() -> Error {
    Error::new(kind::PARAMETERS, "the Ruby process on the workstation has died")
        .hint("look for a function or a template that exits, or uses up the memory")
}
