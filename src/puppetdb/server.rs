//! Makes one request to one server, and says how far a request that failed has got.
//!
//! No redirect is followed, so the credentials reach only the addresses in the settings. Each
//! request has a connection of its own, so a failure to connect proves that nothing was sent.

use std::error::Error as StdError;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use percent_encoding::percent_decode_str;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Body, Client, Response, StatusCode, Url, redirect};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_rustls::rustls::{self, AlertDescription, ClientConfig};
use tracing::debug;

use super::puppetdb_error;
use super::settings::{Settings, is_https};
use crate::model::secret::{SecretKind, SharedSecrets};
use crate::model::{Json, MAX_VALUES, Result, count_json_values, may_name_a_secret};

const TOKEN_HEADER: &str = "x-authentication";
/// The most bytes that an answer may have.
pub const MAX_ANSWER: usize = 128 << 20;
/// How much is read of a refusal's explanation, and how many of its characters are shown.
const MAX_EXPLANATION: usize = 64 << 10;
const SHOWN_CHARACTERS: usize = 1000;
/// A whole request may take this many times `read_timeout`, so that a trickle comes to an end.
const READ_TIMEOUTS_PER_REQUEST: u32 = 10;
const NETWORK_HINT: &str = "check that PuppetDB is running, and that `server_urls` is right";
const NARROWER_HINT: &str = "ask for less, with a narrower query or with fewer fields";

/// One of an instance's servers.
pub struct Server {
    client: Client,
    url: Url,
    headers: HeaderMap,
    token: Option<HeaderValue>,
    has_certificate: bool,
    /// Whether the server has refused the token, and taken the certificate alone.
    has_refused_token: AtomicBool,
    connect_timeout: Duration,
    read_timeout: Duration,
    secrets: SharedSecrets,
}

/// Why a request has no usable answer.
pub struct Failure {
    pub stage: Stage,
    /// A clause that follows the server's address.
    pub why: String,
    pub hint: &'static str,
}

/// How far a request got before it failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// The server has not seen the request.
    Unsent,
    /// The server has turned the request down with this status, and has not carried it out.
    Refused(StatusCode),
    /// The link or the server has failed, and the request may have been carried out.
    Unanswered,
    /// The server has reported success, with an answer that cannot be used.
    Unusable,
}

impl Server {
    /// Prepares requests to `url`. The credentials become secrets of the run.
    pub fn new(
        url: &Url,
        settings: &Settings,
        tls: ClientConfig,
        token: Option<&HeaderValue>,
        secrets: &SharedSecrets,
    ) -> Result<Self> {
        let mut builder = Client::builder()
            .user_agent(concat!("volley/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(tls)
            .redirect(redirect::Policy::none())
            .pool_max_idle_per_host(0)
            .connect_timeout(settings.connect_timeout);
        // A proxy could read a plain request, and would take a loopback address for its own.
        if !is_https(url) || is_loopback(url) {
            builder = builder.no_proxy();
        }
        let client = builder.build().map_err(|error| {
            let msg = format!("cannot set up requests to PuppetDB: {}", describe(&error));
            puppetdb_error(msg, "check the proxy variables in your environment")
        })?;
        secrets.learn(SecretKind::Login, credentials(url, &settings.headers, token));
        // Nobody has asked for the user's own token to cross a network in clear text.
        let is_exposed = settings.is_default_token && !is_https(url) && !is_loopback(url);
        Ok(Self {
            client,
            url: url.clone(),
            headers: settings.headers.clone(),
            token: token.filter(|_| !is_exposed).cloned(),
            has_certificate: settings.cert.is_some(),
            has_refused_token: AtomicBool::new(false),
            connect_timeout: settings.connect_timeout,
            read_timeout: settings.read_timeout,
            secrets: secrets.clone(),
        })
    }

    /// Returns the server's address for messages, without any login.
    pub fn address(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.base_path())
    }

    /// Returns the server's host and port.
    pub fn host(&self) -> String {
        let port = self.url.port_or_known_default().unwrap_or_default();
        format!("{}:{port}", self.url.host_str().unwrap_or_default())
    }

    fn base_path(&self) -> &str {
        self.url.path().trim_end_matches('/')
    }

    /// Posts JSON to `path`, and returns the answer. If the server refuses the token, it is offered
    /// the certificate alone, as Bolt does.
    pub async fn post(
        &self,
        path: &str,
        parameters: &[(&str, &str)],
        body: &Bytes,
    ) -> Result<Json, Failure> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{path}", self.base_path()));
        if !parameters.is_empty() {
            url.query_pairs_mut().extend_pairs(parameters);
        }
        debug!("PuppetDB: posting to {}{path}", self.address());
        let token = self.token.as_ref().filter(|_| !self.has_refused_token.load(Ordering::Relaxed));
        match self.post_once(&url, body, token).await {
            Err(Failure { stage: Stage::Refused(StatusCode::UNAUTHORIZED), .. })
                if token.is_some() && self.has_certificate =>
            {
                debug!("PuppetDB: the token was refused; trying the certificate alone");
                let answer = self.post_once(&url, body, None).await?;
                self.has_refused_token.store(true, Ordering::Relaxed);
                Ok(answer)
            }
            outcome => outcome,
        }
    }

