//! What can be told of a plan's targets before it runs.
//!
//! Selecting from the inventory itself runs plugins, adds targets, gives warnings, and pins the
//! members of groups for the journal. So unless a run is certain to make the same selection, this
//! selects from a copy. It gives stand-ins for targets, in which whatever a plugin would supply, or a
//! plan may have changed, is unknown.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::expression::{has_operators, pieces};
use super::index::{ALL, Index, NameRef};
use super::{Inventory, select};
use crate::model::{Events, List, Target, Transport, Unknown, Value};

/// The members of a target that are known only once its connection has been resolved.
const CONNECTION_MEMBERS: [&str; 6] = ["host", "port", "user", "transport", "protocol", "features"];

const MAX_KEPT_LOOK_UPS: usize = 64;

/// What the steps up to some point of a plan may have done to the inventory.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct InventoryChanges {
    /// Whether any target may have other facts or features.
    pub facts: bool,
    /// The variables that may have been set, for any target.
    pub vars: BTreeSet<String>,
    /// Whether a target may have joined `all`, by being selected.
    pub new_targets: bool,
    /// Whether groups, settings or any variable may have changed, so that nothing is known.
    pub anything: bool,
}

impl InventoryChanges {
    pub fn join(&mut self, other: &Self) {
        self.facts |= other.facts;
        self.vars.extend(other.vars.iter().cloned());
        self.new_targets |= other.new_targets;
        self.anything |= other.anything;
    }

    /// Returns whether any target that the inventory lists may have other data than it has there.
    pub fn touch_data(&self) -> bool {
        self.facts || self.anything || !self.vars.is_empty()
    }
}

/// The targets of an inventory, as they will be at some point of a plan.
pub struct KnownTargets {
    inventory: Arc<Inventory>,
    /// Whether a run is about to start. What it has resolved so far is then final.
    is_for_run: bool,
    /// Whether the inventory has all its targets, which it lacks if a plugin would supply some.
    is_complete: bool,
    state: Mutex<State>,
}

/// The parts of `KnownTargets` that change.
#[derive(Default)]
struct State {
    /// The copy of the inventory's index, once it has been needed.
    index: Option<Index>,
    changes: InventoryChanges,
    /// The stand-ins for the present `changes`, by their names.
    stand_ins: HashMap<String, Arc<Target>>,
    /// The long answers of `look_up` for the present `changes`. A template that is tried for each
    /// target must get the same list each time, or all that is worked out from it is done again.
    look_ups: HashMap<Vec<String>, List>,
}

impl KnownTargets {
    pub fn new(inventory: Arc<Inventory>, is_for_run: bool, is_complete: bool) -> Self {
        Self { inventory, is_for_run, is_complete, state: Mutex::default() }
    }

    pub fn changes(&self) -> InventoryChanges {
        self.state().changes.clone()
    }

    /// Records what a step may do to the inventory.
    pub fn allow_for(&self, changes: &InventoryChanges) {
        let mut state = self.state();
        let before = state.changes.clone();
        state.changes.join(changes);
        if state.changes != before {
            state.stand_ins.clear();
            state.look_ups.clear();
        }
    }

    /// Records that a step selects these targets, or with `None` some that are not known.
    pub fn allow_for_selection(&self, expressions: Option<&[String]>) {
        let are_listed = expressions.is_some_and(|expressions| {
            let index = self.inventory.index();
            let is_listed = |word| match index.names.get(word) {
                Some(&NameRef::Host(id)) => !index.hosts[id].tentative,
                other => other.is_some(),
            };
            expressions.iter().flat_map(|it| pieces(it)).all(is_listed)
        });
        let mut state = self.state();
        if !are_listed && !std::mem::replace(&mut state.changes.new_targets, true) {
            state.look_ups.clear();
        }
    }

    /// Returns targets that a step with this selection is sure to have. It may have more. Before a
    /// run, call this only for a step that the run is certain to come to.
    pub fn select(&self, expressions: &[String], in_rollout: bool) -> Option<Vec<Arc<Target>>> {
        // A group that a `!` takes away may have members that are not known.
        if !self.is_complete && has_operators(expressions) {
            return None;
        }
        if self.is_for_run {
            return self.select_as_run(expressions, in_rollout);
        }
        self.find(|index, _| {
            let mut selected = select::select(index, expressions, &Events::discarded()).ok()?;
            let is_alone = selected.len() == 1;
            // An address is dropped from a selection that has the same machine by its name.
            selected.retain(|&id| !index.hosts[id].adhoc || (is_alone && self.is_complete));
            Some(selected)
        })
    }

    /// Selects from the inventory itself, so that every flag which narrows the run applies.
    fn select_as_run(&self, expressions: &[String], in_rollout: bool) -> Option<Vec<Arc<Target>>> {
        let State { changes, stand_ins, .. } = &mut *self.state();
        if changes.anything || !self.is_complete {
            return None;
        }
        // A plugin might read a file that an earlier step is yet to write.
        let run_plugins = false;
        let selected = if in_rollout {
            self.inventory.delegates(expressions, run_plugins)
        } else {
            self.inventory.preview_with(expressions, run_plugins)
        };
        let as_changed = |target: Arc<Target>| {
            let entry = stand_ins.entry(target.name.clone());
            entry.or_insert_with(|| with_changes(&target, changes)).clone()
        };
        Some(selected.ok()?.into_iter().map(as_changed).collect())
    }

