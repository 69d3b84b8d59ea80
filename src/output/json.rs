//! `--format json`: standard output is exactly one JSON document, and all else goes to
//! standard error.

use super::screen::{Screen, Tone, readable};
use super::{Outcome, Renderer, Settings, result};
use crate::model::{Event, Stream};

pub struct Document {
    verbose: bool,
    in_plan: bool,
    /// How many items an action's envelope holds so far.
    items: usize,
}

impl Document {
    pub fn new(settings: &Settings) -> Self {
        Self { verbose: settings.verbose, in_plan: false, items: 0 }
    }
}

impl Renderer for Document {
    fn event(&mut self, event: &Event, screen: &mut Screen) {
        match event {
            Event::PlanStarted { .. } => self.in_plan = true,
            Event::Message { value, verbose } if self.verbose || !verbose => {
                screen.line(Stream::Stderr, &[(Tone::Plain, &readable(value))]);
            }
            Event::TargetOutput { target, stream, line } => {
                result::live(screen, Stream::Stderr, target, *stream, line)
            }
            _ if self.in_plan => {}
            // Results are written as they come, so that a reader need not wait for the slowest.
            Event::StepStarted(_) => screen.raw(Stream::Stdout, "{\"items\":[\n"),
            Event::TargetFinished(result) => {
                let separator = if self.items == 0 { "" } else { "," };
                self.items += 1;
                screen.raw(Stream::Stdout, &format!("{separator}{}\n", result.to_json()));
            }
            Event::StepFinished { duration, .. } => {
                let (count, seconds) = (self.items, duration.as_secs());
                screen.raw(
                    Stream::Stdout,
                    &format!("],\"target_count\":{count},\"elapsed_time\":{seconds}}}\n"),
                );
            }
            _ => {}
        }
    }

    fn conclude(&mut self, outcome: &Outcome, screen: &mut Screen) {
        let document = match outcome {
            Outcome::Acted => return,
            Outcome::Returned { value, .. } => value,
            Outcome::Listed(listing) => &listing.to_json(),
            Outcome::Failed(error) => &error.to_json(),
        };
        screen.raw(Stream::Stdout, &format!("{document}\n"));
    }
}
