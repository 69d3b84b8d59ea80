//! The steps that use a target's Puppet: `apply`, `apply_prep` and `get_resources`.
//!
//! Plan functions, `resources` steps and the verb `apply` all come here. `prepare` installs the agent
//! and gathers facts, `compile` makes each target's catalog on the workstation, and `module_files`
//! chooses what is sent with it.

mod compile;
mod module_files;
mod prepare;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use serde_json::json;

pub use module_files::PluginArchives;

use super::PlanRunner;
use super::run::Execution;
use super::run::frame::{Failure, InheritedContext};
use crate::dispatch::{ActionSpec, CatalogCompiler, Dispatcher, Mode, PreparedAction, Wait};
use crate::exec::{Action, Apply, check_supported};
use crate::model::{
    self, ActionKind, Error, Event, FileEntry, Hash, Json, JsonMap, Result, ResultSet, Source,
    Span, Status, StepPath, Target, kind,
};
use crate::project::Modules;
use crate::puppet::{ApplyBlock, Value};
use crate::task::{self, APPLY_HELPERS, Task};
use compile::BlockCompiler;

/// The label of an apply that has no description.
const APPLY_LABEL: &str = "apply catalog";
/// The names that results have as their `object`, which are those of Bolt's own tasks.
const APPLY_TASK: &str = "apply_helpers::apply_catalog";
pub const QUERY_TASK: &str = "apply_helpers::query_resources";
/// The variable that holds the entries of a `resources` step.
pub const RESOURCES_VARIABLE: &str = "volley_resources";
/// The manifest of every `resources` step. It declares the entries, each after the one before. It
/// is one line, so that an error has the step's own line.
const RESOURCES_MANIFEST: &str = "$volley_resources.each |$index, $entry| { \
    Resource[$entry['type']] { $entry['title']: * => $entry['parameters'] } \
    if $index > 0 { $before = $volley_resources[$index - 1]; \
    Resource[$before['type'], $before['title']] -> Resource[$entry['type'], $entry['title']] } }";

/// Where one of these steps stands in its run, and its options.
pub struct ApplyStep<'a> {
    pub context: InheritedContext<'a>,
    pub path: &'a StepPath,
    pub description: Option<String>,
    pub wait: Option<Wait>,
    /// The modules whose plugins the targets get. `None` means all of them.
    pub modules: Option<Vec<String>>,
}

/// Code to compile, with the plan's variables that it can see.
pub struct Manifest {
    /// The code, after as much blank space as puts it at its place in its file.
    code: String,
    file: String,
    /// The code without that space, which a resume compares.
    text: String,
    /// The words that the code uses as variables, each once.
    named: Vec<String>,
    variables: BTreeMap<String, Value>,
    /// The PuppetDB instance that the code's queries go to, unless they name one.
    pub puppetdb: Option<String>,
}

impl Manifest {
    pub fn new(block: &ApplyBlock, variables: BTreeMap<String, Value>) -> Self {
        let (line, column) = block.place.line_column();
        let mut named = Vec::from_iter(block.variables().into_iter().map(str::to_owned));
        named.sort();
        named.dedup();
        Self {
            code: format!("{}{}{}", "\n".repeat(line - 1), " ".repeat(column - 1), block.code),
            file: block.place.source.name.clone(),
            text: block.code.clone(),
            named,
            variables,
            puppetdb: None,
        }
    }

    /// Returns the manifest of the `resources` step at `place`. Each entry is a hash of `type`,
    /// `title` and `parameters`, and stays data.
    pub fn of_resources(
        entries: Value,
        place: &Span,
        mut variables: BTreeMap<String, Value>,
    ) -> Self {
        variables.insert(RESOURCES_VARIABLE.into(), entries);
        let block = ApplyBlock { code: RESOURCES_MANIFEST.into(), place: place.clone() };
        Self { named: vec![RESOURCES_VARIABLE.into()], ..Self::new(&block, variables) }
    }
}

impl PlanRunner {
    /// Makes one pass through the verb `apply`. A target that fails is a result, and no error.
    pub async fn apply_manifest(
        &self,
        source: &Arc<Source>,
        targets: &[Arc<Target>],
        dispatcher: &Dispatcher,
    ) -> Result<model::Value, Failure> {
        let run = Execution { runner: self, dispatcher };
        let block = ApplyBlock { code: source.text.clone(), place: Span::new(source, 0..0) };
        let context = InheritedContext::default();
        let path = &StepPath::root().child(1);
        let step = ApplyStep { context, path, description: None, wait: None, modules: None };
        let started = Instant::now();
        dispatcher.events.emit(Event::PlanStarted { title: "apply".into(), is_plan: false });
        let manifest = Manifest::new(&block, BTreeMap::new());
        let results = run.prepare_and_apply(&step, manifest, targets).await?;
        dispatcher
            .events
            .emit(Event::PlanFinished { title: "apply".into(), duration: started.elapsed() });
        match run.require_not_stopped(None, &results) {
            Ok(()) => Ok(model::Value::ResultSet(results)),
            Err(error) => Err(Failure { error, results: Some(results) }),
        }
    }

