//! The verbs and their arguments. The doc comments of variants and fields are the help text. A
//! variant that has none takes that of the type which it holds.

pub mod ambiguity;
pub mod flags;
pub mod input;
pub mod parse;
mod usage_error;

use clap::{Args, Parser, Subcommand};

use super::commands::apply::Apply;
use super::commands::check::Check;
use super::commands::completions::Completions;
use super::commands::history::HistoryVerb;
use super::commands::lookup::Lookup;
use super::commands::man::Man;
use super::commands::manual::Manual;
use super::commands::module::ModuleVerb;
use super::commands::plan_test::PlanTest;
use super::commands::plugin::{PluginShow, PluginVerb};
use super::commands::scaffold::{PlanNew, ProjectInit, TaskNew};
use super::commands::schema::Schema;
use super::commands::secret::SecretVerb;
use super::commands::template::{TemplateRender, TemplateVerb};
use super::commands::worker::WorkerVerb;
use super::run::resume::PlanResume;
use super::run::rollback::PlanRollback;
use flags::{BatchFlags, Common, Connection, Run, Selection};

/// Runs commands, tasks and plans on many machines at once.
#[derive(Parser)]
#[command(
    name = "volley",
    version,
    infer_long_args = true,
    args_override_self = true,
    propagate_version = true
)]
#[command(
    max_term_width = 100,
    after_help = "Examples:\n  volley plan run volley::checkup\n  \
    volley command run uptime --targets localhost,ops@web1.example.com\n  volley project init"
)]
pub enum Cli {
    /// Run a shell command
    #[command(subcommand)]
    Command(CommandVerb),
    /// Run a script from this machine
    #[command(subcommand)]
    Script(ScriptVerb),
    /// Run and describe tasks
    #[command(subcommand)]
    Task(TaskVerb),
    /// Run, resume, test and describe plans
    #[command(subcommand)]
    Plan(PlanVerb),
    Apply(Apply),
    /// Upload and download files
    #[command(subcommand)]
    File(FileVerb),
    /// List targets
    #[command(subcommand)]
    Inventory(InventoryVerb),
    /// List the inventory's groups
    #[command(subcommand)]
    Group(GroupVerb),
    /// Look at past runs, and remove them
    #[command(subcommand)]
    History(HistoryVerb),
    Check(Check),
    /// See what a template comes to, without connecting
    #[command(subcommand)]
    Template(TemplateVerb),
    /// Start a project
    #[command(subcommand)]
    Project(ProjectVerb),
    /// Add, install and list the project's modules
    #[command(subcommand)]
    Module(ModuleVerb),
    /// List the plugins
    #[command(subcommand)]
    Plugin(PluginVerb),
    /// Encrypt values, so that they can be kept in git
    #[command(subcommand)]
    Secret(SecretVerb),
    /// Run and list the workers, which act on targets that they are near
    #[command(subcommand)]
    Worker(WorkerVerb),
    Lookup(Lookup),
    Schema(Schema),
    Completions(Completions),
    Man(Man),
    Manual(Manual),
}

/// The verbs of `volley project`.
#[derive(Subcommand)]
pub enum ProjectVerb {
    Init(ProjectInit),
}

/// The verbs of `volley command`.
#[derive(Subcommand)]
pub enum CommandVerb {
    /// Run a shell command on the targets
    #[command(after_help = "Example:\n  volley command run 'df -h /' --targets web")]
    Run(CommandRun),
}

/// The verbs of `volley script`.
#[derive(Subcommand)]
pub enum ScriptVerb {
    /// Copy a script to the targets and run it
    #[command(after_help = "Example:\n  volley script run ./rotate.sh --targets web -- --keep 5")]
    Run(ScriptRun),
}

/// The verbs of `volley task`.
#[derive(Subcommand)]
pub enum TaskVerb {
    /// Run a task on the targets
    #[command(after_help = "Example:\n  volley task run package action=install name=nginx \
                            --targets web --run-as root")]
    Run(TaskRun),
    /// List the tasks, or describe one
    #[command(after_help = "Example:\n  volley task show package")]
    Show(Show),
    New(TaskNew),
}

