//! The TCP connection to a server.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, BufReader, ReadBuf};
use tokio::net::TcpStream;

use super::failure::Failure;
use crate::model::{Family, SshServer};
use crate::transport::{AllowList, tcp};

/// russh reads each packet's length and then the rest. This holds a step's small packets whole.
const READ_AHEAD: usize = 2048;
/// How many writes ask for a quick acknowledgement. This is enough for a login with several keys.
const QUICKACK_WRITES: u8 = 24;

/// A buffered TCP stream that acknowledges at once during the login.
///
/// sshd keeps Nagle's algorithm on until it starts a command, and so holds a packet back until the
/// one before is acknowledged. Linux would delay that by 40 ms, unless told anew after each write.
pub struct Socket {
    stream: BufReader<TcpStream>,
    quickack_writes: u8,
}

pub async fn dial(
    server: &SshServer,
    family: Family,
    allowed: Option<&AllowList>,
) -> Result<Socket, Failure> {
    let resolved = tcp::resolve(&server.host, server.port).await;
    let mut addresses = resolved.map_err(|error| Failure::Lookup(error.into()))?;
    addresses.retain(|address| match family {
        Family::Any => true,
        Family::V4 => address.is_ipv4(),
        Family::V6 => address.is_ipv6(),
    });
    if let Some(allowed) = allowed {
        addresses = allowed.filter(&server.host, addresses).map_err(Failure::NotAllowed)?;
    }
    let stream =
        tcp::connect(&addresses).await.map_err(|error| Failure::Unreachable(error.into()))?;
    Ok(Socket {
        stream: BufReader::with_capacity(READ_AHEAD, stream),
        quickack_writes: QUICKACK_WRITES,
    })
}

impl Socket {
    pub fn peer(&self) -> Option<SocketAddr> {
        self.stream.get_ref().peer_addr().ok()
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        if self.quickack_writes > 0 {
            self.quickack_writes -= 1;
            #[cfg(target_os = "linux")]
            let _ = self.stream.get_ref().set_quickack(true);
        }
        written
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
