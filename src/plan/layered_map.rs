//! A map of variables that is cheap to copy. A plan's variables are copied for each step and each
//! target, so a copy shares the entries, and puts its own changes in a layer above them.

use std::collections::HashMap;
use std::sync::Arc;

#[derive(Clone)]
pub struct LayeredMap<V>(Arc<Layer<V>>);

struct Layer<V> {
    /// `None` hides an entry of a lower layer.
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
    fn a_copy_and_its_original_change_apart() {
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
    fn a_copy_that_is_gone_costs_no_layer() {
        let mut original = LayeredMap::default();
        for number in 0..3 {
            original.clone().insert("own", number);
            original.insert(&number.to_string(), number);
        }
        assert!(original.0.below.is_none());
    }
}
