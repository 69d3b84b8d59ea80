//! Starts processes on the workstation itself.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::sync::mpsc;

use super::process::serve;
use super::{Exit, Output, Process, SpawnError};
use crate::model::{Stream, Workstation, describe_io};

const READ_SIZE: usize = 32 << 10;

/// Runs `script` with `/bin/sh`.
pub fn spawn(script: &[u8], workstation: &Workstation) -> Result<Process, SpawnError> {
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(OsStr::from_bytes(script));
    // When Volley itself runs inside a task, that task's parameters must not reach ours.
    for name in workstation.env.keys().filter(|name| name.starts_with("PT_")) {
        command.env_remove(name);
    }
    start(command, |_| true)
}

/// Starts a program and serves its streams. An exit for which `is_process_exit` is false is not
/// reported, so the process counts as lost. That is how a failure of the ssh program is told from
/// one of the remote process.
pub fn start(
    mut command: Command,
    is_process_exit: fn(&ExitStatus) -> bool,
) -> Result<Process, SpawnError> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    start_in_new_session(&mut command);
    let child = command.spawn().map_err(|error| SpawnError::Refused(describe_io(&error)))?;
    Ok(serve_child(child, is_process_exit))
}

/// Does the same as `start` for a program that has been started, with pipes for its streams.
pub fn serve_child(mut child: Child, is_process_exit: fn(&ExitStatus) -> bool) -> Process {
    let (process, mut input, output_sender) = Process::new();
    let stdin = child.stdin.take();
    let stdout = child.stdout.take();
    let stderr = child.stderr.take();
    tokio::spawn(async move {
        let write = async move {
            let Some(mut stdin) = stdin else { return };
            while let Some(bytes) = input.recv().await
                && stdin.write_all(&bytes).await.is_ok()
            {}
        };
        let wait = async {
            if let Some(status) = child.wait().await.ok().filter(is_process_exit) {
                let _ = output_sender.send(Output::Exit(exit(status))).await;
            }
        };
        let read = async {
            let stdout = relay(stdout, Stream::Stdout, &output_sender);
            let stderr = relay(stderr, Stream::Stderr, &output_sender);
            tokio::join!(stdout, stderr, wait);
        };
        serve(write, read, &output_sender).await;
    });
    process
}

/// As under sshd, a step gets its own process group, which a timeout can end, and no terminal,
/// so that Ctrl-C reaches only Volley and nothing waits on a prompt that nobody sees.
#[expect(unsafe_code, reason = "the standard library has no stable way to call setsid")]
pub fn start_in_new_session(command: &mut Command) {
    // SAFETY: setsid is async-signal-safe, and the closure neither allocates nor takes a lock.
    unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
}

async fn relay(
    pipe: Option<impl AsyncRead + Unpin>,
    stream: Stream,
    output_sender: &mpsc::Sender<Output>,
) {
    let Some(mut pipe) = pipe else { return };
    loop {
        let mut buffer = BytesMut::with_capacity(READ_SIZE);
        let open = pipe.read_buf(&mut buffer).await.is_ok_and(|length| length > 0);
        if !open || output_sender.send(Output::Data(stream, buffer.freeze())).await.is_err() {
            return;
        }
    }
}

fn exit(status: ExitStatus) -> Exit {
    match status.code() {
        Some(code) => Exit::Code(code.into()),
        None => Exit::Signal(status.signal().unwrap_or_default().to_string()),
    }
}
