//! The inventory: which targets exist, how they are grouped and what is known about each.
//!
//! Loading reads only names and structure. A target's data, and the plugin references in it,
//! are resolved when that target is first selected, and then kept.

mod index;
mod load;
mod merge;
mod options;
mod plugins;
mod resolve;
mod select;
mod transport;
mod uri;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use plugins::PluginHost;
pub use resolve::Flags;
pub use select::canonical;

use crate::model::{Events, Result, Target, Workstation};
use crate::project::Project;
use crate::yaml::Node;
use index::Index;
use plugins::References;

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
    pub flags: Flags,
    pub project: Arc<Project>,
    pub workstation: Arc<Workstation>,
    pub host: Box<dyn PluginHost>,
    pub events: Events,
}

/// A selected target, before any of its data is resolved.
pub struct Listed {
    pub name: String,
    pub adhoc: bool,
}

impl Inventory {
    pub fn load(inputs: Inputs) -> Result<Self> {
        let Inputs { document, file, flags, project, workstation, host, events } = inputs;
        for config in &project.config.inventory_config {
            options::check_config(config, &events)?;
        }
        let references = References::new(host, project.clone(), workstation.clone());
        let index = load::load(document.as_ref(), &references, &events)?;
        let resolver = resolve::Resolver::new(references, flags, project, workstation, events);
        Ok(Self { index: Mutex::new(index), resolver, file })
    }

    /// The targets that the expressions name, without duplicates, in the order first seen.
    pub fn select<S: AsRef<str>>(&self, expressions: &[S]) -> Result<Vec<Arc<Target>>> {
        let mut index = self.index();
        let selected = select::select(&mut index, expressions, &self.resolver.events)?;
        for &id in &selected {
            index.confirm(id);
        }
        selected.into_iter().map(|id| self.resolver.target(&mut index, id)).collect()
    }

    /// The same, but what `all` means does not change.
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
        let mut selected = select::select(&mut index, expressions, &self.resolver.events)?;
        selected.retain(|&id| run_plugins || !resolve::reads_files(&index, id));
        selected.into_iter().map(|id| self.resolver.target(&mut index, id)).collect()
    }

    /// The same selection by name only, which runs no plugin and asks for no password.
    pub fn list<S: AsRef<str>>(&self, expressions: &[S]) -> Result<Vec<Listed>> {
        let mut index = self.index();
        let mut listed = Vec::new();
        for id in select::select(&mut index, expressions, &self.resolver.events)? {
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

    /// Whether this text was typed at a plugin's prompt, and so should not be shown.
    pub fn was_prompted(&self, text: &str) -> bool {
        self.resolver.references.was_prompted(text)
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
