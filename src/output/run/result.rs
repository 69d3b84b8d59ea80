//! Turns one target's result into text for people.

use super::summary::describe;
use crate::model::{
    ActionKind, Change, Json, Phase, ResultOrigin, ResultPart, Status, Stream, Target, TargetResult,
};
use crate::output::details::{ResultView, error_lines, rollback_ending};
use crate::output::screen::{Lines, Screen, Tone, readable};

/// All that is shown of a result but its target's name.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ResultText {
    pub change: Change,
    pub is_replayed: bool,
    /// The first line of the result's message, if that is set apart.
    pub headline: String,
    pub details: Lines,
}

impl ResultText {
    /// Returns everything that the result says, for an action that runs by itself.
    pub fn full(result: &TargetResult) -> Self {
        Self::new(result, String::new(), ResultView::from(result).details(None, true))
    }

    /// Returns one line for the result of a plan's step, and more only for a failure or if
    /// `verbose` is set.
    pub fn brief(result: &TargetResult, verbose: bool) -> Self {
        let view = ResultView::from(result);
        let text = view.message();
        let step = result.value.get("failed_step").and_then(Json::as_str);
        let headline = text.and_then(|text| text.lines().next()).unwrap_or_default().to_owned();
        match result.action {
            _ if !result.items().is_empty() => {
                Self::new(result, String::new(), item_lines(result, verbose))
            }
            ActionKind::Rollout if result.origin != ResultOrigin::Untried => {
                let headline = step.map(|step| format!("at {step}: {headline}"));
                Self::new(result, headline.unwrap_or_default(), turn_lines(result, verbose))
            }
            _ if result.status == Status::Skipped || result.origin == ResultOrigin::Untried => {
                Self::new(result, headline, Lines::default())
            }
            _ => Self::new(result, headline, view.details(text, verbose)),
        }
    }

    fn new(result: &TargetResult, headline: String, details: Lines) -> Self {
        Self { change: result.change(), is_replayed: result.is_replayed(), headline, details }
    }

    fn status_word(&self) -> (String, Tone) {
        let (word, tone) = describe(self.change);
        (format!("{word}{}", if self.is_replayed { " earlier" } else { "" }), tone)
    }

    /// Prints the result under a heading that names its targets.
    pub fn print_section(&self, screen: &mut Screen, targets_text: &str) {
        let (word, tone) = self.status_word();
        let heading = match self.change {
            Change::Skipped => return,
            Change::Failed if !self.is_replayed => format!("Failed on {targets_text}:"),
            Change::NotReported if !self.is_replayed => format!("Finished on {targets_text}:"),
            _ => format!("Finished on {targets_text} ({word}):"),
        };
        screen.say(tone, &heading);
        screen.lines(2, &self.details);
    }

    /// Prints the result as a row whose first column, of this `width`, names its targets.
    pub fn print_row(&self, screen: &mut Screen, targets_text: &str, width: usize) {
        let (word, tone) = self.status_word();
        let name = format!("  {targets_text:width$}  ");
        let word = if self.headline.is_empty() { word } else { format!("{word:9}  ") };
        screen.line(
            Stream::Stdout,
            &[(Tone::Plain, &name), (tone, &word), (Tone::Plain, &self.headline)],
        );
        screen.lines(4, &self.details);
    }
}

/// Prints a line that a target has written to its stream `from` on Volley's stream `to`.
pub fn print_live_output(
    screen: &mut Screen,
    to: Stream,
    target: &Target,
    from: Stream,
    line: &str,
) {
    let label =
        format!("[{}] {}: ", target.name, if from == Stream::Stdout { "out" } else { "err" });
    screen.line(to, &[(Tone::Heading, &label), (Tone::Plain, line)]);
}

/// Returns the text of a plan's message. In a rollout it starts with the target whose turn it is.
pub fn message(value: &Json, target: Option<&Target>) -> String {
    format!("{}{}", target.map(|it| format!("[{}] ", it.name)).unwrap_or_default(), readable(value))
}

/// Lists what a `for_each` did for one target. Items that were already right are left out, unless
/// `verbose` is set.
fn item_lines(result: &TargetResult, verbose: bool) -> Lines {
    let mut lines = Lines::default();
    for ResultPart { label, result: item, .. } in result.items() {
        let text = ResultText::brief(item, verbose);
        let is_news = !matches!(text.change, Change::Unchanged | Change::NotReported);
        if verbose || is_news || !text.details.is_empty() {
            let (word, tone) = text.status_word();
            let separator = if text.headline.is_empty() { "" } else { ": " };
            lines.add(tone, &format!("{word:10}  {label}{separator}{}", text.headline));
            lines.nest(2, text.details);
        }
    }
    lines
}

/// Lists what a rollout did for one target. A success has only its warnings listed, unless
/// `verbose` is set.
fn turn_lines(result: &TargetResult, verbose: bool) -> Lines {
    let mut lines = Lines::default();
    let shows_every_action = verbose || !result.ok();
    let mut last_phase = Phase::Steps;
    let mut was_rolled_back = false;
    for ResultPart { label, result: part, phase } in &result.parts {
        was_rolled_back |= *phase == Phase::Rollback;
        let begins_new_turn = last_phase > Phase::Steps && *phase == Phase::Steps;
        last_phase = *phase;
        if begins_new_turn && shows_every_action {
            lines.add(
                Tone::Plain,
                if was_rolled_back {
                    "That finished its earlier rollback, so it started afresh."
                } else {
                    "That finished its earlier turn, so it had another."
                },
            );
        }
        let text = ResultText::brief(part, verbose);
        if shows_every_action || !text.details.is_empty() {
            let (word, tone) = text.status_word();
            let delegate = (part.target.name != result.target.name)
                .then(|| format!(" on {}", part.target.name));
            let headline = (!text.headline.is_empty()).then(|| format!(": {}", text.headline));
            let prefix = phase.prefix();
            let delegate = delegate.unwrap_or_default();
            lines.add(
                tone,
                &format!("{word:10}  {prefix}{label}{delegate}{}", headline.unwrap_or_default()),
            );
            lines.nest(2, text.details);
        }
    }
    let rollback = result.value.get("rollback").unwrap_or_default();
    for error in [result.error(), rollback.get("error")].into_iter().flatten() {
        if !error.is_null() && result.parts.iter().all(|part| part.result.error() != Some(error)) {
            lines.nest(0, error_lines(error));
        }
    }
    let has_undone = result.parts.iter().any(|part| part.phase == Phase::Rollback);
    match rollback["status"].as_str() {
        Some(status) => lines.nest(0, rollback_ending(status, has_undone)),
        None if !result.ok() && result.changed() == Some(true) && !result.noop => {
            lines.add(Tone::Bad, "It has been changed, and not rolled back.");
        }
        None => {}
    }
    lines
}
