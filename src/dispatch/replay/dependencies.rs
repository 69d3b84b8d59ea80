//! What a recorded action depends on apart from its arguments: a machine, files and secrets. If any
//! of them has changed, or cannot be compared, a resume goes on only with `--accept-changes`.

use indexmap::IndexSet;

use super::ResumeOverrides;
use super::decide::ReplayDecision;
use super::digest::has_same_arguments;
use super::slow_hash::{MAX_HASHES_PER_STEP, SlowHasher};
use crate::dispatch::perform::TargetAction;
use crate::dispatch::{Dispatcher, Mode};
use crate::journal::{ActionKey, ContentHash, Dependencies, PhaseProgress, Record, RecordedAction};
use crate::model::{Error, Events, Result, Warning, kind};

/// The most differences that the operator is shown.
const MAX_LISTED: usize = 20;

/// What has changed since the recorded actions were sent. Each entry is a clause for the operator.
#[derive(Default)]
pub struct Differences(IndexSet<String>);

impl Differences {
    pub fn extend(&mut self, clauses: Vec<String>) {
        self.0.extend(clauses);
    }

    pub fn into_clauses(self) -> Vec<String> {
        self.0.into_iter().collect()
    }

    /// Fails if there are any differences, unless the operator has given `--accept-changes`.
    pub fn require_accepted(&self, overrides: &ResumeOverrides) -> Result<()> {
        let Self(clauses) = self;
        if clauses.is_empty() || overrides.accept_changes {
            return Ok(());
        }
        let mut lines = Vec::from_iter(clauses.iter().take(MAX_LISTED).cloned());
        if clauses.len() > MAX_LISTED {
            lines.push(format!("and {} more", clauses.len() - MAX_LISTED));
        }
        let msg = format!(
            "what this run has done rests on things that have changed, or may have:\n  {}",
            lines.join("\n  ")
        );
        Err(Error::new(kind::NOT_RESUMABLE, msg)
            .detail("changes", Vec::from_iter(clauses.iter().cloned()))
            .hint("put them back, or start a new run; --accept-changes goes on in spite of them"))
    }

    /// Warns that the resume goes on in spite of each difference.
    pub fn warn_of_each(&self, events: &Events) {
        for clause in self.0.iter().take(MAX_LISTED) {
            let msg = format!("going on, as --accept-changes says, although {clause}");
            events.warn(Warning::new("accepted_change", msg));
        }
    }
}

/// Returns what the action depends on now, in the form in which the journal holds it.
/// `container` is the id of the container that its target is, if that is one.
pub fn current_dependencies(
    target_action: &TargetAction,
    container: Option<String>,
) -> Dependencies {
    let TargetAction { dispatcher, action, key, target, .. } = *target_action;
    let secrets = action.fingerprint.secrets.iter();
    let hash = |digest| dispatcher.setup.hasher.hash(&key.step, digest);
    Dependencies {
        machine: target.machine_identity(),
        container,
        login: target_action.login(),
        content: action.content.clone(),
        secrets: secrets.map(|(name, digest)| (name.clone(), hash(digest))).collect(),
    }
}

/// Compares what the action depended on when it was sent with what it depends on now. Returns
/// `false` if something has changed and the pass has therefore been stopped.
pub(super) async fn check_action(
    target_action: &TargetAction<'_>,
    recorded: &RecordedAction,
    decision: ReplayDecision,
) -> bool {
    let TargetAction { dispatcher, action, key, target, .. } = *target_action;
    let Some(before) = &recorded.dependencies else { return true };
    if !recorded.was_sent() || matches!(decision, ReplayDecision::Send | ReplayDecision::Skip) {
        return true;
    }
    let mut differences = Vec::new();
    let name = &target.name;
    let machine = target.machine_identity();
    if machine != before.machine {
        differences.push(format!("{name} was {}, and is now {machine}", before.machine));
    } else if let Some((old_login, login)) = before.login.as_deref().zip(target_action.login())
        && old_login != login
    {
        differences.push(format!("the login on {name} was {old_login}, and is now {login}"));
    }
    let mut container = None;
    if let Some(old_id) = &before.container {
        let found = Box::pin(current_container(target_action)).await;
        differences.extend(replaced_container_clause(target_action, old_id, &found));
        container = found.ok().flatten();
    }
    if is_in_effect(dispatcher, key, recorded) && has_same_arguments(target_action, recorded) {
        if let Some((old_content, content)) = before.content.as_ref().zip(action.content.as_ref())
            && old_content.sha256 != content.sha256
        {
            differences.push(changed_files_clause(content));
        }
        for (secret, hash) in &before.secrets {
            let digest = action.fingerprint.secrets.get(secret);
            if !digest.is_some_and(|digest| dispatcher.setup.hasher.matches(hash, digest)) {
                let label = &recorded.label;
                differences.push(format!("{label} was given another value of {secret}"));
            }
        }
    }
    // The plan may have acted on a failure that is replayed, so its arguments count too.
    let is_relied_on =
        decision == ReplayDecision::ReplayFailure || is_in_effect(dispatcher, key, recorded);
    let mut hashes = before.secrets.values().chain([&recorded.arguments]);
    if is_relied_on && hashes.any(|hash| SlowHasher::is_withheld(hash)) {
        // The clause names no target, so that a thousand of them do not crowd out the others.
        differences.push(format!(
            "step {} used secrets in more than {MAX_HASHES_PER_STEP} different ways, and what it \
             was given for the rest cannot be checked",
            key.step
        ));
    }
    let current = || current_dependencies(target_action, container);
    differences.is_empty() || accept_or_stop(target_action, differences, key, current)
}

