//! The inventory: which targets exist, how they are grouped and what is known about each.
//!
//! Loading reads only names and structure. A target's data, and the plugin references in it,
//! are resolved when that target is first selected, and then kept.

mod age_format;
mod age_keys;
mod ansible;
mod certnames;
mod check;
mod container;
mod duplicates;
mod edit;
mod expression;
mod filter;
mod index;
mod keys;
mod known_targets;
mod load;
mod look_up_cache;
mod merge;
mod names;
mod narrow;
mod options;
mod pins;
mod plugin_cache;
mod plugin_hooks;
mod plugins;
mod pool;
mod puppetdb_plugin;
mod resolve;
mod secret_plugin;
mod select;
mod sensitive;
mod ssh;
mod ssh_config;
mod transport;
mod uri;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use age_keys::CreatedKeys;
pub use ansible::{EvaluateJinja, Vault, read_either};
pub use check::{add_diagnostics, is_unavailable, may_ask};
pub use edit::Edit;
pub use expression::{canonical, has_operators, pieces};
pub use filter::{KnownNames, TargetFilter, Verdict};
pub use keys::{config_definitions, schema};
pub use known_targets::{InventoryChanges, KnownTargets};
pub use names::{names_in_file, names_in_text};
pub use narrow::Narrowing;
pub use pins::Members;
pub use plugin_cache::PluginCache;
pub use plugin_hooks::{PUPPET_LIBRARY, PluginsByHook, hook_task, is_plugin, list_plugins};
pub use plugins::{PluginHost, References, UNSET};
pub use pool::{WorkerResolver, is_pool_name};
pub use resolve::Flags;
pub use secret_plugin::SecretPlugin;

use crate::model::{Error, Errors, Events, Result, Secret, Target, Warning, Workstation, kind};
use crate::project::Project;
use crate::puppetdb::Instance;
use crate::yaml::Node;
use filter::Filtering;
use index::Index;

/// The targets that a run can select. It is shared by the whole run, and grows as selections and
/// plans add targets.
pub struct Inventory {
    index: Mutex<Index>,
    resolver: resolve::Resolver,
    /// The verdicts of `--where`. They are not part of the index, so a rehearsal does not undo
    /// them.
    filtering: Option<Filtering>,
    /// The file that the inventory was read from, if that exists.
    pub file: Option<PathBuf>,
}

/// Everything that an inventory is made from.
pub struct Inputs {
    /// The inventory as `read_either` returns it, if there is one.
    pub document: Option<Node>,
    pub file: Option<PathBuf>,
    /// If there is no document but some file seems to be meant as one, the explanation of why it is
    /// not read.
    pub unread: Option<&'static str>,
    pub flags: Flags,
    pub project: Arc<Project>,
    pub workstation: Arc<Workstation>,
    /// Asks the questions and runs the tasks that plugins need.
    pub host: Box<dyn PluginHost>,
    /// Evaluates the variables of an Ansible inventory.
    pub evaluate_jinja: EvaluateJinja,
    /// Decrypts what an Ansible inventory has encrypted.
    pub vault: Arc<Vault>,
    pub events: Events,
    pub narrowing: Narrowing,
    /// The members that names and globs had in the run that is being resumed.
    pub pinned: Members,
}

/// The name of a selected target whose data has not been resolved.
pub struct ListedTarget {
    pub name: String,
    /// Whether the selection made the target, which the inventory does not list.
    pub adhoc: bool,
}

impl Inventory {
    /// Reads an inventory for a run, and fails at the first error.
    pub fn load(inputs: Inputs) -> Result<Self> {
        Self::read(inputs, &mut None)
    }

    /// Reads an inventory. If `errors` is `Some`, errors are collected there, and reading goes on.
    fn read(inputs: Inputs, errors: &mut Option<Errors>) -> Result<Self> {
        let Inputs { document, file, flags, project, workstation, host, events, .. } = inputs;
        for config in &project.config.inventory_config {
            load::tolerate(errors, options::check_config(config, &events))?;
        }
        let references =
            References::new(host, project.clone(), workstation.clone(), events.clone());
        let mut index = match document {
            Some(document) if ansible::is_converted(&document) => ansible::index(
                document,
                &project.root,
                &workstation,
                inputs.evaluate_jinja,
                inputs.vault,
                &events,
            )?,
            document => load::load(document.as_ref(), &references, &events, errors)?,
        };
        index.narrowing = inputs.narrowing;
        let filter = index.narrowing.filter.take();
        let filtering = filter.map(|filter| Filtering::new(filter, &inputs.pinned, events.clone()));
        index.pins = pins::Pins::new(inputs.pinned);
        index.missing_because = index.missing_because.or(inputs.unread);
        let resolver = resolve::Resolver::new(references, flags, project, workstation, events);
        Ok(Self { index: Mutex::new(index), resolver, filtering, file })
    }

