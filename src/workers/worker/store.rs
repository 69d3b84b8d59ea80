//! Keeps what a controller has sent ahead for its requests, and puts those together from it.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use sha2::{Digest as _, Sha256};

use crate::exec::{Action, Apply, Catalog, CommandText, CopyAction, Request, Script};
use crate::model::secret::{SecretKind, SharedSecrets};
use crate::model::{Content, Error, FileEntry, Json, Result, SpooledFile, describe_io, kind};
use crate::task::{PortableTask, Task};
use crate::workers::protocol::{
    Digest, HELD_BUDGET, MAX_REQUEST_SIZE, SentAction, SentContent, SentFile, SentRequest,
    held_size,
};

/// The most files that one run may send.
const MAX_FILES: usize = 1_000_000;

/// The files and descriptions of one session.
#[derive(Default)]
pub struct Store {
    held: HashMap<Digest, Bytes>,
    held_size: usize,
    /// What has been made of the held descriptions.
    tasks: HashMap<Digest, Arc<Task>>,
    requests: HashMap<Digest, Arc<Request>>,
    /// The file in which all the others lie. It has no name, so it goes when the session does,
    /// however that ends.
    spool: Option<Arc<File>>,
    spool_size: u64,
    /// The files that have arrived, or the reason why one could not be stored.
    files: HashMap<Digest, Result<SpooledFile>>,
    arriving: Option<ArrivingFile>,
}

/// A file whose pieces are being written at the end of the spool.
struct ArrivingFile {
    sha256: Digest,
    size: u64,
    written: u64,
    hasher: Sha256,
}

/// The controller has sent more than a session may keep.
pub struct Overfull;

impl Store {
    pub fn hold(&mut self, body: &[u8]) -> Result<(), Overfull> {
        self.held_size += held_size(body.len());
        if self.held_size > HELD_BUDGET + MAX_REQUEST_SIZE {
            return Err(Overfull);
        }
        // The body is a slice of the link's buffer, all of which it would keep.
        self.held.insert(Digest::of(body), Bytes::copy_from_slice(body));
        Ok(())
    }

    pub fn forget_held(&mut self) {
        self.held.clear();
        self.held_size = 0;
        self.tasks.clear();
        self.requests.clear();
    }

    pub fn start_file(&mut self, sha256: Digest, size: u64) -> Result<(), Overfull> {
        if self.files.len() >= MAX_FILES {
            return Err(Overfull);
        }
        self.arriving = Some(ArrivingFile { sha256, size, written: 0, hasher: Sha256::new() });
        self.add_piece(&[]);
        Ok(())
    }

    /// Adds to the file that is arriving. If that fails, so do the requests that need the file.
    pub fn add_piece(&mut self, piece: &[u8]) {
        let Some(mut file) = self.arriving.take() else { return };
        let offset = self.spool_size;
        let written = self.write(piece, offset + file.written);
        file.hasher.update(piece);
        file.written += piece.len() as u64;
        let stored = match written {
            Err(error) => Err(unstored(&describe_io(&error))),
            Ok(_) if file.written < file.size => return self.arriving = Some(file),
            Ok(_) if Digest(file.hasher.finalize().into()) != file.sha256 => {
                Err(unstored("it does not have the hash that it was sent under"))
            }
            Ok(spool) => {
                self.spool_size += file.written;
                Ok(SpooledFile { spool, offset, size: file.written, sha256: file.sha256.0 })
            }
        };
        self.files.insert(file.sha256, stored);
    }

    fn write(&mut self, piece: &[u8], offset: u64) -> io::Result<Arc<File>> {
        let spool = match &self.spool {
            Some(spool) => spool,
            None => self.spool.insert(Arc::new(tempfile::tempfile()?)),
        };
        spool.write_all_at(piece, offset).map(|()| spool.clone())
    }

