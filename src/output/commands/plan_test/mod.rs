//! What `volley plan test` prints: for people, as JSON, or as JUnit XML.

mod junit;

use std::path::PathBuf;

use serde_json::json;

use crate::model::{Error, Json, Stream, count};
use crate::output::redact::Redactor;
use crate::output::screen::{Lines, Screen, Tone};
use crate::output::{Outcome, diagnostic, names};
use crate::plan_test::{CallOutcome, ShownCall, TestResult, Trace, Verdict};

/// Without `--verbose`, a test shows at most this many of its first calls, and as many of its last.
const MAX_CALLS_AT_EACH_END: usize = 40;
/// Without `--verbose`, a text in a call is cut off after this many characters.
const MAX_TEXT_LENGTH: usize = 200;
/// The most targets that a call's line names.
const MAX_NAMES: usize = 5;

/// The results of all the tests, in the order of their files.
pub struct TestReport {
    pub results: Vec<TestResult>,
    /// Whether standard output gets XML, and standard error the text for people.
    pub is_junit: bool,
    pub is_verbose: bool,
    /// The working directory. Paths inside it are shown relative to it.
    pub cwd: PathBuf,
}

impl TestReport {
    pub(in crate::output) fn to_json(&self) -> Json {
        let tests = self.results.iter().map(|result| {
            let errors = masked_errors(result);
            let mut test = json!({
                "name": result.name,
                "file": result.file.display().to_string(),
                "line": result.line,
                "status": word_for(result.verdict).0,
                "duration": result.duration.as_millis() as f64 / 1000.0,
                "errors": Vec::from_iter(errors.iter().map(Error::to_json_without_results)),
            });
            if let Some(trace) = &result.trace {
                test["notes"] = json!(trace.notes);
                test["calls"] = trace.made.iter().map(call_json).collect();
            }
            test
        });
        let passed = tally(&self.results, Verdict::Passed);
        json!({
            "ok": passed == self.results.len(),
            "passed": passed,
            "failed": tally(&self.results, Verdict::Failed),
            "invalid": tally(&self.results, Verdict::Invalid),
            "tests": Vec::from_iter(tests),
        })
    }

    pub(in crate::output) fn print(&self, screen: &mut Screen) {
        let stream = if self.is_junit { Stream::Stderr } else { Stream::Stdout };
        for (tone, line) in &self.lines().0 {
            screen.line(stream, &[(*tone, line)]);
        }
        if self.is_junit {
            screen.raw(Stream::Stdout, &junit::document(self));
        }
    }

    /// Returns the results of each file, with its name.
    fn by_file(&self) -> impl Iterator<Item = (String, &[TestResult])> {
        self.results.chunk_by(|one, next| one.file == next.file).filter_map(|results| {
            let file = &results.first()?.file;
            Some((file.strip_prefix(&self.cwd).unwrap_or(file).display().to_string(), results))
        })
    }

    fn lines(&self) -> Lines {
        let mut lines = Lines::default();
        for (file, results) in self.by_file() {
            lines.add(Tone::Heading, &file);
            for result in results {
                let (word, tone) = word_for(result.verdict);
                lines.add(tone, &format!("  {word}: {}", result.name));
                let details = self.details(result);
                if !details.is_empty() {
                    lines.nest(4, details);
                    lines.add(Tone::Plain, "\n");
                }
            }
        }
        let counts = [Verdict::Passed, Verdict::Failed, Verdict::Invalid].into_iter();
        let counts = counts.map(|verdict| (tally(&self.results, verdict), word_for(verdict).0));
        let counts = counts.filter(|(number, _)| *number > 0);
        let counts = Vec::from_iter(counts.map(|(number, word)| format!("{number} {word}")));
        let has_passed = tally(&self.results, Verdict::Passed) == self.results.len();
        let tests = count(self.results.len(), "test");
        let tone = if has_passed { Tone::Good } else { Tone::Bad };
        lines.add(tone, &format!("Ran {tests}: {}", counts.join(", ")));
        lines
    }

