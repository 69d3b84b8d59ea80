//! A run's session with one worker: the calls that are open on it, and what it has been sent.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{mpsc, watch};
use tracing::debug;

use super::parcel::Parcel;
use crate::exec::{Interrupt, RunContext, Settings, SourceReader};
use crate::model::{Error, Event, Events, Result, Stream, Target, Warning};
use crate::workers::link::{LinkReceiver, LinkSender, MAX_SILENCE};
use crate::workers::protocol::{
    Answer, CallId, Digest, HELD_BUDGET, Operation, Order, PIECE_SIZE, PIECES_AHEAD, SentError,
    ToController, ToWorker, held_size, warning_id,
};
use crate::workers::{link_failure, lock, refusal};

/// A file's next piece waits while this many bytes are unacknowledged.
const FILE_BACKLOG: usize = 4 << 20;
/// A paused terminal may hold up a worker's answers for this long; after that, live lines are dropped.
const LIVE_OUTPUT_TIMEOUT: Duration = Duration::from_secs(2);

/// The controller's end of a session.
pub struct WorkerLink {
    /// What messages call the worker, with its pool.
    pub name: String,
    pub number: u64,
    link: LinkSender,
    is_draining: AtomicBool,
    is_closing: AtomicBool,
    /// The reason that the worker has given for ending the link, if it has.
    refusal: OnceLock<String>,
    /// Whether the link has ended, and its last message has been handled.
    is_over: watch::Sender<bool>,
    state: Mutex<State>,
    /// The files that the worker has. Whoever sends one holds this.
    files: tokio::sync::Mutex<HashSet<Digest>>,
}

/// The open calls, and what the worker holds in memory.
#[derive(Default)]
struct State {
    /// These end in a fixed order with the link, which the simulator needs to replay a seed.
    calls: BTreeMap<CallId, OpenCall>,
    next_call: CallId,
    held: HashSet<Digest>,
    held_size: usize,
    /// Whether the worker has said that it answers no further call.
    is_drained: bool,
}

/// Where a call's answers and its live output go.
struct OpenCall {
    answers: mpsc::Sender<(Answer, Bytes)>,
    output: Option<Arc<LiveOutput>>,
}

/// The live output of one action.
pub struct LiveOutput {
    pub target: Arc<Target>,
    /// For each stream, how many lines have come, and how many of the first are not to be shown.
    pub lines: Mutex<[(usize, usize); 2]>,
}

/// One operation on a worker. Dropping it before its last answer cancels it.
pub struct Call {
    pub worker: Arc<WorkerLink>,
    id: CallId,
    answers: mpsc::Receiver<(Answer, Bytes)>,
    is_over: bool,
}

impl WorkerLink {
    /// Greets the worker, and starts the task that reads its messages until the link ends.
    pub fn start_session(
        name: String,
        number: u64,
        (link, receiver): (LinkSender, LinkReceiver),
        settings: &Settings,
        context: &RunContext,
    ) -> Arc<Self> {
        let worker = Arc::new(Self {
            name,
            number,
            link,
            is_draining: AtomicBool::new(false),
            is_closing: AtomicBool::new(false),
            refusal: OnceLock::new(),
            is_over: watch::Sender::new(false),
            state: Mutex::default(),
            files: tokio::sync::Mutex::default(),
        });
        worker.tell(&ToWorker::Hello {
            settings: settings.clone(),
            concurrency: context.limits.concurrency(),
        });
        tokio::spawn(worker.clone().listen(
            receiver,
            context.events.clone(),
            context.interrupt.clone(),
        ));
        worker
    }

    pub fn takes_calls(&self) -> bool {
        !self.link.has_ended()
            && !self.is_draining.load(Ordering::Relaxed)
            && self.refusal.get().is_none()
    }

    pub fn tell(&self, message: &ToWorker) {
        self.link.send(message, Bytes::new());
    }

