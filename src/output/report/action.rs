//! What one action did on one target, as far as its results say.
//!
//! The output of an action that succeeded is never shown, except for the sentence with which a task
//! reports whether it changed anything.

use super::text::{self, MAX_LINE};
use crate::journal::{ActionHistory, HistoryStatus, INCONCLUSIVE_KINDS, StoredResult};
use crate::model::{ActionKind, Change, Json, Omission, StepPath, UnknownReason, json_text};
use crate::output::details::ResultView;
use crate::output::recorded_run::{self, PackageChange, PackageChanges};

/// The most bytes that are shown of what a copy has written, and of a failure's output.
const MAX_DETAILS: usize = 2000;
/// The most packages that a sentence names.
const MAX_NAMED_PACKAGES: usize = 5;
/// The built-in tasks whose sentences have an arrow between two versions.
const VERSION_TASKS: [&str; 2] = ["package", "puppet_agent::install"];

/// What an action has done to its target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Changed,
    /// It has changed nothing: it says so, or was only a trial, or never reached the target.
    Unchanged,
    /// It has run, and does not say whether it changed anything, as a command does not.
    Unreported,
    /// It has no result, or one that does not tell how far it got.
    Unknown,
}

/// One action, as the page shows it.
pub struct ActionReport<'a> {
    pub step: &'a StepPath,
    pub recorded: &'a ActionHistory,
    pub label: String,
    pub is_delegated: bool,
    pub effect: Effect,
    /// The result that tells what the action has done. It is an earlier try's if the latest try has
    /// no result.
    pub result: Option<&'a StoredResult>,
    /// A sentence for each change that it is known to have made, whatever a later try came to. The
    /// sentence is empty if the action has reported a change and not said which.
    pub changes: Vec<String>,
}

impl<'a> ActionReport<'a> {
    pub fn new(
        (step, delegate): &'a (StepPath, Option<String>),
        recorded: &'a ActionHistory,
    ) -> Self {
        let earlier = recorded.earlier_result.as_deref();
        let result = recorded.result.as_deref().or(earlier);
        let label =
            recorded_run::label(step, &text::first_line(&recorded.label), delegate.as_ref());
        Self {
            step,
            recorded,
            label,
            is_delegated: delegate.is_some(),
            effect: effect_of_tries(recorded),
            result,
            changes: changes_of_tries(result, earlier),
        }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.recorded.standing, HistoryStatus::Failed | HistoryStatus::Unknown)
    }

    /// Returns the error of the latest try, if that has failed.
    pub fn error(&self) -> Option<&'a Json> {
        self.recorded.result.as_deref()?.error()
    }

    /// Returns the packages that the action has changed on the target itself.
    pub fn packages(&self) -> PackageChanges {
        PackageChanges::of_result(self.result.filter(|_| !self.is_delegated))
    }

    /// Returns the word for how the action has ended.
    pub fn word(&self, is_running: bool) -> &'static str {
        match (self.recorded.standing, self.effect) {
            (HistoryStatus::Unanswered, _) if is_running => "running",
            (HistoryStatus::Unanswered | HistoryStatus::Unknown, _) => "unknown",
            (HistoryStatus::Failed, _) => "failed",
            (HistoryStatus::Unfinished, _) if self.result.is_none() => "not started",
            (HistoryStatus::Unfinished, _) => "unfinished",
            _ if self.result.is_some_and(|result| result.noop) => "trial",
            (_, Effect::Changed) => "changed",
            (_, Effect::Unchanged) => "unchanged",
            (_, Effect::Unreported) => "ran",
            (_, Effect::Unknown) => "unknown",
        }
    }

    /// Returns what is said of the action beside its word.
    pub fn sentence(&self, is_running: bool) -> String {
        let changes = self.changes.iter().filter(|it| !it.is_empty()).map(String::as_str);
        let changes = text::shorten(&Vec::from_iter(changes).join("\n"), 3 * MAX_LINE);
        let is_assumed = self.result.is_some_and(|it| it.value.contains_key("assumed"));
        let remark = match (self.recorded.standing, self.effect) {
            (HistoryStatus::Unanswered, _) if is_running => "",
            (HistoryStatus::Unanswered, _) => "It may have been sent, and no answer was recorded.",
            (HistoryStatus::Unfinished, _) if self.result.is_some() => {
                "It has run, and was about to run again."
            }
            _ if is_assumed => "Its result was lost, and the operator said that it had succeeded.",
            (HistoryStatus::Ended(_), Effect::Unknown) => {
                "It has succeeded, but whether it changed anything is not known."
            }
            (_, Effect::Unknown) => "How far it got is not known.",
            (HistoryStatus::Failed, Effect::Unreported) => {
                "It does not say whether it changed anything before it failed."
            }
            (HistoryStatus::Ended(_), Effect::Unchanged) => {
                return self.result.map(own_sentence).unwrap_or_default();
            }
            _ => "",
        };
        format!("{changes}\n{remark}").trim().to_owned()
    }

    /// Returns the last line that a command or a script has written to standard error. Its error
    /// has only its exit code.
    pub fn last_complaint(&self) -> Option<&'a str> {
        let is_program =
            |it: &&StoredResult| matches!(it.action, ActionKind::Command | ActionKind::Script);
        let stderr = self.recorded.result.as_deref().filter(is_program)?.value.get("stderr")?;
        stderr.as_str()?.trim().lines().next_back()
    }

    /// Returns the error, the end of the output and the hint of an action that has failed.
    pub fn failure_output(&self) -> Option<String> {
        let failed = self.recorded.result.as_deref().filter(|it| it.error().is_some())?;
        Some(text::shorten(&ResultView::from(failed).details(None, false).text(), MAX_DETAILS))
    }
}

