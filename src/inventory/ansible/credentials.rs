//! Finds the variables that hold a password or a key, so that they are kept out of every target's
//! `vars`.
//!
//! The whole inventory is searched, since a password that `all` holds is often referred to by only
//! some of the hosts that have it.

use std::collections::{HashMap, HashSet};

use super::store::{VariableStore, VarsFolder};
use super::variables::KEY_DATA;
use crate::inventory::index::Index;
use crate::model::names_a_secret;
use crate::yaml::{Data, Node};

/// Returns whether this is one of Ansible's own variables for a password or a key.
pub fn is_credential(name: &str) -> bool {
    name.starts_with("ansible_") && names_a_secret(name) || KEY_DATA.contains(&name)
}

/// Returns the variables that any credential is made from, directly or through others.
pub fn sources(index: &Index, store: &VariableStore) -> HashSet<String> {
    let mut refers_to: HashMap<String, HashSet<String>> = HashMap::new();
    let mut note = |layer: &Node| {
        for (name, entry) in layer.entries() {
            for source in names_in(&entry.value) {
                refers_to.entry(name.clone()).or_default().insert(source.into());
            }
        }
    };
    let hosts = index.hosts.iter().flat_map(|host| &host.variables);
    hosts.chain(store.written.values()).for_each(|layer| note(layer));
    let folders = store.group_vars.iter().chain(&store.host_vars);
    folders.flat_map(VarsFolder::templated).for_each(|layer| note(&layer));

    let mut pending = Vec::from_iter(refers_to.keys().filter(|name| is_credential(name)));
    let mut found = HashSet::new();
    while let Some(name) = pending.pop() {
        let sources = refers_to.get(name).into_iter().flatten();
        pending.extend(sources.filter(|source| found.insert((*source).clone())));
    }
    found
}

/// Returns the variables whose values the Jinja in a node may pass on.
fn names_in(node: &Node) -> Vec<&str> {
    match &node.data {
        Data::List(items) => items.iter().flat_map(names_in).collect(),
        Data::Map(map) => map.values().flat_map(|entry| names_in(&entry.value)).collect(),
        Data::Scalar { .. } => {
            let text = node.as_str().unwrap_or_default();
            // A `{% set %}` or a `{% for %}` passes a value on under another name.
            let statements = text.split("{%").skip(1).filter(|statement| {
                let keyword = statement.trim_start_matches(['-', '+', ' ']);
                keyword.starts_with("set ") || keyword.starts_with("for ")
            });
            text.split("{{").skip(1).chain(statements).flat_map(operands).collect()
        }
    }
}

/// Returns the variables whose values may end up in that of the expression which `rest` starts
/// with. A variable that only chooses the value, as an index, a condition or a lookup's argument
/// does, is no secret, and plans may need it.
fn operands(mut rest: &str) -> Vec<&str> {
    let mut names = Vec::new();
    let mut previous = "";
    // `depth` counts the open brackets. `choosing_at` is the depth at which the current index,
    // condition or lookup began.
    let mut depth = 0_usize;
    let mut choosing_at = None;
    while let Some(token) = next_token(&mut rest) {
        let follows_a_value = previous.ends_with(|c| is_name_part(c) || ")]".contains(c))
            && !["else", "or", "and"].contains(&previous);
        match token {
            "}" if depth == 0 => break,
            "(" | "[" | "{" => {
                depth += 1;
                let is_lookup = ["lookup", "query", "q"].contains(&previous);
                if token == "[" && follows_a_value || token == "(" && is_lookup {
                    choosing_at.get_or_insert(depth);
                }
            }
            ")" | "]" | "}" => {
                choosing_at.take_if(|at| *at == depth);
                depth = depth.saturating_sub(1);
            }
            "if" => _ = choosing_at.get_or_insert(depth),
            "else" => _ = choosing_at.take_if(|at| *at == depth),
            _ if choosing_at.is_some() || [".", "|"].contains(&previous) => {}
            _ if token.starts_with(is_name_part) && !rest.starts_with('(') => names.push(token),
            _ => {}
        }
        previous = token;
    }
    names
}

fn is_name_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Takes the next word, quoted text or other character from `rest`.
fn next_token<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let text = rest.trim_start();
    let length = match text.chars().next()? {
        quote @ ('\'' | '"') => text[1..].find(quote).map_or(1, |at| at + 2),
        first if is_name_part(first) => text.find(|c| !is_name_part(c)).unwrap_or(text.len()),
        first => first.len_utf8(),
    };
    *rest = &text[length..];
    Some(&text[..length])
}
