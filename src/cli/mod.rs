//! The command line. It wires the other modules together for each verb.
//!
//! `args` parses the line, and `context` loads the project for it. A verb that acts on targets then
//! goes to `run`, and any other to its module in `commands`. Each ends in a `Conclusion`.

mod args;
mod commands;
mod context;
mod executors;
mod facts;
mod plugin_host;
mod run;
mod system;
mod target_selection;
mod where_filter;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use crate::inventory::PluginCache;
use crate::journal::{Ending, Subject};
use crate::model::{Error, Events, Result, Workstation, kind};
use crate::output::{self, Console, EventStream, Outcome, Settings};
use crate::project::{Config, Project};
use args::flags::switch;
use args::parse::{CommandLine, ParseError};
use args::{
    Cli, CommandVerb, FileVerb, GroupVerb, InventoryVerb, PlanVerb, ProjectVerb, ScriptVerb,
    TaskVerb,
};
use args::{input, parse};
use commands::template::{self, TemplateVerb};
use commands::{
    check, completions, group, history, inventory, lookup, man, manual, module, plan, plugin,
    scaffold, schema, secret, task, worker,
};
use context::{Context, ResumedRun};
use run::request::RunRequest;
use run::{action, resume, rollback};

/// The exit status of the process.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ExitStatus {
    /// Every target succeeded, or there were none, or the plan ran to its end.
    Success = 0,
    /// Anything else: bad input, a failed target, a failed plan.
    Failure = 1,
    /// The run has succeeded and has changed something, or would. Only `--detailed-exitcodes` asks
    /// for this.
    Changed = 2,
    /// The run was interrupted, by Ctrl-C or another signal.
    Interrupted = 130,
}

/// How a command has ended: what is left to print, and the exit status.
struct Conclusion {
    outcome: Outcome,
    exit: ExitStatus,
    /// The command that goes on with the run.
    resume: Option<String>,
}

impl Conclusion {
    /// A success that prints this text as it is, whatever `--format` says.
    fn document(text: impl Into<String>) -> Self {
        Self { outcome: Outcome::Document(text.into()), exit: ExitStatus::Success, resume: None }
    }
}

impl From<Error> for Conclusion {
    fn from(error: Error) -> Self {
        Self { outcome: Outcome::Failed(error), exit: ExitStatus::Failure, resume: None }
    }
}

impl From<output::Listing> for Conclusion {
    fn from(listing: output::Listing) -> Self {
        Self {
            outcome: Outcome::Listed(Box::new(listing)),
            exit: ExitStatus::Success,
            resume: None,
        }
    }
}

/// Room for the deepest nesting that plans are allowed. Only what is used takes memory.
const STACK_SIZE: usize = 128 << 20;

/// Carries out a command line, given without the program's name, on a thread with a large stack.
pub fn run(arguments: Vec<OsString>) -> ExitCode {
    std::thread::scope(|scope| {
        match std::thread::Builder::new()
            .stack_size(STACK_SIZE)
            .spawn_scoped(scope, || run_on_this_thread(&arguments))
        {
            Ok(thread) => thread.join().unwrap_or(ExitCode::FAILURE),
            Err(_) => run_on_this_thread(&arguments),
        }
    })
}

fn run_on_this_thread(arguments: &[OsString]) -> ExitCode {
    let fallback_settings = parse::fallback_settings(arguments);
    let (console, conclusion) = match parse::parse_strictly(arguments) {
        Ok(line) => start(line, arguments, fallback_settings),
        Err(ParseError::Usage(error)) => {
            let path = parse::fallback_events_path(arguments);
            let event_stream = path.and_then(|path| EventStream::open(&path).ok());
            (Console::start(fallback_settings, event_stream), error.into())
        }
        Err(ParseError::Help(request)) => {
            let written = output::print_help(&request, &fallback_settings);
            return if written { ExitCode::SUCCESS } else { ExitCode::FAILURE };
        }
    };
    let ending = match conclusion.exit {
        ExitStatus::Success | ExitStatus::Changed => Ending::Succeeded,
        ExitStatus::Failure => Ending::Failed,
        ExitStatus::Interrupted => Ending::Interrupted,
    };
    let written = console.finish(conclusion.outcome, ending, conclusion.resume.as_deref());
    let exit = match conclusion.exit {
        ExitStatus::Success | ExitStatus::Changed if !written => ExitStatus::Failure,
        exit => exit,
    };
    ExitCode::from(exit as u8)
}

