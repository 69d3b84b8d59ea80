//! Notices a host name and an address that lead to the same server, which only connecting can show.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Mutex, PoisonError};

use crate::model::{Target, Warning};

/// Remembers the first target that reached each address.
#[derive(Default)]
pub struct Peers(Mutex<HashMap<SocketAddr, Peer>>);

/// The target that first reached an address, and the host name that it used.
struct Peer {
    name: String,
    host: String,
    adhoc: bool,
}

impl Peers {
    /// Records that `target` has reached `address`, and returns a warning if that repeats another
    /// target. Two targets of the inventory may well share a server, so one of the two must be ad
    /// hoc.
    pub fn note(&self, target: &Target, host: &str, address: SocketAddr) -> Option<Warning> {
        let mut peers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let first = peers.entry(address).or_insert_with(|| Peer {
            name: target.name.clone(),
            host: host.to_owned(),
            adhoc: target.adhoc,
        });
        let is_repeat = first.name != target.name && first.host != host;
        (is_repeat && (first.adhoc || target.adhoc)).then(|| {
            let msg = format!(
                "{} and {} are both the server at {address}, and both are acted on; name only one \
                 of them to act there once",
                first.name, target.name
            );
            Warning::new("same_target", msg)
        })
    }
}
