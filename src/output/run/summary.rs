//! The summary that ends a run, which counts what became of each target.

use std::collections::BTreeMap;
use std::time::Duration;

use indexmap::IndexMap;

use crate::model::{Change, Phase, TargetResult, count};
use crate::output::names;
use crate::output::screen::{Screen, Tone};

/// The order in which the summary lists the ways that a target can end.
const ORDER: [Change; 7] = [
    Change::Changed,
    Change::Predicted,
    Change::Unchanged,
    Change::NotReported,
    Change::Untried,
    Change::Skipped,
    Change::Failed,
];
/// The most targets that a line of the summary names. Failed targets are always named.
const MAX_NAMES: usize = 20;

/// Returns the word and the tone in which a result of this kind is shown.
pub fn describe(change: Change) -> (&'static str, Tone) {
    match change {
        Change::Changed => ("changed", Tone::Notice),
        Change::Predicted => ("would change", Tone::Notice),
        Change::Unchanged => ("unchanged", Tone::Good),
        Change::NotReported => ("successful", Tone::Good),
        Change::Untried => ("not tried", Tone::Plain),
        Change::Skipped => ("skipped", Tone::Notice),
        Change::Failed => ("failed", Tone::Bad),
    }
}

/// Formats counts as `3 changed, 1 failed`.
pub fn counts(numbers: &BTreeMap<Change, usize>) -> String {
    let counted =
        ORDER.iter().filter_map(|it| Some(format!("{} {}", numbers.get(it)?, describe(*it).0)));
    Vec::from_iter(counted).join(", ")
}

/// What became of each target over all the steps so far, by name and in the order of selection.
#[derive(Default)]
pub struct Summary(IndexMap<String, TargetSummary>);

/// What became of one target.
#[derive(Clone, Copy)]
struct TargetSummary {
    /// The most significant of the target's results.
    change: Change,
    /// Whether a change was made and not rolled back. Even a target that failed may have been
    /// changed first.
    was_changed: bool,
    was_rolled_back: bool,
    was_acted_on: bool,
    /// Whether the plan stopped with further steps for it.
    is_unfinished: bool,
    /// Whether all its results are from the journal, once it has any.
    is_replayed: Option<bool>,
}

impl Summary {
    /// Adds the targets of a step that is starting, unless they are there already.
    pub fn add_targets(&mut self, names: &[&str]) {
        for name in names {
            self.0.entry((*name).to_owned()).or_insert(TargetSummary {
                change: Change::Unchanged,
                was_changed: false,
                was_rolled_back: false,
                was_acted_on: false,
                is_unfinished: false,
                is_replayed: None,
            });
        }
    }

    pub fn record(&mut self, result: &TargetResult) {
        if let Some(target) = self.0.get_mut(&result.target.name) {
            target.change = target.change.max(result.change());
            let is_undone = result.parts.iter().any(|part| part.phase == Phase::Rollback)
                && result.value.get("rollback").is_some_and(|it| it["status"] == "success");
            target.was_changed |= result.made_a_change() && !result.noop && !is_undone;
            target.was_rolled_back |= is_undone;
            target.was_acted_on |= result.was_sent() && !result.noop;
            *target.is_replayed.get_or_insert(true) &= result.is_replayed();
        }
    }

    pub fn leave_unfinished(&mut self, names: &[String]) {
        for name in names {
            if let Some(target) = self.0.get_mut(name).filter(|it| it.change < Change::Skipped) {
                target.is_unfinished = true;
            }
        }
    }

    /// Lists the targets that the plan left part of the way, and returns how many there are.
    fn print_unfinished(&self, screen: &mut Screen) -> usize {
        let describe = |(name, target): (&String, &TargetSummary)| {
            if target.was_changed { format!("{name} (after a change)") } else { name.clone() }
        };
        let names = Vec::from_iter(self.0.iter().filter(|(_, it)| it.is_unfinished).map(describe));
        if !names.is_empty() {
            let targets = count(names.len(), "target");
            let names = names::some(&names, MAX_NAMES);
            screen.say(Tone::Notice, &format!("Unfinished on {targets}: {names}"));
        }
        names.len()
    }

    /// Prints the summary. `note` says why a plan went on to its end in spite of any failures.
    pub fn print(&self, screen: &mut Screen, duration: Duration, note: &str, is_cut_short: bool) {
        // "0 changed" would be a claim, and commands give no grounds for one.
        let all_reported =
            self.0.values().all(|it| ![Change::NotReported, Change::Untried].contains(&it.change))
                && self.0.values().any(|it| it.change <= Change::Changed)
                && !self.0.values().any(|it| it.is_unfinished);
        let mut counts = Vec::new();
        for change in ORDER {
            if change == Change::Skipped {
                let unfinished = self.print_unfinished(screen);
                counts.extend((unfinished > 0).then(|| format!("{unfinished} unfinished")));
            }
            let targets = self.0.iter().filter(|(_, it)| it.change == change && !it.is_unfinished);
            let names: Vec<String> = targets
                .map(|(name, it)| {
                    if it.was_rolled_back {
                        format!("{name} (rolled back)")
                    } else if it.was_changed && change != Change::Changed {
                        format!("{name} (after a change)")
                    } else if it.was_acted_on && change == Change::Skipped && is_cut_short {
                        format!("{name} (part way)")
                    } else {
                        name.clone()
                    }
                })
                .collect();
            let (word, tone) = describe(change);
            let number = names.len();
            let is_counted_if_zero = change == Change::Failed
                || (all_reported && matches!(change, Change::Changed | Change::Unchanged));
            if number > 0 || is_counted_if_zero {
                counts.push(format!("{number} {word}"));
            }
            if number == 0 {
                continue;
            }
            let (max_names, note) = match change {
                Change::Failed => (usize::MAX, note),
                _ => (MAX_NAMES, ""),
            };
            let title = word[..1].to_uppercase() + &word[1..];
            screen.say(
                tone,
                &format!(
                    "{title} on {}{note}: {}",
                    count(number, "target"),
                    names::some(&names, max_names)
                ),
            );
        }
        if !self.0.is_empty() && self.0.values().all(|it| it.is_replayed == Some(true)) {
            screen.say(Tone::Plain, "All of these results are from earlier; none was run again.");
        }
        let total = format!(
            "Ran on {} in {:.2} sec",
            count(self.0.len(), "target"),
            duration.as_secs_f64()
        );
        screen.say(
            Tone::Heading,
            &if self.0.is_empty() { total } else { format!("{total}: {}", counts.join(", ")) },
        );
    }
}
