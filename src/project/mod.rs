//! The project on disk: where it is, how it is configured and which modules it can see.

mod apply_config;
pub mod bundled;
mod bundled_uses;
mod config;
mod content;
mod definitions;
mod discover;
pub mod install;
mod keys;
mod location;
mod log_config;
mod metadata;
mod modules;
mod read;
pub mod scaffold;

use std::path::{Path, PathBuf};

pub use config::{Config, Format, cache_ttl};
pub use content::{ContentItem, ContentKind, is_task_file};
pub use discover::discover;
pub use keys::{AGE_SETTINGS, CACHE as CACHE_KEYS, PUPPETDB_KEYS, defaults_schema, project_schema};
pub use location::Location;
pub use log_config::{LogFile, LogLevel};
pub use metadata::Metadata;
pub use modules::{Module, ModuleOrigin, Modules};
pub use read::{read_bytes, read_source, read_source_from, read_yaml, unreadable};

use crate::model::{Error, Errors, Result, Warning, Workstation, kind};

/// A Bolt project: its folder, its settings and the modules that it can use.
pub struct Project {
    pub root: PathBuf,
    pub config: Config,
    pub modules: Modules,
}

impl Project {
    /// Finds the project and reads it. `folder` and `modulepath` are the flags `--project` and
    /// `--modulepath`.
    pub fn load(
        workstation: &Workstation,
        folder: Option<&Path>,
        modulepath: Option<&str>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self> {
        Self::at(workstation, discover(workstation, folder)?, modulepath, warnings)
    }

    /// Reads the project in `root`, and fails if any of its settings is wrong.
    pub fn at(
        workstation: &Workstation,
        root: PathBuf,
        modulepath: Option<&str>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self> {
        let mut errors = Errors::default();
        let project = Self::read(workstation, root, modulepath, warnings, &mut errors);
        errors.finish().map(|()| project)
    }

    /// Reads the project in `root`. Each wrong setting is added to `errors`, and reading goes on.
    pub fn read(
        workstation: &Workstation,
        root: PathBuf,
        modulepath: Option<&str>,
        warnings: &mut Vec<Warning>,
        errors: &mut Errors,
    ) -> Self {
        let config = Config::load(workstation, &root, warnings, errors);
        let mut path: Vec<PathBuf> = match (modulepath, &config.modulepath) {
            (Some(flag), _) => {
                flag.split(':').map(|entry| workstation.expand(entry, &workstation.cwd)).collect()
            }
            (None, Some(entries)) => {
                let entries = entries.iter().flat_map(|entry| entry.split(':'));
                entries.map(|entry| workstation.expand(entry, &root)).collect()
            }
            (None, None) => vec![root.join("modules")],
        };
        let managed = root.join(install::FOLDER);
        if path.contains(&managed) {
            errors.add(
                Error::new(kind::VALIDATION, "the module path may not list .modules")
                    .hint("remove it: the project's .modules folder is always searched"),
            );
        }
        path.push(managed);
        let modules = Modules::new(&root, &config, path);
        Self { root, config, modules }
    }

    /// Returns whether the project has a bolt-project.yaml.
    pub fn has_file(&self) -> bool {
        self.root.join(config::PROJECT_FILE).exists()
    }
}
