//! Records what a Ruby function says in the journal, and decides what a resume does with its call.
//!
//! A call is recorded in pieces, as observations under its path. A piece holds the messages up to one
//! that asks the plan to act, or up to the last. That Ruby is running is on the disk before it runs.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::fiber::{Fiber, end_of_rehearsal};
use crate::dispatch::{Mode, RolloutTarget};
use crate::journal::is_storable;
use crate::model::{Error, Json, Result, StepPath, kind};
use crate::ruby::Message;

/// The most bytes of messages in one piece.
const MAX_PIECE: usize = 2 << 20;

/// How far a call had got when a piece was written. Journals store these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CallState {
    /// Ruby was running, so what it did is not known.
    Running,
    /// Ruby was waiting for the plan.
    Waiting,
    Ended,
    Failed,
}

/// One piece of a call as the journal holds it, or all the pieces joined.
#[derive(Clone, Deserialize, Serialize)]
pub struct RecordedCall {
    state: CallState,
    /// A hash of the arguments, with their secrets masked.
    arguments: String,
    /// This is `None` if the messages held a secret, or were too large.
    messages: Option<Vec<Message>>,
}

/// What is done with a call.
pub enum Resumption {
    Run,
    /// The plan is given these messages. If they do not end the call, this pass ends with them.
    Replay(Vec<Message>),
}

/// All that decides what is done with a call that is in the journal.
#[derive(Clone, Copy, Default)]
struct Circumstances {
    is_rehearsal: bool,
    /// Whether the call is in a turn that sends nothing.
    is_replaying: bool,
    has_other_arguments: bool,
    was_caught: bool,
    retries_unknown: bool,
    accepts_changes: bool,
}

/// Writes the pieces of one call.
pub struct CallRecorder<'a, 'run> {
    fiber: &'a Fiber<'run>,
    name: &'a str,
    path: StepPath,
    arguments: String,
    is_recording: bool,
    /// The number of the piece that is being filled, and the index of its first message.
    piece: usize,
    piece_start: usize,
    messages: Vec<Message>,
}

impl<'a, 'run> CallRecorder<'a, 'run> {
    /// `arguments` are encoded as they are for Ruby.
    pub fn new(fiber: &'a Fiber<'run>, name: &'a str, arguments: &Json) -> Self {
        let masked = fiber.run.dispatcher.events.secrets().current().scrub_json(arguments);
        Self {
            fiber,
            name,
            path: fiber.next_observation_path(name),
            arguments: hex::encode(&Sha256::digest(masked.to_string())[..16]),
            is_recording: true,
            piece: 0,
            piece_start: 0,
            messages: Vec::new(),
        }
    }

    /// Says whether the function is to run. Fails if only the operator can decide that.
    pub fn resumption(&mut self) -> Result<Resumption> {
        let dispatcher = self.fiber.run.dispatcher;
        let circumstances = Circumstances {
            is_rehearsal: dispatcher.mode() == Mode::Rehearsal,
            is_replaying: self.fiber.context.turn.is_some_and(RolloutTarget::is_replaying),
            has_other_arguments: false,
            was_caught: dispatcher.was_caught(&self.fiber.context.at(&self.path)),
            retries_unknown: dispatcher.overrides().retry_unknown,
            accepts_changes: dispatcher.overrides().accept_changes,
        };
        match self.read() {
            Some(recorded) => {
                let has_other_arguments = recorded.arguments != self.arguments;
                recorded.decide(self.name, Circumstances { has_other_arguments, ..circumstances })
            }
            None if circumstances.is_rehearsal || circumstances.is_replaying => {
                Err(end_of_rehearsal())
            }
            None => Ok(Resumption::Run),
        }
    }

    /// Returns what earlier attempts, or a rehearsal of this one, have recorded of the call.
    fn read(&self) -> Option<RecordedCall> {
        let rehearsed = self.fiber.run.runner.shared.rehearsed_calls.borrow();
        if let Some(call) = rehearsed.get(&self.key()) {
            return Some(call.clone());
        }
        let read_piece = |number: usize| {
            let path = self.path.child(number);
            let json =
                self.fiber.run.dispatcher.recorded_observation(&self.fiber.context.at(&path))?;
            serde_json::from_value::<RecordedCall>(json).ok()
        };
        let mut call = read_piece(0)?;
        for piece in (1..).map_while(read_piece) {
            if call.state != CallState::Waiting {
                break;
            }
            call.state = piece.state;
            call.messages = call.messages.zip(piece.messages).map(|(mut all, more)| {
                all.extend(more);
                all
            });
        }
        Some(call)
    }

    fn key(&self) -> String {
        let owner = self.fiber.context.turn.map_or("", |turn| &turn.target.name);
        format!("{} {owner}", self.path)
    }

    /// Leaves the journal as it is, for a call that is replayed.
    pub fn stop_recording(&mut self) {
        self.is_recording = false;
    }

    pub fn add(&mut self, message: &Message) {
        if self.is_recording {
            self.messages.push(message.clone());
        }
    }

