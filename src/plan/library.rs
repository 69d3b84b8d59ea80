//! Finds plans, and keeps each plan, task and template once it is loaded, so that what runs is
//! what was checked.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::jinja::TemplateFile;
use super::syntax::parse::parse_plan;
use super::{Plan, puppet};
use crate::model::{Error, Events, Result, Warning, kind};
use crate::project::{Location, Module, Modules};
use crate::puppet::Definitions;
use crate::task::{self, Task};

/// The extensions of plan files. If a plan has both files, the first is loaded.
const EXTENSIONS: [&str; 2] = ["pp", "yaml"];

/// Loaded items, keyed by their name and by whether their caller sees only built-in modules.
type Cache<T> = Mutex<HashMap<(String, bool), Arc<T>>>;

/// Loads plans, tasks and templates by name, and reads each from disk only once.
///
/// Look-ups take the `caller`: the plan that names the item, or `None` if the user named it. A
/// built-in plan sees only built-in modules, so that a project cannot replace what it calls, unless
/// it is there to run what its own caller names.
pub struct Library {
    modules: Modules,
    /// The Puppet functions and type aliases that the project's plans can use.
    project_definitions: Arc<Definitions>,
    /// The Puppet functions and type aliases that built-in plans can use.
    built_in_definitions: Arc<Definitions>,
    pub(super) events: Events,
    plans: Cache<Plan>,
    tasks: Cache<Task>,
    templates: Cache<TemplateFile>,
    /// The templates that are compiled with `trim_blocks`.
    trimmed_templates: Cache<TemplateFile>,
}

impl Library {
    pub fn new(modules: Modules, events: Events) -> Self {
        Self {
            project_definitions: Arc::new(Definitions::new(modules.clone())),
            built_in_definitions: Arc::new(Definitions::new(Modules::default())),
            modules,
            events,
            plans: Cache::default(),
            tasks: Cache::default(),
            templates: Cache::default(),
            trimmed_templates: Cache::default(),
        }
    }

    /// Returns the modules that the caller can refer to.
    pub(super) fn modules(&self, caller: Option<&Plan>) -> Modules {
        caller.map_or_else(|| self.modules.clone(), |plan| self.modules.seen_from(&plan.module))
    }

    /// Returns the Puppet functions and type aliases that the caller can use.
    pub(super) fn definitions(&self, caller: Option<&Plan>) -> &Definitions {
        self.definitions_for(caller.is_some_and(|plan| plan.module.is_built_in()))
    }

    fn definitions_for(&self, is_built_in: bool) -> &Arc<Definitions> {
        if is_built_in { &self.built_in_definitions } else { &self.project_definitions }
    }

    /// Returns a plan whose description and parameters are complete. It may still have errors that
    /// stop it from running, which `Plan::require_runnable` reports.
    pub fn plan(&self, name: &str, caller: Option<&Plan>) -> Result<Arc<Plan>> {
        let plan = self.plan_with_errors(name, caller)?;
        plan.require_describable()?;
        Ok(plan)
    }

    /// Returns as much of a plan as can be parsed, whatever errors it has, so that it can be
    /// checked.
    pub fn plan_with_errors(&self, name: &str, caller: Option<&Plan>) -> Result<Arc<Plan>> {
        get_or_load(&self.plans, name, sees_only_built_ins(caller), || {
            load_plan(name, &self.modules(caller), |module| {
                self.definitions_for(module.is_built_in()).clone()
            })
        })
    }

    /// Returns as much as can be parsed of every plan that is not built in.
    pub(super) fn project_plans(&self) -> Vec<Arc<Plan>> {
        let is_built_in = |name: &str| self.modules.split(name).is_none_or(|it| it.0.is_built_in());
        let names = plan_names(&self.modules).into_iter().filter(|name| !is_built_in(name));
        names.filter_map(|name| self.plan_with_errors(&name, None).ok()).collect()
    }

