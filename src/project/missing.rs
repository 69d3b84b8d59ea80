//! What to advise when a module is missing or out of date, or a name leads to nothing.

use super::{Module, Modules, install};
use crate::model::{Diagnostics, Errors, Result, closest, is_identifier};

const INSTALL: &str = "run `volley module install`";

impl Modules {
    /// Returns the modules that the project lists or pins, but does not have.
    pub fn uninstalled(&self) -> Vec<String> {
        let expected = self.listed.iter().flat_map(|it| install::expected(it, &self.project_root));
        expected.filter(|name| self.find(name).is_none_or(|it| it.is_built_in())).collect()
    }

    /// Warns of modules that are installed at another version than the project asks for. An
    /// unreadable Puppetfile is an error.
    pub fn check_installed(&self, findings: &mut Diagnostics) {
        let stale = self.listed.as_ref().map(|list| install::stale(list, &self.project_root));
        for error in stale.and_then(|it| findings.errors.take(it)).unwrap_or_default() {
            findings.warn_from_error("stale_module", error.hint(INSTALL));
        }
    }

    /// Refuses to start a task or a plan while any module is installed at another version than the
    /// project asks for. Built-ins use none of them.
    pub fn require_current(&self, owner: &Module) -> Result<()> {
        let Some(list) = self.listed.as_ref().filter(|_| !owner.is_built_in()) else {
            return Ok(());
        };
        let stale = install::stale(list, &self.project_root).unwrap_or_default();
        let mut errors = Errors::default();
        errors.extend(stale.into_iter().map(|error| error.hint(INSTALL)));
        errors.finish()
    }

    /// Returns a hint to install modules, for when nothing was found in the module of this name.
    /// That module may be listed itself, or be a dependency of one that is missing.
    pub fn hint_to_install(&self, module: &str) -> Option<String> {
        self.hint_if_listed(module).or_else(|| {
            (self.find(module).is_none() && !self.uninstalled().is_empty())
                .then(|| format!("the project lists modules that are not installed: {INSTALL}"))
        })
    }

    /// Like `hint_to_install`, but only if this very module is listed. Use it for a word that need
    /// not have been meant as a module's name.
    pub(super) fn hint_if_listed(&self, module: &str) -> Option<String> {
        let is_listed = self.uninstalled().iter().any(|name| name == module);
        is_listed.then(|| format!("the module {module} is not installed yet: {INSTALL}"))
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
        let is_slip = near.is_some() && self.hint_if_listed(module).is_none();
        if let Some(hint) = self.hint_to_install(module).filter(|_| !is_slip && !is_other) {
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
