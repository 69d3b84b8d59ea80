//! An action, with all that decides how it is sent and how it is recorded.

use std::sync::Arc;
use std::time::Duration;

use super::replay::Fingerprint;
use super::{Dispatcher, Mode};
use crate::exec::{Action, Request};
use crate::journal::ContentHash;
use crate::model::{ActionKind, Value};

/// How a step is tried again until it succeeds.
#[derive(Clone, Copy)]
pub struct Wait {
    pub timeout: Duration,
    pub interval: Duration,
}

impl Wait {
    pub const USUAL: Self =
        Self { timeout: Duration::from_secs(120), interval: Duration::from_secs(1) };
}

/// An action as a plan or the command line asks for it.
pub struct ActionSpec {
    pub action: Action,
    pub run_as: Option<String>,
    pub description: Option<String>,
    /// This takes the place of `--timeout`.
    pub timeout: Option<Duration>,
    pub wait: Option<Wait>,
    /// This takes the place of what a task says of itself.
    pub idempotent: Option<bool>,
    /// The sensitive values among the action's texts. A task's parameters say so themselves.
    pub secrets: Vec<String>,
}

impl From<Action> for ActionSpec {
    fn from(action: Action) -> Self {
        Self {
            action,
            run_as: None,
            description: None,
            timeout: None,
            wait: None,
            idempotent: None,
            secrets: Vec::new(),
        }
    }
}

/// An action that is ready to be sent to any number of targets, or compared with a journal.
pub struct PreparedAction {
    pub label: String,
    pub(super) request: Arc<Request>,
    pub(super) timeout: Option<Duration>,
    pub(super) wait: Option<Wait>,
    /// Whether the plan or the task says that it brings about a state, however often it runs.
    pub(super) is_idempotent: bool,
    /// Whether the step itself asks for a dry run, and so changes nothing in a real run either.
    pub(super) is_trial: bool,
    pub(super) secrets: Vec<String>,
    pub(super) fingerprint: Fingerprint,
    /// A hash of the task's, the script's or the upload's files.
    pub(super) content: Option<ContentHash>,
}

impl Dispatcher {
    pub fn prepare(&self, spec: ActionSpec) -> PreparedAction {
        let ActionSpec { mut action, mut wait, mut secrets, .. } = spec;
        action.protect_secrets(&secrets, self.setup.context.events.secrets());
        let is_dry_run = self.mode() == Mode::DryRun;
        let is_trial = matches!(action, Action::Task { noop: true, .. });
        let mut is_idempotent = false;
        if let Action::Task { task, arguments, noop, .. } = &mut action {
            secrets.extend(arguments.values().flat_map(Value::secrets));
            *noop |= is_dry_run && task.supports_noop;
            is_idempotent = task.is_idempotent(arguments);
        }
        wait.take_if(|_| is_dry_run);
        let known = self.secrets().with(secrets.clone());
        let label = match &spec.description {
            Some(description) => known.scrub(description),
            None => action.label(|text| known.scrub(text)),
        };
        let content = if is_dry_run { None } else { self.sources.borrow_mut().hash(&action) };
        let request = Arc::new(Request { action, run_as: spec.run_as });
        PreparedAction {
            label,
            fingerprint: self.fingerprint(&request, &secrets),
            request,
            timeout: spec.timeout.or(self.setup.context.limits.timeout),
            wait,
            is_idempotent: spec.idempotent.unwrap_or(is_idempotent),
            is_trial,
            secrets,
            content,
        }
    }
}

impl PreparedAction {
    pub fn action(&self) -> &Action {
        &self.request.action
    }

    pub(super) fn kind(&self) -> ActionKind {
        self.action().kind()
    }

    pub(super) fn is_noop(&self) -> bool {
        matches!(self.action(), Action::Task { noop: true, .. } | Action::Probe)
    }

    /// Whether doing it twice in a row does no harm. To `wait` for a step is to say so.
    pub(super) fn is_repeatable(&self) -> bool {
        let is_harmless = matches!(
            self.kind(),
            ActionKind::Upload | ActionKind::Download | ActionKind::Reconnect
        );
        self.is_idempotent || self.wait.is_some() || self.is_noop() || is_harmless
    }
}
