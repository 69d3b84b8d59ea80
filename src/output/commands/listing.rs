//! What the `show` verbs print.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;

use super::section::{section, table};
use super::{template, workers};
use crate::inventory::PluginsByHook;
use crate::model::{Json, JsonMap, REDACTED, Value, count};
use crate::output::screen::{Screen, Tone, readable};
use crate::output::{HistoryListing, ModuleListing, ScaffoldReport, TargetListing, TestReport};
use crate::plan::{Plan, Rendering};
use crate::project::Module;
use crate::task::{Parameter, Signature, Task};
use crate::workers::ListedWorker;

/// The outcome of a command that only shows or creates something.
pub enum Listing {
    /// A list of tasks or of plans, as `noun` says. Each item has its name and its description.
    Content {
        noun: &'static str,
        items: Vec<(String, Option<String>)>,
        modulepath: Vec<PathBuf>,
    },
    Task(Task),
    Plan(Arc<Plan>),
    /// The outcome of `inventory show`.
    Inventory(TargetListing),
    Groups(Vec<String>),
    /// The outcome of `template render`.
    Rendered(Vec<Rendering>),
    History(HistoryListing),
    Modules(ModuleListing),
    Plugins {
        by_hook: PluginsByHook,
        modulepath: Vec<PathBuf>,
    },
    Scaffold(ScaffoldReport),
    Tests(TestReport),
    Workers(Vec<ListedWorker>),
}

impl Listing {
    pub(in crate::output) fn to_json(&self) -> Json {
        let path = |path: &PathBuf| path.display().to_string();
        match self {
            Self::Content { noun, items, modulepath } => {
                let modulepath = Vec::from_iter(modulepath.iter().map(path));
                json!({format!("{noun}s"): items, "modulepath": modulepath})
            }
            Self::Task(task) => {
                let files = task
                    .implementations
                    .iter()
                    .map(|it| json!({"name": it.name, "path": it.location.to_string()}));
                let mut metadata = task.metadata.clone();
                for parameter in task
                    .signature
                    .parameters()
                    .iter()
                    .filter(|it| it.sensitive && it.default.is_some())
                {
                    if let Some(default) =
                        metadata.pointer_mut(&format!("/parameters/{}/default", parameter.name))
                    {
                        *default = REDACTED.into();
                    }
                }
                let module_dir = task.module.root.to_string();
                json!({
                    "name": task.name,
                    "files": Vec::from_iter(files),
                    "metadata": metadata,
                    "module_dir": module_dir,
                })
            }
            Self::Plan(plan) => {
                let parameters = plan
                    .signature
                    .parameters()
                    .iter()
                    .map(|it| (it.name.clone(), parameter_json(it)));
                json!({
                    "name": plan.name,
                    "description": plan.description,
                    "parameters": JsonMap::from_iter(parameters),
                    "private": plan.private,
                    "summary": plan.summary,
                    "docstring": plan.docstring,
                    "module_dir": plan.module.root.to_string(),
                })
            }
            Self::Inventory(targets) => targets.to_json(),
            Self::Groups(names) => json!({"count": names.len(), "groups": names}),
            Self::Rendered(renderings) => template::to_json(renderings),
            Self::History(history) => history.to_json(),
            Self::Modules(modules) => modules.to_json(),
            Self::Plugins { by_hook, modulepath } => {
                let hooks =
                    by_hook.iter().map(|(hook, plugins)| (*hook, Json::from_iter(plugins.clone())));
                let modulepath = Vec::from_iter(modulepath.iter().map(path));
                json!({"plugins": Json::from_iter(hooks), "modulepath": modulepath})
            }
            Self::Scaffold(report) => report.to_json(),
            Self::Tests(report) => report.to_json(),
            Self::Workers(listed) => workers::to_json(listed),
        }
    }