    /// Returns the request that is held under this hash, and adds its secrets to `secrets`.
    pub fn request(&mut self, digest: Digest, secrets: &SharedSecrets) -> Result<Arc<Request>> {
        if let Some(request) = self.requests.get(&digest) {
            return Ok(request.clone());
        }
        let sent: SentRequest = self.parse(digest)?;
        for (text, is_declared) in sent.secrets {
            secrets.learn(
                if is_declared { SecretKind::Declared } else { SecretKind::Guessed },
                [text],
            );
        }
        let request = Arc::new(Request { action: self.action(sent.action)?, run_as: sent.run_as });
        self.requests.insert(digest, request.clone());
        Ok(request)
    }

    fn action(&mut self, sent: SentAction) -> Result<Action> {
        Ok(match sent {
            SentAction::Command { posix, powershell, environment } => {
                Action::Command { text: CommandText { posix, powershell }, environment }
            }
            SentAction::Script { name, program, arguments, named, environment } => {
                let program = program.into_program(|file| self.entry(file))?;
                Action::Script(Box::new(Script { name, program, arguments, named, environment }))
            }
            SentAction::Task { task, arguments, meta, noop } => {
                let arguments = arguments.into_iter().map(|(name, it)| (name, it.into())).collect();
                Action::Task { task: self.task(task)?, arguments, meta, noop }
            }
            SentAction::Upload { name, files, destination } => {
                Action::Upload { name, files: self.entries(files)?, destination }
            }
            SentAction::Download { source } => {
                Action::Download { source, destination: PathBuf::new() }
            }
            SentAction::Copy { name, files, options, noop, tasks: [survey, change] } => {
                let tasks = [self.task(survey)?, self.task(change)?];
                Action::Copy(
                    CopyAction::from_parts(name, self.entries(files)?, options, noop, tasks).into(),
                )
            }
            SentAction::Apply { task, settings, noop, catalog } => Action::Apply(Box::new(Apply {
                task: self.task(task)?,
                settings,
                noop,
                inputs: Json::Null,
                sources_sha256: String::new(),
                catalog: catalog
                    .map(|(json, warnings)| Catalog { json: Arc::new(json.into()), warnings }),
            })),
            SentAction::Reconnect => Action::Reconnect,
            SentAction::Probe => Action::Probe,
        })
    }

    fn task(&mut self, digest: Digest) -> Result<Arc<Task>> {
        if let Some(task) = self.tasks.get(&digest) {
            return Ok(task.clone());
        }
        let sent: PortableTask<SentFile> = self.parse(digest)?;
        let task = Arc::new(sent.into_task(|file| self.entry(file))?);
        self.tasks.insert(digest, task.clone());
        Ok(task)
    }

    fn entries(&self, files: Vec<SentFile>) -> Result<Vec<FileEntry>> {
        if files.is_empty() {
            return Err(malformed());
        }
        files.into_iter().map(|file| self.entry(file)).collect()
    }

    fn entry(&self, file: SentFile) -> Result<FileEntry> {
        let content = match file.content {
            SentContent::Folder => Content::Folder,
            SentContent::Held(digest) => {
                Content::Bytes(self.held.get(&digest).ok_or_else(malformed)?.clone())
            }
            SentContent::Spooled(digest) => {
                Content::Spooled(self.files.get(&digest).ok_or_else(malformed)?.clone()?)
            }
        };
        Ok(FileEntry { path: file.path(), mode: file.mode, content })
    }

    fn parse<T: DeserializeOwned>(&self, digest: Digest) -> Result<T> {
        self.held
            .get(&digest)
            .and_then(|json| serde_json::from_slice(json).ok())
            .ok_or_else(malformed)
    }
}

fn malformed() -> Error {
    Error::new(kind::VALIDATION, "the request is malformed, or its values nest too deeply").hint(
        "nothing was run; if no value nests over 100 levels deep, please report this as a bug",
    )
}

fn unstored(why: &str) -> Error {
    Error::new(kind::TASK_FILE, format!("a file cannot be stored: {why}"))
        .code("WRITE_ERROR")
        .hint("check the free space in the worker's temporary folder, and run again")
}
