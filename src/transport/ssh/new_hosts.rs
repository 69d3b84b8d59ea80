//! Finds the hosts that known_hosts lacks, fetches their keys, and carries out what the operator
//! decides about them. `exec/host_key_questions.rs` says when.
//!
//! A scan is a handshake that ends at the host key, so the host gets no credential, and no
//! connection stays open during the question. The key that is shown, recorded and trusted is the
//! first that the host has presented in the run.

use std::collections::{HashMap, HashSet};
use std::iter;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use indexmap::IndexMap;
use russh::keys::{HashAlg, PublicKey};
use tokio::sync::Semaphore;
use tracing::{Instrument, debug, debug_span};

use super::Client;
use super::failure::Failure;
use super::known_hosts::{Coverage, entry_name};
use crate::model::{
    Asking, Error, HostKeyCheck, NewHost, NewHostKey, Route, SshServer, Target, Transport,
};

const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// What a run has found out about each host whose key it may ask about.
#[derive(Default)]
pub struct HostStates(Mutex<HashMap<HostId, HostState>>);

/// A host's name in known_hosts, and the files in which it is looked up.
#[derive(Clone, PartialEq, Eq, Hash)]
struct HostId {
    name: String,
    user_files: Vec<PathBuf>,
    system_files: Vec<PathBuf>,
}

/// How far a host is on its way to being trusted or refused.
#[derive(Clone, PartialEq)]
enum HostState {
    /// known_hosts decides on its key, so there is nothing to ask.
    Settled,
    /// known_hosts has nothing for it.
    Absent,
    /// It is no reason to scan, but is scanned with the others. Either an entry may vouch for it,
    /// or an earlier scan got no key to offer.
    Uncertain,
    /// It has presented this unknown key.
    Presented(Arc<PublicKey>),
    Accepted(Arc<PublicKey>),
    Declined,
}

/// The part of the SSH client that deals with new hosts.
pub struct NewHosts(pub(in crate::transport) Arc<Client>);

/// The keys that one question is about, each with the servers that have presented it.
pub struct Offer<'a>(Vec<OfferedKey<'a>>);

/// One key of an `Offer`.
struct OfferedKey<'a> {
    key: Arc<PublicKey>,
    hosts: IndexMap<HostId, (&'a SshServer, NewHost)>,
}

/// A server on the way to a target: the target's own, or a jump host.
#[derive(Clone, Copy)]
struct Hop<'a> {
    server: &'a SshServer,
    /// This is the same server, if it is a jump host.
    jump: Option<&'a Arc<SshServer>>,
}

/// What decides the outcome of a scan. Targets that agree in it share one.
#[derive(PartialEq, Eq, Hash)]
struct ScanId<'a> {
    host_id: HostId,
    address: (&'a str, u16),
    jump: Option<*const SshServer>,
    proxy_command: Option<&'a str>,
    timeout: Duration,
}

impl NewHosts {
    /// Returns whether there is something to ask about the target or its jump hosts, as far as can
    /// be told without connecting.
    pub fn is_new(&self, target: &Target) -> bool {
        let is_new = |state: &_| matches!(state, HostState::Absent | HostState::Presented(_));
        self.hops(target).iter().any(|(_, state)| is_new(state))
    }

