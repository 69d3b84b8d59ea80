//! Works out what a rollback has to do, or refuses it. Nothing is sent but requests for the
//! outcomes that the run's targets are keeping.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};

use super::recalled::{Recalled, RecalledRollout};
use super::verdict::{Judge, Obstacle, Reason, Verdict};
use super::{Rollback, RolloutToUndo};
use crate::dispatch::{
    BatchPolicy, CountOrPercent, Dispatcher, OverrideFlags, Recall, ResumeOverrides, Setup,
};
use crate::journal::{
    ChangedTarget, Journal, PhaseProgress, ResumeState, RollbackRecords, UndoExtent,
};
use crate::model::{Error, Hash, Phase, Result, StepPath, Value, kind};
use crate::plan::Plan;
use crate::plan::run::PlanRunner;
use crate::plan::run::frame::InheritedContext;

/// The most targets, or lines, that a message lists.
const MAX_LISTED: usize = 20;

/// The run that is to be undone, and what the operator has asked for.
pub struct RollbackRequest<'a> {
    /// The run's journal, which takes the outcomes that are collected.
    pub journal: &'a Rc<Journal>,
    pub recorded: &'a ResumeState,
    /// The journals of the run's earlier rollbacks.
    pub earlier: &'a [RollbackRecords],
    /// This rollback's own journal, which is empty unless it is being resumed.
    pub own: &'a RollbackRecords,
    pub flags: &'a OverrideFlags,
    /// The names of the only targets to act on, if there is a limit.
    pub limit: Option<HashSet<String>>,
    /// The batch sizes and the budget that take the place of each rollout's own.
    pub batch: Option<Vec<CountOrPercent>>,
    pub max_failures: Option<CountOrPercent>,
}

/// Sentences about targets, each with the names of those that it is about.
type TargetsBySentence = IndexMap<String, IndexSet<String>>;

/// What the verdicts add up to, apart from the turns.
#[derive(Default)]
struct Findings {
    obstacles: TargetsBySentence,
    /// The hint of the first obstacle.
    hint: Option<&'static str>,
    not_undone: TargetsBySentence,
    /// The targets that need a turn, and that `--limit` or `--exclude` leaves out.
    left_out: BTreeSet<String>,
}

impl RollbackRequest<'_> {
    fn run_id(&self) -> &str {
        self.journal.id.as_deref().unwrap_or_default()
    }

    /// Returns what had been done towards undoing a run before this rollback, and what has by now.
    fn undoing(&self, run: &ResumeState) -> (ResumeState, ResumeState) {
        let before = run.undoing_so_far(self.earlier);
        let mut now = before.clone();
        self.own.apply_to(&mut now);
        (before, now)
    }

    fn policy(&self, own: &BatchPolicy) -> BatchPolicy {
        BatchPolicy {
            sizes: self.batch.clone().unwrap_or_else(|| own.sizes.clone()),
            budget: self.max_failures.unwrap_or(own.budget),
            pause: own.pause,
        }
    }

    fn refusal(&self, why: &str) -> Error {
        Error::new(kind::ROLLBACK_REFUSED, format!("the run {} {why}", self.run_id()))
    }
}

impl PlanRunner {
    /// Returns the rollback of a run of `plan`. Fails if it would have nothing to do, or would have
    /// to guess at any of its targets.
    pub async fn prepare_rollback(
        &self,
        plan: &Plan,
        arguments: &Hash,
        setup: &Setup,
        request: &RollbackRequest<'_>,
    ) -> Result<Rollback<'_>> {
        let (_, undoing) = request.undoing(request.recorded);
        let (mut assumed, overrides) =
            ResumeOverrides::for_rollback(request.flags, request.recorded, &undoing)?;
        let assumptions = assumed.to_record();
        let journals = request.earlier.iter().chain([request.own]);
        let records = Vec::from_iter(journals.flat_map(RollbackRecords::iter));
        records.into_iter().rev().for_each(|record| assumed.add_recorded(record));
        let setup = &Setup { overrides: assumed, ..setup.clone() };
        let (recall, recalled) = self.recall(plan, arguments, setup, request).await?;

