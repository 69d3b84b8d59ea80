//! Chooses the steps that run, by their `tags`.

use std::collections::{BTreeSet, HashSet};

use super::scope::Scope;
use super::syntax::step::{Step, StepKind};
use super::{Body, Library, Plan};
use crate::model::{Error, Result, did_you_mean, kind};

/// A step with this tag runs whatever `--tags` says.
const ALWAYS: &str = "always";
/// A step with this tag runs only if `--tags` names one of its tags.
const NEVER: &str = "never";

/// What `--tags` and `--skip-tags` say.
#[derive(Clone, Default)]
pub struct TagFilter {
    pub wanted: Vec<String>,
    pub skipped: Vec<String>,
}

/// The tags in a list of steps and in the plans that they call.
#[derive(Default)]
struct TagsInUse {
    tags: BTreeSet<String>,
    /// Whether a step calls a plan whose name is computed, and which may therefore have any tag.
    is_incomplete: bool,
    visited_plans: HashSet<String>,
}

impl TagFilter {
    /// Returns whether a step of `plan` runs. `is_inside_chosen` is whether a step around it has
    /// been chosen as a whole.
    pub(super) fn runs(
        &self,
        step: &Step,
        plan: &Plan,
        is_inside_chosen: bool,
        library: &Library,
    ) -> bool {
        if has_any(step, &self.skipped) {
            return false;
        }
        if has_any(step, &[NEVER]) {
            return has_any(step, &self.wanted);
        }
        if is_inside_chosen || self.chooses(step) {
            return true;
        }
        match &step.kind {
            // Later steps need the values, and must not go without the checks that guard them.
            StepKind::Eval(_) => step.tags.is_empty() && !step.has_deferred_code(),
            StepKind::Fail(_) => step.tags.is_empty(),
            StepKind::Plan { .. } => {
                let mut inner = TagsInUse::default();
                inner.add_step(step, plan, library);
                let is_chosen = |tag: &String| tag == ALWAYS || self.wanted.contains(tag);
                inner.is_incomplete || inner.tags.iter().any(is_chosen)
            }
            _ => false,
        }
    }

    /// Returns whether the step is chosen as a whole, with all the steps inside it.
    pub(super) fn chooses(&self, step: &Step) -> bool {
        self.wanted.is_empty() || has_any(step, &self.wanted) || has_any(step, &[ALWAYS])
    }

    /// Fails if a flag names a tag that no step has. A misspelt `--skip-tags` would run the very
    /// steps that it was to leave out.
    pub(super) fn require_known(&self, plan: &Plan, library: &Library) -> Result<()> {
        let mut given = self.wanted.iter().chain(&self.skipped).peekable();
        if given.peek().is_none() {
            return Ok(());
        }
        let mut in_use = TagsInUse::default();
        in_use.add_plan(plan, library);
        let is_unknown =
            |tag: &&String| tag.is_empty() || !(in_use.is_incomplete || in_use.tags.contains(*tag));
        let Some(tag) = given.find(is_unknown) else { return Ok(()) };
        let listed = match Vec::from_iter(in_use.tags.iter().map(String::as_str)).join(", ") {
            none if none.is_empty() => "give steps `tags: [NAME]`, or leave the flag out".into(),
            tags => format!("its tags are {tags}"),
        };
        Err(Error::new(kind::CLI, format!("no step of the plan {} has the tag '{tag}'", plan.name))
            .hint(did_you_mean(tag, &in_use.tags, listed)))
    }
}

fn has_any(step: &Step, tags: &[impl AsRef<str>]) -> bool {
    tags.iter().any(|tag| step.tags.iter().any(|own| own == tag.as_ref()))
}

impl TagsInUse {
    fn add_plan(&mut self, plan: &Plan, library: &Library) {
        // A built-in plan has no tags, and calls the user's plans only inside rollouts.
        if let Body::Steps { steps, .. } = &plan.body
            && !plan.module.is_built_in()
            && self.visited_plans.insert(plan.name.clone())
        {
            steps.iter().for_each(|step| self.add_step(step, plan, library));
        }
    }

    fn add_step(&mut self, step: &Step, plan: &Plan, library: &Library) {
        self.tags.extend(step.tags.iter().cloned());
        let StepKind::Plan { name, .. } = &step.kind else { return };
        let Ok(name) = name.text(&Scope::default()) else { return self.is_incomplete = true };
        if let Ok(called) = library.plan_with_errors(&name, Some(plan)) {
            self.add_plan(&called, library);
        }
    }
}
