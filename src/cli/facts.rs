//! Gathers facts outside any run, for `lookup` and `--where`. That changes nothing on a target, so
//! no journal is kept of it.

use std::sync::Arc;

use tokio::time::Instant;

use crate::exec::{Action, ConnectOptions, Delivery, Executor, Request, RunContext};
use crate::model::{ActionKind, Events, Hash, Result, Target, TargetResult};
use crate::project::Modules;
use crate::task;

/// Returns the request for a target's facts, whatever `facts` module the project has. `facter` is
/// the task's parameter of that name.
pub fn request(facter: &str, events: &Events) -> Result<Arc<Request>> {
    let task = Arc::new(task::load("facts", &Modules::default(), events)?);
    let arguments = Hash::from_iter([("facter".into(), facter.into())]);
    Ok(Arc::new(Request { action: Action::task(task, arguments, false)?, run_as: None }))
}

/// Runs the task `facts` on a target.
pub async fn gather(
    executor: &impl Executor,
    request: &Arc<Request>,
    target: &Arc<Target>,
    since: Instant,
    run: &RunContext,
) -> TargetResult {
    let options = ConnectOptions {
        request: request.clone(),
        target: target.clone(),
        since,
        upcoming_actions: 0,
    };
    let skipped = || TargetResult::skipped(target, ActionKind::Task);
    let connecting = async { executor.connect(options).await };
    let connection = tokio::select! {
        biased;
        () = run.interrupt.stopping() => return skipped(),
        connection = connecting => connection,
    };
    match connection {
        Ok(connection) => match connection.send(None, run.limits.timeout).await {
            Delivery::Finished(result) | Delivery::LinkLost(result) => result,
            Delivery::CannotKeep => skipped(),
        },
        Err(error) => TargetResult::not_carried_out(target, ActionKind::Task, &error),
    }
}
