//! The sections "Exceptions" and "Each target". Targets to which the same has happened make a group,
//! whose steps are shown once.

use std::cmp::Reverse;

use serde_json::json;

use super::action::{ActionReport, Effect, describe_packages};
use super::target::{Outcome, Rollback, TargetReport};
use super::{alike, text, time};
use crate::journal::History;
use crate::model::{Json, Phase};
use crate::output::details::error_lines;

/// The most groups that are shown for each outcome.
const MAX_GROUPS: usize = 12;
/// The most steps that are shown for a group, and the most of those that have their output.
const MAX_STEPS: usize = 40;
const MAX_OUTPUTS: usize = 3;
/// The most notes on a group's earlier turns, and on errors that are not an action's.
const MAX_NOTES: usize = 3;
/// The most rows in the table of targets.
const MAX_TARGETS: usize = 5000;
/// The most changes that a target's row names.
const MAX_CHANGES_IN_ROW: usize = 3;

/// Returns the values of both sections for the template.
pub fn sections(history: &History, targets: &[TargetReport]) -> Json {
    let described = targets.iter().map(|it| (it.name, describe(it, history.is_running)));
    let mut groups = alike::group(described);
    let rank = |members: &[usize]| {
        let first = &targets[members[0]];
        (first.outcome, is_exception(first))
    };
    groups.sort_by_key(|(_, members)| (rank(members), Reverse(members.len())));

    let mut group_of_target = vec![None; targets.len()];
    let mut exceptions = Vec::new();
    let mut others = Vec::new();
    let mut exceptions_left_out = Vec::new();
    for of_rank in groups.chunk_by(|(_, one), (_, next)| rank(one) == rank(next)) {
        let (outcome, is_exception) = rank(&of_rank[0].1);
        let (shown, hidden) = of_rank.split_at(of_rank.len().min(MAX_GROUPS));
        for (description, members) in shown {
            let id = exceptions.len() + others.len();
            members.iter().for_each(|member| group_of_target[*member] = Some(id));
            let names = Vec::from_iter(members.iter().map(|member| targets[*member].name));
            let group = json!({
                "id": id,
                "outcome": outcome.label(),
                "count": (names.len() > 1).then(|| text::count(names.len(), "target")),
                "names": text::some_names(&names),
                "what": description,
            });
            if is_exception { &mut exceptions } else { &mut others }.push(group);
        }
        if is_exception && !hidden.is_empty() {
            let number = hidden.iter().map(|(_, members)| members.len()).sum();
            let count = text::count(number, "more target");
            exceptions_left_out.push(json!({"outcome": outcome.label(), "count": count}));
        }
    }

    let numbered = Vec::from_iter(targets.iter().zip(group_of_target));
    let (listed, left_out) = text::keep_most(numbered, MAX_TARGETS, |(it, _)| Reverse(it.outcome));
    let row = |(target, group): (&TargetReport, Option<usize>)| {
        json!({
            "name": text::first_line(target.name),
            "outcome": target.outcome.label(),
            "gist": gist(target),
            "time": (!target.actions.is_empty())
                .then(|| text::duration(time::work_on(history, target))),
            "group": group,
        })
    };
    json!({
        "exceptions": exceptions,
        "exceptions_left_out": exceptions_left_out,
        "others": others,
        "rows": Vec::from_iter(listed.into_iter().map(row)),
        "rows_left_out": left_out,
    })
}

/// Returns whether a reader should look at the target, even if it has succeeded in the end.
fn is_exception(target: &TargetReport) -> bool {
    let has_trouble =
        |action: &ActionReport| action.has_failed() || action.effect == Effect::Unknown;
    target.outcome < Outcome::NotStarted
        || !target.recorded.undone.is_empty()
        || (target.outcome.is_success() && target.actions.iter().any(has_trouble))
}

/// Returns all that the page says of a target in its group.
fn describe(target: &TargetReport, is_running: bool) -> Json {
    let earlier = target.undone_actions.iter().map(|action| (action, true));
    let actions = Vec::from_iter(earlier.chain(target.actions.iter().map(|it| (it, false))));
    let (actions, left_out) = text::keep_most(actions, MAX_STEPS, |(action, is_earlier)| {
        let has_trouble = action.has_failed() || action.effect == Effect::Unknown;
        (has_trouble, !is_earlier, action.effect == Effect::Changed)
    });
    // The last failures are the ones that have stopped the target.
    let failures = actions.iter().filter(|(action, _)| action.has_failed()).count();
    let mut outputs_to_skip = failures.saturating_sub(MAX_OUTPUTS);
    let step = |(action, is_earlier): (&ActionReport, bool)| {
        let is_skipped = action.has_failed() && outputs_to_skip > 0;
        outputs_to_skip -= usize::from(is_skipped);
        let is_before_rollback = action.step.phase() == Some(Phase::Steps)
            && (is_earlier || target.rollback_over(action).is_some());
        json!({
            "label": action.label,
            "word": action.word(is_running),
            "sentence": action.sentence(is_running),
            "output": action.failure_output().filter(|_| !is_skipped),
            "is_earlier": is_earlier,
            "is_before_rollback": is_before_rollback && action.effect == Effect::Changed,
        })
    };
    json!({
        // A number, unlike a label, cannot be taken for a target's name.
        "outcome": target.outcome as usize,
        "is_exception": is_exception(target),
        "gist": target.outcome.is_success().then(|| gist(target)),
        "notes": notes(target),
        "errors": other_errors(target),
        "steps": Vec::from_iter(actions.into_iter().map(step)),
        "left_out": left_out,
    })
}