    async fn post_once(
        &self,
        url: &Url,
        body: &Bytes,
        token: Option<&HeaderValue>,
    ) -> Result<Json, Failure> {
        let exchange = async {
            let response = self.send(url, body, token).await?;
            match response.status() {
                StatusCode::OK => self.read(response, MAX_ANSWER).await,
                status => {
                    Err(self.refusal(status, self.read(response, MAX_EXPLANATION).await.ok()))
                }
            }
        };
        let limit = self.connect_timeout + self.read_timeout * READ_TIMEOUTS_PER_REQUEST;
        parse(&timeout(limit, exchange).await.map_err(|_| timed_out(limit))??)
    }

    /// Sends the request, and waits for the head of the response.
    async fn send(
        &self,
        url: &Url,
        body: &Bytes,
        token: Option<&HeaderValue>,
    ) -> Result<Response, Failure> {
        let mut headers = self.headers.clone();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(CONTENT_LENGTH, body.len().into());
        if let Some(token) = token {
            headers.insert(TOKEN_HEADER, token.clone());
        }
        // reqwest's own read timeout would include connecting, and so blur whether anything was
        // sent. This one starts when the connection takes the body.
        let body_taken = Arc::new(Notify::new());
        let notifier = body_taken.clone();
        let body = Full::new(body.clone()).map_frame(move |frame| {
            notifier.notify_one();
            frame
        });
        let silence = async {
            body_taken.notified().await;
            sleep(self.read_timeout).await;
        };
        let request = self.client.post(url.clone()).headers(headers).body(Body::wrap(body));
        tokio::select! {
            response = request.send() => response.map_err(|error| link_failure(&error)),
            () = silence => Err(timed_out(self.read_timeout)),
        }
    }

    async fn read(&self, mut response: Response, limit: usize) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::new();
        let announced = response.content_length().unwrap_or(0);
        while announced.max(bytes.len() as u64) <= limit as u64 {
            let chunk = timeout(self.read_timeout, response.chunk()).await;
            match chunk.map_err(|_| timed_out(self.read_timeout))? {
                Ok(Some(chunk)) => bytes.extend_from_slice(&chunk),
                Ok(None) => return Ok(bytes),
                Err(error) => return Err(link_failure(&error)),
            }
        }
        Err(unusable(format!("answered with more than {} MiB", limit >> 20), NARROWER_HINT))
    }

    /// Describes a status other than success, with the start of the server's explanation.
    fn refusal(&self, status: StatusCode, explanation: Option<Vec<u8>>) -> Failure {
        let hint = match status.as_u16() {
            300..400 => "redirects are not followed; put the final address in `server_urls`",
            400 => "correct what PuppetDB complains of",
            401 | 403 => "check `cert` and `token`, and that the server's allowlist has your name",
            500.. => "see PuppetDB's log, and that of any proxy in front of it",
            _ => NETWORK_HINT,
        };
        // A server may quote the request's headers. They are masked before the text is cut short.
        let headers = self.headers.values().filter_map(|it| Some(it.to_str().ok()?.to_owned()));
        let secrets = self.secrets.current().with(headers);
        let text = secrets.scrub(String::from_utf8_lossy(&explanation.unwrap_or_default()).trim());
        let shown = String::from_iter(text.chars().take(SHOWN_CHARACTERS));
        let separator = if shown.is_empty() { "" } else { ": " };
        // A proxy reports a failure of its own in the same way, whatever PuppetDB has done.
        let is_refused = status.is_redirection() || status.is_client_error();
        let stage = if is_refused { Stage::Refused(status) } else { Stage::Unanswered };
        Failure { stage, why: format!("answered {status}{separator}{shown}"), hint }
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Returns the secrets that requests carry. A header that names no credential is left out, since
/// its value may be an ordinary word such as `production`.
fn credentials(url: &Url, headers: &HeaderMap, token: Option<&HeaderValue>) -> Vec<String> {
    let is_credential = |name: &str| {
        may_name_a_secret(name)
            || ["auth", "cookie", "key", "jwt"].iter().any(|it| name.contains(it))
    };
    let named = headers.iter().filter(|(name, _)| is_credential(name.as_str()));
    let values = named.map(|(_, value)| value).chain(token).filter_map(|it| it.to_str().ok());
    // The last word of `Bearer TOKEN` is the secret.
    let words = values.filter_map(|value| value.rsplit(' ').next()).map(str::to_owned);
    let password = url.password().map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned());
    words.chain(password).collect()
}

