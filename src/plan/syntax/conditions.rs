//! The keys that tell whether an action is needed, and what its result means.

use std::sync::Arc;

use super::expr::Expr;
use super::parse_context::ParseContext;
use crate::plan::jinja::StaticType;
use crate::plan::scope::RESULT_VARIABLE;
use crate::yaml::Node;

/// The members through which a condition can see that an action has failed.
const FAILURE_MEMBERS: [&str; 5] = ["exit_code", "ok", "status", "error", "_error"];

/// A step's `creates` and `unless`, not yet evaluated.
pub struct GuardSyntax {
    pub creates: Option<Expr>,
    pub unless: Option<Expr>,
}

/// A step's `changed_when` and `failed_when`, of which it has at least one.
pub struct ConditionSyntax {
    pub changed_when: Option<Expr>,
    pub failed_when: Option<Expr>,
    /// Whether `failed_when` can make a success of a failure. One that only looks for a word in the
    /// output cannot, or a program that was not even found would succeed.
    pub can_forgive: bool,
}

impl GuardSyntax {
    /// `what` is what errors call the step. An empty guard is an error, since ignoring it would let
    /// the step run where it should not.
    pub fn parse(step: &Node, what: &str, context: &ParseContext) -> Self {
        let parse = |key| {
            step.as_map()?.get(key)?;
            Some(Expr::parse_required_text(step, what, key, context))
        };
        Self { creates: parse("creates"), unless: parse("unless") }
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.creates.iter().chain(&self.unless)
    }
}

impl ConditionSyntax {
    pub fn parse(step: &Node, action_key: &str, context: &ParseContext) -> Option<Arc<Self>> {
        let changed_when = context.jinja_key(step, "changed_when");
        let failed_when = context.jinja_key(step, "failed_when");
        changed_when.or(failed_when)?;
        let result_type =
            if action_key == "task" { StaticType::Result } else { StaticType::CommandResult };
        let context = &context.with_variable(RESULT_VARIABLE, result_type);
        let can_forgive = failed_when.and_then(Node::as_str).is_none_or(|text| {
            let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
            words.any(|word| FAILURE_MEMBERS.contains(&word))
        });
        Some(Arc::new(Self {
            changed_when: changed_when.map(|it| Expr::parse_condition(it, "changed_when", context)),
            failed_when: failed_when.map(|it| Expr::parse_condition(it, "failed_when", context)),
            can_forgive,
        }))
    }
}
