//! Takes targets through their work in batches, and halts when too many fail.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use secrecy::ExposeSecret;
use tokio::sync::oneshot;

use super::lane::Memory;
use super::step::fan_out;
use super::{Dispatcher, Job, Lane, Mode, Pause, Ramp, Site};
use crate::journal::Record;
use crate::model::{
    ActionKind, Batch, Error, Event, Origin, ResultSet, Status, Step, Target, TargetResult, count,
    kind,
};

pub struct Rollout<'a> {
    pub path: &'a str,
    pub label: String,
    pub kind: ActionKind,
    pub ramp: Ramp,
    pub concurrency: Option<usize>,
    pub targets: &'a [Arc<Target>],
}

/// How one target came out of it.
pub struct Walked {
    pub result: TargetResult,
    pub rollback: Option<Status>,
}

pub struct Rolled {
    pub results: ResultSet,
    pub halt: Option<Error>,
}

struct Tally {
    allowed: usize,
    failures: Cell<usize>,
    halt: RefCell<Option<Error>>,
}

impl Dispatcher {
    /// One action, in batches.
    pub async fn roll_out_job(&self, rollout: &Rollout<'_>, job: &Job) -> Rolled {
        let walk = async |lane: &Lane| {
            let site = Site { path: rollout.path, lane: Some(lane), ..Site::default() };
            Walked {
                result: self.act(job, &site, &lane.target, Instant::now()).await,
                rollback: None,
            }
        };
        self.roll_out(rollout, walk).await
    }

    pub async fn roll_out(
        &self,
        rollout: &Rollout<'_>,
        walk: impl AsyncFn(&Lane) -> Walked,
    ) -> Rolled {
        let Rollout { path, label, ramp, targets, .. } = rollout;
        let (started, batches) = (Instant::now(), self.batches(rollout));
        let (names, sizes) = (batches.concat(), batches.iter().map(Vec::len).collect());
        let (allowed, (failures, halt)) = (ramp.allowance(names.len()), Default::default());
        let (tally, has_budget) = (Tally { allowed, failures, halt }, allowed < names.len());
        self.record_step(path, label, names, Some(sizes));
        let step = Arc::new(Step { label: label.clone(), targets: targets.to_vec(), has_budget });
        self.announce(&step);

        let selected: HashMap<_, _> = targets.iter().map(|target| (&target.name, target)).collect();
        let mut results = HashMap::new();
        for (index, names) in batches.iter().enumerate() {
            let targets = names.iter().filter_map(|name| selected.get(name)).map(|&it| it.clone());
            let batch = Batch { number: index + 1, of: batches.len(), targets: targets.collect() };
            if !results.is_empty() && !batch.targets.is_empty() && self.goes_on(&tally) {
                self.pause(rollout, &batch, &tally).await;
            }
            let done = self.batch(rollout, batch, &tally, &walk).await;
            results.extend(done.into_iter().map(|result| (result.target.name.clone(), result)));
        }
        let results: ResultSet = targets.iter().filter_map(|it| results.remove(&it.name)).collect();
        let halt = tally.halt.take();
        if let Some(halt) = &halt {
            self.events.emit(Event::Halted { why: halt.msg.clone() });
        } else if tally.failures.get() > 0 {
            let mut state = self.state.borrow_mut();
            state.unsettled.push((*path).to_owned());
            state.tolerated.push(results.clone());
        }
        let duration = started.elapsed();
        self.events.emit(Event::StepFinished { step, results: results.clone(), duration });
        Rolled { results, halt: halt.map(|halt| halt.context("the rollout halted")) }
    }

    /// Those of the earlier attempt, even where their targets are now excluded, and then new ones.
    fn batches(&self, rollout: &Rollout) -> Vec<Vec<String>> {
        let mut batches = self.setup.past.batches(rollout.path).unwrap_or_default().to_vec();
        // A canary that has been excluded has its place taken, lest the next batch go in untried.
        let selected = HashSet::<&String>::from_iter(rollout.targets.iter().map(|it| &it.name));
        let is_begun = |index: &usize| self.setup.past.has_begun_batch(rollout.path, index + 1);
        if let Some(next) =
            (0..batches.len()).find(|index| !is_begun(index)).filter(|next| *next > 0)
            && batches[..next].iter().flatten().all(|name| !selected.contains(name))
        {
            let count = batches[next - 1].len().min(batches[next].len());
            batches[next - 1] = batches[next].drain(..count).collect();
        }
        let placed = HashSet::<&String>::from_iter(batches.iter().flatten());
        let names = rollout.targets.iter().map(|target| &target.name);
        let new = Vec::from_iter(names.filter(|name| !placed.contains(name)));
        let mut names = new.iter().map(|name| (*name).clone());
        for size in rollout.ramp.cut(new.len()) {
            batches.push(names.by_ref().take(size).collect());
        }
        batches
    }

    fn goes_on(&self, tally: &Tally) -> bool {
        tally.halt.borrow().is_none() && !self.must_stop()
    }

