//! Masks the run's secrets in events and in its outcome, before any renderer sees them.
//!
//! Output, errors and labels are free text, in which every secret is masked. A task's own fields
//! and a plan's value are data for programs, in which only login passwords are. A result is shared
//! with the plan, which must get it as it is, so one that holds a secret is masked in a copy.

mod diff;
pub mod source_line;

use std::collections::HashMap;
use std::sync::Arc;

use super::run::is_shown_at_end;
use super::{Outcome, ReturnValue};
use crate::model::secret::{Scope, SecretKind, Secrets, SharedSecrets, replace};
use crate::model::{
    ActionKind, Error, Event, Json, JsonMap, RESULT_SET, ResultPart, Source, Span, StepInfo,
    Stream, Target, TargetResult, Value,
};
use diff::mask_diff;
use source_line::MASK;

/// Live output comes in pieces of this length where a line is longer.
const LIVE_PIECE_LENGTH: usize = 8 << 10;

/// The filter between the stream of events and everything that prints them.
pub struct Redactor {
    secrets: SharedSecrets,
    /// The latest piece of each long line, by its target and stream. A secret may go on in the next
    /// piece, so each is held back until that comes.
    held_pieces: HashMap<(String, usize), Piece>,
}

/// A line of live output, or part of one.
struct Piece {
    target: Arc<Target>,
    stream: Stream,
    text: String,
    /// How many bytes at its start are the end of a secret that began in the piece before.
    continued: usize,
}

impl Redactor {
    pub fn new(secrets: SharedSecrets) -> Self {
        Self { secrets, held_pieces: HashMap::new() }
    }

    /// Masks an event, and returns the events that are to be shown now. A piece of live output may
    /// be held back, or released by a later event.
    pub fn event(&mut self, mut event: Event) -> Vec<Event> {
        let results = match &event {
            Event::TargetFinished { result, .. } => std::slice::from_ref(result),
            Event::StepFinished { step, results, .. } if is_shown_at_end(step) => results.results(),
            _ => &[],
        };
        let mut events = Vec::new();
        for result in results {
            self.learn(result);
            self.release(result, &mut events);
        }
        let secrets = self.secrets.current();
        let mask = |text: &mut String| mask_text(text, &secrets);
        if let Some(step) = event.step_mut() {
            mask_label(step, &secrets);
        }
        match &mut event {
            Event::TargetOutput { target, stream, line } if !secrets.is_empty() => {
                let text = std::mem::take(line);
                let piece = Piece { target: target.clone(), stream: *stream, text, continued: 0 };
                return self.mask_live_output(piece, &secrets);
            }
            Event::TargetFinished { result, .. } => *result = masked_result(result, &secrets),
            Event::StepFinished { step, results, .. } if is_shown_at_end(step) => {
                *results = results.results().iter().map(|it| masked_result(it, &secrets)).collect();
            }
            // The results of any other step are only counted. Each has had its own event.
            Event::StepFinished { halt, .. } => halt.iter_mut().for_each(mask),
            Event::StepUndetermined { label, why } => [label, why].into_iter().for_each(mask),
            Event::RunStarted(run) => mask(&mut run.title),
            Event::Notice(text)
            | Event::TargetBusy { label: text, .. }
            | Event::Question { text, .. } => mask(text),
            Event::HostKeyQuestion { keys, .. } => {
                for host in keys.iter_mut().flat_map(|key| &mut key.hosts) {
                    host.targets.iter_mut().chain([&mut host.name]).for_each(mask);
                }
            }
            Event::Warning(warning) => mask(&mut warning.msg),
            Event::Log(record) => mask(&mut record.text),
            Event::Message { value, .. } => secrets.mask_json(value, Scope::Text),
            _ => {}
        }
        events.push(event);
        events
    }

    /// Masks the error or the value that a command has ended with.
    pub fn outcome(&self, outcome: Outcome) -> Outcome {
        let secrets = self.secrets.current();
        match outcome {
            Outcome::Failed(error) => {
                Outcome::Failed(error.map_each(|error| mask_error(error, &secrets)))
            }
            Outcome::Returned { value, shown } => {
                Outcome::Returned { value: mask_returned(value, &secrets), shown }
            }
            Outcome::Results(set) => Outcome::Results(
                set.results().iter().map(|it| masked_result(it, &secrets)).collect(),
            ),
            other => other,
        }
    }

    /// Learns what a task gives as `_sensitive`, since it may have printed that elsewhere too.
    fn learn(&self, result: &TargetResult) {
        self.secrets
            .learn(SecretKind::Declared, result.sensitive.iter().flat_map(|it| it.secrets()));
        result.parts.iter().for_each(|part| self.learn(&part.result));
    }

    fn mask_live_output(&mut self, mut piece: Piece, secrets: &Secrets) -> Vec<Event> {
        let key = (piece.target.name.clone(), piece.stream as usize);
        let mut events = Vec::new();
        if let Some(earlier) = self.held_pieces.remove(&key) {
            let (event, continued) = earlier.mask(&piece.text, secrets);
            events.push(event);
            piece.continued = continued;
        }
        if piece.text.len() >= LIVE_PIECE_LENGTH {
            self.held_pieces.insert(key, piece);
        } else {
            events.push(piece.mask("", secrets).0);
        }
        events
    }

