//! An action, with all that decides how it is sent and how it is recorded.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::replay::Fingerprint;
use super::{CatalogCompiler, Dispatcher, Guard, Mode, ResultConditions};
use crate::exec::{Action, Request};
use crate::journal::ContentHash;
use crate::model::{ActionKind, Value};

/// How long and how often a step is tried again until it succeeds.
#[derive(Clone, Copy)]
pub struct Wait {
    pub timeout: Duration,
    pub interval: Duration,
}

impl Wait {
    /// What applies to a `wait` that gives no times of its own.
    pub const DEFAULT: Self =
        Self { timeout: Duration::from_secs(120), interval: Duration::from_secs(1) };
}

/// An action as a plan or the command line asks for it.
pub struct ActionSpec {
    pub action: Action,
    pub run_as: Option<String>,
    pub description: Option<String>,
    /// The step's own time limit, which takes the place of `--timeout`.
    pub timeout: Option<Duration>,
    pub wait: Option<Wait>,
    /// The step's own `idempotent`, which takes the place of what a task says of itself.
    pub idempotent: Option<bool>,
    /// The sensitive values among the action's texts. A task's parameters say so themselves.
    pub secrets: Vec<String>,
    /// What makes the catalogs, if the action is an apply.
    pub compiler: Option<Rc<dyn CatalogCompiler>>,
    /// What the action's label calls its item, if its step has `for_each`.
    pub item: Option<String>,
    /// The action is not sent if any of these holds.
    pub guards: Vec<Guard>,
    pub conditions: Option<Rc<dyn ResultConditions>>,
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
            compiler: None,
            item: None,
            guards: Vec::new(),
            conditions: None,
        }
    }
}

/// An action that is ready to be sent to any number of targets, or compared with a journal.
pub struct PreparedAction {
    /// The step's description, or else what the action does. Its secrets are masked.
    pub label: String,
    pub(super) request: Arc<Request>,
    pub(super) timeout: Option<Duration>,
    pub(super) wait: Option<Wait>,
    /// Whether the plan or the task says that running it again leads to the same state.
    pub(super) is_idempotent: bool,
    /// Whether the step itself asks for a dry run, and so changes nothing in a real run either.
    pub(super) is_explicit_noop: bool,
    /// The texts of the action's sensitive values.
    pub(super) secrets: Vec<String>,
    pub(super) fingerprint: Fingerprint,
    /// A hash of the task's, the script's or the upload's files.
    pub(super) content: Option<ContentHash>,
    pub(super) compiler: Option<Rc<dyn CatalogCompiler>>,
    pub(super) guards: Vec<Guard>,
    pub(super) conditions: Option<Rc<dyn ResultConditions>>,
}

impl PreparedAction {
    pub(super) fn new(dispatcher: &Dispatcher, spec: ActionSpec) -> Self {
        let ActionSpec { mut action, mut secrets, mut guards, .. } = spec;
        for action in guards.iter_mut().map(Guard::action_mut).chain([&mut action]) {
            action.protect_secrets(&secrets, dispatcher.events.secrets());
        }
        let is_dry_run = dispatcher.mode() == Mode::DryRun;
        let is_explicit_noop = action.is_noop();
        let mut is_idempotent = false;
        if let Action::Task { task, arguments, noop, .. } = &mut action {
            secrets.extend(arguments.values().flat_map(Value::secrets));
            *noop |= is_dry_run && task.supports_noop;
            is_idempotent = task.is_idempotent(arguments);
        }
        if let Action::Apply(apply) = &mut action {
            apply.noop |= is_dry_run;
        }
        if let Action::Copy(copy) = &mut action {
            copy.noop = is_dry_run;
        }
        let known_secrets = dispatcher.secrets().with(secrets.clone());
        let label = match &spec.description {
            Some(description) => known_secrets.scrub(description),
            None => action.label(|text| known_secrets.scrub(text)),
        };
        let label = match spec.item.map(|item| known_secrets.scrub(&item)) {
            Some(item) if !has_word(&label, &item) => format!("{label} ({item})"),
            _ => label,
        };
        let content = if is_dry_run { None } else { dispatcher.sources.borrow_mut().hash(&action) };
        let request = Arc::new(Request { action, run_as: spec.run_as });
        Self {
            label,
            fingerprint: Fingerprint::new(dispatcher, &request, &secrets),
            request,
            timeout: spec.timeout.or(dispatcher.context().limits.timeout),
            // In a dry run, nothing brings about the state that the step would wait for.
            wait: if is_dry_run { None } else { spec.wait },
            is_idempotent: spec.idempotent.unwrap_or(is_idempotent),
            is_explicit_noop,
            secrets,
            content,
            compiler: spec.compiler,
            guards,
            conditions: spec.conditions,
        }
    }

    /// Returns the label of a step whose actions run one task on several subjects, if they do and
    /// those may be shown.
    pub fn label_by_subject<'a>(
        dispatcher: &Dispatcher,
        actions: impl Iterator<Item = &'a Rc<Self>>,
    ) -> Option<String> {
        let secrets = dispatcher.secrets();
        Action::label_by_subject(actions.map(|it| it.action()), |text| secrets.scrub(text))
    }

    pub fn action(&self) -> &Action {
        &self.request.action
    }

    pub(super) fn kind(&self) -> ActionKind {
        self.action().kind()
    }

    /// Returns whether the action changes nothing, so that a dry run may send it.
    pub(super) fn is_noop(&self) -> bool {
        self.action().is_noop() || self.kind() == ActionKind::Probe
    }

    /// Returns whether doing the action twice in a row does no harm. A step with `wait` says so by
    /// asking to be repeated.
    pub(super) fn is_repeatable(&self) -> bool {
        let is_harmless = matches!(
            self.kind(),
            ActionKind::Upload | ActionKind::Copy | ActionKind::Download | ActionKind::Reconnect
        );
        self.is_idempotent || self.wait.is_some() || self.is_noop() || is_harmless
    }
}

/// Returns whether `word` is in the text, and not just as a part of a longer one.
fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + word.len()..].starts_with(char::is_alphanumeric)
    })
}