    /// Returns why a test has not passed, and what its plan did.
    fn details(&self, result: &TestResult) -> Lines {
        let mut lines = Lines::default();
        for error in masked_errors(result) {
            lines.add(Tone::Plain, &diagnostic::render(&error, &self.cwd, false));
        }
        let Some(trace) = &result.trace else { return lines };
        for note in &trace.notes {
            lines.add(Tone::Plain, &diagnostic::relative(note, &self.cwd));
        }
        if !trace.expected.is_empty() {
            lines.add(Tone::Heading, "Calls expected:");
        }
        for (call, times, holds) in &trace.expected {
            let times = times.map_or("at least once".into(), |it| count(it as usize, "time"));
            let (tone, word) = if *holds { (Tone::Plain, "met") } else { (Tone::Bad, "NOT MET") };
            lines.add(tone, &format!("  {word}: {}, {times}", self.describe(call)));
        }
        lines.add(
            Tone::Heading,
            if trace.made.is_empty() { "No call was made." } else { "Calls made:" },
        );
        lines.nest(2, self.calls_made(trace));
        if !trace.unused_stubs.is_empty() {
            let numbers = Vec::from_iter(trace.unused_stubs.iter().map(|it| format!("line {it}")));
            lines.add(Tone::Plain, &format!("Stubs that answered nothing: {}", numbers.join(", ")));
        }
        lines
    }

    /// Numbers the calls. One that is repeated with the same outcome has one line.
    fn calls_made(&self, trace: &Trace) -> Lines {
        let mut lines = Lines::default();
        let mut number = 1;
        for repeats in trace.made.chunk_by(|one, next| one == next) {
            let Some((call, outcome, stub_line)) = repeats.first() else { continue };
            let last = number + repeats.len() - 1;
            let numbers =
                if last == number { last.to_string() } else { format!("{number}-{last}") };
            let stub = stub_line.map(|line| format!(" (line {line})")).unwrap_or_default();
            let tone = if *outcome == CallOutcome::NoStub { Tone::Bad } else { Tone::Plain };
            let outcome = outcome.name().replace('_', " ");
            lines.add(tone, &format!("{numbers}. {} -> {outcome}{stub}", self.describe(call)));
            number = last + 1;
        }
        let hidden = MAX_CALLS_AT_EACH_END..lines.0.len().saturating_sub(MAX_CALLS_AT_EACH_END);
        if !self.is_verbose && hidden.len() > 1 {
            let note = format!("({} more lines; --verbose shows them)", hidden.len());
            lines.0.splice(hidden, [(Tone::Plain, note)]);
        }
        lines
    }

    /// Describes a call on one line.
    fn describe(&self, call: &ShownCall) -> String {
        let ShownCall { kind, name, targets, fields } = call;
        let mut words = vec![(*kind).to_owned()];
        if !name.is_empty() {
            words.push(
                self.shortened(&name.as_str().into())
                    .as_str()
                    .unwrap_or_default()
                    .replace('\n', "\\n"),
            );
        }
        if !targets.is_empty() {
            words.push(format!("on {}", names::some(targets, MAX_NAMES)));
        }
        words.extend(fields.iter().map(|(key, value)| format!("{key}={}", self.shortened(value))));
        words.join(" ")
    }

    fn shortened(&self, value: &Json) -> Json {
        match value {
            Json::String(text)
                if !self.is_verbose && text.chars().nth(MAX_TEXT_LENGTH).is_some() =>
            {
                (String::from_iter(text.chars().take(MAX_TEXT_LENGTH)) + "...").into()
            }
            Json::Array(items) => items.iter().map(|item| self.shortened(item)).collect(),
            Json::Object(entries) => {
                entries.iter().map(|(key, item)| (key.clone(), self.shortened(item))).collect()
            }
            other => other.clone(),
        }
    }
}

fn word_for(verdict: Verdict) -> (&'static str, Tone) {
    match verdict {
        Verdict::Passed => ("passed", Tone::Good),
        Verdict::Failed => ("failed", Tone::Bad),
        Verdict::Invalid => ("invalid", Tone::Bad),
    }
}

fn tally(results: &[TestResult], verdict: Verdict) -> usize {
    results.iter().filter(|result| result.verdict == verdict).count()
}

/// Returns a test's errors, masked with that test's own secrets.
fn masked_errors(result: &TestResult) -> Vec<Error> {
    let redactor = Redactor::new(result.secrets.clone());
    let masked = |error: &Error| match redactor.outcome(Outcome::Failed(error.clone())) {
        Outcome::Failed(masked) => Some(masked),
        _ => None,
    };
    result.errors.iter().filter_map(masked).collect()
}

fn call_json((call, outcome, stub_line): &(ShownCall, CallOutcome, Option<usize>)) -> Json {
    let mut json = json!({"kind": call.kind, "name": call.name, "targets": call.targets});
    for (key, value) in &call.fields {
        json[key] = value.clone();
    }
    json["outcome"] = outcome.name().into();
    json["stub_line"] = json!(stub_line);
    json
}
