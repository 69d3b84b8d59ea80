//! The command lines of `docker`, `podman` and `lxc`, and how to read their answers.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use tokio::process::Command;

use super::failure::Failure;
use crate::model::{ContainerOptions, Engine, Target};

/// What `OUTER_SHELL` prints first.
pub const GREETING: &str = "volley:";
/// The process that the engine starts. It greets us, and runs its argument as a child. LXD kills the
/// process that it has started when the client goes away, and a step must outlive that.
const OUTER_SHELL: &str = r#"printf volley: && /bin/sh -c "$1"; exit $?"#;
/// The fewest digits of an id that may stand for a container, which is as many as `docker ps`
/// shows. The engines take any start of an id, so a missing container named `db` could be another.
pub const MIN_ID_LENGTH: usize = 12;

/// An engine's client, as it is run for one target.
pub struct Client {
    pub engine: Engine,
    pub target: String,
    /// The container's name or id, which the inventory has checked.
    pub name: String,
    pub daemon: Option<String>,
    user: String,
    pub timeout: Duration,
}

/// What an engine says of a container.
#[derive(Debug, PartialEq)]
pub struct Container {
    pub id: String,
    /// The engine's word for it in lower case, such as `running`, `exited` or `frozen`.
    pub state: String,
}

impl Client {
    pub fn new(target: &Target, options: &ContainerOptions) -> Self {
        Self {
            engine: options.engine,
            target: target.name.clone(),
            name: target.host.clone().unwrap_or_default(),
            daemon: options.daemon.clone(),
            user: options.shell.login.clone(),
            timeout: options.connect_timeout,
        }
    }

    fn command(&self) -> Command {
        let mut command = Command::new(self.engine.client());
        if let (Engine::Docker, Some(url)) = (self.engine, &self.daemon) {
            // In some releases of the client, a context overrides the host.
            command.env("DOCKER_HOST", url).env_remove("DOCKER_CONTEXT");
        }
        command
    }

    /// Returns what goes in front of a container's name to say which daemon of LXD has it.
    pub fn remote(&self) -> String {
        format!("{}:", self.daemon.as_deref().unwrap_or_default())
    }

    /// Returns the command that prints `NAME,STATE,ID` for the container. `lxc` prints a line for
    /// each container whose name starts in the same way.
    pub fn look_up_command(&self) -> Command {
        let mut command = self.command();
        match self.engine {
            Engine::Docker | Engine::Podman => command
                .args(["container", "inspect", "--format={{.Name}},{{.State.Status}},{{.Id}}"])
                .args(["--", &self.name]),
            Engine::Lxd => command
                .args(["list", "--format=csv", "--columns=ns,volatile.uuid"])
                .args(["--", &self.remote(), &self.name]),
        };
        command
    }

    /// Finds the container in what `look_up_command` has printed.
    pub fn read_listing(&self, listing: &str) -> Result<Container, Failure> {
        for line in listing.lines() {
            let [name, state, id] = Vec::from_iter(line.split(','))[..] else {
                return Err(Failure::Unreadable(line.into()));
            };
            let name = name.trim_start_matches('/');
            let is_by_id = self.engine != Engine::Lxd && id.starts_with(&self.name);
            if name == self.name || (is_by_id && self.name.len() >= MIN_ID_LENGTH) {
                if !id.starts_with(|c: char| c.is_ascii_hexdigit()) {
                    return Err(Failure::Unreadable(line.into()));
                }
                return Ok(Container { id: id.into(), state: state.to_lowercase() });
            } else if is_by_id {
                return Err(Failure::ShortId { other: name.into() });
            }
        }
        Err(Failure::NoContainer)
    }

    /// Returns the command that runs `script` in the container. A terminal is given no input.
    pub fn exec_command(&self, id: &str, script: &[u8], terminal: bool) -> Command {
        let mut command = self.command();
        command.arg("exec");
        match self.engine {
            Engine::Docker | Engine::Podman => {
                command.arg(if terminal { "--tty" } else { "--interactive" });
                if self.engine == Engine::Podman {
                    // It looks for these keys even without a terminal, and so in an uploaded file.
                    command.arg("--detach-keys=");
                }
                if !self.user.is_empty() {
                    command.arg(format!("--user={}", self.user));
                }
                command.args(["--", id]);
            }
            Engine::Lxd => {
                command.arg(if terminal { "--mode=interactive" } else { "--mode=non-interactive" });
                command.args([&format!("{}{}", self.remote(), self.name), "--"]);
            }
        }
        command.args(["/bin/sh", "-c", OUTER_SHELL, "sh"]).arg(OsStr::from_bytes(script));
        command
    }
}
