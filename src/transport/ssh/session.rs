//! A logged-in connection, on which each process is one channel.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use russh::client::Msg;
use russh::{Channel, ChannelMsg, ChannelReadHalf, Sig};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::debug;

use super::SshConnection;
use super::trust::ServerSoftware;
use crate::model::{SshOptions, Stream};
use crate::transport::process::serve;
use crate::transport::{Exit, Output, Process, SpawnError};

/// The previous step's channel may still count against the server's MaxSessions for a moment.
const OPEN_RETRY_MILLISECONDS: [u64; 4] = [20, 100, 400, 1500];
/// How many channels are tried for one command if the server keeps closing them.
const START_TRIES: usize = 8;
/// A server that sent something this recently is as surely there as one that has just opened a
/// channel.
const RECENT_READ: Duration = Duration::from_millis(250);
/// A connection counts as slow until one round trip has taken less than this.
const QUICK_ANSWER: Duration = Duration::from_millis(50);

/// A connection to a target that has logged in.
pub struct Session {
    connection: SshConnection,
    has_answered_quickly: AtomicBool,
    open_timeout: Duration,
    close_timeout: Duration,
}

/// A channel that has no process yet.
pub struct IdleSession {
    channel: Option<Channel<Msg>>,
    close_timeout: Duration,
}

impl Session {
    pub(super) fn new(connection: SshConnection, options: &SshOptions) -> Self {
        Self {
            connection,
            has_answered_quickly: false.into(),
            open_timeout: options.server.connect_timeout,
            close_timeout: options.disconnect_timeout,
        }
    }

    pub fn software(&self) -> ServerSoftware {
        self.connection.software
    }

    /// Returns the address that was dialled, unless a jump host or a command did the dialling.
    pub fn peer(&self) -> Option<SocketAddr> {
        self.connection.peer
    }

    pub fn is_slow(&self) -> bool {
        !self.has_answered_quickly.load(Ordering::Relaxed)
    }

    /// Awaits the answer to a request, and takes note of how long it took.
    async fn timed<T>(&self, answer: impl Future<Output = T>) -> T {
        let asked = Instant::now();
        let answer = answer.await;
        self.has_answered_quickly.fetch_or(asked.elapsed() < QUICK_ANSWER, Ordering::Relaxed);
        answer
    }

    pub async fn check_alive(&self, may_be_stale: bool) -> Result<(), SpawnError> {
        let SshConnection { handle, last_read, .. } = &self.connection;
        let answers = !may_be_stale && last_read.elapsed() < RECENT_READ
            || matches!(timeout(self.open_timeout, handle.send_ping()).await, Ok(Ok(())));
        if answers && !handle.is_closed() { Ok(()) } else { Err(SpawnError::Disconnected) }
    }

    pub async fn spawn(
        &self,
        command: &[u8],
        terminal: bool,
        waits_for_room: bool,
    ) -> Result<Process, SpawnError> {
        let (channel, first) = self.start(command, terminal, waits_for_room).await?;
        Ok(as_process(channel, first, self.close_timeout))
    }

    pub async fn open_idle(&self) -> Result<IdleSession, SpawnError> {
        let channel = self.open(false).await?;
        if self.connection.forwards_agent {
            channel.agent_forward(false).await.map_err(|_| SpawnError::Disconnected)?;
        }
        Ok(IdleSession { channel: Some(channel), close_timeout: self.close_timeout })
    }

