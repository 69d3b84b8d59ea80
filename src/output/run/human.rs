//! The course of a run, for people.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::dry_run_summary::DryRunSummary;
use super::fold::Fold;
use super::result::{self, Shown};
use super::summary::{Summary, counts};
use super::{is_shown_at_end, print_run_id};
use crate::model::{
    ActionKind, Batch, Change, Event, ResultSet, Status, StepInfo, Stream, Target, TargetResult,
    count, kind,
};
use crate::output::screen::{Screen, Tone, readable};
use crate::output::{Outcome, Renderer, ReturnValue, Settings, diagnostic, names};

/// A step on more targets than this gives their number instead of their names.
const MAX_NAMED_TARGETS: usize = 5;
/// Longer names break the column rather than widen it.
const MAX_NAME_WIDTH: usize = 30;
const CAUGHT: &str = " (caught by the plan)";

#[derive(Default)]
pub struct Human {
    verbose: bool,
    cwd: PathBuf,
    in_plan: bool,
    name_width: usize,
    /// Those of a step's targets, if they are so many that their results are held back and folded.
    positions: HashMap<String, usize>,
    held: Fold,
    batch: BTreeMap<Change, usize>,
    summary: Summary,
    has_budget: bool,
    /// Why the plan went on after the last failure.
    excuse: &'static str,
    forecast: Option<DryRunSummary>,
    /// Of the outermost plan or the lone action, once it has ended.
    duration: Option<Duration>,
}

impl Human {
    pub fn new(settings: &Settings) -> Self {
        let (verbose, cwd) = (settings.verbose, settings.cwd.clone());
        Self { verbose, cwd, forecast: DryRunSummary::of(settings), ..Self::default() }
    }

    fn start_step(&mut self, step: &StepInfo) {
        let names: Vec<&str> = step.targets.iter().map(|target| target.name.as_str()).collect();
        self.summary.expect(&names);
        self.has_budget = step.has_budget;
        self.name_width =
            names.iter().map(|name| name.len()).max().unwrap_or(0).min(MAX_NAME_WIDTH);
        let folded = names.iter().filter(|_| names.len() > names::FEW);
        self.positions = folded.map(|name| (*name).to_owned()).zip(0..).collect();
    }

    fn finish_target(&mut self, result: &Arc<TargetResult>, screen: &mut Screen) {
        self.summary.record(result);
        *self.batch.entry(result.change()).or_default() += 1;
        if result.status == Status::Failure {
            self.excuse = match result.action {
                ActionKind::Rollout if self.has_budget => " (within the budget)",
                ActionKind::Rollout => "",
                _ => CAUGHT,
            };
        }
        if result.ok() && !self.in_plan && !self.verbose {
            return;
        }
        let shown = self.describe(result);
        match self.positions.get(&result.target.name) {
            Some(position) => self.held.add(*position, result, shown),
            None => self.show(&shown, &result.target.name, screen),
        }
    }

    fn describe(&self, result: &TargetResult) -> Shown {
        if self.in_plan { Shown::brief(result, self.verbose) } else { Shown::whole(result) }
    }

    fn show(&self, shown: &Shown, whom: &str, screen: &mut Screen) {
        match self.in_plan {
            true => shown.row(screen, whom, self.name_width),
            false => shown.section(screen, whom),
        }
        // One event may release the output of a whole fleet.
        screen.flush();
    }

    fn release(&mut self, screen: &mut Screen) {
        for block in self.held.take() {
            self.show(&block.reword(self.describe(&block.result)), &block.whom, screen);
        }
    }
}

fn seconds(duration: &Duration) -> String {
    format!("{:.2} sec", duration.as_secs_f64())
}

fn starting(step: &StepInfo) -> String {
    format!("Starting: {} on {}", step.label, whom(&step.targets))
}

fn finished(step: &StepInfo, results: &ResultSet, duration: &Duration) -> String {
    let failures = count(results.with_status(Status::Failure).results().len(), "failure");
    format!("Finished: {} with {failures} in {}", step.label, seconds(duration))
}

fn whom(targets: &[Arc<Target>]) -> String {
    match targets.len() {
        0 => "no targets".to_owned(),
        1..=MAX_NAMED_TARGETS => names::all(&Vec::from_iter(targets.iter().map(|it| &it.name))),
        many => count(many, "target"),
    }
}

