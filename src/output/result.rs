//! One target's result, for people.

use super::screen::{Screen, Tone, readable};
use super::summary::describe;
use crate::model::{ActionKind, Change, Json, JsonMap, Status, Stream, Target, TargetResult};

/// How much of a failed step's output a plan shows without `--verbose`.
const TAIL_LINES: usize = 20;

/// For an action on its own: a heading, and everything.
pub fn section(screen: &mut Screen, result: &TargetResult) {
    let name = &result.target.name;
    let (word, tone) = describe(result.change());
    let heading = match result.change() {
        Change::Skipped => return,
        Change::Failed => format!("Failed on {name}:"),
        Change::NotReported => format!("Finished on {name}:"),
        _ => format!("Finished on {name} ({word}):"),
    };
    screen.say(tone, &heading);
    details(screen, result, 2, None, true);
}

/// For a plan's step: one line, and more only for a failure or when asked.
pub fn row(screen: &mut Screen, result: &TargetResult, name_width: usize, verbose: bool) {
    let (word, tone) = describe(result.change());
    let text = result.error().map_or(result.message(), |error| error["msg"].as_str());
    let headline = text.and_then(|text| text.lines().next()).unwrap_or_default();
    let name = format!("  {:name_width$}  ", result.target.name);
    let word = if headline.is_empty() { word.to_owned() } else { format!("{word:9}  ") };
    screen.line(Stream::Stdout, &[(Tone::Plain, &name), (tone, &word), (Tone::Plain, headline)]);
    if result.status != Status::Skipped {
        details(screen, result, 4, text, verbose);
    }
}

pub fn live(screen: &mut Screen, to: Stream, target: &Target, from: Stream, line: &str) {
    let label =
        format!("[{}] {}: ", target.name, if from == Stream::Stdout { "out" } else { "err" });
    screen.line(to, &[(Tone::Heading, &label), (Tone::Plain, line)]);
}

/// `begun` is the text whose first line has been printed already.
fn details(
    screen: &mut Screen,
    result: &TargetResult,
    indent: usize,
    begun: Option<&str>,
    everything: bool,
) {
    let rest = |text: &str| match begun {
        Some(begun) if begun == text => {
            text.split_once('\n').map_or("", |(_, rest)| rest).to_owned()
        }
        _ => text.to_owned(),
    };
    let error = result.error();
    let msg = error.and_then(|error| error["msg"].as_str()).unwrap_or_default();
    screen.block(indent, Tone::Bad, &rest(msg));
    if everything || error.is_some() {
        let output =
            result.value.get("merged_output").filter(|_| result.action != ActionKind::Task);
        let output = output.or(result.value.get("_output")).map(readable).unwrap_or_default();
        let stderr = result.stderr.as_deref().filter(|stderr| !msg.contains(stderr.trim_end()));
        for text in [rest(&output).as_str(), stderr.unwrap_or_default()] {
            screen.block(
                indent,
                Tone::Plain,
                &if everything { text.to_owned() } else { tail(text) },
            );
        }
    }
    let warnings = warnings(result);
    if everything && result.action == ActionKind::Task {
        let shown = |key: &str| {
            ["_output", "_error"].contains(&key) || (key == "warnings" && warnings.is_some())
        };
        let fields = result.value.iter().filter(|(key, _)| !shown(key));
        let fields: JsonMap = fields.map(|(key, value)| (key.clone(), value.clone())).collect();
        if !fields.is_empty() {
            screen.block(indent, Tone::Plain, &readable(&Json::Object(fields)));
        }
    }
    for warning in warnings.unwrap_or_default() {
        screen.block(indent, Tone::Notice, &format!("warning: {warning}"));
    }
    if result.truncated {
        screen.block(
            indent,
            Tone::Notice,
            "warning: the output was cut short; --max-output raises the limit",
        );
    }
    if let Some(hint) = error.and_then(|error| error["details"]["hint"].as_str()) {
        screen.block(indent, Tone::Plain, &format!("hint: {hint}"));
    }
}

/// The result's `warnings`, if that is a list of texts.
fn warnings(result: &TargetResult) -> Option<Vec<&str>> {
    result.value.get("warnings")?.as_array()?.iter().map(Json::as_str).collect()
}

fn tail(text: &str) -> String {
    let lines: Vec<&str> = text.lines().collect();
    match lines.len().saturating_sub(TAIL_LINES) {
        0 => text.to_owned(),
        hidden => format!(
            "... {hidden} more lines, which --verbose shows\n{}",
            lines[hidden..].join("\n")
        ),
    }
}
