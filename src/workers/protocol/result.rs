//! Results, errors and warnings as a worker reports them.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::exec::Action;
use crate::model::{
    DerivedField, Error, ErrorKind, JsonMap, ResultOrigin, SENSITIVE, Stream, Target, TargetResult,
    UnknownFields, kind,
};

/// The kinds of error that can keep a worker from reaching a target or taking a lock.
const KINDS: [ErrorKind; 9] = [
    kind::CONNECT,
    kind::ESCALATE,
    kind::FILE,
    kind::INVALID_TASK,
    kind::LOCKED,
    kind::NO_IMPLEMENTATION,
    kind::TASK_FILE,
    kind::UNSUPPORTED,
    kind::VALIDATION,
];
/// The warnings that carrying out an action can give.
const WARNING_IDS: [&str; 5] =
    ["dropped_output", "fail_cleanup", "garbled_result", "host_key_unsaved", "same_target"];

/// Returns the id by which `disable-warnings` knows a worker's warning.
pub fn warning_id(sent: &str) -> &'static str {
    WARNING_IDS.into_iter().find(|id| *id == sent).unwrap_or("worker")
}

/// An `Error`, without its place, which would be in a file of the worker's.
#[derive(Deserialize, Serialize)]
pub struct SentError {
    kind: String,
    msg: String,
    issue_code: Option<String>,
    hint: Option<String>,
    details: JsonMap,
}

/// A `TargetResult`, less its value. That is a JSON text of its own, so that it may nest as deeply as
/// a task's output.
#[derive(Deserialize, Serialize)]
pub struct SentResult {
    object: Option<String>,
    merged_output: Option<Vec<(Stream, usize)>>,
    unknown: UnknownFields,
    error_is_given: bool,
    stderr: Option<String>,
    noop: bool,
    truncated: bool,
    was_sent: bool,
}

impl From<Error> for SentError {
    fn from(error: Error) -> Self {
        let place = error.place.as_ref().filter(|place| !place.source.text.is_empty());
        Self {
            kind: error.kind.to_string(),
            msg: place.map_or(error.msg.clone(), |place| format!("{place}: {}", error.msg)),
            issue_code: error.issue_code.clone(),
            hint: error.hint.clone(),
            details: error.details.clone(),
        }
    }
}

impl From<SentError> for Error {
    fn from(sent: SentError) -> Self {
        let known = KINDS.into_iter().find(|known| known.as_str() == sent.kind);
        Self::new(known.unwrap_or(kind::GENERIC), sent.msg).edit(|error| {
            error.issue_code = sent.issue_code;
            error.hint = sent.hint;
            error.details = sent.details;
        })
    }
}

impl SentResult {
    /// Returns the message and the body for a result. The body has its sensitive value in the clear.
    pub fn new(result: TargetResult) -> (Self, Bytes) {
        let was_sent = result.was_sent();
        let TargetResult { object, mut value, derived, sensitive, unknown, stderr, .. } = result;
        value.extend(sensitive.map(|secret| (SENSITIVE.into(), secret.to_clear_json())));
        let merged_output = match derived {
            Some(DerivedField::MergedOutput(stretches)) => Some(stretches),
            Some(DerivedField::Steps(_)) | None => None,
        };
        let TargetResult { error_is_given, noop, truncated, .. } = result;
        let sent = Self {
            object,
            merged_output,
            unknown,
            error_is_given,
            stderr,
            noop,
            truncated,
            was_sent,
        };
        (sent, serde_json::to_vec(&value).unwrap_or_default().into())
    }

    /// Returns the result that the action would have had without a worker, or `None` if the body is
    /// malformed.
    pub fn into_result(
        self,
        body: &[u8],
        target: &Arc<Target>,
        action: &Action,
    ) -> Option<TargetResult> {
        let value = serde_json::from_slice(body).ok()?;
        let catalog = match action {
            Action::Apply(apply) if self.was_sent => {
                apply.catalog.as_ref().map(|it| it.json.clone())
            }
            _ => None,
        };
        Some(TargetResult {
            derived: self.merged_output.map(DerivedField::MergedOutput),
            catalog,
            unknown: self.unknown,
            error_is_given: self.error_is_given,
            stderr: self.stderr,
            noop: self.noop,
            truncated: self.truncated,
            origin: if self.was_sent { ResultOrigin::Sent } else { ResultOrigin::Unsent },
            ..TargetResult::new(target, action.kind(), self.object, value)
        })
    }
}
