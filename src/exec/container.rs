//! Carries out `run_container`: runs `docker` on the workstation, and makes a result of its output.
//!
//! It is a step like a command, so its outcome is kept and can be collected. The container is a
//! child of the daemon and not of the step, and so has to be ended separately.

use super::capture::Capture;
use super::check_variable_name;
use super::failure::{CONTAINER_ERROR, not_ended};
use super::kept::UnresolvedReason;
use super::posix::{Runner, collect};
use super::session::Session;
use crate::model::{
    ActionKind, ContainerRun, Error, JsonMap, Result, Stream, TargetResult, UnknownReason, kind,
};
use crate::shell::posix;

/// How the names of the variables start that would change what `docker` itself does.
const CLIENT_VARIABLES: [&str; 4] = ["DOCKER_", "HOME", "LD_", "PATH"];

/// Fails unless Docker can give a container this variable without its value being an argument.
pub fn check_container_variable(name: &str, value: &str) -> Result<()> {
    let invalid = |msg: String, hint| Err(Error::new(kind::VALIDATION, msg).hint(hint));
    let is_forbidden = |c: char| c == '=' || c.is_whitespace() || c.is_control();
    if name.is_empty() || name.starts_with('#') || name.contains(is_forbidden) {
        let msg = format!("{name:?} cannot name an environment variable");
        return invalid(msg, "leave out spaces and `=`, and do not start with `#`");
    }
    let is_clients = CLIENT_VARIABLES
        .iter()
        .any(|it| if it.ends_with('_') { name.starts_with(it) } else { name == *it });
    if !posix::fits_env_file(name, value) && (is_clients || check_variable_name(name).is_err()) {
        let msg = format!("a container's variable named {name} must be one line, of under 60 KiB");
        return invalid(msg, "put the value on one line, or mount it as a file with `volumes`");
    }
    Ok(())
}

pub async fn run(session: &Session<'_>, container: &ContainerRun) -> Result<TargetResult> {
    let name = posix::container_name(session.kept.as_ref().map(|step| &step.files));
    let collected_step = session.kept.as_ref().filter(|step| step.is_being_collected());
    let activity = format!("run the container '{}'", container.image);
    let runner = Runner { session };
    let mut capture = Capture::new(session.executor, session.target, false);
    let mut exit = match collected_step {
        Some(step) => collect(session, step, &mut capture, None, &activity, false).await,
        None => {
            let payload = posix::run_container(container, &name);
            runner.run_step(payload, &mut capture, None, &activity, false).await
        }
    };
    if let Err(stop) = &exit
        && [kind::TIMEOUT, kind::CANCELLED].contains(&stop.kind)
        && let Err(obstacle) = runner.run_cleanup(&posix::end_container(container, &name)).await
    {
        exit = Err(not_ended(stop, obstacle));
    }
    if let Err(error) = &mut exit
        && error.kind == kind::OUTCOME_UNKNOWN
    {
        // To ask again would only give the same answer, so the operator has to decide.
        if let Some(step) = collected_step.filter(|step| !step.is_unresolved()) {
            let reason = format!("docker did not see the container {name} end");
            step.note_unresolved(UnresolvedReason::Unknown(reason));
        }
        let hint = format!("it may still be running; see `docker ps --all --filter name={name}`");
        *error = error.clone().hint(hint);
    }
    Ok(to_result(session, &container.image, capture, exit))
}

fn to_result(
    session: &Session,
    image: &str,
    mut capture: Capture,
    exit: Result<i64>,
) -> TargetResult {
    capture.finish();
    let stderr = capture.text(Stream::Stderr);
    let error = match &exit {
        Ok(0) => None,
        Ok(code) => Some(
            Error::new(kind::CONTAINER, format!("Error running container '{image}': {stderr}"))
                .code(CONTAINER_ERROR)
                .detail("exit_code", *code),
        ),
        Err(error) => Some(error.clone()),
    };
    let mut value = JsonMap::from_iter([
        ("stdout".into(), capture.text(Stream::Stdout).into()),
        ("stderr".into(), stderr.into()),
        ("exit_code".into(), exit.ok().into()),
    ]);
    value.extend(error.map(|error| ("_error".into(), error.to_json())));
    let object = Some(image.to_owned());
    let mut result = TargetResult::new(session.target, ActionKind::Container, object, value);
    for (field, stream) in [("stdout", Stream::Stdout), ("stderr", Stream::Stderr)] {
        if capture.is_cut(stream) {
            result.unknown.fields.insert(field.into(), UnknownReason::CutShort);
        }
    }
    TargetResult { truncated: capture.is_truncated(), ..result }
}
