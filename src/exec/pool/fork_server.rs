//! Runs shells one after another over the session of a fork server, and makes each look like a
//! process of its own. A shell that the server has provably not started gets a new session instead,
//! unless its payload relies on the server. That one is answered with `Stale`, and is sent again.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use nix::sys::signal::Signal;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tracing::{Instrument, debug};

use super::new_session::{shell_command, spawn_error};
use crate::exec::outcome::{STARTUP_TIMEOUT, until};
use crate::model::Stream;
use crate::shell::Marker;
use crate::shell::posix::{
    Decoder, ForkMessage, ForkProtocol, ForkRoute, ForkSpec, Frame, Omitted,
};
use crate::transport::{Connection, Exit, Output, Process};

const MAX_DESCRIPTION_SIZE: usize = 128 << 10;
/// How long output is still passed on after the server has been killed.
const LINGER: Duration = Duration::from_secs(2);
/// How long a server that is told to end has for removing its workspace.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);
/// While no step of the run changes anything, a server looks this often for changes from elsewhere.
const RECHECK_INTERVAL: Duration = Duration::from_secs(2);
/// A shell reports a child that a signal has ended by this code plus the signal's number.
const SIGNAL_BASE: i64 = 128;

/// The handle of a shell on the target that starts other shells. Dropping it closes its session,
/// and with that the streams of the shell that it is running.
pub struct ForkServer {
    protocol: ForkProtocol,
    /// The run's count of changes when the server last looked at the target's files, and the time.
    last_check: (u64, Instant),
    requests: mpsc::Sender<ForkRequest>,
    status: watch::Receiver<ForkServerStatus>,
    task: JoinSet<()>,
}

/// Whether a fork server can be asked for a shell.
#[derive(Clone, Copy, PartialEq)]
pub enum ForkServerStatus {
    Starting,
    Ready,
    /// It has ended after a shell that failed, or was killed. Another may take its place.
    Ended,
    /// It could not start, or has refused a shell. Another would fare no better.
    Unsuitable,
}

/// A request for one shell, with the other ends of that shell's queues.
struct ForkRequest {
    message: ForkMessage,
    route: ForkRoute,
    input: mpsc::Receiver<Bytes>,
    output_sender: mpsc::Sender<Output>,
}

impl ForkServer {
    /// Starts a server of the login's, in a new session.
    pub fn start(connection: Arc<Connection>) -> Self {
        let protocol = ForkProtocol::random();
        let starting = start(connection.clone(), protocol.clone());
        Self::new(connection, protocol, ForkServerStatus::Starting, 0, starting)
    }

    /// Takes over a sudo server that has said `Ready`. It was started when the run's count of
    /// changes was `changes`.
    pub fn adopt(
        connection: Arc<Connection>,
        protocol: ForkProtocol,
        server: Process,
        changes: u64,
    ) -> Self {
        Self::new(connection, protocol, ForkServerStatus::Ready, changes, ready(Some(server)))
    }

    fn new(
        connection: Arc<Connection>,
        protocol: ForkProtocol,
        status: ForkServerStatus,
        changes: u64,
        starting: impl Future<Output = Option<Process>> + Send + 'static,
    ) -> Self {
        let (requests, pending) = mpsc::channel(1);
        let (status_sender, status) = watch::channel(status);
        let serving =
            serve(connection, protocol.token.clone(), Box::pin(starting), pending, status_sender);
        let mut task = JoinSet::new();
        task.spawn(serving.in_current_span());
        Self { protocol, last_check: (changes, Instant::now()), requests, status, task }
    }

    pub fn status(&self) -> ForkServerStatus {
        *self.status.borrow()
    }

    pub async fn started(&mut self) {
        let _ = self.status.wait_for(|status| *status != ForkServerStatus::Starting).await;
    }

