//! Combines layers of data, strongest first. A reference that a stronger layer overrides is
//! never resolved, so nobody is asked for a password that will not be used.

use std::borrow::Cow;

use super::plugins::{References, endless_references};
use crate::model::Result;
use crate::yaml::{Data, Entry, Map, Node};

const MAX_DEPTH: usize = 100;

/// How deeply the maps of several layers are combined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MergeRule {
    /// Maps combine at every level.
    Deep,
    /// Maps combine at every level, and a null counts as no value.
    DeepWithoutNulls,
    /// Only the top-level keys combine.
    Shallow,
}

/// Resolves each layer that is a plugin reference, and fails unless all are maps or null.
pub fn maps<'a>(
    references: &References,
    layers: &[&'a Node],
    what: &str,
) -> Result<Vec<Cow<'a, Node>>> {
    let resolve = |layer: &&'a Node| {
        let map = references.resolve_top(layer)?;
        map.fields(what)?;
        Ok(map)
    };
    layers.iter().map(resolve).collect()
}

/// Returns the values that the maps have for one key.
pub fn values<'a>(maps: &'a [impl AsRef<Node>], key: &str) -> Vec<&'a Node> {
    maps.iter().filter_map(|map| Some(&map.as_ref().as_map()?.get(key)?.value)).collect()
}

/// Merges the layers, of which the first is the strongest. Returns `None` if none has a value.
pub fn merge(references: &References, layers: &[&Node], rule: MergeRule) -> Result<Option<Node>> {
    merge_at(references, layers, rule, 0)
}

/// Merges layers that must all be maps.
pub fn merge_maps(
    references: &References,
    layers: &[&Node],
    what: &str,
    rule: MergeRule,
) -> Result<Option<Node>> {
    let maps = maps(references, layers, what)?;
    merge(references, &Vec::from_iter(maps.iter().map(AsRef::as_ref)), rule)
}

fn merge_at(
    references: &References,
    layers: &[&Node],
    rule: MergeRule,
    depth: usize,
) -> Result<Option<Node>> {
    let mut maps: Vec<Cow<Node>> = Vec::new();
    for layer in layers {
        if depth > MAX_DEPTH {
            return Err(endless_references(layer));
        }
        let node = references.resolve_top(layer)?;
        if node.is_null() && (depth == 0 || rule == MergeRule::DeepWithoutNulls) {
            continue;
        }
        if node.as_map().is_some() && (depth == 0 || rule != MergeRule::Shallow) {
            maps.push(node);
        } else if maps.is_empty() {
            return references.resolve(&node).map(Some);
        }
    }
    let Some(strongest) = maps.first() else { return Ok(None) };
    let mut merged = Map::new();
    for (name, entry) in maps.iter().rev().flat_map(|map| map.entries()) {
        if !merged.contains_key(name)
            && let Some(value) = merge_at(references, &values(&maps, name), rule, depth + 1)?
        {
            merged.insert(name.clone(), Entry { key: entry.key.clone(), value });
        }
    }
    Ok(Some(Node { data: Data::map(merged), span: strongest.span.clone() }))
}
