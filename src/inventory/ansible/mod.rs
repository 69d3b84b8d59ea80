//! Ansible's inventories.
//!
//! `read_either` brings INI and YAML files into one shape, that of Ansible's YAML, and `index`
//! makes groups and targets of that. A host's variables are put together, and turned into transport
//! options, only when it is selected. So whatever cannot be honoured stops the runs that need that
//! host, and no others; and it is never passed over if it says where to connect, or as whom.

mod connection;
mod credentials;
mod detect;
mod groups;
mod ini;
mod literal;
mod pattern;
mod read;
mod ssh;
mod store;
mod sudo;
mod template;
mod unread;
mod variables;
mod winrm;
mod words;

pub use groups::index;
pub use read::{is_converted, read_either};
pub use store::Store;
pub use template::EvaluateJinja;
pub use variables::Variables;

use super::is_unavailable;
use crate::model::{Error, SHARED_BY, Span};
use crate::yaml::{Data, Entry, Map, Node};

/// The detail of an error that names a connection which Volley lacks.
pub const UNSUPPORTED_CONNECTION: &str = "connection";
/// The hint for whatever only Ansible itself can read.
const EXPORT: &str = "let Ansible read it: -i <(ansible-inventory -i INVENTORY --list --yaml)";

fn is_encrypted(text: &str) -> bool {
    text.trim_start().starts_with("$ANSIBLE_VAULT;")
}

/// Names the host in each. One that a check lets pass goes first, since the check of a plan judges
/// them all by the first.
fn for_host(error: Error, host: &str) -> Error {
    let mut all = error.clone().context(host).into_each();
    all.sort_by_key(|it| !is_unavailable(it));
    let all = all.into_iter().map(|it| it.detail(SHARED_BY, host));
    all.reduce(|first, other| first.with_others([other])).unwrap_or(error)
}

fn map_node(map: Map, span: &Span) -> Node {
    Node { data: Data::map(map), span: span.clone() }
}

/// A map of one key.
fn pair(key: &str, value: Node) -> Node {
    let span = value.span.clone();
    map_node(Map::from([(key.to_owned(), Entry { key: span.clone(), value })]), &span)
}
