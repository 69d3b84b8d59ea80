//! How a target is reached over SSH, once the inventory and ssh_config have been put together.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::{Secret, ShellOptions};

/// The options of a target whose transport is `ssh`.
#[derive(Debug)]
pub struct SshOptions {
    pub server: SshServer,
    /// If this is set, the ssh program makes the connection, and `server` serves only to name the
    /// target.
    pub native: Option<NativeSsh>,
    pub disconnect_timeout: Duration,
    /// Whether sessions may be opened before their steps need them.
    pub start_ahead: bool,
    pub shell: ShellOptions,
}

/// How the ssh program is run for `native-ssh`.
#[derive(Debug)]
pub struct NativeSsh {
    /// The program and its options, without the destination.
    pub command: Vec<String>,
    pub destination: String,
    /// Whether ssh_config has a `ControlPath` of its own.
    pub has_control_path: bool,
}

/// All that is needed to log in to one server, which is a target or a jump host.
#[derive(Debug)]
pub struct SshServer {
    /// The name or address to connect to. It is empty for a target that has none.
    pub host: String,
    pub port: u16,
    pub user: String,
    pub route: Route,
    pub credentials: Credentials,
    pub host_keys: HostKeys,
    pub algorithms: Algorithms,
    pub connect_timeout: Duration,
    /// The time between keepalives, and how many may go unanswered.
    pub keepalive: (Duration, usize),
    /// Sentences for the debug log that say which ssh_config blocks applied, and where the host, the
    /// port, the user and the route came from. They are made only if that log is on.
    pub provenance: Vec<String>,
}

/// How the bytes of a connection reach a server.
#[derive(Debug)]
pub enum Route {
    Direct(Family),
    /// Through a jump host. Targets with the same jump host have the same `Arc`.
    Jump(Arc<SshServer>),
    /// Through a `ProxyCommand`. This is shell code with its tokens filled in, and may hold
    /// secrets.
    Command(String),
}

/// Which of a host's addresses may be used, as `AddressFamily` says.
#[derive(Clone, Copy, Debug)]
pub enum Family {
    Any,
    V4,
    V6,
}

/// What may be used to log in to a server.
#[derive(Debug)]
pub struct Credentials {
    pub password: Option<Secret>,
    /// The keys that the user has named, which are tried before the agent's.
    pub keys: Vec<PrivateKey>,
    /// Whether `~/.ssh/id_*` are tried, after the agent's keys.
    pub default_keys: bool,
    pub certificates: Vec<PathBuf>,
    /// The socket of the agent to log in with.
    pub agent: Option<PathBuf>,
    /// The socket of the agent that steps on the target may use. A jump host never has one.
    pub forwarded_agent: Option<PathBuf>,
    /// Whether the agent's keys are used only if they are among the key files.
    pub identities_only: bool,
    pub asking: Asking,
}

/// A private key, as a path or as the text of `key-data`.
#[derive(Debug)]
pub enum PrivateKey {
    File(PathBuf),
    Data(Secret),
}

/// Which questions a login may put to the operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asking {
    Nothing,
    /// Only passphrases, and what a server asks once it has accepted a first factor.
    Sparingly,
    Anything,
}

/// How a server's host key is checked, and against which known_hosts files.
#[derive(Debug)]
pub struct HostKeys {
    pub check: HostKeyCheck,
    /// The name to look up in place of the host and port.
    pub alias: Option<String>,
    /// The user's own files. New keys are added to the first.
    pub user_files: Vec<PathBuf>,
    pub system_files: Vec<PathBuf>,
    pub hash_names: bool,
}

/// What happens when known_hosts does not vouch for a host key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostKeyCheck {
    /// The connection is refused.
    Strict,
    /// The connection is refused, unless the host is unknown and the operator accepts its key.
    Ask,
    /// The key of an unknown host is recorded, but a changed key is refused.
    AcceptNew,
    /// Any key is accepted, with a warning if known_hosts contradicts it.
    Off,
}

/// A key that known_hosts lacks, as the operator is shown it.
#[derive(Debug)]
pub struct NewHostKey {
    pub algorithm: String,
    pub fingerprint: String,
    /// The hosts that have presented it.
    pub hosts: Vec<NewHost>,
}

/// A host that known_hosts lacks, and what the run needs it for.
#[derive(Clone, Debug, Default)]
pub struct NewHost {
    /// The name under which known_hosts would have it.
    pub name: String,
    pub is_jump_host: bool,
    /// The names of the targets whose actions run on it.
    pub targets: Vec<String>,
}

/// The algorithms to offer a server, for each purpose.
#[derive(Debug)]
pub struct Algorithms {
    pub encryption: AlgorithmList,
    pub host_key: AlgorithmList,
    pub kex: AlgorithmList,
    pub mac: AlgorithmList,
}

/// The user's choice of algorithms for one purpose.
#[derive(Debug)]
pub enum AlgorithmList {
    Standard,
    /// A list from the inventory, in which `defaults` stands for the standard set.
    Named(Vec<String>),
    /// A value from ssh_config: patterns between commas, perhaps after `+`, `-` or `^`.
    Patterns(String),
}

impl HostKeyCheck {
    /// Returns the word for it in the log.
    pub fn name(self) -> &'static str {
        match self {
            Self::Strict => "strict",
            Self::Ask => "ask",
            Self::AcceptNew => "accept-new",
            Self::Off => "off",
        }
    }
}

impl SshServer {
    /// Returns `user@host:port`.
    pub fn address(&self) -> String {
        let Self { user, host, port, .. } = self;
        if host.contains(':') {
            format!("{user}@[{host}]:{port}")
        } else {
            format!("{user}@{host}:{port}")
        }
    }
}
