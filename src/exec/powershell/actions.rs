//! Carries out each kind of action on a PowerShell target, as one payload.

use std::time::Duration;

use super::collect::collect;
use super::runner::run;
use crate::exec::action::Script;
use crate::exec::capture::Capture;
use crate::exec::outcome::{ProgramExit, Sink};
use crate::exec::session::Session;
use crate::model::{Dialect, FileEntry, JsonMap, Result};
use crate::shell::UploadSpec;
use crate::shell::powershell::{Arguments, KeepSpec, KeptNames, Payload, Placeholder, ProgramSpec};
use crate::task::{Implementation, Program};

/// How long the target may hold output back. Most steps print and then end, and this lets both
/// arrive in one reply.
const HOLD: Duration = Duration::from_secs(5);

pub async fn command(
    session: &Session<'_>,
    text: &str,
    environment: &[(String, String)],
    capture: &mut Capture,
) -> Result<ProgramExit> {
    let payload = program_spec(session, environment, &Placeholder::default()).command(text)?;
    run_step(session, &payload, capture, "run the command", false).await
}

pub async fn script(
    session: &Session<'_>,
    script: &Script,
    capture: &mut Capture,
) -> Result<ProgramExit> {
    let Script { program, arguments, named, environment, .. } = script;
    let arguments = if program.is_powershell() && !named.is_empty() {
        Arguments::Named(named)
    } else {
        Arguments::Listed(arguments)
    };
    let folder = Placeholder::default();
    let interpreter =
        interpreter(session, program).filter(|_| session.executor.settings.script_interpreter);
    let spec = program_spec(session, environment, &folder);
    copy_and_run(session, &spec, program, interpreter, &arguments, capture, false).await
}

pub async fn task(
    session: &Session<'_>,
    implementation: &Implementation,
    program: &Program,
    arguments: JsonMap,
    capture: &mut Capture,
) -> Result<ProgramExit> {
    let folder = Placeholder::default();
    let input = implementation.input(arguments, &folder.0, session.shell)?;
    let arguments = input.named.as_ref().map_or(Arguments::Listed(&[]), Arguments::Declared);
    let spec = ProgramSpec {
        stdin: input.stdin.as_deref(),
        ..program_spec(session, &input.environment, &folder)
    };
    let interpreter = interpreter(session, program);
    copy_and_run(session, &spec, program, interpreter, &arguments, capture, true).await
}

pub async fn upload(
    session: &Session<'_>,
    spec: &UploadSpec<'_>,
    files: &[FileEntry],
    sink: &mut dyn Sink,
) -> Result<()> {
    let activity = format!("upload to {}", spec.destination);
    run(session, &Payload::upload(spec, files), sink, &activity).await.map(drop)
}

pub async fn download(session: &Session<'_>, source: &str, sink: &mut dyn Sink) -> Result<()> {
    run(session, &Payload::download(source), sink, &format!("download {source}")).await.map(drop)
}

fn program_spec<'a>(
    session: &'a Session,
    environment: &'a [(String, String)],
    folder: &'a Placeholder,
) -> ProgramSpec<'a> {
    let hold = if session.executor.settings.stream { Duration::ZERO } else { HOLD };
    let keep = session.kept.as_ref().map(|step| KeepSpec {
        names: KeptNames::new(session.shell, &step.receipt),
        max_output: session.executor.settings.max_output,
    });
    ProgramSpec { shell: session.shell, environment, stdin: None, folder, hold, keep }
}

fn interpreter<'a>(session: &'a Session, program: &Program) -> Option<&'a [String]> {
    let extension = program.extension()?;
    let mut interpreters = session.shell.interpreters.iter();
    interpreters
        .find(|(it, _)| it.eq_ignore_ascii_case(extension))
        .map(|(_, words)| words.as_slice())
}

async fn copy_and_run(
    session: &Session<'_>,
    spec: &ProgramSpec<'_>,
    program: &Program,
    interpreter: Option<&[String]>,
    arguments: &Arguments<'_>,
    capture: &mut Capture,
    is_task: bool,
) -> Result<ProgramExit> {
    let path = program.path.to_string_lossy();
    let payload =
        spec.program(&path, program.files(Dialect::PowerShell), interpreter, arguments)?;
    run_step(session, &payload, capture, &format!("run {path}"), is_task).await
}

/// Runs the payload that has the user's code, or collects its outcome if it was sent earlier.
async fn run_step(
    session: &Session<'_>,
    payload: &Payload,
    capture: &mut Capture,
    activity: &str,
    is_task: bool,
) -> Result<ProgramExit> {
    let code = match &session.kept {
        Some(step) if step.is_being_collected() => {
            collect(session, step, capture, activity, is_task).await
        }
        Some(step) => {
            let code = run(session, payload, capture, activity).await;
            session.executor.outcome_stores.note_shown_lines(step, capture.live_lines());
            code
        }
        None => run(session, payload, capture, activity).await,
    };
    Ok(ProgramExit { code: code?, hint: None })
}
