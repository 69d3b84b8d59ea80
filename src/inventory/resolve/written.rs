//! Reads a host's vars and facts as far as they are written out. What a plugin would supply is
//! unknown, and no plugin runs for it.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Resolver, data_layers};
use crate::inventory::ansible::Variables;
use crate::inventory::index::Index;
use crate::inventory::merge::{MergeRule, merge_maps, values};
use crate::inventory::plugins::is_reference;
use crate::model::{Hash, Unknown, Value};
use crate::yaml::{Data, Node};

/// The parts of a target's data that cannot be read, as `Target::unreadable` holds them.
type UnreadableParts = Vec<(Vec<String>, Arc<Unknown>)>;

fn unknown() -> Value {
    Unknown::not_tried().into()
}

impl Resolver {
    /// Returns a host's vars. With `reads_yaml`, the files of the plugin `yaml` count as written out,
    /// as they do everywhere in `volley check`.
    pub fn written_vars(
        &self,
        index: &Index,
        id: usize,
        reads_yaml: bool,
    ) -> (Value, UnreadableParts) {
        match Variables::of(index, id, &self.workstation) {
            Ok(Some(variables)) => {
                let (vars, unreadable) = variables.readable_part();
                let unreadable = unreadable
                    .into_iter()
                    .map(|(path, cause)| (path, Arc::new(Unknown::unreadable(cause))));
                (Value::Hash(vars), unreadable.collect())
            }
            Ok(None) => (self.merge_written_vars(index, id, reads_yaml), Vec::new()),
            Err(_) => (unknown(), Vec::new()),
        }
    }

    /// Returns a host's facts. They are merged at every level, so any reference may decide any fact.
    pub fn written_facts(&self, index: &Index, id: usize) -> Value {
        let layers = data_layers(index, id);
        let layers = values(&layers, "facts");
        if layers.iter().any(|layer| layer.find(&is_reference).is_some()) {
            return unknown();
        }
        match merge_maps(&self.references, &layers, "'facts'", MergeRule::Deep) {
            Ok(Some(facts)) => facts.to_value(),
            Ok(None) => Value::Hash(Hash::new()),
            Err(_) => unknown(),
        }
    }

    fn merge_written_vars(&self, index: &Index, id: usize, reads_yaml: bool) -> Value {
        let layers = data_layers(index, id);
        let mut vars = Hash::new();
        for layer in values(&layers, "vars").into_iter().rev() {
            match self.written_value(layer, reads_yaml) {
                Value::Hash(stronger) => vars.extend(stronger),
                Value::Null => {}
                _ => return unknown(),
            }
        }
        Value::Hash(vars)
    }

    fn written_value(&self, node: &Node, reads_yaml: bool) -> Value {
        match &node.data {
            // A file may name itself, so the references inside one are not followed.
            _ if is_reference(node) => match reads_yaml.then(|| self.read_yaml(node)).flatten() {
                Some(content) => self.written_value(&content, false),
                None => unknown(),
            },
            Data::List(items) => {
                Value::Array(items.iter().map(|it| self.written_value(it, reads_yaml)).collect())
            }
            Data::Map(map) => Value::Hash(Hash::from_iter(
                map.iter()
                    .map(|(key, it)| (key.clone(), self.written_value(&it.value, reads_yaml))),
            )),
            Data::Scalar { .. } => node.to_value(),
        }
    }

    /// Returns the content of the file that a reference to `yaml` spells out the path of.
    fn read_yaml<'n>(&self, reference: &'n Node) -> Option<Cow<'n, Node>> {
        let is_plain = reference.get("_plugin")?.as_str() == Some("yaml")
            && reference.get("filepath")?.as_str().is_some();
        is_plain.then(|| self.references.resolve_top(reference).ok())?
    }
}