    /// Asks for a shell, or returns `None` if the server is not ready. The shell before it must
    /// have been told all that it needs to exit, since the server never passes on the end of a
    /// shell's input. `changes` counts the run's actions so far that may have changed something.
    pub fn fork(&mut self, spec: &ForkSpec, changes: u64) -> Option<(Process, Omitted)> {
        if self.status() != ForkServerStatus::Ready {
            return None;
        }
        let (checked_changes, checked_at) = self.last_check;
        let must_recheck = changes != checked_changes || checked_at.elapsed() >= RECHECK_INTERVAL;
        if must_recheck {
            self.last_check = (changes, Instant::now());
        }
        let message = self.protocol.fork(spec, must_recheck);
        let omitted = message.omitted;
        let (process, input, output_sender) = Process::new();
        // The queue is never full, so this fails only if the server has ended.
        self.requests
            .try_send(ForkRequest { message, route: spec.route, input, output_sender })
            .ok()?;
        Some((process, omitted))
    }

    /// Ends the server's input, and waits until it has removed its workspace.
    pub async fn close(self) {
        let Self { requests, mut task, .. } = self;
        drop(requests);
        let _ = timeout(CLOSE_TIMEOUT, task.join_next()).await;
    }
}

async fn serve(
    connection: Arc<Connection>,
    token: String,
    starting: impl Future<Output = Option<Process>>,
    requests: mpsc::Receiver<ForkRequest>,
    status: watch::Sender<ForkServerStatus>,
) {
    let began = Instant::now();
    let Ok(Some(server)) = timeout(STARTUP_TIMEOUT, starting).await else {
        debug!("the fork server cannot be used with this login; each step gets a new session");
        status.send_replace(ForkServerStatus::Unsuitable);
        return;
    };
    debug!("the fork server is ready ({:.1?})", began.elapsed());
    status.send_replace(ForkServerStatus::Ready);
    let decoders = [Decoder::new(&token), Decoder::new(&token)];
    let multiplexer = Multiplexer {
        connection,
        server,
        requests,
        status,
        decoders,
        input: None,
        pending_fork: None,
        next_output_senders: [None, None],
        output_senders: [None, None],
        awaits_exit: false,
    };
    multiplexer.run().await;
    debug!("the fork server has ended");
}

/// Starts the server's process. Returns `None` if the login is not one whose sessions a fork server
/// can stand in for.
async fn start(connection: Arc<Connection>, protocol: ForkProtocol) -> Option<Process> {
    let mut server = connection.try_spawn(&protocol.command(), false).await.ok()?;
    // A start-up file that asks a question takes a line.
    server.write("\n").await;
    let mut decoder = Decoder::new(&protocol.start_token);
    // What comes before `Begin` is the noise of start-up files.
    let mut description: Option<Vec<u8>> = None;
    loop {
        let Output::Data(stream, bytes) = server.output.recv().await? else { return None };
        if stream == Stream::Stdout {
            decoder.push(&bytes);
        }
        while let Some(frame) = decoder.next_frame() {
            match (frame, &mut description) {
                (Frame::Marker(Marker::Begin), _) => description = Some(Vec::new()),
                (Frame::Data(_), Some(text)) if text.len() > MAX_DESCRIPTION_SIZE => return None,
                (Frame::Data(bytes), Some(text)) => text.extend(bytes),
                (Frame::Marker(Marker::Done), Some(text)) => {
                    server.write(protocol.code(text)?).await;
                    return Some(server);
                }
                _ => {}
            }
        }
    }
}

/// Shares the server's streams among its shells. The next shell's script may be on its way while the
/// last one is still exiting, so input and output change hands at different times.
struct Multiplexer {
    connection: Arc<Connection>,
    server: Process,
    requests: mpsc::Receiver<ForkRequest>,
    status: watch::Sender<ForkServerStatus>,
    decoders: [Decoder; 2],
    /// The input of the latest shell that was asked for.
    input: Option<mpsc::Receiver<Bytes>>,
    pending_fork: Option<PendingFork>,
    /// Where each stream's output goes from its next `Ready` on.
    next_output_senders: [Option<mpsc::Sender<Output>>; 2],
    /// Where each stream's output goes now.
    output_senders: [Option<mpsc::Sender<Output>>; 2],
    /// Whether the next request must wait until the latest shell has exited. A sudo that logs its
    /// input reads ahead, and would take the request.
    awaits_exit: bool,
}