/// Carries out a command line that has been parsed. An error that comes before the project's
/// settings are known is printed with the `fallback_settings` ones.
fn start(
    line: CommandLine,
    arguments: &[OsString],
    fallback_settings: Settings,
) -> (Console, Conclusion) {
    // This comes first, since a resume changes the working directory.
    let path = line.cli.flags().run.events.as_deref().filter(|_| line.cli.acts_on_targets());
    let mut event_stream = match path.map(EventStream::open).transpose() {
        Ok(event_stream) => event_stream,
        Err(error) => return (Console::start(fallback_settings, None), error.into()),
    };
    match prepare(line, arguments) {
        Ok((line, resumed, workstation)) => {
            if let Some((stream, resumed)) = event_stream.as_mut().zip(resumed.as_ref()) {
                stream.set_run_id(resumed.id());
            }
            execute(&line, resumed, Arc::new(workstation), event_stream)
        }
        Err(error) => (Console::start(fallback_settings, event_stream), error.into()),
    }
}

/// Finds out where Volley is running. For a resume or a rollback, this also takes the run over and
/// adds its recorded flags to the line.
fn prepare(
    line: CommandLine,
    arguments: &[OsString],
) -> Result<(CommandLine, Option<ResumedRun>, Workstation)> {
    let mut workstation = system::workstation()?;
    let (line, resumed) = match &line.cli {
        Cli::Plan(PlanVerb::Resume(args)) => resume::take_over(args, arguments, &mut workstation)?,
        Cli::Plan(PlanVerb::Rollback(args)) => {
            rollback::take_over(args, arguments, &mut workstation)?
        }
        _ => return Ok((line, None, workstation)),
    };
    Ok((line, Some(resumed), workstation))
}

/// Loads the project, starts the console, and runs the verb.
fn execute(
    line: &CommandLine,
    resumed: Option<ResumedRun>,
    workstation: Arc<Workstation>,
    event_stream: Option<EventStream>,
) -> (Console, Conclusion) {
    let CommandLine { cli, flags_for_resume } = line;
    let flags = cli.flags();
    let mut warnings = Vec::new();
    let folder = flags.common.project.as_deref();
    let modulepath = flags.common.modulepath.as_deref();
    let project = Project::load(&workstation, folder, modulepath, &mut warnings);
    let unconfigured = Config::default();
    let config = project.as_ref().map_or(&unconfigured, |it| &it.config);
    let settings = settings(cli, resumed.as_ref(), config, &workstation);
    let console = Console::start(settings.clone(), event_stream);
    let events = console.events();
    // A check reports these among its own diagnostics.
    for warning in warnings.into_iter().filter(|_| !matches!(cli, Cli::Check(_))) {
        events.warn(warning);
    }
    let context = project.map(|project| {
        let project = Arc::new(project);
        let workstation = workstation.clone();
        Context {
            flags,
            flags_for_resume,
            resumed,
            vault: context::vault(flags, &workstation).into(),
            workstation,
            project,
            events: events.clone(),
            puppetdb: Default::default(),
        }
    });
    let conclusion = system::runtime().and_then(|runtime| {
        let conclusion = runtime.block_on(run_verb(cli, context, &workstation, &settings, &events));
        // A name lookup that has been given up on cannot be stopped, and is not waited for.
        runtime.shutdown_background();
        conclusion
    });
    drop(events);
    (console, conclusion.unwrap_or_else(Conclusion::from))
}

