//! Builds the scripts that are sent to targets, in POSIX shell and PowerShell, and decodes what
//! comes back. There is no input or output here.

pub mod copy;
mod kept;
mod marker;
pub mod posix;
pub mod powershell;
mod upload;

pub use kept::{Absence, StopReason};
pub use marker::Marker;
pub use upload::{UploadKind, UploadSpec};
