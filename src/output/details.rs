//! Turns the content of a result into lines for people.

use std::borrow::Cow;

use super::screen::{Lines, Tone, readable};
use crate::journal::StoredResult;
use crate::model::{ActionKind, FACTS_TASK, Json, JsonMap, TargetResult};

/// How much of a failed step's output a plan shows without `--verbose`.
const TAIL_LINES: usize = 20;

/// The parts of a result that are printed, whether it is from this run or from a journal.
pub struct ResultView<'a> {
    pub action: ActionKind,
    pub object: Option<&'a str>,
    pub value: Cow<'a, JsonMap>,
    pub stderr: Option<&'a str>,
    pub truncated: bool,
}

impl<'a> From<&'a TargetResult> for ResultView<'a> {
    fn from(it: &'a TargetResult) -> Self {
        Self {
            action: it.action,
            object: it.object.as_deref(),
            value: it.whole_value(),
            stderr: it.stderr.as_deref(),
            truncated: it.truncated,
        }
    }
}

impl<'a> From<&'a StoredResult> for ResultView<'a> {
    fn from(it: &'a StoredResult) -> Self {
        Self {
            action: it.action,
            object: it.object.as_deref(),
            value: Cow::Borrowed(&it.value),
            stderr: it.stderr.as_deref(),
            truncated: it.truncated,
        }
    }
}

/// Returns the message, the place and the hint of an error that is not part of an action's result.
pub fn error_lines(error: &Json) -> Lines {
    let mut lines = Lines::default();
    let details = &error["details"];
    lines.add(Tone::Bad, error["msg"].as_str().unwrap_or_default());
    if let (Some(file), Some(line)) = (details["file"].as_str(), details["line"].as_u64()) {
        lines.add(Tone::Plain, &format!("at {file}:{line}"));
    }
    if let Some(hint) = details["hint"].as_str() {
        lines.add(Tone::Plain, &format!("hint: {hint}"));
    }
    lines
}

/// Returns the sentence that says how a rollback ended. `has_undone` is whether it had any action.
pub fn rollback_ending(status: &str, has_undone: bool) -> Lines {
    let (tone, text) = match status {
        "success" if has_undone => (Tone::Notice, "It has been rolled back."),
        "success" => (Tone::Plain, "Its rollback had nothing to do."),
        "failure" => (Tone::Bad, "Its rollback failed: it may be neither as it was nor as wanted."),
        _ => (Tone::Bad, "Its rollback was interrupted."),
    };
    let mut lines = Lines::default();
    lines.add(tone, text);
    lines
}

/// Returns the result's `diff`, with added and removed lines in their colours.
pub fn diff(value: &JsonMap) -> Lines {
    let mut lines = Lines::default();
    for line in value.get("diff").and_then(Json::as_str).unwrap_or_default().lines() {
        let tone = match line.chars().next() {
            Some('+') => Tone::Good,
            Some('-') => Tone::Bad,
            _ => Tone::Plain,
        };
        lines.add(tone, &format!("{line}\n"));
    }
    lines
}

