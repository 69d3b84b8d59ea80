//! Parses the steps of a YAML plan, including rollouts, which have steps of their own.

use std::sync::Arc;

use super::action::ActionSyntax;
use super::code::Code;
use super::conditions::{ConditionSyntax, GuardSyntax};
use super::expr::{Entries, Expr, ScalarMode};
use super::keys::{self, STEP_KINDS, StepKeys};
use super::lock::Lock;
use super::options::{BatchOptions, StepLimits};
use super::parse_context::ParseContext;
use super::repetition::{Level, Repetition};
use crate::model::{Error, Result, Span, did_you_mean, is_identifier, kind};
use crate::plan::invalid_plan;
use crate::plan::jinja::StaticType;
use crate::plan::scope::Scope;
use crate::yaml::Node;

/// The words that Jinja would not read as a variable, and that therefore cannot name a step.
const JINJA_RESERVED_WORDS: [&str; 11] =
    ["true", "false", "none", "loop", "self", "and", "or", "not", "in", "is", "if"];

/// How many characters of its action or description a step's `written_label` has.
const MAX_LABEL_LENGTH: usize = 60;

/// One step of a YAML plan: what it does, and the keys that steps of different kinds share.
pub struct Step {
    /// The variable that receives the step's value.
    pub name: Option<String>,
    /// The text that replaces the step's label in the output.
    pub description: Option<Expr>,
    /// The condition under which the step runs.
    pub when: Option<Expr>,
    pub catch_errors: Option<Expr>,
    pub run_as: Option<Expr>,
    /// Whether a resume may run the step again.
    pub idempotent: Option<Expr>,
    pub limits: StepLimits,
    pub kind: StepKind,
    pub repetition: Repetition,
    /// The targets of a step whose kind has none to act on: those for which an `eval`, a `message`
    /// or a `fail` is evaluated, or the default that a `plan` step passes on if its plan takes any.
    pub implied_targets: Option<Expr>,
    pub guards: GuardSyntax,
    pub conditions: Option<Arc<ConditionSyntax>>,
    pub tags: Vec<String>,
    /// The label of a step whose actions have no label in common. Its expressions are as written.
    pub written_label: String,
    /// The Puppet code in `when`.
    pub when_code: Vec<Arc<Code>>,
    /// The Puppet code in the rest of the step, which is evaluated only if `when` holds.
    pub code: Vec<Arc<Code>>,
    /// The position of the step's action key, such as `command`.
    pub span: Span,
}

/// What a step does.
pub enum StepKind {
    /// Does one thing on each target, such as running a command or a task.
    Action {
        action: ActionSyntax,
        /// Only inside a rollout can this be `None`, which means the target whose turn it is.
        targets: Option<Expr>,
    },
    /// Runs another plan.
    Plan {
        name: Expr,
        parameters: Entries,
        targets: Option<Expr>,
    },
    Rollout(Box<Rollout>),
    /// Evaluates an expression. A step that could not be parsed is an `Eval` of an invalid one.
    Eval(Expr),
    /// Prints a value. With `verbose`, it is printed only under `-v`.
    Message {
        value: Expr,
        verbose: bool,
    },
    /// Stops the plan with this message.
    Fail(Expr),
}

/// A step that takes its targets through a list of steps, in batches. One target's pass through
/// `steps`, `rollback` and `always` is called its turn.
pub struct Rollout {
    pub targets: Expr,
    pub batching: BatchOptions,
    /// The lock that the run takes before the first batch.
    pub lock: Option<Lock>,
    pub steps: Vec<Step>,
    /// The steps for a target on which one of `steps` has failed.
    pub rollback: Vec<Step>,
    /// The steps that end a turn, after success or rollback.
    pub always: Vec<Step>,
    /// The names of those of `steps` that take a target out of service, if the plan says which do.
    pub before_rollback: Option<Vec<String>>,
}

