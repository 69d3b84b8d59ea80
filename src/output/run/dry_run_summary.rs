//! The summary that ends a plan's dry run: what would change where, and what cannot be told.

use std::collections::HashMap;
use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};

use super::is_shown_at_end;
use crate::model::{ActionKind, Change, Event, ResultOrigin, TargetResult};
use crate::output::details::{ResultView, diff};
use crate::output::diagnostic::relative;
use crate::output::screen::{Lines, Screen, Tone};
use crate::output::{Settings, names};

/// The targets that share each step's label and what the step says of them.
type TargetsByReport = IndexMap<(String, Lines), Vec<String>>;

/// Gathers the results of a dry run, in order to print them together at its end.
#[derive(Default)]
pub struct DryRunSummary {
    cwd: PathBuf,
    /// The label of the step that is running.
    label: String,
    /// The order in which targets were first selected.
    selection_order: HashMap<String, usize>,
    /// The steps that would change something, or do not say whether they would.
    changes: TargetsByReport,
    /// Whether any step has said that it would change something.
    is_change_predicted: bool,
    /// Whether a step has failed on a target, and so may not have found all that it would change.
    has_failure: bool,
    /// The steps that have no dry run.
    untried: TargetsByReport,
    /// The steps that lack something which an earlier one would have brought.
    dependent: TargetsByReport,
    /// A line for each step of which the dry run cannot tell what it would do.
    undetermined: IndexSet<String>,
}

impl DryRunSummary {
    /// Returns an empty summary if the settings are those of a dry run.
    pub fn of(settings: &Settings) -> Option<Self> {
        settings.dry_run.then(|| Self { cwd: settings.cwd.clone(), ..Self::default() })
    }

    pub fn update(&mut self, event: &Event) {
        match event {
            Event::StepStarted(step) if !is_shown_at_end(step) => {
                self.label.clone_from(&step.label);
                for target in step.targets.iter() {
                    let next = self.selection_order.len();
                    self.selection_order.entry(target.name.clone()).or_insert(next);
                }
            }
            Event::TargetFinished { result, .. } if result.action == ActionKind::Rollout => {
                result.parts.iter().for_each(|part| self.add(part.label.clone(), &part.result));
            }
            Event::TargetFinished { result, .. } => self.add(self.label.clone(), result),
            Event::StepFinished { step, results, .. } if is_shown_at_end(step) => {
                results.results().iter().for_each(|it| self.add(step.label.clone(), it))
            }
            Event::StepUndetermined { label, why } => {
                self.undetermined.insert(format!("{}: {why}", relative(label, &self.cwd)));
            }
            _ => {}
        }
    }

    fn add(&mut self, label: String, result: &TargetResult) {
        if !result.items().is_empty() {
            return result
                .items()
                .iter()
                .for_each(|item| self.add(item.label.clone(), &item.result));
        }
        self.has_failure |= result.change() == Change::Failed;
        let mut lines = Lines::default();
        let list = match result.change() {
            _ if result.origin == ResultOrigin::Untried
                && result.value.contains_key("undetermined") =>
            {
                let Some(message) = result.message() else { return };
                lines.add(Tone::Plain, message);
                &mut self.dependent
            }
            Change::Untried => &mut self.untried,
            Change::Predicted | Change::NotReported => {
                self.is_change_predicted |= result.changed().is_some();
                if result.changed().is_none() {
                    lines.add(
                        Tone::Notice,
                        "The task does not say whether it would change anything.",
                    );
                }
                lines.add(Tone::Plain, result.message().unwrap_or_default());
                if result.action == ActionKind::Apply {
                    lines.nest(0, ResultView::from(result).puppet_log(true));
                }
                lines.nest(0, diff(&result.value));
                &mut self.changes
            }
            _ => return,
        };
        list.entry((label, lines)).or_default().push(result.target.name.clone());
    }

    /// Prints the summary. `is_complete` is false if the plan stopped early.
    pub fn print(&mut self, screen: &mut Screen, is_complete: bool) {
        let has_tried_all =
            self.untried.is_empty() && self.dependent.is_empty() && self.undetermined.is_empty();
        let has_gaps = !has_tried_all || !is_complete || self.has_failure;
        let title = if self.is_change_predicted {
            "Dry run: this would change."
        } else if !self.changes.is_empty() {
            "Dry run: this may change."
        } else if has_gaps {
            "Dry run: none of what could be tried would change anything."
        } else {
            "Dry run: nothing would change."
        };
        screen.say(Tone::Heading, title);
        for (list, title) in [
            (&mut self.changes, None),
            (&mut self.untried, Some("Not tried, as they have no dry run:")),
            (&mut self.dependent, Some("Not tried, as they depend on an earlier step:")),
        ] {
            if let Some(title) = title.filter(|_| !list.is_empty()) {
                screen.say(Tone::Heading, title);
            }
            let labels = IndexSet::<String>::from_iter(list.keys().map(|(label, _)| label.clone()));
            list.sort_by_key(|(label, _), _| labels.get_index_of(label));
            for ((label, lines), targets) in list {
                targets.sort_by_key(|name| (self.selection_order.get(name).copied(), name.clone()));
                targets.dedup();
                screen.block(2, Tone::Notice, &format!("{label} on {}", names::all(targets)));
                screen.lines(4, lines);
            }
        }
        if !self.undetermined.is_empty() {
            screen.say(Tone::Heading, "Undetermined:");
            self.undetermined.iter().for_each(|line| screen.block(2, Tone::Plain, line));
        }
        if !is_complete {
            screen.say(Tone::Heading, "The dry run stopped early, so later steps are not listed.");
        }
    }
}