/// Returns the id of the container that the action's target is now. A pass asks only once.
async fn current_container(target_action: &TargetAction<'_>) -> Result<Option<String>> {
    let TargetAction { dispatcher, target, .. } = *target_action;
    if let Some(known) = dispatcher.replay.borrow().containers.get(&target.name) {
        return known.clone();
    }
    let found = dispatcher.executor().container_id(target).await;
    dispatcher.replay.borrow_mut().containers.insert(target.name.clone(), found.clone());
    found
}

/// Describes the change if the container that was `found` is not the one that the action was sent
/// to. A plan may replace a container itself, so the one that the run has used last is no change.
fn replaced_container_clause(
    target_action: &TargetAction,
    old_id: &str,
    found: &Result<Option<String>>,
) -> Option<String> {
    let TargetAction { dispatcher, target, .. } = *target_action;
    let state = dispatcher.recorded.borrow();
    let was = format!("{} was the container {old_id:.12}", target.name);
    match found {
        Ok(Some(id)) if id != old_id && state.latest_container(&target.name) != Some(id) => {
            Some(format!("{was}, and is now {id:.12}"))
        }
        Ok(_) => None,
        Err(error) => {
            let reason = error.msg.lines().next().unwrap_or_default().trim_end_matches(':');
            Some(format!("{was}, which cannot be found now ({reason})"))
        }
    }
}

/// Compares the action's files with those that its step has sent to any target, even to one that
/// this attempt leaves out. Stops the pass if they have changed.
pub(super) fn check_step_files(target_action: &TargetAction) {
    let TargetAction { dispatcher, action, step, .. } = *target_action;
    let Some(content) = &action.content else { return };
    if dispatcher.recorded.borrow().actions_of(step.path).next().is_none() {
        return;
    }
    let source = (step.path.clone(), content.name.clone());
    let is_first_comparison = dispatcher.replay.borrow_mut().compared_sources.insert(source);
    if !is_first_comparison {
        return;
    }
    let if_outdated = |(key, recorded): (&ActionKey, &RecordedAction)| {
        let before = recorded.dependencies.as_ref()?;
        let old_content = before.content.as_ref()?;
        let has_changed = old_content.name == content.name && old_content != content;
        (has_changed && is_in_effect(dispatcher, key, recorded))
            .then(|| (key.clone(), before.clone()))
    };
    let outdated =
        Vec::from_iter(dispatcher.recorded.borrow().actions_of(step.path).filter_map(if_outdated));
    for (key, before) in outdated {
        let current = || Dependencies { content: Some(content.clone()), ..before };
        accept_or_stop(target_action, vec![changed_files_clause(content)], &key, current);
    }
}

/// Returns whether the action's effect is on its target, or may be, and is not going to be
/// replaced by a new try or undone by a rollback.
fn is_in_effect(dispatcher: &Dispatcher, key: &ActionKey, recorded: &RecordedAction) -> bool {
    let overrides = &dispatcher.setup.overrides;
    let will_be_repeated = (recorded.is_repeatable || overrides.retry_unknown)
        && !overrides.assumed_done.contains(key);
    (recorded.success().is_some() || (recorded.is_in_doubt && !will_be_repeated))
        && dispatcher.recorded.borrow().rollback_of(key) == PhaseProgress::NotBegun
}

/// Notes the differences of the action `key`, and returns whether the pass may go on. A rehearsal
/// always may, so that it can list them all. If the operator has accepted them, the `current`
/// dependencies are recorded in place of the old ones.
fn accept_or_stop(
    target_action: &TargetAction,
    differences: Vec<String>,
    key: &ActionKey,
    current: impl FnOnce() -> Dependencies,
) -> bool {
    let dispatcher = target_action.dispatcher;
    dispatcher.replay.borrow_mut().differences.extend(differences);
    if dispatcher.mode() == Mode::Rehearsal {
        return true;
    }
    let accepted =
        dispatcher.replay.borrow().differences.require_accepted(&dispatcher.setup.overrides);
    if let Err(refusal) = accepted {
        dispatcher.stop(target_action.step.turn, refusal);
        return false;
    }
    dispatcher.record(&Record::Accepted { key: key.clone(), dependencies: current() });
    true
}

fn changed_files_clause(content: &ContentHash) -> String {
    format!("the files of {} have changed since they were sent", content.name)
}