        let (before, mut undoing) = request.undoing(&recall.recorded);
        let mut findings = Findings::default();
        self.find_missed_turns(&recall, &recalled.rollouts, &before, &mut findings)?;
        let mut rollouts = Vec::new();
        for rollout in recalled.rollouts.into_iter().rev() {
            let judge = Judge {
                runner: self,
                setup,
                recall: &recall,
                before: &before,
                undoing: &undoing,
                rollout: &rollout,
            };
            let mut verdicts = Vec::new();
            let judge_all = async {
                for target in &rollout.targets {
                    verdicts.push(judge.verdict(target).await?);
                }
                Ok::<_, Error>(())
            };
            self.inventory.with_changes_undone(judge_all).await?;
            rollouts.push(findings.sort_out(rollout, verdicts, &recall.recorded, request));
        }
        drop_repeated_reports(&mut rollouts)?;
        findings.add_changes_outside(&recall.recorded);
        findings.require_work(&rollouts, request)?;

        let duties = rollouts.iter().flat_map(|RolloutToUndo { recalled, duties, .. }| {
            duties.iter().map(|duty| ((&recalled.path, duty.target.name.as_str()), duty))
        });
        let duties = HashMap::<_, _>::from_iter(duties);
        undoing.retain_phases(|rollout, name, phase| {
            let duty = duties.get(&(rollout, name));
            duty.is_some_and(|duty| phase != Phase::Steps || !duty.drains.is_empty())
        });
        let mut differences = recall.differences;
        differences.extend(unrecorded_machines(&recall.recorded));
        let is_any_undone =
            left_alone(&rollouts).any(|(_, reason)| reason == Reason::RolledBackSince);
        let extent = match request.recorded.rollbacks.extent {
            UndoExtent::Begun if is_any_undone => UndoExtent::Partly,
            extent => extent,
        };
        Ok(Rollback {
            runner: self,
            title: format!("rollback of {} (plan {})", request.run_id(), plan.name),
            changed_targets: changed_targets(&rollouts, &recall.recorded, &undoing),
            locks: recalled.locks.into_iter().map(|((name, _), host)| (name, host)).collect(),
            not_undone: findings.not_undone_sentences(),
            extent: extent.into(),
            rollouts,
            differences,
            assumptions,
            undoing,
            overrides,
        })
    }

    /// Evaluates the plan against the run's journal, as far as its last rollout.
    async fn recall(
        &self,
        plan: &Plan,
        arguments: &Hash,
        setup: &Setup,
        request: &RollbackRequest<'_>,
    ) -> Result<(Recall, Recalled)> {
        let recalled = Rc::new(RefCell::default());
        let work = async |dispatcher: &Dispatcher| {
            if !Recalled::new(request.recorded).has_rollouts_ahead() {
                return Ok(Value::Null);
            }
            recalled.replace(Recalled::new(request.recorded));
            dispatcher.learn_secrets(arguments.values().flat_map(Value::secrets).collect());
            let context =
                InheritedContext { recalled: Some(recalled.clone()), ..Default::default() };
            self.run_in(context, plan, arguments.clone(), dispatcher).await
        };
        let recall = Recall::run(setup, request.journal, request.recorded.clone(), &work).await?;
        Ok((recall, recalled.take()))
    }

    /// Looks for the turns that may have changed a target, and that the evaluation has not come to.
    /// Fails if there is one, unless its target is excluded.
    fn find_missed_turns(
        &self,
        recall: &Recall,
        rollouts: &[RecalledRollout],
        before: &ResumeState,
        findings: &mut Findings,
    ) -> Result<()> {
        let reached =
            rollouts.iter().flat_map(|it| it.targets.iter().map(|target| (&it.path, &target.name)));
        let reached = HashSet::<_>::from_iter(reached);
        let mut missed = BTreeMap::new();
        for (key, action) in recall.recorded.actions() {
            let Some((rollout, Phase::Steps)) = key.step.rollout() else { continue };
            if !action.may_have_changed()
                || reached.contains(&(&rollout, &key.target))
                || recall.recorded.rollback_of(key) == PhaseProgress::Finished
                || before.turn(&rollout, &key.target).has_succeeded
            {
                continue;
            }
            if self.inventory.is_excluded(&key.target) {
                findings.left_out.insert(key.target.clone());
            } else {
                missed.insert(key, &action.label);
            }
        }
        let Some((key, label)) = missed.first_key_value() else { return Ok(()) };
        Err(recall.error.clone().unwrap_or_else(|| {
            let msg = format!(
                "{label} has been done on {}, and the plan no longer comes to it",
                key.target
            );
            Error::new(kind::ROLLBACK_REFUSED, msg)
                .detail("target", key.target.as_str())
                .hint("put the plan, its files and its parameters back as they were")
        }))
    }
}

