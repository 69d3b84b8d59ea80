//! The languages that targets speak: builds what to send, and reads what comes back.
//! There is no input or output here.

pub mod posix;
