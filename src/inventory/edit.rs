//! The changes that a plan makes to the inventory. They last until the run ends.
//!
//! None of their data is searched for plugin references, since it may have come from a target.

use std::sync::Arc;

use indexmap::IndexMap;

use super::index::{ALL, Host, Index, NameRef};
use super::plugins::is_reference;
use super::uri::Uri;
use super::{Inventory, options, sensitive};
use crate::model::{
    Error, Hash, Json, JsonMap, Result, Target, Unknown, Value, did_you_mean, kind,
};

/// All the changes that plans have made to one target's data. They override the inventory's.
#[derive(Clone, Default)]
pub struct Edits {
    pub config: JsonMap,
    vars: Hash,
    facts: JsonMap,
    unknown_facts: Vec<UnknownFact>,
    /// Whether each feature has been turned on or off.
    features: IndexMap<String, bool>,
}

/// The name of a fact whose value is not known, or `None` for all the facts, with the reason.
pub type UnknownFact = (Option<String>, Arc<Unknown>);

/// One change that a plan makes to a target.
pub enum Edit {
    /// Sets a variable.
    Var(String, Value),
    /// Merges these facts into the target's.
    Facts(JsonMap),
    /// Says which facts should have been gathered but are not known, in place of any earlier list.
    UnknownFacts(Vec<UnknownFact>),
    /// Turns a feature on or off.
    Feature(String, bool),
    /// Merges this into the target's `config`.
    Config(JsonMap),
    /// Adds the target to a group.
    Join(String),
    /// Removes the target from a group and its subgroups.
    Leave(String),
    /// Gives the target a further name.
    Alias(String),
}

impl Edits {
    pub fn is_empty(&self) -> bool {
        self.config.is_empty()
            && self.vars.is_empty()
            && self.facts.is_empty()
            && self.unknown_facts.is_empty()
            && self.features.is_empty()
    }

    /// Applies the changes to variables, facts and features. Those to `config` are applied when the
    /// transport is resolved.
    pub fn apply(&self, target: &mut Target) {
        target.vars.extend(self.vars.iter().map(|(name, value)| (name.clone(), value.to_json())));
        overlay(&mut target.facts, self.facts.clone());
        let is_replaced = |path: &[String]| match path {
            [field, name, ..] if field == "vars" => self.vars.contains_key(name),
            [field, keys @ ..] if field == "facts" => is_overlaid(&self.facts, keys),
            _ => false,
        };
        target.unreadable.retain(|(path, _)| !is_replaced(path));
        target.sensitive.retain(|(path, _)| !is_replaced(path));
        for (name, value) in &self.vars {
            let path = || vec!["vars".to_owned(), name.clone()];
            target.unreadable.extend(value.find_unknown().map(|unknown| (path(), unknown)));
            sensitive::collect(path(), value, &mut target.sensitive);
        }
        for (name, unknown) in &self.unknown_facts {
            let path = ["facts".to_owned()].into_iter().chain(name.clone());
            target.unreadable.push((path.collect(), unknown.clone()));
        }
        target.features.retain(|feature| !self.features.contains_key(feature));
        target.features.extend(
            self.features.iter().filter(|(_, is_on)| **is_on).map(|(name, _)| name.clone()),
        );
    }
}

/// Returns whether `overlay` would replace the value that the keys lead to.
fn is_overlaid(above: &JsonMap, keys: &[String]) -> bool {
    let Some((key, rest)) = keys.split_first() else { return true };
    match above.get(key) {
        Some(Json::Object(inner)) => is_overlaid(inner, rest),
        found => found.is_some(),
    }
}

/// Merges `above` into `below`, at every level.
fn overlay(below: &mut JsonMap, above: JsonMap) {
    for (key, value) in above {
        match (below.entry(key).or_insert(Json::Null), value) {
            (Json::Object(below), Json::Object(above)) => overlay(below, above),
            (slot, value) => *slot = value,
        }
    }
}

impl Inventory {
    /// Creates a target for a plan. It replaces any target of that name, but stays in that target's
    /// groups.
    pub fn create(
        &self,
        name: Option<&str>,
        uri: Option<&str>,
        config: JsonMap,
    ) -> Result<Arc<Target>> {
        let unnamed = || {
            Error::new(kind::INVENTORY, "a target needs a 'name' or a 'uri'")
                .hint("add uri => HOST")
        };
        let mut index = self.index();
        index.misleading_certnames.refuse(uri.or(name).as_slice())?;
        let address = uri.map(|uri| Uri::parse(uri, None)).transpose()?;
        // A target with a `config` may be a remote one, whose address only its tasks interpret.
        if let Some(address) = &address
            && config.is_empty()
        {
            address.require_host()?;
        }
        index.look_ups.clear();
        let known = index.hosts.len();
        let id = index.host(name.or(uri).ok_or_else(unnamed)?)?;
        let Host { name, aliases, groups, adhoc, tentative, .. } =
            std::mem::take(&mut index.hosts[id]);
        index.hosts[id] = Host {
            name,
            uri: address,
            aliases,
            groups,
            adhoc: adhoc || id == known,
            tentative,
            ..Host::default()
        };
        index.confirm(id);
        index.add_member(id, ALL);
        Arc::make_mut(&mut index.hosts[id].edits).config = self.checked(config)?;
        self.resolver.target(&mut index, id)
    }

