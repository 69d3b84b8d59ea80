//! Runs one plan against targets in memory that answer as a test has scripted them.
//!
//! An action is known by its target and its command, as in `web1 deploy`. Unless it has a scripted
//! reply, it succeeds and prints those words. Every action takes the same short time.
//!
//! The executor is that of `plan test`. Unlike a test of that verb, a run here has a journal, and can
//! be resumed.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::disk::{Disk, OpenFile, Process};
use super::workspace::{AttemptOptions, Workspace, address};
use crate::dispatch::{AttemptOutcome, OverrideFlags};
use crate::exec::{Interrupt, Limits, Request, RunContext};
use crate::journal::Ending;
use crate::model::{Error, Events, Json, Status, Target, TargetResult, kind};
use crate::plan_test::executor::{ACTION_TIME, InMemoryExecutor, Responder, Response};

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
            executor: Rc::new(InMemoryExecutor(self.script.clone())),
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

impl Responder for RefCell<Script> {
    fn respond(&self, request: &Request, target: &Arc<Target>, _: Option<Duration>) -> Response {
        let mut script = self.borrow_mut();
        let action = &request.action;
        let name = format!("{} {}", target.name, action.object());
        script.log.push(name.clone());
        let reply = script.replies.get_mut(&name).and_then(VecDeque::pop_front);
        let value = reply.unwrap_or_else(|| success(&name)).as_object().unwrap().clone();
        let result = TargetResult::new(target, action.kind(), Some(action.object().into()), value);
        Response { result, duration: ACTION_TIME }
    }
}
