//! What a recorded action rests on apart from its arguments: a machine, files and secrets. If any
//! has changed, a resume goes on only with `--accept-changes`.

use super::decide::ReplayDecision;
use crate::dispatch::perform::TargetAction;
use crate::dispatch::{Dispatcher, Mode};
use crate::journal::{ContentHash, Dependencies, Key, Progress, Record, RecordedAction};
use crate::model::{Error, Result, Warning, kind};

/// A refusal names this many differences.
const MAX_LISTED: usize = 20;

impl Dispatcher {
    pub(in crate::dispatch) fn dependencies(&self, target_action: &TargetAction) -> Dependencies {
        let TargetAction { action, key, target, .. } = *target_action;
        let secrets = action.fingerprint.secrets.iter();
        let hash = |digest| self.setup.hasher.hash(&key.step, digest);
        Dependencies {
            machine: target.machine_identity(),
            login: target_action.login().map(str::to_owned),
            content: action.content.clone(),
            secrets: secrets.map(|(name, digest)| (name.clone(), hash(digest))).collect(),
        }
    }

    /// Gives false if the action rests on something that has changed, and the pass must stop.
    pub(super) fn compare_dependencies(
        &self,
        target_action: &TargetAction,
        recorded: &RecordedAction,
        decision: ReplayDecision,
    ) -> bool {
        let TargetAction { action, key, target, .. } = *target_action;
        let Some(before) = &recorded.rests_on else { return true };
        if !recorded.was_sent() || matches!(decision, ReplayDecision::Send | ReplayDecision::Skip) {
            return true;
        }
        let mut differences = Vec::new();
        let name = &target.name;
        let machine = target.machine_identity();
        let login = target_action.login();
        if machine != before.machine {
            differences.push(format!("{name} was {}, and is now {machine}", before.machine));
        } else if let Some((was, is)) = before.login.as_deref().zip(login).filter(|(a, b)| a != b) {
            differences.push(format!("the login on {name} was {was}, and is now {is}"));
        }
        if self.is_standing(key, recorded) && self.has_same_arguments(action, &recorded.arguments) {
            if let Some((before, now)) = before.content.as_ref().zip(action.content.as_ref())
                && before.sha256 != now.sha256
            {
                differences.push(changed_files(now));
            }
            for (secret, hash) in &before.secrets {
                let now = action.fingerprint.secrets.get(secret);
                if !now.is_some_and(|digest| self.setup.hasher.matches(hash, digest)) {
                    let label = &recorded.label;
                    differences.push(format!("{label} was given another value of {secret}"));
                }
            }
        }
        let accepted = || self.dependencies(target_action);
        differences.is_empty() || self.note_differences(target_action, differences, key, accepted)
    }

    /// Compares the action's files with those that its step has sent to any target, even to one
    /// that this attempt leaves out.
    pub(super) fn compare_sources(&self, target_action: &TargetAction) {
        let Some(now) = &target_action.action.content else { return };
        let step = target_action.step.path;
        if self.recorded.borrow().actions_of(step).next().is_none()
            || !self.replay.borrow_mut().compared_sources.insert((step.clone(), now.name.clone()))
        {
            return;
        }
        let outdated =
            Vec::from_iter(self.recorded.borrow().actions_of(step).filter_map(|(key, it)| {
                let before = it.rests_on.as_ref()?;
                let content = before.content.as_ref()?;
                (content.name == now.name && content != now && self.is_standing(key, it))
                    .then(|| (key.clone(), before.clone()))
            }));
        for (key, before) in outdated {
            let accepted = || Dependencies { content: Some(now.clone()), ..before };
            self.note_differences(target_action, vec![changed_files(now)], &key, accepted);
        }
    }

    /// Whether the action's effect is on its target, or may be, and is not going to be done over.
    fn is_standing(&self, key: &Key, recorded: &RecordedAction) -> bool {
        let overrides = &self.setup.overrides;
        let is_done_over = (recorded.is_repeatable || overrides.retry_unknown)
            && !overrides.assumed_done.contains(key);
        (recorded.success().is_some() || (recorded.is_in_doubt && !is_done_over))
            && self.recorded.borrow().rollback_of(key) == Progress::NotBegun
    }

    /// A rehearsal goes on, so as to list them all. Gives whether this pass may.
    fn note_differences(
        &self,
        target_action: &TargetAction,
        differences: Vec<String>,
        key: &Key,
        accepted: impl FnOnce() -> Dependencies,
    ) -> bool {
        self.replay.borrow_mut().differences.extend(differences);
        if self.mode() == Mode::Rehearsal {
            return true;
        }
        if let Err(refusal) = self.require_accepted() {
            self.stop(target_action.step.turn, refusal);
            return false;
        }
        self.write(&Record::Accepted { key: key.clone(), rests_on: accepted() });
        true
    }

    pub(super) fn require_accepted(&self) -> Result<()> {
        let differences = &self.replay.borrow().differences;
        if differences.is_empty() || self.setup.overrides.accept_changes {
            return Ok(());
        }
        let mut lines = Vec::from_iter(differences.iter().take(MAX_LISTED).cloned());
        if differences.len() > MAX_LISTED {
            lines.push(format!("and {} more", differences.len() - MAX_LISTED));
        }
        let msg = format!(
            "what this run has done rests on things that have changed:\n  {}",
            lines.join("\n  ")
        );
        Err(Error::new(kind::NOT_RESUMABLE, msg)
            .detail("changes", Vec::from_iter(differences.iter().cloned()))
            .hint("put them back, or start a new run; --accept-changes goes on in spite of them"))
    }

    pub(in crate::dispatch) fn announce_accepted(&self, differences: &[String]) {
        for difference in differences.iter().take(MAX_LISTED) {
            let msg = format!("going on, as --accept-changes says, although {difference}");
            self.events.warn(Warning::new("accepted_change", msg));
        }
    }
}

fn changed_files(content: &ContentHash) -> String {
    format!("the files of {} have changed since they were sent", content.name)
}
