//! The pools of a seed: real workers whose executor is the fleet, and what goes wrong with them and
//! with their network.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, sleep_until};

use super::disk::Process;
use super::fleet::{Fleet, World};
use super::network::{Conditions, Cut, Flow, Network, Port};
use super::orders::Controller;
use super::scenario::{BALANCER, WEB_HOSTS};
use crate::exec::{Executor, Interrupt, RunContext, Settings};
use crate::model::{Error, Events, Workstation, kind};
use crate::workers::bus::{EVERY_WORKER, pool_of};
use crate::workers::link::MAX_SILENCE;
use crate::workers::{self, PoolExecutor, RoutingExecutor, Worker};

const POOL_NAMES: [&str; 2] = ["east", "west"];
/// No action takes this long, so a drain that does is waiting for something else.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(600);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// How bad the faults of the workers and their network are.
#[derive(Clone, Copy, PartialEq)]
pub enum Severity {
    /// Like `Brief`, but they are over in a moment, so even a step with a short timeout outlasts them.
    Momentary,
    /// They are few and short, and nothing else goes wrong but kills of the controller. No target may
    /// then fail.
    Brief,
    Grave,
}

/// The workers of all pools, and their network.
pub struct Pools {
    world: Rc<RefCell<World>>,
    random: RefCell<Rng>,
    network: Network,
    /// The pool of each host that has one.
    members: BTreeMap<&'static str, &'static str>,
    machines: Vec<Rc<Machine>>,
    severity: Severity,
    has_faults: Cell<bool>,
    /// Whether a run has found no worker in a pool that had never answered it. Such a pool fails its
    /// targets at once, as it should.
    has_missed_a_pool: Cell<bool>,
    /// The connection and the process of the latest attempt.
    controller: RefCell<(Weak<Port>, Weak<Process>)>,
    action_begun: Notify,
}

/// A machine that starts its worker again whenever that has ended.
struct Machine {
    name: String,
    pool: &'static str,
    worker: RefCell<Option<Rc<RunningWorker>>>,
    /// How long the next restart takes.
    downtime: Cell<Duration>,
}

/// One process of a worker's.
struct RunningWorker {
    process: Rc<Process>,
    stop: Interrupt,
    port: Port,
    frozen_until: Cell<Instant>,
}

impl Pools {
    /// Puts some or all hosts in pools, and starts their workers. This needs a `LocalSet`.
    pub fn start(
        world: &Rc<RefCell<World>>,
        workstation: &Arc<Workstation>,
        severity: Severity,
    ) -> Rc<Self> {
        let mut random = world.borrow_mut().random.fork();
        let names = &POOL_NAMES[..random.usize(1..=2)];
        let has_direct_hosts = random.bool();
        let mut members = BTreeMap::new();
        for host in WEB_HOSTS.into_iter().chain([BALANCER]) {
            if members.is_empty() || !has_direct_hosts || random.bool() {
                members.insert(host, names[random.usize(..names.len())]);
            }
        }
        let mut machines = Vec::new();
        for pool in names {
            machines.extend((1..=random.usize(1..=3)).map(|number| {
                let name = format!("{pool}{number}");
                Rc::new(Machine { name, pool, worker: None.into(), downtime: Cell::default() })
            }));
        }
        let workers = Vec::from_iter(machines.iter().map(|it| &it.name));
        world.borrow_mut().log(format!("{members:?}, served by {workers:?}"));
        let pools = Rc::new(Self {
            world: world.clone(),
            network: Network::new(random.fork()),
            random: random.into(),
            members,
            machines,
            severity,
            has_faults: false.into(),
            has_missed_a_pool: false.into(),
            controller: RefCell::default(),
            action_begun: Notify::new(),
        });
        for machine in &pools.machines {
            spawn_local(pools.clone().keep_running(machine.clone(), workstation.clone()));
        }
        pools
    }

