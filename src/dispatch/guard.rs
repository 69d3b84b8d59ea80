//! Runs a command or a script only where its `creates` or `unless` does not find it done.
//!
//! A guard only looks, so it has no intent in the journal, and a dry run sends it too. It is tried
//! anew before every try of its action, since the target may have been put right in between.

use std::sync::Arc;

use serde_json::json;
use tokio::time::Instant;

use super::perform::TargetAction;
use super::send::{Sender, TryOutcome};
use super::{Mode, conditions};
use crate::exec::Action;
use crate::model::{
    Dialect, Error, Json, JsonMap, Status, Target, TargetResult, UnknownReason, kind,
};

/// The exit codes with which a shell says that it could not run a program.
const CANNOT_RUN: [i64; 2] = [126, 127];

/// A look at the target, which tells whether an action has nothing to do there.
#[derive(Clone)]
pub enum Guard {
    /// It holds if the path exists, which the task `look` reports.
    Creates { path: String, look: Action },
    /// It holds if the command succeeds.
    Unless(Action),
}

impl Guard {
    fn action(&self) -> &Action {
        let (Self::Creates { look, .. } | Self::Unless(look)) = self;
        look
    }

    pub(super) fn action_mut(&mut self) -> &mut Action {
        let (Self::Creates { look, .. } | Self::Unless(look)) = self;
        look
    }

    /// Returns a clause that says what the guard has found.
    fn finding(&self, holds: bool) -> String {
        match (self, holds) {
            (Self::Creates { path, .. }, true) => format!("{path} exists"),
            (Self::Creates { path, .. }, false) => format!("{path} does not exist"),
            (Self::Unless(_), true) => "its `unless` succeeds".into(),
            (Self::Unless(_), false) => "its `unless` fails".into(),
        }
    }

    /// Returns whether the guard holds, by the result of its look. The error says why that does not
    /// tell.
    fn holds(&self, look: &TargetResult) -> Result<bool, String> {
        let text = |name| look.value.get(name).and_then(Json::as_str).unwrap_or_default().trim();
        let exists = look.value.get("exists").and_then(Json::as_bool).filter(|_| look.ok());
        match (self, look.value.get("exit_code").and_then(Json::as_i64)) {
            (Self::Creates { .. }, _) if let Some(exists) = exists => Ok(exists),
            // In PowerShell a test that is false succeeds, and prints its value.
            (Self::Unless(_), Some(0)) => {
                Ok(!is_powershell(&look.target) || text("stdout") != "False")
            }
            // `command -v` may exit with one of these codes too, but prints nothing.
            (Self::Unless(_), Some(code))
                if CANNOT_RUN.contains(&code) && !text("stderr").is_empty() =>
            {
                Err(text("stderr").lines().last().unwrap_or_default().to_owned())
            }
            (Self::Unless(_), Some(_)) => Ok(false),
            _ => {
                let msg = look.error().and_then(|error| error["msg"].as_str());
                Err(msg.unwrap_or("it gave no answer").to_owned())
            }
        }
    }

    fn failure(&self, why: &str) -> Error {
        let (key, hint) = match self {
            Self::Creates { .. } => ("creates", "fix that, and run again"),
            Self::Unless(_) => (
                "unless",
                "correct the command; if its program may be missing, start it with `command -v \
                 NAME &&`",
            ),
        };
        Error::new(kind::GUARD_FAILED, format!("Nothing was run, as `{key}` has no answer: {why}"))
            .hint(hint)
    }
}

fn is_powershell(target: &Arc<Target>) -> bool {
    target.transport.shell().is_some_and(|shell| shell.dialect == Dialect::PowerShell)
}

/// Makes one try at the action, unless one of its guards holds.
pub(super) async fn send_unless_done(
    sender: &Sender<'_>,
    target_action: &TargetAction<'_>,
    since: Instant,
) -> TryOutcome {
    let TargetAction { dispatcher, action, .. } = *target_action;
    let mut findings = Vec::new();
    for guard in &action.guards {
        let look = sender.look(guard.action(), since).await;
        let result = match guard.holds(&look) {
            Ok(false) => {
                findings.push(guard.finding(false));
                continue;
            }
            Ok(true) => not_needed(target_action, &guard.finding(true)),
            Err(_) if look.status == Status::Skipped || look.failed_with(&[kind::CANCELLED]) => {
                target_action.skipped()
            }
            Err(_) if look.failed_with(&[kind::CONNECT, kind::ESCALATE]) => {
                TargetResult::new(&look.target, action.kind(), None, look.value)
            }
            Err(why) => target_action.failed(&guard.failure(&why)),
        };
        return result.into();
    }
    if dispatcher.mode() == Mode::DryRun && !action.is_noop() {
        return predicted(target_action, &findings.join(" and ")).into();
    }

    let mut outcome = sender.send_until_started(since).await;
    let has_succeeded = outcome.result.ok();
    outcome.result = conditions::conclude(action, outcome.result);
    if has_succeeded && outcome.result.ok() && !conditions::is_unevaluated(&outcome.result) {
        require_created(sender, &action.guards, &mut outcome.result).await;
    }
    outcome
}

/// Fails a result whose action has not made the path that it `creates`, since every later run would
/// repeat that action. If the target cannot be asked, the success stands.
async fn require_created(sender: &Sender<'_>, guards: &[Guard], result: &mut TargetResult) {
    for guard in guards {
        if let Guard::Creates { path, look } = guard
            && guard.holds(&sender.look(look, Instant::now()).await) == Ok(false)
        {
            let msg =
                format!("The {} has succeeded, but has not made {path}", result.action.name());
            let error = Error::new(kind::NOT_CREATED, msg).hint(
                "correct `creates` before you resume or run the plan again, or the step is repeated",
            );
            result.set_error(Some(error.to_json()));
        }
    }
}

/// Returns the result of an action that a guard has found done.
fn not_needed(target_action: &TargetAction, finding: &str) -> TargetResult {
    let value = json!({
        "changed": false,
        "stdout": null,
        "stderr": null,
        "merged_output": null,
        "exit_code": null,
        "_output": format!("not run, as {finding}"),
    });
    unsent_result(target_action, value)
}

/// Returns what a dry run says of an action that its guards would let run.
fn predicted(target_action: &TargetAction, findings: &str) -> TargetResult {
    let action = target_action.action;
    let can_change = action.conditions.as_ref().and_then(|it| it.can_report_change());
    let output = format!("would run, as {findings}");
    let value = json!({"changed": can_change != Some(false), "_output": output});
    let mut result = unsent_result(target_action, value);
    result.mark_absent_unknown(UnknownReason::NotTried, &action.label);
    result
}

fn unsent_result(target_action: &TargetAction, value: Json) -> TargetResult {
    let TargetAction { dispatcher, action, target, .. } = *target_action;
    let value = if let Json::Object(fields) = value { fields } else { JsonMap::new() };
    let result =
        TargetResult::new(target, action.kind(), Some(action.action().object().into()), value);
    TargetResult { noop: dispatcher.mode() == Mode::DryRun, ..result }
}
