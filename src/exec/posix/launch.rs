//! Gets a shell ready for a payload: on a terminal if asked, and as the right user.
//! Whatever fails here, the step itself has not been sent.

use secrecy::ExposeSecret;
use tokio::time::{Instant, timeout};
use tracing::debug;

use super::sudo::Refusal;
use crate::exec::capture::Tail;
use crate::exec::outcome::{NoResponse, STARTUP_TIMEOUT};
use crate::exec::pool::{BorrowedForkServer, Lease, Shell, SudoShell};
use crate::exec::session::Session;
use crate::model::{Error, Result, ShellOptions, Stream};
use crate::shell::Marker;
use crate::shell::posix::{
    self, Decoder, Elevation, ForkProtocol, ForkRoute, ForkSpec, Frame, Payload, Stage,
    TerminalPlan,
};
use crate::transport::{Output, Process, account_hint};

/// sudo stops reading a password at either of these.
const LINE_ENDS: [char; 2] = ['\n', '\r'];

/// A shell that is ready for its payload.
pub struct Launched {
    pub shell: Shell,
    /// With a terminal there are two channels; this keeps open the ends that are not used.
    _other_ends: Option<Process>,
}

/// Whether a payload may rely on a fork server for its user, its functions or its files. If it does,
/// it can be answered with `Stale`, and must then be sent again.
#[derive(Clone, Copy, PartialEq)]
pub enum Shortcuts {
    Allowed,
    Forbidden,
}

impl From<Shell> for Launched {
    fn from(shell: Shell) -> Self {
        Self { shell, _other_ends: None }
    }
}

pub async fn launch(
    session: &Session<'_>,
    elevation: Option<Elevation<'_>>,
    payload: &Payload,
    shortcuts: Shortcuts,
) -> Result<Launched> {
    let Session { lease, shell: options, .. } = session;
    lease.make_way_for(session.run_as).await;
    let spec = ForkSpec {
        payload,
        route: if elevation.is_some() { ForkRoute::BeforeSudo } else { ForkRoute::Login },
        upcoming_actions: lease.upcoming_actions(),
        max_output: session.executor.settings.max_output,
        may_omit: shortcuts == Shortcuts::Allowed,
    };
    // What a `run-as-command` does each time that it is started is not known.
    let may_use_sudo_server =
        spec.is_possible() && shortcuts == Shortcuts::Allowed && options.run_as_command.is_none();
    let mut launched = match elevation {
        // sudo may insist on a terminal even for a file transfer.
        _ if options.tty && (payload.interactive || elevation.is_some()) => {
            attach_terminal(lease, options, !payload.interactive).await?
        }
        Some(elevation) if may_use_sudo_server => {
            match lease.sudo_shell(elevation.user, spec).await? {
                SudoShell::Elevated(shell) => return Ok(shell.into()),
                SudoShell::Login(shell) => shell.into(),
                SudoShell::Candidate(process, vacancy) => {
                    let started = start_sudo_server(lease, process, vacancy, elevation, spec).await;
                    return started.map(Launched::from);
                }
            }
        }
        _ => lease.shell(Some(spec).filter(ForkSpec::is_possible)).await?.into(),
    };
    if let Some(elevation) = elevation {
        elevate(lease, &mut launched.shell.process, elevation).await?;
    }
    Ok(launched)
}

/// Takes a shell of the login's through sudo, makes a sudo server of it, and returns that server's
/// first shell. Where no server can be used, it returns the shell that sudo has started.
async fn start_sudo_server(
    lease: &Lease<'_>,
    mut process: Process,
    mut vacancy: BorrowedForkServer,
    elevation: Elevation<'_>,
    spec: ForkSpec<'_>,
) -> Result<Shell> {
    let protocol = ForkProtocol::random();
    let reader = elevate(lease, &mut process, elevation).await?;
    let stage = protocol.sudo_stage(&elevation.shell.login, elevation.user);
    let can_serve = match stage.filter(|_| !reader.is_stale) {
        Some(stage) => !run_stage(&mut process, stage).await?.is_stale,
        None => false,
    };
    if !can_serve {
        debug!("sudo: its shell cannot stand in for a new sudo, and runs this step alone");
        return Ok(Shell::of_session(process));
    }
    debug!("sudo: its shell stays for {}'s further steps", elevation.user);
    process.write(protocol.token_line()).await;
    vacancy.adopt(protocol, process);
    vacancy.fork(spec).ok_or_else(|| not_started(&NoResponse::Lost, ""))
}

/// Sends a stage that asks no questions, and waits until it is ready.
async fn run_stage(process: &mut Process, Stage { token, script }: Stage) -> Result<StageReader> {
    process.write(script).await;
    let mut reader = StageReader::new(&token);
    reader.ready(process).await?;
    Ok(reader)
}

/// Starts a shell on a terminal, whose input comes through a second channel. With `hidden`, its
/// output does too.
async fn attach_terminal(
    lease: &Lease<'_>,
    options: &ShellOptions,
    hidden: bool,
) -> Result<Launched> {
    let mut plain = lease.shell(None).await?;
    let TerminalPlan { plain: stage, command } = TerminalPlan::new(options, hidden);
    let token = stage.token.clone();
    run_stage(&mut plain.process, stage).await?;
    let mut terminal = lease.spawn(&command, true).await?;
    StageReader::new(&token).ready(&mut terminal).await?;
    run_stage(&mut plain.process, Stage { token, script: b"\n".into() }).await?;
    if !hidden {
        std::mem::swap(&mut plain.process.output, &mut terminal.output);
    }
    Ok(Launched { shell: plain, _other_ends: Some(terminal) })
}

