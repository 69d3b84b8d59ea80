//! Starts processes in a container, each by one run of `docker exec`, `podman exec` or `lxc exec`.
//!
//! Nothing stays open between two processes, so to connect is only to look the container up. The
//! client's arguments hold the container's name and Volley's own fixed commands, and nothing else.

mod client;
mod failure;

use std::process::Stdio;
use std::time::Instant;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio::time::timeout;
use tracing::{debug, trace};

use super::local::{self, start_in_new_session};
use super::output_tail::OutputTail;
use super::{Process, SpawnError};
use crate::model::{ContainerOptions, Result, Target};
use client::{Client, Container, GREETING};
use failure::Failure;

/// The most bytes that are read of a client's list of containers.
const MAX_LISTING: u64 = 1 << 20;

/// A container that was running when it was looked up.
pub struct ContainerConnection {
    client: Client,
    /// The engine's id of the container, which no other container has, whatever its name.
    pub id: String,
}

/// Looks the target's container up, and fails unless it is running.
pub async fn connect(target: &Target, options: &ContainerOptions) -> Result<ContainerConnection> {
    let client = Client::new(target, options);
    let container = look_up(&client).await.and_then(|container| match &*container.state {
        "running" => Ok(container),
        _ => Err(Failure::NotRunning(container.state)),
    });
    let id = container.map_err(|failure| failure.into_error(&client))?.id;
    Ok(ContainerConnection { client, id })
}

/// Returns the id of the target's container, whether or not that is running.
pub async fn identify(target: &Target, options: &ContainerOptions) -> Result<String> {
    let client = Client::new(target, options);
    look_up(&client).await.map(|it| it.id).map_err(|failure| failure.into_error(&client))
}

async fn look_up(client: &Client) -> Result<Container, Failure> {
    if client.name.is_empty() {
        return Err(Failure::NoName);
    }
    debug!("asking {} for the container {}", client.engine.client(), client.name);
    let started = Instant::now();
    let mut child = start(client.look_up_command().stdin(Stdio::null()))?;
    let mut stderr = OutputTail::of(child.stderr.take());
    let answer = async {
        let listing = read_up_to(child.stdout.take().as_mut(), MAX_LISTING).await;
        (listing, child.wait().await.is_ok_and(|status| status.success()))
    };
    let (listing, has_succeeded) =
        timeout(client.timeout, answer).await.map_err(|_| Failure::TimedOut)?;
    if !has_succeeded {
        return Err(Failure::of_look_up(stderr.text().await));
    }
    let container = client.read_listing(&String::from_utf8_lossy(&listing))?;
    debug!(
        "it has the id {}, and is {} ({:.1?})",
        container.id,
        container.state,
        started.elapsed()
    );
    Ok(container)
}

impl ContainerConnection {
    /// Runs `script` with the container's `sh`. This returns only once that shell has greeted us,
    /// so every failure of the client to start it comes before any input has been sent.
    pub async fn spawn(&self, script: &[u8], terminal: bool) -> Result<Process, SpawnError> {
        let explained = |failure: Failure| SpawnError::Explained(failure.into_error(&self.client));
        let child = self.start_shell(script, terminal).await.map_err(explained)?;
        Ok(local::serve_child(child, |status| status.code().is_some()))
    }

    async fn start_shell(&self, script: &[u8], terminal: bool) -> Result<Child, Failure> {
        let started = Instant::now();
        let mut command = self.client.exec_command(&self.id, script, terminal);
        let mut child = start(command.stdin(Stdio::piped()))?;
        let greeting = read_up_to(child.stdout.as_mut(), GREETING.len() as u64);
        let greeting =
            timeout(self.client.timeout, greeting).await.map_err(|_| Failure::TimedOut)?;
        if greeting == GREETING.as_bytes() {
            trace!(
                "{} has started a shell ({:.1?})",
                self.client.engine.client(),
                started.elapsed()
            );
            return Ok(child);
        }
        // Docker reports some failures on standard output.
        let stdout = child.stdout.take().map(|rest| std::io::Cursor::new(greeting).chain(rest));
        let mut stdout = OutputTail::of(stdout);
        let mut stderr = OutputTail::of(child.stderr.take());
        let _ = timeout(self.client.timeout, child.wait()).await;
        let (stdout, stderr) = tokio::join!(stdout.text(), stderr.text());
        Err(Failure::NoShell(format!("{stderr}\n{stdout}").trim().into()))
    }
}

/// Starts a client, which is ended when it is dropped. It would otherwise stay for as long as a
/// daemon that a step has started holds the step's output.
fn start(command: &mut Command) -> Result<Child, Failure> {
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    start_in_new_session(command);
    command.spawn().map_err(Failure::NoClient)
}

/// Reads until the pipe ends, or has given `limit` bytes.
async fn read_up_to(pipe: Option<&mut (impl AsyncRead + Unpin)>, limit: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        let _ = pipe.take(limit).read_to_end(&mut bytes).await;
    }
    bytes
}
