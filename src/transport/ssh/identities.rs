//! Lists the keys and certificates to offer a server, and signs with them.

use std::sync::Arc;

use russh::keys::agent::client::AgentClient;
use russh::keys::agent::{AgentIdentity, AgentSessionBinding};
use russh::keys::signature::Signer as _;
use russh::keys::ssh_encoding::Encode;
use russh::keys::{Certificate, HashAlg, PublicKey};
use tokio::net::UnixStream;
use tracing::debug;

use super::Client;
use super::keys::{self, Key};
use super::operator::Operator;
use super::server_messages::ServerMessages;
use crate::model::{Credentials, PrivateKey, count};

const DEFAULT_KEYS: [&str; 5] =
    ["id_ed25519", "id_ecdsa", "id_rsa", "id_ed25519_sk", "id_ecdsa_sk"];

/// A connection to the workstation's ssh-agent.
pub type Agent = AgentClient<UnixStream>;

/// A key or a certificate that can be offered to a server.
#[derive(Clone)]
pub struct Identity {
    /// The name of its file. It is `None` for a key of the agent's that no file names.
    pub name: Option<String>,
    /// The public key, which some old formats do not reveal until they are unlocked.
    pub public: Option<PublicKey>,
    pub certificate: Option<Certificate>,
    pub source: KeySource,
}

/// Where an identity's private key is, and so what signs for it.
#[derive(Clone)]
pub enum KeySource {
    File(Arc<Key>),
    Agent(Box<AgentIdentity>),
}

impl Identity {
    pub fn needs_passphrase(&self) -> bool {
        matches!(&self.source, KeySource::File(key) if key.unlocked().is_none())
    }
}

/// Returns the identities in the order in which to offer them, and the agent if it answers. Servers
/// allow few attempts, so the keys that the user named come first and none comes twice. Whatever
/// cannot be used is explained in `notes`.
pub async fn gather(
    credentials: &Credentials,
    binding: Option<&AgentSessionBinding>,
    client: &Client,
    notes: &mut Vec<String>,
) -> (Vec<Identity>, Option<Agent>) {
    let mut agent = None;
    let mut agent_keys = Vec::new();
    if let Some(socket) = &credentials.agent {
        agent = AgentClient::connect_uds(socket).await.ok();
        if let Some(agent) = &mut agent {
            // Keys that are limited to some hosts need this. An old agent does not understand it.
            if let Some(binding) = binding {
                let _ = agent.bind_session(binding, false).await;
            }
            agent_keys = agent.request_identities().await.unwrap_or_default();
            debug!("the agent at {} has {}", socket.display(), count(agent_keys.len(), "key"));
            notes.push(format!("the agent has {}", count(agent_keys.len(), "key")));
        } else {
            debug!("the agent at {} does not answer", socket.display());
            notes.push(format!("the agent at {} does not answer", socket.display()));
        }
    } else {
        debug!("no agent is used");
    }
    let defaults = DEFAULT_KEYS.iter().filter(|_| credentials.default_keys);
    let defaults = defaults.map(|name| client.workstation.home.join(".ssh").join(name));
    let (defaults, missing): (Vec<_>, Vec<_>) = defaults.partition(|path| path.exists());
    for path in missing {
        debug!("key {}: missing", path.display());
    }
    let defaults = Vec::from_iter(defaults.into_iter().map(PrivateKey::File));

    let implied = credentials.keys.iter().chain(&defaults).filter_map(|source| match source {
        PrivateKey::File(path) => Some(keys::beside(path, "-cert.pub")).filter(|it| it.exists()),
        PrivateKey::Data(_) => None,
    });
    let mut certificates = Vec::new();
    for path in credentials.certificates.iter().cloned().chain(implied) {
        match keys::certificate(&path) {
            Ok(certificate) => {
                debug!("certificate {}: found", path.display());
                certificates.push((path.display().to_string(), certificate));
            }
            Err(why) => {
                debug!("certificate {}: cannot be used: {why}", path.display());
                notes.push(format!("cannot use {}: {why}", path.display()));
            }
        }
    }

    let mut from_file = |source| {
        let key = client.keys.get(source);
        let in_agent = agent_keys.iter().find(|it| is_same(&key.public, &it.public_key()));
        let source = match (key.unlocked(), in_agent) {
            (None | Some(Err(_)), Some(identity)) => {
                debug!("key {}: the agent holds it", key.name);
                KeySource::Agent(identity.clone().into())
            }
            (Some(Err(why)), None) => {
                debug!("key {}: cannot be used: {why}", key.name);
                notes.push(format!("cannot use {}: {why}", key.name));
                return None;
            }
            (None, None) => {
                debug!("key {}: found, and needs a passphrase", key.name);
                KeySource::File(key.clone())
            }
            (Some(Ok(_)), _) => {
                debug!("key {}: found", key.name);
                KeySource::File(key.clone())
            }
        };
        Some(Identity {
            name: Some(key.name.clone()),
            public: key.public.clone(),
            certificate: None,
            source,
        })
    };
    let named = Vec::from_iter(credentials.keys.iter().filter_map(&mut from_file));
    let from_defaults = Vec::from_iter(defaults.iter().filter_map(&mut from_file));
    let is_named =
        |key: &PublicKey| named.iter().chain(&from_defaults).any(|it| is_same(&it.public, key));
    let others =
        agent_keys.iter().filter(|it| !credentials.identities_only || is_named(&it.public_key()));
    let others = Vec::from_iter(others.map(|identity| Identity {
        name: None,
        public: Some(identity.public_key().into_owned()),
        certificate: match identity {
            AgentIdentity::Certificate { certificate, .. } => Some(certificate.clone()),
            AgentIdentity::PublicKey { .. } => None,
        },
        source: KeySource::Agent(identity.clone().into()),
    }));

    let mut all: Vec<Identity> = Vec::new();
    for identity in [named, others, from_defaults].concat() {
        let key = identity.public.as_ref().map(PublicKey::key_data);
        let certified = certificates.iter().filter(|(_, it)| Some(it.public_key()) == key);
        let certified = certified.map(|(name, certificate)| Identity {
            name: Some(name.clone()),
            certificate: Some(certificate.clone()),
            ..identity.clone()
        });
        for new in certified.chain([identity.clone()]) {
            let repeats = |old: &Identity| {
                old.certificate == new.certificate
                    && old.public.as_ref().is_some_and(|it| is_same(&new.public, it))
            };
            if !all.iter().any(repeats) {
                all.push(new);
            }
        }
    }
    (all, agent)
}

