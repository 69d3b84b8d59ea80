//! Carries a bus over NATS. This reconnects by itself, and not through the library, so that a server
//! is checked again each time: one that comes back may have lost its configuration.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_nats::{
    Client, ConnectError, ConnectErrorKind, ConnectOptions, ServerAddr, ServerError, StatusCode,
    Subscriber,
};
use futures_util::StreamExt;
use futures_util::stream::SelectAll;
use secrecy::ExposeSecret;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tracing::debug;

use super::bus::{self, Bus, BusCommand, BusEvent, Carrier, MAX_PACKET_SIZE};
use super::packet::MAX_HEADER_SIZE;
use super::server_settings::{ServerSettings, describe, is_loopback};
use super::{link_failure, refusal};
use crate::model::{Error, Result, describe_io};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
/// A server that has refused us is unlikely to change its mind soon.
const REFUSAL_PAUSE: Duration = Duration::from_secs(5);
/// The library gives a silent server up after three of these.
const PING_INTERVAL: Duration = Duration::from_secs(3);
/// How long a server may keep a command waiting before its connection counts as lost.
const WRITE_TIMEOUT: Duration = Duration::from_secs(20);
const SUBSCRIPTION_CAPACITY: usize = 4096;

/// Who is connecting.
#[derive(Clone, Copy, PartialEq)]
pub enum ServerRole {
    Controller,
    /// A worker also makes sure that the server turns away a client without credentials.
    Worker,
}

/// One connection to a server.
struct Connection {
    client: Client,
    url: String,
    events: mpsc::Receiver<async_nats::Event>,
    messages: SelectAll<Subscriber>,
}

/// Returns a bus whose first event says whether a server could be reached.
pub fn connect(settings: ServerSettings, role: ServerRole) -> Bus {
    let (bus, carrier) = bus::channel();
    let bus = Bus { user: settings.public_user.clone(), ..bus };
    tokio::spawn(carry(settings, role, carrier));
    bus
}

/// Serves the bus until its user has gone.
async fn carry(settings: ServerSettings, role: ServerRole, mut carrier: Carrier) -> Option<()> {
    let mut subjects = Vec::new();
    loop {
        let error = match offline(&mut carrier, &mut subjects, connect_any(&settings, role)).await?
        {
            Ok(connection) => connection.serve(&mut carrier, &mut subjects).await?,
            Err(error) => error,
        };
        debug!("{}", error.msg);
        let pause = if error.is_link_failure() { RECONNECT_PAUSE } else { REFUSAL_PAUSE };
        carrier.events.send(BusEvent::Disconnected(error)).await.ok()?;
        offline(&mut carrier, &mut subjects, sleep(pause)).await?;
    }
}

/// Waits for the future. Meanwhile it notes subscriptions, and drops packets.
async fn offline<T>(
    carrier: &mut Carrier,
    subjects: &mut Vec<String>,
    future: impl Future<Output = T>,
) -> Option<T> {
    let mut future = Box::pin(future);
    loop {
        tokio::select! {
            output = &mut future => return Some(output),
            command = carrier.commands.recv() => {
                if let BusCommand::Subscribe(subject) = command? {
                    subjects.push(subject);
                }
            }
        }
    }
}

