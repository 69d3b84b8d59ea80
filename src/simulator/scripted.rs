//! Runs one plan against targets in memory that answer as a test has scripted them.
//!
//! An action is known by its target and its command, as in `web1 deploy`. Unless it has a scripted
//! reply, it succeeds and prints those words. Every action takes the same short time.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use serde_json::json;
use tokio::time::sleep;

use super::disk::{Disk, OpenFile, Process};
use super::fleet::Lock;
use super::workspace::{AttemptOptions, Workspace, address};
use crate::dispatch::{AttemptOutcome, OverrideFlags};
use crate::exec::{
    Collection, ConnectOptions, Connection, Delivery, Executor, Interrupt, Limits, LockAttempt,
    RunContext,
};
use crate::journal::Ending;
use crate::model::{
    Error, Events, Json, Receipt, Result, ResultOrigin, Status, Target, TargetResult, kind,
};

const ACTION_TIME: Duration = Duration::from_millis(10);

/// One run of a plan, with its targets and its journal.
pub struct ScriptedRun {
    workspace: Workspace,
    inventory: Json,
    script: Rc<RefCell<Script>>,
    disk: Rc<Disk>,
}

/// What the targets are to answer, and what they have been sent.
#[derive(Default)]
struct Script {
    /// The values of the results that each action has next.
    replies: HashMap<String, VecDeque<Json>>,
    log: Vec<String>,
}

/// The `Executor` that follows a script. Its targets can always be reached, and keep no outcomes.
struct ScriptedFleet(Rc<RefCell<Script>>);

/// A connection to one target, for one action.
struct Link {
    script: Rc<RefCell<Script>>,
    options: ConnectOptions,
}

/// Returns the reply of a command that prints this and succeeds.
pub fn success(stdout: &str) -> Json {
    json!({"stdout": stdout, "exit_code": 0})
}

/// Returns the reply of a command that prints this and fails.
pub fn failure(stdout: &str) -> Json {
    let error = Error::new(kind::COMMAND, "The command failed with exit code 1");
    json!({"stdout": stdout, "exit_code": 1, "_error": error.to_json()})
}

impl ScriptedRun {
    /// The plan is YAML with Jinja. Its targets are `lb`, and the group `web` with `web1`, `web2`
    /// and so on.
    pub fn new(web_targets: usize, plan: &str) -> Self {
        let workspace = Workspace::new();
        workspace.write(&[("p0.yaml".into(), format!("syntax: jinja\n{plan}"))], 1);
        let target = |name: &str| json!({"name": name, "uri": address(name, None)});
        let web = Vec::from_iter((1..=web_targets).map(|number| target(&format!("web{number}"))));
        let inventory = json!({
            "targets": [target("lb")],
            "groups": [{"name": "web", "targets": web}],
            "config": {"ssh": {"load-config": false}},
        });
        Self { workspace, inventory, script: Rc::default(), disk: Disk::new() }
    }

    /// Gives an action its next replies, one for each time that it is sent.
    pub fn reply(&self, action: &str, replies: impl IntoIterator<Item = Json>) -> &Self {
        self.script.borrow_mut().replies.entry(action.into()).or_default().extend(replies);
        self
    }

    /// Makes an action fail the next time that it is sent.
    pub fn fail_once(&self, action: &str) -> &Self {
        self.reply(action, [failure("")])
    }

    /// Runs the plan, or resumes it if it has been run.
    pub async fn attempt(&self) -> AttemptOutcome {
        let (events, _received) = Events::channel();
        let limits = Limits {
            wanted_concurrency: 100,
            open_files: 1024,
            timeout: None,
            reconnect_timeout: Duration::ZERO,
        };
        let options = AttemptOptions {
            inventory: self.inventory.clone(),
            executor: Rc::new(ScriptedFleet(self.script.clone())),
            journal: OpenFile { disk: self.disk.clone(), process: Process::new(usize::MAX) },
            context: RunContext { events, interrupt: Interrupt::default(), limits },
            flags: &OverrideFlags::default(),
        };
        Box::pin(self.workspace.attempt(options)).await.unwrap()
    }

    /// Returns the actions that have been sent since the last call, in order.
    pub fn take_log(&self) -> String {
        std::mem::take(&mut self.script.borrow_mut().log).join(", ")
    }
}

impl AttemptOutcome {
    #[track_caller]
    pub(super) fn succeeded(self) -> Self {
        assert_eq!(self.ending, Ending::Succeeded, "{:?}", self.error);
        self
    }

    /// Asserts that the attempt has failed, with an error that holds these words.
    #[track_caller]
    pub(super) fn failed_with(self, words: &str) -> Self {
        assert_eq!(self.ending, Ending::Failed, "{}", self.value.to_json());
        let message = &self.error.as_ref().unwrap().msg;
        assert!(message.contains(words), "no {words:?} in {message:?}");
        self
    }

    /// Returns the value of a target's result, as JSON output has it.
    #[track_caller]
    pub(super) fn value_of(&self, target: &str) -> Json {
        self.results.as_ref().unwrap().find(target).unwrap().to_json()["value"].take()
    }

    /// Returns the status of each target that has a result, in order.
    #[track_caller]
    pub(super) fn statuses(&self) -> Vec<Status> {
        self.results.as_ref().unwrap().results().iter().map(|result| result.status).collect()
    }
}

impl Executor for ScriptedFleet {
    fn connect(&self, options: ConnectOptions) -> LocalBoxFuture<'_, Result<Box<dyn Connection>>> {
        Box::pin(async {
            Ok(Box::new(Link { script: self.0.clone(), options }) as Box<dyn Connection>)
        })
    }

    fn release(&self, _: &Arc<Target>, _: &Receipt) {}

    fn lock<'a>(
        &'a self,
        _: &'a Arc<Target>,
        _: &'a str,
        _: &'a str,
    ) -> LocalBoxFuture<'a, Result<LockAttempt>> {
        Box::pin(async { Ok(LockAttempt::Acquired(Box::new(Lock))) })
    }

    fn log_out<'a>(&'a self, _: &'a Target) -> LocalBoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn close(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

impl Connection for Link {
    fn keeps_outcomes(&self) -> bool {
        false
    }

    fn send(
        self: Box<Self>,
        _: Option<Receipt>,
        _: Option<Duration>,
    ) -> LocalBoxFuture<'static, Delivery> {
        Box::pin(async move {
            let ConnectOptions { target, request, .. } = &self.options;
            let action = &request.action;
            let name = format!("{} {}", target.name, action.object());
            self.script.borrow_mut().log.push(name.clone());
            sleep(ACTION_TIME).await;
            let reply =
                self.script.borrow_mut().replies.get_mut(&name).and_then(VecDeque::pop_front);
            let value = reply.unwrap_or_else(|| success(&name)).as_object().unwrap().clone();
            let result =
                TargetResult::new(target, action.kind(), Some(action.object().into()), value);
            Delivery::Finished(TargetResult { origin: ResultOrigin::Sent, ..result })
        })
    }

    fn collect(
        self: Box<Self>,
        _: Receipt,
        _: Duration,
        _: Option<Duration>,
    ) -> LocalBoxFuture<'static, Collection> {
        unreachable!("no outcome is kept")
    }
}
