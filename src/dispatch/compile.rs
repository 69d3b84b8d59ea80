//! Gets a target's own catalog for an apply, just before that is sent.
//!
//! So an action that is replayed costs no compile, a catalog that does not compile fails only its
//! target, and no more catalogs wait in memory than there are targets in flight.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use super::perform::TargetAction;
use crate::exec::{Action, Apply, Request};
use crate::model::{Result, Target, TargetResult, kind};

/// Compiles one apply block for any of its targets.
pub trait CatalogCompiler {
    /// Returns `apply` with the target's catalog and the files that it needs. `timeout` limits the
    /// compile itself, and not the wait for a turn at it. Dropping the future ends the compile.
    fn compile<'a>(
        &'a self,
        apply: &'a Apply,
        target: &'a Arc<Target>,
        timeout: Option<Duration>,
    ) -> LocalBoxFuture<'a, Result<Apply>>;
}

/// Returns the request to send, which for an apply has the target's catalog. If there is nothing to
/// send, it returns the action's result as the error.
pub(super) async fn request_to_send(
    target_action: &TargetAction<'_>,
    timeout: Option<Duration>,
) -> Result<Arc<Request>, Box<TargetResult>> {
    let TargetAction { dispatcher, action, step, target, .. } = *target_action;
    let (Action::Apply(apply), Some(compiler)) = (action.action(), &action.compiler) else {
        return Ok(action.request.clone());
    };
    dispatcher.progress.borrow_mut().has_tried = true;
    let compiled = tokio::select! {
        biased;
        () = dispatcher.interrupted(step.turn) => return Err(target_action.skipped().into()),
        compiled = compiler.compile(apply, target, timeout) => compiled,
    };
    let result = match compiled {
        Ok(apply) => {
            let run_as = action.request.run_as.clone();
            return Ok(Arc::new(Request { action: Action::Apply(apply.into()), run_as }));
        }
        Err(error) if error.kind == kind::UNDETERMINED => {
            let mut untried = TargetResult::untried(target, action.kind(), false);
            untried.value.insert("_output".into(), error.msg.as_str().into());
            untried
        }
        Err(error) => {
            let result = target_action.failed(&error);
            // These are no fault of the target's, and the plan must not go on as if they were.
            if [kind::NOT_RESUMABLE, kind::SOURCE_CHANGED, kind::NO_PUPPET].contains(&error.kind) {
                dispatcher.stop(None, error);
            }
            result
        }
    };
    Err(result.into())
}
