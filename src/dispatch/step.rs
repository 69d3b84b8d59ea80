//! One step on all its targets at once.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use futures_util::{StreamExt, stream};

use super::{Dispatcher, Job, Lane};
use crate::model::{Event, ResultSet, Step, Target, TargetResult};

/// Where a step stands in its run.
#[derive(Clone, Copy, Default)]
pub struct Site<'a> {
    pub path: &'a str,
    pub lane: Option<&'a Lane>,
    /// In a rollout, how many of its targets may be in this step at once.
    pub concurrency: Option<usize>,
    /// Other steps may be running beside it, so its results are told together at its end.
    pub is_aside: bool,
    /// How many actions are likely to follow on the same targets.
    pub further: usize,
}

impl Dispatcher {
    pub async fn step(
        &self,
        site: &Site<'_>,
        label: &str,
        jobs: &[(Arc<Target>, Rc<Job>)],
    ) -> ResultSet {
        let started = Instant::now();
        let step = self.open(site, label, jobs.iter().map(|(target, _)| target.clone()).collect());
        // A target that is waiting needs no turn, and its clock must not wait for the others'.
        let waits = jobs.iter().any(|(_, job)| job.wait.is_some());
        let usual = if waits { jobs.len() } else { self.setup.context.limits.concurrency() };
        let results = fan_out(
            site.concurrency.unwrap_or(usual),
            jobs.iter().map(|(target, job)| async {
                if site.lane.is_none() && !site.is_aside {
                    self.events.emit(Event::TargetStarted(target.clone()));
                }
                self.report(site, &job.label, self.act(job, site, target, started).await)
            }),
        )
        .await;
        self.close(site, step, results, started)
    }

    /// A step of which nothing is sent, and whose results are known.
    pub fn settle(&self, site: &Site, label: &str, results: Vec<TargetResult>) -> ResultSet {
        let step = self.open(site, label, results.iter().map(|it| it.target.clone()).collect());
        let results = results.into_iter().map(|result| self.report(site, label, result)).collect();
        self.close(site, step, results, Instant::now())
    }

    fn open(&self, site: &Site, label: &str, targets: Vec<Arc<Target>>) -> Arc<Step> {
        let step = Arc::new(Step { label: label.into(), targets, has_budget: false });
        if site.lane.is_some() {
            self.record_grounds();
        } else {
            let names = step.targets.iter().map(|target| target.name.clone());
            self.record_step(site.path, label, names.collect(), None);
            match site.is_aside {
                true => self.events.emit(Event::AsideStarted(step.clone())),
                false => self.announce(&step),
            }
        }
        step
    }

    pub(super) fn announce(&self, step: &Arc<Step>) {
        if let Some(warning) = self.setup.context.limits.warning(step.targets.len()) {
            self.events.warn(warning);
        }
        self.events.emit(Event::StepStarted(step.clone()));
    }

    fn report(&self, site: &Site, label: &str, result: TargetResult) -> Arc<TargetResult> {
        let result = Arc::new(result);
        match site.lane {
            Some(lane) => lane.add(label, &result),
            None if site.is_aside => {}
            None => self.events.emit(Event::TargetFinished(result.clone())),
        }
        result
    }

    fn close(
        &self,
        site: &Site,
        step: Arc<Step>,
        results: Vec<Arc<TargetResult>>,
        started: Instant,
    ) -> ResultSet {
        let results = ResultSet::from_iter(results);
        if site.lane.is_none() {
            let (results, duration) = (results.clone(), started.elapsed());
            self.events.emit(match site.is_aside {
                true => Event::AsideFinished { step, results, duration },
                false => Event::StepFinished { step, results, duration },
            });
        }
        results
    }
}

/// Takes each piece of work from the iterator when there is room for it, and keeps their order.
pub async fn fan_out<T>(
    at_once: usize,
    work: impl Iterator<Item = impl Future<Output = T>>,
) -> Vec<T> {
    let numbered = work.enumerate().map(|(position, work)| async move { (position, work.await) });
    let mut done: Vec<_> = stream::iter(numbered).buffer_unordered(at_once.max(1)).collect().await;
    done.sort_by_key(|(position, _)| *position);
    done.into_iter().map(|(_, outcome)| outcome).collect()
}
