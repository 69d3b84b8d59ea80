//! Runs commands, scripts and tasks on one target in its dialect, and makes results of their
//! output.

use secrecy::ExposeSecret;

use super::action::Script;
use super::apply::explain_missing_puppet;
use super::capture::Capture;
use super::outcome::ProgramExit;
use super::session::Session;
use super::{COPY_TASKS, posix, powershell};
use crate::model::{
    ActionKind, DerivedField, Dialect, Error, FileEntry, Hash, Json, JsonMap, Result, Stream,
    TargetResult, Transport, UnknownReason, Warning, kind,
};
use crate::shell::posix::ProgramOrigin;
use crate::task::{Task, TaskOutput, as_output, garbled_at, interpret, starts_like_json};

pub async fn command(
    session: &Session<'_>,
    text: &str,
    environment: &[(String, String)],
) -> Result<TargetResult> {
    let mut capture = Capture::new(session.executor, session.target, false);
    let exit = match session.shell.dialect {
        Dialect::Posix => posix::command(session, text, environment, &mut capture).await,
        Dialect::PowerShell => powershell::command(session, text, environment, &mut capture).await,
    };
    shell_result(session, ActionKind::Command, text, capture, exit)
}

pub async fn script(session: &Session<'_>, script: &Script) -> Result<TargetResult> {
    let mut capture = Capture::new(session.executor, session.target, false);
    let exit = match session.shell.dialect {
        Dialect::Posix => posix::script(session, script, &mut capture).await,
        Dialect::PowerShell => powershell::script(session, script, &mut capture).await,
    };
    shell_result(session, ActionKind::Script, &script.name, capture, exit)
}

/// Runs a task, which is sent with `files` beside its own.
pub async fn task(
    session: &Session<'_>,
    task: &Task,
    arguments: &Hash,
    meta: &JsonMap,
    noop: bool,
    files: &[FileEntry],
) -> Result<TargetResult> {
    let implementation = task.implementation_for(session.target)?;

    // In the environment a null is the text `null`, which our own tasks could not tell
    // from a value.
    let given =
        arguments.iter().filter(|(_, value)| !(task.module.is_built_in() && value.is_null()));
    let mut all: JsonMap =
        given.map(|(name, value)| (name.clone(), value.to_clear_json())).collect();
    all.extend(meta.clone());
    all.insert("_task".into(), task.name.as_str().into());
    all.extend(noop.then(|| ("_noop".into(), true.into())));
    if let Transport::Remote(remote) = &session.target.transport {
        all.insert(
            "_target".into(),
            serde_json::from_str(remote.description.expose_secret()).unwrap_or_default(),
        );
    }

    let mut capture = Capture::new(session.executor, session.target, true);
    let exit = start_task(session, task, all, files, &mut capture).await;
    capture.finish();
    let stderr = capture.text(Stream::Stderr);
    let printed = TaskOutput {
        stdout: capture.bytes(Stream::Stdout),
        stderr: &stderr,
        max_output: session.executor.settings.max_output,
        cut_short: capture.is_cut(Stream::Stdout),
        dropped: capture.dropped_traces(),
    };
    let mut value = match exit {
        Ok(ProgramExit { code, hint }) => {
            // Ruby and sh name the helper's path, and Python only its file, `task_helper`.
            let helper = stderr.contains("_helper").then(|| implementation.unsent_helper());
            interpret(&printed, code, hint.or(helper.flatten().map(|(_, hint)| hint)))
        }
        Err(error) if !was_started(&error, &capture) => return Err(error),
        Err(error) => {
            let output = (!starts_like_json(printed.stdout))
                .then(|| ("_output".to_owned(), as_output(&capture.text(Stream::Stdout)).into()));
            output.into_iter().chain([("_error".into(), error.to_json())]).collect()
        }
    };
    explain_missing_puppet(task, &session.target.name, &mut value);
    let mut result =
        TargetResult::new(session.target, ActionKind::Task, Some(task.name.clone()), value);
    if result.message().is_some()
        && let Some((line, column)) = garbled_at(&printed)
    {
        result.unknown.fields.insert("changed".into(), UnknownReason::Garbled);
        let msg = format!(
            "task {}: its output is not one JSON object (line {line}, column {column}), so it is \
             taken as text, and whether it changed anything is not known",
            task.name
        );
        session.executor.events.warn(Warning::new("garbled_result", msg));
    }
    if printed.cut_short && result.message().is_some() {
        result.unknown.fields.insert("_output".into(), UnknownReason::CutShort);
    }
    result.stderr = (!result.ok() && !stderr.is_empty()).then_some(stderr);
    Ok(TargetResult { noop, truncated: capture.is_truncated(), ..result })
}

/// Runs a task with exactly these arguments, and leaves its output in `capture`.
pub async fn start_task(
    session: &Session<'_>,
    task: &Task,
    arguments: JsonMap,
    files: &[FileEntry],
    capture: &mut Capture,
) -> Result<ProgramExit> {
    let implementation = task.implementation_for(session.target)?;
    let program = implementation.program.as_ref().map_err(Error::clone)?;
    match session.shell.dialect {
        Dialect::Posix => {
            let task =
                posix::TaskProgram { implementation, program, origin: origin_of(task), files };
            posix::task(session, task, arguments, capture).await
        }
        Dialect::PowerShell => {
            let program = &program.with_files(files);
            powershell::task(session, implementation, program, arguments, capture).await
        }
    }
}

fn origin_of(task: &Task) -> ProgramOrigin {
    let [survey, _] = COPY_TASKS;
    if !task.module.is_built_in() {
        ProgramOrigin::User
    } else if task.name == survey {
        ProgramOrigin::Survey
    } else {
        ProgramOrigin::BuiltIn
    }
}

/// Returns whether a step that did not end normally got far enough to have an `object` and output.
fn was_started(error: &Error, capture: &Capture) -> bool {
    !capture.is_empty()
        || [kind::TIMEOUT, kind::CANCELLED, kind::OUTCOME_UNKNOWN].contains(&error.kind)
}

/// Makes the result of a command or a script.
fn shell_result(
    session: &Session,
    action: ActionKind,
    object: &str,
    mut capture: Capture,
    exit: Result<ProgramExit>,
) -> Result<TargetResult> {
    capture.finish();
    let (exit_code, error) = match exit {
        Ok(ProgramExit { code: 0, .. }) => (Some(0), None),
        Ok(ProgramExit { code, hint }) => {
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
    let truncated = capture.is_truncated();
    let cut_fields = [
        ("stdout", capture.is_cut(Stream::Stdout)),
        ("stderr", capture.is_cut(Stream::Stderr)),
        ("merged_output", truncated),
    ];
    let ([stdout, stderr], runs) = capture.into_texts();
    let mut value = JsonMap::from_iter([
        ("stdout".into(), stdout.into()),
        ("stderr".into(), stderr.into()),
        ("merged_output".into(), Json::Null),
        ("exit_code".into(), exit_code.into()),
    ]);
    value.extend(error.map(|error| ("_error".into(), error.to_json())));
    let mut result = TargetResult::new(session.target, action, Some(object.to_owned()), value);
    result.set_derived(DerivedField::MergedOutput(runs));
    for (name, _) in cut_fields.into_iter().filter(|(_, is_cut)| *is_cut) {
        result.unknown.fields.insert(name.into(), UnknownReason::CutShort);
    }
    Ok(TargetResult { truncated, ..result })
}
