//! Logs in: with the configured key, the agent's keys, the default key files, then the password.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use russh::client::{AuthResult, Handle, KeyboardInteractiveAuthResponse as Challenge};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{self, HashAlg, PrivateKeyWithHashAlg, PublicKey};
use russh::{MethodKind, MethodSet};
use secrecy::ExposeSecret;

use super::Verifier;
use super::failure::Failure;
use crate::model::{PrivateKey, SshOptions, Workstation, count, describe_io};

const DEFAULT_KEYS: [&str; 3] = [".ssh/id_ed25519", ".ssh/id_ecdsa", ".ssh/id_rsa"];
const MAX_CHALLENGES: usize = 5;

/// A key, or the reason that it cannot be used.
type Loaded = Result<Arc<keys::PrivateKey>, String>;

/// Key files, each read once.
#[derive(Default)]
pub struct Keys(Mutex<HashMap<PathBuf, Loaded>>);

impl Keys {
    fn file(&self, path: &Path) -> Loaded {
        let read = || decode(&std::fs::read_to_string(path).map_err(|error| describe_io(&error))?);
        let mut loaded = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        loaded.entry(path.into()).or_insert_with(read).clone()
    }
}

fn decode(text: &str) -> Loaded {
    keys::decode_secret_key(text, None).map(Arc::new).map_err(|error| match error {
        keys::Error::KeyIsEncrypted => "it is encrypted".to_owned(),
        _ if text.contains("ENCRYPTED") => "it is encrypted".to_owned(),
        _ => "it is not a private key".to_owned(),
    })
}

pub async fn log_in(
    handle: &mut Handle<Verifier>,
    options: &SshOptions,
    keys: &Keys,
    workstation: &Workstation,
) -> Result<(), Failure> {
    let user = &options.shell.login;
    let mut login = Login { handle, user, methods: None, offered: Vec::new(), notes: Vec::new() };
    match login.try_everything(options, keys, workstation).await {
        Ok(true) => return Ok(()),
        Ok(false) if !login.handle.is_closed() => {}
        // Hanging up is how a server says that there have been too many attempts.
        Ok(false) | Err(Failure::Dropped) if !login.notes.is_empty() => {
            login.notes.push("then the server hung up".into());
        }
        Ok(false) => return Err(Failure::Dropped),
        Err(other) => return Err(other),
    }
    if login.notes.is_empty() {
        login.notes.push("there is no key, agent or password to try".into());
    }
    let methods: Vec<&str> =
        login.methods.iter().flat_map(|set| set.iter()).map(<&str>::from).collect();
    if !methods.is_empty() {
        login.notes.push(format!("the server takes {}", methods.join(", ")));
    }
    Err(Failure::Denied(login.notes))
}

/// Each attempt gives whether the login is complete.
struct Login<'a> {
    handle: &'a mut Handle<Verifier>,
    user: &'a str,
    /// What the server last said it takes.
    methods: Option<MethodSet>,
    offered: Vec<PublicKey>,
    /// What has been tried, for the error.
    notes: Vec<String>,
}

