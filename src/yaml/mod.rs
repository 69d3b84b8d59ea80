//! Reads YAML into a tree in which every node knows its place in the file. Scalars get their types
//! by the rules of Bolt's parser, or of Ansible's. Tables of keys describe what a file may hold,
//! and drive both its checks and its JSON Schema.

mod dialect;
mod json_keys;
mod load;
mod node;
mod scalar;
mod schema;
mod shape;
mod syntax_hint;
mod typed;

pub use json_keys::conflicting_json_key;
pub use load::{Document, REPEATED_KEY, load, locate};
pub use node::{Data, Entry, Map, Node, Style};
pub use scalar::is_plain_text;
pub use schema::Schema;
pub use shape::{ANY_MAP, IDENTIFIER, Key, SWITCH, Shape, ShapeViolations, TEXTS, key};
pub use typed::{Fields, is_typo_of, key_of};
