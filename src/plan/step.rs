//! One step of a YAML plan, as it is written.

use std::sync::Arc;

use super::code::Code;
use super::expr::{Entries, Expr, Position};
use super::names::Names;
use super::pace::{Limits, RampForm};
use super::parse::invalid;
use super::scope::TARGET;
use super::work::Work;
use crate::model::{Error, Result, Span, is_identifier, kind};
use crate::yaml::{Fields, Node};

const COMMON_KEYS: [&str; 4] = ["name", "description", "targets", "when"];
const ACTING_KEYS: [&str; 4] = ["catch_errors", "run_as", "timeout", "concurrency"];
const ROLLOUT_KEYS: [&str; 5] = ["steps", "rollback", "batch", "max_failures", "pause"];

/// Each action that can reach a target, with the further keys that it takes.
const ACTING: &[(&str, &[&str])] = &[
    ("command", &["env_vars", "wait"]),
    ("script", &["arguments", "pwsh_params", "env_vars", "wait"]),
    ("task", &["parameters", "noop", "wait"]),
    ("upload", &["destination", "wait"]),
    ("download", &["destination", "wait"]),
    (
        "template",
        &["destination", "mode", "owner", "group", "validate", "backup", "show_diff", "wait"],
    ),
    ("reconnect", &["wait"]),
    ("plan", &["parameters"]),
    ("rollout", &[]),
];
const LOCAL: [&str; 4] = ["eval", "message", "verbose", "fail"];

/// Words that Jinja would not read as a variable.
const RESERVED: [&str; 11] =
    ["true", "false", "none", "loop", "self", "and", "or", "not", "in", "is", "if"];

pub struct Step {
    pub name: Option<String>,
    pub description: Option<Expr>,
    pub when: Option<Expr>,
    pub catch_errors: Option<Expr>,
    pub run_as: Option<Expr>,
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
        work: Work,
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
    pub ramp: RampForm,
    pub steps: Vec<Step>,
    pub rollback: Vec<Step>,
    /// All in its text that could name a step.
    pub rollback_words: Vec<String>,
}

/// `names` are the variables that exist by this point of the plan, and gain those of the steps.
pub fn parse_all(nodes: &[Node], names: &mut Names, in_rollout: bool) -> Result<Vec<Step>> {
    let parse = |node| {
        let (step, code) = names.collecting(|| Step::parse(node, names, in_rollout));
        let step = Step { code, ..step? };
        names.variables.extend(step.name.clone());
        Ok(step)
    };
    nodes.iter().map(parse).collect()
}

/// Each with its path in the journal. Steps that cannot act are not counted, so that adding a
/// message does not stop a resume.
pub fn numbered<'a>(steps: &'a [Step], prefix: &str) -> impl Iterator<Item = (&'a Step, String)> {
    steps.iter().scan(0, move |number, step| {
        *number += usize::from(step.can_act());
        Some((step, format!("{prefix}{number}")))
    })
}

/// For each step, how many actions are likely to follow it, given that `outer` follow them all.
pub fn further(steps: &[Step], outer: usize) -> Vec<usize> {
    let count = |after: &mut usize, step: &Step| {
        let own = match step.kind {
            StepKind::OnTargets { .. } => 1,
            _ if step.can_act() => usize::MAX,
            _ => 0,
        };
        Some(std::mem::replace(after, after.saturating_add(own)))
    };
    let mut counts = Vec::from_iter(steps.iter().rev().scan(outer, count));
    counts.reverse();
    counts
}

impl Step {
    fn parse(node: &Node, names: &Names, in_rollout: bool) -> Result<Self> {
        let (action, own_keys) = action(node)?;
        let what = format!("a step with '{action}'");
        let fields =
            node.fields(&what)?.only(&[&[action], &own_keys[..], &COMMON_KEYS].concat())?;
        let key = node.as_map().and_then(|map| map.get(action));
        let span = key.map_or(&node.span, |entry| &entry.key).clone();
        let optional =
            |key, position| fields.get(key).map(|it| Expr::parse(it, names, position)).transpose();
        let required = |position| Expr::parse(fields.required(action)?, names, position);
        let targets = || {
            if names.puppet.is_none() {
                refuse_puppet_variable(fields.required("targets")?)?;
            }
            Expr::parse(fields.required("targets")?, names, Position::Text)
        };
        // An empty `targets` was meant to name a delegate, and so does not count as left out.
        let has_targets = node.as_map().is_some_and(|map| map.get("targets").is_some());
        let kind = match action {
            "plan" => StepKind::Plan {
                name: Expr::parse_text(&fields, action, names)?,
                parameters: Entries::parse(
                    fields.get("parameters"),
                    "parameters",
                    names,
                    Position::Data,
                )?,
                targets: optional("targets", Position::Text)?,
            },
            "rollout" if in_rollout => return Err(nested_rollout().at(&span)),
            "rollout" => StepKind::Rollout(Box::new(rollout(&fields, targets()?, names)?)),
            "eval" => StepKind::Eval(required(Position::Data)?),
            "fail" => StepKind::Fail(Expr::parse_text(&fields, action, names)?),
            "message" | "verbose" => {
                let is_text = fields.required(action)?.scalar().is_some();
                let value = required(if is_text { Position::Text } else { Position::Data })?;
                StepKind::Message { value, verbose: action == "verbose" }
            }
            _ => StepKind::OnTargets {
                work: Work::parse(action, node, names)?,
                targets: (has_targets || !in_rollout).then(targets).transpose()?,
            },
        };
        let catch_errors = fields.get("catch_errors");
        let (when, when_code) = names.collecting(|| condition(node, names));
        Ok(Self {
            name: fields.get("name").map(|node| name(node, names)).transpose()?,
            description: optional("description", Position::Text)?,
            when: when?,
            when_code,
            code: Vec::new(),
            catch_errors: catch_errors
                .map(|it| Expr::parse_flag(it, "catch_errors", names))
                .transpose()?,
            run_as: optional("run_as", Position::Text)?,
            limits: Limits::parse(node, names)?,
            kind,
            span,
        })
    }

