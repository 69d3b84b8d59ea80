//! Watches the stream under an SSH connection. It puts a deadline on writing: russh sends no
//! keepalives while it waits to write, so a link that dies in an upload would otherwise be given up
//! only when the kernel does, a quarter of an hour later. It also keeps the time of the last read,
//! and any text that the server sends in place of the protocol.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use russh::client::Config;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};
use tracing::debug;

use super::server_messages::{ServerMessages, excerpt};

/// A stream whose writes fail once it has taken nothing for as long as the keepalives allow.
pub struct WatchedStream<S> {
    stream: S,
    limit: Duration,
    /// The deadline of the write that is waiting, if one is.
    blocked: Option<Pin<Box<Sleep>>>,
    pub last_read: Arc<LastRead>,
    /// This receives any text before the server's version, and is taken at the first read.
    messages: Option<ServerMessages>,
    /// Whether the server's version has come. It is logged here because russh reveals it only after
    /// the host key has been accepted.
    has_version: bool,
}

/// The time at which the server last sent anything.
pub struct LastRead(Mutex<Instant>);

impl LastRead {
    pub fn elapsed(&self) -> Duration {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).elapsed()
    }
}

impl<S> WatchedStream<S> {
    pub fn new(stream: S, config: &Config, messages: ServerMessages) -> Self {
        let periods = u32::try_from(config.keepalive_max).unwrap_or(u32::MAX).saturating_add(1);
        let limit =
            config.keepalive_interval.map_or(Duration::MAX, |it| it.saturating_mul(periods));
        let last_read = Arc::new(LastRead(Instant::now().into()));
        Self {
            stream,
            limit,
            blocked: None,
            last_read,
            messages: Some(messages),
            has_version: false,
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for WatchedStream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        if buffer.filled().len() > before {
            *self.last_read.0.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
            if !self.has_version
                && let Some(version) = find_version(&buffer.filled()[before..])
            {
                debug!("the server is {}", excerpt(&String::from_utf8_lossy(version)));
                self.has_version = true;
            }
            // sshd turns a connection away with a line such as "Not allowed at this time".
            if let Some(messages) = self.messages.take() {
                let text = String::from_utf8_lossy(&buffer.filled()[before..]);
                messages.note_banner(text.split("SSH-").next().unwrap_or_default());
            }
        }
        read
    }
}

/// Returns the line in which a server gives its version. Other lines may come before it.
fn find_version(bytes: &[u8]) -> Option<&[u8]> {
    bytes.split(|byte| *byte == b'\n').find(|line| line.starts_with(b"SSH-"))
}

impl<S: AsyncWrite + Unpin> AsyncWrite for WatchedStream<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        if written.is_ready() {
            self.blocked = None;
            return written;
        }
        let limit = self.limit;
        ready!(self.blocked.get_or_insert_with(|| Box::pin(sleep(limit))).as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        // If shutting down fails, as it does after a reset, russh does not pass on the server's
        // final message.
        Pin::new(&mut self.stream).poll_shutdown(context).map(|_| Ok(()))
    }
}
