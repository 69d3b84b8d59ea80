//! Builds the index of groups and hosts from a converted Ansible inventory.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;

use super::detect::GROUP_KEYS;
use super::read::{FOLDER, PARTS};
use super::store::{VARS_FOLDERS, VariableStore, VarsFolder};
use super::{EvaluateJinja, Vault, ignored_settings, map_node, pair, pattern};
use crate::inventory::index::{ALL, Group, Index, NameRef};
use crate::inventory::load::{MAX_GROUP_DEPTH, invalid};
use crate::model::{Error, Events, Json, MAX_VALUES, Result, Span, Warning, Workstation, kind};
use crate::yaml::{self, Data, Entry, Map, Node};

/// The id of Ansible's group `ungrouped`.
const UNGROUPED: usize = 1;
const PRIORITY: &str = "ansible_group_priority";
/// The most warnings that are shown. Finding each one's line takes a pass over the file.
const MAX_WARNINGS: usize = 20;

/// Builds the index from a document for which `is_converted` holds.
pub fn index(
    document: Node,
    project: &Path,
    workstation: &Workstation,
    evaluate_jinja: EvaluateJinja,
    vault: Arc<Vault>,
    events: &Events,
) -> Result<Index> {
    let folder = document.get(FOLDER).and_then(Node::as_str);
    let parents = folder.map(|folder| vars_parents(folder, project, workstation)).transpose()?;
    let parents = parents.unwrap_or_default();
    let mut builder = IndexBuilder::default();
    for name in ["all", "ungrouped"] {
        builder.group(name, &document.span);
    }
    builder.index.claim("all", NameRef::Group(ALL))?;
    let parts = into_map(document).swap_remove(PARTS).map(|entry| entry.value.data);
    let parts = match parts {
        Some(Data::List(parts)) => parts.to_vec(),
        _ => Vec::new(),
    };
    for part in parts {
        for (name, entry) in into_map(part) {
            builder.read_group(&name, entry)?;
        }
    }
    builder.place_hosts();
    builder.rank_groups()?;
    builder.name_groups();
    let IndexBuilder { mut index, drafts, warnings, .. } = builder;
    for warning in warnings.iter().take(MAX_WARNINGS) {
        events.warn(Warning::from_error("ansible_inventory", warning));
    }
    if index.hosts.is_empty() {
        let msg = "the inventory lists no hosts; if it is an export, see what Ansible warned of";
        events.warn(Warning::new("empty_inventory", msg));
        index.missing_because = Some(msg);
    }
    let written = drafts.into_iter().filter(|(_, draft)| !draft.variables.is_empty());
    let written = written.map(|(name, it)| (name, Arc::new(map_node(it.variables, &it.place))));
    let [group_vars, host_vars] =
        VARS_FOLDERS.map(|name| VarsFolder::find_all(name, &parents, &vault, events));
    index.ansible = Some(Arc::new(VariableStore {
        written: written.collect(),
        group_vars,
        host_vars,
        hidden: OnceLock::new(),
        ignored: ignored_settings::find(workstation, events),
        evaluate_jinja,
        vault,
        events: events.clone(),
    }));
    Ok(index)
}

/// Returns the folders in which `group_vars/` and `host_vars/` are looked for, the weakest first.
/// The project and the working directory stand for the folder of Ansible's playbooks.
fn vars_parents(folder: &str, project: &Path, workstation: &Workstation) -> Result<Vec<PathBuf>> {
    let parents = vec![PathBuf::from(folder), project.into(), workstation.cwd.clone()];
    let cwd = &workstation.cwd;
    // Anyone could plant a ProxyCommand there.
    let is_world_writable = cwd.metadata().is_ok_and(|it| it.permissions().mode() & 0o002 != 0);
    let has_variables = VARS_FOLDERS.iter().any(|name| cwd.join(name).is_dir());
    if is_world_writable && has_variables && !parents[..2].contains(cwd) {
        let msg =
            format!("{} has group_vars or host_vars, and is writable by everyone", cwd.display());
        return Err(Error::new(kind::FILE, msg).hint("run `chmod o-w` on it, or work elsewhere"));
    }
    Ok(parents)
}

