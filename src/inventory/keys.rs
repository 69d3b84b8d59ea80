//! The keys of groups, targets and references, and the inventory's JSON Schema.

use serde_json::json;

use super::options::{self, TRANSPORTS};
use crate::model::{Json, JsonMap};
use crate::project::CACHE_KEYS;
use crate::yaml::Shape::{Any, Defined, Either, Fields, Integer, List, Pattern, Text, Word};
use crate::yaml::{ANY_MAP, Key, SWITCH, Schema, Shape, key};

const SIMPLE_NAME: Shape = Pattern("^[a-z0-9_][a-z0-9_-]*$");
const POOL: Shape = Either(&[SIMPLE_NAME, SWITCH]);
const REFERENCE: &str = "reference";

/// The keys of data, which both groups and targets can have.
pub const DATA: &[Key] = &[
    key("config", Defined("config"), "The transport, and the options of each."),
    key("vars", ANY_MAP, "Variables for plans and templates. Merged by top-level key."),
    key("facts", ANY_MAP, "Merged at every level."),
    key("features", List(&Text), "What implementations of tasks can require."),
    key("plugin_hooks", ANY_MAP, "How `apply_prep` installs the agent, in place of the project's."),
];
pub const GROUP: &[Key] = &[
    key("name", SIMPLE_NAME, "The group's name."),
    key("groups", Defined("groups"), "The groups inside it."),
    key("targets", Defined("targets"), "Names, aliases, URIs, or targets with their data."),
    key("version", Either(&[Integer(2, 2), Word(&["2"])]), "Of the inventory's format."),
];
pub const TARGET: &[Key] = &[
    key("name", Text, "By default, its uri."),
    key("uri", Text, "[transport://][user[:password]@]host[:port]"),
    key("alias", Either(&[SIMPLE_NAME, List(&SIMPLE_NAME)]), "Further names."),
];

/// The key with which a reference makes its value sensitive.
pub const SENSITIVE: &str = "sensitive";
/// The name of the built-in plugin that decrypts values.
pub const AGE: &str = "age";

/// The keys that every plugin reference can have.
pub const ANY_PLUGIN: &[Key] = &[
    key("_plugin", Text, "The plugin's name.").required(),
    key("_cache", Fields(CACHE_KEYS), "How the value is cached, if it comes from a task."),
    key(SENSITIVE, SWITCH, "Makes the value Sensitive, and keeps it from being cached."),
];
/// The built-in plugins, and the keys of each.
pub const PLUGINS: [(&str, &[Key]); 6] = [
    (AGE, &[key("encrypted_value", Text, "What `volley secret encrypt` prints.").required()]),
    (
        "env_var",
        &[
            key("var", Text, "The variable's name.").required(),
            key("default", Any, "For when it is not set."),
            key("optional", SWITCH, "Whether it may be unset."),
            key("json", SWITCH, "Whether it holds JSON."),
        ],
    ),
    ("prompt", &[key("message", Text, "The question.").required()]),
    (
        "puppetdb",
        &[
            key("query", Either(&[Text, List(&Any)]), "It selects the nodes.").required(),
            key("target_mapping", ANY_MAP, "A target's keys, each from `certname` or a fact."),
            key("instance", Text, "One of `puppetdb-instances`."),
        ],
    ),
    (
        "task",
        &[
            key("task", Text, "A task that prints {\"value\": ...}.").required(),
            key("parameters", ANY_MAP, "Its parameters."),
        ],
    ),
    ("yaml", &[key("filepath", Text, "From the project's folder.").required()]),
];

const SCHEMA: Schema = Schema { stand_in: Some(REFERENCE) };

/// Returns the JSON Schema of inventory.yaml.
pub fn schema() -> Json {
    let mut definitions = config_definitions();
    let group = SCHEMA.object(&[GROUP, DATA].concat());
    definitions["group"] = group.clone();
    definitions["group"]["required"] = json!(["name"]);
    definitions["target"] = SCHEMA.object(&[TARGET, DATA].concat());
    definitions["target"]["anyOf"] = json!([{"required": ["name"]}, {"required": ["uri"]}]);
    // Lists may nest, as those of plugins and aliases do.
    definitions["groups"] = SCHEMA.of(List(&Either(&[Defined("group"), Defined("groups")])));
    definitions["targets"] =
        SCHEMA.of(List(&Either(&[Text, Defined("target"), Defined("targets")])));
    definitions["all"] = group;
    let root = json!({"anyOf": [SCHEMA.of(Defined("all")), {"type": "null"}]});
    Schema::document("inventory.yaml", root, definitions)
}

/// Returns the schema's definition of `config`, and the definitions that it refers to.
pub fn config_definitions() -> Json {
    let rule = |(name, keys): (&str, &[Key])| {
        let then = SCHEMA.object(&[keys, ANY_PLUGIN].concat());
        json!({"if": {"properties": {"_plugin": {"const": name}}}, "then": then})
    };
    let names = PLUGINS.map(|(name, _)| name);
    let mut definitions = JsonMap::from_iter([(
        REFERENCE.to_owned(),
        json!({
            "type": "object",
            "required": ["_plugin"],
            "properties": {"_plugin": {"type": "string", "examples": names}},
            "allOf": PLUGINS.map(rule),
        }),
    )]);
    let mut config = vec![
        key("transport", Word(&TRANSPORTS), "How targets are reached; by default, ssh."),
        key("pool", POOL, "The pool of workers that reaches them, or false for none."),
    ];
    for name in TRANSPORTS {
        let keys = options::keys(name);
        let shape = if keys.is_empty() { ANY_MAP } else { Defined(name) };
        config.push(key(name, shape, "The options of this transport."));
        if !keys.is_empty() {
            definitions.insert(name.to_owned(), SCHEMA.object(&keys));
        }
    }
    definitions.insert("config".into(), SCHEMA.object(&config));
    definitions.into()
}
