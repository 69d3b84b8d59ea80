//! Reads Ansible's inventories.
//!
//! `read_either` converts INI and YAML files into one shape, that of Ansible's YAML, and `index`
//! makes groups and hosts of that. A host's variables are put together, and turned into transport
//! options, only when it is selected. So a setting that cannot be honoured stops the runs that need
//! that host, and no others. Such a setting is never skipped if it says where to connect, or as
//! whom.

mod connection;
mod credentials;
mod detect;
mod groups;
mod ignored_settings;
mod ini;
mod literal;
mod pattern;
mod read;
mod ssh;
mod store;
mod sudo;
mod template;
mod variables;
mod vault;
mod vault_format;
mod vault_passwords;
mod winrm;
mod words;

pub use connection::hide_sensitive_settings;
pub use groups::index;
pub use read::{is_converted, read_either};
pub use store::VariableStore;
pub use template::EvaluateJinja;
pub use variables::Variables;
pub use vault::Vault;

use super::is_unavailable;
use crate::model::{Error, SHARED_BY, Span};
use crate::yaml::{Data, Entry, Map, Node};

/// The key of the error detail that names a connection plugin which Volley lacks.
pub const UNSUPPORTED_CONNECTION: &str = "connection";
/// The hint for whatever only Ansible itself can read.
const EXPORT: &str = "let Ansible read it: -i <(ansible-inventory -i INVENTORY --list --yaml)";

/// Names the host in an error and in each of its `others`. An error that a check tolerates is put
/// first, since the check of a plan judges them all by the first.
fn for_host(error: Error, host: &str) -> Error {
    let mut all = error.clone().context(host).into_each();
    all.sort_by_key(|it| !is_unavailable(it));
    let all = all.into_iter().map(|it| it.detail(SHARED_BY, host));
    all.reduce(|first, other| first.with_others([other])).unwrap_or(error)
}

fn map_node(map: Map, span: &Span) -> Node {
    Node { data: Data::map(map), span: span.clone() }
}

/// Makes a map with one key.
fn pair(key: &str, value: Node) -> Node {
    let span = value.span.clone();
    map_node(Map::from([(key.to_owned(), Entry { key: span.clone(), value })]), &span)
}
