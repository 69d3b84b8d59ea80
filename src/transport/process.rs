//! A running process, as two bounded queues. A task of the transport's serves them until the
//! `Process` is dropped. Dropping it closes the streams but does not end the process.

use std::fmt;

use bytes::Bytes;
use tokio::sync::mpsc;

use super::RemoteShell;
use crate::model::{Error, Stream};

const QUEUE_LENGTH: usize = 8;

/// A process on a target, as seen through its input and output.
pub struct Process {
    /// Dropping this sender ends the process's input, after all that was sent. Over WinRM, no
    /// output comes before that.
    pub input: Option<mpsc::Sender<Bytes>>,
    /// This must be read while input is written, since one unread channel stalls a whole SSH
    /// connection. Data may follow `Exit`. If the queue closes with no `Exit`, the connection was
    /// lost.
    pub output: mpsc::Receiver<Output>,
    /// This is set over WinRM, where a process lasts only as long as its shell.
    pub remote_shell: Option<RemoteShell>,
}

/// One thing that a transport reports about a process.
pub enum Output {
    Data(Stream, Bytes),
    Exit(Exit),
    /// The process can no longer be followed, because of this error.
    Lost(Error),
    /// The end of the input never reached the process, because of this error.
    Undelivered(Error),
}

/// How a process ended. A signal is named without `SIG`, or by its number on the workstation.
#[derive(Clone, Debug)]
pub enum Exit {
    Code(i64),
    Signal(String),
}

impl Process {
    /// Returns a process, and the other ends of its two queues for the transport to serve.
    pub fn new() -> (Self, mpsc::Receiver<Bytes>, mpsc::Sender<Output>) {
        let (input, pending_input) = mpsc::channel(QUEUE_LENGTH);
        let (output_sender, output) = mpsc::channel(QUEUE_LENGTH);
        (Self { input: Some(input), output, remote_shell: None }, pending_input, output_sender)
    }

    /// Queues input. A process that has ended takes none, and its output says what became of it.
    pub async fn write(&self, bytes: impl Into<Bytes>) {
        if let Some(input) = &self.input {
            let _ = input.send(bytes.into()).await;
        }
    }

    /// Connects this process to the queues of another `Process`, which then stands for it.
    pub async fn serve(
        self,
        mut input: mpsc::Receiver<Bytes>,
        output_sender: mpsc::Sender<Output>,
    ) {
        let Self { input: own_input, mut output, .. } = self;
        let write = async move {
            while let Some(own_input) = &own_input
                && let Some(bytes) = input.recv().await
                && own_input.send(bytes).await.is_ok()
            {}
        };
        let read = async {
            while let Some(output) = output.recv().await
                && output_sender.send(output).await.is_ok()
            {}
        };
        serve(write, read, &output_sender).await;
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit code {code}"),
            Self::Signal(name) => write!(f, "signal {name}"),
        }
    }
}

/// Writes and reads side by side, until the output ends or nobody wants it any more.
pub(super) async fn serve(
    write: impl Future<Output = ()>,
    read: impl Future<Output = ()>,
    output_sender: &mpsc::Sender<Output>,
) {
    let write_then_wait = async {
        write.await;
        std::future::pending::<()>().await;
    };
    tokio::select! {
        () = read => {}
        () = write_then_wait => {}
        () = output_sender.closed() => {}
    }
}
