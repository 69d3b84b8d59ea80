//! SSH, on russh. Nothing outside this folder names that crate.

mod algorithms;
mod auth;
mod failure;
mod known_hosts;
mod session;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use russh::client::{self, Handle};
use russh::keys::PublicKeyOrCertificate;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

pub use session::Session;

use crate::model::{Result, SshOptions, Target, Workstation};
use failure::Failure;
use known_hosts::{KnownHosts, Records};

/// A link that stays silent for a minute is dead.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(15);
const KEEPALIVE_MISSES: usize = 3;
/// Servers delay their answer to a wrong password, and an agent may wait for a touch.
const MIN_LOGIN_TIME: Duration = Duration::from_secs(30);
/// A busy sshd drops some new connections unanswered (MaxStartups).
const HANDSHAKE_RETRY_MILLISECONDS: [u64; 3] = [100, 400, 1000];

pub struct Client {
    workstation: Arc<Workstation>,
    known_hosts: OnceLock<KnownHosts>,
    keys: auth::Keys,
}

/// Judges the server's key. Without records to go by, checking is off.
pub struct Verifier(Option<Records>);

impl client::Handler for Verifier {
    type Error = Failure;

    async fn check_server_key(&mut self, key: &PublicKeyOrCertificate) -> Result<bool, Failure> {
        match (&self.0, key) {
            (None, _) => Ok(true),
            (Some(records), PublicKeyOrCertificate::PublicKey { key, .. }) => {
                records.verify(key).map(|()| true)
            }
            // Never asked for.
            (Some(_), PublicKeyOrCertificate::Certificate(_)) => Ok(false),
        }
    }
}

impl Client {
    pub fn new(workstation: Arc<Workstation>) -> Self {
        Self { workstation, known_hosts: OnceLock::new(), keys: auth::Keys::default() }
    }

    pub async fn connect(&self, target: &Target, options: &SshOptions) -> Result<Session> {
        self.open(target, options).await.map_err(|failure| failure.into_error(target, options))
    }

    async fn open(&self, target: &Target, options: &SshOptions) -> Result<Session, Failure> {
        let host = target.host.as_deref().ok_or(Failure::NoHost)?;
        let records = options.host_key_check.then(|| {
            let known = self.known_hosts.get_or_init(|| KnownHosts::load(&self.workstation.home));
            known.records(host, options.port)
        });
        let config = Arc::new(client::Config {
            preferred: algorithms::preferred(&options.algorithms, records.as_ref())?,
            keepalive_interval: Some(KEEPALIVE_INTERVAL),
            keepalive_max: KEEPALIVE_MISSES,
            ..client::Config::default()
        });
        let mut handle =
            timeout(options.connect_timeout, handshake(host, options.port, config, records))
                .await
                .map_err(|_| Failure::TimedOut(options.connect_timeout))??;
        let login_time = options.connect_timeout.max(MIN_LOGIN_TIME);
        timeout(login_time, auth::log_in(&mut handle, options, &self.keys, &self.workstation))
            .await
            .map_err(|_| Failure::LoginTimedOut(login_time))??;
        Ok(Session::new(handle, options))
    }
}

async fn handshake(
    host: &str,
    port: u16,
    config: Arc<client::Config>,
    records: Option<Records>,
) -> Result<Handle<Verifier>, Failure> {
    let addresses: Vec<_> =
        tokio::net::lookup_host((host, port)).await.map_err(Failure::Lookup)?.collect();
    let mut pauses = HANDSHAKE_RETRY_MILLISECONDS.into_iter();
    loop {
        let stream =
            TcpStream::connect(addresses.as_slice()).await.map_err(Failure::Unreachable)?;
        stream.set_nodelay(true).map_err(Failure::Unreachable)?;
        let outcome =
            client::connect_stream(config.clone(), stream, Verifier(records.clone())).await;
        match (&outcome, pauses.next()) {
            (Err(Failure::Dropped), Some(pause)) => {
                sleep(Duration::from_millis(pause + rand::random_range(0..pause))).await;
            }
            _ => return outcome,
        }
    }
}
