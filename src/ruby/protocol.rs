//! The messages that a worker sends.
//!
//! A journal holds those of a Ruby function's call, so the names here are stored and may not change.

use serde::{Deserialize, Serialize};

use crate::model::{Json, JsonMap};

/// One line from a worker. Its values are still encoded, as `Codec` reads them.
#[derive(Clone, Deserialize, Serialize)]
pub struct Message {
    #[serde(flatten)]
    pub body: MessageBody,
    /// The variables that a function has set in its caller's scope since its last message.
    #[serde(default, skip_serializing_if = "JsonMap::is_empty")]
    pub assigned: JsonMap,
}

/// What a worker says. It waits for an answer to each `Question`, and its job ends with `Return` or
/// `Failure`.
#[derive(Clone, Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum MessageBody {
    /// Asks for the value of one of the plan's variables.
    Variable(Question),
    /// Asks for a member of the object that is the first argument.
    Member(Question),
    /// Asks for a new object of the type that is named.
    New(Question),
    /// Asks for a call of one of the plan's functions.
    Call(Question),
    /// Asks for the lambda of the function's call to be run.
    Yield(Question),
    /// Passes on what Puppet has logged, or what the code has printed.
    Log {
        level: String,
        text: String,
    },
    Return {
        value: Json,
    },
    Failure(RubyFailure),
}

/// The name and the arguments of something that a worker asks for.
#[derive(Clone, Deserialize, Serialize)]
pub struct Question {
    pub name: String,
    pub arguments: Vec<Json>,
}

/// The exception that has ended a job.
#[derive(Clone, Deserialize, Serialize)]
pub struct RubyFailure {
    pub text: String,
    pub file: Option<String>,
    pub line: Option<u64>,
    /// The `Error` for a plan to catch, if the exception was a `Bolt::Error`.
    pub error: Option<Json>,
    /// The number that Volley gave the error, if it was the answer to a question.
    pub id: Option<usize>,
}

impl MessageBody {
    /// Returns whether a `Log` of this level reports a problem.
    pub fn is_warning_level(level: &str) -> bool {
        !["debug", "info", "notice"].contains(&level)
    }
}
