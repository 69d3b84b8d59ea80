//! Gets one action to its target, and its outcome back, over a link that may fail.
//!
//! An action's intent is on the disk before it is sent. It is sent a second time only once it is
//! certain that the first had no effect, or if it is a transfer, which is safe to repeat.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep};

use super::perform::TargetAction;
use super::{Dispatcher, RolloutTarget, compile, guard, new_hosts, replay};
use crate::exec::{
    Action, Collection, ConnectOptions, Connection, Delivery, Executor, MIN_COLLECT_TIMEOUT,
    Request,
};
use crate::journal::{KeptOutcome, Record};
use crate::model::{
    ActionKind, Error, Event, Receipt, Result, StepPath, Target, TargetResult, kind,
};

/// The pause between two tries at reaching a target again.
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
/// How often an action is sent, if each time the link fails before it has any effect.
const MAX_SENDS: usize = 4;
/// How long an outcome in a pool waits for a sync that the run makes anyway.
const POOLED_RELEASE_DELAY: Duration = Duration::from_secs(1);

/// What the actions of a pass share of their links to the targets: the limits on how many may run
/// at once, and what is known of each target.
pub(super) struct Links {
    /// This has one permit for each action that may be running at once.
    slots: Semaphore,
    queues: RefCell<HashMap<Queue, Arc<Semaphore>>>,
    /// The targets that have taken an action, and are therefore waited for when their link fails.
    reached: RefCell<HashSet<String>>,
    /// These are in the order of their lines in the journal.
    pending_releases: RefCell<Vec<PendingRelease>>,
    /// This is notified when a release for a target in a pool is added to `pending_releases`.
    pooled_release: Notify,
}

/// Something that the turns of a rollout may have to queue for.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Queue {
    /// A step with a `concurrency` of its own.
    Step(StepPath),
    /// A host, such as a delegate, which takes one action at a time.
    Host(String),
}

/// An outcome that its target may forget once the journal is synced up to `line`.
struct PendingRelease {
    line: u64,
    target: Arc<Target>,
    receipt: Receipt,
}

impl Links {
    pub fn new(concurrency: usize) -> Self {
        Self {
            slots: Semaphore::new(concurrency),
            queues: RefCell::default(),
            reached: RefCell::default(),
            pending_releases: RefCell::default(),
            pooled_release: Notify::new(),
        }
    }

    /// Waits until fewer than `limit` actions hold a permit of this queue, and returns one.
    pub async fn enter(&self, queue: Queue, limit: usize) -> Option<OwnedSemaphorePermit> {
        let new = || Arc::new(Semaphore::new(limit));
        let permits = self.queues.borrow_mut().entry(queue).or_insert_with(new).clone();
        permits.acquire_owned().await.ok()
    }

    /// Arranges for the target to forget an outcome once the journal is synced up to `line`.
    pub fn release_outcome_after(&self, line: u64, target: &Arc<Target>, receipt: Receipt) {
        let release = PendingRelease { line, target: target.clone(), receipt };
        self.pending_releases.borrow_mut().push(release);
        if target.pool_name().is_some() {
            self.pooled_release.notify_one();
        }
    }

    /// Waits until the journal should be synced for the sake of an outcome in a pool. A worker that
    /// drains cannot wait for the run's next action, and would leave the outcome on its target.
    pub async fn pooled_release_is_due(&self) {
        loop {
            self.pooled_release.notified().await;
            sleep(POOLED_RELEASE_DELAY).await;
            if !self.pending_releases.borrow().is_empty() {
                return;
            }
        }
    }

    /// Tells the targets to forget the outcomes whose results are among the synced lines.
    pub fn release_outcomes(&self, synced_lines: u64, executor: &dyn Executor) {
        let mut pending = self.pending_releases.borrow_mut();
        let due = pending.partition_point(|release| release.line <= synced_lines);
        for release in pending.drain(..due) {
            executor.release(&release.target, &release.receipt);
        }
    }

    fn has_reached(&self, target: &Target) -> bool {
        self.reached.borrow().contains(&target.name)
    }
}

/// A try that has been sent, and whose outcome is still to be collected from its target.
#[derive(Clone)]
pub(super) struct OutstandingTry {
    pub receipt: Receipt,
    /// When the try was sent, in milliseconds since 1970.
    pub sent_at: u64,
    /// The id of the container that it was sent to, if the target is one.
    pub container: Option<String>,
}

