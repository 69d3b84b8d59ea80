//! `volley check`, which looks for errors in the project without connecting to any target.

mod offline;
mod preflight;
mod selection;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use clap::Args;
use indexmap::IndexMap;

pub use offline::runner as plan_runner;
pub use preflight::Preflight;

use crate::cli::args::Flags;
use crate::cli::context::{Context, vault};
use crate::cli::target_selection::TargetSelection;
use crate::cli::{Conclusion, ExitStatus};
use crate::inventory::{self, Inventory};
use crate::model::{Diagnostics, Error, Event, Events, Result, Span, Workstation, kind};
use crate::output::{CheckReport, Outcome, Settings};
use crate::plan::{CheckOptions, CheckPhase, Library};
use crate::project::{self, ContentKind, Project};
use crate::puppetdb;
use crate::task;
use crate::yaml::REPEATED_KEY;
use selection::CheckSelection;

/// Find mistakes in the project, without connecting
#[derive(Args)]
#[command(
    after_help = "Example:\n  volley check\n  volley check shop::release inventory.yaml --strict"
)]
pub struct Check {
    /// Plans, tasks, modules, files or folders [default: the project and its module path]
    #[arg(value_name = "WHAT")]
    names: Vec<String>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    pub flags: Flags,
}

/// How many things of each kind were checked, by their noun.
type Counts = IndexMap<&'static str, usize>;

/// Runs the check. `settings` say which warnings are wanted.
pub fn run(
    args: &Check,
    workstation: &Arc<Workstation>,
    settings: &Settings,
) -> Result<Conclusion> {
    let mut diagnostics = Diagnostics::default();
    let mut emitted = Diagnostics::default();
    let (events, queue) = Events::channel();
    let counts = std::thread::scope(|scope| {
        // What a run would warn of as it goes is gathered too. This ends when `events` is dropped.
        scope.spawn(|| {
            for event in queue {
                match event {
                    // The check of plans says this with its place.
                    Event::Warning(warning) if warning.id == "unknown_target" => {}
                    Event::Warning(warning) => emitted.warn(warning),
                    _ => {}
                }
            }
        });
        check(args, workstation, events, &mut diagnostics)
    })?;
    diagnostics.join(emitted);
    fail_on_repeated_keys(&mut diagnostics);
    let warnings = Vec::from_iter(diagnostics.warnings().filter(|it| settings.shows(it)).cloned());
    let is_ok = diagnostics.errors.is_empty() && (warnings.is_empty() || !args.strict);
    let report = CheckReport { errors: diagnostics.errors.all().to_vec(), warnings, counts, is_ok };
    let exit = if is_ok { ExitStatus::Success } else { ExitStatus::Failure };
    Ok(Conclusion { outcome: Outcome::Checked(report), exit, resume: None })
}

/// Turns the warnings of repeated YAML keys into errors. A run takes the last value, as Bolt does.
/// What `module install` has fetched is not the user's to fix, and so stays a warning.
fn fail_on_repeated_keys(diagnostics: &mut Diagnostics) {
    let is_installed = |place: &Span| {
        Path::new(&place.source.name).iter().any(|folder| folder == project::install::FOLDER)
    };
    let repeats = diagnostics.warnings().filter(|warning| warning.id == REPEATED_KEY);
    let errors = repeats.filter_map(|warning| warning.cause.clone());
    let errors = Vec::from_iter(errors.filter(|it| !it.place.as_ref().is_some_and(is_installed)));
    diagnostics.errors.extend(errors);
}

