//! Notices what an expression does with unknown and sensitive values. minijinja lets no lookup
//! fail, and `default` would hide a mere absence, so these are noted on the side.

use std::cell::RefCell;
use std::sync::Arc;

use minijinja::value::ValueKind;

use crate::model::{Unknown, Value};

thread_local! {
    static NOTED: RefCell<Notes> = RefCell::default();
}

/// What one evaluation has done.
#[derive(Default)]
pub struct Notes {
    /// The first unknown value that it read.
    pub read: Option<Arc<Unknown>>,
    /// One that was inside a value which it used whole. Such a value can still be shown.
    pub inside: Option<Arc<Unknown>>,
    /// A secret was written into a template's text.
    pub revealed: bool,
    /// The kind of the left operand of each `<` or its like whose right one is yet to come.
    left_operands: Vec<ValueKind>,
}

pub fn watch<T>(evaluate: impl FnOnce() -> T) -> (T, Notes) {
    let outer = NOTED.take();
    let outcome = evaluate();
    (outcome, NOTED.replace(outer))
}

pub fn note_read(unknown: &Arc<Unknown>) {
    NOTED.with_borrow_mut(|notes| _ = notes.read.get_or_insert_with(|| unknown.clone()));
}

/// For a value all of which is being used, as when it is written into text.
pub fn note_whole(value: &Value) {
    if let Some(unknown) = value.find_unknown() {
        NOTED.with_borrow_mut(|notes| _ = notes.inside.get_or_insert(unknown));
    }
}

pub fn reveal(value: &Value) -> Value {
    if value.any(&|it| matches!(it, Value::Sensitive(_))) {
        NOTED.with_borrow_mut(|notes| notes.revealed = true);
        value.to_clear_json().into()
    } else {
        value.clone()
    }
}

pub fn note_left_operand(kind: ValueKind) {
    NOTED.with_borrow_mut(|notes| notes.left_operands.push(kind));
}

pub fn take_left_operand() -> Option<ValueKind> {
    NOTED.with_borrow_mut(|notes| notes.left_operands.pop())
}
