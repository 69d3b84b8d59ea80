//! Reaches a target, starts a process on it and moves bytes. What to start is not decided here.

mod local;
mod peers;
mod process;
mod ssh;
mod tcp;
mod winrm;

use std::net::SocketAddr;
use std::sync::Arc;

pub use local::start_in_new_session;
pub use process::{Exit, Output, Process};
pub use ssh::{IdleSession, account_hint};

use crate::model::{Error, Events, Result, Route, Target, Transport, Workstation, kind};

/// Opens connections, and keeps what they have in common: keys, known hosts,
/// certificate authorities and tickets.
pub struct Connector {
    workstation: Arc<Workstation>,
    ssh: ssh::Client,
    winrm: winrm::Client,
    peers: peers::Peers,
    events: Events,
}

pub enum Connection {
    Local(Arc<Workstation>),
    Ssh(Box<ssh::Session>),
    Native(ssh::Native),
    Winrm(winrm::Session),
}

/// In every case, nothing was started.
#[derive(Debug, thiserror::Error)]
pub enum SpawnError {
    #[error("the connection was lost")]
    Disconnected,
    #[error("{0}")]
    Refused(String),
    #[error("{}", .0.msg)]
    Explained(Error),
}

impl Connector {
    pub fn new(workstation: Arc<Workstation>, events: Events) -> Self {
        Self {
            ssh: ssh::Client::new(workstation.clone(), events.clone()),
            winrm: winrm::Client::default(),
            peers: peers::Peers::default(),
            events,
            workstation,
        }
    }

    pub async fn connect(&self, target: &Target) -> Result<Connection> {
        match &target.transport {
            Transport::Local(_) => Ok(Connection::Local(self.workstation.clone())),
            Transport::Ssh(options) => match &options.native {
                Some(ssh) => {
                    self.ssh.connect_natively(target, options, ssh).await.map(Connection::Native)
                }
                None => {
                    let session = self.ssh.connect(target, options).await?;
                    self.note_peer(target, &options.server.host, session.peer());
                    Ok(Connection::Ssh(Box::new(session)))
                }
            },
            Transport::Winrm(options) => {
                let session = self.winrm.connect(target, options).await?;
                self.note_peer(target, target.host.as_deref().unwrap_or_default(), session.peer());
                Ok(Connection::Winrm(session))
            }
            other => {
                let msg = format!("The transport {} has no connection", other.name());
                Err(Error::new(kind::UNSUPPORTED, msg))
            }
        }
    }

    fn note_peer(&self, target: &Target, host: &str, peer: Option<SocketAddr>) {
        if let Some(warning) = peer.and_then(|peer| self.peers.note(target, host, peer)) {
            self.events.warn(warning);
        }
    }

    /// How many files its connection keeps open while it is idle.
    pub fn files_kept(target: &Target) -> usize {
        match &target.transport {
            // The socket, the program's standard error, and the means of waiting for it.
            Transport::Ssh(options) if matches!(options.server.route, Route::Command(_)) => 3,
            _ => 1,
        }
    }

    /// For when every connection has been closed.
    pub async fn close(&self) {
        self.ssh.close().await;
    }
}

impl Connection {
    /// Gives `command` to the login shell, on a pseudo-terminal if asked and the
    /// transport has them.
    pub async fn spawn(&self, command: &[u8], terminal: bool) -> Result<Process, SpawnError> {
        match self {
            Self::Local(workstation) => local::spawn(command, workstation),
            Self::Ssh(session) => session.spawn(command, terminal, true).await,
            Self::Native(ssh) => ssh.spawn(command, terminal),
            Self::Winrm(session) => session.spawn(command).await.map_err(SpawnError::Explained),
        }
    }

    /// The same, but does not wait for the server to have room.
    pub async fn try_spawn(&self, command: &[u8], terminal: bool) -> Result<Process, SpawnError> {
        match self {
            Self::Ssh(session) => session.spawn(command, terminal, false).await,
            _ => self.spawn(command, terminal).await,
        }
    }

    /// Whether sessions may be opened before they are needed.
    pub fn starts_ahead(&self) -> bool {
        matches!(self, Self::Ssh(session) if session.starts_ahead())
    }

    /// Whether a session that has no process stays open. Dropbear closes it when another's ends.
    pub fn keeps_idle_sessions(&self) -> bool {
        matches!(self, Self::Ssh(session) if session.is_openssh())
    }

    /// Opens a session for a process that is not yet known. It does not wait for room.
    pub async fn open_idle_session(&self) -> Result<IdleSession, SpawnError> {
        match self {
            Self::Ssh(session) => session.open_idle().await,
            _ => Err(SpawnError::Refused("this transport has no sessions".into())),
        }
    }

    /// Whether each process is known to be started in a session of its own.
    pub fn gives_sessions(&self) -> bool {
        matches!(self, Self::Ssh(session) if session.is_openssh())
    }

    /// Whether a round trip is known to take long enough to be noticed.
    pub fn is_slow(&self) -> bool {
        matches!(self, Self::Ssh(session) if session.is_slow())
    }

    /// Asks the server, unless it has just been heard and there is no cause for doubt.
    pub async fn check_alive(&self, is_doubted: bool) -> Result<(), SpawnError> {
        match self {
            Self::Ssh(session) => session.check_alive(is_doubted).await,
            _ => Ok(()),
        }
    }

    /// Fails if something of ours may be left on the target.
    pub async fn close(&self) -> Result<()> {
        match self {
            Self::Local(_) => {}
            Self::Ssh(session) => session.close().await,
            Self::Native(ssh) => ssh.close().await,
            Self::Winrm(session) => return session.close().await,
        }
        Ok(())
    }
}
