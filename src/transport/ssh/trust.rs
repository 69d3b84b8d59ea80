//! Handles what a server sends of its own accord, above all its host key or certificate, which is
//! verified against known_hosts.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use russh::Channel;
use russh::client::{self, ChannelOpenHandle, DisconnectReason, Msg};
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKey, PublicKeyOrCertificate};
use tracing::{Span, debug};
use wildmatch::WildMatch;

use super::failure::Failure;
use super::forward::Forwarding;
use super::server_messages::{ServerMessages, excerpt};
use crate::model::HostKeyCheck;

/// The marker at the start of a known_hosts entry: none, `@cert-authority` or `@revoked`.
#[derive(Clone, Copy, PartialEq)]
pub enum Marker {
    None,
    Authority,
    Revoked,
}

/// One entry of a known_hosts file, with its place.
pub struct KnownKey {
    pub marker: Marker,
    pub key_type: String,
    pub key: Vec<u8>,
    pub file: Arc<Path>,
    pub line: usize,
}

/// The entries that all known_hosts files have for one host and port.
#[derive(Clone, Default)]
pub struct KnownKeys {
    /// The host and port as known_hosts writes them.
    pub name: String,
    /// The host as a certificate names it.
    pub host: String,
    /// The entries for `name`.
    pub own: Vec<Arc<KnownKey>>,
    /// The entries for the host without its port. As in OpenSSH, they can vouch for a key but not
    /// contradict it.
    pub portless: Vec<Arc<KnownKey>>,
    /// Text for an error message about a file that could not be read. It is empty if all could be.
    pub unreadable: String,
}

/// Receives russh's callbacks for one connection. russh takes it over, so its findings are left in
/// shared cells.
pub struct ClientHandler {
    /// The target's span. russh calls the handler from a task of its own, which is in none.
    pub span: Span,
    pub known_keys: KnownKeys,
    pub check: HostKeyCheck,
    /// The key that the operator has accepted in this run, which may not have been recorded.
    pub accepted_key: Option<Arc<PublicKey>>,
    pub follow_up: Arc<OnceLock<HostKeyFollowUp>>,
    /// Until this is set, the server is refused the agent.
    pub forwarding: Arc<OnceLock<Forwarding>>,
    pub software: Arc<OnceLock<ServerSoftware>>,
    pub messages: ServerMessages,
}

/// The SSH server that a version string names, as far as Volley tells them apart.
#[derive(Clone, Copy, PartialEq)]
pub enum ServerSoftware {
    OpenSsh,
    Dropbear,
    Other,
}

/// What remains to be done about a host key that known_hosts does not vouch for.
pub enum HostKeyFollowUp {
    /// The key is new, and is to be added to known_hosts.
    Learn(PublicKey),
    /// The key is new and has been refused, but the operator may be asked about it.
    Offer(PublicKey),
    /// The key failed the check, but checking is off, so the failure becomes a warning.
    Warn(Failure),
}

impl client::Handler for ClientHandler {
    type Error = Failure;

