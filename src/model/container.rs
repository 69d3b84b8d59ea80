//! Containers: those that are targets, and those that `run_container` starts.

use std::time::Duration;

use super::ShellOptions;

/// The program that manages a container. Each is a transport of its own name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Engine {
    Docker,
    Podman,
    Lxd,
}

impl Engine {
    /// Returns the engine whose transport has this name.
    pub fn named(transport: &str) -> Option<Self> {
        [Self::Docker, Self::Podman, Self::Lxd].into_iter().find(|it| it.name() == transport)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Podman => "podman",
            Self::Lxd => "lxd",
        }
    }

    /// Returns the name of the engine's command-line client.
    pub fn client(self) -> &'static str {
        match self {
            Self::Docker | Self::Podman => self.name(),
            Self::Lxd => "lxc",
        }
    }
}

/// The options of a target that is a container. The container's name is the target's `host`.
#[derive(Debug)]
pub struct ContainerOptions {
    pub engine: Engine,
    /// Which daemon has the container: Docker's `service-url`, or LXD's `remote`.
    pub daemon: Option<String>,
    pub connect_timeout: Duration,
    /// Its `login` is empty unless it is known whom the container runs its processes as.
    pub shell: ShellOptions,
}

/// A container that `run_container` is to start.
#[derive(Clone, Default)]
pub struct ContainerRun {
    pub image: String,
    /// The words that take the place of the image's own command, if there are any.
    pub command: Vec<String>,
    /// The names and values of its environment variables. The values may be secret.
    pub environment: Vec<(String, String)>,
    /// Each port of the host, with the container's port that it leads to.
    pub ports: Vec<(u16, u16)>,
    /// Each path on the host, or name of a volume, with the place where the container has it.
    pub volumes: Vec<(String, String)>,
    pub workdir: Option<String>,
    /// Whether the container is removed once it has ended.
    pub remove: bool,
}
