//! The types that every other module shares: targets, values, results, errors, events and secrets.
//! Nothing here reads a file's content or uses the network.

mod certificate;
mod container;
mod diagnostics;
mod error;
mod event;
pub mod field_search;
mod files;
mod identity;
pub mod kind;
mod packed_json;
mod receipt;
mod result;
pub mod secret;
mod shared;
mod source;
mod ssh;
mod status;
mod step_path;
mod suggest;
mod target;
mod terminal;
mod text;
mod unknown;
mod value;
mod workstation;

pub use certificate::{Certificate, MIN_RSA_BITS};
pub use container::{ContainerOptions, ContainerRun, Engine};
pub use diagnostics::{Diagnostics, Errors, MAX_DIAGNOSTICS, SHARED_BY, position};
pub use error::{Error, RESULT_SET, Result, Warning};
pub use event::{Batch, Event, Events, LogRecord, RunInfo, StepInfo, Stream};
pub use files::{Content, FileEntry, SpooledFile};
pub use kind::ErrorKind;
pub use packed_json::PackedJson;
pub use receipt::Receipt;
pub use result::{
    DerivedField, FACTS_TASK, ResultOrigin, ResultPart, ResultSet, SENSITIVE, StepValue,
    StepValues, TargetResult,
};
pub use secret::{
    REDACTED, Secret, find_credentials, may_name_a_secret, names_a_secret, redact_credentials,
};
pub use shared::{Contents, Items, LONG_COLLECTION, Shared, WeakShared};
pub use source::{MAX_VALUES, Source, Span, count_json_values};
pub use ssh::{
    AlgorithmList, Algorithms, Asking, Credentials, Family, HostKeyCheck, HostKeys, NativeSsh,
    NewHost, NewHostKey, PrivateKey, Route, SshOptions, SshServer,
};
pub use status::{ActionKind, Change, Status};
pub use step_path::{Phase, StepPath};
pub use suggest::{closest, did_you_mean};
pub use target::{
    Dialect, Logon, PoolRoute, RemoteOptions, ShellOptions, Target, Transport, Trust, WinrmOptions,
};
pub use terminal::{TERMINAL_PATH, foreground_terminal};
pub use text::{
    IDENTIFIER_HINT, count, describe_io, escape_invalid_utf8, first_and_others, is_identifier,
    json_text, random_token, split_words,
};
pub use unknown::{Omission, PartialHash, Unknown, UnknownFields, UnknownReason, is_old_value};
pub use value::{Hash, List, Value};
pub use workstation::Workstation;

/// Plain JSON data. Unlike a `Value`, it cannot hold a secret, a target or an unknown value.
pub type Json = serde_json::Value;
/// A JSON object, which keeps its keys in order.
pub type JsonMap = serde_json::Map<String, Json>;