    /// Records how far the call has got. Before Ruby runs, this waits for the disk.
    pub async fn write(&mut self, state: CallState) -> Result<()> {
        let dispatcher = self.fiber.run.dispatcher;
        if state == CallState::Failed {
            self.fiber.uncaught_failures.borrow_mut().push(self.path.clone());
        }
        if !self.is_recording {
            return Ok(());
        }
        let arguments = self.arguments.clone();
        if dispatcher.mode() == Mode::Rehearsal {
            let call = RecordedCall { state, arguments, messages: Some(self.messages.clone()) };
            self.fiber.run.runner.shared.rehearsed_calls.borrow_mut().insert(self.key(), call);
            return Ok(());
        }
        let messages = &self.messages[self.piece_start..];
        let json = serde_json::json!(messages);
        let may_be_stored = dispatcher.events.secrets().current().scrub_json(&json) == json
            && is_storable(&json)
            && json.to_string().len() <= MAX_PIECE;
        let piece =
            RecordedCall { state, arguments, messages: may_be_stored.then(|| messages.to_vec()) };
        let path = self.path.child(self.piece);
        dispatcher.record_progress(&self.fiber.context.at(&path), serde_json::json!(piece));
        match state {
            CallState::Running => return dispatcher.sync().await,
            CallState::Waiting => {
                self.piece += 1;
                self.piece_start = self.messages.len();
            }
            CallState::Ended | CallState::Failed => {}
        }
        Ok(())
    }
}

impl RecordedCall {
    fn decide(self, name: &str, circumstances: Circumstances) -> Result<Resumption> {
        let refuse = |problem: &str, hint: &str| {
            Err(Error::new(kind::NOT_RESUMABLE, format!("the Ruby function {name} {problem}"))
                .hint(hint))
        };
        let Self { state, messages, .. } = self;
        // The plan has gone on from a failure that it caught, so that counts as an end.
        let is_final = state == CallState::Ended
            || (state == CallState::Failed
                && (circumstances.was_caught || circumstances.is_replaying));
        if state == CallState::Running && !circumstances.retries_unknown {
            return refuse(
                "was running when the run stopped, so what it has done is not known",
                "check that, and then resume with --retry-unknown to call it again",
            );
        }
        if is_final && circumstances.has_other_arguments && !circumstances.accepts_changes {
            return refuse(
                "has been called, and its arguments have changed since",
                "put them back, or start a new run; --accept-changes keeps its earlier result",
            );
        }
        match messages {
            Some(messages) if is_final => Ok(Resumption::Replay(messages)),
            // A rehearsal must still come to the actions that the function has asked for.
            Some(mut messages) if circumstances.is_rehearsal || circumstances.is_replaying => {
                messages.truncate(
                    messages.len().saturating_sub(usize::from(state == CallState::Failed)),
                );
                Ok(Resumption::Replay(messages))
            }
            None if !circumstances.accepts_changes => refuse(
                "gave something secret or very large, which the journal does not hold",
                "if it is safe to call again, resume with --accept-changes",
            ),
            Some(_) | None => Ok(Resumption::Run),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Reads a piece as journal format 2 stores it, and says what a resume does with the call.
    fn decision(state: &str, is_stored: bool, circumstances: Circumstances) -> String {
        let messages = json!([
            {"type": "yield", "name": "", "arguments": ["A"], "assigned": {"seen": true}},
            {"type": "return", "value": {"__ptype": "Object", "__pvalue": 0}},
        ]);
        let piece =
            json!({"state": state, "arguments": "00", "messages": is_stored.then_some(messages)});
        match serde_json::from_value::<RecordedCall>(piece).unwrap().decide("f", circumstances) {
            Ok(Resumption::Run) => "run".into(),
            Ok(Resumption::Replay(messages)) => format!("replay {}", messages.len()),
            Err(error) => error.hint.clone().unwrap().split("--").nth(1).unwrap()[..5].into(),
        }
    }

    #[test]
    fn a_function_that_has_ended_runs_again_only_if_the_operator_says_so() {
        let real = Circumstances::default();
        let rehearsal = Circumstances { is_rehearsal: true, ..real };
        let changed = Circumstances { has_other_arguments: true, ..real };
        let table = [
            ("ended", true, real, "replay 2"),
            ("ended", true, changed, "accep"),
            ("ended", true, Circumstances { accepts_changes: true, ..changed }, "replay 2"),
            ("ended", false, real, "accep"),
            ("ended", false, Circumstances { accepts_changes: true, ..real }, "run"),
            ("failed", true, changed, "run"),
            ("failed", true, rehearsal, "replay 1"),
            ("failed", true, Circumstances { was_caught: true, ..real }, "replay 2"),
            ("waiting", true, rehearsal, "replay 2"),
            ("waiting", true, real, "run"),
            ("running", true, rehearsal, "retry"),
            ("running", true, Circumstances { retries_unknown: true, ..real }, "run"),
        ];
        for (row, (state, is_stored, circumstances, expected)) in table.into_iter().enumerate() {
            assert_eq!(decision(state, is_stored, circumstances), expected, "row {row}");
        }
    }
}
