//! Runs Puppet code as a set of cooperative threads, and connects it to the rest of Volley.
//!
//! A plan starts with one fiber. `parallelize` and `background` make more, and all take turns in
//! one task. Each fiber numbers its own actions under its own path in the journal, so an action's
//! path does not depend on how the fibers happen to interleave.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::concurrency::{BackgroundBlock, Promise, check_uncollected};
use super::functions::{self, DECLARATIONS, callee, find_function, may_be_action};
use super::{ruby_call, template};
use crate::dispatch::Mode;
use crate::model::{Error, Event, Json, Result, Source, Span, StepPath, Target, kind};
use crate::plan::run::Execution;
use crate::plan::run::frame::{Failure, InheritedContext};
use crate::plan::{Body, Plan};
use crate::puppet::{
    Call, Declarations, Evaluator, Expr, Flow, FunctionCall, Host, RubyCall, Value, may_call_after,
};

/// One thread of control in a plan. It is the `Host` of the code that it runs.
pub struct Fiber<'a> {
    pub run: &'a Execution<'a>,
    pub plan: &'a Plan,
    pub context: InheritedContext<'a>,
    /// The fiber's path in the journal. The paths of its actions lie under it.
    path: StepPath,
    /// How many actions, plans and blocks the fiber has started.
    action_count: Cell<usize>,
    /// How many observations the fiber has made since its last action.
    observation_count: Cell<usize>,
    /// The paths of the actions that have failed, and whose errors the plan has not caught yet.
    pub uncaught_failures: RefCell<Vec<StepPath>>,
    /// Where the latest call that acted on targets stands in the code.
    pub latest_action: RefCell<Option<Span>>,
    /// The promises of the `background` blocks that this fiber has started.
    pub promises: RefCell<Vec<Arc<Promise>>>,
    /// This hands `background` blocks to `drive`. The limit on running blocks bounds the queue.
    pub background_queue: UnboundedSender<BackgroundBlock>,
}

