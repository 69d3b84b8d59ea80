//! What the commands that act on targets share: starting a run, resuming it, undoing it, and
//! recording how it ended.

pub mod action;
pub mod attempt;
pub mod request;
pub mod rerun;
pub mod resume;
pub mod resume_flags;
pub mod rollback;
