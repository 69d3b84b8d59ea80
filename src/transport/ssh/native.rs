//! Implements `native-ssh`, in which each process is one run of the ssh program. The runs share one
//! login through a control socket, if the program makes one.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use tokio::process::Command;
use tokio::time::timeout;
use tracing::debug;

use super::failure::Failure;
use super::proxy::program_name;
use super::{Client, MIN_LOGIN_TIMEOUT};
use crate::model::{
    Asking, NativeSsh, Result, SshOptions, SshServer, Target, describe_io, random_token,
};
use crate::transport::local::{self, start_in_new_session};
use crate::transport::output_tail::OutputTail;
use crate::transport::{Process, SpawnError};

/// The exit code with which ssh reports a failure of its own.
const SSH_FAILED: i32 = 255;
/// The extra time that a login gets when ssh may ask the operator questions.
const TYPING_TIMEOUT: Duration = Duration::from_secs(120);
/// These undo settings that ssh_config may have for interactive sessions, and that would break a
/// step.
const OVERRIDES: [&str; 3] = ["RemoteCommand=none", "ClearAllForwardings=yes", "EscapeChar=none"];

/// A target that the ssh program has logged in to.
pub struct NativeConnection {
    command: Vec<String>,
    destination: String,
    socket: Option<ControlSocket>,
    close_timeout: Duration,
}

/// The path of ssh's control socket, in a private folder that is removed when this is dropped.
struct ControlSocket(PathBuf);

impl Client {
    pub async fn connect_natively(
        &self,
        target: &Target,
        options: &SshOptions,
        ssh: &NativeSsh,
    ) -> Result<NativeConnection> {
        let server = &options.server;
        let mut native = NativeConnection::new(options, ssh);
        let limit = server.connect_timeout + MIN_LOGIN_TIMEOUT;
        let outcome = match server.credentials.asking {
            _ if server.host.is_empty() => Err(Failure::NoHost),
            Asking::Anything => {
                self.operator.lend_terminal(native.log_in(limit + TYPING_TIMEOUT, true)).await
            }
            _ => native.log_in(limit, false).await,
        };
        native.socket.take_if(|socket| !socket.0.exists());
        if let Err(failure) = outcome {
            debug!("cannot connect: {}", failure.for_log());
            // A login that was given no shell would stay open behind its socket.
            native.close().await;
            return Err(failure.into_error(target, server));
        }
        Ok(native)
    }
}

impl NativeConnection {
    fn new(options: &SshOptions, ssh: &NativeSsh) -> Self {
        let SshServer { connect_timeout, keepalive, .. } = options.server;
        let socket = (!ssh.has_control_path).then(ControlSocket::new).flatten();
        let mut settings = Vec::from(OVERRIDES.map(String::from));
        settings.push(format!("ConnectTimeout={}", connect_timeout.as_secs()));
        settings.push(format!("ServerAliveInterval={}", keepalive.0.as_secs()));
        if let Some(ControlSocket(path)) = &socket {
            settings.push(format!("ControlPath={}", path.display()));
            // If Volley is killed, the login that is left ends by itself.
            settings.extend(["ControlMaster=auto".into(), "ControlPersist=120".into()]);
        }
        let settings = settings.into_iter().flat_map(|setting| ["-o".into(), setting]);
        Self {
            command: ssh.command.iter().cloned().chain(settings).collect(),
            destination: ssh.destination.clone(),
            socket,
            close_timeout: options.disconnect_timeout,
        }
    }

    fn ssh(&self, flags: &[&str]) -> Command {
        let mut words = self.command.iter();
        let mut command = Command::new(words.next().map_or("ssh", String::as_str));
        command.args(words).args(flags).arg(&self.destination).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    /// Runs `exit` on the target, which checks the login and leaves it open behind the control
    /// socket.
    async fn log_in(&self, limit: Duration, on_terminal: bool) -> Result<(), Failure> {
        // At a lower level, ssh leaves out what the server says.
        let mut command = self.ssh(&["-o", "LogLevel=INFO", "-T"]);
        command.arg("exit").stdout(Stdio::piped()).stderr(Stdio::piped());
        if !on_terminal {
            start_in_new_session(&mut command);
        }
        let program = self.command.first().map_or("ssh", String::as_str);
        debug!("connecting to {} with the program {}", self.destination, program_name(program));
        let started = Instant::now();
        let failed = |problem: String, printed| Failure::Native {
            problem: format!("{program} {problem}"),
            printed,
        };
        let mut child =
            command.spawn().map_err(|it| failed("did not start".into(), describe_io(&it)))?;
        let mut stderr = OutputTail::of(child.stderr.take());
        // A shell of nologin gives its reason on standard output.
        let mut output = OutputTail::of(child.stdout.take());
        let ended = timeout(limit, child.wait()).await;
        if let Ok(Ok(status)) = &ended {
            debug!("the ssh program's login ended with {status} ({:.1?})", started.elapsed());
        }
        let problem = match ended {
            Ok(Ok(status)) if status.success() => return Ok(()),
            Ok(Ok(status)) if let Some(code) = status.code().filter(|it| *it != SSH_FAILED) => {
                format!("got no shell, and ended with exit code {code}")
            }
            Ok(_) => "failed".into(),
            Err(_) => format!("did not log in within {} s", limit.as_secs()),
        };
        let (stderr, output) = tokio::join!(stderr.text(), output.text());
        Err(failed(problem, format!("{stderr}\n{output}").trim().into()))
    }

    pub fn spawn(&self, script: &[u8], terminal: bool) -> Result<Process, SpawnError> {
        if self
            .socket
            .as_ref()
            .is_some_and(|it| std::os::unix::net::UnixStream::connect(&it.0).is_err())
        {
            return Err(SpawnError::Disconnected);
        }
        let mut command = self.ssh(&["-o", "LogLevel=ERROR", if terminal { "-tt" } else { "-T" }]);
        command.arg(OsStr::from_bytes(script));
        // When ssh itself fails or is killed, nothing is known of the process.
        local::start(command, |status| status.code().is_some_and(|code| code != SSH_FAILED))
    }

    pub async fn close(&self) {
        if self.socket.is_some() {
            let _ = timeout(self.close_timeout, self.ssh(&["-O", "exit"]).status()).await;
        }
    }
}

impl ControlSocket {
    /// Makes the folder in /tmp, since `$TMPDIR` can be too long for a socket's name.
    fn new() -> Option<Self> {
        let folder = Path::new("/tmp").join(format!("volley-ssh-{}", random_token()));
        DirBuilder::new().mode(0o700).create(&folder).ok()?;
        Some(Self(folder.join("s")))
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
        let _ = self.0.parent().map(fs::remove_dir);
    }
}
