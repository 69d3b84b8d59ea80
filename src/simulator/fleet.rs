//! Hosts in memory, the links to them, and their own record of what they have run.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::LocalBoxFuture;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use super::disk::Process;
use super::orders::Order;
use super::scenario::{Role, Scenario};
use crate::exec::{
    Action, Collection, ConnectOptions, Connection, Delivery, Executor, Interrupt, LockAttempt,
    Request,
};
use crate::model::{
    Content, Dialect, Error, ErrorKind, Receipt, Result, ResultOrigin, Target, TargetResult, kind,
};
use crate::plan_test::executor::FreeLock;

const LATENCY: Duration = Duration::from_millis(20);
/// A step that hangs runs for this long, unless it is ended.
const HANG_DURATION: Duration = Duration::from_secs(100);

/// How an execution of an action ends on its host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Succeeded,
    Failed,
    /// A timeout, an interrupt or a reboot ended it, after it had done its work.
    Ended,
}

/// The fleet's record of one time that Volley sent an action, and of what became of it.
pub struct SentAction {
    /// The action's index in `Scenario::actions`.
    pub id: usize,
    /// The target on whose behalf the action runs.
    pub owner: String,
    /// The target that runs the action, which for a delegated one is the balancer.
    pub host: String,
    pub address: String,
    /// The action's argument, followed for a task by the task's text.
    pub version: String,
    pub attempt: usize,
    /// Whether that attempt had `--retry-unknown`.
    pub is_requested_retry: bool,
    /// The receipt under which the host keeps the outcome. It is `None` once the host has forgotten
    /// the outcome, or if it never kept one.
    pub receipt: Option<Receipt>,
    /// When the action will reach the host. It is `None` if it has been lost on the way, or has
    /// arrived.
    pub arrives: Option<Instant>,
    pub run: Option<Execution>,
    /// The logical time at which the action was sent.
    pub order: usize,
}

/// One execution of an action on a host.
pub struct Execution {
    pub outcome: Outcome,
    pub changed: bool,
    pub ends: Instant,
    /// The logical time at which the execution started.
    pub order: usize,
}

/// What can go wrong on the hosts, apart from their links.
#[derive(Default)]
pub struct Hazards {
    /// One in this many runs fails, or hangs. With 0, none does.
    pub failures: usize,
    pub hangs: usize,
    /// The host that cannot keep outcomes, and whether that is known before an action is sent.
    pub forgetful: Option<(&'static str, bool)>,
}

/// The true state of the hosts and their links, and the record of all that they have run. It
/// outlives every process of Volley's.
pub struct World {
    pub scenario: Scenario,
    pub random: Rng,
    pub hazards: Hazards,
    pub sent_actions: Vec<SentAction>,
    /// When the link to each host is down.
    pub outages: Vec<(&'static str, Range<Instant>)>,
    /// The hosts that the balancer has taken out of service.
    pub drained: BTreeSet<String>,
    /// The id and the owner of each `Role::Set` or `Role::Guarded` whose change is in effect.
    pub applied: BTreeSet<(usize, String)>,
    /// Those for which a guard has been told that it holds.
    pub found_done: BTreeSet<(usize, String)>,
    /// The receipts of the outcomes that a reboot has lost.
    forgotten: Vec<Receipt>,
    /// The receipts of which a host has said that they never started, and now never will.
    barred: Vec<Receipt>,
    /// What controllers have asked of workers.
    pub orders: Vec<Order>,
    pub attempt: usize,
    pub retries_unknown: bool,
    /// The logical time, which advances whenever an action is sent or starts.
    pub clock: usize,
    pub epoch: Instant,
    pub trace: Vec<String>,
    pub violations: Vec<String>,
    pub milestones: BTreeSet<&'static str>,
}

impl World {
    pub fn new(scenario: Scenario, mut random: Rng) -> Self {
        let sets = scenario
            .actions
            .iter()
            .enumerate()
            .filter(|(_, it)| matches!(it.role, Role::Set | Role::Guarded));
        let each = sets.flat_map(|(id, it)| it.owners.iter().map(move |it| (id, it.to_string())));
        Self {
            applied: each.filter(|_| random.usize(..4) == 0).collect(),
            found_done: BTreeSet::new(),
            scenario,
            random,
            hazards: Hazards::default(),
            sent_actions: Vec::new(),
            outages: Vec::new(),
            drained: BTreeSet::new(),
            forgotten: Vec::new(),
            barred: Vec::new(),
            orders: Vec::new(),
            attempt: 0,
            retries_unknown: false,
            clock: 0,
            epoch: Instant::now(),
            trace: Vec::new(),
            violations: Vec::new(),
            milestones: BTreeSet::new(),
        }
    }

