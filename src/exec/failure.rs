//! The errors for failures of Volley's own part of a step, as opposed to the user's code. Each has
//! a hint.

use std::fmt::Display;
use std::io;
use std::path::Path;

use super::outcome::NoResponse;
use crate::model::{Error, describe_io, kind};

/// The issue code of a payload that has nowhere to keep its outcome, and so has run nothing.
pub const KEEP_ERROR: &str = "KEEP_ERROR";

/// Makes the error for a step that was sent, and may or may not have run.
pub fn outcome_unknown(why: impl Display) -> Error {
    Error::new(
        kind::OUTCOME_UNKNOWN,
        format!("The step was sent, but its outcome is unknown: {why}"),
    )
    .hint("it may have finished, or still be running; check the target before running it again")
}

/// Makes the error for a step that Volley has ended. `stop` is the timeout or the interrupt.
pub fn ended_part_way(stop: Error) -> Error {
    let advice = stop.hint.clone().unwrap_or_default();
    let hint =
        format!("{advice}; work that it had detached, such as a package transaction, goes on");
    stop.context("The step was ended part way").hint(hint)
}

/// Makes the error for a step that had to stop, but may still be running.
pub fn not_ended(stop: &Error, obstacle: Option<Error>) -> Error {
    let why = obstacle.map(|it| format!(". {}", it.msg)).unwrap_or_default();
    outcome_unknown(format!("{}, and the step could not be ended{why}", stop.msg))
}

/// The issue code of a transfer that has had no effect, and can be made again.
pub const TRANSFER_ERROR: &str = "TRANSFER_ERROR";

/// Makes the error for a transfer that broke off where it is known to have had no effect. `stop` is
/// the timeout or the interrupt if the target did not answer one of those, and otherwise how the
/// shell fell silent.
pub fn cut_short(activity: &str, stop: Result<Error, NoResponse>) -> Error {
    let (kind, why) = match &stop {
        Ok(stop) => (stop.kind.clone(), format!("{}, and the target does not answer", stop.msg)),
        Err(no_response) => (kind::TASK_FILE, no_response.to_string()),
    };
    Error::new(kind, format!("Cannot {activity}: {why}"))
        .code(TRANSFER_ERROR)
        .hint("nothing on the target was run or replaced; check the link to it, and run again")
}

pub fn was_cut_short(error: &Error) -> bool {
    error.issue_code.as_deref() == Some(TRANSFER_ERROR)
}

/// Splits what an upload script printed into the cause of its refusal and its own advice.
pub fn split_hint(printed: &str) -> Option<(&str, &str)> {
    printed.rsplit_once("\nhint: ")
}

/// Makes the error for a payload's `Marker::Failed`. `activity` completes "Cannot ...", and
/// `printed` is what the shell printed about the failure.
pub fn script_error(code: &str, activity: &str, printed: &str) -> Error {
    if let Some(error) = container_script_error(code, activity, printed) {
        return error;
    }
    let space = "check the free space and permissions there; scripts and tasks go to `tmpdir`";
    let (code, cause, hint) = match code {
        "TMPDIR_ERROR" => {
            ("TMPDIR_ERROR", printed, "set `tmpdir` to a folder that this user can write in")
        }
        "NOEXEC_ERROR" => (
            "TMPDIR_ERROR",
            "the temporary folder is mounted noexec",
            "set `tmpdir` to a folder from which programs may be run",
        ),
        "SHELL_ERROR" => (
            "SHELL_ERROR",
            "it contains a secret, which this login shell would show in its argument list",
            "pass the secret in a variable, with --env-var or `env_vars`; `sh` then runs the command",
        ),
        "SIZE_ERROR" => (
            "WRITE_ERROR",
            "the file changed size on the way",
            "run again once nothing is writing to it",
        ),
        "STALL_ERROR" => (
            TRANSFER_ERROR,
            "the target gave up waiting for the rest of a file",
            "check the link to it, and run again",
        ),
        "GONE_ERROR" => (
            "WRITE_ERROR",
            "its temporary folder was removed before all of it had arrived",
            "find what removes files there, and run again",
        ),
        "MV_ERROR" => {
            let usual = "the destination's folder must exist and be writable (see --run-as)";
            let (cause, hint) = split_hint(printed).unwrap_or((printed, usual));
            ("MV_ERROR", cause, hint)
        }
        "DOWNLOAD_ERROR" => (
            "DOWNLOAD_ERROR",
            printed,
            "check the path, and that this user may read it (see --run-as)",
        ),
        "MKDIR_ERROR" => ("MKDIR_ERROR", printed, space),
        "CHMOD_ERROR" => ("CHMOD_ERROR", printed, space),
        _ => ("WRITE_ERROR", printed, space),
    };
    Error::new(kind::TASK_FILE, format!("Cannot {activity}: {cause}")).code(code).hint(hint)
}

/// The issue code of a container that has failed, or could not be started.
pub const CONTAINER_ERROR: &str = "CONTAINER_ERROR";

/// Does the same as `script_error` for the codes that only the payload of `run_container` has.
fn container_script_error(code: &str, activity: &str, printed: &str) -> Option<Error> {
    let cannot = |kind, why: &str| Error::new(kind, format!("Cannot {activity}: {why}"));
    Some(match code {
        "NO_DOCKER" => cannot(kind::CONTAINER, "the program docker is not on PATH")
            .code(CONTAINER_ERROR)
            .hint("install docker on the machine that runs Volley"),
        "NO_DAEMON" => cannot(kind::CONTAINER, &format!("docker reaches no daemon:\n{printed}"))
            .code(CONTAINER_ERROR)
            .hint("check that Docker's daemon is running, and that `docker ps` works"),
        "VOLUME_ERROR" => cannot(kind::FILE, printed)
            .hint("make the volume's folder yourself, or choose one that you may make"),
        "CONTAINER_LOST" => outcome_unknown("docker did not see the container end"),
        _ => return None,
    })
}

pub fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::new(kind::TASK_FILE, format!("Cannot read {}: {}", path.display(), describe_io(error)))
        .code("READ_ERROR")
        .hint("the file changed or went away during the run; run again")
}