/// Makes the shell another user's. The password is sent only after our own prompt, and only once.
async fn elevate(
    lease: &Lease<'_>,
    process: &mut Process,
    elevation: Elevation<'_>,
) -> Result<StageReader> {
    // Nothing that sudo prints is logged, since a `run-as-command` may repeat its input or arguments.
    let program = if elevation.shell.run_as_command.is_some() { "run-as-command" } else { "sudo" };
    debug!("{program}: {} is becoming {}", elevation.shell.describe_login(), elevation.user);
    let started = Instant::now();
    let Stage { token, script } = posix::elevate(elevation);
    process.write(script).await;
    let mut reader = StageReader::new(&token);
    let mut answered = false;
    let refusal = loop {
        let reply = reader.next(process).await;
        match &reply {
            StageReply::Ready => debug!("{program}: accepted ({:.1?})", started.elapsed()),
            StageReply::Password => {
                debug!("{program}: it asks for the password ({:.1?})", started.elapsed())
            }
            StageReply::NoResponse(no_response) => debug!("{program}: {no_response}"),
        }
        match (reply, &elevation.shell.sudo_password) {
            (StageReply::Ready, _) => return Ok(reader),
            (StageReply::Password, None) => break Refusal::NoPassword,
            (StageReply::Password, Some(_)) if answered => {
                break Refusal::of_second_prompt(&reader.take_message().unwrap_or_default());
            }
            (StageReply::Password, Some(password)) => {
                // What came before the prompt is sudo's lecture.
                reader.take_message();
                let line = password.expose_secret().trim_end_matches(LINE_ENDS);
                // A second line would be read by the privileged shell, as a command.
                if line.contains(LINE_ENDS) {
                    break Refusal::BadPassword;
                }
                process.write(format!("{line}\n")).await;
                debug!("{program}: sent the password");
                answered = true;
            }
            (StageReply::NoResponse(NoResponse::Lost), _) => {
                lease.discard_connection().await;
                return Err(not_started(&NoResponse::Lost, ""));
            }
            // The login got no shell, so sudo has had no part in it.
            (StageReply::NoResponse(no_response), _) if !reader.has_started => {
                return Err(not_started(&no_response, &Tail::join(&reader.printed)));
            }
            (StageReply::NoResponse(no_response), _) => {
                let printed = reader.take_message().unwrap_or_default();
                break match Refusal::of_final_output(&printed, answered) {
                    Refusal::Other(printed) if printed.is_empty() => {
                        Refusal::Other(no_response.to_string())
                    }
                    refusal => refusal,
                };
            }
        }
    };
    let error = refusal.into_error(elevation);
    let code = error.issue_code.as_deref().unwrap_or_default();
    let hint = error.hint.as_deref().unwrap_or_default();
    debug!("{program}: refused with {code} ({:.1?}); {hint}", started.elapsed());
    Err(error)
}

/// What a stage of the launch does next.
enum StageReply {
    Ready,
    /// sudo has printed our prompt.
    Password,
    NoResponse(NoResponse),
}

/// Makes the error for a step that is known not to have started.
pub fn not_started(no_response: &NoResponse, printed: &str) -> Error {
    let usual = "check that `ssh HOST sh` gives this user a shell, and that `tmpdir` is writable";
    no_response.nothing_ran(printed).hint(account_hint(printed).unwrap_or(usual))
}

/// Reads the markers of one stage, and keeps its other output to explain a failure.
struct StageReader {
    decoders: [Decoder; 2],
    printed: [Tail; 2],
    /// Whether the login's own shell has said that it is about to start sudo.
    has_started: bool,
    /// Whether the stage has said that no sudo server can be used.
    is_stale: bool,
}

impl StageReader {
    fn new(token: &str) -> Self {
        let decoders = [Decoder::new(token), Decoder::new(token)];
        Self { decoders, printed: Default::default(), has_started: false, is_stale: false }
    }

    /// Returns what has come on standard error, or else on standard output, and forgets both.
    fn take_message(&mut self) -> Option<String> {
        let [stdout, stderr] = std::mem::take(&mut self.printed);
        stderr.text().or(stdout.text())
    }

    async fn ready(&mut self, process: &mut Process) -> Result<()> {
        match self.next(process).await {
            StageReply::NoResponse(no_response) => {
                Err(not_started(&no_response, &Tail::join(&self.printed)))
            }
            StageReply::Ready | StageReply::Password => Ok(()),
        }
    }

    async fn next(&mut self, process: &mut Process) -> StageReply {
        let mut exit = None;
        let listen = async {
            loop {
                for stream in [Stream::Stderr, Stream::Stdout].map(|stream| stream as usize) {
                    while let Some(frame) = self.decoders[stream].next_frame() {
                        match frame {
                            Frame::Marker(Marker::Ready) => return Some(StageReply::Ready),
                            Frame::Marker(Marker::Password) => return Some(StageReply::Password),
                            Frame::Marker(Marker::Start(_)) => self.has_started = true,
                            Frame::Marker(Marker::Stale) => self.is_stale = true,
                            Frame::Marker(_) => {}
                            Frame::Data(bytes) => self.printed[stream].push(&bytes),
                        }
                    }
                }
                match process.output.recv().await? {
                    Output::Data(stream, bytes) => self.decoders[stream as usize].push(&bytes),
                    Output::Exit(how) => exit = Some(how),
                    Output::Lost(_) | Output::Undelivered(_) => return None,
                }
            }
        };
        match (timeout(STARTUP_TIMEOUT, listen).await, exit) {
            (Ok(Some(reply)), _) => reply,
            (_, Some(exit)) => StageReply::NoResponse(NoResponse::Ended(exit)),
            (Ok(None), None) => StageReply::NoResponse(NoResponse::Lost),
            (Err(_), None) => StageReply::NoResponse(NoResponse::Stalled(STARTUP_TIMEOUT)),
        }
    }
}
