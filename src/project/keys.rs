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
pub const PUPPET_LOG_LEVELS: &[&str] =
    &["debug", "info", "notice", "warning", "err", "alert", "emerg", "crit"];
pub const APPLY_SETTINGS: &[Key] = &[
    key("evaltrace", SWITCH, "Log each resource as it is evaluated."),
    key("log_level", Word(PUPPET_LOG_LEVELS), "How much the report's log has."),
    key("show_diff", SWITCH, "Report how the content of files changes."),
    key("trace", SWITCH, "Log the stack of each error."),
];
const PLUGIN_HOOKS: &[Key] =
    &[key("puppet_library", ANY_MAP, "The `plugin` that installs it, with its options.")];
const SECONDS: Shape = Either(&[Integer(1, 86_400), REFERENCE]);
/// The keys of `puppetdb`, and of each entry under `puppetdb-instances`.
pub const PUPPETDB_KEYS: &[Key] = &[
    key("server_urls", Either(&[SETTING, List(&SETTING)]), "The servers, in the order to try."),
    key("cacert", SETTING, "The file with the certificate of their CA."),
    key("cert", SETTING, "The file with the client's certificate."),
    key("key", SETTING, "The file with that certificate's private key."),
    key("token", Any, "The file with an RBAC token, or null for none."),
    key("headers", ANY_MAP, "Further HTTP headers for every request."),
    key("connect_timeout", SECONDS, "How many seconds to wait for a connection."),
    key("read_timeout", SECONDS, "How many seconds a server may be silent."),
];
const PUPPETDB: Shape = Either(&[Fields(PUPPETDB_KEYS), REFERENCE]);
/// The keys of `workers`. Each stands in for the variable `NATS_` and its name in capitals.
pub const WORKERS: &[Key] = &[
    key("url", SETTING, "The NATS server, or several with commas between them."),
    key("user", SETTING, "Whom to log in as."),
    key("password", SETTING, "To log in with."),
    key("creds", SETTING, "A file of NATS credentials, to log in with."),
    key("ca", SETTING, "The file with the certificate of the server's CA."),
    key("cert", SETTING, "The file with the client's certificate."),
    key("key", SETTING, "The file with that certificate's private key."),
];
/// The keys of `plugin-cache`, and of a plugin reference's `_cache`.
pub const CACHE: &[Key] = &[key(
    "ttl",
    Integer(0, u32::MAX as u64),
    "For how many seconds a value is used again. 0 caches nothing.",
)];
/// The keys of `age` under `plugins`.
pub const AGE_SETTINGS: &[Key] = &[
    key("recipients", SETTING, "The file of public keys; by default, age-recipients.txt."),
    key("private_key", SETTING, "The file with your key; by default, outside the project."),
];
const FUTURE: &[Key] = &[
    key("script_interpreter", SWITCH, "Apply `interpreters` to scripts too."),
    key("file_paths", SWITCH, IGNORED),
];

/// The keys that both files may have.
pub const SHARED: &[Key] = &[
    key("analytics", Any, IGNORED),
    key("color", SWITCH, "Use colour on a terminal."),
    key("compile-concurrency", Integer(1, 1024), "How many catalogs are compiled at once."),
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
    key("plugin-hooks", Fields(PLUGIN_HOOKS), "How `apply_prep` installs the agent."),
    key("plugins", ANY_MAP, "Settings for `age` and for module plugins, by name."),
    key("puppet-ruby", Text, "The workstation's Ruby that has Puppet."),
    key("puppetdb", PUPPETDB, "How PuppetDB is reached."),
    key(
        "puppetdb-instances",
        Either(&[Map(&PUPPETDB), REFERENCE]),
        "How further PuppetDBs are reached, by name.",
    ),
    key("save-rerun", SWITCH, "Keep the record that --rerun reads."),
    key("spinner", SWITCH, "Show the progress line."),
    key("stream", SWITCH, "Show output as it is written."),
    key("workers", Fields(WORKERS), "How the NATS server of the workers is reached."),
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
    key("apply-settings", Fields(APPLY_SETTINGS), "Settings for Puppet on the targets."),
    key("future", Fields(FUTURE), "Behaviour that is off unless it is asked for."),
    key("hiera-config", Text, "In place of hiera.yaml."),
    key("rerunfile", Text, "In place of .rerun.json."),
    key("trusted-external-command", Text, "A program that gives $trusted['external']."),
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
