//! Sees to it that all targets get the same bytes of a task, a script or an upload, even if the
//! file on the workstation is rebuilt during the run.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use indexmap::IndexMap;
use sha2::{Digest, Sha256};

use super::{Dispatcher, PreparedAction};
use crate::exec::{Action, content_sha256};
use crate::journal::ContentHash;
use crate::model::{Content, Dialect, Error, FileEntry, Result, StepPath, kind};

type HashedFile = (PathBuf, [u8; 32]);

#[derive(Default)]
pub(super) struct Sources {
    /// A task is loaded once in a run, so its hash is kept by its name.
    tasks: HashMap<String, String>,
    /// The hash that each source had when a step first sent it.
    by_step: HashMap<(StepPath, String), String>,
    /// The same for all steps, since the plan last did something that could have changed the file.
    by_name: HashMap<String, String>,
    /// The files that each step last uploaded in a rollout, with their hashes.
    uploaded: IndexMap<StepPath, (String, Vec<HashedFile>)>,
}

impl Sources {
    /// Gives `None` for an action that sends no file of the user's. A built-in task is not hashed,
    /// so that a later release can resume what an earlier one began.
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
            return Err(changed(name));
        }
        if let (true, Action::Upload { files, .. }) = (is_new, action.action()) {
            let hashed = files.iter().filter_map(|file| match &file.content {
                Content::OnDisk { path, .. } => {
                    Some((path.to_path_buf(), content_sha256(&file.content).ok()?))
                }
                _ => None,
            });
            self.uploaded.insert(step.clone(), (name.clone(), hashed.collect()));
        }
        Ok(())
    }

    /// Looks again at what the rollout has uploaded, so that no target is drained only to be
    /// refused the upload. A file that has gone may have been meant for one target alone.
    pub fn require_uploads_unchanged(&self, rollout: &StepPath) -> Result<()> {
        let differs = |(path, sha256): &HashedFile| {
            let now = content_sha256(&Content::OnDisk { path: path.as_path().into(), size: 0 });
            now.is_ok_and(|now| now != *sha256)
        };
        let mut uploads = self.uploaded.iter().filter(|(step, _)| step.is_within(rollout));
        let differing = uploads.find(|(_, (_, files))| files.iter().any(differs));
        differing.map_or(Ok(()), |(_, (name, _))| Err(changed(name)))
    }

    pub fn expect_changes(&mut self) {
        self.by_name.clear();
    }
}

impl Dispatcher {
    /// Says that the plan has changed a file on the workstation, which a later step may send.
    pub fn expect_changed_sources(&self) {
        self.sources.borrow_mut().expect_changes();
    }
}

/// Journals hold these hashes, so that of given files may never change.
fn hash_files(files: &[FileEntry]) -> String {
    let mut hasher = Sha256::new();
    for file in files {
        hasher.update(file.path.as_os_str().as_bytes());
        hasher.update([0]);
        // A file that cannot be read is reported when it is sent.
        hasher.update(content_sha256(&file.content).unwrap_or_default());
    }
    hex::encode(hasher.finalize())
}

fn changed(name: &str) -> Error {
    let msg = format!("the files of {name} have changed during the run, so they were not sent");
    Error::new(kind::SOURCE_CHANGED, msg).hint(
        "put them back and resume, so that all targets get the same bytes; or start a new run",
    )
}