impl ResultView<'_> {
    /// Returns the message of the result's error if it has one, and otherwise its `_output`.
    pub fn message(&self) -> Option<&str> {
        self.value
            .get("_error")
            .map_or(self.value.get("_output"), |error| error.get("msg"))?
            .as_str()
    }

    /// Returns what goes under the result's heading. `headline_text` is a text whose first line has
    /// been printed already. Without `everything`, only a failure has its output shown, and only
    /// the end of it.
    pub fn details(&self, headline_text: Option<&str>, everything: bool) -> Lines {
        let rest = |text: &str| match headline_text {
            Some(headline_text) if headline_text == text => {
                text.split_once('\n').map_or("", |(_, rest)| rest).to_owned()
            }
            _ => text.to_owned(),
        };
        let mut lines = Lines::default();
        let error = self.value.get("_error");
        let msg = error.and_then(|error| error["msg"].as_str()).unwrap_or_default();
        lines.add(Tone::Bad, &rest(msg));
        if everything || error.is_some() {
            let output = self
                .value
                .get("merged_output")
                .filter(|it| self.action != ActionKind::Task && !it.is_null());
            // A container's result has its two streams, and no `merged_output`.
            let stream =
                |name| self.value.get(name).filter(|_| self.action == ActionKind::Container);
            let output = output.or(stream("stdout")).or(self.value.get("_output"));
            let output = output.map(readable).unwrap_or_default();
            let stderr = self.stderr.or(stream("stderr").and_then(Json::as_str));
            let stderr = stderr.filter(|stderr| !msg.contains(stderr.trim_end()));
            for text in [rest(&output).as_str(), stderr.unwrap_or_default()] {
                lines.add(Tone::Plain, &if everything { text.to_owned() } else { tail(text) });
            }
        }
        // Facts fill hundreds of lines, and nobody has asked to see them.
        if everything && self.action == ActionKind::Task && self.object != Some(FACTS_TASK) {
            lines.add(Tone::Plain, &self.fields());
        }
        if self.action == ActionKind::Apply {
            lines.nest(0, self.puppet_log(everything));
        }
        if everything
            && matches!(self.action, ActionKind::Task | ActionKind::Apply | ActionKind::Copy)
        {
            lines.nest(0, diff(&self.value));
        }
        if self.action == ActionKind::Lookup {
            lines.add(Tone::Plain, &self.value.get("value").map(readable).unwrap_or_default());
        }
        for warning in self.warnings().unwrap_or_default() {
            lines.add(Tone::Notice, &format!("warning: {warning}"));
        }
        if self.truncated {
            lines.add(
                Tone::Notice,
                "warning: the output was cut short; --max-output raises the limit",
            );
        }
        if let Some(hint) = error.and_then(|error| error["details"]["hint"].as_str()) {
            lines.add(Tone::Plain, &format!("hint: {hint}"));
        }
        lines
    }

    /// Returns the log in an apply's report. Without `everything`, it returns only
    /// the warnings, and what a command that failed has printed.
    pub fn puppet_log(&self, everything: bool) -> Lines {
        let mut lines = Lines::default();
        let report = self.value.get("report").unwrap_or_default();
        for entry in report["logs"].as_array().into_iter().flatten() {
            let text = |key| entry[key].as_str().unwrap_or_default();
            let source =
                text("source").trim_start_matches("/Stage[main]/").trim_start_matches("Main/");
            let (tone, prefix) = match text("level") {
                // The result's error has these.
                "err" if self.value.contains_key("_error") => continue,
                "debug" | "info" | "notice" if everything || is_failed_output(report, source) => {
                    (Tone::Plain, "")
                }
                "debug" | "info" | "notice" => continue,
                _ => (Tone::Notice, "warning: "),
            };
            let source = if source == "Puppet" { String::new() } else { format!("{source}: ") };
            lines.add(tone, &format!("{prefix}{source}{}", text("message")));
        }
        lines
    }

    /// Returns, as JSON, the fields of a task's result that are not shown in some other way.
    fn fields(&self) -> String {
        let is_shown_elsewhere = |key: &str, value: &Json| match key {
            "_output" | "_error" => true,
            "warnings" => self.warnings().is_some(),
            "diff" => value.as_str().is_some_and(|diff| !diff.is_empty()),
            _ => false,
        };
        let fields = self.value.iter().filter(|(key, value)| !is_shown_elsewhere(key, value));
        let fields = JsonMap::from_iter(fields.map(|(key, value)| (key.clone(), value.clone())));
        if fields.is_empty() { String::new() } else { readable(&fields.into()) }
    }

    /// Returns the result's `warnings`, if that is a list of texts.
    fn warnings(&self) -> Option<Vec<&str>> {
        self.value.get("warnings")?.as_array()?.iter().map(Json::as_str).collect()
    }
}

/// Returns whether an entry of a report's log, which has this `source`, is the output of an `exec`
/// that has failed.
fn is_failed_output(report: &Json, source: &str) -> bool {
    let path = source.strip_suffix("/returns").unwrap_or_default();
    path.find("Exec[")
        .is_some_and(|start| report["resource_statuses"][&path[start..]]["failed"] == true)
}

/// Returns the last lines of a text, after a note of how many are left out.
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
