//! Keeps two runs from working at cross purposes: by named locks on targets, which bind every
//! workstation, and by the claims that the rollouts of one project make on their targets.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::RwLock;

use super::Dispatcher;
use super::send::with_reconnects;
use crate::exec::{HeldLock, LockAttempt};
use crate::journal::Claim;
use crate::model::{Error, Result, Target, kind};

/// The named locks that a run holds. It keeps each until it ends.
#[derive(Default)]
pub(super) struct Locks(RwLock<Vec<Lock>>);

/// One named lock, and the target that it is held on.
struct Lock {
    name: String,
    host: Arc<Target>,
    held: Box<dyn HeldLock>,
}

impl Locks {
    /// Takes a lock, unless this run has it already. Fails with `volley/locked` if another run does.
    pub async fn acquire(
        &self,
        dispatcher: &Dispatcher,
        name: &str,
        host: &Arc<Target>,
    ) -> Result<()> {
        let mut locks = self.0.write().await;
        let machine = host.machine_identity();
        if locks.iter().any(|lock| lock.name == name && lock.host.machine_identity() == machine) {
            return Ok(());
        }
        let holder = describe_holder(dispatcher);
        let stops = &dispatcher.stops;
        let attempt = tokio::select! {
            biased;
            () = stops.interrupted(None) => return stops.check(None, "before it had its lock"),
            attempt = dispatcher.executor().lock(host, name, &holder) => attempt,
        };
        let context = format!("cannot take the lock '{name}' on {}", host.name);
        match attempt.map_err(|error| stops.abort(error.context(&context)))? {
            LockAttempt::Acquired(held) => {
                locks.push(Lock { name: name.to_owned(), host: host.clone(), held });
                Ok(())
            }
            LockAttempt::HeldBy(other) => {
                let error = Error::new(kind::LOCKED, format!("{context}: {other}"));
                Err(error.detail("holder", other).hint(
                    "let that run end, or interrupt it; its lock is free as soon as it has died",
                ))
            }
        }
    }

    /// Fails if a lock has been lost, as it can be while the link to its host is down.
    pub async fn confirm(&self, reconnect_timeout: Duration) -> Result<()> {
        for Lock { name, host, held } in self.0.read().await.iter() {
            let lost = format!("the lock '{name}' on {} was lost with its link", host.name);
            let other_holder =
                with_reconnects(reconnect_timeout, async || held.confirm().await).await;
            let error = match other_holder {
                Ok(None) => continue,
                Ok(Some(other)) => {
                    Error::new(kind::LOCKED, format!("{lost}, and has been taken: {other}"))
                        .detail("holder", other)
                        .hint("let that run end, and look at what it did before you resume")
                }
                Err(error) => Error::new(kind::LOCKED, format!("{lost}: {}", error.msg))
                    .hint("resume once that host can be reached"),
            };
            return Err(error);
        }
        Ok(())
    }

    pub async fn release_all(&self) {
        for lock in std::mem::take(&mut *self.0.write().await) {
            lock.held.release().await;
        }
    }
}

/// Claims a rollout's targets until the claim is dropped. Fails with `volley/locked` if another run
/// of the project is rolling out to any of them. A run without a journal claims nothing.
pub(super) async fn claim_targets(
    dispatcher: &Dispatcher,
    targets: &[Arc<Target>],
) -> Result<Option<Claim>> {
    let (Some(claims), Some(id)) = (&dispatcher.setup.claims, &dispatcher.journal.id) else {
        return Ok(None);
    };
    claims.claim(id, &describe_holder(dispatcher), targets).await.map(Some)
}

/// Returns the sentence that tells a refused run who is running what, and since when.
fn describe_holder(dispatcher: &Dispatcher) -> String {
    let journal = &dispatcher.journal;
    let title = dispatcher.secrets().scrub(&journal.history().title());
    let run = journal.id.as_ref().map(|id| format!(" as the run {id}")).unwrap_or_default();
    let since = jiff::Timestamp::from_second((journal.now() / 1000) as i64).unwrap_or_default();
    format!("{} has been running {title}{run} since {since}", dispatcher.setup.operator)
}