/// What came of one try at an action.
pub(super) struct TryOutcome {
    pub result: TargetResult,
    pub on_target: OutcomeOnTarget,
}

/// What the target still holds after a try.
pub(super) enum OutcomeOnTarget {
    Nothing,
    /// The target holds the outcome that the result was made from.
    Collected(Receipt),
    /// The target holds an outcome that could not be collected. The action may still be running.
    Outstanding(OutstandingTry),
}

impl From<TargetResult> for TryOutcome {
    fn from(result: TargetResult) -> Self {
        Self { result, on_target: OutcomeOnTarget::Nothing }
    }
}

/// Makes one try at an action on one target, or collects the outcome of an earlier try.
pub(super) struct Sender<'a> {
    dispatcher: &'a Dispatcher,
    target_action: &'a TargetAction<'a>,
    /// How long the action may run on the target.
    timeout: Option<Duration>,
    /// What is sent, or was sent by the try whose outcome is collected.
    request: Arc<Request>,
    /// How many actions are likely to follow on the target, the looks of guards included.
    upcoming_actions: usize,
}

impl<'a> Sender<'a> {
    pub fn new(target_action: &'a TargetAction<'a>, timeout: Option<Duration>) -> Self {
        let TargetAction { dispatcher, action, step, .. } = *target_action;
        let request = action.request.clone();
        let upcoming_actions = step.upcoming_actions.saturating_add(action.guards.len());
        Self { dispatcher, target_action, timeout, request, upcoming_actions }
    }

    /// Waits for a slot, and tries the action once. If connecting to the machine has failed `since`
    /// that time, it is not tried again.
    pub async fn send(mut self, since: Instant) -> TryOutcome {
        let TargetAction { dispatcher, action, step, target, .. } = *self.target_action;
        self.request = match compile::request_to_send(self.target_action, self.timeout).await {
            Ok(request) => request,
            Err(result) => return (*result).into(),
        };
        let _host_permit = match step.turn {
            Some(turn) => {
                let permit = dispatcher.links.enter(Queue::Host(target.name.clone()), 1).await;
                let label = action.label.clone();
                dispatcher.events.emit(Event::TargetBusy { target: turn.target.clone(), label });
                permit
            }
            None => None,
        };
        let _slot = dispatcher.links.slots.acquire().await;
        let started = Instant::now();
        let mut outcome = guard::send_unless_done(&self, self.target_action, since).await;
        outcome.result.duration = started.elapsed();
        outcome
    }

    /// Asks the target once for the outcome of an earlier try, and waits for that try if it is
    /// still running. Returns `None` if the run is interrupted first.
    pub async fn collect(&self, outstanding: &OutstandingTry) -> Option<Collection> {
        let collect = async {
            let _slot = self.dispatcher.links.slots.acquire().await;
            self.dispatcher.progress.borrow_mut().has_tried = true;
            let connection = self.connect(Instant::now()).await;
            self.request_outcome(connection, outstanding).await
        };
        tokio::select! {
            biased;
            () = self.dispatcher.interrupted(self.target_action.step.turn) => None,
            collection = collect => Some(collection),
        }
    }

    /// Runs another action that only looks, as the same user. It is not recorded, and is sent again
    /// if its link fails.
    pub async fn look(&self, action: &Action, mut since: Instant) -> TargetResult {
        let TargetAction { dispatcher, step, target, .. } = *self.target_action;
        let request = Request { action: action.clone(), run_as: self.request.run_as.clone() };
        let sender = Self { request: Arc::new(request), ..*self };
        for sends in 1.. {
            let connection = match sender.connect_to_send(since).await {
                Some(Ok(connection)) => connection,
                Some(Err(error)) => return self.target_action.failed(&error),
                None => break,
            };
            let result = match connection.send(None, self.timeout).await {
                Delivery::Finished(result) | Delivery::LinkLost(result) => result,
                Delivery::CannotKeep => self.target_action.failed(&never_started_error()),
            };
            if !result.failed_with(&[kind::CONNECT]) {
                dispatcher.links.reached.borrow_mut().insert(target.name.clone());
            }
            let is_lost = had_no_effect(&result) || result.failed_with(&[kind::OUTCOME_UNKNOWN]);
            if !is_lost || !self.may_send_again(sends) {
                return result;
            }
            dispatcher.sleep(step.turn, RECONNECT_PAUSE).await;
            since = Instant::now();
        }
        self.target_action.skipped()
    }

