//! Decides, for each action on each target, whether it is sent, replayed from the journal or left
//! out of a dry run; and in what batches. All of it runs in one task, so its state needs no lock.
//! docs/internals/resume-design.md describes the states and the reasons for them.
//!
//! These words have one meaning each, from the largest unit of work to the smallest:
//!
//! | Word | Meaning | Type |
//! |---|---|---|
//! | run | All that one journal records | |
//! | attempt | The first execution of a run, or one resume of it | [`Attempt`] |
//! | pass | One evaluation of the plan: a rehearsal, a dry run or the real one | [`Dispatcher`] |
//! | step | One action on a selection of targets, or a rollout | [`StepContext`] |
//! | turn | One target's way through a rollout's steps | [`RolloutTarget`] |
//! | item | One of the actions that a `for_each` makes of its step | [`Item`] |
//! | action | A command, script, task, apply or transfer | [`PreparedAction`] |
//! | try | One execution of an action on one target | `send::Sender` |
//!
//! An action is *in doubt* if it was sent and nobody knows what it did. To follow an action from
//! the plan to its target, read `step`, `perform`, `replay::resolve` and `send`, in that order.

mod action;
mod attempt;
mod compile;
mod conditions;
mod dispatcher;
mod failure;
mod guard;
mod items;
mod locks;
mod new_hosts;
mod perform;
mod predicted_changes;
mod progress;
mod replay;
mod report;
mod rollout;
mod send;
mod sources;
mod step;
mod stop;

pub use action::{ActionSpec, PreparedAction, Wait};
pub use attempt::{Attempt, AttemptOutcome};
pub use compile::CatalogCompiler;
pub use conditions::ResultConditions;
pub use dispatcher::{Dispatcher, Mode, Setup};
pub use failure::Failure;
pub use guard::Guard;
pub use items::Item;
pub use replay::{Effect, GivenSecret, OverrideFlags, Recall, RecalledAction, ResumeOverrides};
pub use rollout::{
    BatchPolicy, CountOrPercent, Pause, PhaseEnd, Rollout, RolloutOutcome, RolloutTarget,
    TargetOutcome, UndoTurn,
};
pub use sources::hash_files;
pub use step::{StepContext, Work, fan_out};
