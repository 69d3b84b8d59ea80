//! The top of the page: what was run, how it ended, and what is left to do.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use serde_json::json;

use super::target::{Outcome, Rollback, TargetReport};
use super::text::{self, MAX_LINE};
use crate::journal::{Ending, History, UndoExtent};
use crate::model::{Json, kind};
use crate::output::details::error_lines;
use crate::output::recorded_run;

/// The most parameters that are shown, and the most users that are named.
const MAX_PARAMETERS: usize = 30;
const MAX_USERS: usize = 5;

/// The names of the targets that have each outcome.
type Outcomes<'a> = BTreeMap<Outcome, Vec<&'a str>>;

/// Returns the section's values for the template.
pub fn section(history: &History, targets: &[TargetReport]) -> Json {
    let mut outcomes = Outcomes::new();
    for target in targets {
        outcomes.entry(target.outcome).or_default().push(target.name);
    }
    let count = |(outcome, names): (&Outcome, &Vec<&str>)| json!({"outcome": outcome.label(), "number": text::number(names.len())});
    let given = history.invocation.as_ref().map(recorded_run::invocation_lines).unwrap_or_default();
    let shown = given.iter().take(MAX_PARAMETERS).map(|line| text::shorten(line, MAX_LINE));
    let error = history.error.as_ref().map(|error| error_lines(error).text());
    let error = text::shorten(&error.unwrap_or_default(), 5 * MAX_LINE);
    let (reason, error_details) = error.split_once('\n').unwrap_or((&error, ""));
    let has_steps = history.invocation.as_ref().is_some_and(|it| it.subject.has_steps());
    let has_stopped_early =
        (history.ending.is_none() || history.error.is_some()) && !history.has_reached_last_step;
    json!({
        "id": history.id,
        "title": text::first_line(&history.title()),
        "status": history.overview().status(),
        "verdict": verdict(history, &outcomes),
        "undone": undone(history),
        "story": story(history),
        "tally": tally(&outcomes, targets.len()),
        "total": text::number(targets.len()),
        "counts": Vec::from_iter(outcomes.iter().map(count)),
        "given": Vec::from_iter(shown),
        "given_left_out": given.len().saturating_sub(MAX_PARAMETERS),
        "reason": reason,
        "error_details": error_details,
        "may_have_more_targets": has_steps && has_stopped_early,
        "to_do": to_do(history, targets, &outcomes),
        "can_resume": can_resume(history),
        "as_of": history.starts.first().map(|_| text::date(history.last_written)),
    })
}

fn verdict(history: &History, outcomes: &Outcomes) -> &'static str {
    match history.ending {
        _ if history.is_running => "The run is still going on.",
        Some(Ending::Succeeded) if outcomes.keys().all(|it| it.is_success()) => {
            "The run succeeded."
        }
        Some(Ending::Succeeded) => "The run came to its end, but not every target succeeded.",
        Some(Ending::Failed) => "The run failed.",
        Some(Ending::Interrupted) => "The run was interrupted.",
        None => "The run was killed, or crashed, before its end.",
    }
}

/// Returns a sentence that says which later runs have undone this one, if any has set out to.
fn undone(history: &History) -> Option<String> {
    let ids = text::shorten(&text::series(&history.rollbacks.ids), MAX_LINE);
    (!ids.is_empty()).then(|| match history.rollbacks.extent {
        UndoExtent::Begun => format!("A rollback of it has since been begun, by {ids}."),
        UndoExtent::Partly => format!("It has since been partly rolled back, by {ids}."),
        UndoExtent::Wholly => format!("It has since been rolled back, by {ids}."),
    })
}

/// Returns the sentences that say who ran what, when, and for how long.
fn story(history: &History) -> String {
    let (Some(start), Some(user)) = (history.starts.first(), history.users.first()) else {
        return "Nothing was recorded of it.".into();
    };
    let (user, title) = (text::first_line(user), text::first_line(&history.title()));
    let mut story = format!("{user} started the {title} on {}.", text::date(*start));
    if let [_, resumes @ ..] = &history.starts[..]
        && let Some(last) = resumes.last()
    {
        let users = IndexSet::<&String>::from_iter(history.users.iter().skip(1));
        let mut named = Vec::from_iter(users.iter().take(MAX_USERS).map(|it| text::first_line(it)));
        named.extend((users.len() > MAX_USERS).then(|| "others".into()));
        let (users, date) = (text::series(&named), text::date(*last));
        story += &match resumes.len() {
            1 => format!(" {users} resumed it on {date}."),
            times => format!(" {users} resumed it {times} times, last on {date}."),
        };
    }
    let elapsed = text::duration(history.last_written.saturating_sub(*start));
    story += &match history.ending {
        Some(_) if !history.is_running => format!(" It ended {elapsed} after its start."),
        _ => format!(" Its last record is from {elapsed} after its start."),
    };
    story
}

