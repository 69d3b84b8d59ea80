//! Decrypts the values and the files of an inventory that are encrypted with Ansible Vault.
//!
//! No password is read until something needs it, and each is read only once. As in Ansible, the
//! passwords are tried in turn, whatever the label says.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use indexmap::IndexSet;
use secrecy::{ExposeSecret, SecretSlice};

use super::vault_format::{Envelope, is_encrypted};
use super::vault_passwords::{Ask, Password, PasswordSource};
use crate::model::{Error, Events, Result, Source, Span, Value, Warning, Workstation, kind};
use crate::project::read_source_from;
use crate::yaml::Node;

/// The key under which Ansible writes an encrypted value in JSON, which has no tags.
const JSON_KEY: &str = "__ansible_vault";

/// What has been decrypted.
type Plaintext = Arc<SecretSlice<u8>>;

/// The passwords of a command, and all that they have been tried on.
pub struct Vault {
    /// The files that the command line names.
    files: Vec<PathBuf>,
    ask: Option<Ask>,
    workstation: Arc<Workstation>,
    /// A check uses only the passwords in plain files, and does not mind what they do not open.
    is_for_check: bool,
    /// The text that stands for every secret in a plan's test, which reads no password.
    placeholder: Option<&'static str>,
    /// Each source, with its password once that has been needed.
    passwords: OnceLock<Vec<(PasswordSource, OnceLock<Result<Password>>)>>,
    /// The outcome for each encrypted text. Many hosts share one, and deriving its keys is slow.
    outcomes: Mutex<HashMap<String, Result<Plaintext>>>,
    /// The messages of the warnings that have been given.
    warned_of: Mutex<HashSet<String>>,
}

/// Returns the text of a node that is an encrypted value.
pub fn encrypted_text(node: &Node) -> Option<&str> {
    node.get(JSON_KEY).unwrap_or(node).as_str().filter(|text| is_encrypted(text))
}

impl Vault {
    /// The passwords are those of the `files`, the one that `ask` gets if it is given, and the one
    /// that Ansible is configured with.
    pub fn new(files: Vec<PathBuf>, ask: Option<Ask>, workstation: &Arc<Workstation>) -> Self {
        Self {
            files,
            ask,
            workstation: workstation.clone(),
            is_for_check: false,
            placeholder: None,
            passwords: OnceLock::new(),
            outcomes: Mutex::default(),
            warned_of: Mutex::default(),
        }
    }

    /// Returns a vault that has no password, not even one that Ansible is configured with.
    pub fn locked(workstation: &Arc<Workstation>) -> Self {
        Self { passwords: Vec::new().into(), ..Self::new(Vec::new(), None, workstation) }
    }

    /// Returns a vault that asks nothing and runs nothing. What it cannot open is `UNDETERMINED`.
    pub fn for_check(&self) -> Self {
        Self { is_for_check: true, ..Self::new(self.files.clone(), None, &self.workstation) }
    }

    /// Returns a vault that decrypts nothing, and gives `placeholder` for every encrypted value.
    pub fn for_tests(placeholder: &'static str, workstation: &Arc<Workstation>) -> Self {
        Self { placeholder: Some(placeholder), ..Self::new(Vec::new(), None, workstation) }
    }

    /// Returns the value that stands for a secret, if this vault is a test's.
    pub(super) fn placeholder(&self) -> Option<Value> {
        self.placeholder.map(|text| Value::from(text).into_sensitive())
    }

    /// Like `open_file`, for a file of variables. To a test, an encrypted one is empty.
    pub(super) fn open_variables(&self, source: Arc<Source>) -> Result<Arc<Source>> {
        if self.placeholder.is_some() && is_encrypted(&source.text) {
            return Ok(Source::new(&source.name, "{}"));
        }
        self.open_file(source)
    }

    /// Returns the decrypted text of a file, as a secret source, or the file itself if it is not
    /// encrypted.
    pub(super) fn open_file(&self, source: Arc<Source>) -> Result<Arc<Source>> {
        if !is_encrypted(&source.text) {
            return Ok(source);
        }
        let plaintext = self.decrypt(&source.text).map_err(|cause| {
            let error = cause.edit(|it| it.msg = format!("this file {}", it.msg));
            error.at(&Span::new(&source, 0..0).line())
        })?;
        Ok(read_source_from(plaintext.expose_secret(), &source.name)?.to_secret())
    }