    /// Adds to `events` the pieces that are held for this result's target, since no more will
    /// follow them.
    fn release(&mut self, result: &TargetResult, events: &mut Vec<Event>) {
        if self.held_pieces.is_empty() {
            return;
        }
        for stream in [Stream::Stdout, Stream::Stderr] {
            let piece = self.held_pieces.remove(&(result.target.name.clone(), stream as usize));
            events.extend(piece.map(|piece| piece.mask("", &self.secrets.current()).0));
        }
        result.parts.iter().for_each(|part| self.release(&part.result, events));
    }
}

impl Piece {
    /// Returns the piece as a masked event, and how many bytes of the `next` piece belong to a
    /// secret that starts in this one.
    fn mask(self, next: &str, secrets: &Secrets) -> (Event, usize) {
        let Self { target, stream, text, continued } = self;
        let mut found = secrets.find(&format!("{text}{next}"), Scope::Text);
        found.retain(|range| range.start < text.len() && range.end > continued);
        let overhang = found.last().map_or(0, |last| last.end.saturating_sub(text.len()));
        found.splice(..0, (continued > 0).then_some(0..continued));
        (Event::TargetOutput { target, stream, line: replace(&text, found).into() }, overhang)
    }
}

fn mask_returned(value: ReturnValue, secrets: &Secrets) -> ReturnValue {
    let has_secret = |result: &Arc<TargetResult>| {
        let mut json = result.to_json();
        mask_echoes(&mut json, secrets) || secrets.is_in_json(&json, Scope::Data)
    };
    let mut json = match value {
        ReturnValue::Results(set) if !set.results().iter().any(has_secret) => {
            return ReturnValue::Results(set);
        }
        ReturnValue::Results(set) => set.to_json(),
        ReturnValue::Data(json) => json,
    };
    mask_echoes(&mut json, secrets);
    secrets.mask_json(&mut json, Scope::Data);
    ReturnValue::Data(json)
}

/// Masks every diff in a value, and the `item` of each of a result's `items`. These repeat what a step
/// was given, which a plan that returns the result has not asked to see. Returns whether any was
/// changed.
fn mask_echoes(json: &mut Json, secrets: &Secrets) -> bool {
    let mut is_changed = false;
    match json {
        Json::Array(items) => {
            items.iter_mut().for_each(|it| is_changed |= mask_echoes(it, secrets))
        }
        Json::Object(fields) => {
            for (name, field) in fields {
                match field {
                    Json::String(diff) if name == "diff" && diff.starts_with("--- ") => {
                        let masked = mask_diff(diff, secrets);
                        is_changed |= masked != *diff;
                        *diff = masked;
                    }
                    Json::Array(items) if name == "items" && is_of_for_each(items) => {
                        for entry in items {
                            is_changed |= secrets.is_in_json(&entry["item"], Scope::Text);
                            secrets.mask_json(&mut entry["item"], Scope::Text);
                            is_changed |= mask_echoes(entry, secrets);
                        }
                    }
                    other => is_changed |= mask_echoes(other, secrets),
                }
            }
        }
        _ => {}
    }
    is_changed
}

/// Returns whether a result's `items` are those of a `for_each`. A task may have such a field too.
fn is_of_for_each(items: &[Json]) -> bool {
    items.iter().all(|entry| entry.get("item").is_some())
}

fn mask_text(text: &mut String, secrets: &Secrets) {
    secrets.mask_string(text, Scope::Text);
}

fn mask_label(step: &mut Arc<StepInfo>, secrets: &Secrets) {
    if secrets.is_in(&step.label, Scope::Text) {
        mask_text(&mut Arc::make_mut(step).label, secrets);
    }
}

/// Returns whether `masked_result` could change the result. Any diff may hold credentials that
/// Volley was never told.
fn may_hold_secret(result: &TargetResult, secrets: &Secrets) -> bool {
    let is_in = |text: &String| secrets.is_in(text, Scope::Text);
    result.value.get("diff").is_some_and(Json::is_string)
        || !secrets.is_empty() && secrets.is_in_fields(&result.whole_value(), Scope::Text)
        || result.stderr.iter().chain(&result.object).any(is_in)
        || result.parts.iter().any(|it| is_in(&it.label) || may_hold_secret(&it.result, secrets))
}

