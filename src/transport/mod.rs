//! Reaches a target, starts a process on it and moves bytes. What to start is not decided here.

mod local;
mod process;
mod ssh;

use std::sync::Arc;

pub use process::{Exit, Output, Process};

use crate::model::{Error, Result, Target, Transport, Workstation, kind};

/// Opens connections, and keeps what they have in common: keys and known hosts.
pub struct Connector {
    workstation: Arc<Workstation>,
    ssh: ssh::Client,
}

pub enum Connection {
    Local(Arc<Workstation>),
    Ssh(ssh::Session),
}

/// Either way, nothing was started.
#[derive(Debug, thiserror::Error)]
pub enum SpawnError {
    #[error("the connection was lost")]
    Disconnected,
    #[error("{0}")]
    Refused(String),
}

impl Connector {
    pub fn new(workstation: Arc<Workstation>) -> Self {
        Self { ssh: ssh::Client::new(workstation.clone()), workstation }
    }

    pub async fn connect(&self, target: &Target) -> Result<Connection> {
        match &target.transport {
            Transport::Local(_) => Ok(Connection::Local(self.workstation.clone())),
            Transport::Ssh(options) => self.ssh.connect(target, options).await.map(Connection::Ssh),
            other => {
                let msg = format!("The transport {} has no connection", other.name());
                Err(Error::new(kind::UNSUPPORTED, msg))
            }
        }
    }
}

impl Connection {
    /// Gives `command` to the login shell, on a pseudo-terminal if asked and the
    /// transport has them.
    pub async fn spawn(&self, command: &[u8], terminal: bool) -> Result<Process, SpawnError> {
        match self {
            Self::Local(workstation) => local::spawn(command, workstation),
            Self::Ssh(session) => session.spawn(command, terminal).await,
        }
    }

    pub async fn close(&self) {
        if let Self::Ssh(session) = self {
            session.close().await;
        }
    }
}
