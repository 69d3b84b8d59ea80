//! `volley apply`

use std::path::Path;
use std::sync::Arc;

use clap::{ArgGroup, Args};

use super::check::plan_runner;
use crate::cli::Conclusion;
use crate::cli::args::Flags;
use crate::cli::context::Context;
use crate::cli::run::attempt;
use crate::cli::run::request::RunRequest;
use crate::cli::target_selection::TargetSelection;
use crate::dispatch::Dispatcher;
use crate::journal::Subject;
use crate::model::{Hash, Result, Source};
use crate::plan::Library;
use crate::project::read_source;
use crate::puppet::SourceText;

/// Have Puppet apply a manifest on the targets, installing the agent where there is none
#[derive(Args)]
#[command(
    group(ArgGroup::new("code").required(true).args(["manifest", "execute"])),
    after_help = "Examples:\n  volley apply site.pp --targets web --run-as root --noop\n  \
                  volley apply -e 'include ntp' --targets all --run-as root"
)]
pub struct Apply {
    /// A file of Puppet code
    pub manifest: Option<String>,
    /// Puppet code, in place of a file
    #[arg(short, long, value_name = "CODE")]
    pub execute: Option<String>,
    /// Report what would change, and change nothing
    #[arg(long)]
    pub noop: bool,
    #[command(flatten)]
    pub flags: Flags,
}

impl Apply {
    pub fn request(&self) -> RunRequest<'_> {
        let subject = match &self.execute {
            Some(code) => Subject::ApplyCode(code.clone()),
            None => Subject::ApplyFile(self.manifest.clone().unwrap_or_default()),
        };
        RunRequest { noop: self.noop, ..subject.into() }
    }
}

/// Applies the manifest whose path is given.
pub async fn run_file(
    path: &str,
    request: &RunRequest<'_>,
    context: &Context<'_>,
) -> Result<Conclusion> {
    let workstation = &context.workstation;
    run(&read_source(&workstation.expand(Path::new(path), &workstation.cwd))?, request, context)
        .await
}

/// Applies the manifest whose text is given.
pub async fn run_code(
    code: &str,
    request: &RunRequest<'_>,
    context: &Context<'_>,
) -> Result<Conclusion> {
    run(&Source::new("--execute", code), request, context).await
}

async fn run(
    source: &Arc<Source>,
    request: &RunRequest<'_>,
    context: &Context<'_>,
) -> Result<Conclusion> {
    request.refuse_masked(context)?;
    // A mistake in the text must not first cost each target an installation.
    SourceText::whole(source).program()?;
    let selection_flags = TargetSelection::read(context)?;
    let selection = selection_flags.require_targets()?;
    let inventory = Arc::new(context.inventory(&selection_flags)?);
    selection_flags.check_certnames(&inventory, context)?;
    let targets = inventory.select(selection)?;
    inventory.check_narrowing()?;
    selection_flags.warn_if_none_chosen(context);
    targets.iter().try_for_each(|target| target.check_run_as(None))?;
    let modules = &context.project.modules;
    if context.resumed.is_none() {
        modules.require_all_current()?;
    }
    let library = Arc::new(Library::new(modules.clone(), context.events.clone()));
    let runner = plan_runner(context, library, inventory);
    runner.note_manifest(source);
    runner.require_puppet_if_needed().await?;

    let invocation = request.invocation(context, &selection_flags, &Hash::new(), &Vec::new());
    let work =
        async |dispatcher: &Dispatcher| runner.apply_manifest(source, &targets, dispatcher).await;
    attempt::run(context, invocation, request.noop, &runner.inventory, work).await
}
