//! Makes sure that all targets get the same bytes of a task, a script or an upload, even if the
//! file on the workstation is rebuilt during the run.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use indexmap::IndexMap;
use sha2::{Digest, Sha256};

use super::PreparedAction;
use crate::exec::{Action, content_sha256};
use crate::journal::ContentHash;
use crate::model::{Content, Dialect, Error, FileEntry, Result, StepPath, kind};

/// A file on the workstation, and the SHA-256 that it had when it was uploaded.
type HashedFile = (PathBuf, [u8; 32]);

/// The files that one step has uploaded.
struct Upload {
    /// The name of the source, as in `ContentHash`.
    name: String,
    files: Vec<HashedFile>,
}

/// The hashes of the tasks, scripts and uploads that a pass has sent so far.
#[derive(Default)]
pub(super) struct Sources {
    /// A task is loaded once in a run, so its hash is kept by its name.
    tasks: HashMap<String, String>,
    /// The hash that each source had when a step first sent it.
    by_step: HashMap<(StepPath, String), String>,
    /// The hash that each source had when any step first sent it, since the plan last did something
    /// that could have changed a local file.
    by_name: HashMap<String, String>,
    /// What each step last uploaded.
    uploaded: IndexMap<StepPath, Upload>,
}

impl Sources {
    /// Returns the hash of the user's files that the action sends, if it sends any. A built-in task
    /// is not hashed, so that a later release can resume what an earlier one began.
    pub fn hash(&mut self, action: &Action) -> Option<ContentHash> {
        let sha256 = match action {
            Action::Task { task, .. } if !task.module.is_built_in() => {
                let programs =
                    task.implementations.iter().filter_map(|it| it.program.as_ref().ok());
                let files = || Vec::from_iter(programs.flat_map(|it| it.files(Dialect::Posix)));
                self.tasks.entry(task.name.clone()).or_insert_with(|| hash_files(&files())).clone()
            }
            Action::Script(script) => hash_files(&script.program.files(Dialect::Posix)),
            Action::Upload { files, .. } if !action.is_write() => hash_files(files),
            Action::Copy(copy) => hash_files(&copy.files),
            Action::Apply(apply) => {
                let name = "the modules or of Hiera".into();
                return Some(ContentHash { name, sha256: apply.sources_sha256.clone() });
            }
            _ => return None,
        };
        Some(ContentHash { name: format!("{} {}", action.kind().name(), action.object()), sha256 })
    }

    /// Fails if an earlier target got other bytes under the same name.
    pub fn require_unchanged(&mut self, step: &StepPath, action: &PreparedAction) -> Result<()> {
        let Some(ContentHash { name, sha256 }) = &action.content else { return Ok(()) };
        let key = (step.clone(), name.clone());
        let is_new = !self.by_step.contains_key(&key);
        let in_step = self.by_step.entry(key).or_insert_with(|| sha256.clone());
        let in_run = self.by_name.entry(name.clone()).or_insert_with(|| sha256.clone());
        if in_step != sha256 || in_run != sha256 {
            return Err(source_changed_error(name));
        }
        if is_new && let Some(files) = action.action().files_to_place() {
            let hashed = files.iter().filter_map(|file| match &file.content {
                Content::OnDisk { path, .. } => {
                    Some((path.to_path_buf(), content_sha256(&file.content).ok()?))
                }
                _ => None,
            });
            self.uploaded
                .insert(step.clone(), Upload { name: name.clone(), files: hashed.collect() });
        }
        Ok(())
    }

    /// Fails if a file that the rollout has uploaded has changed since, so that no target is
    /// drained only to be refused the upload. A file that has gone is ignored, since it may have
    /// been meant for one target alone.
    pub fn require_uploads_unchanged(&self, rollout: &StepPath) -> Result<()> {
        let differs = |(path, sha256): &HashedFile| {
            let now = content_sha256(&Content::OnDisk { path: path.as_path().into(), size: 0 });
            now.is_ok_and(|now| now != *sha256)
        };
        let mut uploads = self.uploaded.iter().filter(|(step, _)| step.is_within(rollout));
        match uploads.find(|(_, upload)| upload.files.iter().any(differs)) {
            Some((_, upload)) => Err(source_changed_error(&upload.name)),
            None => Ok(()),
        }
    }

    /// Lets later steps send other bytes than earlier ones did, as the plan itself may have changed
    /// a file.
    pub fn expect_changes(&mut self) {
        self.by_name.clear();
    }
}

/// Hashes the names and contents of files. Journals hold the result, so the method may not change.
pub fn hash_files(files: &[FileEntry]) -> String {
    let mut hasher = Sha256::new();
    for file in files {
        hasher.update(file.path.as_os_str().as_bytes());
        hasher.update([0]);
        // A file that cannot be read is reported when it is sent.
        hasher.update(content_sha256(&file.content).unwrap_or_default());
    }
    hex::encode(hasher.finalize())
}

fn source_changed_error(name: &str) -> Error {
    let msg = format!("the files of {name} have changed during the run, so they were not sent");
    Error::new(kind::SOURCE_CHANGED, msg).hint(
        "put them back and resume, so that all targets get the same bytes; or start a new run",
    )
}
