//! Reads the structure of an inventory file, version 2, into the index.

use super::index::{ALL, Group, Index, NameRef};
use super::plugins::{References, is_reference};
use super::uri::Uri;
use super::{keys, options, sensitive};
use crate::model::{Error, Errors, Events, Result, Warning, kind};
use crate::yaml::{Data, Key, Node};

pub const MAX_GROUP_DEPTH: usize = 100;

/// Builds the index of a Bolt inventory. See `tolerate` for the meaning of `errors`.
pub fn load(
    document: Option<&Node>,
    references: &References,
    events: &Events,
    errors: &mut Option<Errors>,
) -> Result<Index> {
    let index = Index::default();
    let mut loader = Loader { index, references, events, errors, members: Vec::new(), ranked: 0 };
    loader.add_group(Some("all"), None)?;
    if let Some(document) = document {
        let read = references.resolve_top(document).and_then(|document| {
            tolerate(loader.errors, check_version(&document))?;
            loader.read_group(ALL, &document, 0)
        });
        tolerate(loader.errors, read)?;
    }
    // A bare name may refer to a target that is defined further down, so members come last.
    let Loader { mut index, members, errors, .. } = loader;
    for (group, member) in members {
        let host = match member {
            Member::Defined(host) => Some(host),
            Member::Named(node) => {
                let found = node.text("a target").and_then(|it| index.refer(it, Some(&node.span)));
                tolerate(errors, found.map_err(|error| error.at(&node.span)))?
            }
        };
        if let Some(host) = host {
            index.add_member(host, group);
        }
    }
    Ok(index)
}

/// Handles an outcome as the mode of loading requires. For a run, `errors` is `None`, and the first
/// error stops loading before any further plugin runs. For a check, the error is added to `errors`,
/// and `None` is returned so that loading goes on.
pub fn tolerate<T>(errors: &mut Option<Errors>, outcome: Result<T>) -> Result<Option<T>> {
    match errors {
        Some(errors) => Ok(errors.take(outcome)),
        None => outcome.map(Some),
    }
}

/// One item of a group's `targets`.
enum Member {
    /// A map that defines the host with this id.
    Defined(usize),
    /// A bare name or URI, which is looked up once all the definitions have been read.
    Named(Node),
}

/// The state of reading one Bolt inventory.
struct Loader<'a> {
    index: Index,
    references: &'a References,
    events: &'a Events,
    errors: &'a mut Option<Errors>,
    /// The members of groups that have been read so far, each with its group's id.
    members: Vec<(usize, Member)>,
    /// The number of groups that have been given a rank.
    ranked: usize,
}

