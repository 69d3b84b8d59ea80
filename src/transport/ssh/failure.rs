//! Why a connection could not be made, and what to do about each cause.

use std::io;
use std::time::Duration;

use crate::model::{Error, SshOptions, Target, describe_io, kind};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("it has no host")]
    NoHost,
    #[error("its name could not be resolved")]
    Lookup(io::Error),
    #[error("{}", describe_io(.0))]
    Unreachable(io::Error),
    #[error("no answer within {} s", .0.as_secs())]
    TimedOut(Duration),
    #[error("the server closed the connection")]
    Dropped,
    #[error("no algorithm in common; the server offers {}", .0.join(", "))]
    NoCommonAlgorithm(Vec<String>),
    #[error("'{name}' in {option} is not a supported algorithm")]
    UnknownAlgorithm { option: &'static str, name: String },
    #[error("{0}")]
    Protocol(russh::Error),
    #[error("its host key ({fingerprint}) is not in known_hosts{unreadable}")]
    UnknownHostKey { fingerprint: String, unreadable: String },
    #[error("its host key ({fingerprint}) differs from the one at {place}")]
    ChangedHostKey { fingerprint: String, place: String, name: String },
    #[error("its host key is revoked at {place}")]
    RevokedHostKey { place: String },
    #[error("the login took more than {} s", .0.as_secs())]
    LoginTimedOut(Duration),
    #[error("the login was refused ({})", .0.join("; "))]
    Denied(Vec<String>),
}

impl From<russh::Error> for Failure {
    fn from(error: russh::Error) -> Self {
        use russh::Error::{Disconnect, HUP, IO, NoCommonAlgo, RecvError, SendError};
        match error {
            IO(_) | Disconnect | HUP | SendError | RecvError => Self::Dropped,
            NoCommonAlgo { theirs, .. } => Self::NoCommonAlgorithm(theirs),
            other => Self::Protocol(other),
        }
    }
}

impl Failure {
    pub fn into_error(self, target: &Target, options: &SshOptions) -> Error {
        let (host, port) = (target.host.as_deref().unwrap_or_default(), options.port);
        let (code, hint): (_, String) = match &self {
            Self::NoHost => {
                ("CONNECT_ERROR", "give the target a `uri`, or a `host` in its ssh config".into())
            }
            Self::Lookup(_) if target.adhoc => (
                "CONNECT_ERROR",
                "it is not in the inventory, so it was taken as a host name; check its spelling"
                    .into(),
            ),
            Self::Lookup(cause) => (
                "CONNECT_ERROR",
                format!("check the name and this machine's DNS ({})", describe_io(cause)),
            ),
            Self::Unreachable(_) | Self::TimedOut(_) => (
                "CONNECT_ERROR",
                format!("check that the host is up and that sshd can be reached on port {port}"),
            ),
            Self::Dropped | Self::Protocol(_) | Self::LoginTimedOut(_) => (
                "CONNECT_ERROR",
                format!("check that port {port} is sshd's, and read the server's log"),
            ),
            Self::NoCommonAlgorithm(_) | Self::UnknownAlgorithm { .. } => {
                ("CONNECT_ERROR", "see the *-algorithms options in docs/inventory.md".into())
            }
            Self::UnknownHostKey { .. } => (
                "HOST_KEY_ERROR",
                format!(
                    "run `ssh -p {port} {host}` once and compare the key, or pass \
                     --no-host-key-check"
                ),
            ),
            Self::ChangedHostKey { name, .. } => (
                "HOST_KEY_ERROR",
                format!(
                    "this may be an impostor; if the host was rebuilt, run `ssh-keygen -R \
                     '{name}'`"
                ),
            ),
            Self::RevokedHostKey { .. } => ("HOST_KEY_ERROR", "give the host a new key".into()),
            Self::Denied(_) => (
                "AUTH_ERROR",
                "check `user`, and `private-key` or `password`; add an encrypted key with ssh-add"
                    .into(),
            ),
        };
        let login = &options.shell.login;
        let address = match self {
            Self::NoHost => target.name.clone(),
            _ if host.contains(':') => format!("{login}@[{host}]:{port}"),
            _ => format!("{login}@{host}:{port}"),
        };
        Error::new(kind::CONNECT, format!("Cannot connect to {address}: {self}"))
            .code(code)
            .hint(hint)
    }
}
