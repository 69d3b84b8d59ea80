//! A rollout: each target's walk through the steps, and back if it fails.

use std::sync::Arc;
use std::time::Instant;

use serde_json::json;

use super::frame::{Context, Done, Failure, Frame};
use super::order::{further, numbered};
use super::run::Run;
use super::scope::TARGET;
use super::step::{Rollout, Step, StepKind, nested_rollout};
use crate::dispatch::{self, Lane, Mode, Walked};
use crate::exec::check_supported;
use crate::model::{
    ActionKind, Error, Json, JsonMap, Origin, Part, Result, Status, TargetResult, Value, kind,
};

/// What came of a list of steps for one target.
#[derive(Default)]
struct Leg {
    /// Of the steps that have a name.
    values: JsonMap,
    stop: Option<Stop>,
}

struct Stop {
    step: String,
    error: Json,
    /// The result that the error is from, if it is from one.
    result: Option<Arc<TargetResult>>,
    /// The run was stopped; nothing went wrong on the target.
    is_cut_short: bool,
}

impl Run<'_> {
    pub async fn rollout(
        &self,
        step: &Step,
        path: &str,
        rollout: &Rollout,
        frame: &Frame<'_>,
    ) -> Result<Value, Failure> {
        if frame.context.lane.is_some() {
            return Err(nested_rollout().into());
        }
        let (context, ramp) = (frame.context_of(step)?, rollout.ramp.evaluate(&frame.scope)?);
        let targets = &self.select(Some(&rollout.targets), frame)?;
        check_supported(targets)?;
        let unnamed =
            || step.name.as_ref().map_or("rollout".into(), |name| format!("rollout {name}"));
        let label = frame.description_of(step)?.unwrap_or_else(unnamed);
        let walk = async |lane: &Lane| {
            let start = || Frame {
                plan: frame.plan,
                scope: frame.scope.for_target(Some(&lane.target)),
                context: Context { lane: Some(lane), concurrency: None, ..context.clone() },
                is_rollout: true,
            };
            self.walk(rollout, path, lane, start, step.name.clone()).await
        };
        let (kind, concurrency) = (ActionKind::Rollout, context.concurrency);
        let order =
            dispatch::Rollout { path, label: label.clone(), kind, ramp, concurrency, targets };
        let dispatch::Rolled { results, halt } = self.dispatcher.roll_out(&order, walk).await;
        let stop = match halt {
            _ if results.ok() => None,
            Some(halt) => Some(self.dispatcher.check("during this step").err().unwrap_or(halt)),
            None => self.check_finished(&results).err(),
        };
        match stop {
            Some(error) => Err(Failure::of_step(error, kind.function(), &label, results)),
            None => Ok(Value::ResultSet(results)),
        }
    }

    async fn walk<'a>(
        &self,
        rollout: &Rollout,
        path: &str,
        lane: &Lane,
        start: impl Fn() -> Frame<'a>,
        name: Option<String>,
    ) -> Walked {
        let started = Instant::now();
        let mut is_owed = self.dispatcher.owes_rollback(lane);
        let (forward, back) = loop {
            let mut frame = start();
            let forward =
                self.leg(&rollout.steps, &format!("{path}/steps/"), &mut frame, lane).await;
            let is_wanted = !rollout.rollback.is_empty() && self.dispatcher.mode() != Mode::DryRun;
            if !(is_owed || is_wanted && forward.calls_for_rollback(lane)) {
                break (forward, None);
            }
            lane.begin_rollback();
            let mut back =
                self.leg(&rollout.rollback, &format!("{path}/rollback/"), &mut frame, lane).await;
            if !is_owed && back.stop.is_none() {
                back.stop = forward.blind_spot(rollout);
            }
            if back.stop.is_none() {
                self.dispatcher.end_rollback(lane);
            }
            if !std::mem::take(&mut is_owed) || back.stop.is_some() {
                break (forward, Some(back));
            }
            self.dispatcher.go_forward_again(lane);
        };
        let mut walked =
            conclude(lane, forward, back, name, self.dispatcher.mode() == Mode::DryRun);
        walked.result.duration = started.elapsed();
        walked
    }

    async fn leg(&self, steps: &[Step], prefix: &str, frame: &mut Frame<'_>, lane: &Lane) -> Leg {
        let mut leg = Leg::default();
        // What follows a rollout is too far off to prepare for.
        for ((step, path), further) in numbered(steps, prefix).zip(further(steps, 0)) {
            frame.context.further = further;
            let outcome = match leg.stop {
                None => self.step(step, &path, frame).await,
                Some(_) => Ok(Done::PassedOver(Value::Null)),
            };
            let done = outcome.unwrap_or_else(|failure| {
                if failure.error.kind == kind::NOT_RESUMABLE
                    && self.dispatcher.mode() == Mode::Rehearsal
                {
                    self.dispatcher.refuse(failure.error.clone());
                }
                leg.stop = Some(Stop::new(step, frame, lane, &failure));
                let reported =
                    failure.results.filter(|_| matches!(step.kind, StepKind::OnTargets { .. }));
                reported.map_or(Done::PassedOver(Value::Null), |it| Done::Ran(Value::ResultSet(it)))
            });
            if matches!(step.kind, StepKind::Plan { .. }) || !step.code.is_empty() {
                // It may have given the target facts or vars.
                frame
                    .scope
                    .set(TARGET, &Value::Target(self.runner.inventory.current(&lane.target)));
            }
            let Some(name) = &step.name else { continue };
            let own = match (&step.kind, done) {
                (StepKind::OnTargets { .. }, Done::Ran(Value::ResultSet(set))) => {
                    set.results().first().cloned()
                }
                (_, Done::Ran(value)) => {
                    frame.scope.set(name, &value);
                    leg.values.insert(name.clone(), value.to_json());
                    continue;
                }
                (_, Done::PassedOver(_)) => None,
                (_, Done::Undetermined) => continue,
            };
            let value =
                own.as_ref().map_or(json!({"changed": false}), |it| it.value.clone().into());
            leg.values.insert(name.clone(), value);
            frame.scope.set_own(name, own);
        }
        leg
    }
}

