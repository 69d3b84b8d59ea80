//! Compares what a plan has done with what its test expects.

use std::collections::HashSet;

use super::observed::Observed;
use super::parse::{ExpectedCall, Test};
use super::pattern::{CallPattern, difference};
use super::result::{ShownCall, Trace};
use super::stubs::LoggedCall;
use crate::model::secret::{Scope, SharedSecrets};
use crate::model::{
    Error, ErrorKind, Json, JsonMap, Span, Value, count, first_and_others, json_text, kind,
};

/// The errors that show a mistake in a plan or in its parameters, and no failure of a target. A test
/// that merely expects a failure does not mean one of these.
const MISTAKES: [ErrorKind; 11] = [
    kind::EVALUATION,
    kind::FILE,
    kind::INVALID_PLAN,
    kind::INVALID_TASK,
    kind::INVENTORY,
    kind::PARAMETERS,
    kind::PARSE,
    kind::UNKNOWN_PLAN,
    kind::UNKNOWN_TASK,
    kind::VALIDATION,
    kind::WILDCARD,
];
/// The most characters of a value that a message has.
const MAX_QUOTED: usize = 300;
/// The most errors of targets that a trace has.
const MAX_TARGET_ERRORS: usize = 10;

/// How a plan has ended.
pub struct Ending {
    /// Whether `plan run` would have exited with 0.
    pub has_succeeded: bool,
    pub value: Value,
    pub error: Option<Error>,
}

/// A test, and all that its plan has done.
pub struct Judge<'a> {
    pub test: &'a Test,
    pub ending: &'a Ending,
    pub calls: &'a [LoggedCall],
    pub observed: &'a Observed,
    pub secrets: &'a SharedSecrets,
}

fn unmet(msg: impl Into<String>, place: &Span) -> Error {
    Error::new(kind::TEST_FAILURE, msg).at(place)
}

