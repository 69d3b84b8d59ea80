//! The markers by which Volley's scripts report their progress, in either language.

use serde::{Deserialize, Serialize};

/// One report from a script of ours, as opposed to the output of the user's code.
#[derive(Debug, PartialEq, Deserialize, Serialize)]
pub enum Marker {
    /// sudo wants the password.
    Password,
    /// A stage of the launch is waiting for its input.
    Ready,
    /// A fork server cannot stand in for a new session or a new sudo, or has not given a payload
    /// what that left out. Nothing of the step has run.
    Stale,
    /// The whole payload has arrived, and runs as this process. All before it was login noise.
    Start(u32),
    /// What follows is the step's own output.
    Begin,
    /// Volley's own script failed, with this issue code.
    Failed(String),
    /// The step's folder could not be removed.
    Leftover,
    /// The step was sent a signal, or was stopped, while it ran.
    Signalled,
    /// The step is over, with this exit code. `sh` sends it on both streams.
    End(i64),
    /// The step that is being collected is running as this process.
    Running(u32),
    /// A download's entry: its path follows, and then its kind.
    Entry,
    /// The entry, or an upload's destination, is a folder.
    Folder,
    /// The entry is a file with these permission bits, whose content follows up to `Done`.
    File(u32),
    /// The entry is a file with these permission bits, whose content follows a later `Next`.
    Queued(u32),
    /// A NUL follows, and then the content of the first queued file, up to `Next` or `Done`.
    Next,
    /// The entry is neither a file nor a folder.
    Other,
    /// An entry, or a fork server's description of its login, is complete.
    Done,
}

impl Marker {
    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        // A terminal adds carriage returns, which count as white space here.
        let mut words = str::from_utf8(line).ok()?.split_ascii_whitespace();
        Some(match (words.next()?, words.next()) {
            ("password", None) => Self::Password,
            ("ready", None) => Self::Ready,
            ("stale", None) => Self::Stale,
            ("start", Some(pid)) => Self::Start(pid.parse().ok()?),
            ("begin", None) => Self::Begin,
            ("fault", Some(code)) => Self::Failed(code.to_owned()),
            ("leftover", None) => Self::Leftover,
            ("signalled", None) => Self::Signalled,
            ("end", Some(code)) => Self::End(code.parse().ok()?),
            ("running", Some(pid)) => Self::Running(pid.parse().ok()?),
            ("entry", None) => Self::Entry,
            ("folder", None) => Self::Folder,
            ("file", Some(listed)) => Self::File(permission_bits(listed)),
            ("queued", Some(listed)) => Self::Queued(permission_bits(listed)),
            // This one is printed as a variable of an environment.
            ("next", Some("=")) => Self::Next,
            ("other", None) => Self::Other,
            ("done", None) => Self::Done,
            _ => return None,
        })
    }
}

/// Returns the permission bits in the first column of `ls -l`.
fn permission_bits(listed: &str) -> u32 {
    listed
        .bytes()
        .skip(1)
        .take(9)
        .fold(0, |bits, flag| bits << 1 | u32::from(!b"-ST".contains(&flag)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_permissions_from_a_listing() {
        assert_eq!(Marker::parse(b"file -rwsr-S--x."), Some(Marker::File(0o741)));
    }
}
