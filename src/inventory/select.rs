//! Turns target expressions, as `--targets` takes them, into targets.

use globset::GlobBuilder;
use indexmap::IndexSet;

use super::index::{ALL, Index, Name, check_count};
use super::pins;
use super::uri::without_password;
use crate::model::{Error, Events, Result, Warning, closest, kind};

pub const GLOB_CHARACTERS: [char; 6] = ['*', '?', '[', ']', '{', '}'];
/// Suggestions cost a pass over all names, so a long list of new hosts gets only a few.
const MAX_SUGGESTIONS: usize = 20;

pub fn select<S: AsRef<str>>(
    index: &mut Index,
    expressions: &[S],
    events: &Events,
) -> Result<Vec<usize>> {
    check_count(expressions.iter().flat_map(|expression| pieces(expression.as_ref())).count())?;
    let mut selected = IndexSet::new();
    let mut suggestions = 0..MAX_SUGGESTIONS;
    for piece in expressions.iter().flat_map(|expression| pieces(expression.as_ref())) {
        let name = without_password(piece);
        let found = find(index, &name).map(|found| {
            let (mut found, is_glob) = (found?, is_glob(index, &name));
            found.retain(|&id| !(is_glob && index.hosts[id].tentative));
            if found.is_empty() && is_glob {
                let error = bad_glob(&name, format!("no target matches '{name}'"));
                return Err(error.hint_if(colon_hint(index, &name)));
            }
            Ok(found)
        });
        match pins::apply(index, &name, found) {
            Some(found) => selected.extend(found?),
            None => {
                if suggestions.next().is_some() {
                    warn_if_misspelt(index, &name, events);
                }
                let id =
                    index.refer(piece, None).map_err(|it| it.hint_if(colon_hint(index, &name)))?;
                let host = &mut index.hosts[id];
                (host.adhoc, host.tentative, host.groups) = (true, true, vec![ALL]);
                selected.insert(id);
            }
        }
    }
    Ok(selected.into_iter().collect())
}

/// The same selection on one line, with no passwords. Once selected, a target keeps its own.
pub fn canonical<S: AsRef<str>>(expressions: &[S]) -> String {
    let all = expressions.iter().flat_map(|expression| pieces(expression.as_ref()));
    all.map(without_password).collect::<Vec<_>>().join(",")
}

/// Cuts at commas and white space, except inside brackets and braces.
pub fn pieces(expression: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    let cut = move |c: char| {
        match c {
            '[' | '{' => depth += 1,
            ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && (c == ',' || c.is_whitespace())
    };
    expression.split(cut).filter(|piece| !piece.is_empty())
}

fn hosts(index: &Index, name: Name) -> Vec<usize> {
    match name {
        Name::Group(group) => index.members(group),
        Name::Host(host) | Name::Alias(host) => vec![host],
    }
}

/// The targets that a name or a glob stands for. A word that is neither gives `None`.
pub fn find(index: &Index, name: &str) -> Option<Result<Vec<usize>>> {
    match index.names.get(name) {
        Some(&known) => Some(Ok(hosts(index, known))),
        None => is_glob(index, name).then(|| glob(index, name)),
    }
}

fn is_glob(index: &Index, name: &str) -> bool {
    let bracketed = name.rsplit('@').next().and_then(|it| it.strip_prefix('[')?.split_once(']'));
    let is_address = bracketed.is_some_and(|(it, _)| it.parse::<std::net::Ipv6Addr>().is_ok());
    name.contains(GLOB_CHARACTERS)
        && !name.contains("://")
        && !is_address
        && !index.names.contains_key(name)
}

/// For a name that has failed, and looks like Ansible's `web:db` or `all:!db`.
pub fn colon_hint(index: &Index, name: &str) -> Option<String> {
    let is_selection = |part: &str| {
        part.starts_with(['!', '&']) || part.contains('*') || index.names.contains_key(part)
    };
    let hint = "a colon does not join selections: use commas, --exclude for ! and --limit for &";
    name.split_once(':').filter(|(_, rest)| rest.split(':').all(is_selection)).map(|_| hint.into())
}

fn bad_glob(pattern: &str, why: String) -> Error {
    let hint = if pattern.contains('[') && pattern.contains("::") {
        "an IPv6 address needs a scheme: ssh://[::1]:22"
    } else if pattern.starts_with("{{") && pattern.ends_with("}}") {
        "`{{ }}` is filled in only in a plan that has the line `syntax: jinja`"
    } else {
        "`volley inventory show` lists the targets, and `volley group show` the groups"
    };
    Error::new(kind::WILDCARD, why).hint(hint)
}

fn glob(index: &Index, pattern: &str) -> Result<Vec<usize>> {
    let failed = |why| bad_glob(pattern, why);
    let matcher = GlobBuilder::new(pattern).case_insensitive(true).build();
    let matcher = matcher
        .map_err(|error| failed(format!("'{pattern}' is not a pattern: {}", error.kind())))?;
    let matcher = globset::GlobSet::new([matcher]).map_err(|error| failed(error.to_string()))?;
    let mut matches: Vec<Name> =
        index.names.iter().filter(|(name, _)| matcher.is_match(name)).map(|(_, it)| *it).collect();
    matches.sort_by_key(|name| match name {
        Name::Group(_) => 0,
        Name::Host(_) => 1,
        Name::Alias(_) => 2,
    });
    Ok(matches.into_iter().flat_map(|name| hosts(index, name)).collect())
}

/// Any unknown word is a host name, so a typing mistake can only be warned of.
fn warn_if_misspelt(index: &Index, name: &str, events: &Events) {
    if let Some(near) = near_name(index, name) {
        let msg = format!(
            "'{name}' is not in the inventory, so it is taken as a host name; did you mean \
             '{near}'?"
        );
        events.warn(Warning::new("unknown_target", msg));
    }
}

pub fn near_name(index: &Index, name: &str) -> Option<String> {
    if name.contains([':', '@'])
        || name == "localhost"
        || name.parse::<std::net::Ipv4Addr>().is_ok()
    {
        return None;
    }
    let written = index
        .names
        .iter()
        .filter(|(_, it)| !matches!(it, Name::Host(id) if index.hosts[*id].adhoc));
    closest(name, written.map(|(name, _)| name))
}
