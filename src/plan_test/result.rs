//! What has come of a test, in the form in which it is shown.

use std::path::PathBuf;
use std::time::Duration;

use crate::model::secret::SharedSecrets;
use crate::model::{Error, JsonMap};

/// What has come of one test, or of a file that cannot be read.
pub struct TestResult {
    pub name: String,
    pub file: PathBuf,
    pub line: usize,
    pub verdict: Verdict,
    /// The real time that it took.
    pub duration: Duration,
    /// Why it has not passed. These are not masked yet.
    pub errors: Vec<Error>,
    /// The secrets that must be masked in `errors`.
    pub secrets: SharedSecrets,
    /// What the plan did. A test that has passed has this only on request.
    pub trace: Option<Trace>,
}

/// Whether a test has passed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    /// The plan did not do what the test expects.
    Failed,
    /// The test has a mistake, or its plan or its inventory cannot be read.
    Invalid,
}

/// What a plan did in a test, beside what was expected of it. Its secrets are masked.
pub struct Trace {
    /// The errors of the plan and of its targets, and its warnings, each as a line.
    pub notes: Vec<String>,
    /// Each entry of `expect.calls`, with its `times` and whether it holds.
    pub expected: Vec<(ShownCall, Option<u64>, bool)>,
    /// Each call in order, with what came of it and the line of the stub that answered.
    pub made: Vec<(ShownCall, CallOutcome, Option<usize>)>,
    /// The lines of the stubs that have answered nothing.
    pub unused_stubs: Vec<usize>,
}

/// A call, or the pattern of one.
#[derive(PartialEq, Eq)]
pub struct ShownCall {
    pub kind: &'static str,
    pub name: String,
    pub targets: Vec<String>,
    /// Its parameters and the like, by the keys that a test has for them.
    pub fields: JsonMap,
}

/// What has come of a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallOutcome {
    Success,
    Failure,
    Unreachable,
    /// It needed no stub, and was carried out as usual.
    CarriedOut,
    /// It needed a stub, and none fits it.
    NoStub,
}

impl CallOutcome {
    pub(super) fn of(is_ok: bool) -> Self {
        if is_ok { Self::Success } else { Self::Failure }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Failure => "failure",
            Self::Unreachable => "unreachable",
            Self::CarriedOut => "carried_out",
            Self::NoStub => "no_stub",
        }
    }
}
