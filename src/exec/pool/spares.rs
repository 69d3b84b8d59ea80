//! A connection, with the shells that are started on it ahead of need. Opening a channel and
//! starting its process take a round trip each, so with two on their way a step waits for neither.
//! They have been sent nothing, run as the login, and end with the connection.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{RwLock, oneshot};
use tokio::task::JoinHandle;

use crate::model::Result;
use crate::shell::posix::{DIRECT_SHELL, SHELL};
use crate::transport::{Connection, Output, Process, SpawnError};

const SPARES: usize = 2;
/// After this many in a row have proved stale, the target is taken to find them all so.
const MAX_STALE: usize = 2;

pub struct Line {
    pub connection: Arc<Connection>,
    /// Each release that is on its way holds this for reading, and so puts off the logout.
    pub busy: Arc<RwLock<()>>,
    state: Mutex<State>,
}

struct State {
    /// The oldest first.
    spares: VecDeque<Spare>,
    /// How many the server has room for.
    room: usize,
    stale: usize,
    /// The users who have kept an outcome over this connection. The login is `None`.
    keepers: HashSet<Option<String>>,
}

/// Dropping it ends the task, and with it the shell.
struct Spare {
    claim: oneshot::Sender<()>,
    task: JoinHandle<Result<Option<Process>, SpawnError>>,
}

pub enum Started {
    Now(Process),
    /// It read the login's start-up files some time ago.
    Ahead(Process),
}

impl Line {
    pub fn new(connection: Connection) -> Self {
        let room = if connection.starts_ahead() { SPARES } else { 0 };
        let state =
            Mutex::new(State { spares: VecDeque::new(), room, stale: 0, keepers: HashSet::new() });
        Self { connection: Arc::new(connection), busy: Arc::default(), state }
    }

    /// Fails if something of ours may be left on the target.
    pub async fn close(&self) -> Result<()> {
        let _idle = self.busy.write().await;
        self.connection.close().await
    }

    pub fn has_kept_as(&self, user: Option<&str>) -> bool {
        self.state().keepers.contains(&user.map(str::to_owned))
    }

    pub fn note_kept_as(&self, user: Option<&str>) {
        self.state().keepers.insert(user.map(str::to_owned));
    }

    /// If the server has no room for it, the spares give theirs up for good.
    pub async fn spawn(&self, command: &[u8], terminal: bool) -> Result<Process, SpawnError> {
        if self.connection.starts_ahead() {
            match self.connection.try_spawn(command, terminal).await {
                Err(SpawnError::Refused(_)) => self.state().give_up(),
                spawned => return spawned,
            }
        }
        self.connection.spawn(command, terminal).await
    }

    /// Others are started for the `further` steps to come.
    pub async fn shell(&self, further: usize, is_doubted: bool) -> Result<Started, SpawnError> {
        let restock = async || {
            let mut state = self.state();
            while state.spares.len() < state.room.min(further) {
                state.spares.push_back(Spare::start(self.connection.clone()));
            }
        };
        let Some(spare) = self.state().spares.pop_front() else {
            // This one is asked for first, in case the server has room for no other.
            let (spawned, ()) = tokio::join!(biased; self.new_shell(), restock());
            return spawned.map(Started::Now);
        };
        restock().await;
        // Opening a channel would have found a dead link, before anything was sent on it.
        self.connection.check_alive(is_doubted).await?;
        match spare.claim().await {
            Ok(Some(process)) => return Ok(Started::Ahead(process)),
            Err(SpawnError::Refused(_)) => self.state().shrink(),
            Ok(None) | Err(_) => {}
        }
        self.new_shell().await.map(Started::Now)
    }

    pub async fn new_shell(&self) -> Result<Process, SpawnError> {
        self.spawn(shell_for(&self.connection), false).await
    }

    /// Takes note of whether a shell that was started ahead has proved as good as a new one.
    pub fn judge(&self, is_fresh: bool) {
        let mut state = self.state();
        state.stale = if is_fresh { 0 } else { state.stale + 1 };
        match state.stale {
            0 => {}
            MAX_STALE.. => state.give_up(),
            _ => state.spares.clear(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn shell_for(connection: &Connection) -> &'static [u8] {
    if connection.gives_sessions() { DIRECT_SHELL } else { SHELL }
}

impl State {
    fn shrink(&mut self) {
        self.room = self.room.saturating_sub(1);
    }

    fn give_up(&mut self) {
        self.room = 0;
        self.spares.clear();
    }
}

impl Spare {
    fn start(connection: Arc<Connection>) -> Self {
        let (claim, mut claimed) = oneshot::channel();
        let task = tokio::spawn(async move {
            let mut process = Box::pin(connection.try_spawn(shell_for(&connection), false)).await?;
            drop(connection);
            loop {
                tokio::select! {
                    // Unread, what the start-up files print would stall the connection.
                    output = process.output.recv() => {
                        if !matches!(output, Some(Output::Data(..))) {
                            return Ok(None);
                        }
                    }
                    claimed = &mut claimed => return Ok(claimed.ok().map(|()| process)),
                }
            }
        });
        Self { claim, task }
    }

    /// Nothing if it has ended meanwhile.
    async fn claim(self) -> Result<Option<Process>, SpawnError> {
        let _ = self.claim.send(());
        self.task.await.unwrap_or(Ok(None))
    }
}
