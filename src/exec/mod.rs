//! Carries out actions on targets, over connections that it keeps. Every attempt gets exactly one
//! result, whatever happens to it or to the others, and nothing that was sent is ever sent again.

mod action;
mod capture;
mod download;
mod failure;
mod interrupt;
mod outcome;
mod pool;
mod posix;
mod powershell;
mod program;
mod session;
mod upload;

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;
use tokio::task::JoinSet;

pub use action::{Action, CommandText, Environment, check_supported, check_variable_name};
pub use interrupt::Interrupt;

use crate::model::{Error, Events, Origin, Target, TargetResult, Warning, Workstation, kind};
use crate::transport::Connector;
use pool::Pool;

/// Files that Volley keeps open apart from its steps.
const RESERVED_FILES: usize = 32;
/// The most that one running step keeps open: pipes or sockets, and a file in transfer.
const FILES_PER_STEP: usize = 7;

#[derive(Clone)]
pub struct Settings {
    pub concurrency: usize,
    pub open_file_limit: usize,
    /// For one action on one target, counted from when it is connected.
    pub timeout: Option<Duration>,
    /// Bytes kept of each stream.
    pub max_output: usize,
    pub stream: bool,
    pub script_interpreter: bool,
    /// Whether a target may get more than one action.
    pub is_plan: bool,
}

pub struct Request {
    pub action: Action,
    /// Overrides the targets' own `run-as`.
    pub run_as: Option<String>,
}

pub struct Attempt {
    pub request: Arc<Request>,
    pub target: Arc<Target>,
    /// A failure to connect since then is not tried again.
    pub since: Instant,
    pub timeout: Option<Duration>,
    /// How many actions are likely to follow on the target, so that it can be made ready for them.
    pub further: usize,
    /// Awaited once the target is connected. Nothing is sent unless it gives true.
    pub gate: Pin<Box<dyn Future<Output = bool> + Send>>,
}

pub struct Executor {
    settings: Settings,
    concurrency: usize,
    slots: Semaphore,
    pool: Pool,
    pub events: Events,
    pub interrupt: Interrupt,
}

impl Executor {
    pub fn new(settings: Settings, workstation: Arc<Workstation>, events: Events) -> Arc<Self> {
        let files = settings.open_file_limit.saturating_sub(RESERVED_FILES);
        let concurrency = settings.concurrency.min(files / FILES_PER_STEP).max(1);
        let max_idle = files.saturating_sub(concurrency * FILES_PER_STEP);
        // Outside a plan, only the machine of remote targets is used again.
        let max_idle = if settings.is_plan { max_idle } else { max_idle.min(concurrency) };
        let connector = Connector::new(workstation, events.clone());
        let pool = Pool::new(connector, max_idle, events.clone());
        Arc::new(Self {
            settings,
            concurrency,
            slots: Semaphore::new(concurrency),
            pool,
            events,
            interrupt: Interrupt::default(),
        })
    }

    pub fn concurrency(&self) -> usize {
        self.concurrency
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.settings.timeout
    }

    /// Waits for a turn, and then always has a result.
    pub async fn perform(self: &Arc<Self>, attempt: Attempt) -> TargetResult {
        let (target, kind) = (attempt.target.clone(), attempt.request.action.kind());
        let _slot = tokio::select! {
            biased;
            () = self.interrupt.stopping() => return TargetResult::skipped(&target, kind),
            slot = self.slots.acquire() => slot,
        };
        let (executor, turn) = (self.clone(), Instant::now());
        // A task of its own keeps its deadline, and can use another core, whatever the caller does.
        let mut task = JoinSet::new();
        task.spawn(async move { Box::pin(session::perform(&executor, attempt)).await });
        let result = task.join_next().await.and_then(Result::ok).unwrap_or_else(|| {
            let error = Error::new(kind::OUTCOME_UNKNOWN, "Volley failed internally")
                .hint("check the target's state, and please report this as a bug");
            TargetResult {
                origin: Origin::Sent,
                ..TargetResult::not_carried_out(&target, kind, &error)
            }
        });
        TargetResult { duration: turn.elapsed(), ..result }
    }

    /// Its next action logs in again.
    pub async fn log_out(&self, target: &Target) {
        self.pool.log_out(target).await;
    }

    /// Logs out of every target.
    pub async fn close(&self) {
        self.pool.close().await;
    }

    pub fn warning_of_limits(&self, targets: usize) -> Option<Warning> {
        let Self { concurrency, settings, .. } = self;
        let limit = settings.open_file_limit;
        let msg = format!(
            "the limit of {limit} open files allows {concurrency} targets at a time; `ulimit -n` \
             raises it"
        );
        (*concurrency < settings.concurrency.min(targets)).then(|| Warning::new("low_ulimit", msg))
    }
}
