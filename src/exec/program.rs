//! Commands, scripts and tasks on one target.

use secrecy::ExposeSecret;

use super::capture::Capture;
use super::session::{Session, load};
use crate::model::{
    ActionKind, Error, Hash, JsonMap, Result, Stream, TargetResult, Transport, kind,
};
use crate::shell::posix::{self, Invocation, Part, WorkFolder};
use crate::task::{Input, Printed, Program, Task, as_output, interpret, starts_like_json};

pub async fn command(
    session: &Session<'_>,
    text: &str,
    environment: &[(String, String)],
) -> Result<TargetResult> {
    // Bolt's rule: `sh` takes over from the login shell once variables or another user
    // are involved.
    let login_shell = session.over_ssh && session.elevation.is_none() && environment.is_empty();
    let payload = posix::command(text, environment, login_shell, session.shell.tty);
    let mut capture = Capture::new(session.executor, session.target, false);
    let exit = session.run(&payload, &mut capture, None, "run the command").await;
    shell_result(session, ActionKind::Command, text, capture, exit, None)
}

pub async fn script(
    session: &Session<'_>,
    name: &str,
    program: &Program,
    arguments: &[String],
    environment: &[(String, String)],
) -> Result<TargetResult> {
    let mut run = Invocation { arguments, environment, ..invocation(session, program) };
    run.interpreter.take_if(|_| !session.executor.settings.script_interpreter);
    let mut capture = Capture::new(session.executor, session.target, false);
    let exit =
        copy_and_run(session, &WorkFolder::new(session.shell), program, &run, &mut capture).await;
    let hint = exit.as_ref().ok().and_then(|code| start_hint(&run, *code));
    shell_result(session, ActionKind::Script, name, capture, exit, hint)
}

pub async fn task(
    session: &Session<'_>,
    task: &Task,
    arguments: &Hash,
    meta: &JsonMap,
    noop: bool,
) -> Result<TargetResult> {
    let implementation = task.implementation_for(session.target)?;
    let program = implementation.program.as_ref().map_err(Error::clone)?;
    let folder = WorkFolder::new(session.shell);

    // In the environment a null is the text `null`, which our own tasks could not tell
    // from a value.
    let given =
        arguments.iter().filter(|(_, value)| !(task.module.is_built_in() && value.is_null()));
    let mut all: JsonMap =
        given.map(|(name, value)| (name.clone(), value.to_clear_json())).collect();
    all.extend(meta.clone());
    all.insert("_task".into(), task.name.as_str().into());
    all.extend(noop.then(|| ("_noop".into(), true.into())));
    all.extend(
        implementation.has_installdir.then(|| ("_installdir".into(), folder.path.as_str().into())),
    );
    if let Transport::Remote(remote) = &session.target.transport {
        all.insert(
            "_target".into(),
            serde_json::from_str(remote.description.expose_secret()).unwrap_or_default(),
        );
    }
    let input = Input::encode(all, implementation.input_method)?;

    let run = Invocation {
        environment: &input.environment,
        stdin: input.stdin.as_deref(),
        ..invocation(session, program)
    };
    let mut capture = Capture::new(session.executor, session.target, true);
    let exit = copy_and_run(session, &folder, program, &run, &mut capture).await;
    capture.finish();
    let stderr = capture.text(Stream::Stderr);
    let printed = Printed {
        stdout: capture.bytes(Stream::Stdout),
        stderr: &stderr,
        cut_short: capture.is_cut(Stream::Stdout),
    };
    let value = match exit {
        Ok(code) => interpret(&printed, code, start_hint(&run, code)),
        Err(error) if !was_started(&error, &capture) => return Err(error),
        Err(error) => {
            let output = (!starts_like_json(printed.stdout))
                .then(|| ("_output".to_owned(), as_output(&capture.text(Stream::Stdout)).into()));
            output.into_iter().chain([("_error".into(), error.to_json())]).collect()
        }
    };
    let mut result =
        TargetResult::new(session.target, ActionKind::Task, Some(task.name.clone()), value);
    result.stderr = (!result.ok() && !stderr.is_empty()).then_some(stderr);
    Ok(TargetResult { noop, truncated: capture.is_truncated(), ..result })
}

