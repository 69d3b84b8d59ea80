//! Chooses the files of modules that a target is sent, and hashes those that a catalog is made from.
//!
//! A target gets the modules' plugins, as from a Puppet server. Of their `files`, which may be other
//! hosts' keys, it gets only those that its own catalog names. It never gets manifests or data.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Deserialize;

use crate::dispatch::hash_files;
use crate::model::{Content, Error, FileEntry, Result, describe_io, did_you_mean, kind};
use crate::plan::PlanRunner;
use crate::project::{Location, Module, Modules, Project, read_yaml};

/// The folders of a module that a target's Puppet loads.
const PLUGIN_FOLDERS: [&str; 3] = ["facts.d", "lib", "types"];
/// The folders of a module that a catalog may be made from, or be sent with.
const SOURCE_FOLDERS: [&str; 8] =
    ["data", "facts.d", "files", "functions", "lib", "manifests", "templates", "types"];
const DATA_EXTENSIONS: [&str; 5] = ["conf", "eyaml", "json", "yaml", "yml"];
/// Where the target's script looks for the plugins, and for the other files of modules.
const ARCHIVE_NAME: &str = "plugins.tar.gz";
const MODULES_FOLDER: &str = "modules";
const URL_PREFIX: &str = "puppet:///";

/// The latest archive of plugins that a run has made, with the hash of the files in it.
#[derive(Default)]
pub struct PluginArchives(RefCell<Option<(String, Bytes)>>);

impl PlanRunner {
    /// Returns an archive of the plugins of the modules that have these names, or else of all.
    pub(super) fn plugin_archive(&self, names: Option<&[String]>) -> Result<FileEntry> {
        let mut files = Vec::new();
        for module in chosen_modules(&self.project.modules, names)? {
            for folder in PLUGIN_FOLDERS.iter().filter(|it| module.root.join(it).is_dir()) {
                files.extend(
                    module.root.join(folder).entries(&Path::new(&module.name).join(folder))?,
                );
            }
        }
        let hash = hash_files(&files);
        let mut latest = self.shared.plugin_archives.0.borrow_mut();
        let archive = match latest.take() {
            Some((known, archive)) if known == hash => archive,
            _ => pack(&files).map_err(|error| {
                let msg = format!("the modules' plugins cannot be read: {}", describe_io(&error));
                Error::new(kind::FILE, msg).hint("check that nothing is changing the modules")
            })?,
        };
        *latest = Some((hash, archive.clone()));
        Ok(FileEntry { path: ARCHIVE_NAME.into(), mode: 0o600, content: Content::Bytes(archive) })
    }
}

fn chosen_modules(modules: &Modules, names: Option<&[String]>) -> Result<Vec<Module>> {
    let Some(names) = names else { return Ok(modules.all()) };
    let find = |name: &String| {
        modules.find(name).ok_or_else(|| {
            let known = modules.all().into_iter().map(|module| module.name);
            Error::new(kind::UNKNOWN_MODULE, format!("there is no module named '{name}'"))
                .hint(did_you_mean(name, known, "`volley module show` lists the modules"))
                .hint_if(modules.hint_to_install(name))
        })
    };
    BTreeSet::from_iter(names).into_iter().map(find).collect()
}

fn pack(files: &[FileEntry]) -> io::Result<Bytes> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for file in files {
        let Content::OnDisk { path, .. } = &file.content else { continue };
        let bytes = std::fs::read(path)?;
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(file.mode);
        archive.append_data(&mut header, &file.path, &bytes[..])?;
    }
    Ok(archive.into_inner()?.finish()?.into())
}

/// Returns the files of modules that the catalog names by `puppet:///` URLs. `facts` is the JSON text
/// of the target's facts. A URL that stands there is not followed, or a target could ask for any
/// file by way of a fact that the catalog repeats.
pub(super) fn named_files(modules: &Modules, catalog: &str, facts: &str) -> Result<Vec<FileEntry>> {
    let opening = format!("\"{URL_PREFIX}");
    let starts = catalog.match_indices(&opening).filter(|(at, _)| !catalog[..*at].ends_with('\\'));
    let urls = starts.filter_map(|(at, _)| {
        String::deserialize(&mut serde_json::Deserializer::from_str(&catalog[at..])).ok()
    });
    let is_from_a_fact = |url: &String| facts.contains(&serde_json::json!(url).to_string());
    let mut files = Vec::new();
    for url in BTreeSet::from_iter(urls).iter().filter(|url| !is_from_a_fact(url)) {
        // A file that does not exist is for Puppet to report, since `source` may list several.
        let found = locate(modules, url).filter(|(found, _)| found.is_file() || found.is_dir());
        if let Some((location, path)) = found {
            files.extend(location.entries(&path)?);
        }
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.path.clone()));
    Ok(files)
}