    /// Returns exactly the targets that `get_targets` will, if that can be told.
    pub fn look_up(&self, expressions: &[String]) -> Option<List> {
        if let Some(targets) = self.state().look_ups.get(expressions) {
            return Some(targets.clone());
        }
        let found = self.find(|index, changes| {
            let is_fixed =
                |word| index.names.get(word).is_some_and(|it| *it != NameRef::Group(ALL));
            let may_grow = self.is_for_run
                && changes.new_targets
                && !expressions.iter().flat_map(|it| pieces(it)).all(is_fixed);
            if may_grow || !self.is_complete {
                return None;
            }
            let found = select::select(index, expressions, &Events::discarded()).ok()?;
            found.iter().all(|&id| !index.hosts[id].adhoc).then_some(found)
        })?;
        let targets = List::from_iter(found.into_iter().map(Value::Target));
        let look_ups = &mut self.state().look_ups;
        if targets.is_long() && look_ups.len() < MAX_KEPT_LOOK_UPS {
            look_ups.insert(expressions.to_vec(), targets.clone());
        }
        Some(targets)
    }

    /// Returns every target that the inventory lists, unless it may have others too.
    pub fn all(&self) -> Option<Vec<Arc<Target>>> {
        self.find(|index, _| {
            let listed = (0..index.hosts.len()).filter(|&id| !index.hosts[id].adhoc);
            self.is_complete.then(|| listed.collect())
        })
    }

    /// Returns the stand-ins of the hosts that `choose` picks from the copy of the index.
    fn find(
        &self,
        choose: impl FnOnce(&mut Index, &InventoryChanges) -> Option<Vec<usize>>,
    ) -> Option<Vec<Arc<Target>>> {
        let State { index, changes, stand_ins, .. } = &mut *self.state();
        if changes.anything {
            return None;
        }
        let index = index.get_or_insert_with(|| self.inventory.index().clone());
        let ids = choose(index, changes)?;
        let stand_in = |id: usize| {
            let entry = stand_ins.entry(index.hosts[id].name.clone());
            entry.or_insert_with(|| self.as_written(index, id, changes)).clone()
        };
        Some(ids.into_iter().map(stand_in).collect())
    }

    fn as_written(&self, index: &Index, id: usize, changes: &InventoryChanges) -> Arc<Target> {
        let host = &index.hosts[id];
        let mut members = match &host.resolved {
            Some(target) if self.is_for_run || index.ansible.is_some() => {
                return with_changes(target, changes);
            }
            // A check has resolved `env_var` too, but a run will have an environment of its own. So
            // the vars and the facts are read again.
            Some(target) => members_of(target, &CONNECTION_MEMBERS),
            None => Vec::from(CONNECTION_MEMBERS.map(|name| (name, Unknown::not_tried().into()))),
        };
        let resolver = &self.inventory.resolver;
        let (vars, unreadable) = resolver.written_vars(index, id, !self.is_for_run);
        members.extend([("vars", vars), ("facts", resolver.written_facts(index, id))]);
        let target = Target {
            uri: host.uri.as_ref().map(|uri| uri.text.clone()),
            aliases: host.aliases.clone(),
            groups: index.groups_of(id).iter().map(|group| group.name.clone()).collect(),
            unreadable,
            ..stand_in(&host.name, members)
        };
        hide_changes(target, changes)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns a resolved target, or a stand-in for it if a plan may have changed it.
fn with_changes(target: &Arc<Target>, changes: &InventoryChanges) -> Arc<Target> {
    if !changes.touch_data() {
        return target.clone();
    }
    let names = [&CONNECTION_MEMBERS[..], &["uri", "target_alias", "groups", "vars", "facts"]];
    hide_changes(stand_in(&target.name, members_of(target, &names.concat())), changes)
}

fn members_of(target: &Target, names: &[&'static str]) -> Vec<(&'static str, Value)> {
    names.iter().filter_map(|name| Some((*name, target.member(name)?))).collect()
}

/// Makes a target that cannot be acted on, and whose members have these values.
fn stand_in(name: &str, members: Vec<(&str, Value)>) -> Target {
    let transport = Transport::Unsupported { name: String::new(), what: "a run".into() };
    Target {
        adhoc: false,
        // Any of them may hold a secret, and `Target::member` puts these in the fields' place.
        sensitive: members.into_iter().map(|(name, value)| (vec![name.into()], value)).collect(),
        ..Target::bare(name.to_owned(), transport)
    }
}

/// Makes unknown all that a plan may have changed.
fn hide_changes(mut target: Target, changes: &InventoryChanges) -> Arc<Target> {
    let vars = changes.vars.iter().map(|name| vec!["vars".to_owned(), name.clone()]);
    let gathered = ["facts", "features"].into_iter().filter(|_| changes.facts);
    let paths = vars.chain(gathered.map(|name| vec![name.to_owned()]));
    target.unreadable.extend(paths.map(|path| (path, Arc::new(Unknown::not_tried()))));
    Arc::new(target)
}