impl Findings {
    /// Sorts the targets of a rollout by their verdicts, which are in the same order.
    fn sort_out(
        &mut self,
        recalled: RecalledRollout,
        verdicts: Vec<Verdict>,
        run: &ResumeState,
        request: &RollbackRequest,
    ) -> RolloutToUndo {
        let mut duties = Vec::new();
        let mut left_alone = Vec::new();
        for (target, verdict) in recalled.targets.iter().zip(verdicts) {
            let name = &target.name;
            let kept_change = match &verdict {
                Verdict::Act { keeps_change: true, .. } => Some(Reason::NoStepApplies),
                Verdict::Leave(reason) if reason.keeps_change() => Some(*reason),
                _ => None,
            };
            if let Some(reason) = kept_change {
                let sentence = format!("{} is {}", recalled.label, reason.describe().1);
                self.not_undone.entry(sentence).or_default().insert(name.clone());
            }
            let is_chosen = request.limit.as_ref().is_none_or(|limit| limit.contains(name));
            match verdict {
                Verdict::Leave(_) if !is_chosen => {}
                Verdict::Leave(reason) => left_alone.push((target.clone(), reason)),
                _ if !is_chosen => _ = self.left_out.insert(name.clone()),
                Verdict::Act { duty, .. } => duties.push(duty),
                Verdict::Refuse(Obstacle { reason, hint }) => {
                    self.obstacles.entry(reason).or_default().insert(name.clone());
                    self.hint.get_or_insert(hint);
                }
            }
        }
        // The targets that the run has left out of service go first, so that no others join them.
        duties.reverse();
        duties.sort_by_key(|duty| {
            let turn = run.turn(&recalled.path, &duty.target.name);
            turn.has_succeeded || turn.always == PhaseProgress::Finished
        });
        RolloutToUndo { policy: request.policy(&recalled.policy), recalled, duties, left_alone }
    }

    fn add_changes_outside(&mut self, run: &ResumeState) {
        let outside =
            run.actions().filter(|(key, it)| key.step.rollout().is_none() && it.may_have_changed());
        for (key, action) in BTreeMap::from_iter(outside) {
            let sentence = format!("{} is not undone, as it is in no rollout", action.label);
            self.not_undone.entry(sentence).or_default().insert(key.target.clone());
        }
    }

    fn not_undone_sentences(&self) -> Vec<String> {
        let mut sentences = self.not_undone.clone();
        if !self.left_out.is_empty() {
            let sentence = "left out by --limit or --exclude, and not undone".to_owned();
            sentences.insert(sentence, self.left_out.iter().cloned().collect());
        }
        lines(&sentences)
    }

