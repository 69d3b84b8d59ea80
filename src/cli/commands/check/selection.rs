//! What the words after `volley check` stand for.

use std::path::{Path, PathBuf};

use crate::cli::context::Context;
use crate::model::{Diagnostics, Error, Result, closest, is_identifier, kind};
use crate::project::{ContentItem, ContentKind, Location, Module, install};

/// The parts of a project that a check is to look at.
#[derive(Default)]
pub struct CheckSelection {
    pub has_settings: bool,
    pub has_inventory: bool,
    pub items: Vec<ContentItem>,
}

impl CheckSelection {
    /// Resolves the words, and adds an error for each that names nothing. No words at all mean
    /// everything.
    pub fn read(words: &[String], context: &Context, diagnostics: &mut Diagnostics) -> Self {
        if words.is_empty() {
            return Self::everything(context, diagnostics);
        }
        let modules = context.project.modules.all();
        let mut load_diagnostics = Diagnostics::default();
        let all =
            Vec::from_iter(modules.iter().flat_map(|module| module.content(&mut load_diagnostics)));
        let mut selection = Self::default();
        for word in words {
            let path = context.workstation.expand(word, &context.workstation.cwd);
            let is_named = |item: &&ContentItem| {
                if word.contains(['/', ':']) {
                    item.name == *word
                } else {
                    item.module.name == *word && item.kind != ContentKind::OtherTemplate
                }
            };
            let named = Vec::from_iter(all.iter().filter(is_named).cloned());
            let outcome = if !named.is_empty() {
                selection.items.extend(named);
                Ok(())
            } else if path.exists() {
                selection.add_path(word, &canonical_path(&path), &all, context)
            } else {
                let stem = word.split_once("::").map_or("init", |(_, rest)| rest);
                let file = format!("/{}.", stem.replace("::", "/"));
                let misnamed = load_diagnostics.warnings().filter(|it| it.msg.contains(&file));
                misnamed.for_each(|warning| diagnostics.warn(warning.clone()));
                Err(unknown_name_error(word, &all))
            };
            diagnostics.errors.take(outcome);
        }
        selection
    }

    /// Selects the whole project. What `module install` has fetched is not the user's to fix, so
    /// only its uses are checked.
    fn everything(context: &Context, diagnostics: &mut Diagnostics) -> Self {
        let project = &context.project;
        let has_content =
            ["tasks", "plans"].iter().any(|folder| project.root.join(folder).is_dir());
        if project.config.name.is_none() && has_content {
            let error = Error::new(
                kind::PROJECT,
                "the project's own tasks and plans cannot be found, and are not checked",
            );
            diagnostics.warn_from_error(
                "unnamed_project",
                error.hint("give bolt-project.yaml a valid `name`"),
            );
        }
        let modules =
            project.modules.all().into_iter().filter(|module| is_users_own(module, context));
        let items = modules.flat_map(|module| module.content(diagnostics));
        let items = items.filter(|item| item.kind != ContentKind::OtherTemplate).collect();
        Self { has_settings: true, has_inventory: true, items }
    }

    /// Selects what lies at or under `path`, which the operator has typed as `word`.
    fn add_path(
        &mut self,
        word: &str,
        path: &Path,
        all: &[ContentItem],
        context: &Context,
    ) -> Result<()> {
        let holds = |file: &Path| file.exists() && canonical_path(file).starts_with(path);
        let is_installed =
            path.starts_with(canonical_path(&context.project.root.join(install::FOLDER)));
        let is_meant = |item: &&ContentItem| {
            matches!(&item.file, Location::Disk(file) if holds(file))
                && (path.is_file() || item.kind != ContentKind::OtherTemplate)
                && (is_installed || is_users_own(&item.module, context))
        };
        let items = Vec::from_iter(all.iter().filter(is_meant).cloned());
        let chosen = context.flags.common.inventoryfile.as_ref();
        let inventory =
            chosen.map(|file| context.workstation.expand(file, &context.workstation.cwd));
        let has_inventory = holds(&inventory.unwrap_or_else(|| context.default_inventory()));
        let has_settings = context.project.config.files.iter().any(|file| holds(file));
        if items.is_empty() && !has_inventory && !has_settings {
            let hint = match path.extension().and_then(|it| it.to_str()) {
                _ if path.is_dir() => {
                    "for another project, give --project; for other modules, --modulepath".into()
                }
                _ if word.contains("group_vars/") || word.contains("host_vars/") => {
                    "it is checked with its inventory: give that to -i, and name no file".into()
                }
                Some("yaml" | "yml") if word.contains("tests/") => {
                    format!("if it holds tests of plans, run `volley plan test {word}`")
                }
                Some("yaml" | "yml" | "ini") if !word.contains("plans/") => {
                    format!("if it is an inventory, run `volley check -i {word}`")
                }
                _ => "`volley check` by itself warns of files that have the wrong name".into(),
            };
            let msg = format!("{word} is no plan, task, template or setting of this project");
            return Err(Error::new(kind::FILE, msg).hint(hint));
        }
        self.items.extend(items);
        self.has_inventory |= has_inventory;
        self.has_settings |= has_settings;
        Ok(())
    }
}

/// Returns whether the module is neither built in nor installed by `module install`.
fn is_users_own(module: &Module, context: &Context) -> bool {
    let installed = context.project.root.join(install::FOLDER);
    matches!(&module.root, Location::Disk(root) if !root.starts_with(installed))
}

fn canonical_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

fn unknown_name_error(word: &str, all: &[ContentItem]) -> Error {
    if !word.split("::").all(is_identifier) {
        return Error::new(kind::FILE, format!("there is no file '{word}'"))
            .hint("give a path from the working directory, or the name of a plan or a task");
    }
    let mut names = all.iter().flat_map(|item| [&item.name, &item.module.name]);
    let suffix = format!("::{word}");
    let near =
        closest(word, names.clone()).or_else(|| names.find(|it| it.ends_with(&suffix)).cloned());
    Error::new(kind::CLI, format!("there is no plan, task, module or file named '{word}'"))
        .hint("`volley plan show` and `volley task show` list them")
        .hint_if(near.map(|near| format!("did you mean '{near}'?")))
}