    /// Returns the targets to act on: those that the expressions name and that `--limit`,
    /// `--exclude` and `--where` leave. They have no duplicates, and are in the order first seen.
    ///
    /// Nothing may be done with them until `check_narrowing` has passed.
    pub fn select<S: AsRef<str>>(&self, expressions: &[S]) -> Result<Vec<Arc<Target>>> {
        let mut index = self.index();
        let selected = self.expand(&mut index, expressions)?;
        let selected = self.narrow(&mut index, selected);
        let targets = self.confirm(&mut index, selected)?;
        self.filter(&index, targets)
    }

    /// Like `select`, but ignores `--limit`, `--exclude` and `--where`.
    pub fn look_up<S: AsRef<str>>(&self, expressions: &[S]) -> Result<Vec<Arc<Target>>> {
        let mut index = self.index();
        let selected = self.expand(&mut index, expressions)?;
        self.confirm(&mut index, selected)
    }

    /// Returns the targets that a rollout's step is delegated to. `--limit` and `--where` choose
    /// among the rollout's own targets, and so do not apply; but one that is excluded is an error.
    pub fn delegates<S: AsRef<str>>(
        &self,
        expressions: &[S],
        run_plugins: bool,
    ) -> Result<Vec<Arc<Target>>> {
        let mut index = self.index();
        let selected = self.expand(&mut index, expressions)?;
        for &id in &selected {
            let name = index.hosts[id].name.clone();
            if narrow::is_excluded(&mut index, &name) {
                return Err(Error::new(
                    kind::CLI,
                    format!("this step runs on {name}, which is excluded"),
                )
                .hint("take it out of --exclude, or give the step another target"));
            }
        }
        let resolved = self.resolve(&mut index, selected, run_plugins)?;
        Ok(resolved.into_iter().map(|(_, target)| target).collect())
    }

    /// Returns whether `--exclude` covers the target of this name.
    pub fn is_excluded(&self, name: &str) -> bool {
        narrow::is_excluded(&mut self.index(), name)
    }

    /// Refuses a `--limit`, `--exclude` or `--where` that names nothing which has been seen so far,
    /// and a `--where` that could not judge some target.
    pub fn check_narrowing(&self) -> Result<()> {
        let index = self.index();
        narrow::check(&index)?;
        self.filtering.as_ref().map_or(Ok(()), |filtering| filtering.check(&index))
    }

    /// Has a target whose facts `--where` cannot gather stay in the selection, where it is
    /// otherwise an error. This is for a command in which no target depends on another. Whatever
    /// would act on such a target must report `why_undecided` instead.
    pub fn keep_undecided(&self) {
        self.filtering.iter().for_each(Filtering::keep_undecided);
    }

    /// Returns the reason why `--where` could not judge the target of this name, if it could not.
    pub fn why_undecided(&self, name: &str) -> Option<Error> {
        self.filtering.as_ref()?.why_undecided(name)
    }

    /// Applies `--where`.
    fn filter(&self, index: &Index, targets: Vec<Arc<Target>>) -> Result<Vec<Arc<Target>>> {
        match &self.filtering {
            Some(filtering) => filtering.apply(index, targets),
            None => Ok(targets),
        }
    }

    /// Returns the members of each name and glob that was first selected since the last call, and
    /// the new verdicts of `--where`, for the journal.
    pub fn take_members(&self) -> Members {
        let mut members = self.index().pins.take_new();
        members.extend(self.filtering.iter().flat_map(Filtering::take_members));
        members
    }

    /// Warns that the expressions name no target. An empty list of expressions gets no warning,
    /// since that is how a plan says that no target has failed.
    pub fn warn_of_empty_selection<S: AsRef<str>>(&self, expressions: &[S]) {
        if expressions.is_empty() {
            return;
        }
        let msg = format!(
            "the selection '{}' matches no targets, so nothing is done there; `volley inventory \
             show` lists them",
            canonical(expressions)
        );
        self.resolver.events.warn(Warning::new("no_targets", msg));
    }

    /// Returns the ids of the hosts that the expressions name, and warns if there are none.
    fn expand<S: AsRef<str>>(&self, index: &mut Index, expressions: &[S]) -> Result<Vec<usize>> {
        index.misleading_certnames.refuse(expressions)?;
        let selected = select::select(index, expressions, &self.resolver.events)?;
        if selected.is_empty() {
            self.warn_of_empty_selection(expressions);
        }
        Ok(selected)
    }