/// Returns the effect of all the tries at an action.
fn effect_of_tries(action: &ActionHistory) -> Effect {
    let earlier = action.earlier_result.as_deref().map(effect_of);
    match action.result.as_deref() {
        None if action.standing == HistoryStatus::Unanswered => Effect::Unknown,
        // Such a result has been merged with those before it, but only with changes that they
        // reported.
        Some(result) if result.sent || result.made_a_change() || result.error().is_none() => {
            match (effect_of(result), earlier) {
                (Effect::Unchanged, Some(Effect::Unreported)) => Effect::Unreported,
                (effect, _) => effect,
            }
        }
        _ if action.has_unanswered_try() && earlier.is_none() => Effect::Unknown,
        _ => earlier.unwrap_or(Effect::Unchanged),
    }
}

fn effect_of(result: &StoredResult) -> Effect {
    let only_looks = matches!(
        result.action,
        ActionKind::Download | ActionKind::Reconnect | ActionKind::Probe | ActionKind::Lookup
    );
    let changed = result.value.get("changed").and_then(Json::as_bool);
    if result.noop || only_looks {
        Effect::Unchanged
    } else if result.failed_with(&INCONCLUSIVE_KINDS) {
        Effect::Unknown
    } else if result.made_a_change() {
        Effect::Changed
    } else if result.unknown_reason("changed") == Some(UnknownReason::OutcomeLost) {
        Effect::Unknown
    } else if result.change == Change::Unchanged
        || (result.change == Change::Failed && changed == Some(false))
    {
        Effect::Unchanged
    } else {
        Effect::Unreported
    }
}

/// Returns a sentence for each change that an action's `latest` result or an `earlier` one reports.
fn changes_of_tries(latest: Option<&StoredResult>, earlier: Option<&StoredResult>) -> Vec<String> {
    let earlier = earlier.filter(|it| it.made_a_change());
    let Some(result) = latest.filter(|it| it.made_a_change()).or(earlier) else {
        return Vec::new();
    };
    let has_succeeded = |result: &StoredResult| result.error().is_none();
    match earlier {
        Some(earlier) if has_succeeded(earlier) && !has_succeeded(result) => changes_of(earlier),
        // The last try may have found all as wanted, and then its sentence tells of no change.
        Some(earlier) if !has_succeeded(earlier) && has_succeeded(result) => {
            let mut events = resource_changes(earlier);
            events.extend(resource_changes(result));
            if !events.is_empty() {
                return events;
            }
            let last = Some(own_sentence(result)).filter(|it| !it.is_empty());
            let last = last.map(|it| format!("; the last try says: {it}")).unwrap_or_default();
            let fallback = || format!("made a change in a try that failed{last}");
            vec![package_sentence(result).unwrap_or_else(fallback)]
        }
        _ => changes_of(result),
    }
}