/// Checks what `args` names, and adds what it finds to `diagnostics`.
fn check(
    args: &Check,
    workstation: &Arc<Workstation>,
    events: Events,
    diagnostics: &mut Diagnostics,
) -> Result<Counts> {
    let common = &args.flags.common;
    let mut warnings = Vec::new();
    let folder = common.project.as_deref();
    let modulepath = common.modulepath.as_deref();
    let root = project::discover(workstation, folder)?;
    let project =
        Project::read(workstation, root, modulepath, &mut warnings, &mut diagnostics.errors);
    let project = Arc::new(project);
    let workstation = workstation.clone();
    let mut context = Context {
        flags: &args.flags,
        flags_for_resume: &[],
        resumed: None,
        vault: vault(&args.flags, &workstation).for_check().into(),
        workstation,
        project,
        events,
        puppetdb: Default::default(),
    };
    let selection = CheckSelection::read(&args.names, &context, diagnostics);
    let library = Arc::new(Library::new(context.project.modules.clone(), context.events.clone()));
    let mut counts = Counts::new();

    if selection.has_settings {
        let config = &context.project.config;
        warnings.into_iter().for_each(|warning| diagnostics.warn(warning));
        config
            .unsupported
            .iter()
            .for_each(|error| diagnostics.warn_from_error("unsupported_option", error.clone()));
        if let Some(list) = &config.listed_modules {
            project::install::check_list(list, &mut diagnostics.errors);
        }
        context.project.modules.check_installed(diagnostics);
        if let Some(settings) = &config.module_install {
            diagnostics.errors.take(project::install::check_settings(settings, &context.events));
        }
        puppetdb::check_settings(config, &context.events, &mut diagnostics.errors);
        counts.extend((!config.files.is_empty()).then_some(("settings file", config.files.len())));
    }
    if !selection.has_inventory {
        context.events = Events::discarded();
    }
    let (inventory, knows_targets) =
        read_inventory(&context, selection.has_inventory, diagnostics)?;
    counts.extend(
        (selection.has_inventory && inventory.file.is_some()).then_some(("inventory file", 1)),
    );

    let runner = offline::runner(&context, library, Arc::new(inventory));
    if selection.has_settings {
        for error in runner.hiera.check().err().into_iter().chain(runner.hiera.unknown_keys()) {
            diagnostics.warn_from_error("invalid_hiera", error);
        }
    }
    let options = CheckOptions { phase: CheckPhase::Static, knows_targets };
    let mut seen = HashSet::new();
    for item in selection.items.iter().filter(|it| seen.insert((it.kind.noun(), &it.name))) {
        *counts.entry(item.kind.noun()).or_default() += 1;
        if item.kind == ContentKind::Task {
            let stem = item.name.split_once("::").map_or("init", |(_, stem)| stem);
            let metadata = item.module.root.join(&format!("tasks/{stem}.json"));
            task::check(&item.name, &metadata, &context.project.modules, diagnostics);
        } else {
            diagnostics.join(runner.check_item(item, options));
        }
    }
    if args.names.is_empty() {
        context.project.modules.check_bundled(diagnostics);
    }
    if counts.is_empty() && diagnostics.errors.is_empty() && args.names.is_empty() {
        return Err(Error::new(kind::PROJECT, "there is no project here, and so nothing to check")
            .hint("go to the folder that has bolt-project.yaml, give --project, or start one with `volley project init`"));
    }
    Ok(counts)
}

/// Returns the inventory, and whether all its targets are known. What would stop any run is
/// reported even if the check of the inventory is not wanted.
fn read_inventory(
    context: &Context,
    is_wanted: bool,
    diagnostics: &mut Diagnostics,
) -> Result<(Inventory, bool)> {
    let document = match context.inventory_document() {
        // The whole inventory is encrypted, so the user must be told that it has not been checked.
        Err(error) if error.kind == kind::UNDETERMINED => {
            if is_wanted {
                diagnostics.warn_from_error("unavailable_value", error);
            }
            None
        }
        document => diagnostics.errors.take(document),
    };
    let written = document.as_ref().map(|(written, _)| written.clone());
    let (inventory, load_errors) =
        offline::inventory(context, document.unwrap_or_default(), &TargetSelection::default())?;
    for error in
        load_errors.all().iter().filter(|error| is_wanted || !inventory::is_unavailable(error))
    {
        inventory::add_diagnostics(error.clone(), diagnostics);
    }
    if is_wanted {
        let config = &context.project.config;
        let documents =
            written.iter().flatten().chain(&config.inventory_config).chain(config.plugins.values());
        let documents = documents.chain(&config.puppetdb).chain(&config.puppetdb_instances);
        inventory.inspect(&Vec::from_iter(documents.chain(&config.module_install)), diagnostics);
    }
    Ok((inventory, written.is_some() && load_errors.is_empty()))
}
