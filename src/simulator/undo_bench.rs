//! Runs a plan and then its rollbacks against targets in memory that keep their outcomes.
//!
//! An action takes effect in one instant, so that a kill comes either before it or after.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use serde_json::json;
use tokio::time::sleep;

use super::disk::{Disk, OpenFile, Process};

use super::scenario::{BALANCER, WEB_HOSTS};
use super::workspace::{AttemptOptions, Workspace, address, invocation};
use crate::dispatch::{AttemptOutcome, CountOrPercent, Dispatcher, Mode, OverrideFlags, Setup};
use crate::exec::{
    Action, Collection, ConnectOptions, Connection, Delivery, Executor, Interrupt, Limits,
    LockAttempt, RunContext,
};
use crate::journal::{RollbackRecords, RunInvocation, Subject, UndoExtent};
use crate::model::{Events, Hash, Json, Receipt, Result, ResultOrigin, Target, TargetResult};
use crate::plan::RollbackRequest;
use crate::plan_test::executor::FreeLock;

const LATENCY: Duration = Duration::from_millis(10);
const PLAN: &str = "sim::p0";

/// Carries out an action on the host of this name, and returns the value of its result. With
/// `None`, the process is killed as the action ends, and the host loses the outcome.
type Answer = dyn FnMut(&str, &Action) -> Option<Json>;

/// One run of a plan and its rollbacks, with their targets and their journals.
pub struct UndoBench<'a> {
    workspace: &'a Workspace,
    hosts: Rc<RefCell<Hosts>>,
    /// The run's journal, followed by that of each rollback.
    pub disks: RefCell<Vec<Rc<Disk>>>,
    /// How much of the run the latest rollback that has ended says it has undone.
    pub extent: Cell<UndoExtent>,
}

/// What the operator gives one attempt.
#[derive(Default)]
pub struct Flags {
    /// The process is killed after this many operations.
    pub kill: Option<usize>,
    /// Whether this is a resume of the latest rollback, and not a new one.
    pub is_resume: bool,
    pub is_dry_run: bool,
    pub limit: Option<HashSet<String>>,
    pub batch: Option<usize>,
    pub max_failures: Option<usize>,
    pub overrides: OverrideFlags,
}

/// The targets, which outlive every process.
struct Hosts {
    answer: Box<Answer>,
    /// The outcomes that have not been released. One that is `None` has been lost.
    kept: Vec<(Receipt, Option<Json>)>,
}

/// The `Executor` of one process.
#[derive(Clone)]
struct Network {
    hosts: Rc<RefCell<Hosts>>,
    process: Rc<Process>,
}

/// A connection to one target, for one action.
struct Link {
    network: Network,
    options: ConnectOptions,
}

impl<'a> UndoBench<'a> {
    pub fn new(
        workspace: &'a Workspace,
        answer: impl FnMut(&str, &Action) -> Option<Json> + 'static,
    ) -> Self {
        let hosts = Rc::new(Hosts { answer: Box::new(answer), kept: Vec::new() }.into());
        Self { workspace, hosts, disks: vec![Disk::new()].into(), extent: Cell::default() }
    }

    /// Runs the plan, or resumes it. Returns `None` if the process is killed.
    pub async fn run(&self, kill: Option<usize>) -> Option<Result<AttemptOutcome>> {
        let network = self.network(kill);
        let options = AttemptOptions {
            inventory: inventory(),
            executor: Rc::new(network.clone()),
            journal: self.open(0, &network),
            context: context(),
            flags: &OverrideFlags::default(),
        };
        network.unless_killed(Box::pin(self.workspace.attempt(options))).await
    }

    /// Does what `plan rollback` does, or its resume. Returns `None` if the process is killed.
    pub async fn roll_back(&self, flags: Flags) -> Option<Result<AttemptOutcome>> {
        let network = self.network(flags.kill);
        network.unless_killed(Box::pin(self.attempt_rollback(&network, flags))).await
    }

    async fn attempt_rollback(&self, network: &Network, flags: Flags) -> Result<AttemptOutcome> {
        let mut run_file = self.open(0, network);
        if flags.is_dry_run {
            let copy = Disk::new();
            copy.bytes.replace(run_file.disk.bytes.borrow().clone());
            run_file.disk = copy;
        }
        let (journal, recorded) = run_file.read();
        let read = |disk: &Rc<Disk>| {
            RollbackRecords::read(&disk.bytes.borrow()[..], Path::new("")).unwrap()
        };
        let mut earlier = Vec::from_iter(self.disks.borrow()[1..].iter().map(read));
        let own = if flags.is_resume { earlier.pop().unwrap() } else { RollbackRecords::default() };

        let context = context();
        let runner = self.workspace.runner(&inventory(), recorded.members.clone(), &context.events);
        let plan = runner.library.plan(PLAN, None)?;
        plan.require_runnable()?;
        let setup = Setup {
            mode: if flags.is_dry_run { Mode::DryRun } else { Mode::Real },
            executor: Rc::new(network.clone()),
            context,
            inventory: runner.inventory.clone(),
            overrides: Default::default(),
            given_secrets: Vec::new(),
            hasher: Rc::default(),
            claims: None,
            operator: "operator".into(),
        };
        let request = RollbackRequest {
            journal: &Rc::new(journal),
            recorded: &recorded,
            earlier: &earlier,
            own: &own,
            flags: &flags.overrides,
            limit: flags.limit,
            batch: flags.batch.map(|size| vec![CountOrPercent::Count(size)]),
            max_failures: flags.max_failures.map(CountOrPercent::Count),
        };
        let defaults = plan.signature.bind(Hash::new(), |_| None)?;
        let rollback = runner.prepare_rollback(&plan, &defaults, &setup, &request).await?;
        let attempt = rollback.attempt(setup, Vec::new()).await?;
        let journal = if flags.is_dry_run {
            Rc::default()
        } else {
            self.disks.borrow_mut().extend((!flags.is_resume).then(Disk::new));
            Rc::new(self.open(earlier.len() + 1, network).read().0)
        };
        let subject = Subject::Rollback { run: "run".into(), plan: PLAN.into() };
        let work = async |dispatcher: &Dispatcher| rollback.run(dispatcher).await;
        let outcome = attempt.run(journal, RunInvocation { subject, ..invocation() }, &work).await;
        self.extent.set(rollback.extent());
        outcome
    }

