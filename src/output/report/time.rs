//! The section "Where the time went": work and waiting, then steps, batches and the slowest targets.
//!
//! Actions run side by side, so their times are not added up. The time of several is that during
//! which any of them was running.

use std::collections::BTreeMap;
use std::ops::Range;

use indexmap::IndexMap;
use serde_json::json;

use super::action::ActionReport;
use super::target::TargetReport;
use super::text::{self, duration};
use crate::journal::{BatchHistory, History};
use crate::model::{Json, StepPath};

const MAX_STEPS: usize = 20;
const MAX_BATCHES: usize = 30;
const MAX_SLOWEST: usize = 5;
/// A gap of fewer milliseconds between two batches is not called a pause.
const MIN_PAUSE: u64 = 100;
/// A part of the whole time that has fewer milliseconds would be shown as zero, and is left out.
const MIN_PART: u64 = 10;

/// Returns the section's values for the template.
pub fn section(history: &History, targets: &[TargetReport]) -> Json {
    let start = history.starts.first().copied().unwrap_or(history.last_written);
    let total = history.last_written.saturating_sub(start);
    let work = busy_time(history, targets.iter().flat_map(TargetReport::all_actions));
    let resumes = history.starts.iter().skip(1).zip(&history.stops);
    let stopped = sum(resumes.map(|(resume, stop)| resume.saturating_sub(*stop)));
    let paused = if history.paused < MIN_PAUSE { 0 } else { history.paused };
    let rest = total.saturating_sub(sum([work, paused, stopped].into_iter()));
    let parts = [
        ("Work on targets", work, false),
        ("Waiting between batches", paused, true),
        ("Waiting to be resumed", stopped, true),
        ("The rest: evaluating the plan, its sleeps and its prompts", rest, true),
    ];
    let part = |(name, time, is_idle): (&str, u64, bool)| json!({"name": name, "time": duration(time), "share": share(time, total), "is_idle": is_idle});
    json!({
        "total": duration(total),
        "parts": Vec::from_iter(parts.into_iter().filter(|(_, time, _)| *time >= MIN_PART).map(part)),
        "steps": steps(history, targets),
        "batches": batches(history),
        "slowest": slowest(history, targets),
    })
}

/// Returns the milliseconds for which any action was running for the target, in all attempts.
pub fn work_on(history: &History, target: &TargetReport) -> u64 {
    busy_time(history, target.all_actions())
}

/// Returns the milliseconds for which at least one of the actions was running.
fn busy_time<'a>(history: &History, actions: impl Iterator<Item = &'a ActionReport<'a>>) -> u64 {
    let mut ranges = Vec::from_iter(actions.flat_map(|action| history.times_of(action.recorded)));
    ranges.sort_unstable_by_key(|range| range.start);
    let mut covered = 0;
    sum(ranges.into_iter().map(|Range { start, end }| {
        let new = end.saturating_sub(start.max(covered));
        covered = covered.max(end);
        new
    }))
}

fn sum(times: impl Iterator<Item = u64>) -> u64 {
    times.fold(0, u64::saturating_add)
}

/// Returns a percentage, for the width of a bar.
fn share(part: u64, whole: u64) -> String {
    format!("{:.1}", (part as f64 * 100.0 / whole.max(1) as f64).min(100.0))
}

/// The times of one step, or of all those with one label, as in a loop.
struct StepTimes {
    label: String,
    /// The milliseconds for which it was running on any target.
    elapsed: u64,
    /// The milliseconds that it took on each target, the shortest first.
    on_targets: Vec<u64>,
}

