//! YAML as a tree in which every node knows its place, read with the scalar rules of Bolt's parser.

mod advice;
mod dialect;
mod load;
mod node;
mod read;
mod scalar;
mod schema;
mod shape;

pub use load::{load, load_as_ansible, locate};
pub use node::{Data, Entry, Map, Node, Style};
pub use read::Fields;
pub use scalar::is_plain_text;
pub use schema::Schema;
pub use shape::{ANY_MAP, IDENTIFIER, Key, Residue, SWITCH, Shape, TEXTS, key};
