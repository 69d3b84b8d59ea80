//! Describes a request for a worker, and lists all that the worker needs for it. That is done once
//! for all the targets that share the request and get the same implementations.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;
use secrecy::ExposeSecret;
use serde::Serialize;
use tokio::sync::OnceCell;

use crate::exec::{Action, Request, content_sha256, unreadable};
use crate::model::secret::{Scope, SecretKind, Secrets};
use crate::model::{Content, Dialect, Error, FileEntry, Result, Target, kind};
use crate::task::{PortableProgram, PortableTask, Task};
use crate::workers::lock;
use crate::workers::protocol::{
    Digest, MAX_REQUEST_SIZE, SentAction, SentContent, SentFile, SentRequest, held_size,
};

/// A secret that is shorter than this is found only if it is taken for a declared one.
const SHORTEST_GUESS: usize = 4;

/// The description of a request or of a task, with everything that it names.
pub struct Parcel {
    /// The hash of the description, which is the last of `held`.
    pub digest: Digest,
    /// What a worker holds in memory.
    pub held: Vec<(Digest, Bytes)>,
    /// The files on disk.
    pub files: Vec<(Digest, Content)>,
}

/// The parcels of the requests and the tasks that are in use.
#[derive(Default)]
pub struct Parcels(Mutex<Cache>);

/// The key is the address of a request or a task, and the position of each implementation that has
/// been chosen. The weak pointer keeps any other value from getting that address.
#[derive(Default)]
struct Cache {
    entries: HashMap<(usize, Vec<usize>), (Packed, Slot)>,
    /// The number of entries at which those that are out of use are removed.
    limit: usize,
}

/// The request or the task that a parcel was made of.
type Packed = Weak<dyn Any + Send + Sync>;

/// Where a parcel is put by the first that needs it.
type Slot = Arc<OnceCell<Result<Arc<Parcel>>>>;

/// Gathers what a description names.
#[derive(Default)]
struct Packer {
    held: Vec<(Digest, Bytes)>,
    files: Vec<(Digest, Content)>,
}

impl Parcels {
    /// Returns the parcel of a request for this target.
    pub async fn of(
        &self,
        request: &Arc<Request>,
        target: &Target,
        secrets: Secrets,
    ) -> Result<Arc<Parcel>> {
        let tasks = match &request.action {
            Action::Copy(copy) => Vec::from_iter(&copy.tasks),
            action => Vec::from_iter(action.task_to_run()),
        };
        let mut choices = Vec::new();
        let mut task_parcels = Vec::new();
        for task in tasks {
            let chosen = task.implementation_for(target)?;
            let choice =
                task.implementations.iter().take_while(|it| !std::ptr::eq(*it, chosen)).count();
            let pack = move |task: &Task| pack_task(task, choice);
            let is_slow = || {
                chosen.program.as_ref().is_ok_and(|it| is_any_on_disk(&it.files(Dialect::Posix)))
            };
            task_parcels.push(self.get_or_pack(task, vec![choice], is_slow, pack).await?);
            choices.push(choice);
        }
        let pack = move |request: &Request| pack_request(request, &task_parcels, &secrets);
        let is_slow = || match &request.action {
            Action::Upload { files, .. } => is_any_on_disk(files),
            action => matches!(action, Action::Script(_) | Action::Copy(_) | Action::Apply(_)),
        };
        self.get_or_pack(request, choices, is_slow, pack).await
    }

    /// Packing reads each file on disk, for its hash, so what `is_slow` gets a thread of its own. The
    /// rest is packed here, which the simulator needs to replay a seed.
    async fn get_or_pack<T: Any + Send + Sync>(
        &self,
        value: &Arc<T>,
        choices: Vec<usize>,
        is_slow: impl FnOnce() -> bool,
        pack: impl FnOnce(&T) -> Result<Parcel> + Send + 'static,
    ) -> Result<Arc<Parcel>> {
        let slot = lock(&self.0).slot(value, choices);
        let value = value.clone();
        let pack = async || {
            if !is_slow() {
                return pack(&value).map(Arc::new);
            }
            match tokio::task::spawn_blocking(move || pack(&value)).await {
                Ok(parcel) => parcel.map(Arc::new),
                Err(_) => {
                    Err(Error::new(kind::GENERIC, "the action could not be described for a worker"))
                }
            }
        };
        slot.get_or_init(pack).await.clone()
    }
}

impl Cache {
    fn slot<T: Any + Send + Sync>(&mut self, value: &Arc<T>, choices: Vec<usize>) -> Slot {
        if self.entries.len() > self.limit {
            self.entries.retain(|_, (value, _)| value.strong_count() > 0);
            self.limit = 2 * self.entries.len();
        }
        let weak: Weak<T> = Arc::downgrade(value);
        let entry = self.entries.entry((Arc::as_ptr(value).addr(), choices));
        entry.or_insert_with(|| (weak, Slot::default())).1.clone()
    }
}

fn is_any_on_disk(files: &[FileEntry]) -> bool {
    files.iter().any(|file| matches!(file.content, Content::OnDisk { .. }))
}