    /// Returns the error for a call that has ended without its answer.
    pub fn loss(&self) -> Error {
        match self.refusal.get() {
            Some(reason) => refusal(format!("{} has refused this run: {reason}", self.name))
                .hint("see `volley manual pools`, and the worker's own log"),
            None => link_failure(format!("{} was lost", self.name))
                .hint("check that worker and the NATS server; `volley worker list` shows the workers that answer"),
        }
    }

    /// Turns an error that the worker has met into one that says where.
    pub fn explain(&self, sent: SentError) -> Error {
        let error = Error::from(sent).context(format!("At {}", self.name));
        // The transports' own hints for these name options that a target in a pool cannot have.
        let names_cacert = error.hint.as_ref().is_some_and(|hint| hint.contains("`cacert`"));
        match error.issue_code.as_deref() {
            Some("HOST_KEY_ERROR") => error.hint(
                "a worker trusts only its own known_hosts; compare the key with the host's, and record \
                 it there on each worker of the pool",
            ),
            Some("CERTIFICATE_ERROR") if names_cacert => error.hint(
                "have the workers' machines trust its authority, or check it on the host and pin it \
                 with `ssl-fingerprint`",
            ),
            _ => error,
        }
    }

    /// Sends those of the parcel's files on disk that the worker lacks.
    pub async fn send_files(&self, parcel: &Parcel) -> Result<()> {
        for (sha256, content) in &parcel.files {
            let mut sent = self.files.lock().await;
            if sent.contains(sha256) {
                continue;
            }
            let mut reader = SourceReader::open(content).await?;
            self.tell(&ToWorker::StartFile { sha256: *sha256, size: content.size() });
            while let Some(piece) = reader.next_chunk(PIECE_SIZE).await? {
                self.link.room(FILE_BACKLOG).await;
                if self.link.has_ended() {
                    return Ok(());
                }
                self.link.send(&ToWorker::FilePiece, piece);
            }
            sent.insert(*sha256);
        }
        Ok(())
    }

    /// Starts an operation, after sending what the worker must hold for its parcel.
    pub fn start(
        self: &Arc<Self>,
        operation: Operation,
        action: Option<(&Parcel, Arc<LiveOutput>)>,
    ) -> Call {
        let (parcel, output) = action.unzip();
        let (answer_sender, answers) = mpsc::channel(PIECES_AHEAD + 2);
        let mut state = lock(&self.state);
        if let Some(parcel) = parcel.filter(|parcel| !state.held.contains(&parcel.digest)) {
            self.send_held(parcel, &mut state);
        }
        let id = state.next_call;
        state.next_call += 1;
        // Once the link is over, dropping the sender ends the call.
        if state.is_drained {
            let _ = answer_sender.try_send((Answer::Draining, Bytes::new()));
        } else if !*self.is_over.borrow() {
            state.calls.insert(id, OpenCall { answers: answer_sender, output });
        }
        self.tell(&ToWorker::Start { call: id, operation: operation.into() });
        Call { worker: self.clone(), id, answers, is_over: false }
    }

    fn send_held(&self, parcel: &Parcel, state: &mut State) {
        if state.held_size > HELD_BUDGET {
            self.tell(&ToWorker::ForgetHeld);
            state.held.clear();
            state.held_size = 0;
        }
        // The worker's limit leaves room for one parcel on top of the budget, and for no more.
        for (digest, bytes) in &parcel.held {
            if state.held.insert(*digest) {
                state.held_size += held_size(bytes.len());
                self.link.send(&ToWorker::Hold, bytes.clone());
            }
        }
    }

    /// Has the worker log out of its targets, and waits for that.
    pub async fn close(&self) {
        self.is_closing.store(true, Ordering::Relaxed);
        self.tell(&ToWorker::Close);
        let _ = self.is_over.subscribe().wait_for(|is_over| *is_over).await;
    }

