//! Starts the Ruby process that has Puppet loaded, and has it fork workers.
//!
//! The process reads a socket that only Volley holds, and ends when that closes. So neither it nor
//! its temporary folder outlives Volley, even after a kill.

use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream as StdUnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::UnixStream;
use tokio::process::Command;
use tokio::sync::OnceCell;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tracing::debug;

use super::Worker;
use crate::model::{Error, Json, JsonMap, Result, describe_io, kind};

/// How long Ruby may take to load Puppet.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// The most bytes that are read of the server's greeting, and of its complaint if it fails.
const MAX_START_OUTPUT: u64 = 8 << 10;
/// The program on Ruby's command line. The rest comes on its input, as part of `SETUP`.
const BOOTSTRAP: &str =
    "require 'json'; SETUP = JSON.parse($stdin.gets); eval(SETUP['server'], binding, 'server.rb')";
/// The files that the server puts on its load path.
const LIBRARY: [(&str, &str); 9] = [
    ("bolt.rb", include_str!("lib/bolt.rb")),
    ("volley.rb", include_str!("lib/volley.rb")),
    ("volley/boltlib.rb", include_str!("lib/volley/boltlib.rb")),
    ("volley/compiler.rb", include_str!("lib/volley/compiler.rb")),
    ("volley/conversation.rb", include_str!("lib/volley/conversation.rb")),
    ("volley/functions.rb", include_str!("lib/volley/functions.rb")),
    ("volley/link.rb", include_str!("lib/volley/link.rb")),
    ("volley/rich_data.rb", include_str!("lib/volley/rich_data.rb")),
    ("volley/variables.rb", include_str!("lib/volley/variables.rb")),
];
const INSTALL_HINT: &str = "install the package openvox-agent or puppet-agent here; or set \
                            `puppet-ruby` in bolt-project.yaml to a Ruby that has the gem openvox \
                            or puppet";

/// What Puppet needs to know of the project.
pub struct ServerSettings {
    /// The Ruby to run, if one was found.
    pub ruby: Option<PathBuf>,
    pub project_name: Option<String>,
    pub project_root: PathBuf,
    pub modulepath: Vec<PathBuf>,
    pub hiera_config: Option<PathBuf>,
    pub trusted_external_command: Option<PathBuf>,
    /// The functions that Ruby must leave to Volley.
    pub plan_functions: Vec<&'static str>,
}

/// What a worker is for.
#[derive(Clone, Copy)]
pub enum Role {
    /// The worker compiles one catalog, so that nothing passes from one target to another.
    Compiler,
    /// The worker calls functions, one after another.
    Functions,
}

/// The Ruby server of one run. Its process is started when it is first needed.
pub struct Server {
    process: Arc<Process>,
    early_start: Mutex<JoinSet<()>>,
}

/// The part of a `Server` that a task can start ahead of need.
struct Process {
    settings: ServerSettings,
    /// The socket on which the process takes the sockets of its workers.
    control: OnceCell<Result<UnixStream>>,
}

impl Server {
    pub fn new(settings: ServerSettings) -> Self {
        let process = Arc::new(Process { settings, control: OnceCell::new() });
        Self { process, early_start: Mutex::default() }
    }

    /// Fails unless the workstation has a Ruby with Puppet. This does not load Puppet, and so is
    /// quick.
    pub async fn require_puppet(&self) -> Result<()> {
        let ruby = self.process.ruby()?;
        let mut probe = Command::new(ruby);
        probe.args(["-e", "exit Gem.find_files('puppet.rb').any?"]).kill_on_drop(true);
        probe.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        match timeout(START_TIMEOUT, probe.status()).await {
            Ok(Ok(status)) if status.success() => Ok(()),
            Ok(Ok(_)) => Err(no_puppet(format!("{} does not have it", ruby.display()))),
            Ok(Err(error)) => Err(cannot_start(ruby, &describe_io(&error))),
            Err(_) => Err(cannot_start(ruby, "it does not answer")),
        }
    }

    /// Starts the process in the background, for a compile that is going to follow.
    pub fn start_early(&self) {
        let mut tasks = self.early_start.lock().unwrap_or_else(PoisonError::into_inner);
        if tasks.is_empty() {
            let process = self.process.clone();
            tasks.spawn(async move { _ = process.control(Role::Compiler).await });
        }
    }

