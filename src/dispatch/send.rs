//! Gets one action to its target, and its outcome back, over a link that may fail.
//!
//! An action's intent is on the disk before it is sent. It is sent a second time only once it is
//! certain that the first had no effect, or if it is a transfer, which is safe to repeat.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep};

use super::perform::TargetAction;
use super::{Dispatcher, RolloutTarget};
use crate::exec::{Collection, ConnectOptions, Connection, Delivery};
use crate::journal::{KeptOutcome, Record};
use crate::model::{
    ActionKind, Error, Event, Receipt, Result, StepPath, Target, TargetResult, kind,
};

/// The pause between two tries at reaching a target again.
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
/// How often an action is sent, if each time the link fails before it has any effect.
const MAX_SENDINGS: usize = 4;
/// The least time that is allowed for fetching an outcome, even past the action's timeout.
const SHORTEST_COLLECTION: Duration = Duration::from_secs(10);

/// What the dispatcher knows of its targets' connections.
pub(super) struct Links {
    /// There is one for each action that may be running at once.
    slots: Semaphore,
    queues: RefCell<HashMap<Queue, Arc<Semaphore>>>,
    /// The targets that have taken an action, and are therefore waited for when their link fails.
    reached: RefCell<HashSet<String>>,
    /// The outcomes that their targets may forget once the journal is synced up to this line.
    releases: RefCell<Vec<(u64, Arc<Target>, Receipt)>>,
}

/// What the targets of a rollout may have to wait for.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Queue {
    /// A step with a `concurrency` of its own.
    Step(StepPath),
    /// A host, which takes one action at a time.
    Host(String),
}

/// An action that has been sent, and whose outcome its target is keeping.
#[derive(Clone)]
pub(super) struct Outstanding {
    pub receipt: Receipt,
    /// In milliseconds since 1970.
    pub sent_at: u64,
}

/// What came of one try at an action.
pub(super) struct Answer {
    pub result: TargetResult,
    pub on_target: OutcomeOnTarget,
}

/// What the target still holds after a try.
pub(super) enum OutcomeOnTarget {
    Nothing,
    /// The outcome that the result tells of.
    Collected(Receipt),
    /// An outcome that could not be fetched. The action may still be running.
    Outstanding(Outstanding),
}

impl From<TargetResult> for Answer {
    fn from(result: TargetResult) -> Self {
        Self { result, on_target: OutcomeOnTarget::Nothing }
    }
}

impl Links {
    pub fn new(concurrency: usize) -> Self {
        Self {
            slots: Semaphore::new(concurrency),
            queues: RefCell::default(),
            reached: RefCell::default(),
            releases: RefCell::default(),
        }
    }

    /// Waits until fewer than `at_once` are in the queue's step, or on its host.
    pub async fn enter(&self, queue: Queue, at_once: usize) -> Option<OwnedSemaphorePermit> {
        let new = || Arc::new(Semaphore::new(at_once));
        let places = self.queues.borrow_mut().entry(queue).or_insert_with(new).clone();
        places.acquire_owned().await.ok()
    }
}

impl Dispatcher {
    /// Tries the action once. If connecting to the machine has failed `since` then, that is not
    /// tried again.
    pub(super) async fn send(
        &self,
        target_action: &TargetAction<'_>,
        since: Instant,
        timeout: Option<Duration>,
    ) -> Answer {
        let TargetAction { action, step, target, .. } = *target_action;
        let _host = match step.turn {
            Some(turn) => {
                let place = self.links.enter(Queue::Host(target.name.clone()), 1).await;
                let doing = action.label.clone();
                self.events.emit(Event::TargetBusy { target: turn.target.clone(), doing });
                place
            }
            None => None,
        };
        let _slot = self.links.slots.acquire().await;
        let started = Instant::now();
        let mut answer = self.send_until_started(target_action, since, timeout).await;
        answer.result.duration = started.elapsed();
        answer
    }

