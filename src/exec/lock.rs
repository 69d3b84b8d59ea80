//! Locks on a host. A shell there holds each, over a connection of its own that no step can close.
//! A task keeps that shell alive, and takes the lock again whenever the link has failed.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::LocalBoxFuture;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::{Instrument, debug};

use super::direct::ExecutorContext;
use super::posix::LockShell;
use super::{HeldLock, LockAttempt, LockTickets};
use crate::model::{Dialect, Error, Result, Target, kind, random_token};
use crate::shell::posix::{LockCommand, LockVerdict, judge_tickets};

/// The host gives the lock up after a minute without a renewal.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(3);
/// A link that has answered no renewal for this long is not taken to be up.
const MAX_SILENCE: Duration = Duration::from_secs(10);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
/// How long `confirm` waits for the link, and `release` for the host's answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a run steps back for another that is asking at the same moment.
const CONTENDED_TRIES: u64 = 8;

/// What the task that renews a lock last found.
#[derive(Clone)]
enum LockStatus {
    /// The host has answered the renewal that was sent at this time. It is wall-clock time, which
    /// also runs while the workstation sleeps.
    Held(SystemTime),
    /// The link is down, and the task is connecting again.
    Unreachable(Error),
    /// This other holder has had the lock meanwhile.
    Taken(String),
    /// The lock cannot be taken again.
    Lost(Error),
}

/// One run's claim to one lock, across all the connections that it takes to hold it.
struct LockClaim {
    executor: Arc<ExecutorContext>,
    host: Arc<Target>,
    name: String,
    holder: String,
    tickets: LockTickets,
    /// Tells the `HostLock` of the tickets with which the lock was last taken.
    held_with: watch::Sender<LockTickets>,
    /// Whether the ticket stays after the release, so that a run which was cut off can see that it
    /// lost the lock.
    leaves_ticket: bool,
}

/// A lock that has been taken, as the handle of the task that renews it.
struct HostLock {
    status: watch::Receiver<LockStatus>,
    tickets: watch::Receiver<LockTickets>,
    release: oneshot::Sender<()>,
    task: JoinSet<()>,
}

pub async fn lock(
    executor: &Arc<ExecutorContext>,
    host: &Arc<Target>,
    name: &str,
    holder: &str,
    tickets: LockTickets,
) -> Result<LockAttempt> {
    if host.dialect() != Dialect::Posix {
        return Err(Error::new(kind::UNSUPPORTED, "a PowerShell target cannot hold a lock")
            .hint("name a POSIX host that every operator can reach as the lock's `host`"));
    }
    let mut claim = LockClaim {
        executor: executor.clone(),
        host: host.clone(),
        name: name.to_owned(),
        holder: holder.to_owned(),
        tickets,
        held_with: watch::Sender::default(),
        leaves_ticket: false,
    };
    let shell = match Box::pin(claim.take()).await? {
        Ok(shell) => shell,
        Err(other) => return Ok(LockAttempt::HeldBy(other)),
    };
    let (status_sender, status) = watch::channel(LockStatus::Held(SystemTime::now()));
    let (release, released) = oneshot::channel();
    let tickets = claim.held_with.subscribe();
    let mut task = JoinSet::new();
    task.spawn(claim.keep(shell, status_sender, released).in_current_span());
    Ok(LockAttempt::Acquired(Box::new(HostLock { status, tickets, release, task })))
}

impl LockClaim {
    /// Tries to take the lock. Returns the shell that holds it, or else the other holder.
    async fn take(&mut self) -> Result<Result<LockShell, String>> {
        let pooled = self.executor.pool.connect_unpooled(self.host.machine()).await?;
        let mut tries = 0;
        loop {
            let id = random_token();
            self.tickets.own.push(id.clone());
            let (mut shell, tickets) =
                LockShell::start(pooled.clone(), &self.name, &id, &self.holder).await?;
            let LockTickets { own, last_held } = &self.tickets;
            let earlier = Vec::from_iter(own.iter().filter(|it| **it != id).cloned());
            tries += 1;
            let outcome = match judge_tickets(&tickets, own, last_held.as_deref()) {
                LockVerdict::Free { after } => {
                    shell.send(LockCommand::Hold { after: &after }).await?;
                    self.leaves_ticket = !after.is_empty();
                    self.tickets.last_held = Some(id.clone());
                    if !earlier.is_empty() {
                        shell.send(LockCommand::Forget(&earlier)).await?;
                    }
                    self.tickets.own = vec![id];
                    self.held_with.send_replace(self.tickets.clone());
                    debug!("holding the lock {}", self.name);
                    return Ok(Ok(shell));
                }
                LockVerdict::Contended(_) if tries < CONTENDED_TRIES => {
                    shell.send(LockCommand::Withdraw).await?;
                    sleep(Duration::from_millis(rand::random_range(0..100 * tries))).await;
                    continue;
                }
                LockVerdict::Contended(_) if self.tickets.last_held.is_some() => {
                    Err(unreachable_host())
                }
                LockVerdict::Contended(other) | LockVerdict::Taken(other) => Ok(Err(other)),
                LockVerdict::Forgotten => Err(Error::new(
                    kind::LOCKED,
                    "its file has been removed, so another run may have had it meanwhile",
                )),
            };
            shell.end(LockCommand::Withdraw).await;
            return outcome;
        }
    }

