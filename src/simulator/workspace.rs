//! The project on the disk from which the real planner reads a plan, and one attempt at that plan.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use serde_json::json;
use tempfile::TempDir;

use super::disk::OpenFile;
use crate::dispatch::{
    Attempt, AttemptOutcome, Dispatcher, Mode, OverrideFlags, ResumeOverrides, Setup,
};
use crate::exec::{Executor, RunContext};
use crate::hiera::Hiera;
use crate::inventory::{Flags, Inputs, Inventory, Members, Narrowing, PluginHost};
use crate::journal::{RunInvocation, Subject};
use crate::model::{Events, Hash, Json, JsonMap, Result, Secret, Source, Workstation};
use crate::plan::{Library, PlanRunner};
use crate::project::Project;
use crate::yaml;

/// The plan that is run.
const PLAN: &str = "sim::p0";

/// What one attempt runs against.
pub struct AttemptOptions<'a> {
    /// What an inventory file would hold.
    pub inventory: Json,
    pub executor: Rc<dyn Executor>,
    pub journal: OpenFile,
    pub context: RunContext,
    pub flags: &'a OverrideFlags,
}

/// A temporary project folder. Each thread has one, and rewrites its plans for every seed.
pub struct Workspace {
    folder: TempDir,
    pub workstation: Arc<Workstation>,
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
        // A file's bytes would be read on another thread, and a seed would then not replay.
        fs::create_dir_all(root.join("files/empty")).unwrap();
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

    /// Does what `plan run` and `plan resume` do, having loaded everything anew as a process would.
    /// It is a resume if the journal has a run in it.
    pub async fn attempt(&self, options: AttemptOptions<'_>) -> Result<AttemptOutcome> {
        let AttemptOptions { inventory, executor, journal, context, flags } = options;
        let (journal, recorded) = journal.read();
        let runner = self.runner(&inventory, recorded.members.clone(), &context.events);
        let plan = runner.library.plan(PLAN, None).unwrap();
        let setup = Setup {
            mode: Mode::Real,
            executor,
            context,
            inventory: runner.inventory.clone(),
            overrides: ResumeOverrides::new(flags, &recorded).unwrap(),
            given_secrets: Vec::new(),
            hasher: Rc::default(),
            claims: None,
            operator: "operator".into(),
        };
        let defaults = plan.signature.bind(Hash::new(), |_| None).unwrap();
        let work =
            async |dispatcher: &Dispatcher| runner.run(&plan, defaults.clone(), dispatcher).await;
        let attempt = match recorded.invocation {
            Some(_) => Attempt::resume(setup, recorded, Vec::new(), &work).await?,
            None => Attempt::first(setup),
        };
        attempt.run(Rc::new(journal), invocation(), &work).await
    }

    pub fn runner(&self, document: &Json, pinned: Members, events: &Events) -> PlanRunner {
        let inventory = Inventory::load(Inputs {
            document: Some(yaml::load(&Source::new("inventory", document.to_string())).unwrap()),
            file: None,
            unread: None,
            flags: Flags { transport: None, options: JsonMap::new() },
            project: self.project.clone(),
            workstation: self.workstation.clone(),
            host: Box::new(NoPlugins),
            evaluate_jinja: crate::plan::evaluate_inventory_variable,
            vault: crate::inventory::Vault::new(Vec::new(), None, &self.workstation).into(),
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
            tags: Default::default(),
            shared: Default::default(),
        }
    }
}

/// Returns a target's host name, which is a new one if it is the `moved` target.
pub fn address(name: &str, moved: Option<&str>) -> String {
    format!("{name}.{}.invalid", if moved == Some(name) { "new" } else { "old" })
}

pub fn invocation() -> RunInvocation {
    RunInvocation {
        volley: "0".into(),
        user: "operator".into(),
        folder: PathBuf::new(),
        subject: Subject::Plan(PLAN.into()),
        parameters: Default::default(),
        withheld: Vec::new(),
        variables: Vec::new(),
        targets: None,
        limit: None,
        exclude: String::new(),
        flags: Vec::new(),
    }
}