/// Parses a list of steps. Each step's name is declared in the context, for what follows the step.
pub fn parse_steps(nodes: &[Node], context: &mut ParseContext, in_rollout: bool) -> Vec<Step> {
    let mut steps = Vec::new();
    for node in nodes {
        let (step, code) = context.collect_code(|| Step::parse(node, context, in_rollout));
        if let Some(name) = &step.name {
            // Inside a rollout, the name stands for one target's result, whose fields can be any.
            let is_result_set =
                !in_rollout && matches!(step.kind, StepKind::Action { .. } | StepKind::Rollout(_));
            context.declare(name, is_result_set.then_some(StaticType::ResultSet));
        }
        steps.push(Step { code, ..step });
    }
    steps
}

/// Returns whether any of the steps, or of those in their rollouts, is a `resources` step.
pub fn has_resources(steps: &[Step]) -> bool {
    steps.iter().any(|step| match &step.kind {
        StepKind::Action { action, .. } => matches!(action, ActionSyntax::Resources(_)),
        StepKind::Rollout(rollout) => {
            [&rollout.steps, &rollout.rollback, &rollout.always].iter().any(|it| has_resources(it))
        }
        _ => false,
    })
}

impl Step {
    /// Parses one step. The caller collects the step's `code` and fills that field in.
    fn parse(written: &Node, context: &ParseContext, in_rollout: bool) -> Self {
        let identified = identify_step(written, context);
        let node = identified.as_ref().map_or(written, |(_, corrected)| corrected);
        let entry = |key| node.as_map()?.get(key);
        let action_entry = identified.as_ref().ok().and_then(|(action_key, _)| entry(*action_key));
        let span = action_entry.map_or(&node.span, |entry| &entry.key).clone();
        let action_key = identified.as_ref().map_or("", |(action_key, _)| action_key);
        let what = &describe_step(action_key);
        let (repetition, contexts) = Repetition::parse(node, action_key, context);
        let body = &contexts.body;
        let text = |node: &Node| Expr::parse(node, body, ScalarMode::Text);
        // Bolt hands `parameters` to `run_task` or `run_plan` whole, so an option such as `run_as`
        // can also be written among them, as `_run_as`.
        let option = |key: &str| {
            node.get("parameters").and_then(|it| it.get(&format!("_{key}"))).or(node.get(key))
        };
        let kind = match &identified {
            Ok(_) => StepKind::parse(action_key, node, &span, (context, body), in_rollout),
            Err(error) => StepKind::Eval(Expr::invalid(error.clone(), &span, context)),
        };
        // An empty `when` is refused like any other that is not a condition, because ignoring it
        // would let the step run unguarded.
        let (when, when_code) = context.collect_code(|| {
            entry("when").map(|entry| Expr::parse_condition(&entry.value, "when", &contexts.when))
        });
        let has_default = context.default_targets.is_some() && !in_rollout;
        let implied_targets = match &kind {
            StepKind::Action { .. }
            | StepKind::Rollout(_)
            | StepKind::Plan { targets: Some(_), .. } => None,
            _ if identified.is_err() => None,
            _ if repetition.is_per_target || repetition.when_level == Level::Target => {
                Some(parse_evaluated_targets(node, what, &span, context))
            }
            StepKind::Plan { .. } if has_default => Some(parse_targets(node, what, context)),
            _ => None,
        };
        Self {
            repetition,
            implied_targets,
            guards: GuardSyntax::parse(node, what, body),
            conditions: ConditionSyntax::parse(node, action_key, body),
            tags: node
                .get("tags")
                .map(|it| parse_tags(it, context, in_rollout))
                .unwrap_or_default(),
            written_label: written_label(node, action_key),
            name: node.get("name").and_then(|node| parse_name(node, context)),
            description: node.get("description").map(text),
            when,
            when_code,
            code: Vec::new(),
            catch_errors: option("catch_errors")
                .map(|node| Expr::parse_condition(node, "catch_errors", context)),
            run_as: option("run_as").map(text),
            idempotent: node
                .get("idempotent")
                .map(|node| Expr::parse_condition(node, "idempotent", body)),
            limits: StepLimits::parse(node, body, context),
            kind,
            span,
        }
    }

