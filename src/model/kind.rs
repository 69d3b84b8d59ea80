//! The kinds of error. Scripts match on these strings, so none may change. They are listed in
//! docs/reference/results.md.

use std::fmt;

/// The stable name that classifies an error, such as `bolt/file-error`.
///
/// Volley branches only on kinds that it raised itself. A kind that a task or a plan supplies never
/// equals one of the constants below, even if it has the same spelling.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A kind that Volley raised itself.
    Own(&'static str),
    /// A kind that a task or a plan supplied.
    Given(String),
}

impl ErrorKind {
    /// Returns the kind as users see it.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Own(name) => name,
            Self::Given(name) => name,
        }
    }

    /// Returns whether the error says that a step has failed on some of its targets.
    pub fn is_step_failure(&self) -> bool {
        [RUN_FAILURE, APPLY_FAILURE, CONTAINER_FAILURE].contains(self)
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

// These errors stop a run.
pub const CLI: ErrorKind = ErrorKind::Own("bolt/cli-error");
pub const FILE: ErrorKind = ErrorKind::Own("bolt/file-error");
pub const PARSE: ErrorKind = ErrorKind::Own("bolt/parse-error");
pub const PROJECT: ErrorKind = ErrorKind::Own("bolt/project-error");
pub const VALIDATION: ErrorKind = ErrorKind::Own("bolt/validation-error");
pub const PLUGIN: ErrorKind = ErrorKind::Own("bolt/plugin-error");
pub const UNKNOWN_PLUGIN: ErrorKind = ErrorKind::Own("bolt/unknown-plugin");
pub const UNKNOWN_TRANSPORT: ErrorKind = ErrorKind::Own("bolt/unknown-transport");
pub const UNKNOWN_TASK: ErrorKind = ErrorKind::Own("bolt/unknown-task");
pub const UNKNOWN_PLAN: ErrorKind = ErrorKind::Own("bolt/unknown-plan");
pub const INVALID_TASK: ErrorKind = ErrorKind::Own("bolt/invalid-task");
pub const INVALID_PLAN: ErrorKind = ErrorKind::Own("bolt/invalid-plan");
pub const PARAMETERS: ErrorKind = ErrorKind::Own("bolt/pal-error");
pub const EVALUATION: ErrorKind = ErrorKind::Own("bolt/evaluation-error");
pub const RUN_FAILURE: ErrorKind = ErrorKind::Own("bolt/run-failure");
pub const APPLY_FAILURE: ErrorKind = ErrorKind::Own("bolt/apply-failure");
pub const GET_RESOURCES: ErrorKind = ErrorKind::Own("bolt/get-resources");
pub const NO_PUPPET: ErrorKind = ErrorKind::Own("volley/no-puppet");
pub const CONTAINER_FAILURE: ErrorKind = ErrorKind::Own("bolt/container-failure");
pub const PLAN_FAILURE: ErrorKind = ErrorKind::Own("bolt/plan-failure");
pub const PARALLEL_FAILURE: ErrorKind = ErrorKind::Own("bolt/parallel-failure");
pub const FUTURE_TIMEOUT: ErrorKind = ErrorKind::Own("bolt/future-timeout-error");
pub const INVENTORY: ErrorKind = ErrorKind::Own("bolt.inventory/validation-error");
pub const WILDCARD: ErrorKind = ErrorKind::Own("bolt.inventory/wildcard-error");
pub const UNKNOWN_MODULE: ErrorKind = ErrorKind::Own("bolt/unknown-module");
pub const MODULE_CONFLICT: ErrorKind = ErrorKind::Own("bolt/module-resolver-error");
pub const MODULE_FETCH: ErrorKind = ErrorKind::Own("volley/module-fetch-error");
pub const PUPPETFILE: ErrorKind = ErrorKind::Own("bolt/puppetfile-parsing");
pub const PUPPETFILE_MISMATCH: ErrorKind = ErrorKind::Own("bolt/missing-module-specs");
pub const UNNAMED_PROJECT: ErrorKind = ErrorKind::Own("bolt/unnamed-project-error");
pub const EXISTING_PROJECT: ErrorKind = ErrorKind::Own("bolt/existing-project-error");
pub const EXISTING_PUPPETFILE: ErrorKind = ErrorKind::Own("bolt/existing-puppetfile-error");
pub const EXISTING_PLAN: ErrorKind = ErrorKind::Own("bolt/existing-plan-error");
pub const EXISTING_TASK: ErrorKind = ErrorKind::Own("volley/existing-task-error");
pub const PUPPETDB: ErrorKind = ErrorKind::Own("bolt/puppetdb-error");
pub const PUPPETDB_COMMAND: ErrorKind = ErrorKind::Own("bolt/pdb-command");
pub const FACT_LOOKUP: ErrorKind = ErrorKind::Own("bolt.plugin/fact-lookup-error");
pub const UNSUPPORTED: ErrorKind = ErrorKind::Own("volley/unsupported");
pub const JOURNAL: ErrorKind = ErrorKind::Own("volley/journal-error");
pub const NOT_RESUMABLE: ErrorKind = ErrorKind::Own("volley/not-resumable");
pub const ROLLBACK_REFUSED: ErrorKind = ErrorKind::Own("volley/rollback-refused");
pub const LOCKED: ErrorKind = ErrorKind::Own("volley/locked");
pub const TARGETS_DROPPED: ErrorKind = ErrorKind::Own("volley/targets-dropped");
pub const SOURCE_CHANGED: ErrorKind = ErrorKind::Own("volley/source-changed");
pub const TEST_FAILURE: ErrorKind = ErrorKind::Own("volley/test-failure");
/// Raised in a dry run by a step that needs the result of one that was not tried. The step is
/// listed and the plan goes on, so this error never ends a run.
pub const UNDETERMINED: ErrorKind = ErrorKind::Own("volley/undetermined");

// These errors are the result of one target.
pub const CONNECT: ErrorKind = ErrorKind::Own("puppetlabs.tasks/connect-error");
pub const ESCALATE: ErrorKind = ErrorKind::Own("puppetlabs.tasks/escalate-error");
pub const COMMAND: ErrorKind = ErrorKind::Own("puppetlabs.tasks/command-error");
pub const CONTAINER: ErrorKind = ErrorKind::Own("puppetlabs.tasks/container-error");
pub const TASK: ErrorKind = ErrorKind::Own("puppetlabs.tasks/task-error");
pub const TASK_FILE: ErrorKind = ErrorKind::Own("puppetlabs.tasks/task_file_error");
pub const APPLY: ErrorKind = ErrorKind::Own("bolt/apply-error");
pub const RESOURCE_FAILURE: ErrorKind = ErrorKind::Own("bolt/resource-failure");
pub const INVALID_REPORT: ErrorKind = ErrorKind::Own("bolt/invalid-report");
pub const NO_IMPLEMENTATION: ErrorKind = ErrorKind::Own("bolt/no-implementation");
pub const INVALID_TASK_ERROR: ErrorKind = ErrorKind::Own("bolt/invalid-task-error");
pub const GENERIC: ErrorKind = ErrorKind::Own("bolt/error");
pub const INVALID_INPUT: ErrorKind = ErrorKind::Own("volley/invalid-input");
pub const GUARD_FAILED: ErrorKind = ErrorKind::Own("volley/guard-failed");
pub const NOT_CREATED: ErrorKind = ErrorKind::Own("volley/not-created");
/// `--where` could not gather the facts of the target. A plan is refused with this kind.
pub const UNDECIDED: ErrorKind = ErrorKind::Own("volley/undecided");
pub const FAILED_WHEN: ErrorKind = ErrorKind::Own("volley/failed-when");
pub const OUTCOME_UNKNOWN: ErrorKind = ErrorKind::Own("volley/outcome-unknown");
pub const TIMEOUT: ErrorKind = ErrorKind::Own("volley/timeout");
pub const CANCELLED: ErrorKind = ErrorKind::Own("volley/cancelled");
