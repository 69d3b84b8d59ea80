//! Reads the file or folder that `-i` names.

use std::collections::HashSet;
use std::fs::File;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;

use super::detect::{InventoryFormat, detect};
use super::store::{VARS_FOLDERS, files_under};
use super::{Vault, ini, map_node};
use crate::inventory::load::invalid;
use crate::model::{Error, Events, Result, Source, Span, Warning, kind};
use crate::project::{read_bytes, read_source_from, unreadable};
use crate::yaml::{Data, Entry, Map, Node};

/// The key of a converted inventory that holds its folder. It is null if the inventory came through
/// a pipe.
pub const FOLDER: &str = "folder";
/// The key of a converted inventory that holds its list of maps of groups.
pub const PARTS: &str = "parts";

/// The endings of the files that Ansible skips in a folder.
const IGNORED_ENDINGS: [&str; 12] =
    [".pyc", ".pyo", ".swp", ".bak", "~", ".rpm", ".md", ".txt", ".rst", ".orig", ".cfg", ".retry"];

/// Reads an inventory of either tool. One of Bolt's is returned as it is written, and one of
/// Ansible's is converted.
pub fn read_either(path: &Path, vault: &Vault, events: &Events) -> Result<Node> {
    let is_folder = path.is_dir();
    let files = if is_folder { sources_in(path)? } else { vec![path.to_owned()] };
    let mut inventory = ini::InventoryParts::default();
    for file in &files {
        let source = read(file).map_err(|error| explain(error, file))?;
        if source.text.is_empty() && file.metadata().is_ok_and(|it| it.file_type().is_fifo()) {
            let msg = format!("the inventory {} is a pipe that gave nothing", source.name);
            return Err(
                Error::new(kind::FILE, msg).hint("see why the command that feeds it failed")
            );
        }
        let source = vault.open_file(source)?;
        match detect(&source, is_folder)? {
            InventoryFormat::Bolt(document) if source.is_secret && !document.root.is_null() => {
                let msg = "this file is encrypted with Ansible Vault, but is no Ansible inventory";
                let hint = "in Bolt's format, encrypt single values, with `volley secret encrypt`";
                return Err(invalid(msg, &document.root).hint(hint));
            }
            InventoryFormat::Bolt(document) if !is_folder => return Ok(document.accept(events)),
            InventoryFormat::Bolt(document) if document.root.is_null() => {}
            InventoryFormat::Bolt(document) => {
                return Err(invalid(
                    "this file in the folder is not an Ansible inventory",
                    &document.root,
                )
                .hint("give -i one file, or move this one out of the folder"));
            }
            InventoryFormat::Yaml(document) => {
                let document = document.accept(events);
                declare(&document, &mut inventory.declared);
                inventory.parts.push(document);
            }
            InventoryFormat::NotAnInventory(document) => {
                let msg = "this file holds no groups of Ansible's, and is skipped";
                let hint = "give a group `hosts`, `children` or `vars`, or move the file elsewhere";
                let warning = invalid(msg, &document).hint(hint);
                events.warn(Warning::from_error("ansible_inventory", &warning));
            }
            InventoryFormat::Ini => ini::parse(&source, &mut inventory)?,
        }
    }
    inventory.check_references()?;
    let folder = if is_folder { path } else { path.parent().unwrap_or(path) };
    // What comes through a pipe has been through Ansible already.
    let is_on_disk = is_folder || path.is_file();
    let folder = is_on_disk.then(|| folder.display().to_string());

    let nowhere = Span::nowhere(path.display().to_string());
    let entries = [
        (FOLDER, Node::from_json(json!(folder), &nowhere)),
        (PARTS, Node { data: Data::List(inventory.parts.into()), span: nowhere.clone() }),
    ];
    let entries = entries.map(|(key, value)| (key.into(), Entry { key: nowhere.clone(), value }));
    Ok(map_node(Map::from(entries), &nowhere))
}

/// Returns whether a document is a converted Ansible inventory. No file can pass for one, since a
/// converted inventory has keys but no source text.
pub fn is_converted(document: &Node) -> bool {
    document.span.source.text.is_empty() && document.get(PARTS).is_some()
}

/// Reads one file as text. The comments of an INI file may be in any encoding.
fn read(file: &Path) -> Result<Arc<Source>> {
    let name = file.display().to_string();
    let bytes = read_bytes(File::open(file).map_err(|error| unreadable(&name, &error))?, &name)?;
    read_source_from(&*bytes, &name).or_else(|error| {
        let lines = bytes.split_inclusive(|byte| *byte == b'\n').map(|line| {
            let is_comment = matches!(line.trim_ascii_start(), [b'#' | b';', ..]);
            if is_comment && str::from_utf8(line).is_err() { b"#\n" } else { line }
        });
        let source = read_source_from(&*Vec::from_iter(lines).concat(), &name)?;
        if matches!(detect(&source, false), Ok(InventoryFormat::Ini)) {
            Ok(source)
        } else {
            Err(error)
        }
    })
}

fn sources_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let files = files_under(folder, |name, _| {
        !VARS_FOLDERS.contains(&name)
            && name != "vars_plugins"
            && !IGNORED_ENDINGS.iter().any(|ending| name.ends_with(ending))
    })?;
    if files.is_empty() {
        return Err(Error::new(kind::FILE, format!("{} holds no inventory", folder.display()))
            .hint("give -i a file, or a folder of Ansible's inventory files"));
    }
    Ok(files)
}

/// Adds the names of the groups in a YAML inventory, at any depth, to `declared`.
fn declare(groups: &Node, declared: &mut HashSet<String>) {
    declared.extend(groups.as_str().map(str::to_owned));
    for (name, group) in groups.entries() {
        declared.insert(name.clone());
        group.value.get("children").into_iter().for_each(|inner| declare(inner, declared));
    }
}

/// Adds a hint if the path looks like a list of hosts, since Ansible takes `-i web1,web2`.
fn explain(error: Error, file: &Path) -> Error {
    let is_list = file.file_name().is_some_and(|name| name.to_string_lossy().contains(','));
    error.hint_if((is_list && !file.exists()).then(|| "a list of hosts goes to --targets".into()))
}
