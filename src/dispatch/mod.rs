//! Decides, for each action on each target, whether it is sent, replayed from the journal or left
//! out of a dry run; and in what batches. All of it runs in one task, so its state needs no lock.

mod act;
mod batches;
mod digest;
mod job;
mod lane;
mod notes;
mod ramp;
mod recall;
mod step;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::Semaphore;

pub use batches::{Rolled, Rollout, Walked};
pub use job::{Job, Order, Wait};
pub use lane::Lane;
pub use ramp::{Pause, Ramp, Share};
pub use step::{Site, fan_out};

use crate::exec::{Executor, RunContext};
use crate::inventory::Inventory;
use crate::journal::{Ending, Invocation, Journal, Key, Past, Record, Secrets};
use crate::model::secret::SecretKind;
use crate::model::{Error, Events, Result, ResultSet, kind};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Real,
    DryRun,
    /// Replays what is recorded, silently, and skips the rest. It shows that a run can be resumed.
    Rehearsal,
}

/// What the operator says of the actions whose outcome an earlier attempt never learnt.
#[derive(Clone, Default)]
pub struct Doubts {
    pub retry: bool,
    /// The targets on which they count as having succeeded.
    pub assumed_done: HashSet<String>,
}

#[derive(Clone)]
pub struct Setup {
    pub mode: Mode,
    pub executor: Rc<dyn Executor>,
    pub context: RunContext,
    pub inventory: Arc<Inventory>,
    pub past: Rc<Past>,
    pub doubts: Doubts,
    /// Those that the run was given.
    pub secrets: Secrets,
}

pub struct Dispatcher {
    setup: Setup,
    journal: Arc<Journal>,
    pub events: Events,
    slots: Semaphore,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    replayed: HashSet<Key>,
    refusal: Option<Error>,
    /// Rollouts that had failures within their budget. A resume tries those again, unless a later
    /// step has acted on their being failures.
    unsettled: Vec<String>,
    tolerated: Vec<ResultSet>,
    /// By the path of a step, or the name of a target.
    turns: HashMap<Turn, Arc<Semaphore>>,
    /// Not yet written.
    notes: Vec<Record>,
}

#[derive(PartialEq, Eq, Hash)]
enum Turn {
    Step(String),
    Target(String),
}

impl Dispatcher {
    pub fn new(setup: Setup, journal: Arc<Journal>) -> Self {
        let events = match setup.mode {
            Mode::Rehearsal => Events::discarded(),
            _ => setup.context.events.clone(),
        };
        setup.context.events.secrets().learn_all(&setup.secrets);
        let state = RefCell::default();
        let slots = Semaphore::new(setup.context.limits.concurrency());
        Self { setup, journal, events, slots, state }
    }

    pub fn mode(&self) -> Mode {
        self.setup.mode
    }

    pub fn run_id(&self) -> Option<&str> {
        self.journal.id.as_deref()
    }

    pub async fn begin(&self, invocation: Invocation) -> Result<()> {
        self.journal.commit(&Record::Start(invocation)).await
    }

    pub async fn end(&self, ending: Ending, error: Option<&Error>) -> Result<()> {
        let error = error.map(|error| self.secrets().keep_error(&error.to_json()));
        self.journal.commit(&Record::End { ending, error }).await
    }

    /// Why nothing new may start, if that is so. `when` completes "the plan was interrupted".
    pub fn check(&self, when: &str) -> Result<()> {
        self.state.borrow().refusal.clone().map_or(Ok(()), Err)?;
        self.journal.check()?;
        if self.setup.context.interrupt.is_stopping() {
            return Err(Error::new(kind::CANCELLED, format!("the plan was interrupted {when}"))
                .hint("the steps before it were carried out; a new run would repeat them"));
        }
        Ok(())
    }

    fn must_stop(&self) -> bool {
        self.check("").is_err()
    }

    /// Nothing new starts after this.
    pub fn refuse(&self, error: Error) -> Error {
        self.state.borrow_mut().refusal.get_or_insert(error).clone()
    }

    /// Keeps these texts out of the journal and the output from now on.
    pub fn learn_secrets(&self, texts: Vec<String>) {
        self.setup.context.events.secrets().learn(SecretKind::Declared, texts);
    }

    fn secrets(&self) -> Secrets {
        self.setup.context.events.secrets().current()
    }

    pub fn executor(&self) -> &dyn Executor {
        &*self.setup.executor
    }

    pub fn context(&self) -> &RunContext {
        &self.setup.context
    }

    /// Records that the plan has caught this step's failure, which a resume then replays.
    pub fn pass(&self, site: &Site) {
        let target = site.lane.map(|lane| lane.target.name.clone());
        self.journal.write(&Record::Passed { step: site.path.into(), target });
    }

    /// The results of the rollouts that had failures within their budgets.
    pub fn tolerated(&self) -> Vec<ResultSet> {
        self.state.borrow().tolerated.clone()
    }

    /// What an action that is about to be taken may rest on.
    fn record_grounds(&self) {
        for note in std::mem::take(&mut self.state.borrow_mut().notes) {
            self.journal.write(&note);
        }
        if self.mode() == Mode::Real {
            let members = self.setup.inventory.take_members();
            if !members.is_empty() {
                self.journal.write(&Record::Members { members });
            }
        }
    }

    fn record_step(&self, step: &str, label: &str, names: Vec<String>, sizes: Option<Vec<usize>>) {
        self.record_grounds();
        let label = self.secrets().scrub(label);
        let mut state = self.state.borrow_mut();
        if !names.is_empty() {
            for step in state.unsettled.drain(..) {
                self.journal.write(&Record::Passed { step, target: None });
            }
        }
        self.journal.write(&Record::Step {
            step: step.into(),
            label,
            targets: names,
            batches: sizes,
        });
    }
}
