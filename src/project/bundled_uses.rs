//! Finds the places at which a project uses the modules that Bolt bundles.
//!
//! Only names that are written out are found. A file that cannot be read or parsed is passed over,
//! since reporting that is the job of whatever loads it.

use std::path::PathBuf;
use std::sync::Arc;

use super::bundled::{self, BundledModule};
use super::{Location, Module, Modules, is_task_file, read_source};
use crate::model::{Source, Span};
use crate::puppet::{Definitions, FunctionTable, NameKind, SourceText, UsedName, find_declaration};
use crate::yaml::{Data, Document, Node};

/// The functions of stdlib that Volley has for plans, besides those of the language's own table.
const PLAN_FUNCTIONS: [&str; 5] = ["get_module_path", "glob", "loadjson", "loadyaml", "shuffle"];
static NO_HOST_FUNCTIONS: FunctionTable<()> = FunctionTable::new(&[]);

/// The first place that was found at which a bundled module is used.
#[derive(Clone)]
pub struct BundledUse {
    pub module: &'static BundledModule,
    pub place: Span,
    /// Whether the project itself has the place. Otherwise a module has it, in content that the
    /// project may never run.
    pub is_direct: bool,
}

/// Returns the uses in the project's own content, in that of the `modules` on its module path, and
/// in the plugin references of `yaml_files`.
pub fn in_project(
    project: Option<&Module>,
    modules: &[Module],
    yaml_files: impl Iterator<Item = PathBuf>,
) -> Vec<BundledUse> {
    let mut search = Search { is_direct: true, ..Search::default() };
    for source in yaml_files.filter_map(|file| read_source(&file).ok()) {
        if let Some(root) = source.text.contains("_plugin").then(|| parse(&source)).flatten() {
            search.plugin_references(&root);
        }
    }
    let all =
        || project.map(|it| (it, true)).into_iter().chain(modules.iter().map(|it| (it, false)));
    for (module, is_direct) in all() {
        search.is_direct = is_direct;
        search.tasks(&module.root);
        search.code_in(&module.root.join("plans"), false);
    }
    // Manifests matter only to a project that applies some.
    let applies = search.has_apply;
    for (module, is_direct) in all() {
        search.is_direct = is_direct;
        let has_manifests = module.root.join("manifests").is_dir();
        if applies || !has_manifests {
            for folder in ["manifests", "functions", "types"] {
                search.code_in(&module.root.join(folder), has_manifests);
            }
        }
    }
    search.uses
}

/// Returns the uses in the tasks of a module. Published modules list the other modules that their
/// manifests need, but often leave out the helpers of their tasks.
pub fn in_tasks(module: &Location) -> Vec<BundledUse> {
    let mut search = Search::default();
    search.tasks(module);
    search.uses
}

/// The uses that have been found so far.
#[derive(Default)]
struct Search {
    uses: Vec<BundledUse>,
    /// Whether the files that are being searched are the project's own.
    is_direct: bool,
    /// Whether a plan has been seen to apply Puppet code.
    has_apply: bool,
}

impl Search {
    fn add(&mut self, module: Option<&'static BundledModule>, place: &Span) {
        let Some(module) = module else { return };
        let found = BundledUse { module, place: place.clone(), is_direct: self.is_direct };
        match self.uses.iter_mut().find(|it| it.module.name == module.name) {
            Some(known) if self.is_direct && !known.is_direct => *known = found,
            Some(_) => {}
            None => self.uses.push(found),
        }
    }

    /// Adds the module that the text of a YAML value leads to.
    fn add_value(&mut self, node: &Node, find: fn(&str) -> Option<&'static BundledModule>) {
        self.add(node.as_str().and_then(find), &node.span);
    }

    fn plugin_references(&mut self, node: &Node) {
        if let Some(plugin) = node.get("_plugin") {
            self.add_value(plugin, bundled::find);
            if let Some(task) = node.get("task").filter(|_| plugin.as_str() == Some("task")) {
                self.add_value(task, bundled::of_namespace);
            }
        }
        children(node).into_iter().for_each(|child| self.plugin_references(child));
    }

