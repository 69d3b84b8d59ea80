//! A connection, with what is made ready on it for the steps to come. Opening a session and starting
//! its shell take a round trip each. A `ForkServer` saves both. Where that cannot be used, a session
//! that is opened ahead saves the first. No step's shell is started ahead, since it would have read
//! the login's start-up files before the step in front of it had changed them.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::future::join_all;
use tokio::sync::{RwLock, oneshot, watch};
use tokio::task::JoinHandle;
use tracing::{debug, trace};

use super::fork_server::{ForkServer, ForkServerStatus};
use super::new_session::shell_command;
use super::sudo_servers::{SudoOffer, SudoServers};
use crate::model::Result;
use crate::shell::posix::{DIRECT_SHELL, ForkProtocol, ForkRoute, ForkSpec, Omitted};
use crate::transport::{Connection, IdleSession, Process, SpawnError};

/// A connection, with its fork servers and its spare session.
pub struct PooledConnection {
    pub connection: Arc<Connection>,
    /// Each release that is on its way holds this for reading, and so puts off the logout.
    pub busy: Arc<RwLock<()>>,
    is_closing: watch::Sender<bool>,
    state: Mutex<ConnectionState>,
}

/// What has been prepared on a connection, and what has been learnt about its server.
#[derive(Default)]
struct ConnectionState {
    /// Whether the server has room for sessions that no step is using.
    has_room: bool,
    spare: Option<SpareSession>,
    /// The fork servers that no step is using. The first has been idle for longest.
    idle_servers: VecDeque<ForkServer>,
    borrowed_servers: usize,
    /// Whether a fork server has been found unsuitable, after which no other is started.
    is_forking_given_up: bool,
    /// Whether a payload has not been given what it left out, after which none leaves anything out.
    is_omitting_given_up: bool,
    sudo_servers: SudoServers,
    /// The users who have kept an outcome over this connection. The login is `None`.
    keeping_users: HashSet<Option<String>>,
}

/// A session that is opened ahead. Dropping it closes the session.
struct SpareSession {
    claim: oneshot::Sender<()>,
    task: JoinHandle<Result<Option<IdleSession>, SpawnError>>,
}

/// A POSIX shell that waits for its script.
pub struct Shell {
    pub process: Process,
    /// This is set if a fork server was asked for the shell.
    pub fork_server: Option<BorrowedForkServer>,
    /// What the payload is to leave out.
    pub omitted: Omitted,
}

/// What a step that is to run as another user starts from.
pub enum SudoShell {
    /// A shell of that user's, from a sudo server.
    Elevated(Shell),
    /// A shell of the login's, which is to go through sudo for this step alone.
    Login(Shell),
    /// A shell of the login's in a session of its own, which may go on to become the sudo server.
    Candidate(Process, BorrowedForkServer),
}

/// What the pool knows of the run at the time when a shell is asked for.
#[derive(Clone, Copy)]
pub struct Circumstances {
    /// Whether further shells are likely to be wanted on the connection.
    pub more_follow: bool,
    /// Whether an action elsewhere may have cut the connection off.
    pub may_be_stale: bool,
    /// How many of the run's actions may have changed something.
    pub changes: u64,
}

/// A fork server that is in use for one shell. Unless it is given back, the server is ended.
pub struct BorrowedForkServer {
    pooled: Arc<PooledConnection>,
    /// A sudo server that is yet to be started is `None`.
    server: Option<ForkServer>,
    /// The user whose sudo server it is, if it is one.
    sudo_user: Option<String>,
    /// The run's count of changes when it was borrowed.
    changes: u64,
    is_given_back: bool,
}

impl PooledConnection {
    pub fn new(connection: Connection) -> Self {
        let state = Mutex::new(ConnectionState {
            has_room: connection.capabilities.starts_ahead,
            ..ConnectionState::default()
        });
        Self {
            connection: Arc::new(connection),
            busy: Arc::default(),
            is_closing: watch::Sender::default(),
            state,
        }
    }

    /// Waits for releases that are under way, and logs out. An error means that something of ours
    /// may be left on the target.
    pub async fn close(&self) -> Result<()> {
        self.is_closing.send_replace(true);
        let _idle = self.busy.write().await;
        let mut servers = self.state().sudo_servers.remove_idle(|_| true);
        servers.extend(std::mem::take(&mut self.state().idle_servers));
        servers.retain(|server| server.status() == ForkServerStatus::Ready);
        // Fork servers also clean up when the connection ends, so a slow round trip is not waited
        // for.
        if !self.connection.is_slow() {
            join_all(servers.into_iter().map(ForkServer::close)).await;
        }
        self.connection.close().await
    }

    pub fn is_closing(&self) -> bool {
        *self.is_closing.borrow()
    }

    /// Returns once the logout is waiting, or has been done.
    pub async fn closing(&self) {
        let _ = self.is_closing.subscribe().wait_for(|is_closing| *is_closing).await;
    }

