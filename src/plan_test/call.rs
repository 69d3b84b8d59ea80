//! Describes one thing that a plan asks of the world, in the words in which a test names it.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::exec::{Action, Apply, CopyAction, Environment, Request};
use crate::model::{Content, FACTS_TASK, Hash, Json, JsonMap, Target, Value, json_text};
use crate::plan::{EXISTS_TASK, QUERY_TASK, RESOURCES_VARIABLE};
use crate::project::{Location, Project};
use crate::task::Task;

/// What a call asks for. The table in `keys` says which keys each kind has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallKind {
    Command,
    Script,
    Task,
    Upload,
    Download,
    Copy,
    WriteFile,
    Creates,
    Apply,
    ApplyPrep,
    GetResources,
    Container,
    Reconnect,
    WaitUntilAvailable,
    Plan,
    Function,
    Prompt,
    Plugin,
}

impl CallKind {
    pub const ALL: [Self; 18] = [
        Self::Command,
        Self::Script,
        Self::Task,
        Self::Upload,
        Self::Download,
        Self::Copy,
        Self::WriteFile,
        Self::Creates,
        Self::Apply,
        Self::ApplyPrep,
        Self::GetResources,
        Self::Container,
        Self::Reconnect,
        Self::WaitUntilAvailable,
        Self::Plan,
        Self::Function,
        Self::Prompt,
        Self::Plugin,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Command => "command",
            Self::Script => "script",
            Self::Task => "task",
            Self::Upload => "upload",
            Self::Download => "download",
            Self::Copy => "copy",
            Self::WriteFile => "write_file",
            Self::Creates => "creates",
            Self::Apply => "apply",
            Self::ApplyPrep => "apply_prep",
            Self::GetResources => "get_resources",
            Self::Container => "container",
            Self::Reconnect => "reconnect",
            Self::WaitUntilAvailable => "wait_until_available",
            Self::Plan => "plan",
            Self::Function => "function",
            Self::Prompt => "prompt",
            Self::Plugin => "plugin",
        }
    }

    /// Returns whether calls of this kind have a name, such as a command's text.
    pub fn is_named(self) -> bool {
        use CallKind::{ApplyPrep, GetResources, Reconnect, WaitUntilAvailable};
        ![ApplyPrep, GetResources, Reconnect, WaitUntilAvailable].contains(&self)
    }

    /// Returns whether a call of this kind needs a connection to its target.
    pub fn needs_connection(self) -> bool {
        ![Self::Container, Self::Plan, Self::Function, Self::Prompt, Self::Plugin].contains(&self)
    }
}

/// One call that a plan has made. An action on several targets is one call for each.
pub struct Call {
    pub kind: CallKind,
    /// The command, or what else is called. A file has several spellings, the usual one first.
    pub names: Vec<String>,
    /// An action has one target, a plan any number, and other calls none.
    pub targets: Vec<String>,
    /// All that a pattern's other keys are compared with. Secrets are in clear text here.
    pub fields: JsonMap,
    /// The fields that are worth showing, with sensitive values redacted.
    pub shown: JsonMap,
}

impl Call {
    pub fn new(kind: CallKind, name: &str) -> Self {
        let names = vec![name.trim().to_owned()];
        Self { kind, names, targets: Vec::new(), fields: JsonMap::new(), shown: JsonMap::new() }
    }

