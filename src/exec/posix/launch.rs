//! Gets a shell ready for a payload: on a terminal if asked, and as the right user.
//! Whatever fails here, the step itself has not been sent.

use secrecy::ExposeSecret;
use tokio::time::timeout;

use crate::exec::capture::Tail;
use crate::exec::outcome::{PATIENCE, Silence};
use crate::exec::pool::{Lease, Shell};
use crate::model::{Error, Result, ShellOptions, Stream, kind};
use crate::shell::Mark;
use crate::shell::posix::{
    self, Decoder, Elevation, ForkSpec, Frame, Payload, Stage, TerminalPlan,
};
use crate::transport::{Output, Process};

/// sudo stops reading a password at either.
const LINE_ENDS: [char; 2] = ['\n', '\r'];

/// A shell that is ready for its payload.
pub struct Launched {
    pub shell: Shell,
    /// With a terminal there are two channels; this keeps open the ends that are not used.
    _other_ends: Option<Process>,
}

pub async fn launch(
    lease: &Lease<'_>,
    options: &ShellOptions,
    elevation: Option<Elevation<'_>>,
    payload: &Payload,
) -> Result<Launched> {
    // sudo may insist on a terminal even for a file transfer.
    let mut launched = if options.tty && (payload.interactive || elevation.is_some()) {
        attach_terminal(lease, options, !payload.interactive).await?
    } else {
        let fork = ForkSpec::new(payload, elevation.is_some(), lease.upcoming_actions());
        Launched { shell: lease.shell(fork).await?, _other_ends: None }
    };
    if let Some(elevation) = elevation {
        elevate(lease, &mut launched.shell.process, elevation).await?;
    }
    Ok(launched)
}

/// Runs a stage that asks for nothing.
async fn pass(process: &mut Process, Stage { token, script }: Stage) -> Result<()> {
    process.write(script).await;
    Listener::new(&token).ready(process).await
}

async fn attach_terminal(
    lease: &Lease<'_>,
    options: &ShellOptions,
    hidden: bool,
) -> Result<Launched> {
    let mut plain = lease.shell(None).await?;
    let TerminalPlan { plain: stage, command } = TerminalPlan::new(options, hidden);
    let token = stage.token.clone();
    pass(&mut plain.process, stage).await?;
    let mut terminal = lease.spawn(&command, true).await?;
    Listener::new(&token).ready(&mut terminal).await?;
    pass(&mut plain.process, Stage { token, script: b"\n".into() }).await?;
    if !hidden {
        std::mem::swap(&mut plain.process.output, &mut terminal.output);
    }
    Ok(Launched { shell: plain, _other_ends: Some(terminal) })
}

/// The password is sent only after our own prompt, and only once.
async fn elevate(lease: &Lease<'_>, process: &mut Process, elevation: Elevation<'_>) -> Result<()> {
    let Elevation { user, shell } = elevation;
    let failed = |code, why: &str, hint: &str| {
        let msg = format!("{} cannot become {user}: {why}", shell.login);
        Err(Error::new(kind::ESCALATE, msg).code(code).hint(hint))
    };
    let refused = || {
        let hint = "check `sudo-password`; without one, the login password is used";
        failed("BAD_PASSWORD", "sudo refused the password", hint)
    };
    let Stage { token, script } = posix::elevate(elevation);
    process.write(script).await;
    let mut listener = Listener::new(&token);
    let mut answered = false;
    loop {
        match (listener.next(process).await, &shell.sudo_password) {
            (Heard::Ready, _) => return Ok(()),
            (Heard::Password, None) => {
                let hint = "pass --sudo-password-prompt, or set `sudo-password` in the inventory";
                return failed("NO_PASSWORD", "sudo wants a password, and none was given", hint);
            }
            (Heard::Password, Some(password)) => {
                let line = password.expose_secret().trim_end_matches(LINE_ENDS);
                // A second line would be read by the privileged shell, as a command.
                if answered || line.contains(LINE_ENDS) {
                    return refused();
                }
                process.write(format!("{line}\n")).await;
                answered = true;
            }
            (Heard::Nothing(Silence::Lost), _) => {
                lease.give_up_link().await;
                return Err(not_started(&Silence::Lost, ""));
            }
            (Heard::Nothing(silence), _) => {
                let said = listener.said[1].text().or(listener.said[0].text());
                // Where sudoers allows one try, there is no second prompt.
                if answered && said.as_ref().is_some_and(|it| it.contains("incorrect password")) {
                    return refused();
                }
                let hint = "check that sudo is installed and lets this login run `sh` as that \
                            user; if it requires a terminal, set `tty: true`";
                return failed("SUDO_DENIED", &said.unwrap_or_else(|| silence.to_string()), hint);
            }
        }
    }
}

enum Heard {
    Ready,
    Password,
    Nothing(Silence),
}

/// For a step that is known not to have started.
pub fn not_started(silence: &Silence, said: &str) -> Error {
    silence
        .nothing_ran(said)
        .hint("check that `ssh HOST sh` gives this user a shell, and that `tmpdir` is writable")
}

struct Listener {
    decoders: [Decoder; 2],
    said: [Tail; 2],
}

impl Listener {
    fn new(token: &str) -> Self {
        Self { decoders: [Decoder::new(token), Decoder::new(token)], said: Default::default() }
    }

    async fn ready(&mut self, process: &mut Process) -> Result<()> {
        match self.next(process).await {
            Heard::Nothing(silence) => Err(not_started(&silence, &Tail::join(&self.said))),
            Heard::Ready | Heard::Password => Ok(()),
        }
    }

    async fn next(&mut self, process: &mut Process) -> Heard {
        let mut exit = None;
        let listen = async {
            loop {
                for stream in [Stream::Stderr, Stream::Stdout].map(|stream| stream as usize) {
                    while let Some(frame) = self.decoders[stream].next_frame() {
                        match frame {
                            Frame::Mark(Mark::Ready) => return Some(Heard::Ready),
                            Frame::Mark(Mark::Password) => {
                                // What came before the prompt is sudo's lecture.
                                self.said = Default::default();
                                return Some(Heard::Password);
                            }
                            Frame::Mark(_) => {}
                            Frame::Data(bytes) => self.said[stream].push(&bytes),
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
        match (timeout(PATIENCE, listen).await, exit) {
            (Ok(Some(heard)), _) => heard,
            (_, Some(exit)) => Heard::Nothing(Silence::Ended(exit)),
            (Ok(None), None) => Heard::Nothing(Silence::Lost),
            (Err(_), None) => Heard::Nothing(Silence::Stalled(PATIENCE)),
        }
    }
}
