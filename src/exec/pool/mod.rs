//! Keeps one connection to each target for the whole run. Only when too many are idle are some
//! closed, the least recently used first.

mod connection;
mod fork_server;
mod lease;
mod new_session;
mod sudo_servers;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tracing::{Instrument, debug, debug_span};

pub use connection::{BorrowedForkServer, PooledConnection, Shell, SudoShell};
pub use lease::Lease;
pub use new_session::spawn_error;

use crate::model::{Error, Events, Result, Target, Warning};
use crate::transport::{Capabilities, Connector};

/// The connections of a run, by the `entry_key` of their target.
pub struct Pool {
    connector: Connector,
    /// How many open files the idle connections may hold between them.
    max_idle: usize,
    events: Events,
    /// How many of the run's actions may have changed something. Those on any target count, since
    /// two targets may be one machine.
    changes: AtomicU64,
    state: Mutex<PoolState>,
}

/// The pool's record of which connections are in use, and when each last was.
#[derive(Default)]
struct PoolState {
    entries: HashMap<String, Entry>,
    /// The names of entries that nobody is using, by when they were last used.
    idle: BTreeMap<u64, String>,
    /// How many files the idle entries keep open.
    idle_files: usize,
    /// A logical time, which advances whenever an entry becomes idle.
    clock: u64,
    /// The latest time at which an action began that has since ended.
    latest_began: u64,
    has_evicted: bool,
}

/// What the pool hands a new `Lease`.
struct Checkout {
    slot: Arc<Slot>,
    /// The value of the pool's clock when the action began.
    began: u64,
    /// Whether the connection is likely to stay open until the target's next action.
    stays_open: bool,
    /// Whether a whole action has run elsewhere since this connection was last used. That action
    /// may have cut it off, as by restarting a jump host.
    may_be_stale: bool,
}

/// The pool's bookkeeping for one target.
struct Entry {
    slot: Arc<Slot>,
    users: usize,
    files: usize,
    last_used: u64,
}

/// The place of one target's connection, which all of its leases share.
struct Slot {
    name: String,
    /// This is locked while connecting, so that two actions do not both connect.
    state: tokio::sync::Mutex<SlotState>,
    /// Each action that uses the connection holds one permit.
    permits: Arc<Semaphore>,
}

/// Whether a target has a connection.
#[derive(Default)]
enum SlotState {
    #[default]
    None,
    Open(Arc<PooledConnection>),
    /// Connecting failed at this time. The error is reused for the rest of the step, so that remote
    /// targets do not each try a wrong password.
    Failed(Error, Instant),
}

impl Pool {
    pub fn new(connector: Connector, max_idle: usize, events: Events) -> Self {
        Self { connector, max_idle, events, changes: AtomicU64::new(0), state: Mutex::default() }
    }

    /// Returns the target's connection for one action, and connects if need be. It first waits for
    /// any connections that make room for this one to be closed.
    pub async fn lease<'a>(
        &'a self,
        target: &'a Target,
        since: Instant,
        upcoming_actions: usize,
    ) -> Result<Lease<'a>> {
        let (checkout, evicted) = self.state().check_out(target, self.max_idle);
        let lease = Lease::new(self, target, checkout, since, upcoming_actions);
        if !evicted.is_empty() {
            debug!("too many connections are idle, so the least recently used are closed");
        }
        close(evicted, &self.events).await;
        lease.connected().await
    }

    /// Opens a connection that is the caller's alone.
    pub async fn connect_unpooled(&self, target: &Target) -> Result<Arc<PooledConnection>> {
        self.connector.connect(target).await.map(PooledConnection::new).map(Arc::new)
    }

    /// Closes the target's connection, so that its next action logs in again.
    pub async fn log_out(&self, target: &Target) {
        let slot = self.state().entries.get(&entry_key(target)).map(|entry| entry.slot.clone());
        let Some(slot) = slot else { return };
        // Holding every permit makes sure that no other action is using the connection.
        let _permits = match Capabilities::of(&target.transport).max_concurrent_actions {
            Some(limit) => slot.permits.acquire_many(limit).await.ok(),
            None => None,
        };
        close(vec![slot.clone()], &self.events).await;
    }

    pub async fn close(&self) {
        let entries = std::mem::take(&mut *self.state()).entries;
        close(entries.into_values().map(|entry| entry.slot).collect(), &self.events).await;
        self.connector.close().await;
    }

    fn state(&self) -> MutexGuard<'_, PoolState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns the name of the target's entry. `run_container` acts on the workstation as `localhost`,
/// and an inventory may reach a target of that name in some other way.
fn entry_key(target: &Target) -> String {
    let is_local = Capabilities::of(&target.transport).runs_on_workstation;
    format!("{} {}", if is_local { "local" } else { "remote" }, target.name)
}

async fn close(slots: Vec<Arc<Slot>>, events: &Events) {
    let close_one = |slot: Arc<Slot>| {
        // A connection may be closed to make room for another target's, whose span is current.
        let span = debug_span!(parent: None, "target", name = %slot.name);
        let close = async move {
            match std::mem::take(&mut *slot.state.lock().await) {
                SlotState::Open(pooled) => {
                    debug!("closing the connection");
                    pooled.close().await.map_err(|it| it.context(&slot.name))
                }
                _ => Ok(()),
            }
        };
        close.instrument(span)
    };
    let closed = slots.into_iter().map(close_one).collect::<JoinSet<_>>().join_all().await;
    for error in closed.into_iter().filter_map(Result::err) {
        events.warn(Warning::from_error("fail_cleanup", &error));
    }
}

impl PoolState {
    /// Marks the target's entry as in use. Also returns the slots that must be closed to make room.
    fn check_out(&mut self, target: &Target, max_idle: usize) -> (Checkout, Vec<Arc<Slot>>) {
        let key = entry_key(target);
        let stays_open = !self.has_evicted || self.entries.contains_key(&key);
        let entry = self.entries.entry(key).or_insert_with(|| {
            let capabilities = Capabilities::of(&target.transport);
            let permits = capabilities
                .max_concurrent_actions
                .map_or(Semaphore::MAX_PERMITS, |limit| limit as usize);
            let slot = Slot {
                name: target.name.clone(),
                state: Default::default(),
                permits: Arc::new(Semaphore::new(permits)),
            };
            Entry { slot: Arc::new(slot), users: 0, files: capabilities.idle_files, last_used: 0 }
        });
        entry.users += 1;
        self.idle_files -= self.idle.remove(&entry.last_used).map_or(0, |_| entry.files);
        let may_be_stale = self.latest_began >= entry.last_used;
        let checkout =
            Checkout { slot: entry.slot.clone(), began: self.clock, stays_open, may_be_stale };
        let mut evicted = Vec::new();
        while self.idle_files > max_idle
            && let Some((_, name)) = self.idle.pop_first()
            && let Some(entry) = self.entries.remove(&name)
        {
            self.idle_files -= entry.files;
            self.has_evicted = true;
            evicted.push(entry.slot);
        }
        (checkout, evicted)
    }

    fn check_in(&mut self, name: &str, began: u64) {
        self.latest_began = self.latest_began.max(began);
        let Some(entry) = self.entries.get_mut(name) else { return };
        entry.users -= 1;
        if entry.users == 0 {
            self.clock += 1;
            self.idle_files += entry.files;
            entry.last_used = self.clock;
            self.idle.insert(self.clock, name.to_owned());
        }
    }
}