    /// Renews the lock until it is released or lost.
    async fn keep(
        mut self,
        shell: LockShell,
        status: watch::Sender<LockStatus>,
        released: oneshot::Receiver<()>,
    ) {
        let mut shell = Some(shell);
        tokio::select! {
            () = self.renew_for_ever(&mut shell, &status) => {}
            // A lock that is merely dropped leaves its ticket, for whoever takes the lock over.
            Ok(()) = released => {}
        }
        if let Some(shell) = shell {
            shell
                .end(if self.leaves_ticket { LockCommand::Leave } else { LockCommand::Withdraw })
                .await;
        }
    }

    /// Renews the lock, and takes it again after a lost link. Returns only if the lock is lost for
    /// good.
    async fn renew_for_ever(
        &mut self,
        held: &mut Option<LockShell>,
        status: &watch::Sender<LockStatus>,
    ) {
        // A shell that has stopped answering is kept: its link may yet recover, and until there is
        // another it keeps other runs out.
        let mut _unresponsive = None;
        loop {
            let asked = SystemTime::now();
            let renewed = match held {
                Some(shell) => shell.send(LockCommand::Renew).await,
                None => match Box::pin(self.take()).await {
                    Ok(Ok(shell)) => {
                        *held = Some(shell);
                        _unresponsive = None;
                        continue;
                    }
                    Ok(Err(other)) => return drop(status.send_replace(LockStatus::Taken(other))),
                    // A refused login is not tried again, since that could lock the account.
                    Err(error) if !error.is_link_failure() => {
                        return drop(status.send_replace(LockStatus::Lost(error)));
                    }
                    Err(error) => Err(error),
                },
            };
            let idled = match (renewed, &mut *held) {
                (Ok(()), Some(shell)) => {
                    status.send_replace(LockStatus::Held(asked));
                    shell.idle(RENEWAL_INTERVAL).await
                }
                (renewed, _) => renewed,
            };
            if let Err(error) = idled {
                debug!("the lock {} could not be renewed; connecting again", self.name);
                _unresponsive = held.take().or(_unresponsive);
                status.send_replace(LockStatus::Unreachable(error));
                sleep(RECONNECT_PAUSE).await;
            }
        }
    }
}

impl HeldLock for HostLock {
    fn confirm(&self) -> LocalBoxFuture<'_, Result<Option<String>>> {
        let mut status = self.status.clone();
        let is_settled = |status: &LockStatus| match status {
            LockStatus::Held(asked) => asked.elapsed().is_ok_and(|age| age < MAX_SILENCE),
            LockStatus::Unreachable(_) => false,
            LockStatus::Taken(_) | LockStatus::Lost(_) => true,
        };
        Box::pin(async move {
            drop(timeout(ANSWER_TIMEOUT, status.wait_for(is_settled)).await);
            match &*status.borrow() {
                held @ LockStatus::Held(_) if is_settled(held) => Ok(None),
                LockStatus::Held(_) => Err(unreachable_host()),
                LockStatus::Taken(other) => Ok(Some(other.clone())),
                LockStatus::Unreachable(error) | LockStatus::Lost(error) => Err(error.clone()),
            }
        })
    }

    fn tickets(&self) -> LockTickets {
        self.tickets.borrow().clone()
    }

    fn release(self: Box<Self>) -> LocalBoxFuture<'static, ()> {
        let Self { release, mut task, .. } = *self;
        let _ = release.send(());
        Box::pin(async move { drop(timeout(ANSWER_TIMEOUT, task.join_next()).await) })
    }
}

fn unreachable_host() -> Error {
    Error::new(kind::CONNECT, "the host has not said that the lock is still ours")
        .code("CONNECT_ERROR")
}
