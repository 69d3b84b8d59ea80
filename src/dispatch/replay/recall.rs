//! The two passes that prepare a rollback. Each answers every action itself, so neither can send one.
//!
//! A *recall* evaluates the plan against the journal of the run that is to be undone, to recover
//! its variables and to learn what each action did. A *trial* goes through the steps that would
//! undo one target, and leaves out every action, to see whether they have anything to do.

use std::collections::HashMap;
use std::rc::Rc;

use super::collect::collect_all;
use super::decide::ReplayDecision;
use super::digest::has_same_arguments;
use super::rehearsal::changed_step_error;
use super::resolve::Resolver;
use super::{ReplayState, dependencies};
use crate::dispatch::perform::TargetAction;
use crate::dispatch::{Dispatcher, Failure, Mode, Setup};
use crate::journal::{ActionKey, Journal, PhaseProgress, RecordedAction, ResumeState};
use crate::model::{
    ActionKind, Change, Error, Phase, Result, ResultOrigin, StepPath, TargetResult, UnknownFields,
    UnknownReason, Value, kind,
};

/// The actions of each turn in the order of the plan, by the rollout's path and the target's name.
type ActionsByTurn = HashMap<(StepPath, String), Vec<RecalledAction>>;

/// Which of the two passes a dispatcher makes.
pub(super) enum Preparation {
    Recall(ActionsByTurn),
    Trial,
}

/// What a recall has found.
pub struct Recall {
    /// What the run's journal holds, with the outcomes that have been collected for it.
    pub recorded: ResumeState,
    /// What has changed since the run. Each entry is a clause for the operator.
    pub differences: Vec<String>,
    /// What the evaluation ended with, unless it only came to the end of what is recorded.
    pub error: Option<Error>,
    actions: ActionsByTurn,
}

/// An action of a rollout that the journal has, and that the plan still comes to.
pub struct RecalledAction {
    pub key: ActionKey,
    pub label: String,
    pub effect: Effect,
    pub is_idempotent: bool,
    /// Whether nobody has seen the action end, and the operator has not said that it has.
    pub may_be_running: bool,
    /// Whether the plan now gives it other arguments than it was sent with.
    pub has_other_arguments: bool,
}

/// What an action has done to the machine that it ran on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Unchanged,
    /// The action has run, and is not one that says whether it changed anything.
    NotReported,
    Changed,
    /// The action would have said, and that was lost.
    Lost,
}

impl Recall {
    /// Evaluates `work` against the journal of a run. The outcomes that targets are keeping for its
    /// rollouts are first collected into that journal. `work` may be called twice, and the second
    /// call then counts.
    pub async fn run(
        setup: &Setup,
        journal: &Rc<Journal>,
        mut recorded: ResumeState,
        work: &impl AsyncFn(&Dispatcher) -> Result<Value, Failure>,
    ) -> Result<Self> {
        if recorded.actions().any(|(_, action)| action.is_in_doubt && action.kept.is_some()) {
            let first = recall_dispatcher(setup, recorded);
            let _ = setup.inventory.with_changes_undone(work(&first)).await;
            recorded = collect_outcomes(setup, journal, first).await?;
        }
        let dispatcher = recall_dispatcher(setup, recorded);
        let error = work(&dispatcher).await.err().map(|failure| failure.error);
        let is_expected = |error: &Error| {
            [kind::CANCELLED, kind::TARGETS_DROPPED].contains(&error.kind)
                || error.kind.is_step_failure()
        };
        let ReplayState { differences, preparation, .. } = dispatcher.replay.take();
        Ok(Self {
            recorded: dispatcher.recorded.take(),
            differences: differences.into_clauses(),
            error: error.filter(|error| !is_expected(error)).or(dispatcher.stops.reason()),
            actions: match preparation {
                Some(Preparation::Recall(actions)) => actions,
                _ => ActionsByTurn::new(),
            },
        })
    }

    /// Returns the actions of a target's latest turn in a rollout, in the order of the plan.
    pub fn actions(&self, rollout: &StepPath, target: &str) -> &[RecalledAction] {
        self.actions.get(&(rollout.clone(), target.to_owned())).map_or(&[], Vec::as_slice)
    }
}

impl Dispatcher {
    /// Returns a dispatcher for a trial, which emits no events and answers every action as not tried.
    pub fn for_trial(setup: &Setup) -> Self {
        offline_dispatcher(setup, ResumeState::default(), Preparation::Trial)
    }

    pub(in crate::dispatch) fn is_trial(&self) -> bool {
        matches!(self.replay.borrow().preparation, Some(Preparation::Trial))
    }

    pub(in crate::dispatch) fn is_recalling(&self) -> bool {
        matches!(self.replay.borrow().preparation, Some(Preparation::Recall(_)))
    }
}

fn recall_dispatcher(setup: &Setup, recorded: ResumeState) -> Dispatcher {
    offline_dispatcher(setup, recorded, Preparation::Recall(ActionsByTurn::new()))
}

fn offline_dispatcher(
    setup: &Setup,
    recorded: ResumeState,
    preparation: Preparation,
) -> Dispatcher {
    let setup = Setup { mode: Mode::Rehearsal, ..setup.clone() };
    let dispatcher = Dispatcher::new(setup, Rc::default(), recorded);
    dispatcher.replay.borrow_mut().preparation = Some(preparation);
    dispatcher
}

/// Collects the outcomes that the recall `first` has found to be missing, and returns the state with
/// them.
async fn collect_outcomes(
    setup: &Setup,
    journal: &Rc<Journal>,
    first: Dispatcher,
) -> Result<ResumeState> {
    let uncollected = first.replay.take().uncollected;
    let real = Setup { mode: Mode::Real, ..setup.clone() };
    let collector = Dispatcher::new(real, journal.clone(), first.recorded.take());
    if !uncollected.is_empty() {
        collect_all(&collector, &uncollected).await;
    }
    // A sync lets the targets forget the outcomes, and what a dry run writes is not kept.
    if setup.mode != Mode::DryRun {
        collector.sync().await?;
    }
    Ok(collector.recorded.take())
}

