//! Prepares the files of a new project.

use std::path::Path;

use super::{Scaffold, is_taken};
use crate::model::{Error, Json, Result, is_identifier, kind};
use crate::project::Location;
use crate::project::config::PROJECT_FILE;
use crate::project::discover::refuse_world_writable;
use crate::project::install::{FOLDER, PUPPETFILE};
use crate::yaml::is_plain_text;

const RENAME_HINT: &str = "give it a name of lower-case letters, digits and underscores: \
                      `volley project init NAME`";

/// Prepares a new project in `root`. An inventory or a .gitignore that is there already is kept.
pub fn project(root: &Path, name: Option<&str>, modules: &[String]) -> Result<Scaffold> {
    let markers = [PROJECT_FILE, "Boltdir", "bolt.yaml"];
    if let Some(marker) = markers.into_iter().find(|it| is_taken(&root.join(it))) {
        let msg = format!("{} is a project already: it has a {marker}", root.display());
        return Err(Error::new(kind::EXISTING_PROJECT, msg).hint(match marker {
            "bolt.yaml" => "Volley reads bolt-project.yaml; move the settings there",
            _ if modules.is_empty() => "add to it with `volley task new` or `volley plan new`",
            _ => "list the modules in its bolt-project.yaml, and run `volley module install`",
        }));
    }
    if !modules.is_empty() && is_taken(&root.join(PUPPETFILE)) {
        return Err(Error::new(kind::EXISTING_PUPPETFILE, "there is a Puppetfile here already")
            .hint("leave out --modules, and then run `volley module install --no-resolve`"));
    }
    refuse_world_writable(root)
        .map_err(|error| error.hint("make a folder of your own, and run this there"))?;
    let name = checked_name(root, name)?;
    let list = String::from_iter(modules.iter().map(|it| format!("\n  - {}", scalar(it))));
    let config = include_str!("templates/bolt-project.yaml")
        .replace("@NAME@", &name)
        .replace("@YAML_NAME@", &scalar(&name))
        .replace("@MODULES@", if modules.is_empty() { " []" } else { &list });
    let optional = [
        ("inventory.yaml", include_str!("templates/inventory.yaml")),
        (".gitignore", include_str!("templates/gitignore")),
    ];
    let optional = optional.map(|(file, text)| (root.join(file), text.to_owned()));
    let mut files = vec![(root.join(PROJECT_FILE), config)];
    // An empty inventory would silence the warning that an inventory.yml is not read.
    let is_missing = |path: &Path| !is_taken(path) && !is_taken(&path.with_extension("yml"));
    files.extend(optional.into_iter().filter(|(path, _)| is_missing(path)));
    Ok(Scaffold { name, path: root.into(), files })
}

/// Returns the project's name, which by default comes from its folder's. Fails if it is not valid,
/// or would hide a module.
fn checked_name(root: &Path, given: Option<&str>) -> Result<String> {
    let folder = root.file_name().unwrap_or_default().to_string_lossy();
    let name =
        given.map_or_else(|| folder.to_lowercase().replace(['-', ' ', '.'], "_"), str::to_owned);
    let reason = if !is_identifier(&name) {
        format!("'{}' is not a project name", given.unwrap_or(&folder))
    } else if Location::built_in_modules().any(|built_in| built_in == name) {
        format!("a project named {name} would hide the built-in module of that name")
    } else if let Some(folder) =
        ["modules", FOLDER].into_iter().find(|folder| is_taken(&root.join(folder).join(&name)))
    {
        format!("a project named {name} would hide the module in {folder}/{name}")
    } else {
        return Ok(name);
    };
    Err(Error::new(kind::VALIDATION, reason).hint(RENAME_HINT))
}

/// Returns the text as a YAML scalar, in quotes if it would otherwise be read as anything else, as
/// `no` would.
fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(char::is_alphanumeric)
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-/".contains(c))
        && is_plain_text(text);
    if is_plain { text.to_owned() } else { Json::from(text).to_string() }
}
