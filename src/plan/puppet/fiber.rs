//! One thread of a plan's control. `parallelize` and `background` make more, and all take turns
//! in one task.
//!
//! Each numbers its own actions, under its own path in the journal. So an action's path does not
//! depend on how the threads happen to interleave.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::blocks::{Launch, Promise};
use super::{USAGES, refuse_absent, template, texts_before_targets};
use crate::model::{Error, Event, Result, Source, Span, StepPath, Target};
use crate::plan::run::Run;
use crate::plan::run::frame::{Context, Failure};
use crate::plan::{Body, Plan};
use crate::puppet::{
    Call, Evaluator, Expr, Flow, FunctionCall, Host, Usage, Value, may_call_after,
};

pub struct Fiber<'a> {
    pub run: &'a Run<'a>,
    pub plan: &'a Plan,
    pub context: Context<'a>,
    /// The paths of its actions lie within this.
    parent: StepPath,
    actions: Cell<usize>,
    /// Since the last action.
    notes: Cell<usize>,
    /// The paths of what has failed and has not been caught yet.
    pub failures: RefCell<Vec<StepPath>>,
    /// The latest call that has acted on targets.
    pub latest_call: RefCell<Option<Span>>,
    /// Of its own `background` blocks.
    pub promises: RefCell<Vec<Arc<Promise>>>,
    /// The limit on fibers bounds it.
    pub launches: UnboundedSender<Launch>,
}

/// Ends when `work` has, and all that it started in the background.
pub async fn drive(
    run: &Run<'_>,
    plan: &Plan,
    context: Context<'_>,
    parent: StepPath,
    work: impl AsyncFnOnce(Evaluator<'_>) -> Result<Value>,
) -> Result<Value> {
    let (launches, mut launched) = unbounded_channel();
    let fiber = Fiber::new(run, plan, context, parent, launches);
    let mut main = std::pin::pin!(work(fiber.evaluator(fiber.context.nesting)));
    let (mut outcome, mut running, mut ended) = (None, FuturesUnordered::new(), Vec::new());
    while outcome.is_none() || !running.is_empty() || !launched.is_empty() {
        tokio::select! {
            biased;
            value = &mut main, if outcome.is_none() => outcome = Some(value),
            Some(launch) = launched.recv() => running.push(fiber.fulfil(launch)),
            Some(promise) = running.next() => ended.push(promise),
        }
    }
    let is_fatal = |error: &Error| !Failure::from(error.clone()).can_be_caught();
    let outcome = outcome.unwrap_or(Ok(Value::Undef));
    if let (Err(_), Body::Puppet(lambda)) = (&outcome, &plan.body) {
        fiber.leave_unfinished(&lambda.body, &[]);
    }
    match (outcome, fiber.review(&ended)) {
        (outcome, Ok(())) => outcome,
        (Ok(_), Err(in_block)) => Err(in_block),
        // A caller that caught the plan's own failure would go on past the block's.
        (Err(own), Err(in_block)) if is_fatal(&in_block) && !is_fatal(&own) => {
            Err(in_block.with_others([own]))
        }
        (Err(own), Err(in_block)) if is_fatal(&in_block) => Err(own),
        (Err(own), Err(in_block)) => Err(own.with_others([in_block])),
    }
}

impl<'a> Fiber<'a> {
    pub fn evaluator(&self, depth: usize) -> Evaluator<'_> {
        Evaluator { definitions: &self.plan.definitions, host: Some(self), depth }
    }

    fn new(
        run: &'a Run<'a>,
        plan: &'a Plan,
        context: Context<'a>,
        parent: StepPath,
        launches: UnboundedSender<Launch>,
    ) -> Self {
        Self {
            run,
            plan,
            context,
            parent,
            actions: Cell::default(),
            notes: Cell::default(),
            failures: RefCell::default(),
            latest_call: RefCell::default(),
            promises: RefCell::default(),
            launches,
        }
    }

    pub fn child(&self, path: &StepPath) -> Self {
        let context = Context { is_concurrent: true, ..self.context.clone() };
        Self::new(self.run, self.plan, context, path.clone(), self.launches.clone())
    }

    pub fn next_path(&self) -> StepPath {
        self.notes.set(0);
        self.actions.update(|count| count + 1);
        self.parent.child(self.actions.get())
    }

    pub fn next_observation_path(&self, what: &str) -> StepPath {
        self.notes.update(|count| count + 1);
        self.parent.child(format!("{}+{} {what}", self.actions.get(), self.notes.get()))
    }

    /// The code of a plan or a block has failed. Which targets the rest of it would have acted on
    /// cannot be foreseen, so if it may have acted at all, every target is left part of the way.
    /// `items` are a block's parameters: a call that names one is taken to be for that item alone.
    pub fn leave_unfinished(&self, code: &[Expr], items: &[&str]) {
        let may_act = |call: &Call| {
            let name = &*call.name;
            let is_a_modules = name.contains("::") && Usage::find(USAGES, name).is_none();
            let mut variables = call.arguments.iter().flat_map(Expr::variables);
            (texts_before_targets(name).is_some() || name == "run_plan" || is_a_modules)
                && !variables.any(|variable| items.contains(&variable))
        };
        if self.context.turn.is_none()
            && may_call_after(code, self.latest_call.borrow().as_ref(), &may_act)
        {
            self.run.dispatcher.leave_unfinished(&self.parent, None);
        }
    }

    /// Gives the failure back if the plan may not go on from it. Otherwise a resume will replay it.
    pub fn catch(&self, error: Error) -> Result<Error> {
        if !Failure::from(error.clone()).can_be_caught() {
            return Err(error);
        }
        self.failures
            .take()
            .iter()
            .for_each(|path| self.run.dispatcher.record_caught_failure(&self.context.at(path)));
        Ok(error)
    }
}

