//! `--show`: groups the targets of each step by the value that one field of their results has.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::json;

use super::{is_shown_at_end, is_unchanged};
use crate::model::field_search::{FieldSearch, follow};
use crate::model::{
    Error, Event, Json, REDACTED, ResultOrigin, Status, StepInfo, StepPath, Stream, TargetResult,
    count, kind,
};
use crate::output::screen::{Screen, Tone};
use crate::output::{Settings, names};

/// The most names and ranges on the line of the commonest value. Every other line names all its
/// targets.
const MAX_NAMES: usize = 20;
/// Longer values break the column rather than widen it.
const MAX_VALUE_WIDTH: usize = 40;

/// The values of one field over a whole command.
pub struct ShownField {
    search: FieldSearch,
    changes_only: bool,
    /// Whether any target has had data in which the field could have been.
    was_sought: bool,
    /// The results so far of each step that is running.
    running: HashMap<StepPath, Vec<Arc<TargetResult>>>,
    tables: Vec<Table>,
}

/// The targets of one step, by what each has for the field. They are in the order of selection.
#[derive(Default)]
struct Table {
    label: String,
    values: IndexMap<Json, Vec<String>>,
    missing: Vec<String>,
    /// Those for which a dry run, a journal or an inventory cannot tell the value.
    unknown: Vec<String>,
    skipped: Vec<String>,
    failed: Vec<Arc<TargetResult>>,
}

impl ShownField {
    pub fn new(field: &str) -> Self {
        Self {
            search: FieldSearch::new(field.split('.').map(String::from).collect()),
            changes_only: false,
            was_sought: false,
            running: HashMap::new(),
            tables: Vec::new(),
        }
    }

    /// Returns an empty collection if the settings ask for a field.
    pub fn of(settings: &Settings) -> Option<Self> {
        let changes_only = settings.changes_only;
        settings.shown_field.as_deref().map(|field| Self { changes_only, ..Self::new(field) })
    }

    pub fn keys(&self) -> &[String] {
        self.search.keys()
    }

    pub fn update(&mut self, event: &Event) {
        match event {
            Event::TargetFinished { step, result } => {
                self.running.entry(step.path.clone()).or_default().push(result.clone());
            }
            Event::StepFinished { step, results, .. } if is_shown_at_end(step) => {
                self.add_results(&step.label, results.results());
            }
            // The results in this event have not been masked.
            Event::StepFinished { step, .. } => self.finish_step(step),
            _ => {}
        }
    }

    fn finish_step(&mut self, step: &StepInfo) {
        let names = step.targets.iter().map(|target| target.name.as_str());
        let positions = HashMap::<&str, usize>::from_iter(names.zip(0..));
        let mut results = self.running.remove(&step.path).unwrap_or_default();
        results.sort_by_key(|result| positions.get(result.target.name.as_str()).copied());
        self.add_results(&step.label, &results);
    }

    /// Adds a table for the results of one step, whose secrets have been masked.
    pub fn add_results(&mut self, label: &str, results: &[Arc<TargetResult>]) {
        self.begin_table(label);
        for result in results {
            let name = &result.target.name;
            let top_field = self.keys().first().and_then(|key| result.field(key));
            // The few fields of an action that was not tried are only placeholders.
            let is_unknown = result.origin == ResultOrigin::Untried
                || top_field.is_some_and(|field| field.as_unknown().is_some());
            let document = || Json::Object(result.whole_value().into_owned());
            match result.status {
                Status::Failure => self.add_failure(result),
                Status::Skipped => self.table().skipped.push(name.clone()),
                Status::Success if self.changes_only && is_unchanged(result) => {
                    self.was_sought = true;
                    self.search.look_in(&document());
                }
                Status::Success if is_unknown => self.add_unknown(name),
                Status::Success => self.add_target(name, &document()),
            }
        }
    }

    /// Starts the table to which targets are added from now on.
    pub fn begin_table(&mut self, label: &str) {
        self.tables.push(Table { label: label.into(), ..Table::default() });
    }

    fn table(&mut self) -> &mut Table {
        if self.tables.is_empty() {
            self.begin_table("");
        }
        let last = self.tables.len() - 1;
        &mut self.tables[last]
    }

    /// Adds a target whose field is to be found in this document, in which secrets are masked.
    pub fn add_target(&mut self, name: &str, document: &Json) {
        self.was_sought = true;
        // Any field of a masked value may exist, and is secret too.
        let is_masked = *follow(document, self.keys()).1 == REDACTED;
        let value = match self.search.look_in(document) {
            _ if is_masked => REDACTED.into(),
            // A command's output ends with a line end, which is another on Windows.
            Some(Json::String(text)) => text.trim_end_matches(['\r', '\n']).into(),
            Some(value) => value.clone(),
            None => return self.table().missing.push(name.into()),
        };
        self.table().values.entry(value).or_default().push(name.into());
    }

    pub fn add_unknown(&mut self, name: &str) {
        self.table().unknown.push(name.into());
    }

    pub fn add_failure(&mut self, result: &Arc<TargetResult>) {
        self.table().failed.push(result.clone());
    }

    pub fn has_tables(&self) -> bool {
        !self.tables.is_empty()
    }

    /// Returns whether there was something to look in, and the field was nowhere.
    fn is_nowhere(&self) -> bool {
        self.was_sought
            && !self.search.is_found()
            && self.tables.iter().all(|it| it.values.is_empty())
    }

    /// Returns the error for a field that is nowhere, if it is. `holder` is what was looked in.
    pub fn not_found_error(&self, holder: &str) -> Option<Error> {
        let msg = format!("--show: no {holder} has the field {}", self.search.path());
        self.is_nowhere().then(|| Error::new(kind::CLI, msg).hint(self.search.hint()))
    }

