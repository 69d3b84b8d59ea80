//! Answers all the calls of one test from its stubs, and keeps the list of them.
//!
//! A call that needs a stub and has none stops the run, in a way that no plan can catch.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::answer::{Answer, unreachable};
use super::call::{Call, CallKind, FileNames};
use super::executor::{Responder, Response};
use super::pattern::CallPattern;
use super::result::CallOutcome;
use crate::exec::{Interrupt, Request};
use crate::inventory::PluginHost;
use crate::model::{
    Error, Hash, Json, JsonMap, Result, Secret, Target, TargetResult, Value, json_text, kind,
    may_name_a_secret,
};
use crate::plan::PlanStubs;
use crate::yaml::Node;

/// The text that stands for each of the inventory's secrets.
pub const PLACEHOLDER: &str = "test-secret";
/// The plugins whose values are always secrets.
const SECRET_PLUGINS: [&str; 4] = ["age", "pkcs7", "prompt", "vault"];
/// The most calls that one test may make. A plan that makes more is taken to go on for ever.
const MAX_CALLS: usize = 100_000;
/// The time at which every test starts, which is the beginning of 2025.
const START: jiff::Timestamp = jiff::Timestamp::constant(1_735_689_600, 0);

/// One entry of a test's `stubs`.
#[derive(Clone)]
pub struct Stub {
    pub pattern: CallPattern,
    /// How many calls it answers on each target, if there is a limit.
    pub times: Option<u64>,
    pub answer: Answer,
}

/// A call that has been made, and what came of it.
pub struct LoggedCall {
    pub call: Call,
    /// The position of the stub that has answered it, if one has.
    pub stub: Option<usize>,
    pub outcome: CallOutcome,
}

/// The stubs of a running test. Its clones share their state.
#[derive(Clone)]
pub struct Stubs {
    state: Arc<Mutex<State>>,
    interrupt: Interrupt,
    files: Arc<FileNames>,
    /// The names of the test's environment variables.
    variables: Arc<HashSet<String>>,
    started: Instant,
}

/// What changes as a test runs.
#[derive(Default)]
struct State {
    stubs: Vec<Stub>,
    /// How many calls each stub has answered, by its position and the targets of the calls.
    uses: HashMap<(usize, Vec<String>), u64>,
    log: Vec<LoggedCall>,
    /// Why the stubs have stopped the run, if they have.
    stop_reason: Option<Error>,
}

impl State {
    /// Returns the position of the first stub that fits the call and is not used up.
    fn find(&self, call: &Call) -> Option<usize> {
        let uses = |index| self.uses.get(&(index, call.targets.clone())).copied().unwrap_or(0);
        let is_left = |index, stub: &Stub| stub.times.is_none_or(|times| uses(index) < times);
        let mut stubs = self.stubs.iter().enumerate();
        stubs.position(|(index, stub)| stub.pattern.fits(call) && is_left(index, stub))
    }
}

impl Stubs {
    pub fn new(interrupt: Interrupt, files: Arc<FileNames>, variables: HashSet<String>) -> Self {
        let variables = Arc::new(variables);
        Self { state: Arc::default(), interrupt, files, variables, started: Instant::now() }
    }

    /// Sets the stubs. They are needed to read the inventory, and set again once their targets have
    /// been found in it, so their positions must stay the same.
    pub fn set(&self, stubs: Vec<Stub>) {
        self.state().stubs = stubs;
    }

    /// Returns the calls that have been made, and the reason why the run was stopped, if it was.
    pub fn finish(&self) -> (Vec<LoggedCall>, Option<Error>) {
        let state = std::mem::take(&mut *self.state());
        (state.log, state.stop_reason)
    }

