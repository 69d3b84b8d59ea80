//! The executor that reaches targets from this machine, over connections that it keeps.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::pool::Pool;
use super::{
    Collection, ConnectOptions, Connection, Delivery, Executor, Interrupt, LockAttempt, RunContext,
    session,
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

pub struct DirectExecutor(Arc<Shared>);

/// What the tasks of all actions share.
pub(super) struct Shared {
    pub settings: Settings,
    pub pool: Pool,
    pub events: Events,
    pub interrupt: Interrupt,
}

/// What a connected action is told to do.
pub(super) struct Instruction {
    pub timeout: Option<Duration>,
}

/// Each action has a task of its own, which keeps its deadline and can use another core, whatever
/// the caller does. The task connects, and then waits for its instruction.
struct DirectConnection {
    task: JoinSet<Result<TargetResult>>,
    instruction: oneshot::Sender<Instruction>,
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
        Self(Arc::new(Shared { settings, pool, events, interrupt }))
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
        task.spawn(async move {
            Box::pin(session::perform(&shared, options, connected, instructed)).await
        });
        Box::pin(async move {
            if has_connected.await.is_ok() {
                let connection = DirectConnection { task, instruction, target, kind };
                return Ok(Box::new(connection) as Box<dyn Connection>);
            }
            Err(match task.join_next().await {
                Some(Ok(Err(error))) => error,
                _ => internal_failure(),
            })
        })
    }

    fn release(&self, _target: &Arc<Target>, _receipt: &Receipt) {}

    fn lock<'a>(
        &'a self,
        _host: &'a Arc<Target>,
        _name: &'a str,
        _holder: &'a str,
    ) -> LocalBoxFuture<'a, Result<LockAttempt>> {
        Box::pin(async { Err(Error::new(kind::UNSUPPORTED, "this target cannot hold a lock")) })
    }

    fn log_out<'a>(&'a self, target: &'a Target) -> LocalBoxFuture<'a, ()> {
        Box::pin(self.0.pool.log_out(target))
    }

    fn close(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(self.0.pool.close())
    }
}

impl Connection for DirectConnection {
    fn keeps_outcomes(&self) -> bool {
        false
    }

    fn send(
        self: Box<Self>,
        _receipt: Option<Receipt>,
        timeout: Option<Duration>,
    ) -> LocalBoxFuture<'static, Delivery> {
        let Self { mut task, instruction, target, kind } = *self;
        let _ = instruction.send(Instruction { timeout });
        Box::pin(async move {
            Delivery::Finished(match task.join_next().await {
                Some(Ok(Ok(result))) => result,
                _ => TargetResult {
                    origin: Origin::Sent,
                    ..TargetResult::not_carried_out(&target, kind, &internal_failure())
                },
            })
        })
    }

    fn collect(
        self: Box<Self>,
        _receipt: Receipt,
        _age: Duration,
        _timeout: Option<Duration>,
    ) -> LocalBoxFuture<'static, Collection> {
        Box::pin(async { Collection::Unknown("the target keeps no outcomes".into()) })
    }
}

fn internal_failure() -> Error {
    Error::new(kind::OUTCOME_UNKNOWN, "Volley failed internally")
        .hint("check the target's state, and please report this as a bug")
}