    /// Adds a field.
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        let shown = value.to_json();
        if ![json!(null), json!(false), json!([]), json!({})].contains(&shown) {
            self.shown.insert(name.into(), shown);
        }
        self.fields.insert(name.into(), value.to_clear_json());
        self
    }

    pub fn name(&self) -> &str {
        self.names.first().map_or("", String::as_str)
    }

    /// Describes an action on one target.
    pub fn of_action(request: &Request, target: &Target, files: &FileNames) -> Self {
        let of_file = |kind, name| Self { names: files.spellings(name), ..Self::new(kind, "") };
        let mut call = match &request.action {
            Action::Command { text, environment } => {
                Self::new(CallKind::Command, text.get(target.dialect()))
                    .with("env_vars", variables(environment))
            }
            Action::Script(script) => of_file(CallKind::Script, &script.name)
                .with("arguments", json!(script.arguments))
                .with("pwsh_params", json!(script.named))
                .with("env_vars", variables(&script.environment)),
            Action::Task { task, arguments, noop, .. } => Self::of_task(task, arguments, *noop),
            action @ Action::Upload { files, destination, .. } if action.is_write() => {
                let content = match files.first().map(|file| &file.content) {
                    Some(Content::Bytes(bytes)) => String::from_utf8_lossy(bytes),
                    _ => "".into(),
                };
                Self::new(CallKind::WriteFile, destination).with("content", &*content)
            }
            Action::Upload { name, destination, .. } => {
                of_file(CallKind::Upload, name).with("destination", destination.as_str())
            }
            Action::Download { source, destination } => {
                let folder = destination.strip_prefix(files.root.join("downloads"));
                Self::new(CallKind::Download, source)
                    .with("destination", &*folder.unwrap_or(destination).to_string_lossy())
            }
            Action::Copy(copy) => of_file(CallKind::Copy, &copy.name)
                .with("destination", copy.options.destination.as_str())
                .with("parameters", copy_parameters(copy))
                .with("noop", Value::Bool(copy.noop)),
            Action::Apply(apply) => Self::of_apply(apply),
            Action::Container(run) => Self::new(CallKind::Container, &run.image)
                .with("arguments", json!(run.command))
                .with("env_vars", variables(&run.environment)),
            Action::PuppetDbCommand(_) => Self::new(CallKind::Function, "puppetdb_command"),
            Action::Reconnect => Self::new(CallKind::Reconnect, ""),
            Action::Probe => Self::new(CallKind::WaitUntilAvailable, ""),
        };
        call = call.with("run_as", json!(request.run_as));
        // The inventory's user counts too, but would only be the same on every line.
        let shell = target.machine().transport.shell();
        let run_as = request.run_as.as_ref().or(shell.and_then(|shell| shell.run_as.as_ref()));
        call.fields.insert("run_as".into(), json!(run_as));
        Self { targets: vec![target.name.clone()], ..call }
    }

    /// Describes a task's call. The tasks that Volley runs for its own steps go by those steps' names.
    fn of_task(task: &Task, arguments: &Hash, noop: bool) -> Self {
        let parameters = Value::Hash(arguments.clone());
        match Some(task.name.as_str()).filter(|_| task.module.is_built_in()) {
            Some(EXISTS_TASK) => {
                Self::new(CallKind::Creates, &json_text(&parameters.to_json()["path"]))
            }
            Some(FACTS_TASK) => Self::new(CallKind::ApplyPrep, ""),
            Some(QUERY_TASK) => {
                Self::new(CallKind::GetResources, "").with("parameters", parameters)
            }
            _ => {
                let mut chosen = arguments.clone();
                chosen.retain(|name, value| {
                    let default = task.signature.parameter(name).and_then(|it| it.default.as_ref());
                    value.to_clear_json() != default.map(Value::to_clear_json).unwrap_or_default()
                });
                let mut call = Self::new(CallKind::Task, &task.name)
                    .with("parameters", Value::Hash(chosen))
                    .with("noop", Value::Bool(noop));
                call.fields.insert("parameters".into(), parameters.to_clear_json());
                call
            }
        }
    }

    /// Describes an apply block by its code and its variables, and a `resources` step by the
    /// references of its resources and their parameters.
    fn of_apply(apply: &Apply) -> Self {
        let variables = &apply.inputs["variables"];
        let (name, parameters) = match variables[RESOURCES_VARIABLE].as_array() {
            Some(entries) => {
                let resources = JsonMap::from_iter(entries.iter().flat_map(resources_of));
                (Vec::from_iter(resources.keys().cloned()).join(", "), resources.into())
            }
            None => (json_text(&apply.inputs["code"]), variables.clone()),
        };
        Self::new(CallKind::Apply, &name)
            .with("parameters", parameters)
            .with("noop", Value::Bool(apply.noop))
    }
}

fn variables(environment: &Environment) -> Json {
    environment.iter().cloned().collect()
}

/// The keys of a `copy` step that a pattern finds under `parameters`.
pub const COPY_PARAMETERS: [&str; 6] = ["backup", "delete", "group", "mode", "owner", "validate"];

fn copy_parameters(copy: &CopyAction) -> Json {
    let mut options = json!(copy.options);
    options["mode"] = json!(copy.options.mode.map(|mode| format!("{mode:04o}")));
    let is_set = |name: &&str| !options[*name].is_null();
    COPY_PARAMETERS.into_iter().filter(is_set).map(|name| (name, options[name].clone())).collect()
}

/// Returns the reference and the parameters of each resource that one entry of `resources` declares.
fn resources_of(entry: &Json) -> Vec<(String, Json)> {
    let capitalised = |word: &str| {
        let mut letters = word.chars();
        String::from_iter(
            letters.next().map(|it| it.to_ascii_uppercase()).into_iter().chain(letters),
        )
    };
    let resource_type = json_text(&entry["type"]);
    let resource_type = Vec::from_iter(resource_type.split("::").map(capitalised)).join("::");
    let titles =
        entry["title"].as_array().map_or(std::slice::from_ref(&entry["title"]), Vec::as_slice);
    let resource =
        |title| (format!("{resource_type}[{}]", json_text(title)), entry["parameters"].clone());
    titles.iter().map(resource).collect()
}

/// Knows the ways in which a plan or a test may name a file on the workstation.
pub struct FileNames {
    /// The project's folder.
    root: PathBuf,
    /// The name and the folder of each module. One that lies inside another comes before it.
    modules: Vec<(String, PathBuf)>,
}

impl FileNames {
    pub fn of(project: &Project) -> Self {
        let on_disk = project.modules.all().into_iter().filter_map(|module| match module.root {
            Location::Disk(folder) => Some((module.name, folder)),
            Location::BuiltIn(_) => None,
        });
        let mut modules = Vec::from_iter(on_disk);
        modules.sort_by_key(|(_, folder)| Reverse(folder.components().count()));
        Self { root: project.root.clone(), modules }
    }

    /// Returns each name of the file that results call `name`: by its module, from the project's
    /// folder, and as it is given.
    pub fn spellings(&self, name: &str) -> Vec<String> {
        let path = PathBuf::from_iter(self.root.join(name).components());
        let mut spellings = Vec::new();
        for (module, folder) in &self.modules {
            let Ok(inside) = path.strip_prefix(folder) else { continue };
            spellings.extend(inside.strip_prefix("files").map(|it| Path::new(module).join(it)));
            if inside.starts_with("files") || inside.starts_with("scripts") {
                spellings.push(Path::new(module).join(inside));
            }
        }
        spellings.extend(path.strip_prefix(&self.root).map(Path::to_owned));
        spellings.extend([name.into(), path]);
        spellings.iter().map(|it| it.display().to_string()).collect()
    }
}
