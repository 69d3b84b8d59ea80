//! How a target is reached over SSH, once the inventory and ssh_config have been put together.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::{Secret, ShellOptions};

#[derive(Debug)]
pub struct SshOptions {
    pub server: SshServer,
    /// With this, the ssh program makes the connection, and `server` only names it.
    pub native: Option<NativeSsh>,
    pub disconnect_timeout: Duration,
    /// Whether shells may be started before their steps.
    pub start_ahead: bool,
    pub shell: ShellOptions,
}

#[derive(Debug)]
pub struct NativeSsh {
    /// The program and its options, without the destination.
    pub command: Vec<String>,
    pub destination: String,
    /// Whether ssh_config has a `ControlPath` of its own.
    pub is_shared: bool,
}

/// A target, or a jump host.
#[derive(Debug)]
pub struct SshServer {
    /// Empty for a target that has none.
    pub host: String,
    pub port: u16,
    pub user: String,
    pub route: Route,
    pub credentials: Credentials,
    pub host_keys: HostKeys,
    pub algorithms: Algorithms,
    pub connect_timeout: Duration,
    /// The pause between signs of life, and how many may be missed.
    pub keepalive: (Duration, usize),
    /// Sentences for the debug log that say which ssh_config blocks applied, and where the host, the
    /// port, the user and the route came from. They are made only if that log is on.
    pub provenance: Vec<String>,
}

#[derive(Debug)]
pub enum Route {
    Direct(Family),
    /// Targets with the same jump host have the same `Arc`.
    Jump(Arc<SshServer>),
    /// Shell code, with its tokens filled in.
    Command(String),
}

#[derive(Clone, Copy, Debug)]
pub enum Family {
    Any,
    V4,
    V6,
}

#[derive(Debug)]
pub struct Credentials {
    pub password: Option<Secret>,
    /// Tried before the agent's keys.
    pub keys: Vec<PrivateKey>,
    /// Whether `~/.ssh/id_*` are tried after them.
    pub default_keys: bool,
    pub certificates: Vec<PathBuf>,
    pub agent: Option<PathBuf>,
    /// The one that steps on the target may use. A jump host never has one.
    pub forwarded_agent: Option<PathBuf>,
    /// Leaves out those of the agent's keys that are not among the files.
    pub identities_only: bool,
    pub asking: Asking,
}

#[derive(Debug)]
pub enum PrivateKey {
    File(PathBuf),
    Data(Secret),
}

/// What the operator may be asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asking {
    Nothing,
    /// Passphrases, and what a server asks once it has accepted a first factor.
    Sparingly,
    Anything,
}

#[derive(Debug)]
pub struct HostKeys {
    pub check: HostKeyCheck,
    /// Looked up in place of the host and port.
    pub alias: Option<String>,
    /// New keys go to the first.
    pub user_files: Vec<PathBuf>,
    pub system_files: Vec<PathBuf>,
    pub hash_names: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostKeyCheck {
    Strict,
    AcceptNew,
    Off,
}

#[derive(Debug)]
pub struct Algorithms {
    pub encryption: AlgorithmList,
    pub host_key: AlgorithmList,
    pub kex: AlgorithmList,
    pub mac: AlgorithmList,
}

#[derive(Debug)]
pub enum AlgorithmList {
    Standard,
    /// The inventory's, in which `defaults` stands for the standard set.
    Named(Vec<String>),
    /// ssh_config's: patterns parted by commas, perhaps after `+`, `-` or `^`.
    Patterns(String),
}

impl HostKeyCheck {
    /// Returns the word for it in the log.
    pub fn name(self) -> &'static str {
        match self {
            Self::Strict => "strict",
            Self::AcceptNew => "accept-new",
            Self::Off => "off",
        }
    }
}

impl SshServer {
    /// `user@host:port`
    pub fn address(&self) -> String {
        let Self { user, host, port, .. } = self;
        if host.contains(':') {
            format!("{user}@[{host}]:{port}")
        } else {
            format!("{user}@{host}:{port}")
        }
    }
}