fn pack_task(task: &Task, choice: usize) -> Result<Parcel> {
    let mut packer = Packer::default();
    let portable =
        PortableTask::new(task, &task.implementations[choice], |file| packer.file(file))?;
    packer.finish(&portable)
}

/// `tasks` are the parcels of the action's tasks, in their order.
fn pack_request(request: &Request, tasks: &[Arc<Parcel>], secrets: &Secrets) -> Result<Parcel> {
    let mut packer = Packer::default();
    for task in tasks {
        packer.held.extend_from_slice(&task.held);
        packer.files.extend_from_slice(&task.files);
    }
    let tasks = Vec::from_iter(tasks.iter().map(|task| task.digest));
    let action = match (&request.action, &tasks[..]) {
        (Action::Command { text, environment }, _) => SentAction::Command {
            posix: text.posix.clone(),
            powershell: text.powershell.clone(),
            environment: environment.clone(),
        },
        (Action::Script(script), _) => SentAction::Script {
            name: script.name.clone(),
            program: PortableProgram::new(&script.program, |file| packer.file(file))?,
            arguments: script.arguments.clone(),
            named: script.named.clone(),
            environment: script.environment.clone(),
        },
        (Action::Task { arguments, meta, noop, .. }, &[task]) => SentAction::Task {
            task,
            arguments: arguments
                .iter()
                .map(|(name, it)| (name.clone(), it.to_clear_json()))
                .collect(),
            meta: meta.clone(),
            noop: *noop,
        },
        (Action::Upload { name, files, destination }, _) => SentAction::Upload {
            name: name.clone(),
            files: packer.all(files)?,
            destination: destination.clone(),
        },
        (Action::Download { source, .. }, _) => SentAction::Download { source: source.clone() },
        (Action::Copy(copy), &[survey, change]) => SentAction::Copy {
            name: copy.name.clone(),
            files: packer.all(&copy.files)?,
            options: copy.options.clone(),
            noop: copy.noop,
            tasks: [survey, change],
        },
        (Action::Apply(apply), &[task]) => SentAction::Apply {
            task,
            settings: apply.settings.clone(),
            noop: apply.noop,
            catalog: apply
                .catalog
                .as_ref()
                .map(|it| (it.json.expose_secret().into(), it.warnings.clone())),
        },
        (Action::Reconnect, _) => SentAction::Reconnect,
        (Action::Probe, _) => SentAction::Probe,
        (other, _) => {
            let msg = format!("a worker cannot carry out the action {}", other.kind().name());
            return Err(Error::new(kind::UNSUPPORTED, msg));
        }
    };
    let secrets = secrets_in(&request.action, secrets);
    packer.finish(&SentRequest { action, run_as: request.run_as.clone(), secrets })
}

/// Returns the secrets by which a command is kept out of argument lists, or a written file private.
fn secrets_in(action: &Action, secrets: &Secrets) -> Vec<(String, bool)> {
    let declared = Scope::Content(SecretKind::Declared);
    let (text, scope) = match action {
        Action::Command { text, .. } => (text.posix.as_str().into(), Scope::Text),
        Action::Upload { files, .. }
            if let [FileEntry { content: Content::Bytes(bytes), .. }, ..] = &files[..] =>
        {
            (String::from_utf8_lossy(bytes), declared)
        }
        _ => return Vec::new(),
    };
    let found = secrets.find(&text, scope).into_iter().filter_map(|range| text.get(range));
    let is_declared = |secret: &str| {
        scope == declared || secret.len() < SHORTEST_GUESS || secrets.is_in(secret, declared)
    };
    found.map(|secret| (secret.to_owned(), is_declared(secret))).collect()
}

impl Packer {
    fn all(&mut self, files: &[FileEntry]) -> Result<Vec<SentFile>> {
        files.iter().map(|file| self.file(file)).collect()
    }

    fn file(&mut self, file: &FileEntry) -> Result<SentFile> {
        let content = match &file.content {
            Content::Folder => SentContent::Folder,
            Content::Bytes(bytes) => SentContent::Held(self.hold(bytes.clone())),
            on_disk => {
                let digest = Digest(
                    content_sha256(on_disk).map_err(|error| unreadable(&file.path, &error))?,
                );
                self.files.push((digest, on_disk.clone()));
                SentContent::Spooled(digest)
            }
        };
        Ok(SentFile::new(&file.path, file.mode, content))
    }

    fn hold(&mut self, bytes: Bytes) -> Digest {
        let digest = Digest::of(&bytes);
        self.held.push((digest, bytes));
        digest
    }

    fn finish(mut self, description: &impl Serialize) -> Result<Parcel> {
        let digest = self.hold(serde_json::to_vec(description).unwrap_or_default().into());
        if self.held.iter().map(|(_, bytes)| held_size(bytes.len())).sum::<usize>()
            > MAX_REQUEST_SIZE
        {
            let msg = format!(
                "the action's values are over the {} MiB that a worker takes",
                MAX_REQUEST_SIZE >> 20
            );
            return Err(Error::new(kind::UNSUPPORTED, msg)
                .hint("send what is large as a file, with `upload` or `copy`"));
        }
        Ok(Parcel { digest, held: self.held, files: self.files })
    }
}
