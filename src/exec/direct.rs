//! The executor that reaches targets from this machine, over connections that it keeps.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::{Instrument, debug_span};

use super::host_key_questions::HostKeyQuestions;
use super::kept::{OutcomeStores, UnresolvedReason};
use super::pool::Pool;
use super::powershell::DeferredReleases;
use super::puppetdb::PendingCommand;
use super::release::Releases;
use super::{
    Action, Collection, ConnectOptions, Connection, Delivery, DownloadRecording, Executor,
    Interrupt, LockAttempt, LockTickets, RunContext, ScanFailure, lock, session,
};
use crate::model::{
    ActionKind, Error, Events, Receipt, Result, ResultOrigin, Target, TargetResult, Workstation,
    kind,
};
use crate::transport::{self, AllowList, Connector};

/// The options of a run that affect how each action is carried out.
#[derive(Clone, Deserialize, Serialize)]
pub struct Settings {
    /// How many bytes of each output stream are kept.
    pub max_output: usize,
    /// Whether output is shown line by line as it comes.
    pub stream: bool,
    /// Whether the `interpreters` option applies to scripts as well as to tasks.
    pub script_interpreter: bool,
    /// Whether a target may get more than one action.
    pub is_plan: bool,
}

/// The `Executor` that connects to real targets from this machine.
pub struct DirectExecutor(Arc<ExecutorContext>);

/// The state that the tokio tasks of all actions share.
pub(super) struct ExecutorContext {
    pub settings: Settings,
    pub pool: Pool,
    host_key_questions: HostKeyQuestions,
    pub events: Events,
    pub interrupt: Interrupt,
    pub outcome_stores: OutcomeStores,
    /// The releases of POSIX targets, and of PowerShell ones.
    pub releases: Releases,
    pub deferred_releases: DeferredReleases,
}

/// What the task of an action reports once it has connected.
pub(super) struct Connected {
    pub keeps_outcomes: bool,
    pub container_id: Option<String>,
}

/// What the task of an action is told to do once it has connected.
pub(super) struct Instruction {
    pub purpose: Purpose,
    pub timeout: Option<Duration>,
}

/// Whether an action is sent now, or was sent earlier and has its outcome collected.
pub(super) enum Purpose {
    Send(Option<Receipt>),
    /// The action is a download, which is sent now and recorded.
    Record(DownloadRecording),
    Collect {
        receipt: Receipt,
        age: Duration,
    },
}

/// What the task of an action returns.
pub(super) struct ActionReport {
    pub result: TargetResult,
    /// If this is set, `result` is not the action's own outcome.
    pub unresolved: Option<UnresolvedReason>,
}

/// The handle of one action's tokio task, which has connected and waits for its instruction. With a
/// task of its own, an action keeps its deadline and can use another core, whatever the caller
/// does.
struct DirectConnection {
    task: JoinSet<Result<ActionReport>>,
    instruction: oneshot::Sender<Instruction>,
    connected: Connected,
    target: Arc<Target>,
    kind: ActionKind,
}

impl DirectExecutor {
    pub fn new(settings: Settings, workstation: Arc<Workstation>, context: &RunContext) -> Self {
        Self::with_allowed(settings, workstation, None, context)
    }

    /// Makes the executor of a worker, which reaches only what is `allowed`, and asks nobody about
    /// host keys.
    pub fn for_worker(
        settings: Settings,
        workstation: Arc<Workstation>,
        allowed: Arc<AllowList>,
        context: &RunContext,
    ) -> Self {
        let executor = Self::with_allowed(settings, workstation, Some(allowed), context);
        executor.0.host_key_questions.never_ask();
        executor
    }

    fn with_allowed(
        settings: Settings,
        workstation: Arc<Workstation>,
        allowed: Option<Arc<AllowList>>,
        context: &RunContext,
    ) -> Self {
        let RunContext { events, interrupt, limits } = context.clone();
        // Outside a plan, only the machine of remote targets is used again.
        let max_idle = if settings.is_plan {
            limits.idle_files()
        } else {
            limits.idle_files().min(limits.concurrency())
        };
        let connector = Connector::new(workstation, allowed, events.clone());
        let host_key_questions = HostKeyQuestions::new(connector.new_hosts(), context.clone());
        let pool = Pool::new(connector, max_idle, events.clone());
        Self(Arc::new(ExecutorContext {
            settings,
            pool,
            host_key_questions,
            events,
            interrupt,
            outcome_stores: OutcomeStores::default(),
            releases: Releases::default(),
            deferred_releases: DeferredReleases::default(),
        }))
    }

    /// Starts the action's task, and waits until it has connected.
    async fn start(&self, options: ConnectOptions) -> Result<Box<dyn Connection>> {
        let target = options.target.clone();
        let kind = options.request.action.kind();
        let (connected, has_connected) = oneshot::channel();
        let (instruction, instructed) = oneshot::channel();
        let executor = self.0.clone();
        let mut task = JoinSet::new();
        let perform = async move {
            Box::pin(session::perform(&executor, options, connected, instructed)).await
        };
        task.spawn(perform.instrument(debug_span!("target", name = %target.name)));
        if let Ok(connected) = has_connected.await {
            return Ok(Box::new(DirectConnection { task, instruction, connected, target, kind }));
        }
        Err(match task.join_next().await {
            Some(Ok(Err(error))) => error,
            _ => internal_failure(),
        })
    }
}