    /// Returns a sensitive value, or else the cause of its being unreadable. That stops only what
    /// uses the value, so a warning tells of it too, unless simply no password was given.
    pub(super) fn decrypt_value(&self, text: &str, place: &Span, events: &Events) -> Result<Value> {
        if let Some(placeholder) = self.placeholder() {
            return Ok(placeholder);
        }
        let value = self.decrypt(text).and_then(|plaintext| {
            let text = str::from_utf8(plaintext.expose_secret()).map_err(|_| {
                let error = Error::new(kind::PARSE, "is not UTF-8 text");
                as_cause(error.hint("encode it, as with base64, and encrypt that"))
            })?;
            Ok(Value::from(text).into_sensitive())
        });
        value.inspect_err(|cause| {
            let error =
                cause.clone().edit(|it| it.msg = format!("this value {}", it.msg)).at(place);
            let warning = Warning::from_error("unavailable_value", &error);
            // A wrong password is one mistake, however many values it fails on.
            let topic = if cause.kind == kind::PARSE { &warning.msg } else { &cause.msg };
            let mut warned_of = self.warned_of.lock().unwrap_or_else(PoisonError::into_inner);
            if ![kind::UNDETERMINED, kind::CLI].contains(&cause.kind)
                && warned_of.insert(topic.clone())
            {
                events.warn(warning);
            }
        })
    }

    fn decrypt(&self, text: &str) -> Result<Plaintext> {
        if self.placeholder.is_some() {
            let error = Error::new(kind::INVENTORY, "a test decrypts nothing");
            return Err(as_cause(error.hint("give the test an `inventory` of its own")));
        }
        let mut outcomes = self.outcomes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(outcome) = outcomes.get(text) {
            return outcome.clone();
        }
        let outcome =
            Envelope::parse(text).and_then(|it| self.try_passwords(&it)).map_err(as_cause);
        outcomes.insert(text.to_owned(), outcome.clone());
        outcome
    }

    fn try_passwords(&self, envelope: &Envelope) -> Result<Plaintext> {
        let mut tried = Vec::new();
        let mut unavailable = None;
        for (source, password) in self.passwords.get_or_init(|| self.sources()) {
            match password.get_or_init(|| source.read()) {
                Ok(password) => match envelope.open(password.expose_secret()) {
                    Some(plaintext) => return Ok(Arc::new(plaintext.into())),
                    None => tried.push(source.describe()),
                },
                Err(error) => unavailable = unavailable.or(Some(error)),
            }
        }
        let label = envelope.label.as_ref().map(|it| format!(" (its vault id is '{it}')"));
        let label = label.unwrap_or_default();
        Err(match unavailable {
            _ if self.is_for_check => {
                Error::new(kind::UNDETERMINED, "is not checked, for want of its password")
                    .hint("to check it, give --vault-password-file a file that is no program")
            }
            Some(error) => error.clone().context("its password cannot be had"),
            None if tried.is_empty() => Error::new(kind::CLI, format!("needs a password{label}"))
                .hint("give --vault-password-file or --vault-password-prompt"),
            None => {
                let msg = format!("is not opened by {}{label}", tried.join(" or "));
                Error::new(kind::INVENTORY, msg).hint(
                    "give the right password; if it is right, the encrypted text has been changed",
                )
            }
        })
    }

    fn sources(&self) -> Vec<(PasswordSource, OnceLock<Result<Password>>)> {
        // A resume may name a pipe twice, which can be read only once.
        let files = IndexSet::<&PathBuf>::from_iter(&self.files).into_iter().cloned();
        let sources = files
            .map(PasswordSource::File)
            .chain(self.ask.map(PasswordSource::Prompt))
            .chain(PasswordSource::configured(&self.workstation));
        let usable = sources.filter(|source| !self.is_for_check || source.is_plain_file());
        usable.map(|source| (source, OnceLock::new())).collect()
    }
}

/// Completes an error's message, so that it can follow the name of a variable or a file.
fn as_cause(error: Error) -> Error {
    error.edit(|it| it.msg = format!("is encrypted with Ansible Vault, and {}", it.msg))
}
