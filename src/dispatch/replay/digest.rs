//! Reduces what an action was given to a hash, which tells a resume whether that has changed.
//! Journals hold these hashes, so the hash of a given action may never change.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::slow_hash::{FastDigest, SlowHasher};
use crate::dispatch::perform::TargetAction;
use crate::dispatch::{Dispatcher, PreparedAction};
use crate::exec::{Action, Environment, Request, content_sha256};
use crate::journal::RecordedAction;
use crate::model::secret::Secrets;
use crate::model::{ContainerRun, Content, Dialect, FileEntry, Hash, Json, JsonMap, Value};
use crate::task::Task;

/// What starts a digest that is a plain SHA-256. One of journal format 1 has no prefix.
pub(super) const FAST_PREFIX: &str = "sha256:";
/// Format 1 hashed this much of each file, together with the arguments.
const FORMAT_1_MAX_READ: u64 = 1 << 20;

/// A secret from the command line, with the name of its parameter or variable.
#[derive(Clone)]
pub struct GivenSecret {
    pub name: String,
    pub text: String,
}

/// The digests of an action's arguments, with their secrets taken apart from the rest.
pub struct Fingerprint {
    /// The digest of the arguments, with their secrets masked.
    arguments: FastDigest,
    /// Whether the masked arguments still hold a secret, such as a target's variable. That may not
    /// be known in every attempt, so it cannot be masked, and the arguments get a slow hash.
    holds_secret: bool,
    /// The digest of each secret, by the name under which it was given.
    pub secrets: BTreeMap<String, FastDigest>,
}

impl Fingerprint {
    /// Computes the fingerprint of a request whose sensitive values have the texts `declared`.
    pub fn new(dispatcher: &Dispatcher, request: &Request, declared: &[String]) -> Self {
        let Request { action, run_as } = request;
        let clear = arguments_json(action, |entries| {
            if action.is_write() {
                entries.iter().map(written_text).collect()
            } else {
                // The project may have been moved, so only the source's last name counts.
                json!(entries.first().map(|source| source.path.to_string_lossy()))
            }
        });
        let masked = dispatcher.stable_secrets.with(declared.to_vec()).scrub_json(&clear);

        let mut secrets = BTreeMap::new();
        if masked != clear {
            secrets.extend(given_secret_digests(&dispatcher.setup.given_secrets, &clear));
        }
        if let Action::Task { arguments, .. } = action {
            let is_sensitive = |it: &Value| it.any(&|it| matches!(it, Value::Sensitive(_)));
            for (name, value) in arguments.iter().filter(|(_, value)| is_sensitive(value)) {
                let digest = sha256(value.clone().plain().to_clear_json());
                secrets.insert(format!("its parameter {name}"), digest);
            }
        } else if !declared.is_empty() {
            secrets.insert("a sensitive variable".into(), sha256(json!(declared)));
        }

        let holds_secret = dispatcher.secrets().scrub_json(&masked) != masked;
        let arguments = sha256(json!([action.kind().name(), run_as, masked]));
        Self { arguments, holds_secret, secrets }
    }
}

/// Returns the digest of the action's arguments, in the form in which the journal holds it.
pub fn digest(target_action: &TargetAction) -> String {
    let TargetAction { dispatcher, action, key, .. } = *target_action;
    let Fingerprint { arguments, holds_secret, .. } = &action.fingerprint;
    if *holds_secret {
        dispatcher.setup.hasher.hash(&key.step, arguments)
    } else {
        format!("{FAST_PREFIX}{}", shortened(arguments))
    }
}

/// Returns whether the action has the arguments with which it was recorded, in any journal format.
pub(super) fn has_same_arguments(target_action: &TargetAction, recorded: &RecordedAction) -> bool {
    let TargetAction { dispatcher, action, .. } = *target_action;
    let arguments = &action.fingerprint.arguments;
    let stored = &recorded.arguments;
    if let Some(digest) = stored.strip_prefix(FAST_PREFIX) {
        digest == shortened(arguments)
    } else if SlowHasher::recognises(stored) {
        dispatcher.setup.hasher.matches(stored, arguments)
    } else {
        *stored == format_1_digest(action, &dispatcher.stable_secrets)
    }
}

