//! One step of a YAML plan, as it is written.

use std::sync::Arc;

use super::action::ActionSyntax;
use super::code::Code;
use super::expr::{Entries, Expr, Position};
use super::keys::{self, ACTIONS, Action};
use super::lock::Lock;
use super::options::{BatchOptions, Limits};
use super::parse::invalid;
use super::parse_context::ParseContext;
use crate::model::{Error, Result, Span, is_identifier, kind};
use crate::plan::jinja::StaticType;
use crate::yaml::Node;

/// Words that Jinja would not read as a variable.
const RESERVED: [&str; 11] =
    ["true", "false", "none", "loop", "self", "and", "or", "not", "in", "is", "if"];

pub struct Step {
    pub name: Option<String>,
    pub description: Option<Expr>,
    pub when: Option<Expr>,
    pub catch_errors: Option<Expr>,
    pub run_as: Option<Expr>,
    pub idempotent: Option<Expr>,
    pub limits: Limits,
    pub kind: StepKind,
    /// The Puppet code in its condition, and in the rest of it.
    pub when_code: Vec<Arc<Code>>,
    pub code: Vec<Arc<Code>>,
    /// The action's key.
    pub span: Span,
}

pub enum StepKind {
    /// Only in a rollout may `targets` be left out.
    OnTargets {
        work: ActionSyntax,
        targets: Option<Expr>,
    },
    Plan {
        name: Expr,
        parameters: Entries,
        targets: Option<Expr>,
    },
    Rollout(Box<Rollout>),
    Eval(Expr),
    Message {
        value: Expr,
        verbose: bool,
    },
    Fail(Expr),
}

pub struct Rollout {
    pub targets: Expr,
    pub batching: BatchOptions,
    pub lock: Option<Lock>,
    pub steps: Vec<Step>,
    pub rollback: Vec<Step>,
    pub always: Vec<Step>,
}

/// `names` are the variables that exist by this point of the plan, and gain those of the steps.
pub fn parse_all(nodes: &[Node], names: &mut ParseContext, in_rollout: bool) -> Vec<Step> {
    let parse = |node| {
        let (step, code) = names.collecting(|| Step::parse(node, names, in_rollout));
        if let Some(name) = &step.name {
            let acts = matches!(step.kind, StepKind::OnTargets { .. } | StepKind::Rollout(_));
            names.declare(name, (acts && !in_rollout).then_some(StaticType::Results));
        }
        Step { code, ..step }
    };
    nodes.iter().map(parse).collect()
}

impl Step {
    fn parse(written: &Node, names: &ParseContext, in_rollout: bool) -> Self {
        let found = action(written, names);
        let node = found.as_ref().map_or(written, |(_, mended)| mended);
        let entry = |key| node.as_map()?.get(key);
        let key = found.as_ref().ok().and_then(|(action, _)| entry(*action));
        let span = key.map_or(&node.span, |entry| &entry.key).clone();
        let optional = |key| node.get(key).map(|it| Expr::parse(it, names, Position::Text));
        // Bolt hands `parameters` to `run_task` or `run_plan` whole, options and all.
        let option = |key: &str| {
            node.get("parameters").and_then(|it| it.get(&format!("_{key}"))).or(node.get(key))
        };
        let kind = match &found {
            Ok((action, _)) => StepKind::parse(action, node, &span, names, in_rollout),
            Err(error) => StepKind::Eval(Expr::invalid(error.clone(), &span, names)),
        };
        // An empty `when` is refused like any other that is not a condition, lest the step run
        // unguarded.
        let (when, when_code) =
            names.collecting(|| entry("when").map(|it| Expr::parse_flag(&it.value, "when", names)));
        Self {
            name: node.get("name").and_then(|node| name(node, names)),
            description: optional("description"),
            when,
            when_code,
            code: Vec::new(),
            catch_errors: option("catch_errors")
                .map(|it| Expr::parse_flag(it, "catch_errors", names)),
            run_as: option("run_as").map(|it| Expr::parse(it, names, Position::Text)),
            idempotent: node.get("idempotent").map(|it| Expr::parse_flag(it, "idempotent", names)),
            limits: Limits::parse(node, names),
            kind,
            span,
        }
    }

    pub fn can_act(&self) -> bool {
        matches!(
            self.kind,
            StepKind::OnTargets { .. } | StepKind::Plan { .. } | StepKind::Rollout(_)
        ) || self.when_code.iter().chain(&self.code).any(|code| code.is_deferred)
    }
}

