//! Gathers the trials of a plan's steps, and decides which of their failures are reported.
//!
//! A failure that a run is certain to meet is reported if any target has it. One that a run may never
//! come to could be kept from the targets that have it, by a condition or a selection that is not
//! known. So it is reported only if it is for want of a name, and no target at all gets past it.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use crate::model::{Diagnostics, Error, Span, Target, first_and_others};
use crate::plan::check::POSSIBLE_ERROR_WARNING;
use crate::plan::jinja::{FailureCause, Site, Trial, TrialFailure};
use crate::plan::syntax::step::Step;

/// The most work that is spent on one step, over all its targets and items, in the units of the limit
/// on one rendering. It is enough for a template of 200 expressions on 10,000 targets.
const MAX_WORK_PER_STEP: u64 = 100_000_000;

/// How the failures of one walk are reported.
#[derive(Clone, Copy)]
pub struct Severity {
    /// Whether a certain failure is an error. If not, it is a warning.
    pub is_error: bool,
    /// Whether there are warnings of failures that are not certain.
    pub includes_uncertain: bool,
}

/// What the trials of one walk have found.
pub struct Findings {
    severity: Severity,
    /// The record of each tag that has been tried, by the address of its step and by its site.
    tags: IndexMap<(usize, Site), TagRecord>,
    /// The work that has been spent on each step, by its address.
    work: HashMap<usize, u64>,
}

/// What has become of one tag in all its trials.
#[derive(Default)]
struct TagRecord {
    has_passed: bool,
    certain: Option<SharedFailure>,
    uncertain: Option<SharedFailure>,
}

/// The failure of a tag that says most, with all the targets for which the tag fails.
struct SharedFailure {
    error: Error,
    cause: FailureCause,
    /// The target that `error` is about comes first.
    targets: IndexSet<String>,
}

fn address(step: &Step) -> usize {
    std::ptr::from_ref(step).addr()
}

impl Findings {
    pub fn new(severity: Severity) -> Self {
        Self { severity, tags: IndexMap::new(), work: HashMap::new() }
    }

    pub fn includes_uncertain(&self) -> bool {
        self.severity.includes_uncertain
    }

    pub fn add_work(&mut self, step: &Step, work: u64) {
        *self.work.entry(address(step)).or_default() += work;
    }

    pub fn has_given_up(&self, step: &Step) -> bool {
        self.is_over_limit(address(step))
    }

    fn is_over_limit(&self, step: usize) -> bool {
        self.work.get(&step).is_some_and(|work| *work > MAX_WORK_PER_STEP)
    }

    /// Adds a trial of a step that `is_reached` for certain, or may be.
    pub fn add(
        &mut self,
        step: &Step,
        trial: Trial,
        is_reached: bool,
        target: Option<&Arc<Target>>,
    ) {
        self.add_work(step, trial.work);
        for site in trial.passed {
            self.tags.entry((address(step), site)).or_default().has_passed = true;
        }
        for TrialFailure { site, error, is_certain, cause } in trial.failures {
            let record = self.tags.entry((address(step), site)).or_default();
            let kept = match cause {
                _ if is_certain && is_reached => &mut record.certain,
                FailureCause::Other => continue,
                _ => &mut record.uncertain,
            };
            SharedFailure::add(kept, error, cause, target);
        }
    }

    /// Adds an error that a step is certain to have before anything of it can be tried.
    pub fn add_error(&mut self, step: &Step, error: Error, target: Option<&Arc<Target>>) {
        let record = self.tags.entry((address(step), address(step))).or_default();
        SharedFailure::add(&mut record.certain, error, FailureCause::Other, target);
    }

    /// Adds each failure that is to be reported, unless something is reported at its place already.
    pub fn report(&self, diagnostics: &mut Diagnostics) {
        for failure in self.tags.values().filter_map(|record| record.certain.as_ref()) {
            add_if_new(diagnostics, failure.error(), self.severity.is_error);
        }
        for ((step, _), record) in self.tags.iter().filter(|_| self.severity.includes_uncertain) {
            if let Some(failure) = &record.uncertain
                && !record.has_passed
                && !self.is_over_limit(*step)
            {
                add_if_new(diagnostics, failure.error(), false);
            }
        }
    }
}

impl SharedFailure {
    fn add(
        kept: &mut Option<Self>,
        error: Error,
        cause: FailureCause,
        target: Option<&Arc<Target>>,
    ) {
        let name = target.map(|target| target.name.clone());
        match kept {
            None => *kept = Some(Self { error, cause, targets: name.into_iter().collect() }),
            Some(shared) if cause == FailureCause::MisspeltKey && shared.cause != cause => {
                shared.error = error;
                shared.cause = cause;
                name.into_iter().for_each(|name| _ = shared.targets.insert_before(0, name));
            }
            Some(shared) => shared.targets.extend(name),
        }
    }

    fn error(&self) -> Error {
        match (self.targets.first(), &self.cause) {
            // No target is to blame for a variable that the plan lacks.
            (None, _) | (_, FailureCause::NoVariable(_)) => self.error.clone(),
            (Some(first), _) => {
                self.error.clone().context(first_and_others(first, self.targets.len()))
            }
        }
    }
}

fn add_if_new(diagnostics: &mut Diagnostics, error: Error, is_error: bool) {
    for error in error.into_each() {
        let is_at_same_place = |other: &Error| match (&error.place, &other.place) {
            (Some(ours), Some(theirs)) => overlap(ours, theirs),
            _ => false,
        };
        if diagnostics.errors.all().iter().any(is_at_same_place) {
            continue;
        }
        if is_error {
            diagnostics.errors.add(error);
        } else if !diagnostics.warnings().filter_map(|it| it.cause.as_ref()).any(is_at_same_place) {
            diagnostics.warn_from_error(POSSIBLE_ERROR_WARNING, error);
        }
    }
}

fn overlap(one: &Span, other: &Span) -> bool {
    one.source.name == other.source.name
        && one.range().start < other.range().end
        && other.range().start < one.range().end
}
