//! Starting a POSIX shell in a session of its own.

use crate::model::{Error, kind};
use crate::shell::posix::{DIRECT_SHELL, SHELL};
use crate::transport::{Connection, SpawnError};

/// Returns the command that makes the login shell start `sh`.
pub fn shell_command(connection: &Connection) -> &'static [u8] {
    if connection.capabilities.isolates_processes { DIRECT_SHELL } else { SHELL }
}

/// Makes the error for a shell that could not be started.
pub fn spawn_error(cause: SpawnError, target: &str) -> Error {
    match cause {
        SpawnError::Explained(error) => error,
        cause => Error::new(kind::CONNECT, format!("Cannot start a shell on {target}: {cause}"))
            .code("CONNECT_ERROR")
            .hint(
                "nothing was run; check the target's load and its limits on sessions and processes",
            ),
    }
}
