//! Finds the workers of each pool, and gives each machine one of them for as long as that lives.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};
use tracing::debug;

use super::connection::Receipts;
use super::parcel::Parcels;
use super::worker_link::WorkerLink;
use crate::exec::{RunContext, Settings};
use crate::model::{Error, Result, Target, Warning};
use crate::workers::bus::{
    BusEvent, EVERY_WORKER, Publisher, pool_of, run_subject, worker_subject,
};
use crate::workers::link::{self, Clock, End, LinkInbox, LinkSpec, MAX_SILENCE};
use crate::workers::packet::{Announcement, Header, Packet, Peer};
use crate::workers::protocol::MAX_SIZES_TO_CONTROLLER;
use crate::workers::{link_failure, lock, refusal};

/// How often a pool is asked for its workers before it is taken to have none, and the time for an
/// answer. Most servers say at once that nobody listens.
const ASK_TRIES: usize = 10;
/// It is asked only this often if a worker has answered that cannot be used.
const ASK_TRIES_AFTER_REFUSAL: usize = 4;
const ASK_INTERVAL: Duration = Duration::from_millis(500);
/// After the first worker's answer, the others have as long again, and this much more.
const STRAGGLER_TIME: Duration = Duration::from_millis(20);
/// While new machines are given out, a pool is asked this often for workers that have joined it.
const REFRESH_INTERVAL: Duration = Duration::from_secs(2);
/// The most links that a run has in one pool.
const MAX_WORKERS: usize = 1024;
/// How long the end of a run waits for the workers to log out.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);

/// One run's view of all its pools.
pub struct Pools {
    pub settings: Settings,
    pub context: RunContext,
    pub parcels: Parcels,
    pub receipts: Receipts,
    own: Peer,
    clock: Clock,
    publisher: Publisher,
    /// Whether the server can be used. This is `None` until that is known.
    server: watch::Sender<Option<Result<()>>>,
    /// When a connection to the server was last lost. The workers of any pool may have lost theirs too.
    server_lost_at: Mutex<Option<Instant>>,
    pools: Mutex<BTreeMap<String, Arc<Pool>>>,
    next_link: AtomicU64,
}

/// One pool, as far as the run knows it.
struct Pool {
    name: String,
    roster: Mutex<Roster>,
    /// What the latest question for workers has brought: one that is ready, or the reason for none.
    answer: watch::Sender<Option<Result<()>>>,
    /// Whoever asks for workers holds this, so that others wait for the same answer.
    search: tokio::sync::Mutex<Search>,
}

/// A pool's workers, and which machine has which.
#[derive(Default)]
struct Roster {
    members: Vec<Member>,
    /// The keys are the machines' names.
    assignments: HashMap<String, Assignment>,
    /// When a worker was last found to have gone, or to be draining.
    lost_at: Option<Instant>,
    /// Why the latest worker that answered cannot be used.
    refusal: Option<Error>,
}

/// A worker to which the run has a link.
struct Member {
    worker: Arc<WorkerLink>,
    id: String,
    inbox: LinkInbox,
    machines: usize,
    /// Whether the roster has noted that it takes no more calls.
    is_lost: bool,
}

/// The worker that a machine has been given to.
#[derive(Default)]
struct Assignment {
    worker: Weak<WorkerLink>,
    /// Whether that worker reached the machine the last time that it tried.
    is_connected: bool,
    /// Whether it has taken an action, after which the dispatcher waits for it.
    was_reached: bool,
}

/// What has come of asking a pool for its workers.
#[derive(Default)]
struct Search {
    asked_at: Option<Instant>,
    failure: Option<(Error, Instant)>,
}

/// A machine's worker, and whether that is likely to have a connection to it.
pub struct Route {
    pub worker: Arc<WorkerLink>,
    pub is_connected: bool,
}

