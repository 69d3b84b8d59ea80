//! One HTTP/1.1 connection. A logon belongs to its TCP connection, so there is no pool here that
//! could swap it, and no redirect, proxy or retry.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST, USER_AGENT};
use hyper::{HeaderMap, Request};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use tokio::task::JoinSet;
use tokio::time::timeout;

use super::failure::Failure;
use super::tls::Tls;
use crate::model::describe_io;
use crate::transport::{AllowList, tcp};

pub const SOAP: &str = "application/soap+xml;charset=UTF-8";
/// This is several times the largest reply that is asked for.
const MAX_REPLY: usize = 1 << 20;

/// Where a listener is, and how to connect to it.
pub struct Address {
    pub host: String,
    pub port: u16,
    pub allowed: Option<Arc<AllowList>>,
    pub tls: Option<Tls>,
    pub connect_timeout: Duration,
    /// The address that the first connection reached.
    pub peer: OnceLock<SocketAddr>,
}

/// Formats a host and port as a URL has them.
pub fn authority(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

impl Address {
    pub fn url(&self) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}/wsman", authority(&self.host, self.port))
    }
}

/// An HTTP connection to a listener, which may not have logged on yet.
pub struct Connection {
    sender: SendRequest<Full<Bytes>>,
    authority: String,
    /// With TLS, the data that ties a logon to the listener's certificate.
    pub binding: Option<Vec<u8>>,
    _driver: JoinSet<()>,
}

/// What varies between the requests to a listener.
pub struct Post<'a> {
    pub authorization: Option<&'a str>,
    pub content_type: &'a str,
    pub body: Bytes,
}

/// An HTTP response whose body has been read whole.
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Connection {
    pub async fn open(address: &Address) -> Result<Self, Failure> {
        let Address { host, port, allowed, tls, connect_timeout, peer } = address;
        let opening = async {
            let resolved = tcp::resolve(host, *port).await;
            let mut addresses = resolved.map_err(|error| Failure::Lookup(describe_io(&error)))?;
            if let Some(allowed) = allowed {
                addresses = allowed.filter(host, addresses).map_err(Failure::NotAllowed)?;
            }
            let connected = tcp::connect(&addresses).await;
            let stream = connected.map_err(|error| Failure::Unreachable(describe_io(&error)))?;
            if let Ok(reached) = stream.peer_addr() {
                peer.get_or_init(|| reached);
            }
            match tls {
                Some(tls) => {
                    let (stream, binding) = tls.connect(host, stream).await?;
                    Self::over(stream, address, Some(binding)).await
                }
                None => Self::over(stream, address, None).await,
            }
        };
        timeout(*connect_timeout, opening).await.map_err(|_| Failure::TimedOut(*connect_timeout))?
    }

    async fn over(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        address: &Address,
        binding: Option<Vec<u8>>,
    ) -> Result<Self, Failure> {
        let handshake = Builder::new().title_case_headers(true).handshake(TokioIo::new(stream));
        let (sender, connection) = handshake.await.map_err(|_| Failure::Dropped)?;
        let mut driver = JoinSet::new();
        driver.spawn(async move { drop(connection.await) });
        let authority = authority(&address.host, address.port);
        Ok(Self { sender, authority, binding, _driver: driver })
    }

    /// Returns `false` once the listener is known to have closed the connection.
    pub async fn is_open(&mut self, time_limit: Duration) -> bool {
        matches!(timeout(time_limit, self.sender.ready()).await, Ok(Ok(())))
    }

    pub async fn post(
        &mut self,
        post: Post<'_>,
        time_limit: Duration,
    ) -> Result<Response, Failure> {
        let mut request = Request::post("/wsman")
            .header(HOST, &self.authority)
            .header(USER_AGENT, "Volley")
            .header(CONTENT_TYPE, post.content_type)
            .header(CONTENT_LENGTH, post.body.len());
        if let Some(authorization) = post.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        let request = request
            .body(Full::new(post.body))
            .map_err(|_| Failure::Lookup("it is not a valid host name".into()))?;
        let exchange = async {
            self.sender.ready().await.map_err(|_| Failure::Dropped)?;
            let response = self.sender.send_request(request).await.map_err(|error| {
                if error.is_parse() {
                    Failure::BadReply("it is not HTTP")
                } else {
                    Failure::Dropped
                }
            })?;
            let (head, body) = response.into_parts();
            let body = Limited::new(body, MAX_REPLY).collect().await.map_err(|error| {
                let too_large = error.is::<LengthLimitError>();
                Failure::BadReply(if too_large { "it is too large" } else { "it was cut short" })
            })?;
            Ok(Response {
                status: head.status.into(),
                headers: head.headers,
                body: body.to_bytes(),
            })
        };
        timeout(time_limit, exchange).await.map_err(|_| Failure::TimedOut(time_limit))?
    }
}
