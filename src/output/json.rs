//! `--format json`: standard output is exactly one JSON document, and all else goes to
//! standard error.

use std::time::Duration;

use serde::Serialize;

use super::run::dry_run_summary::DryRunSummary;
use super::run::shown_field::ShownField;
use super::run::{is_unchanged, print_run_id, result};
use super::screen::{Screen, Tone};
use super::{Outcome, Renderer, Settings};
use crate::model::{Error, Event, Json, JsonMap, ResultSet, Stream};

/// The renderer of `--format json`.
pub struct JsonRenderer {
    verbose: bool,
    changes_only: bool,
    in_plan: bool,
    /// The values for `--show`, which take the place of the usual document.
    shown_field: Option<ShownField>,
    /// The document of an action that runs by itself, once its opening has been printed.
    envelope: Option<Envelope>,
    dry_run_summary: Option<DryRunSummary>,
}

/// What is needed to close the `{"items": [...]}` around the results of an action.
#[derive(Clone, Copy, Default)]
struct Envelope {
    items: usize,
    /// How many targets have finished, including those that `--changes-only` leaves out.
    targets: usize,
    elapsed: Duration,
}

impl JsonRenderer {
    pub fn new(settings: &Settings) -> Self {
        Self {
            verbose: settings.verbose,
            changes_only: settings.changes_only,
            in_plan: false,
            shown_field: ShownField::of(settings),
            envelope: None,
            dry_run_summary: DryRunSummary::of(settings),
        }
    }

    /// Prints the document of `--show`. Returns `false` if there is none, because the flag was not
    /// given or the command has not come as far as any result.
    fn print_shown_field(&mut self, outcome: &Outcome, screen: &mut Screen) -> bool {
        let Some(shown) = &mut self.shown_field else { return false };
        if let Outcome::Results(results) = outcome {
            shown.add_results("lookup", results.results());
        }
        let has_plan_ended = self.in_plan && outcome.has_reached_end();
        if !shown.has_tables() && !has_plan_ended {
            return false;
        }
        let mut document = shown.to_json(self.in_plan);
        if let Outcome::Failed(error) = outcome {
            document["error"] = error.to_json_without_results();
        }
        shown.warn_if_nowhere(screen);
        print(screen, &document);
        screen.raw(Stream::Stdout, "\n");
        true
    }
}

impl Renderer for JsonRenderer {
    fn event(&mut self, event: &Event, screen: &mut Screen) {
        if let Some(summary) = &mut self.dry_run_summary {
            summary.update(event);
        }
        if let Some(shown) = &mut self.shown_field {
            shown.update(event);
        }
        match (event, &mut self.envelope) {
            (Event::RunStarted(run), _) => print_run_id(run, screen),
            (Event::PlanStarted { .. }, _) => self.in_plan = true,
            (Event::Message { value, verbose, target }, _) if self.verbose || !verbose => {
                screen.say(Tone::Plain, &result::message(value, target.as_deref()));
            }
            (Event::TargetOutput { target, stream, line }, _) => {
                result::print_live_output(screen, Stream::Stderr, target, *stream, line)
            }
            // Results are written as they come, so that a reader need not wait for the slowest.
            (Event::StepStarted(_), envelope) if !self.in_plan && self.shown_field.is_none() => {
                *envelope = Some(Envelope::default());
                screen.raw(Stream::Stdout, "{\"items\":[\n");
            }
            (Event::TargetFinished { result, .. }, Some(Envelope { items, targets, .. })) => {
                *targets += 1;
                if self.changes_only && is_unchanged(result) {
                    return;
                }
                let separator = if *items == 0 { "" } else { "," };
                *items += 1;
                screen.raw(Stream::Stdout, &format!("{separator}{}\n", result.to_json()));
            }
            (Event::StepFinished { duration, .. }, Some(Envelope { elapsed, .. })) => {
                *elapsed = *duration
            }
            _ => {}
        }
    }

    fn conclude(&mut self, outcome: &Outcome, screen: &mut Screen) {
        if let Some(dry_run_summary) = self.dry_run_summary.as_mut().filter(|_| self.in_plan) {
            dry_run_summary.print(screen, outcome.has_reached_end());
        }
        if self.print_shown_field(outcome, screen) {
            return;
        }
        if let Some(Envelope { targets, elapsed, .. }) = self.envelope {
            let end = format!(r#"],"target_count":{targets},"elapsed_time":{}"#, elapsed.as_secs());
            screen.raw(Stream::Stdout, &end);
            if !matches!(outcome, Outcome::Acted) {
                screen.raw(Stream::Stdout, r#","error":"#);
            }
        }
        match outcome {
            Outcome::Acted => {}
            Outcome::Returned { value, .. } => print(screen, value),
            Outcome::Results(results) => print(screen, results),
            Outcome::Listed(listing) => print(screen, &listing.to_json()),
            Outcome::Checked(checked) => print(screen, &checked.to_json()),
            Outcome::Document(text) => return screen.raw(Stream::Stdout, text),
            Outcome::Failed(error) => print(screen, &ErrorDocument::new(error)),
        }
        screen.raw(Stream::Stdout, if self.envelope.is_some() { "}\n" } else { "\n" });
    }
}

/// An error as `Error::to_json` has it, but whose results become JSON only as they are printed.
#[derive(Serialize)]
struct ErrorDocument<'a> {
    #[serde(flatten)]
    fields: JsonMap,
    details: Details<'a>,
}

/// The `details` of an `ErrorDocument`.
#[derive(Serialize)]
struct Details<'a> {
    #[serde(flatten)]
    fields: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result_set: Option<&'a ResultSet>,
}

impl<'a> ErrorDocument<'a> {
    fn new(error: &'a Error) -> Self {
        let mut fields = error.to_json_without_results().as_object().cloned().unwrap_or_default();
        let details =
            Details { fields: fields.shift_remove("details"), result_set: error.results() };
        Self { fields, details }
    }
}

/// Prints a document of any size without holding its text.
fn print(screen: &mut Screen, document: &impl Serialize) {
    screen.stream(|stdout| Ok(serde_json::to_writer(stdout, document)?));
}
