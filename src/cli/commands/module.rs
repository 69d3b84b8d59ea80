//! `volley module`

use std::time::Duration;

use clap::{Args, Subcommand};
use tokio::signal::unix::{SignalKind, signal};

use crate::cli::args::Flags;
use crate::cli::context::Context;
use crate::cli::{Conclusion, ExitStatus};
use crate::model::{Diagnostics, Error, Events, Result, Warning, did_you_mean, kind};
use crate::output::{Listing, ModuleListing, ShownModule};
use crate::project::install::{Installer, NewEntry, ProjectFileEdit, Receipt, Report};
use crate::project::{Location, Metadata, Module};
use crate::yaml::Node;
use crate::{plan, task, transport};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// The verbs of `volley module`.
#[derive(Subcommand)]
pub enum ModuleVerb {
    Add(ModuleAdd),
    Install(ModuleInstall),
    Show(ModuleShow),
}

/// List a Forge module in bolt-project.yaml, and install it
#[derive(Args)]
#[command(after_help = "Example:\n  volley module add puppetlabs/apt 11.x")]
pub struct ModuleAdd {
    /// Its name on the Forge
    #[arg(value_name = "OWNER/NAME")]
    name: String,
    /// The versions that will do, such as 1.2.3 or 1.x [default: any]
    #[arg(value_name = "VERSIONS")]
    range: Option<String>,
    #[command(flatten)]
    flags: Flags,
}

/// Install the modules that the project lists or takes from Bolt, and pin them in the Puppetfile
#[derive(Args)]
#[command(after_help = "Example:\n  volley module install --force")]
pub struct ModuleInstall {
    /// Take the newest versions that fit, fetch everything again, and replace the Puppetfile
    #[arg(long)]
    force: bool,
    #[arg(long, hide = true, overrides_with = "no_resolve")]
    resolve: bool,
    /// Install what the Puppetfile says, whatever bolt-project.yaml lists
    #[arg(long)]
    no_resolve: bool,
    #[command(flatten)]
    flags: Flags,
}

/// List the modules, or describe one
#[derive(Args)]
#[command(after_help = "Example:\n  volley module show puppet_agent")]
pub struct ModuleShow {
    /// The one to describe
    name: Option<String>,
    /// List only names that contain this text
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    #[command(flatten)]
    flags: Flags,
}

impl ModuleVerb {
    pub fn flags(&self) -> &Flags {
        let (Self::Add(ModuleAdd { flags, .. })
        | Self::Install(ModuleInstall { flags, .. })
        | Self::Show(ModuleShow { flags, .. })) = self;
        flags
    }
}

/// What an install is asked to do. The fields are those of `Installer`.
pub struct InstallRequest<'a> {
    list: Option<&'a Node>,
    edit: Option<&'a ProjectFileEdit>,
    force: bool,
    resolve: bool,
}

impl<'a> InstallRequest<'a> {
    /// Asks for a plain install of a list.
    pub fn of(list: Option<&'a Node>) -> Self {
        Self { list, edit: None, force: false, resolve: true }
    }
}

pub async fn run(verb: &ModuleVerb, context: &Context<'_>) -> Result<Conclusion> {
    let listed = context.project.config.listed_modules.as_ref();
    let listing = match verb {
        ModuleVerb::Add(_) | ModuleVerb::Install(_) if !context.project.has_file() => {
            return Err(Error::new(
                kind::PROJECT,
                "there is no bolt-project.yaml to list modules in",
            )
            .hint("run this in a project's folder, or start one with `volley project init`"));
        }
        ModuleVerb::Add(args) => {
            let entry = NewEntry::parse(&args.name, args.range.as_deref())?;
            let edit = entry.add_to(&context.project.root)?;
            let list = edit.as_ref().map(|edit| &edit.list).or(listed);
            let request = InstallRequest { edit: edit.as_ref(), ..InstallRequest::of(list) };
            match install(context, request).await {
                Ok(report) => {
                    ModuleListing::Added { name: entry.name(), is_new: edit.is_some(), report }
                }
                Err(error) => return Ok(failed_install(error)),
            }
        }
        ModuleVerb::Install(args) => {
            let request = InstallRequest {
                force: args.force,
                resolve: !args.no_resolve,
                ..InstallRequest::of(listed)
            };
            match install(context, request).await {
                Ok(report) => ModuleListing::Installed(report),
                Err(error) => return Ok(failed_install(error)),
            }
        }
        ModuleVerb::Show(ModuleShow { name: Some(name), .. }) => describe(name, context)?,
        ModuleVerb::Show(args) => list(args.filter.as_deref().unwrap_or_default(), context),
    };
    if let ModuleVerb::Show(_) = verb {
        warn_of_stale(context);
    }
    Ok(Listing::Modules(listing).into())
}

