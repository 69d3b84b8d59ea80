//! The rules that Volley must keep. They are judged by the fleet's own record, and by nothing of
//! Volley's.
//!
//! An `id` is an index into `Scenario::actions`. An `owner` is the target on whose behalf an action
//! runs, which for a delegated action is not the host that runs it.

use tokio::time::Instant;

use super::fleet::{Execution, Outcome, SentAction, World};
use super::scenario::{Role, WEB_HOSTS};
use super::workspace::address;
use crate::journal::{History, HistoryStatus};
use crate::model::{ActionKind, Change, Event, Phase, ResultSet, Status, TargetResult};

impl World {
    pub fn record_violation(&mut self, rule: String) {
        self.log(format!("VIOLATION: {rule}"));
        self.violations.push(rule);
    }

    /// Returns every execution of an action for an owner, in the order in which they started.
    fn runs(&self, id: usize, owner: &str) -> Vec<(&SentAction, &Execution)> {
        let own = self.sent_actions.iter().filter(|it| it.id == id && it.owner == owner);
        let mut runs = Vec::from_iter(own.filter_map(|it| Some((it, it.run.as_ref()?))));
        runs.sort_by_key(|(_, run)| run.order);
        runs
    }

    /// Returns the ids of the actions in one phase of a rollout.
    fn ids_in(&self, rollout: usize, phase: Phase) -> impl Iterator<Item = usize> {
        let ids = 0..self.scenario.actions.len();
        ids.filter(move |id| self.scenario.actions[*id].rollout == Some((rollout, phase)))
    }

    /// Returns the logical time at which this action's rollout last undid its work for the owner,
    /// or 0 if it never has.
    fn last_undo(&self, id: usize, owner: &str) -> usize {
        let Some((rollout, _)) = self.scenario.actions[id].rollout else { return 0 };
        let undo = self.ids_in(rollout, Phase::Rollback).next();
        let runs = undo.map(|undo| self.runs(undo, owner)).unwrap_or_default();
        let effective = runs.into_iter().rfind(|(_, run)| run.outcome != Outcome::Failed);
        effective.map_or(0, |(_, run)| run.order)
    }

    /// Returns the executions of an action that no rollback has undone since.
    pub fn runs_not_undone(&self, id: usize, owner: &str) -> Vec<(&SentAction, &Execution)> {
        let is_undoable = matches!(self.scenario.actions[id].rollout, Some((_, Phase::Steps)));
        let since = if is_undoable { self.last_undo(id, owner) } else { 0 };
        self.runs(id, owner).into_iter().filter(|(_, run)| run.order > since).collect()
    }

    /// Returns whether the plan requires the action for this owner, given what has run so far.
    fn is_required(&self, id: usize, owner: &str) -> bool {
        let action = &self.scenario.actions[id];
        let Role::Restart { after } = action.role else { return true };
        let has_changed =
            |owner: &&str| self.runs_not_undone(after, owner).iter().any(|it| it.1.changed);
        match action.rollout {
            Some(_) => has_changed(&owner),
            None => self.scenario.actions[after].owners.iter().any(has_changed),
        }
    }

    /// Returns the logical time at which any of the rollout's `steps` was last sent for the owner.
    fn last_step(&self, rollout: usize, owner: &str) -> usize {
        let in_steps =
            |id: usize| self.scenario.actions[id].rollout == Some((rollout, Phase::Steps));
        let own = self.sent_actions.iter().filter(|it| it.owner == owner && in_steps(it.id));
        own.map(|sent| sent.order).max().unwrap_or(0)
    }

    /// Returns whether the action has succeeded for the owner, or does not need to.
    fn is_done(&self, id: usize, owner: &str) -> bool {
        let action = &self.scenario.actions[id];
        let since = match action.rollout {
            Some((_, Phase::Rollback)) => return true,
            Some((rollout, Phase::Always)) => self.last_step(rollout, owner),
            _ => 0,
        };
        let runs = self.runs_not_undone(id, owner);
        action.role == Role::Check { is_gate: false }
            || !self.is_required(id, owner)
            || (action.role == Role::Guarded && self.applied.contains(&(id, owner.into())))
            || runs.iter().any(|(_, run)| run.outcome == Outcome::Succeeded && run.order > since)
    }

    fn first_not_done(&self, owner: &str) -> Option<usize> {
        let is_own = |id: &usize| self.scenario.actions[*id].owners.contains(&owner);
        (0..self.scenario.actions.len()).filter(is_own).find(|id| !self.is_done(*id, owner))
    }