    fn tasks(&mut self, module: &Location) {
        let folder = module.join("tasks");
        let files = folder.names().into_iter().filter(|it| is_task_file(it, &folder.join(it)));
        for source in files.filter_map(|name| folder.join(&name).source().ok()) {
            if !source.name.ends_with(".json") {
                for helper in bundled::helpers_loaded_by(&source.text) {
                    self.add(Some(helper.module), &Span::new(&source, helper.range));
                }
            } else if let Some(metadata) = parse(&source) {
                let implementations = metadata.get("implementations").map(children);
                let holders = implementations.into_iter().flatten().chain([&metadata]);
                for file in holders.filter_map(|it| it.get("files")).flat_map(children) {
                    self.add_value(file, |path| bundled::find(path.split('/').next()?));
                }
            }
        }
    }

    /// Searches the plans or the Puppet code in a folder. `is_for_catalogs` says whether Puppet
    /// itself evaluates that code, and so has none of what Volley has built in.
    fn code_in(&mut self, folder: &Location, is_for_catalogs: bool) {
        for path in folder.files() {
            let source = || folder.join(&path).source().ok();
            if path.ends_with(".pp") {
                let names = source().and_then(|it| SourceText::whole(&it).used_names().ok());
                for used in names.into_iter().flatten() {
                    self.has_apply |= used.kind == NameKind::Function && used.name == "apply";
                    self.add(module_of(&used, is_for_catalogs || used.is_in_apply), &used.place);
                }
            } else if path.ends_with(".yaml")
                && let Some(plan) = source().as_ref().and_then(parse)
            {
                self.steps(&plan);
            }
        }
    }

    /// Searches the steps of a YAML plan or of a rollout.
    fn steps(&mut self, holder: &Node) {
        let lists = ["steps", "rollback", "always"].into_iter().filter_map(|key| holder.get(key));
        for step in lists.flat_map(children) {
            for name in ["task", "plan"].into_iter().filter_map(|key| step.get(key)) {
                self.add_value(name, bundled::of_namespace);
            }
            for resource in step.get("resources").into_iter().flat_map(children) {
                self.resource(resource);
            }
            if let Some(rollout) = step.get("rollout") {
                self.steps(rollout);
            }
        }
    }

    /// Searches one entry of a `resources` step, which is `TYPE: TITLE` or has `type` and `title`.
    fn resource(&mut self, resource: &Node) {
        self.has_apply = true;
        let explicit = resource.get("type").and_then(Node::as_str).zip(resource.get("title"));
        let short = resource.entries().map(|(key, entry)| (key.as_str(), &entry.value));
        for (resource_type, title) in short.chain(explicit) {
            match resource_type {
                "class" => self.add_value(title, bundled::of_namespace),
                _ => self.add(bundled::of_resource_type(resource_type), &title.span),
            }
        }
        if let Some(provider) = resource.get("parameters").and_then(|it| it.get("provider")) {
            self.add_value(provider, bundled::of_provider);
        }
    }
}

/// Returns the bundled module that a name in Puppet code needs, if it needs one.
fn module_of(used: &UsedName, is_in_catalog: bool) -> Option<&'static BundledModule> {
    let name = used.name.as_str();
    match (used.kind, is_in_catalog) {
        (NameKind::Function, true) => bundled::of_function(name),
        (NameKind::Function, false) => bundled::of_function(name).filter(|_| {
            find_declaration(&NO_HOST_FUNCTIONS, name).is_none()
                && !PLAN_FUNCTIONS.contains(&name.trim_start_matches("stdlib::"))
        }),
        (NameKind::Type | NameKind::Resource, true) => bundled::of_resource_type(name),
        (NameKind::Type, false) => bundled::of_namespace(name).filter(|_| {
            name.contains("::") && Definitions::new(Modules::default()).named(name).is_err()
        }),
        (NameKind::Class, true) | (NameKind::TaskOrPlan, _) => bundled::of_namespace(name),
        (NameKind::Provider, true) => bundled::of_provider(name),
        (NameKind::Resource | NameKind::Class | NameKind::Provider, false) => None,
    }
}

