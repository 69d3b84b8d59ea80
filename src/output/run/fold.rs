//! Folds the results of many targets into one block for each thing that they say.

use std::hash::BuildHasher;
use std::sync::Arc;

use indexmap::IndexMap;

use super::result::Shown;
use crate::model::{Change, Target, TargetResult, count};
use crate::output::names;
use crate::output::screen::Tone;

const TARGET: &str = "<target>";
/// Of the commonest success. Every other block names all its targets.
const MAX_NAMES: usize = 20;

/// The blocks, by a keyed hash of their text. The text itself is made again when it is printed, so
/// that the output of a whole fleet is not held twice.
#[derive(Default)]
pub struct Fold(IndexMap<u64, Members>);

struct Members {
    first: Arc<TargetResult>,
    /// With their places in the selection.
    targets: Vec<(usize, String)>,
}

/// Results that say the same.
pub struct Block {
    /// The one that stands for all of them.
    pub result: Arc<TargetResult>,
    /// Their targets, as a heading names them.
    pub whom: String,
    is_shared: bool,
}

impl Fold {
    /// `shown` is the text of `result`.
    pub fn add(&mut self, position: usize, result: &Arc<TargetResult>, shown: Shown) {
        let key = self.0.hasher().hash_one(without_target(shown, &result.target));
        let new = || Members { first: result.clone(), targets: Vec::new() };
        self.0.entry(key).or_insert_with(new).targets.push((position, result.target.name.clone()));
    }

    /// Failures come last, and otherwise the largest block first.
    pub fn take(&mut self) -> Vec<Block> {
        let mut blocks = Vec::from_iter(self.0.drain(..).map(|(_, members)| members));
        blocks.iter_mut().for_each(|members| members.targets.sort());
        blocks.sort_by_cached_key(|Members { first, targets }| {
            let position = targets.first().map(|(position, _)| *position);
            (first.change().max(Change::Changed), usize::MAX - targets.len(), position)
        });
        let block = |(index, Members { first, targets })| {
            let names = Vec::from_iter(targets.into_iter().map(|(_, name)| name));
            let is_commonest_success = index == 0 && first.change() != Change::Failed;
            let most = if is_commonest_success { MAX_NAMES } else { usize::MAX };
            let whom = match names.len() {
                1 => names.concat(),
                many => format!("{} ({})", names::some(&names, most), count(many, "target")),
            };
            Block { result: first, whom, is_shared: names.len() > 1 }
        };
        blocks.into_iter().enumerate().map(block).collect()
    }
}

impl Block {
    /// Makes the text of `result` hold for all of the block's targets.
    pub fn reword(&self, shown: Shown) -> Shown {
        if self.is_shared { without_target(shown, &self.result.target) } else { shown }
    }
}

/// Takes the target's name and host out of a failure's error. Its own output is never reworded.
fn without_target(mut shown: Shown, target: &Target) -> Shown {
    if shown.change == Change::Failed {
        let lines = shown.details.0.iter_mut();
        let ours = lines
            .filter(|(tone, line)| *tone == Tone::Bad || line.trim_start().starts_with("hint: "));
        for text in ours.map(|(_, line)| line).chain([&mut shown.headline]) {
            for word in [&target.name].into_iter().chain(&target.host) {
                *text = generalise(text, word);
            }
        }
    }
    shown
}

fn generalise(text: &str, word: &str) -> String {
    let is_inner = |c: char| c.is_alphanumeric() || "-_/".contains(c);
    let (mut general, mut done) = (String::new(), 0);
    for (at, _) in text.match_indices(word) {
        let end = at + word.len();
        let (before, after) = (&text[..at], &text[end..]);
        let goes_on = after.strip_prefix('.').unwrap_or(after).starts_with(is_inner);
        // A bare number may as well be an exit status.
        if !before.ends_with(is_inner)
            && !goes_on
            && word.parse::<u64>().is_err()
            && !word.is_empty()
        {
            general.extend([&text[done..at], TARGET]);
            done = end;
        }
    }
    general + &text[done..]
}
