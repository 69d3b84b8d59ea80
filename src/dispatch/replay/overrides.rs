//! What the operator tells a resume of the things that it cannot know by itself.

use std::collections::{HashMap, HashSet};

use crate::inventory::pieces;
use crate::journal::{ActionKey, PhaseProgress, Record, RecordedAction, ResumeState};
use crate::model::{Error, Result, UnknownReason, did_you_mean, kind};

/// The flags of `plan resume` as they were typed. Each list names targets, or single actions by
/// their full names.
#[derive(Clone, Default)]
pub struct OverrideFlags {
    pub retry_unknown: bool,
    pub accept_changes: bool,
    pub assume_done: Vec<String>,
    pub assume_changed: Vec<String>,
    pub assume_unchanged: Vec<String>,
}

/// The operator's flags, with each name resolved to an action in the journal.
#[derive(Clone, Default)]
pub struct ResumeOverrides {
    /// Whether actions in doubt are sent again.
    pub retry_unknown: bool,
    /// Whether the resume goes on although a machine, a file or a secret has changed.
    pub accept_changes: bool,
    /// The actions in doubt that count as having succeeded.
    pub(in crate::dispatch) assumed_done: HashSet<ActionKey>,
    /// Whether each of these actions, whose outcome was lost, made a change.
    pub(in crate::dispatch) assumed_changes: HashMap<ActionKey, bool>,
}

impl ResumeOverrides {
    /// Resolves the flags against the journal. Fails unless each name stands for exactly one
    /// action.
    pub fn new(flags: &OverrideFlags, state: &ResumeState) -> Result<Self> {
        let in_doubt = actions_in_doubt(state);
        let assumed_done = resolve_names(&flags.assume_done, &in_doubt, "--assume-done")?;
        let mut lost = Vec::from_iter(state.actions().filter(|(_, it)| has_lost_change(it)));
        lost.sort_by_key(|(key, _)| *key);
        let changed = resolve_names(&flags.assume_changed, &lost, "--assume-changed")?;
        let unchanged = resolve_names(&flags.assume_unchanged, &lost, "--assume-unchanged")?;
        if let Some(key) = changed.intersection(&unchanged).min() {
            let msg = format!("{} cannot be both changed and unchanged", key.full_name());
            return Err(Error::new(kind::CLI, msg).hint("leave one of the two flags out"));
        }
        let changed = changed.into_iter().map(|key| (key, true));
        let unchanged = unchanged.into_iter().map(|key| (key, false));
        Ok(Self {
            retry_unknown: flags.retry_unknown,
            accept_changes: flags.accept_changes,
            assumed_done,
            assumed_changes: changed.chain(unchanged).collect(),
        })
    }
}

// A rollback's flags may be about the run that it undoes, or about the undoing so far.
impl ResumeOverrides {
    /// Resolves the flags against both states, and returns the overrides for each. Fails if a name
    /// stands for an action in neither.
    pub fn for_rollback(
        flags: &OverrideFlags,
        run: &ResumeState,
        undoing: &ResumeState,
    ) -> Result<(Self, Self)> {
        type List = fn(&mut OverrideFlags) -> &mut Vec<String>;
        let lists: [List; 3] =
            [|it| &mut it.assume_done, |it| &mut it.assume_changed, |it| &mut it.assume_unchanged];
        let OverrideFlags { retry_unknown, accept_changes, .. } = *flags;
        let mut for_run = OverrideFlags::default();
        let mut for_undoing = OverrideFlags { retry_unknown, accept_changes, ..Default::default() };
        for list in lists {
            for name in list(&mut flags.clone()).iter().flat_map(|names| pieces(names)) {
                let mut alone = OverrideFlags::default();
                list(&mut alone).push(name.into());
                let is_of_undoing = Self::new(&alone, undoing).is_ok();
                if is_of_undoing {
                    list(&mut for_undoing).push(name.into());
                }
                if !is_of_undoing || Self::new(&alone, run).is_ok() {
                    list(&mut for_run).push(name.into());
                }
            }
        }
        Ok((Self::new(&for_run, run)?, Self::new(&for_undoing, undoing)?))
    }

