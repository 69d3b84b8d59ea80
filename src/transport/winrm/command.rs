//! One command in a shell: all of its input is sent, and then its output is polled for.
//! No input is ever sent twice.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

use super::failure::{Failure, ListenerInfo};
use super::listener::{CallError, Listener};
use super::reply::code;
use super::request::Operation;
use crate::model::{Error, Stream, kind};
use crate::transport::{Exit, Output};

/// The sizes of input that one Send carries. In base64, the first fits the usual limit of 500 KiB
/// for a request, and the second the old limit of 150 KiB.
pub const LARGEST_SEND: usize = 360_000;
const SMALL_SEND: usize = LARGEST_SEND / 4;
const SMALLEST_SEND: usize = SMALL_SEND / 4;
const BUSY_PAUSES_SECONDS: [u64; 3] = [1, 2, 4];
/// This keeps a listener that never waits from being polled without a pause.
const SHORTEST_EMPTY_POLL: Duration = Duration::from_millis(100);
/// The pause after a failed request for output that nobody needs.
const DRAIN_PAUSE: Duration = Duration::from_secs(2);

/// A command that has been started in a shell.
pub struct Command<'a> {
    pub listener: &'a Listener,
    pub info: &'a ListenerInfo,
    /// The largest Send that the listener is believed to accept. It shrinks when one is refused.
    pub send_size: &'a AtomicUsize,
    pub shell: String,
    pub id: String,
}

impl Command<'_> {
    pub async fn serve(self, input: mpsc::Receiver<Bytes>, output_sender: mpsc::Sender<Output>) {
        let final_output = match self.write(input).await {
            Err(failure) => Output::Undelivered(self.info.explain(&failure)),
            Ok(()) => match self.read(&output_sender).await {
                Ok(()) => return,
                Err(failure) => Output::Lost(
                    Error::new(kind::CONNECT, failure.to_string()).hint(self.info.hint(&failure)),
                ),
            },
        };
        let _ = output_sender.send(final_output).await;
    }

    /// Discards output until the command is done or gone. The requests also keep its shell from
    /// expiring. One may fail while the listener still holds a request of the command's last reader.
    pub async fn drain(self) {
        let receive = Operation::Receive { shell: &self.shell, command: &self.id };
        loop {
            let asked = Instant::now();
            match self.listener.call(receive).await {
                Ok(reply) if reply.exit_code.is_some() => return,
                Ok(reply) if !reply.output.is_empty() => {}
                Ok(_) => sleep_until(asked + SHORTEST_EMPTY_POLL).await,
                Err(error) if error.failure.code() == Some(code::GONE) => return,
                Err(_) => sleep_until(asked + DRAIN_PAUSE).await,
            }
        }
    }

    /// Sends all of the input. This fails only if the end of the input is known not to have
    /// arrived. When that is in doubt, the input is closed, and the process's own output tells.
    async fn write(&self, mut input: mpsc::Receiver<Bytes>) -> Result<(), Failure> {
        let mut pending = BytesMut::new();
        let mut open = true;
        loop {
            let size = self.send_size.load(Ordering::Relaxed);
            while open && pending.len() <= size {
                match input.recv().await {
                    Some(bytes) => pending.extend_from_slice(&bytes),
                    None => open = false,
                }
            }
            let length = pending.len().min(size);
            let end = pending.len() <= size;
            let CallError { failure, sent } = match self.send(&pending[..length], end).await {
                Ok(()) if end => return Ok(()),
                Ok(()) => {
                    pending.advance(length);
                    continue;
                }
                Err(error) => error,
            };
            let too_large = matches!(&failure, Failure::Status(413))
                || matches!(&failure, Failure::Fault(fault) if fault.subcode == "EncodingLimit");
            // A listener may close the connection rather than read what is too large.
            if (too_large || (sent && failure.is_transient())) && length > SMALLEST_SEND {
                let smaller = if length > SMALL_SEND { SMALL_SEND } else { SMALLEST_SEND };
                self.send_size.store(smaller, Ordering::Relaxed);
                if too_large {
                    continue;
                }
            }
            if !sent {
                return Err(failure);
            }
            if failure.code().is_some_and(|it| code::PIPE_ENDED.contains(&it)) {
                return Ok(());
            }
            let _ = self.send(&[], true).await;
            let refused = too_large || matches!(failure.code(), Some(code::BUSY | code::GONE));
            return if refused || !(end || failure.is_transient()) { Err(failure) } else { Ok(()) };
        }
    }

    async fn send(&self, data: &[u8], end: bool) -> Result<(), CallError> {
        let send = Operation::Send { shell: &self.shell, command: &self.id, data, end };
        let mut pauses = BUSY_PAUSES_SECONDS.into_iter().map(Duration::from_secs);
        loop {
            let Err(error) = self.listener.call(send).await else { return Ok(()) };
            match error.failure.code() {
                // The host is slow to pass the data on, but has it. If it has not, the payload sees
                // the gap.
                Some(code::TIMED_OUT) => return Ok(()),
                Some(code::BUSY) if let Some(pause) = pauses.next() => sleep(pause).await,
                _ => return Err(error),
            }
        }
    }

    /// Polls for output until the command is done or nobody is reading.
    async fn read(&self, output_sender: &mpsc::Sender<Output>) -> Result<(), Failure> {
        let receive = Operation::Receive { shell: &self.shell, command: &self.id };
        loop {
            let asked = Instant::now();
            let reply = tokio::select! {
                biased;
                () = output_sender.closed() => return Ok(()),
                reply = self.listener.call(receive) => reply,
            };
            let reply = match reply {
                Err(error) if error.failure.code() == Some(code::TIMED_OUT) => Default::default(),
                other => other.map_err(|error| error.failure)?,
            };
            if reply.output.is_empty() && reply.exit_code.is_none() {
                sleep_until(asked + SHORTEST_EMPTY_POLL).await;
                continue;
            }
            for (stream, bytes) in reply.output {
                let _ = output_sender.send(Output::Data(stream, bytes)).await;
            }
            if let Some(code) = reply.exit_code {
                let _ = output_sender.send(Output::Exit(Exit::Code(code.into()))).await;
            }
            if reply.exit_code.is_some() || !wants_more(output_sender).await {
                return Ok(());
            }
        }
    }
}

/// Waits until the reader has dealt with everything and asked again, or has gone. This saves a
/// request whenever the output itself says that the work is over.
async fn wants_more(output_sender: &mpsc::Sender<Output>) -> bool {
    output_sender.send(Output::Data(Stream::Stdout, Bytes::new())).await.is_ok()
        && output_sender.reserve_many(output_sender.max_capacity()).await.is_ok()
}
