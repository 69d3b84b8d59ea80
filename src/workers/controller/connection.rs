//! One action on one target, through that target's worker.
//!
//! The first action waits to hear that the worker has connected, so that nothing is put in the
//! journal for a target that cannot be reached. Later ones count on that connection, and take one
//! trip. If it has gone and cannot be made again, the action fails with nothing run.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use tokio::time::Instant;

use super::parcel::Parcel;
use super::pools::{Pools, Route};
use super::worker_link::{Call, LiveOutput, WorkerLink};
use crate::exec::{
    Action, Collection, ConnectOptions, Connection, Delivery, DownloadReplay, MIN_COLLECT_TIMEOUT,
};
use crate::model::{Error, Receipt, Result, ResultOrigin, TargetResult, kind};
use crate::workers::lock;
use crate::workers::protocol::{Answer, Operation, Order, PIECES_AHEAD, SentTarget, ToWorker};

/// How many workers are tried for one connection, if each is lost or begins to drain.
pub const MAX_WORKER_TRIES: usize = 5;

/// What the run must remember of the actions that it has sent with a receipt.
#[derive(Default)]
pub struct Receipts {
    /// The worker that has reported each outcome, and waits for its release.
    unreleased: Mutex<HashMap<Receipt, Weak<WorkerLink>>>,
    /// For each action whose link was lost, the number of that link, and how many lines of each stream
    /// had been shown.
    shown_lines: Mutex<HashMap<Receipt, (u64, [usize; 2])>>,
}

/// A target to which its worker has connected, either for this action or for an earlier one.
struct PoolConnection {
    pools: Arc<Pools>,
    options: ConnectOptions,
    parcel: Arc<Parcel>,
    output: Arc<LiveOutput>,
    worker: Arc<WorkerLink>,
    /// The call that waits for its order, if the worker has been asked to connect.
    call: Option<Call>,
    keeps_outcomes: bool,
}

/// What came of giving a worker an order.
enum Reply {
    Finished(TargetResult),
    LinkLost(TargetResult),
    Other(Answer),
    /// Nothing has reached the target.
    Failed(Error),
    /// The worker was lost, and may have carried the order out.
    WorkerLost,
}

pub async fn connect(pools: Arc<Pools>, options: ConnectOptions) -> Result<Box<dyn Connection>> {
    let ConnectOptions { request, target, since, .. } = &options;
    let parcel =
        pools.parcels.of(request, target, pools.context.events.secrets().current()).await?;
    let Route { worker, is_connected } = pools.route_to(target, *since).await?;
    let keeps_outcomes = request.action.can_be_kept_on(target);
    // An action that skips the wait for `Connected` may go to a worker that has died unnoticed. That
    // is harmless only if its target can prove that it never ran, or if it is safe to repeat.
    let is_recoverable =
        keeps_outcomes || matches!(request.action, Action::Upload { .. } | Action::Download { .. });
    let output = Arc::new(LiveOutput { target: target.clone(), lines: Mutex::default() });
    let mut connection =
        PoolConnection { pools, options, parcel, output, worker, call: None, keeps_outcomes };
    if is_connected && is_recoverable {
        connection.worker.send_files(&connection.parcel).await?;
    } else {
        connection.call = Some(connection.reach().await?);
    }
    Ok(Box::new(connection))
}

impl Receipts {
    pub fn release(&self, receipt: &Receipt) {
        if let Some(worker) = lock(&self.unreleased).remove(receipt).and_then(|it| it.upgrade()) {
            worker.tell(&ToWorker::Release(receipt.clone()));
        }
    }
}

impl PoolConnection {
    fn start(&self, order: Option<Order>) -> Call {
        let ConnectOptions { target, since, upcoming_actions, .. } = &self.options;
        let operation = Operation::Act {
            target: SentTarget::new(target),
            request: self.parcel.digest,
            failed_within: since.elapsed(),
            upcoming_actions: *upcoming_actions,
            order,
        };
        self.worker.start(operation, Some((&self.parcel, self.output.clone())))
    }

    /// Has a worker connect, and returns the call, which then waits for its order.
    async fn reach(&mut self) -> Result<Call> {
        let target = self.options.target.clone();
        for _ in 0..MAX_WORKER_TRIES {
            if !self.worker.takes_calls() {
                self.worker = self.pools.route_to(&target, Instant::now()).await?.worker;
            }
            self.worker.send_files(&self.parcel).await?;
            let mut call = self.start(None);
            match call.answer().await {
                Some((Answer::Connected { keeps_outcomes }, _)) => {
                    self.pools.note_connected(&target, true);
                    self.keeps_outcomes = keeps_outcomes;
                    return Ok(call);
                }
                Some((Answer::Failed(error), _)) => {
                    self.pools.note_connected(&target, false);
                    return Err(self.worker.explain(error));
                }
                _ if self.worker.loss().is_link_failure() => {}
                _ => break,
            }
        }
        Err(self.worker.loss())
    }

