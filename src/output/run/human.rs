//! Prints the course of a run for people.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::dry_run_summary::DryRunSummary;
use super::fold::ResultGroups;
use super::result::{self, ResultText};
use super::shown_field::ShownField;
use super::summary::{Summary, counts};
use super::{is_shown_at_end, is_unchanged, print_run_id};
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

/// The renderer of `--format human`.
#[derive(Default)]
pub struct HumanRenderer {
    verbose: bool,
    changes_only: bool,
    /// With `--changes-only`, the headings of the running step and batch, until a result is printed
    /// under them. A step or a batch that has nothing to show is thus left out as a whole.
    held_step_heading: Option<String>,
    held_batch_heading: Option<String>,
    /// The values for `--show`. Outside a plan they take the place of the successful results.
    shown_field: Option<ShownField>,
    cwd: PathBuf,
    in_plan: bool,
    /// Whether a failure that has not ended the run must have been caught.
    catches_failures: bool,
    /// The width of the column of names in the running step's results.
    name_width: usize,
    /// The position of each target in the running step, if the step has so many that its results
    /// are held back and grouped. Otherwise it is empty.
    positions: HashMap<String, usize>,
    held_results: ResultGroups,
    /// How many targets of the running batch have ended in each way.
    batch_counts: BTreeMap<Change, usize>,
    summary: Summary,
    /// Whether the running step is a rollout whose budget limits its failures.
    has_budget: bool,
    /// What the summary says of why the plan went on after the last failure.
    failure_note: &'static str,
    dry_run_summary: Option<DryRunSummary>,
    /// The duration of the outermost plan, or of the action that ran by itself, once it has ended.
    duration: Option<Duration>,
}

impl HumanRenderer {
    pub fn new(settings: &Settings) -> Self {
        Self {
            verbose: settings.verbose,
            changes_only: settings.changes_only,
            shown_field: ShownField::of(settings),
            cwd: settings.cwd.clone(),
            dry_run_summary: DryRunSummary::of(settings),
            ..Self::default()
        }
    }

    fn is_left_out(&self, result: &TargetResult) -> bool {
        self.changes_only && is_unchanged(result)
    }

    fn print_held_headings(&mut self, screen: &mut Screen) {
        for heading in
            self.held_step_heading.take().into_iter().chain(self.held_batch_heading.take())
        {
            screen.say(Tone::Heading, &heading);
        }
    }

    /// Prints the headings that have just been set, unless they are to wait for a result. Those of
    /// a concurrent rollout cannot, as another's may take their place.
    fn announce(&mut self, step: &StepInfo, screen: &mut Screen) {
        if !self.changes_only || step.is_concurrent {
            self.print_held_headings(screen);
        }
    }

    fn start_step(&mut self, step: &StepInfo) {
        let names: Vec<&str> = step.targets.iter().map(|target| target.name.as_str()).collect();
        self.summary.add_targets(&names);
        self.has_budget = step.has_budget;
        self.name_width =
            names.iter().map(|name| name.len()).max().unwrap_or(0).min(MAX_NAME_WIDTH);
        let folded = names.iter().filter(|_| names.len() > names::MAX_LISTED_SINGLY);
        self.positions = folded.map(|name| (*name).to_owned()).zip(0..).collect();
    }

    fn finish_target(&mut self, result: &Arc<TargetResult>, screen: &mut Screen) {
        self.summary.record(result);
        *self.batch_counts.entry(result.change()).or_default() += 1;
        if result.status == Status::Failure {
            self.failure_note = match result.action {
                ActionKind::Rollout if self.has_budget => " (within the budget)",
                ActionKind::Rollout => "",
                _ => CAUGHT,
            };
        }
        let shows_successes = self.in_plan || (self.verbose && self.shown_field.is_none());
        if (result.ok() && !shows_successes) || self.is_left_out(result) {
            return;
        }
        self.print_held_headings(screen);
        let text = self.describe(result);
        match self.positions.get(&result.target.name) {
            Some(position) => self.held_results.add(*position, result, text),
            None => self.show(&text, &result.target.name, screen),
        }
    }

    fn describe(&self, result: &TargetResult) -> ResultText {
        if self.in_plan && self.changes_only && result.ok() && !result.parts.is_empty() {
            let mut changes = result.clone();
            changes.parts.retain(|part| !is_unchanged(&part.result));
            ResultText::brief(&changes, self.verbose)
        } else if self.in_plan {
            ResultText::brief(result, self.verbose)
        } else {
            ResultText::full(result)
        }
    }

    fn show(&self, text: &ResultText, targets_text: &str, screen: &mut Screen) {
        if self.in_plan {
            text.print_row(screen, targets_text, self.name_width)
        } else {
            text.print_section(screen, targets_text)
        }
        // One event may release the output of a whole fleet.
        screen.flush();
    }

    /// Prints all the results of a concurrent step. That takes a renderer of its own, since this one
    /// may be in the middle of another step.
    fn print_concurrent_results(
        &mut self,
        step: &StepInfo,
        results: &ResultSet,
        screen: &mut Screen,
    ) {
        let summary = std::mem::take(&mut self.summary);
        let Self { verbose, changes_only, .. } = *self;
        let mut renderer =
            Self { verbose, changes_only, in_plan: true, summary, ..Self::default() };
        renderer.start_step(step);
        for result in results.results() {
            renderer.finish_target(result, screen);
        }
        renderer.print_held_results(screen);
        self.summary = renderer.summary;
    }

