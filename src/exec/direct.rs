//! The executor that reaches targets from this machine, over connections that it keeps.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tracing::{Instrument, debug_span};

use super::kept::{OutcomeStores, UnresolvedReason};
use super::pool::Pool;
use super::release::Releases;
use super::{
    Collection, ConnectOptions, Connection, Delivery, Executor, Interrupt, LockAttempt, RunContext,
    lock, session,
};
use crate::model::{
    ActionKind, Error, Events, Origin, Receipt, Result, Target, TargetResult, Workstation, kind,
};
use crate::transport::Connector;

#[derive(Clone)]
pub struct Settings {
    /// Bytes kept of each stream.
    pub max_output: usize,
    pub stream: bool,
    pub script_interpreter: bool,
    /// Whether a target may get more than one action.
    pub is_plan: bool,
}

pub struct DirectExecutor(Arc<ExecutorContext>);

/// What the tasks of all actions share.
pub(super) struct ExecutorContext {
    pub settings: Settings,
    pub pool: Pool,
    pub events: Events,
    pub interrupt: Interrupt,
    pub outcome_stores: OutcomeStores,
    pub releases: Releases,
}

/// What a connected action is told to do.
pub(super) struct Instruction {
    pub purpose: Purpose,
    pub timeout: Option<Duration>,
}

pub(super) enum Purpose {
    Send(Option<Receipt>),
    Collect { receipt: Receipt, age: Duration },
}

/// What an action's task ends with.
pub(super) struct ActionReport {
    pub result: TargetResult,
    /// Set if `result` is not the last word.
    pub unresolved: Option<UnresolvedReason>,
}

/// Each action has a task of its own, which keeps its deadline and can use another core, whatever
/// the caller does. The task connects, and then waits for its instruction.
struct DirectConnection {
    task: JoinSet<Result<ActionReport>>,
    instruction: oneshot::Sender<Instruction>,
    keeps_outcomes: bool,
    target: Arc<Target>,
    kind: ActionKind,
}

impl DirectExecutor {
    pub fn new(settings: Settings, workstation: Arc<Workstation>, context: &RunContext) -> Self {
        let RunContext { events, interrupt, limits } = context.clone();
        // Outside a plan, only the machine of remote targets is used again.
        let max_idle = match settings.is_plan {
            true => limits.idle_files(),
            false => limits.idle_files().min(limits.concurrency()),
        };
        let pool = Pool::new(Connector::new(workstation, events.clone()), max_idle, events.clone());
        Self(Arc::new(ExecutorContext {
            settings,
            pool,
            events,
            interrupt,
            outcome_stores: OutcomeStores::default(),
            releases: Releases::default(),
        }))
    }
}

impl Executor for DirectExecutor {
    fn connect(&self, options: ConnectOptions) -> LocalBoxFuture<'_, Result<Box<dyn Connection>>> {
        let target = options.target.clone();
        let kind = options.request.action.kind();
        let (connected, has_connected) = oneshot::channel();
        let (instruction, instructed) = oneshot::channel();
        let shared = self.0.clone();
        let mut task = JoinSet::new();
        let perform = async move {
            Box::pin(session::perform(&shared, options, connected, instructed)).await
        };
        task.spawn(perform.instrument(debug_span!("target", name = %target.name)));
        Box::pin(async move {
            if let Ok(keeps_outcomes) = has_connected.await {
                let connection =
                    DirectConnection { task, instruction, keeps_outcomes, target, kind };
                return Ok(Box::new(connection) as Box<dyn Connection>);
            }
            Err(match task.join_next().await {
                Some(Ok(Err(error))) => error,
                _ => internal_failure(),
            })
        })
    }

    fn release(&self, _target: &Arc<Target>, receipt: &Receipt) {
        self.0.releases.release(receipt);
    }

    fn lock<'a>(
        &'a self,
        host: &'a Arc<Target>,
        name: &'a str,
        holder: &'a str,
    ) -> LocalBoxFuture<'a, Result<LockAttempt>> {
        let span = debug_span!("target", name = %host.name);
        Box::pin(lock::lock(&self.0, host, name, holder).instrument(span))
    }

    fn log_out<'a>(&'a self, target: &'a Target) -> LocalBoxFuture<'a, ()> {
        Box::pin(self.0.pool.log_out(target))
    }

    fn close(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {
            self.0.releases.finish().await;
            self.0.pool.close().await;
        })
    }
}

impl DirectConnection {
    /// The task is told at once, whether or not its report is ever awaited.
    fn instruct(self, instruction: Instruction) -> impl Future<Output = ActionReport> {
        let Self { mut task, target, kind, .. } = self;
        let _ = self.instruction.send(instruction);
        async move {
            if let Some(Ok(Ok(report))) = task.join_next().await {
                return report;
            }
            let failure = TargetResult::not_carried_out(&target, kind, &internal_failure());
            ActionReport {
                result: TargetResult { origin: Origin::Sent, ..failure },
                unresolved: None,
            }
        }
    }
}

impl Connection for DirectConnection {
    fn keeps_outcomes(&self) -> bool {
        self.keeps_outcomes
    }

    fn send(
        self: Box<Self>,
        receipt: Option<Receipt>,
        timeout: Option<Duration>,
    ) -> LocalBoxFuture<'static, Delivery> {
        if receipt.is_some() && !self.keeps_outcomes {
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
