//! Carries the packets of `workers::bus` in memory, as a NATS server and the networks around it
//! would. A seed decides which packets are lost, late, repeated or out of order.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::fleet::until;
use crate::model::{Error, kind};
use crate::workers::bus::{self, Bus, BusCommand, BusEvent};

/// The most that a late packet is late by, which is longer than any link waits.
pub const MAX_LATENESS: Duration = Duration::from_secs(25);
/// After a restart of the server, each client is back within this many milliseconds.
const MAX_RECONNECT_MILLIS: u64 = 1500;

/// How the network treats every packet. By default it delivers each once, in order, in 1 ms.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conditions {
    /// How many packets in a hundred are lost, come twice, or are up to `MAX_LATENESS` late.
    pub lost: u8,
    pub repeated: u8,
    pub late: u8,
    /// Each packet takes this many milliseconds more, and up to `jitter` on top, which reorders them.
    pub latency: u64,
    pub jitter: u64,
    /// How many bytes a client can send in a second. The rest waits, in a queue without a bound.
    pub bandwidth: Option<u32>,
}

/// What a cut does to the packets of one direction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    Passes,
    IsLost,
    /// The packets arrive when the cut is over, as they do on a TCP connection that has stalled.
    IsHeld,
}

/// A fault of one client's connection to the server.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    pub outgoing: Flow,
    pub incoming: Flow,
    pub length: Duration,
}

/// The server and all connections to it.
pub struct Network {
    shared: Arc<Shared>,
    _delivery: JoinSet<()>,
}

/// One client's connection. Once it has been dropped, nothing more leaves that client.
pub struct Port {
    shared: Arc<Shared>,
    number: usize,
    _reader: JoinSet<()>,
}

/// What the network's tasks share.
struct Shared {
    state: Mutex<State>,
    has_queued: Notify,
}

/// The clients, and what is on its way to them.
struct State {
    random: Rng,
    conditions: Conditions,
    clients: BTreeMap<usize, Client>,
    next_client: usize,
    /// Each event with its client, by the time when it is due and its serial number.
    queue: BTreeMap<(Instant, usize), (usize, BusEvent)>,
    next_event: usize,
    server_starts: Instant,
}

/// What the network knows of one client.
struct Client {
    events: mpsc::Sender<BusEvent>,
    subscriptions: BTreeSet<String>,
    /// The subjects that it has tried to publish to.
    used_subjects: BTreeSet<String>,
    /// Each cut with its end.
    cuts: Vec<(Cut, Instant)>,
    /// Until this time it has no connection to the server.
    connects: Instant,
    /// When the last of its packets will have left.
    has_sent_all: Instant,
}

impl Conditions {
    /// Returns conditions under which a link is slow, but can be expected to last.
    pub fn poor(random: &mut Rng) -> Self {
        Self {
            lost: [0, 2, 5][random.usize(..3)],
            repeated: [0, 5, 30][random.usize(..3)],
            late: [0, 3][random.usize(..2)],
            latency: [0, 10, 150][random.usize(..3)],
            jitter: [0, 5, 100][random.usize(..3)],
            bandwidth: None,
        }
    }

    /// Returns conditions under which a link may well end.
    pub fn dire(random: &mut Rng) -> Self {
        Self {
            lost: random.u8(..50),
            repeated: random.u8(..50),
            late: random.u8(..30),
            latency: random.u64(..400),
            jitter: random.u64(..1000),
            bandwidth: None,
        }
    }
}

impl Cut {
    /// Returns a cut of one direction or both.
    pub fn random(random: &mut Rng, length: Duration) -> Self {
        let flow = if random.bool() { Flow::IsLost } else { Flow::IsHeld };
        let directions = [(flow, flow), (flow, Flow::Passes), (Flow::Passes, flow)];
        let (outgoing, incoming) = directions[random.usize(..3)];
        Self { outgoing, incoming, length }
    }
}

