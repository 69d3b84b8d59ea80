//! The inventory: which targets exist, how they are grouped and what is known about each.
//!
//! Loading reads only names and structure. A target's data, and the plugin references in it,
//! are resolved when that target is first selected, and then kept.

mod ansible;
mod check;
mod duplicates;
mod edit;
mod expression;
mod index;
mod keys;
mod load;
mod merge;
mod narrow;
mod options;
mod pins;
mod plugins;
mod resolve;
mod select;
mod ssh;
mod ssh_config;
mod transport;
mod uri;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use ansible::{EvaluateJinja, read_either};
pub use check::{is_unavailable, may_ask, note};
pub use edit::Edit;
pub use expression::{canonical, has_operators, pieces};
pub use keys::{config_definitions, schema};
pub use narrow::Narrowing;
pub use pins::Members;
pub use plugins::{PluginHost, References, UNSET};
pub use resolve::Flags;

use crate::model::{Error, Errors, Events, Result, Secret, Target, Warning, Workstation, kind};
use crate::project::Project;
use crate::yaml::Node;
use index::Index;

pub struct Inventory {
    index: Mutex<Index>,
    resolver: resolve::Resolver,
    /// Where it was read from, if it is a file that exists.
    pub file: Option<PathBuf>,
}

/// What an inventory is made from.
pub struct Inputs {
    pub document: Option<Node>,
    pub file: Option<PathBuf>,
    /// Without a document: what to say of a file that seems to be meant as one.
    pub unread: Option<&'static str>,
    pub flags: Flags,
    pub project: Arc<Project>,
    pub workstation: Arc<Workstation>,
    pub host: Box<dyn PluginHost>,
    /// For the variables of an inventory of Ansible's.
    pub evaluate_jinja: EvaluateJinja,
    pub events: Events,
    pub narrowing: Narrowing,
    /// From the run that is being resumed.
    pub pinned: Members,
}

/// A selected target, before any of its data is resolved.
pub struct Listed {
    pub name: String,
    pub adhoc: bool,
}

impl Inventory {
    pub fn load(inputs: Inputs) -> Result<Self> {
        Self::read(inputs, &mut None)
    }

    /// With somewhere to put the `mistakes`, it goes on past them.
    fn read(inputs: Inputs, mistakes: &mut Option<Errors>) -> Result<Self> {
        let Inputs { document, file, flags, project, workstation, host, events, .. } = inputs;
        for config in &project.config.inventory_config {
            load::tolerate(mistakes, options::check_config(config, &events))?;
        }
        let references =
            References::new(host, project.clone(), workstation.clone(), events.clone());
        let mut index = match document {
            Some(document) if ansible::is_converted(&document) => ansible::index(
                document,
                &project.root,
                &workstation,
                inputs.evaluate_jinja,
                &events,
            )?,
            document => load::load(document.as_ref(), &references, &events, mistakes)?,
        };
        (index.narrowing, index.pins) = (inputs.narrowing, pins::Pins::new(inputs.pinned));
        index.missing_because = index.missing_because.or(inputs.unread);
        let resolver = resolve::Resolver::new(references, flags, project, workstation, events);
        Ok(Self { index: Mutex::new(index), resolver, file })
    }

    /// The targets to act on: those that the expressions name and `--limit` and `--exclude` leave,
    /// without duplicates, in the order first seen.
    pub fn select<S: AsRef<str>>(&self, expressions: &[S]) -> Result<Vec<Arc<Target>>> {
        let mut index = self.index();
        let selected = self.expand(&mut index, expressions)?;
        let selected = self.narrow(&mut index, selected);
        self.confirm(&mut index, selected)
    }

    /// The same, whatever those flags say.
    pub fn look_up<S: AsRef<str>>(&self, expressions: &[S]) -> Result<Vec<Arc<Target>>> {
        let mut index = self.index();
        let selected = self.expand(&mut index, expressions)?;
        self.confirm(&mut index, selected)
    }

    /// The targets that a rollout's step is handed to. `--limit` chooses among the rollout's own
    /// targets, and so does not apply; but nothing that is excluded may be touched.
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

    pub fn is_excluded(&self, name: &str) -> bool {
        narrow::is_excluded(&mut self.index(), name)
    }

    /// Refuses a `--limit` or `--exclude` that names nothing which has been seen so far.
    pub fn check_narrowing(&self) -> Result<()> {
        narrow::check(&self.index())
    }

    /// What the expressions that are new since the last call have stood for.
    pub fn take_members(&self) -> Members {
        self.index().pins.take_new()
    }

    /// For expressions that name nothing. An empty list of them is not worth a warning: that is how
    /// a plan says that no target has failed.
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

    fn expand<S: AsRef<str>>(&self, index: &mut Index, expressions: &[S]) -> Result<Vec<usize>> {
        let selected = select::select(index, expressions, &self.resolver.events)?;
        if selected.is_empty() {
            self.warn_of_empty_selection(expressions);
        }
        Ok(selected)
    }

    fn narrowed<S: AsRef<str>>(&self, index: &mut Index, expressions: &[S]) -> Result<Vec<usize>> {
        let selected = select::select(index, expressions, &self.resolver.events)?;
        Ok(self.narrow(index, selected))
    }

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

    fn confirm(&self, index: &mut Index, selected: Vec<usize>) -> Result<Vec<Arc<Target>>> {
        let resolved = self.resolve(index, selected, true)?;
        resolved.iter().for_each(|(id, _)| index.confirm(*id));
        Ok(resolved.into_iter().map(|(_, target)| target).collect())
    }

    /// Like `select`, but what `all` means does not change.
    pub fn preview<S: AsRef<str>>(&self, expressions: &[S]) -> Result<Vec<Arc<Target>>> {
        self.foresee(expressions, true)
    }

    /// A preview that, without `run_plugins`, leaves out the targets that need a file or a task.
    pub fn foresee<S: AsRef<str>>(
        &self,
        expressions: &[S],
        run_plugins: bool,
    ) -> Result<Vec<Arc<Target>>> {
        let mut index = self.index();
        let selected = self.narrowed(&mut index, expressions)?;
        let resolved = self.resolve(&mut index, selected, run_plugins)?;
        Ok(resolved.into_iter().map(|(_, target)| target).collect())
    }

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

    /// Afterwards, the inventory is as it was before.
    pub async fn on_trial<T>(&self, trial: impl Future<Output = T>) -> T {
        let before = self.index().clone();
        let outcome = trial.await;
        *self.index() = before;
        outcome
    }

    /// The same selection by name only, which runs no plugin and asks for no password.
    pub fn list<S: AsRef<str>>(&self, expressions: &[S]) -> Result<Vec<Listed>> {
        let mut index = self.index();
        let mut listed = Vec::new();
        for id in self.narrowed(&mut index, expressions)? {
            let scheme = index.hosts[id].uri.as_ref().and_then(|uri| uri.scheme.as_deref());
            // Only its configuration tells a remote target's own scheme from a mistake.
            if index.hosts[id].adhoc && scheme.is_some_and(|name| !options::is_transport(name)) {
                self.resolver.target(&mut index, id)?;
            }
            listed
                .push(Listed { name: index.hosts[id].name.clone(), adhoc: index.hosts[id].adhoc });
        }
        Ok(listed)
    }

    pub fn group_names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.index().groups.iter().map(|it| it.name.clone()).collect();
        names.sort();
        names
    }

    /// What has been typed at plugins' prompts.
    pub fn answers(&self) -> Vec<Secret> {
        self.resolver.references.answers()
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
