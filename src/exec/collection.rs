//! What a collector may conclude when it has found no exit code, in either dialect.

use std::time::Duration;

use super::failure::outcome_unknown;
use super::kept::{KeptStep, UnresolvedReason};
use crate::model::{Error, kind};
use crate::shell::{Absence, StopReason};

/// A target removes a record after 20 hours. Long before that, its absence ceases to prove anything.
const MAX_PROVABLE_AGE: Duration = Duration::from_secs(12 * 3600);

/// Why collecting has given no exit code.
pub enum CollectError {
    /// The step's outcome could not be found.
    Unresolved(UnresolvedReason),
    /// The step failed with this error, which its own link would have reported too.
    Step(Error),
}

impl CollectError {
    pub fn unknown(reason: impl Into<String>) -> Self {
        Self::Unresolved(UnresolvedReason::Unknown(reason.into()))
    }

    /// Classifies an error that kept the collecting payload from running, or from being followed.
    pub fn unreached(error: Error) -> Self {
        if error.kind == kind::CONNECT {
            Self::Unresolved(UnresolvedReason::LinkLost(error))
        } else {
            Self::unknown(&error.msg)
        }
    }

    /// Makes the error for a record that has no exit code, and no process left to write one.
    pub fn unfinished(uptime: Option<Duration>, age: Duration) -> Self {
        if uptime.is_some_and(|uptime| uptime < age) {
            Self::unknown("the target has rebooted, and the step had not ended by then")
        } else {
            Self::unknown("the shell that ran it was killed")
        }
    }

    /// Makes the error for a step of which only the exit code, and part of the output, are left.
    pub fn lost_output(exit_code: i64) -> Self {
        Self::unknown(format!(
            "it ended with exit code {exit_code}, but not all of its output was kept; the disk may \
             be full"
        ))
    }

    /// Makes the error for a task whose output was not kept to its end, which may hold an `_error`.
    pub fn cut_result() -> Self {
        Self::unknown(
            "it ended with exit code 0, but it printed more than --max-output lets the target keep",
        )
    }

    /// Decides what a missing record means. It proves that the step never started only if no record
    /// could have been lost.
    pub fn absent(absence: Absence, uptime: Option<Duration>, age: Duration) -> Self {
        Self::unknown(match (absence, uptime) {
            (Absence::LaterFormat, _) => "a later version of Volley has recorded it",
            (Absence::Foreign, _) => "its record belongs to another user",
            (Absence::Unwritable, _) => {
                "the target has no record of it, and `tmpdir` cannot be written"
            }
            (Absence::Removed, _) => "it has started, but its record is not in `tmpdir`",
            (_, Some(uptime)) if uptime < age => "the target has rebooted, and has no record of it",
            _ if age > MAX_PROVABLE_AGE => {
                "the target has no record of it, but one could have expired"
            }
            (Absence::PerSession, _) => {
                "the target has no record of it, but its `tmpdir` may not outlast a login"
            }
            (Absence::Unwitnessed, _) => {
                "the target has no record of it, and this user cannot write in ProgramData, which \
                 would show that none was lost"
            }
            (Absence::NeverStarted, Some(_)) => {
                return Self::Unresolved(UnresolvedReason::NeverStarted);
            }
            (Absence::NeverStarted | Absence::Unprovable, _) => {
                "the target has no record of it, and no /proc to show that none was lost"
            }
        })
    }

    /// Returns the error of the step's result, and notes on the step if it is unresolved.
    pub fn conclude(self, step: &KeptStep) -> Error {
        match self {
            Self::Step(error) => error,
            Self::Unresolved(unresolved) => {
                step.note_unresolved(unresolved);
                outcome_unknown("it could not be collected")
            }
        }
    }
}

/// Returns what a target is told about `stop`, which is the timeout or the interrupt.
pub fn stop_reason(stop: &Error) -> StopReason {
    if stop.kind == kind::TIMEOUT { StopReason::Timeout } else { StopReason::Interrupt }
}

/// Returns the timeout or the interrupt for which an earlier run ended a step.
pub fn earlier_stop(reason: StopReason) -> Error {
    let error = match reason {
        StopReason::Timeout => Error::new(kind::TIMEOUT, "its time limit was reached"),
        StopReason::Interrupt => Error::new(kind::CANCELLED, "the run was interrupted"),
    };
    error.hint("check the target's state before running again")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn absence_is_proof_only_on_a_target_that_has_been_up_all_along_and_not_for_ever() {
        let hours = |count: u64| Duration::from_secs(count * 3600);
        let is_proof = |absence, uptime, age| {
            let conclusion = CollectError::absent(absence, uptime, hours(age));
            matches!(conclusion, CollectError::Unresolved(UnresolvedReason::NeverStarted))
        };
        assert!(is_proof(Absence::NeverStarted, Some(hours(2)), 1));
        assert!(!is_proof(Absence::NeverStarted, Some(hours(1)), 2));
        assert!(!is_proof(Absence::NeverStarted, Some(hours(99)), 13));
        assert!(!is_proof(Absence::NeverStarted, None, 1));
        for absence in
            [Absence::Removed, Absence::PerSession, Absence::Foreign, Absence::Unwitnessed]
        {
            assert!(!is_proof(absence, Some(hours(2)), 1));
        }
    }
}
