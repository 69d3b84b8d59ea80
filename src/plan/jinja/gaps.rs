//! Notices when an expression reads what is not known: a field that the journal left out, or one
//! that a dry run did not produce. minijinja lets no lookup fail, and `default` would hide a mere
//! absence, so the reading is noted on the side.

use std::cell::RefCell;

use crate::model::gaps::{Gap, find_omission, is_untried, omission};
use crate::model::{JsonMap, Value};

thread_local! {
    static NOTED: RefCell<Notes> = RefCell::default();
}

#[derive(Default)]
pub struct Notes {
    pub gap: Option<Gap>,
    /// A secret was written into a template's text.
    pub revealed: bool,
}

pub fn watch<T>(evaluate: impl FnOnce() -> T) -> (T, Notes) {
    let outer = NOTED.take();
    let outcome = evaluate();
    (outcome, NOTED.replace(outer))
}

pub fn note(gap: Gap) {
    NOTED.with_borrow_mut(|notes| notes.gap = notes.gap.take().or(Some(gap)));
}

/// For a field that is being read from a result's value.
pub fn read(value: &JsonMap, field: &str) {
    if let Some(why) = value.get(field).and_then(omission) {
        note(Gap::Omitted(why.into()));
    } else if is_untried(value, field) {
        note(Gap::Untried(format!("`{field}`")));
    }
}

/// For a value that is being used whole.
pub fn read_all(value: &Value) {
    if let Some(gap) = find(value) {
        note(gap);
    }
}

pub fn find(value: &Value) -> Option<Gap> {
    find_omission(&value.to_json()).map(|why| Gap::Omitted(why.into()))
}

pub fn reveal(value: &Value) -> Value {
    if value.any(&|it| matches!(it, Value::Sensitive(_))) {
        NOTED.with_borrow_mut(|notes| notes.revealed = true);
        value.to_clear_json().into()
    } else {
        value.clone()
    }
}
