//! The keys of bolt-project.yaml and bolt-defaults.yaml. They are Bolt's, and all are accepted.

use crate::model::Json;
use crate::yaml::Shape::{
    Any, Defined, Either, Fields, Having, Integer, List, Map, Number, Pattern, Text, Word,
};
use crate::yaml::{ANY_MAP, IDENTIFIER, Key, SWITCH, Schema, Shape, TEXTS, key};

/// The description of a key that only matters to Bolt's own workings.
const IGNORED: &str = "Bolt's. It has no effect here.";
/// The description of a key that would have changed what Bolt does. `volley check` warns of these.
pub const UNSUPPORTED: &str = "Bolt's. Volley does not have this feature.";

const LEVEL: Key = key(
    "level",
    Word(&["trace", "debug", "info", "warn", "error", "fatal"]),
    "How much is logged. error and fatal hide warnings.",
);
const LOG: Shape = Either(&[
    Fields(&[LEVEL, key("append", SWITCH, "Keep what earlier runs wrote.")]),
    Word(&["disable"]),
]);
/// A version or a ref. One that YAML reads as a number is taken as it was typed.
const VERSION: Shape = Either(&[Text, Number]);
/// The keys of an entry under `modules`.
pub const MODULE: &[Key] = &[
    key("name", Text, "OWNER/NAME on the Forge, or the name of a module from git."),
    key("version_requirement", VERSION, "The releases that will do."),
    key("git", Text, "The address of its repository."),
    key("ref", VERSION, "A tag, a branch or a commit."),
    key("resolve", SWITCH, "Whether its dependencies are installed too."),
];
const REFERENCE: Shape = Having("_plugin");
const SETTING: Shape = Either(&[Text, REFERENCE]);
/// The keys of `forge` under `module-install`.
pub const FORGE: &[Key] = &[
    key("baseurl", SETTING, "The address of the API, without /v3."),
    key("authorization_token", SETTING, "The Authorization header, or a bearer's token."),
    key("proxy", SETTING, "For the Forge only."),
];
pub const MODULE_INSTALL: &[Key] = &[
    key("forge", Either(&[Fields(FORGE), REFERENCE]), "Which Forge, and how it is reached."),
    key("proxy", SETTING, "For the Forge, and for git over HTTP."),
];
/// The keys of `plugin-cache`, and of a plugin reference's `_cache`.
pub const CACHE: &[Key] = &[key(
    "ttl",
    Integer(0, u32::MAX as u64),
    "For how many seconds a value is used again. 0 caches nothing.",
)];
const FUTURE: &[Key] = &[
    key("script_interpreter", SWITCH, "Apply `interpreters` to scripts too."),
    key("file_paths", SWITCH, IGNORED),
];

/// The keys that both files may have.
pub const SHARED: &[Key] = &[
    key("analytics", Any, IGNORED),
    key("color", SWITCH, "Use colour on a terminal."),
    key("compile-concurrency", Any, IGNORED),
    key("concurrency", Integer(1, u32::MAX as u64), "How many targets are worked on at once."),
    key("disable-warnings", TEXTS, "The ids of warnings to hide, or all."),
    key("format", Word(&["human", "json", "rainbow"]), "The format of the output."),
    key("log", Map(&LOG), "Settings for `console`, and for each log file by its path."),
    key(
        "module-install",
        Either(&[Fields(MODULE_INSTALL), REFERENCE]),
        "Settings for `module install`.",
    ),
    key(
        "plugin-cache",
        Fields(CACHE),
        "How plugins' values are cached, unless a reference says otherwise.",
    ),
    key("plugin-hooks", Any, UNSUPPORTED),
    key("plugins", ANY_MAP, "Settings for module plugins, by name."),
    key("puppetdb", Any, UNSUPPORTED),
    key("puppetdb-instances", Any, UNSUPPORTED),
    key("save-rerun", SWITCH, "Keep the record that --rerun reads."),
    key("spinner", SWITCH, "Show the progress line."),
    key("stream", SWITCH, "Show output as it is written."),
];
/// The keys that only bolt-project.yaml may have.
pub const PROJECT: &[Key] = &[
    key(
        "name",
        Pattern(IDENTIFIER),
        "Makes the project a module, with tasks and plans of its own.",
    ),
    key("modulepath", TEXTS, "Folders of modules; by default, modules."),
    key(
        "modules",
        List(&Either(&[Pattern("[/-]"), Fields(MODULE)])),
        "What `module install` installs.",
    ),
    key("tasks", TEXTS, "Globs that limit what `task show` lists."),
    key("plans", TEXTS, "Globs that limit what `plan show` lists."),
    key("policies", Any, UNSUPPORTED),
    key("apply-settings", Any, UNSUPPORTED),
    key("future", Fields(FUTURE), "Behaviour that is off unless it is asked for."),
    key("hiera-config", Text, "In place of hiera.yaml."),
    key("rerunfile", Text, "In place of .rerun.json."),
    key("trusted-external-command", Any, UNSUPPORTED),
];
/// The keys that only bolt-defaults.yaml may have.
pub const DEFAULTS: &[Key] =
    &[key("inventory-config", Defined("config"), "What every inventory's `config` starts from.")];

/// Returns the JSON Schema of bolt-project.yaml.
pub fn project_schema() -> Json {
    let root = Schema::default().object(&[SHARED, PROJECT].concat());
    Schema::document("bolt-project.yaml", root, Json::Object(Default::default()))
}

/// Returns the JSON Schema of bolt-defaults.yaml. `definitions` are those of the inventory's
/// schema.
pub fn defaults_schema(definitions: Json) -> Json {
    let root = Schema::default().object(&[SHARED, DEFAULTS].concat());
    Schema::document("bolt-defaults.yaml", root, definitions)
}