    async fn kex_done(
        &mut self,
        _: Option<&[u8]>,
        names: &russh::Names,
        session: &mut client::Session,
    ) -> Result<(), Failure> {
        let version = session.remote_sshid();
        let software = if version.starts_with(b"SSH-2.0-OpenSSH_") {
            ServerSoftware::OpenSsh
        } else if version.starts_with(b"SSH-2.0-dropbear") {
            ServerSoftware::Dropbear
        } else {
            ServerSoftware::Other
        };
        // Keys are exchanged again during a long connection, and only the first time is logged.
        if self.software.set(software).is_ok() {
            let _span = self.span.enter();

            debug!(
                "algorithms: key exchange {}, host key {}, cipher {}, MAC {}",
                names.kex.as_ref(),
                names.key,
                names.cipher.as_ref(),
                names.client_mac.as_ref()
            );
        }
        Ok(())
    }

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Failure> {
        let (verdict, key) = match shown {
            PublicKeyOrCertificate::PublicKey { key, .. } => {
                (self.known_keys.verify(key), key.clone())
            }
            PublicKeyOrCertificate::Certificate(it) => {
                (self.known_keys.verify_certificate(it), it.public_key().clone().into())
            }
        };
        let _span = self.span.enter();
        debug!("the host key is {}", describe_key(&key));
        let verdict = match (verdict, &self.accepted_key) {
            (Err(Failure::UnknownHostKey { fingerprint, .. }), Some(accepted)) => {
                if accepted.key_data() == key.key_data() {
                    debug!("the host key is trusted: it was accepted on the terminal");
                    return Ok(true);
                }
                let accepted = accepted.fingerprint(HashAlg::Sha256).to_string();
                Err(Failure::NotTheAcceptedKey { fingerprint, accepted })
            }
            (verdict, _) => verdict,
        };
        match &verdict {
            Ok(()) => debug!("the host key is trusted: {}", self.known_keys.why_trusted(shown)),
            Err(failure) => {
                debug!("the host key is not trusted: {failure}; checking is {}", self.check.name())
            }
        }
        let follow_up = match (verdict, self.check) {
            (Ok(()), _) | (Err(Failure::UnknownHostKey { .. }), HostKeyCheck::Off) => {
                return Ok(true);
            }
            // A file that cannot be read may hold another key for it.
            (Err(Failure::UnknownHostKey { .. }), HostKeyCheck::AcceptNew)
                if self.known_keys.unreadable.is_empty() =>
            {
                HostKeyFollowUp::Learn(key)
            }
            (Err(failure @ Failure::UnknownHostKey { .. }), HostKeyCheck::Ask)
                if self.known_keys.unreadable.is_empty() =>
            {
                let _ = self.follow_up.set(HostKeyFollowUp::Offer(key));
                return Err(failure);
            }
            (Err(failure), HostKeyCheck::Off) => HostKeyFollowUp::Warn(failure),
            (Err(failure), _) => return Err(failure),
        };
        let _ = self.follow_up.set(follow_up);
        Ok(true)
    }

    async fn auth_banner(&mut self, text: &str, _: &mut client::Session) -> Result<(), Failure> {
        self.messages.note_banner(text);
        Ok(())
    }

    async fn disconnected(&mut self, reason: DisconnectReason<Failure>) -> Result<(), Failure> {
        let _span = self.span.enter();
        match &reason {
            DisconnectReason::ReceivedDisconnect(info) => {
                debug!("the server disconnected: {}", excerpt(&info.message))
            }
            // russh reports this whichever end has closed the connection.
            DisconnectReason::Error(Failure::Dropped) => debug!("the connection has closed"),
            DisconnectReason::Error(failure) => {
                debug!("the connection ended: {}", failure.for_log())
            }
        }
        match reason {
            DisconnectReason::ReceivedDisconnect(info) => self.messages.note_reason(&info.message),
            DisconnectReason::Error(Failure::Unreadable) => self.messages.note_unreadable(),
            DisconnectReason::Error(failure) => return Err(failure),
        }
        Ok(())
    }

    async fn server_channel_open_agent_forward(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut client::Session,
    ) -> Result<(), Failure> {
        if let Some(forwarding) = self.forwarding.get() {
            tokio::spawn(forwarding.clone().serve(channel, reply));
        }
        Ok(())
    }
}

/// Returns a public key's type and fingerprint, as `ssh-keygen -l` would show them.
pub fn describe_key(key: &PublicKey) -> String {
    format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256))
}

impl KnownKey {
    fn place(&self) -> String {
        format!("{}:{}", self.file.display(), self.line)
    }
}

impl KnownKeys {
    pub fn has_authority(&self) -> bool {
        self.marked(Marker::Authority).next().is_some()
    }

    pub fn has_keys(&self) -> bool {
        self.keys().next().is_some()
    }

    pub fn has_type(&self, algorithm: &Algorithm) -> bool {
        let key_type =
            if matches!(algorithm, Algorithm::Rsa { .. }) { "ssh-rsa" } else { algorithm.as_str() };
        self.keys().any(|record| record.key_type == key_type)
    }

