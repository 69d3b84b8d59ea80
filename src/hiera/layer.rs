//! One hiera.yaml of version 5: which files are searched, and in what order.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use walkdir::WalkDir;

use crate::model::{Error, Result, Span, kind};
use crate::project::read_yaml;
use crate::yaml::Node;

const MAX_GLOB_DEPTH: usize = 10;
const TOP_KEYS: [&str; 5] =
    ["version", "defaults", "hierarchy", "plan_hierarchy", "default_hierarchy"];
const LOCATIONS: [&str; 4] = ["path", "paths", "glob", "globs"];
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

pub struct Level {
    folder: PathBuf,
    /// From `folder`, before any interpolation.
    pub path: String,
    is_glob: bool,
    /// It is of a module's `default_hierarchy`, and so counts only where no other has the key.
    pub is_default: bool,
    pub place: Span,
}

/// Bolt reads `plan_hierarchy` in a plan, and `hierarchy` only if there is none.
pub fn load(file: &Path) -> Result<Vec<Level>> {
    let document = read_yaml(file)?;
    let fields = document.fields("hiera.yaml")?;
    if document.get("version").is_none_or(|version| version.to_json() != 5) {
        return Err(Error::new(kind::VALIDATION, "only version 5 of hiera.yaml can be read")
            .at(&document.span.line())
            .hint("start it with `version: 5`"));
    }
    let usual = Node::from_json(serde_json::json!([{"path": "common.yaml"}]), &document.span);
    let mut levels = Vec::new();
    let main = fields.get("plan_hierarchy").or(fields.get("hierarchy")).unwrap_or(&usual);
    let main = main.list("a hierarchy")?.iter().map(|entry| (entry, false));
    let defaults = fields.get("default_hierarchy").map(|it| it.list("a hierarchy")).transpose()?;
    for (entry, is_default) in main.chain(defaults.into_iter().flatten().map(|it| (it, true))) {
        entry.fields("a level")?;
        let setting = |key: &str| entry.get(key).or(document.get("defaults")?.get(key));
        let backends = ["data_hash", "lookup_key", "data_dig", "hiera3_backend"];
        let backend = backends
            .iter()
            .find_map(|key| entry.get(key))
            .or_else(|| backends.iter().find_map(|key| setting(key)));
        if let Some(backend) = backend.filter(|it| {
            !matches!(it.as_str(), Some("yaml_data" | "json_data" | "eyaml_lookup_key"))
        }) {
            let msg = format!(
                "the Hiera backend {} needs Ruby, which Volley does not have",
                backend.to_json()
            );
            return Err(Error::new(kind::UNSUPPORTED, msg)
                .at(&backend.span)
                .hint("give plans a `plan_hierarchy` with YAML or JSON files"));
        }
        refuse_other_locations(entry)?;
        let folder = setting("datadir").map_or(Ok("data"), |node| node.text("'datadir'"))?;
        let folder = file.parent().unwrap_or(file).join(folder);
        for key in LOCATIONS {
            let Some(node) = entry.get(key) else { continue };
            for path in
                if key.ends_with('s') { node.list(key)? } else { std::slice::from_ref(node) }
            {
                let (folder, is_glob, place) =
                    (folder.clone(), key.starts_with('g'), path.span.clone());
                levels.push(Level {
                    folder,
                    path: path.text("a path")?.to_owned(),
                    is_glob,
                    is_default,
                    place,
                });
            }
        }
    }
    Ok(levels)
}

/// A level that was passed over would let a weaker one's value through.
fn refuse_other_locations(level: &Node) -> Result<()> {
    if LOCATIONS.iter().any(|key| level.get(key).is_some()) {
        return Ok(());
    }
    let misspelt = level.fields("a level")?.unknown_keys(&LEVEL_KEYS).into_iter().next();
    misspelt.map_or(Ok(()), Err)?;
    let hint = "give it `path`, `paths`, `glob` or `globs`";
    let other = ["mapped_paths", "uri", "uris"].into_iter().find(|key| level.get(key).is_some());
    let error = match other {
        Some(key) => Error::new(kind::UNSUPPORTED, format!("Volley's Hiera has no '{key}'")),
        None => Error::new(kind::VALIDATION, "this level of the hierarchy names no file"),
    };
    Err(error.at(&level.span.line()).hint(hint))
}

/// Nothing if the file cannot be read, which `load` reports.
pub fn unknown_keys(file: &Path) -> Vec<Error> {
    let Ok(document) = read_yaml(file) else { return Vec::new() };
    let lists = ["hierarchy", "plan_hierarchy"].map(|key| document.get(key)?.list(key).ok());
    let levels = lists.into_iter().flatten().flatten().chain(document.get("defaults"));
    let unknown = |node: &Node, what: &str, known: &[&str]| {
        node.fields(what).map(|fields| fields.unknown_keys(known)).unwrap_or_default()
    };
    let inner = levels.flat_map(|level| unknown(level, "a level", &LEVEL_KEYS));
    unknown(&document, "hiera.yaml", &TOP_KEYS).into_iter().chain(inner).collect()
}

impl Level {
    /// Those that exist, given the interpolated path.
    pub fn files(&self, path: &str) -> Result<Vec<PathBuf>> {
        if !self.is_glob {
            return Ok(Vec::from_iter(Some(self.folder.join(path)).filter(|file| file.is_file())));
        }
        let glob = GlobBuilder::new(path)
            .literal_separator(true)
            .build()
            .and_then(|glob| globset::GlobSet::new([glob]));
        let glob = glob.map_err(|error| {
            Error::new(kind::VALIDATION, error.to_string())
                .at(&self.place)
                .hint("check its brackets")
        })?;
        let found = WalkDir::new(&self.folder)
            .max_depth(MAX_GLOB_DEPTH)
            .sort_by_file_name()
            .into_iter()
            .flatten()
            .map(|it| it.into_path());
        Ok(found
            .filter(|file| {
                file.is_file()
                    && file.strip_prefix(&self.folder).is_ok_and(|inside| glob.is_match(inside))
            })
            .collect())
    }
}