/// Returns the result of an action in a recall or in a trial.
pub(super) async fn answer(target_action: &TargetAction<'_>) -> TargetResult {
    let TargetAction { dispatcher, action, step, key, target } = *target_action;
    if !dispatcher.is_recalling() {
        return TargetResult::untried(target, action.kind(), false);
    }
    let Some(resolver) = Resolver::new(target_action).filter(|it| !it.recorded.is_obsolete())
    else {
        return target_action.skipped();
    };
    let recorded = &resolver.recorded;
    // A rollback is not built on what has been undone already, nor on the steps that undo.
    let is_built_on = key.step.phase().is_none_or(|phase| phase == Phase::Steps)
        && dispatcher.recorded.borrow().rollback_of(key) != PhaseProgress::Finished;
    let has_other_arguments = recorded.was_sent() && !has_same_arguments(target_action, recorded);
    if is_built_on && has_other_arguments {
        if !is_same_kind(target_action, recorded) {
            if recorded.may_be_done() {
                dispatcher.stop(step.turn, changed_step_error(key, recorded, &action.label));
            }
            return target_action.skipped();
        }
        let clause = format!("{} had other arguments than the plan gives it now", recorded.label);
        dispatcher.replay.borrow_mut().differences.extend(vec![clause]);
    }
    if is_built_on {
        dependencies::check_action(target_action, recorded, ReplayDecision::ReplaySuccess).await;
    }

    let (result, may_be_running) = recorded_result(target_action, &resolver);
    let Some((rollout, _)) = key.step.rollout() else { return result };
    let recalled = RecalledAction {
        key: key.clone(),
        label: recorded.label.clone(),
        effect: effect_of(target_action, recorded, &result),
        is_idempotent: action.is_idempotent,
        may_be_running: may_be_running && !only_looks(target_action),
        has_other_arguments,
    };
    let replay = &mut *dispatcher.replay.borrow_mut();
    if resolver.outstanding_try().is_some() {
        replay.uncollected.push(target_action.into());
    }
    if let Some(Preparation::Recall(actions)) = &mut replay.preparation {
        actions.entry((rollout, key.target.clone())).or_default().push(recalled);
    }
    result
}

/// Returns whether the recorded action may be the plan's, as far as its kind and its task tell.
fn is_same_kind(target_action: &TargetAction, recorded: &RecordedAction) -> bool {
    let action = target_action.action;
    recorded.success().or(recorded.result.as_ref()).is_none_or(|result| {
        let task = result.object.as_deref().filter(|_| result.action == ActionKind::Task);
        result.action == action.kind() && task.is_none_or(|it| it == action.action().object())
    })
}

/// Returns the result that the journal and the operator's word give the action, and whether the
/// action may still be running.
fn recorded_result(target_action: &TargetAction, resolver: &Resolver) -> (TargetResult, bool) {
    let TargetAction { dispatcher, key, .. } = *target_action;
    let recorded = &resolver.recorded;
    let stored = recorded.success().or(recorded.result.as_ref()).or(recorded.effect.as_ref());
    if recorded.success().is_some() || !recorded.is_in_doubt {
        return (stored.map_or_else(|| target_action.skipped(), |it| resolver.replay(it)), false);
    }
    if dispatcher.setup.overrides.assumed_done.contains(key) {
        return (resolver.assume_done(), false);
    }
    let mut result = stored.map(|it| resolver.replay(it)).unwrap_or_else(|| {
        let error = Error::new(kind::OUTCOME_UNKNOWN, "This step was in flight when the run died");
        TargetResult {
            origin: ResultOrigin::Replayed { sent: true },
            ..target_action.failed(&error)
        }
    });
    let has_timed_out = recorded.result.as_ref().is_some_and(|it| it.failed_with(&[kind::TIMEOUT]));
    let assumed_change = resolver.assumed_change();
    // An earlier try may be known to have made a change, whatever the latest did.
    if recorded.effect.is_none() {
        if assumed_change == Some(false) {
            result.unknown = UnknownFields::default();
        } else if !has_timed_out {
            result.mark_absent_unknown(UnknownReason::OutcomeLost, &recorded.label);
        }
        assumed_change.inspect(|changed| result.set_field("changed", Value::Bool(*changed)));
    }
    (result, !has_timed_out && assumed_change.is_none())
}

/// Returns whether the plan says that the action changes nothing, however it ends.
fn only_looks(target_action: &TargetAction) -> bool {
    let action = target_action.action;
    action.is_noop()
        || action.conditions.as_ref().and_then(|it| it.can_report_change()) == Some(false)
}

fn effect_of(
    target_action: &TargetAction,
    recorded: &RecordedAction,
    result: &TargetResult,
) -> Effect {
    let lost = Some(UnknownReason::OutcomeLost);
    let is_command = matches!(result.action, ActionKind::Command | ActionKind::Script);
    let is_lost = result.unknown.fields.get("changed").copied() == lost
        || (result.changed().is_none() && result.unknown.absent == lost && !is_command);
    if only_looks(target_action) || result.noop {
        Effect::Unchanged
    } else if result.made_a_change() {
        Effect::Changed
    } else if is_lost {
        Effect::Lost
    } else if (result.was_sent() && result.changed() == Some(false))
        || result.change() == Change::Unchanged
        || !recorded.may_have_changed()
    {
        Effect::Unchanged
    } else {
        Effect::NotReported
    }
}
