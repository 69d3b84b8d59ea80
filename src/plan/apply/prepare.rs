//! `apply_prep`: makes sure that targets have Puppet, and adds their facts to the inventory.
//!
//! It has three parts, each a step of its own in the journal: to look for Puppet, to install it, and
//! to gather facts. A target that fails in one is left out of the next, and the others go on.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use serde_json::json;

use super::ApplyStep;
use crate::dispatch::{ActionSpec, PreparedAction, StepContext};
use crate::exec::{Action, check_supported};
use crate::inventory::{Edit, PUPPET_LIBRARY, hook_task, is_plugin};
use crate::model::{
    Error, FACTS_TASK, Hash, Json, JsonMap, Result, ResultOrigin, ResultSet, Span, Target,
    TargetResult, Transport, Unknown, Value, kind,
};
use crate::plan::run::Execution;
use crate::task::Task;

/// The feature of a target that is known to have Puppet.
const AGENT_FEATURE: &str = "puppet-agent";
const FIND_TASK: &str = "apply_helpers::find_puppet";
const INSTALL_TASK: &str = "puppet_agent::install";

/// Each target of a part, with its action.
type Actions = Vec<(Arc<Target>, Rc<PreparedAction>)>;

/// The parts of a preparation. Their numbers are in the journal's paths.
#[derive(Clone, Copy)]
enum Part {
    Find = 1,
    Install = 2,
    GatherFacts = 3,
}

