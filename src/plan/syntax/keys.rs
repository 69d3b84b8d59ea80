//! The keys of a YAML plan. The parser and the JSON Schema both read these tables, so the two
//! cannot disagree about which keys exist.

use serde_json::json;

use crate::model::Json;
use crate::yaml::Shape::{
    Any, Defined, Either, Fields, Flag, List, Named, Number, Pattern, Text, Word,
};
use crate::yaml::{ANY_MAP, Key, SWITCH, Schema, Shape, key};

/// Any scalar. Text may be an expression, and so can stand for a value of any type.
const SCALAR: Shape = Either(&[Text, Number, Flag]);
/// Text that may be Jinja, or Puppet code: a variable, a call or a `|` block.
const EXPRESSION: Shape = Pattern(r"\{[{%]|[$(\n]");
/// A boolean, or an expression for one.
const CONDITION: Shape = Either(&[SWITCH, EXPRESSION]);
/// A number, or an expression for one.
const AMOUNT: Shape = Either(&[Number, Pattern("^[0-9.]+$"), EXPRESSION]);
/// Counts or percentages of targets, such as `1, 10%`, or an expression for them.
const COUNT_OR_PERCENT: Shape = Either(&[Number, Pattern("^[0-9.%, ]+$"), EXPRESSION]);

/// The keys at the top level of a plan.
pub const PLAN: &[Key] = &[
    key("syntax", Word(&["jinja"]), "Without it, expressions are Puppet's, as in Bolt."),
    key("description", Text, "Shown by `plan show`."),
    key("parameters", Named(&Fields(PARAMETER)), "What the plan takes."),
    key("targets", Any, "For the steps that name none."),
    key(
        "on_failure",
        Word(&["stop", "drop_target"]),
        "Whether the others go on without a target that fails.",
    ),
    key("steps", List(&Defined("step")), "They run in order.").required(),
    key("return", Any, "The plan's value."),
    key("lock", Fields(LOCK), "A lock that the run takes before the first step."),
    key("private", SWITCH, "Leaves it out of lists."),
    key("version", Any, "Bolt's. It has no effect here."),
];
/// The keys that declare one of the plan's parameters.
pub const PARAMETER: &[Key] = &[
    key("type", Text, "A Puppet type, such as TargetSpec or Optional[String]."),
    key("default", Any, "It is never evaluated."),
    key("description", Text, "Shown by `plan show`."),
];
/// The keys inside a step's `rollout`.
pub const ROLLOUT: &[Key] = &[
    key("steps", List(&Defined("rollout-step")), "Each target walks through them.").required(),
    key("rollback", List(&Defined("rollout-step")), "For a target that has failed, or is undone."),
    key("always", List(&Defined("rollout-step")), "They end a turn, after success or rollback."),
    key("before_rollback", List(&SCALAR), "Names of steps that `plan rollback` runs again first."),
    key("lock", Fields(LOCK), "A lock that the run takes before the first batch."),
    key(
        "batch",
        Either(&[COUNT_OR_PERCENT, List(&COUNT_OR_PERCENT)]),
        "Sizes such as [1, 10%]; the last repeats.",
    ),
    key("max_failures", COUNT_OR_PERCENT, "A count or a percentage; by default, 0."),
    key("pause", Either(&[AMOUNT, Word(&["confirm"])]), "Seconds between batches, or confirm."),
];
/// The keys inside the `lock` of a plan or a rollout.
pub const LOCK: &[Key] = &[
    key("name", SCALAR, "Runs that give the same name and host exclude one another.").required(),
    key("host", SCALAR, "The target that holds the lock.").required(),
];
/// The keys inside a step's `wait`.
pub const WAIT_OPTIONS: &[Key] = &[
    key("timeout", AMOUNT, "Seconds in all; by default, 120."),
    key("interval", AMOUNT, "Seconds between tries; by default, 1."),
];
/// Pairs of what other tools call a key and what Volley calls it, for "did you mean" hints.
pub const KEYS_OF_OTHER_TOOLS: &[(&str, &str)] = &[
    ("args", "arguments"),
    ("cmd", "command"),
    ("desc", "description"),
    ("dest", "destination"),
    ("env", "env_vars"),
    ("environment", "env_vars"),
    ("hosts", "targets"),
    ("loop", "for_each"),
    ("msg", "message"),
    ("params", "parameters"),
    ("with_items", "for_each"),
];

