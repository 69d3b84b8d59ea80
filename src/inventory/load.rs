//! Reads the structure of an inventory file, version 2, into the index.

use super::index::{ALL, Group, Index, Name};
use super::options;
use super::plugins::{References, is_reference};
use super::uri::Uri;
use crate::model::{Error, Events, Result, Warning, kind};
use crate::yaml::{Data, Node};

pub const DATA_KEYS: [&str; 5] = ["config", "vars", "facts", "features", "plugin_hooks"];
pub const MAX_GROUP_DEPTH: usize = 100;

pub fn load(document: Option<&Node>, references: &References, events: &Events) -> Result<Index> {
    let index = Index::default();
    let mut loader = Loader { index, references, events, listings: Vec::new(), ranked: 0 };
    loader.add_group("all", None)?;
    if let Some(document) = document {
        let document = references.resolve_top(document)?;
        check_version(&document)?;
        loader.read_group(ALL, &document, 0)?;
    }
    // A bare name may refer to a target that is defined further down, so members come last.
    let Loader { mut index, listings, .. } = loader;
    for (group, listing) in listings {
        let host = match listing {
            Listing::Defined(host) => host,
            Listing::Named(node) => {
                let found = index.refer(node.text("a target")?, Some(&node.span));
                found.map_err(|error| error.at(&node.span))?
            }
        };
        index.enrol(host, group);
    }
    Ok(index)
}

enum Listing {
    Defined(usize),
    Named(Node),
}

struct Loader<'a> {
    index: Index,
    references: &'a References,
    events: &'a Events,
    listings: Vec<(usize, Listing)>,
    ranked: usize,
}

impl Loader<'_> {
    fn add_group(&mut self, name: &str, parent: Option<usize>) -> Result<usize> {
        let id = self.index.groups.len();
        self.index.claim(name, Name::Group(id))?;
        let parents = Vec::from_iter(parent);
        self.index.groups.push(Group { name: name.to_owned(), parents, ..Group::default() });
        if let Some(parent) = parent {
            self.index.groups[parent].children.push(id);
        }
        Ok(id)
    }

    fn read_group(&mut self, id: usize, node: &Node, depth: usize) -> Result<()> {
        let data = self.read_data(node, "a group", &["name", "groups", "targets", "version"])?;
        self.index.groups[id].data = Some(data);
        for target in self.items(node, "targets")? {
            self.read_target(id, target)?;
        }
        for group in self.items(node, "groups")? {
            if depth >= MAX_GROUP_DEPTH {
                let msg = format!("groups are nested more than {MAX_GROUP_DEPTH} deep");
                return Err(invalid(msg, &group).hint("flatten them"));
            }
            let name = group.fields("a group").and_then(|fields| fields.required("name"));
            let name =
                self.references.resolve(name.map_err(|error| error.with_kind(kind::INVENTORY))?)?;
            let child = self.add_group(simple_name(&name, "a group name")?, Some(id));
            self.read_group(child.map_err(|error| error.at(&name.span))?, &group, depth + 1)?;
        }
        self.index.groups[id].rank = self.ranked;
        self.ranked += 1;
        Ok(())
    }

    fn read_target(&mut self, group: usize, node: Node) -> Result<()> {
        if node.as_map().is_none() {
            self.listings.push((group, Listing::Named(node)));
            return Ok(());
        }
        let data = self.read_data(&node, "a target", &["name", "uri", "alias"])?;
        let field = |key| -> Result<Option<Node>> {
            let value = node.get(key).map(|value| self.references.resolve(value)).transpose()?;
            Ok(value.filter(|value| !value.is_null()))
        };
        let (name, uri, alias) = (field("name")?, field("uri")?, field("alias")?);
        let Some(name) = name.as_ref().or(uri.as_ref()) else {
            return Err(
                invalid("a target needs a 'name' or a 'uri'", &node).hint("add `uri: HOST`")
            );
        };
        let id =
            self.index.host(name.text("a target's name")?).map_err(|error| error.at(&name.span))?;
        let host = &mut self.index.hosts[id];
        if host.entries.iter().any(|(other, _)| *other == group) {
            let error = invalid(format!("the group defines {} twice", host.name), name)
                .hint("the second definition is ignored");
            self.events.warn(Warning::from_error("duplicate_target", &error));
            return Ok(());
        }
        host.entries.push((group, data));
        if let (None, Some(uri)) = (&host.uri, &uri) {
            let parsed = Uri::parse(uri.text("'uri'")?, Some(&uri.span));
            host.uri = Some(parsed.map_err(|error| error.at(&uri.span))?);
        }
        let aliases = match &alias {
            Some(Node { data: Data::List(items), .. }) => items,
            lone => lone.as_slice(),
        };
        for alias in aliases {
            let name = simple_name(alias, "an alias")?;
            self.index.claim(name, Name::Alias(id)).map_err(|error| error.at(&alias.span))?;
            let known = &mut self.index.hosts[id].aliases;
            if !known.iter().any(|other| other == name) {
                known.push(name.to_owned());
            }
        }
        self.listings.push((group, Listing::Defined(id)));
        Ok(())
    }

    /// Checks all that can be checked without running a plugin, and gives the data keys alone.
    fn read_data(&self, node: &Node, what: &str, own_keys: &[&str]) -> Result<Node> {
        let fields = node.fields(what)?;
        if let Some(nodes) = fields.get("nodes") {
            return Err(invalid("'nodes' belongs to inventory version 1", nodes)
                .hint("rename it to `targets`, and each target's `name` to `uri`"));
        }
        for error in fields.unknown_keys(&[own_keys, &DATA_KEYS].concat()) {
            self.events.warn(Warning::from_error("unknown_option", &error));
        }
        let data = node.entries().filter(|(key, _)| DATA_KEYS.contains(&key.as_str()));
        for (key, entry) in
            data.clone().filter(|(_, it)| !is_reference(&it.value) && !it.value.is_null())
        {
            match key.as_str() {
                "config" => options::check_config(&entry.value, self.events)?,
                "features" => drop(entry.value.list("'features'")?),
                _ => drop(entry.value.fields(&format!("'{key}'"))?),
            }
            if let Some(number) = entry.value.find(&Node::is_misread_number) {
                self.events.warn(Warning::from_error("misread_number", &number.misreading()));
            }
        }
        let data = data.map(|(key, entry)| (key.clone(), entry.clone())).collect();
        Ok(Node { data: Data::Map(data), span: node.span.clone() })
    }

    /// The items of a list, with the lists that plugins give spliced in.
    fn items(&self, group: &Node, key: &str) -> Result<Vec<Node>> {
        let Some(list) = group.get(key) else { return Ok(Vec::new()) };
        if !is_reference(list) {
            list.list(&format!("'{key}'"))?;
        }
        self.references.splice(list)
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

fn simple_name<'a>(node: &'a Node, what: &str) -> Result<&'a str> {
    let name = node.text(what)?;
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "_-".contains(c);
    if name.is_empty() || name.starts_with('-') || !name.chars().all(allowed) {
        return Err(invalid(format!("'{name}' cannot be {what}"), node)
            .hint("use lower-case letters, digits, underscores and dashes"));
    }
    Ok(name)
}

pub fn invalid(msg: impl Into<String>, node: &Node) -> Error {
    Error::new(kind::INVENTORY, msg).at(&node.span)
}