    /// Fetches the keys of those targets and jump hosts that may be new, `width` at a time. Of the
    /// `ProxyCommand`s, only `max_commands` run at once. Returns the errors of the targets for
    /// which it would be slow or harmful to try again.
    pub async fn scan<'a>(
        &self,
        targets: impl Iterator<Item = &'a Arc<Target>>,
        width: usize,
        max_commands: usize,
    ) -> Vec<(&'a Target, Error)> {
        let mut scans = IndexMap::<_, Vec<_>>::new();
        for target in targets {
            if let Some(hop) = self.hop_to_scan(target) {
                scans.entry(ScanId::of(hop.server)).or_default().push((&**target, hop));
            }
        }
        let commands = &Semaphore::new(max_commands);
        let scan = |sharers: Vec<(&'a Target, Hop<'a>)>| async move {
            let &(first, Hop { server, .. }) = sharers.first()?;
            let _permit = match server.route {
                Route::Command(_) => commands.acquire().await.ok(),
                Route::Direct(_) | Route::Jump(_) => None,
            };
            let span = debug_span!(parent: None, "target", name = %first.name);
            let failure = self.fetch_key(server).instrument(span).await.err()?;
            Some((sharers, failure))
        };
        let scanning = stream::iter(scans.into_values().map(scan)).buffer_unordered(width);
        let mut errors = Vec::new();
        for (sharers, failure) in scanning.collect::<Vec<_>>().await.into_iter().flatten() {
            for (target, hop) in sharers {
                errors.extend(self.note_failure(target, hop, &failure).map(|it| (target, it)));
            }
        }
        errors
    }

    /// Returns the unknown keys that these targets and their jump hosts have presented.
    pub fn offer<'a>(&self, targets: &'a [Arc<Target>]) -> Offer<'a> {
        let mut keys = IndexMap::new();
        for target in targets {
            for (Hop { server, jump }, state) in self.hops(target) {
                let HostState::Presented(key) = state else { continue };
                let offered = keys
                    .entry(fingerprint(&key))
                    .or_insert_with(|| OfferedKey { key, hosts: IndexMap::new() });
                let (_, host) = offered.hosts.entry(HostId::of(server)).or_insert_with(|| {
                    (server, NewHost { name: entry_name(server), ..NewHost::default() })
                });
                if jump.is_some() {
                    host.is_jump_host = true;
                } else {
                    host.targets.push(target.name.clone());
                }
            }
        }
        Offer(keys.into_values().collect())
    }

    /// Awaits `question` while no other question of a login is open. Returns `None` at once if one
    /// of those has gone unanswered.
    pub async fn with_operator<T>(&self, question: impl Future<Output = T>) -> Option<T> {
        self.0.operator.unless_absent(question).await
    }

    /// Records and trusts the keys of the offer whose fingerprints are among `accepted`. The others
    /// are not offered again.
    pub fn decide(&self, offer: &Offer<'_>, accepted: &[String]) {
        let Client { known_hosts, host_states, events, .. } = &*self.0;
        let accepted = HashSet::<&String>::from_iter(accepted);
        let mut to_record = Vec::new();
        for OfferedKey { key, hosts } in &offer.0 {
            let is_accepted = accepted.contains(&fingerprint(key));
            for (id, (server, _)) in hosts {
                let state = if is_accepted {
                    to_record.push((*server, &**key));
                    HostState::Accepted(key.clone())
                } else {
                    HostState::Declined
                };
                host_states.lock().insert(id.clone(), state);
            }
        }
        known_hosts.record_accepted(&to_record, events);
    }

    /// Returns the servers on the way to the target, its own first, each with its state. There are
    /// none if the target allows no question, or if the way is barred by a key that was declined.
    fn hops<'a>(&self, target: &'a Target) -> Vec<(Hop<'a>, HostState)> {
        let own = server_of(target).filter(|server| allows_questions(server));
        let hops = iter::successors(own.map(|server| Hop { server, jump: None }), |hop| {
            let Route::Jump(jump) = &hop.server.route else { return None };
            Some(Hop { server: jump, jump: Some(jump) })
        });
        let hops = Vec::from_iter(hops.map(|hop| (hop, self.state(hop.server))));
        if hops.iter().any(|(_, state)| *state == HostState::Declined) { Vec::new() } else { hops }
    }

    /// Returns the server's state, and looks it up in known_hosts if it has none yet.
    fn state(&self, server: &SshServer) -> HostState {
        if server.host_keys.check != HostKeyCheck::Ask {
            return HostState::Settled;
        }
        let look_up = || match self.0.known_hosts.coverage(server) {
            Coverage::Decides => HostState::Settled,
            Coverage::MayVouch => HostState::Uncertain,
            Coverage::Nothing => HostState::Absent,
        };
        self.0.host_states.lock().entry(HostId::of(server)).or_insert_with(look_up).clone()
    }

    /// Returns the server nearest to the target that may be new. A handshake with it passes through
    /// all the jump hosts before it, and so stops at the first that is unknown.
    fn hop_to_scan<'a>(&self, target: &'a Target) -> Option<Hop<'a>> {
        if self.awaits_answer(target) {
            return None;
        }
        let may_be_new = |state: &_| matches!(state, HostState::Absent | HostState::Uncertain);
        self.hops(target).into_iter().find(|(_, state)| may_be_new(state)).map(|(hop, _)| hop)
    }

    fn awaits_answer(&self, target: &Target) -> bool {
        self.hops(target).iter().any(|(_, state)| matches!(state, HostState::Presented(_)))
    }

    /// Makes a handshake, which leaves its findings in `HostStates`.
    async fn fetch_key(&self, server: &SshServer) -> Result<(), Failure> {
        debug!("fetching the host key of {}, which may be new", entry_name(server));
        self.0.handshake(server).await?.close(CLOSE_TIMEOUT).await;
        Ok(())
    }

    /// Keeps a target whose scan has found no key to offer from holding up every later step.
    /// Returns its error, if that is to stand in for its next connection.
    fn note_failure(&self, target: &Target, scanned: Hop, failure: &Failure) -> Option<Error> {
        if !self.awaits_answer(target) {
            for (hop, _) in self.hops(target) {
                let mut states = self.0.host_states.lock();
                if let Some(state @ HostState::Absent) = states.get_mut(&HostId::of(hop.server)) {
                    *state = HostState::Uncertain;
                }
            }
        }
        let server = server_of(target).filter(|_| failure.is_costly_to_repeat())?;
        let failure = match scanned.jump {
            Some(jump) => Failure::Jump(jump.clone(), failure.clone().into()),
            None => failure.clone(),
        };
        Some(failure.into_error(target.machine(), server))
    }
}

