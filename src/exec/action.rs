//! What can be done to a target, and the checks that need no connection.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexSet;
use sha2::{Digest, Sha256};

use super::{Apply, CopyAction};
use crate::model::secret::{Scope, SecretKind, SharedSecrets};
use crate::model::{
    ActionKind, ContainerRun, Content, Dialect, Error, FileEntry, Hash, JsonMap, Result, Target,
    Transport, Value, kind,
};
use crate::project::Location;
use crate::puppetdb;
use crate::task::{Program, Task};

const MAX_LABEL_LENGTH: usize = 60;
/// A task's subject is often a path, whose end matters most, so it may be longer than a command.
const MAX_SUBJECT_LENGTH: usize = 120;
/// The most subjects that a label names.
const MAX_SUBJECTS: usize = 3;
/// The name of an upload's source when that is a plan's own text, and not a file.
const WRITTEN_TEXT: &str = "the given text";
const SHOW_DIFF: &str = "show_diff";
/// The built-in task that writes files, and its parameter for their text.
const FILE_TASK: &str = "file";
const CONTENT: &str = "content";
/// The parameters of the task `file` for text that it puts into a file.
const EDIT_TEXTS: [&str; 2] = ["line", "block"];
/// The parameters with which that task's `ensure=absent` removes part of a file, and not the file.
const EDIT_SELECTORS: [&str; 4] = ["line", "match", "block", "marker"];
/// The parameter that tells the task `file` that its text holds a secret, which is `declared` or
/// `guessed`.
const SECRET_CONTENT: &str = "_secret_content";
/// The parameter that gives the task `file` the checksum of its text, so that it need not unpack the
/// text to see that a file has it already.
const CONTENT_SHA256: &str = "_content_sha256";

/// The names and values of environment variables. The values may be secret.
pub type Environment = Vec<(String, String)>;

/// A command, which a plan may have quoted differently for each language.
#[derive(Clone)]
pub struct CommandText {
    pub posix: String,
    pub powershell: String,
}

impl CommandText {
    pub fn get(&self, dialect: Dialect) -> &str {
        match dialect {
            Dialect::Posix => &self.posix,
            Dialect::PowerShell => &self.powershell,
        }
    }
}

impl From<String> for CommandText {
    fn from(text: String) -> Self {
        Self { posix: text.clone(), powershell: text }
    }
}

/// A script to run, with its arguments and variables.
#[derive(Clone)]
pub struct Script {
    pub name: String,
    pub program: Program,
    pub arguments: Vec<String>,
    /// The `pwsh_params`, which a .ps1 on a PowerShell target gets in place of `arguments`.
    pub named: JsonMap,
    pub environment: Environment,
}

/// One thing to do on a target. It is the same for all of a step's targets.
#[derive(Clone)]
pub enum Action {
    /// Runs a container. Its only target is the workstation.
    Container(Box<ContainerRun>),
    Command {
        text: CommandText,
        environment: Environment,
    },
    Script(Box<Script>),
    /// Runs a task. `arguments` have been bound to its signature, and `meta` has the parameters
    /// that Volley adds, whose names start with `_`.
    Task {
        task: Arc<Task>,
        arguments: Hash,
        meta: JsonMap,
        noop: bool,
    },
    /// Uploads a file or a folder. The first of `files` is the source itself.
    Upload {
        name: String,
        files: Vec<FileEntry>,
        destination: String,
    },
    Download {
        source: String,
        destination: PathBuf,
    },
    Copy(Box<CopyAction>),
    Apply(Box<Apply>),
    /// Sends a command to PuppetDB. Its target only stands for the command's instance.
    PuppetDbCommand(Arc<puppetdb::Command>),
    /// Logs in again.
    Reconnect,
    /// Logs in again, only to see whether the target can be reached.
    Probe,
}

impl Action {
    pub fn command(text: CommandText, environment: Environment) -> Result<Self> {
        require_text(text.posix.trim(), "the command")?;
        Ok(Self::Command { text, environment })
    }

    pub fn script(
        (file, name): (Location, String),
        arguments: Vec<String>,
        named: JsonMap,
        environment: Environment,
    ) -> Result<Self> {
        let program = Program::load(&file, file.file_name().unwrap_or(Path::new("script")))?;
        Ok(Self::Script(Box::new(Script { name, program, arguments, named, environment })))
    }

