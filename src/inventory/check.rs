//! Reads an inventory only to find its errors. No question is asked, and no program is run.

use std::collections::HashSet;
use std::sync::Arc;

use super::expression::{GLOB_CHARACTERS, terms};
use super::index::ALL;
use super::plugins::{UNSET, is_reference};
use super::select::near_name;
use super::{Inputs, Inventory, ansible};
use crate::model::{Diagnostics, Error, Errors, Result, Transport, kind};
use crate::yaml::{Data, Node};

/// The options that no plan can see, and that are often fetched by a plugin.
const CREDENTIALS: [&str; 3] = ["password", "sudo-password", "private-key"];
const MAX_DEPTH: usize = 100;
const UNSUPPORTED_TRANSPORT: &str = "unsupported_transport";

/// Returns whether the tree has a plugin reference that could lead to a question.
pub fn may_ask(node: &Node) -> bool {
    let could_ask =
        |node: &Node| node.get("_plugin").is_some_and(|it| it.as_str() != Some("env_var"));
    !ansible::is_converted(node) && node.find(&could_ask).is_some()
}

/// Returns whether the error only says that a value cannot be had here and now, and not that
/// anything is wrong.
pub fn is_unavailable(error: &Error) -> bool {
    [kind::UNDETERMINED, kind::FILE].contains(&error.kind) || error.details.contains_key(UNSET)
}

impl Inventory {
    /// Reads an inventory for a check, going on past errors. Returns those too; if there are any,
    /// targets may be missing. The plugin host in `inputs` must refuse all its work with
    /// `UNDETERMINED`.
    pub fn load_for_check(mut inputs: Inputs) -> Result<(Self, Errors)> {
        if let Some(document) = &mut inputs.document {
            drop_fetched_credentials(document);
        }
        let mut load_errors = Some(Errors::default());
        let inventory = Self::read(inputs, &mut load_errors)?;
        inventory.resolver.run_no_commands();
        Ok((inventory, load_errors.unwrap_or_default()))
    }

    /// Checks every plugin reference in the `documents`, and every target.
    pub fn inspect(&self, documents: &[&Node], diagnostics: &mut Diagnostics) {
        let mut seen = HashSet::new();
        // To Ansible, `_plugin` is a key like any other.
        for document in documents.iter().filter(|it| !ansible::is_converted(it)) {
            self.inspect_references(document, 0, &mut seen, diagnostics);
        }
        let mut index = self.index();
        let mut unsupported = HashSet::new();
        for id in index.members(ALL) {
            match self.resolver.target(&mut index, id) {
                Ok(target) => {
                    let Transport::Unsupported { name, what } = &target.transport else { continue };
                    if unsupported.insert(name.clone()) {
                        let msg =
                            format!("{} needs {what}, which Volley does not support", target.name);
                        let error = Error::new(kind::UNSUPPORTED, msg).hint(
                            "leave such targets out of selections, or reach them by ssh or winrm",
                        );
                        let place = self.resolver.transport_place(&index, id);
                        diagnostics
                            .warn_from_error(UNSUPPORTED_TRANSPORT, error.at_if(place.as_ref()));
                    }
                }
                Err(error) => match error.details.get(ansible::UNSUPPORTED_CONNECTION) {
                    Some(name) if !unsupported.insert(name.to_string()) => {}
                    Some(_) => diagnostics.warn_from_error(UNSUPPORTED_TRANSPORT, error),
                    None => add_diagnostics(error, diagnostics),
                },
            }
        }
    }

    fn inspect_references(
        &self,
        node: &Node,
        depth: usize,
        seen: &mut HashSet<(String, usize)>,
        diagnostics: &mut Diagnostics,
    ) {
        let inner = match &node.data {
            _ if depth > MAX_DEPTH => return,
            Data::Scalar { .. } => return,
            Data::List(items) => Vec::from_iter(items.iter()),
            Data::Map(map) => map.values().map(|entry| &entry.value).collect(),
        };
        inner.into_iter().for_each(|it| self.inspect_references(it, depth + 1, seen, diagnostics));
        if is_reference(node)
            && seen.insert((node.span.source.name.clone(), node.span.range().start))
        {
            let references = &self.resolver.references;
            match references.check_name(node).and_then(|()| references.resolve_top(node)) {
                Ok(value) => self.inspect_references(&value, depth + 1, seen, diagnostics),
                Err(error) => add_diagnostics(error, diagnostics),
            }
        }
    }

    /// Returns the names in the expressions that look like typos, each with what was probably
    /// meant.
    pub fn misspellings<'a>(&self, expressions: &'a [String]) -> Vec<(&'a str, String)> {
        let index = self.index();
        let is_new =
            |name: &&str| !index.names.contains_key(*name) && !name.contains(GLOB_CHARACTERS);
        let all =
            expressions.iter().flat_map(|it| terms(it, |word| index.names.contains_key(word)));
        let names = all.map(|term| term.text).filter(is_new);
        names.filter_map(|name| Some((name, near_name(&index, name)?))).collect()
    }
}

/// Adds an error from checking an inventory to the diagnostics. A value that is merely unavailable
/// becomes a warning, and one that needs a plugin to run is ignored.
pub fn add_diagnostics(error: Error, diagnostics: &mut Diagnostics) {
    let (unavailable, wrong): (Vec<_>, Vec<_>) =
        error.into_each().into_iter().partition(is_unavailable);
    if let Some((first, others)) = wrong.split_first() {
        diagnostics.errors.add_if_new_place(first.clone().with_others(others.to_vec()));
    }
    for error in unavailable.into_iter().filter(|it| it.kind != kind::UNDETERMINED) {
        diagnostics.warn_from_error("unavailable_value", error);
    }
}

/// Removes the credentials that a plugin would supply, so that the rest of a target can be resolved
/// without them.
fn drop_fetched_credentials(node: &mut Node) {
    let entries = match &mut node.data {
        Data::List(items) => {
            return Arc::make_mut(items).iter_mut().for_each(drop_fetched_credentials);
        }
        Data::Map(entries) => Arc::make_mut(entries),
        Data::Scalar { .. } => return,
    };
    for (key, entry) in entries {
        match (key.as_str(), &mut entry.value.data) {
            ("groups" | "targets", _) => drop_fetched_credentials(&mut entry.value),
            ("config", Data::Map(transports)) => {
                for transport in
                    Arc::make_mut(transports).values_mut().filter(|it| !is_reference(&it.value))
                {
                    let Data::Map(options) = &mut transport.value.data else { continue };
                    Arc::make_mut(options).retain(|name, it| {
                        !CREDENTIALS.contains(&name.as_str())
                            || it.value.find(&is_reference).is_none()
                    });
                }
            }
            _ => {}
        }
    }
}
