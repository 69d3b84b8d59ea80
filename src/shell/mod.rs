//! The languages that targets speak: builds what to send, and reads what comes back.
//! There is no input or output here.

mod marker;
pub mod posix;
pub mod powershell;
mod upload;

pub use marker::Marker;
pub use upload::{UploadKind, UploadSpec};
