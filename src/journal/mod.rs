//! What each run did, on disk: written as it happens, and read back to resume the run or to show
//! it. An action's intent is on the disk before the action is sent. docs/journal.md has the format.

mod history;
mod line;
mod past;
mod record;
mod store;
mod stored_result;
mod writer;

pub use history::{Batch, Cell, History, Place, Row, Standing};
pub use past::{Past, Recalled, Unwinding};
pub use record::{Ending, Invocation, Key, Record, Subject};
pub use store::Store;
pub use stored_result::{StoredResult, can_keep};
pub use writer::Journal;

pub use crate::model::secret::Secrets;
