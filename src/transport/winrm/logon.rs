//! Logs on over an HTTP connection, and then protects each message as that logon requires.

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use hyper::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use secrecy::ExposeSecret;
use tracing::{debug, trace};

use super::failure::Failure;
use super::http::{Address, Connection, Post, Response, SOAP};
use super::ntlm::Ntlm;
use super::request::Request;
use super::{gssapi, kerberos, sealing};
use crate::model::Secret;

/// A host may have to ask a domain controller, and delays its answer to a wrong password.
const MIN_LOGON_TIMEOUT: Duration = Duration::from_secs(30);

/// A Windows user and its password.
#[derive(Clone)]
pub struct Account {
    pub user: String,
    pub password: Secret,
}

impl Account {
    /// Returns the user without the `.\` that Windows users write for a local account.
    pub fn local_name(&self) -> &str {
        self.user.strip_prefix(".\\").unwrap_or(&self.user)
    }
}

/// The way to log on, with what that needs.
pub enum Credentials {
    Ntlm(Account),
    Basic(Account),
    Kerberos(kerberos::Identity),
}

/// What a logon leaves behind for authenticating or sealing each request.
enum Security {
    /// The header that goes with every request.
    Basic(Secret),
    Ntlm(Box<Ntlm>),
    Kerberos(gssapi::Context),
}

/// A connection that has logged on. It carries one message at a time, and must be dropped after any
/// failure, since the two ends may then disagree on the state of their ciphers.
pub struct AuthenticatedConnection {
    connection: Connection,
    security: Security,
}

impl AuthenticatedConnection {
    pub async fn open(address: &Address, credentials: &Credentials) -> Result<Self, Failure> {
        debug!("connecting to {}", address.url());
        let started = Instant::now();
        let mut connection = Connection::open(address).await?;
        let binding = connection.binding.clone();
        let time_limit = address.connect_timeout.max(MIN_LOGON_TIMEOUT);
        let opening_failure = |failure| match failure {
            Failure::Dropped | Failure::BadReply(_) if address.tls.is_none() => Failure::NotPlain,
            other => other,
        };
        let security = match credentials {
            Credentials::Basic(account) => {
                debug!("Basic: each request will log on as {}", account.user);
                let pair = format!("{}:{}", account.local_name(), account.password.expose_secret());
                Security::Basic(format!("Basic {}", BASE64_STANDARD.encode(pair)).into())
            }
            Credentials::Ntlm(account) => {
                debug!("NTLM: logging on as {}", account.user);
                let mut ntlm = Ntlm::new(account, binding.as_deref())?;
                let first = ntlm.negotiate()?;
                let response = offer(&mut connection, "Negotiate", &first, address.connect_timeout)
                    .await
                    .map_err(opening_failure)?;
                let challenge = token(&response).ok_or_else(|| not_offered(&response, "NTLM"))?;
                let answer = ntlm.authenticate(&challenge)?;
                if offer(&mut connection, "Negotiate", &answer, time_limit).await?.status != 200 {
                    return Err(Failure::Denied);
                }
                Security::Ntlm(Box::new(ntlm))
            }
            Credentials::Kerberos(identity) => {
                let (mut context, first) =
                    identity.begin(&address.host, binding, time_limit).await?;
                let response = offer(&mut connection, "Kerberos", &first, time_limit)
                    .await
                    .map_err(opening_failure)?;
                if response.status != 200 {
                    return Err(refusal(&response, "Kerberos", Failure::TicketRefused));
                }
                let proof = token(&response).unwrap_or_default();
                context.finish(&proof).map_err(|_| {
                    Failure::BadReply("it does not prove that it is the host that was asked for")
                })?;
                Security::Kerberos(context)
            }
        };
        debug!("the connection is ready ({:.1?} in all)", started.elapsed());
        Ok(Self { connection, security })
    }

    pub async fn is_open(&mut self, time_limit: Duration) -> bool {
        self.connection.is_open(time_limit).await
    }

