//! What is shown of a run while it goes on, and when it ends.

pub mod dry_run_summary;
pub mod fold;
pub mod human;
pub mod progress;
pub mod result;
pub mod shown_field;
pub mod summary;

use super::details::ResultView;
use super::screen::{Screen, Tone};
use crate::model::{Change, Event, RunInfo, StepInfo, TargetResult};

/// Prints the id of a run that has a journal. It comes first, so that the operator has it even if
/// Volley is killed.
pub fn print_run_id(run: &RunInfo, screen: &mut Screen) {
    match &run.id {
        Some(id) if run.is_resume => screen.say(Tone::Heading, &format!("Resuming the run {id}")),
        Some(id) => screen.say(Tone::Plain, &format!("Run id: {id}")),
        None => {}
    }
}

/// Returns whether the console leaves the event out, because it shows the same thing later: a
/// rollout's inner steps when their turn ends, and a concurrent step's results when the step does.
pub fn is_hidden(event: &Event) -> bool {
    match event {
        Event::StepStarted(step) | Event::StepSkipped(step) | Event::StepFinished { step, .. } => {
            step.turn.is_some()
        }
        Event::TargetStarted { step, .. } | Event::TargetFinished { step, .. } => {
            step.turn.is_some() || is_shown_at_end(step)
        }
        _ => false,
    }
}

/// Returns whether the step's results are shown together when it ends, so that they do not mingle
/// with those of the steps beside it.
pub fn is_shown_at_end(step: &StepInfo) -> bool {
    step.is_concurrent && !step.is_rollout
}

/// Returns whether `--changes-only` leaves a result out: it says that nothing has changed, so does
/// each of its parts, and none of them has a warning.
pub fn is_unchanged(result: &TargetResult) -> bool {
    // A download counts as unchanged without saying so.
    let says_so = result.changed() == Some(false) || !result.parts.is_empty();
    says_so
        && result.change() == Change::Unchanged
        && ResultView::from(result).details(None, false).is_empty()
        && result.parts.iter().all(|part| is_unchanged(&part.result))
}
