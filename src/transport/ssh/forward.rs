//! `ForwardAgent`: lets a target's steps use the workstation's agent.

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

/// So that a target cannot use up the workstation's files.
const MAX_CLIENTS: usize = 16;

#[derive(Clone)]
pub struct Forwarding {
    socket: PathBuf,
    binding: AgentSessionBinding,
    room: Arc<Semaphore>,
}

impl Forwarding {
    pub fn new(socket: PathBuf, binding: AgentSessionBinding) -> Self {
        Self { socket, binding, room: Arc::new(Semaphore::new(MAX_CLIENTS)) }
    }

    /// Dropping `reply` refuses the channel.
    pub async fn serve(self, channel: Channel<Msg>, reply: ChannelOpenHandle) -> Option<()> {
        let _guard = self.room.try_acquire().ok()?;
        let connect = async {
            let mut agent = AgentClient::connect_uds(&self.socket).await.ok()?;
            // This tells the agent that the requests are remote. An old one does not understand it.
            let _ = agent.bind_session(&self.binding, true).await;
            Some(agent.into_inner())
        };
        let mut agent = timeout(MIN_LOGIN_TIMEOUT, connect).await.ok()??;
        reply.accept().await;
        copy_bidirectional(&mut channel.into_stream(), &mut agent).await.ok().map(drop)
    }
}
