//! An action, with all that decides how it is sent and how it is recorded.

use std::sync::Arc;
use std::time::Duration;

use super::{Dispatcher, Mode, digest};
use crate::exec::{Action, Request};
use crate::model::{ActionKind, Value};

#[derive(Clone, Copy)]
pub struct Wait {
    pub timeout: Duration,
    pub interval: Duration,
}

impl Wait {
    pub const USUAL: Self =
        Self { timeout: Duration::from_secs(120), interval: Duration::from_secs(1) };
}

pub struct Order {
    pub action: Action,
    pub run_as: Option<String>,
    pub description: Option<String>,
    /// In place of `--timeout`.
    pub timeout: Option<Duration>,
    pub wait: Option<Wait>,
    /// Those among the action's texts. A task's parameters say for themselves.
    pub secrets: Vec<String>,
}

impl From<Action> for Order {
    fn from(action: Action) -> Self {
        let (run_as, description, timeout, wait, secrets) = Default::default();
        Self { action, run_as, description, timeout, wait, secrets }
    }
}

pub struct Job {
    pub label: String,
    pub(super) request: Arc<Request>,
    pub(super) timeout: Option<Duration>,
    pub(super) wait: Option<Wait>,
    pub(super) secrets: Vec<String>,
    pub(super) digest: String,
}

impl Dispatcher {
    pub fn job(&self, order: Order) -> Job {
        let Order { mut action, run_as, description, timeout, mut wait, mut secrets } = order;
        action.protect_secrets(&secrets, self.setup.context.events.secrets());
        let is_dry = self.mode() == Mode::DryRun;
        if let Action::Task { task, arguments, noop, .. } = &mut action {
            secrets.extend(arguments.values().flat_map(Value::secrets));
            *noop |= is_dry && task.supports_noop;
        }
        wait.take_if(|_| is_dry);
        let known = self.secrets().with(secrets.clone());
        let label =
            description.map_or_else(|| action.label(|it| known.scrub(it)), |it| known.scrub(&it));
        let request = Arc::new(Request { action, run_as });
        // Not the secrets that have turned up in results, which differ from one attempt to the
        // next.
        let digest = digest::of(&request, &self.setup.secrets.with(secrets.clone()));
        let timeout = timeout.or(self.setup.context.limits.timeout);
        Job { label, request, timeout, wait, secrets, digest }
    }
}

impl Job {
    pub fn action(&self) -> &Action {
        &self.request.action
    }

    pub(super) fn kind(&self) -> ActionKind {
        self.action().kind()
    }

    pub(super) fn is_noop(&self) -> bool {
        matches!(self.action(), Action::Task { noop: true, .. } | Action::Probe)
    }

    /// Whether doing it twice does no harm. To `wait` for a step is to say so.
    pub(super) fn is_repeatable(&self) -> bool {
        self.wait.is_some()
            || match self.action() {
                Action::Task { task, arguments, noop, .. } => {
                    *noop || task.is_idempotent(arguments)
                }
                Action::Download { .. } | Action::Reconnect | Action::Probe => true,
                _ => false,
            }
    }
}