    /// Notes that the verb `apply` is going to compile this source.
    pub fn note_manifest(&self, source: &Arc<Source>) {
        self.shared.puppet_need.note_compile(&Span::new(source, 0..0).line());
    }
}

impl Execution<'_> {
    /// Applies the manifest on each target, and returns the results.
    pub async fn apply(
        &self,
        step: &ApplyStep<'_>,
        manifest: Manifest,
        noop: bool,
        targets: &[Arc<Target>],
    ) -> Result<ResultSet> {
        check_supported(targets)?;
        let mut variables = JsonMap::new();
        let mut secrets = Vec::new();
        for (name, value) in
            manifest.named.iter().filter_map(|it| manifest.variables.get_key_value(it))
        {
            value.require_whole()?;
            variables.insert(name.clone(), comparable(value));
            secrets.extend(value.to_model().secrets());
        }
        self.start_compiler_for(targets);
        let manifest = Rc::new(manifest);
        let compiler = self
            .plugins_for(step)?
            .map(|plugins| Rc::new(BlockCompiler::new(self, manifest.clone(), plugins)));
        let task = Arc::new(helper_task(APPLY_TASK, &[])?);
        let sources_sha256 = compiler.as_ref().map(|it| it.sources_sha256()).unwrap_or_default();
        let prepare = |target_variables: JsonMap| {
            let variables =
                JsonMap::from_iter(target_variables.into_iter().chain(variables.clone()));
            let apply = Apply {
                task: task.clone(),
                settings: self.runner.project.config.apply.target_settings.clone(),
                noop,
                inputs: json!({"code": manifest.text, "variables": variables}),
                sources_sha256: sources_sha256.clone(),
                catalog: None,
            };
            let spec = ActionSpec {
                description: step.description.clone(),
                wait: step.wait,
                secrets: secrets.clone(),
                compiler: compiler.clone().map(|it| it as Rc<dyn CatalogCompiler>),
                ..Action::Apply(apply.into()).into()
            };
            self.prepare_action(step, spec)
        };
        let common = prepare(JsonMap::new());
        let for_target = |target: &Arc<Target>| {
            let vars = self.runner.inventory.vars(target);
            let is_its_own = |name: &&String| !manifest.variables.contains_key(*name);
            let own = manifest
                .named
                .iter()
                .filter(is_its_own)
                .filter_map(|name| Some((name.clone(), comparable(&vars.get(name)?.into()))));
            let own = JsonMap::from_iter(own);
            (target.clone(), if own.is_empty() { common.clone() } else { prepare(own) })
        };
        let actions = Vec::from_iter(targets.iter().map(for_target));
        Ok(self.dispatcher.step(&step.context.at(step.path), &common.label, &actions).await)
    }

    /// Prepares the targets, and applies the manifest on those for which that succeeds. The results
    /// of the others come first.
    pub async fn prepare_and_apply(
        &self,
        step: &ApplyStep<'_>,
        manifest: Manifest,
        targets: &[Arc<Target>],
    ) -> Result<ResultSet> {
        let upcoming_actions = step.context.upcoming_actions.saturating_add(1);
        let preparation = ApplyStep {
            context: InheritedContext { upcoming_actions, ..step.context.clone() },
            path: &step.path.child(1),
            description: None,
            wait: step.wait,
            modules: step.modules.clone(),
        };
        let prepared = self.prepare_targets(&preparation, targets).await?;
        let ready = prepared.with_status(Status::Success);
        let ready = Vec::from_iter(ready.results().iter().map(|result| result.target.clone()));
        if ready.is_empty() {
            return Ok(prepared);
        }
        let application = ApplyStep {
            context: step.context.clone(),
            path: &step.path.child(2),
            description: step.description.clone(),
            ..preparation
        };
        let applied = self.apply(&application, manifest, false, &ready).await?;
        let unprepared = prepared.results().iter().filter(|result| !result.ok());
        Ok(unprepared.chain(applied.results()).cloned().collect())
    }

    /// Fails unless an apply has succeeded on all its targets.
    pub fn require_applied(
        &self,
        step: &ApplyStep,
        results: ResultSet,
    ) -> Result<ResultSet, Failure> {
        let label = step.description.as_deref().unwrap_or(APPLY_LABEL);
        self.require_success(step.context.turn, label, ActionKind::Apply.function(), "", results)
    }

    /// Asks each target's Puppet for the present state of resources, each of which is named as
    /// `Type[title]`, or as `Type` for all of its kind.
    pub async fn query_resources(
        &self,
        step: &ApplyStep<'_>,
        references: &[String],
        targets: &[Arc<Target>],
    ) -> Result<ResultSet, Failure> {
        let wanted = references.iter().map(|it| parse_reference(it)).collect::<Result<Json>>()?;
        let arguments = Hash::from([("resources".into(), wanted.into())]);
        let action = self.plugin_action(step, QUERY_TASK, arguments, "query resources")?;
        let actions = Vec::from_iter(targets.iter().map(|it| (it.clone(), action.clone())));
        self.dispatch_actions(&step.context.at(step.path), &action.label, &actions).await
    }

    /// Prepares one of the tasks in which a target's Puppet only looks, with the modules' plugins.
    fn plugin_action(
        &self,
        step: &ApplyStep,
        name: &str,
        arguments: Hash,
        label: &str,
    ) -> Result<Rc<PreparedAction>> {
        let plugins = self.plugins_for(step)?;
        let action = Action::task(helper_task(name, plugins.as_slice())?.into(), arguments, false)?;
        let description = step.description.clone().or(Some(label.into()));
        Ok(self.prepare_action(step, ActionSpec { description, wait: step.wait, ..action.into() }))
    }

    /// Returns the archive of the modules' plugins that the step sends. A test sends nothing and
    /// compiles no catalog, and so has none.
    fn plugins_for(&self, step: &ApplyStep) -> Result<Option<FileEntry>> {
        let pack = || self.runner.plugin_archive(step.modules.as_deref());
        self.runner.stubs().is_none().then(pack).transpose()
    }

    /// Starts Puppet in the background, if these targets are going to need catalogs.
    fn start_compiler_for(&self, targets: &[Arc<Target>]) {
        let is_test = self.runner.stubs().is_some();
        if self.dispatcher.mode() != Mode::Rehearsal && !is_test && !targets.is_empty() {
            self.runner.start_compiler_early();
        }
    }

    /// Applies the options that the step inherits to an action, and prepares it to be sent.
    fn prepare_action(&self, step: &ApplyStep, spec: ActionSpec) -> Rc<PreparedAction> {
        let InheritedContext { run_as, timeout, idempotent, .. } = step.context.clone();
        let run_as = spec.run_as.clone().or(run_as);
        Rc::new(self.dispatcher.prepare(ActionSpec { run_as, timeout, idempotent, ..spec }))
    }
}

