//! Tracks the names that exist at each point of a plan.
//!
//! Each expression of a long plan keeps the names that it can see, so copies must be cheap. A copy
//! is only a count of the entries in a list that all the copies share, and that never shrinks.

use std::sync::{Arc, PoisonError, RwLock};

use indexmap::IndexMap;

/// A set of names, each with a `T`. A copy does not see what is declared after it was made.
#[derive(Clone)]
pub struct VisibleNames<T = ()> {
    declared: Arc<RwLock<IndexMap<String, T>>>,
    /// How many entries of `declared` this copy sees.
    count: usize,
    outer: Option<Arc<Self>>,
}

impl<T> Default for VisibleNames<T> {
    fn default() -> Self {
        Self { declared: Arc::default(), count: 0, outer: None }
    }
}

impl<T: Clone> VisibleNames<T> {
    /// Returns a copy for a nested block, which declares names of its own.
    pub fn inner(&self) -> Self {
        Self { outer: Some(Arc::new(self.clone())), ..Self::default() }
    }

    /// Adds a name, or shadows one, without changing what any other copy sees.
    pub fn declare(&mut self, name: &str, value: T) {
        let mut declared = self.declared.write().unwrap_or_else(PoisonError::into_inner);
        if declared.len() == self.count && !declared.contains_key(name) {
            declared.insert(name.to_owned(), value);
            self.count += 1;
            return;
        }
        // Other copies must go on seeing what they saw.
        drop(declared);
        *self = self.inner();
        self.declare(name, value);
    }

    pub fn get(&self, name: &str) -> Option<T> {
        self.levels().find_map(|level| {
            let declared = level.declared.read().unwrap_or_else(PoisonError::into_inner);
            let (index, _, value) = declared.get_full(name)?;
            (index < level.count).then(|| value.clone())
        })
    }

    pub fn contains(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Returns all the visible names. This copies each, which is costly in a long plan.
    pub fn to_vec(&self) -> Vec<String> {
        let mut names = self.outer.as_ref().map(|outer| outer.to_vec()).unwrap_or_default();
        let declared = self.declared.read().unwrap_or_else(PoisonError::into_inner);
        names.extend(declared.keys().take(self.count).cloned());
        names
    }

    fn levels(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |level| level.outer.as_deref())
    }
}

impl<S: AsRef<str>> FromIterator<S> for VisibleNames {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        let mut visible = Self::default();
        names.into_iter().for_each(|name| visible.declare(name.as_ref(), ()));
        visible
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_sees_only_what_was_declared_before_it_or_in_it() {
        let mut names = VisibleNames::default();
        names.declare("a", 1);
        let mut copy = names.clone();
        names.declare("b", 2);
        assert!(!copy.contains("b"));
        copy.declare("c", 3);
        copy.declare("a", 4);
        assert_eq!(["a", "b", "c"].map(|name| names.get(name)), [Some(1), Some(2), None]);
        assert_eq!(["a", "b", "c"].map(|name| copy.get(name)), [Some(4), None, Some(3)]);
        assert_eq!(names.to_vec(), ["a", "b"]);
    }
}