/// Returns, by name, a digest of each secret from the command line that occurs in `arguments`.
fn given_secret_digests(given: &[GivenSecret], arguments: &Json) -> BTreeMap<String, FastDigest> {
    let mut texts_by_name = BTreeMap::<&str, Vec<&str>>::new();
    for GivenSecret { name, text } in given {
        if Secrets::default().with([text.clone()]).scrub_json(arguments) != *arguments {
            texts_by_name.entry(name).or_default().push(text);
        }
    }
    texts_by_name.into_iter().map(|(name, texts)| (name.into(), sha256(json!(texts)))).collect()
}

/// Returns the digest that a journal of format 1 holds for this action.
fn format_1_digest(prepared: &PreparedAction, stable_secrets: &Secrets) -> String {
    let Request { action, run_as } = &*prepared.request;
    let mut given = arguments_json(action, |entries| entries.iter().map(format_1_file).collect());
    if let Action::Task { task, .. } = action
        && task.module.is_built_in()
        && let Some(Json::Object(parameters)) = given.get_mut(1)
    {
        // When format 1 was written, this was the default.
        parameters.retain(|name, value| !(name == "show_diff" && *value == true));
    }
    let masked = stable_secrets.with(prepared.secrets.clone()).scrub_json(&given);
    shortened(&sha256(json!([action.kind().name(), run_as, masked])))
}

/// Returns the arguments that a digest covers, with a task's sensitive parameters redacted. `files`
/// describes the files of a script or an upload.
fn arguments_json(action: &Action, files: impl Fn(&[FileEntry]) -> Json) -> Json {
    match action {
        Action::Container(run) => {
            let ContainerRun { image, command, environment, ports, volumes, workdir, remove } =
                &**run;
            json!([image, command, variables(environment), ports, volumes, workdir, remove])
        }
        Action::Command { text, environment } => json!([text.posix, variables(environment)]),
        Action::Script(script) => {
            let files = files(&script.program.files(Dialect::Posix));
            json!([files, script.arguments, script.named, variables(&script.environment)])
        }
        Action::Task { task, arguments, noop, .. } => {
            json!([task.name, parameters(task, arguments), noop])
        }
        Action::Upload { files: entries, destination, .. } => json!([files(entries), destination]),
        Action::Copy(copy) => json!([files(&copy.files), copy.options]),
        Action::Download { source, .. } => json!([source]),
        Action::Apply(apply) => json!([apply.inputs, apply.noop]),
        Action::PuppetDbCommand(command) => json!([command.name, command.version, command.payload]),
        Action::Reconnect | Action::Probe => json!([]),
    }
}

pub(super) fn sha256(mut json: Json) -> FastDigest {
    json.sort_all_objects();
    Sha256::digest(json.to_string()).into()
}

pub(super) fn shortened(digest: &[u8]) -> String {
    hex::encode(&digest[..16])
}

fn variables(environment: &Environment) -> JsonMap {
    environment.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect()
}

/// Returns a task's parameters, without nulls and without a built-in task's defaults, since a later
/// release may give that task another parameter with a default.
fn parameters(task: &Task, arguments: &Hash) -> JsonMap {
    let is_default = |name: &str, value: &Json| {
        let default = task.signature.parameter(name).and_then(|it| it.default.as_ref());
        task.module.is_built_in() && default.is_some_and(|default| default.to_json() == *value)
    };
    let redacted =
        arguments.iter().map(|(name, value)| (name.clone(), value.clone().plain().to_json()));
    redacted.filter(|(name, value)| !value.is_null() && !is_default(name, value)).collect()
}

/// Returns the text that `write_file` was given. It is an argument like any other, and may hold a
/// secret.
fn written_text(entry: &FileEntry) -> Json {
    match &entry.content {
        Content::Bytes(bytes) => String::from_utf8_lossy(bytes).into(),
        other => hex::encode(content_sha256(other).unwrap_or_default()).into(),
    }
}

/// Describes a file as format 1 did: by its path, its size and a hash of its start.
fn format_1_file(entry: &FileEntry) -> Json {
    let mut start = Vec::new();
    // A file that cannot be read is reported when it is sent.
    let _ = match &entry.content {
        Content::Folder | Content::Spooled(_) => Ok(0),
        Content::Bytes(bytes) => bytes[..].take(FORMAT_1_MAX_READ).read_to_end(&mut start),
        Content::OnDisk { path, .. } => {
            File::open(path).and_then(|file| file.take(FORMAT_1_MAX_READ).read_to_end(&mut start))
        }
    };
    json!([entry.path.to_string_lossy(), entry.content.size(), shortened(&Sha256::digest(start))])
}
