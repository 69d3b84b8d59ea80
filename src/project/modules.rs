//! Finds modules and their files by name: in the project itself, then along the module path, then
//! among the built-ins. It also words the hints for when a module is missing or out of date.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::bundled_uses::{self, BundledUse};
use super::{Config, Location, bundled, install};
use crate::model::{
    Diagnostics, Error, Errors, Result, Workstation, closest, did_you_mean, is_identifier, kind,
};
use crate::yaml::Node;

const INSTALL_HINT: &str = "run `volley module install`";
/// The built-in modules whose plans run one task, script or command that their caller names.
const ACTION_WRAPPERS: [&str; 2] = ["aggregate", "canary"];

/// A Puppet module: a named folder of tasks, plans, files and templates.
#[derive(Clone, Debug)]
pub struct Module {
    pub name: String,
    pub root: Location,
}

impl Module {
    pub fn is_built_in(&self) -> bool {
        matches!(self.root, Location::BuiltIn(_))
    }

    /// Returns whether this is a built-in module whose plans send each target one action, which
    /// their caller names.
    pub fn wraps_an_action(&self) -> bool {
        self.is_built_in() && ACTION_WRAPPERS.contains(&self.name.as_str())
    }

    /// Returns whether the module's content can refer to none of the project's modules. That keeps
    /// a user's module from changing what a built-in one does.
    pub fn sees_only_built_ins(&self) -> bool {
        self.is_built_in() && !self.wraps_an_action()
    }

    /// Returns the full name of the task or plan at `path` (`a/b`, without an extension) in this
    /// module.
    pub fn qualify(&self, path: &str) -> String {
        match path {
            "init" => self.name.clone(),
            _ => format!("{}::{}", self.name, path.replace('/', "::")),
        }
    }
}

/// A place in which modules are found.
pub enum ModuleOrigin {
    /// The project's own folder, which is a module if the project has a name.
    Project(PathBuf),
    /// A folder on the module path.
    Path(PathBuf),
    /// The `.modules` folder, which `volley module install` manages.
    Installed(PathBuf),
    BuiltIn,
}

/// The search path for modules. The default one finds only the built-in modules.
#[derive(Clone, Default)]
pub struct Modules {
    project_root: PathBuf,
    /// The project's name. A project is a module only if it has one.
    project_name: Option<String>,
    /// The `modules` list of bolt-project.yaml.
    listed: Option<Arc<Node>>,
    /// The folders that hold modules, in the order in which they are searched.
    pub path: Vec<PathBuf>,
    settings_files: Vec<PathBuf>,
    /// The uses of bundled modules in all the modules, once a hint has needed them.
    bundled_uses: Arc<OnceLock<Vec<BundledUse>>>,
}

impl Modules {
    pub fn new(project_root: &Path, config: &Config, path: Vec<PathBuf>) -> Self {
        let listed = config.listed_modules.clone().map(Arc::new);
        Self {
            project_root: project_root.into(),
            project_name: config.name.clone(),
            listed,
            path,
            settings_files: config.files.clone(),
            bundled_uses: Arc::default(),
        }
    }

    /// Returns the modules that the content of `module` can refer to.
    pub fn seen_from(&self, module: &Module) -> Self {
        if module.sees_only_built_ins() { Self::default() } else { self.clone() }
    }

    /// Returns the first module of this name on the search path.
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

    /// Returns every module that is not hidden by an earlier one of its name, sorted by name.
    pub fn all(&self) -> Vec<Module> {
        let on_path = self.path.iter().flat_map(|entry| Location::Disk(entry.clone()).names());
        let built_in = Location::built_in_modules().map(str::to_owned);
        let names: BTreeSet<String> =
            on_path.chain(built_in).chain(self.project_name.clone()).collect();
        names.iter().filter_map(|name| self.find(name)).collect()
    }

