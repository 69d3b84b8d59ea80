//! The use of a target's connection for one action.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::OwnedSemaphorePermit;
use tracing::{Level, debug};

use super::{Link, Pool, PooledConnection, Shell, Slot, Ticket, unstarted};
use crate::model::{Result, Target};
use crate::shell::posix::ForkSpec;
use crate::transport::{Capabilities, Process, SpawnError};

pub struct Lease<'a> {
    pool: &'a Pool,
    target: &'a Target,
    slot: Arc<Slot>,
    since: Instant,
    began: u64,
    is_doubted: AtomicBool,
    /// An action stays on the connection that it first used. Another might lead to a rebooted or
    /// different machine, where its process id and its files mean something else.
    used: Mutex<Option<Arc<PooledConnection>>>,
    /// How many shells are likely to be needed after the next, by this action, and by those to come.
    own: AtomicUsize,
    further: usize,
    _turn: Option<OwnedSemaphorePermit>,
}

impl<'a> Lease<'a> {
    pub(super) fn new(
        pool: &'a Pool,
        target: &'a Target,
        ticket: Ticket,
        since: Instant,
        further: usize,
    ) -> Self {
        let Ticket { slot, began, is_kept, is_doubted } = ticket;
        let (is_doubted, further) = (is_doubted.into(), if is_kept { further } else { 0 });
        let (used, own) = Default::default();
        Self { pool, target, slot, since, began, is_doubted, used, own, further, _turn: None }
    }

    pub(super) async fn connected(mut self) -> Result<Self> {
        self._turn = self.slot.steps.clone().acquire_owned().await.ok();
        if tracing::enabled!(Level::DEBUG)
            && !Capabilities::of(&self.target.transport).runs_on_workstation
            && matches!(*self.slot.link.lock().await, Link::Open(_))
        {
            debug!("reusing the connection");
        }
        self.connection(None).await?;
        Ok(self)
    }

    pub async fn spawn(&self, command: &[u8], terminal: bool) -> Result<Process> {
        self.start(|line| async move { line.spawn(command, terminal).await }).await
    }

    /// A POSIX shell. Without `fork` it has a session of its own.
    pub async fn shell(&self, fork: Option<ForkSpec>) -> Result<Shell> {
        let more_follow = self.further > 0 || self.own.load(Ordering::Relaxed) > 0;
        let is_doubted = self.is_doubted.swap(false, Ordering::Relaxed);
        let fork = fork.as_ref();
        self.start(|line| async move { line.shell(fork, more_follow, is_doubted).await }).await
    }

    /// How many actions are likely to use the connection after this one.
    pub fn upcoming_actions(&self) -> usize {
        self.further
    }

    /// Says that the action will need this many shells after its next, until it is told otherwise.
    pub fn expect(&self, shells: usize) {
        self.own.store(shells, Ordering::Relaxed);
    }

    /// A connection found dead before the action has used it is opened again.
    async fn start<T, F>(&self, start: impl Fn(Arc<PooledConnection>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, SpawnError>>,
    {
        let used = self.used().clone();
        let mut line = match &used {
            Some(line) => line.clone(),
            None => self.connection(None).await?,
        };
        let mut started = start(line.clone()).await;
        if used.is_none() && matches!(started, Err(SpawnError::Disconnected)) {
            debug!("the connection was lost while it was idle; connecting again");
            line = self.connection(Some(&line)).await?;
            started = start(line.clone()).await;
        }
        *self.used() = Some(line);
        started.map_err(|cause| unstarted(cause, &self.target.name))
    }

    /// Whether this user has kept an outcome over the connection that the action will use.
    pub async fn has_kept_as(&self, user: Option<&str>) -> bool {
        matches!(&*self.slot.link.lock().await, Link::Open(line) if line.has_kept_as(user))
    }

    /// The connection that the action has used.
    pub fn line(&self) -> Option<Arc<PooledConnection>> {
        self.used().clone()
    }

    /// Sees to it that no later action is given the connection that this one has used.
    pub async fn give_up_link(&self) {
        let Some(used) = self.line() else { return };
        let mut link = self.slot.link.lock().await;
        if matches!(&*link, Link::Open(open) if Arc::ptr_eq(open, &used)) {
            debug!("the connection was lost, or has stopped answering");
            *link = Link::None;
        }
    }

    pub fn allow_reconnecting(&self) {
        *self.used() = None;
    }

    fn used(&self) -> MutexGuard<'_, Option<Arc<PooledConnection>>> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn connection(
        &self,
        dead: Option<&Arc<PooledConnection>>,
    ) -> Result<Arc<PooledConnection>> {
        let mut link = self.slot.link.lock().await;
        match &*link {
            Link::Open(open) if dead.is_none_or(|dead| !Arc::ptr_eq(open, dead)) => {
                return Ok(open.clone());
            }
            Link::Failed(error, when) if *when >= self.since => {
                debug!("connecting has already failed in this step, and is not tried again");
                return Err(error.clone());
            }
            _ => {}
        }
        let connected =
            self.pool.connector.connect(self.target).await.map(PooledConnection::new).map(Arc::new);
        *link =
            connected.clone().map_or_else(|error| Link::Failed(error, Instant::now()), Link::Open);
        connected
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.pool.state().check_in(&self.target.name, self.began);
    }
}