/// Returns where the file that a URL names is, and where it goes on the target. Returns `None` for a
/// URL that names no module, or that leads out of the module's folder.
fn locate(modules: &Modules, url: &str) -> Option<(Location, PathBuf)> {
    let mut parts = url.strip_prefix(URL_PREFIX)?.splitn(3, '/');
    let folder = match parts.next()? {
        "modules" => "files",
        "scripts" => "scripts",
        _ => return None,
    };
    let module = modules.find(parts.next()?)?;
    let inside = format!("{folder}/{}", parts.next().unwrap_or_default());
    let stays_inside = Path::new(&inside).components().all(|it| matches!(it, Component::Normal(_)));
    let path = Path::new(MODULES_FOLDER).join(&module.name).join(&inside).components().collect();
    stays_inside.then(|| (module.root.join(inside.trim_end_matches('/')), path))
}

/// Returns a hash of the modules' code, files and data, and of the data of the project's Hiera.
pub(super) fn sources_sha256(project: &Project, hiera_config: Option<&Path>) -> String {
    let mut files = Vec::new();
    // The names leave out where the project is, since it may be moved before a resume.
    let mut add = |name: String, location: Location| {
        if let Location::Disk(path) = location {
            let content = Content::OnDisk { path: path.as_path().into(), size: 0 };
            files.push(FileEntry { path: name.into(), mode: 0, content });
        }
    };
    for Module { name, root } in project.modules.all() {
        add(format!("{name}/hiera.yaml"), root.join("hiera.yaml"));
        for folder in SOURCE_FOLDERS {
            for file in root.join(folder).files() {
                add(format!("{name}/{folder}/{file}"), root.join(folder).join(&file));
            }
        }
    }
    if let Some(config) = hiera_config {
        add("hiera.yaml".into(), Location::Disk(config.into()));
        for name in data_folders(config) {
            let folder = Location::Disk(config.parent().unwrap_or(config).join(&name));
            let is_data = |file: &String| {
                file.rsplit_once('.').is_some_and(|(_, it)| DATA_EXTENSIONS.contains(&it))
            };
            for file in folder.files().into_iter().filter(is_data) {
                add(format!("{name}/{file}"), folder.join(&file));
            }
        }
    }
    hash_files(&files)
}

/// Returns each `datadir` of a hiera.yaml. What is wrong with the file is for Puppet to report.
fn data_folders(hiera_config: &Path) -> BTreeSet<String> {
    let config = read_yaml(hiera_config).map(|node| node.to_json()).unwrap_or_default();
    let default = config["defaults"]["datadir"].as_str().unwrap_or("data");
    let levels = config["hierarchy"].as_array().into_iter().flatten();
    levels.map(|level| level["datadir"].as_str().unwrap_or(default).to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::json;

    use super::*;
    use crate::project::Config;

    #[test]
    fn only_the_files_that_the_catalog_itself_names_are_sent() {
        let root = tempfile::tempdir().unwrap();
        let all =
            ["files/a", "files/cards/b", "files/key", "files/quoted", "data/secrets", "scripts/s"];
        for name in all {
            let path = root.path().join("oven").join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, name).unwrap();
        }
        let modules = Modules::new(root.path(), &Config::default(), vec![root.path().into()]);
        let catalog = json!([
            {"source": ["puppet:///modules/oven/absent", "puppet:///modules/oven/a"]},
            {"source": "puppet:///modules/oven/cards/", "other": "puppet:///scripts/oven/s"},
            {"source": "puppet:///modules/oven/../data/secrets"},
            {"source": "puppet:///modules/../oven/data/secrets"},
            {"content": "see \"puppet:///modules/oven/quoted\""},
            {"message": "puppet:///modules/oven/key"},
        ]);
        let facts = json!({"motd": "puppet:///modules/oven/key"});
        let files = named_files(&modules, &catalog.to_string(), &facts.to_string()).unwrap();
        let paths = files.iter().map(|file| file.path.strip_prefix("modules/oven").unwrap());
        let expected = ["files/a", "files/cards", "files/cards/b", "scripts/s"];
        assert_eq!(Vec::from_iter(paths), expected.map(Path::new));
    }
}
