//! One connection per target for the whole run. Only when files run short are idle connections
//! closed, the least recently used first.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;

use crate::model::{Error, Result, Target, Transport, kind};
use crate::transport::{Connection, Connector, Process, SpawnError};

/// Remote targets share a machine. A step can need three sessions, and sshd allows ten.
const STEPS_PER_SSH_CONNECTION: usize = 3;

pub struct Pool {
    connector: Connector,
    max_idle: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    entries: HashMap<String, Entry>,
    /// The names of entries that nobody is using, by when they were last used.
    idle: BTreeMap<u64, String>,
    clock: u64,
}

struct Entry {
    slot: Arc<Slot>,
    users: usize,
    last_used: u64,
}

struct Slot {
    /// Locked while connecting, so that two steps do not both connect.
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
    steps: Arc<Semaphore>,
}

/// The use of a target's connection for one action.
pub struct Lease<'a> {
    pool: &'a Pool,
    target: &'a Target,
    slot: Arc<Slot>,
    _turn: Option<OwnedSemaphorePermit>,
}

impl Pool {
    pub fn new(connector: Connector, max_idle: usize) -> Self {
        Self { connector, max_idle, state: Mutex::default() }
    }

    pub async fn lease<'a>(&'a self, target: &'a Target) -> Result<Lease<'a>> {
        let (slot, evicted) = self.state().check_out(target, self.max_idle);
        let mut lease = Lease { pool: self, target, slot, _turn: None };
        close(evicted).await;
        lease._turn = lease.slot.steps.clone().acquire_owned().await.ok();
        lease.connection(None).await?;
        Ok(lease)
    }

    pub async fn close(&self) {
        let entries = std::mem::take(&mut *self.state()).entries;
        close(entries.into_values().map(|entry| entry.slot).collect()).await;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn close(slots: Vec<Arc<Slot>>) {
    let close_one = |slot: Arc<Slot>| async move {
        if let Some(connection) = slot.connection.lock().await.take() {
            connection.close().await;
        }
    };
    slots.into_iter().map(close_one).collect::<JoinSet<()>>().join_all().await;
}

impl State {
    /// The target's slot, and those that must make room for it.
    fn check_out(&mut self, target: &Target, max_idle: usize) -> (Arc<Slot>, Vec<Arc<Slot>>) {
        let entry = self.entries.entry(target.name.clone()).or_insert_with(|| {
            let steps = match target.transport {
                Transport::Ssh(_) => STEPS_PER_SSH_CONNECTION,
                _ => Semaphore::MAX_PERMITS,
            };
            let slot =
                Slot { connection: Default::default(), steps: Arc::new(Semaphore::new(steps)) };
            Entry { slot: Arc::new(slot), users: 0, last_used: 0 }
        });
        entry.users += 1;
        self.idle.remove(&entry.last_used);
        let slot = entry.slot.clone();
        let mut evicted = Vec::new();
        while self.idle.len() > max_idle
            && let Some((_, name)) = self.idle.pop_first()
        {
            evicted.extend(self.entries.remove(&name).map(|entry| entry.slot));
        }
        (slot, evicted)
    }

    fn check_in(&mut self, name: &str) {
        let Some(entry) = self.entries.get_mut(name) else { return };
        entry.users -= 1;
        if entry.users == 0 {
            self.clock += 1;
            entry.last_used = self.clock;
            self.idle.insert(self.clock, name.to_owned());
        }
    }
}

impl Lease<'_> {
    /// A connection found dead is opened again, which is safe because nothing has been sent yet.
    pub async fn spawn(&self, command: &[u8], terminal: bool) -> Result<Process> {
        let connection = self.connection(None).await?;
        let spawned = match connection.spawn(command, terminal).await {
            Err(SpawnError::Disconnected) => {
                self.connection(Some(&connection)).await?.spawn(command, terminal).await
            }
            other => other,
        };
        spawned.map_err(|cause| {
            Error::new(
                kind::CONNECT,
                format!("Cannot start a shell on {}: {cause}", self.target.name),
            )
            .code("CONNECT_ERROR")
            .hint(
                "nothing was run; check the target's load and its limits on sessions and processes",
            )
        })
    }

    async fn connection(&self, dead: Option<&Arc<Connection>>) -> Result<Arc<Connection>> {
        let mut current = self.slot.connection.lock().await;
        current.take_if(|current| dead.is_some_and(|dead| Arc::ptr_eq(current, dead)));
        match &*current {
            Some(connection) => Ok(connection.clone()),
            None => Ok(current
                .insert(Arc::new(self.pool.connector.connect(self.target).await?))
                .clone()),
        }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.pool.state().check_in(&self.target.name);
    }
}