/// Returns a sentence that counts the targets by their outcomes, the successes first.
fn tally(outcomes: &Outcomes, total: usize) -> String {
    let (successes, others): (Vec<_>, Vec<_>) = outcomes.iter().partition(|it| it.0.is_success());
    let counts = successes.into_iter().chain(others).map(|(it, names)| (*it, names.len()));
    let clause = |&(outcome, number): &(Outcome, usize)| {
        format!("{} {}", text::number(number), predicate(outcome, number))
    };
    let targets = text::count(total, "target");
    match Vec::from_iter(counts).as_slice() {
        [] => "No target has been acted on.".into(),
        [(outcome, 1)] => format!("The one target {}.", predicate(*outcome, 1)),
        [(outcome, _)] => format!("All {targets} {}.", predicate(*outcome, total)),
        counts => {
            format!("Of {targets}, {}.", Vec::from_iter(counts.iter().map(clause)).join("; "))
        }
    }
}

/// Returns the words that say of this many targets that they have this outcome.
fn predicate(outcome: Outcome, number: usize) -> String {
    let (was, is, has) = if number == 1 { ("was", "is", "has") } else { ("were", "are", "have") };
    match outcome {
        Outcome::RollbackFailed => "failed and could not be rolled back".into(),
        Outcome::RollbackUnfinished => format!("{has} an unfinished rollback"),
        Outcome::Unknown => format!("{has} an unknown outcome"),
        Outcome::Failed => "failed".into(),
        Outcome::Unreachable => "could not be reached".into(),
        Outcome::RolledBack => format!("failed and {was} rolled back"),
        Outcome::Unfinished => format!("{is} unfinished"),
        Outcome::NotStarted => format!("{has} not been started"),
        Outcome::Running => format!("{is} in progress"),
        Outcome::Changed => format!("{was} changed"),
        Outcome::Ran => "succeeded without telling whether anything changed".into(),
        Outcome::Unchanged => "needed no change".into(),
    }
}

/// Returns what is left to do, the most urgent first, each with the targets that it is for.
fn to_do(history: &History, targets: &[TargetReport], outcomes: &Outcomes) -> Vec<Json> {
    let by_outcome = outcomes.iter().filter_map(|(outcome, names)| {
        let advice = match outcome {
            Outcome::RollbackFailed => "Repair, as the rollback failed",
            Outcome::RollbackUnfinished => "Finish the rollback",
            Outcome::Unknown => "Find out how the last step ended",
            Outcome::Failed => "Fix the cause of the failure",
            Outcome::Unreachable => "Restore the connection",
            Outcome::RolledBack => "Fix the cause of the failure that was rolled back",
            Outcome::Unfinished => "Run the remaining steps",
            Outcome::NotStarted => "Still to be started",
            Outcome::Running => "Wait for the work in progress",
            Outcome::Changed | Outcome::Ran | Outcome::Unchanged => return None,
        };
        Some((advice, names.clone()))
    });
    let names = |is_wanted: fn(&TargetReport) -> bool| {
        Vec::from_iter(targets.iter().filter(|it| is_wanted(it)).map(|target| target.name))
    };
    let not_restored = names(|target| {
        let is_over = |it: &Rollback| matches!(it, Rollback::Finished | Rollback::ChangedNothing);
        !target.outcome.is_success()
            && target.rollbacks.values().all(is_over)
            && !target.packages_not_restored().is_empty()
    });
    let reboots = names(|target| target.needs_reboot());
    let further = [
        ("Check the packages that the rollback does not report having put back", not_restored),
        ("Reboot, unless that has been done some other way", reboots),
    ];
    let further = further.into_iter().filter(|(_, names)| !names.is_empty() && !history.is_running);
    let item = |(advice, names): (&str, Vec<&str>)| {
        let count = (names.len() > 3).then(|| text::count(names.len(), "target"));
        json!({"advice": advice, "count": count, "names": text::some_names(&names)})
    };
    by_outcome.chain(further).map(item).collect()
}

/// Returns whether the run has stopped before its end, so that a resume has something to go on with.
fn can_resume(history: &History) -> bool {
    let has_stopped = match history.ending {
        Some(Ending::Succeeded) => false,
        Some(Ending::Failed) => {
            history.error.as_ref().is_some_and(|it| it["kind"] != kind::TARGETS_DROPPED.as_str())
        }
        Some(Ending::Interrupted) | None => true,
    };
    has_stopped && !history.is_running && history.invocation.is_some()
}