fn invocation<'a>(session: &'a Session, program: &'a Program) -> Invocation<'a> {
    let interpreter =
        program.extension().and_then(|extension| session.shell.interpreters.get(extension));
    Invocation {
        path: &program.path,
        interpreter: interpreter.map(Vec::as_slice),
        fallback: &program.interpreter,
        arguments: &[],
        environment: &[],
        stdin: None,
    }
}

/// Shells report a missing interpreter as if the program itself were missing.
fn start_hint(run: &Invocation, exit_code: i64) -> Option<String> {
    let needed = run.interpreter.unwrap_or(run.fallback).join(" ");
    ([126, 127].contains(&exit_code) && !needed.is_empty())
        .then(|| format!("check that the target has `{needed}`, and every program that is called"))
}

/// One payload does it all, unless the files are large.
async fn copy_and_run(
    session: &Session<'_>,
    folder: &WorkFolder,
    program: &Program,
    run: &Invocation<'_>,
    capture: &mut Capture,
) -> Result<i64> {
    let doing = format!("copy {} to {}", program.path.display(), folder.path);
    let mut parts = posix::parts(&program.files);
    let mut last = parts.pop_if(|part| matches!(part, Part::Inline(_)));
    let mut staged = false;
    let exit = async {
        for mut part in parts {
            load(&mut part).await?;
            session
                .run(&posix::stage(folder, &part, !staged), &mut (), Some(folder), &doing)
                .await?;
            staged = true;
        }
        if let Some(part) = &mut last {
            load(part).await?;
        }
        let payload = posix::program(folder, last.as_ref(), !staged, run, session.shell.tty);
        session.run(&payload, capture, Some(folder), &doing).await
    }
    .await;
    // A step that may still be running keeps its folder, and removes it itself.
    if staged && exit.as_ref().is_err_and(|error| error.kind != kind::OUTCOME_UNKNOWN) {
        session.clear_up(&posix::remove(folder)).await;
    }
    exit
}

/// Whether a step that did not end normally got far enough to have an `object` and output.
fn was_started(error: &Error, capture: &Capture) -> bool {
    !capture.is_empty()
        || [kind::TIMEOUT, kind::CANCELLED, kind::OUTCOME_UNKNOWN].contains(&error.kind.as_str())
}

fn shell_result(
    session: &Session,
    action: ActionKind,
    object: &str,
    mut capture: Capture,
    exit: Result<i64>,
    hint: Option<String>,
) -> Result<TargetResult> {
    capture.finish();
    let (exit_code, error) = match exit {
        Ok(0) => (Some(0), None),
        Ok(code) => {
            let msg = format!("The {} failed with exit code {code}", action.name());
            (
                Some(code),
                Some(
                    Error::new(kind::COMMAND, msg)
                        .code("COMMAND_ERROR")
                        .detail("exit_code", code)
                        .hint_if(hint),
                ),
            )
        }
        Err(error) if was_started(&error, &capture) => (None, Some(error)),
        Err(error) => return Err(error),
    };
    let mut value = JsonMap::from_iter([
        ("stdout".into(), capture.text(Stream::Stdout).into()),
        ("stderr".into(), capture.text(Stream::Stderr).into()),
        ("merged_output".into(), capture.merged().into()),
        ("exit_code".into(), exit_code.into()),
    ]);
    value.extend(error.map(|error| ("_error".into(), error.to_json())));
    let result = TargetResult::new(session.target, action, Some(object.to_owned()), value);
    Ok(TargetResult { truncated: capture.is_truncated(), ..result })
}
