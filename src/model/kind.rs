//! Error kinds. Scripts match on these strings, so none may change; docs/results.md lists them.

// Errors that stop a run.
pub const CLI: &str = "bolt/cli-error";
pub const FILE: &str = "bolt/file-error";
pub const PARSE: &str = "bolt/parse-error";
pub const PROJECT: &str = "bolt/project-error";
pub const VALIDATION: &str = "bolt/validation-error";
pub const PLUGIN: &str = "bolt/plugin-error";
pub const UNKNOWN_PLUGIN: &str = "bolt/unknown-plugin";
pub const UNKNOWN_TRANSPORT: &str = "bolt/unknown-transport";
pub const UNKNOWN_TASK: &str = "bolt/unknown-task";
pub const UNKNOWN_PLAN: &str = "bolt/unknown-plan";
pub const INVALID_TASK: &str = "bolt/invalid-task";
pub const INVALID_PLAN: &str = "bolt/invalid-plan";
pub const PARAMETERS: &str = "bolt/pal-error";
pub const EVALUATION: &str = "bolt/evaluation-error";
pub const RUN_FAILURE: &str = "bolt/run-failure";
pub const PLAN_FAILURE: &str = "bolt/plan-failure";
pub const PARALLEL_FAILURE: &str = "bolt/parallel-failure";
pub const FUTURE_TIMEOUT: &str = "bolt/future-timeout-error";
pub const INVENTORY: &str = "bolt.inventory/validation-error";
pub const WILDCARD: &str = "bolt.inventory/wildcard-error";
pub const UNKNOWN_MODULE: &str = "bolt/unknown-module";
pub const MODULE_CONFLICT: &str = "bolt/module-resolver-error";
pub const MODULE_FETCH: &str = "volley/module-fetch-error";
pub const PUPPETFILE: &str = "bolt/puppetfile-parsing";
pub const PUPPETFILE_MISMATCH: &str = "bolt/missing-module-specs";
pub const UNNAMED_PROJECT: &str = "bolt/unnamed-project-error";
pub const EXISTING_PROJECT: &str = "bolt/existing-project-error";
pub const EXISTING_PUPPETFILE: &str = "bolt/existing-puppetfile-error";
pub const EXISTING_PLAN: &str = "bolt/existing-plan-error";
pub const EXISTING_TASK: &str = "volley/existing-task-error";
pub const UNSUPPORTED: &str = "volley/unsupported";
pub const JOURNAL: &str = "volley/journal-error";
pub const NOT_RESUMABLE: &str = "volley/not-resumable";
/// Never leaves a dry run: the step that raises it is listed, and the plan goes on.
pub const UNDETERMINED: &str = "volley/undetermined";

// Errors that are one target's result.
pub const CONNECT: &str = "puppetlabs.tasks/connect-error";
pub const ESCALATE: &str = "puppetlabs.tasks/escalate-error";
pub const COMMAND: &str = "puppetlabs.tasks/command-error";
pub const TASK: &str = "puppetlabs.tasks/task-error";
pub const TASK_FILE: &str = "puppetlabs.tasks/task_file_error";
pub const NO_IMPLEMENTATION: &str = "bolt/no-implementation";
pub const INVALID_TASK_ERROR: &str = "bolt/invalid-task-error";
pub const GENERIC: &str = "bolt/error";
pub const INVALID_INPUT: &str = "volley/invalid-input";
pub const OUTCOME_UNKNOWN: &str = "volley/outcome-unknown";
pub const TIMEOUT: &str = "volley/timeout";
pub const CANCELLED: &str = "volley/cancelled";
