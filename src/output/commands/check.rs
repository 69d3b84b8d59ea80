//! What `volley check` has found.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::json;

use crate::model::{Error, Json, JsonMap, MAX_DIAGNOSTICS, Stream, Warning, count, kind, position};
use crate::output::diagnostic;
use crate::output::screen::{Screen, Tone};

/// The diagnostics of `volley check`, and what it has looked at.
pub struct CheckReport {
    pub errors: Vec<Error>,
    pub warnings: Vec<Warning>,
    /// How many things of each kind were checked, by their noun.
    pub counts: IndexMap<&'static str, usize>,
    /// Whether the check has passed. With `--strict`, a warning fails it.
    pub is_ok: bool,
}

impl CheckReport {
    /// Returns all the diagnostics, sorted by file and line. Each warning comes with its id.
    fn sorted(&self) -> Vec<(Error, Option<&'static str>)> {
        let errors = self.errors.iter().map(|error| (error.clone(), None));
        let warnings = self.warnings.iter().map(|warning| {
            let plain = || Error::new(kind::GENERIC, &warning.msg);
            (warning.cause.clone().unwrap_or_else(plain), Some(warning.id))
        });
        let mut all = Vec::from_iter(errors.chain(warnings));
        all.sort_by(|(a, _), (b, _)| position(a).cmp(&position(b)));
        all
    }

    pub(in crate::output) fn to_json(&self) -> Json {
        let mut errors = Vec::new();
        let mut warnings = Vec::new();
        for (error, id) in self.sorted() {
            let error = error.to_json();
            match id {
                Some(id) => warnings
                    .push(json!({"id": id, "msg": error["msg"], "details": error["details"]})),
                None => errors.push(error),
            }
        }
        let counts = self.counts.iter().map(|(noun, number)| (noun.to_string(), json!(number)));
        let checked = JsonMap::from_iter(counts);
        json!({"ok": self.is_ok, "errors": errors, "warnings": warnings, "checked": checked})
    }

    pub(in crate::output) fn print(&self, cwd: &Path, screen: &mut Screen) {
        for (error, id) in self.sorted() {
            let text = diagnostic::render_one(&error, id, cwd, screen.has_color(Stream::Stdout));
            screen.raw(Stream::Stdout, &(text + "\n"));
        }
        let tally = |number, noun| match number {
            0 => format!("no {noun}s"),
            MAX_DIAGNOSTICS.. => format!("at least {}", count(number, noun)),
            _ => count(number, noun),
        };
        let counts = Vec::from_iter(self.counts.iter().map(|(noun, number)| count(*number, noun)));
        let errors = tally(self.errors.len(), "error");
        let warnings = tally(self.warnings.len(), "warning");
        let what = if counts.is_empty() { "nothing".into() } else { counts.join(", ") };
        let tone = if self.is_ok { Tone::Good } else { Tone::Bad };
        screen.say(tone, &format!("Checked {what}: {errors}, {warnings}"));
    }
}