fn parse(source: &Arc<Source>) -> Option<Node> {
    Document::read(source).ok().map(|document| document.root)
}

/// Returns the items of a list, or the values of a map.
fn children(node: &Node) -> Vec<&Node> {
    match &node.data {
        Data::Scalar { .. } => Vec::new(),
        Data::List(items) => items.iter().collect(),
        Data::Map(map) => map.values().map(|entry| &entry.value).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the bundled modules that a project with these files uses.
    fn used_by(files: &[(&str, &str)]) -> String {
        let folder = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = folder.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let project = Module { name: "demo".into(), root: Location::Disk(folder.path().into()) };
        let uses =
            in_project(Some(&project), &[], [folder.path().join("inventory.yaml")].into_iter());
        Vec::from_iter(uses.iter().map(|it| it.module.name)).join(" ")
    }

    #[test]
    fn puppet_code_uses_what_it_names_and_volley_lacks() {
        for (code, modules) in [
            ("run_task('apt', $t) run_plan(terraform::apply)", "apt terraform"),
            ("notice(\"${stdlib::to_toml({})}\")", "stdlib"),
            ("$a = $b.pw_hash", "stdlib"),
            ("$a = 1 =~ Stdlib::Nameless", "stdlib"),
            ("pick(1 =~ Stdlib::Port, stdlib::loadyaml('a'), [].shuffle)", ""),
            ("# run_task('apt')\nrun_command('time() cron { apt::x', $t.host) $vault::a", ""),
            (
                "apply($t, {'a' => pick(1)}) { cron { 'a': } } pick(1) if $a == mount { 1 }",
                "cron_core",
            ),
            ("apply($t) { if $t.host { include apt } pick(1) }", "apt stdlib"),
            ("$t.apply() || { class { 'apt': } exec { 'a': provider => pwsh } }", "apt powershell"),
            (
                "apply($t) { $a = 1 ini_setting { 'a': before => Yumrepo['b'] } }",
                "inifile yumrepo_core",
            ),
            ("run_task('apt', 'never closed", ""),
        ] {
            assert_eq!(used_by(&[("plans/it.pp", code)]), modules, "{code}");
        }
    }

    #[test]
    fn manifests_count_only_if_a_plan_applies_something() {
        let manifest = ("manifests/init.pp", "class demo(Stdlib::Port $a) { mount { '/': } }");
        assert_eq!(used_by(&[manifest]), "");
        let plan =
            ("plans/it.yaml", "steps: [{resources: [{class: demo}, {type: Host, title: a}]}]");
        assert_eq!(used_by(&[manifest, plan]), "host_core stdlib mount_core");
    }

    #[test]
    fn tasks_plugins_and_yaml_plans_use_what_they_name() {
        for (path, text, modules) in [
            (
                "tasks/a.json",
                r#"{"files": ["ruby_task_helper/files/a.rb", "demo/files/apt"]}"#,
                "ruby_task_helper",
            ),
            (
                "tasks/a.json",
                r#"{"implementations": [{"files": ["bash_task_helper/files/"]}]}"#,
                "bash_task_helper",
            ),
            ("tasks/a.py", "join(here, '..', 'python_task_helper', 'files')", "python_task_helper"),
            ("tasks/a.rb", " # ruby_task_helper/files\nputs 'no ruby_task_helper here'", ""),
            (
                "inventory.yaml",
                "a: [{_plugin: vault, b: {_plugin: task, task: pkcs7::x}}]",
                "vault pkcs7",
            ),
            ("inventory.yaml", "a: {_plugin: env_var, var: vault, task: apt} # _plugin: vault", ""),
            (
                "plans/a.yaml",
                "steps: [{rollout: {rollback: [{task: puppet_conf}]}}]",
                "puppet_conf",
            ),
            ("plans/a.yaml", "steps: [{task: package, parameters: {task: apt}}]", ""),
        ] {
            assert_eq!(used_by(&[(path, text)]), modules, "{text}");
        }
    }
}