    /// Returns whether a link that has failed after this many sends is worth another.
    fn may_send_again(&self, sends: usize) -> bool {
        sends < MAX_SENDS
            && !self.reconnect_timeout().is_zero()
            && self.dispatcher.links.has_reached(self.target_action.target)
    }

    /// Sends the action, and sends it again for as long as it is known not to have started.
    pub async fn send_until_started(&self, since: Instant) -> TryOutcome {
        let mut upload_in_doubt = None;
        let outcome = self.send_repeatedly(since, &mut upload_in_doubt).await;
        let did_nothing = !outcome.result.was_sent() || had_no_effect(&outcome.result);
        upload_in_doubt.filter(|_| did_nothing).map_or(outcome, TryOutcome::from)
    }

    /// Returns the outcome of the last sending. If an earlier one was an upload that may be in
    /// place, its result is left in `upload_in_doubt`.
    async fn send_repeatedly(
        &self,
        mut since: Instant,
        upload_in_doubt: &mut Option<TargetResult>,
    ) -> TryOutcome {
        let target_action = self.target_action;
        let TargetAction { dispatcher, step, target, .. } = *target_action;
        let mut can_keep_outcome = true;
        let mut sends = 0;
        loop {
            let connection = match self.connect_to_send(since).await {
                Some(Ok(connection)) => connection,
                Some(Err(error)) => return target_action.failed(&error).into(),
                None => return target_action.skipped().into(),
            };
            let receipt = (can_keep_outcome && connection.keeps_outcomes()).then(Receipt::random);
            let container = connection.container_id().map(str::to_owned);
            if self.commit_intent(receipt.clone(), container.clone()).await.is_err() {
                return target_action.skipped().into();
            }
            sends += 1;
            let sent_at = dispatcher.journal.now();
            let delivery = connection.send(receipt.clone(), self.timeout).await;
            // Some transports log in only as they send, so a connection does not prove that the
            // target was reached. A target that has never been reached is not tried again.
            if !matches!(&delivery, Delivery::Finished(it) if it.failed_with(&[kind::CONNECT])) {
                dispatcher.links.reached.borrow_mut().insert(target.name.clone());
            }
            let may_send_again = self.may_send_again(sends);
            match (delivery, receipt) {
                (Delivery::CannotKeep, Some(_)) => can_keep_outcome = false,
                (Delivery::CannotKeep, None) => {
                    return target_action.failed(&never_started_error()).into();
                }
                (Delivery::Finished(result), _) if may_send_again && had_no_effect(&result) => {
                    dispatcher.sleep(step.turn, RECONNECT_PAUSE).await;
                    if result.action == ActionKind::Upload
                        && result.failed_with(&[kind::OUTCOME_UNKNOWN])
                    {
                        // The journal must not say that this one has had no effect.
                        *upload_in_doubt = Some(result);
                        since = Instant::now();
                        continue;
                    }
                }
                (Delivery::Finished(result), Some(receipt)) => {
                    return TryOutcome { result, on_target: OutcomeOnTarget::Collected(receipt) };
                }
                (Delivery::Finished(result) | Delivery::LinkLost(result), None) => {
                    return result.into();
                }
                (Delivery::LinkLost(result), Some(receipt)) => {
                    match self.recover(OutstandingTry { receipt, sent_at, container }, result).await
                    {
                        Some(outcome) => return outcome,
                        None if may_send_again => {}
                        None => return target_action.failed(&never_started_error()).into(),
                    }
                }
            }
            target_action.record_never_started();
            since = Instant::now();
        }
    }

