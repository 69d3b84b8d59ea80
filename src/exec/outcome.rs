//! What following a step can come to, in either language.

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

    /// Marks that mean nothing to the exchange itself.
    fn marker(&mut self, _mark: Marker) -> Result<()> {
        Ok(())
    }
}

/// For payloads that have no output of their own.
impl Sink for () {}

/// How a payload ended, by its own word.
pub struct PayloadExit {
    pub exit_code: i64,
    /// The issue code of a failure in our own part, and what the shell said about it.
    pub script_error: Option<(String, String)>,
    pub leftover: bool,
    pub signalled: bool,
}

/// How the user's own code ended.
pub struct ProgramExit {
    pub code: i64,
    pub hint: Option<String>,
}

/// Why an awaited mark did not come.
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
    /// For a step that is known not to have started.
    pub fn nothing_ran(&self, printed: &str) -> Error {
        let separator = if printed.is_empty() { "" } else { ":\n" };
        Error::new(kind::CONNECT, format!("Nothing was run, because {self}{separator}{printed}"))
            .code("CONNECT_ERROR")
    }
}

pub async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
