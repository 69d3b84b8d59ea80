//! A real NATS server on loopback, and workers that log in to it.

use std::fs;
use std::net::TcpListener;
use std::process::{Child, Command};

use tempfile::TempDir;

use super::{Project, Running, wait_until};

/// The password of the user `volley`, whom `Nats::start` allows everything.
pub const NATS_PASSWORD: &str = "nats-canary-7f3a";

pub struct Nats {
    server: Child,
    folder: TempDir,
    address: &'static str,
    pub port: u16,
}

impl Nats {
    pub fn start() -> Self {
        Self::start_with(&Self::authorization())
    }

    /// Returns the setting that lets in the user `volley`, and nobody else.
    pub fn authorization() -> String {
        format!("authorization {{user: volley, password: {NATS_PASSWORD:?}}}\n")
    }

    /// Starts a server with these settings, and no others but its address.
    pub fn start_with(settings: &str) -> Self {
        Self::start_on("127.0.0.1", settings)
    }

    /// An address beyond loopback is only for a test that has a network namespace of its own.
    pub fn start_on(address: &'static str, settings: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("config"), settings).unwrap();
        // Another test may take the port between our finding it and the server's binding it.
        for _ in 0..5 {
            let port = TcpListener::bind((address, 0)).unwrap().local_addr().unwrap().port();
            if let Some(server) = launch(&folder, address, port) {
                return Self { server, folder, address, port };
            }
        }
        panic!("nats-server did not start: {:?}", fs::read_to_string(folder.path().join("log")));
    }

    /// Kills the server, and starts it again on the same port, with other settings if any are given.
    pub fn restart(&mut self, settings: Option<&str>) {
        self.kill();
        if let Some(settings) = settings {
            fs::write(self.folder.path().join("config"), settings).unwrap();
        }
        wait_until("nats-server has its port again", || {
            launch(&self.folder, self.address, self.port)
                .map(|server| self.server = server)
                .is_some()
        });
    }

    pub fn kill(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// Gives the project the variables with which it logs in as `volley`.
    pub fn log_in(&self, project: Project) -> Project {
        project
            .env("NATS_URL", &format!("nats://{}:{}", self.address, self.port))
            .env("NATS_USER", "volley")
            .env("NATS_PASSWORD", NATS_PASSWORD)
    }
}

/// Returns the server once it listens, or `None` if it has ended instead.
fn launch(folder: &TempDir, address: &str, port: u16) -> Option<Child> {
    let log = folder.path().join("log");
    let _ = fs::remove_file(&log);
    let mut command = Command::new("/usr/sbin/nats-server");
    command.args(["--addr", address, "--port", &port.to_string()]);
    command.arg("--config").arg(folder.path().join("config")).arg("--log").arg(&log);
    let mut server = command.spawn().unwrap();
    let is_ready = || fs::read_to_string(&log).is_ok_and(|log| log.contains("Server is ready"));
    wait_until("nats-server listens", || is_ready() || server.try_wait().unwrap().is_some());
    if is_ready() && server.try_wait().unwrap().is_none() {
        return Some(server);
    }
    server.wait().unwrap();
    None
}

/// Starts `volley worker run` in the project's home, and returns once it serves its pool.
pub fn start_worker(project: &Project, flags: &str) -> Running {
    let worker = project.start(&format!("worker run {flags}"));
    worker.wait_for("is serving the pool");
    worker
}

impl Drop for Nats {
    fn drop(&mut self) {
        self.kill();
    }
}
