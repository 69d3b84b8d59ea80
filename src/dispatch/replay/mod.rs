//! What the earlier attempts at a run mean for this one.

mod caught;
mod collect;
mod decide;
mod dependencies;
mod digest;
mod merge;
mod observations;
mod overrides;
mod refresh;
mod rehearsal;
mod resolve;
mod slow_hash;

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;

pub(super) use digest::Fingerprint;
pub use digest::GivenSecret;
pub(super) use merge::EarlierTries;
pub use overrides::{OverrideFlags, ResumeOverrides};
pub(super) use refresh::Visit;
pub(super) use rehearsal::{Rehearsal, no_longer_reached};
pub(super) use resolve::Resolution;
pub use slow_hash::SlowHasher;

use crate::journal::{Key, Record};
use crate::model::StepPath;

/// What a pass learns as it goes through the journal, and what it has yet to write there.
#[derive(Default)]
pub(super) struct ReplayState {
    /// The recorded actions that the plan has come to again.
    pub visited: HashSet<Key>,
    /// How the world differs from what the recorded actions rest on. Each is a clause.
    pub differences: IndexSet<String>,
    /// The steps whose recorded files have been compared with those of this name.
    compared_sources: HashSet<(StepPath, String)>,
    /// The actions whose outcomes a rehearsal would have asked for.
    uncollected: Vec<collect::Uncollected>,
    /// What came of asking for outcomes.
    pub collected: HashMap<Key, collect::Collected>,
    pub refreshes: refresh::Refreshes,
    caught: caught::CaughtFailures,
    observations: Vec<Record>,
}