    /// Has the server fork a worker.
    pub async fn fork(&self, role: Role) -> Result<Worker> {
        let control = self.process.control(role).await?;
        let failed = |error: io::Error| {
            let msg = format!("Ruby on the workstation takes no work: {}", describe_io(&error));
            Error::new(kind::PARAMETERS, msg).hint("it may have been killed; resume the run")
        };
        let (mut ours, theirs) = socket_pair().map_err(failed)?;
        let role = match role {
            Role::Compiler => b"c",
            Role::Functions => b"f",
        };
        let pass_socket = || {
            let rights = [ControlMessage::ScmRights(&[theirs.as_raw_fd()])];
            let data = [IoSlice::new(role)];
            Ok(sendmsg::<()>(control.as_raw_fd(), &data, &rights, MsgFlags::empty(), None)?)
        };
        control.async_io(Interest::WRITABLE, pass_socket).await.map_err(failed)?;
        drop(theirs);
        // The worker sends one byte once it exists. The server may be warming up until then.
        let greeting = timeout(START_TIMEOUT, ours.read_u8()).await;
        greeting.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())).map_err(failed)?;
        Ok(Worker::new(ours))
    }
}

impl Process {
    fn ruby(&self) -> Result<&Path> {
        self.settings.ruby.as_deref().ok_or_else(|| no_puppet("none was found".into()))
    }

    /// Returns the socket of the running process. `first_role` is what to prepare for, if this is
    /// the call that starts it.
    async fn control(&self, first_role: Role) -> Result<&UnixStream> {
        self.control.get_or_init(|| self.start(first_role)).await.as_ref().map_err(Error::clone)
    }

    async fn start(&self, first_role: Role) -> Result<UnixStream> {
        let ruby = self.ruby()?;
        let started = Instant::now();
        let failed = |error: io::Error| cannot_start(ruby, &describe_io(&error));
        let (mut control, input) = socket_pair().map_err(failed)?;
        // In a process group of its own, Ruby does not get the terminal's Ctrl-C.
        let mut child = Command::new(ruby)
            .args(["-E", "UTF-8", "-e", BOOTSTRAP])
            .stdin(input)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()
            .map_err(failed)?;
        let mut greeting = String::new();
        let mut complaint = Vec::new();
        let stderr = child.stderr.take();
        let greet = async {
            control.write_all(format!("{}\n", self.setup(first_role)).as_bytes()).await?;
            BufReader::new((&mut control).take(MAX_START_OUTPUT)).read_line(&mut greeting).await
        };
        // The server closes its standard error once it is ready. Warnings must not fill the pipe.
        let listen = async {
            let Some(mut stderr) = stderr else { return Ok(0) };
            (&mut stderr).take(MAX_START_OUTPUT).read_to_end(&mut complaint).await?;
            tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await
        };
        let has_timed_out =
            timeout(START_TIMEOUT, async { tokio::join!(greet, listen) }).await.is_err();
        match serde_json::from_str::<Json>(&greeting) {
            Ok(greeting) => {
                let (version, duration) = (&greeting["puppet"], started.elapsed());
                debug!("{} has loaded Puppet {version} in {duration:.3?}", ruby.display());
                Ok(control)
            }
            Err(_) if has_timed_out => {
                let _ = child.start_kill();
                Err(cannot_start(ruby, "it does not answer"))
            }
            Err(_) => {
                let complaint = String::from_utf8_lossy(&complaint);
                Err(cannot_start(ruby, complaint.lines().next().unwrap_or("it has ended")))
            }
        }
    }

    /// Returns the first line of the server's input.
    fn setup(&self, first_role: Role) -> Json {
        let settings = &self.settings;
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        json!({
            "server": include_str!("server.rb"),
            "files": JsonMap::from_iter(LIBRARY.map(|(name, code)| (name.into(), code.into()))),
            "will_compile": matches!(first_role, Role::Compiler),
            "project": {"name": settings.project_name, "path": text(&settings.project_root)},
            "modulepath": Vec::from_iter(settings.modulepath.iter().map(text)),
            "hiera_config": settings.hiera_config.as_ref().map(text),
            "trusted_external_command": settings.trusted_external_command.as_ref().map(text),
            "plan_functions": settings.plan_functions,
        })
    }
}

/// Returns two connected sockets: Volley's, and one for Ruby.
fn socket_pair() -> io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = StdUnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs.into()))
}

fn no_puppet(reason: String) -> Error {
    let msg = format!("this needs Puppet on the workstation, and {reason}");
    Error::new(kind::NO_PUPPET, msg).hint(INSTALL_HINT)
}

fn cannot_start(ruby: &Path, reason: &str) -> Error {
    no_puppet(format!("{} cannot load it: {reason}", ruby.display()))
}
