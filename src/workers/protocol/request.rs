//! An action as it is described to a worker. Files and tasks are named by their hashes, so that each
//! crosses once. `controller/parcel.rs` makes these, and `worker/store.rs` reads them.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::exec::{CopyOptions, Environment};
use crate::model::JsonMap;
use crate::task::PortableProgram;

const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

/// A SHA-256.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest(pub [u8; 32]);

/// A `Request`, with what a worker must know of the run's secrets to carry it out.
#[derive(Deserialize, Serialize)]
pub struct SentRequest {
    pub action: SentAction,
    pub run_as: Option<String>,
    /// The parts of the action's text that are secret, each with whether it was declared to be. A
    /// worker gets no other secret of the run's.
    pub secrets: Vec<(String, bool)>,
}

/// An `Action`. Each `Digest` is that of a `PortableTask` which the worker holds.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SentAction {
    Command {
        posix: String,
        powershell: String,
        environment: Environment,
    },
    Script {
        name: String,
        program: PortableProgram<SentFile>,
        arguments: Vec<String>,
        named: JsonMap,
        environment: Environment,
    },
    Task {
        task: Digest,
        arguments: JsonMap,
        meta: JsonMap,
        noop: bool,
    },
    Upload {
        name: String,
        files: Vec<SentFile>,
        destination: String,
    },
    /// Only the controller knows where a download goes.
    Download {
        source: String,
    },
    Copy {
        name: String,
        files: Vec<SentFile>,
        options: CopyOptions,
        noop: bool,
        tasks: [Digest; 2],
    },
    /// The catalog is its JSON text and the compiler's warnings.
    Apply {
        task: Digest,
        settings: JsonMap,
        noop: bool,
        catalog: Option<(String, Vec<String>)>,
    },
    Reconnect,
    Probe,
}

/// A `FileEntry`.
#[derive(Deserialize, Serialize)]
pub struct SentFile {
    /// The path on the target, percent-encoded, since it need not be UTF-8.
    path: String,
    pub mode: u32,
    pub content: SentContent,
}

/// Where a worker has a file's bytes.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SentContent {
    Folder,
    Held(Digest),
    Spooled(Digest),
}

impl SentFile {
    pub fn new(path: &Path, mode: u32, content: SentContent) -> Self {
        Self {
            path: percent_encode(path.as_os_str().as_bytes(), ESCAPED).to_string(),
            mode,
            content,
        }
    }

    pub fn path(&self) -> PathBuf {
        OsString::from_vec(percent_decode_str(&self.path).collect()).into()
    }
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(<Sha256 as sha2::Digest>::digest(bytes).into())
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        hex::encode(digest.0)
    }
}

impl TryFrom<String> for Digest {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        hex::FromHex::from_hex(text).map(Self)
    }
}
