//! Lists the names that an inventory spells out, for a shell to complete. Nothing is resolved, so no
//! plugin runs, and what one would supply is left out.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;

use super::ansible::{self, Vault};
use super::index::NameRef;
use super::plugins::is_reference;
use super::uri::without_password;
use crate::model::{Events, Source, Value, Workstation};
use crate::yaml::{Data, Document, Node};

/// The names in an inventory, each with what it names: `group`, `target` or `alias`.
pub type Names = IndexMap<String, &'static str>;

/// Returns the names in an inventory of either tool. `project` is the project's folder. A file that
/// cannot be read, or is encrypted, has none.
pub fn names_in_file(file: &Path, project: &Path, workstation: &Arc<Workstation>) -> Option<Names> {
    // Opening a pipe or a terminal could wait, and would take what is meant for another reader.
    if !file.is_file() && !file.is_dir() {
        return None;
    }
    let events = Events::discarded();
    let vault = Arc::new(Vault::locked(workstation));
    let document = ansible::read_either(file, &vault, &events).ok()?;
    if !ansible::is_converted(&document) {
        return Some(names_in_document(&document));
    }
    let evaluate_nothing: ansible::EvaluateJinja = |_, _, _| Ok(Value::Null);
    let index =
        ansible::index(document, project, workstation, evaluate_nothing, vault, &events).ok()?;
    let noun = |meaning| if let NameRef::Group(_) = meaning { "group" } else { "target" };
    Some(index.names.into_iter().map(|(name, meaning)| (name, noun(meaning))).collect())
}

/// Returns the names in the text of one of Bolt's inventories.
pub fn names_in_text(text: &str) -> Option<Names> {
    Some(names_in_document(&Document::read(&Source::new("", text)).ok()?.root))
}

fn names_in_document(document: &Node) -> Names {
    let mut names = Names::from([("all".to_owned(), "group")]);
    add_group(document, &mut names);
    names
}

fn add_group(group: &Node, names: &mut Names) {
    let add = |names: &mut Names, name: Option<&Node>, noun| {
        if let Some(name) = name.and_then(Node::as_str) {
            names.entry(without_password(name)).or_insert(noun);
        }
    };
    for target in items(group.get("targets")) {
        add(names, target.get("name").or(target.get("uri")).or(Some(target)), "target");
        for alias in items(target.get("alias")) {
            add(names, Some(alias), "alias");
        }
    }
    for inner in items(group.get("groups")) {
        add(names, inner.get("name"), "group");
        add_group(inner, names);
    }
}

/// Returns the items of a list and of the lists in it, or a lone value, without plugin references.
fn items(node: Option<&Node>) -> Vec<&Node> {
    match node {
        Some(Node { data: Data::List(list), .. }) => {
            list.iter().flat_map(|item| items(Some(item))).collect()
        }
        other => Vec::from_iter(other.filter(|node| !is_reference(node))),
    }
}