/// The state of building the index.
#[derive(Default)]
struct IndexBuilder {
    index: Index,
    /// What has been read of each group, by name, in the order of the index's groups.
    drafts: IndexMap<String, GroupDraft>,
    /// The number of times that hosts have been listed in groups, with ranges expanded.
    listings: usize,
    warnings: Vec<Error>,
}

/// What has been read of one group so far. Several sections or files may add to it.
struct GroupDraft {
    /// The place at which the group is first named.
    place: Span,
    variables: Map,
    /// The group's `ansible_group_priority`.
    priority: i64,
    /// The ids of the group's parents, each with the place that makes it one.
    parents: IndexMap<usize, Span>,
}

impl IndexBuilder {
    /// Returns the id of the group of this name, adding the group if it is new.
    fn group(&mut self, name: &str, place: &Span) -> usize {
        self.drafts.get_index_of(name).unwrap_or_else(|| {
            self.index.groups.push(Group { name: name.into(), ..Group::default() });
            let draft = GroupDraft {
                place: place.clone(),
                variables: Map::new(),
                priority: 1,
                parents: IndexMap::new(),
            };
            self.drafts.insert_full(name.into(), draft).0
        })
    }

    fn read_group(&mut self, name: &str, Entry { key, value }: Entry) -> Result<usize> {
        let id = self.group(name, &key);
        let what = format!("the group {name}");
        for unknown in value.fields(&what)?.unknown_keys(&GROUP_KEYS) {
            // A misspelt `vars` is an error, since its variables may say where to connect, and as
            // whom.
            if yaml::key_of(&unknown).is_some_and(|key| yaml::is_typo_of(key, &["vars"])) {
                return Err(unknown);
            }
            self.warnings.push(unknown);
        }
        for (section, Entry { value, .. }) in into_map(value) {
            if !GROUP_KEYS.contains(&section.as_str()) {
                continue;
            }
            for (name, entry) in names(value, &section)? {
                match section.as_str() {
                    "hosts" => self.read_hosts(id, &name, entry)?,
                    "children" => {
                        let place = entry.key.clone();
                        let child = self.read_group(&name, entry)?;
                        self.add_child(id, child, place);
                    }
                    _ if name == PRIORITY => self.drafts[id].priority = priority(&entry.value)?,
                    _ => {
                        self.drafts[id].variables.insert(name, entry);
                    }
                }
            }
        }
        Ok(id)
    }

    fn add_child(&mut self, parent: usize, child: usize, place: Span) {
        if self.drafts[child].parents.insert(parent, place).is_none() {
            self.index.groups[parent].children.push(child);
            self.index.groups[child].parents.push(parent);
        }
    }

    /// Adds the hosts that one key of `hosts` stands for, which may be a range, to a group.
    fn read_hosts(&mut self, group: usize, text: &str, Entry { key, value }: Entry) -> Result<()> {
        let (names, port) = pattern::expand(text).map_err(|error| error.at(&key))?;
        value.fields("a host's variables")?;
        let at_key = |msg: &str| Error::new(kind::INVENTORY, msg).at(&key);
        self.listings += names.len();
        if self.listings > MAX_VALUES {
            return Err(at_key(&format!(
                "the groups list more than {MAX_VALUES} hosts between them"
            ))
            .hint("list each range in one group, and make that a child of the others"));
        }
        if names.is_empty() {
            self.warnings.push(at_key("this range is empty").hint("put its lower end first"));
        }
        let port = port.map(|it| Arc::new(pair("ansible_port", Node::from_json(it.into(), &key))));
        let variables = Arc::new(map_node(into_map(value), &key));
        let port_of = |layer: &Arc<Node>| layer.get("ansible_port").map(Node::to_json);
        for name in names {
            let id = self.index.host(&name).map_err(|error| error.at(&key))?;
            let host = &mut self.index.hosts[id];
            let own = &mut host.variables;
            match own.first() {
                None => own.extend(port.iter().chain([&variables]).cloned()),
                Some(first) => {
                    if port.as_ref().is_some_and(|it| port_of(it) != port_of(first)) {
                        let msg =
                            format!("{name} is listed earlier with another port, or with none");
                        let hint = "give each port a name of its own, with ansible_host and \
                                    ansible_port";
                        host.conflict = Some(at_key(&msg).hint(hint));
                    }
                    if variables.entries().next().is_some() {
                        own.push(variables.clone());
                    }
                }
            }
            if group > UNGROUPED {
                self.index.add_member(id, group);
            }
        }
        Ok(())
    }

