//! Reads the names of a project's tasks, plans, templates, targets and runs.
//!
//! The project may be a stranger's, and pressing Tab is no consent to anything. So this only reads
//! and parses files: it runs no plugin, script or Ruby, decrypts nothing, and writes nothing.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use wildmatch::WildMatch;

use super::offers::Offer;
use crate::inventory;
use crate::journal::{Store, Subject};
use crate::model::{Diagnostics, Errors, Events, Workstation};
use crate::plan::{self, Library};
use crate::project::{self, ContentKind, Project};
use crate::puppet::ParameterType;
use crate::task::{self, Signature};

/// How many of the latest runs are looked at, since each takes reading its journal.
const MAX_RUNS: usize = 30;

/// A kind of content that can be run, and that has parameters.
#[derive(Clone, Copy)]
pub enum Runnable {
    Task,
    Plan,
}

/// What a shell is told of one parameter.
pub struct OfferedParameter {
    pub name: String,
    pub description: String,
    pub kind: ParameterType,
}

/// The names in the project that a command line is about.
pub struct ProjectNames<'a> {
    /// The values of the line's flags, by their ids.
    flags: HashMap<String, String>,
    workstation: &'a Arc<Workstation>,
    project: OnceCell<Option<Project>>,
}

impl<'a> ProjectNames<'a> {
    pub fn new(flags: HashMap<String, String>, workstation: &'a Arc<Workstation>) -> Self {
        Self { flags, workstation, project: OnceCell::new() }
    }

    fn flag(&self, id: &str) -> Option<&str> {
        self.flags.get(id).map(String::as_str)
    }

    /// Returns as much of the project as can be read.
    fn project(&self) -> Option<&Project> {
        let read = || {
            let root =
                project::discover(self.workstation, self.flag("project").map(Path::new)).ok()?;
            let modulepath = self.flag("modulepath");
            let errors = &mut Errors::default();
            Some(Project::read(self.workstation, root, modulepath, &mut Vec::new(), errors))
        };
        self.project.get_or_init(read).as_ref()
    }

    /// Returns the tasks or the plans that `show` lists.
    pub fn list(&self, kind: Runnable) -> Vec<Offer> {
        let Some(Project { modules, config, .. }) = self.project() else { return Vec::new() };
        let (items, globs) = match kind {
            Runnable::Task => (task::list(modules, &Events::discarded()), &config.listed_tasks),
            Runnable::Plan => (plan::list(modules, &Events::discarded()), &config.listed_plans),
        };
        let is_listed = |name: &str| {
            globs
                .as_ref()
                .is_none_or(|globs| globs.iter().any(|it| WildMatch::new(it).matches(name)))
        };
        let listed = items.into_iter().filter(|(name, _)| is_listed(name));
        listed
            .map(|(name, description)| Offer::new(name, description.unwrap_or_default()))
            .collect()
    }

    pub fn parameters(&self, kind: Runnable, name: &str) -> Option<Vec<OfferedParameter>> {
        let modules = &self.project()?.modules;
        let events = Events::discarded();
        let offered = |signature: &Signature| {
            Vec::from_iter(signature.parameters().iter().map(|it| OfferedParameter {
                name: it.name.clone(),
                description: it.description.clone().unwrap_or_else(|| it.kind.to_string()),
                kind: it.kind.clone(),
            }))
        };
        Some(match kind {
            Runnable::Task => offered(&task::load(name, modules, &events).ok()?.signature),
            Runnable::Plan => {
                let library = Library::new(modules.clone(), events);
                offered(&library.plan_with_errors(name, None).ok()?.signature)
            }
        })
    }

    pub fn templates(&self) -> Vec<Offer> {
        let modules = self.project().map(|project| project.modules.all()).unwrap_or_default();
        let items = modules.iter().flat_map(|module| module.content(&mut Diagnostics::default()));
        let kinds = [ContentKind::Jinja, ContentKind::Epp, ContentKind::OtherTemplate];
        items.filter(|it| kinds.contains(&it.kind)).map(|it| Offer::new(it.name, "")).collect()
    }

    /// Returns the groups, the targets and their aliases.
    pub fn targets(&self) -> Vec<Offer> {
        let Self { workstation, .. } = *self;
        let names = self.project().and_then(|Project { root, .. }| {
            let file = match (self.flag("inventoryfile"), workstation.var("BOLT_INVENTORY")) {
                (Some(file), _) => workstation.expand(file, &workstation.cwd),
                (None, Some(text)) => return inventory::names_in_text(text),
                (None, None) => root.join("inventory.yaml"),
            };
            inventory::names_in_file(&file, root, workstation)
        });
        let mut names = names.unwrap_or_default();
        names.entry("localhost".into()).or_insert("target");
        // Only a group is described, so that a shell can list the many targets in columns.
        let describe = |noun| if noun == "target" { "" } else { noun };
        names.into_iter().map(|(name, noun)| Offer::new(name, describe(noun))).collect()
    }

    /// Returns the latest runs whose ids start with `typed`, or only those that can be resumed.
    pub fn runs(&self, typed: &str, only_unfinished: bool) -> Vec<Offer> {
        let Some(store) = self.store() else { return Vec::new() };
        let ids = store.ids().unwrap_or_default().into_iter().filter(|id| id.starts_with(typed));
        let runs = ids.take(MAX_RUNS).filter_map(|id| store.overview(&id).ok());
        let runs = runs.filter(|run| !only_unfinished || (run.is_unfinished() && !run.is_running));
        runs.map(|run| Offer::new(&run.id, format!("{}: {}", run.status(), run.title()))).collect()
    }

    /// Returns the task or the plan of the run with this id, or else of the one that a resume takes.
    pub fn subject_of_run(&self, id: Option<&str>) -> Option<(Runnable, String)> {
        let store = self.store()?;
        let id = if id.is_some() { store.find(id) } else { store.run_to_resume() };
        match store.overview(&id.ok()?).ok()?.invocation?.subject {
            Subject::Task(name) => Some((Runnable::Task, name)),
            Subject::Plan(name) => Some((Runnable::Plan, name)),
            _ => None,
        }
    }

    fn store(&self) -> Option<Store> {
        Some(Store::of(&self.project()?.root, self.workstation))
    }
}
