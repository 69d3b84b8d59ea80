//! Finds modules and their files by name: in the project itself, then along the module path, then
//! among the built-ins.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Config, Location, install};
use crate::model::{Error, Result, Workstation, did_you_mean, is_identifier, kind};
use crate::yaml::Node;

#[derive(Clone, Debug)]
pub struct Module {
    pub name: String,
    pub root: Location,
}

impl Module {
    pub fn is_built_in(&self) -> bool {
        matches!(self.root, Location::BuiltIn(_))
    }

    /// The name of the task or plan at `path` (`a/b`, without an extension) in this module.
    pub fn qualify(&self, path: &str) -> String {
        match path {
            "init" => self.name.clone(),
            _ => format!("{}::{}", self.name, path.replace('/', "::")),
        }
    }
}

/// A place that modules are found in.
pub enum ModuleOrigin {
    Project(PathBuf),
    Path(PathBuf),
    Installed(PathBuf),
    BuiltIn,
}

#[derive(Clone, Default)]
pub struct Modules {
    pub(super) project_root: PathBuf,
    /// A project is a module only if it has a name.
    pub(super) project_name: Option<String>,
    /// The project's `modules` list.
    pub(super) listed: Option<Arc<Node>>,
    pub path: Vec<PathBuf>,
}

impl Modules {
    pub fn new(project_root: &Path, config: &Config, path: Vec<PathBuf>) -> Self {
        let listed = config.listed_modules.clone().map(Arc::new);
        Self { project_root: project_root.into(), project_name: config.name.clone(), listed, path }
    }

    /// What the content of `module` can refer to. Built-ins see only built-ins, so that a
    /// user's module of the same name cannot change what they do.
    pub fn seen_from(&self, module: &Module) -> Self {
        if module.is_built_in() { Self::default() } else { self.clone() }
    }

    pub fn find(&self, name: &str) -> Option<Module> {
        if !is_identifier(name) {
            return None;
        }
        let own = (self.project_name.as_deref() == Some(name)).then(|| self.project_root.clone());
        let on_path = || self.path.iter().map(|entry| entry.join(name)).find(|root| root.is_dir());
        let built_in = || Location::built_in_modules().find(|known| *known == name);
        let root = own.or_else(on_path).map(Location::Disk);
        let root = root.or_else(|| built_in().map(|name| Location::BuiltIn(name.into())))?;
        Some(Module { name: name.to_owned(), root })
    }

    pub fn all(&self) -> Vec<Module> {
        let on_path = self.path.iter().flat_map(|entry| Location::Disk(entry.clone()).names());
        let built_in = Location::built_in_modules().map(str::to_owned);
        let names: BTreeSet<String> =
            on_path.chain(built_in).chain(self.project_name.clone()).collect();
        names.iter().filter_map(|name| self.find(name)).collect()
    }

    /// Every module, hidden ones too, by where it is and in the order of the search.
    pub fn shelves(&self) -> Vec<(ModuleOrigin, Vec<Module>)> {
        let own = self.project_name.iter().filter_map(|name| self.find(name));
        let own = Some((ModuleOrigin::Project(self.project_root.clone()), Vec::from_iter(own)));
        let within = |folder: Location, names: Vec<String>| {
            let modules = names.into_iter().map(|name| Module { root: folder.join(&name), name });
            modules
                .filter(|it| is_identifier(&it.name) && (it.is_built_in() || it.root.is_dir()))
                .collect()
        };
        let on_path = self.path.iter().map(|path| {
            let is_managed = *path == self.project_root.join(install::FOLDER);
            let shelf = if is_managed { ModuleOrigin::Installed } else { ModuleOrigin::Path };
            let folder = Location::Disk(path.clone());
            (shelf(path.clone()), within(folder.clone(), folder.names()))
        });
        let built_in = BTreeSet::from_iter(Location::built_in_modules().map(str::to_owned));
        let built_in = within(Location::BuiltIn(PathBuf::new()), Vec::from_iter(built_in));
        let own = own.filter(|(_, modules)| !modules.is_empty());
        own.into_iter().chain(on_path).chain([(ModuleOrigin::BuiltIn, built_in)]).collect()
    }

    /// Splits `mod::a::b` into its module and `a/b`; `mod` alone means `init`.
    pub fn split(&self, name: &str) -> Option<(Module, String)> {
        let (module, rest) = name.split_once("::").unwrap_or((name, "init"));
        let valid = rest.split("::").all(is_identifier);
        Some((self.find(module).filter(|_| valid)?, rest.replace("::", "/")))
    }

    /// The names of the files in `folder` of every module that have one of these extensions.
    pub fn names_in(&self, folder: &str, extensions: &[&str]) -> Vec<String> {
        let mut names = BTreeSet::new();
        for module in self.all() {
            for path in module.root.join(folder).files() {
                if let Some((stem, extension)) = path.split_once('.')
                    && stem.split('/').all(is_identifier)
                    && extensions.contains(&extension)
                {
                    names.insert(module.qualify(stem));
                }
            }
        }
        names.into_iter().collect()
    }

    /// `MODULE/PATH` or `MODULE/templates/PATH`.
    pub fn find_template(&self, reference: &str) -> Result<Location> {
        let (module, path) = reference.split_once('/').unwrap_or(("", reference));
        let folder = self.find(module).map(|module| module.root.join("templates"));
        let paths = [Some(path), path.strip_prefix("templates/")].into_iter().flatten();
        let found =
            folder.as_ref().and_then(|it| paths.map(|path| it.join(path)).find(Location::is_file));
        found.ok_or_else(|| {
            let usage = "write MODULE/FILE for a file in that module's templates folder";
            let known =
                folder.iter().flat_map(Location::names).map(|name| format!("{module}/{name}"));
            Error::new(kind::FILE, format!("there is no template '{reference}'"))
                .hint(did_you_mean(reference, known, usage))
                .hint_if(self.hint_if_listed(module))
        })
    }

    /// The source of a script or an upload: a local path, or else `MODULE/files/PATH`,
    /// `MODULE/scripts/PATH` or `MODULE/PATH`. Also gives the name that results report.
    pub fn find_file(
        &self,
        reference: &str,
        workstation: &Workstation,
    ) -> Result<(Location, String)> {
        let local = workstation.expand(reference, &workstation.cwd);
        if !reference.is_empty() && local.exists() {
            return Ok((Location::Disk(local), reference.to_owned()));
        }
        let in_module = reference.split_once('/').and_then(|(module, rest)| {
            let root = self.find(module)?.root;
            let direct = rest.starts_with("files/") || rest.starts_with("scripts/");
            let candidates =
                [Some(root.join(&format!("files/{rest}"))), direct.then(|| root.join(rest))];
            candidates.into_iter().flatten().find(|found| found.is_file() || found.is_dir())
        });
        let found = in_module.ok_or_else(|| {
            let cwd = workstation.cwd.display();
            Error::new(kind::FILE, format!("there is no file '{reference}'"))
                .hint(format!(
                    "give a path from {cwd}, or MODULE/files/PATH, or MODULE/scripts/PATH"
                ))
                .hint_if(reference.split_once('/').and_then(|(it, _)| self.hint_if_listed(it)))
        })?;
        let name = found.to_string();
        Ok((found, name))
    }
}
