//! The keys of a test file, which drive both its parser and its JSON Schema.

use serde_json::json;

use super::call::CallKind;
use crate::model::Json;
use crate::yaml::Shape::{Any, Defined, Either, Fields, Integer, List, Map, Number, Text, Word};
use crate::yaml::{ANY_MAP, Key, SWITCH, Schema, Shape, TEXTS, key};

/// The most that `times` may be.
pub const MAX_TIMES: u64 = 1_000_000;
pub const MAX_EXIT_CODE: u64 = u32::MAX as u64;
pub const PLAN_STATUSES: &[&str] = &["success", "failure"];
pub const TARGET_STATUSES: &[&str] =
    &["success", "changed", "unchanged", "failure", "skipped", "unfinished", "untouched"];

/// Text, or a number or a boolean that stands for the text as which it is typed.
const SCALAR: Shape = Either(&[Text, Number, Shape::Flag]);

pub const TEST: &[Key] = &[
    key("name", SCALAR, "What the test shows.").required(),
    key("plan", Text, "The plan to run.").required(),
    key("parameters", ANY_MAP, "The plan's parameters."),
    key("targets", TEXTS, "The plan's targets, as for --targets."),
    key("inventory", Either(&[ANY_MAP, Text]), "An inventory, or its path from this file."),
    key("env", Map(&SCALAR), "The only environment variables that the plan and the inventory see."),
    key("noop", SWITCH, "Makes it a dry run."),
    key("stubs", Defined("stubs"), "The answers to the plan's calls. The first that fits counts."),
    key("expect", Fields(EXPECT), "What must hold for the test to pass.").required(),
];
pub const EXPECT: &[Key] = &[
    key("status", Word(PLAN_STATUSES), "How the plan ends; by default, with success."),
    key("targets", Map(&Word(TARGET_STATUSES)), "How each of these targets or groups ends."),
    key("calls", Defined("calls"), "The calls that must be made, and how often."),
    key("order", Defined("order"), "Calls that must be made in this order."),
    key("return", Any, "What the plan returns."),
    key("error", Either(&[Text, Fields(EXPECTED_ERROR)]), "An error that the plan fails with."),
];
pub const EXPECTED_ERROR: &[Key] =
    &[key("kind", Text, "The error's kind."), key("msg", Text, "Its message; * is any text.")];
pub const GIVEN_ERROR: &[Key] = &[
    key("msg", Text, "The error's message.").required(),
    key("kind", Text, "Its kind."),
    key("details", ANY_MAP, "Its details."),
];

pub const STUB_TIMES: Key =
    key("times", Integer(1, MAX_TIMES), "It answers only this many calls on each target.");
pub const EXPECTED_TIMES: Key = key(
    "times",
    Integer(0, MAX_TIMES),
    "How often, on each of `targets`; by default, at least once.",
);

pub const TARGETS: Key = key("targets", TEXTS, "The targets of the calls; by default, any.");
const RUN_AS: Key = key("run_as", Text, "The user that it runs as.");
const NOOP: Key = key("noop", SWITCH, "Whether it is a dry run.");
const PARAMETERS: Key = key("parameters", ANY_MAP, "Parameters that the call must have.");
const ENV_VARS: Key = key("env_vars", Map(&SCALAR), "Variables that the call must have.");
const ARGUMENTS: Key = key("arguments", List(&Any), "All the call's arguments.");
const PWSH_PARAMS: Key = key("pwsh_params", ANY_MAP, "Named arguments that the call must have.");
const DESTINATION: Key = key("destination", Text, "Where it goes.");
const CONTENT: Key = key("content", Text, "The text that is written.");

const STDOUT: Key = key("stdout", SCALAR, "What it prints.");
const STDERR: Key = key("stderr", SCALAR, "What it prints to standard error.");
const EXIT_CODE: Key = key("exit_code", Integer(0, MAX_EXIT_CODE), "By default, 0.");
const FIELDS: Key = key("value", ANY_MAP, "The fields of its result.");
const VALUE: Key = key("value", Any, "What it returns.");
const EXISTS: Key = key("value", SWITCH, "Whether the path exists.");
const TYPED: Key = key("value", SCALAR, "What is typed.").required();
const ERROR: Key = key("error", Either(&[Text, Fields(GIVEN_ERROR)]), "It fails with this error.");
const DURATION: Key = key("duration", Number, "The seconds that it takes, by the test's clock.");
pub const UNREACHABLE: Key = key("unreachable", SWITCH, "The target cannot be reached.");