/// A request that the server has not yet answered with `Ready`.
struct PendingFork {
    message: ForkMessage,
    route: ForkRoute,
    /// The input that has been sent for the shell, which a new session would need again.
    sent: Vec<Bytes>,
}

impl Multiplexer {
    async fn run(mut self) {
        let mut has_told_all = false;
        let mut deadline = None;
        loop {
            let takes_request = self.server.input.is_some() && !self.awaits_exit;
            tokio::select! {
                // A shell's last input goes out ahead of the next one's request.
                biased;
                bytes = next_input(&mut self.input) => self.write(bytes).await,
                request = self.requests.recv(), if takes_request => self.take_request(request),
                () = until(deadline) => break,
                output = self.server.output.recv() => match output {
                    Some(Output::Data(stream, bytes)) => self.read(stream, &bytes).await,
                    // Whoever closes the server waits for this, and not for daemons of the login's.
                    Some(Output::Exit(_)) if self.is_closed_by_us() => break,
                    // The exit status can overtake output. A server that ends by itself has told how
                    // its last shell ended; after one that is killed, nobody will.
                    Some(Output::Exit(exit)) => {
                        self.refuse_requests();
                        let was_killed = !matches!(exit, Exit::Code(0));
                        // A sudo that logs the output may have been killed with `Ready` in its hands.
                        has_told_all = !was_killed || !self.is_pending(ForkRoute::AfterSudo);
                        deadline = was_killed.then(|| Instant::now() + LINGER);
                    }
                    None if has_told_all => return self.end(),
                    _ => break,
                },
            }
        }
        // A shell that may have started sees its output close, as if the link were lost.
        self.refuse_requests();
    }

    fn is_pending(&self, route: ForkRoute) -> bool {
        self.pending_fork.as_ref().is_some_and(|pending| pending.route == route)
    }

    fn is_closed_by_us(&self) -> bool {
        self.server.input.is_none() && *self.status.borrow() == ForkServerStatus::Ready
    }

    fn take_request(&mut self, request: Option<ForkRequest>) {
        let Some(ForkRequest { message, route, input, output_sender }) = request else {
            self.server.input = None;
            return;
        };
        self.input = Some(input);
        self.next_output_senders = [Some(output_sender.clone()), Some(output_sender)];
        self.awaits_exit = route == ForkRoute::BeforeSudo;
        self.pending_fork = Some(PendingFork { message, route, sent: Vec::new() });
    }

    async fn write(&mut self, mut bytes: Bytes) {
        if let Some(PendingFork { message, sent, .. }) = &mut self.pending_fork {
            sent.push(bytes.clone());
            if sent.len() == 1 {
                bytes = [&message.text[..], &bytes[..]].concat().into();
            }
        }
        self.server.write(bytes).await;
    }

    async fn read(&mut self, stream: Stream, bytes: &[u8]) {
        let index = stream as usize;
        self.decoders[index].push(bytes);
        while let Some(frame) = self.decoders[index].next_frame() {
            match frame {
                Frame::Data(bytes) => self.forward(stream, Output::Data(stream, bytes)).await,
                Frame::Marker(Marker::Ready) => {
                    self.output_senders[index] = self.next_output_senders[index].take();
                    self.pending_fork.take_if(|_| stream == Stream::Stdout);
                }
                Frame::Marker(Marker::End(code)) => self.note_exit(stream, code).await,
                Frame::Marker(Marker::Stale) if stream == Stream::Stdout => self.end(),
                Frame::Marker(_) => {}
            }
        }
    }