    async fn listen(
        self: Arc<Self>,
        mut receiver: LinkReceiver,
        events: Events,
        interrupt: Interrupt,
    ) {
        let forward_interrupts = async {
            interrupt.stopping().await;
            self.tell(&ToWorker::Interrupt);
            interrupt.ending().await;
            self.tell(&ToWorker::Interrupt);
            std::future::pending().await
        };
        let read = async {
            let mut is_stalled = false;
            loop {
                match receiver.next().await {
                    Ok(Some((message, body))) => {
                        self.receive(message, body, &events, &mut is_stalled)
                    }
                    Ok(None) => return,
                    Err(bad) => {
                        debug!("{}: {bad}", self.name);
                        self.is_draining.store(true, Ordering::Relaxed);
                        self.link.close();
                        return self.link.ended().await;
                    }
                }
            }
        };
        tokio::select! {
            biased;
            () = forward_interrupts => {}
            () = read => {}
        }
        let is_expected = self.is_closing.load(Ordering::Relaxed)
            || self.is_draining.load(Ordering::Relaxed)
            || self.refusal.get().is_some();
        if !is_expected {
            let seconds = MAX_SILENCE.as_secs();
            let text = format!(
                "Lost {}: it has ended the link, or was silent for {seconds} sec.",
                self.name
            );
            events.emit(Event::Notice(text));
        }
        let mut state = lock(&self.state);
        self.is_over.send_replace(true);
        state.calls.clear();
    }

    fn receive(&self, message: ToController, body: Bytes, events: &Events, is_stalled: &mut bool) {
        match message {
            ToController::Answer { call, answer } => {
                let mut state = lock(&self.state);
                // A call that cannot take an answer would wait for ever, or miss a piece.
                if state
                    .calls
                    .get(&call)
                    .is_some_and(|it| it.answers.try_send((*answer, body)).is_err())
                {
                    state.calls.remove(&call);
                }
            }
            ToController::Output { call, stream, line } => {
                let output = lock(&self.state).calls.get(&call).and_then(|it| it.output.clone());
                let Some(output) = output.filter(|output| output.count_line(stream)) else {
                    return;
                };
                let event = Event::TargetOutput { target: output.target.clone(), stream, line };
                let timeout = if *is_stalled { Duration::ZERO } else { LIVE_OUTPUT_TIMEOUT };
                let was_stalled = std::mem::replace(is_stalled, !events.offer(event, timeout));
                if *is_stalled && !was_stalled {
                    let msg = format!("{}: live output came while nothing was reading", self.name);
                    let events = events.clone();
                    // The warning has to wait for the reader too, and must hold up no answer.
                    tokio::spawn(async move { events.warn(Warning::new("dropped_output", msg)) });
                }
            }
            ToController::Warning { id, msg } => events.warn(Warning::new(warning_id(&id), msg)),
            ToController::Notice(text) => {
                events.emit(Event::Notice(format!("At {}: {text}", self.name)))
            }
            ToController::Draining => {
                debug!("{} is draining", self.name);
                self.is_draining.store(true, Ordering::Relaxed);
            }
            ToController::Drained => {
                let mut state = lock(&self.state);
                state.is_drained = true;
                for call in std::mem::take(&mut state.calls).into_values() {
                    let _ = call.answers.try_send((Answer::Draining, Bytes::new()));
                }
            }
            ToController::Refused(reason) => drop(self.refusal.set(reason)),
        }
    }
}

impl LiveOutput {
    /// Counts a line, and returns whether it is to be shown.
    fn count_line(&self, stream: Stream) -> bool {
        let (count, skipped) = &mut lock(&self.lines)[stream as usize];
        *count += 1;
        count > skipped
    }
}

impl Call {
    pub fn order(&self, order: Order) {
        self.worker.tell(&ToWorker::Continue { call: self.id, order });
    }

    /// Returns the next answer and its body, or `None` if the link has ended without one.
    pub async fn answer(&mut self) -> Option<(Answer, Bytes)> {
        self.answers.recv().await
    }

    /// Returns whether the link has ended, so that no order can reach the worker any more.
    pub fn has_ended(&self) -> bool {
        self.worker.link.has_ended()
    }

    /// Says that the worker has ended the call, which saves a message to cancel it.
    pub fn note_over(&mut self) {
        self.is_over = true;
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        lock(&self.worker.state).calls.remove(&self.id);
        if !self.is_over {
            self.worker.tell(&ToWorker::Cancel { call: self.id });
        }
    }
}
