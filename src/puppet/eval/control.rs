//! Evaluates blocks, `if`, `case` and selectors.

use super::{Evaluator, Flow, Scope, Stop};
use crate::model::{Error, Result, kind};
use crate::puppet::functions::{BUILT_INS, Declarations, Property};
use crate::puppet::syntax::{Block, Expr, ExprKind};
use crate::puppet::value::Value;
use crate::puppet::{eval_error, is_pure};

impl Evaluator<'_> {
    /// Evaluates the statements in order, and returns the value of the last.
    pub async fn block(self, statements: &[Expr], scope: &Scope) -> Flow {
        let mut last = Value::Undef;
        for statement in statements {
            last = match self.eval(statement, scope).await {
                Err(Stop::Error(reason)) if reason.kind == kind::UNDETERMINED => {
                    self.skip_undetermined(statement, &reason, scope)?
                }
                outcome => outcome?,
            };
        }
        Ok(last)
    }

    /// Lets a dry run go on after a statement that it cannot decide. Each variable that the
    /// statement might have assigned becomes unknown.
    fn skip_undetermined(self, statement: &Expr, reason: &Error, scope: &Scope) -> Flow {
        // A template with a part left out would be taken for the real text.
        let Some(host) = self.host.filter(|_| !scope.is_in_template()) else {
            return Err(reason.clone().into());
        };
        if !is_pure(statement) {
            host.report_skipped(&statement.span, reason);
        }
        let unknown = Value::undetermined();
        // Each entry says whether the expression is on the left of an assignment.
        let mut pending = vec![(statement, false)];
        while let Some((expr, is_assigned)) = pending.pop() {
            match &expr.kind {
                ExprKind::Variable(name) if is_assigned => _ = scope.set(name, unknown.clone()),
                ExprKind::Assign(operands) => pending.extend(operands.iter().zip([true, false])),
                other => {
                    pending.extend(other.children().into_iter().map(|child| (child, is_assigned)))
                }
            }
        }
        match &statement.kind {
            ExprKind::Call(call)
                if BUILT_INS
                    .declaration(&call.name)
                    .is_some_and(|it| it.has(Property::Returns)) =>
            {
                Err(Stop::Return(unknown))
            }
            _ => Ok(unknown),
        }
    }

    pub(super) async fn conditional(
        self,
        branches: &[(Expr, Block)],
        otherwise: &Block,
        scope: &Scope,
    ) -> Flow {
        let choose = async {
            for (test, block) in branches {
                let value = self.eval(test, scope).await?;
                if value.known().map_err(|error| error.at(&test.span))?.is_true() {
                    return self.block(block, scope).await;
                }
            }
            self.block(otherwise, scope).await
        };
        scope.keeping_captures(choose).await
    }

    pub(super) async fn case(
        self,
        subject: &Expr,
        branches: &[(Vec<Expr>, Block)],
        is_selector: bool,
        scope: &Scope,
    ) -> Flow {
        let choose = async {
            let value = self.eval(subject, scope).await?;
            let mut default = None;
            for (options, block) in branches {
                for option in options {
                    for candidate in self.list(std::slice::from_ref(option), scope).await? {
                        value.require_whole().and(candidate.require_whole())?;
                        if matches!(candidate, Value::Default) {
                            default = Some(block);
                        } else if matches_option(&value, &candidate, scope)
                            .map_err(|it| it.at(&option.span))?
                        {
                            return self.block(block, scope).await;
                        }
                    }
                }
            }
            match default {
                Some(block) => self.block(block, scope).await,
                None if is_selector => Err(eval_error(
                    format!("no choice fits {}", value.describe()),
                    "add `default => ...`",
                )
                .at(&subject.span)
                .into()),
                None => Ok(Value::Undef),
            }
        };
        scope.keeping_captures(choose).await
    }
}

/// Returns whether the value matches an option of a `case` or a selector. A regular expression that
/// matches sets `$0`, `$1` and so on.
pub fn matches_option(value: &Value, option: &Value, scope: &Scope) -> Result<bool> {
    let all = |pairs: Vec<(&Value, &Value)>| {
        pairs.into_iter().try_fold(true, |so_far, (value, option)| {
            Ok(so_far && matches_option(value, option, scope)?)
        })
    };
    Ok(match (value, option) {
        (_, Value::Default) => true,
        (Value::String(text), Value::Regexp(regexp)) => {
            regexp.captures(text)?.map(|groups| scope.capture(groups)).is_some()
        }
        (_, Value::Regexp(_)) => false,
        (_, Value::Type(data_type)) => data_type.matches(value),
        (_, Value::SemVerRange(range)) => match value {
            Value::SemVer(version) => range.contains(version),
            other => {
                other.as_str().and_then(|it| it.parse().ok()).is_some_and(|it| range.contains(&it))
            }
        },
        (Value::String(text), Value::SemVer(version)) => {
            text.parse().is_ok_and(|it: semver::Version| it == **version)
        }
        (Value::Array(items), Value::Array(options)) => {
            items.len() == options.len() && all(items.iter().zip(options.iter()).collect())?
        }
        (Value::Hash(entries), Value::Hash(options)) => {
            return all(options
                .iter()
                .map(|(key, option)| (entries.get(key).unwrap_or(&Value::Undef), option))
                .collect());
        }
        _ => value.equals(option),
    })
}