/// Runs the verb. `context` is an error if the project cannot be loaded, which some verbs do not
/// need.
async fn run_verb(
    cli: &Cli,
    context: Result<Context<'_>>,
    workstation: &Arc<Workstation>,
    settings: &Settings,
    events: &Events,
) -> Result<Conclusion> {
    if let Some(context) = context.as_ref().ok().filter(|it| it.flags.common.clear_cache) {
        PluginCache::of(&context.project.root, workstation).clear()?;
    }
    let request = match cli {
        Cli::Check(args) => return check::run(args, workstation, settings),
        Cli::Project(ProjectVerb::Init(args)) => {
            return scaffold::project(args, workstation, events).await;
        }
        Cli::Schema(args) => return schema::run(args, workstation),
        Cli::Completions(args) => return Ok(completions::run(args, workstation)),
        Cli::Manual(args) => return manual::run(args),
        Cli::Man(args) => return man::run(args, workstation),
        Cli::Command(CommandVerb::Run(args)) => {
            let text = input::text(&args.command, workstation)?.text.clone();
            RunRequest {
                variables: Some(&args.variables),
                batches: Some(&args.batches),
                ..Subject::Command(text).into()
            }
        }
        Cli::Script(ScriptVerb::Run(args)) => {
            let subject =
                Subject::Script { script: args.script.clone(), arguments: args.arguments.clone() };
            RunRequest {
                variables: Some(&args.variables),
                batches: Some(&args.batches),
                ..subject.into()
            }
        }
        Cli::Task(TaskVerb::Run(args)) => {
            let parameters = Some(&args.parameters);
            let batches = Some(&args.batches);
            RunRequest {
                parameters,
                batches,
                noop: args.noop,
                ..Subject::Task(args.task.clone()).into()
            }
        }
        Cli::File(verb @ (FileVerb::Upload(args) | FileVerb::Download(args))) => {
            let source = args.source.clone();
            let destination = args.destination.clone();
            let subject = match verb {
                FileVerb::Upload(_) => Subject::Upload { source, destination },
                FileVerb::Download(_) => Subject::Download { source, destination },
            };
            RunRequest { batches: Some(&args.batches), ..subject.into() }
        }
        Cli::Apply(args) => args.request(),
        Cli::Plan(PlanVerb::Run(args)) => RunRequest {
            parameters: Some(&args.parameters),
            noop: args.noop,
            tags: args.tags.filter(),
            ..Subject::Plan(args.plan.clone()).into()
        },
        Cli::Plan(PlanVerb::Rollback(args)) => {
            args.request(context.as_ref().map_err(Error::clone)?)?
        }
        Cli::Plan(PlanVerb::Resume(args)) => {
            let earlier = context
                .as_ref()
                .map_err(Error::clone)?
                .earlier_invocation()
                .ok_or_else(|| Error::new(kind::NOT_RESUMABLE, "there is no run"))?;
            let parameters = Some(&args.parameters);
            let variables = Some(&args.variables);
            RunRequest {
                parameters,
                variables,
                batches: Some(&args.batches),
                tags: args.tags.filter(),
                ..earlier.subject.clone().into()
            }
        }
        Cli::Task(TaskVerb::Show(args)) => return task::show(args, &context?),
        Cli::Plan(PlanVerb::Test(args)) => return commands::plan_test::run(args, context?),
        Cli::Plan(PlanVerb::Show(args)) => return plan::show(args, &context?),
        Cli::Inventory(InventoryVerb::Show(args)) => return inventory::show(args, &context?),
        Cli::Group(GroupVerb::Show(_)) => return group::show(&context?),
        Cli::History(verb) => return history::run(verb, &context?),
        Cli::Module(verb) => return module::run(verb, &context?).await,
        Cli::Worker(verb) => return worker::run(verb, &context?).await,
        Cli::Plugin(_) => return Ok(plugin::show(&context?)),
        Cli::Template(TemplateVerb::Render(args)) => return template::render(args, &context?),
        Cli::Secret(verb) => return secret::run(verb, &context?),
        Cli::Lookup(args) => return lookup::run(args, &context?).await,
        Cli::Task(TaskVerb::New(args)) => return scaffold::task(args, &context?),
        Cli::Plan(PlanVerb::New(args)) => return scaffold::plan(args, &context?),
    };
    let context = &context?;
    match &request.subject {
        Subject::Plan(name) if matches!(cli, Cli::Plan(PlanVerb::Rollback(_))) => {
            Box::pin(plan::run(name, &request, context)).await.map_err(rollback::as_refusal)
        }
        Subject::Plan(name) => plan::run(name, &request, context).await,
        Subject::ApplyFile(path) => commands::apply::run_file(path, &request, context).await,
        Subject::ApplyCode(code) => commands::apply::run_code(code, &request, context).await,
        _ => action::run(&request, context).await,
    }
}

/// Returns how the output is to look. A flag overrides the project's setting.
fn settings(
    cli: &Cli,
    resumed: Option<&ResumedRun>,
    config: &Config,
    workstation: &Workstation,
) -> Settings {
    let args::Flags { common, run, .. } = cli.flags();
    let earlier = resumed.and_then(|it| it.recorded.invocation.as_ref());
    let is_plan =
        earlier.map_or(matches!(cli, Cli::Plan(_)), |it| matches!(it.subject, Subject::Plan(_)));
    Settings {
        dry_run: matches!(cli, Cli::Plan(PlanVerb::Run(args)) if args.noop)
            || matches!(cli, Cli::Plan(PlanVerb::Rollback(args)) if args.noop)
            || matches!(cli, Cli::Apply(args) if args.noop),
        format: common.format.or(config.format).unwrap_or_default(),
        color: switch(common.color, common.no_color).or(config.color.filter(|color| !color)),
        verbose: switch(run.verbose, run.no_verbose).unwrap_or(!is_plan),
        changes_only: run.changes_only,
        shown_field: run.show.clone(),
        progress: config.spinner != Some(false),
        log_level: common.log_level.or(config.log.console_level).unwrap_or_default(),
        // Looking at a project, which may be a stranger's, must not write where its settings say.
        log_files: if cli.acts_on_targets() { config.log.files.clone() } else { Vec::new() },
        disabled_warnings: config.disabled_warnings.clone(),
        cwd: workstation.cwd.clone(),
    }
}