impl Pools {
    pub fn new(publisher: Publisher, settings: Settings, own: Peer, context: RunContext) -> Self {
        Self {
            settings,
            context,
            parcels: Parcels::default(),
            receipts: Receipts::default(),
            own,
            clock: Clock::start(),
            publisher,
            server: watch::Sender::new(None),
            server_lost_at: Mutex::default(),
            pools: Mutex::default(),
            next_link: AtomicU64::new(0),
        }
    }

    /// Returns the worker of the target's machine. If asking for workers has failed `since` that
    /// time, it is not tried again.
    pub async fn route_to(&self, target: &Target, mut since: Instant) -> Result<Route> {
        let pool = self.pool(target.pool_name().unwrap_or_default());
        let machine = &target.machine().name;
        // A worker that ends each link at once is lost again and again.
        let started = Instant::now();
        let is_in_time = || started.elapsed() < self.context.limits.reconnect_timeout;
        loop {
            let error = match self.find(&pool, machine, since).await {
                Ok(route) => return Ok(route),
                Err(error) => error,
            };
            // The dispatcher waits only for a machine that has been reached. The others must not
            // fail either while the server or the last worker restarts.
            let is_worth_waiting = {
                let roster = lock(&pool.roster);
                let patience = self.context.limits.reconnect_timeout;
                let lost_at = roster.lost_at.max(*lock(&self.server_lost_at));
                lost_at.is_some_and(|time| time.elapsed() < patience)
                    && !roster.assignments.get(machine).is_some_and(|it| it.was_reached)
            };
            if !(error.is_link_failure() && is_worth_waiting && is_in_time()) {
                return Err(error.context(format!("Cannot reach the pool {}", pool.name)));
            }
            since = Instant::now();
            sleep(ASK_INTERVAL).await;
        }
    }

    /// Notes whether the machine's worker has reached it.
    pub fn note_connected(&self, target: &Target, is_connected: bool) {
        let pool = self.pool(target.pool_name().unwrap_or_default());
        if let Some(assignment) = lock(&pool.roster).assignments.get_mut(&target.machine().name) {
            assignment.is_connected = is_connected;
        }
    }

    /// Notes that the machine has taken an action, or may have.
    pub fn note_reached(&self, target: &Target) {
        let pool = self.pool(target.pool_name().unwrap_or_default());
        if let Some(assignment) = lock(&pool.roster).assignments.get_mut(&target.machine().name) {
            assignment.was_reached = true;
        }
    }

    /// Returns the workers that may have a connection to the machine, and counts on none from now on.
    pub fn disconnect(&self, machine: &str) -> Vec<Arc<WorkerLink>> {
        let disconnect = |pool: &Arc<Pool>| {
            let mut roster = lock(&pool.roster);
            let assignment = roster.assignments.get_mut(machine)?;
            assignment.is_connected = false;
            assignment.worker.upgrade()
        };
        lock(&self.pools).values().filter_map(disconnect).collect()
    }

    pub async fn close(&self) {
        let mut workers = Vec::new();
        for pool in lock(&self.pools).values() {
            workers.extend(lock(&pool.roster).members.iter().map(|member| member.worker.clone()));
        }
        let _ = timeout(CLOSE_TIMEOUT, join_all(workers.iter().map(|worker| worker.close()))).await;
        self.publisher.flush().await;
    }

    fn pool(&self, name: &str) -> Arc<Pool> {
        let new = || Pool {
            name: name.into(),
            roster: Mutex::default(),
            answer: watch::Sender::new(None),
            search: tokio::sync::Mutex::default(),
        };
        lock(&self.pools).entry(name.into()).or_insert_with(|| new().into()).clone()
    }