    /// Says so if no result has the field. That is no failure of the run, whose work is done.
    pub fn warn_if_nowhere(&self, screen: &mut Screen) {
        if let Some(error) = self.not_found_error("result") {
            let text = format!("{}; {}", error.msg, error.hint.as_deref().unwrap_or_default());
            screen.line(Stream::Stderr, &[(Tone::Notice, "warning: "), (Tone::Plain, &text)]);
        }
    }

    /// Prints the one table of a command that is no plan, or those of a plan's steps that have the
    /// field.
    pub fn print(&self, screen: &mut Screen, is_plan: bool) {
        let field = self.search.path();
        for table in &self.tables {
            let rows = table.rows();
            if rows.is_empty() || (is_plan && !table.may_have_field()) {
                continue;
            }
            let step = if is_plan { format!(" of {}", table.label) } else { String::new() };
            screen.say(Tone::Heading, &format!("{field}{step}:"));
            let widths = rows.iter().map(|(_, value, _)| value.chars().count());
            let width = widths.filter(|width| *width <= MAX_VALUE_WIDTH).max().unwrap_or(0);
            for (tone, value, targets) in rows {
                screen.say(tone, &format!("  {value:width$}  {targets}"));
            }
        }
    }

    /// Returns the JSON document. Of a plan's steps it has those with the field or with a failure.
    pub fn to_json(&self, is_plan: bool) -> Json {
        let is_listed =
            |table: &&Table| !is_plan || table.may_have_field() || !table.failed.is_empty();
        let steps = Json::from_iter(self.tables.iter().filter(is_listed).map(Table::to_json));
        let mut document = json!({"field": self.search.path(), "steps": steps});
        if self.is_nowhere() {
            document["existing_fields"] = self.search.existing_fields().into();
        }
        document
    }
}

impl Table {
    fn may_have_field(&self) -> bool {
        !self.values.is_empty() || !self.unknown.is_empty()
    }

    /// Returns the values with their targets, the commonest first.
    fn sorted_values(&self) -> Vec<(&Json, &Vec<String>)> {
        let mut values = Vec::from_iter(&self.values);
        values.sort_by_key(|(_, targets)| std::cmp::Reverse(targets.len()));
        values
    }

    /// Returns the tone, the value and the targets of each line.
    fn rows(&self) -> Vec<(Tone, String, String)> {
        let is_all_text = self.values.keys().all(Json::is_string);
        let mut rows = Vec::new();
        for (value, targets) in self.sorted_values() {
            let max_names = if rows.is_empty() { MAX_NAMES } else { usize::MAX };
            let mut listed = list(targets, max_names);
            if targets.len() > 1 && value.to_string().contains(REDACTED) {
                listed += ", whose secrets may differ";
            }
            rows.push((Tone::Plain, one_line(value, is_all_text), listed));
        }
        let failed = Vec::from_iter(self.failed.iter().map(|result| result.target.name.clone()));
        let others = [
            (Tone::Notice, "(no such field)", &self.missing),
            (Tone::Notice, "(not known)", &self.unknown),
            (Tone::Notice, "(skipped)", &self.skipped),
            (Tone::Bad, "(failed)", &failed),
        ];
        for (tone, word, targets) in others.into_iter().filter(|(.., it)| !it.is_empty()) {
            rows.push((tone, word.into(), list(targets, usize::MAX)));
        }
        rows
    }

    fn to_json(&self) -> Json {
        let values = self.sorted_values().into_iter();
        let values = values.map(|(value, targets)| json!({"value": value, "targets": targets}));
        json!({
            "label": self.label,
            "values": Json::from_iter(values),
            "missing": self.missing,
            "unknown": self.unknown,
            "skipped": self.skipped,
            "failed": Json::from_iter(self.failed.iter().map(|result| result.to_json())),
        })
    }
}

fn list(targets: &[String], max_names: usize) -> String {
    match targets {
        [only] => only.clone(),
        _ => format!("{} ({})", names::some(targets, max_names), count(targets.len(), "target")),
    }
}

/// Writes a value as JSON, or as bare text where that can be taken for no other line of the table.
fn one_line(value: &Json, is_all_text: bool) -> String {
    let is_bare = |text: &&str| {
        is_all_text
            && !text.is_empty()
            && text.trim() == *text
            && !text.starts_with(['(', '"'])
            && !text.contains(char::is_control)
    };
    value.as_str().filter(is_bare).map_or_else(|| value.to_string(), str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(values: &[Json]) -> Vec<String> {
        let mut shown = ShownField::new("a");
        for (value, number) in values.iter().zip(1..) {
            shown.add_target(&format!("web{number}"), &json!({"a": value}));
        }
        shown.add_target("db", &json!({}));
        let rows = shown.table().rows().into_iter();
        rows.map(|(_, value, targets)| format!("{value} = {targets}")).collect()
    }

    #[test]
    fn no_two_lines_look_alike() {
        assert_eq!(
            rows(&["x", "(no such field)", "y\r\n", "", "y\n", "a\n\u{1b}b", " x"].map(Json::from)),
            [
                "y = web3, web5 (2 targets)",
                "x = web1",
                r#""(no such field)" = web2"#,
                r#""" = web4"#,
                r#""a\n\u001bb" = web6"#,
                r#"" x" = web7"#,
                "(no such field) = db",
            ]
        );
        assert_eq!(
            rows(&[json!(12), json!("12"), Json::Null]),
            ["12 = web1", r#""12" = web2"#, "null = web3", "(no such field) = db"]
        );
    }

    #[test]
    fn names_are_folded() {
        assert_eq!(rows(&vec![json!("x"); 40])[0], "x = web1..web40 (40 targets)");
    }
}
