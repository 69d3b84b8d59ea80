//! Takes one target through the items of a step's `for_each`, and makes one result of theirs.
//!
//! Each item is an action of its own in the journal, whose path ends in the item's position. So a
//! resume goes on at the item where the target stopped.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use tokio::time::Instant;

use super::perform::TargetAction;
use super::{Dispatcher, PreparedAction, StepContext, conditions};
use crate::exec::protect_download;
use crate::journal::Record;
use crate::model::{
    ActionKind, Change, Hash, JsonMap, Phase, ResultOrigin, ResultPart, Status, Target,
    TargetResult, Value,
};

/// One item of a `for_each`, for one target.
pub struct Item {
    pub value: Value,
    /// This is `None` if the step's `when` is false for the item.
    pub action: Option<Rc<PreparedAction>>,
}

/// Runs the items in order, until one does not succeed. `on_start` is called before the first that
/// is really tried.
pub(super) async fn perform_each(
    dispatcher: &Dispatcher,
    step: &StepContext<'_>,
    target: &Arc<Target>,
    (kind, items): (ActionKind, &[Item]),
    since: Instant,
    on_start: impl Fn(),
) -> TargetResult {
    let has_started = Cell::new(false);
    let mut actions_left = items.iter().filter(|item| item.action.is_some()).count();
    let mut parts = Vec::new();
    let mut entries = Vec::new();
    for (Item { value, action }, number) in items.iter().zip(1..) {
        let Some(action) = action else {
            entries.push(entry_not_run(value));
            continue;
        };
        actions_left -= 1;
        let path = &step.path.child(number);
        let upcoming_actions = step.upcoming_actions.saturating_add(actions_left);
        let step = &StepContext { path, upcoming_actions, ..*step };
        let key = &step.key(target);
        let start_once = || {
            if !has_started.replace(true) {
                on_start();
            }
        };
        let result = TargetAction { dispatcher, action, step, key, target };
        let result = Arc::new(result.perform(since, start_once).await);
        protect_download(&result);
        let may_go_on = result.ok() && !conditions::is_unevaluated(&result);
        if result.status != Status::Skipped {
            entries.push(entry(value, &result));
        }
        parts.push(ResultPart { label: action.label.clone(), result, phase: Phase::Steps });
        if !may_go_on {
            break;
        }
    }

    let result = combine(target, kind, parts, entries);
    let has_ended = result.status == Status::Failure || (result.ok() && actions_left == 0);
    if has_ended && step.turn.is_none() {
        let record = Record::ItemsDone { step: step.path.clone(), target: target.name.clone() };
        dispatcher.journal.write(&record);
    }
    result
}

/// Returns what `items` has for an item that ran: the fields of its result, and the item.
fn entry(item: &Value, result: &TargetResult) -> Value {
    let mut result = result.clone();
    result.set_field("item", item.clone());
    result.fields()
}

fn entry_not_run(item: &Value) -> Value {
    Value::Hash(Hash::from([
        ("changed".into(), Value::Bool(false)),
        ("skipped".into(), Value::Bool(true)),
        ("item".into(), item.clone()),
    ]))
}

/// Makes the target's result, which ends as its last item has.
fn combine(
    target: &Arc<Target>,
    kind: ActionKind,
    parts: Vec<ResultPart>,
    entries: Vec<Value>,
) -> TargetResult {
    let results = || parts.iter().map(|part| &*part.result);
    let changed = match TargetResult::any_changed(results()) {
        Value::Bool(false) if results().any(|it| it.change() == Change::NotReported) => Value::Null,
        changed => changed,
    };
    let mut result = TargetResult::new(target, kind, None, JsonMap::new());
    result.set_field("changed", changed);
    result.set_field("items", Value::Array(entries.into()));
    if let Some(last) = results().next_back() {
        result.set_error(last.error().cloned());
        result.status = last.status;
        result.error_is_given = last.error_is_given;
        result.object = results().rev().find_map(|it| it.object.clone());
    }
    result.noop = results().any(|it| it.noop);
    result.truncated = results().any(|it| it.truncated);
    result.duration = results().map(|it| it.duration).sum();
    result.origin = ResultOrigin::of_parts(&parts);
    result.parts = parts;
    result
}
