//! Implements Bolt's task specification: what a task is on disk, what it is given and what its
//! output means. Nothing here runs a task.

mod check;
mod find;
mod garbled;
mod implementation;
mod input;
mod libraries;
mod metadata;
mod outcome;
mod portable;
mod program;
mod signature;

use sha2::{Digest, Sha256};

pub use check::check;
pub use find::{list, load};
pub use garbled::ResultTraces;
pub use implementation::{APPLY_HELPERS, Implementation};
pub use input::Input;
pub use metadata::{InputMethod, schema};
pub use outcome::{SENSITIVE_KEY, TaskOutput, as_output, garbled_at, interpret, starts_like_json};
pub use portable::{PortableProgram, PortableTask};
pub use program::Program;
pub use signature::{Parameter, Signature};

use crate::model::{
    Content, Dialect, Error, FileEntry, Hash, Json, Result, Target, Transport, Value, json_text,
    kind,
};
use crate::project::Module;

/// A task that has been found in a module, with its metadata read and checked.
pub struct Task {
    /// The full name, such as `package` or `site::deploy`.
    pub name: String,
    pub module: Module,
    pub description: Option<String>,
    /// Whether the task has a dry run.
    pub supports_noop: bool,
    pub signature: Signature,
    /// The task's executables, in order of preference.
    pub implementations: Vec<Implementation>,
    /// The metadata as it was written, for `task show`.
    pub metadata: Json,
}

impl Task {
    /// Fails if the task has no dry run.
    pub fn require_noop(&self) -> Result<()> {
        if self.supports_noop {
            return Ok(());
        }
        Err(Error::new(kind::PARAMETERS, format!("the task {} has no dry run", self.name))
            .hint("only a task with \"supports_noop\": true in its metadata can be run with noop"))
    }

    /// Returns whether the metadata says that running the task twice with these arguments does no
    /// harm.
    pub fn is_idempotent(&self, arguments: &Hash) -> bool {
        let claim = &self.metadata["extensions"]["volley"]["idempotent"];
        let is_given = |(name, value): (&String, &Json)| {
            let is_listed = |given: &Json| value.as_array().is_some_and(|all| all.contains(given));
            arguments
                .get(name)
                .map(|it| it.to_json())
                .is_some_and(|it| it == *value || is_listed(&it))
        };
        claim["unless"]
            .as_object()
            .map_or(*claim == true, |exceptions| !exceptions.iter().any(is_given))
    }

    /// Returns what the task is about with these arguments, such as a path or some packages. That
    /// is nothing unless its metadata names a `subject`, and the value is plain and not sensitive.
    pub fn subjects(&self, arguments: &Hash) -> Vec<String> {
        let name = self.metadata["extensions"]["volley"]["subject"].as_str();
        let value = name.and_then(|name| arguments.get(name));
        let value = value.filter(|it| !it.any(&|part| matches!(part, Value::Sensitive(_))));
        let items = match value.map(Value::to_json) {
            Some(Json::Array(items)) => items,
            other => Vec::from_iter(other),
        };
        let is_plain =
            |item: &Json| item.is_number() || item.as_str().is_some_and(|it| !it.is_empty());
        if items.iter().all(is_plain) { items.iter().map(json_text).collect() } else { Vec::new() }
    }

    /// Adds files to those that each implementation is sent with.
    pub fn add_files(&mut self, files: &[FileEntry]) {
        for program in self.implementations.iter_mut().filter_map(|it| it.program.as_mut().ok()) {
            program.files.extend_from_slice(files);
        }
    }

    /// Returns a digest that changes when the task's metadata or any of its files does.
    pub fn digest(&self) -> String {
        let mut digest = Sha256::new_with_prefix(self.metadata.to_string());
        let programs = self.implementations.iter().filter_map(|it| it.program.as_ref().ok());
        for file in programs.flat_map(|program| &program.files) {
            digest.update(file.path.as_os_str().as_encoded_bytes());
            match &file.content {
                Content::Folder => {}
                Content::Bytes(bytes) => digest.update(bytes),
                Content::Spooled(file) => digest.update(file.sha256),
                // Such a file may be large, so its size and its time stand for its content.
                Content::OnDisk { path, size } => {
                    let modified = path.listed_metadata().and_then(|it| it.modified().ok());
                    digest.update(format!("{size} {modified:?}"));
                }
            }
        }
        hex::encode(digest.finalize())
    }

    /// Returns the first implementation whose requirements the target meets.
    pub fn implementation_for(&self, target: &Target) -> Result<&Implementation> {
        let host = target.machine();
        let remote = matches!(target.transport, Transport::Remote(_));
        let mut features: Vec<&str> = host.features.iter().map(String::as_str).collect();
        features.push(match host.dialect() {
            Dialect::Posix => "shell",
            Dialect::PowerShell => "powershell",
        });
        let candidates = || self.implementations.iter().filter(|it| it.remote == remote);
        let first_met = |features: &[&str]| {
            candidates().find(|it| it.requirements.iter().all(|r| features.contains(&&**r)))
        };
        let mut found = first_met(&features);
        // As in Bolt, the workstation counts as having the agent, for the sake of Ruby tasks. Bolt
        // also has their helpers, so one that lacks them here gives way to any other that suits.
        if matches!(&host.transport, Transport::Local(it) if it.interpreters.contains_key("rb")) {
            features.push("puppet-agent");
            found =
                first_met(&features).filter(|it| it.program.is_ok() || found.is_none()).or(found);
        }
        found.ok_or_else(|| {
            let needs: Vec<String> = candidates().map(|it| it.requirements.join(" and ")).collect();
            let hint = match (needs.is_empty(), remote) {
                (true, true) => "a remote target needs a task with \"remote\": true".into(),
                (true, false) => "this task is for targets with the remote transport".into(),
                (false, _) => format!(
                    "it needs {}, and {} has {}; the inventory's `features` can add more",
                    needs.join(", or "),
                    host.name,
                    features.join(", ")
                ),
            };
            let msg = format!("No implementation of {} suits {}", self.name, target.name);
            Error::new(kind::NO_IMPLEMENTATION, msg).hint(hint)
        })
    }
}