    async fn find(&self, pool: &Pool, machine: &str, since: Instant) -> Result<Route> {
        if let Some(route) = lock(&pool.roster).assigned(machine) {
            return Ok(route);
        }
        let mut search = pool.search.lock().await;
        if search.asked_at.is_none() {
            self.publisher.subscribe(run_subject(&pool.name, &self.own.id)).await;
            search.asked_at = Some(Instant::now());
        }
        if let Some(route) = lock(&pool.roster).assign(machine) {
            if search.asked_at.is_some_and(|time| time.elapsed() >= REFRESH_INTERVAL) {
                search.asked_at = Some(Instant::now());
                self.ask(pool);
            }
            return Ok(route);
        }
        if let Some((error, time)) = &search.failure
            && (*time >= since || time.elapsed() < ASK_INTERVAL)
        {
            return Err(error.clone());
        }
        let found = self.wait_for_workers(pool).await;
        let route = found.and_then(|()| {
            let mut roster = lock(&pool.roster);
            let route = roster.assign(machine);
            route.ok_or_else(|| roster.refusal.clone().unwrap_or_else(|| no_worker(pool)))
        });
        search.asked_at = Some(Instant::now());
        search.failure = route.as_ref().err().map(|error| (error.clone(), Instant::now()));
        route
    }

    fn ask(&self, pool: &Pool) {
        let reply = run_subject(&pool.name, &self.own.id);
        let subject = worker_subject(&pool.name, EVERY_WORKER);
        self.publisher.publish(subject, Some(reply), self.own.packet(&Header::Ask, &[]));
    }

    async fn wait_for_workers(&self, pool: &Pool) -> Result<()> {
        first_answer(&self.server).await?;
        lock(&pool.roster).refusal = None;
        pool.answer.send_replace(None);
        for tries in 1..=ASK_TRIES {
            let asked_at = Instant::now();
            self.ask(pool);
            if let Ok(answer) = timeout(ASK_INTERVAL, first_answer(&pool.answer)).await {
                answer?;
                sleep(asked_at.elapsed() + STRAGGLER_TIME).await;
                return Ok(());
            }
            if let Some(refusal) = lock(&pool.roster).refusal.clone()
                && tries >= ASK_TRIES_AFTER_REFUSAL
            {
                return Err(refusal);
            }
        }
        first_answer(&self.server).await.and(Err(no_worker(pool)))
    }

    /// Reads the bus for as long as it lasts.
    pub async fn route(self: Arc<Self>, mut events: mpsc::Receiver<BusEvent>) {
        let pool_for = |subject: &str| lock(&self.pools).get(pool_of(subject)?).cloned();
        while let Some(event) = events.recv().await {
            match event {
                BusEvent::Connected => drop(self.server.send_replace(Some(Ok(())))),
                BusEvent::Disconnected(error) => {
                    if let Some(Ok(())) = self.server.send_replace(Some(Err(error))) {
                        *lock(&self.server_lost_at) = Some(Instant::now());
                    }
                }
                BusEvent::NoResponders(subject) if let Some(pool) = pool_for(&subject) => {
                    pool.note_answer(Err(no_worker(&pool)));
                }
                BusEvent::Forbidden(subject) if let Some(pool) = pool_for(&subject) => {
                    let user = self.own.id.split('.').next().unwrap_or_default();
                    let error =
                        refusal("the NATS server does not let this user use it").hint(format!(
                            "use credentials that may publish to {} and subscribe to {}",
                            worker_subject(&pool.name, "*"),
                            run_subject(&pool.name, &format!("{user}.*"))
                        ));
                    pool.note_answer(Err(error));
                }
                BusEvent::Message { subject, payload }
                    if let Some((pool, packet)) =
                        pool_for(&subject).zip(Packet::parse(&payload)) =>
                {
                    self.receive(&pool, packet);
                }
                _ => {}
            }
        }
    }

