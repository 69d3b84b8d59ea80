//! How a step or a plan ends when it does not succeed.

use crate::model::{Error, ErrorKind, Origin, ResultSet, Value, kind};

/// Mistakes in a plan, and reasons to stop the whole run, which `catch_errors` must not hide.
const NEVER_CAUGHT: [ErrorKind; 9] = [
    kind::PARAMETERS,
    kind::INVALID_PLAN,
    kind::EVALUATION,
    kind::CANCELLED,
    kind::JOURNAL,
    kind::NOT_RESUMABLE,
    kind::LOCKED,
    kind::SOURCE_CHANGED,
    kind::UNDETERMINED,
];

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
    pub fn of_step(error: Error, function: &str, object: &str, results: ResultSet) -> Self {
        let error = error.detail("action", function).detail("object", object);
        error.rich_detail("result_set", Value::ResultSet(results)).into()
    }

    /// The plan never saw the end of an action that is in doubt, and so has not allowed for it.
    pub fn can_be_caught(&self) -> bool {
        let mut results = self.results.iter().flat_map(ResultSet::results);
        !NEVER_CAUGHT.contains(&self.error.kind) && results.all(|it| it.origin != Origin::InDoubt)
    }
}
