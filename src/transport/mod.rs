//! Connects to a target, starts a process on it and moves bytes. The caller decides what to start.

mod allow_list;
mod capabilities;
mod container;
mod local;
mod output_tail;
mod peers;
mod process;
mod ssh;
mod tcp;
mod winrm;

use std::net::SocketAddr;
use std::sync::Arc;

pub use allow_list::AllowList;
pub use capabilities::Capabilities;
pub use local::start_in_new_session;
pub use process::{Exit, Output, Process};
pub use ssh::{IdleSession, NewHosts, account_hint};
pub use winrm::{RemoteShell, SHELL_IDLE_TIMEOUT};

use crate::model::{Error, Events, Result, Target, Transport, Workstation, kind};
use ssh::ServerSoftware;

/// Opens connections, and holds what they share: keys, known hosts, certificate authorities and
/// Kerberos tickets.
pub struct Connector {
    workstation: Arc<Workstation>,
    ssh: Arc<ssh::Client>,
    winrm: winrm::Client,
    peers: peers::Peers,
    events: Events,
}

/// An open connection to one target, on which processes can be started.
pub struct Connection {
    backend: Backend,
    pub capabilities: Capabilities,
}

/// The transport's own side of a `Connection`.
enum Backend {
    Local(Arc<Workstation>),
    Ssh(Box<ssh::Session>),
    Native(ssh::NativeConnection),
    Winrm(winrm::Session),
    Container(container::ContainerConnection),
}

/// Why a process could not be started. In every case, nothing has run on the target.
#[derive(Debug, thiserror::Error)]
pub enum SpawnError {
    #[error("the connection was lost")]
    Disconnected,
    /// The server or the operating system refused, for this reason.
    #[error("{0}")]
    Refused(String),
    /// The transport has already made a complete error, with a hint.
    #[error("{}", .0.msg)]
    Explained(Error),
}

impl Connector {
    /// Makes a connector. With an `allowed` list, as a worker has, SSH and WinRM reach nothing else.
    pub fn new(
        workstation: Arc<Workstation>,
        allowed: Option<Arc<AllowList>>,
        events: Events,
    ) -> Self {
        Self {
            ssh: Arc::new(ssh::Client::new(workstation.clone(), allowed.clone(), events.clone())),
            winrm: winrm::Client::new(allowed),
            peers: peers::Peers::default(),
            events,
            workstation,
        }
    }

    /// Returns the means to make this connector trust SSH hosts that known_hosts lacks.
    pub fn new_hosts(&self) -> NewHosts {
        NewHosts(self.ssh.clone())
    }

    pub async fn connect(&self, target: &Target) -> Result<Connection> {
        let mut server = ServerSoftware::Other;
        let backend = match &target.transport {
            Transport::Local(_) => Backend::Local(self.workstation.clone()),
            Transport::Ssh(options) => match &options.native {
                Some(ssh) => {
                    Backend::Native(self.ssh.connect_natively(target, options, ssh).await?)
                }
                None => {
                    let session = self.ssh.connect(target, options).await?;
                    self.note_peer(target, &options.server.host, session.peer());
                    server = session.software();
                    Backend::Ssh(Box::new(session))
                }
            },
            Transport::Winrm(options) => {
                let session = self.winrm.connect(target, options).await?;
                self.note_peer(target, target.host.as_deref().unwrap_or_default(), session.peer());
                Backend::Winrm(session)
            }
            Transport::Container(options) => {
                Backend::Container(container::connect(target, options).await?)
            }
            Transport::Remote(_) | Transport::Unsupported { .. } => {
                let msg = format!("The transport {} has no connection", target.transport.name());
                return Err(Error::new(kind::UNSUPPORTED, msg));
            }
        };
        Ok(Connection {
            backend,
            capabilities: Capabilities::with_server(&target.transport, server),
        })
    }