fn steps(history: &History, targets: &[TargetReport]) -> Json {
    let mut by_path = BTreeMap::<&StepPath, Vec<(usize, &ActionReport)>>::new();
    for (position, target) in targets.iter().enumerate() {
        for action in target.all_actions() {
            by_path.entry(action.step).or_default().push((position, action));
        }
    }
    let mut by_label = IndexMap::<String, Vec<(usize, &ActionReport)>>::new();
    for actions in by_path.into_values() {
        let first = &actions[0].1.label;
        let is_alike = actions.iter().all(|(_, action)| action.label == *first);
        let label = if is_alike { first.clone() } else { format!("{first}, and the like") };
        by_label.entry(label).or_default().extend(actions);
    }
    let times = |(label, mut actions): (String, Vec<(usize, &ActionReport)>)| {
        let time_of =
            |some: &[(usize, &ActionReport)]| busy_time(history, some.iter().map(|it| it.1));
        actions.sort_by_key(|(target, _)| *target);
        let of_targets = actions.chunk_by(|one, next| one.0 == next.0);
        let mut on_targets = Vec::from_iter(of_targets.map(time_of));
        on_targets.sort_unstable();
        StepTimes { label, elapsed: time_of(&actions), on_targets }
    };
    let steps = Vec::from_iter(by_label.into_iter().map(times));
    let (steps, left_out) = text::keep_most(steps, MAX_STEPS, |step| step.elapsed);
    let longest = steps.iter().map(|step| step.elapsed).max().unwrap_or_default();
    let row = |step: &StepTimes| {
        json!({
            "label": step.label,
            "targets": text::number(step.on_targets.len()),
            "time": duration(step.elapsed),
            "share": share(step.elapsed, longest),
            "typical": duration(median(&step.on_targets)),
            "longest": duration(step.on_targets.last().copied().unwrap_or_default()),
        })
    };
    json!({"rows": Vec::from_iter(steps.iter().map(row)), "left_out": left_out})
}

fn median(sorted: &[u64]) -> u64 {
    sorted.get(sorted.len().saturating_sub(1) / 2).copied().unwrap_or_default()
}

fn batches(history: &History) -> Json {
    let length = |batch: &BatchHistory| batch.end.saturating_sub(batch.start);
    let (batches, left_out) =
        text::keep_most(Vec::from_iter(&history.batches), MAX_BATCHES, |it| {
            (it.failures > 0 || !it.is_finished, length(it))
        });
    let longest = batches.iter().map(|batch| length(batch)).max().unwrap_or_default();
    let row = |batch: &&BatchHistory| {
        let attempt = history.starts.partition_point(|start| *start <= batch.start);
        json!({
            "rollout": text::first_line(&batch.rollout),
            "number": batch.number,
            "of": batch.of,
            "attempt": (history.starts.len() > 1).then_some(attempt),
            "targets": text::number(batch.targets.len().saturating_sub(batch.skipped)),
            "skipped": (batch.skipped > 0).then(|| text::count(batch.skipped, "target")),
            "failures": batch.failures,
            "is_finished": batch.is_finished,
            "pause": (batch.pause >= MIN_PAUSE).then(|| duration(batch.pause)),
            "time": duration(length(batch)),
            "share": share(length(batch), longest),
        })
    };
    json!({"rows": Vec::from_iter(batches.iter().map(row)), "left_out": left_out})
}

/// Returns the targets that have taken longest, each with its longest step. A run on one target has
/// nothing to compare.
fn slowest(history: &History, targets: &[TargetReport]) -> Json {
    let started = targets.iter().filter(|target| target.all_actions().next().is_some());
    let mut timed = Vec::from_iter(started.map(|target| (work_on(history, target), target)));
    if timed.len() < 2 {
        return Json::Null;
    }
    timed.sort_by_key(|(time, _)| *time);
    let times = Vec::from_iter(timed.iter().map(|(time, _)| *time));
    let longest = times.last().copied().unwrap_or_default();
    let row = |(time, target): &(u64, &TargetReport)| {
        let steps =
            target.all_actions().map(|it| (busy_time(history, [it].into_iter()), &it.label));
        let step = steps.max_by_key(|(time, _)| *time);
        json!({
            "name": text::first_line(target.name),
            "time": duration(*time),
            "share": share(*time, longest),
            "step": step.map(|(time, label)| format!("{label} ({})", duration(time))),
        })
    };
    json!({
        "rows": Vec::from_iter(timed.iter().rev().take(MAX_SLOWEST).map(row)),
        "typical": duration(median(&times)),
    })
}
