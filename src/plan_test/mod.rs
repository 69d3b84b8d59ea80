//! Runs tests of plans, for `volley plan test`.
//!
//! A test runs the real planner and dispatcher, with no journal and on a paused clock. Whatever the
//! plan asks of the world is a *call*, which the first *stub* that fits it answers. Nothing is sent,
//! run, asked or written, and no test shares any state with another.
//!
//! - `files` finds the files, and `parse` reads their tests by the tables in `keys`.
//! - `call` describes what a plan asks for, and `pattern` tells which calls a test means.
//! - `names` checks that the tasks, plans, files and targets in a test exist.
//! - `stubs` answers the calls, with the results that `answer` makes, for `executor` and others.
//! - `run` runs one test, `observed` gathers what its events say, and `judge` compares that with
//!   what the test expects.
//! - `result` is what is left of a test for the output.

mod answer;
mod call;
pub mod executor;
mod files;
mod judge;
mod keys;
mod names;
mod observed;
mod parse;
mod pattern;
mod result;
mod run;
mod stubs;

pub use files::{TestFile, find_files};
pub use keys::schema;
pub use result::{CallOutcome, ShownCall, TestResult, Trace, Verdict};
pub use run::Suite;
pub use stubs::PLACEHOLDER;

use crate::model::{Error, Span, kind};

/// Returns an error in the way that a test is written.
fn invalid(msg: impl Into<String>, place: &Span) -> Error {
    Error::new(kind::VALIDATION, msg).at(place)
}
