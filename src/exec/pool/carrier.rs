//! Brings a step's script to a shell that is started only as the step is sent. sshd takes no input
//! for a session until it has answered the request to start it, which would cost a round trip. So
//! the script goes over a session that is running already, and the new shell reads it from there.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use crate::model::Stream;
use crate::shell::Mark;
use crate::shell::posix::{self, DIRECT_SHELL, Decoder, Frame, Stage};
use crate::transport::{Connection, Output, Process};

/// One idle process on the target, which ends when this is dropped. It serves one shell at a time,
/// and must not serve another unless that one has read all that was sent.
pub struct Carrier {
    input: mpsc::Sender<Bytes>,
    /// Known once it is ready. The channel closes when the process has gone.
    pid: watch::Receiver<Option<u32>>,
    _task: JoinSet<()>,
}

impl Carrier {
    pub fn start(connection: Arc<Connection>) -> Self {
        let (input, pending) = mpsc::channel(1);
        let (announce, pid) = watch::channel(None);
        let mut task = JoinSet::new();
        task.spawn(async move {
            let Ok(process) = Box::pin(connection.try_spawn(DIRECT_SHELL, false)).await else {
                return;
            };
            drop(connection);
            serve(process, pending, announce).await;
        });
        Self { input, pid, _task: task }
    }

    /// Waits until it is ready, and gives its process id. Gives nothing if it has gone.
    pub async fn ready(&mut self) -> Option<u32> {
        let pid = *self.pid.wait_for(Option::is_some).await.ok()?;
        pid.filter(|_| self.pid.has_changed().is_ok())
    }

    pub fn input(&self) -> mpsc::Sender<Bytes> {
        self.input.clone()
    }
}

async fn serve(
    process: Process,
    mut pending: mpsc::Receiver<Bytes>,
    announce: watch::Sender<Option<u32>>,
) {
    let Stage { token, script } = posix::carrier();
    process.write(script).await;
    let Process { input: Some(input), mut output } = process else { return };
    let write = async {
        while let Some(bytes) = pending.recv().await
            && input.send(bytes).await.is_ok()
        {}
    };
    // Unread, what the start-up files print would stall the connection.
    let read = async {
        let mut decoder = Decoder::new(&token);
        while let Some(Output::Data(stream, bytes)) = output.recv().await {
            if stream == Stream::Stdout {
                decoder.push(&bytes);
            }
            while let Some(frame) = decoder.next_frame() {
                if let Frame::Mark(Mark::Running(pid)) = frame {
                    announce.send_replace(Some(pid));
                }
            }
        }
    };
    tokio::select! {
        () = write => {}
        () = read => {}
    }
}
