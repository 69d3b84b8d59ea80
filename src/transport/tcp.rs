//! Resolves host names and opens TCP connections for SSH and WinRM, and logs each attempt.

use std::io;
use std::net::SocketAddr;
use std::time::Instant;

use tokio::net::{TcpStream, lookup_host};
use tracing::debug;

use crate::model::describe_io;

/// Returns the host's addresses, in the order in which the system prefers them.
pub async fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let started = Instant::now();
    let found = lookup_host((host, port)).await.inspect_err(|error| {
        debug!("{host} does not resolve: {} ({:.1?})", describe_io(error), started.elapsed());
    })?;
    let addresses = Vec::from_iter(found);
    debug!(
        "{host} resolves to {} ({:.1?})",
        Vec::from_iter(addresses.iter().map(SocketAddr::to_string)).join(", "),
        started.elapsed()
    );
    Ok(addresses)
}

/// Connects to the first address that accepts. If none does, returns the last one's error.
pub async fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut last_error = None;
    for address in addresses {
        let started = Instant::now();
        match TcpStream::connect(address).await {
            Ok(stream) => {
                debug!("connected to {address} ({:.1?})", started.elapsed());
                stream.set_nodelay(true)?;
                return Ok(stream);
            }
            Err(error) => {
                debug!(
                    "cannot reach {address}: {} ({:.1?})",
                    describe_io(&error),
                    started.elapsed()
                );
                last_error = Some(error);
            }
        }
    }
    Err(last_error.unwrap_or_else(|| {
        io::Error::new(io::ErrorKind::InvalidInput, "could not resolve to any address")
    }))
}