/// Connects to the first server that can be used. If none can, returns the last one's error.
async fn connect_any(settings: &ServerSettings, role: ServerRole) -> Result<Connection> {
    let mut outcome = Err(refusal("no NATS server is named"));
    for address in &settings.addresses {
        outcome = Connection::open(settings, address, role).await;
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

impl Connection {
    async fn open(
        settings: &ServerSettings,
        address: &ServerAddr,
        role: ServerRole,
    ) -> Result<Self> {
        let url = describe(address);
        let (event_sender, events) = mpsc::channel(SUBSCRIPTION_CAPACITY);
        let options = with_credentials(anonymous(settings, address), settings).await?;
        let options = options.event_callback(move |event| {
            let _ = event_sender.try_send(event);
            async {}
        });
        let client = dial(options, address).await.map_err(|error| explain(&error, address))?;
        let info = client.server_info();
        // A server can ask for credentials and still let in those who have none, by `no_auth_user`.
        let is_open = !info.auth_required && settings.identity.is_none()
            || role == ServerRole::Worker
                && dial(anonymous(settings, address), address).await.is_ok();
        if is_open {
            let msg = format!("the NATS server at {url} asks for no credentials");
            return Err(refusal(msg).hint(
                "anyone who reaches it could act on the workers' targets; give it users and no \
                 `no_auth_user`, as in `volley manual workers`",
            ));
        }
        if info.max_payload < 2 * MAX_HEADER_SIZE {
            let msg = format!(
                "the NATS server at {url} takes only {} bytes in a message",
                info.max_payload
            );
            return Err(refusal(msg).hint("raise its `max_payload`"));
        }
        debug!("connected to the NATS server at {url}, version {}", info.version);
        Ok(Self { client, url, events, messages: SelectAll::new() })
    }

    /// Carries packets until the connection is lost. Returns `None` if the bus's user goes first.
    async fn serve(mut self, carrier: &mut Carrier, subjects: &mut Vec<String>) -> Option<Error> {
        let max_packet_size = self.client.max_payload().min(MAX_PACKET_SIZE);
        carrier.max_packet_size.store(max_packet_size, Ordering::Relaxed);
        let mut is_up = true;
        for subject in subjects.iter() {
            is_up &= self.execute(BusCommand::Subscribe(subject.clone())).await;
        }
        carrier.events.send(BusEvent::Connected).await.ok()?;
        while is_up {
            let event = tokio::select! {
                event = self.events.recv() => match event {
                    None | Some(async_nats::Event::Disconnected | async_nats::Event::Closed) => break,
                    Some(async_nats::Event::ServerError(ServerError::Other(text))) => {
                        forbidden_subject(&text).map(BusEvent::Forbidden)
                    }
                    Some(_) => None,
                },
                command = carrier.commands.recv() => {
                    let command = command?;
                    if let BusCommand::Subscribe(subject) = &command {
                        subjects.push(subject.clone());
                    }
                    is_up = self.execute(command).await;
                    None
                }
                Some(message) = self.messages.next() => {
                    let subject = message.subject.to_string();
                    Some(match message.status {
                        Some(StatusCode::NO_RESPONDERS) => BusEvent::NoResponders(subject),
                        _ => BusEvent::Message { subject, payload: message.payload },
                    })
                }
            };
            if let Some(event) = event {
                carrier.events.send(event).await.ok()?;
            }
        }
        let msg = format!("the connection to the NATS server at {} was lost", self.url);
        Some(link_failure(msg).hint("check that server, and the network on the way to it"))
    }

    /// Returns whether the connection is still of use.
    async fn execute(&mut self, command: BusCommand) -> bool {
        let Self { client, messages, .. } = self;
        let execute = async {
            match command {
                BusCommand::Subscribe(subject) => {
                    client.subscribe(subject).await.map(|it| messages.push(it)).is_ok()
                }
                // A packet that is refused is lost like any other.
                BusCommand::Publish { subject, reply, payload } => {
                    let _ = match reply {
                        Some(reply) => client.publish_with_reply(subject, reply, payload).await,
                        None => client.publish(subject, payload).await,
                    };
                    true
                }
                BusCommand::Flush(_flushed) => client.flush().await.is_ok(),
            }
        };
        timeout(WRITE_TIMEOUT, execute).await == Ok(true)
    }
}

/// Returns the options of a client that has no credentials.
fn anonymous(settings: &ServerSettings, address: &ServerAddr) -> ConnectOptions {
    let options = ConnectOptions::new()
        .name("volley")
        .require_tls(!is_loopback(address))
        .ignore_discovered_servers()
        .connection_timeout(CONNECT_TIMEOUT)
        .ping_interval(PING_INTERVAL)
        .subscription_capacity(SUBSCRIPTION_CAPACITY);
    settings.ca.iter().fold(options, |options, ca| options.add_root_certificates(ca.clone()))
}

async fn with_credentials(
    mut options: ConnectOptions,
    settings: &ServerSettings,
) -> Result<ConnectOptions> {
    let unreadable = |variable: &str, error: std::io::Error| {
        refusal(format!("the file of {variable} cannot be used: {}", describe_io(&error)))
            .hint("give the path of a file that you can read, in the format that NATS takes")
    };
    let (cert, key) = settings.identity.clone().unzip();
    for (variable, path) in [("NATS_CA", &settings.ca), ("NATS_CERT", &cert), ("NATS_KEY", &key)] {
        path.as_ref()
            .map(std::fs::File::open)
            .transpose()
            .map_err(|error| unreadable(variable, error))?;
    }
    if let Some((cert, key)) = cert.zip(key) {
        options = options.add_client_certificate(cert, key);
    }
    if let Some(path) = &settings.creds {
        options = options
            .credentials_file(path)
            .await
            .map_err(|error| unreadable("NATS_CREDS", error))?;
    }
    let [user, password] = [&settings.user, &settings.password]
        .map(|it| it.as_ref().map(|it| it.expose_secret().to_owned()));
    Ok(match (user, password) {
        (Some(user), Some(password)) => options.user_and_password(user, password),
        (Some(token), None) => options.token(token),
        (None, _) => options,
    })
}

/// Connects once. The library cannot be kept from reconnecting, so it is made to wait with that
/// until the client has long been dropped.
async fn dial(options: ConnectOptions, address: &ServerAddr) -> Result<Client, ConnectError> {
    let has_connected = Arc::new(AtomicBool::new(false));
    let is_reconnect = has_connected.clone();
    let delay = move |_| {
        if is_reconnect.load(Ordering::Relaxed) { WRITE_TIMEOUT * 2 } else { Duration::ZERO }
    };
    let connecting =
        options.max_reconnects(1).reconnect_delay_callback(delay).connect(address.clone());
    let client = timeout(CONNECT_TIMEOUT * 2, connecting).await;
    has_connected.store(true, Ordering::Relaxed);
    client.map_err(|_| ConnectError::from(ConnectErrorKind::TimedOut))?
}

fn explain(error: &ConnectError, address: &ServerAddr) -> Error {
    let url = describe(address);
    let msg = format!("cannot connect to the NATS server at {url}: {error}");
    match error.kind() {
        ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
            refusal(format!("the NATS server at {url} has refused the login"))
                .hint("check NATS_USER and NATS_PASSWORD, or NATS_CREDS, or NATS_CERT and NATS_KEY")
        }
        // The library's own words for this are about its API.
        ConnectErrorKind::Tls if msg.contains("does not offer it") => {
            refusal(format!("the NATS server at {url} does not offer TLS")).hint(TLS_HINT)
        }
        ConnectErrorKind::Tls | ConnectErrorKind::Configuration => refusal(msg).hint(TLS_HINT),
        _ if is_loopback(address) => {
            link_failure(msg).hint("check NATS_URL, and that the server is running")
        }
        _ => link_failure(msg)
            .hint(format!("check NATS_URL, and that the server is running; {TLS_HINT}")),
    }
}

const TLS_HINT: &str = "beyond loopback it must offer TLS, with a certificate for that name from an \
                        authority that this machine or NATS_CA knows";

/// Returns the subject in an error such as `Permissions Violation for Publish to "a.b"`.
fn forbidden_subject(error: &str) -> Option<String> {
    let subject = error.split('"').nth(1)?;
    error.to_lowercase().contains("permissions violation").then(|| subject.to_owned())
}
