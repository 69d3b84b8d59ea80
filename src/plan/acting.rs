//! A step that does one thing on its targets.

use std::rc::Rc;
use std::sync::Arc;

use super::expr::Expr;
use super::frame::{Failure, Frame};
use super::run::Run;
use super::scope::Scope;
use super::step::Step;
use super::work::Work;
use crate::dispatch::{Job, Lane, Order, Site};
use crate::exec::protect_download;
use crate::model::{Error, Result, ResultSet, Status, Target, Value, count, kind};

impl Run<'_> {
    pub async fn work(
        &self,
        step: &Step,
        path: &str,
        work: &Work,
        targets: Option<&Expr>,
        frame: &Frame<'_>,
    ) -> Result<Value, Failure> {
        let (scope, context) = (&frame.scope, frame.context_of(step)?);
        let (description, wait) = (frame.description_of(step)?, step.limits.wait(scope)?);
        let job = |scope: &Scope| {
            let order = self.runner.order(work, &step.span, frame.plan, scope)?;
            let description = description.clone().or(order.description);
            let (run_as, timeout) = (context.run_as.clone(), context.timeout);
            Ok::<_, Error>(Rc::new(self.dispatcher.job(Order {
                description,
                run_as,
                timeout,
                wait,
                ..order
            })))
        };
        // A template differs from target to target. All are rendered before any is sent.
        let is_rendered = matches!(work, Work::Template { .. }) && !frame.is_rollout;
        let shared = (!is_rendered).then(|| job(scope)).transpose()?;
        let mut jobs = Vec::new();
        for target in self.select(targets, frame)? {
            let own =
                || job(&scope.for_target(Some(&target))).map_err(|it| it.context(&target.name));
            let job = shared.clone().map_or_else(own, Ok)?;
            jobs.push((target, job));
        }
        let first = shared.as_deref().or(jobs.first().map(|(_, job)| &**job));
        let label = first.map_or_else(|| frame.label_of(step), |job| job.label.clone());
        self.carry_out(&context.site(path), &label, &jobs).await.map(Value::ResultSet)
    }

    /// Fails unless it succeeds on all of them.
    pub async fn carry_out(
        &self,
        site: &Site<'_>,
        label: &str,
        jobs: &[(Arc<Target>, Rc<Job>)],
    ) -> Result<ResultSet, Failure> {
        jobs.iter()
            .try_for_each(|(target, job)| job.action().check(std::slice::from_ref(target)))?;
        let first = jobs.first().map(|(_, job)| job);
        let results = self.dispatcher.step(site, label, jobs).await;
        results.results().iter().for_each(|result| protect_download(result));
        let Some(job) = first.filter(|_| !results.ok()) else { return Ok(results) };

        let error = self.check_finished(&results).err().unwrap_or_else(|| {
            let failed = count(results.with_status(Status::Failure).results().len(), "target");
            Error::new(kind::RUN_FAILURE, format!("the plan stopped: {label} failed on {failed}"))
                .hint("no later step ran on any target; mend what the failed ones report")
        });
        Err(Failure::of_step(error, job.action().kind().function(), job.action().object(), results))
    }

    /// For a step that has not succeeded everywhere: fails if it was stopped, or not carried out.
    pub fn check_finished(&self, results: &ResultSet) -> Result<()> {
        self.dispatcher.check("during this step")?;
        match results.with_status(Status::Skipped).results() {
            [] => Ok(()),
            _ => Err(Error::new(kind::CANCELLED, "the run stopped before this step")),
        }
    }

    pub fn select_named(&self, names: &[String], lane: Option<&Lane>) -> Result<Vec<Arc<Target>>> {
        match lane {
            None => self.runner.inventory.select(names),
            Some(_) => self.runner.inventory.delegates(names, true),
        }
    }

    pub fn select(&self, targets: Option<&Expr>, frame: &Frame) -> Result<Vec<Arc<Target>>> {
        let lane = frame.context.lane;
        let Some(targets) = targets else {
            return Ok(Vec::from_iter(lane.map(|it| it.target.clone())));
        };
        let selected = self.select_named(&targets.targets(&frame.scope)?, lane);
        let selected = selected.map_err(|error| error.at(&targets.span))?;
        if frame.is_rollout {
            require_one_delegate(targets, &selected)?;
        }
        Ok(selected)
    }
}

pub fn require_one_delegate(targets: &Expr, selected: &[Arc<Target>]) -> Result<()> {
    if selected.len() == 1 {
        return Ok(());
    }
    let named = count(selected.len(), "target");
    let msg = format!("a rollout's step can be handed to one target, but this names {named}");
    Err(targets.error(msg).hint(
        "leave `targets` out to run it on the rollout's own target, or write a step for each \
         delegate",
    ))
}