    async fn note_exit(&mut self, stream: Stream, code: i64) {
        if stream == Stream::Stdout {
            self.forward(stream, Output::Exit(exit_of(code))).await;
            // The exit is the latest shell's, unless a later one has been asked for already.
            self.awaits_exit &= self.pending_fork.is_some();
            if code != 0 {
                self.end();
            }
        }
        // After a failure, relays may have more to deliver, until the session closes.
        if code == 0 {
            self.output_senders[stream as usize] = None;
        }
    }

    async fn forward(&self, stream: Stream, output: Output) {
        if let Some(output_sender) = &self.output_senders[stream as usize] {
            let _ = output_sender.send(output).await;
        }
    }

    /// Stops using the server, once it is certain not to start the shell that it was last asked
    /// for.
    fn end(&mut self) {
        self.refuse_requests();
        let Some(PendingFork { message, route, sent }) = self.pending_fork.take() else { return };
        self.status.send_replace(ForkServerStatus::Unsuitable);
        if route == ForkRoute::AfterSudo {
            debug!("the sudo server refused a shell, as a new sudo might give another");
        } else {
            debug!("the fork server refused a shell; each step gets a new session from now on");
        }
        let [output_sender, _] = std::mem::take(&mut self.next_output_senders);
        if let Some((input, output_sender)) = self.input.take().zip(output_sender) {
            self.turn_away(ForkRequest { message, route, input, output_sender }, sent);
        }
    }

    /// Takes no more requests, and turns away one that has not been passed to the server yet.
    fn refuse_requests(&mut self) {
        if *self.status.borrow() == ForkServerStatus::Ready {
            self.status.send_replace(ForkServerStatus::Ended);
        }
        self.requests.close();
        if let Ok(request) = self.requests.try_recv() {
            self.turn_away(request, Vec::new());
        }
    }

    /// Gives a request a new session, which is first `sent` this input, or else its refusal.
    fn turn_away(&self, request: ForkRequest, sent: Vec<Bytes>) {
        let ForkRequest { message, input, output_sender, .. } = request;
        match message.refusal {
            // The queue is empty, as no shell has been started for it.
            Some(refusal) => {
                drop(output_sender.try_send(Output::Data(Stream::Stdout, refusal.into())))
            }
            None => {
                let serving = use_new_session(self.connection.clone(), sent, input, output_sender);
                tokio::spawn(serving.in_current_span());
            }
        }
    }
}

/// Returns the next piece of input. It waits for ever if there is no input, or that has ended.
async fn next_input(input: &mut Option<mpsc::Receiver<Bytes>>) -> Bytes {
    if let Some(input) = input
        && let Some(bytes) = input.recv().await
    {
        return bytes;
    }
    std::future::pending().await
}

/// Turns the exit code that the server reports into what a session would have reported.
fn exit_of(code: i64) -> Exit {
    let number = i32::try_from(code.saturating_sub(SIGNAL_BASE)).unwrap_or_default();
    match Signal::try_from(number) {
        Ok(signal) => Exit::Signal(signal.as_str().trim_start_matches("SIG").to_owned()),
        Err(_) => Exit::Code(code),
    }
}

/// Serves a request with a shell in a session of its own, for as long as its output is wanted.
async fn use_new_session(
    connection: Arc<Connection>,
    sent: Vec<Bytes>,
    input: mpsc::Receiver<Bytes>,
    output_sender: mpsc::Sender<Output>,
) {
    let spawned = tokio::select! {
        biased;
        () = output_sender.closed() => return,
        spawned = Box::pin(connection.spawn(shell_command(&connection), false)) => spawned,
    };
    drop(connection);
    match spawned {
        Ok(shell) => {
            for bytes in sent {
                shell.write(bytes).await;
            }
            shell.serve(input, output_sender).await;
        }
        Err(cause) => {
            drop(output_sender.send(Output::Undelivered(spawn_error(cause, "the target"))).await)
        }
    }
}
