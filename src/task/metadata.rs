//! Reads and checks a task's metadata, which is its `.json` file.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::{Parameter, Signature};
use crate::model::{
    Error, Errors, IDENTIFIER_HINT, Json, Result, Source, Span, Value, Warning, did_you_mean,
    is_identifier, kind,
};
use crate::project::Modules;
use crate::puppet::{Definitions, ParameterType};
use crate::yaml::Shape::{Any, Fields, Flag, List, Named, Text, Word};
use crate::yaml::{self, Document, Key, Node, Schema, ShapeViolations, key};

/// The id of the warning for a key that the metadata does not have.
pub const UNKNOWN_KEYS: &str = "unknown_task_metadata_keys";
/// How messages name the file.
const WHAT: &str = "task metadata";

const INPUT_METHOD: Key = key(
    "input_method",
    Word(&["stdin", "environment", "both", "powershell"]),
    "How it gets its parameters.",
);
const FILES: Key = key("files", List(&Text), "More files to copy, each MODULE/FOLDER/PATH.");
const REMOTE: Key = key("remote", Flag, "Whether it is for targets with the remote transport.");
const PARAMETER: &[Key] = &[
    key("type", Text, "A Puppet type, such as Optional[String[1]]."),
    key("description", Text, "Shown by `task show`."),
    key("default", Any, "For when it is left out, or null."),
    key("sensitive", Flag, "Keeps its value out of messages and journals."),
];
const IMPLEMENTATION: &[Key] = &[
    key("name", Text, "A file in the tasks folder.").required(),
    key(
        "requirements",
        List(&Text),
        "The features that a target needs, such as shell or powershell.",
    ),
    INPUT_METHOD,
    FILES,
    REMOTE,
];
const KEYS: &[Key] = &[
    key("description", Text, "Shown by `task show`."),
    key(
        "extensions",
        Any,
        "Under \"volley\": `idempotent` says that running it twice does no harm, `subject` names the \
         parameter that labels a step, and `needs` lists the parameters that go together.",
    ),
    FILES,
    key("implementations", List(&Fields(IMPLEMENTATION)), "The first that suits a target is used."),
    INPUT_METHOD,
    key("parameters", Named(&Fields(PARAMETER)), "Without this key, any are accepted."),
    key("private", Flag, "Leaves it out of lists."),
    key("puppet_task_version", Any, "Bolt's. It has no effect here."),
    REMOTE,
    key("supports_noop", Flag, "Whether it has a dry run."),
    key("summary", Any, "Bolt's. It has no effect here."),
    key("identifiers", Any, "Bolt's. It has no effect here."),
    key("$schema", Any, "For editors."),
];

/// How a task receives its arguments.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum InputMethod {
    Stdin,
    Environment,
    /// The arguments go both to stdin and into the environment.
    Both,
    /// The arguments are passed as a PowerShell script's named parameters.
    Powershell,
}

/// The contents of a task's `.json` file. The tables of keys above describe each field.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
pub struct Metadata {
    pub description: Option<String>,
    pub private: bool,
    pub supports_noop: bool,
    pub remote: bool,
    pub input_method: Option<InputMethod>,
    pub files: Vec<String>,
    pub implementations: Option<Vec<ImplementationMetadata>>,
    parameters: Option<IndexMap<String, ParameterMetadata>>,
    extensions: Json,
}

/// One entry of the metadata's `implementations`.
#[derive(Default, Deserialize)]
#[serde(expecting = "an object with a name")]
pub struct ImplementationMetadata {
    pub name: String,
    #[serde(default)]
    pub requirements: Vec<String>,
    pub input_method: Option<InputMethod>,
    #[serde(default)]
    pub files: Vec<String>,
    pub remote: Option<bool>,
}

/// One entry of the metadata's `parameters`.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object with a type")]
struct ParameterMetadata {
    r#type: Option<String>,
    description: Option<String>,
    default: Option<Json>,
    sensitive: bool,
}

/// Parses a task's metadata as a `T`, and fails at the first error.
pub fn parse<T: DeserializeOwned>(source: &Arc<Source>) -> Result<T> {
    source.check_json_size()?;
    // Only parsing into a `Json` accepts a repeated key as Bolt does, but only parsing the text
    // gives an error its place. So the text is tried first, and its error is the one kept.
    let parsed = serde_json::from_str(&source.text).or_else(|error| {
        serde_json::from_str(&source.text).and_then(serde_json::from_value).map_err(|_| error)
    });
    parsed.map_err(|error| {
        let hint = if error.is_data() {
            "`volley manual tasks` lists the keys and what each takes"
        } else if error.is_eof() || error.to_string().starts_with("expected `,`") {
            "look for a missing comma, bracket or quote, here and above"
        } else {
            "JSON needs double quotes, and allows no comments and no comma before } or ]"
        };
        source.json_error(kind::INVALID_TASK, &error).context("invalid task metadata").hint(hint)
    })
}

/// Parses metadata that is known to be valid JSON. Each value of the wrong type is added to
/// `errors`, and left out.
pub fn parse_leniently(source: &Arc<Source>, errors: &mut Errors) -> Option<Metadata> {
    let error = match parse(source) {
        Ok(metadata) => return Some(metadata),
        Err(error) => error,
    };
    // serde stops at the first error, and only the YAML reader knows places. JSON is valid YAML.
    let mut violations = ShapeViolations::default();
    let valid =
        tree(source).and_then(|tree| tree.retain_valid(WHAT, Fields(KEYS), &mut violations));
    let explained =
        |error: Error| error.with_kind(kind::INVALID_TASK).context("invalid task metadata");
    errors.add(violations.invalid_values.finish().err().map_or(error, |it| it.map_each(explained)));
    valid.and_then(|valid| serde_json::from_value(valid).ok())
}

