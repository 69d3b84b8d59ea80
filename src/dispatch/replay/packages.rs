//! Adds up the `packages` of several tries at the task `package`. Each try can move some, and only
//! that try knows what they were before.

use crate::model::{ActionKind, Json, TargetResult, UnknownReason};

const FIELD: &str = "packages";

fn is_of_package(result: &TargetResult) -> bool {
    result.action == ActionKind::Task && result.object.as_deref() == Some("package")
}

fn changes(result: &TargetResult) -> &[Json] {
    result.value.get(FIELD).and_then(Json::as_array).map_or(&[], Vec::as_slice)
}

/// Notes that a try whose outcome was lost may have moved packages that the result does not name.
pub fn mark_incomplete(result: &mut TargetResult) {
    if is_of_package(result) && result.value.contains_key(FIELD) {
        result.unknown.fields.insert(FIELD.into(), UnknownReason::OutcomeLost);
    }
}

/// Puts the changes of the `first` try before those of `result`.
pub fn carry_over(result: &mut TargetResult, first: &TargetResult) {
    if !is_of_package(first) || !first.value.contains_key(FIELD) {
        return;
    }
    let all = chain(changes(first), changes(result));
    result.value.insert(FIELD.into(), all.into());
    if first.value[FIELD].is_null() || first.unknown.fields.contains_key(FIELD) {
        mark_incomplete(result);
    }
}

/// Adds to `result`, which is the first try's, what the `second` has changed as well.
pub fn add_refresh(result: &mut TargetResult, second: &TargetResult) {
    if !is_of_package(result) || !result.value.contains_key(FIELD) {
        return;
    }
    let all = chain(changes(result), changes(second));
    result.value.insert(FIELD.into(), all.into());
    if let Some(held_back) = second.value.get("held_back") {
        result.value.insert("held_back".into(), held_back.clone());
    }
    if second.value.get("reboot_required") == Some(&true.into()) {
        result.value.insert("reboot_required".into(), true.into());
    }
    if let (Some(first), Some(second)) = (result.message(), second.message()) {
        let sentence = format!("{first}; and later {second}");
        result.value.insert("_output".into(), sentence.into());
    }
}

/// Returns both lists as one, in which a package that has moved twice has one entry.
fn chain(earlier: &[Json], later: &[Json]) -> Vec<Json> {
    let mut all = earlier.to_vec();
    for change in later {
        let leads_to_it = |it: &&mut Json| {
            it["name"] == change["name"] && it["new"] == change["old"] && !it["new"].is_null()
        };
        match (all.iter_mut().find(leads_to_it), change.as_object()) {
            (Some(entry), Some(fields)) => {
                let mut fields = fields.clone();
                fields.insert("old".into(), entry["old"].clone());
                *entry = fields.into();
            }
            _ => all.push(change.clone()),
        }
    }
    all
}
