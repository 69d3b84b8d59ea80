//! `volley plan rollback`: takes over the run that is to be undone, and makes a new run that undoes it.
//!
//! The plan is loaded and checked just as for a resume of that run, with the same parameters, flags
//! and targets. So to the rest of the command line it is the run that is being resumed, and `run`
//! then takes the place of the resume.

use std::collections::HashSet;
use std::ffi::OsString;
use std::rc::Rc;

use clap::Args;

use super::attempt;
use super::request::RunRequest;
use super::resume::{OverrideArgs, project_root, restore_command_line};
use crate::cli::Conclusion;
use crate::cli::args::flags::{BatchFlags, TagFlags};
use crate::cli::args::parse::CommandLine;
use crate::cli::args::{Flags, Parameters, input};
use crate::cli::context::{Context, ResumedRun};
use crate::dispatch::{Dispatcher, GivenSecret, Mode, OverrideFlags, ResumeOverrides};
use crate::inventory::pieces;
use crate::journal::{
    Journal, ResumeState, RollbackRecords, Rollbacks, RunInvocation, Store, Subject, UndoExtent,
};
use crate::model::{Error, Hash, Result, Warning, Workstation, kind};
use crate::plan::{Plan, PlanRunner, RollbackRequest};

const OTHER_RUN_HINT: &str = "to undo another run, give its id from `volley history list`";

/// The arguments of `plan rollback`.
#[derive(Args)]
pub struct PlanRollback {
    /// The run's id [default: the latest run's]
    pub id: Option<String>,
    #[command(flatten)]
    pub parameters: Parameters,
    /// Report what would change, and change nothing
    #[arg(long)]
    pub noop: bool,
    #[command(flatten)]
    pub overrides: OverrideArgs,
    #[command(flatten)]
    pub batches: BatchFlags,
    #[command(flatten)]
    pub tags: TagFlags,
    #[command(flatten)]
    pub flags: Flags,
}

/// What a rollback has, besides the run that it undoes.
pub struct PendingRollback {
    /// The journals of the run's earlier rollbacks.
    earlier: Vec<RollbackRecords>,
    flags: OverrideFlags,
    /// The rollback's own journal, if it is being resumed.
    journal: Option<Rc<Journal>>,
    /// What that journal holds.
    records: RollbackRecords,
    /// The `--limit` that it was started with, as a list of names.
    limit: Option<String>,
}

impl ResumedRun {
    /// Returns the id of the run that is to go on. A new rollback has none yet.
    pub fn id(&self) -> Option<String> {
        match &self.rollback {
            Some(rollback) => rollback.journal.as_ref()?.id.clone(),
            None => self.journal.id.clone(),
        }
    }
}

impl PlanRollback {
    /// Returns the request to run the plan of the run that has been taken over.
    pub fn request(&self, context: &Context) -> Result<RunRequest<'_>> {
        let earlier = context.earlier_invocation();
        let earlier =
            earlier.ok_or_else(|| Error::new(kind::ROLLBACK_REFUSED, "there is no run"))?;
        Ok(RunRequest {
            parameters: Some(&self.parameters),
            batches: Some(&self.batches),
            noop: self.noop,
            tags: self.tags.filter(),
            ..earlier.subject.clone().into()
        })
    }

    /// Fails if the rollback is given something that only a new run can take.
    fn refuse_changes(&self) -> Result<()> {
        let selection = &self.flags.selection;
        let (what, hint) = if !selection.targets.is_empty()
            || selection.query.is_some()
            || selection.rerun.is_some()
            || selection.condition.is_some()
        {
            (
                "other targets",
                "it has those that the run changed; --limit and --exclude choose among them",
            )
        } else if !self.tags.tags.is_empty() || !self.tags.skip_tags.is_empty() {
            ("tags", "it undoes every rollout that the run began")
        } else {
            return Ok(());
        };
        Err(Error::new(kind::CLI, format!("a rollback cannot be given {what}")).hint(hint))
    }
}

/// Gives the kind of a refused rollback to a refusal that it shares with a resume.
pub fn as_refusal(error: Error) -> Error {
    if error.kind == kind::NOT_RESUMABLE { error.with_kind(kind::ROLLBACK_REFUSED) } else { error }
}