fn parse(answer: &[u8]) -> Result<Json, Failure> {
    let not_json = || {
        let hint = "check `server_urls`, and see PuppetDB's log for a query that failed half way";
        unusable("answered with something that is not whole JSON".into(), hint)
    };
    let text = str::from_utf8(answer).map_err(|_| not_json())?;
    if count_json_values(text) > MAX_VALUES {
        return Err(unusable(
            format!("answered with more than {MAX_VALUES} values"),
            NARROWER_HINT,
        ));
    }
    serde_json::from_str(text).map_err(|_| not_json())
}

fn unusable(why: String, hint: &'static str) -> Failure {
    Failure { stage: Stage::Unusable, why, hint }
}

fn timed_out(limit: Duration) -> Failure {
    let why = format!("did not answer within {} s", limit.as_secs());
    Failure { stage: Stage::Unanswered, why, hint: "raise `read_timeout`, or see PuppetDB's log" }
}

fn link_failure(error: &reqwest::Error) -> Failure {
    use AlertDescription::*;
    let cause = describe(error);
    let unsent = |why, hint| Failure { stage: Stage::Unsent, why, hint };
    match innermost_cause(error).downcast_ref() {
        // Under TLS 1.3 this comes after the request has been written, but before it is read.
        Some(rustls::Error::AlertReceived(
            BadCertificate | CertificateExpired | CertificateRequired | CertificateRevoked
            | CertificateUnknown | UnknownCA,
        )) => unsent(
            format!("did not accept a client certificate: {cause}"),
            "set `cert` and `key` to a certificate that PuppetDB's CA has signed",
        ),
        Some(rustls::Error::InvalidCertificate(_)) if error.is_connect() => unsent(
            format!("is not trusted: {cause}"),
            "set `cacert` to the CA that signed its certificate, and use a name that is in that",
        ),
        _ if error.is_connect() && error.is_timeout() => {
            unsent("cannot be reached within `connect_timeout`".into(), NETWORK_HINT)
        }
        _ if error.is_connect() => unsent(format!("cannot be reached: {cause}"), NETWORK_HINT),
        _ => Failure {
            stage: Stage::Unanswered,
            why: format!("broke off the connection: {cause}"),
            hint: "see PuppetDB's log, and check that `server_urls` has the right scheme and port",
        },
    }
}

/// Returns the cause that says what happened. An I/O error's `source` skips the error that it
/// wraps, which for TLS is that cause.
fn innermost_cause<'a>(error: &'a (dyn StdError + 'static)) -> &'a (dyn StdError + 'static) {
    match error.downcast_ref().and_then(std::io::Error::get_ref) {
        Some(wrapped) => innermost_cause(wrapped),
        None => error.source().map_or(error, innermost_cause),
    }
}

fn describe(error: &reqwest::Error) -> String {
    let text = innermost_cause(error).to_string();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_counts_as_loopback() {
        let is_local = |text| is_loopback(&Url::parse(text).unwrap());
        assert!(
            ["http://localhost", "http://127.0.0.2:1", "http://[::1]"].into_iter().all(is_local)
        );
        assert!(!["http://localhost.example.com", "http://10.0.0.1"].into_iter().any(is_local));
    }
}
