//! `volley plan resume`: takes a run over, and puts its flags and its folder back.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use clap::Args;

use super::{resume_flags, rollback};
use crate::cli::args::flags::{BatchFlags, TagFlags};
use crate::cli::args::parse::{self, CommandLine, ParseError};
use crate::cli::args::{Cli, Flags, Parameters, PlanVerb, Variables};
use crate::cli::context::ResumedRun;
use crate::dispatch::{OverrideFlags, ResumeOverrides};
use crate::journal::{RunInvocation, Store, Subject};
use crate::model::{Error, Result, Workstation, describe_io, kind};
use crate::project::Project;

/// The arguments of `plan resume`.
#[derive(Args)]
pub struct PlanResume {
    /// The run's id [default: the latest unfinished run's]
    pub id: Option<String>,
    #[command(flatten)]
    pub parameters: Parameters,
    #[command(flatten)]
    pub variables: Variables,
    #[command(flatten)]
    pub overrides: OverrideArgs,
    #[command(flatten)]
    pub batches: BatchFlags,
    #[command(flatten)]
    pub tags: TagFlags,
    #[command(flatten)]
    pub flags: Flags,
}

/// The flags that tell a resume or a rollback what it cannot know by itself.
#[derive(Args)]
pub struct OverrideArgs {
    /// Send again what may or may not have been done
    #[arg(long)]
    pub retry_unknown: bool,
    /// Count it as done on these targets, which you have checked
    #[arg(long, value_name = "TARGETS")]
    pub assume_done: Vec<String>,
    /// Say that the step whose result was lost did change these targets
    #[arg(long, value_name = "TARGETS")]
    pub assume_changed: Vec<String>,
    /// Say that it changed nothing on these targets
    #[arg(long, value_name = "TARGETS")]
    pub assume_unchanged: Vec<String>,
    /// Go on although machines, files or secrets have changed, or a later run has overtaken it
    #[arg(long)]
    pub accept_changes: bool,
}

impl From<&OverrideArgs> for OverrideFlags {
    fn from(args: &OverrideArgs) -> Self {
        Self {
            retry_unknown: args.retry_unknown,
            accept_changes: args.accept_changes,
            assume_done: args.assume_done.clone(),
            assume_changed: args.assume_changed.clone(),
            assume_unchanged: args.assume_unchanged.clone(),
        }
    }
}

/// Locks the run's journal, and changes to the folder in which the run began. `arguments` are what
/// `args` was parsed from. Returns them parsed again, after the flags that the journal has kept.
pub fn take_over(
    args: &PlanResume,
    arguments: &[OsString],
    workstation: &mut Workstation,
) -> Result<(CommandLine, ResumedRun)> {
    let root = project_root(&args.flags, workstation)?;
    let store = Store::of(&root, workstation);
    let id = match args.id.as_deref() {
        Some(id) => store.find(Some(id))?,
        None => store.run_to_resume()?,
    };
    let (journal, recorded) = store.reopen(&id)?;
    let earlier = recorded.invocation.as_ref().ok_or_else(|| {
        Error::new(kind::NOT_RESUMABLE, format!("the run {id} died before it did anything"))
            .hint("run it again, or give the id of another from `volley history list`")
    })?;
    if let Some(rollback) = recorded.rollbacks.ids.last() {
        let msg = format!("the run {id} cannot be resumed after its rollback {rollback}");
        return Err(Error::new(kind::NOT_RESUMABLE, msg)
            .hint(format!("start a new run; `volley plan rollback {id}` undoes any more of it")));
    }
    refuse_changes(args, earlier)?;
    let line = restore_command_line(&id, earlier, &root, &args.flags, arguments, workstation)?;
    let flags = OverrideFlags::from(&args.overrides);
    if let Subject::Rollback { run, .. } = &earlier.subject {
        return Ok((line, rollback::take_over_again(&store, run, journal, &recorded, flags)?));
    }
    let overrides = ResumeOverrides::new(&flags, &recorded)?;
    Ok((line, ResumedRun { journal: Rc::new(journal), recorded, overrides, rollback: None }))
}

pub(super) fn project_root(flags: &Flags, workstation: &Workstation) -> Result<PathBuf> {
    Ok(Project::load(workstation, flags.common.project.as_deref(), None, &mut Vec::new())?.root)
}

