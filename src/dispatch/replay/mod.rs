//! What the earlier attempts at a run mean for this one.
//!
//! A resume restores no state. It evaluates the plan again from its start, and `resolve` answers
//! from the journal each action that is already done. The rule for that is the pure function in
//! `decide`; the other modules supply what it depends on, or carry its decision out. A rollback
//! evaluates the plan in the same way, but `recall` answers every action.

mod answers;
mod collect;
mod decide;
mod deferred;
mod dependencies;
mod digest;
mod merge;
mod overrides;
mod packages;
mod recall;
mod refresh;
mod rehearsal;
mod resolve;
mod slow_hash;

use std::collections::{HashMap, HashSet};

pub(super) use collect::collect_all;
pub(super) use deferred::DeferredRecords;
pub(super) use dependencies::current_dependencies;
pub use digest::GivenSecret;
pub(super) use digest::{Fingerprint, digest};
pub(super) use merge::EarlierTries;
pub use overrides::{OverrideFlags, ResumeOverrides};
pub use recall::{Effect, Recall, RecalledAction};
pub(super) use refresh::{RefreshCandidate, stop_if_refresh_failed};
pub(super) use rehearsal::{Rehearsal, is_missed, no_longer_reached_error};
pub(super) use resolve::{Resolution, in_doubt_error, resolve};
pub use slow_hash::SlowHasher;

use crate::journal::ActionKey;
use crate::model::{Result, StepPath};

/// What a pass learns as it compares the plan with the journal.
#[derive(Default)]
pub(super) struct ReplayState {
    /// The recorded actions that the plan has come to again.
    visited: HashSet<ActionKey>,
    pub differences: dependencies::Differences,
    /// Each step whose recorded files have been compared, with the name of their source.
    compared_sources: HashSet<(StepPath, String)>,
    /// The id of the container that each target has been found to be, or why that is not known.
    containers: HashMap<String, Result<Option<String>>>,
    /// The actions whose outcomes a rehearsal would have collected.
    uncollected: Vec<collect::UncollectedAction>,
    /// What came of each request for an outcome in this attempt.
    pub collected: HashMap<ActionKey, collect::Collected>,
    /// Whether the operator has been told that the pass waits for the last attempt's workers.
    has_announced_wait: bool,
    pub refreshes: refresh::Refreshes,
    /// What the pass is for, if it only prepares a rollback.
    preparation: Option<recall::Preparation>,
}