    /// Answers a question that the operator would have been asked.
    pub fn answer_question(&self, question: &str) -> Option<Secret> {
        let call = Call::new(CallKind::Prompt, question.trim_end().trim_end_matches(':'));
        let typed = self.require_value(call).ok()?;
        Some(json_text(&typed.to_json()).into())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Has the first stub that fits answer the call, through `convert`, and logs that. If there is no
    /// such stub, the call comes back.
    fn answer<T>(
        &self,
        call: Call,
        convert: impl FnOnce(&Call, &Answer) -> (T, CallOutcome),
    ) -> Result<T, Box<Call>> {
        let mut state = self.state();
        let Some(index) = state.find(&call) else { return Err(call.into()) };
        *state.uses.entry((index, call.targets.clone())).or_default() += 1;
        let (answer, outcome) = convert(&call, &state.stubs[index].answer);
        drop(state);
        self.log(LoggedCall { call, stub: Some(index), outcome });
        Ok(answer)
    }

    fn log(&self, call: LoggedCall) {
        if self.state().log.len() < MAX_CALLS {
            return self.state().log.push(call);
        }
        let msg = format!("the plan was stopped after {MAX_CALLS} calls");
        self.stop(Error::new(kind::TEST_FAILURE, msg).hint(
            "look for a loop that waits for an answer which no stub gives; `times` lets a later \
             stub answer",
        ));
    }

    /// Ends the run as two interrupts would, so that nothing more is started.
    fn stop(&self, reason: Error) {
        self.state().stop_reason.get_or_insert(reason);
        while !self.interrupt.is_ending() {
            self.interrupt.request();
        }
    }

    /// Stops the run for a call that no stub fits, and returns the error that says so.
    fn refuse(&self, call: Call) -> Error {
        let key = call.kind.name();
        let name = call.name();
        let targets = call.targets.first().map(|it| format!(" on {it}")).unwrap_or_default();
        let (msg, written) = match name.lines().next() {
            Some(line) if line == name => (format!("{key} '{name}'"), Json::from(name).to_string()),
            Some(_) => (format!("{key} '{name}'"), "\"*\"".into()),
            None => (key.into(), "true".into()),
        };
        let hint = match call.kind {
            CallKind::Plugin => format!(
                "add the stub {{plugin: {written}, value: ...}}, or give the test an `inventory` or \
                 an `env` of its own"
            ),
            CallKind::Prompt => {
                format!("if it is right, add the stub {{prompt: {written}, value: ...}}")
            }
            _ => format!("if the call is right, add the stub {{{key}: {written}}}"),
        };
        let error =
            Error::new(kind::TEST_FAILURE, format!("no stub fits {msg}{targets}")).hint(hint);
        self.log(LoggedCall { call, stub: None, outcome: CallOutcome::NoStub });
        self.stop(error.clone());
        error
    }

    fn answer_with_value(&self, call: Call) -> Result<Result<Value>, Box<Call>> {
        self.answer(call, |call, answer| {
            let value = answer.to_value(call);
            let outcome = CallOutcome::of(value.is_ok());
            (value, outcome)
        })
    }

    fn require_value(&self, call: Call) -> Result<Value> {
        self.answer_with_value(call).map_err(|call| self.refuse(*call))?
    }

    /// Answers a call that is carried out as usual if no stub fits it.
    fn offer_value(&self, call: Call) -> Option<Result<Value>> {
        let log = |call: Box<Call>| {
            self.log(LoggedCall { call: *call, stub: None, outcome: CallOutcome::CarriedOut });
        };
        self.answer_with_value(call).map_err(log).ok()
    }
}

impl Responder for Stubs {
    fn reach(&self, request: &Request, target: &Target) -> Result<()> {
        // Most tests have no such stub, and are spared the describing of each call twice.
        if !self.state().stubs.iter().any(|stub| stub.answer.is_unreachable) {
            return Ok(());
        }
        let call = Call::of_action(request, target, &self.files);
        let is_unreachable = {
            let state = self.state();
            state.find(&call).is_some_and(|index| state.stubs[index].answer.is_unreachable)
        };
        if !is_unreachable {
            return Ok(());
        }
        let _ = self.answer(call, |_, _| ((), CallOutcome::Unreachable));
        Err(unreachable(target))
    }

    fn respond(
        &self,
        request: &Request,
        target: &Arc<Target>,
        timeout: Option<Duration>,
    ) -> Response {
        let action = &request.action;
        let response =
            self.answer(Call::of_action(request, target, &self.files), |call, answer| {
                let response = answer.to_response((call, action), target, timeout);
                let outcome = match answer.is_unreachable {
                    true => CallOutcome::Unreachable,
                    false => CallOutcome::of(response.result.ok()),
                };
                (response, outcome)
            });
        response.unwrap_or_else(|call| Response {
            result: TargetResult::not_carried_out(target, action.kind(), &self.refuse(*call)),
            duration: Duration::ZERO,
        })
    }
}

impl PlanStubs for Stubs {
    fn plan(&self, name: &str, targets: Vec<String>, arguments: &Hash) -> Option<Result<Value>> {
        let call =
            Call::new(CallKind::Plan, name).with("parameters", Value::Hash(arguments.clone()));
        self.offer_value(Call { targets, ..call })
    }

    fn reading_function(&self, name: &str, arguments: Vec<Value>) -> Option<Result<Value>> {
        self.offer_value(function_call(name, arguments))
    }

    fn function(&self, name: &str, arguments: Vec<Value>) -> Result<Value> {
        self.require_value(function_call(name, arguments))
    }

    fn now(&self) -> jiff::Timestamp {
        START.checked_add(self.started.elapsed()).unwrap_or(jiff::Timestamp::MAX)
    }
}

fn function_call(name: &str, arguments: Vec<Value>) -> Call {
    Call::new(CallKind::Function, name).with("arguments", Value::Array(arguments.into()))
}

impl PluginHost for Stubs {
    fn prompt(&self, _: &str) -> Result<Secret> {
        Err(Error::new(kind::PLUGIN, "a test asks nothing"))
    }

    fn run_task(&self, _: &str, _: JsonMap, _: JsonMap) -> Result<JsonMap> {
        Err(Error::new(kind::PLUGIN, "a test runs no plugin"))
    }

    /// Only a file and the test's own variables are read. A secret is the placeholder, and any other
    /// value needs a stub, since the plan may decide on it.
    fn replace_reference(&self, reference: &Node) -> Option<Result<Json>> {
        let plugin = reference.get("_plugin")?.as_str()?;
        let mut parameters = reference.to_json_map();
        parameters.retain(|key, _| !key.starts_with('_'));
        let call = Call::new(CallKind::Plugin, plugin).with("parameters", Json::from(parameters));
        let call = match self.answer_with_value(call) {
            Ok(value) => return Some(value.map(|value| value.to_clear_json())),
            Err(call) => *call,
        };
        let is_true = |key| reference.get(key).is_some_and(|it| it.to_json() == true);
        let variable = reference.get("var").and_then(Node::as_str).filter(|_| plugin == "env_var");
        let is_at_hand = |name: &str| {
            self.variables.contains(name)
                || reference.get("default").is_some()
                || is_true("optional")
        };
        if plugin == "yaml" || variable.is_some_and(is_at_hand) {
            return None;
        }
        let is_secret = SECRET_PLUGINS.contains(&plugin)
            || is_true("sensitive")
            || variable.is_some_and(may_name_a_secret);
        if is_secret {
            return Some(Ok(PLACEHOLDER.into()));
        }
        let error = self.refuse(call).at(&reference.span);
        // The reference's place says more than the test's.
        self.state().stop_reason = Some(error.clone());
        Some(Err(error))
    }
}