/// The keys that any step may have.
const COMMON: &[Key] = &[
    key("name", Pattern("^[a-z_][a-z0-9_]*$"), "Makes the step's value a variable."),
    key("description", Any, "Replaces the step's label in the output."),
    key("targets", Any, "Names, groups, globs, targets or results."),
    key("when", CONDITION, "If it is false, the step succeeds without running."),
    key("tags", Either(&[Text, List(&Text)]), "For --tags and --skip-tags."),
];
/// The keys that any step may have if it acts on targets, directly or through another plan.
const ACTING: &[Key] = &[
    key("catch_errors", CONDITION, "Go on after a failure."),
    key("run_as", SCALAR, "The user to become."),
    key("idempotent", CONDITION, "Whether a resume may run it again."),
    key("timeout", AMOUNT, "Seconds, in place of --timeout."),
    key("concurrency", AMOUNT, "A limit below --concurrency."),
];
const WAIT: Key = key("wait", Fields(WAIT_OPTIONS), "Repeat the step until it succeeds.");
const FOR_EACH: Key =
    key("for_each", Either(&[List(&Any), EXPRESSION]), "The step runs once for each `item`.");
const CREATES: Key = key("creates", SCALAR, "It does not run where this path exists.");
const UNLESS: Key =
    key("unless", SCALAR, "It does not run where this command, which only looks, succeeds.");
const CHANGED_WHEN: Key = key("changed_when", CONDITION, "Whether `result` is a change.");
const FAILED_WHEN: Key = key("failed_when", CONDITION, "Whether `result` is a failure.");
const ENV_VARS: Key = key("env_vars", ANY_MAP, "Variables of the environment.");
const PARAMETERS: Key = key("parameters", ANY_MAP, "Of the task or the plan.");
const DESTINATION: Key = key("destination", SCALAR, "Where it goes.").required();

/// Whether and how a kind of step acts on targets.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Targeting {
    /// The step acts on its `targets`, which it may leave out inside a rollout, or if the plan has
    /// `targets` of its own.
    Direct,
    /// The step acts through the steps of another plan.
    Indirect,
    /// The step acts on no target.
    Local,
}

/// The keys of one kind of step.
pub struct StepKeys {
    /// The key that makes a step one of this kind, such as `command`. Every step has exactly one.
    pub action_key: Key,
    targeting: Targeting,
    /// The keys that this kind of step has beyond the common ones.
    extra_keys: &'static [Key],
}

const fn step_keys(action_key: Key, targeting: Targeting, extra_keys: &'static [Key]) -> StepKeys {
    StepKeys { action_key, targeting, extra_keys }
}

/// Every kind of step.
pub const STEP_KINDS: &[StepKeys] = &[
    step_keys(
        key("command", SCALAR, "Runs a shell command.").required(),
        Targeting::Direct,
        &[ENV_VARS, WAIT, FOR_EACH, CREATES, UNLESS, CHANGED_WHEN, FAILED_WHEN],
    ),
    step_keys(
        key("script", SCALAR, "Copies a script and runs it: MODULE/scripts/NAME.").required(),
        Targeting::Direct,
        &[
            key("arguments", Either(&[List(&Any), EXPRESSION]), "The script's arguments."),
            key("pwsh_params", ANY_MAP, "Named parameters, for a .ps1 on Windows."),
            ENV_VARS,
            WAIT,
            FOR_EACH,
            CREATES,
            UNLESS,
            CHANGED_WHEN,
            FAILED_WHEN,
        ],
    ),
    step_keys(
        key("task", SCALAR, "Runs a task.").required(),
        Targeting::Direct,
        &[
            PARAMETERS,
            key("noop", CONDITION, "Makes it a dry run."),
            WAIT,
            FOR_EACH,
            CHANGED_WHEN,
            FAILED_WHEN,
        ],
    ),
    step_keys(
        key("upload", SCALAR, "Copies a file or folder to the targets.").required(),
        Targeting::Direct,
        &[DESTINATION, WAIT, FOR_EACH],
    ),
    step_keys(
        key("download", SCALAR, "Copies one into the project's downloads folder.").required(),
        Targeting::Direct,
        &[DESTINATION, WAIT, FOR_EACH],
    ),
    step_keys(
        key("copy", SCALAR, "Makes the destination equal to this file or folder.").required(),
        Targeting::Direct,
        &[
            DESTINATION,
            key("mode", SCALAR, "Such as 0644. Folders and programs get it with x added."),
            key("owner", SCALAR, "The owner of all that is copied."),
            key("group", SCALAR, "The group of all that is copied."),
            key("validate", SCALAR, "For one file: a command that must accept it, as %s."),
            key("backup", CONDITION, "Keep what is replaced or removed."),
            key("show_diff", CONDITION, "Report the differences."),
            key("delete", CONDITION, "For a folder: remove what the source lacks."),
            WAIT,
            FOR_EACH,
        ],
    ),
    step_keys(
        key("template", SCALAR, "Renders MODULE/FILE for each target, and puts it in place.")
            .required(),
        Targeting::Direct,
        &[
            DESTINATION,
            key("mode", SCALAR, "Such as 0644."),
            key("owner", SCALAR, "The file's owner."),
            key("group", SCALAR, "The file's group."),
            key("validate", SCALAR, "A command that must accept the new file, which is %s."),
            key("backup", CONDITION, "Keep the old file."),
            key("show_diff", CONDITION, "Report the difference."),
            key("trim_blocks", SWITCH, "Leave out the line end after each {% %}."),
            WAIT,
            FOR_EACH,
        ],
    ),
    step_keys(
        key("resources", List(&ANY_MAP), "Has Puppet apply these resources, in order.").required(),
        Targeting::Direct,
        &[WAIT],
    ),
    step_keys(key("reconnect", SWITCH, "Logs in again."), Targeting::Direct, &[WAIT]),
    step_keys(
        key("plan", SCALAR, "Runs another plan.").required(),
        Targeting::Indirect,
        &[PARAMETERS, FOR_EACH],
    ),
    step_keys(
        key("rollout", Fields(ROLLOUT), "Takes the targets through steps, in batches.").required(),
        Targeting::Direct,
        &[],
    ),
    step_keys(key("eval", Any, "Works out a value.").required(), Targeting::Local, &[]),
    step_keys(key("message", Any, "Prints a value.").required(), Targeting::Local, &[]),
    step_keys(key("verbose", Any, "Prints a value, with -v.").required(), Targeting::Local, &[]),
    step_keys(
        key("fail", SCALAR, "Stops the plan with this message.").required(),
        Targeting::Local,
        &[],
    ),
];

