//! The WinRM test endpoint, on loopback. docs/internals/endpoint.md describes it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{Project, REPOSITORY};

pub const PASSWORD: &str = "ops-secret";

pub struct Endpoint {
    server: Child,
    files: EndpointFiles,
    _folder: TempDir,
    /// Its ports, certificate and Kerberos configuration.
    announced: Value,
}

/// The folder through which a test steers an endpoint, and learns what it has seen.
pub struct EndpointFiles(pub(super) PathBuf);

impl Endpoint {
    pub fn start(options: &[&str]) -> Self {
        Self::start_within(&[], options)
    }

    /// `wrapper` is the words that go in front of the endpoint's command.
    pub fn start_within(wrapper: &[&str], options: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new("env");
        command.args(wrapper).arg(format!("{REPOSITORY}/tests/windows/serve"));
        command.arg(folder.path()).args(options).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.spawn().unwrap();
        let mut line = String::new();
        BufReader::new(server.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let announced =
            serde_json::from_str(&line).unwrap_or_else(|_| panic!("no endpoint started"));
        Self { server, files: EndpointFiles(folder.path().into()), _folder: folder, announced }
    }

    /// `http`, `https`, `ca`, `fingerprint`, `thumbprint` or `krb5_config`.
    pub fn get(&self, name: &str) -> String {
        let value = &self.announced[name];
        value.as_str().map_or_else(|| value.to_string(), str::to_owned)
    }

    /// Like `Project::local`, but through this endpoint, with sealed NTLM.
    pub fn project(&self) -> Project {
        self.project_with("http", &format!("user: ops, password: {PASSWORD}"))
    }

    /// `listener` is `http` or `https`.
    pub fn project_with(&self, listener: &str, options: &str) -> Project {
        let (port, ssl) = (self.get(listener), listener == "https");
        let project = Project::named().with_powershell();
        project
            .inventory("winrm", &format!("host: localhost, port: {port}, ssl: {ssl}, {options}"));
        project
    }
}

impl Deref for Endpoint {
    type Target = EndpointFiles;

    fn deref(&self) -> &EndpointFiles {
        &self.files
    }
}

impl EndpointFiles {
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Replaces the rules for faults.
    pub fn inject(&self, rules: Value) {
        fs::write(self.path("faults.new"), rules.to_string()).unwrap();
        fs::rename(self.path("faults.new"), self.path("faults.json")).unwrap();
    }

    pub fn requests(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.path("requests.jsonl")).unwrap_or_default();
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// How many requests have asked for this operation.
    pub fn count(&self, action: &str) -> usize {
        self.requests().iter().filter(|request| request["action"] == action).count()
    }

    pub fn open_shells(&self) -> usize {
        fs::read_to_string(self.path("shells")).unwrap().trim().parse().unwrap()
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        // This closes its input, upon which it ends all that it started.
        let _ = self.server.wait();
    }
}