/// Changes to the folder in which the run `id` began, and returns `arguments` parsed again, after
/// the flags that the run was started with. `flags` are those among the `arguments`.
pub(super) fn restore_command_line(
    id: &str,
    earlier: &RunInvocation,
    root: &Path,
    flags: &Flags,
    arguments: &[OsString],
    workstation: &mut Workstation,
) -> Result<CommandLine> {
    let connection = &flags.connection;
    let passwords = [
        ("--password-prompt", &connection.password),
        ("--sudo-password-prompt", &connection.sudo_password),
    ];
    let is_answered =
        |flag: &str| passwords.iter().any(|(prompt, given)| flag == *prompt && given.is_some());
    let flags_for_resume =
        earlier.flags.iter().filter(|flag| !is_answered(flag)).map(OsString::from);
    let folder: PathBuf = root.join(&earlier.folder).components().collect();
    let absolute_paths = resume_flags::with_absolute_paths(flags, workstation)
        .into_iter()
        .filter(|_| folder != workstation.cwd);
    let (given, rest) =
        arguments.split_at(arguments.iter().position(|it| it == "--").unwrap_or(arguments.len()));
    let all = flags_for_resume
        .chain(given.iter().cloned())
        .chain(absolute_paths)
        .chain(rest.iter().cloned());
    let mut line = parse::parse(&Vec::from_iter(all)).map_err(|refusal| match refusal {
        ParseError::Usage(error) => error.context(format!("the flags of the run {id}")),
        ParseError::Help(_) => {
            Error::new(kind::JOURNAL, format!("the run {id} has impossible flags"))
        }
    })?;
    if let Cli::Plan(
        PlanVerb::Resume(PlanResume { flags, parameters, .. })
        | PlanVerb::Rollback(rollback::PlanRollback { flags, parameters, .. }),
    ) = &mut line.cli
    {
        flags.common.project = Some(root.to_owned())
            .filter(|_| folder != workstation.cwd || flags.common.project.is_some());
        let lists = flags.selection.exclude.iter_mut().chain(&mut flags.selection.limit);
        for value in lists.chain(&mut parameters.params) {
            if let Some(path) = value.strip_prefix('@') {
                *value = format!("@{}", workstation.expand(path, &workstation.cwd).display());
            }
        }
    }
    std::env::set_current_dir(&folder).map_err(|error| {
        let msg = format!("the run began in {}: {}", folder.display(), describe_io(&error));
        Error::new(kind::NOT_RESUMABLE, msg).hint("make that folder again; paths are taken from it")
    })?;
    workstation.cwd = folder;
    Ok(line)
}

/// Fails if the resume is given something that only a new run can take.
fn refuse_changes(args: &PlanResume, earlier: &RunInvocation) -> Result<()> {
    let selection = &args.flags.selection;
    let subject = &earlier.subject;
    let takes_parameters = subject.is_plan() || matches!(subject, Subject::Task(_));
    let takes_variables = matches!(subject, Subject::Command(_) | Subject::Script { .. });
    let has_parameters =
        !args.parameters.assignments.is_empty() || args.parameters.params.is_some();
    let (what, hint) = if !selection.targets.is_empty()
        || selection.query.is_some()
        || selection.rerun.is_some()
        || !selection.limit.is_empty()
    {
        ("other targets", "it keeps those that it began with; --exclude leaves some out")
    } else if args.batches.batch.is_some() {
        ("--batch", "it keeps the batches that it began with")
    } else if !args.tags.tags.is_empty() || !args.tags.skip_tags.is_empty() {
        ("other tags", "it keeps those that it began with")
    } else if args.batches.max_failures.is_some() && matches!(subject, Subject::Plan(_)) {
        ("--max-failures", "change `max_failures` in the plan's rollout, and then resume")
    } else if has_parameters && !takes_parameters {
        ("parameters", "only a plan or a task has any")
    } else if !args.variables.env_var.is_empty() && !takes_variables {
        ("--env-var", "only a command or a script takes it")
    } else {
        return Ok(());
    };
    Err(Error::new(kind::CLI, format!("a resume of {} cannot be given {what}", subject.title()))
        .hint(hint))
}
