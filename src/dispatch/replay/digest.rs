//! What an action was given, as a hash that tells a resume whether that has changed. Journals hold
//! these, so the hash of a given action may never change.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::slow_hash::{FastDigest, SlowHasher};
use crate::dispatch::perform::TargetAction;
use crate::dispatch::{Dispatcher, PreparedAction};
use crate::exec::{Action, Environment, Request, content_sha256};
use crate::model::secret::Secrets;
use crate::model::{Content, Dialect, FileEntry, Hash, Json, JsonMap, Value};
use crate::task::Task;

const FAST_PREFIX: &str = "sha256:";
/// Format 1 hashed this much of each file, together with the arguments.
const FORMAT_1_MAX_READ: u64 = 1 << 20;

/// A secret from the command line, with the name of its parameter or variable.
#[derive(Clone)]
pub struct GivenSecret {
    pub name: String,
    pub text: String,
}

/// An action's arguments, with their secrets taken apart from the rest.
pub struct Fingerprint {
    arguments: FastDigest,
    /// Whether the rest still holds a secret, such as a target's variable. That one may not be known
    /// in every attempt, so it cannot be taken out, and the rest gets a slow hash.
    holds_secret: bool,
    /// By the name under which each was given.
    pub secrets: BTreeMap<String, FastDigest>,
}

impl Dispatcher {
    /// `declared` are the texts of the action's sensitive values.
    pub(in crate::dispatch) fn fingerprint(
        &self,
        request: &Request,
        declared: &[String],
    ) -> Fingerprint {
        let mut secrets = BTreeMap::new();
        let clear = arguments(&request.action, |entries| match request.action.is_write() {
            true => entries.iter().map(written_text).collect(),
            // The project may have been moved, so only the source's last name counts.
            false => json!(entries.first().map(|source| source.path.to_string_lossy())),
        });
        let scrubbed = self.stable_secrets.with(declared.to_vec()).scrub_json(&clear);
        if scrubbed != clear {
            let mut given = BTreeMap::<&str, Vec<&str>>::new();
            for GivenSecret { name, text } in &self.setup.given_secrets {
                if Secrets::default().with([text.clone()]).scrub_json(&clear) != clear {
                    given.entry(name).or_default().push(text);
                }
            }
            secrets.extend(given.into_iter().map(|(name, it)| (name.into(), sha256(json!(it)))));
        }
        match &request.action {
            Action::Task { arguments, .. } => {
                let is_sensitive = |it: &Value| it.any(&|it| matches!(it, Value::Sensitive(_)));
                for (name, value) in arguments.iter().filter(|(_, value)| is_sensitive(value)) {
                    let clear = value.clone().plain().to_clear_json();
                    secrets.insert(format!("its parameter {name}"), sha256(clear));
                }
            }
            _ if !declared.is_empty() => {
                secrets.insert("a sensitive variable".into(), sha256(json!(declared)));
            }
            _ => {}
        }
        let holds_secret = self.secrets().scrub_json(&scrubbed) != scrubbed;
        let arguments = sha256(json!([request.action.kind().name(), request.run_as, scrubbed]));
        Fingerprint { arguments, holds_secret, secrets }
    }

    /// What the journal holds of the action's arguments.
    pub(in crate::dispatch) fn digest(&self, target_action: &TargetAction) -> String {
        let Fingerprint { arguments, holds_secret, .. } = &target_action.action.fingerprint;
        match holds_secret {
            true => self.setup.hasher.hash(&target_action.key.step, arguments),
            false => format!("{FAST_PREFIX}{}", shortened(arguments)),
        }
    }

    pub(super) fn has_same_arguments(&self, action: &PreparedAction, recorded: &str) -> bool {
        let arguments = &action.fingerprint.arguments;
        match recorded.strip_prefix(FAST_PREFIX) {
            Some(digest) => digest == shortened(arguments),
            None if SlowHasher::recognises(recorded) => {
                self.setup.hasher.matches(recorded, arguments)
            }
            None => recorded == self.format_1_digest(action),
        }
    }

    fn format_1_digest(&self, prepared: &PreparedAction) -> String {
        let Request { action, run_as } = &*prepared.request;
        let mut given = arguments(action, |entries| entries.iter().map(format_1_file).collect());
        if let (Action::Task { task, .. }, Some(Json::Object(parameters))) =
            (action, given.get_mut(1))
        {
            // When format 1 was written, this was the default.
            parameters.retain(|name, it| {
                !(task.module.is_built_in() && name == "show_diff" && *it == true)
            });
        }
        let scrubbed = self.stable_secrets.with(prepared.secrets.clone()).scrub_json(&given);
        shortened(&sha256(json!([action.kind().name(), run_as, scrubbed])))
    }
}

/// A task's sensitive parameters are redacted. `files` describes those of a script or an upload.
fn arguments(action: &Action, files: impl Fn(&[FileEntry]) -> Json) -> Json {
    match action {
        Action::Command { text, environment } => json!([text.posix, variables(environment)]),
        Action::Script(script) => {
            let files = files(&script.program.files(Dialect::Posix));
            json!([files, script.arguments, script.named, variables(&script.environment)])
        }
        Action::Task { task, arguments, noop, .. } => {
            json!([task.name, parameters(task, arguments), noop])
        }
        Action::Upload { files: entries, destination, .. } => json!([files(entries), destination]),
        Action::Download { source, .. } => json!([source]),
        Action::Reconnect | Action::Probe => json!([]),
    }
}

fn sha256(mut json: Json) -> FastDigest {
    json.sort_all_objects();
    Sha256::digest(json.to_string()).into()
}

fn shortened(digest: &[u8]) -> String {
    hex::encode(&digest[..16])
}

fn variables(environment: &Environment) -> JsonMap {
    environment.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect()
}

/// A later release may give a built-in task another parameter with a default.
fn parameters(task: &Task, arguments: &Hash) -> JsonMap {
    let is_default = |name: &str, value: &Json| {
        let default = task.signature.parameter(name).and_then(|it| it.default.as_ref());
        task.module.is_built_in() && default.is_some_and(|default| default.to_json() == *value)
    };
    let redacted =
        arguments.iter().map(|(name, value)| (name.clone(), value.clone().plain().to_json()));
    redacted.filter(|(name, value)| !value.is_null() && !is_default(name, value)).collect()
}

/// The text that `write_file` was given is an argument like any other, and may hold a secret.
fn written_text(entry: &FileEntry) -> Json {
    match &entry.content {
        Content::Bytes(bytes) => String::from_utf8_lossy(bytes).into(),
        other => hex::encode(content_sha256(other).unwrap_or_default()).into(),
    }
}

fn format_1_file(entry: &FileEntry) -> Json {
    let mut start = Vec::new();
    // A file that cannot be read is reported when it is sent.
    let _ = match &entry.content {
        Content::Folder => Ok(0),
        Content::Bytes(bytes) => bytes[..].take(FORMAT_1_MAX_READ).read_to_end(&mut start),
        Content::OnDisk { path, .. } => {
            File::open(path).and_then(|file| file.take(FORMAT_1_MAX_READ).read_to_end(&mut start))
        }
    };
    json!([entry.path.to_string_lossy(), entry.content.size(), shortened(&Sha256::digest(start))])
}
