//! Carries out one run's operations on the worker's executor, and answers them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tracing::{Level, info};

use super::Worker;
use super::store::Store;
use crate::exec::{
    Action, Collection, ConnectOptions, Connection, Delivery, DownloadRecording, Executor,
    Interrupt, Limits, LockAttempt, LockTickets, RunContext, Settings,
};
use crate::inventory::WorkerResolver;
use crate::model::secret::{SecretKind, SharedSecrets};
use crate::model::{Event, Events, Receipt, Result, Target, TargetResult, count};
use crate::workers::link::LinkSender;
use crate::workers::lock;
use crate::workers::protocol::{
    Answer, CallId, Operation, Order, PIECE_SIZE, SentResult, SentTarget, ToController,
};

/// Live output is dropped while this many bytes wait for the controller.
const MAX_OUTPUT_BACKLOG: usize = 8 << 20;
/// How often the controller is told that its lock is still held.
const LOCK_REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// A longer time could overflow the clock.
const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * 86_400);

/// What the calls of one run share.
pub struct Run {
    /// What the worker's log calls the run.
    name: String,
    pub link: LinkSender,
    pub executor: Box<dyn Executor>,
    pub context: RunContext,
    resolver: WorkerResolver,
    /// The secrets that the worker's own log masks.
    log_secrets: SharedSecrets,
    watched: Arc<Mutex<WatchedCalls>>,
    /// The targets that keep an outcome which has been reported, by its receipt.
    unreleased: RefCell<HashMap<Receipt, Arc<Target>>>,
}

/// The calls that may have live output, each with the number of its lines that were dropped. The
/// key is the address of a call's target, which no other call shares.
type WatchedCalls = HashMap<usize, (CallId, usize)>;

/// Has a call's live output passed on for as long as it exists.
struct Watch<'a> {
    run: &'a Run,
    target: Arc<Target>,
}

/// One operation, from its start to its last answer.
pub struct Call<'a> {
    pub run: &'a Run,
    pub id: CallId,
    pub orders: mpsc::Receiver<Order>,
}

impl Run {
    pub fn new(
        worker: &Worker,
        name: &str,
        link: LinkSender,
        settings: Settings,
        concurrency: usize,
    ) -> Self {
        let watched = Arc::new(Mutex::default());
        let handler = {
            let (link, watched) = (link.clone(), Arc::clone(&watched));
            move |event| forward(event, &link, &watched)
        };
        let limits = Limits {
            wanted_concurrency: concurrency,
            // One run's idle connections must leave room for the others' actions.
            open_files: worker.open_files / 2,
            timeout: None,
            reconnect_timeout: Duration::ZERO,
        };
        let context = RunContext {
            events: Events::with_handler(handler),
            interrupt: Interrupt::default(),
            limits,
        };
        Self {
            name: name.into(),
            link,
            executor: (worker.new_executor)(settings, &context),
            context,
            resolver: WorkerResolver::new(worker.workstation.clone()),
            log_secrets: worker.events.secrets().clone(),
            watched,
            unreleased: RefCell::default(),
        }
    }

    fn resolve(&self, target: SentTarget) -> Result<Arc<Target>> {
        // Only the debug log names hosts and users. Below that level, no request may choose what is
        // masked in the record of who did what.
        if tracing::enabled!(Level::DEBUG) {
            self.log_secrets.learn(SecretKind::Declared, target.sensitive.clone());
        }
        target.resolve(&self.resolver)
    }

    pub fn release(&self, receipt: &Receipt) {
        if let Some(target) = self.unreleased.borrow_mut().remove(receipt) {
            self.executor.release(&target, receipt);
        }
    }

    pub fn awaits_releases(&self) -> bool {
        !self.unreleased.borrow().is_empty()
    }
}

/// Sends an event to the controller. A question is dropped, and so goes unanswered.
fn forward(event: Event, link: &LinkSender, watched: &Mutex<WatchedCalls>) {
    let message = match event {
        Event::TargetOutput { target, stream, line } => {
            let mut watched = lock(watched);
            let Some((call, dropped)) = watched.get_mut(&Arc::as_ptr(&target).addr()) else {
                return;
            };
            if link.backlog() > MAX_OUTPUT_BACKLOG {
                return *dropped += 1;
            }
            ToController::Output { call: *call, stream, line }
        }
        Event::Warning(warning) => {
            ToController::Warning { id: warning.id.into(), msg: warning.msg }
        }
        Event::Notice(text) => ToController::Notice(text),
        _ => return,
    };
    link.send(&message, Bytes::new());
}

impl<'a> Watch<'a> {
    fn new(run: &'a Run, target: &Arc<Target>, call: CallId) -> Self {
        lock(&run.watched).insert(Arc::as_ptr(target).addr(), (call, 0));
        Self { run, target: target.clone() }
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let entry = lock(&self.run.watched).remove(&Arc::as_ptr(&self.target).addr());
        if let Some((_, dropped @ 1..)) = entry {
            let lines = count(dropped, "line");
            let msg = format!(
                "{}: {lines} of live output came faster than they could be sent",
                self.target.name
            );
            self.run
                .link
                .send(&ToController::Warning { id: "dropped_output".into(), msg }, Bytes::new());
        }
    }
}