impl Renderer for Human {
    fn event(&mut self, event: &Event, screen: &mut Screen) {
        self.forecast.iter_mut().for_each(|forecast| forecast.update(event));
        match event {
            Event::RunStarted(run) => print_run_id(run, screen),
            Event::PlanStarted { name } => {
                self.in_plan = true;
                screen.say(Tone::Heading, &format!("Starting: plan {name}"));
            }
            Event::PlanFinished { name, duration } => {
                self.duration = Some(*duration);
                screen.say(Tone::Plain, &format!("Finished: plan {name} in {}", seconds(duration)));
            }
            Event::StepStarted(step) if is_shown_at_end(step) => {
                screen.say(Tone::Heading, &starting(step));
            }
            Event::StepStarted(step) => {
                self.start_step(step);
                if self.in_plan {
                    screen.say(Tone::Heading, &starting(step));
                }
            }
            Event::StepFinished { step, results, duration, .. } if is_shown_at_end(step) => {
                screen.say(Tone::Plain, &finished(step, results, duration));
                let mut concurrent = Self {
                    verbose: self.verbose,
                    in_plan: true,
                    summary: std::mem::take(&mut self.summary),
                    ..Self::default()
                };
                concurrent.start_step(step);
                results
                    .results()
                    .iter()
                    .for_each(|result| concurrent.finish_target(result, screen));
                concurrent.release(screen);
                self.summary = concurrent.summary;
            }
            Event::StepFinished { step, results, halt, duration } => {
                self.release(screen);
                self.duration = Some(*duration);
                if self.in_plan {
                    if let Some(reason) = halt {
                        self.excuse = CAUGHT;
                        screen.say(Tone::Bad, &format!("Halted: {reason}"));
                    }
                    screen.say(Tone::Plain, &finished(step, results, duration));
                }
            }
            Event::StepSkipped(step) => {
                let label = &step.label;
                screen.say(Tone::Plain, &format!("Not run: {label}, as its `when` is false"))
            }
            Event::BatchStarted { batch: Batch { number, of, targets }, .. } if *of > 1 => {
                self.batch.clear();
                screen.say(Tone::Heading, &format!("Batch {number} of {of}: {}", whom(targets)));
            }
            Event::BatchFinished { batch: Batch { number, of, .. }, duration, .. } if *of > 1 => {
                self.release(screen);
                let (took, counts) = (seconds(duration), counts(&self.batch));
                screen
                    .say(Tone::Plain, &format!("Batch {number} of {of} ended in {took}: {counts}"));
            }
            Event::Pausing(length) => {
                screen.say(Tone::Plain, &format!("Pausing for {} sec", length.as_secs_f64()));
            }
            Event::TargetOutput { target, stream, line } => {
                result::live(screen, Stream::Stdout, target, *stream, line)
            }
            Event::Unfinished { targets } => self.summary.leave_unfinished(targets),
            Event::TargetFinished { result, .. } => self.finish_target(result, screen),
            Event::Message { value, verbose, target } if self.verbose || !verbose => {
                screen.block(0, Tone::Plain, &result::message(value, target.as_deref()))
            }
            _ => {}
        }
    }

    fn conclude(&mut self, outcome: &Outcome, screen: &mut Screen) {
        if let Outcome::Returned { value: ReturnValue::Data(value), shown: false } = outcome {
            screen.block(0, Tone::Plain, &readable(value));
        }
        if let Some(duration) = self.duration {
            let has_returned = matches!(outcome, Outcome::Returned { .. });
            self.forecast.iter_mut().for_each(|forecast| forecast.print(screen, has_returned));
            let is_cut_short = matches!(outcome, Outcome::Failed(it) if it.kind == kind::CANCELLED);
            let note = if has_returned { self.excuse } else { "" };
            self.summary.print(screen, duration, note, is_cut_short);
        }
        match outcome {
            Outcome::Listed(listing) => listing.print(screen),
            Outcome::Checked(checked) => checked.print(&self.cwd, screen),
            Outcome::Document(text) => screen.raw(Stream::Stdout, text),
            Outcome::Failed(error) => {
                let text = diagnostic::render(error, &self.cwd, screen.has_color(Stream::Stderr));
                screen.raw(Stream::Stderr, &text);
            }
            Outcome::Acted | Outcome::Returned { .. } => {}
        }
    }
}
