//! Carries out a command for PuppetDB as an action. It is sent from the workstation, and needs no
//! shell. PuppetDB cannot be asked later what became of a command, so no outcome is kept.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use tokio::time::Instant;

use super::outcome::until;
use super::{Collection, Connection, Delivery, Interrupt};
use crate::model::{
    ActionKind, Error, JsonMap, Receipt, Result, ResultOrigin, Target, TargetResult, kind,
};
use crate::puppetdb::Command;

/// A command that has not been sent. It connects only as it is sent, since that chooses the server.
pub struct PendingCommand {
    pub command: Arc<Command>,
    /// The target that stands for the command's instance in results and in the journal.
    pub target: Arc<Target>,
    pub interrupt: Interrupt,
}

impl PendingCommand {
    async fn send_until_stopped(&self, timeout: Option<Duration>) -> Result<String> {
        let cut_short = |kind, cause: &str| {
            Error::new(kind, format!("{cause} before PuppetDB answered the command"))
                .hint("query PuppetDB to see whether it has arrived")
        };
        tokio::select! {
            biased;
            outcome = self.command.send() => outcome,
            () = until(timeout.map(|limit| Instant::now() + limit)) => {
                Err(cut_short(kind::TIMEOUT, "the time limit was reached"))
            }
            () = self.interrupt.ending() => Err(cut_short(kind::CANCELLED, "the run was interrupted")),
        }
    }
}

impl Connection for PendingCommand {
    fn keeps_outcomes(&self) -> bool {
        false
    }

    fn send(
        self: Box<Self>,
        _: Option<Receipt>,
        timeout: Option<Duration>,
    ) -> LocalBoxFuture<'static, Delivery> {
        Box::pin(async move {
            let action = ActionKind::PuppetDbCommand;
            let result = match self.send_until_stopped(timeout).await {
                Ok(uuid) => {
                    let value = JsonMap::from_iter([("uuid".into(), uuid.into())]);
                    TargetResult::new(&self.target, action, Some(self.command.name.clone()), value)
                }
                Err(error) => TargetResult::not_carried_out(&self.target, action, &error),
            };
            let was_not_taken = result.failed_with(&[kind::PUPPETDB]);
            let origin = if was_not_taken { ResultOrigin::Unsent } else { ResultOrigin::Sent };
            Delivery::Finished(TargetResult { origin, ..result })
        })
    }

    fn collect(
        self: Box<Self>,
        _: Receipt,
        _: Duration,
        _: Option<Duration>,
    ) -> LocalBoxFuture<'static, Collection> {
        Box::pin(async { Collection::Unknown("PuppetDB keeps no outcomes".into()) })
    }
}