    pub fn has_kept_as(&self, user: Option<&str>) -> bool {
        self.state().keeping_users.contains(&user.map(str::to_owned))
    }

    pub fn note_kept_as(&self, user: Option<&str>) {
        self.state().keeping_users.insert(user.map(str::to_owned));
    }

    /// Starts a process. If the server has no room for its session, the idle sessions are closed
    /// and no more are opened.
    pub async fn spawn(&self, command: &[u8], terminal: bool) -> Result<Process, SpawnError> {
        if self.connection.capabilities.starts_ahead {
            match self.connection.try_spawn(command, terminal).await {
                Err(SpawnError::Refused(_)) => self.state().give_up_room(),
                spawned => return spawned,
            }
        }
        self.connection.spawn(command, terminal).await
    }

    /// Ends the sudo servers that a step of `user` must not meet, and waits for them. The login is
    /// `None`. A user's processes would keep that account from being changed or removed, and only root's
    /// server can see every file that another user's step may change.
    pub async fn make_way_for(&self, user: Option<&str>) {
        let servers =
            self.state().sudo_servers.remove_idle(|owner| owner != "root" && Some(owner) != user);
        join_all(servers.into_iter().map(ForkServer::close)).await;
    }

    /// Starts a POSIX shell, through a fork server if `fork` allows that and one is ready. If more
    /// follow, a fork server or a spare session is prepared for the next shell.
    pub async fn shell(
        self: &Arc<Self>,
        fork: Option<ForkSpec<'_>>,
        circumstances: Circumstances,
    ) -> Result<Shell, SpawnError> {
        self.check_alive(circumstances).await?;
        self.login_shell(fork, circumstances).await
    }

    /// Starts a shell for a payload that is to run as `user`, through that user's sudo server if
    /// there is one.
    pub async fn sudo_shell(
        self: &Arc<Self>,
        user: &str,
        spec: ForkSpec<'_>,
        circumstances: Circumstances,
    ) -> Result<SudoShell, SpawnError> {
        self.check_alive(circumstances).await?;
        let offer = {
            let mut state = self.state();
            let may_start = circumstances.more_follow && state.has_room;
            state.sudo_servers.take(user, may_start)
        };
        let borrow = |server| self.borrow_server(server, Some(user), circumstances);
        match offer {
            Some(SudoOffer::Server(server)) => {
                if let Some(shell) = borrow(Some(*server)).fork(spec) {
                    return Ok(SudoShell::Elevated(shell));
                }
            }
            // No process of the login's may share the server's streams, so no fork server starts it.
            Some(SudoOffer::Vacancy) => {
                let vacancy = borrow(None);
                let shell = self.login_shell(None, circumstances).await?;
                return Ok(SudoShell::Candidate(shell.process, vacancy));
            }
            None => {}
        }
        self.login_shell(Some(spec), circumstances).await.map(SudoShell::Login)
    }

    /// Opening a session would have found a dead link, before anything was sent on it.
    async fn check_alive(&self, circumstances: Circumstances) -> Result<(), SpawnError> {
        if self.state().has_idle_sessions() {
            self.connection.check_alive(circumstances.may_be_stale).await?;
        }
        Ok(())
    }

    async fn login_shell(
        self: &Arc<Self>,
        fork: Option<ForkSpec<'_>>,
        circumstances: Circumstances,
    ) -> Result<Shell, SpawnError> {
        let Circumstances { more_follow, .. } = circumstances;
        if let Some(spec) = fork {
            if more_follow {
                let is_elevated = spec.route == ForkRoute::BeforeSudo;
                self.state().start_servers_ahead(&self.connection, is_elevated);
            }
            if let Some(shell) = self.fork(spec, circumstances).await {
                return Ok(shell);
            }
        }
        let spare = self.state().spare.take();
        let open_ahead = async {
            if more_follow {
                self.state().open_spare_ahead(&self.connection);
            }
        };
        // This step's session is asked for first, in case the server has room for no other.
        let (spawned, ()) = tokio::join!(biased; self.shell_in(spare), open_ahead);
        Ok(Shell::of_session(spawned?))
    }

    pub async fn new_shell(&self) -> Result<Process, SpawnError> {
        trace!("starting a shell in a new session");
        self.spawn(shell_command(&self.connection), false).await
    }

    async fn shell_in(&self, spare: Option<SpareSession>) -> Result<Process, SpawnError> {
        if let Some(spare) = spare {
            match spare.claim().await {
                Ok(Some(session)) => {
                    trace!("starting a shell in the session that was opened ahead");
                    return session.spawn(DIRECT_SHELL).await;
                }
                Err(SpawnError::Refused(_)) => self.state().give_up_room(),
                _ => {}
            }
        }
        self.new_shell().await
    }

    /// Asks a fork server of the login's for a shell. Returns `None` if none is ready.
    async fn fork(
        self: &Arc<Self>,
        spec: ForkSpec<'_>,
        circumstances: Circumstances,
    ) -> Option<Shell> {
        let mut fork_server = {
            let mut state = self.state();
            let server = state.idle_servers.pop_front()?;
            state.borrowed_servers += 1;
            self.borrow_server(Some(server), None, circumstances)
        };
        fork_server.server.as_mut()?.started().await;
        fork_server.fork(spec)
    }