/// The verbs of `volley plan`.
#[derive(Subcommand)]
pub enum PlanVerb {
    /// Run a plan
    #[command(
        after_help = "Examples:\n  volley plan run volley::checkup package=nginx --targets web\n  \
                      volley plan run package::rollout name=nginx version=latest --targets web --noop"
    )]
    Run(PlanRun),
    /// Go on with a run that stopped, without repeating what it has done
    #[command(after_help = "Example:\n  volley plan resume --exclude web7")]
    Resume(PlanResume),
    /// Undo a run's rollouts, with their `rollback` steps
    #[command(after_help = "Example:\n  volley plan rollback --noop")]
    Rollback(PlanRollback),
    Test(PlanTest),
    /// List the plans, or describe one
    #[command(after_help = "Example:\n  volley plan show volley::checkup")]
    Show(Show),
    New(PlanNew),
}

/// The verbs of `volley file`.
#[derive(Subcommand)]
pub enum FileVerb {
    /// Copy a file or folder to the targets
    #[command(
        after_help = "Example:\n  volley file upload ./motd /etc/motd --targets all --run-as root"
    )]
    Upload(Transfer),
    /// Copy a file or folder from each target into DESTINATION/TARGET/
    #[command(
        after_help = "Example:\n  volley file download /etc/os-release ./releases --targets all"
    )]
    Download(Transfer),
}

/// The verbs of `volley inventory`.
#[derive(Subcommand)]
pub enum InventoryVerb {
    /// List the targets that a selection names; by default, all
    #[command(after_help = "Example:\n  volley inventory show --targets 'web*' --detail")]
    Show(InventoryShow),
}

/// The verbs of `volley group`.
#[derive(Subcommand)]
pub enum GroupVerb {
    /// List the inventory's groups
    #[command(after_help = "Example:\n  volley group show")]
    Show(GroupShow),
}

/// The flags that every verb takes, as in Bolt. Help shows them only where they have an effect.
#[derive(Args, Default)]
pub struct Flags {
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten)]
    pub run: Run,
    #[command(flatten)]
    pub common: Common,
}

/// The environment variables that are given to a command or a script.
#[derive(Args, Default)]
pub struct Variables {
    /// Set an environment variable; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    pub env_var: Vec<String>,
}

/// The parameters that are given to a task or a plan.
#[derive(Args, Default)]
pub struct Parameters {
    /// Parameters; a value is read as JSON where that suits its type
    #[arg(value_name = "NAME=VALUE")]
    pub assignments: Vec<String>,
    /// All parameters as a JSON object, or @FILE, or - for standard input
    #[arg(long, value_name = "JSON", conflicts_with = "assignments")]
    pub params: Option<String>,
}

/// The arguments of `command run`.
#[derive(Args)]
pub struct CommandRun {
    /// The command, as one quoted argument; or @FILE, or - for standard input
    pub command: String,
    #[command(flatten)]
    pub variables: Variables,
    #[command(flatten)]
    pub batches: BatchFlags,
    #[command(flatten)]
    pub flags: Flags,
}

/// The arguments of `script run`.
#[derive(Args)]
pub struct ScriptRun {
    /// A path, or MODULE/scripts/NAME
    pub script: String,
    /// Its arguments; put -- before any that start with a dash
    pub arguments: Vec<String>,
    #[command(flatten)]
    pub variables: Variables,
    #[command(flatten)]
    pub batches: BatchFlags,
    #[command(flatten)]
    pub flags: Flags,
}

/// The arguments of `task run`.
#[derive(Args)]
pub struct TaskRun {
    /// The task's name
    pub task: String,
    #[command(flatten)]
    pub parameters: Parameters,
    /// Report what would change, and change nothing
    #[arg(long)]
    pub noop: bool,
    #[command(flatten)]
    pub batches: BatchFlags,
    #[command(flatten)]
    pub flags: Flags,
}