/// Runs an install. An interrupt drops the work, which ends git and removes what has been fetched.
pub async fn install(context: &Context<'_>, request: InstallRequest<'_>) -> Result<Report> {
    let InstallRequest { list, edit, force, resolve } = request;
    let Context { project, workstation, events, flags, .. } = context;
    let references = context.references();
    let settings = project.config.module_install.as_ref();
    let resolve_settings = |settings| {
        references.resolve(settings).map_err(|error| {
            let hint = "check its name; a plugin that an install needs must be on the module path, \
                        since it cannot be installed first";
            if error.kind == kind::UNKNOWN_PLUGIN { error.hint(hint) } else { error }
        })
    };
    let job = Installer {
        root: &project.root,
        list,
        edit,
        modules: &project.modules,
        settings: &|| settings.map(resolve_settings).transpose(),
        force,
        resolve,
        timeout: flags.run.timeout.unwrap_or(DEFAULT_TIMEOUT),
        detach: transport::start_in_new_session,
        workstation,
        events,
    };
    let received = async |kind| signal(kind).ok()?.recv().await;
    let cancelled = Error::new(kind::CANCELLED, "the install was interrupted, and changed nothing");
    tokio::select! {
        biased;
        Some(()) = received(SignalKind::interrupt()) => Err(cancelled),
        Some(()) = received(SignalKind::terminate()) => Err(cancelled),
        report = job.run() => report.inspect(|report| warn_of_hidden(report, context)),
    }
}

/// Warns of each new module that another of the same name hides.
fn warn_of_hidden(report: &Report, context: &Context) {
    for change in report.changes.iter().filter(|it| it.new.is_some()) {
        if let Some(Module { name, root: Location::Disk(first) }) =
            context.project.modules.find(&change.name)
            && first != report.folder.join(&name)
        {
            let msg = format!(
                "{name} is installed, but {} comes first and is used instead",
                first.display()
            );
            context.events.warn(Warning::new("hidden_module", msg));
        }
    }
}

/// Warns where the installed modules differ from what the project lists.
fn warn_of_stale(context: &Context) {
    let mut diagnostics = Diagnostics::default();
    context.project.modules.check_installed(&mut diagnostics);
    let errors =
        diagnostics.errors.all().iter().map(|it| Warning::from_error("invalid_module", it));
    errors.chain(diagnostics.warnings().cloned()).for_each(|it| context.events.warn(it));
}

/// Returns the conclusion of an install that has failed or has been interrupted.
pub fn failed_install(error: Error) -> Conclusion {
    let exit =
        if error.kind == kind::CANCELLED { ExitStatus::Interrupted } else { ExitStatus::Failure };
    Conclusion { exit, ..error.into() }
}

fn load_details(module: Module, context: &Context) -> ShownModule {
    let metadata = Metadata::of(&module.root).unwrap_or_else(|error| {
        context.events.warn(Warning::from_error("invalid_module", &error));
        Metadata::default()
    });
    let receipt = if let Location::Disk(path) = &module.root { Receipt::read(path) } else { None };
    let first = context.project.modules.find(&module.name);
    let is_hidden = first.is_some_and(|first| first.root.to_string() != module.root.to_string());
    ShownModule { module, metadata, receipt, is_hidden }
}

fn list(filter: &str, context: &Context) -> ModuleListing {
    let modules = &context.project.modules;
    let by_origin = modules.by_origin().into_iter().map(|(origin, modules)| {
        let modules = modules.into_iter().map(|module| load_details(module, context));
        (origin, modules.filter(|it| it.name().contains(filter)).collect())
    });
    ModuleListing::All { by_origin: by_origin.collect(), missing: modules.uninstalled() }
}

/// Describes the module that is named as `NAME`, `OWNER/NAME` or `OWNER-NAME`.
fn describe(name: &str, context: &Context) -> Result<ModuleListing> {
    let modules = &context.project.modules;
    let full = name.replacen('-', "/", 1);
    let short = name.rsplit(['/', '-']).next().unwrap_or(name);
    let found = modules.find(short).map(|module| load_details(module, context));
    let found = found.filter(|it| name == short || it.name().eq_ignore_ascii_case(&full));
    let module = found.ok_or_else(|| {
        let known = modules.all().into_iter().map(|it| it.name);
        let otherwise = || did_you_mean(short, known, "`volley module show` lists them");
        Error::new(kind::UNKNOWN_MODULE, format!("there is no module named '{name}'"))
            .hint(modules.hint_to_install(short).unwrap_or_else(otherwise))
    })?;
    // What is wrong in other modules is not news here.
    let discarded = Events::discarded();
    let [tasks, plans] = [task::list, plan::list].map(|list| {
        let all = list(modules, &discarded).into_iter();
        all.filter(|(name, _)| name.split("::").next() == Some(short)).collect()
    });
    Ok(ModuleListing::One { module: Box::new(module), tasks, plans })
}
