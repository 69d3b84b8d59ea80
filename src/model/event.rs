//! Everything that can happen in a run. The engine emits these and never prints.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::secret::SharedSecrets;
use super::{Json, NewHostKey, ResultSet, Secret, StepPath, Target, TargetResult, Warning};

/// How many events may wait to be printed. It is enough that a burst of results does not wait for
/// the terminal.
const QUEUE_LENGTH: usize = 1024;

/// One of the two output streams of a process, Volley's own or a target's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stream {
    Stdout,
    Stderr,
}

/// One attempt at a run: the first, or a resume.
#[derive(Debug)]
pub struct RunInfo {
    /// The id of the run's journal. A dry run has no journal, and so no id.
    pub id: Option<String>,
    /// What is being run, such as `plan shop::release`.
    pub title: String,
    pub is_resume: bool,
    pub is_dry_run: bool,
}

/// The step that an event is about: one action, or one rollout, on a selection of targets.
#[derive(Clone, Debug)]
pub struct StepInfo {
    pub path: StepPath,
    /// The step's description, or else what it does: `task package`.
    pub label: String,
    pub targets: Arc<[Arc<Target>]>,
    /// For a step inside a rollout, the target whose turn it is.
    pub turn: Option<Arc<Target>>,
    /// Whether other steps may be running beside it, as in `parallelize` or `background`.
    pub is_concurrent: bool,
    /// Whether it takes its targets in batches.
    pub is_rollout: bool,
    /// Whether it is a rollout that allows fewer failures than it has targets.
    pub has_budget: bool,
}

/// One batch of a rollout: the targets that take their turns together.
#[derive(Clone, Debug)]
pub struct Batch {
    /// The batch's number, counted from 1.
    pub number: usize,
    /// How many batches the rollout has.
    pub of: usize,
    pub targets: Vec<Arc<Target>>,
}

/// One line of the log. Its text starts with the target that it is about, if there is one.
#[derive(Debug)]
pub struct LogRecord {
    pub time: jiff::Timestamp,
    pub level: tracing::Level,
    pub text: String,
}

/// Something that has happened in a run. It is not masked yet, and so may hold secrets.
#[derive(Debug)]
pub enum Event {
    /// The run has passed its checks, and is about to act.
    RunStarted(RunInfo),
    /// A plan begins: the outermost, or one that it calls outside a rollout.
    PlanStarted {
        /// This is `plan NAME`, or `apply` for that verb, whose steps are shown like a plan's.
        title: String,
        /// Whether it goes on after a failure only by catching it, as a plan does and the verb does not.
        is_plan: bool,
    },
    PlanFinished {
        title: String,
        duration: Duration,
    },
    StepStarted(Arc<StepInfo>),
    StepFinished {
        step: Arc<StepInfo>,
        results: ResultSet,
        /// The reason why a rollout started no further target, if it halted.
        halt: Option<String>,
        duration: Duration,
    },
    /// The step does not run, because its `when` is false. It has no other event.
    StepSkipped(Arc<StepInfo>),
    /// A dry run cannot tell what the step would do.
    StepUndetermined {
        label: String,
        why: String,
    },
    BatchStarted {
        step: Arc<StepInfo>,
        batch: Batch,
    },
    BatchFinished {
        step: Arc<StepInfo>,
        batch: Batch,
        duration: Duration,
    },
    /// A rollout waits this long before its next batch.
    Pausing(Duration),
    /// The operator is to be asked. If no answer can be had, the sender is dropped.
    Question {
        text: String,
        is_secret: bool,
        answer: oneshot::Sender<Secret>,
    },
    /// The operator is to be asked which of these keys to trust, and the answer lists their
    /// fingerprints. Dropping the receiver withdraws the question.
    HostKeyQuestion {
        keys: Vec<NewHostKey>,
        answer: oneshot::Sender<Vec<String>>,
    },
    /// Another program may now ask its own questions on the terminal.
    TerminalLent,
    /// Work begins on a target. A result that is replayed or skipped has no such event before it.
    TargetStarted {
        step: Arc<StepInfo>,
        target: Arc<Target>,
    },
    /// A target's turn in a rollout has come to the action `label`, which is about to be sent.
    TargetBusy {
        target: Arc<Target>,
        label: String,
    },
    /// One line of live output, without its line end.
    TargetOutput {
        target: Arc<Target>,
        stream: Stream,
        line: String,
    },
    TargetFinished {
        step: Arc<StepInfo>,
        result: Arc<TargetResult>,
    },
    /// A plan has printed a value. One that is `verbose` is shown only with `--verbose`.
    Message {
        value: Json,
        verbose: bool,
        /// In a rollout, the target whose turn it is.
        target: Option<Arc<Target>>,
    },
    Warning(Warning),
    Log(LogRecord),
    /// The run is waiting for something other than a step, or has other news for the operator.
    Notice(String),
    /// These targets have failed in the step, and the plan goes on without them.
    TargetsDropped {
        step: StepPath,
        targets: Vec<String>,
    },
    /// The plan has stopped, with further steps for these targets.
    Unfinished {
        targets: Vec<String>,
    },
    /// Nothing new will start; with `ending`, running work is being ended too.
    Interrupted {
        ending: bool,
    },
    /// No event follows this one. The run's outcome is handed to the console directly.
    RunFinished,
}

