//! Why no process could be started in a container, and what to do about it.

use std::io;

use tracing::debug;

use super::client::{Client, MIN_ID_LENGTH};
use crate::model::{Engine, Error, describe_io, kind};

/// A failure after which nothing has run. Each text is what the engine's client printed.
pub enum Failure {
    /// The target does not say which container it is.
    NoName,
    NoClient(io::Error),
    TimedOut,
    /// The client could not look the container up, as when its daemon is down.
    NoAnswer(String),
    Unreadable(String),
    NoContainer,
    /// No container has the name, which is only the start of the id of this `other` one.
    ShortId {
        other: String,
    },
    /// The container is in this state.
    NotRunning(String),
    NoShell(String),
}

impl Failure {
    /// Interprets what a client printed as it failed to look a container up.
    pub fn of_look_up(printed: String) -> Self {
        // A name that no container has may also be the start of several ids.
        let phrases = ["no such container", "multiple ids found", "more than one result"];
        if phrases.iter().any(|phrase| printed.to_lowercase().contains(phrase)) {
            Self::NoContainer
        } else {
            Self::NoAnswer(printed)
        }
    }

    pub fn into_error(self, client: &Client) -> Error {
        let program = client.engine.client();
        let name = &client.name;
        let (problem, printed, hint) = match self {
            Self::NoName => (
                "it names no container".into(),
                None,
                format!("give it a `uri` such as {}://NAME, or set `host`", client.engine.name()),
            ),
            Self::NoClient(error) if error.kind() == io::ErrorKind::NotFound => (
                format!("the program {program} is not on PATH"),
                None,
                format!("install {program} on the machine that runs Volley"),
            ),
            Self::NoClient(error) => (
                format!("{program} did not start: {}", describe_io(&error)),
                None,
                format!("check that you can run `{program}`"),
            ),
            Self::TimedOut => (
                format!("{program} gave no answer within {} s", client.timeout.as_secs()),
                None,
                format!("{}, or raise `connect-timeout`", daemon_hint(client)),
            ),
            Self::NoAnswer(printed) => (
                format!("{program} could not look the container up"),
                Some(printed),
                daemon_hint(client),
            ),
            Self::Unreadable(line) => (
                format!("{program} did not give the container's name, state and id"),
                Some(line),
                format!("check that `{program}` is the engine's own client, in a current release"),
            ),
            Self::NoContainer => {
                (format!("{program} has no container named {name}"), None, listing_hint(client))
            }
            Self::ShortId { other } => (
                format!("no container is named {name}, which only starts the id of {other}"),
                None,
                format!("give the container's name, or at least {MIN_ID_LENGTH} digits of its id"),
            ),
            Self::NotRunning(state) => (
                format!("the container {name} is not running: it is {state}"),
                None,
                start_hint(client, &state),
            ),
            Self::NoShell(printed) => (
                format!("{program} could not start a shell in the container {name}"),
                Some(printed),
                "the container must keep running, and have /bin/sh and any `user` that is set"
                    .into(),
            ),
        };
        // What the client printed may name the daemon's address, with a password in it.
        debug!("cannot connect: {problem}");
        let printed = printed.map(|text| format!(":\n{text}")).unwrap_or_default();
        let msg = format!("Cannot connect to {}: {problem}{printed}", client.target);
        Error::new(kind::CONNECT, msg).code("CONNECT_ERROR").hint(hint)
    }
}

fn daemon_hint(client: &Client) -> String {
    match client.engine {
        Engine::Docker if client.daemon.is_some() => {
            "check that Docker's daemon is running at `service-url`, and that you may use it".into()
        }
        Engine::Docker => {
            "check that Docker's daemon is running, and that `docker ps` works".into()
        }
        Engine::Podman => "check that `podman ps` works".into(),
        Engine::Lxd => format!(
            "check `remote`, that LXD's daemon is running, and that `lxc list {}` works",
            client.remote()
        ),
    }
}

fn listing_hint(client: &Client) -> String {
    match client.engine {
        Engine::Docker => "check the name; `docker ps --all` lists the containers".into(),
        Engine::Podman => {
            "check the name; `podman ps --all` lists the containers, and each user has their own"
                .into()
        }
        Engine::Lxd => format!("check the name; `lxc list {}` lists them", client.remote()),
    }
}

fn start_hint(client: &Client, state: &str) -> String {
    let name = &client.name;
    match (client.engine, state) {
        (Engine::Lxd, _) => format!("start it with `lxc start {}{name}`", client.remote()),
        (engine, "paused") => format!("let it go on with `{} unpause {name}`", engine.client()),
        (engine, _) => format!("start it with `{} start {name}`", engine.client()),
    }
}
