//! The use of a target's connection for one action.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::OwnedSemaphorePermit;
use tracing::{Level, debug};

use super::connection::Circumstances;
use super::{
    Checkout, Pool, PooledConnection, Shell, Slot, SlotState, SudoShell, entry_key, spawn_error,
};
use crate::model::{Result, Target};
use crate::shell::posix::ForkSpec;
use crate::transport::{Capabilities, Process, SpawnError};

/// One action's right to use a target's connection. Dropping it returns the connection to the pool.
pub struct Lease<'a> {
    pool: &'a Pool,
    target: &'a Target,
    slot: Arc<Slot>,
    /// A failure to connect since this time is reused instead of trying again.
    since: Instant,
    began: u64,
    may_be_stale: AtomicBool,
    /// The connection that the action first used, on which it stays. Another might lead to a
    /// rebooted or different machine, where its process id and its files mean something else.
    used: Mutex<Option<Arc<PooledConnection>>>,
    /// How many shells this action is likely to need after its next.
    upcoming_shells: AtomicUsize,
    /// How many actions are likely to use the connection after this one.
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
        Self {
            pool,
            target,
            slot,
            since,
            began,
            may_be_stale: may_be_stale.into(),
            used: Mutex::default(),
            upcoming_shells: AtomicUsize::new(0),
            upcoming_actions: if stays_open { upcoming_actions } else { 0 },
            _permit: None,
        }
    }

    pub(super) async fn connected(mut self) -> Result<Self> {
        self._permit = self.slot.permits.clone().acquire_owned().await.ok();
        if !self.reuses_connections() {
            let own = self.pool.connect_unpooled(self.target).await?;
            *self.used() = Some(own);
            return Ok(self);
        }
        if tracing::enabled!(Level::DEBUG)
            && !Capabilities::of(&self.target.transport).runs_on_workstation
            && matches!(*self.slot.state.lock().await, SlotState::Open(_))
        {
            debug!("reusing the connection");
        }
        self.connection(None).await?;
        Ok(self)
    }

    fn reuses_connections(&self) -> bool {
        Capabilities::of(&self.target.transport).reuses_connections
    }

    /// Returns the id of the container that the action runs in, if its target is one.
    pub fn container_id(&self) -> Option<String> {
        self.used_connection()?.connection.container_id().map(str::to_owned)
    }

    pub async fn spawn(&self, command: &[u8], terminal: bool) -> Result<Process> {
        self.start(|pooled| async move { pooled.spawn(command, terminal).await }).await
    }

    /// Attaches to a process that an earlier connection started, over the one that the action has
    /// used.
    pub async fn attach(&self, address: &str) -> Option<Process> {
        self.used_connection()?.connection.attach(address).await
    }

    /// Starts a POSIX shell. Without `fork` it gets a session of its own.
    pub async fn shell(&self, fork: Option<ForkSpec<'_>>) -> Result<Shell> {
        let circumstances = self.circumstances();
        self.start(|pooled| async move { pooled.shell(fork, circumstances).await }).await
    }

    /// Starts a shell for a payload that is to run as `user`, and that a sudo server could take.
    pub async fn sudo_shell(&self, user: &str, spec: ForkSpec<'_>) -> Result<SudoShell> {
        let circumstances = self.circumstances();
        self.start(|pooled| async move { pooled.sudo_shell(user, spec, circumstances).await }).await
    }

    fn circumstances(&self) -> Circumstances {
        Circumstances {
            more_follow: self.upcoming_actions > 0
                || self.upcoming_shells.load(Ordering::Relaxed) > 0,
            may_be_stale: self.may_be_stale.swap(false, Ordering::Relaxed),
            changes: self.pool.changes.load(Ordering::SeqCst),
        }
    }

    /// Ends the sudo servers that a step of this user must not meet. The login is `None`.
    pub async fn make_way_for(&self, user: Option<&str>) {
        let open = match &*self.slot.state.lock().await {
            SlotState::Open(pooled) => pooled.clone(),
            _ => return,
        };
        open.make_way_for(user).await;
    }

    /// Says that the action may have changed something, so that every fork server looks at its
    /// target's files again before it starts another shell.
    pub fn note_possible_change(&self) {
        self.pool.changes.fetch_add(1, Ordering::SeqCst);
    }

    /// Returns how many actions are likely to use the connection after this one.
    pub fn upcoming_actions(&self) -> usize {
        self.upcoming_actions
    }

    /// Says that the action will need this many shells after its next, until it is told otherwise.
    pub fn expect_shells(&self, shells: usize) {
        self.upcoming_shells.store(shells, Ordering::Relaxed);
    }

    /// Calls `start` with the action's connection. One that is found dead before the action has
    /// used it is opened again.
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

    /// Returns whether this user has kept an outcome over the connection that the action will use.
    pub async fn has_kept_as(&self, user: Option<&str>) -> bool {
        matches!(&*self.slot.state.lock().await, SlotState::Open(pooled) if pooled.has_kept_as(user))
    }

    /// Returns the connection that the action has used, if it has used one.
    pub fn used_connection(&self) -> Option<Arc<PooledConnection>> {
        self.used().clone()
    }

    /// Makes sure that no later action is given the connection that this one has used.
    pub async fn discard_connection(&self) {
        let Some(used) = self.used_connection() else { return };
        let mut state = self.slot.state.lock().await;
        if matches!(&*state, SlotState::Open(open) if Arc::ptr_eq(open, &used)) {
            debug!("the connection was lost, or has stopped answering");
            *state = SlotState::None;
        }
    }

    /// Lets the action's next process use a new connection, for cleaning up after a lost one.
    pub fn allow_reconnecting(&self) {
        if self.reuses_connections() {
            *self.used() = None;
        }
    }

    fn used(&self) -> MutexGuard<'_, Option<Arc<PooledConnection>>> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the slot's connection, and opens one if there is none or if it is `dead`.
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
        let connected = self.pool.connect_unpooled(self.target).await;
        *state = connected
            .clone()
            .map_or_else(|error| SlotState::Failed(error, Instant::now()), SlotState::Open);
        connected
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.pool.state().check_in(&entry_key(self.target), self.began);
    }
}