    /// Warns if another target of the run has reached the same address under another name.
    fn note_peer(&self, target: &Target, host: &str, peer: Option<SocketAddr>) {
        if let Some(warning) = peer.and_then(|peer| self.peers.note(target, host, peer)) {
            self.events.warn(warning);
        }
    }

    /// Logs out of the jump hosts. The targets' own connections must have been closed first.
    pub async fn close(&self) {
        self.ssh.close().await;
    }
}

/// Returns the id of the container that the target is now, or `None` if it is no container. This
/// starts nothing in it.
pub async fn container_id(target: &Target) -> Result<Option<String>> {
    match &target.transport {
        Transport::Container(options) => container::identify(target, options).await.map(Some),
        _ => Ok(None),
    }
}

impl Connection {
    /// Returns the id of the container that this leads to, if it leads to one.
    pub fn container_id(&self) -> Option<&str> {
        match &self.backend {
            Backend::Container(container) => Some(&container.id),
            _ => None,
        }
    }

    /// Starts `command` through the login shell, on a pseudo-terminal if one is asked for and the
    /// transport has them. If the server has no room for another session, this waits a little.
    pub async fn spawn(&self, command: &[u8], terminal: bool) -> Result<Process, SpawnError> {
        match &self.backend {
            Backend::Local(workstation) => local::spawn(command, workstation),
            Backend::Ssh(session) => session.spawn(command, terminal, true).await,
            Backend::Native(ssh) => ssh.spawn(command, terminal),
            Backend::Winrm(session) => session.spawn(command).await.map_err(SpawnError::Explained),
            Backend::Container(container) => container.spawn(command, terminal).await,
        }
    }

    /// Like `spawn`, but fails at once if the server has no room for another session.
    pub async fn try_spawn(&self, command: &[u8], terminal: bool) -> Result<Process, SpawnError> {
        match self.ssh_session() {
            Some(session) => session.spawn(command, terminal, false).await,
            None => self.spawn(command, terminal).await,
        }
    }

    /// Takes over the process at the address of a `RemoteShell`, which is kept open. Its output is
    /// discarded until the returned process is dropped. Only WinRM can do this.
    pub async fn attach(&self, address: &str) -> Option<Process> {
        match &self.backend {
            Backend::Winrm(session) => session.attach(address).await,
            Backend::Local(_) | Backend::Ssh(_) | Backend::Native(_) | Backend::Container(_) => {
                None
            }
        }
    }

    /// Opens a session for a process that is not yet known. It does not wait for room.
    pub async fn open_idle_session(&self) -> Result<IdleSession, SpawnError> {
        match self.ssh_session() {
            Some(session) => session.open_idle().await,
            None => Err(SpawnError::Refused("this transport has no sessions".into())),
        }
    }

    /// Returns whether round trips are measured, and none has been quick yet.
    pub fn is_slow(&self) -> bool {
        self.ssh_session().is_some_and(ssh::Session::is_slow)
    }

    /// Pings the server, unless it has just sent something and `may_be_stale` is false.
    pub async fn check_alive(&self, may_be_stale: bool) -> Result<(), SpawnError> {
        match self.ssh_session() {
            Some(session) => session.check_alive(may_be_stale).await,
            None => Ok(()),
        }
    }

    /// Logs out. An error means that something of ours may be left on the target.
    pub async fn close(&self) -> Result<()> {
        match &self.backend {
            Backend::Local(_) | Backend::Container(_) => {}
            Backend::Ssh(session) => session.close().await,
            Backend::Native(ssh) => ssh.close().await,
            Backend::Winrm(session) => return session.close().await,
        }
        Ok(())
    }

    /// Only Volley's own SSH client has idle sessions, pings and a measure of the round trip.
    fn ssh_session(&self) -> Option<&ssh::Session> {
        match &self.backend {
            Backend::Ssh(session) => Some(session),
            Backend::Local(_) | Backend::Native(_) | Backend::Winrm(_) | Backend::Container(_) => {
                None
            }
        }
    }
}