impl CallKind {
    /// Returns the key that says that a call is of this kind.
    pub fn key(self) -> Key {
        let (shape, about) = match self {
            Self::Command => (Text, "A command; * is any text."),
            Self::Script => (Text, "A script."),
            Self::Task => (Text, "A task, or *. A template is a call of the task `file`."),
            Self::Upload => (Text, "The source of an upload."),
            Self::Download => (Text, "The source of a download."),
            Self::Copy => (Text, "The source of a copy."),
            Self::WriteFile => (Text, "The destination of write_file."),
            Self::Creates => (Text, "The path that a step's `creates` looks for."),
            Self::Apply => (Text, "An apply block's code, or the references of `resources`."),
            Self::ApplyPrep => (SWITCH, "The preparation of a target, which gives its facts."),
            Self::GetResources => (SWITCH, "A call of get_resources."),
            Self::Container => (Text, "The image of run_container."),
            Self::Reconnect => (SWITCH, "A `reconnect` step."),
            Self::WaitUntilAvailable => (SWITCH, "One try of wait_until_available."),
            Self::Plan => (Text, "A plan that the tested one calls, or *."),
            Self::Function => (Text, "A function that uses PuppetDB, files or Ruby."),
            Self::Prompt => (Text, "A question, as it is shown."),
            Self::Plugin => (Text, "The plugin of a reference."),
        };
        key(self.name(), shape, about).required()
    }

    /// Returns the keys that narrow down which calls of this kind are meant.
    pub fn pattern_keys(self) -> &'static [Key] {
        match self {
            Self::Command => &[TARGETS, ENV_VARS, RUN_AS],
            Self::Script => &[TARGETS, ARGUMENTS, PWSH_PARAMS, ENV_VARS, RUN_AS],
            Self::Task | Self::Apply => &[TARGETS, PARAMETERS, NOOP, RUN_AS],
            Self::Upload | Self::Download => &[TARGETS, DESTINATION, RUN_AS],
            Self::Copy => &[TARGETS, DESTINATION, PARAMETERS, NOOP, RUN_AS],
            Self::WriteFile => &[TARGETS, CONTENT, RUN_AS],
            Self::GetResources => &[TARGETS, PARAMETERS, RUN_AS],
            Self::Creates | Self::ApplyPrep => &[TARGETS, RUN_AS],
            Self::Reconnect | Self::WaitUntilAvailable => &[TARGETS],
            Self::Container => &[ARGUMENTS, ENV_VARS],
            Self::Plan => &[TARGETS, PARAMETERS],
            Self::Function => &[ARGUMENTS],
            Self::Prompt => &[],
            Self::Plugin => &[PARAMETERS],
        }
    }

    /// Returns the keys with which a stub answers a call of this kind.
    pub fn answer_keys(self) -> &'static [Key] {
        match self {
            Self::Command | Self::Script => {
                &[STDOUT, STDERR, EXIT_CODE, ERROR, DURATION, UNREACHABLE]
            }
            Self::Container => &[STDOUT, STDERR, EXIT_CODE, ERROR, DURATION],
            Self::Task => &[FIELDS, STDOUT, STDERR, EXIT_CODE, ERROR, DURATION, UNREACHABLE],
            Self::Upload
            | Self::Download
            | Self::Copy
            | Self::WriteFile
            | Self::Apply
            | Self::ApplyPrep
            | Self::GetResources => &[FIELDS, ERROR, DURATION, UNREACHABLE],
            Self::Creates => &[EXISTS, ERROR, UNREACHABLE],
            Self::Reconnect | Self::WaitUntilAvailable => &[ERROR, UNREACHABLE],
            Self::Plan | Self::Function | Self::Plugin => &[VALUE, ERROR],
            Self::Prompt => &[TYPED],
        }
    }

    /// Returns all the keys that an entry of this kind may have in that list.
    pub fn keys_in(self, list: CallList) -> Vec<Key> {
        let own = match list {
            CallList::Stubs => [self.answer_keys(), &[STUB_TIMES]].concat(),
            CallList::Calls => vec![EXPECTED_TIMES],
            CallList::Order => Vec::new(),
        };
        [&[self.key()], self.pattern_keys(), &own].concat()
    }
}

/// The keys of a stub that names no kind of call, and makes its targets unreachable for all.
pub const ANY_ACTION: &[Key] = &[TARGETS, UNREACHABLE.required(), STUB_TIMES];

/// One of the lists in a test whose entries describe calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallList {
    Stubs,
    Calls,
    Order,
}

impl CallList {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stubs => "stubs",
            Self::Calls => "calls",
            Self::Order => "order",
        }
    }

    /// Returns the kinds of call that the list may have. Whether a plugin is called is up to the
    /// inventory, and so cannot be expected of a plan.
    pub fn kinds(self) -> impl Iterator<Item = CallKind> + Clone {
        CallKind::ALL.into_iter().filter(move |it| self == Self::Stubs || *it != CallKind::Plugin)
    }
}

/// Returns the JSON Schema of a test file.
pub fn schema() -> Json {
    let schema = Schema::default();
    let mut definitions = json!({});
    for list in [CallList::Stubs, CallList::Calls, CallList::Order] {
        let mut items = Vec::from_iter(list.kinds().map(|it| schema.object(&it.keys_in(list))));
        items.extend((list == CallList::Stubs).then(|| schema.object(ANY_ACTION)));
        // Lists may nest, so that tests can share entries through an alias.
        items.push(schema.of(Defined(list.name())));
        definitions[list.name()] = json!({"type": "array", "items": {"anyOf": items}});
    }
    let mut test = schema.object(TEST);
    test["properties"]["expect"]["minProperties"] = 1.into();
    Schema::document("Tests of plans", json!({"type": "array", "items": test}), definitions)
}
