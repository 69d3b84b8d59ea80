//! `volley worker run` and `volley worker list`

use std::sync::Arc;
use std::time::Duration;

use clap::{Args, Subcommand};

use crate::cli::args::Flags;
use crate::cli::context::Context;
use crate::cli::{Conclusion, system};
use crate::exec::{DirectExecutor, Executor, RunContext};
use crate::inventory::is_pool_name;
use crate::model::{Events, Result};
use crate::output::Listing;
use crate::transport::AllowList;
use crate::workers::{self, ServerRole, Worker};

/// The verbs of `volley worker`.
#[derive(Subcommand)]
pub enum WorkerVerb {
    /// Carry out the actions of a pool's targets, for whoever NATS lets ask
    #[command(
        after_help = "The server and the login come from NATS_URL, NATS_USER, NATS_PASSWORD, \
        NATS_CREDS, NATS_CA, NATS_CERT and NATS_KEY.\n\n\
        Example:\n  volley worker run --pool eu --allow 10.1.0.0/16,'*.eu.example.com'"
    )]
    Run(WorkerRun),
    /// List the workers that answer
    #[command(after_help = "Example:\n  volley worker list --pool eu")]
    List(WorkerList),
}

/// The arguments of `worker run`.
#[derive(Args)]
pub struct WorkerRun {
    /// The pool to serve, as inventories name it
    #[arg(long, value_name = "POOL", value_parser = parse_pool)]
    pool: String,
    /// The addresses, networks and names that it may connect to; may be repeated
    #[arg(long, value_name = "LIST", value_delimiter = ',', required = true)]
    allow: Vec<String>,
    /// What messages call this worker [default: the machine's name]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// How long running actions may take after SIGTERM
    #[arg(long, value_name = "SECONDS", default_value = "600")]
    drain_timeout: u32,
    #[command(flatten)]
    flags: Flags,
}

/// The arguments of `worker list`.
#[derive(Args)]
pub struct WorkerList {
    /// Ask only these pools; may be repeated
    #[arg(long, value_name = "POOL", value_delimiter = ',', value_parser = parse_pool)]
    pool: Vec<String>,
    #[command(flatten)]
    flags: Flags,
}

impl WorkerVerb {
    pub fn flags(&self) -> &Flags {
        let (Self::Run(WorkerRun { flags, .. }) | Self::List(WorkerList { flags, .. })) = self;
        flags
    }
}

fn parse_pool(name: &str) -> Result<String, &'static str> {
    is_pool_name(name).then(|| name.to_owned()).ok_or("use lower-case letters, digits, _ and -")
}

pub async fn run(verb: &WorkerVerb, context: &Context<'_>) -> Result<Conclusion> {
    match verb {
        WorkerVerb::Run(args) => serve(args, context).await,
        WorkerVerb::List(args) => {
            let bus =
                workers::connect(context.executors().server_settings()?, ServerRole::Controller);
            Ok(Listing::Workers(workers::list(bus, &args.pool).await?).into())
        }
    }
}

async fn serve(args: &WorkerRun, context: &Context<'_>) -> Result<Conclusion> {
    let allowed = Arc::new(AllowList::parse(&args.allow)?);
    let settings = context.executors().server_settings()?;
    // The worker says for itself what a signal means to it.
    let own_run = RunContext { events: Events::discarded(), ..context.run_context() };
    let _signals = system::forward_signals(&own_run);
    let workstation = &context.workstation;
    let worker = Worker {
        pool: args.pool.clone(),
        name: args.name.clone().unwrap_or_else(system::host_name),
        workstation: workstation.clone(),
        open_files: own_run.limits.open_files,
        new_executor: &|settings, run| -> Box<dyn Executor> {
            Box::new(DirectExecutor::for_worker(
                settings,
                workstation.clone(),
                allowed.clone(),
                run,
            ))
        },
        stop: own_run.interrupt.clone(),
        drain_timeout: Duration::from_secs(args.drain_timeout.into()),
        events: context.events.clone(),
    };
    workers::serve(&worker, workers::connect(settings, ServerRole::Worker)).await?;
    Ok(Conclusion::document(""))
}
