//! `volley plan test`

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, ValueEnum};
use tracing::subscriber::NoSubscriber;

use crate::cli::args::Flags;
use crate::cli::context::Context;
use crate::cli::{Conclusion, ExitStatus, STACK_SIZE};
use crate::inventory::Vault;
use crate::model::{Error, Result, kind};
use crate::output::{Listing, TestReport};
use crate::plan_test::{PLACEHOLDER, Suite, TestFile, TestResult, Verdict, find_files};
use crate::project::Format;

/// Test plans against stubs, without hosts
#[derive(Args)]
#[command(
    after_help = "Examples:\n  volley plan test\n  volley plan test tests/release.yaml --format junit"
)]
pub struct PlanTest {
    /// Files of tests, or folders of them [default: the project's tests folder]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Run only the tests whose names contain this text
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Show the calls of every test, in full
    #[arg(short, long)]
    verbose: bool,
    /// With junit, the text for people goes to standard error [default: human]
    #[arg(long)]
    format: Option<TestFormat>,
    /// The project's folder [default: the nearest with a bolt-project.yaml]
    #[arg(long, value_name = "FOLDER")]
    project: Option<PathBuf>,
    /// The inventory of the tests that have none [default: the project's inventory.yaml]
    #[arg(short, long, value_name = "FILE")]
    inventoryfile: Option<PathBuf>,
    /// Folders of modules, parted by colons
    #[arg(short, long, value_name = "FOLDERS")]
    modulepath: Option<String>,
    /// What lookup() reads [default: the project's hiera.yaml]
    #[arg(long, value_name = "FILE")]
    hiera_config: Option<PathBuf>,
    /// Use colour even when not on a terminal
    #[arg(long, overrides_with = "no_color")]
    color: bool,
    /// Use no colour
    #[arg(long)]
    no_color: bool,
    /// The usual `--format` would clash with this verb's own, and the flags that choose or reach
    /// targets would have no effect.
    #[arg(skip)]
    pub flags: Flags,
}

/// The format of `plan test`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum TestFormat {
    Human,
    Json,
    Junit,
}

impl PlanTest {
    /// Copies the verb's flags to where the project and the output look for them.
    pub fn fill_shared_flags(&mut self) {
        let common = &mut self.flags.common;
        common.format = self.format.map(|format| match format {
            TestFormat::Json => Format::Json,
            TestFormat::Human | TestFormat::Junit => Format::Human,
        });
        common.project = self.project.take();
        common.inventoryfile = self.inventoryfile.take();
        common.modulepath = self.modulepath.take();
        common.color = self.color;
        common.no_color = self.no_color;
    }
}

pub fn run(args: &PlanTest, mut context: Context) -> Result<Conclusion> {
    context.vault = Arc::new(Vault::for_tests(PLACEHOLDER, &context.workstation));
    let Context { project, workstation, .. } = &context;
    let absolute = |path: &PathBuf| workstation.expand(path, &workstation.cwd);
    let mut paths = Vec::from_iter(args.paths.iter().map(absolute));
    let own_folder = project.root.join("tests");
    paths.extend((paths.is_empty() && own_folder.is_dir()).then_some(own_folder));
    let files = find_files(&paths, &context.events)?;
    project.modules.require_all_current()?;
    let suite = Suite {
        project: project.clone(),
        inventory: context.inventory_document(),
        vault: context.vault.clone(),
        hiera_config: args
            .hiera_config
            .as_ref()
            .map(absolute)
            .or(project.config.hiera_file.clone()),
        filter: args.filter.clone(),
        keeps_all_traces: args.verbose,
    };
    let results = run_on_own_thread(&suite, &files)?;
    if results.is_empty() {
        return Err(no_tests_error(args, !files.is_empty()));
    }
    let has_passed = results.iter().all(|result| result.verdict == Verdict::Passed);
    let report = TestReport {
        results,
        is_junit: args.format == Some(TestFormat::Junit),
        is_verbose: args.verbose,
        cwd: workstation.cwd.clone(),
    };
    let exit = if has_passed { ExitStatus::Success } else { ExitStatus::Failure };
    Ok(Conclusion { exit, ..Listing::Tests(report).into() })
}

/// Runs the tests on a thread where each can have a runtime of its own. Nothing is logged there, since
/// the log would not know a test's secrets.
fn run_on_own_thread(suite: &Suite, files: &[TestFile]) -> Result<Vec<TestResult>> {
    let run = || tracing::subscriber::with_default(NoSubscriber::default(), || suite.run(files));
    let results = std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(STACK_SIZE)
            .spawn_scoped(scope, run)
            .ok()?
            .join()
            .ok()
    });
    results.ok_or_else(|| {
        Error::new(kind::GENERIC, "the tests could not be run")
            .hint("check this machine's limits on threads and memory")
    })
}

fn no_tests_error(args: &PlanTest, has_files: bool) -> Error {
    match &args.filter {
        Some(text) if has_files => {
            Error::new(kind::CLI, format!("no test has '{text}' in its name"))
                .hint("without --filter, all of them are run and listed")
        }
        _ => Error::new(kind::FILE, "no tests were found")
            .hint("they go in tests/*.yaml, and not in subfolders; see `volley manual plan-tests`"),
    }
}