    /// Returns the ids of the hosts that the expressions name and that the flags leave.
    fn narrowed<S: AsRef<str>>(&self, index: &mut Index, expressions: &[S]) -> Result<Vec<usize>> {
        let selected = select::select(index, expressions, &self.resolver.events)?;
        Ok(self.narrow(index, selected))
    }

    /// Applies `--limit` and `--exclude`, and warns if they leave nothing.
    fn narrow(&self, index: &mut Index, selected: Vec<usize>) -> Vec<usize> {
        let first = selected.first().map(|&id| index.hosts[id].name.clone());
        let left = narrow::apply(index, selected);
        if let Some(name) = first.filter(|_| left.is_empty()) {
            let msg = format!(
                "--limit and --exclude leave none of the selection that starts with {name}, so \
                 nothing is done there"
            );
            self.resolver.events.warn(Warning::new("no_targets", msg));
        }
        left
    }

    /// Resolves the selected hosts, and adds the ad-hoc ones to `all`.
    fn confirm(&self, index: &mut Index, selected: Vec<usize>) -> Result<Vec<Arc<Target>>> {
        let resolved = self.resolve(index, selected, true)?;
        resolved.iter().for_each(|(id, _)| index.confirm(*id));
        Ok(resolved.into_iter().map(|(_, target)| target).collect())
    }

    /// Like `select`, but ad-hoc targets do not join `all`.
    pub fn preview<S: AsRef<str>>(&self, expressions: &[S]) -> Result<Vec<Arc<Target>>> {
        self.preview_with(expressions, true)
    }

    /// Like `preview`, but unless `run_plugins` is set, it leaves out the targets whose data needs
    /// a file or a task.
    pub fn preview_with<S: AsRef<str>>(
        &self,
        expressions: &[S],
        run_plugins: bool,
    ) -> Result<Vec<Arc<Target>>> {
        let mut index = self.index();
        let selected = self.narrowed(&mut index, expressions)?;
        let resolved = self.resolve(&mut index, selected, run_plugins)?;
        self.filter(&index, resolved.into_iter().map(|(_, target)| target).collect())
    }

    /// Resolves hosts into targets, and drops the addresses that repeat another target.
    fn resolve(
        &self,
        index: &mut Index,
        mut ids: Vec<usize>,
        run_plugins: bool,
    ) -> Result<Vec<(usize, Arc<Target>)>> {
        ids.retain(|&id| run_plugins || !resolve::reads_files(index, id));
        let resolved = ids.into_iter().map(|id| Ok((id, self.resolver.target(index, id)?)));
        let mut resolved = resolved.collect::<Result<Vec<_>>>()?;
        let is_bare_address = |id: usize| index.hosts[id].is_bare_address();
        duplicates::drop_repeated_addresses(&mut resolved, is_bare_address, &self.resolver.events);
        Ok(resolved)
    }

    /// Awaits `trial`, and then undoes all that it changed in the inventory.
    pub async fn with_changes_undone<T>(&self, trial: impl Future<Output = T>) -> T {
        let before = self.index().clone();
        let outcome = trial.await;
        *self.index() = before;
        outcome
    }

    /// Returns the same selection as `select` by name only, which runs no plugin and asks for no
    /// password. So it also has the targets that `--where` has yet to judge.
    pub fn list<S: AsRef<str>>(&self, expressions: &[S]) -> Result<Vec<ListedTarget>> {
        let mut index = self.index();
        let mut listed = Vec::new();
        for id in self.narrowed(&mut index, expressions)? {
            if self.filtering.as_ref().is_some_and(|it| it.has_left_out(&index.hosts[id].name)) {
                continue;
            }
            let scheme = index.hosts[id].uri.as_ref().and_then(|uri| uri.scheme.as_deref());
            // Only a target's configuration can tell a remote target's own scheme from a typo.
            if index.hosts[id].adhoc && scheme.is_some_and(|name| !options::is_transport(name)) {
                self.resolver.target(&mut index, id)?;
            }
            listed.push(ListedTarget {
                name: index.hosts[id].name.clone(),
                adhoc: index.hosts[id].adhoc,
            });
        }
        Ok(listed)
    }

    pub fn group_names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.index().groups.iter().map(|it| it.name.clone()).collect();
        names.sort();
        names
    }

    /// Returns the PuppetDB of this name, or else the default one. Its settings may hold plugin
    /// references, which is why it is had from the inventory.
    pub fn puppetdb(&self, name: Option<&str>) -> Result<Arc<Instance>> {
        self.resolver.references.puppetdb(name)
    }

    /// Returns the secrets that have been typed at plugins' prompts.
    pub fn answers(&self) -> Vec<Secret> {
        self.resolver.references.answers()
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
