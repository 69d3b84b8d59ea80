//! What the words after `volley check` stand for.

use std::path::{Path, PathBuf};

use crate::cli::context::Context;
use crate::model::{Diagnostics, Error, Result, closest, is_identifier, kind};
use crate::project::{ContentItem, ContentKind, Location, Module, install};

#[derive(Default)]
pub struct Selection {
    pub has_settings: bool,
    pub has_inventory: bool,
    pub items: Vec<ContentItem>,
}

impl Selection {
    pub fn read(words: &[String], context: &Context, findings: &mut Diagnostics) -> Self {
        if words.is_empty() {
            return Self::everything(context, findings);
        }
        let (modules, mut strays) = (context.project.modules.all(), Diagnostics::default());
        let all = Vec::from_iter(modules.iter().flat_map(|module| module.content(&mut strays)));
        let mut selection = Self::default();
        for word in words {
            let path = context.workstation.expand(word, &context.workstation.cwd);
            let is_named = |item: &&ContentItem| match word.contains(['/', ':']) {
                true => item.name == *word,
                false => item.module.name == *word && item.sort != ContentKind::OtherTemplate,
            };
            let named = Vec::from_iter(all.iter().filter(is_named).cloned());
            let outcome = if !named.is_empty() {
                selection.items.extend(named);
                Ok(())
            } else if path.exists() {
                selection.add_path(word, &real(&path), &all, context)
            } else {
                let stem = word.split_once("::").map_or("init", |(_, rest)| rest);
                let file = format!("/{}.", stem.replace("::", "/"));
                let misnamed = strays.warnings().filter(|it| it.msg.contains(&file));
                misnamed.for_each(|warning| findings.warn(warning.clone()));
                Err(unknown(word, &all))
            };
            findings.errors.take(outcome);
        }
        selection
    }

    /// What `module install` has fetched is not the user's to mend, so only its uses are checked.
    fn everything(context: &Context, findings: &mut Diagnostics) -> Self {
        let project = &context.project;
        let has_content =
            ["tasks", "plans"].iter().any(|folder| project.root.join(folder).is_dir());
        if project.config.name.is_none() && has_content {
            let error = Error::new(
                kind::PROJECT,
                "the project's own tasks and plans cannot be found, and are not checked",
            );
            findings.warn_from_error(
                "unnamed_project",
                error.hint("give bolt-project.yaml a valid `name`"),
            );
        }
        let modules = project.modules.all().into_iter().filter(|module| is_users(module, context));
        let items = modules.flat_map(|module| module.content(findings));
        let items = items.filter(|item| item.sort != ContentKind::OtherTemplate).collect();
        Self { has_settings: true, has_inventory: true, items }
    }

    fn add_path(
        &mut self,
        word: &str,
        path: &Path,
        all: &[ContentItem],
        context: &Context,
    ) -> Result<()> {
        let holds = |file: &Path| file.exists() && real(file).starts_with(path);
        let is_installed = path.starts_with(real(&context.project.root.join(install::FOLDER)));
        let is_meant = |item: &&ContentItem| {
            matches!(&item.file, Location::Disk(file) if holds(file))
                && (path.is_file() || item.sort != ContentKind::OtherTemplate)
                && (is_installed || is_users(&item.module, context))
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

fn is_users(module: &Module, context: &Context) -> bool {
    let installed = context.project.root.join(install::FOLDER);
    matches!(&module.root, Location::Disk(root) if !root.starts_with(installed))
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

fn unknown(word: &str, all: &[ContentItem]) -> Error {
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