    /// Prints results that no event has announced, and has the summary count them.
    fn print_results(&mut self, results: &ResultSet, screen: &mut Screen) {
        for result in results.results() {
            self.summary.add_targets(&[&result.target.name]);
            self.summary.record(result);
            if !result.ok() || self.shown_field.is_none() {
                self.show(&ResultText::full(result), &result.target.name, screen);
            }
        }
        if let Some(shown) = &mut self.shown_field {
            shown.add_results("lookup", results.results());
        }
        self.duration = results.results().iter().map(|result| result.duration).max();
    }

    fn print_held_results(&mut self, screen: &mut Screen) {
        for group in self.held_results.take() {
            self.show(&group.reword(self.describe(&group.result)), &group.targets_text, screen);
        }
    }
}

fn seconds(duration: &Duration) -> String {
    format!("{:.2} sec", duration.as_secs_f64())
}

fn starting_line(step: &StepInfo) -> String {
    format!("Starting: {} on {}", step.label, describe_targets(&step.targets))
}

fn finished_line(step: &StepInfo, results: &ResultSet, duration: &Duration) -> String {
    let failures = count(results.with_status(Status::Failure).results().len(), "failure");
    format!("Finished: {} with {failures} in {}", step.label, seconds(duration))
}

fn describe_targets(targets: &[Arc<Target>]) -> String {
    match targets.len() {
        0 => "no targets".to_owned(),
        1..=MAX_NAMED_TARGETS => names::all(&Vec::from_iter(targets.iter().map(|it| &it.name))),
        many => count(many, "target"),
    }
}

impl Renderer for HumanRenderer {
    fn event(&mut self, event: &Event, screen: &mut Screen) {
        if let Some(summary) = &mut self.dry_run_summary {
            summary.update(event);
        }
        if let Some(shown) = &mut self.shown_field {
            shown.update(event);
        }
        match event {
            Event::RunStarted(run) => print_run_id(run, screen),
            Event::PlanStarted { title, is_plan } => {
                self.catches_failures = *is_plan;
                self.in_plan = true;
                screen.say(Tone::Heading, &format!("Starting: {title}"));
            }
            Event::PlanFinished { title, duration } => {
                self.duration = Some(*duration);
                screen.say(Tone::Plain, &format!("Finished: {title} in {}", seconds(duration)));
            }
            Event::StepStarted(step) if is_shown_at_end(step) && self.changes_only => {}
            Event::StepStarted(step) if is_shown_at_end(step) => {
                screen.say(Tone::Heading, &starting_line(step));
            }
            Event::StepStarted(step) => {
                self.start_step(step);
                if self.in_plan {
                    self.held_step_heading = Some(starting_line(step));
                    self.announce(step, screen);
                }
            }
            Event::StepFinished { step, results, duration, .. } if is_shown_at_end(step) => {
                if !self.changes_only || !results.results().iter().all(|it| is_unchanged(it)) {
                    screen.say(Tone::Plain, &finished_line(step, results, duration));
                }
                self.print_concurrent_results(step, results, screen);
            }
            Event::StepFinished { step, results, halt, duration } => {
                self.print_held_results(screen);
                self.duration = Some(*duration);
                if self.in_plan {
                    if let Some(reason) = halt {
                        self.failure_note = CAUGHT;
                        self.print_held_headings(screen);
                        screen.say(Tone::Bad, &format!("Halted: {reason}"));
                    }
                    if self.held_step_heading.take().is_none() {
                        screen.say(Tone::Plain, &finished_line(step, results, duration));
                    }
                }
            }
            Event::StepSkipped(step) if !self.changes_only => {
                let label = &step.label;
                screen.say(Tone::Plain, &format!("Not run: {label}, as its `when` is false"))
            }
            Event::BatchStarted { step, batch: Batch { number, of, targets } } if *of > 1 => {
                self.batch_counts.clear();
                let targets = describe_targets(targets);
                self.held_batch_heading = Some(format!("Batch {number} of {of}: {targets}"));
                self.announce(step, screen);
            }
            Event::BatchFinished { batch: Batch { number, of, .. }, duration, .. } if *of > 1 => {
                self.print_held_results(screen);
                if self.held_batch_heading.take().is_some() {
                    return;
                }
                let duration = seconds(duration);
                let counts = counts(&self.batch_counts);
                screen.say(
                    Tone::Plain,
                    &format!("Batch {number} of {of} ended in {duration}: {counts}"),
                );
            }
            Event::Pausing(length) => {
                screen.say(Tone::Plain, &format!("Pausing for {} sec", length.as_secs_f64()));
            }
            Event::TargetOutput { target, stream, line } => {
                result::print_live_output(screen, Stream::Stdout, target, *stream, line)
            }
            Event::TargetsDropped { targets, .. } => {
                let names = names::all(targets);
                screen.say(Tone::Bad, &format!("Dropped from the rest of the plan: {names}"));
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
        match outcome {
            Outcome::Returned { value: ReturnValue::Data(value), shown: false } => {
                screen.block(0, Tone::Plain, &readable(value))
            }
            Outcome::Results(results) => self.print_results(results, screen),
            _ => {}
        }
        if let Some(duration) = self.duration {
            if let Some(shown) = &self.shown_field {
                shown.print(screen, self.in_plan);
                shown.warn_if_nowhere(screen);
            }
            let has_returned = matches!(outcome, Outcome::Returned { .. });
            if let Some(summary) = &mut self.dry_run_summary {
                summary.print(screen, outcome.has_reached_end());
            }
            let is_cut_short = matches!(outcome, Outcome::Failed(it) if it.kind == kind::CANCELLED);
            let note = if has_returned && self.catches_failures { self.failure_note } else { "" };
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
            Outcome::Acted | Outcome::Returned { .. } | Outcome::Results(_) => {}
        }
    }
}