    /// Applies one change, and returns the target as it is afterwards.
    pub fn edit(&self, target: &Target, edit: Edit) -> Result<Arc<Target>> {
        let mut index = self.index();
        let id = index.refer(&target.name, None)?;
        index.look_ups.clear();
        let edits = Arc::make_mut(&mut index.hosts[id].edits);
        match edit {
            Edit::Var(name, value) => {
                edits.vars.insert(name, value);
            }
            Edit::Facts(facts) => overlay(&mut edits.facts, facts),
            Edit::UnknownFacts(facts) => edits.unknown_facts = facts,
            Edit::Feature(name, is_on) => {
                edits.features.insert(name, is_on);
            }
            Edit::Config(config) => overlay(&mut edits.config, self.checked(config)?),
            Edit::Alias(alias) => {
                index.claim(&alias, NameRef::Alias(id))?;
                index.hosts[id].aliases.push(alias);
            }
            Edit::Join(group) => {
                let group = find_group(&index, &group)?;
                index.add_member(id, group);
                index.pins.generation += 1;
            }
            Edit::Leave(group) => leave(&mut index, id, &group)?,
        }
        index.hosts[id].resolved = None;
        self.resolver.target(&mut index, id)
    }

    /// Returns a plan's `config` if it is valid and holds no plugin reference.
    fn checked(&self, config: JsonMap) -> Result<JsonMap> {
        let node = self.resolver.node(config.clone().into());
        if node.find(&is_reference).is_some() {
            return Err(Error::new(kind::INVENTORY, "this configuration holds a plugin reference")
                .hint("pass it through resolve_references first"));
        }
        options::check_config(&node, &self.resolver.events).map(|()| config)
    }

    /// Returns the latest version of a target, which a plan may have edited since it was selected.
    pub fn current(&self, target: &Arc<Target>) -> Arc<Target> {
        let index = self.index();
        let Some(&NameRef::Host(id)) = index.names.get(&target.name) else { return target.clone() };
        index.hosts[id].resolved.clone().unwrap_or_else(|| target.clone())
    }

    /// Returns a target's variables. Those that a plan has set are as it gave them, secrets
    /// included.
    pub fn vars(&self, target: &Arc<Target>) -> Hash {
        let current = self.current(target);
        let index = self.index();
        let edited = match index.names.get(&target.name) {
            Some(&NameRef::Host(id)) => index.hosts[id].edits.vars.clone(),
            _ => Hash::new(),
        };
        let Some(Value::Hash(mut vars)) = current.member("vars") else { return edited };
        vars.extend(edited);
        vars
    }

    /// Returns the name of a target's transport and its options, with passwords in clear text.
    pub fn configuration(&self, target: &Target) -> Result<(String, Json)> {
        let mut index = self.index();
        let id = index.refer(&target.name, None)?;
        self.resolver.configuration(&index, id).map(|it| (it.transport, it.options.to_json()))
    }

    /// Resolves every plugin reference in the data, with sensitive values in clear text.
    pub fn resolve_references(&self, data: Json) -> Result<Json> {
        self.resolver.references.resolve(&self.resolver.node(data)).map(|node| node.to_json())
    }

    /// Like `resolve_references`, but a sensitive value is a `Sensitive`.
    pub fn resolve_references_for_plan(&self, data: Json) -> Result<Value> {
        self.resolver.references.resolve(&self.resolver.node(data)).map(|node| node.to_value())
    }
}

fn find_group(index: &Index, name: &str) -> Result<usize> {
    let Some(&NameRef::Group(group)) = index.names.get(name) else {
        let hint = did_you_mean(
            name,
            index.groups.iter().map(|it| &it.name),
            "add it to the inventory, with `targets: []`",
        );
        return Err(Error::new(kind::INVENTORY, format!("there is no group '{name}'")).hint(hint));
    };
    Ok(group)
}

/// Removes a target from the group called `name`, and from its subgroups.
fn leave(index: &mut Index, host: usize, name: &str) -> Result<()> {
    let group = find_group(index, name)?;
    if group == ALL {
        return Err(Error::new(kind::INVENTORY, "no target can leave the group all")
            .hint("leave it out of the selection instead"));
    }
    for group in index.family(group) {
        index.groups[group].members.retain(|member| *member != host);
        index.hosts[host].groups.retain(|other| *other != group);
    }
    if index.hosts[host].groups.is_empty() {
        index.add_member(host, ALL);
    }
    index.pins.generation += 1;
    Ok(())
}