    /// Returns whether the step may act on targets, by its kind or through its Puppet code. To fail
    /// some of them counts.
    pub fn can_act(&self) -> bool {
        matches!(self.kind, StepKind::Action { .. } | StepKind::Plan { .. } | StepKind::Rollout(_))
            || (matches!(self.kind, StepKind::Fail(_)) && self.repetition.is_per_target)
            || self.has_deferred_code()
    }

    pub fn has_deferred_code(&self) -> bool {
        self.when_code.iter().chain(&self.code).any(|code| code.is_deferred)
    }

    /// Returns the expression that selects the step's targets, whatever its kind.
    pub fn targets(&self) -> Option<&Expr> {
        match &self.kind {
            StepKind::Action { targets, .. }
            | StepKind::Plan { targets: targets @ Some(_), .. } => targets.as_ref(),
            StepKind::Rollout(rollout) => Some(&rollout.targets),
            _ => self.implied_targets.as_ref(),
        }
    }

    /// Returns the step's `when`, if it has one that is evaluated at this level.
    pub fn when_at(&self, level: Level) -> Option<&Expr> {
        self.when.as_ref().filter(|_| self.repetition.when_level == level)
    }

    /// Returns whether the step's `when` lets it run, as far as that is decided at this level.
    pub fn holds_at(&self, level: Level, scope: &Scope) -> Result<bool> {
        self.when_at(level).map_or(Ok(true), |when| when.is_true(scope))
    }
}

impl StepKind {
    /// `step_wide` is the context of `targets`, in which there is no `item` and no `target` of this
    /// step's.
    fn parse(
        action_key: &str,
        step: &Node,
        key_span: &Span,
        (step_wide, context): (&ParseContext, &ParseContext),
        in_rollout: bool,
    ) -> Self {
        let what = &describe_step(action_key);
        let required = |key, mode| Expr::parse_required(step, what, key, context, mode);
        let required_targets = || parse_targets(step, what, step_wide);
        match action_key {
            "plan" => Self::Plan {
                name: Expr::parse_required_text(step, what, action_key, context),
                parameters: Entries::parse(
                    step.get("parameters"),
                    "parameters",
                    context,
                    ScalarMode::Data,
                ),
                targets: step.get("targets").map(|it| Expr::parse(it, step_wide, ScalarMode::Text)),
            },
            "rollout" => {
                let rollout = if in_rollout {
                    Err(nested_rollout_error().at(key_span))
                } else {
                    Rollout::parse(step, what, required_targets(), context)
                };
                match rollout {
                    Ok(rollout) => Self::Rollout(Box::new(rollout)),
                    Err(error) => Self::Eval(Expr::invalid(error, key_span, context)),
                }
            }
            "eval" => Self::Eval(required(action_key, ScalarMode::Data)),
            "fail" => Self::Fail(Expr::parse_required_text(step, what, action_key, context)),
            "message" | "verbose" => {
                let is_scalar = step.get(action_key).is_some_and(|node| node.scalar().is_some());
                let mode = if is_scalar { ScalarMode::Text } else { ScalarMode::Data };
                Self::Message {
                    value: required(action_key, mode),
                    verbose: action_key == "verbose",
                }
            }
            _ => {
                // An empty `targets` was meant to name a delegate, so it does not count as left
                // out.
                let has_targets = step.as_map().is_some_and(|map| map.get("targets").is_some());
                Self::Action {
                    action: ActionSyntax::parse(action_key, step, what, context),
                    targets: (has_targets || !in_rollout).then(required_targets),
                }
            }
        }
    }
}

