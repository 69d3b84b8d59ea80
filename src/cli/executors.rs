//! Makes the executors that act on a run's targets, directly or through workers.

use std::sync::Arc;

use super::system;
use crate::exec::{DirectExecutor, RunContext, Settings};
use crate::inventory::References;
use crate::model::{Events, Result, Workstation};
use crate::project::Project;
use crate::workers::{self, PoolExecutor, RoutingExecutor, ServerRole, ServerSettings};

/// What it takes to make an executor, apart from the run's own settings.
#[derive(Clone)]
pub struct Executors {
    pub workstation: Arc<Workstation>,
    pub project: Arc<Project>,
    pub events: Events,
    /// Resolves the plugin references in the setting `workers`.
    pub references: Arc<References>,
}

impl Executors {
    pub fn make(&self, settings: Settings, run: &RunContext) -> RoutingExecutor {
        let direct = DirectExecutor::new(settings.clone(), self.workstation.clone(), run);
        let (executors, run) = (self.clone(), run.clone());
        RoutingExecutor::new(direct, move || {
            let bus = workers::connect(executors.server_settings()?, ServerRole::Controller);
            let operator = system::operator(&executors.workstation);
            Ok(PoolExecutor::new(bus, settings.clone(), &operator, &run))
        })
    }

    pub fn server_settings(&self) -> Result<ServerSettings> {
        let setting = self.project.config.workers.as_ref().map(|node| (node, &*self.project.root));
        let resolve = |node: &_| self.references.resolve(node);
        ServerSettings::load(&self.workstation, setting, resolve, self.events.secrets())
    }
}
