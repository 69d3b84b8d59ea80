//! The reasons why an SSH connection could not be made, and the hint for each.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::new_hosts::allows_questions;
use super::server_messages::{ServerMessages, ServerText, account_hint};
use crate::model::{Error, HostKeyCheck, Route, SshServer, Target, describe_io, kind};
use crate::transport::allow_list::{NOT_ALLOWED_CODE, NOT_ALLOWED_HINT, NotAllowed};

/// Why connecting or logging in failed. Its text completes the sentence "Cannot connect to HOST: ".
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("it has no host")]
    NoHost,
    #[error("{0}")]
    NotAllowed(NotAllowed),
    #[error("its name could not be resolved")]
    Lookup(Arc<io::Error>),
    #[error("{}", describe_io(.0))]
    Unreachable(Arc<io::Error>),
    #[error("no answer within {} s", .0.as_secs())]
    TimedOut(Duration),
    #[error("the server closed the connection")]
    Dropped,
    #[error("no algorithm in common; the server offers {}", .0.join(", "))]
    NoCommonAlgorithm(Vec<String>),
    #[error("'{name}' in {option} is not a supported algorithm")]
    UnknownAlgorithm { option: &'static str, name: String },
    #[error("{0}")]
    Protocol(String),
    #[error("its host key ({fingerprint}) is not in known_hosts{unreadable}")]
    UnknownHostKey { fingerprint: String, unreadable: String },
    #[error("its host key ({fingerprint}) differs from the one at {place}")]
    ChangedHostKey { fingerprint: String, place: String, name: String, file: Arc<Path> },
    /// The operator has accepted another key, which could not be recorded.
    #[error("its host key ({fingerprint}) differs from the one that you accepted ({accepted})")]
    NotTheAcceptedKey { fingerprint: String, accepted: String },
    #[error("its host key is revoked at {place}")]
    RevokedHostKey { place: String },
    #[error("its host certificate {why}")]
    BadCertificate { why: String },
    #[error("the login took more than {} s", .0.as_secs())]
    LoginTimedOut(Duration),
    #[error("the login was refused ({})", notes.join("; "))]
    Denied { notes: Vec<String>, likely_cause: LikelyCause },
    #[error("the server sent a message that cannot be read, such as a banner that is not UTF-8")]
    Unreadable,
    /// Another failure, together with what the server said before it.
    #[error("{0}{1}")]
    WithMessages(Box<Failure>, ServerText),
    /// Connecting to this jump host failed.
    #[error("at the jump host {}: {}", .0.address(), .1)]
    Jump(Arc<SshServer>, Box<Failure>),
    /// The jump host at this address could not connect to the next server.
    #[error("the jump host {0} cannot reach it")]
    BeyondJump(String),
    #[error("the jump host {jump} {}", if *is_forbidden { "forbids a tunnel to it" } else { "has no room for a tunnel" })]
    TunnelRefused { jump: String, is_forbidden: bool },
    /// The `ProxyCommand` failed. `printed` is the end of its standard error.
    #[error("its ProxyCommand {problem}{}", quoted(printed))]
    Proxy { problem: String, printed: String },
    /// The ssh program of `native-ssh` failed. `printed` is the end of its output.
    #[error("{problem}{}", quoted(printed))]
    Native { problem: String, printed: String },
}

/// What a refused login most likely points to, which decides the hint.
#[derive(Clone, Copy, Debug)]
pub enum LikelyCause {
    /// The user, the key or the password is wrong.
    Credentials,
    /// The key was good, so the state of the account or of the host is the cause.
    Account,
    Either,
}

fn quoted(printed: &str) -> String {
    if printed.is_empty() { String::new() } else { format!(": {printed}") }
}

impl From<russh::Error> for Failure {
    fn from(error: russh::Error) -> Self {
        use russh::Error::{Disconnect, HUP, IO, NoCommonAlgo, RecvError, SendError};
        match error {
            IO(_) | Disconnect | HUP | SendError | RecvError => Self::Dropped,
            NoCommonAlgo { theirs, .. } => Self::NoCommonAlgorithm(theirs),
            russh::Error::SshEncoding(_) => Self::Unreadable,
            other => Self::Protocol(other.to_string()),
        }
    }
}