    pub fn task(task: Arc<Task>, mut arguments: Hash, noop: bool) -> Result<Self> {
        if noop {
            task.require_noop()?;
        }
        let mut meta = JsonMap::new();
        if task.module.is_built_in() && task.name == FILE_TASK {
            refuse_null_edit(&arguments)?;
            let checksum = arguments.get(CONTENT).and_then(content_sha256);
            meta.extend(checksum.map(|checksum| (CONTENT_SHA256.into(), checksum.into())));
        }
        // A task gets its parameters in clear text, and so cannot tell by itself.
        let is_secret =
            arguments.values().any(|it| it.any(&|it| matches!(it, Value::Sensitive(_))));
        if is_secret && task.module.is_built_in() && task.signature.parameter(SHOW_DIFF).is_some() {
            arguments.insert(SHOW_DIFF.into(), Value::Bool(false));
        }
        Ok(Self::Task { task, arguments, meta, noop })
    }

    pub fn upload((source, name): (Location, String), destination: String) -> Result<Self> {
        require_text(&destination, "the destination")?;
        let base = source.file_name().ok_or_else(|| {
            Error::new(kind::FILE, format!("'{name}' has no name to be uploaded under"))
                .hint("give a path that ends in the folder's own name")
        })?;
        Ok(Self::Upload { files: source.entries(base)?, name, destination })
    }

    /// Makes the upload of a text, for `write_file`.
    pub fn write(content: String, destination: String) -> Result<Self> {
        require_text(&destination, "the destination")?;
        let path =
            destination.rsplit(['/', '\\']).next().filter(|it| !["", ".", ".."].contains(it));
        let file = FileEntry {
            path: path.unwrap_or("file").into(),
            mode: 0o600,
            content: Content::Bytes(content.into()),
        };
        Ok(Self::Upload { name: WRITTEN_TEXT.into(), files: vec![file], destination })
    }

    pub fn download(source: String, destination: PathBuf) -> Result<Self> {
        require_text(&source, "the source")?;
        Ok(Self::Download { source, destination })
    }

    /// Adds the action's secrets to those of the run, which must happen before it is sent. If the
    /// action writes a file that holds any secret of the run, it is told to keep that file private.
    /// `declared` are the sensitive values among a command's or a script's variables, which the
    /// action holds as plain text.
    pub fn protect_secrets(&mut self, declared: &[String], secrets: &SharedSecrets) {
        let learn_variables = |environment: &Environment| {
            secrets.learn(SecretKind::Declared, declared.iter().cloned());
            for (name, value) in environment {
                secrets.learn_guesses(name, &value.as_str().into());
            }
        };
        match self {
            Self::Command { text, environment } => {
                learn_variables(environment);
                secrets.learn_guesses("", &text.posix.as_str().into());
            }
            Self::Container(run) => {
                learn_variables(&run.environment);
                secrets.learn_guesses("", &run.command.clone().into());
            }
            Self::Script(script) => {
                learn_variables(&script.environment);
                secrets.learn_guesses("", &script.arguments.clone().into());
                secrets.learn_guesses("", &script.named.clone().into());
            }
            Self::Task { task, arguments, meta, .. } => {
                // What the user has declared is known by the time that a built-in task gets it. The
                // rest is sensitive only for what it may hold: messages must still name a package's
                // `source`, and most lines of a rendered template are no secret.
                let is_built_in = task.module.is_built_in();
                let kind = if is_built_in { SecretKind::Possible } else { SecretKind::Declared };
                for (name, value) in &*arguments {
                    if is_built_in && task.name == FILE_TASK && name == CONTENT {
                        let secrecy = secrecy_of_content(value, secrets);
                        if let Some(secrecy) = secrecy {
                            meta.insert(SECRET_CONTENT.into(), secrecy.into());
                            // The result has this checksum, against which guesses could be tried.
                            secrets.learn(SecretKind::Possible, content_sha256(value));
                        }
                    } else {
                        secrets.learn(kind, value.secrets());
                        secrets.learn_guesses_in(name, value);
                        if is_built_in
                            && task.name == FILE_TASK
                            && EDIT_TEXTS.contains(&name.as_str())
                            && let Some(secrecy) = secrecy_of_content(value, secrets)
                        {
                            meta.insert(SECRET_CONTENT.into(), secrecy.into());
                        }
                    }
                }
            }
            Self::Apply(apply) => {
                secrets.learn(SecretKind::Declared, declared.iter().cloned());
                secrets.learn_guesses("", &apply.inputs["variables"]);
            }
            Self::Copy(copy) => secrets.learn_guesses("", &copy.options.validate.clone().into()),
            Self::PuppetDbCommand(command) => secrets.learn_guesses("", &command.payload),
            Self::Upload { .. } | Self::Download { .. } | Self::Reconnect | Self::Probe => {}
        }
    }

