//! Finds the tasks with which a module carries out the hooks of a plugin, and lists the plugins.

use indexmap::IndexMap;

use super::keys::{AGE, PLUGINS};
use crate::model::{Events, Json, Result, Warning, kind};
use crate::project::{Module, Modules};
use crate::task;
use crate::yaml::Key;

/// The hook that supplies the value of a reference.
pub const RESOLVE_REFERENCE: &str = "resolve_reference";
/// The hook with which `apply_prep` installs Puppet.
pub const PUPPET_LIBRARY: &str = "puppet_library";
/// The hooks of the verbs of `volley secret`.
pub const SECRET_ENCRYPT: &str = "secret_encrypt";
pub const SECRET_DECRYPT: &str = "secret_decrypt";
pub const SECRET_CREATEKEYS: &str = "secret_createkeys";
/// The built-in plugins that have the hook `puppet_library`, with their descriptions.
const INSTALLERS: [(&str, &str); 2] = [
    ("puppet_agent", "Install the agent with the task puppet_agent::install"),
    ("task", "Install the agent with a task of your own"),
];
/// The further hooks of the built-in plugin `age`, with their descriptions.
const AGE_HOOKS: [(&str, &str); 3] = [
    (SECRET_ENCRYPT, "Encrypt a value for the project's recipients"),
    (SECRET_DECRYPT, "Decrypt a value with your key"),
    (SECRET_CREATEKEYS, "Make your key, and add it to the project's recipients"),
];
/// The hooks that `plugin show` lists, in Bolt's order.
const HOOKS: [&str; 5] =
    [PUPPET_LIBRARY, RESOLVE_REFERENCE, SECRET_ENCRYPT, SECRET_DECRYPT, SECRET_CREATEKEYS];
const MANIFEST: &str = "bolt_plugin.json";

/// For each hook, the names of the plugins that have it, with their descriptions.
pub type PluginsByHook = IndexMap<&'static str, Vec<(String, Option<String>)>>;

pub fn is_plugin(module: &Module) -> bool {
    module.root.join(MANIFEST).is_file()
}

/// Returns the keys of the built-in plugin of this name, if there is one. Bolt has no plugin `age`,
/// so a project may have a module of that name, which then takes the place of Volley's.
pub fn built_in_keys(name: &str, modules: &Modules) -> Option<&'static [Key]> {
    let is_replaced = name == AGE && modules.find(name).as_ref().is_some_and(is_plugin);
    PLUGINS.into_iter().find(|(it, _)| *it == name && !is_replaced).map(|(_, keys)| keys)
}

/// Returns the name of the task for one of a plugin's hooks. That is the task which its manifest
/// names, or else the one that is named after the hook, which need not exist.
pub fn hook_task(module: &Module, hook: &str) -> Result<String> {
    let source = module.root.join(MANIFEST).source()?;
    let manifest: Json = serde_json::from_str(&source.text).map_err(|error| {
        source.json_error(kind::PARSE, &error).hint("bolt_plugin.json must hold a JSON object")
    })?;
    Ok(manifest["hooks"][hook]["task"].as_str().map_or_else(|| module.qualify(hook), str::to_owned))
}

/// Returns whether the task of any of a plugin's hooks declares this parameter.
pub fn has_hook_with_parameter(module: &Module, parameter: &str, modules: &Modules) -> bool {
    let names = HOOKS.into_iter().filter_map(|hook| hook_task(module, hook).ok());
    let mut tasks = names.filter_map(|name| task::load(&name, modules, &Events::discarded()).ok());
    tasks.any(|task| task.signature.parameter(parameter).is_some())
}

/// Lists the built-in plugins and those of the modules, by name. A hook whose task cannot be loaded
/// is left out, with a warning.
pub fn list_plugins(modules: &Modules, events: &Events) -> PluginsByHook {
    let mut by_hook = PluginsByHook::from_iter(HOOKS.map(|hook| (hook, Vec::new())));
    let names = PLUGINS.map(|(name, _)| name);
    let built_in = names.into_iter().filter(|name| built_in_keys(name, modules).is_some());
    let built_in = built_in.map(|name| (name.to_owned(), describe(name).map(str::to_owned)));
    by_hook.insert(RESOLVE_REFERENCE, built_in.collect());
    if built_in_keys(AGE, modules).is_some() {
        for (hook, what) in AGE_HOOKS {
            by_hook.insert(hook, vec![(AGE.to_owned(), Some(what.to_owned()))]);
        }
    }
    let installers = INSTALLERS.map(|(name, what)| (name.to_owned(), Some(what.to_owned())));
    by_hook.insert(PUPPET_LIBRARY, installers.into());
    // A reference never reaches a module that has the name of a built-in plugin.
    let built_in_names = Vec::from_iter(by_hook.values().flatten().map(|(name, _)| name.clone()));
    let is_reached = |module: &Module| !built_in_names.contains(&module.name);
    for module in modules.all().into_iter().filter(|it| is_plugin(it) && is_reached(it)) {
        for (hook, plugins) in &mut by_hook {
            let loaded = hook_task(&module, hook).and_then(|name| {
                match task::load(&name, modules, &Events::discarded()) {
                    Err(it) if it.kind == kind::UNKNOWN_TASK && name == module.qualify(hook) => {
                        Ok(None)
                    }
                    loaded => loaded.map(Some),
                }
            });
            match loaded {
                Ok(task) => {
                    plugins.extend(task.map(|task| (module.name.clone(), task.description)))
                }
                Err(error) => {
                    let error = error.context(format!("the plugin {}", module.name));
                    events.warn(Warning::from_error("invalid_module", &error));
                }
            }
        }
    }
    by_hook.values_mut().for_each(|plugins| plugins.sort());
    by_hook
}

fn describe(built_in: &str) -> Option<&'static str> {
    match built_in {
        AGE => Some("Decrypt a value, which is then Sensitive"),
        "env_var" => Some("Read an environment variable"),
        "prompt" => Some("Ask for a value, without showing it"),
        "puppetdb" => Some("Make a target of each node that a query selects"),
        "task" => Some("Run a task on this machine, and take the value that it gives"),
        "yaml" => Some("Read a YAML file"),
        _ => None,
    }
}
