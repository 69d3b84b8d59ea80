//! The keys of a YAML plan, and its JSON Schema.

use serde_json::json;

use crate::model::Json;
use crate::yaml::Shape::{
    Any, Defined, Either, Fields, Flag, List, Named, Number, Pattern, Text, Word,
};
use crate::yaml::{ANY_MAP, Key, SWITCH, Schema, Shape, key};

// Text may be an expression, and so stands for anything.
const SCALAR: Shape = Either(&[Text, Number, Flag]);
/// Text that may be Jinja, or Puppet code: a variable, a call or a `|` block.
const EXPRESSION: Shape = Pattern(r"\{[{%]|[$(\n]");
const CONDITION: Shape = Either(&[SWITCH, EXPRESSION]);
const AMOUNT: Shape = Either(&[Number, Pattern("^[0-9.]+$"), EXPRESSION]);
const SHARES: Shape = Either(&[Number, Pattern("^[0-9.%, ]+$"), EXPRESSION]);

pub const PLAN: &[Key] = &[
    key("syntax", Word(&["jinja"]), "Without it, expressions are Puppet's, as in Bolt."),
    key("description", Text, "Shown by `plan show`."),
    key("parameters", Named(&Fields(PARAMETER)), "What the plan takes."),
    key("steps", List(&Defined("step")), "They run in order.").required(),
    key("return", Any, "The plan's value."),
    key("lock", Fields(LOCK), "A lock that the run takes before the first step."),
    key("private", SWITCH, "Leaves it out of lists."),
    key("version", Any, "Bolt's. It has no effect here."),
];
pub const PARAMETER: &[Key] = &[
    key("type", Text, "A Puppet type, such as TargetSpec or Optional[String]."),
    key("default", Any, "It is never evaluated."),
    key("description", Text, "Shown by `plan show`."),
];
pub const ROLLOUT: &[Key] = &[
    key("steps", List(&Defined("rollout-step")), "Each target walks through them.").required(),
    key("rollback", List(&Defined("rollout-step")), "For a target that has failed."),
    key("always", List(&Defined("rollout-step")), "They end a turn, after success or rollback."),
    key("lock", Fields(LOCK), "A lock that the run takes before the first batch."),
    key("batch", Either(&[SHARES, List(&SHARES)]), "Sizes such as [1, 10%]; the last repeats."),
    key("max_failures", SHARES, "A count or a percentage; by default, 0."),
    key("pause", Either(&[AMOUNT, Word(&["confirm"])]), "Seconds between batches, or confirm."),
];
pub const LOCK: &[Key] = &[
    key("name", SCALAR, "Runs that give the same name and host exclude one another.").required(),
    key("host", SCALAR, "The target that holds the lock.").required(),
];
pub const WAITING: &[Key] = &[
    key("timeout", AMOUNT, "Seconds in all; by default, 120."),
    key("interval", AMOUNT, "Seconds between tries; by default, 1."),
];
/// What other tools call a key, and the key.
pub const HABITS: &[(&str, &str)] = &[
    ("args", "arguments"),
    ("cmd", "command"),
    ("desc", "description"),
    ("dest", "destination"),
    ("env", "env_vars"),
    ("environment", "env_vars"),
    ("msg", "message"),
    ("params", "parameters"),
];

const COMMON: &[Key] = &[
    key("name", Pattern("^[a-z_][a-z0-9_]*$"), "Makes the step's value a variable."),
    key("description", Any, "Replaces the step's label in the output."),
    key("targets", Any, "Names, groups, globs, targets or results."),
    key("when", CONDITION, "If it is false, the step succeeds without running."),
];
const ACTING: &[Key] = &[
    key("catch_errors", CONDITION, "Go on after a failure."),
    key("run_as", SCALAR, "The user to become."),
    key("idempotent", CONDITION, "Whether a resume may run it again."),
    key("timeout", AMOUNT, "Seconds, in place of --timeout."),
    key("concurrency", AMOUNT, "A limit below --concurrency."),
];
const WAIT: Key = key("wait", Fields(WAITING), "Repeat the step until it succeeds.");
const ENV_VARS: Key = key("env_vars", ANY_MAP, "Variables of the environment.");
const PARAMETERS: Key = key("parameters", ANY_MAP, "Of the task or the plan.");
const DESTINATION: Key = key("destination", SCALAR, "Where it goes.").required();

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    /// It needs `targets`, except inside a rollout.
    Targets,
    /// Through the steps of another plan.
    Indirect,
    Local,
}

