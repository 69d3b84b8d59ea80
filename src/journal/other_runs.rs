//! Compares a run with the project's others: which one a bare `plan resume` means, and whether a
//! later one has overtaken it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::writer::system_time;
use super::{ActionKey, Ending, Overview, Record, ResumeState, Store, Subject, line};
use crate::model::{Change, Error, Result, kind};

/// The most runs that a refusal names.
const MAX_LISTED: usize = 5;
/// A file's time may be this much coarser than that of its lines.
pub(super) const FILE_TIME_SLACK: Duration = Duration::from_secs(2);
const WORKSTATION: &str = "localhost";

/// A later run that has done the same thing to some of the same targets, so that a resume of the
/// earlier run could undo its work.
pub struct Overtaker {
    pub id: String,
    /// The targets that both runs have, each with the machine that its name stood for, where that
    /// was recorded.
    pub targets: BTreeMap<String, Option<String>>,
}

impl Store {
    /// Returns the run that `plan resume` goes on with when it is given no id: the latest, if that
    /// is unfinished. An older run is never chosen over a newer one that the operator may mean.
    pub fn run_to_resume(&self) -> Result<String> {
        let mut runs = Vec::new();
        for id in self.ids()? {
            match self.overview(&id) {
                Ok(run) if run.invocation.is_none() || run.is_single_successful_action() => {}
                Ok(run) => runs.push(run),
                // Only damage to the newest journal can hide the run that is meant.
                Err(error) if runs.is_empty() => return Err(error),
                Err(_) => {}
            }
        }
        runs.sort_by_key(|run| Reverse(run.last_written));
        let Some((latest, older)) = runs.split_first() else {
            return Err(Error::new(kind::NOT_RESUMABLE, "this project has no run to resume")
                .hint("give the id of a run from `volley history list`, or give --project"));
        };
        let unfinished = Vec::from_iter(older.iter().filter(|run| run.is_unfinished()));
        // A run that another one has locked out is seldom the one that is meant.
        let was_locked_out =
            latest.error.as_ref().is_some_and(|it| it["kind"] == kind::LOCKED.as_str());
        if (latest.is_unfinished() && !was_locked_out) || unfinished.is_empty() {
            return Ok(latest.id.clone());
        }
        let describe =
            |run: &Overview| format!("\n  {}  {}: {}", run.id, run.status(), run.title());
        let listed = String::from_iter(unfinished.into_iter().take(MAX_LISTED).map(describe));
        let msg = format!(
            "the latest run has ended:{}\nthese older ones are unfinished:{listed}",
            describe(latest)
        );
        Err(Error::new(kind::NOT_RESUMABLE, msg)
            .hint("say which you mean: `volley plan resume ID`"))
    }

    /// Returns the runs that have acted on the targets of the run `id`, with the same plan or
    /// action, since its latest attempt began.
    pub fn overtakers(&self, id: &str, state: &ResumeState) -> Result<Vec<Overtaker>> {
        let Some(invocation) = &state.invocation else { return Ok(Vec::new()) };
        let since = Duration::from_millis(system_time().saturating_sub(state.started_at));
        let mut overtakers = Vec::new();
        for other in self.ids()? {
            if other == id || self.age(&other) > since + FILE_TIME_SLACK {
                continue;
            }
            let mut targets = self.targets_acted_on(&other, &invocation.subject, state.started_at);
            // Plans for different fleets may each have a step on the workstation.
            targets.retain(|name, _| {
                state.selected.contains(name) && (name != WORKSTATION || state.selected.len() == 1)
            });
            if !targets.is_empty() {
                overtakers.push(Overtaker { id: other, targets });
            }
        }
        Ok(overtakers)
    }

    /// Returns the targets that the run `id` has acted on `since` that time, each with its machine,
    /// if the run's subject is like this one. Of a damaged journal, the lines before the damage
    /// count.
    fn targets_acted_on(
        &self,
        id: &str,
        subject: &Subject,
        since: u64,
    ) -> BTreeMap<String, Option<String>> {
        let is_same =
            |run: Overview| run.invocation.is_some_and(|it| it.subject.may_overwrite(subject));
        let mut sent = BTreeMap::<ActionKey, Option<String>>::new();
        if let Ok(file) = self.open(id)
            && self.overview(id).map_or(true, is_same)
        {
            let mut is_same_subject = false;
            let _ = line::read(file, &self.path(id), |time, record| match record {
                Record::Start(invocation) => {
                    is_same_subject = invocation.subject.may_overwrite(subject)
                }
                Record::Intent { key, dependencies, .. } if is_same_subject && time >= since => {
                    let machine = dependencies.as_ref().filter(|_| key.delegate.is_none());
                    sent.insert(key.clone(), machine.map(|it| it.machine.clone()));
                }
                Record::NeverStarted { key } => {
                    sent.remove(key);
                }
                // A task by itself that changes nothing, such as `package action=status`, has only
                // looked.
                Record::Result { key, result, .. }
                    if !result.sent
                        || (!subject.is_plan() && result.change == Change::Unchanged) =>
                {
                    sent.remove(key);
                }
                _ => {}
            });
        }
        let mut targets = BTreeMap::<String, Option<String>>::new();
        for (key, machine) in sent {
            let known = targets.entry(key.target).or_default();
            *known = machine.or(known.take());
        }
        targets
    }
}

impl Overview {
    pub fn is_plan(&self) -> bool {
        self.invocation.as_ref().is_some_and(|it| it.subject.is_plan())
    }

    /// Returns whether the run stopped before its end, or is a plan that has failed targets to try
    /// again. A run that is being undone has nothing left to finish.
    pub fn is_unfinished(&self) -> bool {
        let Some(invocation) = &self.invocation else { return false };
        match self.ending {
            _ if !self.rollbacks.ids.is_empty() => false,
            Some(Ending::Succeeded) => false,
            Some(Ending::Failed) => self.error.is_some() || invocation.subject.is_plan(),
            Some(Ending::Interrupted) | None => true,
        }
    }

    /// Returns whether the run is one action that succeeded at the first attempt, as when an
    /// operator looks at the hosts before a resume.
    fn is_single_successful_action(&self) -> bool {
        !self.is_plan() && self.attempts == 1 && self.ending == Some(Ending::Succeeded)
    }
}

impl Subject {
    /// Returns whether a run of the one subject could overwrite what a run of the other did.
    fn may_overwrite(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Rollback { plan, .. }, Self::Plan(other)) => plan == other,
            (Self::Script { script: a, .. }, Self::Script { script: b, .. }) => a == b,
            (Self::Upload { destination: a, .. }, Self::Upload { destination: b, .. }) => a == b,
            (Self::Download { .. }, _) => false,
            _ => self == other,
        }
    }
}
