//! The use of a target's connection for one action.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::OwnedSemaphorePermit;
use tracing::{Level, debug};

use super::{Checkout, Pool, PooledConnection, Shell, Slot, SlotState, spawn_error};
use crate::model::{Result, Target};
use crate::shell::posix::ForkSpec;
use crate::transport::{Capabilities, Process, SpawnError};

pub struct Lease<'a> {
    pool: &'a Pool,
    target: &'a Target,
    slot: Arc<Slot>,
    since: Instant,
    began: u64,
    may_be_stale: AtomicBool,
    /// An action stays on the connection that it first used. Another might lead to a rebooted or
    /// different machine, where its process id and its files mean something else.
    used: Mutex<Option<Arc<PooledConnection>>>,
    /// How many shells are likely to be needed after the next, by this action, and by those to come.
    upcoming_shells: AtomicUsize,
    upcoming_actions: usize,
    _permit: Option<OwnedSemaphorePermit>,
}

impl<'a> Lease<'a> {
    pub(super) fn new(
        pool: &'a Pool,
        target: &'a Target,
        checkout: Checkout,
        since: Instant,
        upcoming_actions: usize,
    ) -> Self {
        let Checkout { slot, began, stays_open, may_be_stale } = checkout;
        let (may_be_stale, upcoming_actions) =
            (may_be_stale.into(), if stays_open { upcoming_actions } else { 0 });
        let (used, upcoming_shells) = Default::default();
        Self {
            pool,
            target,
            slot,
            since,
            began,
            may_be_stale,
            used,
            upcoming_shells,
            upcoming_actions,
            _permit: None,
        }
    }

    pub(super) async fn connected(mut self) -> Result<Self> {
        self._permit = self.slot.permits.clone().acquire_owned().await.ok();
        if tracing::enabled!(Level::DEBUG)
            && !Capabilities::of(&self.target.transport).runs_on_workstation
            && matches!(*self.slot.state.lock().await, SlotState::Open(_))
        {
            debug!("reusing the connection");
        }
        self.connection(None).await?;
        Ok(self)
    }

    pub async fn spawn(&self, command: &[u8], terminal: bool) -> Result<Process> {
        self.start(|pooled| async move { pooled.spawn(command, terminal).await }).await
    }

    /// A POSIX shell. Without `fork` it has a session of its own.
    pub async fn shell(&self, fork: Option<ForkSpec>) -> Result<Shell> {
        let more_follow =
            self.upcoming_actions > 0 || self.upcoming_shells.load(Ordering::Relaxed) > 0;
        let may_be_stale = self.may_be_stale.swap(false, Ordering::Relaxed);
        let fork = fork.as_ref();
        self.start(|pooled| async move { pooled.shell(fork, more_follow, may_be_stale).await })
            .await
    }

    /// How many actions are likely to use the connection after this one.
    pub fn upcoming_actions(&self) -> usize {
        self.upcoming_actions
    }

    /// Says that the action will need this many shells after its next, until it is told otherwise.
    pub fn expect_shells(&self, shells: usize) {
        self.upcoming_shells.store(shells, Ordering::Relaxed);
    }

    /// A connection found dead before the action has used it is opened again.
    async fn start<T, F>(&self, start: impl Fn(Arc<PooledConnection>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, SpawnError>>,
    {
        let used = self.used().clone();
        let mut pooled = match &used {
            Some(pooled) => pooled.clone(),
            None => self.connection(None).await?,
        };
        let mut started = start(pooled.clone()).await;
        if used.is_none() && matches!(started, Err(SpawnError::Disconnected)) {
            debug!("the connection was lost while it was idle; connecting again");
            pooled = self.connection(Some(&pooled)).await?;
            started = start(pooled.clone()).await;
        }
        *self.used() = Some(pooled);
        started.map_err(|cause| spawn_error(cause, &self.target.name))
    }

    /// Whether this user has kept an outcome over the connection that the action will use.
    pub async fn has_kept_as(&self, user: Option<&str>) -> bool {
        matches!(&*self.slot.state.lock().await, SlotState::Open(pooled) if pooled.has_kept_as(user))
    }

    /// The connection that the action has used.
    pub fn used_connection(&self) -> Option<Arc<PooledConnection>> {
        self.used().clone()
    }

    /// Sees to it that no later action is given the connection that this one has used.
    pub async fn discard_connection(&self) {
        let Some(used) = self.used_connection() else { return };
        let mut state = self.slot.state.lock().await;
        if matches!(&*state, SlotState::Open(open) if Arc::ptr_eq(open, &used)) {
            debug!("the connection was lost, or has stopped answering");
            *state = SlotState::None;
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
        let mut state = self.slot.state.lock().await;
        match &*state {
            SlotState::Open(open) if dead.is_none_or(|dead| !Arc::ptr_eq(open, dead)) => {
                return Ok(open.clone());
            }
            SlotState::Failed(error, when) if *when >= self.since => {
                debug!("connecting has already failed in this step, and is not tried again");
                return Err(error.clone());
            }
            _ => {}
        }
        let connected =
            self.pool.connector.connect(self.target).await.map(PooledConnection::new).map(Arc::new);
        *state = connected
            .clone()
            .map_or_else(|error| SlotState::Failed(error, Instant::now()), SlotState::Open);
        connected
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.pool.state().check_in(&self.target.name, self.began);
    }
}