    /// Names, for the log, the line of known_hosts that vouches for a key which has been verified.
    fn why_trusted(&self, shown: &PublicKeyOrCertificate) -> String {
        let (key, signer) = match shown {
            PublicKeyOrCertificate::PublicKey { key, .. } => (key.clone(), None),
            PublicKeyOrCertificate::Certificate(certificate) => (
                certificate.public_key().clone().into(),
                Some(PublicKey::from(certificate.signature_key().clone())),
            ),
        };
        let holds = |record: &KnownKey, key: &PublicKey| {
            key.to_bytes().is_ok_and(|bytes| bytes == record.key)
        };
        if let Some(record) = self.keys().find(|record| holds(record, &key)) {
            return format!("it matches {}", record.place());
        }
        let mut authorities = self.marked(Marker::Authority);
        let authority = signer.and_then(|signer| authorities.find(|record| holds(record, &signer)));
        let place = authority.map(|record| record.place()).unwrap_or_default();
        format!("its certificate is signed by the authority at {place}")
    }

    fn marked(&self, marker: Marker) -> impl Iterator<Item = &Arc<KnownKey>> {
        self.own.iter().chain(&self.portless).filter(move |record| record.marker == marker)
    }

    fn own_keys(&self) -> impl Iterator<Item = &Arc<KnownKey>> {
        self.own.iter().filter(|record| record.marker == Marker::None)
    }

    /// Returns the plain keys for the host and port, or those without a port if there are none.
    fn keys(&self) -> impl Iterator<Item = &Arc<KnownKey>> {
        let known_keys = if self.own_keys().next().is_some() { &self.own } else { &self.portless };
        known_keys.iter().filter(|record| record.marker == Marker::None)
    }

    /// Returns the key as known_hosts encodes it, or fails if it is revoked.
    fn unrevoked(&self, key: &PublicKey) -> Result<Vec<u8>, Failure> {
        let bytes = key.to_bytes().unwrap_or_default();
        match self.marked(Marker::Revoked).find(|record| record.key == bytes) {
            Some(record) => Err(Failure::RevokedHostKey { place: record.place() }),
            None => Ok(bytes),
        }
    }

    pub fn verify(&self, key: &PublicKey) -> Result<(), Failure> {
        let bytes = self.unrevoked(key)?;
        if self.keys().any(|record| record.key == bytes) {
            return Ok(());
        }
        let fingerprint = key.fingerprint(HashAlg::Sha256).to_string();
        let same_type = self.own_keys().find(|record| record.key_type == key.algorithm().as_str());
        Err(match same_type.or(self.own_keys().next()) {
            Some(record) => Failure::ChangedHostKey {
                fingerprint,
                place: record.place(),
                name: self.name.clone(),
                file: record.file.clone(),
            },
            None => Failure::UnknownHostKey { fingerprint, unreadable: self.unreadable.clone() },
        })
    }

    /// Verifies a host certificate. As in OpenSSH, one that is not valid is still accepted if the
    /// key in it is known.
    fn verify_certificate(&self, certificate: &Certificate) -> Result<(), Failure> {
        let key = PublicKey::from(certificate.public_key().clone());
        self.unrevoked(&key)?;
        let signer = self.unrevoked(&certificate.signature_key().clone().into())?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let names = certificate.valid_principals();
        let why = if !self.marked(Marker::Authority).any(|record| record.key == signer) {
            "is signed by an authority that known_hosts does not have for it".into()
        } else if certificate.signature().algorithm() == (Algorithm::Rsa { hash: None }) {
            "is signed with SHA-1".into()
        } else if certificate.verify_signature().is_err() {
            "has a signature that is not valid".into()
        } else if !certificate.cert_type().is_host() {
            "is a user's".into()
        } else if now < certificate.valid_after() {
            "is not valid yet".into()
        } else if now >= certificate.valid_before() {
            "has expired".into()
        } else if !certificate.critical_options().is_empty() {
            "has critical options".into()
        } else if !names.is_empty()
            && !names.iter().any(|it| WildMatch::new(it).matches(&self.host))
        {
            format!("is for {}, not {}", names.join(", "), self.host)
        } else {
            return Ok(());
        };
        self.verify(&key).map_err(|_| Failure::BadCertificate { why })
    }
}
