//! `--format json`: standard output is exactly one JSON document, and all else goes to
//! standard error.

use std::time::Duration;

use super::forecast::Forecast;
use super::screen::{Screen, Tone};
use super::{Outcome, Renderer, Settings, result};
use crate::model::{Event, Stream};

pub struct Document {
    verbose: bool,
    in_plan: bool,
    /// For an action on its own, once its envelope is open: the items so far, and the time taken.
    envelope: Option<(usize, Duration)>,
    forecast: Option<Forecast>,
}

impl Document {
    pub fn new(settings: &Settings) -> Self {
        let forecast = Forecast::of(settings);
        Self { verbose: settings.verbose, in_plan: false, envelope: None, forecast }
    }
}

impl Renderer for Document {
    fn event(&mut self, event: &Event, screen: &mut Screen) {
        self.forecast.iter_mut().for_each(|forecast| forecast.update(event));
        match (event, &mut self.envelope) {
            (Event::PlanStarted { .. }, _) => self.in_plan = true,
            (Event::Message { value, verbose, target }, _) if self.verbose || !verbose => {
                screen.say(Tone::Plain, &result::message(value, target.as_deref()));
            }
            (Event::TargetOutput { target, stream, line }, _) => {
                result::live(screen, Stream::Stderr, target, *stream, line)
            }
            // Results are written as they come, so that a reader need not wait for the slowest.
            (Event::StepStarted(_), envelope) if !self.in_plan => {
                *envelope = Some((0, Duration::ZERO));
                screen.raw(Stream::Stdout, "{\"items\":[\n");
            }
            (Event::TargetFinished(result), Some((items, _))) => {
                let separator = if *items == 0 { "" } else { "," };
                *items += 1;
                screen.raw(Stream::Stdout, &format!("{separator}{}\n", result.to_json()));
            }
            (Event::StepFinished { duration, .. }, Some((_, elapsed))) => *elapsed = *duration,
            _ => {}
        }
    }

    fn conclude(&mut self, outcome: &Outcome, screen: &mut Screen) {
        if let Some(forecast) = self.forecast.as_mut().filter(|_| self.in_plan) {
            forecast.print(screen, matches!(outcome, Outcome::Returned { .. }));
        }
        let document = match outcome {
            Outcome::Acted => None,
            Outcome::Returned { value, .. } => Some(value.to_string()),
            Outcome::Listed(listing) => Some(listing.to_json().to_string()),
            Outcome::Checked(checked) => Some(checked.to_json().to_string()),
            Outcome::Document(text) => return screen.raw(Stream::Stdout, text),
            Outcome::Failed(error) => Some(error.to_json().to_string()),
        };
        let text = match self.envelope {
            Some((count, elapsed)) => {
                let error =
                    document.map(|error| format!(r#","error":{error}"#)).unwrap_or_default();
                format!(r#"],"target_count":{count},"elapsed_time":{}{error}}}"#, elapsed.as_secs())
            }
            None => document.unwrap_or_default(),
        };
        screen.raw(Stream::Stdout, &(text + "\n"));
    }
}