/// Returns the sentences that say what has happened to a target.
fn notes(target: &TargetReport) -> Vec<String> {
    let mut notes = Vec::new();
    for (_, error) in target.recorded.undone.iter().take(MAX_NOTES) {
        let cause = error.as_ref().map(|it| format!(": {}", message(it))).unwrap_or_default();
        notes.push(format!("An earlier attempt failed and was rolled back{cause}"));
    }
    notes.extend(failure(target));
    notes.extend(target.rollbacks.values().take(MAX_NOTES).map(|rollback| {
        String::from(match rollback {
            Rollback::Failed => "Its rollback failed: it may be neither as it was nor as wanted.",
            Rollback::Unfinished => {
                "Its rollback has not finished: it may be neither as it was nor as wanted."
            }
            Rollback::Finished => "Its rollback ran to the end.",
            Rollback::ChangedNothing => "Its rollback changed nothing.",
        })
    }));
    let not_restored = target.packages_not_restored();
    if !not_restored.is_empty() {
        let packages = describe_packages(&not_restored);
        notes.push(format!("No step of the rollback reports having undone: {packages}."));
    }
    let is_cut_off =
        |action: &ActionReport| action.has_failed() && action.effect == Effect::Unknown;
    if target.outcome != Outcome::Unknown && target.actions.iter().any(is_cut_off) {
        notes.push("A step was cut off, and how far it got is not known.".into());
    }
    let has_changes = target.standing_actions().any(|action| !action.changes.is_empty());
    let closing = match target.outcome {
        Outcome::Failed if has_changes && target.rollbacks.is_empty() => {
            "It was not rolled back, and keeps the changes below."
        }
        Outcome::Unknown => {
            "The outcome of a step is not known. It may have done all, some or none of its work."
        }
        Outcome::Unfinished => "The run stopped, and may have had further steps for it.",
        Outcome::NotStarted if target.actions.is_empty() => "No step has been run for it.",
        Outcome::NotStarted => "The steps so far have changed nothing on it.",
        outcome if outcome.is_success() && target.actions.iter().any(|it| it.has_failed()) => {
            "A step failed, and the plan went on."
        }
        _ => return notes,
    };
    notes.push(closing.into());
    notes
}

/// Returns a sentence that says in which step the target has failed, and why.
fn failure(target: &TargetReport) -> Option<String> {
    let has_failed = target.outcome <= Outcome::RolledBack && target.outcome != Outcome::Unknown;
    let cause = target.cause().filter(|_| has_failed)?;
    Some(match target.actions.iter().find(|action| action.error() == Some(cause)) {
        Some(action) => {
            let complaint =
                action.last_complaint().map(|it| format!(" ({})", text::first_line(it)));
            format!(
                "Failed at “{}”: {}{}",
                action.label,
                message(cause),
                complaint.unwrap_or_default()
            )
        }
        None => format!("Failed: {}", message(cause)),
    })
}

/// Returns an error's message as one short line.
fn message(error: &Json) -> String {
    let lines = error["msg"].as_str().unwrap_or_default().lines().map(str::trim);
    text::shorten(&Vec::from_iter(lines.take(2)).join(" "), text::MAX_LINE)
}

/// Returns the errors of the target's turns that no action shows, such as those of `fail` steps.
fn other_errors(target: &TargetReport) -> Vec<String> {
    let turns = target.recorded.outcomes.values();
    let errors = turns.flat_map(|turn| turn.error.iter().chain(&turn.rollback_error));
    let is_shown = |error: &Json| target.actions.iter().any(|it| it.error() == Some(error));
    let others = errors.take(2 * MAX_NOTES).filter(|error| !is_shown(error));
    others.map(|error| text::shorten(&error_lines(error).text(), 3 * text::MAX_LINE)).collect()
}

/// Returns the one line that the table has for a target: why it failed, or else what changed.
fn gist(target: &TargetReport) -> String {
    let changes = target.standing_actions().flat_map(|action| {
        let sentence =
            |it: &String| text::first_line(if it.is_empty() { &action.label } else { it });
        action.changes.iter().map(sentence)
    });
    let mut changes = Vec::from_iter(changes);
    let others = changes.len().saturating_sub(MAX_CHANGES_IN_ROW);
    changes.truncate(MAX_CHANGES_IN_ROW);
    changes.extend((others > 0).then(|| format!("and {} more", text::number(others))));
    text::shorten(&failure(target).unwrap_or_else(|| changes.join("; ")), text::MAX_LINE)
}