    fn borrow_server(
        self: &Arc<Self>,
        server: Option<ForkServer>,
        sudo_user: Option<&str>,
        circumstances: Circumstances,
    ) -> BorrowedForkServer {
        BorrowedForkServer {
            pooled: self.clone(),
            server,
            sudo_user: sudo_user.map(str::to_owned),
            changes: circumstances.changes,
            is_given_back: false,
        }
    }

    fn state(&self) -> MutexGuard<'_, ConnectionState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ConnectionState {
    fn has_idle_sessions(&self) -> bool {
        self.spare.is_some() || !self.idle_servers.is_empty() || self.sudo_servers.has_idle()
    }

    /// Starts the fork servers that are lacking. A shell that has become another user must exit
    /// before its fork server is asked for the next, so two servers then take turns and no step
    /// waits.
    fn start_servers_ahead(&mut self, connection: &Arc<Connection>, is_elevated: bool) {
        self.drop_ended_servers();
        let wanted = if is_elevated { 2 } else { 1 };
        while self.has_room
            && !self.is_forking_given_up
            && self.idle_servers.len() + self.borrowed_servers < wanted
        {
            self.idle_servers.push_back(ForkServer::start(connection.clone()));
        }
    }

    fn open_spare_ahead(&mut self, connection: &Arc<Connection>) {
        if self.has_room && connection.capabilities.keeps_idle_sessions {
            self.spare.get_or_insert_with(|| SpareSession::open(connection.clone()));
        }
    }

    fn drop_ended_servers(&mut self) {
        self.idle_servers.retain(|server| {
            self.is_forking_given_up |= server.status() == ForkServerStatus::Unsuitable;
            matches!(server.status(), ForkServerStatus::Starting | ForkServerStatus::Ready)
        });
    }

    fn give_up_room(&mut self) {
        debug!("the server has no room for idle sessions, so none is opened ahead any more");
        self.has_room = false;
        self.spare = None;
        self.idle_servers.clear();
        self.sudo_servers.remove_idle(|_| true);
    }
}

impl Shell {
    /// Returns a shell that no fork server has started.
    pub fn of_session(process: Process) -> Self {
        Self { process, fork_server: None, omitted: Omitted::Nothing }
    }

    /// Takes note that the payload was answered with `Stale`, and ends the shell's fork server.
    pub fn note_refusal(self) {
        // A server that is still ready has started the shell, which then found something lacking.
        if let Some(borrowed) = &self.fork_server
            && borrowed.status() == Some(ForkServerStatus::Ready)
        {
            debug!(
                "a shell lacked what its fork server was to give it; payloads are now sent whole"
            );
            borrowed.pooled.state().is_omitting_given_up = true;
        }
    }
}

impl BorrowedForkServer {
    /// Makes this process, which has said `Ready`, the sudo server that was yet to be started.
    pub fn adopt(&mut self, protocol: ForkProtocol, process: Process) {
        let connection = self.pooled.connection.clone();
        self.server = Some(ForkServer::adopt(connection, protocol, process, self.changes));
    }

    /// Asks the server for a shell. Returns `None` if it has ended.
    pub fn fork(mut self, mut spec: ForkSpec) -> Option<Shell> {
        spec.may_omit &= !self.pooled.state().is_omitting_given_up;
        if self.sudo_user.is_some() {
            spec.route = ForkRoute::AfterSudo;
        }
        let (process, omitted) = self.server.as_mut()?.fork(&spec, self.changes)?;
        trace!("the fork server starts the shell");
        Some(Shell { process, fork_server: Some(self), omitted })
    }

    /// Makes the server available again. The shell must have ended well, or have been told all that
    /// it needs to exit.
    pub fn give_back(mut self) {
        self.is_given_back = true;
    }

    fn status(&self) -> Option<ForkServerStatus> {
        self.server.as_ref().map(ForkServer::status)
    }
}

impl Drop for BorrowedForkServer {
    fn drop(&mut self) {
        let is_unsuitable = self.status() == Some(ForkServerStatus::Unsuitable);
        let mut state = self.pooled.state();
        let server = self.server.take().filter(|_| self.is_given_back && state.has_room);
        if let Some(user) = &self.sudo_user {
            state.sudo_servers.vacate(user, server);
            return;
        }
        state.borrowed_servers -= 1;
        state.is_forking_given_up |= is_unsuitable;
        state.idle_servers.extend(server);
        state.drop_ended_servers();
    }
}

impl SpareSession {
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

    /// Takes the session. Returns `None` if the server has closed it meanwhile.
    async fn claim(self) -> Result<Option<IdleSession>, SpawnError> {
        let _ = self.claim.send(());
        self.task.await.unwrap_or(Ok(None))
    }
}
