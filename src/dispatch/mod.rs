//! Decides, for each action on each target, whether it is sent, replayed from the journal or left
//! out of a dry run; and in what batches. All of it runs in one task, so its state needs no lock.
//! docs/internals/resume-design.md describes the states and the reasons for them.

mod action;
mod attempt;
mod failure;
mod foreseen;
mod locks;
mod perform;
mod progress;
mod replay;
mod report;
mod rollout;
mod send;
mod sources;
mod step;
mod stopping;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

pub use action::{ActionSpec, PreparedAction, Wait};
pub use attempt::{Attempt, AttemptOutcome};
pub use failure::Failure;
pub use replay::{GivenSecret, OverrideFlags, ResumeOverrides, SlowHasher};
pub use rollout::{
    BatchPolicy, CountOrPercent, Pause, PhaseEnd, Rollout, RolloutOutcome, RolloutTarget,
    TargetOutcome,
};
pub use step::{StepContext, fan_out};

use crate::exec::{Executor, RunContext};
use crate::inventory::Inventory;
use crate::journal::{Journal, Record, ResumeState, RolloutClaims};
use crate::model::Events;
use crate::model::secret::{SecretKind, Secrets};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Real,
    DryRun,
    /// Replays what is recorded, silently, and skips the rest. It shows that a run can be resumed.
    Rehearsal,
}

/// What stays the same through an attempt's rehearsals and its real pass.
#[derive(Clone)]
pub struct Setup {
    pub mode: Mode,
    pub executor: Rc<dyn Executor>,
    pub context: RunContext,
    pub inventory: Arc<Inventory>,
    pub overrides: ResumeOverrides,
    pub given_secrets: Vec<GivenSecret>,
    pub hasher: Rc<SlowHasher>,
    /// A run that cannot write in the project's state has none.
    pub claims: Option<RolloutClaims>,
    /// Who is running it, as `user@workstation`.
    pub operator: String,
}

/// One pass through a run's work.
pub struct Dispatcher {
    setup: Setup,
    journal: Rc<Journal>,
    pub events: Events,
    /// The given secrets. Unlike those that turn up later, they are the same in every attempt.
    stable_secrets: Secrets,
    /// What earlier attempts did, kept up to date as this one takes it further.
    recorded: RefCell<ResumeState>,
    replay: RefCell<replay::ReplayState>,
    links: send::Links,
    locks: locks::Locks,
    foreseen: RefCell<foreseen::ForeseenChanges>,
    sources: RefCell<sources::Sources>,
    stops: RefCell<stopping::Stops>,
    progress: RefCell<progress::PassProgress>,
}

impl Dispatcher {
    fn new(setup: Setup, journal: Rc<Journal>, recorded: ResumeState) -> Self {
        let events = match setup.mode {
            Mode::Rehearsal => setup.context.events.muted(),
            _ => setup.context.events.clone(),
        };
        let given = setup.given_secrets.iter().map(|secret| secret.text.clone());
        let stable_secrets = Secrets::default().with(given);
        setup.context.events.secrets().learn_all(&stable_secrets);
        Self {
            links: send::Links::new(setup.context.limits.concurrency()),
            setup,
            journal,
            events,
            stable_secrets,
            recorded: recorded.into(),
            replay: RefCell::default(),
            locks: locks::Locks::default(),
            foreseen: RefCell::default(),
            sources: RefCell::default(),
            stops: RefCell::default(),
            progress: RefCell::default(),
        }
    }

    pub fn mode(&self) -> Mode {
        self.setup.mode
    }

    pub fn executor(&self) -> &dyn Executor {
        &*self.setup.executor
    }

    pub fn context(&self) -> &RunContext {
        &self.setup.context
    }

    /// Keeps these texts out of the journal and the output from now on.
    pub fn learn_secrets(&self, texts: Vec<String>) {
        self.setup.context.events.secrets().learn(SecretKind::Declared, texts);
    }

    /// All that are known so far.
    fn secrets(&self) -> Secrets {
        self.setup.context.events.secrets().current()
    }

    fn has_journal(&self) -> bool {
        self.journal.id.is_some()
    }

    /// Writes a record, and takes it into what is known of the earlier attempts' work.
    fn write(&self, record: &Record) {
        self.journal.write(record);
        self.recorded.borrow_mut().update(self.journal.now(), record);
    }
}
