//! The command line. Each verb's file wires the other modules together for it.

mod action;
mod args;
mod command;
mod context;
mod file;
mod flags;
mod group;
mod input;
mod inventory;
mod plan;
mod plugin_host;
mod rerun;
mod script;
mod show;
mod system;
mod task;
mod usage;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use crate::model::{Error, Result, Workstation};
use crate::output::{self, Console, Outcome, Settings};
use crate::project::{Config, Project};
use args::{Cli, CommandVerb, FileVerb, GroupVerb, InventoryVerb, PlanVerb, ScriptVerb, TaskVerb};
use context::Context;
use flags::switch;
use usage::Refusal;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    /// Every target succeeded, or there were none, or the plan ran to its end.
    Success = 0,
    /// Anything else: bad input, a failed target, a failed plan.
    Failure = 1,
    Interrupted = 130,
}

struct Conclusion {
    outcome: Outcome,
    exit: Exit,
}

impl From<Error> for Conclusion {
    fn from(error: Error) -> Self {
        Self { outcome: Outcome::Failed(error), exit: Exit::Failure }
    }
}

impl From<output::Listing> for Conclusion {
    fn from(listing: output::Listing) -> Self {
        Self { outcome: Outcome::Listed(Box::new(listing)), exit: Exit::Success }
    }
}

pub fn run(arguments: Vec<OsString>) -> ExitCode {
    let fallback = Settings { format: usage::format_of(&arguments), ..Settings::default() };
    let (console, conclusion) = match usage::parse(&arguments) {
        Ok(cli) => match system::workstation() {
            Ok(workstation) => execute(&cli, Arc::new(workstation)),
            Err(error) => (Console::start(fallback), error.into()),
        },
        Err(Refusal::Mistake(error)) => (Console::start(fallback), error.into()),
        Err(Refusal::Help(request)) => {
            output::print_help(&request);
            return ExitCode::SUCCESS;
        }
    };
    let written = console.finish(&conclusion.outcome);
    ExitCode::from(if written || conclusion.exit != Exit::Success {
        conclusion.exit
    } else {
        Exit::Failure
    } as u8)
}

fn execute(cli: &Cli, workstation: Arc<Workstation>) -> (Console, Conclusion) {
    let flags = cli.flags();
    let mut warnings = Vec::new();
    let (folder, modulepath) =
        (flags.common.project.as_deref(), flags.common.modulepath.as_deref());
    let project = Project::load(&workstation, folder, modulepath, &mut warnings);
    let unconfigured = Config::default();
    let console = Console::start(settings(
        cli,
        project.as_ref().map_or(&unconfigured, |it| &it.config),
        &workstation,
    ));
    let events = console.events();
    for warning in warnings {
        events.warn(warning);
    }
    let conclusion = project.and_then(|project| {
        let context = Context { flags, workstation, project: Arc::new(project), events };
        let runtime = system::runtime()?;
        let conclusion = runtime.block_on(dispatch(cli, &context));
        // A name lookup that has been given up on cannot be stopped, and is not waited for.
        runtime.shutdown_background();
        conclusion
    });
    (console, conclusion.unwrap_or_else(Conclusion::from))
}

async fn dispatch(cli: &Cli, context: &Context<'_>) -> Result<Conclusion> {
    match cli {
        Cli::Command(CommandVerb::Run(args)) => command::run(args, context).await,
        Cli::Script(ScriptVerb::Run(args)) => script::run(args, context).await,
        Cli::Task(TaskVerb::Run(args)) => task::run(args, context).await,
        Cli::Task(TaskVerb::Show(args)) => task::show(args, context),
        Cli::Plan(PlanVerb::Run(args)) => plan::run(args, context).await,
        Cli::Plan(PlanVerb::Show(args)) => plan::show(args, context),
        Cli::File(FileVerb::Upload(args)) => file::upload(args, context).await,
        Cli::File(FileVerb::Download(args)) => file::download(args, context).await,
        Cli::Inventory(InventoryVerb::Show(args)) => inventory::show(args, context),
        Cli::Group(GroupVerb::Show(_)) => group::show(context),
    }
}

fn settings(cli: &Cli, config: &Config, workstation: &Workstation) -> Settings {
    let args::Flags { common, run, .. } = cli.flags();
    let no_color = config.color == Some(false) || workstation.var("NO_COLOR").is_some();
    Settings {
        format: common.format.or(config.format).unwrap_or_default(),
        color: switch(common.color, common.no_color).or(no_color.then_some(false)),
        verbose: switch(run.verbose, run.no_verbose).unwrap_or(!matches!(cli, Cli::Plan(_))),
        progress: config.spinner != Some(false),
        log_level: common.log_level.or(config.log_level).unwrap_or_default(),
        disabled_warnings: config.disabled_warnings.clone(),
        cwd: workstation.cwd.clone(),
    }
}