impl Network {
    pub fn new(random: Rng) -> Self {
        let state = State {
            random,
            conditions: Conditions::default(),
            clients: BTreeMap::new(),
            next_client: 0,
            queue: BTreeMap::new(),
            next_event: 0,
            server_starts: Instant::now(),
        };
        let shared = Arc::new(Shared { state: state.into(), has_queued: Notify::new() });
        let mut delivery = JoinSet::new();
        delivery.spawn(shared.clone().deliver());
        Self { shared, _delivery: delivery }
    }

    pub fn set_conditions(&self, conditions: Conditions) {
        self.shared.state().conditions = conditions;
    }

    /// Returns a new client's bus, whose first event says whether the server is up.
    pub fn connect(&self) -> (Bus, Port) {
        let (bus, mut carrier) = bus::channel();
        let now = Instant::now();
        let mut state = self.shared.state();
        let number = state.next_client;
        state.next_client += 1;
        let client = Client {
            events: carrier.events,
            subscriptions: BTreeSet::new(),
            used_subjects: BTreeSet::new(),
            cuts: Vec::new(),
            connects: now,
            has_sent_all: now,
        };
        state.clients.insert(number, client);
        if state.server_starts > now {
            state.disconnect(number);
        } else {
            state.enqueue(now, number, BusEvent::Connected);
        }
        self.shared.has_queued.notify_one();

        let shared = self.shared.clone();
        let mut reader = JoinSet::new();
        reader.spawn(async move {
            while let Some(command) = carrier.commands.recv().await {
                shared.state().execute(number, command);
                shared.has_queued.notify_one();
            }
        });
        (bus, Port { shared: self.shared.clone(), number, _reader: reader })
    }

    /// Stops the server for a time, and loses all that is on its way.
    pub fn restart_server(&self, downtime: Duration) {
        let mut state = self.shared.state();
        state.server_starts = state.server_starts.max(Instant::now() + downtime);
        state.queue.clear();
        for number in Vec::from_iter(state.clients.keys().copied()) {
            state.disconnect(number);
        }
        self.shared.has_queued.notify_one();
    }

    /// Returns whether every client is connected, and none is cut off.
    pub fn is_whole(&self) -> bool {
        let now = Instant::now();
        let is_whole = |it: &Client| it.connects < now && it.cuts.iter().all(|(_, end)| *end < now);
        let state = self.shared.state();
        state.server_starts < now && state.clients.values().all(is_whole)
    }

    /// Returns when all that is now on its way will have arrived.
    pub fn last_arrival(&self) -> Instant {
        self.shared.state().queue.last_key_value().map_or_else(Instant::now, |((due, _), _)| *due)
    }

    /// Returns whether any client sends anything within this time.
    pub async fn has_traffic_within(&self, time: Duration) -> bool {
        let started = Instant::now();
        sleep_until(started + time).await;
        self.shared.state().clients.values().any(|client| client.has_sent_all > started)
    }
}

impl Port {
    pub fn cut(&self, cut: Cut) {
        let mut state = self.shared.state();
        state.clients.get_mut(&self.number).unwrap().cuts.push((cut, Instant::now() + cut.length));
    }

    pub fn used_subjects(&self) -> BTreeSet<String> {
        self.shared.state().clients[&self.number].used_subjects.clone()
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.shared.state().clients.remove(&self.number);
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    async fn deliver(self: Arc<Self>) {
        loop {
            let next = self.state().deliver_what_is_due();
            tokio::select! {
                biased;
                () = self.has_queued.notified() => {}
                () = until(next) => {}
            }
        }
    }
}

impl State {
    fn enqueue(&mut self, due: Instant, client: usize, event: BusEvent) {
        self.queue.insert((due, self.next_event), (client, event));
        self.next_event += 1;
    }

    fn disconnect(&mut self, number: usize) {
        let pause = Duration::from_millis(self.random.u64(..MAX_RECONNECT_MILLIS));
        let connects = self.server_starts + pause;
        self.clients.get_mut(&number).unwrap().connects = connects;
        let error = Error::new(kind::CONNECT, "the server is down").code("CONNECT_ERROR");
        self.enqueue(Instant::now(), number, BusEvent::Disconnected(error));
        self.enqueue(connects, number, BusEvent::Connected);
    }