pub struct Action {
    pub key: Key,
    reach: Reach,
    further: &'static [Key],
}

const fn action(key: Key, reach: Reach, further: &'static [Key]) -> Action {
    Action { key, reach, further }
}

pub const ACTIONS: &[Action] = &[
    action(
        key("command", SCALAR, "Runs a shell command.").required(),
        Reach::Targets,
        &[ENV_VARS, WAIT],
    ),
    action(
        key("script", SCALAR, "Copies a script and runs it: MODULE/scripts/NAME.").required(),
        Reach::Targets,
        &[
            key("arguments", Either(&[List(&Any), EXPRESSION]), "The script's arguments."),
            key("pwsh_params", ANY_MAP, "Named parameters, for a .ps1 on Windows."),
            ENV_VARS,
            WAIT,
        ],
    ),
    action(
        key("task", SCALAR, "Runs a task.").required(),
        Reach::Targets,
        &[PARAMETERS, key("noop", CONDITION, "Makes it a dry run."), WAIT],
    ),
    action(
        key("upload", SCALAR, "Copies a file or folder to the targets.").required(),
        Reach::Targets,
        &[DESTINATION, WAIT],
    ),
    action(
        key("download", SCALAR, "Copies one into the project's downloads folder.").required(),
        Reach::Targets,
        &[DESTINATION, WAIT],
    ),
    action(
        key("template", SCALAR, "Renders MODULE/FILE for each target, and puts it in place.")
            .required(),
        Reach::Targets,
        &[
            DESTINATION,
            key("mode", SCALAR, "Such as 0644."),
            key("owner", SCALAR, "The file's owner."),
            key("group", SCALAR, "The file's group."),
            key("validate", SCALAR, "A command that must accept the new file, which is %s."),
            key("backup", CONDITION, "Keep the old file."),
            key("show_diff", CONDITION, "Report the difference."),
            WAIT,
        ],
    ),
    action(key("reconnect", SWITCH, "Logs in again."), Reach::Targets, &[WAIT]),
    action(key("plan", SCALAR, "Runs another plan.").required(), Reach::Indirect, &[PARAMETERS]),
    action(
        key("rollout", Fields(ROLLOUT), "Takes the targets through steps, in batches.").required(),
        Reach::Targets,
        &[],
    ),
    action(key("eval", Any, "Works out a value.").required(), Reach::Local, &[]),
    action(key("message", Any, "Prints a value.").required(), Reach::Local, &[]),
    action(key("verbose", Any, "Prints a value, with -v.").required(), Reach::Local, &[]),
    action(key("fail", SCALAR, "Stops the plan with this message.").required(), Reach::Local, &[]),
];

impl Action {
    /// All that its step may have.
    pub fn keys(&self) -> Vec<Key> {
        let acting = if self.reach == Reach::Local { &[] } else { ACTING };
        [&[self.key], self.further, acting, COMMON].concat()
    }

    /// Those of all steps, each once, and the actions first.
    pub fn all_keys() -> Vec<Key> {
        let mut all = Vec::from_iter(ACTIONS.iter().map(|action| action.key));
        for key in ACTIONS.iter().flat_map(Self::keys) {
            if all.iter().all(|known| known.name != key.name) {
                all.push(key);
            }
        }
        all
    }
}

pub fn schema() -> Json {
    let definitions = json!({"step": step_schema(false), "rollout-step": step_schema(true)});
    Schema::document("A YAML plan", Schema::default().object(PLAN), definitions)
}

fn step_schema(in_rollout: bool) -> Json {
    let is_allowed = |key: &Key| !in_rollout || key.name != "rollout";
    let actions = || ACTIONS.iter().filter(|action| is_allowed(&action.key));
    let rule = |action: &Action| {
        let keys = action.keys();
        let needs_targets = action.reach == Reach::Targets && !in_rollout;
        let required =
            keys.iter().filter(|it| it.is_required || (needs_targets && it.name == "targets"));
        json!({
            "if": {"required": [action.key.name]},
            "then": {
                "required": Vec::from_iter(required.map(|it| it.name)),
                "propertyNames": {"enum": Key::names(&keys)},
            },
        })
    };
    let mut step = Schema::default()
        .object(&Vec::from_iter(Action::all_keys().into_iter().filter(is_allowed)));
    step["required"] = json!([]);
    step["anyOf"] = actions().map(|action| json!({"required": [action.key.name]})).collect();
    step["allOf"] = actions().map(rule).collect();
    step
}