/// Does for `plan rollback` what `resume::take_over` does for a resume.
pub fn take_over(
    args: &PlanRollback,
    arguments: &[OsString],
    workstation: &mut Workstation,
) -> Result<(CommandLine, ResumedRun)> {
    args.refuse_changes()?;
    let root = project_root(&args.flags, workstation)?;
    let store = Store::of(&root, workstation);
    let id = match args.id.as_deref() {
        Some(id) => store.find(Some(id))?,
        None => store.run_to_roll_back()?,
    };
    let (journal, recorded) = store.open_for_rollback(&id, args.noop).map_err(as_refusal)?;
    let mut invocation = require_undoable(&id, &recorded)?.clone();
    // That a script was waiting for the run's exit status says nothing of this one's.
    invocation.flags.retain(|flag| flag != "--detailed-exitcodes");
    let line = restore_command_line(&id, &invocation, &root, &args.flags, arguments, workstation)
        .map_err(as_refusal)?;
    let rollback = Some(PendingRollback {
        earlier: read_rollbacks(&store, &recorded.rollbacks.ids)?,
        flags: OverrideFlags::from(&args.overrides),
        journal: None,
        records: RollbackRecords::default(),
        limit: None,
    });
    let overrides = ResumeOverrides::default();
    Ok((line, ResumedRun { journal: Rc::new(journal), recorded, overrides, rollback }))
}

/// Takes over the run `undone` again, for the resume of the rollback that has this journal.
pub(super) fn take_over_again(
    store: &Store,
    undone: &str,
    own_journal: Journal,
    own: &ResumeState,
    flags: OverrideFlags,
) -> Result<ResumedRun> {
    let id = own_journal.id.clone().unwrap_or_default();
    let (journal, mut recorded) = store.open_for_rollback(undone, false).map_err(|error| {
        error.context(format!("the rollback {id} needs the run that it undoes"))
    })?;
    let earlier = match recorded.rollbacks.ids.split_last() {
        Some((latest, earlier)) if *latest == id => read_rollbacks(store, earlier)?,
        _ => {
            let msg = format!("a later rollback of the run {undone} has taken the place of {id}");
            return Err(Error::new(kind::NOT_RESUMABLE, msg)
                .hint(format!("`volley plan rollback {undone}` does whatever is left")));
        }
    };
    let limit = own.invocation.as_ref().and_then(|it| it.limit.clone());
    recorded.invocation = own
        .invocation
        .clone()
        .zip(recorded.invocation)
        .map(|(own, run)| RunInvocation { subject: run.subject, limit: run.limit, ..own });
    recorded.members.extend(own.members.clone());
    let records = store.rollback_records(&id)?;
    let rollback = Some(PendingRollback {
        earlier,
        flags,
        journal: Some(Rc::new(own_journal)),
        records,
        limit,
    });
    let overrides = ResumeOverrides::default();
    Ok(ResumedRun { journal: Rc::new(journal), recorded, overrides, rollback })
}

/// Returns how the run was started. Fails unless it is a plan that has not been wholly undone.
fn require_undoable<'a>(id: &str, recorded: &'a ResumeState) -> Result<&'a RunInvocation> {
    let refuse = |why: String, hint: &str| {
        Err(Error::new(kind::ROLLBACK_REFUSED, format!("the run {id} {why}")).hint(hint))
    };
    let Some(invocation) = &recorded.invocation else {
        return refuse("died before it did anything".into(), OTHER_RUN_HINT);
    };
    match &invocation.subject {
        Subject::Plan(_) if recorded.rollbacks.extent == UndoExtent::Wholly => {
            let ids = recorded.rollbacks.ids.join(", ");
            refuse(format!("has already been undone, by {ids}"), OTHER_RUN_HINT)
        }
        Subject::Plan(_) => Ok(invocation),
        Subject::Rollback { run, plan } => refuse(
            "is a rollback, which cannot itself be rolled back".into(),
            &format!(
                "to go forward again, run the plan {plan}; `volley plan rollback {run}` undoes any more of that run"
            ),
        ),
        other => refuse(
            format!("({}) is no plan, and so has no `rollback` steps", other.title()),
            OTHER_RUN_HINT,
        ),
    }
}

