//! Holds the variables of groups, and reads `group_vars/` and `host_vars/`. A file's errors count
//! only once a selected host needs that file.

use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use walkdir::WalkDir;

use super::detect::YAML_EXTENSIONS;
use super::ignored_settings::IgnoredSetting;
use super::template::{EvaluateJinja, has_jinja};
use super::vault::Vault;
use crate::model::{Error, Errors, Events, Result, kind};
use crate::project::{read_source, unreadable};
use crate::yaml::{Document, Node};

pub const VARS_FOLDERS: [&str; 2] = ["group_vars", "host_vars"];
/// The most entries in one folder and those below it, so that `-i ~` does not walk a whole disk.
const MAX_ENTRIES: usize = 100_000;

/// Maps of variables, the weakest first.
pub type Layers = Vec<Arc<Node>>;

/// The sources of an Ansible inventory's variables, which all its hosts share.
pub struct VariableStore {
    /// The variables that the inventory's own files give each group.
    pub written: HashMap<String, Arc<Node>>,
    /// The `group_vars/` folders, the weakest first: beside the inventory, then in the project,
    /// then in the working directory.
    pub group_vars: Vec<VarsFolder>,
    /// The `host_vars/` folders, in the same order.
    pub host_vars: Vec<VarsFolder>,
    /// The variables that credentials are made from, which plans may not see. They are found on
    /// first use.
    pub hidden: OnceLock<HashSet<String>>,
    /// The settings of ansible.cfg and the environment that Volley does not obey.
    pub ignored: Vec<IgnoredSetting>,
    pub evaluate_jinja: EvaluateJinja,
    pub vault: Arc<Vault>,
    pub events: Events,
}

/// One `group_vars/` or `host_vars/` folder.
pub struct VarsFolder {
    path: PathBuf,
    /// The variables that have been read so far, by the name of the group or the host.
    read: Mutex<HashMap<String, Layers>>,
    vault: Arc<Vault>,
    events: Events,
}

impl VarsFolder {
    /// Returns the folders of this name that exist in the `parents`, each once.
    pub fn find_all(
        name: &str,
        parents: &[PathBuf],
        vault: &Arc<Vault>,
        events: &Events,
    ) -> Vec<Self> {
        let mut seen = HashSet::new();
        let paths = parents.iter().map(|parent| parent.join(name));
        let existing = paths.filter(|path| !matches!(path.try_exists(), Ok(false)));
        let distinct = existing.filter(|path| seen.insert(path.canonicalize().ok()));
        let folder = |path| Self {
            path,
            read: Mutex::default(),
            vault: vault.clone(),
            events: events.clone(),
        };
        distinct.map(folder).collect()
    }

    /// Returns the contents of every file that holds Jinja and can be read, whichever group or host
    /// it is for.
    pub fn templated(&self) -> impl Iterator<Item = Node> {
        let walk = WalkDir::new(&self.path).follow_links(true).into_iter();
        let files = walk.flatten().filter(|entry| entry.file_type().is_file());
        let sources = files.filter_map(|entry| read_source(entry.path()).ok());
        let sources = sources.filter(|source| has_jinja(&source.text));
        sources.filter_map(|source| Some(Document::read_as_ansible(&source).ok()?.root))
    }

    /// Returns the variables that this folder has for the group or the host called `name`.
    pub fn layers(&self, name: &str) -> Result<Layers> {
        if name.contains('/') || [".", "..", ""].contains(&name) {
            return Ok(Vec::new());
        }
        let mut read = self.read.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(layers) = read.get(name) {
            return Ok(layers.clone());
        }
        let files = files_of(&self.path, name)?;
        let layers =
            Errors::gather(files.iter().map(|file| load(file, &self.vault, &self.events)))?;
        read.insert(name.to_owned(), layers.clone());
        Ok(layers)
    }
}

/// Returns the files of variables for `name`. Only the first of `NAME`, `NAME.yml`, `NAME.yaml` and
/// `NAME.json` counts, and it may be a folder.
fn files_of(folder: &Path, name: &str) -> Result<Vec<PathBuf>> {
    let longer = YAML_EXTENSIONS.map(|extension| format!("{name}.{extension}"));
    for path in [name.to_owned()].iter().chain(&longer).map(|name| folder.join(name)) {
        match path.metadata() {
            Ok(found) if found.is_dir() => return files_under(&path, holds_variables),
            Ok(_) => return Ok(vec![path]),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidFilename) => {}
            Err(error) => return Err(unreadable(&path.display().to_string(), &error)),
        }
    }
    Ok(Vec::new())
}

fn holds_variables(name: &str, is_folder: bool) -> bool {
    let is_yaml = |(_, extension)| !is_folder && YAML_EXTENSIONS.contains(&extension);
    !name.ends_with('~') && name.rsplit_once('.').is_none_or(is_yaml)
}

/// Returns the files below a folder, sorted by name, without hidden ones. `is_wanted` is given each
/// name, and whether it is a folder's.
pub fn files_under(folder: &Path, is_wanted: fn(&str, bool) -> bool) -> Result<Vec<PathBuf>> {
    let wanted = |path: &Path, is_folder| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        !name.starts_with('.') && is_wanted(&name, is_folder)
    };
    let walk = WalkDir::new(folder).follow_links(true).min_depth(1).sort_by_file_name();
    let entries = walk.into_iter().filter_entry(|it| wanted(it.path(), it.file_type().is_dir()));
    let mut files = Vec::new();
    for (count, entry) in entries.enumerate() {
        match entry {
            _ if count >= MAX_ENTRIES => {
                let msg = format!("{} holds more than {MAX_ENTRIES} files", folder.display());
                return Err(
                    Error::new(kind::FILE, msg).hint("check that it is the folder you meant")
                );
            }
            Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
            Ok(_) => {}
            // An editor's lock file is a hidden link to nowhere.
            Err(error)
                if error.depth() > 0 && error.path().is_some_and(|it| !wanted(it, false)) => {}
            Err(error) => {
                let name = error.path().unwrap_or(folder).display().to_string();
                return Err(unreadable(&name, &error.into()));
            }
        }
    }
    Ok(files)
}

/// Reads a file of variables. One that cannot be decrypted is an error even for a run that uses no
/// variable, since it may say how to connect.
fn load(file: &Path, vault: &Vault, events: &Events) -> Result<Arc<Node>> {
    let source = vault.open_variables(read_source(file)?)?;
    let variables = Document::read_as_ansible(&source)?.accept(events);
    if !variables.list("").is_ok_and(<[Node]>::is_empty) {
        variables.fields("a file of variables")?;
    }
    Ok(Arc::new(variables))
}
