//! Gets documents and files from the Forge. Its credentials go to no other server.

use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderValue, LOCATION, RETRY_AFTER};
use reqwest::{Client, ClientBuilder, Proxy, Response, StatusCode, Url, redirect};

use super::settings::Settings;
use super::{TIMEOUT_HINT, fetch_error};
use crate::model::{Error, Result};

/// How long a server may take to accept a connection, or to send more data.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;
const RETRIES: u64 = 2;
const MAX_RETRY_SECONDS: u64 = 30;
const SETTINGS_HINT: &str = "check the network, and `baseurl` and `proxy` under `module-install`";

/// An HTTP client for one Forge, which retries and follows redirects within fixed limits.
pub struct HttpClient {
    client: Client,
    base: Url,
    authorization: Option<HeaderValue>,
}

impl HttpClient {
    /// Makes the client. `timeout` applies to each request.
    pub fn new(settings: &Settings, timeout: Duration) -> Result<Self> {
        let builder = || {
            let mut builder = Client::builder()
                .user_agent(concat!("volley/", env!("CARGO_PKG_VERSION")))
                .redirect(redirect::Policy::none())
                .connect_timeout(IDLE_TIMEOUT)
                .read_timeout(IDLE_TIMEOUT)
                .timeout(timeout);
            if let Some(proxy) = &settings.forge_proxy {
                builder = builder.proxy(Proxy::all(proxy.clone())?);
            }
            Ok(builder)
        };
        // A mirror on plain HTTP must work even on a system that has no CA certificates.
        let client = builder().and_then(ClientBuilder::build).or_else(|error| {
            let is_plain = settings.forge.scheme() == "http";
            if is_plain { builder()?.tls_certs_only([]).build() } else { Err(error) }
        });
        let client = client.map_err(|error| {
            let hint = "install this system's CA certificates, or name some in $SSL_CERT_FILE";
            fetch_error(format!("cannot set up HTTPS: {}", cause(error)), hint)
        })?;
        let base = settings.forge.clone();
        let authorization = settings.authorization.clone();
        Ok(Self { client, base, authorization })
    }

    /// Turns a link from the Forge into a URL. A link is a whole address, or a path that a mirror
    /// may or may not have prefixed with its own.
    pub fn locate(&self, link: &str) -> Result<Url> {
        let is_complete = link.starts_with(self.base.path()) && !link.starts_with("/v3/");
        let url = self.base.join(if is_complete { link } else { link.trim_start_matches('/') });
        url.map_err(|_| fetch_error("the Forge gave a link that is no address", SETTINGS_HINT))
    }

    /// Gets a body of at most `limit` bytes. Returns `None` if the server does not have it.
    pub async fn get(&self, mut url: Url, limit: usize) -> Result<Option<Vec<u8>>> {
        let mut redirects = 0;
        let mut retries = 0;
        loop {
            let response = self.send(&url).await?;
            let header = |name| response.headers().get(name)?.to_str().ok();
            let next = header(LOCATION).and_then(|link| url.join(link).ok());
            match (response.status().as_u16(), next) {
                (200, _) => return body(response, limit).await.map(Some),
                (404 | 410, _) => return Ok(None),
                (301..=303 | 307 | 308, Some(next)) if redirects < MAX_REDIRECTS => {
                    url = next;
                    redirects += 1;
                }
                (429 | 502..=504, _) if retries < RETRIES => {
                    retries += 1;
                    let asked = header(RETRY_AFTER).and_then(|it| it.parse().ok());
                    let seconds = asked.unwrap_or(retries).min(MAX_RETRY_SECONDS);
                    tokio::time::sleep(Duration::from_secs(seconds)).await;
                }
                _ => return Err(status_error(response.status(), &url)),
            }
        }
    }

    async fn send(&self, url: &Url) -> Result<Response> {
        if ![self.base.scheme(), "https"].contains(&url.scheme()) {
            let msg = format!("the Forge points to {}, which is not HTTPS", display_url(url));
            return Err(fetch_error(msg, "tell those who run it"));
        }
        let mut request = self.client.get(url.clone());
        if let Some(value) = &self.authorization
            && url.origin() == self.base.origin()
        {
            request = request.header(AUTHORIZATION, value.clone());
        }
        request.send().await.map_err(|error| request_error(error, url))
    }
}

async fn body(mut response: Response, limit: usize) -> Result<Vec<u8>> {
    let url = response.url().clone();
    let mut bytes = Vec::new();
    let announced = response.content_length().unwrap_or(0);
    while announced.max(bytes.len() as u64) <= limit as u64 {
        match response.chunk().await.map_err(|error| request_error(error, &url))? {
            Some(chunk) => bytes.extend_from_slice(&chunk),
            None => return Ok(bytes),
        }
    }
    let msg = format!("{} is larger than {} MiB", display_url(&url), limit >> 20);
    Err(fetch_error(msg, "if that is right, put the module on the module path by hand"))
}

/// Returns a URL for messages, without its query, which may be signed.
pub fn display_url(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

fn status_error(status: StatusCode, url: &Url) -> Error {
    let hint = match status.as_u16() {
        401 | 403 => "check `authorization_token`, under `forge` in `module-install`",
        407 => "give the proxy's credentials in its address: http://USER:PASSWORD@HOST:PORT",
        429 | 500.. => "try again later",
        _ => SETTINGS_HINT,
    };
    fetch_error(format!("{} answered {status}", display_url(url)), hint)
}

fn request_error(error: reqwest::Error, url: &Url) -> Error {
    if error.is_timeout() {
        return fetch_error(format!("{} did not answer in time", display_url(url)), TIMEOUT_HINT);
    }
    let cause = cause(error);
    let hint = if cause.contains("certificate") {
        "for a private authority, name its certificate in $SSL_CERT_FILE"
    } else {
        SETTINGS_HINT
    };
    fetch_error(format!("cannot get {}: {cause}", display_url(url)), hint)
}

/// Returns the message of the innermost cause, which is the one that says what happened.
fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
    let text = chain.last().map(ToString::to_string).unwrap_or_default();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}
