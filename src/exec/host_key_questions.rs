//! Decides when the operator is asked about the keys of new SSH hosts.
//!
//! A question covers the targets of every step and rollout that is under way. It comes before a
//! step if known_hosts has nothing for one of its targets. Otherwise it comes when a connection
//! meets an unknown key, as that of a host which has only just come up. With no terminal, nothing
//! is looked up, scanned or asked.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::{JoinSet, yield_now};
use tokio::time::{Instant, timeout};

use super::{Limits, RunContext, ScanFailure};
use crate::model::{Event, NewHostKey, Result, Target, foreground_terminal};
use crate::transport::NewHosts;

/// This leaves time to compare many fingerprints, and still ends a job that has a terminal but
/// nobody at it.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(600);
/// How many hosts are scanned at once even under a lower `--concurrency`, so that those which are
/// down are waited for together.
const MIN_SCAN_WIDTH: usize = 256;
/// The operator is told of a scan that takes longer than this.
const SLOW_SCAN: Duration = Duration::from_secs(2);

/// The questions of one run about host keys.
pub struct HostKeyQuestions {
    hosts: NewHosts,
    context: RunContext,
    /// The targets of each step. Those of a step that has ended can no longer be upgraded.
    expected: Mutex<Vec<Weak<[Arc<Target>]>>>,
    /// This is locked from the start of a scan until the answer has been carried out.
    asking: tokio::sync::Mutex<()>,
    /// When the operator last accepted a key.
    last_accepted: Mutex<Option<Instant>>,
    /// Whether a question has gone unanswered, after which no more are asked.
    is_operator_absent: AtomicBool,
    /// The targets that a scan could not reach, and that have not been connected to since.
    failures: Mutex<HashMap<String, ScanFailure>>,
}

impl HostKeyQuestions {
    pub fn new(hosts: NewHosts, context: RunContext) -> Self {
        Self {
            hosts,
            context,
            expected: Mutex::default(),
            asking: tokio::sync::Mutex::default(),
            last_accepted: Mutex::default(),
            is_operator_absent: AtomicBool::new(false),
            failures: Mutex::default(),
        }
    }

    pub fn never_ask(&self) {
        self.is_operator_absent.store(true, Relaxed);
    }

    /// Includes these targets in any question, for as long as the caller keeps the list.
    pub fn expect(&self, targets: &Arc<[Arc<Target>]>) {
        let mut expected = lock(&self.expected);
        if expected.len() == expected.capacity() {
            expected.retain(|targets| targets.strong_count() > 0);
        }
        expected.push(Arc::downgrade(targets));
    }

    /// Asks if any of these targets is new, and returns once the answer has been carried out. An
    /// interrupt ends the wait.
    pub async fn ask_if_new(&self, targets: &[Arc<Target>]) {
        let has_new = || self.can_ask() && targets.iter().any(|it| self.hosts.is_new(it));
        if !has_new() {
            return;
        }
        let ask = async {
            let _guard = self.asking.lock().await;
            // Blocks that start side by side get the chance to name their targets too.
            yield_now().await;
            // A question that was open meanwhile may have covered these targets.
            if has_new() {
                while self.scan_and_ask(targets).await {}
            }
        };
        tokio::select! {
            biased;
            () = self.context.interrupt.stopping() => {}
            () = ask => {}
        }
    }

    /// Calls `connect`. If that meets an unknown key, asks, and calls it again if the operator has
    /// accepted any key since `since`. It is given the time before which a failure is out of date.
    pub async fn connect<T>(
        &self,
        target: &Arc<Target>,
        mut since: Instant,
        connect: impl AsyncFn(Instant) -> Result<T>,
    ) -> Result<T> {
        loop {
            match connect(since).await {
                Err(error) if error.issue_code.as_deref() == Some("HOST_KEY_ERROR") => {
                    Box::pin(self.ask_if_new(std::slice::from_ref(target))).await;
                    if lock(&self.last_accepted).is_none_or(|time| time <= since) {
                        return Err(error);
                    }
                    since = Instant::now();
                }
                outcome => return outcome,
            }
        }
    }

    pub fn take_failure(&self, target: &Target) -> Option<ScanFailure> {
        lock(&self.failures).remove(&target.name)
    }

    fn can_ask(&self) -> bool {
        !self.is_operator_absent.load(Relaxed) && foreground_terminal().is_some()
    }

    /// Asks one question about `own_targets` and all that are expected. Returns whether the answer
    /// may have brought further hosts into view.
    async fn scan_and_ask(&self, own_targets: &[Arc<Target>]) -> bool {
        let mut targets = Vec::new();
        let mut names = HashSet::new();
        // Further steps may begin during a scan.
        loop {
            let expected = Vec::from_iter(lock(&self.expected).iter().filter_map(Weak::upgrade));
            let all = expected.iter().flat_map(|list| list.iter()).chain(own_targets);
            let added = Vec::from_iter(all.filter(|it| names.insert(it.name.clone())).cloned());
            if added.is_empty() {
                break;
            }
            self.scan(&added).await;
            targets.extend(added);
        }
        let offer = self.hosts.offer(&targets);
        if offer.is_empty() {
            return false;
        }
        let answer = self.hosts.with_operator(self.ask(offer.describe())).await.flatten();
        self.is_operator_absent.store(answer.is_none(), Relaxed);
        let accepted = answer.unwrap_or_default();
        self.hosts.decide(&offer, &accepted);
        if !accepted.is_empty() {
            *lock(&self.last_accepted) = Some(Instant::now());
        }
        !accepted.is_empty() && offer.has_jump_host()
    }

    /// Scans the targets, apart from those that the last scan has waited for in vain.
    async fn scan(&self, targets: &[Arc<Target>]) {
        let limits = self.context.limits;
        let wanted_concurrency = limits.wanted_concurrency.max(MIN_SCAN_WIDTH);
        let width = Limits { wanted_concurrency, ..limits }.concurrency();
        let untried = targets.iter().filter(|it| !lock(&self.failures).contains_key(&it.name));
        let mut scan = pin!(self.hosts.scan(untried, width, limits.concurrency()));
        let errors = match timeout(SLOW_SCAN, &mut scan).await {
            Ok(errors) => errors,
            Err(_) => {
                self.context.events.emit(Event::Notice("Fetching the keys of new hosts...".into()));
                scan.await
            }
        };
        for (target, error) in errors {
            let failure = ScanFailure { error, time: Instant::now() };
            lock(&self.failures).insert(target.name.clone(), failure);
        }
    }

    /// Returns the fingerprints that the operator accepts, or `None` if there is no answer.
    async fn ask(&self, keys: Vec<NewHostKey>) -> Option<Vec<String>> {
        let (answer, answered) = oneshot::channel();
        let interrupt = self.context.interrupt.clone();
        // The console prints nothing else during the question, which can hold up this thread. A
        // task of its own can still withdraw the question, by dropping the receiver.
        let mut waiting = JoinSet::new();
        waiting.spawn(async move {
            tokio::select! {
                biased;
                () = interrupt.stopping() => None,
                answer = timeout(ANSWER_TIMEOUT, answered) => answer.ok()?.ok(),
            }
        });
        self.context.events.emit(Event::HostKeyQuestion { keys, answer });
        waiting.join_next().await?.ok()?
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