impl Failure {
    /// Adds what the server said, if that could explain this kind of failure.
    pub fn with_messages(self, messages: &ServerMessages) -> Self {
        let is_about_the_server = matches!(
            self,
            Self::Dropped
                | Self::Protocol(_)
                | Self::TimedOut(_)
                | Self::LoginTimedOut(_)
                | Self::Denied { .. }
                | Self::Proxy { .. }
        );
        if is_about_the_server { Self::WithMessages(self.into(), messages.words()) } else { self }
    }

    /// Describes the failure without what a `ProxyCommand` or an `ssh-command` printed, since a program
    /// may repeat its arguments, and those may be secret.
    pub fn for_log(&self) -> String {
        match self {
            Self::Proxy { problem, .. } => format!("its ProxyCommand {problem}"),
            Self::Native { .. } => format!("the ssh program failed with {}", self.code()),
            Self::Jump(jump, cause) => {
                format!("at the jump host {}: {}", jump.address(), cause.for_log())
            }
            // What came before the server's greeting may be the proxy's own output.
            Self::WithMessages(cause, _) if matches!(**cause, Self::Proxy { .. }) => {
                cause.for_log()
            }
            other => other.to_string(),
        }
    }

    /// Returns whether the server has refused the login.
    pub fn is_denial(&self) -> bool {
        match self {
            Self::WithMessages(cause, _) => cause.is_denial(),
            other => matches!(other, Self::Denied { .. }),
        }
    }

    /// Returns whether the failure looks like that of a server with too many logins under way.
    pub fn may_be_overload(&self) -> bool {
        match self {
            Self::Proxy { printed, .. } => printed.contains("exchange_identification"),
            Self::WithMessages(cause, _) => cause.may_be_overload(),
            other => matches!(other, Self::Dropped),
        }
    }

    /// Returns whether trying again is likely to mean another long wait, or another refused login.
    pub fn is_costly_to_repeat(&self) -> bool {
        match self {
            Self::Jump(_, cause) | Self::WithMessages(cause, _) => cause.is_costly_to_repeat(),
            Self::Unreachable(error) => error.kind() != io::ErrorKind::ConnectionRefused,
            Self::Proxy { .. } => !self.may_be_overload(),
            Self::Lookup(_)
            | Self::TimedOut(_)
            | Self::BeyondJump(_)
            | Self::LoginTimedOut(_)
            | Self::Denied { .. } => true,
            _ => false,
        }
    }

    pub fn into_error(self, target: &Target, server: &SshServer) -> Error {
        let address =
            if matches!(self, Self::NoHost) { target.name.clone() } else { server.address() };
        Error::new(kind::CONNECT, format!("Cannot connect to {address}: {self}"))
            .code(self.code())
            .hint(self.hint(Some(target), server, allows_questions(server)))
    }