impl StepKind {
    fn parse(
        action: &str,
        node: &Node,
        key: &Span,
        names: &ParseContext,
        in_rollout: bool,
    ) -> Self {
        let what = &describe(action);
        let required = |key, position| Expr::parse_required(node, what, key, names, position);
        let targets = || match node
            .get("targets")
            .filter(|_| names.puppet.is_none())
            .map(refuse_puppet_variable)
        {
            Some(Err(error)) => Expr::invalid(error, key, names),
            _ => required("targets", Position::Text),
        };
        // An empty `targets` was meant to name a delegate, and so does not count as left out.
        let has_targets = node.as_map().is_some_and(|map| map.get("targets").is_some());
        match action {
            "plan" => Self::Plan {
                name: Expr::parse_text(node, what, action, names),
                parameters: Entries::parse(
                    node.get("parameters"),
                    "parameters",
                    names,
                    Position::Data,
                ),
                targets: node.get("targets").map(|it| Expr::parse(it, names, Position::Text)),
            },
            "rollout" => {
                let rollout = if in_rollout {
                    Err(nested_rollout().at(key))
                } else {
                    rollout(node, what, targets(), names)
                };
                rollout.map_or_else(
                    |error| Self::Eval(Expr::invalid(error, key, names)),
                    |it| Self::Rollout(Box::new(it)),
                )
            }
            "eval" => Self::Eval(required(action, Position::Data)),
            "fail" => Self::Fail(Expr::parse_text(node, what, action, names)),
            "message" | "verbose" => {
                let is_text = node.get(action).is_some_and(|it| it.scalar().is_some());
                let value = required(action, if is_text { Position::Text } else { Position::Data });
                Self::Message { value, verbose: action == "verbose" }
            }
            _ => Self::OnTargets {
                work: ActionSyntax::parse(action, node, what, names),
                targets: (has_targets || !in_rollout).then(targets),
            },
        }
    }
}

fn describe(action: &str) -> String {
    format!("a step with '{action}'")
}

pub fn nested_rollout() -> Error {
    Error::new(kind::INVALID_PLAN, "a rollout cannot be inside another")
        .hint("put it before or after the other, or make its steps part of that one")
}

fn rollout(step: &Node, what: &str, targets: Expr, names: &ParseContext) -> Result<Rollout> {
    let node = &names.mend(step.fields(what)?.required("rollout")?, "'rollout'", keys::ROLLOUT)?;
    let fields = node.fields("'rollout'")?;
    let mut inner = names.with_target();
    let steps = names.take(fields.required("steps").and_then(|node| node.list("'steps'")));
    let steps = parse_all(steps.unwrap_or_default(), &mut inner, true);
    let mut optional = |key: &str| {
        let nodes = fields.get(key).and_then(|node| names.take(node.list(&format!("'{key}'"))));
        parse_all(nodes.unwrap_or_default(), &mut inner, true)
    };
    let rollback = optional("rollback");
    let always = optional("always");
    let batching = BatchOptions::parse(node, names);
    Ok(Rollout { targets, batching, lock: Lock::parse(node, names), steps, rollback, always })
}

/// Also gives the step without its unknown keys.
fn action(node: &Node, names: &ParseContext) -> Result<(&'static str, Node)> {
    node.fields("a step")?;
    if let Some(entry) = node.as_map().and_then(|map| map.get("resources")) {
        return Err(Error::new(
            kind::UNSUPPORTED,
            "'resources' steps need Puppet, and Volley does not run them",
        )
        .at(&entry.key)
        .hint("use a task such as `package`, or run `puppet apply` in a command step"));
    }
    let present = |node: &Node| {
        Vec::from_iter(
            ACTIONS
                .iter()
                .filter_map(|it| Some((it, node.as_map()?.get(it.key.name)?.key.clone()))),
        )
    };
    // The action itself may be misspelt.
    let node = &if present(node).is_empty() {
        names.mend(node, "a step", &Action::all_keys())?
    } else {
        node.clone()
    };
    match &present(node)[..] {
        [(action, _)] => {
            Ok((action.key.name, names.mend(node, &describe(action.key.name), &action.keys())?))
        }
        [(first, _), (second, place), ..] => Err(invalid(
            format!(
                "a step has one action, but this has '{}' and '{}'",
                first.key.name, second.key.name
            ),
            place,
        )
        .hint("start a new step with `- `")),
        [] => {
            let actions = Vec::from_iter(ACTIONS.iter().map(|action| action.key.name));
            Err(invalid("this step has no action", &node.span)
                .hint(format!("add one of {}", actions.join(", "))))
        }
    }
}

/// A habit from Bolt, which would otherwise be taken for a host's name.
fn refuse_puppet_variable(targets: &Node) -> Result<()> {
    match targets.as_str().and_then(|text| text.strip_prefix('$')) {
        Some(name) => Err(invalid("`$` is plain text with `syntax: jinja`", &targets.span)
            .hint(format!("write \"{{{{ {name} }}}}\""))),
        None => Ok(()),
    }
}

/// One that is not valid is still given, so that its uses are not taken for further mistakes.
fn name(node: &Node, taken: &ParseContext) -> Option<String> {
    let name = taken.take(node.text("'name'"))?;
    if !is_identifier(&name.replace('_', "a"))
        || (RESERVED.contains(&name) && taken.puppet.is_none())
    {
        taken.note(invalid(format!("'{name}' cannot name a step"), &node.span).hint(
            "it becomes a variable: use lower-case letters, digits and underscores; prose goes in \
             `description`",
        ));
    } else if taken.variables.contains(name) {
        let msg = format!("'{name}' already names a parameter or an earlier step");
        taken.note(invalid(msg, &node.span).hint("choose another name"));
        return None;
    }
    Some(name.to_owned())
}