impl<'a> Call<'a> {
    /// Returns the call's future. Its request is put together at once, since the next message may
    /// have the store forget it.
    pub fn start(mut self, operation: Operation, store: &mut Store) -> LocalBoxFuture<'a, ()> {
        let run = self.run;
        match operation {
            Operation::Act { target, request, failed_within, upcoming_actions, order } => {
                let request = store.request(request, run.context.events.secrets());
                let now = Instant::now();
                let since = now.checked_sub(failed_within).unwrap_or(now);
                Box::pin(async move {
                    let outcome = async {
                        let target = run.resolve(target)?;
                        self.act(
                            ConnectOptions { request: request?, target, since, upcoming_actions },
                            order,
                        )
                        .await
                    };
                    let outcome = outcome.await;
                    self.conclude(outcome);
                })
            }
            Operation::Lock { host, name, holder, tickets } => Box::pin(async move {
                let outcome =
                    async { self.hold_lock(run.resolve(host)?, &name, &holder, tickets).await };
                let outcome = outcome.await;
                self.conclude(outcome);
            }),
            Operation::LogOut(target) => Box::pin(async move {
                if let Ok(target) = run.resolve(target) {
                    run.executor.log_out(&target).await;
                }
                self.answer(Answer::Done);
            }),
        }
    }

    pub fn answer(&self, answer: Answer) {
        self.answer_with(answer, Bytes::new());
    }

    fn answer_with(&self, answer: Answer, body: Bytes) {
        self.run.link.send(&ToController::Answer { call: self.id, answer: answer.into() }, body);
    }

    fn conclude(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.answer(Answer::Failed(error.into()));
        }
    }

    async fn act(&mut self, options: ConnectOptions, order: Option<Order>) -> Result<()> {
        let (target, request) = (options.target.clone(), options.request.clone());
        let connection = self.run.executor.connect(options).await?;
        let order = match order {
            Some(order) => Some(order),
            None => {
                self.answer(Answer::Connected { keeps_outcomes: connection.keeps_outcomes() });
                self.orders.recv().await
            }
        };
        let bounded = |timeout: Option<Duration>| timeout.map(|timeout| timeout.min(MAX_DURATION));
        let (run, kind) = (self.run, request.action.kind().name());
        let watch = Watch::new(run, &target, self.id);
        match order {
            Some(Order::Send { receipt, timeout }) => {
                info!("{}: {kind} on {}", run.name, target.name);
                if matches!(request.action, Action::Download { .. }) {
                    return self.download(connection, bounded(timeout)).await;
                }
                let delivery = connection.send(receipt.clone(), bounded(timeout)).await;
                drop(watch);
                self.report_delivery(delivery, receipt);
            }
            Some(Order::Collect { receipt, age, timeout }) => {
                info!("{}: collecting the outcome of the {kind} on {}", run.name, target.name);
                let collection = if connection.keeps_outcomes() {
                    connection
                        .collect(receipt.clone(), age.min(MAX_DURATION), bounded(timeout))
                        .await
                } else {
                    Collection::Unknown("the target cannot be asked for it".into())
                };
                drop(watch);
                match collection {
                    Collection::Finished(result) => self.report_result(result, Some(receipt)),
                    Collection::NeverStarted => self.answer(Answer::NeverStarted),
                    Collection::Unknown(reason) => self.answer(Answer::Unknown(reason)),
                    Collection::LinkLost(error) => return Err(error),
                }
            }
            Some(Order::ReadPiece | Order::Unlock) | None => self.answer(Answer::Done),
        }
        Ok(())
    }

    fn report_delivery(&self, delivery: Delivery, receipt: Option<Receipt>) {
        match delivery {
            Delivery::Finished(result) => self.report_result(result, receipt),
            Delivery::LinkLost(result) => {
                let (sent, body) = SentResult::new(result);
                self.answer_with(Answer::LinkLost(sent), body);
            }
            Delivery::CannotKeep => self.answer(Answer::CannotKeep),
        }
    }

    fn report_result(&self, result: TargetResult, receipt: Option<Receipt>) {
        self.run
            .unreleased
            .borrow_mut()
            .extend(receipt.map(|receipt| (receipt, result.target.clone())));
        let (sent, body) = SentResult::new(result);
        self.answer_with(Answer::Finished(sent), body);
    }

    /// Records a download, and then sends its pieces as they are asked for.
    async fn download(
        &mut self,
        connection: Box<dyn Connection>,
        timeout: Option<Duration>,
    ) -> Result<()> {
        let recording = DownloadRecording::new()?;
        let delivery = connection.record_download(recording.clone(), timeout).await;
        let has_succeeded = matches!(&delivery, Delivery::Finished(result) if result.ok());
        self.report_delivery(delivery, None);
        let mut offset = 0;
        while has_succeeded && let Some(Order::ReadPiece) = self.orders.recv().await {
            let piece = recording.piece(offset, PIECE_SIZE)?;
            let length = piece.len() as u64;
            self.answer_with(Answer::Piece, piece);
            if length == 0 {
                break;
            }
            offset += length;
        }
        Ok(())
    }

    async fn hold_lock(
        &mut self,
        host: Arc<Target>,
        name: &str,
        holder: &str,
        tickets: LockTickets,
    ) -> Result<()> {
        let held = match self.run.executor.take_over_lock(&host, name, holder, tickets).await? {
            LockAttempt::Acquired(held) => held,
            LockAttempt::HeldBy(other) => {
                self.answer(Answer::HeldBy(other));
                return Ok(());
            }
        };
        loop {
            self.answer(Answer::Locked(held.tickets()));
            let confirm = async {
                loop {
                    sleep(LOCK_REPORT_INTERVAL).await;
                    match held.confirm().await {
                        Err(error) if error.is_link_failure() => {}
                        outcome => return outcome,
                    }
                }
            };
            let other_holder = tokio::select! {
                biased;
                _ = self.orders.recv() => break,
                outcome = confirm => outcome?,
            };
            if let Some(other) = other_holder {
                self.answer(Answer::HeldBy(other));
                return Ok(());
            }
        }
        held.release().await;
        self.answer(Answer::Done);
        Ok(())
    }
}
