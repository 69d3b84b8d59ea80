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

/// Each tunnel costs the jump host's sshd an open file, of which it often has 1024.
const TUNNELS_PER_CONNECTION: usize = 250;
/// This exceeds the windows of a target's channels, so that a slow target cannot stall the others.
/// Only data that is waiting takes memory.
const TUNNEL_BUFFER: usize = 16 << 20;
/// How long a jump host's refusal is given to every target, so that each does not try the same
/// login.
const REFUSAL_MEMORY: Duration = Duration::from_secs(30);
/// How long any other failure of a jump host is given to every target.
const OUTAGE_MEMORY: Duration = Duration::from_secs(1);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
/// How many connections may be lost while one tunnel is being opened.
const MAX_LOSSES: usize = 2;

/// The jump hosts of a run, by the address of each server's `Arc`. That `Arc` is kept, so that no
/// other can get its address.
#[derive(Default)]
pub struct JumpHosts(Mutex<HashMap<usize, (Arc<SshServer>, SharedJumpHost)>>);

/// A jump host behind a lock that is held while connecting to it.
type SharedJumpHost = Arc<tokio::sync::Mutex<JumpHost>>;

/// The open connections to one jump host.
#[derive(Default)]
struct JumpHost {
    connections: Vec<Arc<JumpConnection>>,
    /// The latest failure to connect, and the time until which it is reused.
    failure: Option<(Failure, Instant)>,
}

/// One connection to a jump host. Apart from `JumpHost`, its `Arc` has one holder for each tunnel
/// that is open or being opened.
struct JumpConnection {
    connection: SshConnection,
    /// How many tunnels are open.
    open: AtomicUsize,
}

impl JumpHosts {
    /// Opens a tunnel through `jump` to the server `to`.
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
        let mut tried = Vec::new();
        let mut losses = 0;
        loop {
            let carrier = jump_host.lock().await.connection(client, jump, &tried).await;
            let carrier = carrier.map_err(|cause| Failure::Jump(jump.clone(), cause.into()))?;
            let opening = carrier.connection.handle.channel_open_direct_tcpip(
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
                Ok(channel) => return Ok(relay_tunnel(channel, carrier)),
                Err(ChannelOpenFailure(ConnectFailed)) => {
                    return Err(Failure::BeyondJump(jump.address()));
                }
                // The refusal may be a limit for each connection. Only one that has no tunnels can
                // tell.
                Err(ChannelOpenFailure(_)) if carrier.open.load(Relaxed) > 0 => {}
                Err(ChannelOpenFailure(reason)) => {
                    let is_forbidden = matches!(reason, AdministrativelyProhibited);
                    return Err(Failure::TunnelRefused { jump: jump.address(), is_forbidden });
                }
                Err(_) if losses < MAX_LOSSES => losses += 1,
                Err(error) => return Err(Failure::Jump(jump.clone(), Box::new(error.into()))),
            }
            tried.push(carrier);
        }
    }

    pub async fn close(&self) {
        let by_address =
            std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        let states = by_address.values().filter_map(|(_, jump_host)| jump_host.try_lock().ok());
        let connections =
            Vec::from_iter(states.flat_map(|mut state| std::mem::take(&mut state.connections)));
        join_all(connections.iter().map(|carrier| carrier.connection.close(CLOSE_TIMEOUT))).await;
    }
}

impl JumpHost {
    /// Returns a connection that has room and is not among `tried`, and opens one if there is none.
    async fn connection(
        &mut self,
        client: &Client,
        jump: &SshServer,
        tried: &[Arc<JumpConnection>],
    ) -> Result<Arc<JumpConnection>, Failure> {
        self.connections.retain(|carrier| !carrier.connection.handle.is_closed());
        let mut untried =
            self.connections.iter().filter(|it| !tried.iter().any(|other| Arc::ptr_eq(it, other)));
        if let Some(carrier) = untried.find(|it| Arc::strong_count(it) <= TUNNELS_PER_CONNECTION) {
            debug!("reusing the connection to the jump host");
            return Ok(carrier.clone());
        }
        if let Some((failure, _)) =
            self.failure.as_ref().filter(|(_, until)| Instant::now() < *until)
            && !client.host_states.has_outdated(failure, jump)
        {
            debug!("the jump host is not tried again so soon after it failed");
            return Err(failure.clone());
        }
        let span = debug_span!("jump", name = %format_args!("jump host {}", jump.host));
        let connection = client.open(jump).instrument(span).await.inspect_err(|failure| {
            let time = if failure.is_denial() { REFUSAL_MEMORY } else { OUTAGE_MEMORY };
            self.failure = Some((failure.clone(), Instant::now() + time));
        })?;
        let carrier = Arc::new(JumpConnection { connection, open: AtomicUsize::new(0) });
        self.connections.push(carrier.clone());
        Ok(carrier)
    }
}

/// Moves bytes both ways until either side ends.
fn relay_tunnel(channel: Channel<Msg>, carrier: Arc<JumpConnection>) -> DuplexStream {
    let (near, far) = duplex(TUNNEL_BUFFER);
    carrier.open.fetch_add(1, Relaxed);
    tokio::spawn(async move {
        let (mut from_target, mut to_target) = split(channel.into_stream());
        let (mut from_us, mut to_us) = split(far);
        tokio::select! {
            _ = copy(&mut from_target, &mut to_us) => {}
            _ = copy(&mut from_us, &mut to_target) => {}
        }
        carrier.open.fetch_sub(1, Relaxed);
    });
    near
}
