//! The client for PuppetDB. docs/reference/puppetdb.md describes it for users.
//!
//! An *instance* is one PuppetDB, which one or more servers answer for. `settings` reads what the
//! project says of an instance, `instance` asks it and fails over, and `server` makes one request.
//! Nothing is read or contacted until an instance is first needed.
//!
//! A query may go to one server after another. A command goes to a further server only if it is
//! certain that the last one has not taken it.

mod command;
mod instance;
mod server;
mod settings;
mod tls;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use command::Command;
pub use instance::{FactPath, Instance};
pub use settings::{ResolveReferences, check_settings};

use crate::model::{Error, Events, Result, Workstation, kind};
use crate::project::Project;
use settings::Settings;

/// The instances that a project can use. All parts of a run share one of these, so the plugin
/// references in an instance's settings are resolved once.
pub struct Instances {
    project: Arc<Project>,
    workstation: Arc<Workstation>,
    events: Events,
    /// The instance that `--puppetdb` puts in the place of the `puppetdb` setting.
    default_name: Option<String>,
    /// The instances that have been needed so far. That of the `puppetdb` setting has no name.
    loaded: Mutex<HashMap<Option<String>, Arc<Instance>>>,
}

impl Instances {
    pub fn new(
        project: &Arc<Project>,
        workstation: &Arc<Workstation>,
        events: &Events,
        default_name: Option<String>,
    ) -> Self {
        Self {
            project: project.clone(),
            workstation: workstation.clone(),
            events: events.clone(),
            default_name,
            loaded: Mutex::default(),
        }
    }

    /// Returns the instance of this name, or else the default one. This reads its settings, its
    /// certificates and its token, and contacts no server.
    pub fn get(&self, name: Option<&str>, resolve: ResolveReferences) -> Result<Arc<Instance>> {
        let name = name.map(str::to_owned).or_else(|| self.default_name.clone());
        if let Some(instance) = self.loaded().get(&name) {
            return Ok(instance.clone());
        }
        // The lock is not held here, since a reference may lead to another instance.
        let settings = Settings::load(
            name.as_deref(),
            &self.project,
            &self.workstation,
            &self.events,
            resolve,
        )?;
        let instance = Arc::new(Instance::new(name.clone(), &settings, &self.events)?);
        self.loaded().insert(name, instance.clone());
        Ok(instance)
    }

    fn loaded(&self) -> MutexGuard<'_, HashMap<Option<String>, Arc<Instance>>> {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Waits for a query on behalf of code that cannot be suspended, such as an inventory's plugin.
pub fn block_on<T>(query: impl Future<Output = T>) -> T {
    tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(query))
}

fn puppetdb_error(msg: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(kind::PUPPETDB, msg).hint(hint)
}
