//! The executor whose targets are in memory. Its actions take time only on Tokio's clock, so with
//! that paused they take none, and always end in the same order.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use crate::exec::{
    Collection, ConnectOptions, Connection, Delivery, Executor, HeldLock, LockAttempt, Request,
};
use crate::model::{Error, Receipt, Result, ResultOrigin, Target, TargetResult, kind};

/// How long an action takes, unless it is to take longer.
pub const ACTION_TIME: Duration = Duration::from_millis(10);

/// Decides what the targets answer.
pub trait Responder {
    /// Fails if the target cannot be reached for this request. After a success, the request may
    /// still go unsent.
    fn reach(&self, _request: &Request, _target: &Target) -> Result<()> {
        Ok(())
    }

    /// Answers a request that has been sent with this time limit.
    fn respond(
        &self,
        request: &Request,
        target: &Arc<Target>,
        timeout: Option<Duration>,
    ) -> Response;
}

/// An action's result, and how long the target takes to give it.
pub struct Response {
    pub result: TargetResult,
    pub duration: Duration,
}

/// The `Executor` that asks a `Responder`. Its targets keep no outcomes, and grant every lock.
pub struct InMemoryExecutor(pub Rc<dyn Responder>);

/// A connection to one target, for one action.
struct Link {
    responder: Rc<dyn Responder>,
    options: ConnectOptions,
}

/// A lock that is always free to take, and is never lost.
pub struct FreeLock;

impl Executor for InMemoryExecutor {
    fn connect(&self, options: ConnectOptions) -> LocalBoxFuture<'_, Result<Box<dyn Connection>>> {
        Box::pin(async {
            require_suited(&options.request, &options.target)?;
            self.0.reach(&options.request, &options.target)?;
            Ok(Box::new(Link { responder: self.0.clone(), options }) as Box<dyn Connection>)
        })
    }

    fn release(&self, _: &Arc<Target>, _: &Receipt) {}

    fn lock<'a>(
        &'a self,
        _: &'a Arc<Target>,
        _: &'a str,
        _: &'a str,
    ) -> LocalBoxFuture<'a, Result<LockAttempt>> {
        Box::pin(async { Ok(LockAttempt::Acquired(Box::new(FreeLock))) })
    }

    fn log_out<'a>(&'a self, _: &'a Target) -> LocalBoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn close(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

/// Fails for a request that a real target would never be sent, whatever its state.
fn require_suited(request: &Request, target: &Target) -> Result<()> {
    match request.action.task_to_run() {
        Some(task) => drop(task.implementation_for(target)?),
        None if target.transport.shell().is_none() => {
            let msg = format!("{} is a remote target, which only runs tasks", target.name);
            return Err(Error::new(kind::UNSUPPORTED, msg));
        }
        None => {}
    }
    target.check_run_as(request.run_as.as_deref())
}

impl Connection for Link {
    fn keeps_outcomes(&self) -> bool {
        false
    }

    fn send(
        self: Box<Self>,
        _: Option<Receipt>,
        timeout: Option<Duration>,
    ) -> LocalBoxFuture<'static, Delivery> {
        Box::pin(async move {
            let ConnectOptions { target, request, .. } = &self.options;
            let Response { result, duration } = self.responder.respond(request, target, timeout);
            tokio::time::sleep(duration).await;
            let was_reached = !result.failed_with(&[kind::CONNECT, kind::ESCALATE]);
            let origin = if was_reached { ResultOrigin::Sent } else { ResultOrigin::Unsent };
            Delivery::Finished(TargetResult { origin, ..result })
        })
    }

    fn collect(
        self: Box<Self>,
        _: Receipt,
        _: Duration,
        _: Option<Duration>,
    ) -> LocalBoxFuture<'static, Collection> {
        Box::pin(async { Collection::Unknown("a target in memory keeps no outcomes".into()) })
    }
}

impl HeldLock for FreeLock {
    fn confirm(&self) -> LocalBoxFuture<'_, Result<Option<String>>> {
        Box::pin(async { Ok(None) })
    }

    fn release(self: Box<Self>) -> LocalBoxFuture<'static, ()> {
        Box::pin(async {})
    }
}