impl Login<'_> {
    async fn try_everything(
        &mut self,
        options: &SshOptions,
        keys: &Keys,
        workstation: &Workstation,
    ) -> Result<bool, Failure> {
        let configured = match &options.private_key {
            Some(PrivateKey::File(path)) => {
                self.key(keys.file(path), &path.display().to_string()).await?
            }
            Some(PrivateKey::Data(text)) => {
                self.key(decode(text.expose_secret()), "key-data").await?
            }
            None => false,
        };
        let socket = workstation.var("SSH_AUTH_SOCK").filter(|_| options.use_agent);
        if configured || self.agent(socket).await? {
            return Ok(true);
        }
        for path in DEFAULT_KEYS.map(|file| workstation.home.join(file)) {
            if options.private_key.is_none()
                && path.exists()
                && self.key(keys.file(&path), &path.display().to_string()).await?
            {
                return Ok(true);
            }
        }
        match &options.password {
            Some(password) => self.password(password.expose_secret()).await,
            None => Ok(false),
        }
    }

    fn allows(&self, method: MethodKind) -> bool {
        self.methods.as_ref().is_none_or(|methods| methods.contains(&method))
    }

    fn record(&mut self, outcome: AuthResult) -> bool {
        match outcome {
            AuthResult::Success => true,
            AuthResult::Failure { remaining_methods, .. } => {
                self.methods = Some(remaining_methods);
                false
            }
        }
    }

    /// Servers allow few attempts, so no key is offered twice.
    fn should_offer(&mut self, key: &PublicKey) -> bool {
        let new = !self.offered.iter().any(|other| other.key_data() == key.key_data());
        self.offered.push(key.clone());
        new && self.allows(MethodKind::PublicKey)
    }

    async fn hash_for(&mut self, key: &PublicKey) -> Result<Option<HashAlg>, Failure> {
        if !key.algorithm().is_rsa() {
            return Ok(None);
        }
        Ok(self.handle.best_supported_rsa_hash().await?.unwrap_or(Some(HashAlg::Sha256)))
    }

    async fn key(&mut self, key: Loaded, name: &str) -> Result<bool, Failure> {
        match key {
            Ok(key) if self.should_offer(key.public_key()) => {
                self.notes.push(format!("tried {name}"));
                let hash = self.hash_for(key.public_key()).await?;
                let key = PrivateKeyWithHashAlg::new(key, hash);
                let outcome = self.handle.authenticate_publickey(self.user, key).await?;
                return Ok(self.record(outcome));
            }
            Ok(_) => {}
            Err(why) => self.notes.push(format!("cannot use {name}: {why}")),
        }
        Ok(false)
    }

    async fn agent(&mut self, socket: Option<&str>) -> Result<bool, Failure> {
        let Some(socket) = socket else { return Ok(false) };
        let Ok(mut agent) = AgentClient::connect_uds(socket).await else {
            self.notes.push("the agent in $SSH_AUTH_SOCK does not answer".into());
            return Ok(false);
        };
        let identities = agent.request_identities().await.unwrap_or_default();
        self.notes.push(format!("tried the agent, which has {}", count(identities.len(), "key")));
        for identity in identities {
            let AgentIdentity::PublicKey { key, .. } = identity else { continue };
            if self.should_offer(&key) {
                let hash = self.hash_for(&key).await?;
                match self
                    .handle
                    .authenticate_publickey_with(self.user, key, hash, &mut agent)
                    .await
                {
                    Ok(outcome) if outcome.success() => return Ok(true),
                    Ok(outcome) => drop(self.record(outcome)),
                    // The exchange is left waiting for a signature, so nothing else can be tried.
                    Err(error) => {
                        self.notes.push(format!("the agent did not sign: {error}"));
                        return Err(Failure::Denied(std::mem::take(&mut self.notes)));
                    }
                }
            }
        }
        Ok(false)
    }

    /// The password is sent once at most, so that a wrong one counts once towards a lockout.
    async fn password(&mut self, password: &str) -> Result<bool, Failure> {
        if self.methods.is_none() {
            let outcome = self.handle.authenticate_none(self.user).await?;
            if self.record(outcome) {
                return Ok(true);
            }
        }
        if self.allows(MethodKind::Password) {
            self.notes.push("tried the password".into());
            let outcome = self.handle.authenticate_password(self.user, password).await?;
            return Ok(self.record(outcome));
        }
        if !self.allows(MethodKind::KeyboardInteractive) {
            return Ok(false);
        }
        self.notes.push("tried the password".into());
        let mut unsent = Some(password.to_owned());
        let mut challenge =
            self.handle.authenticate_keyboard_interactive_start(self.user, None).await?;
        for _ in 0..MAX_CHALLENGES {
            let answers = match challenge {
                Challenge::Success => return Ok(true),
                Challenge::Failure { .. } => break,
                Challenge::InfoRequest { prompts, .. } => match prompts.as_slice() {
                    [] => Vec::new(),
                    [prompt] if !prompt.echo && unsent.is_some() => Vec::from_iter(unsent.take()),
                    _ => break,
                },
            };
            challenge = self.handle.authenticate_keyboard_interactive_respond(answers).await?;
        }
        Ok(false)
    }
}
