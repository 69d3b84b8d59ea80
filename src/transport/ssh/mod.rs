//! Volley's own SSH client, built on russh, and `native-ssh`. Nothing outside this folder names
//! that crate. No credential is offered to a server until its host key has been checked.

mod algorithms;
mod auth;
mod failure;
mod forward;
mod identities;
mod jump;
mod keys;
mod known_hosts;
mod native;
mod new_hosts;
mod operator;
mod proxy;
mod server_messages;
mod session;
mod socket;
mod trust;
mod watched_stream;

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use russh::Disconnect;
use russh::client::{self, Handle};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{Span, debug};

pub use native::NativeConnection;
pub use new_hosts::NewHosts;
pub use server_messages::account_hint;
pub use session::{IdleSession, Session};
pub use trust::ServerSoftware;

use super::AllowList;
use crate::model::{
    Events, HostKeyCheck, Result, Route, SshOptions, SshServer, Target, Warning, Workstation,
};
use failure::Failure;
use forward::Forwarding;
use known_hosts::KnownHosts;
use new_hosts::HostStates;
use operator::Operator;
use proxy::Proxy;
use server_messages::ServerMessages;
use trust::{ClientHandler, HostKeyFollowUp, KnownKeys};

/// Servers delay their answer to a wrong password, and an agent may wait for a touch.
const MIN_LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
/// A busy sshd drops some new connections unanswered (MaxStartups).
const HANDSHAKE_RETRY_MILLISECONDS: [u64; 3] = [100, 400, 1000];
/// This stays below the ten pending logins at which sshd starts to drop new ones.
const MAX_STARTUPS: usize = 8;

/// Opens SSH connections, and holds what all of a run's connections share.
pub struct Client {
    workstation: Arc<Workstation>,
    allowed: Option<Arc<AllowList>>,
    events: Events,
    operator: Operator,
    known_hosts: KnownHosts,
    host_states: HostStates,
    keys: keys::Keys,
    jump_hosts: jump::JumpHosts,
    /// Limits how many `ProxyCommand`s that run ssh are starting at once, since each logs in to a
    /// jump host by itself.
    startups: Semaphore,
}

/// A connection to a target or a jump host, whose handshake is complete.
struct SshConnection {
    handle: Handle<ClientHandler>,
    last_read: Arc<watched_stream::LastRead>,
    messages: ServerMessages,
    software: ServerSoftware,
    forwards_agent: bool,
    /// The address that was dialled, unless a jump host or a command did that.
    peer: Option<SocketAddr>,
    /// The `ProxyCommand` that carries the connection, which ends when this is dropped.
    _proxy: Option<Proxy>,
}

/// What a connection runs over: a socket, a jump host's tunnel, or a proxy program.
trait ByteStream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> ByteStream for T {}

impl Client {
    pub fn new(
        workstation: Arc<Workstation>,
        allowed: Option<Arc<AllowList>>,
        events: Events,
    ) -> Self {
        Self {
            workstation,
            allowed,
            operator: Operator::new(events.clone()),
            events,
            known_hosts: KnownHosts::default(),
            host_states: HostStates::default(),
            keys: keys::Keys::default(),
            jump_hosts: jump::JumpHosts::default(),
            startups: Semaphore::new(MAX_STARTUPS),
        }
    }

    pub async fn connect(&self, target: &Target, options: &SshOptions) -> Result<Session> {
        let connection = self.open(&options.server).await;
        let connection = connection.map_err(|failure| {
            debug!("cannot connect: {}", failure.for_log());
            failure.into_error(target, &options.server)
        })?;
        Ok(Session::new(connection, options))
    }

    /// Logs out of the jump hosts.
    pub async fn close(&self) {
        self.jump_hosts.close().await;
    }

    /// Connects and logs in. The future is boxed because it is recursive: a jump host is opened in
    /// the same way.
    fn open<'a>(&'a self, server: &'a SshServer) -> BoxFuture<'a, Result<SshConnection, Failure>> {
        async move {
            if server.host.is_empty() {
                return Err(Failure::NoHost);
            }
            for line in &server.provenance {
                debug!("{line}");
            }
            let started = Instant::now();
            let mut connection = self.handshake(server).await?;
            let limit = server.connect_timeout.max(MIN_LOGIN_TIMEOUT);
            let login = auth::log_in(&mut connection.handle, &connection.messages, server, self);
            let outcome = self.operator.timeout_except_prompts(limit, login).await;
            match outcome.unwrap_or(Err(Failure::LoginTimedOut(limit))) {
                Ok(()) => {
                    debug!("logged in to {} ({:.1?} in all)", server.address(), started.elapsed());
                    Ok(connection)
                }
                Err(failure) => Err(failure.with_messages(&connection.messages)),
            }
        }
        .boxed()
    }

    /// Reaches the server and agrees on keys, trying again where another attempt may fare better.
    async fn handshake(&self, server: &SshServer) -> Result<SshConnection, Failure> {
        let known_keys = self.known_hosts.known_keys(server);
        self.known_hosts.log_lookup(server, &known_keys);
        let mut with_certificates = known_keys.has_authority();
        let _guard = match &server.route {
            Route::Command(command) if proxy::is_ssh(command) => self.startups.acquire().await.ok(),
            _ => None,
        };
        let mut pauses = HANDSHAKE_RETRY_MILLISECONDS.into_iter();
        loop {
            match self.try_handshake(server, &known_keys, with_certificates).await {
                // The server may have a plain key of another type that is known.
                Err(Failure::BadCertificate { .. })
                    if with_certificates && known_keys.has_keys() =>
                {
                    debug!("trying again, without asking for a host certificate");
                    with_certificates = false;
                }
                Err(failure) if failure.may_be_overload() => {
                    let pause = pauses.next().ok_or(failure)?;
                    debug!("the server dropped the connection, as a busy sshd does; trying again");
                    sleep(Duration::from_millis(pause + rand::random_range(0..pause))).await;
                }
                outcome => return outcome,
            }
        }
    }