fn is_same(one: &Option<PublicKey>, other: &PublicKey) -> bool {
    one.as_ref().is_some_and(|one| one.key_data() == other.key_data())
}

/// Signs for one identity. russh calls it only once the server has said that it knows the key, so
/// no passphrase is asked for in vain.
pub struct Signer<'a> {
    pub source: &'a KeySource,
    pub agent: Option<&'a mut Agent>,
    pub operator: Option<&'a Operator>,
    pub messages: &'a ServerMessages,
    /// Whether a signature was asked for, which shows that the server knows the key.
    pub was_asked: bool,
}

/// Why an identity made no signature.
#[derive(Debug, thiserror::Error)]
pub enum SignError {
    #[error(transparent)]
    Dropped(#[from] russh::SendError),
    #[error("{0}")]
    Unusable(String),
}

impl russh::Signer for Signer<'_> {
    type Error = SignError;

    async fn auth_sign(
        &mut self,
        _: &AgentIdentity,
        hash: Option<HashAlg>,
        mut data: Vec<u8>,
    ) -> Result<Vec<u8>, SignError> {
        debug!("publickey: the server knows this key, and asks for a signature");
        self.was_asked = true;
        self.messages.end_greeting();
        let failed = |error: &dyn std::error::Error| {
            SignError::Unusable(format!("it did not sign: {error}"))
        };
        let private = match (self.source, &mut self.agent) {
            (KeySource::File(key), _) => {
                key.unlock(self.operator).await.map_err(SignError::Unusable)?
            }
            (KeySource::Agent(identity), Some(agent)) => {
                return agent.sign_request(identity, hash, data).await.map_err(|it| failed(&it));
            }
            (KeySource::Agent(_), None) => {
                return Err(SignError::Unusable("the agent has gone".into()));
            }
        };
        let signature = match private.key_data().rsa() {
            Some(pair) => (pair, hash).try_sign(&data),
            None => private.key_data().try_sign(&data),
        };
        signature
            .map_err(|it| failed(&it))?
            .encode_prefixed(&mut data)
            .map_err(|it| failed(&it))?;
        Ok(data)
    }
}