impl Host for Fiber<'_> {
    fn usages(&self) -> &'static [Usage] {
        USAGES
    }

    fn call<'b>(
        &'b self,
        evaluator: Evaluator<'b>,
        call: FunctionCall<'b>,
    ) -> LocalBoxFuture<'b, Flow> {
        match call.usage.name() {
            name if let Err(refusal) = refuse_absent(name) => {
                Box::pin(async { Err(refusal.into()) })
            }
            "run_plan" => Box::pin(async move { self.run_plan(evaluator, &call).await }),
            "run_command"
            | "run_script"
            | "run_task"
            | "run_task_with"
            | "upload_file"
            | "download_file"
            | "write_file"
            | "wait_until_available" => Box::pin(async move { self.act(evaluator, &call).await }),
            "background"
            | "catch_errors"
            | "ctrl::do_until"
            | "fail_plan"
            | "parallelize"
            | "wait"
            | "without_default_logging" => {
                Box::pin(async move { self.control(evaluator, &call).await })
            }
            "lookup" => Box::pin(async move { self.lookup(evaluator, &call).await }),
            _ if call.block.is_some() => Box::pin(async move { Err(call.misuse().into()) }),
            _ => Box::pin(async move {
                match self.on_targets(&call).await? {
                    Some(value) => Ok(value),
                    None => Ok(self.on_workstation(&call).await?),
                }
            }),
        }
    }

    fn check(&self) -> Result<()> {
        self.run.dispatcher.check_unless_replaying(self.context.turn, "at this point")
    }

    fn current(&self, target: &Arc<Target>) -> Arc<Target> {
        self.run.runner.inventory.current(target)
    }

    fn conceal(&self, secret: &Value) {
        if let Value::Sensitive(_) = secret {
            self.run.dispatcher.learn_secrets(secret.to_model().secrets());
        }
    }

    fn report_skipped(&self, statement: &Span, why: &Error) {
        self.run
            .dispatcher
            .events
            .emit(Event::StepUndetermined { label: statement.to_string(), why: why.msg.clone() });
    }

    fn template(&self, reference: &str) -> Result<Arc<Source>> {
        template(self.run.runner, Some(self.plan), reference)
    }
}
