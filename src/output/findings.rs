//! What `volley check` has found.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::json;

use super::diagnostic;
use super::screen::{Screen, Tone};
use crate::model::{Error, Json, JsonMap, MAX_FINDINGS, Stream, Warning, count, kind, position};

pub struct Checked {
    pub errors: Vec<Error>,
    pub warnings: Vec<Warning>,
    /// How many of each sort of thing were looked at.
    pub counts: IndexMap<&'static str, usize>,
    pub is_ok: bool,
}

impl Checked {
    /// By file and line; each warning with its id.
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

    pub(super) fn to_json(&self) -> Json {
        let (mut errors, mut warnings) = (Vec::new(), Vec::new());
        for (error, id) in self.sorted() {
            let error = error.to_json();
            match id {
                Some(id) => warnings
                    .push(json!({"id": id, "msg": error["msg"], "details": error["details"]})),
                None => errors.push(error),
            }
        }
        let counts = self.counts.iter().map(|(noun, number)| (noun.to_string(), json!(number)));
        json!({"ok": self.is_ok, "errors": errors, "warnings": warnings, "checked": JsonMap::from_iter(counts)})
    }

    pub(super) fn print(&self, cwd: &Path, screen: &mut Screen) {
        for (error, id) in self.sorted() {
            let text = diagnostic::render_one(&error, id, cwd, screen.has_color(Stream::Stdout));
            screen.raw(Stream::Stdout, &(text + "\n"));
        }
        let tally = |number, noun| match number {
            0 => format!("no {noun}s"),
            MAX_FINDINGS.. => format!("at least {}", count(number, noun)),
            _ => count(number, noun),
        };
        let counts = Vec::from_iter(self.counts.iter().map(|(noun, number)| count(*number, noun)));
        let (errors, warnings) =
            (tally(self.errors.len(), "error"), tally(self.warnings.len(), "warning"));
        let what = if counts.is_empty() { "nothing".into() } else { counts.join(", ") };
        let tone = if self.is_ok { Tone::Good } else { Tone::Bad };
        screen.say(tone, &format!("Checked {what}: {errors}, {warnings}"));
    }
}
