//! One target's result, for people.

use super::summary::describe;
use crate::model::{
    ActionKind, Change, Json, Origin, Part, Phase, Status, Stream, Target, TargetResult,
};
use crate::output::details::{View, fault, rollback_ending};
use crate::output::screen::{Lines, Screen, Tone, readable};

/// All that is shown of a result but its target's name.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Shown {
    pub change: Change,
    pub is_replayed: bool,
    /// The first line of its message, if that is set apart.
    pub headline: String,
    pub details: Lines,
}

impl Shown {
    /// For an action on its own: everything.
    pub fn whole(result: &TargetResult) -> Self {
        Self::new(result, String::new(), View::from(result).details(None, true))
    }

    /// For a plan's step: one line, and more only for a failure or when asked.
    pub fn brief(result: &TargetResult, verbose: bool) -> Self {
        let view = View::from(result);
        let (text, step) = (view.message(), result.value.get("failed_step").and_then(Json::as_str));
        let headline = text.and_then(|text| text.lines().next()).unwrap_or_default().to_owned();
        match result.action {
            ActionKind::Rollout if result.origin != Origin::Untried => {
                let headline = step.map(|step| format!("at {step}: {headline}"));
                Self::new(result, headline.unwrap_or_default(), trail(result, verbose))
            }
            _ if result.status == Status::Skipped || result.origin == Origin::Untried => {
                Self::new(result, headline, Lines::default())
            }
            _ => Self::new(result, headline, view.details(text, verbose)),
        }
    }

    fn new(result: &TargetResult, headline: String, details: Lines) -> Self {
        Self { change: result.change(), is_replayed: result.is_replayed(), headline, details }
    }

    pub fn word(&self) -> (String, Tone) {
        let (word, tone) = describe(self.change);
        (format!("{word}{}", if self.is_replayed { " earlier" } else { "" }), tone)
    }

    /// Under a heading that names `whom`.
    pub fn section(&self, screen: &mut Screen, whom: &str) {
        let (word, tone) = self.word();
        let heading = match self.change {
            Change::Skipped => return,
            Change::Failed if !self.is_replayed => format!("Failed on {whom}:"),
            Change::NotReported if !self.is_replayed => format!("Finished on {whom}:"),
            _ => format!("Finished on {whom} ({word}):"),
        };
        screen.say(tone, &heading);
        screen.lines(2, &self.details);
    }

    pub fn row(&self, screen: &mut Screen, whom: &str, width: usize) {
        let ((word, tone), name) = (self.word(), format!("  {whom:width$}  "));
        let word = if self.headline.is_empty() { word } else { format!("{word:9}  ") };
        screen.line(
            Stream::Stdout,
            &[(Tone::Plain, &name), (tone, &word), (Tone::Plain, &self.headline)],
        );
        screen.lines(4, &self.details);
    }
}

pub fn live(screen: &mut Screen, to: Stream, target: &Target, from: Stream, line: &str) {
    let label =
        format!("[{}] {}: ", target.name, if from == Stream::Stdout { "out" } else { "err" });
    screen.line(to, &[(Tone::Heading, &label), (Tone::Plain, line)]);
}

/// A plan's `message` step, which in a rollout is some target's.
pub fn message(value: &Json, target: Option<&Target>) -> String {
    format!("{}{}", target.map(|it| format!("[{}] ", it.name)).unwrap_or_default(), readable(value))
}

/// What a rollout did for one target. Of a success, only the warnings unless `verbose`.
fn trail(result: &TargetResult, verbose: bool) -> Lines {
    let (mut lines, is_told) = (Lines::default(), verbose || !result.ok());
    let mut last_phase = Phase::Steps;
    let mut was_rolled_back = false;
    for Part { label, result: part, phase } in &result.parts {
        was_rolled_back |= *phase == Phase::Rollback;
        if std::mem::replace(&mut last_phase, *phase) > Phase::Steps
            && *phase == Phase::Steps
            && is_told
        {
            lines.add(
                Tone::Plain,
                match was_rolled_back {
                    true => "That finished its earlier rollback, so it started afresh.",
                    false => "That finished its earlier turn, so it had another.",
                },
            );
        }
        let shown = Shown::brief(part, verbose);
        if is_told || !shown.details.is_empty() {
            let (word, tone) = shown.word();
            let delegate = (part.target.name != result.target.name)
                .then(|| format!(" on {}", part.target.name));
            let said = (!shown.headline.is_empty()).then(|| format!(": {}", shown.headline));
            let (leg, delegate) = (phase.prefix(), delegate.unwrap_or_default());
            lines.add(
                tone,
                &format!("{word:10}  {leg}{label}{delegate}{}", said.unwrap_or_default()),
            );
            lines.nest(2, shown.details);
        }
    }
    let rollback = result.value.get("rollback").unwrap_or_default();
    for error in [result.error(), rollback.get("error")].into_iter().flatten() {
        if !error.is_null() && result.parts.iter().all(|part| part.result.error() != Some(error)) {
            lines.nest(0, fault(error));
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