/// Runs `main` in a new fiber at `path`. It returns once `main` has ended, and so has every block
/// that was started in the background.
pub async fn drive(
    run: &Execution<'_>,
    plan: &Plan,
    context: InheritedContext<'_>,
    path: StepPath,
    main: impl AsyncFnOnce(Evaluator<'_>) -> Result<Value>,
) -> Result<Value> {
    let (background_queue, mut queued) = unbounded_channel();
    let fiber = Fiber::new(run, plan, context, path, background_queue);
    let mut main = std::pin::pin!(main(fiber.evaluator(fiber.context.nesting)));
    let mut outcome = None;
    let mut running = FuturesUnordered::new();
    let mut ended = Vec::new();
    while outcome.is_none() || !running.is_empty() || !queued.is_empty() {
        tokio::select! {
            biased;
            value = &mut main, if outcome.is_none() => outcome = Some(value),
            Some(block) = queued.recv() => running.push(block.run(&fiber)),
            Some(promise) = running.next() => ended.push(promise),
        }
    }
    let outcome = outcome.unwrap_or(Ok(Value::Undef));
    // A plan that has one action for each target leaves none of them part of the way.
    if let (Err(_), Body::Puppet(lambda)) = (&outcome, &plan.body)
        && !plan.module.wraps_an_action()
    {
        fiber.leave_unfinished(&lambda.body, &[]);
    }
    match (outcome, check_uncollected(&ended)) {
        (outcome, Ok(())) => outcome,
        (Ok(_), Err(in_block)) => Err(in_block),
        // The fatal error leads, or a caller that caught the plan's own would go on past it.
        (Err(own), Err(in_block)) if is_fatal(&in_block) && !is_fatal(&own) => {
            Err(in_block.with_others([own]))
        }
        (Err(own), Err(in_block)) if is_fatal(&in_block) => Err(own),
        (Err(own), Err(in_block)) => Err(own.with_others([in_block])),
    }
}

/// Returns whether the error is one that no plan may catch, such as an interrupt.
pub fn is_fatal(error: &Error) -> bool {
    !Failure::from(error.clone()).can_be_caught()
}

/// Returns the error that ends a rehearsal where the earlier attempt's journal ends.
pub fn end_of_rehearsal() -> Error {
    Error::new(kind::CANCELLED, "the run stopped before this")
}

impl<'a> Fiber<'a> {
    fn new(
        run: &'a Execution<'a>,
        plan: &'a Plan,
        context: InheritedContext<'a>,
        path: StepPath,
        background_queue: UnboundedSender<BackgroundBlock>,
    ) -> Self {
        Self {
            run,
            plan,
            context,
            path,
            action_count: Cell::default(),
            observation_count: Cell::default(),
            uncaught_failures: RefCell::default(),
            latest_action: RefCell::default(),
            promises: RefCell::default(),
            background_queue,
        }
    }

    /// Makes the fiber for a block that runs beside others, with `path` as its path in the journal.
    pub fn child(&self, path: &StepPath) -> Self {
        let context = InheritedContext { is_concurrent: true, ..self.context.clone() };
        Self::new(self.run, self.plan, context, path.clone(), self.background_queue.clone())
    }

    /// Returns an evaluator whose host is this fiber, for code that is nested `depth` deep.
    pub fn evaluator(&self, depth: usize) -> Evaluator<'_> {
        Evaluator { definitions: &self.plan.definitions, host: Some(self), depth }
    }

    /// Allocates the journal path of the fiber's next action, plan or block.
    pub fn next_action_path(&self) -> StepPath {
        self.observation_count.set(0);
        self.action_count.update(|count| count + 1);
        self.path.child(self.action_count.get())
    }

    /// Allocates the journal path of the fiber's next observation, such as `2+1 prompt`.
    /// Observations are numbered apart from actions, so that they do not shift an action's path.
    pub fn next_observation_path(&self, label: &str) -> StepPath {
        self.observation_count.update(|count| count + 1);
        let action = self.action_count.get();
        self.path.child(format!("{action}+{} {label}", self.observation_count.get()))
    }

    /// Calls `look` and records what it returns. If an earlier attempt looked here and went on to
    /// act on what it saw, this returns the recorded value instead.
    pub fn observe(&self, label: &str, look: impl FnOnce() -> Result<Json>) -> Result<Json> {
        let path = self.next_observation_path(label);
        let context = self.context.at(&path);
        if let Some(recorded) = self.run.dispatcher.recorded_observation(&context) {
            return Ok(recorded);
        }
        let observed = look()?;
        self.run.dispatcher.record_observation(&context, observed.clone());
        Ok(observed)
    }

    /// Sleeps, unless this is a dry run or an earlier attempt has slept here already.
    pub async fn sleep(&self, duration: Duration) -> Result<()> {
        let path = self.next_observation_path("sleep");
        let context = self.context.at(&path);
        let dispatcher = self.run.dispatcher;
        if dispatcher.recorded_observation(&context).is_some() {
            return Ok(());
        }
        match dispatcher.mode() {
            Mode::Rehearsal => return Err(end_of_rehearsal()),
            Mode::DryRun => return Ok(()),
            Mode::Real => dispatcher.sleep(self.context.turn, duration).await,
        };
        self.check_running()?;
        dispatcher.record_observation(&context, true.into());
        Ok(())
    }

    /// Marks every target as unfinished if `code`, which has failed, might have gone on to act.
    /// Which targets the rest of it would have acted on cannot be foreseen.
    ///
    /// `parameters` are those of a concurrent block. A call that names one is taken to concern
    /// only that block's item, and does not count.
    pub fn leave_unfinished(&self, code: &[Expr], parameters: &[&str]) {
        let may_act = |call: &Call| {
            let is_module_function = callee(call)
                .is_some_and(|name| name.contains("::") && find_function(name).is_none());
            let mut variables = call.arguments.iter().flat_map(Expr::variables);
            (may_be_action(call) || is_module_function)
                && !variables.any(|variable| parameters.contains(&variable))
        };
        if self.context.turn.is_none()
            && may_call_after(code, self.latest_action.borrow().as_ref(), DECLARATIONS, &may_act)
        {
            self.run.dispatcher.leave_unfinished(&self.path, None);
        }
    }

    /// Catches an error on the plan's behalf, and records that, so that a resume replays the
    /// failed actions instead of running them again. A fatal error is returned as `Err`.
    pub fn catch(&self, error: Error) -> Result<Error> {
        if is_fatal(&error) {
            return Err(error);
        }
        for path in self.uncaught_failures.take() {
            self.run.dispatcher.record_caught_failure(&self.context.at(&path));
        }
        Ok(error)
    }
}

impl Host for Fiber<'_> {
    fn functions(&self) -> &'static dyn Declarations {
        DECLARATIONS
    }

    fn call<'b>(&'b self, call: FunctionCall<'b>) -> LocalBoxFuture<'b, Flow> {
        Box::pin(functions::call(self, call))
    }

    fn call_ruby<'b>(&'b self, call: RubyCall<'b>) -> LocalBoxFuture<'b, Flow> {
        Box::pin(ruby_call::call(self, call))
    }

    fn check_running(&self) -> Result<()> {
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

    fn report_skipped(&self, statement: &Span, reason: &Error) {
        let event =
            Event::StepUndetermined { label: statement.to_string(), why: reason.msg.clone() };
        self.run.dispatcher.events.emit(event);
    }

    fn template(&self, reference: &str) -> Result<Arc<Source>> {
        template(self.run.runner, Some(self.plan), reference)
    }
}
