//! The languages that targets speak: builds what to send, and reads what comes back.
//! There is no input or output here.

mod mark;
pub mod posix;
pub mod powershell;
mod upload;

pub use mark::Mark;
pub use upload::{UploadKind, UploadSpec};
