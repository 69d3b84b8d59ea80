//! Applies `--limit` and `--exclude`. They name targets as `--targets` does, but never make one.

use std::collections::HashSet;
use std::sync::Arc;

use super::Inventory;
use super::expression::{Operator, Term, canonical, terms};
use super::filter::TargetFilter;
use super::index::{Index, NameRef};
use super::select::{LIST_HINT, find};
use crate::model::{Error, Result, did_you_mean, kind};

/// The expressions of `--limit` and `--exclude`, without passwords, and the filter of `--where`.
#[derive(Clone, Default)]
pub struct Narrowing {
    limit: Option<String>,
    exclude: String,
    pub(super) filter: Option<Arc<dyn TargetFilter>>,
    /// The cached hosts that the expressions match.
    matched: Option<MatchedHosts>,
}

/// The hosts that the two expressions matched when the index had `name_count` names.
#[derive(Clone)]
struct MatchedHosts {
    name_count: usize,
    limit: Option<HashSet<usize>>,
    exclude: HashSet<usize>,
}

impl Narrowing {
    pub fn new(limit: Option<&str>, exclude: &str) -> Self {
        let limit = limit.map(|limit| canonical(&[limit]));
        Self { limit, exclude: canonical(&[exclude]), ..Self::default() }
    }

    pub fn with_filter(self, filter: Option<Arc<dyn TargetFilter>>) -> Self {
        Self { filter, ..self }
    }
}

impl Inventory {
    /// Returns the names of the targets that a `--limit` of this expression would leave. Fails if a
    /// term matches nothing.
    pub fn names_within_limit(&self, expression: &str) -> Result<HashSet<String>> {
        let index = self.index();
        let expression = &canonical(&[expression]);
        for term in terms_of(&index, expression) {
            require_match(&index, "--limit", term.text)?;
        }
        Ok(evaluate(&index, expression).iter().map(|id| index.hosts[*id].name.clone()).collect())
    }
}

/// Returns the selected hosts that `--limit` includes and `--exclude` does not.
pub fn apply(index: &mut Index, mut selected: Vec<usize>) -> Vec<usize> {
    let MatchedHosts { limit, exclude, .. } = matched(index);
    selected.retain(|id| limit.as_ref().is_none_or(|it| it.contains(id)) && !exclude.contains(id));
    selected
}

/// Returns whether `--exclude` covers a target. One that has left the inventory can still be
/// excluded by its name.
pub fn is_excluded(index: &mut Index, name: &str) -> bool {
    match index.names.get(name) {
        Some(&NameRef::Host(id)) => matched(index).exclude.contains(&id),
        _ => terms_of(index, &index.narrowing.exclude).iter().any(|term| term.text == name),
    }
}

/// Fails if a term of either flag matches nothing. A misspelt exclusion would otherwise let the run
/// touch what it was meant to spare.
pub fn check(index: &Index) -> Result<()> {
    let Narrowing { limit, exclude, .. } = &index.narrowing;
    for term in terms_of(index, limit.as_deref().unwrap_or_default()) {
        require_match(index, "--limit", term.text)?;
    }
    for term in terms_of(index, exclude) {
        if term.operator != Operator::Add {
            return Err(Error::new(kind::CLI, "--exclude takes no ! or &")
                .hint("list what is to be left alone; --targets and --limit take both"));
        }
        require_match(index, "--exclude", term.text)?;
    }
    Ok(())
}

fn require_match(index: &Index, flag: &str, name: &str) -> Result<()> {
    if index.names.contains_key(name)
        || index.pins.has_member(name)
        || find(index, name).transpose()?.is_some_and(|found| !found.is_empty())
    {
        return Ok(());
    }
    let hint = did_you_mean(name, index.names.keys(), LIST_HINT);
    Err(Error::new(kind::CLI, format!("{flag}: no target matches '{name}'")).hint(hint))
}

fn terms_of<'a>(index: &Index, expression: &'a str) -> Vec<Term<'a>> {
    terms(expression, |word| index.names.contains_key(word))
}

/// Returns the hosts that an expression matches. If no term adds any, it starts from every host, so
/// that `--limit '!db'` only takes away.
fn evaluate(index: &Index, expression: &str) -> HashSet<usize> {
    let named = |term: &Term| find(index, term.text).and_then(Result::ok).unwrap_or_default();
    let (additions, filters): (Vec<_>, Vec<_>) =
        terms_of(index, expression).into_iter().partition(|term| term.operator == Operator::Add);
    let mut matched: HashSet<usize> = if additions.is_empty() && !filters.is_empty() {
        (0..index.hosts.len()).collect()
    } else {
        additions.iter().flat_map(named).collect()
    };
    for term in filters {
        let named = HashSet::<usize>::from_iter(named(&term));
        matched.retain(|id| named.contains(id) == (term.operator == Operator::Intersect));
    }
    matched
}

/// Returns what the two expressions match, evaluating them again if the index has gained names.
fn matched(index: &mut Index) -> &MatchedHosts {
    let name_count = index.names.len();
    let kept = index.narrowing.matched.take().filter(|it| it.name_count == name_count);
    let matched = kept.unwrap_or_else(|| MatchedHosts {
        name_count,
        limit: index.narrowing.limit.as_ref().map(|limit| evaluate(index, limit)),
        exclude: evaluate(index, &index.narrowing.exclude),
    });
    index.narrowing.matched.insert(matched)
}
