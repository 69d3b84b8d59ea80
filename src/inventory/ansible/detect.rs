//! Tells the kinds of inventory apart. A file from which Bolt would take anything is Bolt's.

use std::path::Path;
use std::sync::Arc;

use super::{EXPORT, ini, is_encrypted};
use crate::inventory::keys::DATA;
use crate::inventory::plugins::is_reference;
use crate::model::{Error, Result, Source, Span, kind};
use crate::yaml::{self, Node};

pub const GROUP_KEYS: [&str; 3] = ["hosts", "children", "vars"];
pub const YAML_EXTENSIONS: [&str; 3] = ["yml", "yaml", "json"];

pub enum Kind {
    /// Or nobody's, in which case Bolt's reader says what is wrong.
    Bolt(Node),
    Yaml(Node),
    Ini,
}

pub fn detect(source: &Arc<Source>) -> Result<Kind> {
    let as_bolt = match yaml::load(source) {
        Ok(document) if is_bolts(&document) => return Ok(Kind::Bolt(document)),
        other => other,
    };
    let extension = Path::new(&source.name).extension().and_then(|it| it.to_str());
    let is_named_yaml = extension.is_some_and(|it| YAML_EXTENSIONS.contains(&it));
    let start = Span::new(source, 0..0).line();
    if is_encrypted(&source.text) {
        return Err(refuse("an inventory that is encrypted with Ansible Vault", &start));
    }
    let is_map = as_bolt.as_ref().is_ok_and(|it| it.as_map().is_some());
    drop(as_bolt);
    let document = yaml::load_as(source, &yaml::ANSIBLE);
    if let Some(map) = document.as_ref().ok().filter(|it| !is_bolts(it)) {
        if let Some(plugin) = map.get("plugin").filter(|it| it.as_str().is_some()) {
            let name = plugin.as_str().unwrap_or_default();
            return Err(refuse(&format!("Ansible's inventory plugin {name}"), &plugin.span));
        }
        if let Some(meta) = map.as_map().and_then(|it| it.get("_meta")) {
            return Err(refuse("the JSON of a dynamic inventory", &meta.key));
        }
        if map.entries().any(|(_, group)| is_group(&group.value)) {
            return document.map(Kind::Yaml);
        }
    }
    let first = source.text.lines().map(str::trim).find(|line| !ini::is_blank(line));
    let first = first.unwrap_or_default();
    match extension {
        _ if source.text.starts_with("#!") && !is_named_yaml => {
            Err(refuse("a dynamic inventory script", &start))
        }
        Some("toml") if !is_map => Err(refuse("an inventory in TOML", &start)),
        _ if is_named_yaml && (document.is_ok() || ini::header(first).is_none())
            || !is_named_yaml && starts_yaml(first, is_map) =>
        {
            document.and_then(|_| yaml::load(source)).map(Kind::Bolt)
        }
        _ => Ok(Kind::Ini),
    }
}

/// Ansible's groups may be called `nodes` or `targets`, and its plugins take a map of `groups`.
fn is_bolts(document: &Node) -> bool {
    document.is_null()
        || document.entries().any(|(key, entry)| match key.as_str() {
            "targets" | "groups" | "features" | "nodes" | "version" => {
                entry.value.as_map().is_none() || is_reference(&entry.value)
            }
            key => DATA.iter().any(|it| it.name == key) || ["name", "_plugin"].contains(&key),
        })
}

fn is_group(node: &Node) -> bool {
    node.entries().any(|(key, _)| GROUP_KEYS.contains(&key.as_str()))
}

/// `web1 motd="a: b"` is a map to YAML, but its key is no key.
fn starts_yaml(line: &str, is_map: bool) -> bool {
    let word = line.split_whitespace().next().unwrap_or_default();
    word.ends_with(':') && !word.ends_with("::")
        || word.starts_with(['{', '-', '%'])
        || is_map && !line.split(": ").next().is_some_and(|key| key.contains('='))
}

fn refuse(what: &str, place: &Span) -> Error {
    Error::new(kind::UNSUPPORTED, format!("{what} is not supported")).at(place).hint(EXPORT)
}
