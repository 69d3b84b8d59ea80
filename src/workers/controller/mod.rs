//! The executor that hands actions to workers.
//!
//! To the dispatcher, a worker that is lost is a link that has failed. It then connects again, which
//! finds another worker, and collects the outcome from the target.

mod connection;
mod parcel;
mod pool_lock;
mod pools;
mod routing;
mod worker_link;

use std::sync::Arc;

use futures_util::future::{LocalBoxFuture, join_all};
use tokio::task::JoinSet;

pub use routing::RoutingExecutor;

use super::bus::Bus;
use super::packet::Peer;
use super::protocol::{Operation, SentTarget};
use crate::exec::{ConnectOptions, Connection, Executor, LockAttempt, RunContext, Settings};
use crate::model::{Receipt, Result, Target};
use pools::Pools;

/// The `Executor` for targets that are in a pool.
pub struct PoolExecutor {
    pools: Arc<Pools>,
    /// The task that reads the bus. The links end with it.
    _router: JoinSet<()>,
}

impl PoolExecutor {
    /// `operator` is what the workers' logs call this run's user.
    pub fn new(bus: Bus, settings: Settings, operator: &str, context: &RunContext) -> Self {
        let own = Peer::of_run(&bus.user, operator);
        let pools = Arc::new(Pools::new(bus.publisher, settings, own, context.clone()));
        let mut router = JoinSet::new();
        router.spawn(pools.clone().route(bus.events));
        Self { pools, _router: router }
    }
}

impl Executor for PoolExecutor {
    fn connect(&self, options: ConnectOptions) -> LocalBoxFuture<'_, Result<Box<dyn Connection>>> {
        Box::pin(connection::connect(self.pools.clone(), options))
    }

    fn release(&self, _: &Arc<Target>, receipt: &Receipt) {
        self.pools.receipts.release(receipt);
    }

    fn lock<'a>(
        &'a self,
        host: &'a Arc<Target>,
        name: &'a str,
        holder: &'a str,
    ) -> LocalBoxFuture<'a, Result<LockAttempt>> {
        Box::pin(pool_lock::lock(&self.pools, host, name, holder))
    }

    /// A plan may have moved the target to another pool, so every pool is looked in.
    fn log_out<'a>(&'a self, target: &'a Target) -> LocalBoxFuture<'a, ()> {
        let log_out = async |worker: Arc<worker_link::WorkerLink>| {
            worker.start(Operation::LogOut(SentTarget::new(target)), None).answer().await;
        };
        let workers = self.pools.disconnect(&target.name);
        Box::pin(async move { drop(join_all(workers.into_iter().map(log_out)).await) })
    }

    fn close(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(self.pools.close())
    }
}
