//! Turns target expressions, as `--targets` takes them, into targets.
//!
//! As in Ansible, an expression's `&` and `!` terms apply last, wherever they stand.
//! An expression that has only such terms applies them to the whole list of expressions.

use std::collections::HashSet;
use std::ops::Range;

use globset::GlobBuilder;
use indexmap::IndexSet;

use super::expression::{Operator, Term, looks_like_glob, pieces, terms};
use super::index::{ALL, Index, NameRef, check_count};
use super::pins;
use super::uri::without_password;
use crate::model::{Error, Events, Result, Warning, closest, did_you_mean, kind};

/// The most unknown names that are checked for typos. Each check is a pass over all names, so a
/// long list of new hosts gets only a few.
const MAX_SUGGESTIONS: usize = 20;
pub const LIST_HINT: &str =
    "`volley inventory show` lists the targets, and `volley group show` the groups";

/// Returns the ids of the hosts that the expressions select. A word that is no name or glob becomes
/// an ad-hoc host.
pub fn select<S: AsRef<str>>(
    index: &mut Index,
    expressions: &[S],
    events: &Events,
) -> Result<Vec<usize>> {
    check_count(expressions.iter().flat_map(|expression| pieces(expression.as_ref())).count())?;
    let mut selector = Selector { index, events, suggestions: 0..MAX_SUGGESTIONS };
    let mut selected = IndexSet::new();
    let mut shared_filters = Vec::new();
    let mut has_additions = false;
    for expression in expressions {
        let terms = terms(expression.as_ref(), |word| selector.index.names.contains_key(word));
        let (additions, filters): (Vec<_>, Vec<_>) =
            terms.into_iter().partition(|term| term.operator == Operator::Add);
        if additions.is_empty() {
            shared_filters.extend(filters);
            continue;
        }
        has_additions = true;
        let mut found = Vec::new();
        for term in additions {
            found.extend(selector.find_or_create(term.text)?);
        }
        selected.extend(selector.filter(found, &filters)?);
    }
    // Ansible would start from `all`, which turns "$UNSET,!db" into nearly the whole fleet.
    if !has_additions && !shared_filters.is_empty() {
        let msg = "the selection has only terms with ! or &, and nothing for them to narrow";
        return Err(Error::new(kind::WILDCARD, msg).hint("say what to start from, as in 'all,!db'"));
    }
    selector.filter(selected.into_iter().collect(), &shared_filters)
}

/// The state of evaluating one list of expressions.
struct Selector<'a> {
    index: &'a mut Index,
    events: &'a Events,
    /// Counts down the checks for typos that are still allowed.
    suggestions: Range<usize>,
}

impl Selector<'_> {
    /// Returns the hosts that a name or a glob stands for in this run, or `None` for a word that is
    /// neither.
    fn find_pinned(&mut self, name: &str) -> Option<Result<Vec<usize>>> {
        let index = &mut *self.index;
        let found = find(index, name).map(|found| {
            let mut found = found?;
            if is_glob(index, name) {
                found.retain(|&id| !index.hosts[id].tentative);
                if found.is_empty() {
                    return Err(bad_glob(name, format!("no target matches '{name}'")));
                }
            }
            Ok(found)
        });
        pins::apply(index, name, found)
    }

    fn find_or_create(&mut self, text: &str) -> Result<Vec<usize>> {
        let name = without_password(text);
        if let Some(found) = self.find_pinned(&name) {
            return found;
        }
        if let Some(why) = self.index.missing_because.filter(|_| is_bare_name(&name)) {
            let hint = format!("to reach a host of that name as it is, write ssh://{name}");
            return Err(
                Error::new(kind::INVENTORY, format!("'{name}' is not known: {why}")).hint(hint)
            );
        }
        if self.suggestions.next().is_some() {
            check_spelling(self.index, &name, self.events)?;
        }
        let id = self.index.refer(text, None)?;
        let host = &mut self.index.hosts[id];
        host.adhoc = true;
        host.tentative = true;
        host.groups = vec![ALL];
        Ok(vec![id])
    }

    /// Applies the terms with `&` and `!`. One that names nothing is refused, since a misspelt
    /// `!db` would let the run touch db.
    fn filter(&mut self, mut selected: Vec<usize>, filters: &[Term]) -> Result<Vec<usize>> {
        for term in filters {
            let name = without_password(term.text);
            let named = self.find_pinned(&name).unwrap_or_else(|| {
                let hint = match name.as_str() {
                    "" => {
                        "leave no space after ! or &; if a shell variable follows, check it".into()
                    }
                    _ => did_you_mean(&name, self.index.names.keys(), LIST_HINT),
                };
                Err(Error::new(kind::WILDCARD, format!("no target matches '{name}'")).hint(hint))
            })?;
            let named = HashSet::<usize>::from_iter(named);
            selected.retain(|id| named.contains(id) == (term.operator == Operator::Intersect));
        }
        Ok(selected)
    }
}