    fn receive(&self, pool: &Pool, packet: Packet) {
        let Packet { sender, version, header, data } = packet;
        match header {
            Some(Header::Segment(segment)) => {
                let roster = lock(&pool.roster);
                let is_meant =
                    |it: &&Member| it.worker.number == segment.link && it.id == sender.id;
                if let Some(member) = roster.members.iter().find(is_meant) {
                    member.inbox.push(segment, data);
                }
            }
            Some(Header::Announce(announcement))
                if let Some(obstacle) = announcement.obstacle() =>
            {
                let error = link_failure(format!("its worker {} {obstacle}", sender.name));
                let hint = "try again later, or give the pool another worker";
                lock(&pool.roster).refusal = Some(error.hint(hint));
            }
            Some(Header::Announce(announcement)) => {
                let mut roster = lock(&pool.roster);
                roster.note_losses();
                if roster.members.len() < MAX_WORKERS
                    && roster.members.iter().all(|it| it.id != sender.id)
                {
                    roster.members.push(self.open_link(pool, sender, &announcement));
                    pool.answer.send_replace(Some(Ok(())));
                }
            }
            Some(Header::Ask) => {}
            None => {
                let mismatch = sender.mismatch(version);
                let warning = mismatch.clone().context(format!("in the pool {}", pool.name));
                self.context.events.warn(Warning::from_error("worker", &warning));
                lock(&pool.roster).refusal = Some(mismatch);
            }
        }
    }

    fn open_link(&self, pool: &Pool, peer: Peer, announcement: &Announcement) -> Member {
        debug!("the worker {} of the pool {} has answered", peer.name, pool.name);
        let number = self.next_link.fetch_add(1, Ordering::Relaxed);
        let spec = LinkSpec {
            end: End::Controller,
            own: self.own.clone(),
            clock: self.clock,
            subject: worker_subject(&pool.name, &peer.id),
            number,
            echo: announcement.clock,
            deadline: Instant::now() + MAX_SILENCE,
            max_sizes: MAX_SIZES_TO_CONTROLLER,
        };
        let (inbox, sender, receiver) = link::open(spec, self.publisher.clone());
        let name = format!("the worker {} of the pool {}", peer.name, pool.name);
        let worker = WorkerLink::start_session(
            name,
            number,
            (sender, receiver),
            &self.settings,
            &self.context,
        );
        Member { worker, id: peer.id, inbox, machines: 0, is_lost: false }
    }
}

impl Pool {
    /// Notes an answer, unless the same question has had one.
    fn note_answer(&self, answer: Result<()>) {
        self.answer.send_modify(|first| *first = first.take().or(Some(answer)));
    }
}

impl Roster {
    /// Returns the machine's worker, if it has one that can still be used.
    fn assigned(&self, machine: &str) -> Option<Route> {
        let assignment = self.assignments.get(machine)?;
        let worker = assignment.worker.upgrade().filter(|worker| worker.takes_calls())?;
        Some(Route { worker, is_connected: assignment.is_connected })
    }

    /// Like `assigned`, but otherwise gives the machine to the worker that has the fewest.
    fn assign(&mut self, machine: &str) -> Option<Route> {
        if let Some(route) = self.assigned(machine) {
            return Some(route);
        }
        self.note_losses();
        let member =
            self.members.iter_mut().filter(|it| !it.is_lost).min_by_key(|it| it.machines)?;
        member.machines += 1;
        let assignment = self.assignments.entry(machine.into()).or_default();
        assignment.worker = Arc::downgrade(&member.worker);
        assignment.is_connected = false;
        Some(Route { worker: member.worker.clone(), is_connected: false })
    }

    fn note_losses(&mut self) {
        for member in self.members.iter_mut().filter(|it| !it.is_lost && !it.worker.takes_calls()) {
            member.is_lost = true;
            match member.worker.loss() {
                loss if loss.is_link_failure() => self.lost_at = Some(Instant::now()),
                refusal => self.refusal = Some(refusal),
            }
        }
        self.members.retain(|member| !(member.is_lost && member.inbox.has_ended()));
    }
}

/// Waits until the channel has an answer.
async fn first_answer(channel: &watch::Sender<Option<Result<()>>>) -> Result<()> {
    let mut receiver = channel.subscribe();
    let answer = receiver.wait_for(Option::is_some).await;
    answer.ok().and_then(|answer| answer.clone()).unwrap_or(Ok(()))
}

fn no_worker(pool: &Pool) -> Error {
    link_failure("it has no worker").hint(format!(
        "start one with `volley worker run --pool {}`; `volley worker list` shows those that answer",
        pool.name
    ))
}
