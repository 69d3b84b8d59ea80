//! `volley project init`, `volley task new` and `volley plan new`

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

use clap::Args;

use super::module::{self, InstallRequest};
use crate::cli::Conclusion;
use crate::cli::args::Flags;
use crate::cli::context::{Context, vault};
use crate::model::{Events, Result, Span, Warning, Workstation};
use crate::output::{Listing, ModuleListing, ScaffoldReport};
use crate::project::Project;
use crate::project::install::{Report, write_error};
use crate::project::scaffold::{self, Scaffold};
use crate::shell::posix::quote;
use crate::yaml::Node;

/// Make this folder a project, or the one that --project names
#[derive(Args)]
#[command(after_help = "Example:\n  volley project init shop")]
pub struct ProjectInit {
    /// What its tasks and plans are named after [default: the folder's name]
    name: Option<String>,
    /// Forge modules to list and install, parted by commas
    #[arg(long, value_name = "OWNER/NAME", value_delimiter = ',')]
    modules: Vec<String>,
    #[command(flatten)]
    pub flags: Flags,
}

/// Add a task to the project
#[derive(Args)]
#[command(after_help = "Example:\n  volley task new shop::greet")]
pub struct TaskNew {
    /// PROJECT::NAME, or only NAME
    name: String,
    /// Write it in PowerShell too, for Windows targets
    #[arg(long)]
    powershell: bool,
    #[command(flatten)]
    pub flags: Flags,
}

/// Add a plan to the project, with a test of it
#[derive(Args)]
#[command(after_help = "Example:\n  volley plan new shop::deploy")]
pub struct PlanNew {
    /// PROJECT::NAME, or only NAME
    name: String,
    /// Write it in the Puppet language, not in YAML
    #[arg(long)]
    pp: bool,
    /// Have it run this script: a path, or MODULE/scripts/NAME
    #[arg(long, value_name = "SCRIPT")]
    script: Option<String>,
    #[command(flatten)]
    pub flags: Flags,
}

pub async fn project(
    args: &ProjectInit,
    workstation: &Arc<Workstation>,
    events: &Events,
) -> Result<Conclusion> {
    let folder = args.flags.common.project.as_deref().unwrap_or(Path::new("."));
    let root = workstation.expand(folder, &workstation.cwd);
    let root = root.canonicalize().unwrap_or(root);
    let modules = args.modules.iter().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
    let modules = Vec::from_iter(modules);
    let scaffold = scaffold::project(&root, args.name.as_deref(), &modules)?;
    // Whatever the umask, since a project that everyone may write in is refused.
    let created = DirBuilder::new().recursive(true).mode(0o775).create(&root);
    created.map_err(|error| write_error(&root, &error))?;
    // The modules come first: if they cannot be had, the command can be run again.
    let mut installed = None;
    if !modules.is_empty() {
        match install(&args.flags, &root, modules, workstation, events).await {
            Ok(report) => installed = Some(ModuleListing::Installed(report)),
            Err(error) => return Ok(module::failed_install(error)),
        }
    }
    if workstation.var("BOLT_PROJECT").is_some() {
        let msg = "$BOLT_PROJECT is set, and names the project wherever you are";
        events.warn(Warning::new("project_variable", msg));
    }
    let name = &scaffold.name;
    let enter = (root != workstation.cwd).then(|| format!("cd {}", quote(&root.to_string_lossy())));
    let next = enter.into_iter().chain([
        "volley command run 'uname -sr' --targets localhost".into(),
        format!("volley task new {name}::greet"),
        format!("volley plan new {name}::deploy"),
    ]);
    let next = next.collect();
    create("project", scaffold, installed, next, workstation)
}

async fn install(
    flags: &Flags,
    root: &Path,
    modules: Vec<String>,
    workstation: &Arc<Workstation>,
    events: &Events,
) -> Result<Report> {
    let project = Arc::new(Project::at(workstation, root.into(), None, &mut Vec::new())?);
    let workstation = workstation.clone();
    let events = events.clone();
    let context = Context {
        flags,
        flags_for_resume: &[],
        resumed: None,
        vault: vault(flags, &workstation).into(),
        workstation,
        project,
        events,
        puppetdb: Default::default(),
    };
    let list = Node::from_json(modules.into(), &Span::nowhere("--modules"));
    module::install(&context, InstallRequest::of(Some(&list))).await
}

pub fn task(args: &TaskNew, context: &Context) -> Result<Conclusion> {
    let scaffold = scaffold::task(&context.project, &args.name, args.powershell)?;
    let next = next_steps("task", &scaffold, " name=you --targets localhost", context);
    create("task", scaffold, None, next, &context.workstation)
}

pub fn plan(args: &PlanNew, context: &Context) -> Result<Conclusion> {
    let project = &context.project;
    let script = args.script.as_deref();
    let scaffold = scaffold::plan(project, &args.name, args.pp, script, &context.workstation)?;
    let mut next = next_steps("plan", &scaffold, " --targets localhost --verbose", context);
    next.push(format!("volley plan test{}", project_flag(context)));
    create("plan", scaffold, None, next, &context.workstation)
}

/// Returns the commands to try on a new task or plan.
fn next_steps(noun: &str, scaffold: &Scaffold, arguments: &str, context: &Context) -> Vec<String> {
    let name = &scaffold.name;
    let project = project_flag(context);
    vec![
        format!("volley {noun} run {name}{arguments}{project}"),
        format!("volley {noun} show {name}{project}"),
        format!("volley check {name}{project}"),
    ]
}

/// Returns the `--project` that the next commands need, with a space before it, if they need one.
fn project_flag(context: &Context) -> String {
    let root = context.project.root.to_string_lossy();
    let given = context.flags.common.project.as_ref();
    given.map(|_| format!(" --project {}", quote(&root))).unwrap_or_default()
}

/// Writes the files, and returns the report of them.
fn create(
    noun: &'static str,
    scaffold: Scaffold,
    modules: Option<ModuleListing>,
    next: Vec<String>,
    workstation: &Workstation,
) -> Result<Conclusion> {
    scaffold.write()?;
    let cwd = workstation.cwd.clone();
    Ok(Listing::Scaffold(ScaffoldReport { noun, scaffold, modules, next, cwd }).into())
}
