//! The shells on a listener, in which each process is one command. A shell runs one at a time, so
//! there is a second only while one payload stops or collects another. When the session is closed, all
//! are deleted but those that are kept open for a step whose outcome is yet to be collected.

use std::net::SocketAddr;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tracing::{Instrument, debug};

use super::command::{Command, LARGEST_SEND};
use super::failure::{Failure, ListenerInfo};
use super::listener::{CallError, Listener, pauses};
use super::remote_shell::RemoteShell;
use super::reply::code;
use super::request::Operation;
use crate::model::{Error, Result, kind};
use crate::transport::{Output, Process};

/// How long closing waits for requests that are under way, and again for each shell to be deleted.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(15);

/// A WinRM target that has been logged on to.
pub struct Session {
    host: Arc<ShellHost>,
    /// The tasks that serve commands. They outlive a caller that gives up, so that the id of a
    /// shell which is being created is still recorded.
    commands: Mutex<JoinSet<()>>,
}

/// What a session shares with the tasks that serve its commands.
struct ShellHost {
    listener: Listener,
    info: ListenerInfo,
    shells: tokio::sync::Mutex<Shells>,
    send_size: AtomicUsize,
}

/// The shells that a session has created and must delete.
#[derive(Default)]
struct Shells {
    open: Vec<Shell>,
    /// Whether a shell may have been created whose id never came back, and which so cannot be
    /// deleted.
    has_unknown_shell: bool,
}

/// A remote shell, which runs one command at a time.
struct Shell {
    id: String,
    /// Its last command, until that is signalled.
    command: Option<LastCommand>,
}

/// The command that a shell has run, or is still running.
struct LastCommand {
    id: String,
    output_sender: mpsc::WeakSender<Output>,
    handle: RemoteShell,
}

impl Shell {
    fn is_free(&self) -> bool {
        let reader = self.command.as_ref().and_then(|command| command.output_sender.upgrade());
        !self.is_kept_open() && reader.is_none_or(|output_sender| output_sender.is_closed())
    }

    fn is_kept_open(&self) -> bool {
        self.command.as_ref().is_some_and(|command| command.handle.is_kept_open())
    }

    /// Records the shell's new command, and returns the handle for its process.
    fn assign(&mut self, id: &str, output_sender: &mpsc::Sender<Output>) -> RemoteShell {
        let handle = RemoteShell::new(&self.id, id);
        let output_sender = output_sender.downgrade();
        self.command =
            Some(LastCommand { id: id.to_owned(), output_sender, handle: handle.clone() });
        handle
    }
}

/// A command that has just been started.
struct Started {
    shell: String,
    id: String,
    handle: RemoteShell,
}

impl Session {
    pub(super) fn new(listener: Listener, info: ListenerInfo) -> Self {
        let host = ShellHost {
            listener,
            info,
            shells: Default::default(),
            send_size: LARGEST_SEND.into(),
        };
        Self { host: Arc::new(host), commands: Mutex::default() }
    }

    /// Returns the address that was dialled.
    pub fn peer(&self) -> Option<SocketAddr> {
        self.host.listener.peer()
    }

    /// Starts a command. It must do nothing until it is given input, as it may be started more than
    /// once.
    pub async fn spawn(&self, line: &[u8]) -> Result<Process> {
        let host = self.host.clone();
        let line = String::from_utf8_lossy(line).into_owned();
        let (started, answer) = oneshot::channel();
        let serve = async move {
            let ShellHost { listener, info, send_size, .. } = &*host;
            let (process, input, output_sender) = Process::new();
            match host.start(&line, &output_sender).await {
                Ok(Started { shell, id, handle }) => {
                    drop(started.send(Ok(Process { remote_shell: Some(handle), ..process })));
                    Command { listener, info, send_size, shell, id }
                        .serve(input, output_sender)
                        .await;
                }
                Err(failure) => drop(started.send(Err(failure))),
            }
        };
        self.spawn_task(serve);
        let answer = answer.await.unwrap_or(Err(Failure::Dropped));
        answer.map_err(|failure| self.host.info.explain(&failure))
    }

    /// Makes the shell at this address one of the session's, keeps it open, and drains its command.
    pub async fn attach(&self, address: &str) -> Option<Process> {
        let (shell, id) = RemoteShell::parse(address)?;
        let (process, _, output_sender) = Process::new();
        let mut shells = self.host.shells.lock().await;
        let known = shells.open.iter().position(|it| it.id == shell);
        let index = known.unwrap_or(shells.open.len());
        match known.map(|index| &shells.open[index].command) {
            None => shells.open.push(Shell { id: shell.to_owned(), command: None }),
            Some(Some(last)) if last.id == id => {}
            // The shell has gone on to other work since.
            Some(_) => return None,
        }
        let handle = shells.open[index].assign(id, &output_sender);
        handle.keep_open(true);
        let host = self.host.clone();
        let shell = shell.to_owned();
        let id = id.to_owned();
        self.spawn_task(async move {
            let ShellHost { listener, info, send_size, .. } = &*host;
            tokio::select! {
                biased;
                () = output_sender.closed() => {}
                () = Command { listener, info, send_size, shell, id }.drain() => {}
            }
        });
        Some(Process { remote_shell: Some(handle), ..process })
    }

