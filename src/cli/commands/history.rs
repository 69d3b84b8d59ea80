//! `volley history`

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};

use crate::cli::Conclusion;
use crate::cli::args::Flags;
use crate::cli::context::Context;
use crate::journal::{Overview, Store};
use crate::model::Result;
use crate::output::{HistoryListing, Listing, report};
use crate::project::install::write_error;

const DEFAULT_KEPT_RUNS: usize = 50;
const DAY: Duration = Duration::from_secs(86_400);

/// The verbs of `volley history`.
#[derive(Subcommand)]
pub enum HistoryVerb {
    /// List the latest runs
    #[command(after_help = "Example:\n  volley history list --last 5")]
    List {
        /// How many
        #[arg(long, value_name = "COUNT", default_value_t = 20)]
        last: usize,
        #[command(flatten)]
        flags: Flags,
    },
    /// Show what a run did on each target
    #[command(after_help = "Example:\n  volley history show 20270104-093012-417 --verbose")]
    Show {
        /// The run's id [default: the latest]
        id: Option<String>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Write a run as a web page, or as JUnit XML
    #[command(after_help = "Example:\n  volley history report --output run.html")]
    Report(Report),
    /// Remove the journals of old runs
    #[command(after_help = "Example:\n  volley history prune --older-than 30")]
    Prune(Prune),
}

/// The arguments of `history report`.
#[derive(Args)]
pub struct Report {
    /// The run's id [default: the latest]
    id: Option<String>,
    /// Write to this file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// [default: junit for a FILE.xml, and otherwise html]
    #[arg(long)]
    format: Option<ReportFormat>,
    /// The project's folder [default: the nearest with a bolt-project.yaml]
    #[arg(long, value_name = "FOLDER")]
    pub project: Option<PathBuf>,
    /// The usual `--format` would clash with this verb's own.
    #[arg(skip)]
    pub flags: Flags,
}

/// The format of `history report`.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ReportFormat {
    Html,
    Junit,
}

/// The arguments of `history prune`.
#[derive(Args)]
pub struct Prune {
    /// Keep this many of the latest [default: 50, or none with --older-than]
    #[arg(long, value_name = "COUNT")]
    keep: Option<usize>,
    /// Remove only those that ended more than this many days ago
    #[arg(long, value_name = "DAYS")]
    older_than: Option<u32>,
    /// List them, and remove nothing
    #[arg(long)]
    noop: bool,
    #[command(flatten)]
    flags: Flags,
}

impl HistoryVerb {
    pub fn flags(&self) -> &Flags {
        match self {
            Self::List { flags, .. }
            | Self::Show { flags, .. }
            | Self::Report(Report { flags, .. })
            | Self::Prune(Prune { flags, .. }) => flags,
        }
    }
}

pub fn run(verb: &HistoryVerb, context: &Context) -> Result<Conclusion> {
    let store = context.store();
    let listing = match verb {
        HistoryVerb::List { last, .. } => {
            let ids = store.ids()?;
            let runs =
                ids.iter().take(*last).map(|id| HistoryListing::entry(id, store.overview(id)));
            HistoryListing::Runs { runs: runs.collect(), total: ids.len() }
        }
        HistoryVerb::Show { id, flags } => {
            let history = store.read(&store.find(id.as_deref())?, true)?;
            HistoryListing::Run { history: Box::new(history), verbose: flags.run.verbose }
        }
        HistoryVerb::Report(args) => return write_report(args, &store, context),
        HistoryVerb::Prune(args) => prune(args, &store)?,
    };
    Ok(Listing::History(listing).into())
}

fn write_report(args: &Report, store: &Store, context: &Context) -> Result<Conclusion> {
    let history = store.read(&store.find(args.id.as_deref())?, false)?;
    let is_xml =
        args.output.as_ref().is_some_and(|file| file.extension().is_some_and(|it| it == "xml"));
    let is_junit = args.format.map_or(is_xml, |format| format == ReportFormat::Junit);
    let text = if is_junit { report::junit(&history)? } else { report::html(&history)? };
    let Some(file) = &args.output else {
        return Ok(Conclusion::document(text));
    };
    let file = context.workstation.expand(file, &context.workstation.cwd);
    std::fs::write(&file, text).map_err(|error| {
        write_error(&file, &error)
            .hint("give --output a file in a folder that exists, and that you may write in")
    })?;
    Ok(Listing::History(HistoryListing::Reported { id: history.id, file }).into())
}

/// Removes the journals of old runs, except those that are running and those that `plan resume`
/// would go on with.
fn prune(args: &Prune, store: &Store) -> Result<HistoryListing> {
    let keep = args.keep.unwrap_or(if args.older_than.is_some() { 0 } else { DEFAULT_KEPT_RUNS });
    // Of the unfinished runs, the latest and the latest plan are the ones that may be resumed.
    let overviews = store.ids()?.into_iter().filter_map(|id| store.overview(&id).ok());
    let latest_plan = overviews.filter(|run| run.invocation.is_some()).find(Overview::is_plan);
    let latest = store.run_to_resume().and_then(|id| store.overview(&id)).ok();
    let unfinished = latest_plan.into_iter().chain(latest).filter(Overview::is_unfinished);
    let with_needed = |run: Overview| [store.runs_needed_by(&run.id), vec![run.id]].concat();
    let resumable = Vec::from_iter(unfinished.flat_map(with_needed));
    let is_old = |id: &String| args.older_than.is_none_or(|days| store.age(id) >= DAY * days);
    let (spared, removed): (Vec<_>, Vec<_>) = (store.ids()?.into_iter().skip(keep).filter(is_old))
        .partition(|id| resumable.contains(id) || store.is_running(id));
    if !args.noop {
        removed.iter().try_for_each(|id| store.remove(id))?;
    }
    Ok(HistoryListing::Pruned { removed, spared, noop: args.noop })
}