    /// Checks that nothing is sent out of order, to a host that is in service, or without cause.
    pub fn check_send(&mut self, sent: &SentAction) {
        let SentAction { id, owner, .. } = sent;
        let actions = &self.scenario.actions;
        let action = &actions[*id];
        let is_late =
            self.sent_actions.iter().any(|earlier| actions[earlier.id].stage > action.stage);
        let needs_drain = matches!(action.rollout, Some((rollout, Phase::Steps))
            if self.ids_in(rollout, Phase::Steps).any(|id| actions[id].role == Role::Drain));
        let is_undone = |earlier: &usize| {
            actions[*earlier].owners.contains(&owner.as_str()) && !self.is_done(*earlier, owner)
        };
        let earlier_stages = (0..*id)
            .filter(|earlier| actions[*earlier].stage < action.stage && !self.scenario.has_budget);
        let is_overtaken = self.sent_actions.iter().any(|it| {
            it.attempt > sent.attempt
                && (it.id, &it.owner, &it.address) == (*id, owner, &sent.address)
        });
        if let Some(earlier) = earlier_stages.chain(action.previous_item).find(is_undone) {
            self.record_violation(format!(
                "s{id} was sent to {owner}, which has not had s{earlier}"
            ));
        } else if !action.owners.contains(&owner.as_str()) {
            self.record_violation(format!(
                "s{id} was sent to {owner}, for which its `when` is false"
            ));
        } else if action.role == Role::Guarded && self.applied.contains(&(*id, owner.clone())) {
            self.record_violation(format!("s{id} was sent to {owner}, although its guard holds"));
        } else if is_overtaken {
            self.record_violation(format!("s{id} was sent to {owner} for an attempt that is over"));
        } else if is_late {
            self.record_violation(format!("s{id} was sent after a later step of the plan"));
        } else if needs_drain && !action.role.is_delegated() && !self.drained.contains(owner) {
            self.record_violation(format!("s{id} was sent to {owner} while that was in service"));
        } else if !self.is_required(*id, owner) {
            self.record_violation(format!(
                "s{id} was sent to {owner}, although nothing had changed"
            ));
        }
    }

    /// Checks that no action runs twice without permission, or while it is still running.
    pub fn check_start(&mut self, index: usize, now: Instant) {
        let sent = &self.sent_actions[index];
        let SentAction { id, owner, .. } = sent;
        let action = &self.scenario.actions[*id];
        let Some((earlier, run)) = self.runs(*id, owner).pop() else { return };
        let is_new_turn = match action.rollout {
            None => false,
            Some((_, Phase::Steps)) => self.last_undo(*id, owner) > run.order,
            Some((rollout, Phase::Rollback)) => self.last_step(rollout, owner) > run.order,
            Some((rollout, Phase::Always)) => {
                self.last_step(rollout, owner) > run.order
                    || self.ids_in(rollout, Phase::Steps).any(|step| !self.is_done(step, owner))
                    || self.has_failed_unseen(rollout, owner)
            }
        };
        let is_allowed = match run.outcome {
            _ if action.role.is_repeatable() => true,
            Outcome::Succeeded => is_new_turn,
            Outcome::Failed => is_new_turn || earlier.attempt < sent.attempt,
            Outcome::Ended => {
                sent.is_requested_retry
                    || (is_new_turn && action.rollout.is_some_and(|it| it.1 != Phase::Steps))
            }
        };
        let could_wait = self.hazards.forgetful.is_none_or(|(host, _)| host != sent.host);
        if run.ends > now && could_wait && earlier.address == sent.address {
            self.record_violation(format!("s{id} ran beside itself for {owner}"));
        } else if !is_allowed {
            self.record_violation(format!(
                "s{id} ran again for {owner}, after it had {:?}",
                run.outcome
            ));
        }
    }

    /// Returns whether a step may have done its work in a way that Volley had to take for a
    /// failure.
    fn has_failed_unseen(&self, rollout: usize, owner: &str) -> bool {
        let host_forgets = self.hazards.forgetful.is_some() || self.milestones.contains("rebooted");
        let waits = |id: usize| {
            self.scenario.actions[id].role == Role::Wait && !self.runs(id, owner).is_empty()
        };
        (host_forgets || !self.outages.is_empty()) && self.ids_in(rollout, Phase::Steps).any(waits)
    }

    /// Checks that every result which an attempt reports has really happened.
    pub fn check_event(&mut self, event: &Event) {
        if let Event::TargetFinished { result, .. } = event
            && result.action == ActionKind::Rollout
        {
            let owner = &result.target.name;
            result.parts.iter().for_each(|it| self.check_result(&it.label, owner, &it.result));
            self.check_turn(result);
        }
        let Event::StepFinished { step, results, .. } = event else { return };
        if step.turn.is_some() {
            // The rollout's own result holds those of its inner steps.
            return;
        }
        for result in results.results().iter().filter(|it| it.action != ActionKind::Rollout) {
            let owner = &result.target.name;
            if result.value.contains_key("items") {
                result
                    .items()
                    .iter()
                    .for_each(|it| self.check_result(&it.label, owner, &it.result));
            } else {
                self.check_result(&step.label, owner, result);
            }
        }
    }