    fn spawn_task(&self, task: impl Future<Output = ()> + Send + 'static) {
        let mut commands = self.commands.lock().unwrap_or_else(PoisonError::into_inner);
        while commands.try_join_next().is_some() {}
        commands.spawn(task.in_current_span());
    }

    pub async fn close(&self) -> Result<()> {
        let mut commands =
            std::mem::take(&mut *self.commands.lock().unwrap_or_else(PoisonError::into_inner));
        let _ =
            timeout(CLOSE_TIMEOUT, async { while commands.join_next().await.is_some() {} }).await;
        commands.shutdown().await;
        let Shells { open, has_unknown_shell } =
            std::mem::take(&mut *self.host.shells.lock().await);
        let mut outcome =
            if has_unknown_shell { Err(Failure::BadReply("its id was lost")) } else { Ok(()) };
        for shell in open.iter().filter(|shell| !shell.is_kept_open()) {
            let deleted = timeout(CLOSE_TIMEOUT, self.host.delete(shell)).await;
            outcome = deleted.unwrap_or(Err(Failure::TimedOut(CLOSE_TIMEOUT))).and(outcome);
        }
        outcome.map_err(|failure| {
            Error::new(kind::CONNECT, format!("a WinRM shell could not be deleted: {failure}"))
                .hint("Windows removes it after 30 idle minutes")
        })
    }
}

impl ShellHost {
    /// Starts a command. A full quota is waited for as long as a connection would be, and any other
    /// failure gets one more try in a new shell.
    async fn start(
        &self,
        line: &str,
        output_sender: &mpsc::Sender<Output>,
    ) -> Result<Started, Failure> {
        let mut shells = self.shells.lock().await;
        let give_up = Instant::now() + self.listener.connect_timeout();
        let mut pauses = pauses();
        let mut renewed = false;
        loop {
            let CallError { failure, sent } =
                match self.try_start(&mut shells, line, output_sender).await {
                    Ok(started) => return Ok(started),
                    Err(error) => error,
                };
            if let Some(code) = failure.code() {
                debug!("the listener started no command: WinRM fault {code}");
            }
            let retries = match failure.code() {
                Some(code::TOO_MANY_SHELLS | code::TOO_MANY_OPERATIONS) => Instant::now() < give_up,
                _ => {
                    let may_be_transient =
                        failure.code().is_some() || (sent && failure.is_transient());
                    may_be_transient && !std::mem::replace(&mut renewed, true)
                }
            };
            if !retries {
                return Err(failure);
            }
            if let Some(index) = shells.open.iter().position(Shell::is_free) {
                self.delete(&shells.open[index]).await?;
                shells.open.remove(index);
            }
            sleep(pauses.next().unwrap_or_default()).await;
        }
    }

    async fn try_start(
        &self,
        shells: &mut Shells,
        line: &str,
        output_sender: &mpsc::Sender<Output>,
    ) -> Result<Started, CallError> {
        let index = shells.open.iter().position(Shell::is_free).unwrap_or(shells.open.len());
        if index == shells.open.len() {
            let id = self.create(Operation::Create).await.inspect_err(|error| {
                shells.has_unknown_shell |= error.sent && error.failure.is_transient();
            })?;
            debug!("created the WinRM shell {id}");
            shells.open.push(Shell { id, command: None });
        }
        let Shell { id: shell, command: last } = &mut shells.open[index];
        // The last command is signalled only now, since deleting the shell would free it without
        // this request.
        if let Some(LastCommand { id: command, .. }) = &last.take()
            && let Err(error) = self.listener.call(Operation::Signal { shell, command }).await
            && !error.sent
        {
            return Err(error);
        }
        let id = self.create(Operation::Command { shell, line }).await?;
        let shell = shell.clone();
        let handle = shells.open[index].assign(&id, output_sender);
        Ok(Started { shell, id, handle })
    }

    /// Carries out an operation that creates a shell or a command, and returns the new id.
    async fn create(&self, operation: Operation<'_>) -> Result<String, CallError> {
        let failure = Failure::BadReply("it has no id for what was made");
        self.listener.call(operation).await?.id.ok_or(CallError { failure, sent: true })
    }

    async fn delete(&self, shell: &Shell) -> Result<(), Failure> {
        match self.listener.call(Operation::Delete { shell: &shell.id }).await {
            Err(CallError { failure, .. })
                if !matches!(failure.code(), Some(code::GONE | code::ABORTED)) =>
            {
                Err(failure)
            }
            _ => Ok(()),
        }
    }
}
