//! One action on one target: its intent is on the disk before it is sent, and its result after.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::lane::Memory;
use super::recall::Verdict;
use super::{Dispatcher, Job, Mode, Site, Turn};
use crate::exec::{ConnectOptions, Delivery};
use crate::journal::{Key, Record, StoredResult};
use crate::model::{ErrorKind, Event, Origin, Status, Target, TargetResult, Value, Warning, kind};

/// The least time that one try of a `wait` gets.
const SHORTEST_TRY: Duration = Duration::from_secs(10);
/// No wait would mend these.
const HOPELESS: [ErrorKind; 3] = [kind::NO_IMPLEMENTATION, kind::UNSUPPORTED, kind::INVALID_INPUT];

/// An action that is to be sent.
struct Errand<'a> {
    job: &'a Job,
    site: &'a Site<'a>,
    key: &'a Key,
    target: &'a Arc<Target>,
}

impl Dispatcher {
    /// A failure to connect `since` then is not tried again.
    pub(super) async fn act(
        &self,
        job: &Job,
        site: &Site<'_>,
        target: &Arc<Target>,
        since: Instant,
    ) -> TargetResult {
        let owner = site.lane.map_or(target, |lane| &lane.target);
        let delegate = (owner.name != target.name).then(|| target.name.clone());
        let key = &Key { step: site.path.into(), target: owner.name.clone(), delegate };
        let memory = site.lane.map_or(Memory::Kept, |lane| lane.memory.get());
        let verdict = self.recall(job, key, target, memory);
        let is_repeat = matches!(verdict, Verdict::SendAgain);
        let mut result = match verdict {
            Verdict::Settled(result) => return result,
            Verdict::Assume(result) => result,
            _ if self.mode() == Mode::Rehearsal || self.must_stop() => {
                return TargetResult::skipped(target, job.kind());
            }
            _ if self.mode() == Mode::DryRun && !job.is_noop() => {
                return TargetResult::untried(target, job.kind(), true);
            }
            _ => self.send(&Errand { job, site, key, target }, since).await,
        };
        let earlier = self.setup.past.recall(key).filter(|_| memory != Memory::Forgotten);
        if earlier.is_some_and(|it| it.has_changed) {
            credit_change(&mut result);
        }
        if is_repeat && result.changed() == Some(false) && !job.is_noop() {
            result.value.insert("repeated".into(), true.into());
            let msg = format!(
                "{}: {} may have made its change in the earlier attempt; later steps see `changed` \
                 as false",
                target.name, job.label
            );
            self.events.warn(Warning::new("repeated_action", msg));
        }
        self.record(job, key, &result);
        result
    }

    fn record(&self, job: &Job, key: &Key, result: &TargetResult) {
        if result.status != Status::Skipped && self.run_id().is_some() {
            self.learn_secrets(result.sensitive.iter().flat_map(Value::secrets).collect());
            let secrets = self.secrets().with(job.secrets.clone());
            self.journal.write(&Record::Result {
                key: key.clone(),
                label: secrets.scrub(&job.label),
                arguments: job.digest.clone(),
                result: StoredResult::new(result, &secrets),
            });
        }
    }

    async fn send(&self, errand: &Errand<'_>, since: Instant) -> TargetResult {
        let Errand { job, site, .. } = errand;
        let limit = site.lane.and(site.concurrency).map(|it| (Turn::Step(site.path.into()), it));
        let _turn = self.take_turn(limit).await;
        let Some(wait) = job.wait else {
            return self.attempt(errand, since, job.timeout, true).await;
        };

        let limit = |left: Duration| job.timeout.or(Some(left.max(SHORTEST_TRY)));
        let mut result = self.attempt(errand, since, limit(wait.timeout), true).await;
        let now = Instant::now();
        let started = now.checked_sub(result.duration).unwrap_or(now);
        let (mut tries, mut is_last, mut was_sent) = (1, wait.timeout.is_zero(), result.was_sent());
        while !is_last && result.error().is_some() && !result.failed_with(&HOPELESS) {
            let left = wait.timeout.saturating_sub(started.elapsed());
            is_last = left <= wait.interval;
            if !self.sleep(left.min(wait.interval)).await {
                break;
            }
            let limit = limit(left.saturating_sub(wait.interval));
            let mut next = self.attempt(errand, Instant::now(), limit, !was_sent).await;
            if next.status == Status::Skipped {
                break;
            }
            if result.changed() == Some(true) {
                credit_change(&mut next);
            }
            (tries, was_sent, result) = (tries + 1, was_sent || next.was_sent(), next);
        }
        if let Some(details) = result.value.get_mut("_error").and_then(|it| it.get_mut("details"))
            && details.is_object()
        {
            details["tries"] = tries.into();
        }
        let origin = if was_sent { Origin::Sent } else { Origin::Unsent };
        TargetResult { origin, duration: started.elapsed(), ..result }
    }

    async fn attempt(
        &self,
        errand: &Errand<'_>,
        since: Instant,
        timeout: Option<Duration>,
        needs_intent: bool,
    ) -> TargetResult {
        let Errand { job, site, key, target } = *errand;
        let _turn = self.take_turn(site.lane.map(|_| (Turn::Target(target.name.clone()), 1))).await;
        if let Some(lane) = site.lane {
            self.events
                .emit(Event::TargetBusy { target: lane.target.clone(), doing: job.label.clone() });
        }
        let intent = Record::Intent {
            key: key.clone(),
            label: job.label.clone(),
            repeatable: job.is_repeatable(),
            arguments: job.digest.clone(),
        };
        let skipped = || TargetResult::skipped(target, job.kind());
        let interrupt = &self.setup.context.interrupt;
        let _slot = self.slots.acquire().await;
        let started = Instant::now();
        let options = ConnectOptions {
            request: job.request.clone(),
            target: target.clone(),
            since: since.into(),
            upcoming_actions: site.further,
        };
        let connected = tokio::select! {
            biased;
            () = interrupt.stopping() => return skipped(),
            connected = async { self.setup.executor.connect(options).await } => connected,
        };
        let result = match connected {
            Err(error) => TargetResult::not_carried_out(target, job.kind(), &error),
            Ok(connection) => {
                let journal = &self.journal;
                if if needs_intent { journal.commit(&intent).await } else { journal.check() }
                    .is_err()
                {
                    return skipped();
                }
                match connection.send(None, timeout).await {
                    Delivery::Finished(result) | Delivery::LinkLost(result) => result,
                    Delivery::CannotKeep => skipped(),
                }
            }
        };
        TargetResult { duration: started.elapsed(), ..result }
    }

    async fn take_turn(&self, limit: Option<(Turn, usize)>) -> Option<OwnedSemaphorePermit> {
        let (turn, at_once) = limit?;
        let new = || Arc::new(Semaphore::new(at_once));
        let turns = self.state.borrow_mut().turns.entry(turn).or_insert_with(new).clone();
        turns.acquire_owned().await.ok()
    }

    /// Gives false if the run was stopped first.
    pub async fn sleep(&self, length: Duration) -> bool {
        tokio::select! {
            () = self.setup.context.interrupt.stopping() => false,
            () = tokio::time::sleep(length) => !self.must_stop(),
        }
    }
}

/// An earlier try made the change and then failed. Later steps must still see it.
fn credit_change(result: &mut TargetResult) {
    if result.status != Status::Skipped && !result.noop {
        result.value.insert("changed".into(), true.into());
    }
}