/// Returns the sentences of a result that has made a change.
fn changes_of(result: &StoredResult) -> Vec<String> {
    let events = resource_changes(result);
    if !events.is_empty() {
        return events;
    }
    if result.error().is_some() {
        let change = package_sentence(result).unwrap_or_else(|| "made a change".into());
        return vec![format!("{change}, and then failed")];
    }
    let own = Some(own_sentence(result)).filter(|it| !it.is_empty());
    let other = || package_sentence(result).or_else(|| version_sentence(result));
    vec![own.or_else(other).unwrap_or_default()]
}

/// Returns the sentence in which a successful action says what it has done or found, if it has one.
fn own_sentence(result: &StoredResult) -> String {
    let output = result.value.get("_output").and_then(Json::as_str).unwrap_or_default();
    let output = match result.unknown_reason("_output") {
        None => output,
        // The journal's note is followed by the text with its secrets masked.
        Some(UnknownReason::Omitted(Omission::Sensitive)) => {
            output.split_once('\n').map_or("", |(_, masked)| masked)
        }
        Some(_) => "",
    };
    match (result.action, result.object.as_deref()) {
        _ if result.change == Change::NotReported => String::new(),
        (ActionKind::Copy, _) => text::shorten(output, MAX_DETAILS),
        (ActionKind::Task, Some(task)) if VERSION_TASKS.contains(&task) => {
            text::first_line(output).replace(" -> ", " to ")
        }
        _ => text::first_line(output),
    }
}

/// Returns Puppet's own sentence for each change in the report of an apply.
fn resource_changes(result: &StoredResult) -> Vec<String> {
    let report = result.value.get("report").filter(|_| result.action == ActionKind::Apply);
    let statuses = report.and_then(|report| report["resource_statuses"].as_object());
    let of_resource = |(reference, status): (&String, &Json)| {
        let events = status["events"].as_array().into_iter().flatten();
        let made = events.filter(|event| event["status"] == "success");
        let sentence = |event: &Json| format!("{reference}: {}", json_text(&event["message"]));
        Vec::from_iter(made.map(|event| text::first_line(&sentence(event))))
    };
    statuses.into_iter().flatten().flat_map(of_resource).collect()
}

fn package_sentence(result: &StoredResult) -> Option<String> {
    let packages = PackageChanges::of_result(Some(result)).known;
    (!packages.is_empty()).then(|| format!("changed {}", describe_packages(&packages)))
}

/// Names the first few packages with their versions, and counts the rest.
pub fn describe_packages(packages: &[PackageChange]) -> String {
    let describe = |PackageChange { name, old, new, state }: &PackageChange| {
        let state = state.as_ref().map(|state| format!(" ({state})")).unwrap_or_default();
        text::first_line(&match (old, new) {
            (Some(old), Some(new)) => format!("{name} {old} to {new}{state}"),
            (None, Some(new)) => format!("{name} {new} (new){state}"),
            (Some(old), None) => format!("{name} {old} (removed)"),
            (None, None) => name.clone(),
        })
    };
    let mut named = Vec::from_iter(packages.iter().take(MAX_NAMED_PACKAGES).map(describe));
    let others = packages.len() - named.len();
    named.extend((others > 0).then(|| text::count(others, "other package")));
    text::series(&named)
}

/// Returns a sentence for a task that has none of its own, and gives `version` as `package` does.
fn version_sentence(result: &StoredResult) -> Option<String> {
    let known = |name: &str| {
        let field = result.value.get(name).filter(|_| result.unknown_reason(name).is_none());
        field.and_then(Json::as_str)
    };
    let old = known("old_version").map(|old| format!("{old} to ")).unwrap_or_default();
    let task = result.object.as_deref()?;
    Some(text::first_line(&format!("{task}: version {old}{}", known("version")?)))
}
