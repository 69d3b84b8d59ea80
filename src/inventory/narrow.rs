//! `--limit` and `--exclude`. They name targets as `--targets` does, but never make one.

use std::collections::HashSet;

use super::index::{Index, Name};
use super::select::{colon_hint, find, pieces};
use super::uri::without_password;
use crate::model::{Error, Result, did_you_mean, kind};

#[derive(Clone, Default)]
pub struct Narrowing {
    limit: Option<Vec<String>>,
    exclude: Vec<String>,
    /// What the two matched, and how many names there were then.
    matched: Option<(usize, [HashSet<usize>; 2])>,
}

impl Narrowing {
    pub fn new(limit: Option<&str>, exclude: &str) -> Self {
        let names = |list| pieces(list).map(without_password).collect();
        Self { limit: limit.map(names), exclude: names(exclude), matched: None }
    }

    fn lists(&self) -> [&[String]; 2] {
        [self.limit.as_deref().unwrap_or_default(), &self.exclude]
    }
}

pub fn apply(index: &mut Index, mut selected: Vec<usize>) -> Vec<usize> {
    let is_limited = index.narrowing.limit.is_some();
    let [limit, exclude] = matched(index);
    selected.retain(|id| (!is_limited || limit.contains(id)) && !exclude.contains(id));
    selected
}

/// A target that has left the inventory can still be excluded by its name.
pub fn is_excluded(index: &mut Index, name: &str) -> bool {
    match index.names.get(name) {
        Some(&Name::Host(id)) => matched(index)[1].contains(&id),
        _ => index.narrowing.exclude.iter().any(|it| it == name),
    }
}

/// A misspelt exclusion would otherwise let the run touch what it was meant to spare.
pub fn check(index: &Index) -> Result<()> {
    for (flag, names) in ["--limit", "--exclude"].into_iter().zip(index.narrowing.lists()) {
        for name in names.iter().filter(|name| !index.pins.has_member(name)) {
            let found = find(index, name).transpose()?;
            if found.is_none_or(|found| found.is_empty() && !index.names.contains_key(name)) {
                let otherwise = "`volley inventory show` lists the targets";
                return Err(Error::new(kind::CLI, format!("{flag}: no target matches '{name}'"))
                    .hint(did_you_mean(name, index.names.keys(), otherwise))
                    .hint_if(colon_hint(index, name)));
            }
        }
    }
    Ok(())
}

fn matched(index: &mut Index) -> &[HashSet<usize>; 2] {
    let known = index.names.len();
    let kept = index.narrowing.matched.take().filter(|(then, _)| *then == known);
    let matched = kept.unwrap_or_else(|| {
        let find_all = |names: &[String]| {
            names.iter().filter_map(|name| find(index, name)?.ok()).flatten().collect()
        };
        (known, index.narrowing.lists().map(find_all))
    });
    &index.narrowing.matched.insert(matched).1
}