    fn code(&self) -> &'static str {
        match self {
            Self::UnknownHostKey { .. }
            | Self::ChangedHostKey { .. }
            | Self::NotTheAcceptedKey { .. }
            | Self::RevokedHostKey { .. }
            | Self::BadCertificate { .. } => "HOST_KEY_ERROR",
            Self::Native { printed, .. } if printed.contains("Host key verification failed") => {
                "HOST_KEY_ERROR"
            }
            Self::Native { printed, .. } if printed.contains("Permission denied (") => "AUTH_ERROR",
            Self::Denied { .. } => "AUTH_ERROR",
            Self::NotAllowed(_) => NOT_ALLOWED_CODE,
            Self::Jump(_, cause) | Self::WithMessages(cause, _) => cause.code(),
            _ => "CONNECT_ERROR",
        }
    }

    /// Returns advice on what to do. `target` is `None` if the server is a jump host.
    /// `may_ask` says whether the target allows a question about host keys.
    fn hint(&self, target: Option<&Target>, server: &SshServer, may_ask: bool) -> String {
        let SshServer { host, port, user, .. } = server;
        let name = target.and_then(|it| it.host.as_ref()).unwrap_or(host);
        match self {
            Self::NoHost => "give the target a `uri`, or a `host` in its ssh config".into(),
            Self::NotAllowed(_) => NOT_ALLOWED_HINT.into(),
            Self::Lookup(_)
                if target.is_some_and(|it| it.adhoc) && name.eq_ignore_ascii_case(host) =>
            {
                "it is not in the inventory, so it was taken as a host name; check its spelling"
                    .into()
            }
            Self::Lookup(cause) => {
                format!("check the name and this machine's DNS ({})", describe_io(cause))
            }
            Self::Unreachable(_) | Self::TimedOut(_) | Self::BeyondJump(_) => {
                let from = match &server.route {
                    Route::Jump(jump) => format!(" from {}", jump.host),
                    _ => String::new(),
                };
                format!(
                    "check that the host is up and that sshd can be reached on port {port}{from}"
                )
            }
            Self::Dropped | Self::Protocol(_) | Self::LoginTimedOut(_) => {
                format!("check that port {port} is sshd's, and read the server's log")
            }
            Self::NoCommonAlgorithm(_) | Self::UnknownAlgorithm { .. } => {
                "`volley manual connections` describes the *-algorithms options".into()
            }
            Self::UnknownHostKey { unreadable, .. } => {
                let would_ask =
                    may_ask && server.host_keys.check == HostKeyCheck::Ask && unreadable.is_empty();
                let ask = "run this in the foreground on a terminal, and accept the key there; or ";
                let ask = if would_ask { ask } else { "" };
                let or = if target.is_some() { ", or pass --no-host-key-check" } else { "" };
                format!("{ask}run `ssh -p {port} {user}@{name}` once and compare the key{or}")
            }
            Self::ChangedHostKey { name, file, .. } => format!(
                "this may be an impostor; if the host was rebuilt, run `ssh-keygen -R '{name}' -f '{}'`",
                file.display()
            ),
            Self::NotTheAcceptedKey { .. } => {
                "this may be an impostor, or several machines may share the name".into()
            }
            Self::RevokedHostKey { .. } => "give the host a new key".into(),
            Self::BadCertificate { .. } => {
                "have its key signed again, or check the name that you reach it by".into()
            }
            Self::Denied { likely_cause, .. } => likely_cause.hint(target.is_none()),
            Self::Unreadable => "have the server's banner converted, or use `native-ssh`".into(),
            Self::WithMessages(cause, _) => cause.hint(target, server, may_ask),
            Self::Jump(jump, cause) => cause.hint(None, jump, may_ask),
            Self::TunnelRefused { .. } => {
                "check its AllowTcpForwarding and PermitOpen, and its limits".into()
            }
            Self::Proxy { .. } => {
                format!("try it with `ssh -v {name}`; it is given no terminal to ask on")
            }
            Self::Native { printed, .. } if let Some(hint) = account_hint(printed) => hint.into(),
            Self::Native { printed, .. } if printed.contains("Permission denied (") => {
                format!("check `user` and `private-key`, and try `ssh -v {name}`")
            }
            Self::Native { printed, .. }
                if printed.contains("closed by") || printed.contains("Received disconnect") =>
            {
                format!("go by what the server said, or by its log; try `ssh -v {name}`")
            }
            Self::Native { printed, .. } if printed.contains("Host key verification failed") => {
                let or = "; with `batch-mode: false`, ssh asks about a new host on the terminal";
                let or = if may_ask { or } else { "" };
                format!("run `ssh -p {port} {user}@{name}` and go by what it says of the key{or}")
            }
            Self::Native { .. } => format!("check `ssh-command`, and try `ssh -v {name}`"),
        }
    }
}

impl LikelyCause {
    fn hint(self, is_jump_host: bool) -> String {
        let credentials = if is_jump_host {
            "a jump host's user and key come from ssh_config and the agent, not from the inventory"
        } else {
            "check `user`, and `private-key` or `password`; add an encrypted key with ssh-add"
        };
        match self {
            Self::Credentials => credentials.into(),
            Self::Account => {
                "the key is good, but the server keeps this user out; go by what it said, or by its log".into()
            }
            Self::Either => format!("go by what the server said, or by its log; failing that, {credentials}"),
        }
    }
}
