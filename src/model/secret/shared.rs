//! The secrets that a run has come to know, which the journal and the output both mask.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use secrecy::ExposeSecret;

use super::guess::guess_credentials;
use super::search::{Entry, SecretKind, Secrets};
use super::{REDACTED, find_credentials, names_a_secret};
use crate::model::{Contents, Json, PrivateKey, Route, Target, Transport, Value};

/// The growing set of a run's secrets. Its clones share the set, across threads.
#[derive(Clone)]
pub struct SharedSecrets(Arc<Mutex<LearntSecrets>>);

/// The contents of a `SharedSecrets`.
struct LearntSecrets {
    /// The secrets that are ready to be searched for.
    known: Secrets,
    /// The secrets that have been learnt since the set was last used. They are indexed together on
    /// its next use.
    pending: HashSet<Entry>,
    /// The ids of the long lists and maps that have been searched for credentials, each with the names
    /// that led to it, since the guesses depend on those.
    searched_collections: HashSet<(u64, Vec<String>)>,
}

impl Default for SharedSecrets {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(LearntSecrets {
            known: Secrets::thorough(),
            pending: HashSet::new(),
            searched_collections: HashSet::new(),
        })))
    }
}

impl SharedSecrets {
    /// Returns a searchable snapshot of all the secrets that have been learnt so far.
    pub fn current(&self) -> Secrets {
        let mut state = self.state();
        if !state.pending.is_empty() {
            let pending = std::mem::take(&mut state.pending);
            state.known = state.known.with_entries(pending);
        }
        state.known.clone()
    }

    /// Adds texts to the set.
    pub fn learn(&self, kind: SecretKind, texts: impl IntoIterator<Item = String>) {
        // A variable that is named like a credential may have been redacted already.
        let texts = texts.into_iter().filter(|text| text != REDACTED);
        self.state().pending.extend(texts.map(|text| (text, kind)));
    }

    /// Adds all the secrets of another set.
    pub fn learn_all(&self, secrets: &Secrets) {
        self.state().pending.extend(secrets.entries().cloned());
    }

    /// Learns whatever looks like a credential in a variable or a parameter.
    pub fn learn_guesses(&self, name: &str, value: &Json) {
        self.learn(SecretKind::Guessed, guess_credentials(name, value));
    }

    /// Like `learn_guesses`, for a plan's value. A value that holds results is skipped, since those
    /// can be large.
    pub fn learn_guesses_in(&self, name: &str, value: &Value) {
        if !Contents::of(value).has_result {
            self.learn_guesses(name, &self.unsearched_part(&[name], value));
        }
    }

    /// Returns a value in clear text, with null for each long collection that has been here before
    /// under the same `names`.
    fn unsearched_part(&self, names: &[&str], value: &Value) -> Json {
        let unless_searched = |id: u64| {
            let key = (id, names.iter().map(|name| name.to_string()).collect());
            let is_new = self.state().searched_collections.insert(key);
            if is_new { value.to_clear_json() } else { Json::Null }
        };
        match value {
            Value::Array(items) if items.is_long() => unless_searched(items.id()),
            Value::Hash(entries) if entries.is_long() => unless_searched(entries.id()),
            Value::Array(items) => items.iter().map(|it| self.unsearched_part(names, it)).collect(),
            Value::Hash(entries) => {
                let entry = |(key, item): (&String, &Value)| {
                    (key.clone(), self.unsearched_part(&[names, &[key.as_str()]].concat(), item))
                };
                Json::Object(entries.iter().map(entry).collect())
            }
            _ => value.to_clear_json(),
        }
    }

    /// Like `learn_guesses`, for the inventory's data. A value that is only named after a
    /// credential there, such as a `token_url`, is kept out of the journal too.
    pub fn learn_data(&self, name: &str, value: &Json) {
        let mut named = Vec::new();
        find_credentials(value, names_a_secret(name), &mut named);
        self.learn(SecretKind::Possible, named);
        self.learn_guesses(name, value);
    }

    /// Learns a target's passwords, keys and sensitive values, and whatever looks like a credential
    /// in its data.
    pub fn learn_target(&self, target: &Target) {
        self.learn(SecretKind::Declared, target.sensitive.iter().flat_map(|(_, it)| it.secrets()));
        target.vars.iter().for_each(|(name, value)| self.learn_data(name, value));
        target.facts.iter().for_each(|(name, value)| self.learn_guesses(name, value));
        let shell = target.transport.shell();
        let mut logins = Vec::from_iter(shell.and_then(|shell| shell.sudo_password.as_ref()));
        match &target.transport {
            Transport::Ssh(options) => {
                let servers = std::iter::successors(Some(&options.server), |it| match &it.route {
                    Route::Jump(jump_host) => Some(jump_host),
                    Route::Direct(_) | Route::Command(_) => None,
                });
                for credentials in servers.map(|server| &server.credentials) {
                    logins.extend(&credentials.password);
                    logins.extend(credentials.keys.iter().filter_map(|key| match key {
                        PrivateKey::Data(data) => Some(data),
                        PrivateKey::File(_) => None,
                    }));
                }
            }
            Transport::Winrm(options) => logins.extend(&options.password),
            Transport::Remote(remote) => {
                let description = serde_json::from_str(remote.description.expose_secret());
                self.learn_guesses("", &description.unwrap_or_default());
            }
            Transport::Container(options) => self.learn_guesses("", &options.daemon.clone().into()),
            Transport::Local(_) | Transport::Unsupported { .. } => {}
        }
        // If the password equals the user's name, as with `vagrant`, masking that name would only
        // give the password away.
        let is_secret = |text: &&str| shell.is_none_or(|shell| shell.login != *text);
        let texts = logins.into_iter().map(ExposeSecret::expose_secret).filter(is_secret);
        self.learn(SecretKind::Login, texts.map(str::to_owned));
    }

    fn state(&self) -> MutexGuard<'_, LearntSecrets> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