    pub(in crate::output) fn print(&self, screen: &mut Screen) {
        match self {
            Self::Content { noun, items, modulepath } => {
                table(screen, if *noun == "task" { "Tasks" } else { "Plans" }, items);
                section(
                    screen,
                    "Module path",
                    modulepath.iter().map(|folder| folder.display().to_string()),
                );
                screen.say(Tone::Plain, &format!("`volley {noun} show NAME` describes one."));
            }
            Self::Task(task) => {
                let usage = format!(
                    "task run {} --targets TARGETS{}",
                    task.name,
                    if task.supports_noop { " [--noop]" } else { "" }
                );
                describe(
                    screen,
                    &task.name,
                    task.description.as_deref(),
                    &usage,
                    &task.signature,
                    &task.module,
                );
            }
            Self::Plan(plan) => {
                let usage = format!("plan run {}", plan.name);
                describe(
                    screen,
                    &plan.name,
                    plan.help().as_deref(),
                    &usage,
                    &plan.signature,
                    &plan.module,
                );
            }
            Self::Inventory(targets) => targets.print(screen),
            Self::Rendered(renderings) => template::print(renderings, screen),
            Self::History(history) => history.print(screen),
            Self::Modules(modules) => modules.print(screen),
            Self::Plugins { by_hook, modulepath } => {
                for (hook, plugins) in by_hook.iter().filter(|(_, plugins)| !plugins.is_empty()) {
                    table(screen, hook, plugins);
                }
                let folders = modulepath.iter().map(|folder| folder.display().to_string());
                section(screen, "Module path", folders);
            }
            Self::Scaffold(report) => report.print(screen),
            Self::Tests(report) => report.print(screen),
            Self::Workers(listed) => workers::print(listed, screen),
            Self::Groups(names) => {
                section(screen, "Groups", names.iter().cloned());
                screen.say(Tone::Plain, &count(names.len(), "group"));
            }
        }
    }
}

/// Returns a parameter's default as it is shown: redacted if the parameter is sensitive.
fn shown_default(parameter: &Parameter) -> Option<Json> {
    let default = parameter
        .default
        .as_ref()
        .map(Value::to_json)
        .or(parameter.default_code.clone().map(Json::from));
    default.map(|default| if parameter.sensitive { REDACTED.into() } else { default })
}

fn parameter_json(parameter: &Parameter) -> Json {
    let mut json = json!({"type": parameter.kind.to_string(), "sensitive": parameter.sensitive});
    if let Some(default) = shown_default(parameter) {
        json["default_value"] = default;
    }
    if let Some(description) = &parameter.description {
        json["description"] = description.as_str().into();
    }
    json
}

/// Prints the help of one task or plan.
fn describe(
    screen: &mut Screen,
    name: &str,
    description: Option<&str>,
    usage: &str,
    signature: &Signature,
    module: &Module,
) {
    section(screen, name, [description.unwrap_or("No description").to_owned()]);
    let required = signature
        .parameters()
        .iter()
        .filter(|it| it.required)
        .map(|it| format!(" {}=VALUE", it.name));
    section(screen, "Usage", [format!("volley {usage}{}", String::from_iter(required))]);
    let entry = |parameter: &Parameter| {
        let default = shown_default(parameter)
            .map(|default| {
                if parameter.default_code.is_some() {
                    readable(&default)
                } else {
                    default.to_string()
                }
            })
            .map(|default| format!(", default {default}"))
            .unwrap_or_default();
        let description =
            parameter.description.iter().flat_map(|it| it.lines()).flat_map(|line| ["\n  ", line]);
        let required = if parameter.required { ", required" } else { "" };
        format!(
            "{}  {}{required}{default}{}",
            parameter.name,
            parameter.kind,
            String::from_iter(description)
        )
    };
    if !signature.parameters().is_empty() {
        section(screen, "Parameters", signature.parameters().iter().map(entry));
    }
    screen.say(Tone::Plain, &format!("Module: {}", module.root));
}
