//! Lets PowerShell targets forget the outcomes that the journal has. A payload takes no input once it
//! runs, so a release travels with the target's next step. Only if none comes soon does it cost a
//! payload of its own. A release that fails is not reported, since the target expires the files.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedRwLockReadGuard, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::{Instrument, Span, debug};

use super::exchange::Exchange;
use crate::exec::direct::ExecutorContext;
use crate::exec::kept::lock;
use crate::exec::pool::PooledConnection;
use crate::exec::session::{CLEANUP_TIMEOUT, Session};
use crate::model::{Receipt, Target};
use crate::shell::powershell::{KeptNames, Payload, command_line};

/// How long a release waits for a further step that could take it along.
const NEXT_STEP_TIMEOUT: Duration = Duration::from_secs(10);

/// The outcomes that PowerShell targets still keep, and the tasks that release them.
#[derive(Default)]
pub struct DeferredReleases {
    /// The outcomes that have been received, and wait for the journal.
    held: Mutex<HashMap<Receipt, HeldOutcome>>,
    /// The outcomes that the journal has, by the name of their machine.
    due: Mutex<HashMap<String, Vec<KeptNames>>>,
    tasks: Mutex<JoinSet<()>>,
    is_finishing: watch::Sender<bool>,
}

/// An outcome that has been received, with what is needed to release it later.
struct HeldOutcome {
    target: Arc<Target>,
    names: KeptNames,
    /// The connection that it came over, which is not kept open for its sake.
    pooled: std::sync::Weak<PooledConnection>,
    is_last_action: bool,
    span: Span,
}

impl DeferredReleases {
    /// Prepares for the release of the outcome that the session has received.
    pub fn hold(&self, session: &Session, receipt: &Receipt) {
        let outcome = HeldOutcome {
            target: session.target.clone(),
            names: KeptNames::new(session.shell, receipt),
            pooled: session
                .lease
                .used_connection()
                .as_ref()
                .map(Arc::downgrade)
                .unwrap_or_default(),
            is_last_action: session.lease.upcoming_actions() == 0,
            span: Span::current(),
        };
        lock(&self.held).insert(receipt.clone(), outcome);
    }

    /// Says that the journal has the outcome. This waits for nothing.
    pub fn release(&self, executor: &Arc<ExecutorContext>, receipt: &Receipt) {
        let Some(outcome) = lock(&self.held).remove(receipt) else { return };
        self.put_back(&outcome.target, vec![outcome.names.clone()]);
        // The guard puts off the logout until the release is done.
        let connection =
            outcome.pooled.upgrade().filter(|it| !it.is_closing()).and_then(|pooled| {
                let guard = pooled.busy.clone().try_read_owned().ok()?;
                Some((pooled, guard))
            });
        let span = outcome.span.clone();
        let mut tasks = lock(&self.tasks);
        while tasks.try_join_next().is_some() {}
        tasks.spawn(release_unless_taken(executor.clone(), outcome, connection).instrument(span));
    }

    /// Returns the releases that a payload for this target is to take along.
    pub fn take(&self, target: &Target) -> Vec<KeptNames> {
        lock(&self.due).remove(&target.machine().name).unwrap_or_default()
    }

    /// Leaves releases for the target's next payload.
    pub fn put_back(&self, target: &Target, released: Vec<KeptNames>) {
        if !released.is_empty() {
            lock(&self.due).entry(target.machine().name.clone()).or_default().extend(released);
        }
    }

    /// Sends the releases that are due, and waits for them. The other outcomes stay on their targets.
    pub async fn finish(&self) {
        self.is_finishing.send_replace(true);
        let mut tasks = std::mem::take(&mut *lock(&self.tasks));
        let _ =
            timeout(CLEANUP_TIMEOUT, async { while tasks.join_next().await.is_some() {} }).await;
        tasks.shutdown().await;
    }

    fn is_due(&self, outcome: &HeldOutcome) -> bool {
        let due = lock(&self.due);
        due.get(&outcome.target.machine().name).is_some_and(|due| due.contains(&outcome.names))
    }
}

/// Waits for a step to take the release along, and sends it alone if none has.
async fn release_unless_taken(
    executor: Arc<ExecutorContext>,
    outcome: HeldOutcome,
    connection: Option<(Arc<PooledConnection>, OwnedRwLockReadGuard<()>)>,
) {
    let releases = &executor.deferred_releases;
    if let Some((pooled, _)) = connection.as_ref().filter(|_| !outcome.is_last_action) {
        let mut is_finishing = releases.is_finishing.subscribe();
        tokio::select! {
            () = sleep(NEXT_STEP_TIMEOUT) => {}
            () = pooled.closing() => {}
            _ = is_finishing.wait_for(|is_finishing| *is_finishing) => {}
        }
    }
    if !releases.is_due(&outcome) {
        return;
    }
    debug!("releasing the kept outcome, since no further step has");
    let released = releases.take(&outcome.target);
    let payload = Payload::release(&outcome.names);
    if let Some((pooled, _guard)) = connection
        && send(&pooled, &payload, &released).await
    {
        return;
    }
    // The guard has gone by now, since a logout that waits for it would keep the lease from us.
    let lease = executor.pool.lease(outcome.target.machine(), Instant::now(), 0);
    if let Ok(lease) = Box::pin(lease).await {
        let release = async {
            let process = lease.spawn(command_line().as_bytes(), false).await.ok()?;
            Exchange::new(process, &payload).follow(&payload, &released, &mut ()).await.ok()
        };
        let _ = timeout(CLEANUP_TIMEOUT, Box::pin(release)).await;
    }
}

/// Returns whether the payload has run to its end.
async fn send(pooled: &PooledConnection, payload: &Payload, released: &[KeptNames]) -> bool {
    let release = async {
        let process = pooled.spawn(command_line().as_bytes(), false).await.ok()?;
        Exchange::new(process, payload).follow(payload, released, &mut ()).await.ok()
    };
    matches!(timeout(CLEANUP_TIMEOUT, Box::pin(release)).await, Ok(Some(_)))
}
