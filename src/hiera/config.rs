//! Reads one hiera.yaml of version 5, which says which data files are searched, and in what order.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use walkdir::WalkDir;

use crate::model::{Error, Result, Span, kind};
use crate::project::read_yaml;
use crate::yaml::Node;

/// How many folders deep a glob looks below the data folder.
const MAX_GLOB_DEPTH: usize = 10;
const TOP_LEVEL_KEYS: [&str; 5] =
    ["version", "defaults", "hierarchy", "plan_hierarchy", "default_hierarchy"];
/// The keys with which a level can name its files here. Puppet has others, which are refused.
const LOCATION_KEYS: [&str; 4] = ["path", "paths", "glob", "globs"];
/// The keys with which a level can name the backend that reads its files.
const BACKEND_KEYS: [&str; 4] = ["data_hash", "lookup_key", "data_dig", "hiera3_backend"];
/// All the keys that Puppet allows in a level.
const LEVEL_KEYS: [&str; 14] = [
    "name",
    "path",
    "paths",
    "glob",
    "globs",
    "mapped_paths",
    "uri",
    "uris",
    "datadir",
    "options",
    "data_hash",
    "lookup_key",
    "data_dig",
    "hiera3_backend",
];

/// One path or glob of a hierarchy. An entry of hiera.yaml that has several becomes several levels.
pub struct Level {
    data_folder: PathBuf,
    /// The path or glob, relative to the data folder and with its `%{...}` not yet interpolated.
    pub path: String,
    is_glob: bool,
    /// Whether the level belongs to a module's `default_hierarchy`, which is searched only if no
    /// other level has the key.
    pub is_default: bool,
    /// Where the path is written.
    pub span: Span,
}

/// Whom a lookup is for, which decides the hierarchy that it searches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    /// As in Bolt, a plan uses `plan_hierarchy`, and `hierarchy` only if there is none.
    Plan,
    /// A target's catalog uses `hierarchy`.
    Target,
}

/// Returns the levels of a hiera.yaml, with the highest priority first.
pub fn load_levels(file: &Path, reader: Reader) -> Result<Vec<Level>> {
    let config = read_yaml(file)?;
    let fields = config.fields("hiera.yaml")?;
    if config.get("version").is_none_or(|version| version.to_json() != 5) {
        return Err(Error::new(kind::VALIDATION, "only version 5 of hiera.yaml can be read")
            .at(&config.span.line())
            .hint("start it with `version: 5`"));
    }
    let implied = Node::from_json(serde_json::json!([{"path": "common.yaml"}]), &config.span);
    let for_plans = fields.get("plan_hierarchy").filter(|_| reader == Reader::Plan);
    let main = for_plans.or(fields.get("hierarchy")).unwrap_or(&implied);
    let main_entries = main.list("a hierarchy")?;
    let default_entries = match fields.get("default_hierarchy") {
        Some(hierarchy) => hierarchy.list("a hierarchy")?,
        None => &[],
    };
    let mut levels = Vec::new();
    for (entries, is_default) in [(main_entries, false), (default_entries, true)] {
        for entry in entries {
            levels.extend(parse_entry(entry, config.get("defaults"), file, is_default)?);
        }
    }
    Ok(levels)
}

/// Returns a level for each path or glob in one entry of a hierarchy. `defaults` is the map of that
/// name in the same `file`, which supplies the settings that the entry lacks.
fn parse_entry(
    entry: &Node,
    defaults: Option<&Node>,
    file: &Path,
    is_default: bool,
) -> Result<Vec<Level>> {
    entry.fields("a level")?;
    require_supported_backend(entry, defaults)?;
    require_supported_location(entry)?;
    let datadir = entry.get("datadir").or_else(|| defaults?.get("datadir"));
    let datadir = datadir.map_or(Ok("data"), |node| node.text("'datadir'"))?;
    let data_folder = file.parent().unwrap_or(file).join(datadir);
    let mut levels = Vec::new();
    for key in LOCATION_KEYS {
        let Some(node) = entry.get(key) else { continue };
        let is_list = matches!(key, "paths" | "globs");
        let paths = if is_list { node.list(key)? } else { std::slice::from_ref(node) };
        for path in paths {
            levels.push(Level {
                data_folder: data_folder.clone(),
                path: path.text("a path")?.to_owned(),
                is_glob: matches!(key, "glob" | "globs"),
                is_default,
                span: path.span.clone(),
            });
        }
    }
    Ok(levels)
}