    async fn send_until_started(
        &self,
        target_action: &TargetAction<'_>,
        mut since: Instant,
        timeout: Option<Duration>,
    ) -> Answer {
        let mut can_keep = true;
        let mut sendings = 0;
        loop {
            let connection = match self.connect_to_send(target_action, since).await {
                Some(Ok(connection)) => connection,
                Some(Err(error)) => return target_action.failed(&error).into(),
                None => return target_action.skipped().into(),
            };
            let receipt = (can_keep && connection.keeps_outcomes()).then(Receipt::random);
            if self.commit_intent(target_action, receipt.clone()).await.is_err() {
                return target_action.skipped().into();
            }
            sendings += 1;
            let sent_at = self.journal.now();
            let delivery = connection.send(receipt.clone(), timeout).await;
            // Some transports log in only as they send, so a connection does not prove that the
            // target was reached. A target that has never been reached is not tried again.
            if !matches!(&delivery, Delivery::Finished(it) if it.failed_with(&[kind::CONNECT])) {
                self.links.reached.borrow_mut().insert(target_action.target.name.clone());
            }
            let may_send_again = sendings < MAX_SENDINGS
                && !self.reconnect_timeout().is_zero()
                && self.links.reached.borrow().contains(&target_action.target.name);
            match (delivery, receipt) {
                (Delivery::CannotKeep, Some(_)) => can_keep = false,
                (Delivery::CannotKeep, None) => {
                    return target_action.failed(&never_started()).into();
                }
                (Delivery::Finished(result), _) if may_send_again && had_no_effect(&result) => {
                    self.sleep(target_action.step.turn, RECONNECT_PAUSE).await;
                }
                (Delivery::Finished(result), receipt) => {
                    return Answer {
                        result,
                        on_target: receipt
                            .map_or(OutcomeOnTarget::Nothing, OutcomeOnTarget::Collected),
                    };
                }
                (Delivery::LinkLost(result), None) => return result.into(),
                (Delivery::LinkLost(result), Some(receipt)) => {
                    let outstanding = Outstanding { receipt, sent_at };
                    match self.recover(target_action, outstanding, timeout, result).await {
                        Some(answer) => return answer,
                        None if may_send_again => {}
                        None => return target_action.failed(&never_started()).into(),
                    }
                }
            }
            self.write(&Record::NeverStarted { key: target_action.key.clone() });
            since = Instant::now();
        }
    }

    /// Gives `None` if the run is stopped before anything can be sent.
    async fn connect_to_send(
        &self,
        target_action: &TargetAction<'_>,
        since: Instant,
    ) -> Option<Result<Box<dyn Connection>>> {
        let TargetAction { action, step, target, .. } = *target_action;
        // A step that waits has a loop of its own.
        let is_patient =
            action.wait.is_none() && self.links.reached.borrow().contains(&target.name);
        let connect = async {
            // These log out, after which the target could not be told to forget earlier outcomes.
            if matches!(action.kind(), ActionKind::Reconnect | ActionKind::Probe) {
                let _ = self.sync().await;
            }
            let connection = match self.connect(target_action, since).await {
                Err(error) if is_patient && is_link_failure(&error) => {
                    self.announce_lost_link(target);
                    let again = async || self.connect(target_action, Instant::now()).await;
                    self.with_reconnects(again).await
                }
                connected => connected,
            };
            if !step.turn.is_some_and(RolloutTarget::has_started)
                && let Err(error) = self.confirm_locks().await
            {
                self.stop(None, error);
            }
            connection
        };
        if self.must_stop(step.turn) {
            return None;
        }
        self.progress.borrow_mut().has_tried = true;
        let connected = tokio::select! {
            biased;
            () = self.interrupted(step.turn) => return None,
            connected = connect => connected,
        };
        (connected.is_err() || !self.must_stop(step.turn)).then_some(connected)
    }