    /// Makes one attempt to reach the server, agree on keys and check its host key.
    async fn try_handshake(
        &self,
        server: &SshServer,
        known_keys: &KnownKeys,
        with_certificates: bool,
    ) -> Result<SshConnection, Failure> {
        let config = Arc::new(client::Config {
            preferred: algorithms::preferred(&server.algorithms, known_keys, with_certificates)?,
            keepalive_interval: Some(server.keepalive.0),
            keepalive_max: server.keepalive.1,
            ..client::Config::default()
        });
        let timed_out = || Failure::TimedOut(server.connect_timeout);
        let mut deadline = Instant::now() + server.connect_timeout;
        let mut peer = None;
        let allowed = self.allowed.as_deref();
        if let Some(allowed) = allowed.filter(|_| !matches!(server.route, Route::Direct(_))) {
            allowed.check_unresolved(&server.host).map_err(Failure::NotAllowed)?;
        }
        let (stream, proxy): (Box<dyn ByteStream>, _) = match &server.route {
            Route::Direct(family) => {
                debug!("connecting to {} directly", server.address());
                let dialled = timeout_at(deadline, socket::dial(server, *family, allowed)).await;
                let socket = dialled.map_err(|_| timed_out())??;
                peer = socket.peer();
                (Box::new(socket), None)
            }
            Route::Jump(jump) => {
                debug!(
                    "connecting to {} through the jump host {}",
                    server.address(),
                    jump.address()
                );
                let tunnel = self.jump_hosts.tunnel(self, jump, server).await?;
                deadline = Instant::now() + server.connect_timeout;
                (Box::new(tunnel), None)
            }
            Route::Command(command) => {
                debug!(
                    "connecting to {} through the ProxyCommand {}",
                    server.address(),
                    proxy::program_name(command)
                );
                let (socket, proxy) = Proxy::start(command, &self.workstation)?;
                (Box::new(socket), Some(proxy))
            }
        };
        let follow_up = Arc::new(OnceLock::new());
        let forwarding = Arc::new(OnceLock::new());
        let software = Arc::new(OnceLock::new());
        let messages = ServerMessages::default();
        let may_ask = server.host_keys.check == HostKeyCheck::Ask;
        let handler = ClientHandler {
            span: Span::current(),
            messages: messages.clone(),
            known_keys: known_keys.clone(),
            check: server.host_keys.check,
            accepted_key: may_ask.then(|| self.host_states.accepted_key(server)).flatten(),
            follow_up: follow_up.clone(),
            forwarding: forwarding.clone(),
            software: software.clone(),
        };
        let stream = watched_stream::WatchedStream::new(stream, &config, messages.clone());
        let last_read = stream.last_read.clone();
        let started = Instant::now();
        let handshake = timeout_at(deadline, client::connect_stream(config, stream, handler)).await;
        if let Some(HostKeyFollowUp::Offer(key)) = follow_up.get() {
            self.host_states.note_unknown(server, key);
        }
        let mut connection = match (handshake.unwrap_or_else(|_| Err(timed_out())), proxy) {
            (Ok(handle), proxy) => SshConnection {
                handle,
                last_read,
                messages,
                software: software.get().copied().unwrap_or(ServerSoftware::Other),
                forwards_agent: false,
                peer,
                _proxy: proxy,
            },
            (Err(failure), Some(proxy)) => {
                return Err(proxy.explain(failure).await.with_messages(&messages));
            }
            (Err(failure), None) => return Err(failure.with_messages(&messages)),
        };
        debug!("the SSH handshake is complete ({:.1?})", started.elapsed());
        match follow_up.get() {
            Some(HostKeyFollowUp::Learn(key)) => {
                self.known_hosts.learn(server, key, &self.events)?
            }
            Some(HostKeyFollowUp::Warn(failure)) => {
                let msg =
                    format!("{}: {failure}; going on, as host-key-check is off", server.address());
                self.events.warn(Warning::new("host_key_ignored", msg));
                // As with ssh, a host that may be an impostor does not get the agent.
                return Ok(connection);
            }
            None if may_ask => self.host_states.note_trusted(server),
            Some(HostKeyFollowUp::Offer(_)) | None => {}
        }
        if let Some(socket) = &server.credentials.forwarded_agent
            && let Some(binding) = connection.handle.agent_session_binding()
        {
            connection.forwards_agent =
                forwarding.set(Forwarding::new(socket.clone(), binding.clone())).is_ok();
            debug!("the agent at {} is forwarded", socket.display());
        }
        Ok(connection)
    }
}

impl SshConnection {
    async fn close(&self, limit: Duration) {
        let goodbye = async {
            let _ = self.handle.disconnect(Disconnect::ByApplication, "", "").await;
            // The message is only queued; the handle closes once it has been written.
            while !self.handle.is_closed() {
                sleep(Duration::from_millis(1)).await;
            }
        };
        let _ = timeout(limit, goodbye).await;
    }
}