    /// Starts the command, and returns its channel and any message that came before the server
    /// agreed. When an earlier command ends, Dropbear closes the channels that have none yet. No
    /// input has been sent by then, and without input our commands do nothing, so another channel
    /// is tried.
    async fn start(
        &self,
        command: &[u8],
        terminal: bool,
        waits_for_room: bool,
    ) -> Result<(Channel<Msg>, Option<ChannelMsg>), SpawnError> {
        'tries: for _ in 0..START_TRIES {
            let mut channel = self.open(waits_for_room).await?;
            if self.connection.forwards_agent {
                channel.agent_forward(false).await.map_err(|_| SpawnError::Disconnected)?;
            }
            if terminal {
                let requested = channel.request_pty(true, "xterm", 80, 24, 0, 0, &[]).await;
                requested.map_err(|_| SpawnError::Disconnected)?;
            }
            channel.exec(true, command).await.map_err(|_| SpawnError::Disconnected)?;
            let mut awaited = 1 + u8::from(terminal);
            let deadline = Instant::now() + self.open_timeout;
            let mut is_first = true;
            while awaited > 0 {
                // Only the first answer takes a whole round trip.
                let answer = async {
                    if std::mem::take(&mut is_first) {
                        self.timed(channel.wait()).await
                    } else {
                        channel.wait().await
                    }
                };
                match timeout_at(deadline, answer).await {
                    Ok(Some(ChannelMsg::Success)) => awaited -= 1,
                    Ok(Some(ChannelMsg::WindowAdjusted { .. } | ChannelMsg::Eof)) => {}
                    Ok(Some(ChannelMsg::Close)) => {
                        debug!("the server closed a new session before its command started");
                        continue 'tries;
                    }
                    Ok(None) => return Err(SpawnError::Disconnected),
                    Ok(other) => return Ok((channel, other)),
                    Err(_) => break,
                }
            }
            return Ok((channel, None));
        }
        Err(SpawnError::Refused("the server closes each session at once".into()))
    }

    async fn open(&self, waits_for_room: bool) -> Result<Channel<Msg>, SpawnError> {
        let mut pauses = OPEN_RETRY_MILLISECONDS.into_iter().filter(|_| waits_for_room);
        loop {
            let opening = self.timed(self.connection.handle.channel_open_session());
            match timeout(self.open_timeout, opening).await {
                Ok(Ok(channel)) => return Ok(channel),
                Ok(Err(russh::Error::ChannelOpenFailure(_))) => match pauses.next() {
                    Some(pause) => {
                        debug!("the server refused a further session; trying again in {pause} ms");
                        sleep(Duration::from_millis(pause)).await;
                    }
                    None => {
                        return Err(SpawnError::Refused(
                            "the server allows no further session (see its MaxSessions)".into(),
                        ));
                    }
                },
                Ok(Err(_)) | Err(_) => return Err(SpawnError::Disconnected),
            }
        }
    }

    pub async fn close(&self) {
        self.connection.close(self.close_timeout).await;
    }
}

impl IdleSession {
    /// Waits until the server has closed the channel, or the connection is lost.
    pub async fn closed(&mut self) {
        let Some(channel) = &mut self.channel else { return };
        while channel.wait().await.is_some_and(|message| !matches!(message, ChannelMsg::Close)) {}
    }

    /// Starts the command without waiting for the server to agree. If the server refuses, the
    /// process prints that and ends.
    pub async fn spawn(mut self, command: &[u8]) -> Result<Process, SpawnError> {
        let channel = self.channel.take().ok_or(SpawnError::Disconnected)?;
        channel.exec(true, command).await.map_err(|_| SpawnError::Disconnected)?;
        Ok(as_process(channel, None, self.close_timeout))
    }
}

impl Drop for IdleSession {
    fn drop(&mut self) {
        // The channel counts against the server's MaxSessions until it is closed.
        if let Some(channel) = self.channel.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let close_timeout = self.close_timeout;
            runtime.spawn(async move { timeout(close_timeout, channel.close()).await });
        }
    }
}

/// Serves a channel as a `Process`. `first` is a message that has been taken from the channel
/// already.
fn as_process(
    channel: Channel<Msg>,
    first: Option<ChannelMsg>,
    close_timeout: Duration,
) -> Process {
    let (mut reader, writer) = channel.split();
    let (process, mut input, output_sender) = Process::new();
    tokio::spawn(async move {
        let write = async {
            while let Some(bytes) = input.recv().await
                && writer.data_bytes(bytes).await.is_ok()
            {}
            let _ = writer.eof().await;
        };
        serve(write, relay(first, &mut reader, &output_sender), &output_sender).await;
        // With the reader gone, what still arrives cannot hold up the connection.
        drop((reader, output_sender));
        let _ = timeout(close_timeout, writer.close()).await;
    });
    process
}

async fn relay(
    mut first: Option<ChannelMsg>,
    reader: &mut ChannelReadHalf,
    output_sender: &mpsc::Sender<Output>,
) {
    while let Some(message) = if first.is_some() { first.take() } else { reader.wait().await } {
        let output = match message {
            ChannelMsg::Data { data } => Output::Data(Stream::Stdout, data),
            ChannelMsg::ExtendedData { data, .. } => Output::Data(Stream::Stderr, data),
            ChannelMsg::ExitStatus { exit_status } => Output::Exit(Exit::Code(exit_status.into())),
            ChannelMsg::ExitSignal { signal_name: Sig::Custom(name), .. } => {
                Output::Exit(Exit::Signal(name))
            }
            ChannelMsg::ExitSignal { signal_name, .. } => {
                Output::Exit(Exit::Signal(format!("{signal_name:?}")))
            }
            ChannelMsg::Failure => {
                let why = Bytes::from_static(b"the server refused the command or its terminal\n");
                let _ = output_sender.send(Output::Data(Stream::Stderr, why)).await;
                let _ = output_sender.send(Output::Exit(Exit::Code(255))).await;
                return;
            }
            ChannelMsg::Close => return,
            _ => continue,
        };
        if output_sender.send(output).await.is_err() {
            return;
        }
    }
}