    async fn connect(
        &self,
        target_action: &TargetAction<'_>,
        since: Instant,
    ) -> Result<Box<dyn Connection>> {
        let options = ConnectOptions {
            request: self
                .foreseen
                .borrow()
                .added_to(&target_action.action.request, target_action.target),
            target: target_action.target.clone(),
            since,
            upcoming_actions: target_action.step.upcoming_actions,
        };
        self.setup.executor.connect(options).await
    }

    /// Tries again for as long as the link is to blame, up to `--reconnect-timeout`.
    pub(super) async fn with_reconnects<T>(
        &self,
        attempt: impl AsyncFn() -> Result<T>,
    ) -> Result<T> {
        let deadline = Instant::now() + self.reconnect_timeout();
        loop {
            match attempt().await {
                Err(error) if is_link_failure(&error) && Instant::now() < deadline => {
                    sleep(RECONNECT_PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn commit_intent(
        &self,
        target_action: &TargetAction<'_>,
        receipt: Option<Receipt>,
    ) -> Result<()> {
        let TargetAction { action, step, key, .. } = *target_action;
        self.flush_caught_failures(step);
        if self.has_journal() {
            self.write(&Record::Intent {
                key: key.clone(),
                label: action.label.clone(),
                arguments: self.digest(target_action),
                repeatable: action.is_repeatable(),
                kept: receipt.map(|receipt| KeptOutcome { receipt, place: target_action.place() }),
                rests_on: Some(self.dependencies(target_action)),
            });
        }
        self.progress.borrow_mut().has_written_intent = true;
        step.turn.inspect(|turn| turn.mark_started());
        self.sync().await
    }

    /// Goes after the outcome of an action whose link has failed. `unknown` is what to report if
    /// it cannot be had. Gives `None` if the action never started.
    async fn recover(
        &self,
        target_action: &TargetAction<'_>,
        outstanding: Outstanding,
        timeout: Option<Duration>,
        unknown: TargetResult,
    ) -> Option<Answer> {
        let remaining = || timeout.map(|timeout| timeout.saturating_sub(self.age(&outstanding)));
        let patience = || self.reconnect_timeout().min(remaining().unwrap_or(Duration::MAX));
        let mut deadline = Instant::now() + patience();
        self.announce_lost_link(target_action.target);
        while Instant::now() < deadline && !self.setup.context.interrupt.is_ending() {
            let asked = Instant::now();
            let connection = tokio::select! {
                biased;
                () = self.setup.context.interrupt.ending() => break,
                connection = self.connect(target_action, asked) => connection,
            };
            let connected = Instant::now();
            match self.ask(connection, &outstanding, timeout).await {
                Collection::Finished(result) => {
                    return Some(Answer {
                        result,
                        on_target: OutcomeOnTarget::Collected(outstanding.receipt),
                    });
                }
                Collection::NeverStarted => return None,
                Collection::Unknown(why) => return Some(explained(unknown, &why).into()),
                Collection::LinkLost(error) if is_refused_login(&error) => break,
                // A link that held for a while, and has failed anew, is waited for anew.
                Collection::LinkLost(_) if connected.elapsed() > SHORTEST_COLLECTION => {
                    deadline = Instant::now() + patience();
                }
                Collection::LinkLost(_) => sleep(RECONNECT_PAUSE).await,
            }
        }
        let why = "the target keeps its outcome for 20 hours, and `volley plan resume` collects it";
        Some(Answer {
            result: explained(unknown, why),
            on_target: OutcomeOnTarget::Outstanding(outstanding),
        })
    }

    /// Asks the target once for the outcome of an earlier try, and waits for that if it is still
    /// running. Gives `None` if the run is interrupted first.
    pub(super) async fn collect(
        &self,
        target_action: &TargetAction<'_>,
        outstanding: &Outstanding,
        timeout: Option<Duration>,
    ) -> Option<Collection> {
        let collect = async {
            let _slot = self.links.slots.acquire().await;
            self.progress.borrow_mut().has_tried = true;
            let connection = self.connect(target_action, Instant::now()).await;
            self.ask(connection, outstanding, timeout).await
        };
        tokio::select! {
            biased;
            () = self.interrupted(target_action.step.turn) => None,
            collection = collect => Some(collection),
        }
    }

    async fn ask(
        &self,
        connection: Result<Box<dyn Connection>>,
        outstanding: &Outstanding,
        timeout: Option<Duration>,
    ) -> Collection {
        let age = self.age(outstanding);
        let timeout = timeout.map(|it| it.saturating_sub(age).max(SHORTEST_COLLECTION));
        match connection {
            Ok(connection) if connection.keeps_outcomes() => {
                connection.collect(outstanding.receipt.clone(), age, timeout).await
            }
            Ok(_) => Collection::Unknown("the target cannot be asked for it".into()),
            Err(error) => Collection::LinkLost(error),
        }
    }

    /// By the wall clock, which also runs while the workstation sleeps.
    fn age(&self, outstanding: &Outstanding) -> Duration {
        Duration::from_millis(self.journal.now().saturating_sub(outstanding.sent_at))
    }

    /// Lets the target forget an outcome, once the record that has just been written is synced.
    pub(super) fn release_when_synced(&self, target: &Arc<Target>, receipt: Receipt) {
        self.links.releases.borrow_mut().push((self.journal.lines(), target.clone(), receipt));
    }

    /// Returns once all that has been written is on the disk.
    pub(super) async fn sync(&self) -> Result<()> {
        self.journal.sync().await?;
        let mut releases = self.links.releases.borrow_mut();
        let synced = releases.partition_point(|(line, ..)| *line <= self.journal.synced_lines());
        for (_, target, receipt) in releases.drain(..synced) {
            self.setup.executor.release(&target, &receipt);
        }
        Ok(())
    }

    fn reconnect_timeout(&self) -> Duration {
        self.setup.context.limits.reconnect_timeout
    }

    fn announce_lost_link(&self, target: &Target) {
        let seconds = self.reconnect_timeout().as_secs_f64();
        if seconds > 0.0 {
            let name = &target.name;
            let text = format!("The link to {name} has failed. Trying again for {seconds} sec...");
            self.events.emit(Event::Notice(text));
        }
    }
}

/// Whether the network or the host may yet come back. A refused login or host key will not.
fn is_link_failure(error: &Error) -> bool {
    error.kind == kind::CONNECT && error.issue_code.as_deref() == Some("CONNECT_ERROR")
}

/// Trying such a login again and again could lock the account.
fn is_refused_login(error: &Error) -> bool {
    error.kind == kind::ESCALATE || (error.kind == kind::CONNECT && !is_link_failure(error))
}

/// Whether the link failed at a point where the action is known to have done nothing, or where it
/// was a transfer, which can simply be made again.
fn had_no_effect(result: &TargetResult) -> bool {
    let has_code = |code| result.error().is_some_and(|error| error["issue_code"] == code);
    let is_transfer = matches!(result.action, ActionKind::Upload | ActionKind::Download);
    (result.failed_with(&[kind::CONNECT]) && has_code("CONNECT_ERROR"))
        || (result.failed_with(&[kind::TASK_FILE]) && has_code("TRANSFER_ERROR"))
        || (result.failed_with(&[kind::OUTCOME_UNKNOWN]) && is_transfer)
}

fn never_started() -> Error {
    Error::new(kind::CONNECT, "Nothing was run: the link failed before the step could start")
        .code("CONNECT_ERROR")
        .hint("check the link to the target, and run again")
}

/// Adds to the message of a result whose outcome is unknown.
fn explained(mut result: TargetResult, why: &str) -> TargetResult {
    if let Some(msg) = result.value.get_mut("_error").and_then(|error| error.get_mut("msg")) {
        *msg = format!("{}; {why}", msg.as_str().unwrap_or_default().trim_end_matches('.')).into();
    }
    result
}
