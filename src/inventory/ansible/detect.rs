//! Detects the format of an inventory file. A file that makes sense as Bolt's is Bolt's, except in
//! a folder, which only Ansible reads.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use super::{EXPORT, ini};
use crate::inventory::keys::DATA;
use crate::inventory::options::is_transport;
use crate::inventory::plugins::is_reference;
use crate::model::{Error, Result, Source, Span, kind};
use crate::yaml::{Document, Entry, Map, Node};

pub const GROUP_KEYS: [&str; 3] = ["hosts", "children", "vars"];
pub const YAML_EXTENSIONS: [&str; 3] = ["yml", "yaml", "json"];

/// The format that an inventory file has been found to have.
pub enum InventoryFormat {
    /// Bolt's YAML. A file of no known format counts as this too, so that Bolt's reader says what
    /// is wrong with it.
    Bolt(Document),
    /// Ansible's YAML.
    Yaml(Document),
    /// Ansible's INI.
    Ini,
    /// A YAML file in a folder that is no inventory at all.
    NotAnInventory(Node),
}

/// Detects a file's format. Fails for those of Ansible's that are not supported, such as scripts
/// and plugins.
pub fn detect(source: &Arc<Source>, is_in_folder: bool) -> Result<InventoryFormat> {
    let is_bolts = if is_in_folder { is_surely_bolts } else { is_bolts };
    let as_bolt = match Document::read(source) {
        Ok(document) if is_bolts(&document.root) => return Ok(InventoryFormat::Bolt(document)),
        // The file is too large in any dialect.
        Err(error) if error.kind == kind::FILE => return Err(error),
        other => other,
    };
    let extension = Path::new(&source.name).extension().and_then(|it| it.to_str());
    let is_named_yaml = extension.is_some_and(|it| YAML_EXTENSIONS.contains(&it));
    let start = Span::new(source, 0..0).line();
    let is_map = as_bolt.as_ref().is_ok_and(|it| it.root.as_map().is_some());
    drop(as_bolt);
    let document = Document::read_as_ansible(source);
    if let Some(map) = document.as_ref().ok().map(|it| &it.root).filter(|it| !is_bolts(it)) {
        if let Some(plugin) = map.get("plugin").filter(|it| it.as_str().is_some()) {
            let name = plugin.as_str().unwrap_or_default();
            return Err(refuse(&format!("Ansible's inventory plugin {name}"), &plugin.span));
        }
        if let Some(meta) = map.as_map().and_then(|it| it.get("_meta")) {
            let hint = "export what this was made from again, with --yaml: \
                        ansible-inventory -i SOURCE --list --yaml";
            return Err(
                refuse("the JSON of a dynamic inventory, or of --list,", &meta.key).hint(hint)
            );
        }
        if map.entries().any(|(_, group)| is_group(&group.value)) {
            return document.map(InventoryFormat::Yaml);
        }
    }
    let first = source.text.lines().map(str::trim).find(|line| !ini::is_blank(line));
    let first = first.unwrap_or_default();
    match extension {
        _ if !is_named_yaml && is_script(source) => {
            Err(refuse("a dynamic inventory script", &start))
        }
        Some("toml") if !is_map => Err(refuse("an inventory in TOML", &start)),
        _ if is_named_yaml && (document.is_ok() || ini::header(first).is_none())
            || !is_named_yaml && starts_yaml(first, is_map) =>
        {
            match document? {
                _ if !is_in_folder => Document::read(source).map(InventoryFormat::Bolt),
                document if has_only_empty_groups(&document.root) => {
                    Ok(InventoryFormat::Yaml(document))
                }
                document => Ok(InventoryFormat::NotAnInventory(document.root)),
            }
        }
        _ => Ok(InventoryFormat::Ini),
    }
}

/// Returns whether a document makes sense as Bolt's inventory. Its keys alone cannot tell, since
/// Ansible's groups may be named like Bolt's keys, and its plugins take a map of `groups`.
fn is_bolts(document: &Node) -> bool {
    let is_data = |key: &str| DATA.iter().any(|it| it.name == key);
    let has_other_groups = document.entries().any(|(key, it)| !is_data(key) && is_group(&it.value));
    is_surely_bolts(document)
        || document.entries().any(|(key, Entry { value, .. })| match key.as_str() {
            "features" | "nodes" | "version" => value.as_map().is_none() || is_reference(value),
            "targets" | "groups" => value.is_null(),
            "name" | "config" => !is_only_a_group(value),
            // Bolt takes any keys in these, `hosts` too.
            key => is_data(key) && !(is_only_a_group(value) && has_other_groups),
        })
}

/// Returns whether a document is empty, or says in Bolt's way what the targets are or how they are
/// reached.
fn is_surely_bolts(document: &Node) -> bool {
    let lists = |node: &Node| node.as_map().is_none() || is_reference(node);
    document.is_null()
        || document.as_map().is_some_and(|it| it.contains_key("_plugin"))
        || ["targets", "groups"].iter().any(|key| document.get(key).is_some_and(lists))
        || document.get("config").is_some_and(|it| {
            it.entries().any(|(key, _)| key == "transport" || key == "pool" || is_transport(key))
        })
}

fn is_only_a_group(node: &Node) -> bool {
    is_group(node) && node.entries().all(|(key, _)| GROUP_KEYS.contains(&key.as_str()))
}

fn has_only_empty_groups(document: &Node) -> bool {
    let is_empty = |node: &Node| node.is_null() || node.as_map().is_some_and(Map::is_empty);
    document.as_map().is_some_and(|map| map.values().all(|group| is_empty(&group.value)))
}

/// Returns whether the file is a dynamic inventory script. Ansible reads as INI a file that it
/// cannot run, so one that is not executable counts as a script only if it has no sections.
fn is_script(source: &Source) -> bool {
    let mode = Path::new(&source.name).metadata().map_or(0, |it| it.permissions().mode());
    source.text.starts_with("#!")
        && (mode & 0o111 != 0 || source.text.lines().all(|line| ini::header(line).is_none()))
}

fn is_group(node: &Node) -> bool {
    node.entries().any(|(key, _)| GROUP_KEYS.contains(&key.as_str()))
}

/// Returns whether a file's first line looks like YAML and not INI. Parsing as a map is not enough:
/// `web1 motd="a: b"` is a map to YAML.
fn starts_yaml(line: &str, is_map: bool) -> bool {
    let word = line.split_whitespace().next().unwrap_or_default();
    word.ends_with(':') && !word.ends_with("::")
        || word.starts_with(['{', '-', '%'])
        || is_map && !line.split(": ").next().is_some_and(|key| key.contains('='))
}

fn refuse(what: &str, place: &Span) -> Error {
    Error::new(kind::UNSUPPORTED, format!("{what} is not supported")).at(place).hint(EXPORT)
}
