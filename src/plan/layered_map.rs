//! A map of variables that is cheap to copy. A plan's variables are copied for each step and each
//! target, so a copy shares the entries, and puts its own changes in a layer above them.

use std::collections::HashMap;
use std::sync::Arc;

/// A map from names to values. Cloning it takes constant time, and a change to one clone is not
/// seen by any other.
#[derive(Clone)]
pub struct LayeredMap<V>(Arc<Layer<V>>);

/// The changes that one map has made since it last shared its entries with another.
struct Layer<V> {
    /// A value of `None` records a removal, and hides the entry of a lower layer.
    entries: HashMap<String, Option<V>>,
    below: Option<Arc<Self>>,
}

impl<V> Default for LayeredMap<V> {
    fn default() -> Self {
        Self(Arc::new(Layer { entries: HashMap::new(), below: None }))
    }
}

impl<V> LayeredMap<V> {
    pub fn get(&self, name: &str) -> Option<&V> {
        let mut layers = std::iter::successors(Some(&*self.0), |layer| layer.below.as_deref());
        layers.find_map(|layer| layer.entries.get(name))?.as_ref()
    }

    pub fn insert(&mut self, name: &str, value: V) {
        self.put(name.to_owned(), Some(value));
    }

    pub fn remove(&mut self, name: &str) {
        if self.get(name).is_some() {
            self.put(name.to_owned(), None);
        }
    }

    /// Changes the top layer in place if no other map shares it, and otherwise starts a new one.
    fn put(&mut self, name: String, entry: Option<V>) {
        if let Some(layer) = Arc::get_mut(&mut self.0) {
            layer.entries.insert(name, entry);
        } else {
            let entries = HashMap::from([(name, entry)]);
            self.0 = Arc::new(Layer { entries, below: Some(self.0.clone()) });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_and_its_original_change_independently() {
        let mut original = LayeredMap::default();
        original.insert("a", 1);
        original.insert("b", 2);
        let mut copy = original.clone();
        copy.remove("a");
        copy.insert("c", 3);
        original.insert("b", 4);
        assert_eq!(["a", "b", "c"].map(|name| original.get(name)), [Some(&1), Some(&4), None]);
        assert_eq!(["a", "b", "c"].map(|name| copy.get(name)), [None, Some(&2), Some(&3)]);
    }

    #[test]
    fn a_removal_stays_in_force_in_later_copies_until_the_name_is_set_again() {
        let mut first = LayeredMap::default();
        first.insert("target", 1);
        let mut second = first.clone();
        second.remove("target");
        let mut third = second.clone();
        third.insert("other", 2);
        assert_eq!(third.get("target"), None);
        third.insert("target", 3);
        assert_eq!(
            [&first, &second, &third].map(|map| map.get("target")),
            [Some(&1), None, Some(&3)]
        );
    }

    #[test]
    fn a_dropped_copy_costs_no_layer() {
        let mut original = LayeredMap::default();
        for number in 0..3 {
            original.clone().insert("own", number);
            original.insert(&number.to_string(), number);
        }
        assert!(original.0.below.is_none());
    }
}
