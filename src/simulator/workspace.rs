//! The project on the disk from which the real planner reads a scenario.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;

use serde_json::json;
use tempfile::TempDir;

use super::scenario::{BALANCER, WEB_HOSTS};
use crate::hiera::Hiera;
use crate::inventory::{Flags, Inputs, Inventory, Members, Narrowing, PluginHost};
use crate::model::{Events, JsonMap, Result, Secret, Source, Workstation};
use crate::plan::{Library, PlanRunner};
use crate::project::Project;
use crate::yaml;

/// A temporary project folder. Each thread has one, and rewrites its plans for every seed.
pub struct Workspace {
    folder: TempDir,
    workstation: Arc<Workstation>,
    project: Arc<Project>,
}

/// The plugin host for an inventory that uses no plugins.
struct NoPlugins;

impl PluginHost for NoPlugins {
    fn prompt(&self, _: &str) -> Result<Secret> {
        unreachable!("the inventory has no plugins")
    }

    fn run_task(&self, _: &str, _: JsonMap, _: JsonMap) -> Result<JsonMap> {
        unreachable!("the inventory has no plugins")
    }
}

impl Workspace {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().to_owned();
        fs::write(root.join("bolt-project.yaml"), "name: sim").unwrap();
        fs::create_dir(root.join("plans")).unwrap();
        fs::create_dir(root.join("tasks")).unwrap();
        let metadata = json!({"extensions": {"volley": {"idempotent": true}}});
        fs::write(root.join("tasks/set.json"), metadata.to_string()).unwrap();
        let workstation = Workstation {
            cwd: root.clone(),
            home: root.clone(),
            user: "operator".into(),
            env: HashMap::new(),
        };
        let project = Project::at(&workstation, root, None, &mut Vec::new()).unwrap();
        Self { folder, workstation: Arc::new(workstation), project: Arc::new(project) }
    }

    /// Replaces the project's plans, given as file names and texts, and its one task. The task's
    /// whole text is its version.
    pub fn write(&self, plans: &[(String, String)], task_version: usize) {
        let folder = self.folder.path().join("plans");
        for entry in fs::read_dir(&folder).unwrap() {
            fs::remove_file(entry.unwrap().path()).unwrap();
        }
        plans.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
        fs::write(self.folder.path().join("tasks/set.sh"), task_version.to_string()).unwrap();
    }

    /// Loads everything anew, as a process would. `moved` is a target that has another address.
    pub fn runner(&self, moved: Option<&str>, pinned: Members, events: &Events) -> PlanRunner {
        let targets = WEB_HOSTS
            .into_iter()
            .chain([BALANCER])
            .map(|name| json!({"name": name, "uri": address(name, moved)}));
        let document = json!({
            "targets": Vec::from_iter(targets),
            "config": {"ssh": {"load-config": false}},
        });
        let inventory = Inventory::load(Inputs {
            document: Some(yaml::load(&Source::new("inventory", document.to_string())).unwrap()),
            file: None,
            unread: None,
            flags: Flags { transport: None, options: JsonMap::new() },
            project: self.project.clone(),
            workstation: self.workstation.clone(),
            host: Box::new(NoPlugins),
            evaluate_jinja: crate::plan::evaluate_inventory_variable,
            events: events.clone(),
            narrowing: Narrowing::default(),
            pinned,
        });
        PlanRunner {
            library: Arc::new(Library::new(self.project.modules.clone(), events.clone())),
            inventory: Arc::new(inventory.unwrap()),
            project: self.project.clone(),
            workstation: self.workstation.clone(),
            hiera: Hiera::new(None, &self.project),
            shared: Default::default(),
        }
    }
}

/// Returns a target's host name, which is a new one if it is the `moved` target.
pub fn address(name: &str, moved: Option<&str>) -> String {
    format!("{name}.{}.invalid", if moved == Some(name) { "new" } else { "old" })
}
