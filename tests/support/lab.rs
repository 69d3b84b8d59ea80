//! Disposable hosts in a network of their own. docs/internals/lab.md describes them.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;

use super::{Project, REPOSITORY, assert_foretold};

pub struct Lab {
    network: String,
    /// The answers of `root`, which tests ask for many times a second while they wait.
    roots: Mutex<HashMap<usize, PathBuf>>,
}

#[track_caller]
fn lab(arguments: &[&str], input: &[u8]) -> String {
    let mut command = Command::new(format!("{REPOSITORY}/tests/lab/lab"));
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success(),
        "lab {arguments:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

impl Lab {
    /// Boots hosts 1 to `count`, all with this package manager.
    pub fn up(manager: &str, count: usize) -> Self {
        Self::of(&vec![manager; count])
    }

    /// Boots a host of each kind, numbered from 1.
    pub fn of(kinds: &[&str]) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let this = Self {
            network: format!("t{}-{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed)),
            roots: Mutex::default(),
        };
        let hosts: Vec<String> =
            (1..).zip(kinds).map(|(number, kind)| format!("{number}:{kind}")).collect();
        lab(
            &["up", &this.network]
                .into_iter()
                .chain(hosts.iter().map(String::as_str))
                .collect::<Vec<_>>(),
            b"",
        );
        this
    }

    /// The name of its network namespace.
    pub fn network(&self) -> &str {
        &self.network
    }

    /// Runs a script as root in a host, without Volley or SSH. It must succeed.
    #[track_caller]
    pub fn on(&self, host: usize, script: &str) -> String {
        self.feed(host, script, b"")
    }

    #[track_caller]
    pub fn feed(&self, host: usize, script: &str, input: &[u8]) -> String {
        lab(&["on", &self.network, &host.to_string(), "bash", "-ec", script], input)
    }

    /// Returns where this machine finds the host's root directory, until the host reboots.
    pub fn root(&self, host: usize) -> PathBuf {
        let mut roots = self.roots.lock().unwrap();
        if !roots.get(&host).is_some_and(|root| root.exists()) {
            roots.insert(host, lab(&["path", &self.network, &host.to_string()], b"").into());
        }
        roots[&host].clone()
    }

    /// Nothing while the host is down.
    pub fn boot_id(&self, host: usize) -> Option<String> {
        let mut command = Command::new(format!("{REPOSITORY}/tests/lab/lab"));
        command.args(["on", &self.network, &host.to_string()]);
        let output = command.args(["cat", "/proc/sys/kernel/random/boot_id"]).output().unwrap();
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    /// Runs in the lab's network, with its key and its hosts' keys in the usual places.
    pub fn project(&self) -> Project {
        let project = Project::named().wrapped_in(&["ip", "netns", "exec", &self.network]);
        for (name, file) in [("key", "id_ed25519"), ("known_hosts", "known_hosts")] {
            project.write(
                &format!("../home/.ssh/{file}"),
                fs::read(lab(&["path", name], b"")).unwrap(),
            );
        }
        project.write("inventory.yaml", "targets: [{name: h1, uri: 10.77.0.11}]\n");
        project
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let _ = Command::new(format!("{REPOSITORY}/tests/lab/lab"))
            .args(["down", &self.network])
            .status();
    }
}

/// One host, `h1`, for trying the built-in tasks on.
pub struct Host {
    pub lab: Lab,
    pub project: Project,
    pub manager: String,
}

impl Host {
    pub fn up(manager: &str) -> Self {
        let lab = Lab::up(manager, 1);
        Self { project: lab.project(), lab, manager: manager.into() }
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.lab.on(1, script)
    }

    /// Runs `task run LINE` and gives the result's value. `expected` is the error's kind, less
    /// `volley/`, or else part of the `_output`.
    #[track_caller]
    pub fn task(&self, line: &str, expected: &str, changed: bool) -> Value {
        let outcome = self.project.json(&format!("--user root task run {line} -t h1"));
        let value = outcome.value("h1");
        let fits = match value["_error"]["kind"].as_str() {
            Some(kind) => kind == format!("volley/{expected}"),
            None => value["_output"].as_str().unwrap().contains(expected),
        };
        assert!(
            fits && value["changed"] == changed,
            "{line}: expected {expected}, changed {changed}: {value:#}"
        );
        outcome.exits(value.get("_error").is_some().into());
        value
    }

    /// As `task`, after a dry run, which must foretell the real one.
    #[track_caller]
    pub fn foretold(&self, line: &str, expected: &str, changed: bool) -> Value {
        let dry = self.project.json(&format!("--user root task run {line} --noop -t h1"));
        let real = self.task(line, expected, changed);
        assert_foretold(&dry.value("h1"), &real, line);
        real
    }

    /// The version whose files are on the disk, or nothing.
    pub fn version(&self, package: &str) -> String {
        self.sh(&format!("cat /usr/share/{package}/VERSION 2>/dev/null || true"))
    }

    pub fn package_file(&self, name: &str, version: &str) -> String {
        let apt = self.manager == "apt";
        let folder = if version == "3.0-1" {
            "unpublished"
        } else if apt {
            "deb"
        } else {
            "rpm"
        };
        let file = if apt {
            format!("{name}_{version}_all.deb")
        } else {
            format!("{name}-{version}.noarch.rpm")
        };
        format!("/srv/lab/{folder}/{file}")
    }

    pub fn leftovers(&self) -> String {
        self.sh("find /tmp /var/tmp -maxdepth 1 -name 'volley*'")
    }
}