    pub fn pool_of(&self, host: &str) -> Option<&'static str> {
        self.members.get(host).copied()
    }

    pub fn has_missed_a_pool(&self) -> bool {
        self.has_missed_a_pool.get()
    }

    /// Chooses the network's conditions. Without faults, this waits until all earlier ones are over.
    pub async fn begin_attempt(&self, has_faults: bool) {
        self.has_faults.set(has_faults);
        let conditions = {
            let random = &mut *self.random.borrow_mut();
            match random.usize(..4) {
                _ if !has_faults => Conditions::default(),
                0 => Conditions::default(),
                1 if self.severity == Severity::Grave => Conditions::dire(random),
                _ => Conditions::poor(random),
            }
        };
        self.network.set_conditions(conditions);
        self.log(format!("{conditions:?}"));
        sleep(POLL_INTERVAL).await;
        while !has_faults && !self.is_whole() {
            sleep(POLL_INTERVAL).await;
        }
    }

    fn is_whole(&self) -> bool {
        let is_serving = |machine: &Rc<Machine>| {
            machine.worker.borrow().as_ref().is_some_and(|worker| !worker.stop.is_stopping())
        };
        self.network.is_whole() && self.machines.iter().all(is_serving)
    }

    /// Returns the executor of an attempt, and its connection, which lasts as long as its process.
    pub async fn controller(
        self: &Rc<Self>,
        fleet: Fleet,
        context: &RunContext,
    ) -> (Controller, Rc<Port>) {
        let (bus, port) = self.network.connect();
        let port = Rc::new(port);
        self.controller.replace((Rc::downgrade(&port), Rc::downgrade(&fleet.process)));
        let settings = Settings {
            max_output: 1 << 20,
            stream: false,
            script_interpreter: false,
            is_plan: true,
        };
        let pooled = Cell::new(Some(PoolExecutor::new(bus, settings, "operator", context)));
        // Two pools that both waited for the first news of the server would wake in a random order.
        sleep(Duration::from_millis(2)).await;
        let executor = RoutingExecutor::new(fleet.clone(), move || Ok(pooled.take().unwrap()));
        (Controller { executor, fleet, pools: self.clone() }, port)
    }

    pub fn note_action(&self) {
        self.action_begun.notify_waiters();
    }

    /// Notes that the controller could not reach a target of this pool.
    pub fn note_failure(&self, pool: &str, error: &Error) {
        self.log(format!("no connection: {}", error.msg));
        let subjects = self.controller.borrow().0.upgrade().unwrap().used_subjects();
        let is_link = |it: &String| pool_of(it) == Some(pool) && !it.ends_with(EVERY_WORKER);
        if self.has_faults.get() && !subjects.iter().any(is_link) {
            self.has_missed_a_pool.set(true);
        }
    }

    /// Injects the faults of an attempt. Each comes soon after the start of some action, since that
    /// is when the most can go wrong.
    pub async fn inject_faults(&self) {
        let mut random = self.random.borrow_mut().fork();
        let most = if self.severity == Severity::Grave { 6 } else { 2 };
        for _ in 0..if self.has_faults.get() { random.usize(1..=most) } else { 0 } {
            for _ in 0..random.usize(..5) {
                self.action_begun.notified().await;
            }
            let longest_delay = [10, 100, 3000][random.usize(..3)];
            sleep(Duration::from_millis(random.u64(..longest_delay))).await;
            self.inject_fault(&mut random);
        }
    }

    fn inject_fault(&self, random: &mut Rng) {
        let longest: &[u64] = match self.severity {
            Severity::Momentary => &[2000],
            Severity::Brief => &[2000, 12_000, 15_000],
            Severity::Grave => &[2000, 12_000, 15_000, 90_000],
        };
        let longest = longest[random.usize(..longest.len())];
        let length = Duration::from_millis(random.u64(longest / 2..longest));
        let machine = &self.machines[random.usize(..self.machines.len())];
        let Some(worker) = machine.worker.borrow().clone() else { return };
        let name = &machine.name;
        let cut = Cut::random(random, length);
        machine.downtime.set(length);
        let (milestone, text) = match random.usize(..11) {
            0 | 1 => {
                worker.process.kill();
                ("killed a worker", format!("{name} is killed, for {length:?}"))
            }
            2 | 3 => {
                worker.stop.request();
                let is_forced = random.usize(..4) == 0 && worker.stop.request();
                ("drained a worker", format!("{name} is told to stop; at once: {is_forced}"))
            }
            4 => {
                worker.frozen_until.update(|until| until.max(Instant::now() + length));
                worker.port.cut(Cut { outgoing: Flow::IsLost, incoming: Flow::IsHeld, length });
                ("froze a worker", format!("{name} is frozen for {length:?}"))
            }
            5 | 6 => {
                worker.port.cut(cut);
                ("cut a worker off", format!("{name} has a {cut:?}"))
            }
            7 => {
                self.controller.borrow().0.upgrade().inspect(|port| port.cut(cut));
                ("cut the controller off", format!("the controller has a {cut:?}"))
            }
            // The operator's kills come at the controller's own operations, and so never while it waits.
            8 | 9 => {
                self.controller.borrow().1.upgrade().inspect(|process| process.kill());
                ("killed a waiting controller", "the controller is killed".into())
            }
            _ => {
                self.network.restart_server(length);
                ("restarted the server", format!("the server is down for {length:?}"))
            }
        };
        self.world.borrow_mut().milestones.insert(milestone);
        self.log(text);
    }

    /// Checks that no link outlives the last controller for long.
    pub async fn check_that_all_ends(&self) {
        self.begin_attempt(false).await;
        sleep_until(self.network.last_arrival() + MAX_SILENCE).await;
        if self.network.has_traffic_within(MAX_SILENCE).await {
            self.world.borrow_mut().record_violation("a link has outlived its controller".into());
        }
    }

    async fn keep_running(self: Rc<Self>, machine: Rc<Machine>, workstation: Arc<Workstation>) {
        let mut last_ending = String::new();
        loop {
            let ending = self.run_worker(&machine, &workstation).await;
            machine.worker.take();
            if ending != last_ending {
                self.log(format!("{} has ended: {ending}", machine.name));
            }
            last_ending = ending;
            sleep(machine.downtime.replace(Duration::from_secs(1))).await;
        }
    }

    /// Runs one process of a worker's, and returns how it has ended.
    async fn run_worker(&self, machine: &Machine, workstation: &Arc<Workstation>) -> String {
        let (bus, port) = self.network.connect();
        let running = Rc::new(RunningWorker {
            process: Process::new(usize::MAX),
            stop: Interrupt::default(),
            port,
            frozen_until: Instant::now().into(),
        });
        machine.worker.replace(Some(running.clone()));
        let new_executor = |_: Settings, context: &RunContext| -> Box<dyn Executor> {
            Box::new(Fleet {
                world: self.world.clone(),
                process: running.process.clone(),
                interrupt: context.interrupt.clone(),
                worker: Some(machine.name.clone()),
            })
        };
        let worker = Worker {
            pool: machine.pool.into(),
            name: machine.name.clone(),
            workstation: workstation.clone(),
            open_files: 1024,
            new_executor: &new_executor,
            stop: running.stop.clone(),
            drain_timeout: DRAIN_TIMEOUT,
            events: Events::discarded(),
        };
        let outcome = tokio::select! {
            biased;
            () = running.process.killed() => return "killed".into(),
            outcome = Box::pin(running.unless_frozen(workers::serve(&worker, bus))) => outcome,
        };
        let Err(error) = outcome else { return "drained".into() };
        // A worker that cannot reach the server when it starts says so, and ends.
        let is_forced = error.kind == kind::CANCELLED && running.stop.is_ending();
        if !is_forced && !error.is_link_failure() {
            self.world.borrow_mut().record_violation(format!("a worker failed: {}", error.msg));
        }
        error.msg.clone()
    }

    fn log(&self, text: String) {
        self.world.borrow_mut().log(text);
    }
}

impl RunningWorker {
    /// Runs the future, but not while the worker is frozen. The tasks that it has spawned cannot be
    /// held up, so a frozen worker is also cut off.
    async fn unless_frozen<T>(&self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        let mut thaw = pin!(sleep_until(Instant::now()));
        poll_fn(|context| {
            if self.frozen_until.get() > Instant::now() {
                thaw.as_mut().reset(self.frozen_until.get());
                std::task::ready!(thaw.as_mut().poll(context));
            }
            future.as_mut().poll(context)
        })
        .await
    }
}