    pub fn kind(&self) -> ActionKind {
        match self {
            Self::Container(_) => ActionKind::Container,
            Self::Command { .. } => ActionKind::Command,
            Self::Script(_) => ActionKind::Script,
            Self::Task { .. } => ActionKind::Task,
            Self::Upload { .. } => ActionKind::Upload,
            Self::Download { .. } => ActionKind::Download,
            Self::Copy(_) => ActionKind::Copy,
            Self::Apply(_) => ActionKind::Apply,
            Self::PuppetDbCommand(_) => ActionKind::PuppetDbCommand,
            Self::Reconnect => ActionKind::Reconnect,
            Self::Probe => ActionKind::Probe,
        }
    }

    /// Returns whether the action's outcome can be kept on the target, provided that it has a place
    /// for that.
    pub fn can_be_kept_on(&self, target: &Target) -> bool {
        // A step on a terminal is hung up on with its link.
        let shell = target.machine().transport.shell();
        self.runs_program() && !shell.is_some_and(|it| it.tty && it.dialect == Dialect::Posix)
    }

    /// Returns whether the action is carried out by one program, whose outcome is the action's.
    pub(super) fn runs_program(&self) -> bool {
        matches!(
            self,
            Self::Command { .. }
                | Self::Script(_)
                | Self::Task { .. }
                | Self::Copy(_)
                | Self::Apply(_)
                | Self::Container(_)
        )
    }

    /// Returns the task that the target runs to carry the action out, if it runs one.
    pub fn task_to_run(&self) -> Option<&Arc<Task>> {
        match self {
            Self::Task { task, .. } => Some(task),
            Self::Apply(apply) => Some(&apply.task),
            _ => None,
        }
    }

    /// Returns the user's files that the action puts in place on its target, if that is its job.
    pub fn files_to_place(&self) -> Option<&[FileEntry]> {
        match self {
            Self::Upload { files, .. } => Some(files),
            Self::Copy(copy) => Some(&copy.files),
            _ => None,
        }
    }

    /// Returns whether the action only reports what it would change.
    pub fn is_noop(&self) -> bool {
        match self {
            Self::Task { noop, .. } => *noop,
            Self::Copy(copy) => copy.noop,
            Self::Apply(apply) => apply.noop,
            _ => false,
        }
    }

    /// Returns whether the action uploads a plan's own text, and not a file.
    pub fn is_write(&self) -> bool {
        matches!(self, Self::Upload { name, .. } if name == WRITTEN_TEXT)
    }

    /// Returns what a result has as its `object`: the command, or the name of the script, task or
    /// file.
    pub fn object(&self) -> &str {
        match self {
            Self::Container(run) => &run.image,
            Self::Command { text, .. } => &text.posix,
            Self::Script(script) => &script.name,
            Self::Upload { name: object, .. } | Self::Download { source: object, .. } => object,
            Self::Copy(copy) => &copy.name,
            Self::Task { task, .. } => &task.name,
            Self::PuppetDbCommand(command) => &command.name,
            Self::Apply(_) | Self::Reconnect | Self::Probe => "",
        }
    }

    /// Returns a short description on one line. A command is put through `scrub` before it is
    /// shortened.
    pub fn label(&self, scrub: impl Fn(&str) -> String) -> String {
        match self {
            Self::Command { text, .. } => {
                format!("command '{}'", shorten(&scrub(text.posix.trim()), MAX_LABEL_LENGTH))
            }
            Self::Task { task, noop, .. } => {
                let unnamed = || format!("task {}{}", task.name, dry_run_suffix(*noop));
                Self::label_by_subject([self], scrub).unwrap_or_else(unnamed)
            }
            Self::Copy(copy) if copy.noop => format!("copy {} (dry run)", copy.name),
            Self::Apply(apply) if apply.noop => "apply catalog (dry run)".into(),
            Self::Apply(_) => "apply catalog".into(),
            Self::PuppetDbCommand(command) => {
                scrub(&format!("PuppetDB command {} for {}", command.name, command.certname))
            }
            Self::Reconnect | Self::Probe => self.kind().name().into(),
            _ => format!("{} {}", self.kind().name(), self.object()),
        }
    }

