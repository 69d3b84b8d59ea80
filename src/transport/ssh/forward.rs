//! Implements `ForwardAgent`, which lets a target's steps use the workstation's agent.

use std::path::PathBuf;
use std::sync::Arc;

use russh::Channel;
use russh::client::{ChannelOpenHandle, Msg};
use russh::keys::agent::AgentSessionBinding;
use russh::keys::agent::client::AgentClient;
use tokio::io::copy_bidirectional;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::MIN_LOGIN_TIMEOUT;

/// This limit keeps a target from using up the workstation's open files.
const MAX_CLIENTS: usize = 16;

/// Connects the agent channels that one server opens to the workstation's agent.
#[derive(Clone)]
pub struct Forwarding {
    socket: PathBuf,
    binding: AgentSessionBinding,
    permits: Arc<Semaphore>,
}

impl Forwarding {
    pub fn new(socket: PathBuf, binding: AgentSessionBinding) -> Self {
        Self { socket, binding, permits: Arc::new(Semaphore::new(MAX_CLIENTS)) }
    }

    /// Relays one channel until it closes. Returning early drops `reply`, which refuses the
    /// channel.
    pub async fn serve(self, channel: Channel<Msg>, reply: ChannelOpenHandle) -> Option<()> {
        let _permit = self.permits.try_acquire().ok()?;
        let connect = async {
            let mut agent = AgentClient::connect_uds(&self.socket).await.ok()?;
            // Binding tells the agent that the requests are remote. An old agent does not
            // understand it.
            let _ = agent.bind_session(&self.binding, true).await;
            Some(agent.into_inner())
        };
        let mut agent = timeout(MIN_LOGIN_TIMEOUT, connect).await.ok()??;
        reply.accept().await;
        copy_bidirectional(&mut channel.into_stream(), &mut agent).await.ok().map(drop)
    }
}