impl Rollout {
    fn parse(step: &Node, what: &str, targets: Expr, context: &ParseContext) -> Result<Self> {
        let written = step.fields(what)?.required("rollout")?;
        let node = &context.correct_keys(written, "'rollout'", keys::ROLLOUT)?;
        let fields = node.fields("'rollout'")?;
        // The three lists share one context, so that a later list can name an earlier one's steps.
        let mut turn_context = context.with_target();
        let nodes = context.take(fields.required("steps").and_then(|node| node.list("'steps'")));
        let steps = parse_steps(nodes.unwrap_or_default(), &mut turn_context, true);
        let mut optional_steps = |key: &str| {
            let nodes = fields.get(key).and_then(|it| context.take(it.list(&format!("'{key}'"))));
            parse_steps(nodes.unwrap_or_default(), &mut turn_context, true)
        };
        let rollback = optional_steps("rollback");
        let always = optional_steps("always");
        let batching = BatchOptions::parse(node, context);
        let lock = Lock::parse(node, context);
        let before_rollback = fields.get("before_rollback");
        let before_rollback = before_rollback.and_then(|it| context.take(step_names(it, &steps)));
        Ok(Self { targets, batching, lock, steps, rollback, always, before_rollback })
    }
}

/// Parses `before_rollback`, each of whose items is the name of one of `steps` that can act.
fn step_names(list: &Node, steps: &[Step]) -> Result<Vec<String>> {
    let known = || steps.iter().filter(|step| step.can_act()).filter_map(|it| it.name.as_deref());
    let name = |item: &Node| {
        let name = item.text("a name in 'before_rollback'")?;
        if known().any(|it| it == name) {
            return Ok(name.to_owned());
        }
        let msg = format!("none of this rollout's `steps` that can act is named '{name}'");
        let hint = did_you_mean(name, known(), "give the step that drains a target this `name`");
        Err(invalid_plan(msg, &item.span).hint(hint))
    };
    list.list("'before_rollback'")?.iter().map(name).collect()
}

/// Parses the `targets` that a map must have, unless the plan has a default for them. `what` is what
/// errors call the map.
pub fn parse_targets(map: &Node, what: &str, context: &ParseContext) -> Expr {
    let is_written = map.as_map().is_some_and(|keys| keys.get("targets").is_some());
    let default = context.default_targets.as_deref().filter(|_| !is_written);
    let Some(node) = default.or(map.get("targets")) else {
        return Expr::parse_required(map, what, "targets", context, ScalarMode::Text);
    };
    match refuse_puppet_variable(node) {
        Err(error) if context.is_jinja() => Expr::invalid(error, &node.span, context),
        _ => Expr::parse(node, context, ScalarMode::Text),
    }
}

/// Parses the targets of a step that needs them only because it names `target`.
fn parse_evaluated_targets(step: &Node, what: &str, span: &Span, context: &ParseContext) -> Expr {
    if step.get("targets").is_some() || context.default_targets.is_some() {
        return parse_targets(step, what, context);
    }
    let error = invalid_plan("this step names `target`, but has no targets", span)
        .hint("give it `targets`, and it is evaluated for each of them");
    Expr::invalid(error, span, context)
}

/// Parses a step's `tags`. A rollout runs whole or not at all, since leaving out one of its steps
/// could change a host that has not been drained.
fn parse_tags(node: &Node, context: &ParseContext, in_rollout: bool) -> Vec<String> {
    let tags = context.take(node.texts("'tags'")).unwrap_or_default();
    let is_word = |tag: &str| {
        !tag.is_empty() && tag.chars().all(|c| c.is_alphanumeric() || "_-.:".contains(c))
    };
    if in_rollout {
        let error = invalid_plan("a rollout's step cannot have tags", &node.span);
        context.add_error(error.hint("put them on the rollout, which runs whole or not at all"));
    } else if let Some(tag) = tags.iter().find(|tag| !is_word(tag)) {
        let error = invalid_plan(format!("'{tag}' cannot be a tag"), &node.span);
        context.add_error(error.hint("write [a, b], each of letters, digits and _ - . :"));
    }
    tags
}