    async fn pause(&self, rollout: &Rollout<'_>, next: &Batch, tally: &Tally) {
        let past = &self.setup.past;
        let is_over =
            past.has_begun_batch(rollout.path, next.number) || past.was_passed(rollout.path, None);
        match rollout.ramp.pause {
            _ if is_over || self.mode() != Mode::Real => {}
            Pause::None => {}
            Pause::For(length) => {
                self.events.emit(Event::Pausing(length));
                self.sleep(length).await;
            }
            Pause::Confirm => {
                let Batch { number, of, targets } = next;
                let text = format!(
                    "Go on with batch {number} of {of} ({})? [y/N] ",
                    count(targets.len(), "target")
                );
                let (answer, answered) = oneshot::channel();
                self.events.emit(Event::Question { text, is_secret: false, answer });
                let answer = tokio::select! {
                    () = self.setup.context.interrupt.stopping() => return,
                    answer = answered => answer,
                };
                let why = match answer.map(|it| it.expose_secret().trim().to_lowercase()).as_deref()
                {
                    Ok("y" | "yes") => return,
                    Ok(_) => "the answer was no",
                    Err(_) => "there is no terminal to ask on, and standard input has no answer",
                };
                let error =
                    Error::new(kind::CANCELLED, format!("batch {number} was not confirmed: {why}"));
                tally.halt.replace(Some(error.hint("a resume asks again")));
            }
        }
    }

    async fn batch(
        &self,
        rollout: &Rollout<'_>,
        batch: Batch,
        tally: &Tally,
        walk: &impl AsyncFn(&Lane) -> Walked,
    ) -> Vec<Arc<TargetResult>> {
        let (past, path, number) = (&self.setup.past, rollout.path, batch.number);
        let (started, is_begun) =
            (Instant::now(), self.goes_on(tally) && !batch.targets.is_empty());
        if is_begun {
            self.journal.write(&Record::BatchStart { step: path.into(), number });
            self.events.emit(Event::BatchStarted(batch.clone()));
        }
        let usual = if past.was_passed(path, None) { Memory::Frozen } else { Memory::Kept };
        let lanes = batch.targets.iter().map(|target| {
            // What an earlier attempt did for a target is told even if its turn does not come.
            let memory = match self.goes_on(tally) {
                true => Some(usual),
                false => past.has_acted_for(path, &target.name).then_some(Memory::Frozen),
            };
            async move {
                let Some(memory) = memory else {
                    let result = TargetResult::skipped(target, rollout.kind);
                    return self.conclude(path, Walked { result, rollback: None }, tally);
                };
                self.events.emit(Event::TargetStarted(target.clone()));
                self.conclude(path, walk(&Lane::new(target, path, memory)).await, tally)
            }
        });
        let at_once =
            self.setup.context.limits.concurrency().min(rollout.concurrency.unwrap_or(usize::MAX));
        let results = fan_out(at_once, lanes).await;
        if is_begun {
            if results.iter().filter(|it| it.status == Status::Failure).count() == results.len() {
                self.halt(tally, format!("every target of batch {number} failed"));
            }
            self.journal.write(&Record::BatchEnd { step: path.into(), number });
            self.events.emit(Event::BatchFinished { batch, duration: started.elapsed() });
        }
        results
    }

    fn conclude(&self, path: &str, walked: Walked, tally: &Tally) -> Arc<TargetResult> {
        let Walked { result, rollback } = walked;
        let name = &result.target.name;
        if result.status == Status::Failure {
            tally.failures.update(|failures| failures + 1);
            if rollback == Some(Status::Failure) {
                let hint = "a resume tries that rollback again first; if it cannot succeed, put \
                            the target right by hand and start a new run";
                self.halt_with(tally, format!("the rollback of {name} failed"), hint);
            } else if result.origin == Origin::InDoubt {
                // Once later steps had gone on without it, it could no longer be settled.
                self.halt(tally, format!("what was done on {name} is not known"));
            } else if tally.failures.get() > tally.allowed {
                let why = match tally.allowed {
                    0 => format!("{name} failed, and no failure is allowed"),
                    allowed => format!("more than {} failed", count(allowed, "target")),
                };
                self.halt(tally, why);
            }
        }
        // One that an earlier attempt took part of the way has not ended.
        if result.status != Status::Skipped || !self.setup.past.has_acted_for(path, name) {
            let stop = result.value.get("rollback").map(|it| &it["error"]);
            self.journal.write(&Record::Outcome {
                step: path.into(),
                target: name.clone(),
                change: result.change(),
                error: result.error().map(|error| self.secrets().keep_error(error)),
                rollback: rollback.map(|status| status.name().into()),
                rollback_error: stop
                    .filter(|error| rollback.is_some() && error.is_object())
                    .map(|error| self.secrets().keep_error(error)),
            });
        }
        let result = Arc::new(result);
        self.events.emit(Event::TargetFinished(result.clone()));
        result
    }

    fn halt(&self, tally: &Tally, why: String) {
        let hint = "no later batch or step was started; mend what the failed targets report";
        self.halt_with(tally, why, hint);
    }

    /// Once the run is stopping, that is the reason, and its failures are no other.
    fn halt_with(&self, tally: &Tally, why: String, hint: &str) {
        if self.goes_on(tally) {
            tally.halt.replace(Some(Error::new(kind::RUN_FAILURE, why).hint(hint)));
        }
    }
}