    /// Returns the record that keeps the assumptions for later rollbacks, if there are any.
    pub fn to_record(&self) -> Option<Record> {
        let with_change = |wanted: bool| {
            let keys = self.assumed_changes.iter().filter(|(_, changed)| **changed == wanted);
            keys.map(|(key, _)| key.clone()).collect()
        };
        let done = self.assumed_done.iter().cloned().collect();
        (!self.assumed_done.is_empty() || !self.assumed_changes.is_empty()).then(|| {
            Record::Assumed { done, changed: with_change(true), unchanged: with_change(false) }
        })
    }

    /// Adds the assumptions of a record from `to_record`, for the actions that have none yet.
    pub fn add_recorded(&mut self, record: &Record) {
        let Record::Assumed { done, changed, unchanged } = record else { return };
        self.assumed_done.extend(done.iter().cloned());
        for (keys, has_changed) in [(changed, true), (unchanged, false)] {
            for key in keys {
                self.assumed_changes.entry(key.clone()).or_insert(has_changed);
            }
        }
    }
}

/// Returns what to give `--assume-done` for this action: its target's name, if that is enough.
pub(super) fn shortest_name(state: &ResumeState, key: &ActionKey) -> String {
    let mut own =
        state.actions_for(&key.target).filter(|(other, it)| needs_decision(state, other, it));
    let is_alone = own.all(|(other, _)| other == key) && !state.is_delegate(&key.target);
    if is_alone { key.target.clone() } else { key.full_name() }
}

fn actions_in_doubt(state: &ResumeState) -> Vec<(&ActionKey, &RecordedAction)> {
    let mut actions =
        Vec::from_iter(state.actions().filter(|(key, it)| needs_decision(state, key, it)));
    actions.sort_by_key(|(key, _)| *key);
    actions
}

/// Returns whether the action is in doubt, and the plan has not gone on from that.
fn needs_decision(state: &ResumeState, key: &ActionKey, action: &RecordedAction) -> bool {
    let was_caught = action.result.is_some() && state.was_caught(&key.step, Some(&key.target));
    let is_undone = state.rollback_of(key) != PhaseProgress::NotBegun;
    action.is_in_doubt && action.success().is_none() && (!was_caught || is_undone)
}

/// Returns whether a lost outcome has left it unknown whether the action made a change.
fn has_lost_change(action: &RecordedAction) -> bool {
    match action.success().or(action.result.as_ref()) {
        Some(result) if result.unknown_reason("changed") == Some(UnknownReason::OutcomeLost) => {
            true
        }
        _ => action.success().is_none() && (action.is_in_doubt || action.has_lost_outcome),
    }
}

/// Returns the one action among the `candidates` that each name in the lists stands for. `flag` is
/// for the error message.
fn resolve_names(
    lists: &[String],
    candidates: &[(&ActionKey, &RecordedAction)],
    flag: &str,
) -> Result<HashSet<ActionKey>> {
    let find = |name: &str| {
        let exact = candidates.iter().find(|(key, _)| key.full_name() == name);
        let on_target =
            candidates.iter().filter(|(key, _)| key.target == name || key.host() == name);
        let matching = match exact {
            Some(exact) => vec![exact],
            None => on_target.collect(),
        };
        match &matching[..] {
            [(key, _)] => Ok((*key).clone()),
            [] => {
                let known =
                    candidates.iter().flat_map(|(key, _)| [key.host().into(), key.full_name()]);
                let otherwise =
                    "name the targets one by one; `volley history show` says which are unknown";
                Err(Error::new(kind::CLI, format!("{flag}: nothing is in doubt on {name}"))
                    .hint(did_you_mean(name, Vec::<String>::from_iter(known), otherwise)))
            }
            several => {
                let describe = |(key, it): &&(&ActionKey, &RecordedAction)| {
                    format!("\n  {}  {}", key.full_name(), it.label)
                };
                let listed = String::from_iter(several.iter().map(describe));
                let msg = format!("{flag}: more than one action is in doubt on {name}:{listed}");
                Err(Error::new(kind::CLI, msg).hint("give those that you mean by these names"))
            }
        }
    };
    lists.iter().flat_map(|list| pieces(list)).map(find).collect()
}