fn read_rollbacks(store: &Store, ids: &[String]) -> Result<Vec<RollbackRecords>> {
    let read = |id: &String| {
        store.rollback_records(id).map_err(|error| {
            error
                .context(format!("what the earlier rollback {id} has done is not known"))
                .hint("restore its journal, or finish undoing the run by hand")
        })
    };
    ids.iter().map(read).collect()
}

/// Undoes the run `undone`, whose plan has been loaded and checked.
pub async fn run(
    context: &Context<'_>,
    (undone, pending): (&ResumedRun, &PendingRollback),
    request: &RunRequest<'_>,
    (mut invocation, given_secrets): (RunInvocation, Vec<GivenSecret>),
    (runner, plan, arguments): (&PlanRunner, &Plan, &Hash),
) -> Result<Conclusion> {
    let store = context.store();
    let run_id = undone.journal.id.clone().unwrap_or_default();
    let Subject::Plan(plan_name) = invocation.subject.clone() else {
        return Err(Error::new(kind::ROLLBACK_REFUSED, format!("the run {run_id} is no plan")));
    };
    let setup =
        attempt::setup(context, &invocation, request.noop, &runner.inventory, given_secrets);
    let request = RollbackRequest {
        journal: &undone.journal,
        recorded: &undone.recorded,
        earlier: &pending.earlier,
        own: &pending.records,
        flags: &pending.flags,
        limit: limit(context, pending, runner)?,
        batch: request.batches.and_then(|flags| flags.batch.clone()),
        max_failures: request.batches.and_then(|flags| flags.max_failures),
    };
    let before = &undone.recorded.rollbacks;
    let lines = undone.journal.lines();
    let rollback = Box::pin(runner.prepare_rollback(plan, arguments, &setup, &request)).await;
    // Outcomes have been collected, and the journal's last line must again say how the run ended.
    if undone.journal.lines() > lines {
        undone.journal.mark_undone(before.clone()).await?;
    }
    let rollback = rollback?;
    let later_changes = store.later_changes(&run_id, &plan_name, &rollback.changed_targets)?;
    let attempt = Box::pin(rollback.attempt(setup.clone(), later_changes)).await?;

    invocation.subject = Subject::Rollback { run: run_id, plan: plan_name };
    // A group may have other members by the time of a resume.
    invocation.limit = request.limit.as_ref().map(|_| rollback.target_names().join(","));
    let mut ids = before.ids.clone();
    let open_journal = async || {
        let journal = match &pending.journal {
            Some(journal) => return Ok(journal.clone()),
            None if setup.mode == Mode::DryRun => return Ok(Rc::default()),
            None => store.create()?,
        };
        ids.extend(journal.id.clone());
        undone
            .journal
            .mark_undone(Rollbacks { ids: ids.clone(), extent: rollback.extent() })
            .await?;
        Ok(Rc::new(journal))
    };
    let work = async |dispatcher: &Dispatcher| rollback.run(dispatcher).await;
    let conclusion =
        attempt::carry_out(context, &setup, attempt, open_journal, invocation, work).await;

    // A rollback that was locked out has left no journal, and then the run is as it was.
    ids.retain(|id| before.ids.contains(id) || store.find(Some(id)).is_ok());
    let marked = undone.journal.mark_undone(Rollbacks { ids, extent: rollback.extent() }).await;
    if let Err(error) = marked {
        context.events.warn(Warning::from_error("unwriteable_file", &error));
    }
    conclusion
}

/// Returns the names of the targets that the rollback's `--limit` stands for, if it has one.
fn limit(
    context: &Context,
    pending: &PendingRollback,
    runner: &PlanRunner,
) -> Result<Option<HashSet<String>>> {
    if let Some(names) = &pending.limit {
        return Ok(Some(pieces(names).map(str::to_owned).collect()));
    }
    let read = |value: &String| input::target_list("--limit", value, &context.workstation);
    let lists = context.flags.selection.limit.iter().map(read).collect::<Result<Vec<_>>>()?;
    if lists.is_empty() {
        return Ok(None);
    }
    runner.inventory.names_within_limit(&lists.join(" ")).map(Some)
}
