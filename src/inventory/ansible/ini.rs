//! Reads an INI inventory into the shape of a YAML one, a map for each section. Messages quote no
//! value, since it may be a password.

use std::collections::HashSet;
use std::sync::Arc;

use super::detect::GROUP_KEYS;
use super::{literal, map_node, pair, words};
use crate::model::{Error, Json, Result, Source, Span, did_you_mean, kind};
use crate::yaml::{Entry, Map, Node};

/// What has been read so far from the files of one Ansible inventory.
#[derive(Default)]
pub struct InventoryParts {
    /// Maps of groups in the shape of Ansible's YAML, one for each YAML file or INI section.
    pub parts: Vec<Node>,
    /// The names of the groups that have been declared.
    pub declared: HashSet<String>,
    /// The places that name a group which must be declared somewhere.
    referred: Vec<Span>,
}

impl InventoryParts {
    /// Fails if a group is referred to, but declared in none of the files.
    pub fn check_references(&self) -> Result<()> {
        let is_known =
            |name: &str| ["all", "ungrouped"].contains(&name) || self.declared.contains(name);
        let Some(place) = self.referred.iter().find(|it| !is_known(it.text())) else {
            return Ok(());
        };
        let name = place.text();
        let otherwise = format!("add a section [{name}], even an empty one");
        Err(Error::new(kind::INVENTORY, format!("there is no group '{name}'"))
            .at(place)
            .hint(did_you_mean(name, &self.declared, otherwise)))
    }
}

/// The section of an INI file that is being read.
struct Section<'a> {
    group: &'a str,
    /// What the section lists, which is one of `GROUP_KEYS`.
    kind: &'a str,
    place: Span,
    content: Map,
}

impl Section<'_> {
    /// Moves what the section holds so far into a new part of the inventory.
    fn flush(&mut self, inventory: &mut InventoryParts) {
        let content = map_node(std::mem::take(&mut self.content), &self.place);
        inventory.parts.push(pair(self.group, pair(self.kind, content)));
    }
}

/// Returns whether a trimmed line is empty or a comment.
pub fn is_blank(line: &str) -> bool {
    line.is_empty() || line.starts_with(['#', ';'])
}

/// Parses a section's header, `[group:kind]`, into the group and the kind.
pub fn header(line: &str) -> Option<(&str, &str)> {
    let (inside, after) = line.strip_prefix('[')?.split_once(']')?;
    let (group, kind) = inside.split_once(':').unwrap_or((inside, "hosts"));
    (is_name(group) && is_name(kind) && is_comment(after)).then_some((group, kind))
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || ":]".contains(c))
}

fn is_comment(text: &str) -> bool {
    text.trim().is_empty() || text.trim_start().starts_with('#')
}

/// Reads an INI file, and adds its sections to the inventory.
pub fn parse(source: &Arc<Source>, inventory: &mut InventoryParts) -> Result<()> {
    let place = Span::new(source, 0..0);
    let mut section = Section { group: "ungrouped", kind: "hosts", place, content: Map::new() };
    let mut end = 0;
    let mut values = 0;
    for whole in source.text.split_inclusive('\n') {
        end += whole.len();
        let line = whole.trim();
        let start = end - whole.trim_start().len();
        if is_blank(line) {
            continue;
        }
        values += 2 + 2 * line.matches(['=', ',']).count();
        source.check_values(values)?;
        let place = Span::new(source, start..start + line.len());
        if let Some((group, kind)) = header(line) {
            section.flush(inventory);
            section = open(group, kind, &place, inventory)?;
            continue;
        }
        if line.starts_with('[') && (line.ends_with(']') || !line.contains(']')) {
            return Err(invalid("this is not the header of a section", &place)
                .hint("write [name], [name:children] or [name:vars], without spaces"));
        }
        let (name, entry) = match section.kind {
            "hosts" => host(&place)?,
            "vars" => variable(line, &place)?,
            _ => child(&place, inventory)?,
        };
        // A host that is listed again keeps its variables, and gains these.
        if section.kind == "hosts" && section.content.contains_key(&name) {
            section.flush(inventory);
        }
        section.content.insert(name, entry);
    }
    section.flush(inventory);
    Ok(())
}

fn open<'a>(
    group: &'a str,
    kind: &'a str,
    line: &Span,
    inventory: &mut InventoryParts,
) -> Result<Section<'a>> {
    let place = line.narrow(group);
    match kind {
        "vars" => inventory.referred.push(place.clone()),
        "hosts" | "children" => {
            inventory.declared.insert(group.to_owned());
        }
        _ => {
            return Err(invalid(format!("there is no kind of section named '{kind}'"), line)
                .hint(did_you_mean(kind, GROUP_KEYS, "the kinds are children and vars")));
        }
    }
    Ok(Section { group, kind, place, content: Map::new() })
}

fn host(line: &Span) -> Result<(String, Entry)> {
    let words = words::split(line.text(), true).ok_or_else(|| {
        invalid("a quote or a backslash is left open", line).hint("close it on the same line")
    })?;
    let start = line.range().start;
    let mut words = words.into_iter().map(|word| {
        (word.text, Span::new(&line.source, start + word.range.start..start + word.range.end))
    });
    let (pattern, key) = words.next().unwrap_or_else(|| (String::new(), line.clone()));
    if pattern.contains('=') {
        return Err(invalid("a variable stands where a host belongs", &key)
            .hint("put it after a host's name, or in a section such as [all:vars]"));
    }
    let mut variables = Map::with_capacity(words.len());
    for (word, place) in words {
        let (name, entry) = assignment(word.split_once('='), &place)
            .map_err(|error| error.hint("write name=value with no spaces, or name=\"a value\""))?;
        variables.insert(name, entry);
    }
    Ok((pattern, Entry { value: map_node(variables, &key), key }))
}

fn variable(line: &str, place: &Span) -> Result<(String, Entry)> {
    assignment(line.split_once('=').map(|(name, value)| (name.trim(), value.trim())), place)
        .map_err(|error| error.hint("hosts go in a section without `:vars`"))
}

fn assignment(sides: Option<(&str, &str)>, place: &Span) -> Result<(String, Entry)> {
    let (name, text) = sides.ok_or_else(|| invalid("name=value is expected here", place))?;
    Ok((name.to_owned(), Entry { key: place.clone(), value: literal::value(text, place) }))
}

fn child(line: &Span, inventory: &mut InventoryParts) -> Result<(String, Entry)> {
    let name = line.text().split('#').next().unwrap_or_default().trim();
    if !is_name(name) {
        return Err(invalid("the name of a group is expected here", line)
            .hint("a `:children` section lists groups, one on each line"));
    }
    let key = line.narrow(name);
    inventory.referred.push(key.clone());
    Ok((name.to_owned(), Entry { value: Node::from_json(Json::Null, &key), key }))
}

fn invalid(cause: impl Into<String>, place: &Span) -> Error {
    Error::new(kind::PARSE, cause).context("invalid INI inventory").at(place)
}