impl Event {
    /// Returns the step that the event is about, if it names one.
    pub fn step_mut(&mut self) -> Option<&mut Arc<StepInfo>> {
        match self {
            Self::StepStarted(step)
            | Self::StepSkipped(step)
            | Self::StepFinished { step, .. }
            | Self::BatchStarted { step, .. }
            | Self::BatchFinished { step, .. }
            | Self::TargetStarted { step, .. }
            | Self::TargetFinished { step, .. } => Some(step),
            _ => None,
        }
    }
}

/// The sending end of a run's events. They hold what targets really printed, so with them goes the
/// set of secrets that their reader must mask.
#[derive(Clone)]
pub struct Events {
    sender: Option<SyncSender<Event>>,
    handler: Option<Arc<dyn Fn(Event) + Send + Sync>>,
    secrets: SharedSecrets,
}

impl Events {
    pub fn channel() -> (Self, Receiver<Event>) {
        let (sender, receiver) = mpsc::sync_channel(QUEUE_LENGTH);
        (Self { sender: Some(sender), ..Self::discarded() }, receiver)
    }

    /// Returns a sender that calls `handler` for each event as it is emitted, with no queue between
    /// them.
    pub fn with_handler(handler: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self { handler: Some(Arc::new(handler)), ..Self::discarded() }
    }

    /// Returns a sender that drops every event, for work that nobody watches, such as a plugin's
    /// task.
    pub fn discarded() -> Self {
        Self { sender: None, handler: None, secrets: SharedSecrets::default() }
    }

    /// Returns a sender that drops every event, but whose secrets are still the run's.
    pub fn muted(&self) -> Self {
        Self { sender: None, handler: None, secrets: self.secrets.clone() }
    }

    /// Returns the run's secrets. A secret must be added before any event that could hold it is
    /// emitted.
    pub fn secrets(&self) -> &SharedSecrets {
        &self.secrets
    }

    /// Sends an event. If the queue is full this waits, but hands the thread's other tasks on
    /// first, so that a paused terminal does not stop every connection's keepalives.
    pub fn emit(&self, event: Event) {
        if let Some(handler) = &self.handler {
            handler(event);
        } else if let Some(sender) = &self.sender
            && let Err(TrySendError::Full(event)) = sender.try_send(event)
        {
            // With the reader gone there is nobody left to tell.
            let _ = tokio::task::block_in_place(|| sender.send(event));
        }
    }

    /// Sends an event, unless the queue stays full for `timeout`. Returns `false` if the event was
    /// dropped.
    pub fn offer(&self, mut event: Event, timeout: Duration) -> bool {
        let Some(sender) = &self.sender else {
            self.emit(event);
            return true;
        };
        let deadline = Instant::now() + timeout;
        while let Err(TrySendError::Full(refused)) = sender.try_send(event) {
            if Instant::now() >= deadline {
                return false;
            }
            event = refused;
            tokio::task::block_in_place(|| std::thread::sleep(Duration::from_millis(1)));
        }
        true
    }

    pub fn warn(&self, warning: Warning) {
        self.emit(Event::Warning(warning));
    }
}
