//! Evaluates a step's `creates`, `unless`, `changed_when` and `failed_when`.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use super::PlanRunner;
use crate::dispatch::{Guard, ResultConditions};
use crate::exec::{Action, CommandText};
use crate::model::{Error, Hash, Result, TargetResult, UnknownReason, Value, kind};
use crate::plan::scope::{RESULT_VARIABLE, Scope};
use crate::plan::syntax::conditions::{ConditionSyntax, GuardSyntax};
use crate::plan::syntax::expr::Expr;

/// The built-in task that looks for the path of a `creates`.
pub const EXISTS_TASK: &str = "volley::exists";

/// The conditions of one action, with the variables that they can read.
pub struct BoundConditions {
    pub syntax: Arc<ConditionSyntax>,
    pub scope: Scope,
    /// The first error in the conditions of any of the step's actions.
    pub error: Rc<OnceCell<Error>>,
}

/// Evaluates the guards of an action. This changes nothing, so the checker calls it too.
pub fn evaluate_guards(
    runner: &PlanRunner,
    syntax: &GuardSyntax,
    action: &Action,
    scope: &Scope,
) -> Result<Vec<Guard>> {
    let creates = syntax.creates.iter().map(|creates| {
        let path = evaluate_created_path(creates, scope)?;
        let arguments = Hash::from([("path".into(), Value::String(path.clone()))]);
        let look = Action::task(runner.library.built_in_task(EXISTS_TASK)?, arguments, true)?;
        Ok(Guard::Creates { path, look })
    });
    let unless = syntax.unless.iter().map(|unless| {
        let environment = match action {
            Action::Command { environment, .. } => environment.clone(),
            Action::Script(script) => script.environment.clone(),
            _ => Vec::new(),
        };
        let text = CommandText {
            posix: unless.text(scope)?,
            powershell: unless.text(&scope.for_powershell())?,
        };
        Action::command(text, environment).map(Guard::Unless).map_err(|it| it.at(&unless.span))
    });
    creates.chain(unless).collect()
}

/// Evaluates `creates`. A path that would never be found is refused, as its command would always run.
pub fn evaluate_created_path(creates: &Expr, scope: &Scope) -> Result<String> {
    let path = creates.text(scope)?;
    let has_drive =
        matches!(path.as_bytes(), [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic());
    if !has_drive && !path.starts_with('/') && !path.starts_with(r"\\") {
        let msg = format!("'creates' must be an absolute path, but is '{path}'");
        return Err(creates
            .error(msg)
            .hint("no shell reads it; to use ~ or a variable, write `unless: test -e PATH`"));
    }
    if path.contains('*') {
        return Err(creates
            .error("'creates' is one path, and not a pattern")
            .hint("write `unless: ls PATTERN`"));
    }
    Ok(path)
}

impl BoundConditions {
    fn evaluate(&self, result: &TargetResult) -> Result<TargetResult> {
        let ConditionSyntax { changed_when, failed_when, can_forgive } = &*self.syntax;
        let mut result = result.clone();
        if let Some(condition) = changed_when {
            match self.holds(condition, &result)? {
                Some(changed) => result.set_field("changed", Value::Bool(changed)),
                None => result.mark_unknown("changed", UnknownReason::NotTried, "changed_when"),
            }
        }
        let Some(condition) = failed_when else { return Ok(result) };
        match self.holds(condition, &result)? {
            Some(true) if result.ok() => {
                let msg =
                    format!("The {} has failed, as `failed_when` is true", result.action.name());
                let error = Error::new(kind::FAILED_WHEN, msg).at(&condition.span);
                result.set_error(Some(error.to_json()));
            }
            Some(false) if *can_forgive => result.set_error(None),
            _ => {}
        }
        Ok(result)
    }

    /// Returns whether a condition is true of the result, or `None` if a dry run cannot tell.
    fn holds(&self, condition: &Expr, result: &TargetResult) -> Result<Option<bool>> {
        let result = Value::Result(Arc::new(result.clone()));
        match condition.is_true(&self.scope.with(RESULT_VARIABLE, Some(&result))) {
            Err(error) if error.kind == kind::UNDETERMINED => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}

impl ResultConditions for BoundConditions {
    fn apply(&self, result: &TargetResult) -> Option<TargetResult> {
        let remember = |error: Error| {
            let context = format!(
                "the step has run on {}, but its result cannot be judged",
                result.target.name
            );
            self.error.get_or_init(|| error.context(context));
        };
        self.evaluate(result).map_err(remember).ok()
    }

    fn can_report_change(&self) -> Option<bool> {
        let condition = self.syntax.changed_when.as_ref()?;
        let without_result = self.scope.with(RESULT_VARIABLE, None);
        Some(!matches!(condition.is_true(&without_result), Ok(false)))
    }
}
