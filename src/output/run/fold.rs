//! Groups the results of many targets, so that each distinct text is printed once with all its
//! targets.

use std::hash::BuildHasher;
use std::sync::Arc;

use indexmap::IndexMap;

use super::result::ResultText;
use crate::model::{Change, Target, TargetResult, count};
use crate::output::names;
use crate::output::screen::Tone;

const TARGET_PLACEHOLDER: &str = "<target>";
/// The most names that head the largest group of successes. Every other group names all its
/// targets.
const MAX_NAMES: usize = 20;

/// The results that have been held back, grouped by a keyed hash of their text. The text itself is
/// made again when it is printed, so that the output of a whole fleet is not held twice.
#[derive(Default)]
pub struct ResultGroups(IndexMap<u64, PendingGroup>);

/// A group that may still gain targets.
struct PendingGroup {
    first: Arc<TargetResult>,
    /// The name of each target, after its position in the selection.
    targets: Vec<(usize, String)>,
}

/// Results that have the same text, ready to be printed.
pub struct ResultGroup {
    /// The result that stands for all of them.
    pub result: Arc<TargetResult>,
    /// The group's targets, as its heading names them.
    pub targets_text: String,
    is_shared: bool,
}

impl ResultGroups {
    /// Adds a result that would be printed as `text`. `position` is its target's in the selection.
    pub fn add(&mut self, position: usize, result: &Arc<TargetResult>, text: ResultText) {
        let key = self.0.hasher().hash_one(without_target(text, &result.target));
        let new = || PendingGroup { first: result.clone(), targets: Vec::new() };
        self.0.entry(key).or_insert_with(new).targets.push((position, result.target.name.clone()));
    }

    /// Removes and returns the groups. Failures come last, and otherwise the largest group comes
    /// first.
    pub fn take(&mut self) -> Vec<ResultGroup> {
        let mut groups = Vec::from_iter(self.0.drain(..).map(|(_, members)| members));
        groups.iter_mut().for_each(|members| members.targets.sort());
        groups.sort_by_cached_key(|PendingGroup { first, targets }| {
            let position = targets.first().map(|(position, _)| *position);
            (first.change().max(Change::Changed), usize::MAX - targets.len(), position)
        });
        let group = |(index, PendingGroup { first, targets })| {
            let names = Vec::from_iter(targets.into_iter().map(|(_, name)| name));
            let is_commonest_success = index == 0 && first.change() != Change::Failed;
            let max_names = if is_commonest_success { MAX_NAMES } else { usize::MAX };
            let targets_text = match names.len() {
                1 => names.concat(),
                many => format!("{} ({})", names::some(&names, max_names), count(many, "target")),
            };
            ResultGroup { result: first, targets_text, is_shared: names.len() > 1 }
        };
        groups.into_iter().enumerate().map(group).collect()
    }
}

impl ResultGroup {
    /// Makes the text of `result` true of all the group's targets.
    pub fn reword(&self, text: ResultText) -> ResultText {
        if self.is_shared { without_target(text, &self.result.target) } else { text }
    }
}

/// Takes the target's name and host out of a failure's error. Its own output is never reworded.
fn without_target(mut text: ResultText, target: &Target) -> ResultText {
    if text.change == Change::Failed {
        let lines = text.details.0.iter_mut();
        let ours = lines
            .filter(|(tone, line)| *tone == Tone::Bad || line.trim_start().starts_with("hint: "));
        for line in ours.map(|(_, line)| line).chain([&mut text.headline]) {
            for word in [&target.name].into_iter().chain(&target.host) {
                *line = replace_with_placeholder(line, word);
            }
        }
    }
    text
}

/// Replaces `word` wherever it stands by itself, and is not part of a longer name.
fn replace_with_placeholder(text: &str, word: &str) -> String {
    let is_inner = |c: char| c.is_alphanumeric() || "-_/".contains(c);
    let mut general = String::new();
    let mut done = 0;
    for (at, _) in text.match_indices(word) {
        let end = at + word.len();
        let before = &text[..at];
        let after = &text[end..];
        let goes_on = after.strip_prefix('.').unwrap_or(after).starts_with(is_inner);
        // A bare number may as well be an exit status.
        if !before.ends_with(is_inner)
            && !goes_on
            && word.parse::<u64>().is_err()
            && !word.is_empty()
        {
            general.extend([&text[done..at], TARGET_PLACEHOLDER]);
            done = end;
        }
    }
    general + &text[done..]
}
