//! Keeps the answers of `get_targets`, which a plan may ask for once for each of its targets.
//!
//! Whatever changes a target, a name or a group's members must call `LookUpCache::clear`.

use std::collections::HashMap;

use super::Inventory;
use crate::model::{LONG_COLLECTION, List, Result, Value};

/// The cache holds this many targets and names for each name in the inventory.
const SIZE_PER_NAME: usize = 16;

/// The lists that look-ups have returned since the inventory last changed.
#[derive(Clone, Default)]
pub struct LookUpCache {
    lists: HashMap<Query, List>,
    /// How many targets and names `lists` holds.
    size: usize,
    /// How often the cache has been cleared.
    generation: usize,
}

/// What a look-up was asked for.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Query {
    Names(Vec<String>),
    /// A long list or a large set of results, by its id.
    Many(u64),
}

impl LookUpCache {
    pub fn clear(&mut self) {
        *self = Self { generation: self.generation + 1, ..Self::default() };
    }

    fn insert(&mut self, query: Query, targets: List, max_size: usize) {
        if self.size > max_size {
            self.clear();
        }
        self.size += 1 + targets.len();
        if let Query::Names(names) = &query {
            self.size += names.len();
        }
        self.lists.insert(query, targets);
    }
}

impl Inventory {
    /// Does as `look_up` for a plan's value, and returns the same list until the inventory changes.
    /// `names` returns the expressions that `spec` stands for.
    pub fn look_up_list(
        &self,
        spec: &Value,
        names: impl Fn() -> Result<Vec<String>>,
    ) -> Result<List> {
        let id = match spec {
            Value::Array(items) if items.is_long() => Some(items.id()),
            Value::ResultSet(set) if set.results().len() >= LONG_COLLECTION => set.id(),
            _ => None,
        };
        let query = id.map_or_else(|| names().map(Query::Names), |id| Ok(Query::Many(id)))?;
        let generation = {
            let cache = &self.index().look_ups;
            if let Some(targets) = cache.lists.get(&query) {
                return Ok(targets.clone());
            }
            cache.generation
        };
        let targets = List::from_iter(self.look_up(&names()?)?.into_iter().map(Value::Target));
        let mut index = self.index();
        // A look-up that has itself added a target may have another answer the next time.
        if index.look_ups.generation == generation {
            let max_size = SIZE_PER_NAME * index.names.len();
            index.look_ups.insert(query, targets.clone(), max_size);
        }
        Ok(targets)
    }
}
