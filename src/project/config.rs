//! bolt-defaults.yaml (the system's, then the user's) and bolt-project.yaml, the last strongest.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::read_yaml;
use crate::model::{Error, Result, Warning, Workstation, is_identifier, kind};
use crate::yaml::{Fields, Node};

pub const PROJECT_FILE: &str = "bolt-project.yaml";
const SYSTEM_DEFAULTS: &str = "/etc/puppetlabs/bolt/bolt-defaults.yaml";
const USER_DEFAULTS: &str = ".puppetlabs/etc/bolt/bolt-defaults.yaml";

// These lists are Bolt's. Keys that nothing below reads are accepted, and have no effect.
#[rustfmt::skip]
const SHARED_KEYS: &[&str] = &[
    "analytics", "color", "compile-concurrency", "concurrency", "disable-warnings", "format", "log",
    "module-install", "plugin-cache", "plugin-hooks", "plugins", "puppetdb", "puppetdb-instances",
    "save-rerun", "spinner", "stream",
];
#[rustfmt::skip]
const PROJECT_KEYS: &[&str] = &[
    "name", "modulepath", "modules", "tasks", "plans", "policies", "apply-settings", "future",
    "hiera-config", "rerunfile", "trusted-external-command",
];
const TRANSPORT_KEYS: &[&str] = &["transport", "ssh", "winrm", "local", "remote", "docker"];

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

/// Bolt's six levels come down to whether warnings are shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogLevel {
    #[default]
    Warnings,
    ErrorsOnly,
}

impl FromStr for LogLevel {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "trace" | "debug" | "info" | "warn" => Ok(Self::Warnings),
            "error" | "fatal" => Ok(Self::ErrorsOnly),
            _ => Err("the levels are trace, debug, info, warn, error and fatal"),
        }
    }
}

#[derive(Default)]
pub struct Config {
    pub name: Option<String>,
    pub modulepath: Option<Vec<String>>,
    pub concurrency: Option<usize>,
    pub format: Option<Format>,
    pub log_level: Option<LogLevel>,
    pub color: Option<bool>,
    pub spinner: Option<bool>,
    pub stream: Option<bool>,
    pub save_rerun: Option<bool>,
    pub rerun_file: PathBuf,
    pub hiera_file: Option<PathBuf>,
    pub disabled_warnings: Vec<String>,
    /// Globs that limit what `task show` and `plan show` list.
    pub listed_tasks: Option<Vec<String>>,
    pub listed_plans: Option<Vec<String>>,
    /// Whether `interpreters` applies to scripts as well as tasks.
    pub script_interpreter: bool,
    /// Settings by plugin name.
    pub plugins: HashMap<String, Node>,
    /// Only `module install` needs these two to be right, so they are read when it runs.
    pub listed_modules: Option<Node>,
    pub module_install: Option<Node>,
    /// The `inventory-config` maps, strongest first.
    pub inventory_config: Vec<Node>,
}

impl Config {
    pub fn load(
        workstation: &Workstation,
        root: &Path,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self> {
        let mut config = Self { rerun_file: root.join(".rerun.json"), ..Self::default() };
        for path in [PathBuf::from(SYSTEM_DEFAULTS), workstation.home.join(USER_DEFAULTS)] {
            if path.exists() {
                let file = read_yaml(&path)?;
                let fields = file.fields("bolt-defaults.yaml")?;
                config.apply_shared(fields, &["inventory-config"], warnings)?;
                config.inventory_config.splice(0..0, fields.get("inventory-config").cloned());
            }
        }
        let path = root.join(PROJECT_FILE);
        if path.exists() {
            let file = read_yaml(&path)?;
            let fields = file.fields(PROJECT_FILE)?;
            config.apply_shared(fields, PROJECT_KEYS, warnings)?;
            config.apply_project(fields, |path| workstation.expand(path, root))?;
        }
        Ok(config)
    }

    fn apply_shared(
        &mut self,
        file: Fields,
        own: &[&str],
        warnings: &mut Vec<Warning>,
    ) -> Result<()> {
        for mut error in file.unknown_keys(&[SHARED_KEYS, own].concat()) {
            if error.place.as_ref().is_some_and(|key| TRANSPORT_KEYS.contains(&key.text())) {
                error = error.hint("transport settings go under `config` in inventory.yaml");
            }
            warnings.push(Warning::from_error("unknown_option", &error));
        }
        if let Some(node) = file.get("concurrency") {
            self.concurrency = Some(node.integer("'concurrency'", 1, u32::MAX.into())? as usize);
        }
        self.format = word(file.get("format"), "'format'")?.or(self.format);
        let level = file.get("log").and_then(|log| log.get("console")?.get("level"));
        self.log_level = word(level, "'level'")?.or(self.log_level);
        self.color = file.boolean("color")?.or(self.color);
        self.spinner = file.boolean("spinner")?.or(self.spinner);
        self.stream = file.boolean("stream")?.or(self.stream);
        self.save_rerun = file.boolean("save-rerun")?.or(self.save_rerun);
        self.disabled_warnings.extend(file.texts("disable-warnings")?.unwrap_or_default());
        // Taken whole, so that one layer's token never goes to another's Forge.
        self.module_install = file.get("module-install").cloned().or(self.module_install.take());
        if let Some(plugins) = file.get("plugins") {
            plugins.fields("'plugins'")?;
            let entries = plugins.entries();
            self.plugins.extend(entries.map(|(name, entry)| (name.clone(), entry.value.clone())));
        }
        Ok(())
    }

    fn apply_project(&mut self, file: Fields, expand: impl Fn(&str) -> PathBuf) -> Result<()> {
        if let Some(node) = file.get("name") {
            let name = node.text("'name'")?;
            if !is_identifier(name) {
                return Err(Error::new(
                    kind::VALIDATION,
                    format!("'{name}' is not a project name"),
                )
                .at(&node.span)
                .hint("use lower-case letters, digits and underscores, starting with a letter"));
            }
            self.name = Some(name.to_owned());
        }
        self.modulepath = file.texts("modulepath")?;
        self.listed_modules = file.get("modules").cloned();
        self.listed_tasks = file.texts("tasks")?;
        self.listed_plans = file.texts("plans")?;
        self.hiera_file = file.text("hiera-config")?.map(&expand);
        if let Some(path) = file.text("rerunfile")? {
            self.rerun_file = expand(path);
        }
        if let Some(future) = file.get("future") {
            let enabled = future.fields("'future'")?.boolean("script_interpreter")?;
            self.script_interpreter = enabled.unwrap_or(false);
        }
        Ok(())
    }
}

/// One of a fixed set of words.
fn word<T: FromStr<Err = &'static str>>(node: Option<&Node>, what: &str) -> Result<Option<T>> {
    let Some(node) = node else { return Ok(None) };
    let text = node.text(what)?;
    text.parse().map(Some).map_err(|choices| {
        Error::new(kind::VALIDATION, format!("{what} cannot be '{text}'"))
            .at(&node.span)
            .hint(choices)
    })
}
