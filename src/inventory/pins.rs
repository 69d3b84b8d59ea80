//! Keeps a resumed run to the targets that it began with, however the inventory has changed.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::index::{Index, NameRef};
use super::narrow::is_excluded;
use crate::model::{Error, Result, kind};

/// For each name, group and glob, the names of the inventory's targets that it stood for.
pub type Members = IndexMap<String, Vec<String>>;

/// Remembers which targets each word of a selection stood for, so that a resumed run gets the same
/// ones.
#[derive(Clone, Default)]
pub struct Pins {
    /// The members that earlier attempts recorded.
    earlier: Members,
    /// The members that this attempt has found, and has not yet handed to the journal.
    new: Members,
    /// The keys of all the members that this attempt has found.
    recorded_keys: HashSet<String>,
    /// The number of times that a plan has changed a group's members. The same word means something
    /// else after each.
    pub generation: usize,
}

impl Pins {
    pub fn new(earlier: Members) -> Self {
        Self { earlier, ..Self::default() }
    }

    /// Returns the members that have been found since the last call.
    pub fn take_new(&mut self) -> Members {
        std::mem::take(&mut self.new)
    }

    /// Returns whether an earlier attempt selected the target of this name.
    pub fn has_member(&self, name: &str) -> bool {
        self.earlier.values().flatten().any(|member| member == name)
    }
}

/// Returns the hosts that `word` stands for in this run: those that an earlier attempt recorded, or
/// else those that it is `found` to mean now, which are then recorded.
pub fn apply(
    index: &mut Index,
    word: &str,
    found: Option<Result<Vec<usize>>>,
) -> Option<Result<Vec<usize>>> {
    let key = match index.pins.generation {
        0 => word.to_owned(),
        later => format!("{word},{later}"),
    };
    let Some(members) = index.pins.earlier.get(&key).cloned() else {
        if let Some(Ok(found)) = &found
            && !matches!(index.names.get(word), Some(&NameRef::Host(id)) if index.hosts[id].adhoc)
            && index.pins.recorded_keys.insert(key.clone())
        {
            let hosts = found.iter().map(|&id| &index.hosts[id]).filter(|host| !host.adhoc);
            index.pins.new.insert(key, hosts.map(|host| host.name.clone()).collect());
        }
        return found;
    };
    let mut pinned = Vec::new();
    for name in &members {
        match index.names.get(name).copied() {
            Some(NameRef::Host(id)) if !index.hosts[id].adhoc => pinned.push(id),
            _ if is_excluded(index, name) => {}
            _ => {
                let msg =
                    format!("{name} is one of this run's targets, and has left the inventory");
                let hint = format!("put it back, or go on without it: --exclude {name}");
                return Some(Err(Error::new(kind::NOT_RESUMABLE, msg).hint(hint)));
            }
        }
    }
    let found = found.and_then(Result::ok).unwrap_or_default();
    pinned.extend(found.into_iter().filter(|&id| index.hosts[id].adhoc));
    Some(Ok(pinned))
}