    pub fn can_act(&self) -> bool {
        matches!(
            self.kind,
            StepKind::OnTargets { .. } | StepKind::Plan { .. } | StepKind::Rollout(_)
        ) || self.when_code.iter().chain(&self.code).any(|code| code.is_deferred)
    }
}

pub fn nested_rollout() -> Error {
    Error::new(kind::INVALID_PLAN, "a rollout cannot be inside another")
        .hint("put it before or after the other, or make its steps part of that one")
}

fn rollout(step: &Fields, targets: Expr, names: &Names) -> Result<Rollout> {
    let node = step.required("rollout")?;
    let fields = node.fields("'rollout'")?.only(&ROLLOUT_KEYS)?;
    let mut inner = names.with(TARGET);
    let steps = parse_all(fields.required("steps")?.list("'steps'")?, &mut inner, true)?;
    let rollback = fields.get("rollback").map(|node| node.list("'rollback'")).transpose()?;
    let rollback = parse_all(rollback.unwrap_or_default(), &mut inner, true)?;
    let text = fields.get("rollback").map_or("", |node| node.span.text());
    let rollback_words =
        text.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_owned).collect();
    Ok(Rollout { targets, ramp: RampForm::parse(node, names)?, steps, rollback, rollback_words })
}

fn action(node: &Node) -> Result<(&'static str, Vec<&'static str>)> {
    let fields = node.fields("a step")?;
    let map = node.as_map();
    if let Some(entry) = map.and_then(|map| map.get("resources")) {
        return Err(Error::new(
            kind::UNSUPPORTED,
            "'resources' steps need Puppet, and Volley does not run them",
        )
        .at(&entry.key)
        .hint("use a task such as `package`, or run `puppet apply` in a command step"));
    }
    let acting = ACTING.iter().map(|(name, keys)| (*name, [*keys, &ACTING_KEYS].concat()));
    let all = Vec::from_iter(acting.chain(LOCAL.map(|name| (name, Vec::new()))));
    let mut found = all.iter().filter_map(|action| Some((action, &map?.get(action.0)?.key)));
    match (found.next(), found.next()) {
        (Some((action, _)), None) => Ok(action.clone()),
        (Some((first, _)), Some((second, place))) => Err(invalid(
            format!("a step has one action, but this has '{}' and '{}'", first.0, second.0),
            place,
        )
        .hint("start a new step with `- `")),
        (None, _) => {
            let actions: Vec<&str> = all.iter().map(|(name, _)| *name).collect();
            let further = all.iter().flat_map(|(_, keys)| keys.iter().copied());
            let mut known = indexmap::IndexSet::<&str>::from_iter(actions.iter().copied());
            known.extend(COMMON_KEYS.into_iter().chain(further));
            fields.only(&Vec::from_iter(known))?;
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

/// An empty `when` is refused like any other that is not a condition, lest the step run unguarded.
fn condition(step: &Node, names: &Names) -> Result<Option<Expr>> {
    let entry = step.as_map().and_then(|map| map.get("when"));
    entry.map(|entry| Expr::parse_flag(&entry.value, "when", names)).transpose()
}

fn name(node: &Node, taken: &Names) -> Result<String> {
    let name = node.text("'name'")?;
    if !is_identifier(&name.replace('_', "a"))
        || (RESERVED.contains(&name) && taken.puppet.is_none())
    {
        return Err(invalid(format!("'{name}' cannot name a step"), &node.span).hint(
            "it becomes a variable: use lower-case letters, digits and underscores; prose goes in \
             `description`",
        ));
    }
    if taken.variables.iter().any(|other| other == name) {
        return Err(invalid(
            format!("'{name}' already names a parameter or an earlier step"),
            &node.span,
        )
        .hint("choose another name"));
    }
    Ok(name.to_owned())
}
