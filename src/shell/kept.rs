//! What the records of kept outcomes have in common in both dialects.

use sha2::{Digest, Sha256};

use crate::model::Receipt;

/// Why Volley ends a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StopReason {
    Timeout,
    Interrupt,
}

/// Why there is no record of a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Absence {
    /// The step has not started since the target booted, and now cannot.
    NeverStarted,
    /// The record is gone, or is elsewhere, but the step has left another trace.
    Removed,
    /// The folder may not be the one that the step's login saw.
    PerSession,
    /// The record is another user's.
    Foreign,
    /// `tmpdir` cannot be written, so the step cannot be kept from starting later.
    Unwritable,
    /// The target has no /proc to look for the step in.
    Unprovable,
    /// The user cannot write in ProgramData, so the step would have left no witness there.
    Unwitnessed,
    /// A later version of Volley has written the record.
    LaterFormat,
}

/// Returns one of the names that follow from a receipt. None can be worked out from another, so a
/// user who sees one file appear cannot plant the next.
pub(super) fn derived_name(receipt: &Receipt, role: &str) -> String {
    hex::encode(&Sha256::digest(format!("{role} {}", receipt.as_str()))[..16])
}