impl Loader<'_> {
    /// Adds a group and returns its id. A check passes no name for a group whose name is wrong.
    fn add_group(&mut self, name: Option<&str>, parent: Option<usize>) -> Result<usize> {
        let id = self.index.groups.len();
        if let Some(name) = name {
            self.index.claim(name, NameRef::Group(id))?;
        }
        self.index.groups.push(Group {
            name: name.unwrap_or_default().to_owned(),
            parents: Vec::from_iter(parent),
            ..Group::default()
        });
        if let Some(parent) = parent {
            self.index.groups[parent].children.push(id);
        }
        Ok(id)
    }

    fn add_named_group(&mut self, group: &Node, parent: usize) -> Result<usize> {
        let name = group.fields("a group").and_then(|fields| fields.required("name"));
        let name =
            self.references.resolve(name.map_err(|error| error.with_kind(kind::INVENTORY))?)?;
        sensitive::refuse(&name, "a group's name")?;
        let added = self.add_group(Some(simple_name(&name, "a group name")?), Some(parent));
        added.map_err(|error| error.at(&name.span))
    }

    fn read_group(&mut self, id: usize, node: &Node, depth: usize) -> Result<()> {
        let data = self.read_data(node, "a group", keys::GROUP)?;
        self.index.groups[id].data = Some(data);
        for target in self.items(node, "targets")? {
            let read = self.read_target(id, target);
            tolerate(self.errors, read)?;
        }
        for group in self.items(node, "groups")? {
            if depth >= MAX_GROUP_DEPTH {
                let msg = format!("groups are nested more than {MAX_GROUP_DEPTH} deep");
                return Err(invalid(msg, &group).hint("flatten them"));
            }
            let named = self.add_named_group(&group, id);
            let child = match tolerate(self.errors, named)? {
                Some(child) => child,
                None => self.add_group(None, Some(id))?,
            };
            let read = self.read_group(child, &group, depth + 1);
            tolerate(self.errors, read)?;
        }
        self.index.groups[id].rank = self.ranked;
        self.ranked += 1;
        Ok(())
    }

    fn read_target(&mut self, group: usize, node: Node) -> Result<()> {
        if node.as_map().is_none() {
            sensitive::refuse(&node, "a target's name")?;
            self.members.push((group, Member::Named(node)));
            return Ok(());
        }
        let data = self.read_data(&node, "a target", keys::TARGET)?;
        let field = |key| -> Result<Option<Node>> {
            let value = node.get(key).map(|value| self.references.resolve(value)).transpose()?;
            value.iter().try_for_each(|it| sensitive::refuse(it, &format!("a target's {key}")))?;
            Ok(value.filter(|value| !value.is_null()))
        };
        let name = field("name")?;
        let uri = field("uri")?;
        let alias = field("alias")?;
        let Some(name) = name.as_ref().or(uri.as_ref()) else {
            return Err(
                invalid("a target needs a 'name' or a 'uri'", &node).hint("add `uri: HOST`")
            );
        };
        let id =
            self.index.host(name.text("a target's name")?).map_err(|error| error.at(&name.span))?;
        let host = &mut self.index.hosts[id];
        let uri = uri.as_ref().map(|uri| {
            Uri::parse(uri.text("'uri'")?, Some(&uri.span)).map_err(|error| error.at(&uri.span))
        });
        let uri = uri.transpose()?;
        let earlier = host.entries.iter().find(|(other, _)| *other == group);
        let config = |entry: &Node| entry.get("config").map(Node::to_json);
        let has_other_uri = host
            .uri
            .as_ref()
            .zip(uri.as_ref())
            .is_some_and(|(first, this)| first.text != this.text);
        let is_partly_ignored = earlier.is_some_and(|(_, first)| {
            (uri.is_some() && host.uri.is_none())
                || (config(&data).is_some() && config(&data) != config(first))
        });
        if has_other_uri || is_partly_ignored {
            let msg = format!("{} is defined earlier, with another uri or config", host.name);
            let hint = "give each machine a name of its own, or make the two definitions agree";
            host.conflict = Some(invalid(msg, name).hint(hint));
        }
        if earlier.is_some() {
            let error = invalid(format!("the group defines {} twice", host.name), name)
                .hint("the second definition is ignored");
            self.events.warn(Warning::from_error("duplicate_target", &error));
            return Ok(());
        }
        // Most hosts have only one entry.
        host.entries.reserve_exact(1);
        host.entries.push((group, data));
        host.uri = host.uri.take().or(uri);
        let aliases = match &alias {
            Some(Node { data: Data::List(items), .. }) => &items[..],
            lone => lone.as_slice(),
        };
        for alias in aliases {
            let name = simple_name(alias, "an alias")?;
            self.index.claim(name, NameRef::Alias(id)).map_err(|error| error.at(&alias.span))?;
            let known = &mut self.index.hosts[id].aliases;
            if !known.iter().any(|other| other == name) {
                known.push(name.to_owned());
            }
        }
        self.members.push((group, Member::Defined(id)));
        Ok(())
    }

    /// Checks all of a group or a target that can be checked without running a plugin. Returns a
    /// map of its data keys alone.
    fn read_data(&mut self, node: &Node, what: &str, own_keys: &[Key]) -> Result<Node> {
        let fields = node.fields(what)?;
        if let Some(nodes) = fields.get("nodes") {
            let error = invalid("'nodes' belongs to inventory version 1", nodes)
                .hint("rename it to `targets`, and each target's `name` to `uri`");
            tolerate::<()>(self.errors, Err(error))?;
        }
        let known = Vec::from_iter(own_keys.iter().chain(keys::DATA).map(|it| it.name));
        let unknown = fields.misplaced_keys(&known, super::options::place_of_option);
        let is_refused = |it: &Error| it.place.as_ref().is_some_and(|key| key.text() == "nodes");
        for error in
            unknown.into_iter().filter(|it| fields.get("nodes").is_none() || !is_refused(it))
        {
            if tolerate(self.errors, options::refuse_decisive(&error))?.is_some() {
                self.events.warn(Warning::from_error("unknown_option", &error));
            }
        }
        let data = node.entries().filter(|(key, _)| keys::DATA.iter().any(|it| it.name == *key));
        for (key, entry) in
            data.clone().filter(|(_, it)| !is_reference(&it.value) && !it.value.is_null())
        {
            let checked = match key.as_str() {
                "config" => options::check_config(&entry.value, self.events),
                "features" => entry.value.list("'features'").map(drop),
                _ => entry.value.fields(&format!("'{key}'")).map(drop),
            };
            tolerate(self.errors, checked)?;
            for (_, error) in entry.value.misread_numbers(&[]) {
                self.events.warn(Warning::from_error("misread_number", &error));
            }
        }
        let data = data.map(|(key, entry)| (key.clone(), entry.clone())).collect();
        Ok(Node { data: Data::map(data), span: node.span.clone() })
    }

    /// Returns the items of a group's list, with the lists that plugins return spliced in.
    fn items(&mut self, group: &Node, key: &str) -> Result<Vec<Node>> {
        let Some(list) = group.get(key) else { return Ok(Vec::new()) };
        let parts = if is_reference(list) {
            Ok(std::slice::from_ref(list))
        } else {
            list.list(&format!("'{key}'"))
        };
        let mut items = Vec::new();
        for part in tolerate(self.errors, parts)?.unwrap_or_default() {
            tolerate(self.errors, self.references.splice_into(&mut items, part, 0))?;
        }
        Ok(items)
    }
}

fn check_version(document: &Node) -> Result<()> {
    match document.get("version") {
        Some(version) if version.as_typed() != Some("2") => {
            Err(invalid("only inventory version 2 is supported", version)
                .hint("write `version: 2`, or leave the key out"))
        }
        _ => Ok(()),
    }
}

/// Reads the name of a group or an alias, which allows fewer characters than a target's.
fn simple_name<'a>(node: &'a Node, what: &str) -> Result<&'a str> {
    let name = node.text(what)?;
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "_-".contains(c);
    if name.is_empty() || name.starts_with('-') || !name.chars().all(allowed) {
        return Err(invalid(format!("'{name}' cannot be {what}"), node)
            .hint("use lower-case letters, digits, underscores and dashes"));
    }
    Ok(name)
}

/// Returns an inventory error that points at the node.
pub fn invalid(msg: impl Into<String>, node: &Node) -> Error {
    Error::new(kind::INVENTORY, msg).at(&node.span)
}
