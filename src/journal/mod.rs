//! What each run did, on disk: written as it happens, and read back to resume the run or to show
//! it. An action's intent is on the disk before the action is sent. docs/reference/journal.md
//! describes the format.
//!
//! `writer` appends each `Record` as a `line`. Reading the records back builds either a
//! `ResumeState`, for deciding what to do again, or a `History`, for showing what was done. `store`
//! finds a project's journals, and `rollbacks` ties a run to the runs that undo it.

mod history;
mod line;
mod other_runs;
mod record;
mod resume_state;
mod rollbacks;
mod rollout_claims;
mod store;
mod stored_result;
mod writer;

pub use history::{ActionHistory, BatchHistory, History, HistoryStatus, Overview, TargetHistory};
pub use record::{
    ActionKey, ContentHash, Dependencies, Ending, KeptOutcome, Record, RunInvocation, Subject,
};
pub use resume_state::{
    INCONCLUSIVE_KINDS, PhaseProgress, RecordedAction, RecordedTurn, ResumeState,
};
pub use rollbacks::{ChangedTarget, RollbackRecords, Rollbacks, UndoExtent};
pub use rollout_claims::{Claim, RolloutClaims};
pub use store::Store;
pub use stored_result::{StoredResult, is_storable};
pub use writer::Journal;
#[cfg(test)]
pub use writer::Storage;
