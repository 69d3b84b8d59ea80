//! The operator's requests to stop a run.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Notify;

/// Counts the requests to stop. After the first, nothing new is started; the second also ends what
/// is running.
#[derive(Clone, Default)]
pub struct Interrupt(Arc<Requests>);

/// The state that all clones of an `Interrupt` share.
#[derive(Default)]
struct Requests {
    count: AtomicUsize,
    /// Unlike a `watch` channel, this wakes those who wait in a fixed order, which the simulator
    /// needs to replay a seed.
    arrived: Notify,
}

impl Interrupt {
    /// Counts one more request, and returns whether running work is now being ended.
    pub fn request(&self) -> bool {
        self.0.count.fetch_add(1, Ordering::SeqCst);
        self.0.arrived.notify_waiters();
        self.is_ending()
    }

    pub fn is_stopping(&self) -> bool {
        self.count() > 0
    }

    pub fn is_ending(&self) -> bool {
        self.count() > 1
    }

    /// Waits for the first request.
    pub async fn stopping(&self) {
        self.reached(1).await;
    }

    /// Waits for the second request.
    pub async fn ending(&self) {
        self.reached(2).await;
    }

    fn count(&self) -> usize {
        self.0.count.load(Ordering::SeqCst)
    }

    async fn reached(&self, degree: usize) {
        loop {
            let arrived = self.0.arrived.notified();
            if self.count() >= degree {
                return;
            }
            arrived.await;
        }
    }
}
