//! Runs a `ProxyCommand`, which is a program whose input and output are the connection.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Stdio;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};

use super::failure::Failure;
use crate::model::{Workstation, describe_io};
use crate::transport::local::start_in_new_session;
use crate::transport::output_tail::OutputTail;

/// A running `ProxyCommand`. Dropping it ends the program.
pub struct Proxy {
    child: Child,
    stderr: OutputTail,
}

/// Returns whether the command runs the ssh program.
pub fn is_ssh(command: &str) -> bool {
    command.split_whitespace().next().is_some_and(|program| Path::new(program).ends_with("ssh"))
}

/// Returns the only part of a command that may be logged. Its arguments may be secret, and so may a
/// variable that is set in front of it.
pub fn program_name(command: &str) -> &str {
    command.split_whitespace().next().filter(|word| !word.contains('=')).unwrap_or("(not shown)")
}

impl Proxy {
    pub fn start(command: &str, workstation: &Workstation) -> Result<(UnixStream, Self), Failure> {
        let start = || -> io::Result<_> {
            let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
            ours.set_nonblocking(true)?;
            let mut shell = Command::new(workstation.shell());
            shell.arg("-c").arg(format!("exec {command}")).kill_on_drop(true);
            shell.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
            start_in_new_session(shell.stderr(Stdio::piped()));
            let mut child = shell.spawn()?;
            let stderr = OutputTail::of(child.stderr.take());
            Ok((UnixStream::from_std(ours)?, Self { child, stderr }))
        };
        start().map_err(|error| Failure::Proxy {
            problem: "did not start".into(),
            printed: describe_io(&error),
        })
    }

    /// Attributes a failure to the program if it may be the program's, and adds what that printed.
    pub async fn explain(mut self, failure: Failure) -> Failure {
        let problem = match failure {
            Failure::Dropped | Failure::Protocol(_) | Failure::Unreadable => {
                "gave no SSH connection".into()
            }
            Failure::TimedOut(limit) => format!("gave no answer within {} s", limit.as_secs()),
            other => return other,
        };
        Failure::Proxy { problem, printed: self.stderr.text().await }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        // The child is never waited for, so the id is still its own. SIGTERM is used because under
        // `nohup` it would ignore a hang-up.
        if let Some(id) = self.child.id().and_then(|id| id.try_into().ok()) {
            let _ = killpg(Pid::from_raw(id), Signal::SIGTERM);
        }
    }
}
