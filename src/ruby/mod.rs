//! Runs Puppet's Ruby on the workstation, to compile catalogs and to call modules' functions.
//!
//! `server` is the one process that has Puppet loaded, and forks a `Worker` for each job. A worker
//! and Volley then exchange the messages in `protocol`, whose values `rich_data` converts. The Ruby
//! half is in `server.rb` and `lib`, and docs/internals/ruby.md describes both. Nothing here knows
//! of plans: the caller answers what a worker asks.

mod protocol;
mod rich_data;
mod server;
mod worker;

pub use protocol::{Message, MessageBody, Question, RubyFailure};
pub use rich_data::Codec;
pub use server::{Role, Server, ServerSettings};
pub use worker::Worker;
