//! What the earlier attempts at a run mean for one action.

use std::sync::Arc;

use super::lane::Memory;
use super::{Dispatcher, Job};
use crate::journal::{Key, Recalled, StoredResult};
use crate::model::{ActionKind, Error, JsonMap, Origin, Result, Target, TargetResult, kind};

pub enum Verdict {
    Send,
    /// An earlier attempt may have done its work already.
    SendAgain,
    /// The operator says that it succeeded.
    Assume(TargetResult),
    Settled(TargetResult),
}

impl Dispatcher {
    pub(super) fn recall(&self, job: &Job, key: &Key, on: &Arc<Target>, memory: Memory) -> Verdict {
        let (past, doubts) = (&self.setup.past, &self.setup.doubts);
        let skipped = || Verdict::Settled(TargetResult::skipped(on, job.kind()));
        let Some(recalled) = past.recall(key).filter(|_| memory != Memory::Forgotten) else {
            return if memory.is_frozen() { skipped() } else { Verdict::Send };
        };
        let stands = recalled.succeeded() || past.was_passed(&key.step, Some(&key.target));
        if let Some(kept) = recalled.result.as_ref().filter(|_| stands || memory.is_frozen()) {
            // What is undone, to be done afresh, may have been mended.
            let is_undone = memory.is_frozen() && past.is_undone(key);
            let may_differ = !stands || (is_undone && is_same_step(kept, job));
            if recalled.arguments != job.digest && !may_differ {
                self.refuse(changed(key, recalled, job));
                return skipped();
            }
            self.state.borrow_mut().replayed.insert(key.clone());
            return Verdict::Settled(kept.replay(on));
        }
        let is_assumed = [&key.target, &on.name].iter().any(|it| doubts.assumed_done.contains(*it));
        self.state.borrow_mut().replayed.insert(key.clone());
        match recalled.is_in_doubt() {
            false => Verdict::Send,
            // It may be another step, put in before the one in doubt.
            true if recalled.arguments != job.digest && !memory.is_frozen() => {
                if recalled.is_repeatable || (doubts.retry && !is_assumed) {
                    return Verdict::Send;
                }
                self.refuse(changed(key, recalled, job));
                skipped()
            }
            true if memory.is_frozen() => Verdict::Settled(in_doubt(job, on, recalled)),
            true if is_assumed => Verdict::Assume(assumed(job, on)),
            true if doubts.retry || job.is_repeatable() => Verdict::SendAgain,
            true => Verdict::Settled(in_doubt(job, on, recalled)),
        }
    }

    /// After a rehearsal, which ended with `failure`: whether the plan still accounts for all that
    /// has been done.
    pub fn check_rehearsal(&self, failure: Option<Error>) -> Result<()> {
        let state = self.state.borrow();
        let failure = failure.filter(|it| ![kind::CANCELLED, kind::RUN_FAILURE].contains(&it.kind));
        if let Some(refusal) = &state.refusal {
            return Err(failure.filter(|it| it.kind == refusal.kind).unwrap_or(refusal.clone()));
        }
        let is_excluded = |name: &String| self.setup.inventory.is_excluded(name);
        let missed = self.setup.past.done(!self.setup.doubts.retry).filter(|(key, _)| {
            !state.replayed.contains(key)
                && ![&key.target].into_iter().chain(&key.delegate).any(is_excluded)
        });
        match (missed.min_by_key(|(key, _)| (&key.step, &key.target)), failure) {
            (None, failure) => {
                failure.filter(|it| it.kind == kind::NOT_RESUMABLE).map_or(Ok(()), Err)
            }
            (Some(_), Some(failure)) => Err(failure),
            (Some((key, action)), None) => {
                Err(unaccounted(key, action, "the plan no longer comes to it in the same way"))
            }
        }
    }
}

fn unaccounted(key: &Key, recalled: &Recalled, why: &str) -> Error {
    let (has, otherwise) = match recalled.succeeded() {
        true => ("has", "start a new run; only a step that has not succeeded can be mended"),
        false => ("may have", "give --retry-unknown to run the plan as it is now"),
    };
    Error::new(
        kind::NOT_RESUMABLE,
        format!("{} {has} been done on {}, and {why}", recalled.label, key.target),
    )
    .detail("target", key.target.as_str())
    .hint(format!("put the plan, its files and its parameters back as they were, or {otherwise}"))
}

fn is_same_step(kept: &StoredResult, job: &Job) -> bool {
    kept.action == job.kind()
        && (kept.action != ActionKind::Task
            || kept.object.as_deref() == Some(job.action().object()))
}

fn changed(key: &Key, recalled: &Recalled, job: &Job) -> Error {
    let now = match job.label == recalled.label {
        true => "its arguments have changed since".to_owned(),
        false => format!("that step is now {}", job.label),
    };
    unaccounted(key, recalled, &now)
}

fn assumed(job: &Job, target: &Arc<Target>) -> TargetResult {
    let value = JsonMap::from_iter([
        ("assumed".into(), true.into()),
        ("_output".into(), "not run again, as --assume-done says that it succeeded".into()),
    ]);
    let object = Some(job.action().object().to_owned());
    TargetResult { origin: Origin::Sent, ..TargetResult::new(target, job.kind(), object, value) }
}

fn in_doubt(job: &Job, target: &Arc<Target>, recalled: &Recalled) -> TargetResult {
    let what = match recalled.result {
        Some(_) => "An earlier attempt sent this step, and did not see it finish",
        None => "This step was in flight when the run died",
    };
    let hint = format!(
        "check the target, and then resume with --retry-unknown to run it again, or with \
         `--assume-done {}` to go on without",
        target.name
    );
    let error = Error::new(kind::OUTCOME_UNKNOWN, format!("{what}, so it was not sent again"));
    let result = TargetResult::not_carried_out(target, job.kind(), &error.hint(hint));
    TargetResult { origin: Origin::InDoubt, ..result }
}