/// Returns the start of a step's description, or else of its action, as the plan has it.
fn written_label(step: &Node, action_key: &str) -> String {
    let start_of = |key| {
        let text = step.get(key)?.as_str()?.trim();
        let start =
            String::from_iter(text.chars().take_while(|&c| c != '\n').take(MAX_LABEL_LENGTH));
        Some(if start == text { start } else { format!("{start}...") })
    };
    start_of("description").unwrap_or_else(|| match start_of(action_key) {
        Some(command) if action_key == "command" => format!("command '{command}'"),
        Some(object) => format!("{action_key} {object}"),
        None => action_key.to_owned(),
    })
}

/// Returns what errors call a step with this action key.
fn describe_step(action_key: &str) -> String {
    format!("a step with '{action_key}'")
}

/// Returns the error for a rollout inside another, whether directly or through a called plan.
pub fn nested_rollout_error() -> Error {
    Error::new(kind::INVALID_PLAN, "a rollout cannot be inside another")
        .hint("put it before or after the other, or make its steps part of that one")
}

/// Finds the one action key that says what kind of step this is. Returns that key, and the step
/// with its misspelt keys corrected and its other unknown keys removed.
fn identify_step(node: &Node, context: &ParseContext) -> Result<(&'static str, Node)> {
    node.fields("a step")?;
    // The action key itself may be misspelt.
    let node = &if action_keys_in(node).is_empty() {
        context.correct_keys(node, "a step", &StepKeys::allowed_in_any_step())?
    } else {
        node.clone()
    };
    match &action_keys_in(node)[..] {
        [(keys, _)] => {
            let action_key = keys.action_key.name;
            let corrected =
                context.correct_keys(node, &describe_step(action_key), &keys.allowed())?;
            Ok((action_key, corrected))
        }
        [(first, _), (second, span), ..] => {
            let msg = format!(
                "a step has one action, but this has '{}' and '{}'",
                first.action_key.name, second.action_key.name
            );
            Err(invalid_plan(msg, span).hint("start a new step with `- `"))
        }
        [] => {
            let action_keys = Vec::from_iter(STEP_KINDS.iter().map(|kind| kind.action_key.name));
            Err(invalid_plan("this step has no action", &node.span)
                .hint(format!("add one of {}", action_keys.join(", "))))
        }
    }
}

/// Returns each kind of step whose action key is in the map, with the position of that key.
fn action_keys_in(step: &Node) -> Vec<(&'static StepKeys, Span)> {
    let key_span = |kind: &StepKeys| Some(step.as_map()?.get(kind.action_key.name)?.key.clone());
    STEP_KINDS.iter().filter_map(|kind| Some((kind, key_span(kind)?))).collect()
}

/// Refuses `targets: $name` in a plan with `syntax: jinja`. That is how Bolt's syntax writes a
/// variable, and here it would be taken for a host's name.
fn refuse_puppet_variable(targets: &Node) -> Result<()> {
    match targets.as_str().and_then(|text| text.strip_prefix('$')) {
        Some(name) => Err(invalid_plan("`$` is plain text with `syntax: jinja`", &targets.span)
            .hint(format!("write \"{{{{ {name} }}}}\""))),
        None => Ok(()),
    }
}

/// Parses a step's `name`. A name that is not a valid identifier is recorded as an error but still
/// returned, so that its uses are not reported as further errors.
fn parse_name(node: &Node, context: &ParseContext) -> Option<String> {
    let name = context.take(node.text("'name'"))?;
    // Unlike a parameter's name, a step's may start with an underscore.
    let is_valid = is_identifier(&name.replace('_', "a"));
    let is_reserved = context.is_jinja() && JINJA_RESERVED_WORDS.contains(&name);
    if !is_valid || is_reserved {
        context.add_error(invalid_plan(format!("'{name}' cannot name a step"), &node.span).hint(
            "it becomes a variable: use lower-case letters, digits and underscores; prose goes in \
             `description`",
        ));
    } else if context.variables.contains(name) {
        let msg = format!("'{name}' already names a parameter or an earlier step");
        context.add_error(invalid_plan(msg, &node.span).hint("choose another name"));
        return None;
    }
    Some(name.to_owned())
}