    pub(super) fn task(&self, name: &str, caller: Option<&Plan>) -> Result<Arc<Task>> {
        get_or_load(&self.tasks, name, sees_only_built_ins(caller), || {
            task::load(name, &self.modules(caller), &self.events)
        })
    }

    /// Returns one of Volley's own tasks, even if the project has a task of the same name.
    pub(super) fn built_in_task(&self, name: &str) -> Result<Arc<Task>> {
        get_or_load(&self.tasks, name, true, || task::load(name, &Modules::default(), &self.events))
    }

    /// Returns the Jinja template that a reference of the form `MODULE/FILE` names.
    pub(super) fn template(
        &self,
        reference: &str,
        trim_blocks: bool,
        caller: Option<&Plan>,
    ) -> Result<Arc<TemplateFile>> {
        let cache = if trim_blocks { &self.trimmed_templates } else { &self.templates };
        get_or_load(cache, reference, sees_only_built_ins(caller), || {
            let modules = self.modules(caller);
            TemplateFile::load(reference, trim_blocks, |reference| modules.find_template(reference))
        })
    }
}

fn sees_only_built_ins(caller: Option<&Plan>) -> bool {
    caller.is_some_and(|plan| plan.module.sees_only_built_ins())
}

fn get_or_load<T>(
    cache: &Cache<T>,
    name: &str,
    sees_only_built_ins: bool,
    load: impl FnOnce() -> Result<T>,
) -> Result<Arc<T>> {
    let key = (name.to_owned(), sees_only_built_ins);
    let mut cache = cache.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(cached) = cache.get(&key) {
        return Ok(cached.clone());
    }
    let loaded = Arc::new(load()?);
    cache.insert(key, loaded.clone());
    Ok(loaded)
}

/// Finds a plan's file and parses it in the language that its extension names.
fn load_plan(
    name: &str,
    modules: &Modules,
    definitions_of: impl Fn(&Module) -> Arc<Definitions>,
) -> Result<Plan> {
    let found = modules.split(name).and_then(|(module, path)| {
        let files =
            EXTENSIONS.map(|extension| module.root.join(&format!("plans/{path}.{extension}")));
        let file = files.into_iter().find(Location::is_file)?;
        Some((module.qualify(&path), file, module))
    });
    let Some((name, file, module)) = found else { return Err(unknown_plan_error(name, modules)) };
    let source = file.source()?;
    let parse = if source.name.ends_with(".yaml") { parse_plan } else { puppet::load };
    parse(name, &source, definitions_of(&module), module)
}

fn unknown_plan_error(name: &str, modules: &Modules) -> Error {
    let misnamed =
        modules.split(name).map(|(module, path)| module.root.join(&format!("plans/{path}.yml")));
    let hint = match misnamed.filter(Location::is_file) {
        Some(file) => format!("rename {file} to end in .yaml"),
        None => {
            modules.hint_for_unknown("plan", name, plan_names(modules).iter().map(String::as_str))
        }
    };
    Error::new(kind::UNKNOWN_PLAN, format!("there is no plan named '{name}'")).hint(hint)
}

/// Returns the name and description of every plan that is not private, sorted by name. A plan that
/// cannot be loaded is left out, with a warning.
pub fn list(modules: &Modules, events: &Events) -> Vec<(String, Option<String>)> {
    let definitions = Arc::new(Definitions::new(modules.clone()));
    let mut listed = Vec::new();
    for name in plan_names(modules) {
        let loaded = load_plan(&name, modules, |_| definitions.clone())
            .and_then(|plan| plan.require_describable().map(|()| plan));
        match loaded {
            Ok(plan) if plan.private => {}
            Ok(plan) => listed.push((name, plan.description)),
            Err(error) => events.warn(Warning::from_error("invalid_plan", &error)),
        }
    }
    listed
}

fn plan_names(modules: &Modules) -> Vec<String> {
    modules.names_in("plans", &EXTENSIONS)
}
