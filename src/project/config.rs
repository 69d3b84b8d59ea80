//! Reads the settings: the system's bolt-defaults.yaml, the user's, and then bolt-project.yaml. A
//! later file overrides an earlier one.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::apply_config::ApplyConfig;
use super::log_config::LogConfig;
use super::{keys, read_source};
use crate::model::{
    Error, Errors, IDENTIFIER_HINT, Result, Warning, Workstation, is_identifier, kind,
};
use crate::yaml::{self, Document, Fields, Key, Node};

pub const PROJECT_FILE: &str = "bolt-project.yaml";
const DEFAULTS_FILE: &str = "bolt-defaults.yaml";
const SYSTEM_DEFAULTS: &str = "/etc/puppetlabs/bolt/bolt-defaults.yaml";
const USER_DEFAULTS: &str = ".puppetlabs/etc/bolt/bolt-defaults.yaml";

/// Keys that belong in the inventory, and are an error here.
const TRANSPORT_KEYS: &[&str] =
    &["transport", "ssh", "winrm", "local", "remote", "docker", "podman", "lxd", "pool"];
/// Keys whose misspelling is an error. To ignore one would run other code, or on more targets at
/// once.
const CRITICAL_KEYS: &[&str] = &["concurrency", "modulepath", "hiera-config", "inventory-config"];

/// The format of a command's output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Human,
    Json,
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "human" | "rainbow" => Ok(Self::Human),
            "json" => Ok(Self::Json),
            _ => Err("the formats are human and json"),
        }
    }
}

/// The settings of a project, merged from all its files. `None` means that no file has the setting.
#[derive(Default)]
pub struct Config {
    pub name: Option<String>,
    pub modulepath: Option<Vec<String>>,
    pub concurrency: Option<usize>,
    pub format: Option<Format>,
    pub log: LogConfig,
    pub apply: ApplyConfig,
    pub color: Option<bool>,
    pub spinner: Option<bool>,
    pub stream: Option<bool>,
    pub save_rerun: Option<bool>,
    /// Where the record that `--rerun` reads is kept.
    pub rerun_file: PathBuf,
    pub hiera_file: Option<PathBuf>,
    pub disabled_warnings: Vec<String>,
    /// Globs that limit what `task show` and `plan show` list.
    pub listed_tasks: Option<Vec<String>>,
    pub listed_plans: Option<Vec<String>>,
    /// Whether `interpreters` applies to scripts as well as tasks.
    pub script_interpreter: bool,
    /// The settings of each plugin, by its name.
    pub plugins: HashMap<String, Node>,
    /// For how many seconds a plugin's value is cached, unless its reference says otherwise.
    pub plugin_cache_ttl: u32,
    /// Only `module install` needs these two to be right, so they are read when it runs.
    pub listed_modules: Option<Node>,
    pub module_install: Option<Node>,
    /// The `puppetdb` and `puppetdb-instances` maps, weakest first. They are read when needed.
    pub puppetdb: Vec<Node>,
    pub puppetdb_instances: Vec<Node>,
    /// The `workers` map. Its plugin references are resolved only when a pool is used.
    pub workers: Option<Node>,
    /// The `inventory-config` maps, strongest first.
    pub inventory_config: Vec<Node>,
    /// The settings files that exist, in the order in which they were read.
    pub files: Vec<PathBuf>,
    /// An error for each setting that is for a feature of Bolt which Volley lacks.
    pub unsupported: Vec<Error>,
}

impl Config {
    /// Reads every settings file. A setting that is wrong is added to `errors`, and otherwise
    /// ignored.
    pub fn load(
        workstation: &Workstation,
        root: &Path,
        warnings: &mut Vec<Warning>,
        errors: &mut Errors,
    ) -> Self {
        let mut config = Self { rerun_file: root.join(".rerun.json"), ..Self::default() };
        let files = [
            (PathBuf::from(SYSTEM_DEFAULTS), DEFAULTS_FILE, keys::DEFAULTS),
            (workstation.home.join(USER_DEFAULTS), DEFAULTS_FILE, keys::DEFAULTS),
            (root.join(PROJECT_FILE), PROJECT_FILE, keys::PROJECT),
        ];
        for (path, what, own) in files.into_iter().filter(|(path, ..)| path.exists()) {
            let document =
                errors.take(read_source(&path).and_then(|source| Document::read(&source)));
            config.files.push(path);
            let Some(document) = document else { continue };
            warnings.extend(document.warnings());
            let Some(fields) = errors.take(document.root.fields(what)) else { continue };
            let known = [keys::SHARED, own].concat();
            for error in fields.unknown_keys(&Key::names(&known)) {
                report_unknown_key(error, warnings, errors);
            }
            for key in &known {
                errors.take(
                    config.take_setting(key.name, fields, |path| workstation.expand(path, root)),
                );
                if key.about == keys::UNSUPPORTED
                    && let Some(entry) = document.root.as_map().and_then(|map| map.get(key.name))
                {
                    let msg = format!("'{}' has no effect in Volley", key.name);
                    let hint = "remove it, unless Bolt runs this project too";
                    config
                        .unsupported
                        .push(Error::new(kind::UNSUPPORTED, msg).at(&entry.key).hint(hint));
                }
            }
        }
        config
    }