impl Execution<'_> {
    /// Prepares the targets. Returns the results of those that it could not prepare, and then each
    /// of the others' facts.
    pub async fn prepare_targets(
        &self,
        step: &ApplyStep<'_>,
        targets: &[Arc<Target>],
    ) -> Result<ResultSet> {
        check_supported(targets)?;
        let inventory = &self.runner.inventory;
        let gather_facts = self.plugin_action(step, FACTS_TASK, Hash::new(), "gather facts")?;
        let without_agent = Vec::from_iter(targets.iter().filter(|it| !has_agent(it)).cloned());
        self.start_compiler_for(targets);
        // In a test, the stub that answers for the facts stands for the whole preparation.
        let mut results = match self.runner.stubs() {
            Some(_) => Vec::new(),
            None => self.install_agent(step, &without_agent).await?,
        };
        let failed = ResultSet::from_iter(results.iter().cloned());
        let has_failed = |target: &Target| failed.find(&target.name).is_some();
        for target in without_agent.iter().filter(|target| !has_failed(target)) {
            inventory.edit(target, Edit::Feature(AGENT_FEATURE.into(), true))?;
        }

        let ready = targets.iter().filter(|target| !has_failed(target));
        let actions = ready.map(|it| (inventory.current(it), gather_facts.clone())).collect();
        let gathered = self.run_part(step, Part::GatherFacts, &gather_facts.label, actions).await;
        for result in gathered.iter().filter(|result| result.ok()) {
            self.add_gathered_facts(result)?;
        }
        results.extend(gathered);
        results.sort_by_key(|result| result.ok());
        Ok(results.into_iter().collect())
    }

    /// Runs each target's hook, and returns the results that are no success. A hook that the user has
    /// configured always runs. The default one runs only where there is no Puppet, so that it never
    /// replaces an agent or stops its service.
    async fn install_agent(
        &self,
        step: &ApplyStep<'_>,
        targets: &[Arc<Target>],
    ) -> Result<Vec<Arc<TargetResult>>> {
        let mut hooks: HashMap<String, Rc<PreparedAction>> = HashMap::new();
        let mut installs = Actions::new();
        let mut searches = Actions::new();
        let find = self.built_in_action(step, FIND_TASK, json!({}), "look for Puppet")?;
        for target in targets {
            let Some((hook, place)) = self.configured_hook(target) else {
                searches.push((target.clone(), find.clone()));
                continue;
            };
            let key = hook.to_string();
            if !hooks.contains_key(&key) {
                let spec = self.hook_action(hook).map_err(|error| {
                    error
                        .context(format!("the {PUPPET_LIBRARY} hook of {}", target.name))
                        .at_if(place)
                })?;
                spec.action.check(std::slice::from_ref(target))?;
                hooks.insert(key.clone(), self.prepare_action(step, spec));
            }
            installs.extend(hooks.get(&key).map(|hook| (target.clone(), hook.clone())));
        }

        let mut results = self.run_part(step, Part::Find, &find.label, searches).await;
        let defaults = json!({"collection": "openvox8", "stop_service": true});
        let default_hook =
            self.built_in_action(step, INSTALL_TASK, defaults, "install the agent")?;
        for result in results.iter().filter(|result| result.ok()) {
            let found = result.field("found").unwrap_or(Value::Null);
            found.require_known()?;
            if matches!(found, Value::Bool(false)) {
                installs.push((result.target.clone(), default_hook.clone()));
            }
        }
        results.extend(self.run_part(step, Part::Install, &default_hook.label, installs).await);
        results.retain(|result| !result.ok());
        Ok(results)
    }

    /// Runs one part, unless it has no targets.
    async fn run_part(
        &self,
        step: &ApplyStep<'_>,
        part: Part,
        label: &str,
        actions: Actions,
    ) -> Vec<Arc<TargetResult>> {
        if actions.is_empty() {
            return Vec::new();
        }
        let path = step.path.child(part as usize);
        let context = step.context.at(&path);
        let later_parts = Part::GatherFacts as usize - part as usize;
        let upcoming_actions = context.upcoming_actions.saturating_add(later_parts);
        let context = StepContext { upcoming_actions, ..context };
        self.dispatcher.step(&context, label, &actions).await.results().to_vec()
    }

    fn built_in_action(
        &self,
        step: &ApplyStep,
        name: &str,
        parameters: Json,
        label: &str,
    ) -> Result<Rc<PreparedAction>> {
        let parameters = parameters.as_object().cloned().unwrap_or_default();
        let action = bind(self.runner.library.built_in_task(name)?, parameters)?;
        let description = Some(label.to_owned());
        Ok(self.prepare_action(step, ActionSpec { description, wait: step.wait, ..action.into() }))
    }

    /// Returns the hook that the inventory or the project gives the target, and its place if known.
    fn configured_hook(&self, target: &Target) -> Option<(Json, Option<&Span>)> {
        let of_project = self.runner.project.config.apply.library_hook.as_ref();
        let of_target = target.plugin_hooks.get(PUPPET_LIBRARY).map(|hook| (hook.clone(), None));
        of_target.or_else(|| of_project.map(|hook| (hook.to_json(), Some(&hook.span))))
    }

    /// Returns the action of a hook, which names a `plugin` and has that plugin's options.
    fn hook_action(&self, hook: Json) -> Result<ActionSpec> {
        let hook = self.runner.inventory.resolve_references(hook)?;
        self.dispatcher.events.secrets().learn_data("", &hook);
        let mut options = hook.as_object().cloned().unwrap_or_default();
        let mut take_text = |key| options.shift_remove(key)?.as_str().map(str::to_owned);
        let run_as = take_text("_run_as");
        let plugin = take_text("plugin").ok_or_else(|| invalid_hook("it names no `plugin`"))?;
        let (task, parameters) = match plugin.as_str() {
            "task" => {
                let task = take_text("task").ok_or_else(|| invalid_hook("it names no `task`"))?;
                let parameters = options.shift_remove("parameters").unwrap_or(json!({}));
                if let Some(key) = options.keys().next() {
                    return Err(invalid_hook(&format!("the plugin task has no option '{key}'")));
                }
                let parameters = parameters.as_object().cloned();
                (task, parameters.ok_or_else(|| invalid_hook("its `parameters` are no map"))?)
            }
            module => {
                let settings = self.runner.project.config.plugins.get(module);
                let settings = settings.map_or(json!({}), |settings| settings.to_json());
                let settings = self.runner.inventory.resolve_references(settings)?;
                let settings = settings.as_object().cloned().unwrap_or_default();
                (self.hook_task_of(module)?, settings.into_iter().chain(options).collect())
            }
        };
        let mut action = bind(self.runner.library.task(&task, None)?, parameters)?;
        if let Action::Task { meta, .. } = &mut action
            && plugin != "task"
        {
            meta.insert("_boltdir".into(), self.runner.project.root.to_string_lossy().into());
        }
        Ok(ActionSpec { run_as, ..action.into() })
    }

    /// Returns the name of the task with which a module's plugin installs the agent.
    fn hook_task_of(&self, plugin: &str) -> Result<String> {
        if plugin == "puppet_agent" {
            return Ok(INSTALL_TASK.into());
        }
        let modules = &self.runner.project.modules;
        let module = modules.find(plugin).filter(is_plugin).ok_or_else(|| {
            let hint =
                "task and puppet_agent are built in; any other is a module with a bolt_plugin.json";
            Error::new(kind::UNKNOWN_PLUGIN, format!("there is no plugin named '{plugin}'"))
                .hint(hint)
                .hint_if(modules.hint_to_install(plugin))
        })?;
        hook_task(&module, PUPPET_LIBRARY)
    }

    /// Merges a target's facts into the inventory. Those that a dry run could not gather, or that
    /// the journal has left out, become unknown there.
    fn add_gathered_facts(&self, result: &TargetResult) -> Result<()> {
        let mut facts = JsonMap::new();
        let mut unknown = Vec::new();
        if result.origin == ResultOrigin::Untried {
            unknown.push((None, Unknown::not_tried().into()));
        } else {
            // `changed` is the task's own field, and no fact.
            for name in result.value.keys().filter(|name| *name != "changed") {
                match result.field(name).unwrap_or(Value::Null) {
                    Value::Unknown(reason) => unknown.push((Some(name.clone()), reason)),
                    fact => _ = facts.insert(name.clone(), fact.to_json()),
                }
            }
        }
        self.runner.inventory.edit(&result.target, Edit::Facts(facts))?;
        self.runner.inventory.edit(&result.target, Edit::UnknownFacts(unknown)).map(drop)
    }
}

/// Returns whether nothing is to be installed for the target. A remote one has no system of its own.
fn has_agent(target: &Target) -> bool {
    matches!(target.transport, Transport::Local(_) | Transport::Remote(_))
        || target.features.iter().any(|feature| feature == AGENT_FEATURE)
}

fn bind(task: Arc<Task>, parameters: JsonMap) -> Result<Action> {
    let arguments = parameters.into_iter().map(|(name, value)| (name, value.into())).collect();
    let arguments = task.signature.bind(arguments, |_| None)?;
    Action::task(task, arguments, false)
}

fn invalid_hook(problem: &str) -> Error {
    Error::new(kind::PLUGIN, problem).hint(
        "write `plugin: puppet_agent` with the parameters of puppet_agent::install, or `plugin: \
         task` with `task` and `parameters`",
    )
}
