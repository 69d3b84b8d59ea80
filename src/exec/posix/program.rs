//! Commands, scripts and tasks on a POSIX target.

use super::collect::collect;
use super::runner::{Runner, load};
use crate::exec::action::Script;
use crate::exec::capture::Capture;
use crate::exec::failure::was_cut_short;
use crate::exec::kept::KeptStep;
use crate::exec::outcome::ProgramExit;
use crate::exec::session::Session;
use crate::model::secret::Scope;
use crate::model::{Dialect, FileEntry, JsonMap, Result, kind};
use crate::shell::posix::{self, CommandSpec, Part, ProgramOrigin, ProgramSpec, WorkFolder};
use crate::task::{Implementation, Program};

/// What is sent to run a task.
pub struct TaskProgram<'a> {
    pub implementation: &'a Implementation,
    pub program: &'a Program,
    pub origin: ProgramOrigin,
    /// The files that this step sends beside the program's own.
    pub files: &'a [FileEntry],
}

pub async fn command(
    session: &Session<'_>,
    text: &str,
    environment: &[(String, String)],
    capture: &mut Capture,
) -> Result<ProgramExit> {
    // Bolt's rule: `sh` takes over from the login shell once variables or another user
    // are involved.
    let login_shell =
        session.capabilities.uses_login_shell && session.run_as.is_none() && environment.is_empty();
    let activity = "run the command";
    let code = match collecting(session) {
        Some(step) => collect(session, step, capture, None, activity, false).await?,
        None => {
            let is_secret = session.executor.events.secrets().current().is_in(text, Scope::Text);
            let shell_command = &session.shell.shell_command;
            let spec = CommandSpec { text, environment, login_shell, is_secret, shell_command };
            let payload = posix::command(&spec, session.shell.tty);
            Runner { session }.run_step(payload, capture, None, activity, false).await?
        }
    };
    Ok(ProgramExit { code, hint: None })
}

pub async fn script(
    session: &Session<'_>,
    script: &Script,
    capture: &mut Capture,
) -> Result<ProgramExit> {
    let Script { program, arguments, environment, .. } = script;
    let mut spec = ProgramSpec { arguments, environment, ..program_spec(session, program) };
    spec.interpreter.take_if(|_| !session.executor.settings.script_interpreter);
    copy_and_run(session, &work_folder(session), program, &spec, capture, false).await
}

pub async fn task(
    session: &Session<'_>,
    task: TaskProgram<'_>,
    arguments: JsonMap,
    capture: &mut Capture,
) -> Result<ProgramExit> {
    let TaskProgram { implementation, program, origin, files } = task;
    let folder = work_folder(session);
    let input = implementation.input(arguments, &folder.path, session.shell)?;
    let spec = ProgramSpec {
        origin,
        environment: &input.environment,
        stdin: input.stdin.as_deref(),
        ..program_spec(session, program)
    };
    copy_and_run(session, &folder, &program.with_files(files), &spec, capture, true).await
}

/// Returns the step if it has been sent before, and only its outcome is wanted.
fn collecting<'a>(session: &'a Session) -> Option<&'a KeptStep> {
    session.kept.as_ref().filter(|step| step.is_being_collected())
}

fn work_folder(session: &Session) -> WorkFolder {
    WorkFolder::new(session.shell, session.kept.as_ref().map(|step| &step.files))
}

fn program_spec<'a>(session: &'a Session, program: &'a Program) -> ProgramSpec<'a> {
    let interpreter =
        program.extension().and_then(|extension| session.shell.interpreters.get(extension));
    ProgramSpec {
        path: &program.path,
        origin: ProgramOrigin::User,
        own_files: program.files(Dialect::Posix).len(),
        interpreter: interpreter.map(Vec::as_slice),
        fallback: &program.interpreter,
        arguments: &[],
        environment: &[],
        stdin: None,
        shell_command: &session.shell.shell_command,
    }
}

/// Returns a hint if the exit code may mean that the interpreter is missing. Shells report that as
/// if the program itself were.
fn start_hint(spec: &ProgramSpec, exit_code: i64) -> Option<String> {
    let needed = spec.interpreter.unwrap_or(spec.fallback).join(" ");
    ([126, 127].contains(&exit_code) && !needed.is_empty())
        .then(|| format!("check that the target has `{needed}`, and every program that is called"))
}

/// Copies a program to its work folder and runs it. One payload does both, unless the files are
/// large.
async fn copy_and_run(
    session: &Session<'_>,
    folder: &WorkFolder,
    program: &Program,
    spec: &ProgramSpec<'_>,
    capture: &mut Capture,
    is_task: bool,
) -> Result<ProgramExit> {
    let runner = Runner { session };
    let activity = format!("copy {} to {}", program.path.display(), folder.path);
    let exited = |code| ProgramExit { code, hint: start_hint(spec, code) };
    if let Some(step) = collecting(session) {
        return collect(session, step, capture, Some(folder), &activity, is_task).await.map(exited);
    }
    let files = program.files(Dialect::Posix);
    let mut parts = posix::parts(&files);
    let mut last = parts.pop_if(|part| matches!(part, Part::Inline(_)));
    let mut staged = false;
    let exit = async {
        for mut part in parts {
            load(&mut part).await?;
            runner
                .run(&posix::stage(folder, &part, !staged), &mut (), Some(folder), &activity)
                .await?;
            staged = true;
        }
        if let Some(part) = &mut last {
            load(part).await?;
        }
        let payload = posix::program(folder, last.as_ref(), !staged, spec, session.shell.tty);
        runner.run_step(payload, capture, Some(folder), &activity, is_task).await
    }
    .await;
    // A step that may still be running keeps its folder, and removes it itself. A folder with a
    // fixed name is ours only once the target has said so.
    if let Err(error) = &exit
        && folder.cleanup
        && error.kind != kind::OUTCOME_UNKNOWN
        && (staged || was_cut_short(error) && session.shell.script_dir.is_none())
    {
        runner.clean_up(&posix::remove(folder), &folder.path).await;
    }
    exit.map(exited)
}
