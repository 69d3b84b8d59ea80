//! SSH, on russh. Nothing outside this folder names that crate.

mod algorithms;
mod auth;
mod failure;
mod forward;
mod identities;
mod jump;
mod keys;
mod known_hosts;
mod native;
mod operator;
mod proxy;
mod remarks;
mod session;
mod socket;
mod stall;
mod trust;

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

pub use native::Native;
pub use remarks::account_hint;
pub use session::{IdleSession, Session};
pub use trust::ServerSoftware;

use crate::model::{Events, Result, Route, SshOptions, SshServer, Target, Warning, Workstation};
use failure::Failure;
use forward::Forwarding;
use known_hosts::KnownHosts;
use operator::Operator;
use proxy::Proxy;
use remarks::Remarks;
use trust::{Doubt, Records, Verifier};

/// Servers delay their answer to a wrong password, and an agent may wait for a touch.
const MIN_LOGIN_TIME: Duration = Duration::from_secs(30);
/// A busy sshd drops some new connections unanswered (MaxStartups).
const HANDSHAKE_RETRY_MILLISECONDS: [u64; 3] = [100, 400, 1000];
/// Below the ten at which sshd starts to drop them.
const MAX_STARTUPS: usize = 8;

pub struct Client {
    workstation: Arc<Workstation>,
    events: Events,
    operator: Operator,
    known_hosts: KnownHosts,
    keys: keys::Keys,
    jumps: jump::Jumps,
    /// For the ssh programs that each log in to a jump host by themselves.
    startups: Semaphore,
}

/// A connection, and the program that carries it.
struct Link {
    handle: Handle<Verifier>,
    heard: Arc<stall::Heard>,
    remarks: Remarks,
    software: ServerSoftware,
    forwards_agent: bool,
    /// The address that was dialled, unless a jump host or a command did that.
    peer: Option<SocketAddr>,
    _proxy: Option<Proxy>,
}

trait Wire: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Wire for T {}

impl Client {
    pub fn new(workstation: Arc<Workstation>, events: Events) -> Self {
        Self {
            workstation,
            operator: Operator::new(events.clone()),
            events,
            known_hosts: KnownHosts::default(),
            keys: keys::Keys::default(),
            jumps: jump::Jumps::default(),
            startups: Semaphore::new(MAX_STARTUPS),
        }
    }

    pub async fn connect(&self, target: &Target, options: &SshOptions) -> Result<Session> {
        let link = self.open(&options.server).await;
        let link = link.map_err(|failure| {
            debug!("cannot connect: {}", failure.for_log());
            failure.into_error(target, &options.server)
        })?;
        Ok(Session::new(link, options))
    }

    /// Logs out of the jump hosts.
    pub async fn close(&self) {
        self.jumps.close().await;
    }

    /// Boxed, since a jump host is opened in the same way.
    fn open<'a>(&'a self, server: &'a SshServer) -> BoxFuture<'a, Result<Link, Failure>> {
        async move {
            if server.host.is_empty() {
                return Err(Failure::NoHost);
            }
            for line in &server.provenance {
                debug!("{line}");
            }
            let started = Instant::now();
            let mut link = self.handshake(server).await?;
            let limit = server.connect_timeout.max(MIN_LOGIN_TIME);
            let login = auth::log_in(&mut link.handle, &link.remarks, server, self);
            let outcome = self.operator.allowing_for_questions(limit, login).await;
            match outcome.unwrap_or(Err(Failure::LoginTimedOut(limit))) {
                Ok(()) => {
                    debug!("logged in to {} ({:.1?} in all)", server.address(), started.elapsed());
                    Ok(link)
                }
                Err(failure) => Err(failure.with_remarks(&link.remarks)),
            }
        }
        .boxed()
    }

    async fn handshake(&self, server: &SshServer) -> Result<Link, Failure> {
        let records = self.known_hosts.records(server);
        self.known_hosts.log_lookup(server, &records);
        let mut with_certificates = records.has_authority();
        let _turn = match &server.route {
            Route::Command(command) if proxy::is_ssh(command) => self.startups.acquire().await.ok(),
            _ => None,
        };
        let mut pauses = HANDSHAKE_RETRY_MILLISECONDS.into_iter();
        loop {
            match self.greet(server, &records, with_certificates).await {
                // It may have a plain key of another type that is known.
                Err(Failure::BadCertificate { .. }) if with_certificates && records.has_keys() => {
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

    /// One attempt to reach the server and agree on keys.
    async fn greet(
        &self,
        server: &SshServer,
        records: &Records,
        with_certificates: bool,
    ) -> Result<Link, Failure> {
        let config = Arc::new(client::Config {
            preferred: algorithms::preferred(&server.algorithms, records, with_certificates)?,
            keepalive_interval: Some(server.keepalive.0),
            keepalive_max: server.keepalive.1,
            ..client::Config::default()
        });
        let timed_out = || Failure::TimedOut(server.connect_timeout);
        let mut deadline = Instant::now() + server.connect_timeout;
        let mut peer = None;
        let (wire, proxy): (Box<dyn Wire>, _) = match &server.route {
            Route::Direct(family) => {
                debug!("connecting to {} directly", server.address());
                let dialled = timeout_at(deadline, socket::dial(server, *family)).await;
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
                let tunnel = self.jumps.tunnel(self, jump, server).await?;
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
        let doubt = Arc::new(OnceLock::new());
        let forwarding = Arc::new(OnceLock::new());
        let software = Arc::new(OnceLock::new());
        let remarks = Remarks::default();
        let verifier = Verifier {
            span: Span::current(),
            remarks: remarks.clone(),
            records: records.clone(),
            check: server.host_keys.check,
            doubt: doubt.clone(),
            forwarding: forwarding.clone(),
            software: software.clone(),
        };
        let wire = stall::Impatient::new(wire, &config, remarks.clone());
        let heard = wire.heard.clone();
        let started = Instant::now();
        let greeted = timeout_at(deadline, client::connect_stream(config, wire, verifier)).await;
        let mut link = match (greeted.unwrap_or_else(|_| Err(timed_out())), proxy) {
            (Ok(handle), proxy) => Link {
                handle,
                heard,
                remarks,
                software: software.get().copied().unwrap_or(ServerSoftware::Other),
                forwards_agent: false,
                peer,
                _proxy: proxy,
            },
            (Err(failure), Some(proxy)) => {
                return Err(proxy.explain(failure).await.with_remarks(&remarks));
            }
            (Err(failure), None) => return Err(failure.with_remarks(&remarks)),
        };
        debug!("the SSH handshake is complete ({:.1?})", started.elapsed());
        match doubt.get() {
            Some(Doubt::New(key)) => self.known_hosts.learn(server, key, &self.events)?,
            Some(Doubt::Overlooked(failure)) => {
                let msg =
                    format!("{}: {failure}; going on, as host-key-check is off", server.address());
                self.events.warn(Warning::new("host_key_ignored", msg));
                // As with ssh, a host that may be an impostor does not get the agent.
                return Ok(link);
            }
            None => {}
        }
        if let Some(socket) = &server.credentials.forwarded_agent
            && let Some(binding) = link.handle.agent_session_binding()
        {
            link.forwards_agent =
                forwarding.set(Forwarding::new(socket.clone(), binding.clone())).is_ok();
            debug!("the agent at {} is forwarded", socket.display());
        }
        Ok(link)
    }
}

impl Link {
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