    /// Returns the label of actions that run one task, such as `file /etc/a, /etc/b`. Returns
    /// `None` for any others, and if one has no subject, or a subject that `scrub` would change.
    pub fn label_by_subject<'a>(
        actions: impl IntoIterator<Item = &'a Self>,
        scrub: impl Fn(&str) -> String,
    ) -> Option<String> {
        let mut common = None;
        let mut subjects = IndexSet::new();
        for action in actions {
            let Self::Task { task, arguments, noop, .. } = action else { return None };
            let own = task.subjects(arguments);
            if own.is_empty() || *common.get_or_insert((&task.name, *noop)) != (&task.name, *noop) {
                return None;
            }
            subjects.extend(own);
        }
        let (name, noop) = common?;
        let shown = |it: &String| (scrub(it) == *it).then(|| shorten(it, MAX_SUBJECT_LENGTH));
        let mut listed =
            subjects.iter().take(MAX_SUBJECTS).map(shown).collect::<Option<Vec<_>>>()?;
        let others = subjects.len() - listed.len();
        listed.extend((others > 0).then(|| format!("and {others} more")));
        Some(format!("{name} {}{}", listed.join(", "), dry_run_suffix(noop)))
    }

    /// Fails if the action is bound to fail on some of the targets for a reason on our side, so
    /// that it is not carried out in part.
    pub fn check(&self, targets: &[Arc<Target>]) -> Result<()> {
        check_supported(targets)?;
        if let Self::Task { task, .. } = self {
            for implementation in targets.iter().filter_map(|it| task.implementation_for(it).ok()) {
                implementation.program.as_ref().map_err(Error::clone)?;
            }
        }
        Ok(())
    }
}

/// Returns the start of a text's first line, with dots if that is not all of the text.
fn shorten(text: &str, max_length: usize) -> String {
    let start = String::from_iter(text.chars().take_while(|&c| c != '\n').take(max_length));
    if start == text { start } else { format!("{start}...") }
}

fn dry_run_suffix(noop: bool) -> &'static str {
    if noop { " (dry run)" } else { "" }
}

/// Fails if a line or a block is to be removed, and is null. A built-in task is not sent a null
/// parameter, so `file` would remove the whole file.
fn refuse_null_edit(arguments: &Hash) -> Result<()> {
    let removes = arguments.get("ensure").is_some_and(|it| it.to_clear_json() == "absent");
    let is_null = |name: &&str| arguments.get(*name).is_some_and(Value::is_null);
    let mut given = EDIT_SELECTORS.into_iter().filter(|name| arguments.get(*name).is_some());
    if removes
        && given.clone().all(|name| is_null(&name))
        && let Some(name) = given.next()
    {
        let msg =
            format!("Task file: '{name}' is null, so ensure=absent would remove the whole file");
        return Err(Error::new(kind::PARAMETERS, msg)
            .hint(format!("give '{name}' a value, or leave it out to remove the file")));
    }
    Ok(())
}

/// Returns the checksum of the parameter `content` of the task `file`, unless that is null.
fn content_sha256(content: &Value) -> Option<String> {
    Some(hex::encode(Sha256::digest(content.to_clear_json().as_str()?)))
}

fn secrecy_of_content(content: &Value, secrets: &SharedSecrets) -> Option<&'static str> {
    let holds = |text, kind| secrets.current().is_in(text, Scope::Content(kind));
    match content {
        Value::Sensitive(_) => Some("declared"),
        Value::String(text) if holds(text, SecretKind::Declared) => Some("declared"),
        Value::String(text) if holds(text, SecretKind::Guessed) => Some("guessed"),
        _ => None,
    }
}

/// Fails if any target needs a transport or a feature that Volley does not have.
pub fn check_supported(targets: &[Arc<Target>]) -> Result<()> {
    for target in targets {
        if let Transport::Unsupported { what, .. } = &target.machine().transport {
            let msg = format!("{} needs {what}, which Volley does not support", target.name);
            return Err(Error::new(kind::UNSUPPORTED, msg)
                .hint("leave the target out of the selection, or reach it by plain ssh or winrm"));
        }
    }
    Ok(())
}

pub fn check_variable_name(name: &str) -> Result<()> {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Ok(());
    }
    Err(Error::new(kind::VALIDATION, format!("'{name}' cannot name an environment variable"))
        .hint("use letters, digits and underscores, and do not start with a digit"))
}

fn require_text(text: &str, what: &str) -> Result<()> {
    if text.is_empty() {
        return Err(Error::new(kind::VALIDATION, format!("{what} is empty"))
            .hint("if it comes from a variable, check that the variable is set"));
    }
    Ok(())
}
