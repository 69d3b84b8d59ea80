//! Collects errors and warnings, so that a user can fix them all in one go.

use indexmap::IndexMap;

use super::{Error, Result, Warning};

/// The most errors, and the most warnings, that are collected. Any more are dropped.
pub const MAX_DIAGNOSTICS: usize = 500;

/// The key of the error detail that marks an error in something which several hosts may share, such
/// as a group's variables. Its value is the host that the message names. Errors that differ only in
/// that host count as one.
pub const SHARED_BY: &str = "host";

/// A list of errors without duplicates, in the order in which they were found.
#[derive(Default)]
pub struct Errors(Vec<Error>);

impl Errors {
    /// Adds an error and its `others`, skipping those that are in the list already.
    pub fn add(&mut self, error: Error) {
        for error in error.into_each() {
            if self.0.len() < MAX_DIAGNOSTICS && !self.0.iter().any(|it| is_same_error(it, &error))
            {
                self.0.push(error);
            }
        }
    }

    /// Adds an error unless there is one at the same place already. Use it where a known error may
    /// come again in other words, as when it is found once for each target.
    pub fn add_if_new_place(&mut self, error: Error) {
        let is_new = |error: &Error| {
            error.place.is_none() || self.0.iter().all(|it| position(it) != position(error))
        };
        let new = Vec::from_iter(error.into_each().into_iter().filter(is_new));
        self.extend(new);
    }

    /// Returns the value of a success. For a failure, adds the error and returns `None`.
    pub fn take<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.add(error)).ok()
    }

    pub fn all(&self) -> &[Error] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fails with the first error, which carries the rest as its `others`, if there are any errors.
    pub fn finish(self) -> Result<()> {
        let mut all = self.0.into_iter();
        all.next().map_or(Ok(()), |first| Err(first.with_others(all)))
    }

    /// Collects outcomes into one `Result`, like `collect`, but reports every error and not only
    /// the first.
    pub fn gather<T>(outcomes: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
        let mut errors = Self::default();
        let values = Vec::from_iter(outcomes.into_iter().filter_map(|it| errors.take(it)));
        errors.finish().map(|()| values)
    }
}

impl Extend<Error> for Errors {
    fn extend<I: IntoIterator<Item = Error>>(&mut self, errors: I) {
        errors.into_iter().for_each(|error| self.add(error));
    }
}

/// The errors and warnings that a check has found.
#[derive(Default)]
pub struct Diagnostics {
    pub errors: Errors,
    /// The warnings, keyed by their messages so that each is kept once.
    warnings: IndexMap<String, Warning>,
}

impl Diagnostics {
    /// Adds a warning, unless the same one has been added already, for this host or another.
    pub fn warn(&mut self, warning: Warning) {
        let is_known = |cause: &Error| {
            let mut known = self.warnings.values().filter_map(|it| it.cause.as_ref());
            cause.details.contains_key(SHARED_BY) && known.any(|it| is_same_error(it, cause))
        };
        if self.warnings.len() < MAX_DIAGNOSTICS && !warning.cause.as_ref().is_some_and(is_known) {
            self.warnings.entry(warning.msg.clone()).or_insert(warning);
        }
    }

    /// Adds a warning for a problem that would be an error if it were certain to matter.
    pub fn warn_from_error(&mut self, id: &'static str, error: Error) {
        error.into_each().iter().for_each(|error| self.warn(Warning::from_error(id, error)));
    }

    /// Adds all of another check's errors and warnings.
    pub fn join(&mut self, other: Self) {
        self.errors.extend(other.errors.0);
        other.warnings.into_values().for_each(|warning| self.warn(warning));
    }

    /// Returns the warnings, except those about something that has also proved to be an error.
    pub fn warnings(&self) -> impl Iterator<Item = &Warning> {
        self.warnings.values().filter(|warning| {
            let mut errors = self.errors.0.iter();
            !errors.any(|error| warning.cause.as_ref().is_some_and(|it| covers(error, it)))
        })
    }
}

/// Returns the file that an error points at and the offset in it. Diagnostics are sorted by this.
pub fn position(error: &Error) -> Option<(&str, usize)> {
    error.place.as_ref().map(|place| (place.source.name.as_str(), place.range().start))
}

/// Returns whether two errors are the same, ignoring which host each was found for.
fn is_same_error(one: &Error, other: &Error) -> bool {
    position(one) == position(other) && cause(one) == cause(other)
}

/// Returns an error's message without the name of the host that it was found for.
fn cause(error: &Error) -> &str {
    let host = error.details.get(SHARED_BY).and_then(|it| it.as_str());
    let rest = host.and_then(|host| error.msg.split_once(&format!("{host}: ")));
    rest.map_or(&error.msg, |(_, cause)| cause)
}

/// Returns whether `error` is about the same thing as the cause of a warning. An error in rendering
/// a template has a whole line as its place, and so covers any warning on that line.
fn covers(error: &Error, warning_cause: &Error) -> bool {
    match (&error.place, &warning_cause.place) {
        (Some(ours), Some(theirs)) if ours.source.name == theirs.source.name => {
            ours.range() == theirs.range() || ours.range() == theirs.line().range()
        }
        (ours, theirs) => ours.is_none() && theirs.is_none() && error.msg == warning_cause.msg,
    }
}
