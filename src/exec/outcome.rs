//! The ways in which a payload can end, and where its output goes. POSIX and PowerShell targets
//! share these.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::model::{Error, Result, Stream, kind};
use crate::shell::Marker;
use crate::transport::Exit;

/// How long a login script, or sudo, may keep us waiting.
pub const STARTUP_TIMEOUT: Duration = Duration::from_secs(60);

/// Receives a step's own output.
pub trait Sink: Send {
    fn data(&mut self, _stream: Stream, _bytes: &[u8]) -> Result<()> {
        Ok(())
    }

    /// Receives the markers that the exchange does not act on itself, such as a download's entries.
    fn marker(&mut self, _mark: Marker) -> Result<()> {
        Ok(())
    }
}

/// Discards everything, for payloads that have no output of their own.
impl Sink for () {}

/// How a payload ended, as its own markers report it.
pub struct PayloadExit {
    pub exit_code: i64,
    /// The issue code of a failure in Volley's own script, and what the shell printed about it.
    pub script_error: Option<(String, String)>,
    /// Whether the step's temporary folder could not be removed.
    pub leftover: bool,
    /// Whether the step was sent a signal, or was stopped, while it ran.
    pub signalled: bool,
}

/// How the user's own code ended.
pub struct ProgramExit {
    pub code: i64,
    pub hint: Option<String>,
}

/// Why an awaited marker did not come.
#[derive(Debug, thiserror::Error)]
pub enum NoResponse {
    #[error("the shell ended with {0}")]
    Ended(Exit),
    #[error("the connection was lost")]
    Lost,
    #[error("there was no answer within {} s", .0.as_secs())]
    Stalled(Duration),
}

impl NoResponse {
    /// Makes the error for a step that is known not to have started.
    pub fn nothing_ran(&self, printed: &str) -> Error {
        let separator = if printed.is_empty() { "" } else { ":\n" };
        Error::new(kind::CONNECT, format!("Nothing was run, because {self}{separator}{printed}"))
            .code("CONNECT_ERROR")
    }
}

/// Waits for the deadline, or for ever if there is none.
pub async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
