//! Notes each action that a controller hands to its pools, and for how long it waits for it.
//!
//! A worker may carry an order out once, and only while its controller waits. That is judged here,
//! from the two ends of the real code, without a look at what they say to each other.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use tokio::time::Instant;

use super::fleet::{Fleet, World};
use super::pools::Pools;
use crate::exec::{Collection, ConnectOptions, Connection, Delivery, Executor, LockAttempt};
use crate::model::{Receipt, Result, Target};
use crate::workers::RoutingExecutor;
use crate::workers::link::MAX_SILENCE;

/// The one action that a connection through a worker may carry.
pub struct Order {
    pub attempt: usize,
    /// Whether that attempt had `--retry-unknown`.
    pub is_requested_retry: bool,
    state: OrderState,
}

#[derive(Clone, Copy, Debug)]
enum OrderState {
    NotGiven,
    Awaited,
    /// The controller was killed at this time, which its worker cannot know at once.
    Orphaned(Instant),
    GivenUp,
    CarriedOut,
}

/// The executor of a controller that has pools. It can be killed at each of its operations.
pub struct Controller {
    pub executor: RoutingExecutor,
    /// The controller's own way to the world, which holds its process.
    pub fleet: Fleet,
    pub pools: Rc<Pools>,
}

/// A connection through a worker. Its order is over when it is dropped.
struct NotedConnection {
    connection: Option<Box<dyn Connection>>,
    fleet: Fleet,
    order: usize,
}

impl Order {
    /// Returns whether a worker may still carry the order out.
    pub fn is_open(&self) -> bool {
        match self.state {
            OrderState::Awaited => true,
            OrderState::Orphaned(since) => since.elapsed() < MAX_SILENCE,
            OrderState::NotGiven | OrderState::GivenUp | OrderState::CarriedOut => false,
        }
    }
}

impl World {
    /// Checks that a worker which is about to act has an open order for that.
    pub fn check_order(&mut self, number: usize, target: &str) {
        let order = &mut self.orders[number];
        let is_open = order.is_open();
        let state = std::mem::replace(&mut order.state, OrderState::CarriedOut);
        if !is_open {
            self.record_violation(format!(
                "a worker acted on {target}, by an order that is {state:?}"
            ));
        } else if let OrderState::Orphaned(_) = state {
            self.milestones.insert("acted for a dead controller");
        }
    }
}

impl Executor for Controller {
    fn connect(&self, options: ConnectOptions) -> LocalBoxFuture<'_, Result<Box<dyn Connection>>> {
        let Some(pool) = options.target.pool_name().map(str::to_owned) else {
            return self.executor.connect(options);
        };
        Box::pin(async move {
            self.fleet.operate().await;
            self.pools.note_action();
            let order = {
                let world = &mut *self.fleet.world.borrow_mut();
                world.orders.push(Order {
                    attempt: world.attempt,
                    is_requested_retry: world.retries_unknown,
                    state: OrderState::NotGiven,
                });
                world.orders.len() - 1
            };
            // The fleet has no use for this count, so it takes the order's number to the worker.
            let options = ConnectOptions { upcoming_actions: order, ..options };
            let connection = self.executor.connect(options).await;
            let connection =
                connection.inspect_err(|error| self.pools.note_failure(&pool, error))?;
            let fleet = self.fleet.clone();
            let noted = NotedConnection { connection: Some(connection), fleet, order };
            Ok(Box::new(noted) as Box<dyn Connection>)
        })
    }

    fn wait_for_earlier_process(&self, target: &Target) -> Duration {
        self.executor.wait_for_earlier_process(target)
    }

    fn release(&self, target: &Arc<Target>, receipt: &Receipt) {
        if !self.fleet.process.is_dead() {
            self.executor.release(target, receipt);
        }
    }

    fn lock<'a>(
        &'a self,
        host: &'a Arc<Target>,
        name: &'a str,
        holder: &'a str,
    ) -> LocalBoxFuture<'a, Result<LockAttempt>> {
        Box::pin(async move {
            self.pools.note_action();
            let attempt = self.executor.lock(host, name, holder).await;
            attempt.inspect_err(|error| self.pools.note_failure(host.pool_name().unwrap(), error))
        })
    }

    fn log_out<'a>(&'a self, target: &'a Target) -> LocalBoxFuture<'a, ()> {
        self.executor.log_out(target)
    }

    fn close(&self) -> LocalBoxFuture<'_, ()> {
        self.executor.close()
    }
}

impl Connection for NotedConnection {
    fn keeps_outcomes(&self) -> bool {
        self.connection.as_ref().unwrap().keeps_outcomes()
    }

    fn send(
        mut self: Box<Self>,
        receipt: Option<Receipt>,
        timeout: Option<Duration>,
    ) -> LocalBoxFuture<'static, Delivery> {
        Box::pin(async move {
            self.fleet.operate().await;
            self.fleet.world.borrow_mut().orders[self.order].state = OrderState::Awaited;
            let delivery = self.connection.take().unwrap().send(receipt, timeout).await;
            self.fleet.operate().await;
            delivery
        })
    }

    fn collect(
        mut self: Box<Self>,
        receipt: Receipt,
        age: Duration,
        timeout: Option<Duration>,
    ) -> LocalBoxFuture<'static, Collection> {
        Box::pin(async move {
            self.fleet.operate().await;
            self.connection.take().unwrap().collect(receipt, age, timeout).await
        })
    }
}

impl Drop for NotedConnection {
    fn drop(&mut self) {
        let state = &mut self.fleet.world.borrow_mut().orders[self.order].state;
        if let OrderState::Awaited = state {
            let is_killed = self.fleet.process.is_dead();
            *state =
                if is_killed { OrderState::Orphaned(Instant::now()) } else { OrderState::GivenUp };
        }
    }
}
