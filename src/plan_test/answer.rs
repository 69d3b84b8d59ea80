//! Makes what a stub says into the result that a real target would have given.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::call::{Call, CallKind};
use super::executor::{ACTION_TIME, Response};
use crate::exec::Action;
use crate::model::{Error, ErrorKind, Json, JsonMap, Result, Target, TargetResult, Value, kind};
use crate::task::{ResultTraces, TaskOutput, interpret};

/// What a stub answers. With nothing set, that is a success without any output.
#[derive(Clone, Default)]
pub struct Answer {
    pub value: Option<Json>,
    pub stdout: String,
    pub stderr: String,
    pub exit_code: i64,
    pub error: Option<GivenError>,
    pub is_unreachable: bool,
    pub duration: Option<Duration>,
}

/// A stub's `error`.
#[derive(Clone)]
pub struct GivenError {
    pub msg: String,
    pub kind: Option<String>,
    pub details: JsonMap,
}

impl GivenError {
    /// Returns the error, which has the kind `usual` unless the stub names one.
    fn to_error(&self, usual: ErrorKind) -> Error {
        let kind = self.kind.clone().map_or(usual, ErrorKind::Given);
        Error::new(kind, &self.msg).edit(|error| error.details.clone_from(&self.details))
    }
}

impl Answer {
    /// Returns the answer to a call that is no action.
    pub fn to_value(&self, call: &Call) -> Result<Value> {
        match &self.error {
            Some(error) => Err(error.to_error(usual_error_kind(call))),
            None => Ok(self.value.clone().unwrap_or_default().into()),
        }
    }

    /// Returns the answer to `action`, which `call` describes.
    pub fn to_response(
        &self,
        (call, action): (&Call, &Action),
        target: &Arc<Target>,
        timeout: Option<Duration>,
    ) -> Response {
        if self.is_unreachable {
            let result = TargetResult::not_carried_out(target, action.kind(), &unreachable(target));
            return Response { result, duration: ACTION_TIME };
        }
        let exceeded = timeout.filter(|limit| self.duration.is_some_and(|it| it > *limit));
        let error = match exceeded {
            Some(limit) => Some(timeout_error(limit)),
            None => self.error.as_ref().map(|error| error.to_error(usual_error_kind(call))),
        };
        let mut value = match call.kind {
            CallKind::Command | CallKind::Script | CallKind::Container => {
                self.of_program(call, error.is_none())
            }
            CallKind::Task if exceeded.is_none() => self.of_task(),
            CallKind::Creates if error.is_none() => {
                object(json!({"exists": self.value == Some(true.into())}))
            }
            _ if error.is_some() => self.given_fields().collect(),
            _ => usual_fields(action, target).into_iter().chain(self.given_fields()).collect(),
        };
        value.extend(error.map(|error| ("_error".into(), error.to_json())));
        let name = match call.kind {
            CallKind::Command => call.name(),
            _ => action.object(),
        };
        let name = (!name.is_empty()).then(|| name.to_owned());
        let mut result = TargetResult::new(target, action.kind(), name, value);
        result.noop = action.is_noop();
        if call.kind == CallKind::Task && !result.ok() && !self.stderr.is_empty() {
            result.stderr = Some(self.stderr.clone());
        }
        Response { result, duration: exceeded.or(self.duration).unwrap_or(ACTION_TIME) }
    }

    fn given_fields(&self) -> impl Iterator<Item = (String, Json)> {
        object(self.value.clone().unwrap_or_default()).into_iter()
    }

    /// Returns the fields of a command's, a script's or a container's result. A program that has not
    /// run to its end has no exit code.
    fn of_program(&self, call: &Call, has_ended: bool) -> JsonMap {
        let Self { stdout, stderr, exit_code, .. } = self;
        let is_container = call.kind == CallKind::Container;
        let mut value = object(json!({"stdout": stdout, "stderr": stderr}));
        if !is_container {
            value.insert("merged_output".into(), format!("{stdout}{stderr}").into());
        }
        value.insert("exit_code".into(), has_ended.then_some(*exit_code).into());
        if has_ended && *exit_code != 0 {
            let (msg, issue_code) = if is_container {
                (format!("Error running container '{}': {stderr}", call.name()), "CONTAINER_ERROR")
            } else {
                let noun = call.kind.name();
                (format!("The {noun} failed with exit code {exit_code}"), "COMMAND_ERROR")
            };
            let error = Error::new(usual_error_kind(call), msg).code(issue_code);
            value.insert("_error".into(), error.detail("exit_code", *exit_code).to_json());
        }
        value
    }

    /// Returns the fields of a task's result, which are read as those of a real task are.
    fn of_task(&self) -> JsonMap {
        let stdout = self.value.as_ref().map_or_else(|| self.stdout.clone(), Json::to_string);
        if stdout.is_empty() && self.error.is_some() {
            return JsonMap::new();
        }
        let printed = TaskOutput {
            stdout: stdout.as_bytes(),
            stderr: &self.stderr,
            max_output: usize::MAX,
            cut_short: false,
            dropped: ResultTraces::default(),
        };
        interpret(&printed, self.exit_code, None)
    }
}

/// Returns the error of a target that a stub makes unreachable.
pub fn unreachable(target: &Target) -> Error {
    let msg = format!("Cannot connect to {}: a stub makes it unreachable", target.name);
    Error::new(kind::CONNECT, msg).code("CONNECT_ERROR")
}

fn timeout_error(limit: Duration) -> Error {
    Error::new(kind::TIMEOUT, format!("the time limit of {} s was reached", limit.as_secs_f64()))
}

/// Returns the kind of error that such a call mostly fails with.
fn usual_error_kind(call: &Call) -> ErrorKind {
    match call.kind {
        CallKind::Command | CallKind::Script => kind::COMMAND,
        CallKind::Container => kind::CONTAINER,
        CallKind::Task | CallKind::Creates | CallKind::ApplyPrep | CallKind::GetResources => {
            kind::TASK
        }
        CallKind::Upload | CallKind::Download | CallKind::Copy | CallKind::WriteFile => {
            kind::TASK_FILE
        }
        CallKind::Apply => kind::RESOURCE_FAILURE,
        CallKind::Reconnect | CallKind::WaitUntilAvailable => kind::CONNECT,
        CallKind::Plan => kind::PLAN_FAILURE,
        CallKind::Function if call.name().starts_with("puppetdb_") => kind::PUPPETDB,
        CallKind::Function => kind::GENERIC,
        CallKind::Prompt | CallKind::Plugin => kind::PLUGIN,
    }
}

/// Returns the fields that every successful result of such an action has.
fn usual_fields(action: &Action, target: &Target) -> JsonMap {
    let name = &target.name;
    object(match action {
        Action::Upload { name: source, destination, .. } => {
            json!({"_output": format!("Uploaded '{source}' to '{name}:{destination}'")})
        }
        Action::Download { source, destination } => {
            let mut path = destination.join(name);
            path.extend(Path::new(&source.replace('\\', "/")).file_name());
            let path = path.display().to_string();
            json!({"_output": format!("Downloaded '{name}:{source}' to '{path}'"), "path": path})
        }
        Action::Copy(_) => json!({
            "changed": false, "written": [], "written_count": 0, "removed": [], "removed_count": 0,
        }),
        Action::Apply(_) => json!({"changed": false, "report": {}}),
        Action::Reconnect | Action::Probe => json!({"changed": false}),
        _ => json!({}),
    })
}

fn object(json: Json) -> JsonMap {
    if let Json::Object(fields) = json { fields } else { JsonMap::new() }
}
