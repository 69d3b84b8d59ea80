//! What is asked of the operating system: who and where we are, limits, threads and signals.

use std::path::PathBuf;

use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};
use nix::sys::signal::{SigHandler, Signal};
use nix::unistd::{User, geteuid, gethostname};
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::exec::RunContext;
use crate::model::{Error, Event, Result, Workstation, describe_io, kind};

/// The limit on open files to ask for. It is enough for one connection each to the largest fleet,
/// and still kind to local programs. macOS may refuse more than its OPEN_MAX, whatever the hard
/// limit is.
const WANTED_OPEN_FILES: rlim_t = if cfg!(target_os = "macos") { 10_240 } else { 65_536 };
const USUAL_OPEN_FILES: rlim_t = 1024;

/// Returns the user, the folders and the environment of this process.
pub fn workstation() -> Result<Workstation> {
    let cwd = std::env::current_dir().map_err(|error| {
        Error::new(
            kind::FILE,
            format!("cannot find the working directory: {}", describe_io(&error)),
        )
        .hint("change to a folder that exists")
    })?;
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let mut workstation =
        Workstation { cwd, home: PathBuf::new(), user: String::new(), env: variables.collect() };
    let (user, home) =
        User::from_uid(geteuid()).ok().flatten().map(|user| (user.name, user.dir)).unzip();
    workstation.user =
        user.or(workstation.var("USER").map(str::to_owned)).unwrap_or(geteuid().to_string());
    workstation.home = workstation.var("HOME").map(PathBuf::from).or(home).unwrap_or("/".into());
    Ok(workstation)
}

pub fn host_name() -> String {
    gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

/// Returns `user@host`, by which other operators and workers know a run.
pub fn operator(workstation: &Workstation) -> String {
    format!("{}@{}", workstation.user, host_name())
}

pub fn runtime() -> Result<Runtime> {
    Runtime::new().map_err(|error| {
        Error::new(kind::GENERIC, format!("cannot start: {}", describe_io(&error)))
            .hint("check this machine's limits on processes and open files")
    })
}

/// Raises the soft limit as far as is wanted and allowed, and returns it.
pub fn raise_open_file_limit() -> usize {
    let limits =
        || getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((USUAL_OPEN_FILES, USUAL_OPEN_FILES));
    let (soft, hard) = limits();
    let wanted = hard.min(WANTED_OPEN_FILES);
    if wanted > soft {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, wanted, hard);
    }
    // FreeBSD grants less than was asked for without a word, so the limit is read again.
    usize::try_from(limits().0).unwrap_or(usize::MAX)
}

/// Passes Ctrl-C, SIGTERM and a hang-up to the run for as long as the returned tasks are kept.
pub fn forward_signals(run: &RunContext) -> JoinSet<()> {
    // With this signal caught, a file that has met its size limit fails like one on a full disk.
    let _ = signal(SignalKind::from_raw(Signal::SIGXFSZ as i32));
    let hang_up = (!ignore_hang_ups()).then(SignalKind::hangup);
    let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hang_up);
    let forward = |kind| {
        let run = run.clone();
        let mut signal = signal(kind).ok()?;
        Some(async move {
            while signal.recv().await.is_some() {
                // A terminal that closes sends several, and none of them asks to end any work.
                if Some(kind) != hang_up || !run.interrupt.is_stopping() {
                    let ending = run.interrupt.request();
                    run.events.emit(Event::Interrupted { ending });
                }
            }
        })
    };
    kinds.filter_map(forward).collect()
}

/// Ignores SIGHUP. Returns whether it was ignored already, as under `nohup`.
#[expect(unsafe_code, reason = "there is no safe way to learn how a signal is handled")]
fn ignore_hang_ups() -> bool {
    // SAFETY: no function is installed as a handler, and the one that is returned is not called.
    let before = unsafe { nix::sys::signal::signal(Signal::SIGHUP, SigHandler::SigIgn) };
    matches!(before, Ok(SigHandler::SigIgn))
}
