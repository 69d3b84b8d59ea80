//! What is shown of a run while it goes on, and when it ends.

pub mod dry_run_summary;
pub mod fold;
pub mod human;
pub mod progress;
pub mod result;
pub mod summary;