    /// Puts the hosts that have no group in `ungrouped`. Every host is also listed in `all`, so
    /// that `all` has them in the order of the file.
    fn place_hosts(&mut self) {
        for id in 0..self.index.hosts.len() {
            if self.index.hosts[id].groups.is_empty() {
                self.index.add_member(id, UNGROUPED);
            }
            self.index.add_member(id, ALL);
        }
    }

    /// Ranks the groups as Ansible does: the deepest is the strongest, then the one with the
    /// highest priority, then the last by name.
    fn rank_groups(&mut self) -> Result<()> {
        for id in UNGROUPED..self.drafts.len() {
            if self.drafts[id].parents.is_empty() {
                self.add_child(ALL, id, self.drafts[id].place.clone());
            }
        }
        let mut depths = vec![None; self.drafts.len()];
        let mut order = Vec::new();
        for id in 0..self.drafts.len() {
            let depth = self.depth(id, &mut depths, &mut Vec::new())?;
            order.push((depth, self.drafts[id].priority, self.index.groups[id].name.clone(), id));
        }
        order.sort();
        for (rank, (.., id)) in order.into_iter().rev().enumerate() {
            self.index.groups[id].rank = rank;
        }
        Ok(())
    }

    /// Returns a group's depth, by the longest path from `all`. `trail` holds the groups whose
    /// depths wait for this one, which reveals cycles.
    fn depth(
        &self,
        id: usize,
        known: &mut [Option<usize>],
        trail: &mut Vec<usize>,
    ) -> Result<usize> {
        if let Some(depth) = known[id] {
            return Ok(depth);
        }
        let mut depth = 0;
        trail.push(id);
        for (&parent, place) in &self.drafts[id].parents {
            let refuse = |msg, hint| Err(Error::new(kind::INVENTORY, msg).at(place).hint(hint));
            if trail.contains(&parent) {
                let name = &self.index.groups[id].name;
                return refuse(
                    format!("the group {name} is inside itself"),
                    "take it out of these children",
                );
            }
            if trail.len() <= MAX_GROUP_DEPTH {
                depth = depth.max(1 + self.depth(parent, known, trail)?);
            }
            if depth.max(trail.len()) > MAX_GROUP_DEPTH {
                return refuse(
                    format!("groups are nested more than {MAX_GROUP_DEPTH} deep"),
                    "flatten them",
                );
            }
        }
        trail.pop();
        known[id] = Some(depth);
        Ok(depth)
    }

    /// Registers the groups' names. As in Ansible, a host and a group may share a name, which then
    /// selects the host.
    fn name_groups(&mut self) {
        for (id, (name, draft)) in self.drafts.iter().enumerate() {
            if let NameRef::Host(host) =
                *self.index.names.entry(name.clone()).or_insert(NameRef::Group(id))
                && self.index.members(id).iter().any(|member| *member != host)
            {
                let msg = format!("'{name}' selects the host of that name, and not this group");
                let warning = Error::new(kind::INVENTORY, msg).at(&draft.place);
                self.warnings.push(warning.hint("rename one of them"));
            }
        }
    }
}

/// Takes the entries out of a map. Any other node has none.
fn into_map(node: Node) -> Map {
    if let Data::Map(map) = node.data { Arc::unwrap_or_clone(map) } else { Map::new() }
}

/// Returns the entries of a group's section. A lone name stands for a map with that one key.
fn names(node: Node, section: &str) -> Result<Map> {
    if let Some(name) = node.as_str() {
        return Ok(into_map(pair(name, Node::from_json(Json::Null, &node.span))));
    }
    let hint = "write each name as a key, with a colon after it and no dash before it";
    node.fields(&format!("'{section}'")).map_err(|error| error.hint(hint))?;
    Ok(into_map(node))
}

fn priority(node: &Node) -> Result<i64> {
    let number = node.scalar().and_then(Json::as_i64).or_else(|| node.as_str()?.parse().ok());
    number.ok_or_else(|| {
        invalid(format!("{PRIORITY} must be a whole number"), node)
            .hint("the default is 1, and the higher number wins")
    })
}