    /// Fails if any target has an obstacle, or if none is to get a turn.
    fn require_work(&self, rollouts: &[RolloutToUndo], request: &RollbackRequest) -> Result<()> {
        if let Some(hint) = self.hint {
            let why = format!("cannot be rolled back:\n  {}", lines(&self.obstacles).join("\n  "));
            let names = BTreeSet::from_iter(self.obstacles.values().flatten().cloned());
            let error = request.refusal(&why).detail("targets", Vec::from_iter(names));
            return Err(error.hint(format!("{hint}; or leave those targets out with --exclude")));
        }
        if rollouts.iter().any(|rollout| !rollout.duties.is_empty()) {
            return Ok(());
        }
        let mut reasons = TargetsBySentence::new();
        for (name, reason) in left_alone(rollouts).filter(|(_, reason)| !reason.keeps_change()) {
            reasons.entry(reason.describe().1.into()).or_default().insert(name.clone());
        }
        let is_undone = left_alone(rollouts).any(|(_, reason)| reason == Reason::RolledBackSince);
        let why = match (is_undone, self.left_out.is_empty()) {
            (_, false) => "has nothing to roll back on the targets that are chosen",
            (true, true) => "has already been undone, as far as it can be",
            (false, true) => "has nothing that can be rolled back",
        };
        let listed = [lines(&reasons), self.not_undone_sentences()].concat();
        let listed = String::from_iter(listed.iter().map(|line| format!("\n  {line}")));
        let colon = if listed.is_empty() { "" } else { ":" };
        Err(request.refusal(&format!("{why}{colon}{listed}")).hint(
            "only a rollout's `rollback` steps undo anything; for another run, give its id from \
             `volley history list`",
        ))
    }
}

/// Leaves a target out of the report on a rollout that has no `rollback`, if that has not changed it
/// and another rollout speaks of it. A rollout of checks would repeat every name for nothing.
fn drop_repeated_reports(rollouts: &mut [RolloutToUndo]) -> Result<()> {
    let mut reported = HashSet::new();
    let mut without_rollback = Vec::new();
    for rollout in rollouts {
        if rollout.recalled.syntax()?.rollback.is_empty() {
            without_rollback.push(rollout);
        } else {
            reported.extend(rollout.recalled.targets.iter().map(|target| target.name.clone()));
        }
    }
    for RolloutToUndo { left_alone, .. } in without_rollback {
        left_alone.retain(|(target, reason)| {
            reported.insert(target.name.clone()) || reason.keeps_change()
        });
    }
    Ok(())
}

/// Returns each sentence as a line that begins with its targets.
fn lines(sentences: &TargetsBySentence) -> Vec<String> {
    let at_most = |mut items: Vec<String>| {
        if items.len() > MAX_LISTED {
            let more = items.split_off(MAX_LISTED).len();
            items.push(format!("and {more} more"));
        }
        items
    };
    let line = |(sentence, names): (&String, &IndexSet<String>)| {
        format!("{}: {sentence}", at_most(names.iter().cloned().collect()).join(", "))
    };
    at_most(sentences.iter().map(line).collect())
}

/// Returns the name of each target that is left alone, with the reason.
fn left_alone(rollouts: &[RolloutToUndo]) -> impl Iterator<Item = (&String, Reason)> {
    rollouts.iter().flat_map(|it| &it.left_alone).map(|(target, reason)| (&target.name, *reason))
}

/// Returns the clause for a journal that does not say which machines the run has acted on.
fn unrecorded_machines(run: &ResumeState) -> Option<String> {
    let is_unrecorded =
        run.actions().any(|(_, it)| it.first_sent_at.is_some() && it.dependencies.is_none());
    is_unrecorded.then(|| {
        "the run's journal has format 1, which does not record the machine that each name stood for".into()
    })
}

/// Returns the targets whose turn is still to come, each with the time of the run's first action in
/// a rollout that is to be undone for it.
fn changed_targets(
    rollouts: &[RolloutToUndo],
    run: &ResumeState,
    undoing: &ResumeState,
) -> HashMap<String, ChangedTarget> {
    let mut changed = HashMap::new();
    // The earliest rollout comes last, and so its time is the one that stays.
    for RolloutToUndo { recalled, duties, .. } in rollouts {
        let path: &StepPath = &recalled.path;
        for target in duties.iter().map(|duty| &duty.target) {
            let times =
                run.actions_within(path, &target.name).filter_map(|(_, it)| it.first_sent_at);
            if let Some(since) =
                times.min().filter(|_| !undoing.turn(path, &target.name).has_succeeded)
            {
                changed.insert(
                    target.name.clone(),
                    ChangedTarget { since, machine: target.machine_identity() },
                );
            }
        }
    }
    changed
}
