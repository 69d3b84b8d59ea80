//! Targets in a pool, reached through real workers and a real NATS server.
//!
//! Only a worker has the key, the known_hosts or the certificate authority that a target takes, so no
//! test can pass by going there directly.

mod actions;
mod client;
mod contract;
mod guards;
mod inventory;
mod messages;
mod secrets;
mod server;

use std::fs;
use std::process::Command;

use crate::support::{
    Endpoint, Nats, Outcome, PASSWORD, Project, Running, Sshd, WITHOUT_NETWORK, assert_has,
    start_worker, wait_until,
};

/// The flags of the worker that most tests have.
const EDGE: &str = "--pool eu --name edge --allow 127.0.0.1";

/// A running worker, with the home and the temporary folder of its machine.
struct Worker {
    process: Running,
    machine: Project,
}

/// The pool `eu`, whose one worker `edge` can log in to an sshd.
struct SshPool {
    worker: Worker,
    nats: Nats,
    sshd: Sshd,
}

impl Worker {
    fn start(machine: Project, flags: &str) -> Self {
        let tmpdir = machine.absolute("../tmp");
        let machine = machine.env("TMPDIR", &tmpdir);
        Self { process: start_worker(&machine, flags), machine }
    }

    /// Starts a worker that trusts the endpoint's certificate.
    fn for_endpoint(nats: &Nats, endpoint: &Endpoint, flags: &str) -> Self {
        Self::start(nats.log_in(Project::empty()).env("SSL_CERT_FILE", &endpoint.get("ca")), flags)
    }

    /// Its temporary files have no names, so they show only among its open files.
    fn assert_keeps_no_file(&self) {
        let tmpdir = self.machine.path("../tmp");
        wait_until("the worker has closed its temporary files", || {
            let open = fs::read_dir(format!("/proc/{}/fd", self.process.id())).unwrap().flatten();
            !open.flat_map(|it| fs::read_link(it.path())).any(|path| path.starts_with(&tmpdir))
        });
        assert_eq!(self.machine.list("../tmp"), [""; 0]);
    }

    /// Drains the worker, and returns all that it has printed.
    fn stop(self) -> Outcome {
        self.process.interrupt();
        self.process.finish().ok()
    }
}

impl SshPool {
    fn start() -> Self {
        Self::start_with(Nats::start(), Sshd::start(""), EDGE)
    }

    fn start_with(nats: Nats, sshd: Sshd, flags: &str) -> Self {
        let worker = Worker::start(nats.log_in(machine_with_keys(&sshd)), flags);
        Self { worker, nats, sshd }
    }

    /// Returns a project like `Project::local`, whose targets are in the pool.
    fn project(&self) -> Project {
        self.nats.log_in(ssh_project(&self.sshd))
    }
}

/// Returns a machine whose home has all that it takes to log in to the sshd.
fn machine_with_keys(sshd: &Sshd) -> Project {
    let machine = Project::empty();
    let known_host = format!("{} {}\n", sshd.known_as(), sshd.host_key("host"));
    let config = format!("IdentityFile {}\n", sshd.path("key").display());
    machine.write("../home/.ssh/known_hosts", known_host).write("../home/.ssh/config", config);
    machine
}

/// Returns a project whose targets are the sshd, in the pool `eu`. It has no login for NATS yet.
fn ssh_project(sshd: &Sshd) -> Project {
    let project = sshd.project_with("");
    fs::remove_dir_all(project.path("../home/.ssh")).unwrap();
    set_config(&project, "inventory.yaml", "pool: eu");
    project
}

/// Returns a project whose targets are the endpoint, in the pool `eu`.
fn winrm_project(nats: &Nats, endpoint: &Endpoint) -> Project {
    let project = endpoint.project_with("https", &format!("user: ops, password: {PASSWORD}"));
    set_config(&project, "inventory.yaml", "pool: eu");
    nats.log_in(project)
}

/// Adds an entry to the `config` at the top of an inventory.
fn set_config(project: &Project, file: &str, entry: &str) {
    let config = format!("config: {{{entry}, ");
    project.write(file, project.read(file).replacen("config: {", &config, 1));
}

/// Adds a group, which is given as a YAML map, to the project's inventory.
fn add_group(project: &Project, group: &str) {
    project.write("inventory.yaml", format!("{}- {group}\n", project.read("inventory.yaml")));
}

/// Returns a command that adds a line to the project's file `log`.
fn log_command(project: &Project) -> String {
    format!("echo ran >>{}", project.absolute("log"))
}

/// Returns a command that notes its start in `log`, and ends once `go` exists.
fn gated_command(project: &Project) -> String {
    let go = project.absolute("go");
    format!("{}; until [ -e {go} ]; do sleep 0.05; done", log_command(project))
}

/// Runs the body in a network namespace that has only loopback. For that, it starts the test of this
/// name again, in a process of its own.
fn without_network(test: &str, body: impl FnOnce()) {
    const IS_INSIDE: &str = "VOLLEY_TEST_IS_WITHOUT_NETWORK";
    if std::env::var_os(IS_INSIDE).is_some() {
        ip("link set lo up");
        return body();
    }
    let mut command = Command::new("env");
    command.args(WITHOUT_NETWORK).arg(std::env::current_exe().unwrap()).env(IS_INSIDE, "1");
    let output = command.args(["--exact", "--ignored", test]).output().unwrap();
    assert_has(
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()),
        &["ok. 1 passed"],
    );
}

fn ip(arguments: &str) {
    assert!(Command::new("ip").args(arguments.split(' ')).status().unwrap().success());
}