    /// Adds a line to the trace, with the virtual time.
    pub fn log(&mut self, text: impl std::fmt::Display) {
        self.trace.push(format!("{:9.3} {text}", self.epoch.elapsed().as_secs_f64()));
    }

    pub fn one_in(&mut self, chances: usize) -> bool {
        chances > 0 && self.random.usize(..chances) == 0
    }

    /// Starts the actions that have arrived by now.
    pub fn catch_up(&mut self) {
        for index in 0..self.sent_actions.len() {
            if let Some(arrived) =
                self.sent_actions[index].arrives.take_if(|at| *at <= Instant::now())
            {
                self.start(index, arrived);
            }
        }
    }

    fn start(&mut self, index: usize, now: Instant) {
        self.check_start(index, now);
        let id = self.sent_actions[index].id;
        let owner = self.sent_actions[index].owner.clone();
        let fails = self.one_in(self.hazards.failures);
        let hangs = self.one_in(self.hazards.hangs);
        let length = match self.scenario.actions[id].role {
            // An upload has taken its time on the way, and is put in place at once.
            Role::Upload => Duration::ZERO,
            _ if hangs => HANG_DURATION,
            _ => self.action_time(),
        };
        let changed = !fails && self.apply(id, &owner);
        let outcome = if fails { Outcome::Failed } else { Outcome::Succeeded };
        self.log(format!("s{id} starts for {owner}: {outcome:?} in {length:?}, changed {changed}"));
        self.clock += 1;
        self.sent_actions[index].run =
            Some(Execution { outcome, changed, ends: now + length, order: self.clock });
    }

    fn action_time(&mut self) -> Duration {
        Duration::from_millis(self.random.u64(1..3000))
    }

    /// Applies an action's effect to the world. Returns whether the action reports a change.
    fn apply(&mut self, id: usize, owner: &str) -> bool {
        let actions = &self.scenario.actions;
        let rollout = |id: usize| actions[id].rollout.map(|(number, _)| number);
        match actions[id].role {
            Role::Set | Role::Guarded => return self.applied.insert((id, owner.into())),
            Role::Upload => _ = self.milestones.insert("uploaded"),
            Role::Drain => _ = self.drained.insert(owner.into()),
            Role::Undrain => _ = self.drained.remove(owner),
            Role::Undo => {
                self.applied.retain(|(set, of)| of != owner || rollout(*set) != rollout(id))
            }
            _ => {}
        }
        false
    }

    /// Ends what is running on the host, and loses the outcomes that it keeps.
    pub fn reboot(&mut self, host: &str) {
        self.catch_up();
        self.log(format!("{host} reboots"));
        for sent in self.sent_actions.iter_mut().filter(|it| it.host == host) {
            sent.arrives = None;
            self.forgotten.extend(sent.receipt.take());
            sent.run.iter_mut().for_each(Execution::end);
        }
    }

    /// Returns when the link to a host next goes down, which is now if it is down.
    fn next_outage(&self, host: &str) -> Option<Instant> {
        let now = Instant::now();
        let outages = self.outages.iter().filter(|(name, span)| *name == host && span.end > now);
        outages.map(|(_, span)| span.start.max(now)).min()
    }
}

impl Execution {
    /// Ends the execution now, if it is still running.
    fn end(&mut self) {
        if self.ends > Instant::now() {
            self.ends = Instant::now();
            // An execution that was going to fail has done nothing, and so has failed.
            if self.outcome == Outcome::Succeeded {
                self.outcome = Outcome::Ended;
            }
        }
    }
}

/// The `Executor` through which one simulated process reaches the world.
#[derive(Clone)]
pub struct Fleet {
    pub world: Rc<RefCell<World>>,
    pub process: Rc<Process>,
    pub interrupt: Interrupt,
    /// The process's name, if it is a worker.
    pub worker: Option<String>,
}

/// A connection to one host, for one action.
struct Link {
    fleet: Fleet,
    request: Arc<Request>,
    target: Arc<Target>,
    /// For a worker's connection, the index of its order in `World::orders`.
    order: Option<usize>,
}

impl Fleet {
    /// Counts a network operation against the process. Never returns if the process has been
    /// killed.
    pub async fn operate(&self) {
        if !self.process.survives_operation() {
            std::future::pending::<()>().await;
        }
        self.world.borrow_mut().catch_up();
    }