impl StepKeys {
    /// Returns all the keys that a step of this kind may have.
    pub fn allowed(&self) -> Vec<Key> {
        let acting = if self.targeting == Targeting::Local { &[] } else { ACTING };
        [&[self.action_key], self.extra_keys, acting, COMMON].concat()
    }

    /// Returns the keys of all kinds of step, each once, with the action keys first.
    pub fn allowed_in_any_step() -> Vec<Key> {
        let mut keys = Vec::from_iter(STEP_KINDS.iter().map(|kind| kind.action_key));
        for key in STEP_KINDS.iter().flat_map(Self::allowed) {
            if keys.iter().all(|known| known.name != key.name) {
                keys.push(key);
            }
        }
        keys
    }
}

/// Returns the JSON Schema of a YAML plan.
pub fn schema() -> Json {
    let definitions = json!({"step": step_schema(false), "rollout-step": step_schema(true)});
    let direct = STEP_KINDS.iter().filter(|kind| kind.targeting == Targeting::Direct);
    let is_direct = Json::from_iter(direct.map(|kind| json!({"required": [kind.action_key.name]})));
    let needs_targets = json!({"if": {"anyOf": is_direct}, "then": {"required": ["targets"]}});
    let mut plan = Schema::default().object(PLAN);
    plan["if"] = json!({"required": ["targets"]});
    plan["else"] = json!({"properties": {"steps": {"items": needs_targets}}});
    Schema::document("A YAML plan", plan, definitions)
}

/// Returns the schema of a step. Inside a rollout, a step has no tags and cannot be another rollout.
fn step_schema(in_rollout: bool) -> Json {
    let is_allowed = |key: &Key| !in_rollout || !["rollout", "tags"].contains(&key.name);
    let kinds = || STEP_KINDS.iter().filter(|kind| is_allowed(&kind.action_key));
    let rule = |kind: &StepKeys| {
        let keys = kind.allowed();
        let required = keys.iter().filter(|it| it.is_required);
        json!({
            "if": {"required": [kind.action_key.name]},
            "then": {
                "required": Vec::from_iter(required.map(|it| it.name)),
                "propertyNames": {"enum": Key::names(&keys)},
            },
        })
    };
    let keys = Vec::from_iter(StepKeys::allowed_in_any_step().into_iter().filter(is_allowed));
    let mut step = Schema::default().object(&keys);
    step["required"] = json!([]);
    step["anyOf"] = kinds().map(|kind| json!({"required": [kind.action_key.name]})).collect();
    step["allOf"] = kinds().map(rule).collect();
    step
}
