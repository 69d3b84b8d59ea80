//! Keeps two runs from working at cross purposes: by named locks on targets, which bind every
//! workstation, and by the claims that the rollouts of one project make on their targets.

use std::sync::Arc;

use tokio::sync::RwLock;

use super::{Dispatcher, Mode};
use crate::exec::{HeldLock, LockAttempt};
use crate::journal::Claim;
use crate::model::{Error, Result, Target, kind};

/// The named locks that a run holds. It keeps each until it ends.
#[derive(Default)]
pub(super) struct Locks(RwLock<Vec<Lock>>);

struct Lock {
    name: String,
    host: Arc<Target>,
    held: Box<dyn HeldLock>,
}

impl Dispatcher {
    /// Fails with `volley/locked` if another run has the lock. Only a real run takes any.
    pub async fn lock(&self, name: &str, host: &Arc<Target>) -> Result<()> {
        if self.mode() != Mode::Real {
            return Ok(());
        }
        let mut locks = self.locks.0.write().await;
        let machine = host.machine_identity();
        if locks.iter().any(|lock| lock.name == name && lock.host.machine_identity() == machine) {
            return Ok(());
        }
        let holder = self.holder();
        let attempt = tokio::select! {
            biased;
            () = self.interrupted(None) => return self.check(None, "before it had its lock"),
            attempt = self.setup.executor.lock(host, name, &holder) => attempt,
        };
        let doing = format!("cannot take the lock '{name}' on {}", host.name);
        match attempt.map_err(|error| self.abort(error.context(&doing)))? {
            LockAttempt::Acquired(held) => {
                locks.push(Lock { name: name.to_owned(), host: host.clone(), held });
                Ok(())
            }
            LockAttempt::HeldBy(other) => Err(Error::new(
                kind::LOCKED,
                format!("{doing}: {other}"),
            )
            .detail("holder", other)
            .hint("let that run end, or interrupt it; its lock is free as soon as it has died")),
        }
    }

    /// Fails if a lock has been lost, as it can be while the link to its host is down.
    pub(super) async fn confirm_locks(&self) -> Result<()> {
        for Lock { name, host, held } in self.locks.0.read().await.iter() {
            let lost = format!("the lock '{name}' on {} was lost with its link", host.name);
            let confirmed = self.with_reconnects(async || held.confirm().await).await;
            let error = match confirmed {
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

    pub(super) async fn release_locks(&self) {
        for lock in std::mem::take(&mut *self.locks.0.write().await) {
            lock.held.release().await;
        }
    }

    /// Fails with `volley/locked` if another run of the project is rolling out to any of them.
    pub(super) async fn claim(&self, targets: &[Arc<Target>]) -> Result<Option<Claim>> {
        match (&self.setup.claims, &self.journal.id) {
            (Some(claims), Some(id)) => claims.claim(id, &self.holder(), targets).await.map(Some),
            _ => Ok(None),
        }
    }

    /// Who is running what, and since when.
    fn holder(&self) -> String {
        let title = self.secrets().scrub(&self.journal.history().title());
        let run = self.journal.id.as_ref().map(|id| format!(" as the run {id}"));
        let since = jiff::Timestamp::from_second((self.journal.now() / 1000) as i64);
        format!(
            "{} has been running {title}{} since {}",
            self.setup.operator,
            run.unwrap_or_default(),
            since.unwrap_or_default()
        )
    }
}