    /// Sends a request, and returns the reply's XML, which may be a SOAP fault.
    pub async fn call(
        &mut self,
        request: &Request,
        time_limit: Duration,
    ) -> Result<Bytes, Failure> {
        let envelope = request.envelope.as_str();
        let seals = self.connection.binding.is_none();
        let (content_type, body) =
            if seals { self.seal(envelope)? } else { (SOAP.into(), envelope.into()) };
        let authorization = match &self.security {
            Security::Basic(header) => Some(header.expose_secret()),
            _ => None,
        };
        let size = body.len();
        let started = Instant::now();
        let post = Post { authorization, content_type: &content_type, body: body.into() };
        let response = self.connection.post(post, time_limit).await?;
        trace!(
            "WS-Man {}: sent {size} bytes, received {} bytes with HTTP {} ({:.1?})",
            request.operation,
            response.body.len(),
            response.status,
            started.elapsed()
        );
        let is = |kind: &str| {
            let found = response.headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
            found.is_some_and(|found| found.to_ascii_lowercase().starts_with(kind))
        };
        match response.status {
            401 if authorization.is_some() => Err(refusal(&response, "Basic", Failure::Denied)),
            401 => Err(Failure::LogonExpired),
            500 if seals && response.body.is_empty() => Err(Failure::EncryptionDemanded),
            200 | 400 | 500 if seals && is("multipart/encrypted") => self.unseal(&response.body),
            200 | 400 | 500 if !seals && is("application/soap+xml") => Ok(response.body),
            200 if seals => Err(Failure::BadReply("it is not encrypted")),
            200 => Err(Failure::BadReply("it is not SOAP")),
            status => Err(Failure::Status(status)),
        }
    }

    fn seal(&mut self, envelope: &str) -> Result<(String, Vec<u8>), Failure> {
        let (protocol, sealed) = match &mut self.security {
            Security::Basic(_) => return Err(Failure::BasicWithoutTls),
            Security::Ntlm(ntlm) => ("SPNEGO", ntlm.seal(envelope.into())),
            Security::Kerberos(context) => ("Kerberos", context.seal(envelope.into())),
        };
        // A Kerberos context stops working when its ticket expires.
        let sealed = sealed.ok_or(Failure::LogonExpired)?;
        Ok((sealing::content_type(protocol), sealing::wrap(protocol, &sealed)))
    }

    fn unseal(&mut self, body: &[u8]) -> Result<Bytes, Failure> {
        let clear = sealing::unwrap(body).and_then(|sealed| match &mut self.security {
            Security::Basic(_) => None,
            Security::Ntlm(ntlm) => ntlm.unseal(sealed),
            Security::Kerberos(context) => context.unseal(sealed),
        });
        clear.map(Bytes::from).ok_or(Failure::BadReply("it was altered on the way"))
    }
}

/// Sends one token of a logon. The request has no body, as there is no key yet to seal one with.
async fn offer(
    connection: &mut Connection,
    scheme: &str,
    token: &[u8],
    time_limit: Duration,
) -> Result<Response, Failure> {
    let header = format!("{scheme} {}", BASE64_STANDARD.encode(token));
    let post = Post { authorization: Some(&header), content_type: SOAP, body: Bytes::new() };
    let started = Instant::now();
    let response = connection.post(post, time_limit).await?;
    debug!(
        "logon: the listener answered {scheme} with HTTP {} ({:.1?})",
        response.status,
        started.elapsed()
    );
    match response.status {
        200 | 401 => Ok(response),
        // With TLS a body was expected, and some listeners say so once they have accepted the logon.
        400 if connection.binding.is_some() => Ok(Response { status: 200, ..response }),
        500 if response.body.is_empty() => Err(Failure::EncryptionDemanded),
        status => Err(Failure::Status(status)),
    }
}

/// Returns the schemes that a response names, each with the text that follows it.
fn challenges(response: &Response) -> impl Iterator<Item = (&str, &str)> {
    let headers = response.headers.get_all(WWW_AUTHENTICATE).iter();
    let parts = headers.filter_map(|it| it.to_str().ok()).flat_map(|it| it.split(','));
    parts.map(str::trim).map(|part| part.split_once(' ').unwrap_or((part, "")))
}

fn token(response: &Response) -> Option<Vec<u8>> {
    let mut tokens = challenges(response).filter(|(_, token)| !token.is_empty());
    tokens.find_map(|(_, token)| BASE64_STANDARD.decode(token).ok())
}

/// Explains a refused logon: the listener does not offer `scheme`, or else the cause is
/// `otherwise`.
fn refusal(response: &Response, scheme: &'static str, otherwise: Failure) -> Failure {
    let offered = Vec::from_iter(challenges(response));
    if offered.is_empty() || offered.iter().any(|(name, _)| name.eq_ignore_ascii_case(scheme)) {
        otherwise
    } else {
        not_offered(response, scheme)
    }
}

fn not_offered(response: &Response, wanted: &'static str) -> Failure {
    let offered = Vec::from_iter(challenges(response).map(|(name, _)| name).take(8)).join(", ");
    if offered.is_empty() {
        return Failure::BadReply("it asks for no logon, as WinRM would");
    }
    Failure::NotOffered { wanted, offered }
}