    fn check_result(&mut self, label: &str, owner: &str, result: &TargetResult) {
        let id: usize = label[1..].parse().unwrap();
        let reported =
            result.value.get("sending").map(|it| &self.sent_actions[it.as_u64().unwrap() as usize]);
        let runs = self.runs(id, owner);
        let is_true = match reported {
            Some(sent) => {
                let has_succeeded = sent.run.as_ref().unwrap().outcome == Outcome::Succeeded;
                sent.id == id && sent.owner == owner && has_succeeded == result.ok()
            }
            None if result.ok() && self.found_done.contains(&(id, owner.into())) => true,
            None if result.ok() => runs.iter().any(|(_, run)| run.outcome == Outcome::Succeeded),
            None if result.was_sent() || result.is_replayed() => true,
            // The action is reported to have been skipped, or not to have been sent. It may still have
            // run in this attempt, to finish the turn before.
            None => {
                let turn_start = match self.scenario.actions[id].rollout {
                    Some((rollout, Phase::Rollback | Phase::Always)) => {
                        self.last_step(rollout, owner)
                    }
                    _ => 0,
                };
                runs.iter().all(|(sent, _)| sent.attempt != self.attempt || sent.order < turn_start)
            }
        };
        if !is_true {
            self.record_violation(format!(
                "s{id} is falsely reported for {owner}: {}",
                result.to_json()
            ));
        }
    }

    fn check_turn(&mut self, result: &TargetResult) {
        let owner = &result.target.name;
        let Some(part) = result.parts.first() else { return };
        let id: usize = part.label[1..].parse().unwrap();
        let (rollout, _) = self.scenario.actions[id].rollout.unwrap();
        let mut ids = self.ids_in(rollout, Phase::Steps).chain(self.ids_in(rollout, Phase::Always));
        let undone = ids.find(|id| !self.is_done(*id, owner));
        drop(ids);
        if let (Status::Success, Some(undone)) = (result.status, undone) {
            self.record_violation(format!(
                "the turn of {owner} is reported as a success without s{undone}"
            ));
        } else if result.value["rollback"]["status"] == "success" && self.last_undo(id, owner) == 0
        {
            self.record_violation(format!("{owner} is falsely reported as rolled back"));
        }
    }

    /// Checks that no target has failed, in a seed that has only brief faults of its pools.
    pub fn check_nothing_failed(&mut self, event: &Event) {
        let Event::StepFinished { step, results, .. } = event else { return };
        for result in results.results().iter().filter(|result| result.error().is_some()) {
            let label = &step.label;
            self.record_violation(format!(
                "{label} failed for a brief fault: {}",
                result.to_json()
            ));
        }
    }

    /// Checks that a target which the history calls successful has nothing left to be done.
    pub fn check_history(&mut self, history: &History) {
        for (owner, row) in &history.rows {
            if matches!(row.standing(), HistoryStatus::Ended(change) if change < Change::Skipped)
                && let Some(id) = self.first_not_done(owner)
            {
                self.record_violation(format!(
                    "the history calls {owner} successful without s{id}"
                ));
            }
        }
    }

    /// Checks that a plan which has dropped these targets has done everything for the others.
    pub fn check_dropped(&mut self, dropped: &ResultSet) {
        for owner in WEB_HOSTS.into_iter().filter(|owner| dropped.find(owner).is_none()) {
            if let Some(id) = self.first_not_done(owner).filter(|_| !self.scenario.has_budget) {
                self.record_violation(format!("{owner} was not dropped, and has not had s{id}"));
            }
        }
    }

    /// Checks that exit status 0 means that all was done: on the machines that the names stand for,
    /// and with the plan and the task as they are, unless the operator has `accepted` changes.
    pub fn check_success(&mut self, moved: Option<&str>, task_version: usize, accepted: bool) {
        let mut broken = Vec::new();
        for (id, action) in self.scenario.actions.iter().enumerate() {
            let code =
                if action.role == Role::Set { format!("+{task_version}") } else { String::new() };
            let version = format!("{}{code}", action.version);
            let is_exempt = accepted
                || matches!(action.rollout, Some((_, Phase::Rollback)))
                || action.role == Role::Check { is_gate: false };
            for owner in &action.owners {
                let is_outdated = |(it, _): &(&SentAction, &Execution)| {
                    it.version != version || it.address != address(&it.host, moved)
                };
                if !self.is_done(id, owner) {
                    broken.push(format!("the run succeeded without s{id} for {owner}"));
                } else if !is_exempt
                    && self.runs_not_undone(id, owner).last().is_some_and(is_outdated)
                {
                    broken.push(format!(
                        "{owner} has s{id} in another version, or on another machine"
                    ));
                }
            }
        }
        broken.extend(self.drained.iter().map(|owner| format!("{owner} is left drained")));
        broken.into_iter().for_each(|rule| self.record_violation(rule));
    }
}
