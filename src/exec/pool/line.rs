//! A connection, with what is made ready on it for the steps to come. Opening a session and starting
//! its shell take a round trip each. A session that is opened ahead saves the first, and a `Carrier`
//! the second. No shell is started ahead, since it would have read the login's start-up files before
//! the step in front of it had changed them.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{RwLock, mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::carrier::Carrier;
use crate::model::Result;
use crate::shell::posix::{DIRECT_SHELL, SHELL, Stage, carried_shell};
use crate::transport::{Connection, IdleSession, Process, SpawnError};

/// A carrier is started beside a step, and takes about as long as the shortest.
const CARRIER_WAIT: Duration = Duration::from_millis(100);

pub struct Line {
    pub connection: Arc<Connection>,
    /// Each release that is on its way holds this for reading, and so puts off the logout.
    pub busy: Arc<RwLock<()>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Whether the server has room for sessions that no step is using.
    has_room: bool,
    spare: Option<Spare>,
    carrier: Option<Carrier>,
    is_carrier_lent: bool,
    /// Set once a carrier has failed.
    is_carrying_given_up: bool,
    /// The users who have kept an outcome over this connection. The login is `None`.
    keepers: HashSet<Option<String>>,
}

/// A session that is opened ahead. Dropping it closes the session.
struct Spare {
    claim: oneshot::Sender<()>,
    task: JoinHandle<Result<Option<IdleSession>, SpawnError>>,
}

pub enum Started {
    /// It reads its script from its own input.
    Plain(Process),
    Carried(CarriedShell, Loan),
}

/// The use of a line's carrier. Unless it is given back, the carrier is ended.
pub struct Loan {
    line: Arc<Line>,
    carrier: Option<Carrier>,
}

/// A shell that has been told to read its script from a carrier.
pub struct CarriedShell {
    pub process: Process,
    /// The token of the mark with which it says whether it can.
    pub token: String,
    pub carrier: mpsc::Sender<Bytes>,
    pub line: Arc<Line>,
}

impl Line {
    pub fn new(connection: Connection) -> Self {
        let state = Mutex::new(State { has_room: connection.starts_ahead(), ..State::default() });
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

    /// If the server has no room for it, the idle sessions give theirs up for good.
    pub async fn spawn(&self, command: &[u8], terminal: bool) -> Result<Process, SpawnError> {
        if self.connection.starts_ahead() {
            match self.connection.try_spawn(command, terminal).await {
                Err(SpawnError::Refused(_)) => self.state().give_up_room(),
                spawned => return spawned,
            }
        }
        self.connection.spawn(command, terminal).await
    }

    /// If `more_follow`, the way is made ready for the next.
    pub async fn shell(
        self: &Arc<Self>,
        more_follow: bool,
        is_doubted: bool,
    ) -> Result<Started, SpawnError> {
        let restock = async || {
            if more_follow {
                self.state().restock(&self.connection);
            }
        };
        let Some(spare) = self.state().spare.take() else {
            // This one is asked for first, in case the server has room for no other.
            let (spawned, ()) = tokio::join!(biased; self.new_shell(), restock());
            return spawned.map(Started::Plain);
        };
        restock().await;
        // Opening a session would have found a dead link, before anything was sent on it.
        self.connection.check_alive(is_doubted).await?;
        let session = match spare.claim().await {
            Ok(Some(session)) => session,
            failed => {
                if matches!(failed, Err(SpawnError::Refused(_))) {
                    self.state().give_up_room();
                }
                return self.new_shell().await.map(Started::Plain);
            }
        };
        let Some((loan, pid, carrier)) = self.borrow_carrier().await else {
            return session.spawn(DIRECT_SHELL).await.map(Started::Plain);
        };
        let Stage { token, script } = carried_shell(pid);
        let process = session.spawn(&script).await?;
        Ok(Started::Carried(CarriedShell { process, token, carrier, line: self.clone() }, loan))
    }

    pub async fn new_shell(&self) -> Result<Process, SpawnError> {
        let shell = if self.connection.gives_sessions() { DIRECT_SHELL } else { SHELL };
        self.spawn(shell, false).await
    }

    pub fn give_up_carrying(&self) {
        self.state().is_carrying_given_up = true;
    }

    /// Gives the carrier's process id and its input too.
    async fn borrow_carrier(self: &Arc<Self>) -> Option<(Loan, u32, mpsc::Sender<Bytes>)> {
        let mut loan = {
            let mut state = self.state();
            let carrier = state.carrier.take()?;
            state.is_carrier_lent = true;
            Loan { line: self.clone(), carrier: Some(carrier) }
        };
        let carrier = loan.carrier.as_mut()?;
        let input = carrier.input();
        match timeout(CARRIER_WAIT, carrier.ready()).await {
            Ok(Some(pid)) => return Some((loan, pid, input)),
            Ok(None) => self.give_up_carrying(),
            Err(_) => loan.give_back(),
        }
        None
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn restock(&mut self, connection: &Arc<Connection>) {
        if !self.has_room {
            return;
        }
        self.spare.get_or_insert_with(|| Spare::open(connection.clone()));
        if !self.is_carrier_lent && !self.is_carrying_given_up {
            self.carrier.get_or_insert_with(|| Carrier::start(connection.clone()));
        }
    }

    fn give_up_room(&mut self) {
        self.has_room = false;
        self.spare = None;
        self.carrier = None;
    }
}

impl Loan {
    /// For when the shell has shown that it has read all that was sent through the carrier.
    pub fn give_back(mut self) {
        let mut state = self.line.state();
        state.carrier =
            self.carrier.take().filter(|_| state.has_room && !state.is_carrying_given_up);
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.line.state().is_carrier_lent = false;
    }
}

impl Spare {
    fn open(connection: Arc<Connection>) -> Self {
        let (claim, claimed) = oneshot::channel();
        let task = tokio::spawn(async move {
            let mut session = Box::pin(connection.open_idle_session()).await?;
            drop(connection);
            let is_claimed = tokio::select! {
                biased;
                () = session.closed() => return Ok(None),
                claimed = claimed => claimed.is_ok(),
            };
            Ok(is_claimed.then_some(session))
        });
        Self { claim, task }
    }

    /// Gives nothing if the server has closed it meanwhile.
    async fn claim(self) -> Result<Option<IdleSession>, SpawnError> {
        let _ = self.claim.send(());
        self.task.await.unwrap_or(Ok(None))
    }
}
