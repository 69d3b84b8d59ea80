//! Records what an evaluation does with unknown and sensitive values.
//!
//! minijinja does not let the look-up of a variable or a member fail, and `default` would hide a
//! value that was merely absent. So these facts are kept beside the evaluation, in a thread-local,
//! and its caller looks at them afterwards.

use std::cell::RefCell;
use std::sync::Arc;

use minijinja::value::ValueKind;

use crate::model::{Unknown, Value};

thread_local! {
    static CURRENT: RefCell<EvaluationRecord> = RefCell::default();
}

/// What one evaluation has done with unknown and sensitive values.
#[derive(Default)]
pub struct EvaluationRecord {
    /// The first unknown value that the evaluation read.
    pub read_unknown: Option<Arc<Unknown>>,
    /// The first unknown value inside a collection that the evaluation used whole. Such a
    /// collection can still be shown.
    pub nested_unknown: Option<Arc<Unknown>>,
    /// Whether a secret was written into a template file's text.
    pub has_revealed_secret: bool,
    /// The last environment variable that `lookup` has found to be unset.
    pub unset_variable: Option<String>,
    /// The kind of the left operand of each `<` or its like whose right operand is yet to come.
    left_operands: Vec<ValueKind>,
    /// How often something has been recorded, whether or not it was new.
    additions: usize,
}

/// Calls `evaluate` with a new record, and returns its value and that record. Calls may be nested.
pub fn track<T>(evaluate: impl FnOnce() -> T) -> (T, EvaluationRecord) {
    let outer = CURRENT.take();
    let outcome = evaluate();
    (outcome, CURRENT.replace(outer))
}

/// Calls `compute`, and returns its value and whether that may be used again in place of the call,
/// which is so if the call has recorded nothing.
pub fn check_reusable<T>(compute: impl FnOnce() -> T) -> (T, bool) {
    let additions = || CURRENT.with_borrow(|record| record.additions);
    let before = additions();
    let value = compute();
    (value, additions() == before)
}

fn add_to_record(change: impl FnOnce(&mut EvaluationRecord)) {
    CURRENT.with_borrow_mut(|record| {
        record.additions += 1;
        change(record);
    });
}

/// Records that the evaluation has read an unknown value.
pub fn record_read(unknown: &Arc<Unknown>) {
    add_to_record(|record| {
        record.read_unknown.get_or_insert_with(|| unknown.clone());
    });
}

/// Records that the evaluation uses all of a value, as it does when it writes the value into text.
pub fn record_whole_use(value: &Value) {
    if let Some(unknown) = value.find_unknown() {
        add_to_record(|record| {
            record.nested_unknown.get_or_insert(unknown);
        });
    }
}

/// Returns a value with its secrets in clear text, and records it if there were any.
pub fn reveal_secrets(value: &Value) -> Value {
    if value.any(&|it| matches!(it, Value::Sensitive(_))) {
        record_revealed_secret();
        value.to_clear_json().into()
    } else {
        value.clone()
    }
}

/// Records that a template file has been given a secret, or something made from one, in clear text.
pub fn record_revealed_secret() {
    add_to_record(|record| record.has_revealed_secret = true);
}

/// Returns whether a secret has been revealed since the last call.
pub fn take_revealed_secret() -> bool {
    CURRENT.with_borrow_mut(|record| std::mem::take(&mut record.has_revealed_secret))
}

/// Records that `lookup` has returned an undefined value for this environment variable.
pub fn record_unset_variable(name: &str) {
    add_to_record(|record| record.unset_variable = Some(name.to_owned()));
}

/// Keeps the kind of an ordering's left operand until the guard of its right operand asks for it.
pub fn push_left_operand(kind: ValueKind) {
    CURRENT.with_borrow_mut(|record| record.left_operands.push(kind));
}

pub fn pop_left_operand() -> Option<ValueKind> {
    CURRENT.with_borrow_mut(|record| record.left_operands.pop())
}
