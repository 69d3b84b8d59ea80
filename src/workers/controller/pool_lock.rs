//! A lock on a host in a pool. Its worker holds it and reports on it every second. If that worker is
//! lost, another takes the lock over, and finds out whether it has been anybody else's meanwhile.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use tokio::sync::{Mutex, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::connection::MAX_WORKER_TRIES;
use super::pools::Pools;
use super::worker_link::Call;
use crate::exec::{HeldLock, LockAttempt, LockTickets};
use crate::model::{Result, Target};
use crate::workers::link::MAX_SILENCE;
use crate::workers::link_failure;
use crate::workers::protocol::{Answer, Operation, Order, SentTarget};

/// A report that is older than this does not show that the lock is still held.
const MAX_REPORT_AGE: Duration = Duration::from_secs(3);
/// How long `confirm` waits for a report, and `release` for the worker's answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// What is known of a lock.
#[derive(Clone)]
enum Status {
    /// The worker's last report came at this time.
    Held(Instant),
    /// The lock has gone for good: to this other holder, or for this reason.
    Gone(Result<String>),
}

/// A run's claim to one lock, across all the workers that it takes to hold it.
struct Claim {
    pools: Arc<Pools>,
    host: Arc<Target>,
    name: String,
    holder: String,
    tickets: LockTickets,
}

/// The handle of the task that follows a lock.
struct PoolLock {
    /// Those who wait for a report queue here, since the channel would wake them in a random order.
    status: Mutex<watch::Receiver<Status>>,
    release: oneshot::Sender<()>,
    task: JoinSet<()>,
}

pub async fn lock(
    pools: &Arc<Pools>,
    host: &Arc<Target>,
    name: &str,
    holder: &str,
) -> Result<LockAttempt> {
    let mut claim = Claim {
        pools: pools.clone(),
        host: host.clone(),
        name: name.into(),
        holder: holder.into(),
        tickets: LockTickets::default(),
    };
    // The holder may be a run that has died, whose worker has yet to notice.
    let mut first_refusal = None;
    let call = loop {
        let other = match claim.take().await? {
            Ok(call) => break call,
            Err(other) => other,
        };
        if first_refusal.get_or_insert_with(Instant::now).elapsed() >= MAX_SILENCE + RETRY_PAUSE {
            return Ok(LockAttempt::HeldBy(other));
        }
        sleep(RETRY_PAUSE).await;
    };
    let (status_sender, status) = watch::channel(Status::Held(Instant::now()));
    let (release, released) = oneshot::channel();
    let mut task = JoinSet::new();
    task.spawn(claim.keep(call, status_sender, released));
    Ok(LockAttempt::Acquired(Box::new(PoolLock { status: status.into(), release, task })))
}

impl Claim {
    /// Has the host's worker take the lock. Returns the call that holds it, or else the other holder.
    async fn take(&mut self) -> Result<Result<Call, String>> {
        let mut tries = 0;
        loop {
            tries += 1;
            let worker = self.pools.route_to(&self.host, Instant::now()).await?.worker;
            let operation = Operation::Lock {
                host: SentTarget::new(&self.host),
                name: self.name.clone(),
                holder: self.holder.clone(),
                tickets: self.tickets.clone(),
            };
            let mut call = worker.start(operation, None);
            return match call.answer().await {
                Some((Answer::Locked(tickets), _)) => {
                    self.tickets = tickets;
                    Ok(Ok(call))
                }
                Some((Answer::HeldBy(other), _)) => Ok(Err(other)),
                Some((Answer::Failed(error), _)) => Err(worker.explain(error)),
                Some((Answer::Draining, _)) if !worker.takes_calls() => continue,
                None if tries < MAX_WORKER_TRIES && worker.loss().is_link_failure() => continue,
                _ => Err(worker.loss()),
            };
        }
    }

    async fn keep(
        mut self,
        mut call: Call,
        status: watch::Sender<Status>,
        released: oneshot::Receiver<()>,
    ) {
        tokio::select! {
            biased;
            _ = released => {}
            gone = self.follow(&mut call, &status) => return drop(status.send_replace(Status::Gone(gone))),
        }
        call.order(Order::Unlock);
        while let Some((Answer::Locked(_), _)) = call.answer().await {}
    }

    /// Follows the worker's reports until the lock has gone for good.
    async fn follow(&mut self, call: &mut Call, status: &watch::Sender<Status>) -> Result<String> {
        loop {
            match call.answer().await {
                Some((Answer::Locked(tickets), _)) => self.tickets = tickets,
                Some((Answer::HeldBy(other), _)) => return Ok(other),
                Some((Answer::Failed(error), _)) => return Err(call.worker.explain(error)),
                _ => match self.take().await {
                    Ok(Ok(taken_over)) => *call = taken_over,
                    Ok(Err(other)) => return Ok(other),
                    Err(error) if error.is_link_failure() => {
                        sleep(RETRY_PAUSE).await;
                        continue;
                    }
                    Err(error) => return Err(error),
                },
            }
            status.send_replace(Status::Held(Instant::now()));
        }
    }
}

impl HeldLock for PoolLock {
    fn confirm(&self) -> LocalBoxFuture<'_, Result<Option<String>>> {
        let is_settled = |status: &Status| match status {
            Status::Held(reported_at) => reported_at.elapsed() < MAX_REPORT_AGE,
            Status::Gone(_) => true,
        };
        Box::pin(async move {
            let deadline = Instant::now() + ANSWER_TIMEOUT;
            let mut status = self.status.lock().await;
            drop(timeout_at(deadline, status.wait_for(is_settled)).await);
            match status.borrow().clone() {
                Status::Gone(other_holder) => other_holder.map(Some),
                held if is_settled(&held) => Ok(None),
                Status::Held(_) => {
                    Err(link_failure("no worker has said that the lock is still ours"))
                }
            }
        })
    }

    fn release(self: Box<Self>) -> LocalBoxFuture<'static, ()> {
        let Self { release, mut task, .. } = *self;
        let _ = release.send(());
        Box::pin(async move { drop(timeout(ANSWER_TIMEOUT, task.join_next()).await) })
    }
}