impl Offer<'_> {
    /// Describes the keys for the operator.
    pub fn describe(&self) -> Vec<NewHostKey> {
        let describe = |OfferedKey { key, hosts }: &OfferedKey| NewHostKey {
            algorithm: key.algorithm().to_string(),
            fingerprint: fingerprint(key),
            hosts: hosts.values().map(|(_, host)| host.clone()).collect(),
        };
        self.0.iter().map(describe).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns whether further hosts may come into view once these are trusted.
    pub fn has_jump_host(&self) -> bool {
        self.0.iter().flat_map(|it| it.hosts.values()).any(|(_, host)| host.is_jump_host)
    }
}

impl HostStates {
    /// Returns the key that the operator has accepted for the server in this run.
    pub fn accepted_key(&self, server: &SshServer) -> Option<Arc<PublicKey>> {
        match self.lock().get(&HostId::of(server)) {
            Some(HostState::Accepted(key)) => Some(key.clone()),
            _ => None,
        }
    }

    /// Returns whether the operator has accepted a key for the host that `failure` calls unknown,
    /// which is `server` or a jump host on the way to it.
    pub fn has_outdated(&self, failure: &Failure, server: &SshServer) -> bool {
        match failure {
            Failure::Jump(jump, cause) => self.has_outdated(cause, jump),
            Failure::UnknownHostKey { .. } => self.accepted_key(server).is_some(),
            _ => false,
        }
    }

    /// Notes that the server has presented a key that known_hosts vouches for.
    pub fn note_trusted(&self, server: &SshServer) {
        self.advance(server, HostState::Settled);
    }

    /// Notes that the server has presented a key that the operator could be asked about.
    pub fn note_unknown(&self, server: &SshServer, key: &PublicKey) {
        self.advance(server, HostState::Presented(Arc::new(key.clone())));
    }

    /// Sets the server's state, unless it has a key that the operator is to see or has seen.
    fn advance(&self, server: &SshServer, next: HostState) {
        let mut states = self.lock();
        let state = states.entry(HostId::of(server)).or_insert(HostState::Absent);
        if matches!(state, HostState::Settled | HostState::Absent | HostState::Uncertain) {
            *state = next;
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<HostId, HostState>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl HostId {
    fn of(server: &SshServer) -> Self {
        Self {
            name: entry_name(server),
            user_files: server.host_keys.user_files.clone(),
            system_files: server.host_keys.system_files.clone(),
        }
    }
}

impl<'a> ScanId<'a> {
    fn of(server: &'a SshServer) -> Self {
        let (jump, proxy_command) = match &server.route {
            Route::Direct(_) => (None, None),
            Route::Jump(jump) => (Some(Arc::as_ptr(jump)), None),
            Route::Command(command) => (None, Some(command.as_str())),
        };
        Self {
            host_id: HostId::of(server),
            address: (&server.host, server.port),
            jump,
            proxy_command,
            timeout: server.connect_timeout,
        }
    }
}

/// Returns whether a target with this server may lead to a question. One that is set to be strict
/// or silent does not, even about its jump hosts.
pub fn allows_questions(server: &SshServer) -> bool {
    server.host_keys.check != HostKeyCheck::Strict && server.credentials.asking != Asking::Nothing
}

/// Returns the server that Volley's own client logs in to for the target's actions, if any.
fn server_of(target: &Target) -> Option<&SshServer> {
    // The key of a host in a pool is its worker's affair, and the address may be another's from here.
    let machine = Some(target.machine()).filter(|machine| machine.pool.is_none())?;
    let Transport::Ssh(options) = &machine.transport else { return None };
    (options.native.is_none() && !options.server.host.is_empty()).then_some(&options.server)
}

fn fingerprint(key: &PublicKey) -> String {
    key.fingerprint(HashAlg::Sha256).to_string()
}