/// Fails unless an entry's files are YAML or JSON. eyaml files are YAML, so only the encrypted
/// values in them are refused, when they are looked up.
fn require_supported_backend(entry: &Node, defaults: Option<&Node>) -> Result<()> {
    let backend = [Some(entry), defaults]
        .into_iter()
        .flatten()
        .find_map(|settings| BACKEND_KEYS.iter().find_map(|key| settings.get(key)));
    let Some(backend) = backend else { return Ok(()) };
    if matches!(backend.as_str(), Some("yaml_data" | "json_data" | "eyaml_lookup_key")) {
        return Ok(());
    }
    let name = backend.to_json();
    let msg = format!("the Hiera backend {name} needs Ruby, which Volley does not have");
    Err(Error::new(kind::UNSUPPORTED, msg)
        .at(&backend.span)
        .hint("give plans a `plan_hierarchy` with YAML or JSON files"))
}

/// Fails unless an entry has one of `LOCATION_KEYS`. Skipping the entry instead would let a value
/// of lower priority through.
fn require_supported_location(entry: &Node) -> Result<()> {
    if LOCATION_KEYS.iter().any(|key| entry.get(key).is_some()) {
        return Ok(());
    }
    if let Some(misspelt) = entry.fields("a level")?.unknown_keys(&LEVEL_KEYS).into_iter().next() {
        return Err(misspelt);
    }
    let other = ["mapped_paths", "uri", "uris"].into_iter().find(|key| entry.get(key).is_some());
    let error = match other {
        Some(key) => Error::new(kind::UNSUPPORTED, format!("Volley's Hiera has no '{key}'")),
        None => Error::new(kind::VALIDATION, "this level of the hierarchy names no file"),
    };
    Err(error.at(&entry.span.line()).hint("give it `path`, `paths`, `glob` or `globs`"))
}

/// Returns an error for each key of a hiera.yaml that Puppet would not know. Returns none if the
/// file cannot be read, since `load_levels` reports that.
pub fn unknown_keys(file: &Path) -> Vec<Error> {
    let Ok(config) = read_yaml(file) else { return Vec::new() };
    let unknown_in = |node: &Node, what: &str, known: &[&str]| {
        node.fields(what).map(|fields| fields.unknown_keys(known)).unwrap_or_default()
    };
    let mut errors = unknown_in(&config, "hiera.yaml", &TOP_LEVEL_KEYS);
    let hierarchies = ["hierarchy", "plan_hierarchy"].map(|key| config.get(key)?.list(key).ok());
    for entry in hierarchies.into_iter().flatten().flatten().chain(config.get("defaults")) {
        errors.extend(unknown_in(entry, "a level", &LEVEL_KEYS));
    }
    errors
}

impl Level {
    /// Returns the level's data files that exist, sorted. `path` is its own after interpolation.
    pub fn existing_files(&self, path: &str) -> Result<Vec<PathBuf>> {
        if !self.is_glob {
            let file = self.data_folder.join(path);
            return Ok(if file.is_file() { vec![file] } else { Vec::new() });
        }
        let glob = GlobBuilder::new(path)
            .literal_separator(true)
            .build()
            .and_then(|glob| GlobSet::new([glob]))
            .map_err(|error| {
                Error::new(kind::VALIDATION, error.to_string())
                    .at(&self.span)
                    .hint("check its brackets")
            })?;
        let is_match = |file: &PathBuf| {
            file.is_file() && file.strip_prefix(&self.data_folder).is_ok_and(|it| glob.is_match(it))
        };
        let entries = WalkDir::new(&self.data_folder).max_depth(MAX_GLOB_DEPTH).sort_by_file_name();
        Ok(entries.into_iter().flatten().map(|entry| entry.into_path()).filter(is_match).collect())
    }
}
