//! Everything that can happen in a run. The engine emits these and never prints.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::secret::SharedSecrets;
use super::{Json, ResultSet, Secret, StepPath, Target, TargetResult, Warning};

/// Enough that a burst of results does not wait for the terminal.
const QUEUE_LENGTH: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

#[derive(Clone, Debug)]
pub struct Batch {
    /// From 1.
    pub number: usize,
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

#[derive(Debug)]
pub enum Event {
    /// The run has passed its checks, and is about to act.
    RunStarted(RunInfo),
    PlanStarted {
        name: String,
    },
    PlanFinished {
        name: String,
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
    Pausing(Duration),
    /// The operator is to be asked. An answer that cannot be had is dropped.
    Question {
        text: String,
        is_secret: bool,
        answer: oneshot::Sender<Secret>,
    },
    /// Work begins on a target. A result that is replayed or skipped has no such event before it.
    TargetStarted {
        step: Arc<StepInfo>,
        target: Arc<Target>,
    },
    /// What a target that has started is busy with now.
    TargetBusy {
        target: Arc<Target>,
        doing: String,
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
    Message {
        value: Json,
        verbose: bool,
        /// In a rollout, whose step it is.
        target: Option<Arc<Target>>,
    },
    Warning(Warning),
    Log(LogRecord),
    /// Why the run is waiting, when that is not for a step.
    Notice(String),
    /// The plan has stopped, with further steps for these targets.
    Unfinished {
        targets: Vec<String>,
    },
    /// Nothing new will start; with `ending`, running work is being ended too.
    Interrupted {
        ending: bool,
    },
    /// The last event.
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

/// Where a run's events go. They hold what targets really printed, so with them goes the set of
/// secrets that their reader must mask.
#[derive(Clone)]
pub struct Events {
    sender: Option<SyncSender<Event>>,
    secrets: SharedSecrets,
}

impl Events {
    pub fn channel() -> (Self, Receiver<Event>) {
        let (sender, receiver) = mpsc::sync_channel(QUEUE_LENGTH);
        (Self { sender: Some(sender), secrets: SharedSecrets::default() }, receiver)
    }

    /// For work that nobody watches, such as a plugin's task.
    pub fn discarded() -> Self {
        Self { sender: None, secrets: SharedSecrets::default() }
    }

    /// For a part of the run that nobody watches. The secrets that it learns are still the run's.
    pub fn muted(&self) -> Self {
        Self { sender: None, secrets: self.secrets.clone() }
    }

    /// A secret must be added to these before any event that could hold it is emitted.
    pub fn secrets(&self) -> &SharedSecrets {
        &self.secrets
    }

    /// Waits while the queue is full, but hands the thread's other tasks on first, so that a
    /// paused terminal does not stop every connection's keepalives.
    pub fn emit(&self, event: Event) {
        if let Some(sender) = &self.sender
            && let Err(TrySendError::Full(event)) = sender.try_send(event)
        {
            // With the reader gone there is nobody left to tell.
            let _ = tokio::task::block_in_place(|| sender.send(event));
        }
    }

    /// Like `emit`, but gives the event up, and false, if the queue stays full for that long.
    pub fn offer(&self, mut event: Event, patience: Duration) -> bool {
        let Some(sender) = &self.sender else { return true };
        let deadline = Instant::now() + patience;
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
