//! Tunnels through jump hosts. Targets share a jump host's connection. A further one is made only
//! when those there are full, and never two at a time.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use russh::ChannelOpenFailure::{AdministrativelyProhibited, ConnectFailed};
use russh::Error::ChannelOpenFailure;
use russh::{Channel, client::Msg};
use tokio::io::{DuplexStream, copy, duplex, split};
use tokio::time::{Instant, timeout};
use tracing::{Instrument, debug, debug_span};

use super::failure::Failure;
use super::{Client, SshConnection};
use crate::model::SshServer;

/// Each costs the jump host's sshd a file, of which it often has 1024.
const TUNNELS_PER_CONNECTION: usize = 250;
/// More than the windows of a target's channels, so that a slow one cannot stall the others.
/// Only what is waiting takes memory.
const TUNNEL_BUFFER: usize = 16 << 20;
/// How long a failure stands for every target, so that a refused login is not tried by each.
const REFUSAL_MEMORY: Duration = Duration::from_secs(30);
const OUTAGE_MEMORY: Duration = Duration::from_secs(1);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_LOSSES: usize = 2;

/// By the address of the server's `Arc`, which is kept so that no other can have that address.
#[derive(Default)]
pub struct JumpHosts(Mutex<HashMap<usize, (Arc<SshServer>, SharedJumpHost)>>);

/// Locked while connecting.
type SharedJumpHost = Arc<tokio::sync::Mutex<JumpHost>>;

#[derive(Default)]
struct JumpHost {
    connections: Vec<Arc<JumpConnection>>,
    /// With when it lapses.
    failure: Option<(Failure, Instant)>,
}

/// Its `Arc` has one holder for each tunnel that is open or being opened, beside `JumpHost`.
struct JumpConnection {
    connection: SshConnection,
    open: AtomicUsize,
}

impl JumpHosts {
    pub async fn tunnel(
        &self,
        client: &Client,
        jump: &Arc<SshServer>,
        to: &SshServer,
    ) -> Result<DuplexStream, Failure> {
        let jump_host = {
            let mut by_address = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            by_address
                .entry(Arc::as_ptr(jump).addr())
                .or_insert_with(|| (jump.clone(), SharedJumpHost::default()))
                .1
                .clone()
        };
        let (mut tried, mut losses) = (Vec::new(), 0);
        loop {
            let shared = jump_host.lock().await.connection(client, jump, &tried).await;
            let shared = shared.map_err(|cause| Failure::Jump(jump.clone(), cause.into()))?;
            let opening = shared.connection.handle.channel_open_direct_tcpip(
                &to.host,
                to.port.into(),
                "127.0.0.1",
                0,
            );
            let started = Instant::now();
            let opened = timeout(to.connect_timeout, opening).await;
            match &opened {
                Ok(Ok(_)) => debug!("the jump host opened a tunnel ({:.1?})", started.elapsed()),
                Ok(Err(error)) => debug!("the jump host opened no tunnel: {error}"),
                Err(_) => debug!("the jump host did not answer the request for a tunnel"),
            }
            match opened.map_err(|_| Failure::TimedOut(to.connect_timeout))? {
                Ok(channel) => return Ok(relay_tunnel(channel, shared)),
                Err(ChannelOpenFailure(ConnectFailed)) => {
                    return Err(Failure::BeyondJump(jump.address()));
                }
                // The limit may be this connection's. One that carries nothing settles it.
                Err(ChannelOpenFailure(_)) if shared.open.load(Relaxed) > 0 => {}
                Err(ChannelOpenFailure(reason)) => {
                    let is_forbidden = matches!(reason, AdministrativelyProhibited);
                    return Err(Failure::TunnelRefused { jump: jump.address(), is_forbidden });
                }
                Err(_) if losses < MAX_LOSSES => losses += 1,
                Err(error) => return Err(Failure::Jump(jump.clone(), Box::new(error.into()))),
            }
            tried.push(shared);
        }
    }

    pub async fn close(&self) {
        let by_address =
            std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        let states = by_address.values().filter_map(|(_, jump_host)| jump_host.try_lock().ok());
        let connections =
            Vec::from_iter(states.flat_map(|mut state| std::mem::take(&mut state.connections)));
        join_all(connections.iter().map(|shared| shared.connection.close(CLOSE_TIMEOUT))).await;
    }
}

impl JumpHost {
    /// A connection with room, other than those that were `tried`.
    async fn connection(
        &mut self,
        client: &Client,
        jump: &SshServer,
        tried: &[Arc<JumpConnection>],
    ) -> Result<Arc<JumpConnection>, Failure> {
        self.connections.retain(|shared| !shared.connection.handle.is_closed());
        let mut untried =
            self.connections.iter().filter(|it| !tried.iter().any(|other| Arc::ptr_eq(it, other)));
        if let Some(shared) = untried.find(|it| Arc::strong_count(it) <= TUNNELS_PER_CONNECTION) {
            debug!("reusing the connection to the jump host");
            return Ok(shared.clone());
        }
        if let Some((failure, _)) =
            self.failure.as_ref().filter(|(_, until)| Instant::now() < *until)
        {
            debug!("the jump host is not tried again so soon after it failed");
            return Err(failure.clone());
        }
        let span = debug_span!("jump", name = %format_args!("jump host {}", jump.host));
        let connection = client.open(jump).instrument(span).await.inspect_err(|failure| {
            let time = if failure.is_denial() { REFUSAL_MEMORY } else { OUTAGE_MEMORY };
            self.failure = Some((failure.clone(), Instant::now() + time));
        })?;
        let shared = Arc::new(JumpConnection { connection, open: AtomicUsize::new(0) });
        self.connections.push(shared.clone());
        Ok(shared)
    }
}

/// Moves bytes both ways until either side ends.
fn relay_tunnel(channel: Channel<Msg>, shared: Arc<JumpConnection>) -> DuplexStream {
    let (near, far) = duplex(TUNNEL_BUFFER);
    shared.open.fetch_add(1, Relaxed);
    tokio::spawn(async move {
        let (mut from_target, mut to_target) = split(channel.into_stream());
        let (mut from_us, mut to_us) = split(far);
        tokio::select! {
            _ = copy(&mut from_target, &mut to_us) => {}
            _ = copy(&mut from_us, &mut to_target) => {}
        }
        shared.open.fetch_sub(1, Relaxed);
    });
    near
}
