//! Carries operations to one listener, logging on again when a connection has gone. Shells outlive
//! connections, so any connection will do for any operation.

use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::{debug, trace};

use super::failure::Failure;
use super::http::Address;
use super::logon::{AuthenticatedConnection, Credentials};
use super::reply::{self, Reply};
use super::request::{OPERATION_TIMEOUT, Operation, Request};

/// The time that the network gets, on top of the time that the listener may take.
const NETWORK_TIMEOUT: Duration = Duration::from_secs(10);
/// A command that has been started is waited for through an outage of this many `connect-timeout`s.
const OUTAGE_FACTOR: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

/// A target's WinRM service, and the connections to it.
pub struct Listener {
    address: Address,
    credentials: Credentials,
    /// The connections that no request is using. A request takes one out, so that a request which
    /// is cancelled takes its connection with it.
    idle: Mutex<Vec<AuthenticatedConnection>>,
}

/// Why an operation failed, and whether it may have had an effect.
pub struct CallError {
    pub failure: Failure,
    /// This is `false` only if the request is known not to have reached the listener.
    pub sent: bool,
}

impl Listener {
    pub async fn open(address: Address, credentials: Credentials) -> Result<Self, Failure> {
        let connection = AuthenticatedConnection::open(&address, &credentials).await?;
        Ok(Self { address, credentials, idle: Mutex::new(vec![connection]) })
    }

    pub fn peer(&self) -> Option<SocketAddr> {
        self.address.peer.get().copied()
    }

    pub fn connect_timeout(&self) -> Duration {
        self.address.connect_timeout
    }

    /// Carries out an operation, and repeats it after a transient failure where that is safe.
    pub async fn call(&self, operation: Operation<'_>) -> Result<Reply, CallError> {
        let outage = self.address.connect_timeout * OUTAGE_FACTOR;
        // How often it may be repeated when its reply is lost, and how long a connection is sought.
        let (mut repeats, reconnect_time) = match operation {
            // The session must learn that a shell may have been left behind.
            Operation::Create => (0, Duration::ZERO),
            Operation::Send { .. } => (0, outage),
            // A Receive that is repeated under the same message id is given the same output.
            Operation::Receive { .. } => (5, outage),
            // A command does nothing until it has input, and the others can only happen once.
            _ => (2, Duration::ZERO),
        };
        let request = operation.request(&self.address.url());
        let mut pauses = pauses();
        let mut give_up = None;
        loop {
            let error = match self.attempt(&request).await {
                Err(error) if error.failure.is_transient() => error,
                outcome => return outcome,
            };
            let give_up = *give_up.get_or_insert_with(|| Instant::now() + reconnect_time);
            match error.sent {
                true if repeats > 0 => repeats -= 1,
                false if Instant::now() < give_up => {}
                _ => return Err(error),
            }
            debug!("WS-Man {}: trying again", request.operation);
            sleep(pauses.next().unwrap_or_default()).await;
        }
    }

    async fn attempt(&self, request: &Request) -> Result<Reply, CallError> {
        let idle = self.idle().pop();
        if let Some(mut connection) = idle
            && connection.is_open(NETWORK_TIMEOUT).await
        {
            match self.exchange(connection, request).await {
                Err(CallError { failure: Failure::LogonExpired, .. }) => debug!("logging on again"),
                outcome => return outcome,
            }
        }
        let connection = AuthenticatedConnection::open(&self.address, &self.credentials)
            .await
            .map_err(|failure| {
                debug!("cannot connect again: {failure}");
                // This listener has answered plain HTTP before.
                let is_plain = matches!(failure, Failure::NotPlain);
                CallError {
                    failure: if is_plain { Failure::Dropped } else { failure },
                    sent: false,
                }
            });
        self.exchange(connection?, request).await
    }

    async fn exchange(
        &self,
        mut connection: AuthenticatedConnection,
        request: &Request,
    ) -> Result<Reply, CallError> {
        // A slow network needs time for a large request: a second more for every 16 KiB.
        let travel = NETWORK_TIMEOUT + Duration::from_secs(request.envelope.len() as u64 >> 14);
        let xml = connection.call(request, OPERATION_TIMEOUT + travel).await;
        match xml.and_then(|xml| reply::parse(&xml, request)) {
            Ok(answer) => {
                self.idle().push(connection);
                answer.map_err(|fault| {
                    // A fault's message is part of the body, and may quote the request.
                    trace!(
                        "WS-Man {}: fault {}",
                        request.operation,
                        fault.code.unwrap_or_default()
                    );
                    CallError { failure: Failure::Fault(fault), sent: true }
                })
            }
            Err(failure) => {
                debug!("WS-Man {} failed: {failure}", request.operation);
                // Whatever ended this connection may have ended the others.
                self.idle().clear();
                Err(CallError { failure, sent: true })
            }
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<AuthenticatedConnection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns an endless series of growing pauses, for use between attempts.
pub fn pauses() -> impl Iterator<Item = Duration> {
    std::iter::successors(Some(FIRST_PAUSE), |pause| Some(LONGEST_PAUSE.min(*pause * 2)))
}
