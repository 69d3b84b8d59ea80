//! How often a step is evaluated: once, for each of its targets, or for each item of its `for_each`.

use super::expr::{Expr, ScalarMode};
use super::parse_context::ParseContext;
use crate::model::{Result, Value};
use crate::plan::invalid_plan;
use crate::plan::jinja::{Purpose, StaticType, reads_variable};
use crate::plan::scope::{ITEM_VARIABLE, Scope, TARGET_VARIABLE};
use crate::yaml::Node;

/// The most items that one `for_each` may have.
const MAX_ITEMS: usize = 10_000;
/// The keys that have one value for the whole step, apart from `when`.
const STEP_WIDE_KEYS: [&str; 5] = ["name", "targets", "tags", "catch_errors", "concurrency"];

/// What an expression may differ by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Step,
    Target,
    Item,
}

/// The ways in which one step stands for several.
pub struct Repetition {
    /// Whether what the step does is evaluated for each target, because it names `target`.
    pub is_per_target: bool,
    /// How often the step's `when` is evaluated.
    pub when_level: Level,
    pub for_each: Option<Expr>,
}

/// The contexts in which the keys of a step are parsed, with `target` and `item` where they exist.
pub struct StepContexts {
    pub when: ParseContext,
    /// This is for the keys that say what the step does, and how.
    pub body: ParseContext,
}

impl Repetition {
    /// Finds out how a step repeats. `target` is each of its targets only in a plan with Jinja, and
    /// only if no parameter, earlier step or rollout has given that name a meaning.
    pub fn parse(step: &Node, action_key: &str, context: &ParseContext) -> (Self, StepContexts) {
        let reads = |node: &Node, name| {
            let is_reader =
                |it: &Node| it.as_str().is_some_and(|text| reads_variable(text, &it.span, name));
            node.find(&is_reader).is_some()
        };
        let has_target = context.is_jinja() && !context.variables.contains(TARGET_VARIABLE);
        let when_reads = |name| step.get("when").is_some_and(|when| reads(when, name));
        let list = context.jinja_key(step, "for_each");
        let when_reads_target = has_target && when_reads(TARGET_VARIABLE);
        let when_level = if list.is_some() && when_reads(ITEM_VARIABLE) {
            Level::Item
        } else if when_reads_target {
            Level::Target
        } else {
            Level::Step
        };

        let mut body = step
            .entries()
            .filter(|(key, _)| *key != "when" && !STEP_WIDE_KEYS.contains(&key.as_str()));
        // A rollout's own steps have a `target` each, and its other keys are the same for all.
        let body_reads_target = has_target
            && action_key != "rollout"
            && body.any(|(_, entry)| reads(&entry.value, TARGET_VARIABLE));
        let is_local = matches!(action_key, "eval" | "message" | "verbose" | "fail");
        let is_per_target =
            body_reads_target || (when_reads_target && (is_local || when_level == Level::Item));

        let mut body = if is_per_target { context.with_target() } else { context.clone() };
        let for_each = list.map(|list| parse_list(list, &body));
        if for_each.is_some() {
            body = body.with_variable(ITEM_VARIABLE, StaticType::Any);
        }
        let when = match when_level {
            Level::Step => context.clone(),
            Level::Target => context.with_target(),
            Level::Item => body.clone(),
        };
        (Self { is_per_target, when_level, for_each }, StepContexts { when, body })
    }

    /// Returns whether anything in the step is evaluated more than once.
    pub fn varies(&self) -> bool {
        self.is_per_target || self.when_level != Level::Step || self.for_each.is_some()
    }

    /// Evaluates `for_each`, if the step has it.
    pub fn items(&self, scope: &Scope) -> Result<Option<Vec<Value>>> {
        let Some(list) = &self.for_each else { return Ok(None) };
        let value = list.evaluate(scope, Purpose::Acting)?;
        let mut items = match value.unwrapped() {
            Value::Array(items) => items.to_vec(),
            Value::ResultSet(set) => set.results().iter().cloned().map(Value::Result).collect(),
            other => {
                let hint = match other {
                    Value::Hash(_) => "`| dict2items` makes a list of a map",
                    Value::Null => "`| default([], true)` makes an empty list of a null",
                    _ => "write [a, b]; `| split(',')` and `| lines` make a list of text",
                };
                let msg = format!("'for_each' must be a list, but is {}", other.type_name());
                return Err(list.error(msg).hint(hint));
            }
        };
        if items.len() > MAX_ITEMS {
            let msg = format!("'for_each' has {} items, and may have {MAX_ITEMS}", items.len());
            return Err(list.error(msg).hint("give the whole list to one task"));
        }
        if matches!(value, Value::Sensitive(_)) {
            items = items.into_iter().map(Value::into_sensitive).collect();
        }
        Ok(Some(items))
    }
}

/// Parses the value of `for_each`. Plain text is refused at once, since it can never be a list.
fn parse_list(node: &Node, context: &ParseContext) -> Expr {
    if node.list("").is_err() && !node.as_str().is_some_and(|text| text.contains("{{")) {
        let error = invalid_plan("'for_each' must be a list, or an expression for one", &node.span);
        return Expr::invalid(error.hint("write [a, b], or \"{{ names }}\""), &node.span, context);
    }
    // A block scalar ends in a line feed, which would turn the expression into text.
    let trimmed = node.as_str().map(|text| Node::from_json(text.trim().into(), &node.span));
    Expr::parse(trimmed.as_ref().unwrap_or(node), context, ScalarMode::Data)
}
