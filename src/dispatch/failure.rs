//! How a step or a plan ends when it does not succeed.

use crate::model::{Error, ErrorKind, ResultOrigin, ResultSet, Value, kind};

/// Errors in a plan's own text, and reasons to stop the whole run, which `catch_errors` must not
/// hide.
const NEVER_CAUGHT: [ErrorKind; 10] = [
    kind::PARAMETERS,
    kind::INVALID_PLAN,
    kind::EVALUATION,
    kind::CANCELLED,
    kind::JOURNAL,
    kind::NOT_RESUMABLE,
    kind::LOCKED,
    kind::NO_PUPPET,
    kind::SOURCE_CHANGED,
    kind::UNDETERMINED,
];

/// The error that stops a step or a plan, with the results that led to it.
pub struct Failure {
    pub error: Error,
    /// The results of the step that stopped the plan, if it was one that acts on targets.
    pub results: Option<ResultSet>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { results: error.results().cloned(), error }
    }
}

impl Failure {
    /// Returns the failure of a step that has these results. `function` is Bolt's name for the
    /// action, such as `run_task`, and `object` is its task, command or path.
    pub fn of_step(error: Error, function: &str, object: &str, results: ResultSet) -> Self {
        let error = error.detail("action", function).detail("object", object);
        error.rich_detail("result_set", Value::ResultSet(results)).into()
    }

    /// Returns whether `catch_errors` may go on from this failure. It may not from an action that
    /// is in doubt, since the plan never saw that end and so has not allowed for it.
    pub fn can_be_caught(&self) -> bool {
        let mut results = self.results.iter().flat_map(ResultSet::results);
        !NEVER_CAUGHT.contains(&self.error.kind)
            && results.all(|it| it.origin != ResultOrigin::InDoubt)
    }
}