    /// Connects, and confirms that the run still holds its locks. Returns `None` if the run is
    /// stopped before anything can be sent.
    async fn connect_to_send(&self, since: Instant) -> Option<Result<Box<dyn Connection>>> {
        let TargetAction { dispatcher, action, step, target, .. } = *self.target_action;
        // A step that waits has a loop of its own.
        let may_reconnect = || action.wait.is_none() && dispatcher.links.has_reached(target);
        let connect = async {
            // These log out, after which the target could not be told to forget earlier outcomes.
            if matches!(action.kind(), ActionKind::Reconnect | ActionKind::Probe) {
                let _ = dispatcher.sync().await;
            }
            let connection = match self.connect(since).await {
                Err(error) if may_reconnect() && error.is_link_failure() => {
                    self.report_lost_link();
                    let reconnect = async || self.connect(Instant::now()).await;
                    with_reconnects(self.reconnect_timeout(), reconnect).await
                }
                connection => connection,
            };
            if !step.turn.is_some_and(RolloutTarget::has_started)
                && let Err(error) = dispatcher.locks.confirm(self.reconnect_timeout()).await
            {
                dispatcher.stop(None, error);
            }
            connection
        };
        if dispatcher.stops.must_stop(step.turn) {
            return None;
        }
        dispatcher.progress.borrow_mut().has_tried = true;
        let connection = tokio::select! {
            biased;
            () = dispatcher.interrupted(step.turn) => return None,
            connection = connect => connection,
        };
        (connection.is_err() || !dispatcher.stops.must_stop(step.turn)).then_some(connection)
    }

    async fn connect(&self, since: Instant) -> Result<Box<dyn Connection>> {
        let TargetAction { dispatcher, step, target, .. } = *self.target_action;
        if let Some(error) = new_hosts::scan_error(dispatcher, step, target, since) {
            return Err(error);
        }
        let request = dispatcher.predicted_changes.borrow().request_for(&self.request, target);
        let upcoming_actions = self.upcoming_actions;
        let options = ConnectOptions { request, target: target.clone(), since, upcoming_actions };
        dispatcher.executor().connect(options).await
    }

    /// Writes to the journal that the action is about to be sent, and waits until that is on the
    /// disk. If this fails, the action must not be sent.
    async fn commit_intent(
        &self,
        receipt: Option<Receipt>,
        container: Option<String>,
    ) -> Result<()> {
        let target_action = self.target_action;
        let TargetAction { dispatcher, action, step, key, .. } = *target_action;
        dispatcher.deferred.borrow_mut().write_caught_failures_before(step);
        if dispatcher.has_journal() {
            let kept = |receipt| KeptOutcome {
                receipt,
                location: target_action.outcome_location(),
                container: container.clone(),
            };
            dispatcher.record(&Record::Intent {
                key: key.clone(),
                label: action.label.clone(),
                arguments: replay::digest(target_action),
                repeatable: action.is_repeatable(),
                kept: receipt.map(kept),
                dependencies: Some(replay::current_dependencies(target_action, container)),
            });
        }
        dispatcher.progress.borrow_mut().has_written_intent = true;
        step.turn.inspect(|turn| turn.mark_started());
        dispatcher.sync().await
    }

    /// Connects again after the link has failed, and collects the try's outcome. If that cannot be
    /// had, the result is `fallback` with the reason added. Returns `None` if the action never
    /// started.
    async fn recover(
        &self,
        outstanding: OutstandingTry,
        fallback: TargetResult,
    ) -> Option<TryOutcome> {
        let interrupt = &self.dispatcher.context().interrupt;
        // To notice that a worker is lost may have taken all of the action's time.
        let is_in_pool = self.target_action.target.pool_name().is_some();
        let least_time = if is_in_pool { MIN_COLLECT_TIMEOUT } else { Duration::ZERO };
        let new_deadline = || {
            let time_left = self.time_left(&outstanding).unwrap_or(Duration::MAX).max(least_time);
            Instant::now() + self.reconnect_timeout().min(time_left)
        };
        let mut deadline = new_deadline();
        self.report_lost_link();
        while Instant::now() < deadline && !interrupt.is_ending() {
            let connection = tokio::select! {
                biased;
                () = interrupt.ending() => break,
                connection = self.connect(Instant::now()) => connection,
            };
            let connected_at = Instant::now();
            match self.request_outcome(connection, &outstanding).await {
                Collection::Finished(result) => {
                    let on_target = OutcomeOnTarget::Collected(outstanding.receipt);
                    return Some(TryOutcome { result, on_target });
                }
                Collection::NeverStarted => return None,
                Collection::Unknown(reason) => return Some(with_reason(fallback, &reason).into()),
                Collection::LinkLost(error) if is_refused_login(&error) => break,
                // A link that held for a while, and has failed anew, is waited for anew.
                Collection::LinkLost(_) if connected_at.elapsed() > MIN_COLLECT_TIMEOUT => {
                    deadline = new_deadline();
                }
                Collection::LinkLost(_) => sleep(RECONNECT_PAUSE).await,
            }
        }
        let reason =
            "the target keeps its outcome for 20 hours, and `volley plan resume` collects it";
        Some(TryOutcome {
            result: with_reason(fallback, reason),
            on_target: OutcomeOnTarget::Outstanding(outstanding),
        })
    }