impl Executor for DirectExecutor {
    fn connect(&self, options: ConnectOptions) -> LocalBoxFuture<'_, Result<Box<dyn Connection>>> {
        let target = options.target.clone();
        if let Action::PuppetDbCommand(command) = &options.request.action {
            let interrupt = self.0.interrupt.clone();
            let pending = PendingCommand { command: command.clone(), target, interrupt };
            return Box::pin(async { Ok(Box::new(pending) as Box<dyn Connection>) });
        }
        Box::pin(async move {
            let start = async |since| self.start(ConnectOptions { since, ..options.clone() }).await;
            self.0.host_key_questions.connect(&target, options.since, start).await
        })
    }

    fn expect_targets(&self, targets: &Arc<[Arc<Target>]>) {
        self.0.host_key_questions.expect(targets);
    }

    fn ask_about_new_hosts<'a>(&'a self, targets: &'a [Arc<Target>]) -> LocalBoxFuture<'a, ()> {
        Box::pin(self.0.host_key_questions.ask_if_new(targets))
    }

    fn take_scan_failure(&self, target: &Target) -> Option<ScanFailure> {
        self.0.host_key_questions.take_failure(target)
    }

    fn release(&self, _target: &Arc<Target>, receipt: &Receipt) {
        self.0.releases.release(receipt);
        self.0.deferred_releases.release(&self.0, receipt);
    }

    fn lock<'a>(
        &'a self,
        host: &'a Arc<Target>,
        name: &'a str,
        holder: &'a str,
    ) -> LocalBoxFuture<'a, Result<LockAttempt>> {
        self.take_over_lock(host, name, holder, LockTickets::default())
    }

    fn take_over_lock<'a>(
        &'a self,
        host: &'a Arc<Target>,
        name: &'a str,
        holder: &'a str,
        tickets: LockTickets,
    ) -> LocalBoxFuture<'a, Result<LockAttempt>> {
        let span = debug_span!("target", name = %host.name);
        let lock = async move |_| lock::lock(&self.0, host, name, holder, tickets.clone()).await;
        Box::pin(self.0.host_key_questions.connect(host, Instant::now(), lock).instrument(span))
    }

    fn container_id<'a>(
        &'a self,
        target: &'a Target,
    ) -> LocalBoxFuture<'a, Result<Option<String>>> {
        let span = debug_span!("target", name = %target.name);
        Box::pin(transport::container_id(target.machine()).instrument(span))
    }

    fn log_out<'a>(&'a self, target: &'a Target) -> LocalBoxFuture<'a, ()> {
        Box::pin(self.0.pool.log_out(target))
    }

    fn close(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {
            tokio::join!(self.0.releases.finish(), self.0.deferred_releases.finish());
            self.0.pool.close().await;
        })
    }
}

impl DirectConnection {
    /// Tells the task at once, whether or not the returned future is ever awaited.
    fn instruct(self, instruction: Instruction) -> impl Future<Output = ActionReport> {
        let Self { mut task, target, kind, .. } = self;
        let _ = self.instruction.send(instruction);
        async move {
            if let Some(Ok(Ok(report))) = task.join_next().await {
                return report;
            }
            let failure = TargetResult::not_carried_out(&target, kind, &internal_failure());
            ActionReport {
                result: TargetResult { origin: ResultOrigin::Sent, ..failure },
                unresolved: None,
            }
        }
    }
}

impl Connection for DirectConnection {
    fn keeps_outcomes(&self) -> bool {
        self.connected.keeps_outcomes
    }

    fn container_id(&self) -> Option<&str> {
        self.connected.container_id.as_deref()
    }

    fn send(
        self: Box<Self>,
        receipt: Option<Receipt>,
        timeout: Option<Duration>,
    ) -> LocalBoxFuture<'static, Delivery> {
        if receipt.is_some() && !self.keeps_outcomes() {
            return Box::pin(async { Delivery::CannotKeep });
        }
        let report = self.instruct(Instruction { purpose: Purpose::Send(receipt), timeout });
        Box::pin(async move {
            let ActionReport { result, unresolved } = report.await;
            match unresolved {
                None => Delivery::Finished(result),
                Some(UnresolvedReason::CannotKeep) => Delivery::CannotKeep,
                Some(_) => Delivery::LinkLost(result),
            }
        })
    }

    fn record_download(
        self: Box<Self>,
        recording: DownloadRecording,
        timeout: Option<Duration>,
    ) -> LocalBoxFuture<'static, Delivery> {
        let report = self.instruct(Instruction { purpose: Purpose::Record(recording), timeout });
        Box::pin(async move { Delivery::Finished(report.await.result) })
    }

    fn collect(
        self: Box<Self>,
        receipt: Receipt,
        age: Duration,
        timeout: Option<Duration>,
    ) -> LocalBoxFuture<'static, Collection> {
        let purpose = Purpose::Collect { receipt, age };
        let report = self.instruct(Instruction { purpose, timeout });
        Box::pin(async move {
            let ActionReport { result, unresolved } = report.await;
            match unresolved {
                None => Collection::Finished(result),
                Some(UnresolvedReason::NeverStarted) => Collection::NeverStarted,
                Some(UnresolvedReason::LinkLost(error)) => Collection::LinkLost(error),
                Some(UnresolvedReason::Unknown(reason)) => Collection::Unknown(reason),
                Some(UnresolvedReason::CannotKeep) => {
                    Collection::Unknown("the target keeps no outcomes of such steps".into())
                }
            }
        })
    }
}

fn internal_failure() -> Error {
    Error::new(kind::OUTCOME_UNKNOWN, "Volley failed internally")
        .hint("check the target's state, and please report this as a bug")
}
