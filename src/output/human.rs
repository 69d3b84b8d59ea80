//! The course of a run, for people.

use std::path::PathBuf;
use std::time::Duration;

use super::screen::{Screen, Tone, readable};
use super::summary::Summary;
use super::{Outcome, Renderer, Settings, diagnostic, result};
use crate::model::{Event, Status, Step, Stream, count};

/// A step on more targets than this gives their number instead of their names.
const MAX_NAMED_TARGETS: usize = 5;
/// Longer names break the column rather than widen it.
const MAX_NAME_WIDTH: usize = 30;

pub struct Human {
    verbose: bool,
    cwd: PathBuf,
    in_plan: bool,
    name_width: usize,
    summary: Summary,
    /// Of the outermost plan or the lone action, once it has ended.
    duration: Option<Duration>,
}

impl Human {
    pub fn new(settings: &Settings) -> Self {
        let (verbose, cwd) = (settings.verbose, settings.cwd.clone());
        Self {
            verbose,
            cwd,
            in_plan: false,
            name_width: 0,
            summary: Summary::default(),
            duration: None,
        }
    }

    fn start_step(&mut self, step: &Step, screen: &mut Screen) {
        let names: Vec<&str> = step.targets.iter().map(|target| target.name.as_str()).collect();
        self.summary.expect(&names);
        self.name_width =
            names.iter().map(|name| name.len()).max().unwrap_or(0).min(MAX_NAME_WIDTH);
        let targets = match names.len() {
            0 => "no targets".to_owned(),
            1..=MAX_NAMED_TARGETS => names.join(", "),
            many => count(many, "target"),
        };
        if self.in_plan {
            screen.say(Tone::Heading, &format!("Starting: {} on {targets}", step.label));
        }
    }
}

impl Renderer for Human {
    fn event(&mut self, event: &Event, screen: &mut Screen) {
        match event {
            Event::PlanStarted { name } => {
                self.in_plan = true;
                screen.say(Tone::Heading, &format!("Starting: plan {name}"));
            }
            Event::PlanFinished { name, duration } => {
                self.duration = Some(*duration);
                screen.say(
                    Tone::Plain,
                    &format!("Finished: plan {name} in {:.2} sec", duration.as_secs_f64()),
                );
            }
            Event::StepStarted(step) => self.start_step(step, screen),
            Event::StepFinished { step, results, duration } if self.in_plan => {
                let failures =
                    count(results.with_status(Status::Failure).results().len(), "failure");
                let seconds = duration.as_secs_f64();
                screen.say(
                    Tone::Plain,
                    &format!("Finished: {} with {failures} in {seconds:.2} sec", step.label),
                );
            }
            Event::StepFinished { duration, .. } => self.duration = Some(*duration),
            Event::StepPassedOver { label } => {
                screen.say(Tone::Plain, &format!("Not run: {label}, as its `when` is false"))
            }
            Event::TargetOutput { target, stream, line } => {
                result::live(screen, Stream::Stdout, target, *stream, line)
            }
            Event::TargetFinished(finished) => {
                self.summary.record(finished);
                if self.in_plan {
                    result::row(screen, finished, self.name_width, self.verbose);
                } else if self.verbose || !finished.ok() {
                    result::section(screen, finished);
                }
            }
            Event::Message { value, verbose } if self.verbose || !verbose => {
                screen.block(0, Tone::Plain, &readable(value))
            }
            _ => {}
        }
    }

    fn conclude(&mut self, outcome: &Outcome, screen: &mut Screen) {
        if let Outcome::Returned { value, shown: false } = outcome {
            screen.block(0, Tone::Plain, &readable(value));
        }
        if let Some(duration) = self.duration {
            self.summary.print(screen, duration, matches!(outcome, Outcome::Returned { .. }));
        }
        match outcome {
            Outcome::Listed(listing) => listing.print(screen),
            Outcome::Failed(error) => {
                let text = diagnostic::render(error, &self.cwd, screen.has_color(Stream::Stderr));
                screen.raw(Stream::Stderr, &text);
            }
            Outcome::Acted | Outcome::Returned { .. } => {}
        }
    }
}