/// Returns the built-in task that drives a target's Puppet, with these further files. The `name`
/// that it is given tells it what to do.
fn helper_task(name: &str, files: &[FileEntry]) -> Result<Task> {
    let mut task = task::load(APPLY_HELPERS, &Modules::default(), &model::Events::discarded())?;
    name.clone_into(&mut task.name);
    task.add_files(files);
    Ok(task)
}

/// Returns what a resume compares of a variable. A result counts only by its target, since it is
/// replayed itself, and the journal may have left parts of it out.
fn comparable(value: &Value) -> Json {
    match value {
        Value::Array(items) | Value::Deferred(items) => items.iter().map(comparable).collect(),
        Value::Hash(entries) => {
            entries.iter().map(|(key, item)| (key.to_string(), comparable(item))).collect()
        }
        Value::Sensitive(inner) => comparable(inner),
        Value::Result(result) => result.target.name.as_str().into(),
        Value::ResultSet(set) => set.results().iter().map(|it| it.target.name.as_str()).collect(),
        Value::Error(error) => error.kind.as_str().into(),
        other => other.to_model().to_json(),
    }
}

/// Splits `Type[title]` or `Type` into its parts.
fn parse_reference(reference: &str) -> Result<Json> {
    let (resource_type, title) = match reference.strip_suffix(']').and_then(|it| it.split_once('['))
    {
        Some((resource_type, title)) => (resource_type, Some(title)),
        None => (reference, None),
    };
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if resource_type.is_empty() || !resource_type.chars().all(is_word) || title == Some("") {
        let msg = format!("'{reference}' is neither a resource's type nor a reference to one");
        return Err(Error::new(kind::GET_RESOURCES, msg).hint("write Package, or Package[nginx]"));
    }
    Ok(json!({"type": resource_type, "title": title}))
}
