//! Sends each target's actions to its pool, or carries them out from here if it has none.

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use tokio::time::Instant;

use super::PoolExecutor;
use crate::exec::{ConnectOptions, Connection, Executor, LockAttempt, ScanFailure};
use crate::model::{Error, Receipt, Result, Target};
use crate::workers::link::MAX_SILENCE;

/// The `Executor` of a run. It reads the settings for NATS, and connects to it, only when the first
/// target in a pool needs that.
pub struct RoutingExecutor {
    direct: Box<dyn Executor>,
    pooled: OnceCell<Result<PoolExecutor>>,
    new_pooled: Box<dyn Fn() -> Result<PoolExecutor>>,
    created: Instant,
}

impl RoutingExecutor {
    pub fn new(
        direct: impl Executor + 'static,
        new_pooled: impl Fn() -> Result<PoolExecutor> + 'static,
    ) -> Self {
        Self {
            direct: Box::new(direct),
            pooled: OnceCell::new(),
            new_pooled: Box::new(new_pooled),
            created: Instant::now(),
        }
    }

    fn executor_for(&self, target: &Target) -> Result<&dyn Executor> {
        let Some(pool) = target.pool_name() else { return Ok(&*self.direct) };
        match self.pooled.get_or_init(&self.new_pooled) {
            Ok(pooled) => Ok(pooled),
            Err(error) => Err(Error::clone(error).context(format!("Cannot reach the pool {pool}"))),
        }
    }

    fn pooled(&self) -> Option<&PoolExecutor> {
        self.pooled.get()?.as_ref().ok()
    }
}

impl Executor for RoutingExecutor {
    fn connect(&self, options: ConnectOptions) -> LocalBoxFuture<'_, Result<Box<dyn Connection>>> {
        match self.executor_for(&options.target) {
            Ok(executor) => executor.connect(options),
            Err(error) => Box::pin(async { Err(error) }),
        }
    }

    fn expect_targets(&self, targets: &Arc<[Arc<Target>]>) {
        self.direct.expect_targets(targets);
    }

    fn ask_about_new_hosts<'a>(&'a self, targets: &'a [Arc<Target>]) -> LocalBoxFuture<'a, ()> {
        self.direct.ask_about_new_hosts(targets)
    }

    fn take_scan_failure(&self, target: &Target) -> Option<ScanFailure> {
        self.direct.take_scan_failure(target)
    }

    fn wait_for_earlier_process(&self, target: &Target) -> Duration {
        let longest = if target.pool_name().is_some() { MAX_SILENCE } else { Duration::ZERO };
        longest.saturating_sub(self.created.elapsed())
    }

    fn release(&self, target: &Arc<Target>, receipt: &Receipt) {
        if let Ok(executor) = self.executor_for(target) {
            executor.release(target, receipt);
        }
    }

    fn lock<'a>(
        &'a self,
        host: &'a Arc<Target>,
        name: &'a str,
        holder: &'a str,
    ) -> LocalBoxFuture<'a, Result<LockAttempt>> {
        Box::pin(async move { self.executor_for(host)?.lock(host, name, holder).await })
    }

    /// No target in a pool is a container.
    fn container_id<'a>(
        &'a self,
        target: &'a Target,
    ) -> LocalBoxFuture<'a, Result<Option<String>>> {
        self.direct.container_id(target)
    }

    /// A plan may have moved the target into a pool, or out of one.
    fn log_out<'a>(&'a self, target: &'a Target) -> LocalBoxFuture<'a, ()> {
        Box::pin(async move {
            self.direct.log_out(target).await;
            if let Some(pooled) = self.pooled() {
                pooled.log_out(target).await;
            }
        })
    }

    fn close(&self) -> LocalBoxFuture<'_, ()> {
        let close_pooled = async {
            if let Some(pooled) = self.pooled() {
                pooled.close().await;
            }
        };
        Box::pin(async {
            tokio::join!(self.direct.close(), close_pooled);
        })
    }
}