    /// Returns every module, hidden ones too, grouped by origin in the order of the search.
    pub fn by_origin(&self) -> Vec<(ModuleOrigin, Vec<Module>)> {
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
            let origin = if is_managed { ModuleOrigin::Installed } else { ModuleOrigin::Path };
            let folder = Location::Disk(path.clone());
            (origin(path.clone()), within(folder.clone(), folder.names()))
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

    /// Returns the full names of the files, in `folder` of any module, that have one of these
    /// extensions.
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

    /// Finds the template that is named as `MODULE/PATH` or `MODULE/templates/PATH`.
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
                .hint_if(self.hint_if_missing(module))
        })
    }

    /// Finds the source of a script or an upload: a local path, or else `MODULE/files/PATH`,
    /// `MODULE/scripts/PATH` or `MODULE/PATH`. Also returns the name that results report for it.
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
                .hint_if(reference.split_once('/').and_then(|(it, _)| self.hint_if_missing(it)))
        })?;
        let name = found.to_string();
        Ok((found, name))
    }

    /// Returns the modules that the project lists or pins, but does not have.
    pub fn uninstalled(&self) -> Vec<String> {
        if self.path.is_empty() {
            return Vec::new();
        }
        let expected = install::expected(self.listed.as_deref(), &self.project_root).into_iter();
        expected.filter(|name| self.find(name).is_none_or(|it| it.is_built_in())).collect()
    }

    /// Returns where the project, and the modules that no install has fetched, use the modules that
    /// Bolt bundles. Any YAML file in the project's folder may be an inventory.
    pub(super) fn own_bundled_uses(&self) -> Vec<BundledUse> {
        let project = self.project_name.as_deref().and_then(|name| self.find(name));
        let mut modules = self.all();
        modules.retain(|it| {
            !it.is_built_in()
                && !self.is_installed(it)
                && Some(&it.name) != self.project_name.as_ref()
        });
        let names = Location::Disk(self.project_root.clone()).names().into_iter();
        let names = names.filter(|name| name.ends_with(".yaml") || name.ends_with(".yml"));
        let files = names.map(|name| self.project_root.join(name)).filter(|file| file.is_file());
        bundled_uses::in_project(
            project.as_ref(),
            &modules,
            files.chain(self.settings_files.clone()),
        )
    }

    /// Returns all the uses of bundled modules that an install would find.
    fn all_bundled_uses(&self) -> &[BundledUse] {
        self.bundled_uses.get_or_init(|| {
            let installed = self.all().into_iter().filter(|it| self.is_installed(it));
            let in_installed = installed.flat_map(|it| bundled_uses::in_tasks(&it.root));
            self.own_bundled_uses().into_iter().chain(in_installed).collect()
        })
    }

    /// Returns whether the module is in the folder that `volley module install` manages.
    fn is_installed(&self, module: &Module) -> bool {
        let folder = self.project_root.join(install::FOLDER);
        matches!(&module.root, Location::Disk(root) if root.starts_with(folder))
    }

    /// Warns of each bundled module that the project's own content uses and does not have, unless
    /// the hint of an earlier diagnostic has named it.
    pub fn check_bundled(&self, diagnostics: &mut Diagnostics) {
        let uninstalled = self.uninstalled();
        for used in self.own_bundled_uses() {
            let name = used.module.name;
            if self.find(name).is_some() || uninstalled.iter().any(|it| it == name) {
                continue;
            }
            let error = install::not_installed(&used, &self.project_root);
            let causes = diagnostics.warnings().filter_map(|it| it.cause.as_ref());
            if !diagnostics.errors.all().iter().chain(causes).any(|it| it.hint == error.hint) {
                diagnostics.warn_from_error(install::MISSING_BUNDLED, error);
            }
        }
    }

    /// Warns of modules that are installed at another version than the project asks for. An
    /// unreadable Puppetfile is an error.
    pub fn check_installed(&self, diagnostics: &mut Diagnostics) {
        let stale = install::stale(self.listed.as_deref(), &self.project_root);
        for error in diagnostics.errors.take(stale).unwrap_or_default() {
            diagnostics.warn_from_error("stale_module", error.hint(INSTALL_HINT));
        }
    }

    /// Refuses to start a task or a plan while any module is installed at another version than the
    /// project asks for, unless its `owner` can use none of them.
    pub fn require_current(&self, owner: &Module) -> Result<()> {
        if owner.sees_only_built_ins() { Ok(()) } else { self.require_all_current() }
    }

    /// Fails if any module is installed at another version than the project asks for.
    pub fn require_all_current(&self) -> Result<()> {
        let stale = install::stale(self.listed.as_deref(), &self.project_root).unwrap_or_default();
        let mut errors = Errors::default();
        errors.extend(stale.into_iter().map(|error| error.hint(INSTALL_HINT)));
        errors.finish()
    }

    /// Returns a hint to install modules, for when nothing was found in the module of this name.
    /// That module may be listed itself, be one that Bolt bundles, or be a dependency of one that
    /// is missing.
    pub fn hint_to_install(&self, module: &str) -> Option<String> {
        self.hint_if_missing(module).or_else(|| {
            (self.find(module).is_none() && !self.uninstalled().is_empty()).then(|| {
                format!("the project lists modules that are not installed: {INSTALL_HINT}")
            })
        })
    }

    /// Like `hint_to_install`, but only if this very module is listed or bundled. Use it for a word
    /// that need not have been meant as a module's name.
    pub fn hint_if_missing(&self, module: &str) -> Option<String> {
        if self.uninstalled().iter().any(|name| name == module) {
            return Some(format!("the module {module} is not installed yet: {INSTALL_HINT}"));
        }
        let has_project = !self.path.is_empty();
        let bundled =
            bundled::find(module).filter(|_| has_project && self.find(module).is_none())?;
        let is_seen_in_use = || self.all_bundled_uses().iter().any(|it| it.module.name == module);
        Some(install::hint_for_bundled(bundled, &self.project_root, is_seen_in_use))
    }

    /// Returns a hint for when a built-in module lacks something that Bolt's module of the same
    /// name may have.
    pub fn hint_if_replaced(&self, module: &str) -> Option<String> {
        let is_built_in = self.find(module).is_some_and(|it| it.is_built_in());
        let command = bundled::find_replaced(module).filter(|_| is_built_in)?.add_command();
        Some(format!(
            "Volley has its own module {module}; to use Bolt's in its place, run {command}"
        ))
    }

    /// Returns the hint for when there is no task or plan (the `noun`) of this name.
    pub fn hint_for_unknown<'a>(
        &self,
        noun: &str,
        name: &str,
        mut known: impl Iterator<Item = &'a str> + Clone,
    ) -> String {
        let suffix = format!("::{name}");
        let near = closest(name, known.clone());
        let near = near.or_else(|| known.find(|full| full.ends_with(&suffix)).map(str::to_owned));
        let own_folder = self.project_root.join(format!("{noun}s"));
        let (other, extensions) =
            if noun == "task" { ("plan", ["yaml", "pp"]) } else { ("task", ["json", "sh"]) };
        let is_other = self.split(name).is_some_and(|(module, path)| {
            extensions.iter().any(|it| module.root.join(&format!("{other}s/{path}.{it}")).is_file())
        });
        let module = name.split("::").next().unwrap_or_default();
        let is_typo = near.is_some() && self.hint_if_missing(module).is_none();
        if let Some(hint) = self.hint_to_install(module).filter(|_| !is_typo && !is_other) {
            return hint;
        }
        match near {
            _ if is_other => format!("it is a {other}: `volley {other} run {name}`"),
            None if name.contains(['/', '.']) => {
                format!("give the {noun}'s name, not its file's; `volley {noun} show` lists them")
            }
            None if !name.split("::").all(is_identifier) => {
                format!(
                    "a {noun}'s name, and its file's, has only lower-case letters, digits and \
                     underscores"
                )
            }
            Some(near) => format!("did you mean '{near}'?"),
            None if let Some(hint) = self.hint_if_replaced(module) => {
                format!("`volley {noun} show` lists the {noun}s. {hint}")
            }
            None if self.project_name.is_none()
                && own_folder.is_absolute()
                && own_folder.is_dir() =>
            {
                format!("the project's own {noun}s are found once bolt-project.yaml has a `name`")
            }
            None => format!("`volley {noun} show` lists the {noun}s, and the folders searched"),
        }
    }
}