    /// Gives the order to the worker, or to another if that one has provably not taken it.
    async fn order(&mut self, order: Order) -> Reply {
        let mut started = match self.call.take() {
            Some(call) if !call.has_ended() => {
                call.order(order.clone());
                Some(call)
            }
            _ if self.worker.takes_calls() => Some(self.start(Some(order.clone()))),
            _ => None,
        };
        let mut answer = match &mut started {
            Some(call) => call.answer().await,
            None => None,
        };
        if started.is_none() || matches!(answer, Some((Answer::Draining, _))) {
            let interrupt = self.pools.context.interrupt.clone();
            let loss = self.worker.loss();
            let reached = tokio::select! {
                biased;
                () = interrupt.ending() => Err(loss),
                reached = self.reach() => reached,
            };
            let call = match reached {
                Ok(call) => started.insert(call),
                Err(error) => return Reply::Failed(error),
            };
            call.order(order);
            answer = call.answer().await;
        }
        self.call = started;
        let ConnectOptions { request, target, .. } = &self.options;
        let reply = match answer {
            Some((Answer::Finished(sent), body)) => {
                sent.into_result(&body, target, &request.action).map(Reply::Finished)
            }
            Some((Answer::LinkLost(sent), body)) => {
                sent.into_result(&body, target, &request.action).map(Reply::LinkLost)
            }
            Some((Answer::Failed(error), _)) => Some(Reply::Failed(self.worker.explain(error))),
            Some((other, _)) => Some(Reply::Other(other)),
            None => None,
        };
        let reply = reply.unwrap_or(Reply::WorkerLost);
        let is_connected = match &reply {
            Reply::Finished(result) => !result.failed_with(&[kind::CONNECT, kind::OUTCOME_UNKNOWN]),
            Reply::Other(_) => true,
            Reply::LinkLost(_) | Reply::Failed(_) | Reply::WorkerLost => false,
        };
        if !is_connected {
            self.pools.note_connected(target, false);
        }
        reply
    }

    async fn deliver(mut self, receipt: Option<Receipt>, timeout: Option<Duration>) -> Delivery {
        let reply = self.order(Order::Send { receipt: receipt.clone(), timeout }).await;
        match &reply {
            Reply::Finished(result) if result.failed_with(&[kind::CONNECT]) => {}
            Reply::Failed(_) => {}
            _ => self.pools.note_reached(&self.options.target),
        }
        let lost = match reply {
            Reply::Finished(result) => {
                return Delivery::Finished(self.finish(result, receipt).await);
            }
            Reply::Other(Answer::CannotKeep) => return Delivery::CannotKeep,
            Reply::Failed(error) => {
                return Delivery::Finished(self.failure(&error, ResultOrigin::Unsent));
            }
            Reply::LinkLost(result) => result,
            Reply::Other(_) | Reply::WorkerLost => self.lost_result(),
        };
        let Some(receipt) = receipt else { return Delivery::Finished(lost) };
        let shown = lock(&self.output.lines).map(|(count, _)| count);
        lock(&self.pools.receipts.shown_lines).insert(receipt, (self.worker.number, shown));
        Delivery::LinkLost(lost)
    }

    async fn fetch_outcome(
        mut self,
        receipt: Receipt,
        age: Duration,
        timeout: Option<Duration>,
    ) -> Collection {
        // The same worker knows which live lines it has sent. Another sends them all again, so
        // those that have been shown are skipped here.
        if let Some((link, shown)) = lock(&self.pools.receipts.shown_lines).get(&receipt)
            && *link != self.worker.number
        {
            *lock(&self.output.lines) = shown.map(|lines| (0, lines));
        }
        let collection = match self.ask_for_outcome(&receipt, age, timeout).await {
            Reply::Finished(result) => {
                Collection::Finished(self.finish(result, Some(receipt.clone())).await)
            }
            Reply::Other(Answer::NeverStarted) => Collection::NeverStarted,
            Reply::Other(Answer::Unknown(reason)) => Collection::Unknown(reason),
            Reply::Failed(error) => return Collection::LinkLost(error),
            Reply::LinkLost(_) | Reply::Other(_) | Reply::WorkerLost => {
                return Collection::LinkLost(self.worker.loss());
            }
        };
        lock(&self.pools.receipts.shown_lines).remove(&receipt);
        collection
    }