impl Stop {
    fn new(step: &Step, frame: &Frame, lane: &Lane, failure: &Failure) -> Self {
        let failed = failure.results.as_ref().map(|results| results.with_status(Status::Failure));
        let result = failed.and_then(|failed| failed.results().first().cloned());
        let is_it = |part: &&Part| result.as_ref().is_some_and(|it| Arc::ptr_eq(it, &part.result));
        let label = lane.parts().iter().rfind(is_it).map(|part| part.label.clone());
        Self {
            step: step.name.clone().or(label).unwrap_or_else(|| frame.label_of(step)),
            error: result.as_ref().and_then(|it| it.error().cloned()).unwrap_or_else(|| {
                let mut error = failure.error.to_json();
                error["details"].as_object_mut().map(|details| details.shift_remove("result_set"));
                error
            }),
            is_cut_short: result.is_none()
                && [kind::CANCELLED, kind::JOURNAL].contains(&failure.error.kind),
            result,
        }
    }
}

impl Leg {
    /// A step that was sent again and found its work done cannot say what it replaced, so a
    /// rollback that asks it has been misled.
    fn blind_spot(&self, rollout: &Rollout) -> Option<Stop> {
        let is_blind = |(name, value): &(&String, &Json)| {
            value["repeated"] == true && rollout.rollback_words.contains(name)
        };
        let (name, _) = self.values.iter().find(is_blind)?;
        let msg = format!(
            "what the step {name} changed in an earlier attempt is not known, and may not have \
             been undone"
        );
        let error = Error::new(kind::OUTCOME_UNKNOWN, msg)
            .hint("check the target, and put it back by hand");
        Some(Stop { step: name.clone(), error: error.to_json(), result: None, is_cut_short: false })
    }

    fn calls_for_rollback(&self, lane: &Lane) -> bool {
        let Some(stop) = self.stop.as_ref().filter(|stop| !stop.is_cut_short) else { return false };
        let parts = lane.parts();
        let sent = || parts.iter().map(|part| &part.result).filter(|result| result.was_sent());
        let is_own = |result: &Arc<TargetResult>| result.target.name == lane.target.name;
        // One that has been drained at a load balancer, and then cannot be reached, stays drained.
        let was_never_reached = stop.result.as_ref().is_some_and(is_own) && !sent().any(is_own);
        let is_in_the_dark = [kind::OUTCOME_UNKNOWN, kind::CANCELLED, kind::NOT_RESUMABLE];
        sent().next().is_some()
            && !was_never_reached
            && is_in_the_dark.iter().all(|kind| stop.error["kind"] != kind.as_str())
    }
}

fn conclude(
    lane: &Lane,
    forward: Leg,
    back: Option<Leg>,
    name: Option<String>,
    noop: bool,
) -> Walked {
    let parts = lane.take_all_parts();
    let has_acted = parts.iter().any(|part| part.result.origin == Origin::Sent);
    let status = |leg: &Leg| match &leg.stop {
        None => Status::Success,
        Some(stop) if stop.is_cut_short => Status::Skipped,
        Some(_) => Status::Failure,
    };
    let (is_skipped, rollback) =
        (status(&forward) == Status::Skipped && !has_acted, back.as_ref().map(status));
    let describe = |back: Leg| {
        let status = status(&back).name();
        let (step, error) = back.stop.map(|stop| (stop.step, stop.error)).unzip();
        json!({"status": status, "steps": back.values, "failed_step": step, "error": error})
    };
    let stop = forward.stop.filter(|_| !is_skipped);
    let mut value = JsonMap::from_iter([
        (
            "changed".into(),
            parts.iter().any(|it| it.result.made_a_change() && it.result.noop == noop).into(),
        ),
        ("steps".into(), forward.values.into()),
        ("failed_step".into(), stop.as_ref().map(|stop| stop.step.clone()).into()),
        ("rollback".into(), back.map(describe).into()),
    ]);
    let is_in_doubt = parts.iter().any(|part| part.result.origin == Origin::InDoubt);
    let origin = match parts.iter().any(|part| part.result.was_sent()) {
        _ if is_in_doubt => Origin::InDoubt,
        sent if !parts.is_empty() && parts.iter().all(|part| part.result.is_replayed()) => {
            Origin::Replayed { sent }
        }
        true => Origin::Sent,
        false => Origin::Unsent,
    };
    value.extend(stop.map(|stop| ("_error".into(), stop.error)));
    let result = TargetResult::new(&lane.target, ActionKind::Rollout, name, value);
    let status = if is_skipped { Status::Skipped } else { result.status };
    Walked { result: TargetResult { status, origin, parts, noop, ..result }, rollback }
}
