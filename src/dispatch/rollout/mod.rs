//! Takes targets through their turns in batches, and halts when too many fail.
//!
//! `policy` computes the sizes of the batches and the failure budget, and `batches` runs them.
//! `target` follows one target through its turn, by the state machine in `target_state`. `undo`
//! has what `plan rollback` asks of them.

mod batches;
mod policy;
mod target;
mod target_state;
mod undo;

pub use batches::{Rollout, RolloutOutcome, TargetOutcome};
pub(super) use batches::{run, run_action};
pub use policy::{BatchPolicy, CountOrPercent, Pause};
pub use target::RolloutTarget;
pub use target_state::{PhaseEnd, UndoTurn};