    fn execute(&mut self, number: usize, command: BusCommand) {
        let Some(client) = self.clients.get_mut(&number) else { return };
        match command {
            BusCommand::Subscribe(subject) => _ = client.subscriptions.insert(subject),
            BusCommand::Publish { subject, reply, payload } => {
                client.used_subjects.insert(subject.clone());
                if let Some(leaves) = client.send(payload.len(), self.conditions.bandwidth) {
                    self.route(leaves, number, &subject, reply, &payload);
                }
            }
            BusCommand::Flush(_) => {}
        }
    }

    fn route(
        &mut self,
        leaves: Instant,
        sender: usize,
        subject: &str,
        reply: Option<String>,
        payload: &Bytes,
    ) {
        let listens = |it: &Client| it.connects <= leaves && it.subscriptions.contains(subject);
        let listeners = self.clients.iter().filter(|(_, it)| listens(it));
        let listeners = Vec::from_iter(listeners.map(|(number, _)| *number));
        if let Some(reply) = reply.filter(|_| listeners.is_empty()) {
            self.carry(leaves, sender, || BusEvent::NoResponders(reply.clone()));
        }
        for listener in listeners {
            let message =
                || BusEvent::Message { subject: subject.into(), payload: payload.clone() };
            self.carry(leaves, listener, message);
        }
    }

    /// Has an event arrive as often and as late as the conditions say.
    fn carry(&mut self, leaves: Instant, client: usize, event: impl Fn() -> BusEvent) {
        let Conditions { lost, repeated, late, latency, jitter, .. } = self.conditions;
        for _ in 0..if self.random.u8(..100) < repeated { 2 } else { 1 } {
            let mut delay = Duration::from_millis(1 + latency + self.random.u64(..=jitter));
            if self.random.u8(..100) < late {
                delay = MAX_LATENESS * self.random.u32(1..=1000) / 1000;
            }
            if self.random.u8(..100) >= lost {
                self.enqueue(leaves + delay, client, event());
            }
        }
    }

    /// Returns when the next event is due.
    fn deliver_what_is_due(&mut self) -> Option<Instant> {
        loop {
            let first = self.queue.first_entry()?;
            if first.key().0 > Instant::now() {
                return Some(first.key().0);
            }
            let (number, event) = first.remove();
            let Some(client) = self.clients.get(&number) else { continue };
            let is_packet = matches!(event, BusEvent::Message { .. } | BusEvent::NoResponders(_));
            match client.passes_at(|cut| if is_packet { cut.incoming } else { Flow::Passes }) {
                Some(time) if time > Instant::now() => self.enqueue(time, number, event),
                Some(_) => drop(client.events.try_send(event)),
                None => {}
            }
        }
    }
}

impl Client {
    /// Returns when a packet of this size will have left, or `None` if it is lost.
    fn send(&mut self, size: usize, bandwidth: Option<u32>) -> Option<Instant> {
        let starts =
            self.passes_at(|cut| cut.outgoing).filter(|_| self.connects <= Instant::now())?;
        let time = bandwidth.map(|bandwidth| Duration::from_secs(size as u64) / bandwidth);
        self.has_sent_all = self.has_sent_all.max(starts) + time.unwrap_or_default();
        Some(self.has_sent_all)
    }

    /// Returns when the cuts of one direction let a packet through, or `None` if they lose it.
    fn passes_at(&self, direction: impl Fn(&Cut) -> Flow) -> Option<Instant> {
        let now = Instant::now();
        let mut current = self.cuts.iter().filter(|(_, end)| *end > now);
        current.try_fold(now, |time, (cut, end)| match direction(cut) {
            Flow::Passes => Some(time),
            Flow::IsHeld => Some(time.max(*end)),
            Flow::IsLost => None,
        })
    }
}
