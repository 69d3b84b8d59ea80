//! Serves one run: reads its messages, and starts a call for each operation.
//!
//! When the link ends, the calls are dropped, as if the targets' connections had been lost. A step
//! with a receipt then goes on, and its outcome waits for whoever collects it.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{AbortHandle, Abortable, LocalBoxFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::info;

use super::Worker;
use super::calls::{Call, Run};
use super::router::NewLink;
use super::store::{Overfull, Store};
use crate::model::Warning;
use crate::workers::link::{LinkReceiver, LinkSender};
use crate::workers::protocol::{
    Answer, CallId, MAX_OUTPUT, Operation, Order, PIECES_AHEAD, ToController, ToWorker,
};

/// The most calls of one run at a time, which is more than a controller's open files allow.
const MAX_CALLS: usize = 16_384;
/// No further message is read while this many bytes wait for the controller.
const MAX_BACKLOG: usize = 64 << 20;
/// How long a draining session with no action left waits to be told that the journal has their
/// outcomes.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);

/// The state of one run's session.
struct Session<'a> {
    worker: &'a Worker<'a>,
    run: &'a Run,
    store: Store,
    /// Each of these gives its id when it ends.
    running: FuturesUnordered<LocalBoxFuture<'a, CallId>>,
    calls: HashMap<CallId, CallHandle>,
}

/// The means to reach a call that is running.
struct CallHandle {
    orders: mpsc::Sender<Order>,
    abort: AbortHandle,
    /// A lock is held until its run ends, so a drain does not wait for it.
    is_lock: bool,
}

/// Why a session is ended against its controller's will.
type Refusal = String;

pub async fn serve(worker: &Worker<'_>, link: NewLink) {
    let NewLink { run: peer, sender, mut receiver } = link;
    // The start of the random part tells runs apart, and is of no use to a reader of the log.
    let random = peer.id.rsplit('.').next().unwrap_or_default();
    let name = format!("the run of {} ({})", peer.name, random.get(..8).unwrap_or(random));
    info!("{name} has opened a link");
    if let Err(reason) = greet_and_serve(worker, &name, &sender, &mut receiver).await {
        worker.events.warn(Warning::new("worker", format!("{name} was refused: {reason}")));
        sender.send(&ToController::Refused(reason), Bytes::new());
    }
    sender.close();
    sender.ended().await;
    info!("the link of {name} has ended");
}

async fn greet_and_serve(
    worker: &Worker<'_>,
    name: &str,
    sender: &LinkSender,
    receiver: &mut LinkReceiver,
) -> Result<(), Refusal> {
    let hello = tokio::select! {
        biased;
        hello = receiver.next() => hello.map_err(|error| error.to_string())?,
        () = worker.stop.stopping() => None,
    };
    let run = match hello {
        None => return Ok(()),
        Some((ToWorker::Hello { settings, .. }, _)) if settings.max_output > MAX_OUTPUT => {
            return Err(format!(
                "--max-output is over the {} MiB that a worker keeps",
                MAX_OUTPUT >> 20
            ));
        }
        Some((ToWorker::Hello { settings, concurrency }, _)) => {
            Run::new(worker, name, sender.clone(), settings, concurrency)
        }
        Some(_) => return Err("its first message is no greeting".into()),
    };
    let session = Session {
        worker,
        run: &run,
        store: Store::default(),
        running: FuturesUnordered::new(),
        calls: HashMap::new(),
    };
    let outcome = session.serve(receiver).await;
    let _ = timeout(CLOSE_TIMEOUT, run.executor.close()).await;
    outcome
}

impl Session<'_> {
    async fn serve(mut self, receiver: &mut LinkReceiver) -> Result<(), Refusal> {
        let (worker, link) = (self.worker, &self.run.link);
        let mut is_draining = false;
        let mut idle_since = None;
        loop {
            if is_draining && self.calls.values().all(|call| call.is_lock) {
                idle_since.get_or_insert_with(Instant::now);
                if !self.run.awaits_releases() {
                    break;
                }
            }
            let next_message = async {
                link.room(MAX_BACKLOG).await;
                receiver.next().await
            };
            let release_deadline = idle_since.unwrap_or_else(Instant::now) + RELEASE_TIMEOUT;
            tokio::select! {
                biased;
                // After the lease, not even a message that has arrived in time is acted on.
                () = link.ended() => return Ok(()),
                () = worker.stop.stopping(), if !is_draining => {
                    is_draining = true;
                    link.send(&ToController::Draining, Bytes::new());
                }
                () = sleep_until(release_deadline), if idle_since.is_some() => break,
                Some(id) = self.running.next() => drop(self.calls.remove(&id)),
                message = next_message => match message.map_err(|error| error.to_string())? {
                    None | Some((ToWorker::Close, _)) => return Ok(()),
                    Some((message, body)) => self.obey(message, &body)?,
                },
            }
        }
        link.send(&ToController::Drained, Bytes::new());
        Ok(())
    }

    fn obey(&mut self, message: ToWorker, body: &[u8]) -> Result<(), Refusal> {
        let overfull = |Overfull| Refusal::from("it has sent more than a worker keeps for one run");
        match message {
            ToWorker::Hello { .. } | ToWorker::Close => {
                return Err("a message is out of order".into());
            }
            ToWorker::Hold => self.store.hold(body).map_err(overfull)?,
            ToWorker::ForgetHeld => self.store.forget_held(),
            ToWorker::StartFile { sha256, size } => {
                self.store.start_file(sha256, size).map_err(overfull)?
            }
            ToWorker::FilePiece => self.store.add_piece(body),
            ToWorker::Start { call, operation } => self.start(call, *operation)?,
            ToWorker::Continue { call, order } => {
                // The call may have ended while this was on its way.
                self.calls.get(&call).map(|call| call.orders.try_send(order));
            }
            ToWorker::Cancel { call } => {
                self.calls.get(&call).into_iter().for_each(|call| call.abort.abort())
            }
            ToWorker::Release(receipt) => self.run.release(&receipt),
            ToWorker::Interrupt => drop(self.run.context.interrupt.request()),
        }
        Ok(())
    }

    fn start(&mut self, id: CallId, operation: Operation) -> Result<(), Refusal> {
        if self.calls.contains_key(&id) || self.calls.len() >= MAX_CALLS {
            return Err("it has too many actions under way, or two with one number".into());
        }
        let (order_sender, orders) = mpsc::channel(PIECES_AHEAD + 1);
        let call = Call { run: self.run, id, orders };
        if self.worker.stop.is_stopping() {
            call.answer(Answer::Draining);
            return Ok(());
        }
        let is_lock = matches!(operation, Operation::Lock { .. });
        let (abort, registration) = AbortHandle::new_pair();
        let running = Abortable::new(call.start(operation, &mut self.store), registration);
        self.running.push(running.map(move |_| id).boxed_local());
        self.calls.insert(id, CallHandle { orders: order_sender, abort, is_lock });
        Ok(())
    }
}