    async fn request_outcome(
        &self,
        connection: Result<Box<dyn Connection>>,
        outstanding: &OutstandingTry,
    ) -> Collection {
        let timeout = self.time_left(outstanding).map(|left| left.max(MIN_COLLECT_TIMEOUT));
        match connection {
            Ok(connection) if connection.container_id() != outstanding.container.as_deref() => {
                Collection::Unknown("the container has been replaced by another of its name".into())
            }
            Ok(connection) if connection.keeps_outcomes() => {
                connection
                    .collect(outstanding.receipt.clone(), self.age(outstanding), timeout)
                    .await
            }
            Ok(_) => Collection::Unknown("the target cannot be asked for it".into()),
            Err(error) => Collection::LinkLost(error),
        }
    }

    /// Returns how long ago the try was sent, by the wall clock, which also runs while the
    /// workstation sleeps.
    fn age(&self, outstanding: &OutstandingTry) -> Duration {
        Duration::from_millis(self.dispatcher.journal.now().saturating_sub(outstanding.sent_at))
    }

    /// Returns how much of its timeout the try has left, if it has a timeout.
    fn time_left(&self, outstanding: &OutstandingTry) -> Option<Duration> {
        self.timeout.map(|timeout| timeout.saturating_sub(self.age(outstanding)))
    }

    fn reconnect_timeout(&self) -> Duration {
        self.dispatcher.context().limits.reconnect_timeout
    }

    fn report_lost_link(&self) {
        let seconds = self.reconnect_timeout().as_secs_f64();
        if seconds > 0.0 {
            let name = &self.target_action.target.name;
            let text = format!("The link to {name} has failed. Trying again for {seconds} sec...");
            self.dispatcher.events.emit(Event::Notice(text));
        }
    }
}

/// Repeats `operation` for as long as it fails because of the link, until `timeout` has passed.
pub(super) async fn with_reconnects<T>(
    timeout: Duration,
    operation: impl AsyncFn() -> Result<T>,
) -> Result<T> {
    let deadline = Instant::now() + timeout;
    loop {
        match operation().await {
            Err(error) if error.is_link_failure() && Instant::now() < deadline => {
                sleep(RECONNECT_PAUSE).await;
            }
            outcome => return outcome,
        }
    }
}

/// Returns whether the target has refused the login or sudo. To try that again and again could
/// lock the account.
fn is_refused_login(error: &Error) -> bool {
    error.kind == kind::ESCALATE || (error.kind == kind::CONNECT && !error.is_link_failure())
}

/// Returns whether the link failed at a point where the action is known to have done nothing, or
/// during a transfer, which can simply be made again.
fn had_no_effect(result: &TargetResult) -> bool {
    let has_code = |code| result.error().is_some_and(|error| error["issue_code"] == code);
    let is_transfer = matches!(result.action, ActionKind::Upload | ActionKind::Download);
    (result.failed_with(&[kind::CONNECT]) && has_code("CONNECT_ERROR"))
        || (result.failed_with(&[kind::TASK_FILE]) && has_code("TRANSFER_ERROR"))
        || (result.failed_with(&[kind::OUTCOME_UNKNOWN]) && is_transfer)
}

fn never_started_error() -> Error {
    Error::new(kind::CONNECT, "Nothing was run: the link failed before the step could start")
        .code("CONNECT_ERROR")
        .hint("check the link to the target, and run again")
}

/// Appends `reason` to the message of a result whose outcome is unknown.
fn with_reason(mut result: TargetResult, reason: &str) -> TargetResult {
    if let Some(msg) = result.value.get_mut("_error").and_then(|error| error.get_mut("msg")) {
        let sentence = msg.as_str().unwrap_or_default().trim_end_matches('.');
        *msg = format!("{sentence}; {reason}").into();
    }
    result
}