fn hosts(index: &Index, name: NameRef) -> Vec<usize> {
    match name {
        NameRef::Group(group) => index.members(group),
        NameRef::Host(host) | NameRef::Alias(host) => vec![host],
    }
}

/// Returns the hosts that a name or a glob stands for now, or `None` for a word that is neither.
pub fn find(index: &Index, name: &str) -> Option<Result<Vec<usize>>> {
    match index.names.get(name) {
        Some(&known) => Some(Ok(hosts(index, known))),
        None => is_glob(index, name).then(|| glob(index, name)),
    }
}

fn is_glob(index: &Index, name: &str) -> bool {
    looks_like_glob(name) && !index.names.contains_key(name)
}

/// Refuses Ansible's `web[0]` and `web[1:3]`, which pick by position. As globs they would pick
/// other targets.
fn refuse_subscript(index: &Index, pattern: &str) -> Result<()> {
    let Some((stem, rest)) = pattern.split_once('[') else { return Ok(()) };
    let inside = rest.split(']').next().unwrap_or_default();
    let is_range = inside.contains(':') && !inside.contains("::");
    let is_position = index.ansible.is_some()
        && matches!(index.names.get(stem), Some(NameRef::Group(_)))
        && inside.chars().all(|c| c.is_ascii_digit() || c == '-');
    if is_range || is_position {
        let msg =
            format!("'{pattern}' is a range or a position of Ansible's, which is not supported");
        let hint = format!("name the targets, as in '{stem}{{1,2,3}}'");
        return Err(Error::new(kind::WILDCARD, msg).hint(hint));
    }
    Ok(())
}

fn bad_glob(pattern: &str, why: String) -> Error {
    let hint = if pattern.contains('[') && pattern.contains("::") {
        "an IPv6 address needs a scheme: ssh://[::1]:22"
    } else if pattern.starts_with("{{") && pattern.ends_with("}}") {
        "`{{ }}` is filled in only in a plan that has the line `syntax: jinja`"
    } else {
        LIST_HINT
    };
    Error::new(kind::WILDCARD, why).hint(hint)
}

fn glob(index: &Index, pattern: &str) -> Result<Vec<usize>> {
    refuse_subscript(index, pattern)?;
    let failed = |why| bad_glob(pattern, why);
    let matcher = GlobBuilder::new(pattern).case_insensitive(true).build();
    let matcher = matcher
        .map_err(|error| failed(format!("'{pattern}' is not a pattern: {}", error.kind())))?;
    let matcher = globset::GlobSet::new([matcher]).map_err(|error| failed(error.to_string()))?;
    let mut matches: Vec<NameRef> =
        index.names.iter().filter(|(name, _)| matcher.is_match(name)).map(|(_, it)| *it).collect();
    matches.sort_by_key(|name| match name {
        NameRef::Group(_) => 0,
        NameRef::Host(_) => 1,
        NameRef::Alias(_) => 2,
    });
    Ok(matches.into_iter().flat_map(|name| hosts(index, name)).collect())
}

/// Warns if a new host's name is close to a known one. Any unknown word is a host name, so most
/// typos can only be warned of. A word that differs from a name only in case is refused, since it
/// would reach that target's machine without its settings.
fn check_spelling(index: &Index, name: &str, events: &Events) -> Result<()> {
    let Some(near) = near_name(index, name) else { return Ok(()) };
    if near.eq_ignore_ascii_case(name) {
        let msg = format!("'{name}' is not in the inventory, whose names keep their case");
        let hint = format!("did you mean '{near}'? For a new target, write ssh://{name}");
        return Err(Error::new(kind::INVENTORY, msg).hint(hint));
    }
    let msg = format!(
        "'{name}' is not in the inventory, so it is taken as a host name; did you mean '{near}'?"
    );
    events.warn(Warning::new("unknown_target", msg));
    Ok(())
}

/// Returns whether a word is only a name, which says nothing of how a host is reached.
fn is_bare_name(word: &str) -> bool {
    !word.contains([':', '@']) && word != "localhost" && word.parse::<std::net::Ipv4Addr>().is_err()
}

/// Returns the name in the inventory that `name` is probably a typo of.
pub fn near_name(index: &Index, name: &str) -> Option<String> {
    if !is_bare_name(name) {
        return None;
    }
    let written = index
        .names
        .iter()
        .filter(|(_, it)| !matches!(it, NameRef::Host(id) if index.hosts[*id].adhoc));
    closest(name, written.map(|(name, _)| name))
}