/// Reads the file as YAML, to learn the places of its values. Returns `None` if it is not JSON,
/// since it may then still be YAML that means something else.
fn document(source: &Arc<Source>) -> Option<Document> {
    parse::<IgnoredAny>(source).and_then(|_| Document::read(source)).ok()
}

fn tree(source: &Arc<Source>) -> Option<Node> {
    document(source).map(|document| document.root)
}

/// Returns a warning for each key that is given two different values.
pub fn repeated_keys(source: &Arc<Source>) -> Vec<Warning> {
    let document = yaml::conflicting_json_key(&source.text).and_then(|_| document(source));
    document.iter().flat_map(Document::warnings).collect()
}

/// Returns a warning for each unknown top-level key, since a misspelt one silently drops a check.
pub fn unknown_keys(source: &Arc<Source>, raw: &Json) -> Vec<Warning> {
    let known = Key::names(KEYS);
    let mut keys = raw.as_object().into_iter().flat_map(|it| it.keys());
    if keys.all(|key| known.contains(&key.as_str())) {
        return Vec::new();
    }
    let errors = tree(source).and_then(|tree| Some(tree.fields(WHAT).ok()?.unknown_keys(&known)));
    errors.unwrap_or_default().iter().map(|it| Warning::from_error(UNKNOWN_KEYS, it)).collect()
}

/// Returns an error for each unknown key, including those in parameters and implementations.
pub fn all_unknown_keys(source: &Arc<Source>) -> Vec<Error> {
    let mut violations = ShapeViolations::default();
    tree(source).and_then(|tree| tree.retain_valid(WHAT, Fields(KEYS), &mut violations));
    violations.unknown_keys
}

/// Returns an error for each misspelt key that would leave a secret unprotected if it were ignored.
pub fn dangerous_typos(source: &Arc<Source>, raw: &Json) -> Vec<Error> {
    let parameters = raw["parameters"].as_object().into_iter().flat_map(|it| it.values());
    let mut keys = parameters.chain([raw]).filter_map(Json::as_object).flat_map(|it| it.keys());
    let is_typo = |key: &str| yaml::is_typo_of(key, &["parameters", "sensitive"]);
    if !keys.any(|key| is_typo(key)) {
        return Vec::new();
    }
    let unknown = all_unknown_keys(source).into_iter();
    let typos = unknown.filter(|error| yaml::key_of(error).is_some_and(is_typo));
    typos.map(|error| error.with_kind(kind::INVALID_TASK)).collect()
}

/// Returns the JSON Schema of a task's metadata.
pub fn schema() -> Json {
    Schema::document(
        "A task's metadata",
        Schema::default().object(KEYS),
        Json::Object(Default::default()),
    )
}

impl Metadata {
    /// Builds the signature of the task called `task` from its declared parameters.
    pub fn signature(
        &self,
        task: &str,
        source: &Arc<Source>,
        modules: &Modules,
    ) -> Result<Signature> {
        let types = Definitions::new(modules.clone());
        let declare = |(name, declared): (&String, &ParameterMetadata)| {
            let place = |key: &str| -> Span { yaml::locate(source, &["parameters", name, key]) };
            if !is_identifier(name) {
                return Err(Error::new(
                    kind::INVALID_TASK,
                    format!("'{name}' is not a parameter name"),
                )
                .at(&place("type"))
                .hint(IDENTIFIER_HINT));
            }
            let kind = match &declared.r#type {
                Some(text) => types.declare(text, || place("type"))?,
                None => ParameterType::any(),
            };
            Ok(Parameter {
                name: name.clone(),
                sensitive: declared.sensitive || kind.is_sensitive(),
                required: declared.default.is_none() && !kind.matches(&Value::Null),
                kind,
                default_code: None,
                description: declared.description.clone(),
                default: declared.default.clone().map(Into::into),
            })
        };
        let parameters =
            self.parameters.as_ref().map(|all| Errors::gather(all.iter().map(declare)));
        let needs = Option::deserialize(&self.extensions["volley"]["needs"]).map_err(|_| {
            Error::new(kind::INVALID_TASK, "'needs' must give a list of names for each parameter")
                .at(&yaml::locate(source, &["extensions", "volley", "needs"]))
                .hint(r#"write it as in {"username": ["password"]}"#)
        })?;
        let signature = Signature::new("task", task, source, parameters.transpose()?);
        self.check_subject(&signature, source)?;
        Ok(signature.with_needs(needs.unwrap_or_default()))
    }

    /// Fails unless any `subject` names a parameter whose value may be shown.
    fn check_subject(&self, signature: &Signature, source: &Arc<Source>) -> Result<()> {
        let subject = &self.extensions["volley"]["subject"];
        let names = || signature.parameters().iter().map(|it| it.name.as_str());
        let example = r#"write it as in {"subject": "path"}"#;
        let (msg, hint) = match subject.as_str().map(|name| (name, signature.parameter(name))) {
            None if subject.is_null() => return Ok(()),
            None => ("'subject' must be the name of a parameter".into(), example.into()),
            Some((name, Some(parameter))) if parameter.sensitive => (
                format!("the subject '{name}' is sensitive, and so cannot be in a label"),
                "choose another parameter".into(),
            ),
            Some((name, None)) if self.parameters.is_some() => (
                format!("the subject '{name}' is not one of the task's parameters"),
                did_you_mean(name, names(), example),
            ),
            Some(_) => return Ok(()),
        };
        let place = yaml::locate(source, &["extensions", "volley", "subject"]);
        Err(Error::new(kind::INVALID_TASK, msg).at(&place).hint(hint))
    }
}