impl Judge<'_> {
    /// Returns an error for each expectation that does not hold.
    pub fn unmet_expectations(&self) -> Vec<Error> {
        let mistakes = self.unexpected_mistakes();
        if !mistakes.is_empty() {
            return mistakes;
        }
        let mut errors = Vec::from_iter(self.check_status().or_else(|| self.check_error()));
        errors.extend(self.check_targets());
        errors.extend(self.test.expect.calls.iter().filter_map(|call| self.check_call(call)));
        errors.extend(self.check_order());
        errors.extend(self.check_value());
        errors
    }

    fn is_expected(&self, error: &Json) -> bool {
        self.test.expect.error.as_ref().is_some_and(|(it, _)| difference(it, error).is_none())
    }

    /// Returns the plan's error as JSON, and after it those that it carries: the others that a check
    /// has found, and those of targets, called plans and parallel blocks.
    fn plan_errors(&self) -> Vec<Json> {
        self.ending.error.iter().flat_map(|error| errors_in(&error.to_json())).collect()
    }

    fn unexpected_mistakes(&self) -> Vec<Error> {
        let plan_errors = self.plan_errors();
        if let Some(error) = self.ending.error.as_ref().filter(|it| MISTAKES.contains(&it.kind)) {
            if plan_errors.iter().any(|error| self.is_expected(error)) {
                return Vec::new();
            }
            return error.clone().context("a mistake has stopped the plan").into_each();
        }
        let of_turns = self.observed.errors.iter().filter(|it| it.is_of_turn);
        let mut inner = plan_errors.into_iter().chain(of_turns.flat_map(|it| errors_in(&it.error)));
        let first = inner.find(|error| {
            MISTAKES.iter().any(|kind| error["kind"] == kind.as_str()) && !self.is_expected(error)
        });
        Vec::from_iter(first.map(|error| {
            let details = &error["details"];
            let place = details["file"].as_str().map(|it| format!(" at {it}:{}", details["line"]));
            let msg = format!(
                "a mistake{} has stopped a part of the plan: {}",
                place.unwrap_or_default(),
                json_text(&error["msg"])
            );
            Error::new(kind::TEST_FAILURE, msg).hint_if(details["hint"].as_str().map(Into::into))
        }))
    }

    fn check_status(&self) -> Option<Error> {
        let expect = &self.test.expect;
        match (expect.expects_failure, self.ending.has_succeeded) {
            (true, true) => Some(unmet("the plan was to fail, but has succeeded", &expect.place)),
            (false, false) => Some(
                unmet("the plan was to succeed, but has failed", &expect.place)
                    .hint("if that is right, expect `status: failure`"),
            ),
            _ => None,
        }
    }

    fn check_error(&self) -> Option<Error> {
        let (_, place) = self.test.expect.error.as_ref()?;
        let is_found = self.plan_errors().iter().any(|error| self.is_expected(error))
            || self.observed.errors.iter().any(|it| self.is_expected(&it.error));
        (!is_found).then(|| {
            unmet("the plan has failed, but not with this error", place)
                .hint("a message must fit as a whole; * stands for any text")
        })
    }

    fn check_targets(&self) -> impl Iterator<Item = Error> {
        self.test.expect.targets.iter().filter_map(|(targets, expected)| {
            let is_wrong = |name: &&String| match self.observed.status_of(name) {
                "changed" | "unchanged" if *expected == "success" => false,
                status => status != *expected,
            };
            let wrong = Vec::from_iter(targets.names.iter().filter(is_wrong));
            let status = self.observed.status_of(wrong.first()?);
            let alike = wrong.iter().filter(|name| self.observed.status_of(name) == status);
            let names = first_and_others(wrong.first()?, alike.count());
            Some(unmet(
                format!("the status of {names} is {status}, not {expected}"),
                &targets.place,
            ))
        })
    }

    /// Returns the calls that were made on `target`, or all of them, each with its number.
    fn calls_on(&self, target: Option<&String>) -> impl Iterator<Item = (usize, &LoggedCall)> {
        let numbered = (1..).zip(self.calls);
        numbered.filter(move |(_, it)| target.is_none_or(|name| it.call.targets.contains(name)))
    }

    fn check_call(&self, ExpectedCall { pattern, times }: &ExpectedCall) -> Option<Error> {
        let targets = match &pattern.targets {
            Some(list) => Vec::from_iter(list.names.iter().map(Some)),
            None => vec![None],
        };
        let (target, found) = targets.into_iter().find_map(|target| {
            let calls = self.calls_on(target);
            let found = calls.filter(|(_, it)| pattern.fits_on_any_target(&it.call)).count();
            times.map_or(found == 0, |times| times != found as u64).then_some((target, found))
        })?;
        let on = target.map(|name| format!(" on {name}")).unwrap_or_default();
        let msg = match times {
            Some(times) if found > 0 => {
                format!("this call was made {}{on}, not {times}", count(found, "time"))
            }
            _ => format!("this call was never made{on}"),
        };
        let hint = (found == 0).then(|| self.nearest_call(pattern, target)).flatten();
        Some(unmet(msg, pattern.place()).hint_if(hint))
    }

    /// Says how the call that is most like the pattern differs from it, if any has its name.
    fn nearest_call(&self, pattern: &CallPattern, target: Option<&String>) -> Option<String> {
        let named = self.calls_on(target).filter(|(_, it)| pattern.names_call(&it.call));
        let differences = named.filter_map(|(number, it)| {
            let fields = Json::from(it.call.fields.clone());
            let distance = count_differences(&pattern.fields.clone().into(), &fields);
            Some((distance, number, pattern.difference(&it.call)?))
        });
        let (_, number, path) = differences.min()?;
        Some(format!("call {number} below has the same name, but differs in {}", show_path(&path)))
    }

    fn check_order(&self) -> Option<Error> {
        let mut calls = self.calls_on(None);
        let mut previous = None;
        for pattern in &self.test.expect.order {
            let Some((number, _)) = calls.find(|(_, it)| pattern.fits(&it.call)) else {
                let msg = match previous {
                    Some(number) => format!("this call was not made after call {number}"),
                    None => "this call was never made".into(),
                };
                return Some(unmet(msg, pattern.place()));
            };
            previous = Some(number);
        }
        None
    }

    fn check_value(&self) -> Option<Error> {
        let mut expected = self.test.expect.value.as_ref()?;
        if self.ending.error.is_some() {
            return Some(unmet(
                "the plan has stopped, and so has returned nothing",
                &expected.span,
            ));
        }
        let path = difference(&expected.to_json(), &self.ending.value.to_clear_json())?;
        let mut actual = &self.masked(self.ending.value.to_json());
        for key in &path {
            let index = key.parse::<usize>().ok();
            let item = index.and_then(|index| expected.list("").ok()?.get(index));
            let entry = || expected.as_map()?.get(key).map(|entry| &entry.value);
            expected = item.or_else(entry).unwrap_or(expected);
            actual = match (actual, index) {
                (Json::Array(_), Some(index)) => &actual[index],
                (Json::Object(_), _) => &actual[key],
                // This is a sensitive value, whose parts are not shown.
                _ => actual,
            };
        }
        let text = actual.to_string();
        let start = String::from_iter(text.chars().take(MAX_QUOTED));
        let rest = if start == text { "" } else { "..." };
        let at = if path.is_empty() { String::new() } else { format!(" at {}", show_path(&path)) };
        Some(unmet(format!("the plan has returned {start}{rest}{at}"), &expected.span))
    }

    fn masked(&self, mut json: Json) -> Json {
        self.secrets.current().mask_json(&mut json, Scope::Text);
        json
    }

    /// Returns what the plan has done. `was_stopped` says that the test ended the plan, whose own
    /// error then says nothing.
    pub fn trace(&self, was_stopped: bool) -> Trace {
        let secrets = self.secrets.current();
        let mask = |text: &str| secrets.mask(text, Scope::Text).into_owned();
        let shown = |kind, name: &str, targets: &[String], fields: &JsonMap| ShownCall {
            kind,
            name: mask(name),
            targets: targets.iter().map(|name| mask(name)).collect(),
            fields: self.masked(fields.clone().into()).as_object().cloned().unwrap_or_default(),
        };
        let expected = self.test.expect.calls.iter().map(|expected| {
            let pattern = &expected.pattern;
            let mut written = pattern.fields.clone();
            written.retain(|key, _| pattern.node.get(key).is_some());
            let kind = pattern.kind.filter(|kind| kind.is_named());
            let call = shown(
                pattern.kind.map_or("", |kind| kind.name()),
                kind.map_or("", |_| &pattern.name),
                pattern.targets.as_ref().map_or(&[], |it| &it.expressions),
                &written,
            );
            (call, expected.times, self.check_call(expected).is_none())
        });
        let line_of = |stub: usize| self.test.stubs[stub].pattern.place().line_column().0;
        let made = self.calls.iter().map(|LoggedCall { call, stub, outcome }| {
            let call = shown(call.kind.name(), call.name(), &call.targets, &call.shown);
            (call, *outcome, stub.map(line_of))
        });
        let used = HashSet::<usize>::from_iter(self.calls.iter().filter_map(|it| it.stub));
        let unused = (0..self.test.stubs.len()).filter(|stub| !used.contains(stub));
        Trace {
            notes: self.notes(was_stopped).iter().map(|note| mask(note)).collect(),
            expected: expected.collect(),
            made: made.collect(),
            unused_stubs: unused.map(line_of).collect(),
        }
    }

    fn notes(&self, was_stopped: bool) -> Vec<String> {
        let describe = |who: &str, error: &Json| {
            format!("{who} failed with {}: {}", json_text(&error["kind"]), json_text(&error["msg"]))
        };
        let own = self.plan_errors().into_iter().take(1).map(|error| describe("The plan", &error));
        let of_targets = self.observed.errors.iter().take(MAX_TARGET_ERRORS);
        let errors = own.chain(of_targets.map(|it| describe(&it.target, &it.error)));
        let warnings = self.observed.warnings.iter().map(|msg| format!("Warning: {msg}"));
        errors.filter(|_| !was_stopped).chain(warnings).collect()
    }
}

/// Returns each error object in the data, the outer before the inner.
fn errors_in(json: &Json) -> Vec<Json> {
    let own = (json["kind"].is_string() && json["msg"].is_string()).then(|| json.clone());
    let items = json.as_array().into_iter().flatten();
    let inner = items.chain(json.as_object().into_iter().flat_map(JsonMap::values));
    own.into_iter().chain(inner.flat_map(errors_in)).collect()
}

/// Writes the keys and indexes that lead into a value, as in `list[1].name`.
fn show_path(path: &[String]) -> String {
    let step = |key: &String| match key.parse::<usize>() {
        Ok(index) => format!("[{index}]"),
        Err(_) => format!(".{key}"),
    };
    String::from_iter(path.iter().map(step)).trim_start_matches('.').to_owned()
}

/// Counts the entries of a pattern that do not fit, at any depth.
fn count_differences(expected: &Json, actual: &Json) -> usize {
    match expected.as_object() {
        Some(entries) => entries.iter().map(|(key, it)| count_differences(it, &actual[key])).sum(),
        None => difference(expected, actual).is_some().into(),
    }
}