    fn network(&self, kill: Option<usize>) -> Network {
        Network { hosts: self.hosts.clone(), process: Process::new(kill.unwrap_or(usize::MAX)) }
    }

    fn open(&self, index: usize, network: &Network) -> OpenFile {
        OpenFile { disk: self.disks.borrow()[index].clone(), process: network.process.clone() }
    }
}

fn inventory() -> Json {
    let target = |name: &str| json!({"name": name, "uri": address(name, None)});
    json!({
        "targets": [target(BALANCER)],
        "groups": [{"name": "web", "targets": WEB_HOSTS.map(target)}],
        "config": {"ssh": {"load-config": false}},
    })
}

fn context() -> RunContext {
    let limits = Limits {
        wanted_concurrency: 100,
        open_files: 1024,
        timeout: None,
        reconnect_timeout: Duration::ZERO,
    };
    RunContext { events: Events::discarded(), interrupt: Interrupt::default(), limits }
}

impl Network {
    async fn unless_killed<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let ending = tokio::select! {
            biased;
            () = self.process.killed() => None,
            ending = work => Some(ending),
        };
        ending.filter(|_| !self.process.is_dead())
    }

    /// Lets a message travel. Never returns if the process has been killed.
    async fn travel(&self) {
        sleep(LATENCY).await;
        if !self.process.survives_operation() {
            std::future::pending::<()>().await;
        }
    }
}

impl Executor for Network {
    fn connect(&self, options: ConnectOptions) -> LocalBoxFuture<'_, Result<Box<dyn Connection>>> {
        Box::pin(async {
            Ok(Box::new(Link { network: self.clone(), options }) as Box<dyn Connection>)
        })
    }

    fn release(&self, _: &Arc<Target>, receipt: &Receipt) {
        if !self.process.is_dead() {
            self.hosts.borrow_mut().kept.retain(|(kept, _)| kept != receipt);
        }
    }

    fn lock<'a>(
        &'a self,
        _: &'a Arc<Target>,
        _: &'a str,
        _: &'a str,
    ) -> LocalBoxFuture<'a, Result<LockAttempt>> {
        Box::pin(async { Ok(LockAttempt::Acquired(Box::new(FreeLock))) })
    }

    fn log_out<'a>(&'a self, _: &'a Target) -> LocalBoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn close(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

impl Link {
    fn result(&self, value: &Json) -> TargetResult {
        let ConnectOptions { target, request, .. } = &self.options;
        let object = Some(request.action.object().into());
        let value = value.as_object().unwrap().clone();
        let result = TargetResult::new(target, request.action.kind(), object, value);
        TargetResult { origin: ResultOrigin::Sent, ..result }
    }
}

impl Connection for Link {
    fn keeps_outcomes(&self) -> bool {
        true
    }

    fn send(
        self: Box<Self>,
        receipt: Option<Receipt>,
        _: Option<Duration>,
    ) -> LocalBoxFuture<'static, Delivery> {
        Box::pin(async move {
            let Self { network, options } = &*self;
            network.travel().await;
            let value =
                (network.hosts.borrow_mut().answer)(&options.target.name, &options.request.action);
            network.hosts.borrow_mut().kept.extend(receipt.map(|receipt| (receipt, value.clone())));
            if value.is_none() {
                network.process.kill();
            }
            network.travel().await;
            Delivery::Finished(self.result(&value.unwrap()))
        })
    }

    fn collect(
        self: Box<Self>,
        receipt: Receipt,
        _: Duration,
        _: Option<Duration>,
    ) -> LocalBoxFuture<'static, Collection> {
        Box::pin(async move {
            self.network.travel().await;
            // An outcome that was released too early looks like one that never started.
            match self.network.hosts.borrow().kept.iter().find(|(kept, _)| *kept == receipt) {
                Some((_, Some(value))) => Collection::Finished(self.result(value)),
                Some((_, None)) => Collection::Unknown("the host has rebooted".into()),
                None => Collection::NeverStarted,
            }
        })
    }
}