    fn is_down(&self, target: &Target) -> bool {
        self.world.borrow().next_outage(&target.name) == Some(Instant::now())
    }
}

impl Executor for Fleet {
    fn connect(&self, options: ConnectOptions) -> LocalBoxFuture<'_, Result<Box<dyn Connection>>> {
        Box::pin(async move {
            sleep(LATENCY).await;
            self.operate().await;
            if self.is_down(&options.target) {
                sleep(Duration::from_secs(4)).await;
                return Err(link_failure());
            }
            let ConnectOptions { request, target, upcoming_actions, .. } = options;
            let order = self.worker.as_ref().map(|_| upcoming_actions);
            let link = Link { fleet: self.clone(), request, target, order };
            Ok(Box::new(link) as Box<dyn Connection>)
        })
    }

    fn release(&self, _: &Arc<Target>, receipt: &Receipt) {
        if !self.process.is_dead() {
            let mut world = self.world.borrow_mut();
            world.sent_actions.iter_mut().for_each(|it| _ = it.receipt.take_if(|it| it == receipt));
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

impl Connection for Link {
    fn keeps_outcomes(&self) -> bool {
        !self.is_upload()
            && self.fleet.world.borrow().hazards.forgetful != Some((&self.target.name, true))
    }

    fn send(
        self: Box<Self>,
        receipt: Option<Receipt>,
        timeout: Option<Duration>,
    ) -> LocalBoxFuture<'static, Delivery> {
        Box::pin(async move {
            if self.is_upload() {
                let time = self.fleet.world.borrow_mut().action_time();
                sleep(3 * time).await;
            }
            self.fleet.operate().await;
            if let Some(order) = self.order {
                self.fleet.world.borrow_mut().check_order(order, &self.target.name);
            }
            if receipt.as_ref().is_some_and(|it| self.fleet.world.borrow().barred.contains(it)) {
                return Delivery::Finished(self.failure(kind::CONNECT));
            }
            if let Some(guard) = self.request.action.object().strip_prefix("look ") {
                return Delivery::Finished(self.look(guard).await);
            }
            let forgetful = self.fleet.world.borrow().hazards.forgetful;
            if receipt.is_some() && forgetful.is_some_and(|(host, _)| host == self.target.name) {
                return Delivery::CannotKeep;
            }
            let is_kept = receipt.is_some();
            let index = self.dispatch(receipt);
            match self.follow(index, timeout).await {
                Some(result) => Delivery::Finished(result),
                None if is_kept => Delivery::LinkLost(self.failure(kind::OUTCOME_UNKNOWN)),
                None => Delivery::Finished(self.failure(kind::OUTCOME_UNKNOWN)),
            }
        })
    }

    fn collect(
        self: Box<Self>,
        receipt: Receipt,
        _age: Duration,
        timeout: Option<Duration>,
    ) -> LocalBoxFuture<'static, Collection> {
        Box::pin(async move {
            self.fleet.operate().await;
            let index = {
                let mut world = self.fleet.world.borrow_mut();
                if world.forgotten.contains(&receipt) {
                    return Collection::Unknown("the host has rebooted".into());
                }
                // An outcome that was released too early looks like one that never started.
                let found =
                    world.sent_actions.iter().position(|it| it.receipt.as_ref() == Some(&receipt));
                let Some(index) = found.filter(|index| world.sent_actions[*index].run.is_some())
                else {
                    found.inspect(|index| world.sent_actions[*index].arrives = None);
                    world.barred.push(receipt);
                    world.milestones.insert("never started");
                    return Collection::NeverStarted;
                };
                world.milestones.insert("collected");
                index
            };
            match self.follow(index, timeout).await {
                Some(result) => Collection::Finished(result),
                None => Collection::LinkLost(link_failure()),
            }
        })
    }
}

impl Link {
    fn is_upload(&self) -> bool {
        matches!(self.request.action, Action::Upload { .. })
    }

    /// Answers a guard, whose text starts with the id of its action.
    async fn look(&self, guard: &str) -> TargetResult {
        sleep(LATENCY).await;
        self.fleet.operate().await;
        if self.fleet.is_down(&self.target) {
            return self.failure(kind::OUTCOME_UNKNOWN);
        }
        let key = (guard.split(' ').next().unwrap().parse().unwrap(), self.target.name.clone());
        let mut world = self.fleet.world.borrow_mut();
        let holds = world.applied.contains(&key);
        if holds {
            world.milestones.insert("found done");
            world.found_done.insert(key);
        }
        self.result(json!({"exit_code": i32::from(!holds)}))
    }

