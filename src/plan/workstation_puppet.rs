//! The Puppet on the workstation, which compiles apply blocks and runs modules' Ruby functions.
//!
//! A check only notes that a plan needs it, so checking takes no Ruby. A run then refuses such a
//! plan before its first action if there is none, and starts it only when the plan gets that far.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use tokio::sync::Semaphore;

use super::PlanRunner;
use super::puppet::DECLARATIONS;
use crate::model::{Result, Span};
use crate::ruby::{Server, ServerSettings, Worker};

/// How many Ruby functions may be running at once. One that waits for the plan does not count.
const FUNCTION_CONCURRENCY: usize = 16;

/// What a run knows of its need for Puppet, and that Puppet once it is wanted.
#[derive(Default)]
pub struct PuppetNeed {
    /// The first place in the plan that needs Puppet.
    place: OnceCell<Span>,
    will_compile: Cell<bool>,
    puppet: OnceCell<Rc<WorkstationPuppet>>,
}

/// The Ruby server of a run, with the limits on its workers.
pub struct WorkstationPuppet {
    pub server: Server,
    /// This has one permit for each catalog that may be compiled at once.
    pub compile_slots: Semaphore,
    /// This has one permit for each function that may be running at once.
    pub function_slots: Semaphore,
    /// The workers that have finished a call of a function, and can take another.
    pub idle_workers: RefCell<Vec<Worker>>,
}

impl PuppetNeed {
    /// Notes that the plan calls a Ruby function at this place.
    pub fn note_function(&self, place: &Span) {
        self.place.get_or_init(|| place.clone());
    }

    /// Notes that the plan compiles a catalog at this place.
    pub fn note_compile(&self, place: &Span) {
        self.note_function(place);
        self.will_compile.set(true);
    }
}

impl PlanRunner {
    /// Fails if a check has found that the plan needs Puppet, and the workstation has none.
    pub async fn require_puppet_if_needed(&self) -> Result<()> {
        let Some(place) = self.shared.puppet_need.place.get() else { return Ok(()) };
        self.workstation_puppet().server.require_puppet().await.map_err(|error| error.at(place))
    }

    /// Starts Puppet in the background, if a check has found that the plan compiles a catalog.
    pub(super) fn start_compiler_early(&self) {
        if self.shared.puppet_need.will_compile.get() {
            self.workstation_puppet().server.start_early();
        }
    }

    pub(super) fn workstation_puppet(&self) -> &Rc<WorkstationPuppet> {
        self.shared.puppet_need.puppet.get_or_init(|| {
            let config = &self.project.config;
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let server = Server::new(ServerSettings {
                ruby: config.apply.find_ruby(&self.workstation),
                project_name: config.name.clone(),
                project_root: self.project.root.clone(),
                modulepath: self.project.modules.path.clone(),
                hiera_config: self.hiera.config_file().map(Into::into),
                trusted_external_command: config.apply.trusted_external_command.clone(),
                plan_functions: DECLARATIONS.names(),
            });
            Rc::new(WorkstationPuppet {
                server,
                compile_slots: Semaphore::new(config.apply.compile_concurrency.unwrap_or(cores)),
                function_slots: Semaphore::new(FUNCTION_CONCURRENCY),
                idle_workers: RefCell::default(),
            })
        })
    }
}