/// The arguments of `plan run`.
#[derive(Args)]
pub struct PlanRun {
    /// The plan's name
    pub plan: String,
    #[command(flatten)]
    pub parameters: Parameters,
    /// Report what would change, and change nothing
    #[arg(long)]
    pub noop: bool,
    #[command(flatten)]
    pub tags: flags::TagFlags,
    #[command(flatten)]
    pub flags: Flags,
}

/// The arguments of `file upload` and `file download`.
#[derive(Args)]
pub struct Transfer {
    /// The file or folder to copy
    pub source: String,
    /// Where it goes
    pub destination: String,
    #[command(flatten)]
    pub batches: BatchFlags,
    #[command(flatten)]
    pub flags: Flags,
}

/// The arguments of `task show` and `plan show`.
#[derive(Args)]
pub struct Show {
    /// The one to describe
    pub name: Option<String>,
    /// List only names that contain this text
    #[arg(long, value_name = "TEXT")]
    pub filter: Option<String>,
    #[command(flatten)]
    pub flags: Flags,
}

/// The arguments of `inventory show`.
#[derive(Args)]
pub struct InventoryShow {
    /// Show each target's configuration, vars, facts and features
    #[arg(long)]
    pub detail: bool,
    #[command(flatten)]
    pub flags: Flags,
}

/// The arguments of `group show`.
#[derive(Args)]
pub struct GroupShow {
    #[command(flatten)]
    pub flags: Flags,
}

impl Cli {
    /// Returns whether the command starts or resumes a run.
    pub fn acts_on_targets(&self) -> bool {
        matches!(
            self,
            Self::Command(_)
                | Self::Script(_)
                | Self::File(_)
                | Self::Apply(_)
                | Self::Task(TaskVerb::Run(_))
                | Self::Plan(PlanVerb::Run(_) | PlanVerb::Resume(_) | PlanVerb::Rollback(_))
        )
    }

    /// Returns the shared flags of whichever verb was given.
    pub fn flags(&self) -> &Flags {
        match self {
            Self::Command(CommandVerb::Run(CommandRun { flags, .. }))
            | Self::Script(ScriptVerb::Run(ScriptRun { flags, .. }))
            | Self::Task(
                TaskVerb::Run(TaskRun { flags, .. }) | TaskVerb::Show(Show { flags, .. }),
            )
            | Self::Plan(
                PlanVerb::Run(PlanRun { flags, .. })
                | PlanVerb::Resume(PlanResume { flags, .. })
                | PlanVerb::Rollback(PlanRollback { flags, .. })
                | PlanVerb::Show(Show { flags, .. }),
            )
            | Self::File(
                FileVerb::Upload(Transfer { flags, .. })
                | FileVerb::Download(Transfer { flags, .. }),
            )
            | Self::Inventory(InventoryVerb::Show(InventoryShow { flags, .. }))
            | Self::Group(GroupVerb::Show(GroupShow { flags })) => flags,
            Self::Task(TaskVerb::New(TaskNew { flags, .. }))
            | Self::Plan(PlanVerb::New(PlanNew { flags, .. }))
            | Self::Plan(PlanVerb::Test(PlanTest { flags, .. }))
            | Self::Project(ProjectVerb::Init(ProjectInit { flags, .. }))
            | Self::Apply(Apply { flags, .. })
            | Self::Check(Check { flags, .. })
            | Self::Template(TemplateVerb::Render(TemplateRender { flags, .. }))
            | Self::Plugin(PluginVerb::Show(PluginShow { flags }))
            | Self::Lookup(Lookup { flags, .. })
            | Self::Schema(Schema { flags, .. })
            | Self::Completions(Completions { flags, .. })
            | Self::Man(Man { flags, .. })
            | Self::Manual(Manual { flags, .. }) => flags,
            Self::History(verb) => verb.flags(),
            Self::Module(verb) => verb.flags(),
            Self::Worker(verb) => verb.flags(),
            Self::Secret(verb) => &verb.shared().flags,
        }
    }
}
