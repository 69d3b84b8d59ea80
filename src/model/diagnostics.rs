//! Gathers errors and warnings, so that a user can mend them all in one go.

use indexmap::IndexMap;

use super::{Error, Result, Warning};

/// Of errors, and of warnings. Any more are dropped.
pub const MAX_DIAGNOSTICS: usize = 500;

/// The detail of an error in what several hosts may share. It names the one that the message does.
pub const SHARED_BY: &str = "host";

/// Each is kept once, in the order of finding.
#[derive(Default)]
pub struct Errors(Vec<Error>);

impl Errors {
    pub fn add(&mut self, error: Error) {
        for error in error.into_each() {
            if self.0.len() < MAX_DIAGNOSTICS && !self.0.iter().any(|it| is_same(it, &error)) {
                self.0.push(error);
            }
        }
    }

    /// For an error that may be a known one in other words, as when each target has it.
    pub fn add_elsewhere(&mut self, error: Error) {
        let is_new = |error: &Error| {
            error.place.is_none() || self.0.iter().all(|it| position(it) != position(error))
        };
        let new = Vec::from_iter(error.into_each().into_iter().filter(is_new));
        self.extend(new);
    }

    pub fn take<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.add(error)).ok()
    }

    pub fn all(&self) -> &[Error] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fails with the first, which carries the others.
    pub fn finish(self) -> Result<()> {
        let mut all = self.0.into_iter();
        all.next().map_or(Ok(()), |first| Err(first.with_others(all)))
    }

    /// Like collecting into a `Result`, but it goes on after an error.
    pub fn gather<T>(outcomes: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
        let mut mistakes = Self::default();
        let values = Vec::from_iter(outcomes.into_iter().filter_map(|it| mistakes.take(it)));
        mistakes.finish().map(|()| values)
    }
}

impl Extend<Error> for Errors {
    fn extend<I: IntoIterator<Item = Error>>(&mut self, errors: I) {
        errors.into_iter().for_each(|error| self.add(error));
    }
}

/// What a check comes to.
#[derive(Default)]
pub struct Diagnostics {
    pub errors: Errors,
    /// By their text.
    warnings: IndexMap<String, Warning>,
}

impl Diagnostics {
    pub fn warn(&mut self, warning: Warning) {
        let is_known = |cause: &Error| {
            let mut known = self.warnings.values().filter_map(|it| it.cause.as_ref());
            cause.details.contains_key(SHARED_BY) && known.any(|it| is_same(it, cause))
        };
        if self.warnings.len() < MAX_DIAGNOSTICS && !warning.cause.as_ref().is_some_and(is_known) {
            self.warnings.entry(warning.msg.clone()).or_insert(warning);
        }
    }

    /// Warns of what would be an error if it were certain to matter.
    pub fn warn_from_error(&mut self, id: &'static str, error: Error) {
        error.into_each().iter().for_each(|error| self.warn(Warning::from_error(id, error)));
    }

    pub fn join(&mut self, other: Self) {
        self.errors.extend(other.errors.0);
        other.warnings.into_values().for_each(|warning| self.warn(warning));
    }

    /// Without those about something that has proved to be an error.
    pub fn warnings(&self) -> impl Iterator<Item = &Warning> {
        self.warnings.values().filter(|warning| {
            let mut errors = self.errors.0.iter();
            !errors.any(|error| warning.cause.as_ref().is_some_and(|it| covers(error, it)))
        })
    }
}

/// The file and the offset in it, by which findings are sorted.
pub fn position(error: &Error) -> Option<(&str, usize)> {
    error.place.as_ref().map(|place| (place.source.name.as_str(), place.range().start))
}

/// Whichever host each was found for.
fn is_same(one: &Error, other: &Error) -> bool {
    position(one) == position(other) && cause(one) == cause(other)
}

fn cause(error: &Error) -> &str {
    let host = error.details.get(SHARED_BY).and_then(|it| it.as_str());
    let rest = host.and_then(|host| error.msg.split_once(&format!("{host}: ")));
    rest.map_or(&error.msg, |(_, cause)| cause)
}

/// An error in rendering a template has a whole line for its place.
fn covers(error: &Error, doubt: &Error) -> bool {
    match (&error.place, &doubt.place) {
        (Some(ours), Some(theirs)) if ours.source.name == theirs.source.name => {
            ours.range() == theirs.range() || ours.range() == theirs.line().range()
        }
        (ours, theirs) => ours.is_none() && theirs.is_none() && error.msg == doubt.msg,
    }
}