/// Returns a masked copy of the result, or the result itself if it holds no secret.
fn masked_result(result: &Arc<TargetResult>, secrets: &Secrets) -> Arc<TargetResult> {
    if !may_hold_secret(result, secrets) {
        return result.clone();
    }
    let masked = |text: &String| secrets.mask(text, Scope::Text).into_owned();
    let part = |part: &ResultPart| ResultPart {
        label: masked(&part.label),
        result: masked_result(&part.result, secrets),
        ..*part
    };
    let mut value = result.whole_value().into_owned();
    mask_value(&mut value, result.action.name(), secrets);
    Arc::new(TargetResult {
        target: result.target.clone(),
        object: result.object.as_ref().map(masked),
        value,
        derived: None,
        sensitive: None,
        catalog: None,
        unknown: result.unknown.clone(),
        stderr: result.stderr.as_ref().map(masked),
        parts: result.parts.iter().map(part).collect(),
        ..**result
    })
}

/// Masks the `value` of a result whose action has this name.
fn mask_value(value: &mut JsonMap, action: &str, secrets: &Secrets) {
    let is_task = action == ActionKind::Task.name();
    let is_rollout = action == ActionKind::Rollout.name();
    for (name, field) in value {
        match (name.as_str(), field) {
            ("_error", error) => mask_error_json(error, secrets),
            ("error", error) if is_rollout => mask_error_json(error, secrets),
            ("diff", Json::String(diff)) => *diff = mask_diff(diff, secrets),
            ("rollback" | "always", Json::Object(it)) if is_rollout => {
                mask_value(it, action, secrets)
            }
            ("steps", Json::Object(steps)) if is_rollout => {
                // A rollout does not say what kind of step each of these values came from.
                for step in steps.values_mut() {
                    match step {
                        Json::Object(it) => mask_value(it, ActionKind::Command.name(), secrets),
                        other => secrets.mask_json(other, Scope::Text),
                    }
                }
            }
            ("items", Json::Array(items)) if is_of_for_each(items) => {
                for entry in items.iter_mut().filter_map(Json::as_object_mut) {
                    entry
                        .get_mut("item")
                        .into_iter()
                        .for_each(|it| secrets.mask_json(it, Scope::Text));
                    mask_value(entry, action, secrets);
                }
            }
            ("_output" | "warnings", text) => secrets.mask_json(text, Scope::Text),
            ("report", text) if action == ActionKind::Apply.name() => {
                secrets.mask_json(text, Scope::Text)
            }
            ("stdout" | "stderr" | "merged_output" | "failed_step", text) if !is_task => {
                secrets.mask_json(text, Scope::Text)
            }
            (_, data) => secrets.mask_json(data, Scope::Data),
        }
    }
}

fn mask_error_json(error: &mut Json, secrets: &Secrets) {
    let Json::Object(fields) = error else { return secrets.mask_json(error, Scope::Text) };
    for (name, field) in fields {
        match (name.as_str(), field) {
            ("kind" | "issue_code", data) => secrets.mask_json(data, Scope::Data),
            ("details", Json::Object(details)) => mask_details(details, secrets),
            (_, text) => secrets.mask_json(text, Scope::Text),
        }
    }
}

fn mask_details(details: &mut JsonMap, secrets: &Secrets) {
    for (name, detail) in details {
        match (name.as_str(), detail) {
            ("result_set", Json::Array(results)) => {
                results.iter_mut().for_each(|result| mask_result_json(result, secrets));
            }
            (_, text) => secrets.mask_json(text, Scope::Text),
        }
    }
}

fn mask_result_json(result: &mut Json, secrets: &Secrets) {
    let action = result["action"].as_str().unwrap_or_default().to_owned();
    let Json::Object(fields) = result else { return secrets.mask_json(result, Scope::Text) };
    for (name, field) in fields {
        match (name.as_str(), field) {
            ("value", Json::Object(value)) => mask_value(value, &action, secrets),
            ("target" | "action" | "status", _) => {}
            (_, text) => secrets.mask_json(text, Scope::Text),
        }
    }
}

fn mask_error(error: Error, secrets: &Secrets) -> Error {
    error.edit(|error| {
        mask_text(&mut error.msg, secrets);
        error.hint.iter_mut().for_each(|hint| mask_text(hint, secrets));
        mask_details(&mut error.details, secrets);
        if let Some(Value::ResultSet(set)) = error.rich_details.get_mut(RESULT_SET) {
            *set = set.results().iter().map(|result| masked_result(result, secrets)).collect();
        }
        error.place = error.place.take().map(|place| mask_place(place, secrets));
    })
}

/// Returns the same place in a copy of the file, in which that line is cut off at its first secret.
fn mask_place(place: Span, secrets: &Secrets) -> Span {
    // No line of such a file is quoted, and a copy would lose that mark.
    if place.source.is_secret {
        return place;
    }
    let line = place.line();
    let Some(secret) = secrets.find(line.text(), Scope::Text).into_iter().next() else {
        return place;
    };
    let text = &place.source.text;
    let cut = line.range().start + secret.start;
    // The place keeps its column, so the mask has to reach it.
    let hidden = text.get(cut..place.range().start).map_or(0, |it| it.chars().count());
    let shown = format!("{}{}{MASK}", &text[..cut], "*".repeat(hidden));
    let start = place.range().start.min(cut) + hidden;
    let end = shown.len().min(start + place.range().len());
    Span::new(&Source::new(&place.source.name, shown), start..end)
}
