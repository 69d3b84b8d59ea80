//! What a PowerShell target keeps of a step until the journal has it. A later Volley must find what
//! an earlier one left, so the names are a stored format. docs/internals/outcomes.md describes it.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use crate::model::{Receipt, ShellOptions, Stream};
use crate::shell::kept::{Absence, StopReason, derived_name};

/// How much of each stream is kept beyond `--max-output`, since errors shrink as they are decoded.
pub(super) const SLACK: usize = 64 << 10;

/// The names by which record.ps1 finds the files of one step. All follow from the receipt.
#[derive(Clone, PartialEq, Serialize)]
pub struct KeptNames {
    /// The token of the step's frames, by which other payloads also speak to it.
    #[serde(skip)]
    pub token: String,
    pub(super) tmpdir: Option<String>,
    record: String,
    witness: String,
}

/// How a step's outcome is to be kept.
pub struct KeepSpec {
    pub names: KeptNames,
    pub max_output: usize,
}

/// One thing that a collector reports about a step, beside the step's own frames.
#[derive(Debug, PartialEq)]
pub enum Finding {
    /// The target has been up for this long.
    Uptime(Duration),
    Absent(Absence),
    /// The step was started in the WinRM shell with this address.
    Shell(String),
    /// The step is still running, as this process.
    Running(u32),
    Stopped(StopReason),
    /// The record has taken no more of this stream.
    Cut(Stream),
    /// The disk was full, and no output was kept.
    Full,
    /// The step has ended, and the collector's exit code is the step's.
    Finished,
}

/// All that a collector has reported so far.
#[derive(Default)]
pub struct Findings {
    pub uptime: Option<Duration>,
    pub absence: Option<Absence>,
    pub shell: Option<String>,
    pub running: Option<u32>,
    pub stopped: Option<StopReason>,
    /// This is indexed by `Stream`.
    pub is_cut: [bool; 2],
    pub was_disk_full: bool,
    pub is_finished: bool,
}

impl KeptNames {
    pub fn new(shell: &ShellOptions, receipt: &Receipt) -> Self {
        Self {
            token: derived_name(receipt, "marks"),
            tmpdir: shell.tmpdir.clone(),
            record: format!("volley-kept-{}.record", derived_name(receipt, "record")),
            witness: format!("volley-kept-{}.witness", derived_name(receipt, "witness")),
        }
    }
}

impl Finding {
    pub(super) fn parse(kind: &str, value: &str) -> Option<Self> {
        Some(match (kind, value) {
            ("uptime", seconds) => Self::Uptime(Duration::from_secs(seconds.parse().ok()?)),
            ("absent", "never") => Self::Absent(Absence::NeverStarted),
            ("absent", "removed") => Self::Absent(Absence::Removed),
            ("absent", "foreign") => Self::Absent(Absence::Foreign),
            ("absent", "unwritable") => Self::Absent(Absence::Unwritable),
            ("absent", "unwitnessed") => Self::Absent(Absence::Unwitnessed),
            ("absent", _) => Self::Absent(Absence::LaterFormat),
            ("shell", address) => {
                Self::Shell(String::from_utf8(BASE64_STANDARD.decode(address).ok()?).ok()?)
            }
            ("running", pid) => Self::Running(pid.parse().ok()?),
            ("stopped", "timeout") => Self::Stopped(StopReason::Timeout),
            ("stopped", "interrupt") => Self::Stopped(StopReason::Interrupt),
            ("cut", "out") => Self::Cut(Stream::Stdout),
            ("cut", "err") => Self::Cut(Stream::Stderr),
            ("full", "") => Self::Full,
            ("finished", "") => Self::Finished,
            _ => return None,
        })
    }
}

impl Findings {
    pub fn add(&mut self, finding: Finding) {
        match finding {
            Finding::Uptime(uptime) => self.uptime = Some(uptime),
            Finding::Absent(absence) => self.absence = Some(absence),
            Finding::Shell(address) => self.shell = Some(address),
            Finding::Running(pid) => self.running = Some(pid),
            Finding::Stopped(reason) => self.stopped = Some(reason),
            Finding::Cut(stream) => self.is_cut[stream as usize] = true,
            Finding::Full => self.was_disk_full = true,
            Finding::Finished => self.is_finished = true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_that_a_receipt_gives_never_change() {
        let receipt = Receipt::try_from("sample".to_owned()).unwrap();
        let names = ["marks", "record", "witness"].map(|role| derived_name(&receipt, role));
        assert_eq!(
            names,
            [
                "24b3fe28c64dd98cd304dfd27bad7b4d",
                "22ab9ab4cbab575322e3f76d5fceef5c",
                "f25e35f0a9149fb70d456626a8ac6875"
            ]
        );
    }
}