    /// Takes one setting from a file, if the file has it. The keys that are not named here have no
    /// effect, or are read by the verb that needs them.
    fn take_setting(
        &mut self,
        key: &str,
        file: Fields,
        expand: impl Fn(&str) -> PathBuf,
    ) -> Result<()> {
        let Some(node) = file.get(key) else { return Ok(()) };
        let what = &format!("'{key}'");
        match key {
            "concurrency" => {
                self.concurrency = Some(node.integer(what, 1, u32::MAX.into())? as usize)
            }
            "format" => self.format = Some(node.choice(what)?),
            "log" => self.log.apply(node, expand)?,
            "color" => self.color = Some(node.boolean(what)?),
            "spinner" => self.spinner = Some(node.boolean(what)?),
            "stream" => self.stream = Some(node.boolean(what)?),
            "save-rerun" => self.save_rerun = Some(node.boolean(what)?),
            "disable-warnings" => self.disabled_warnings.extend(node.texts(what)?),
            "plugins" => {
                node.fields(what)?;
                self.plugins.extend(
                    node.entries().map(|(name, entry)| (name.clone(), entry.value.clone())),
                );
            }
            "plugin-cache" if node.as_map().is_some_and(|map| map.is_empty()) => {}
            "plugin-cache" => self.plugin_cache_ttl = cache_ttl(node, what)?,
            "inventory-config" => self.inventory_config.insert(0, node.clone()),
            "name" => self.name = Some(project_name(node)?),
            "modulepath" => self.modulepath = Some(node.texts(what)?),
            "modules" => self.listed_modules = Some(node.clone()),
            // Taken whole, so that one layer's token never goes to another's Forge.
            "module-install" => self.module_install = Some(node.clone()),
            "puppetdb" => self.puppetdb.push(node.clone()),
            "puppetdb-instances" => self.puppetdb_instances.push(node.clone()),
            // Taken whole, so that one layer's password never goes to another's server.
            "workers" => {
                node.fields(what)?.only(&Key::names(keys::WORKERS))?;
                self.workers = Some(node.clone());
            }
            "tasks" => self.listed_tasks = Some(node.texts(what)?),
            "plans" => self.listed_plans = Some(node.texts(what)?),
            "hiera-config" => self.hiera_file = Some(expand(node.text(what)?)),
            "rerunfile" => self.rerun_file = expand(node.text(what)?),
            "future" => {
                self.script_interpreter =
                    node.fields(what)?.boolean("script_interpreter")? == Some(true);
            }
            _ => self.apply.read(key, node, expand)?,
        }
        Ok(())
    }
}

/// Reports an unknown key as an error if ignoring it could change a run, and otherwise as a warning.
fn report_unknown_key(error: Error, warnings: &mut Vec<Warning>, errors: &mut Errors) {
    match yaml::key_of(&error).unwrap_or_default() {
        key if TRANSPORT_KEYS.contains(&key) || key == "inventory-config" => {
            errors.add(error.hint("transport settings go under `config` in inventory.yaml"));
        }
        key if yaml::is_typo_of(key, CRITICAL_KEYS) => errors.add(error),
        "inventoryfile" => errors.add(error.hint("give the file to -i, or name it inventory.yaml")),
        _ => warnings.push(Warning::from_error("unknown_option", &error)),
    }
}

/// Reads the seconds in `plugin-cache` or in a reference's `_cache`. `what` names that in messages.
pub fn cache_ttl(node: &Node, what: &str) -> Result<u32> {
    let ttl = node.fields(what)?.required("ttl")?;
    Ok(ttl.integer("'ttl'", 0, u32::MAX.into())? as u32)
}

fn project_name(node: &Node) -> Result<String> {
    match node.text("'name'")? {
        name if is_identifier(name) => Ok(name.to_owned()),
        name => Err(Error::new(kind::VALIDATION, format!("'{name}' is not a project name"))
            .at(&node.span)
            .hint(IDENTIFIER_HINT)),
    }
}
