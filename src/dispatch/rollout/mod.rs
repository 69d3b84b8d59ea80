//! Takes targets through their turns in batches, and halts when too many fail.

mod batches;
mod policy;
mod target;
mod target_state;

pub use batches::{Rollout, RolloutOutcome, TargetOutcome};
pub use policy::{BatchPolicy, CountOrPercent, Pause};
pub use target::RolloutTarget;
pub use target_state::PhaseEnd;
