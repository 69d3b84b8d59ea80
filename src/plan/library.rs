//! Finds plans, and keeps each plan, task and template once it is loaded, so that what runs is
//! what was checked.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::jinja::Document;
use super::syntax::parse;
use super::{Plan, puppet};
use crate::model::{Error, Events, Result, Warning, kind};
use crate::project::{Location, Module, Modules};
use crate::puppet::Definitions;
use crate::task::{self, Task};

const EXTENSIONS: [&str; 2] = ["pp", "yaml"];

/// By name, and whether the caller is built in.
type Cache<T> = Mutex<HashMap<(String, bool), Arc<T>>>;

pub struct Library {
    modules: Modules,
    /// What the plans of users can call, and the built-in ones.
    definitions: [Arc<Definitions>; 2],
    pub(super) events: Events,
    plans: Cache<Plan>,
    tasks: Cache<Task>,
    templates: Cache<Document>,
}

impl Library {
    pub fn new(modules: Modules, events: Events) -> Self {
        let (plans, tasks, templates) = Default::default();
        let definitions =
            [modules.clone(), Modules::default()].map(|it| Arc::new(Definitions::new(it)));
        Self { modules, definitions, events, plans, tasks, templates }
    }

    /// The modules that a plan can refer to, or the user if there is no `caller`.
    pub(super) fn modules(&self, caller: Option<&Plan>) -> Modules {
        caller.map_or_else(|| self.modules.clone(), |plan| self.modules.seen_from(&plan.module))
    }

    pub(super) fn definitions(&self, caller: Option<&Plan>) -> &Definitions {
        &self.definitions[usize::from(is_built_in(caller))]
    }

    pub fn plan(&self, name: &str, caller: Option<&Plan>) -> Result<Arc<Plan>> {
        self.draft(name, caller).and_then(|plan| plan.require_describable().map(|()| plan))
    }

    /// As much of the plan as can be read.
    pub fn draft(&self, name: &str, caller: Option<&Plan>) -> Result<Arc<Plan>> {
        cached(&self.plans, name, is_built_in(caller), || {
            load(name, &self.modules(caller), |module| {
                self.definitions[usize::from(module.is_built_in())].clone()
            })
        })
    }

    pub(super) fn task(&self, name: &str, caller: Option<&Plan>) -> Result<Arc<Task>> {
        cached(&self.tasks, name, is_built_in(caller), || {
            task::load(name, &self.modules(caller), &self.events)
        })
    }

    pub(super) fn built_in_task(&self, name: &str) -> Result<Arc<Task>> {
        cached(&self.tasks, name, true, || task::load(name, &Modules::default(), &self.events))
    }

    pub(super) fn template(&self, reference: &str, caller: Option<&Plan>) -> Result<Arc<Document>> {
        cached(&self.templates, reference, is_built_in(caller), || {
            let modules = self.modules(caller);
            Document::load(reference, |reference| modules.find_template(reference))
        })
    }
}

fn is_built_in(caller: Option<&Plan>) -> bool {
    caller.is_some_and(|plan| plan.module.is_built_in())
}

fn cached<T>(
    cache: &Cache<T>,
    name: &str,
    is_built_in: bool,
    load: impl FnOnce() -> Result<T>,
) -> Result<Arc<T>> {
    let key = (name.to_owned(), is_built_in);
    let mut cache = cache.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = cache.get(&key) {
        return Ok(known.clone());
    }
    Ok(cache.entry(key).or_insert(Arc::new(load()?)).clone())
}

fn load(
    name: &str,
    modules: &Modules,
    definitions: impl Fn(&Module) -> Arc<Definitions>,
) -> Result<Plan> {
    let found = modules.split(name).and_then(|(module, path)| {
        let files =
            EXTENSIONS.map(|extension| module.root.join(&format!("plans/{path}.{extension}")));
        let file = files.into_iter().find(Location::is_file)?;
        Some((module.qualify(&path), file, module))
    });
    let Some((name, file, module)) = found else { return Err(unknown(name, modules)) };
    let source = file.source()?;
    let read = if source.name.ends_with(".yaml") { parse::plan } else { puppet::load };
    read(name, &source, definitions(&module), module)
}

fn unknown(name: &str, modules: &Modules) -> Error {
    let misnamed =
        modules.split(name).map(|(module, path)| module.root.join(&format!("plans/{path}.yml")));
    let hint = match misnamed.filter(Location::is_file) {
        Some(file) => format!("rename {file} to end in .yaml"),
        None => modules.hint_for_unknown("plan", name, names(modules).iter().map(String::as_str)),
    };
    Error::new(kind::UNKNOWN_PLAN, format!("there is no plan named '{name}'")).hint(hint)
}

/// The name and description of every plan that loads and is not private, sorted.
pub fn list(modules: &Modules, events: &Events) -> Vec<(String, Option<String>)> {
    let definitions = Arc::new(Definitions::new(modules.clone()));
    let describe = |name: String| match load(&name, modules, |_| definitions.clone())
        .and_then(|it| it.require_describable().map(|()| it))
    {
        Ok(plan) => (!plan.private).then_some((name, plan.description)),
        Err(error) => {
            events.warn(Warning::from_error("invalid_plan", &error));
            None
        }
    };
    names(modules).into_iter().filter_map(describe).collect()
}

fn names(modules: &Modules) -> Vec<String> {
    modules.names_in("plans", &EXTENSIONS)
}