    /// Asks one worker after another while each is lost, since a resume asks for an outcome only once.
    async fn ask_for_outcome(
        &mut self,
        receipt: &Receipt,
        age: Duration,
        timeout: Option<Duration>,
    ) -> Reply {
        let started = Instant::now();
        for _ in 0..MAX_WORKER_TRIES {
            let elapsed = started.elapsed();
            let timeout =
                timeout.map(|it| it.saturating_sub(elapsed).max(it.min(MIN_COLLECT_TIMEOUT)));
            let order = Order::Collect { receipt: receipt.clone(), age: age + elapsed, timeout };
            match self.order(order).await {
                Reply::WorkerLost if !self.worker.takes_calls() => {
                    // The next worker sends the live output from its start.
                    let mut lines = lock(&self.output.lines);
                    *lines = lines.map(|(count, skipped)| (0, count.max(skipped)));
                    self.call = None;
                }
                reply => return reply,
            }
        }
        Reply::WorkerLost
    }

    /// Returns the action's result. That of a download is known only once its files are here.
    async fn finish(&mut self, result: TargetResult, receipt: Option<Receipt>) -> TargetResult {
        let worker = Arc::downgrade(&self.worker);
        lock(&self.pools.receipts.unreleased).extend(receipt.map(|receipt| (receipt, worker)));
        let Some(mut call) = self.call.take() else { return result };
        let ConnectOptions { request, target, .. } = &self.options;
        let Action::Download { source, destination } = &request.action else {
            call.note_over();
            return result;
        };
        if !result.ok() {
            return result;
        }
        let mut replay =
            DownloadReplay::new(target, source, destination, self.pools.settings.is_plan);
        let fetch = async {
            (0..PIECES_AHEAD).for_each(|_| call.order(Order::ReadPiece));
            loop {
                match call.answer().await {
                    Some((Answer::Piece, piece)) if piece.is_empty() => return Ok(()),
                    Some((Answer::Piece, piece)) => replay.push(&piece)?,
                    Some((Answer::Failed(error), _)) => return Err(self.worker.explain(error)),
                    _ => return Err(self.loss_in_flight()),
                }
                call.order(Order::ReadPiece);
            }
        };
        let fetched = tokio::select! {
            biased;
            () = self.pools.context.interrupt.ending() => {
                Err(Error::new(kind::CANCELLED, "the run was interrupted").hint("nothing was replaced here"))
            }
            fetched = fetch => fetched,
        };
        let committed = match fetched {
            Ok(()) => replay.commit(target, source).await,
            Err(error) => Err(error),
        };
        match committed {
            Ok(result) => TargetResult { origin: ResultOrigin::Sent, ..result },
            Err(error) => self.failure(&error, ResultOrigin::Sent),
        }
    }

    fn failure(&self, error: &Error, origin: ResultOrigin) -> TargetResult {
        let ConnectOptions { request, target, .. } = &self.options;
        TargetResult {
            origin,
            ..TargetResult::not_carried_out(target, request.action.kind(), error)
        }
    }

    /// Returns the result of an action whose worker was lost before it had answered.
    fn lost_result(&self) -> TargetResult {
        let action = &self.options.request.action;
        if matches!(action, Action::Reconnect | Action::Probe) {
            return self.failure(&self.worker.loss(), ResultOrigin::Unsent);
        }
        let object = Some(action.object().to_owned()).filter(|object| !object.is_empty());
        TargetResult {
            object,
            noop: action.is_noop(),
            ..self.failure(&self.loss_in_flight(), ResultOrigin::Sent)
        }
    }

    fn loss_in_flight(&self) -> Error {
        let msg = format!("It is not known what became of the step, as {}", self.worker.loss().msg);
        Error::new(kind::OUTCOME_UNKNOWN, msg).hint("check the target's state before running again")
    }
}

impl Connection for PoolConnection {
    fn keeps_outcomes(&self) -> bool {
        self.keeps_outcomes
    }

    fn send(
        self: Box<Self>,
        receipt: Option<Receipt>,
        timeout: Option<Duration>,
    ) -> LocalBoxFuture<'static, Delivery> {
        Box::pin((*self).deliver(receipt, timeout))
    }

    fn collect(
        self: Box<Self>,
        receipt: Receipt,
        age: Duration,
        timeout: Option<Duration>,
    ) -> LocalBoxFuture<'static, Collection> {
        Box::pin((*self).fetch_outcome(receipt, age, timeout))
    }
}