    /// Puts the action on the wire, and returns its index in `World::sent_actions`.
    fn dispatch(&self, receipt: Option<Receipt>) -> usize {
        let (text, code) = match &self.request.action {
            Action::Command { text, .. } => (text.posix.replace("run ", ""), String::new()),
            Action::Task { task, arguments, .. } => {
                let files = task.implementations[0].program.as_ref().unwrap().files(Dialect::Posix);
                let Content::Bytes(code) = &files[0].content else { unreachable!() };
                let text = arguments["text"].to_json().as_str().unwrap().to_owned();
                (text, format!("+{}", String::from_utf8_lossy(code)))
            }
            Action::Upload { destination, .. } => (destination.replace('/', ""), String::new()),
            _ => unreachable!("scenarios have only commands, tasks and uploads"),
        };
        let words = Vec::from_iter(text.split(' '));
        let is_down = self.fleet.is_down(&self.target);
        let mut world = self.fleet.world.borrow_mut();
        // What is sent into a dead link may be lost, or arrive once the link is back.
        let delay = if is_down {
            (receipt.is_some() && world.random.bool()).then_some(Duration::from_secs(15))
        } else {
            Some(LATENCY)
        };
        world.clock += 1;
        let order = self.order.map(|order| &world.orders[order]);
        let sent = SentAction {
            id: words[0].parse().unwrap(),
            owner: words.get(2).map_or(self.target.name.clone(), |owner| owner.to_string()),
            host: self.target.name.clone(),
            address: self.target.host.clone().unwrap(),
            version: format!("{}{code}", words[1]),
            attempt: order.map_or(world.attempt, |order| order.attempt),
            is_requested_retry: order.map_or(world.retries_unknown, |it| it.is_requested_retry),
            receipt,
            arrives: delay.map(|delay| Instant::now() + delay),
            run: None,
            order: world.clock,
        };
        let sender = self.fleet.worker.as_deref().unwrap_or("the controller");
        world.log(format!("s{} is sent for {} by {sender}", sent.id, sent.owner));
        world.check_send(&sent);
        world.sent_actions.push(sent);
        world.sent_actions.len() - 1
    }

    /// Waits for the action to end. Returns `None` if the link fails first.
    async fn follow(&self, index: usize, timeout: Option<Duration>) -> Option<TargetResult> {
        let Fleet { world, interrupt, .. } = &self.fleet;
        let outage = world.borrow().next_outage(&self.target.name);
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        let run = async {
            sleep(LATENCY).await;
            self.fleet.operate().await;
            let ends = world.borrow().sent_actions[index].run.as_ref().map(|run| run.ends);
            tokio::select! {
                biased;
                () = until(ends) => None,
                () = interrupt.ending() => Some(kind::CANCELLED),
                () = until(deadline) => Some(kind::TIMEOUT),
            }
        };
        let stop = tokio::select! {
            biased;
            () = until(outage) => {
                sleep(Duration::from_secs(2)).await;
                return None;
            }
            stop = run => stop,
        };
        self.fleet.operate().await;
        let mut world = world.borrow_mut();
        let is_judged = world.scenario.actions[world.sent_actions[index].id].role == Role::Judged;
        let run = world.sent_actions[index].run.as_mut()?;
        run.end();
        let mut result = match (stop, run.outcome) {
            (Some(stop), _) => return Some(self.failure(stop)),
            (None, Outcome::Ended) => return Some(self.failure(kind::TIMEOUT)),
            (None, outcome) if (outcome == Outcome::Failed) != is_judged => {
                self.failure(kind::COMMAND)
            }
            (None, _) => self.result(json!({})),
        };
        result.value.insert("sending".into(), index.into());
        result.value.insert("exit_code".into(), i32::from(!result.ok()).into());
        if let Action::Task { .. } = self.request.action {
            result.value.insert("changed".into(), run.changed.into());
        }
        Some(result)
    }

    fn failure(&self, kind: ErrorKind) -> TargetResult {
        self.result(json!({"_error": Error::new(kind, "it went wrong").to_json()}))
    }

    fn result(&self, value: serde_json::Value) -> TargetResult {
        let action = &self.request.action;
        let value = value.as_object().unwrap().clone();
        let result =
            TargetResult::new(&self.target, action.kind(), Some(action.object().into()), value);
        TargetResult { origin: ResultOrigin::Sent, ..result }
    }
}

fn link_failure() -> Error {
    Error::new(kind::CONNECT, "the link is down").code("CONNECT_ERROR")
}

/// Sleeps until a time, or for ever if there is none.
pub async fn until(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}
